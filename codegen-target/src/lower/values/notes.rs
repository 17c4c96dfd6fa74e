//! What lowering has learnt about single indices of a kernel, beyond their affine forms.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::{Id, Reg};

/// Notes only grow, and each holds wherever its register is in scope.
#[derive(Default)]
pub(crate) struct IndexNotes<'k> {
    unbounded: RefCell<FxHashSet<Id>>,
    array_sizes: RefCell<FxHashSet<Id>>,
    nearly_affine: RefCell<FxHashSet<Id>>,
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

    /// Notes a vector of indices that are evenly spaced except where they are clamped or wrap around.
    pub fn mark_nearly_affine(&self, indices: Reg<'k>) {
        self.nearly_affine.borrow_mut().insert(indices.id);
    }

    /// Whether a vector of indices is evenly spaced, or likely to be.
    pub fn is_nearly_affine(&self, indices: Reg<'k>) -> bool {
        let builder = indices.builder;
        let marked = self.nearly_affine.borrow();
        for &(atom, _) in &indices.poly().terms {
            for factor in builder.factors(atom) {
                if builder.value(factor).affine().is_none() && !marked.contains(&factor) {
                    return false;
                }
            }
        }
        true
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
