//! Primitives, with the cases that OpenCL C leaves undefined spelt out.

use super::{Emitter, Unrolled, library, math};
use crate::ScalarType::*;
use crate::analysis::INDEX32_LIMIT;
use crate::ir::FaultKind;
use crate::ir::{Stmt, Value};
use crate::kernel::{Reg, Ty};
use crate::{Prim, Scalar, ScalarType};

impl<'k> Emitter<'k> {
    pub(super) fn prim(&mut self, prim: Prim, values: &[Value], stmt: &Stmt) -> Unrolled<'k> {
        use Prim::*;
        let mut args = self.get_all(values);
        let result = self.held_as(stmt.results[0]);
        let operands = match prim {
            Select => 1..3,
            Shl | Shr => 0..1,
            _ => 0..args.len(),
        };
        let clipped = self.clipped_prim(prim, values, &args);
        if let Some(clipped) = clipped.as_ref().filter(|_| result.index || result.scalar == Bool) {
            return clipped.clone();
        }
        if args[operands.clone()].iter().any(|arg| arg.ty().index) {
            let is_exact = result.index || result.scalar != I64;
            let narrows = prim == Select && result.index;
            let is_index = narrows || (is_exact && args[operands.clone()].iter().all(|arg| arg.ty().index));
            let ty = if is_index { self.builder.index_ty() } else { I64.into() };
            args[operands].iter_mut().for_each(|arg| *arg = arg.to(ty));
        }
        if matches!(prim, Div | Rem) && !result.scalar.is_float() {
            let nonzero = args[1].map(|divisor| !divisor.equals(0));
            self.fail_unless(&nonzero, FaultKind::DivisionByZero, &stmt.origin, None);
        }
        let value = if library::is_routine(prim, result.scalar) {
            self.routine_of_floats(prim, &args)
        } else {
            Unrolled::across(&args, |args| self.apply(prim, args, result))
        };
        for (copy, wide) in value.iter().enumerate().filter(|(_, wide)| wide.as_constant().is_none()) {
            self.shared.clipped.borrow_mut().extend(clipped.as_ref().map(|clipped| (wide.id, clipped.at(copy))));
        }
        value
    }

    /// An elementary function or a remainder: our own where that is faster, and else the driver's.
    fn routine_of_floats(&self, prim: Prim, args: &[Unrolled<'k>]) -> Unrolled<'k> {
        let machine = self.job.machine;
        if machine.is_cpu
            && machine.fma
            && machine.rounds_to_nearest()
            && let Some(own) = math::elementary(prim, args, machine.target.has_fp64())
        {
            return own;
        }
        library::call(prim, args)
    }

    /// An `i64` as an index, which is right if the `i64` is small.
    pub(super) fn as_index(&self, value: Reg<'k>) -> Reg<'k> {
        self.shared.clipped.borrow().get(&value.id).copied().unwrap_or_else(|| value.to(self.builder.index_ty()))
    }

    /// The result as a clipped index, so that a coordinate is converted, clamped and compared in 32 bits.
    fn clipped_prim(&self, prim: Prim, values: &[Value], args: &[Unrolled<'k>]) -> Option<Unrolled<'k>> {
        use Prim::*;
        let (builder, limit) = (self.builder, INDEX32_LIMIT);
        if builder.index_ty().scalar != I32 {
            return None;
        }
        if prim == Convert(I64) && args[0].ty().scalar.is_float() && args[0].ty().scalar != F16 {
            return Some(args[0].map(|x| {
                let known = x.unary(IsNan).select(builder.number(x.scalar(), 0), x);
                let above = known.gt(-limit).select(known, -limit);
                above.lt(limit).select(above, limit).to(builder.index_ty())
            }));
        }
        let is_clipped = |arg: &Unrolled<'k>| arg.iter().all(|x| self.shared.clipped.borrow().contains_key(&x.id));
        let is_known = |at: usize| is_clipped(&args[at]) || self.source.index_ranges.is_small(values[at]);
        let is_comparable = args.len() == 2 && is_clipped(&args[0]) != is_clipped(&args[1]) && (0..2).all(is_known);
        (is_comparable && matches!(prim, Min | Max | Lt | Le | Eq | Ne))
            .then(|| args[0].zip(&args[1], |a, b| self.as_index(a).binary(prim, self.as_index(b)).may_choose()))
    }

    fn apply(&mut self, prim: Prim, args: &[Reg<'k>], result: Ty) -> Reg<'k> {
        use Prim::*;
        let (builder, a, b) = (self.builder, args[0], args[args.len() - 1]);
        if a.ty().index
            && let Some(guessed) = self.guess_prim(prim, a, b)
        {
            return guessed;
        }
        let has_fp64 = self.job.machine.target.has_fp64();
        match prim {
            Div | Rem if !a.scalar().is_float() => self.steady_if(divide(prim, a, b, has_fp64), args),
            Min | Max if a.ty().index => self.steady_if(builder.prim(prim, args).may_choose(), args),
            Min | Max | Abs | Lt | Le => builder.prim(prim, args).may_choose(),
            Shl | Shr => shift(prim, a, b),
            Span if a.ty().index => (b - a).max(0),
            Span => {
                a.lt(b).may_choose().select((b - a).bits_as(U64).min(builder.number(U64, i64::MAX)).bits_as(I64), 0)
            }
            MulAdd => self.multiply_add(a, args[1], b),
            Convert(_) => convert(a, result),
            Reinterpret(_) | Popcount | Clz | MulHi if a.ty().index => {
                builder.prim(prim, &args.iter().map(|arg| arg.to(I64)).collect::<Vec<_>>())
            }
            _ => builder.prim(prim, args),
        }
    }

    /// Notes that an index is likely to be evenly spaced over the lanes, if its operands are or are likely to be.
    fn steady_if(&self, index: Reg<'k>, operands: &[Reg<'k>]) -> Reg<'k> {
        if index.width() > 1 && index.ty().index && operands.iter().all(|&operand| self.is_steady(operand)) {
            self.shared.steady.borrow_mut().insert(index.id);
        }
        index
    }

    pub(super) fn is_steady(&self, index: Reg<'k>) -> bool {
        let is_steady = |atom: Reg<'k>| atom.affine().is_some() || self.shared.steady.borrow().contains(&atom.id);
        index
            .poly()
            .terms
            .iter()
            .flat_map(|term| self.builder.factors(term.0))
            .all(|atom| is_steady(self.builder.value(atom)))
    }

    pub fn multiply_add(&self, a: Reg<'k>, b: Reg<'k>, c: Reg<'k>) -> Reg<'k> {
        if self.job.machine.fma { self.builder.prim(Prim::Fma, &[a, b, c]) } else { a * b + c }
    }
}

fn divide<'k>(prim: Prim, a: Reg<'k>, b: Reg<'k>, has_fp64: bool) -> Reg<'k> {
    let is_signed = a.scalar().is_signed();
    let overflows = if is_signed { b.equals(-1) } else { a.builder.constant(false) };
    let safe = (b.equals(0) | overflows).select(a.builder.number(b.ty().with_width(1), 1), b);
    // SIMD has no integer division, and a quotient of doubles truncates to the exact one.
    let result = if has_fp64 && a.width().max(b.width()) > 1 && a.scalar().bytes() <= 4 && b.as_constant().is_none() {
        let quotient = (a.to(F64) / safe.to(F64)).to(a.ty());
        if prim == Prim::Div { quotient } else { (a - quotient * safe).opaque() }
    } else {
        a.binary(prim, safe)
    };
    if prim == Prim::Div && is_signed { overflows.select(-a, result) } else { result }
}

fn shift<'k>(prim: Prim, a: Reg<'k>, count: Reg<'k>) -> Reg<'k> {
    let bits = 8 * a.scalar().bytes() as u32;
    if !a.ty().index {
        return a.binary(prim, count.to(a.ty()) & (bits - 1));
    }
    // An index stands for an `i64`, whatever its own size.
    let count = count.to(U32) & 63;
    match (prim, count.as_integer()) {
        (Prim::Shl, Some(count)) => a * (1i64 << count),
        _ => a.binary(prim, count.min(bits - 1).to(a.ty())),
    }
}

pub(super) fn convert<'k>(value: Reg<'k>, to: Ty) -> Reg<'k> {
    match (value.scalar(), to.scalar) {
        (from, into) if from == into => value.to(to),
        (F16, _) => convert(value.to(F32), to),
        (F32 | F64, F16) => value.to(to),
        // What `f32` rounds is beyond the range of `f16`.
        (_, F16) => value.to(F32).to(to),
        // Few CPUs convert vectors to 64-bit integers.
        (F32 | F64, I64) if value.width() > 1 => {
            let is_small = value.unary(Prim::Abs).lt(1i64 << 30).all();
            value.builder.choose(is_small, || value.to(I32).to(to), || saturate(value, I64).to(to))
        }
        (F32 | F64, into) if into.is_integer() => saturate(value, into).to(to),
        _ => value.to(to),
    }
}

/// Truncates a float. Drivers' own saturating conversions differ on NaN, and are slow on vectors.
fn saturate<'k>(value: Reg<'k>, to: ScalarType) -> Reg<'k> {
    let (builder, (least, greatest)) = (value.builder, to.limits());
    let float = |limit: i128| builder.constant(Scalar::from_integer(value.scalar(), limit));
    if to.bytes() < 4 || (to == I32 && value.scalar() == F64) {
        let known = if least == 0 { value } else { value.unary(Prim::IsNan).select(float(0), value) };
        let above = known.gt(float(least)).select(known, float(least));
        return above.lt(float(greatest)).select(above, float(greatest)).to(I32).to(to);
    }
    let (too_high, high_enough) = (value.ge(float(greatest + 1)), value.gt(float(least)));
    let converted = (high_enough & !too_high).select(value, 0).to(to);
    let converted =
        if least == 0 { converted } else { value.le(float(least)).select(builder.number(to, least), converted) };
    too_high.select(builder.number(to, greatest), converted)
}
