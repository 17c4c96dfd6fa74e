//! Primitives: the type that each is computed in, its checks, and what is known of its result.
//!
//! An `i64` that range analysis has bounded is held as an index, which has 32 bits in most variants. A primitive is
//! computed on indices if that is exact, and otherwise on `i64`s.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Context, Emitter};
use crate::Prim;
use crate::ScalarType::{Bool, I32, I64};
use crate::analysis::{INDEX32_LIMIT, Moving, Stride};
use crate::ir::{FaultKind, Stmt, Value};
use crate::kernel::{Reg, Ty};
use crate::lower::math;
use crate::lower::values::Unrolled;

impl<'k> Emitter<'k> {
    pub(super) fn primitive(
        &mut self,
        context: &Context<'k>,
        prim: Prim,
        operands: &[Value],
        stmt: &Stmt,
    ) -> Unrolled<'k> {
        let mut args = self.get_all(operands);
        let result = self.type_in_kernel(stmt.results[0]);
        let saturated = self.saturated_result(prim, operands, &args);
        if let Some(saturated) = &saturated
            && (result.index || result.scalar == Bool)
        {
            return saturated.clone();
        }
        self.unify_index_operands(prim, &mut args, result);
        if matches!(prim, Prim::Div | Prim::Rem) && !result.scalar.is_float() && !self.is_never_zero(operands[1]) {
            let is_nonzero = args[1].map(|divisor| !divisor.equals(0));
            self.fail_unless(context, &is_nonzero, FaultKind::DivisionByZero, &stmt.origin, None);
        }
        let value = if math::is_library_routine(prim, result.scalar) {
            self.float_routine(prim, &args)
        } else {
            Unrolled::across(&args, |args| self.apply(context, prim, operands, args, result))
        };
        if let Some(saturated) = saturated {
            for (instance, wide) in value.iter().enumerate().filter(|(_, wide)| wide.as_constant().is_none()) {
                self.notes.set_saturated(wide, saturated.at(instance));
            }
        }
        value
    }

    /// Brings the operands that must have one type to an index, or else to `i64`.
    fn unify_index_operands(&self, prim: Prim, args: &mut [Unrolled<'k>], result: Ty) {
        let alike: Range<usize> = match prim {
            Prim::Select => 1..3,
            Prim::Shl | Prim::Shr => 0..1,
            _ => 0..args.len(),
        };
        let operands = &mut args[alike];
        if operands.iter().all(|operand| !operand.ty().index) {
            return;
        }
        let needs_64_bits = result.scalar == I64 && !result.index;
        let all_are_indices = operands.iter().all(|operand| operand.ty().index);
        let is_index = (prim == Prim::Select && result.index) || (all_are_indices && !needs_64_bits);
        let ty = if is_index { self.builder.index_ty() } else { I64.into() };
        for operand in operands {
            *operand = operand.to(ty);
        }
    }

    /// An elementary function or a remainder: our own where that is faster, and else the driver's.
    fn float_routine(&self, prim: Prim, args: &[Unrolled<'k>]) -> Unrolled<'k> {
        if self.variant.conventions.inlines_elementary_functions
            && let Some(own) = math::elementary(prim, args, self.variant.machine.target.has_fp64())
        {
            return own;
        }
        math::call_library(prim, args)
    }

    /// The result, saturated to 32 bits, of a primitive that makes an `i64` of a float or compares such an `i64` with a
    /// small one. So a coordinate is converted, clamped and tested with no 64-bit arithmetic.
    fn saturated_result(&self, prim: Prim, operands: &[Value], args: &[Unrolled<'k>]) -> Option<Unrolled<'k>> {
        use Prim::*;
        if self.builder.index_ty().scalar != I32 {
            return None;
        }
        let from = args[0].ty().scalar;
        if prim == Convert(I64) && from.is_float() && !from.is_only_for_storage() {
            return Some(args[0].map(saturate_to_index));
        }
        if !matches!(prim, Min | Max | Lt | Le | Eq | Ne) {
            return None;
        }
        let is_saturated = |at: usize| args[at].iter().all(|wide| self.notes.saturated(wide).is_some());
        let other = match (is_saturated(0), is_saturated(1)) {
            (true, false) => operands[1],
            (false, true) => operands[0],
            _ => return None,
        };
        let apply = |a, b| self.notes.as_index(a).binary(prim, self.notes.as_index(b)).may_choose();
        self.source.index_ranges.is_small(other).then(|| args[0].zip(&args[1], apply))
    }

    /// Applies a primitive in one instance.
    fn apply(&self, context: &Context<'k>, prim: Prim, operands: &[Value], args: &[Reg<'k>], result: Ty) -> Reg<'k> {
        use Prim::*;
        let builder = self.builder;
        let (first, last) = (args[0], args[args.len() - 1]);
        let is_index = first.ty().index;
        if is_index
            && let Some(speculation) = context.speculation()
            && let Some(usual) = speculation.primitive(prim, first, last, context.elements_in_flight())
        {
            return usual;
        }
        match prim {
            Div | Rem if !first.scalar().is_float() => self.divide(prim, operands, first, last),
            Min | Max | Abs | Lt | Le => builder.prim(prim, args).may_choose(),
            Shl | Shr => math::shift(prim, first, last),
            Ldexp => math::ldexp(first, last),
            Span => math::span(first, last),
            MulAdd => self.multiply_add(first, args[1], last),
            Convert(_) => math::convert(first, result),
            // These see all 64 bits that an index stands for.
            Reinterpret(_) | Popcount | Clz | MulHi if is_index => {
                builder.prim(prim, &args.iter().map(|arg| arg.to(I64)).collect::<Vec<_>>())
            }
            _ => builder.prim(prim, args),
        }
    }

    /// A clamp, a mirror, a quotient or a remainder leaves the lanes of most vectors near each other, which a load can
    /// test for. `result` is bound.
    pub(super) fn note_lane_strides(&self, prim: Prim, operands: &[Value], result: Value) {
        let is_float = self.source.function.type_of(operands[0]).scalar.is_float();
        for (instance, lanes) in self.scalars[&result].iter().enumerate().filter(|(_, lanes)| lanes.width() > 1) {
            let moving = |operand: &Value| {
                let operand = self.scalars[operand].at(instance);
                Moving { stride: self.notes.lane_stride(operand), constant: operand.as_constant() }
            };
            if prim == Prim::Rem && self.notes.is_array_size(self.scalars[&operands[1]].at(instance).id) {
                self.notes.guess_lane_stride(lanes, moving(&operands[0]).stride.wrapped_in_rows());
            }
            let operands: SmallVec<[Moving; 3]> = operands.iter().map(moving).collect();
            self.notes.guess_lane_stride(lanes, Stride::of_prim(prim, is_float, &operands));
        }
    }

    /// `a * b + c`. On one target either all of these are fused or none is, so that equal expressions round alike.
    pub(super) fn multiply_add(&self, a: Reg<'k>, b: Reg<'k>, c: Reg<'k>) -> Reg<'k> {
        if self.variant.machine.fma { self.builder.prim(Prim::Fma, &[a, b, c]) } else { a * b + c }
    }
}

fn saturate_to_index(float: Reg<'_>) -> Reg<'_> {
    let builder = float.builder;
    let number = float.unary(Prim::IsNan).select(builder.number(float.scalar(), 0), float);
    let above = number.gt(-INDEX32_LIMIT).select(number, -INDEX32_LIMIT);
    above.lt(INDEX32_LIMIT).select(above, INDEX32_LIMIT).to(builder.index_ty())
}
