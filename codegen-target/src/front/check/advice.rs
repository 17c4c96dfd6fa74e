//! Which of two types that differ is the mistake, and how to mend it and other common ones.

use super::Checker;
use super::expr::Operand;
use super::infer::{Class, Kind};
use crate::front::diagnostic::{Problem, Result};
use crate::front::syntax::{Binary, Name};
use crate::ir::{Prim, ScalarType, Value};

/// A variable whose type is the default of its literals, which nothing else has asked for.
#[derive(Clone)]
pub struct Defaulted {
    pub name: Name,
    pub mutable: bool,
    pub is_scalar: bool,
}

/// Of two kinds that differ, the lesser is the one to change, since that loses the least.
fn breadth(kind: Kind) -> (bool, usize) {
    match kind {
        Kind::Known(of) => (of.is_float(), if of == ScalarType::Bool { 0 } else { of.bytes() }),
        Kind::Integer => (false, 0),
        Kind::Float => (true, 0),
    }
}

impl Checker<'_, '_> {
    /// Gives the operands of `name` one type.
    pub fn expect_alike(&mut self, name: &str, first: &Operand, other: &Operand) -> Result<()> {
        let [a, b] = [first, other].map(|operand| operand.0.leaves[0]);
        if self.unify(b, self.class(a)) {
            return Ok(());
        }
        let [first_class, other_class] = [a, b].map(|value| self.class(value));
        let is_first_at_fault = self.redeclarable(other_class, first_class).is_none()
            && (self.redeclarable(first_class, other_class).is_some() || breadth(self.kind(a)) < breadth(self.kind(b)));
        let ((found, span), (model, _), place) =
            if is_first_at_fault { (first, other, "other") } else { (other, first, "first") };
        self.expect_like(found, model, *span, &format_args!("like the {place}, this operand of `{name}`"))
    }

    /// The value for `place += new` and its kin. The place cannot be converted, so if the types differ `new` is at fault.
    pub fn combine(&mut self, op: Binary, operands: &[Operand; 2]) -> Result<Value> {
        let [(old, place), (new, span)] = operands;
        if !matches!(op, Binary::Shl | Binary::Shr) && self.as_scalar(old).and(self.as_scalar(new)).is_some() {
            self.expect_like(new, old, *span, &format_args!("like its place, the value of `{}=`", op.symbol()))?;
        }
        self.binary(op, operands, *place)
    }

    /// The variable that gave one class its type by default, if its literals could be of the other class instead.
    fn redeclarable(&mut self, own: Class, other: Class) -> Option<Defaulted> {
        let [from, to] = [own, other].map(|class| self.inference.kind(class).or_default());
        let could_change = (to.is_float() && !to.is_only_for_storage()) || (from.is_integer() && to.is_integer());
        self.inference.defaulted(own).filter(|_| could_change).cloned()
    }

    /// Adds advice to the news that a scalar of one class stands where one of another is wanted.
    pub fn advise_on_scalars(&mut self, mut problem: Box<Problem>, wanted: Class, found: Class) -> Box<Problem> {
        let [wanted_kind, found_kind] = [wanted, found].map(|class| self.inference.kind(class));
        for (class, other_class) in [(found, wanted), (wanted, found)] {
            let Some(Defaulted { name, mutable, is_scalar }) = self.redeclarable(class, other_class) else { continue };
            let [own, other] = [class, other_class].map(|class| self.inference.kind(class).or_default());
            let how = if is_scalar && own.is_float() == other.is_float() {
                format!("as in `{} {name}: {other} = …`", if mutable { "var" } else { "let" })
            } else {
                format!("with literals like `{}{other}`", if other.is_float() { "0.0" } else { "0" })
            };
            problem.message += &format!("; `{name}` is `{own}` only by default, so declare it as `{other}`, {how}");
            // An integer may well be meant as one, as a count is.
            if class == found && own.is_integer() {
                problem.message += &format!(", or convert this with `{other}(…)`");
            }
            return problem.related(name.span, "declared here");
        }
        problem.message += &match (wanted_kind, found_kind) {
            (_, Kind::Integer) if wanted_kind.or_default().is_float() => FLOAT_LITERAL.into(),
            (Kind::Integer, _) if found_kind.or_default().is_float() => FLOAT_LITERAL.into(),
            (Kind::Known(ScalarType::Bool), _) => "; compare it, as in `x != 0`".into(),
            (_, Kind::Float) if wanted_kind.or_default().is_integer() => "; an integer literal has no point".into(),
            (_, Kind::Known(_)) => format!("; convert it with `{}(…)`", wanted_kind.or_default()),
            _ => String::new(),
        };
        problem
    }

    /// Advice on an operand that `prim` does not take.
    pub fn advice_on_operand(&mut self, prim: Prim, leaves: &[Value], takes_floats: bool) -> &'static str {
        let &[leaf] = leaves else { return "" };
        match self.kind(leaf) {
            _ if self.rank(leaf) > 0 => "; index it in a `map` or a `reduce`, as in `map i in 0..n { a[i] + b[i] }`",
            kind if prim == Prim::Xor && kind.or_default().is_float() => "; a power is `pow(x, y)`",
            Kind::Integer if takes_floats => FLOAT_LITERAL,
            Kind::Known(_) if takes_floats => "; convert it, as in `f32(x)`",
            _ => "",
        }
    }

    /// Advice on a call of something that is no function.
    pub fn advice_on_call(&self, name: &str) -> String {
        if self.scope.find(name).is_some() {
            return format!("; `{name}` is a value, and an array is indexed as `{name}[i]`");
        }
        let spelling = match name {
            "sum" | "dot" | "mean" => "reduce(+) i in 0..n { … }",
            "zeros" | "ones" | "full" => "broadcast(0.0, n)",
            "float" => "f32(x)",
            "double" => "f64(x)",
            "int" => "i64(x)",
            "ln" => "log(x)",
            "fabs" => "abs(x)",
            "fmin" => "min(x, y)",
            "fmax" => "max(x, y)",
            "fmod" | "mod" => "x % y",
            "length" | "size" | "shape" => "len(a, axis)",
            "select" | "where" => "if c { a } else { b }",
            _ => return String::new(),
        };
        format!("; here that is written like `{spelling}`")
    }
}

const FLOAT_LITERAL: &str = "; a float literal has a point, like `2.0`";
