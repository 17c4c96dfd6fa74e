//! What lowering has learnt about single indices of a kernel, beyond their affine forms.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Stride;
use crate::ir::Coefficient;
use crate::kernel::{Id, Reg};

/// The lanes of a vector count up from `first`, where `holds`.
#[derive(Clone, Copy)]
pub(crate) struct UsualRun<'k> {
    pub first: Reg<'k>,
    pub holds: Reg<'k>,
}

/// Notes only grow, and each holds wherever its register is in scope.
#[derive(Default)]
pub(crate) struct IndexNotes<'k> {
    unbounded: RefCell<FxHashSet<Id>>,
    array_sizes: RefCell<FxHashSet<Id>>,
    lane_strides: RefCell<FxHashMap<Id, Stride>>,
    usual_runs: RefCell<FxHashMap<Id, UsualRun<'k>>>,
    saturated: RefCell<FxHashMap<Id, Reg<'k>>>,
}

impl<'k> IndexNotes<'k> {
    /// Notes an index that only just fits its type, so that a sum with it may overflow.
    pub fn mark_unbounded(&self, index: Reg<'k>) {
        self.unbounded.borrow_mut().insert(index.id);
    }

    pub fn is_unbounded(&self, atom: Id) -> bool {
        self.unbounded.borrow().contains(&atom)
    }

    /// Notes the size of one of the host's arrays, which is likely to be large.
    pub fn mark_array_size(&self, size: Reg<'k>) {
        self.array_sizes.borrow_mut().insert(size.id);
    }

    pub fn is_array_size(&self, atom: Id) -> bool {
        self.array_sizes.borrow().contains(&atom)
    }

    /// Notes how a vector is likely to move from lane to lane, unless that is known already.
    pub fn guess_lane_stride(&self, lanes: Reg<'k>, stride: Stride) {
        if stride.is_near() && self.lane_stride(lanes) == Stride::Irregular {
            let copies = [lanes].into_iter().chain(self.saturated(lanes));
            self.lane_strides.borrow_mut().extend(copies.map(|copy| (copy.id, stride)));
        }
    }

    /// How a value is likely to move from lane to lane.
    pub fn lane_stride(&self, index: Reg<'k>) -> Stride {
        let builder = index.builder;
        if index.width() == 1 {
            return Stride::ZERO;
        }
        if !index.ty().index {
            return self.lane_strides.borrow().get(&index.id).copied().unwrap_or(Stride::Irregular);
        }
        let of_factor = |factor: Id| match builder.value(factor) {
            scalar if scalar.width() == 1 => Stride::Symbolic,
            lanes if lanes == builder.iota(lanes.width()) => Stride::ONE,
            _ => self.lane_strides.borrow().get(&factor).copied().unwrap_or(Stride::Irregular),
        };
        let mut stride = Stride::ZERO;
        for &(atom, coefficient) in index.poly().terms.iter().filter(|(atom, _)| builder.value(*atom).width() > 1) {
            let factors = builder.factors(atom).into_iter().map(of_factor);
            stride = stride.plus(factors.fold(Stride::Known(coefficient), Stride::times));
        }
        stride
    }

    pub fn set_usual_run(&self, lanes: Reg<'k>, run: UsualRun<'k>) {
        self.usual_runs.borrow_mut().insert(lanes.id, run);
    }

    /// The same for a sum of scalars and one such vector. Its first lane is unsigned, since it may be wild.
    pub fn usual_run(&self, index: Reg<'k>) -> Option<UsualRun<'k>> {
        let runs = self.usual_runs.borrow();
        let (lanes, run) = index.poly().atoms().find_map(|&atom| Some((atom, *runs.get(&atom)?)))?;
        let rest = index - index.builder.value(lanes);
        (rest.width() == 1).then(|| UsualRun { first: rest.to(run.first.ty()) + run.first, ..run })
    }

    /// Notes the 32-bit index that is nearest to an `i64`. It compares with any small index as the `i64` does.
    pub fn set_saturated(&self, wide: Reg<'k>, narrow: Reg<'k>) {
        self.saturated.borrow_mut().insert(wide.id, narrow);
    }

    pub fn saturated(&self, wide: Reg<'k>) -> Option<Reg<'k>> {
        self.saturated.borrow().get(&wide.id).copied()
    }

    /// An `i64` as an index, which is right if the `i64` is small.
    pub fn as_index(&self, value: Reg<'k>) -> Reg<'k> {
        self.saturated(value).unwrap_or_else(|| value.to(value.builder.index_ty()))
    }
}
