//! Calls of the helpers that were too large to inline.
//!
//! A helper becomes one routine for each way in which it is called: its arguments may be scalars or vectors, and its
//! arrays may lie in any address space. A routine takes, in this order:
//!
//! - the mask of running lanes, and whether the caller may hold garbage;
//! - each scalar argument, and for each array its origin, stride, capacity and sizes;
//! - the arrays' buffers.
//!
//! It gives whether it has failed, and then the helper's results.

use std::mem::Discriminant;

use rustc_hash::FxHashMap;

use super::arrays::Array;
use super::{Context, Emitter};
use crate::ScalarType;
use crate::ir::Value;
use crate::kernel::{Buffer, Reg, Storage, Ty, Var};
use crate::lower::values::{Region, Unrolled};

/// What a routine is made for.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Specialization {
    helper: usize,
    scalars: Vec<Ty>,
    buffers: Vec<(Discriminant<Storage>, Ty, bool)>,
}

/// The builder's number for each routine.
pub(super) type Routines = FxHashMap<Specialization, usize>;

impl<'k> Emitter<'k> {
    pub(super) fn call(&mut self, context: &Context<'k>, helper: usize, args: &[Value], results: &[Value]) {
        let builder = self.builder;
        let mask = context.mask.as_ref().map_or_else(|| builder.constant(true), |mask| mask.at(0));
        let mut scalars = vec![mask.splat(context.width), self.may_hold_garbage()];
        let mut buffers = Vec::new();
        for &arg in args {
            let scalar = self.source.function.type_of(arg).scalar;
            if let Some(array) = self.arrays.get(&arg) {
                let region = self.in_memory(context, array, scalar.into());
                scalars.extend([region.origin.at(0), region.stride, region.capacity]);
                scalars.extend(&array.dims);
                buffers.push(region.buffer);
            } else {
                scalars.push(self.get(arg).at(0).to(self.type_across_calls(scalar)).splat(context.width));
            }
        }

        let specialization = Specialization {
            helper,
            scalars: scalars.iter().map(|scalar| scalar.ty()).collect(),
            buffers: buffers.iter().map(|buffer| buffer.kind()).collect(),
        };
        let known = self.routines.borrow().get(&specialization).copied();
        let routine = known.unwrap_or_else(|| self.define_routine(helper, context.width, &scalars, &buffers));
        self.routines.borrow_mut().insert(specialization, routine);

        let mut returned = builder.call(routine, &scalars, &buffers);
        let has_failed = self.failure.has_failed;
        has_failed.set(has_failed.get() | returned.remove(0));
        self.bind_all(results, returned.into_iter().map(Unrolled::from));
    }

    fn type_across_calls(&self, scalar: ScalarType) -> Ty {
        if scalar == ScalarType::I64 && !self.variant.machine.int64 { self.builder.index_ty() } else { scalar.into() }
    }

    /// Defines a routine that can be called with arguments like these.
    fn define_routine(&self, helper: usize, width: u32, scalars: &[Reg<'k>], buffers: &[Buffer<'k>]) -> usize {
        let builder = self.builder;
        let source = self.variant.helper(helper);
        builder.routine(&source.function.name, self.variant.helpers.is_huge(helper), || {
            let scalars: Vec<Reg<'k>> = scalars.iter().map(|scalar| builder.symbol("arg", scalar.ty())).collect();
            let buffers: Vec<Buffer<'k>> = buffers.iter().map(|buffer| buffer.parameter()).collect();
            let mut callee = Self::new(builder, self.variant, source, self.notes.clone(), self.routines.clone());
            callee.failure.has_failed.set(scalars[1]);
            callee.bind_parameters(&scalars[2..], &buffers);
            let results = callee.routine_body(width, scalars[0]);
            (scalars, buffers, results)
        })
    }

    fn bind_parameters(&mut self, scalars: &[Reg<'k>], buffers: &[Buffer<'k>]) {
        const PASSED: &str = "the caller passed it";
        let function = self.source.function;
        let mut buffers = buffers.iter().copied();
        let mut scalars = scalars.iter().copied();
        let mut next_scalar = || scalars.next().expect(PASSED);
        for &param in &function.body.params {
            let rank = function.type_of(param).rank;
            if rank == 0 {
                self.bind(param, next_scalar().into());
                continue;
            }
            let [origin, stride, capacity] = std::array::from_fn(|_| next_scalar());
            let region =
                Region { origin: origin.into(), stride, ..Region::whole(buffers.next().expect(PASSED), capacity) };
            self.arrays.insert(param, Array::stored(region, (0..rank).map(|_| next_scalar()).collect()));
        }
    }

    /// Emits the helper's body, and gives what the routine returns.
    fn routine_body(&mut self, width: u32, mask: Reg<'k>) -> Vec<Reg<'k>> {
        let builder = self.builder;
        let function = self.source.function;
        let mut results: Vec<Var<'k>> = Vec::new();
        for &result in &function.body.results {
            let ty = self.type_across_calls(function.type_of(result).scalar);
            results.push(builder.var("result", builder.number(ty, 0).splat(width)));
        }
        let mut context = Context::scalar().shaped(1, width);
        // The caller's running lane may be in another instance.
        let mut is_running = builder.constant(true);
        if width > 1 {
            context = context.masked(mask.into());
            is_running = mask.any();
        }
        builder.when(is_running, || {
            self.block(&context, &function.body);
            for (var, &result) in results.iter().zip(&function.body.results) {
                var.set(self.get(result).at(0).to(var.ty()));
            }
        });
        [self.failure.has_failed].iter().chain(&results).map(|var| var.get()).collect()
    }
}
