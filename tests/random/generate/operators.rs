//! The operators of `reduce`, `scan` and `hist`.

use cltailor::codegen::ScalarType::{self, *};

use super::Generator;
use super::types::{Grid, Leaf, Size, Type};

/// An operator, with the values that it takes and gives.
pub struct Fold {
    pub operator: String,
    pub element: Type,
    /// The element as a form with `@` for each scalar, if it may not be just any.
    pub form: Option<(&'static str, ScalarType)>,
    pub result: Type,
}

/// Odd factors keep a long product from becoming zero, which would hide the order of its operands.
const COMPOSE: &str = "fn compose(a: (u32, u32), b: (u32, u32)) -> (u32, u32) { (a.0 * b.0, a.1 * b.0 + b.1) }\n";
const PRODUCT: &str = "struct Matrix { m0: u16[2, 2] }
fn product(a: Matrix, b: Matrix) -> Matrix {
    Matrix(map r in 0..2, c in 0..2 { a.m0[r, 0] * b.m0[0, c] + a.m0[r, 1] * b.m0[1, c] })
}\n";
const SEGMENTS: &str =
    "fn segments(a: (bool, i32), b: (bool, i32)) -> (bool, i32) { if b.0 { b } else { (a.0, a.1 + b.1) } }\n";
const LATEST: &str = "fn latest(a: i8, b: i8) -> i8 { if b == 0 { a } else { b } }\n";
const LEAST: &str = "fn least(a: (i16, u32), b: (i16, u32)) -> (i16, u32) {
    if b.0 < a.0 || (b.0 == a.0 && b.1 < a.1) { b } else { a }
}\n";
const SATURATE: &str = "fn saturate(a: u16, b: u16) -> u16 { u16(min(u32(a) + u32(b), 65535)) }\n";

impl Generator {
    /// An operator for up to `count` values.
    pub fn fold(&mut self, count: usize, commutative: bool) -> Fold {
        if self.chance(30) { self.helper_fold(commutative) } else { self.built_in_fold(count) }
    }

    fn helper_fold(&mut self, commutative: bool) -> Fold {
        let pair = |a: ScalarType, b: ScalarType| Type::Tuple(vec![a.into(), b.into()]);
        let matrix =
            Type::Struct("Matrix".into(), vec![Type::from(U16).array(&[Size::constant(2), Size::constant(2)])]);
        let (item, operator, element, form) = match self.rng.u32(..if commutative { 2 } else { 7 }) {
            0 => (LEAST, "commutative least, (32767, 4294967295)", pair(I16, U32), None),
            1 => (SATURATE, "commutative saturate, 0", U16.into(), Some(("@ % 32", U16))),
            2 => {
                (PRODUCT, "product, Matrix([[1, 0], [0, 1]])", matrix, Some(("Matrix([[@ | 1, @], [@ * 2, 1]])", U16)))
            }
            3 => (SEGMENTS, "segments, (false, 0)", pair(Bool, I32), Some(("(@ % 13 == 1, @)", I32))),
            4 => (LATEST, "latest, 0", I8.into(), None),
            _ => (COMPOSE, "compose, (1, 0)", pair(U32, U32), Some(("(@ | 1, @)", U32))),
        };
        self.program.items.insert(item.into());
        Fold { operator: operator.into(), result: element.clone(), element, form }
    }

    fn built_in_fold(&mut self, count: usize) -> Fold {
        let operator = self.pick(&["+", "+", "+", "+", "min", "max", "minimum", "maximum", "*", "&", "|", "^"]);
        let carry = count.max(1).next_power_of_two().ilog2();
        let member = |generator: &mut Self| match operator {
            "+" if carry + Grid::INPUT.bits() > Grid::BITS => generator.integer_type(),
            "+" | "min" | "max" | "minimum" | "maximum" => generator.number_type(),
            "&" | "|" | "^" if generator.chance(25) => Bool,
            _ => generator.integer_type(),
        };
        let first = member(self);
        let (element, form) = match self.rng.u32(..10) {
            _ if operator == "*" => (first.into(), Some(("@ | 1", first))),
            0 | 1 => (Type::Tuple(vec![first.into(), member(self).into()]), None),
            2 => (Type::from(first).array(&[Size::constant(self.rng.usize(1..4))]), None),
            _ => (first.into(), None),
        };
        // With no values, `min` and `max` give an infinity.
        let result =
            |leaf: Leaf| Leaf { grid: if operator == "+" { leaf.grid.widened(carry, 0) } else { Grid::WILD }, ..leaf };
        Fold { operator: operator.into(), result: element.map_leaves(&result), element, form }
    }

    pub fn folded_value(&mut self, fold: &Fold, depth: u32) -> String {
        match fold.form {
            Some((form, of)) => self.fill(form, of.into(), depth),
            None => self.value(&fold.element, depth),
        }
    }
}
