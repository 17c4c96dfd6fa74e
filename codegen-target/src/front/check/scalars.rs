//! Operators, conversions and built-ins.

use super::Checker;
use super::expr::{Operand, expect_count};
use super::infer::{Kind, Pending, only_for_storage};
use super::types::{Shape, Val};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Binary, Name, Span};
use crate::ir::{Prim, ScalarType, Value};

/// The built-in that is one primitive, and how many arguments it takes.
fn primitive_named(name: &str) -> Option<(Prim, usize)> {
    use Prim::*;
    const UNARY: [(&str, Prim); 32] = [
        ("abs", Abs),
        ("sqrt", Sqrt),
        ("rsqrt", Rsqrt),
        ("cbrt", Cbrt),
        ("exp", Exp),
        ("exp2", Exp2),
        ("expm1", Expm1),
        ("log", Log),
        ("log2", Log2),
        ("log1p", Log1p),
        ("sin", Sin),
        ("cos", Cos),
        ("tan", Tan),
        ("asin", Asin),
        ("acos", Acos),
        ("atan", Atan),
        ("tanh", Tanh),
        ("erf", Erf),
        ("floor", Floor),
        ("ceil", Ceil),
        ("round", Round),
        ("isnan", IsNan),
        ("popcount", Popcount),
        ("clz", Clz),
        ("trunc", Trunc),
        ("rint", Rint),
        ("sinh", Sinh),
        ("cosh", Cosh),
        ("asinh", Asinh),
        ("log10", Log10),
        ("erfc", Erfc),
        ("lgamma", Lgamma),
    ];
    const BINARY: [(&str, Prim); 7] = [
        ("min", Min),
        ("max", Max),
        ("pow", Pow),
        ("atan2", Atan2),
        ("mul_hi", MulHi),
        ("copysign", CopySign),
        ("hypot", Hypot),
    ];
    let find = |(table, count): (&[(&str, Prim)], usize)| Some((table.iter().find(|row| row.0 == name)?.1, count));
    [(&UNARY[..], 1), (&BINARY, 2), (&[("fma", Fma)], 3)].into_iter().find_map(find)
}

/// The operands that a primitive takes, in words and as a test.
fn domain(prim: Prim) -> (&'static str, fn(ScalarType) -> bool) {
    use Prim::*;
    match prim {
        Eq | Ne | Lt | Le => ("scalars", |_| true),
        Add | Sub | Mul | Div | Rem | Neg | Min | Max | Abs => ("numbers", |of| of != ScalarType::Bool),
        Not | And | Or | Xor => ("integers or `bool`", |of| !of.is_float()),
        Shl | Shr | Popcount | Clz | MulHi => ("integers", ScalarType::is_integer),
        _ => ("floats", ScalarType::is_float),
    }
}

impl Checker<'_, '_> {
    pub fn as_scalar(&self, value: &Val) -> Option<Value> {
        matches!(value.shape, Shape::Leaf).then(|| value.leaves[0]).filter(|&leaf| self.rank(leaf) == 0)
    }

    /// The operand as a scalar that `prim`, written `name`, can compute with.
    pub fn admit(&mut self, prim: Prim, name: &str, (operand, span): &Operand) -> Result<Value> {
        let (wanted, accepts) = domain(prim);
        let Some(value) = self.as_scalar(operand).filter(|&value| accepts(self.kind(value).or_default())) else {
            let advice = self.advice_on_operand(prim, &operand.leaves, accepts(ScalarType::F32));
            fail!(*span, "`{name}` takes {wanted}, but this has type `{}`{advice}", self.describe(operand));
        };
        match self.kind(value) {
            Kind::Known(of) if of.is_only_for_storage() => fail!(*span, "{}", only_for_storage(of)),
            Kind::Float => self.defer(value, Pending::Arithmetic, *span),
            _ => {}
        }
        Ok(value)
    }

    /// The operands of `prim`, which have one type unless it is a shift.
    pub fn arguments(&mut self, prim: Prim, name: &str, operands: &[Operand]) -> Result<Vec<Value>> {
        let args = operands.iter().map(|operand| self.admit(prim, name, operand)).collect::<Result<_>>()?;
        if !matches!(prim, Prim::Shl | Prim::Shr) {
            operands[1..].iter().try_for_each(|other| self.expect_alike(name, &operands[0], other))?;
        }
        Ok(args)
    }

    pub fn apply(&mut self, prim: Prim, name: &str, operands: &[Operand]) -> Result<Value> {
        let args = self.arguments(prim, name, operands)?;
        Ok(self.prim(prim, &args))
    }

    pub fn binary(&mut self, op: Binary, operands: &[Operand; 2], span: Span) -> Result<Value> {
        let prim = match op {
            Binary::Mul => Prim::Mul,
            Binary::Div => Prim::Div,
            Binary::Rem => Prim::Rem,
            Binary::Add => Prim::Add,
            Binary::Sub => Prim::Sub,
            Binary::Shl => Prim::Shl,
            Binary::Shr => Prim::Shr,
            Binary::BitAnd | Binary::And => Prim::And,
            Binary::BitXor => Prim::Xor,
            Binary::BitOr | Binary::Or => Prim::Or,
            Binary::Eq => Prim::Eq,
            Binary::Ne => Prim::Ne,
            Binary::Lt | Binary::Gt => Prim::Lt,
            Binary::Le | Binary::Ge => Prim::Le,
        };
        let mut args = self.arguments(prim, op.symbol(), operands)?;
        if matches!(op, Binary::Gt | Binary::Ge) {
            args.reverse();
        }
        // A back end may hold `true` as all ones, so it is never asked to order truth values.
        if matches!(prim, Prim::Lt | Prim::Le) && self.kind(args[0]) == Kind::Known(ScalarType::Bool) {
            let not_first = self.prim(Prim::Not, &args[..1]);
            return Ok(self.prim(if prim == Prim::Lt { Prim::And } else { Prim::Or }, &[not_first, args[1]]));
        }
        Ok(match prim {
            Prim::Div | Prim::Rem => self.located(span, |checker| checker.prim(prim, &args)),
            _ => self.prim(prim, &args),
        })
    }

    pub fn convert(&mut self, to: ScalarType, (operand, span): &Operand) -> Result<Value> {
        self.items.expect_visible(to, *span)?;
        let Some(value) = self.as_scalar(operand) else {
            fail!(*span, "`{to}(…)` converts a scalar, but this has type `{}`", self.describe(operand));
        };
        Ok(if self.settle(value) == to { value } else { self.prim(Prim::Convert(to), &[value]) })
    }

    pub fn built_in(&mut self, name: &Name, args: &[Operand], span: Span) -> Result<Value> {
        use ScalarType::{F32, F64, U32, U64};
        let takes = |count| expect_count(&name.text, count, args.len(), span);
        match &*name.text {
            "clamp" => {
                takes(3)?;
                let args = self.arguments(Prim::Max, "clamp", args)?;
                let raised = self.prim(Prim::Max, &args[..2]);
                Ok(self.prim(Prim::Min, &[raised, args[2]]))
            }
            "to_bits" => takes(1).and_then(|()| self.reinterpret(name, [(F32, U32), (F64, U64)], &args[0])),
            "from_bits" => takes(1).and_then(|()| self.reinterpret(name, [(U32, F32), (U64, F64)], &args[0])),
            "bf16" => takes(1).and_then(|()| self.convert(ScalarType::BF16, &args[0])),
            "isinf" => takes(1).and_then(|()| self.compare_with_infinity(Prim::Eq, name, &args[0])),
            "isfinite" => takes(1).and_then(|()| self.compare_with_infinity(Prim::Lt, name, &args[0])),
            "sign" => takes(1).and_then(|()| self.sign(&args[0])),
            "ctz" => takes(1).and_then(|()| self.trailing_zeros(&args[0])),
            "rotate" => takes(2).and_then(|()| self.rotate(args, span)),
            "ldexp" => takes(2).and_then(|()| self.ldexp(&args[0], &args[1])),
            "minimum" | "maximum" => {
                takes(2)?;
                let prim = if &*name.text == "minimum" { Prim::Min } else { Prim::Max };
                let args = self.arguments(prim, &name.text, args)?;
                Ok(self.extremum_or_nan(prim, args[0], args[1]))
            }
            other => {
                let Some((prim, count)) = primitive_named(other) else {
                    fail!(name.span, "unknown function `{name}`{}", self.advice_on_call(other))
                };
                takes(count)?;
                self.apply(prim, other, args)
            }
        }
    }

    fn reinterpret(&mut self, name: &Name, pairs: [(ScalarType, ScalarType); 2], operand: &Operand) -> Result<Value> {
        if let Some(value) = self.as_scalar(&operand.0)
            && let Some((_, to)) = pairs.into_iter().find(|pair| self.unify(value, pair.0))
        {
            return Ok(self.prim(Prim::Reinterpret(to), &[value]));
        }
        let [(narrow, _), (wide, _)] = pairs;
        fail!(operand.1, "`{name}` takes `{narrow}` or `{wide}`, but this has type `{}`", self.describe(&operand.0))
    }
}
