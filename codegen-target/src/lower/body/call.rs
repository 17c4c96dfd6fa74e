//! Calls of helpers that are too large to inline.

use std::cell::RefCell;
use std::mem::Discriminant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Array, Emitter, Region, Unrolled};
use crate::ScalarType;
use crate::host_ir::Expr;
use crate::ir::Value;
use crate::kernel::{Buffer, Id, Reg, Storage, Ty};

/// What a routine is made for: the helper, the types of its scalars, and the kinds of its buffers.
type Instance = (usize, Vec<Ty>, Vec<(Discriminant<Storage>, Ty, bool)>);

/// What the emitters of a kernel and of its routines know together.
#[derive(Default)]
pub(super) struct Shared<'k> {
    routines: RefCell<FxHashMap<Instance, usize>>,
    /// Indices that only just fit their type.
    pub unbounded: RefCell<FxHashSet<Id>>,
    /// Vectors of indices that are evenly spaced except where they are clamped or wrap around.
    pub steady: RefCell<FxHashSet<Id>>,
    /// For an `i64` that comes from a float, the nearest index. It compares with any small index as the `i64` does.
    pub clipped: RefCell<FxHashMap<Id, Reg<'k>>>,
    /// The sizes of the host's arrays.
    pub sizes: RefCell<FxHashSet<Id>>,
    /// Those of them that are the length of a row.
    pub rows: RefCell<FxHashMap<Id, Expr>>,
    pub images: RefCell<FxHashMap<Value, Buffer<'k>>>,
}

impl<'k> Emitter<'k> {
    pub(super) fn is_in_routine(&self) -> bool {
        !std::ptr::eq(self.source.function, &*self.job.spec.function)
    }

    /// The type in which a scalar crosses a call.
    fn passed_as(&self, scalar: ScalarType) -> Ty {
        if scalar == ScalarType::I64 && !self.job.machine.int64 { self.builder.index_ty() } else { scalar.into() }
    }

    pub(super) fn call(&mut self, helper: usize, args: &[Value], results: &[Value]) {
        let (builder, all) = (self.builder, Unrolled::from(self.builder.constant(true)));
        let mask = self.mask.as_ref().unwrap_or(&all).at(0).splat(self.width);
        let (mut values, mut buffers) = (vec![mask, self.has_failed()], Vec::new());
        for &arg in args {
            let scalar = self.source.function.type_of(arg).scalar;
            if !self.is_array(arg) {
                values.push(self.get(arg).at(0).to(self.passed_as(scalar)).splat(self.width));
                continue;
            }
            let array = self.in_memory(&self.arrays[&arg].clone(), scalar.into());
            let region = array.region.expect("it has just been given memory");
            values.extend([region.origin.at(0), region.step, region.capacity].into_iter().chain(array.dims));
            buffers.push(region.buffer);
        }
        let instance = (
            helper,
            values.iter().map(|value| value.ty()).collect(),
            buffers.iter().map(|buffer| buffer.kind()).collect(),
        );
        let known = self.shared.routines.borrow().get(&instance).copied();
        let routine = known.unwrap_or_else(|| self.routine(helper, &values, &buffers));
        self.shared.routines.borrow_mut().insert(instance, routine);
        let mut returned = builder.call(routine, &values, &buffers);
        self.failed.set(self.failed.get() | returned.remove(0));
        self.bind_all(results, returned.into_iter().map(Unrolled::from));
    }

    fn routine(&self, helper: usize, values: &[Reg<'k>], buffers: &[Buffer<'k>]) -> usize {
        let (builder, source) = (self.builder, self.job.helper(helper));
        let (function, body) = (source.function, &source.function.body);
        builder.routine(&function.name, self.job.is_huge(helper), || {
            let symbols: Vec<Reg<'k>> = values.iter().map(|value| builder.symbol("arg", value.ty())).collect();
            let parameters: Vec<Buffer<'k>> = buffers.iter().map(|buffer| buffer.parameter()).collect();
            let mut inner = Self::of(builder, self.job, source, self.shared.clone());
            inner.width = self.width;
            let (mut next, mut next_buffer) = (symbols.iter().copied(), parameters.iter().copied());
            let mut next = || next.next().expect("the caller passed it");
            let mask = next();
            inner.failed.set(next());
            for &param in &body.params {
                let rank = function.type_of(param).rank;
                match (rank > 0).then(|| next_buffer.next()).flatten() {
                    None => inner.bind(param, next().into()),
                    Some(buffer) => {
                        let region = Region { origin: next().into(), step: next(), ..Region::whole(buffer, next()) };
                        inner.arrays.insert(param, Array::stored(region, (0..rank).map(|_| next()).collect()));
                    }
                }
            }
            let types = body.results.iter().map(|&result| self.passed_as(function.type_of(result).scalar));
            let results: Vec<_> =
                types.map(|ty| builder.var("result", builder.number(ty, 0).splat(self.width))).collect();
            inner.mask = (self.width > 1).then(|| mask.into());
            builder.when(if self.width > 1 { mask.any() } else { builder.constant(true) }, || {
                inner.block(body, &[]);
                results
                    .iter()
                    .zip(&body.results)
                    .for_each(|(var, &result)| var.set(inner.get(result).at(0).to(var.ty())));
            });
            (symbols.clone(), parameters.clone(), [inner.failed].iter().chain(&results).map(|var| var.get()).collect())
        })
    }
}
