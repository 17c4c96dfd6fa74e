//! Finds the loads that the elements of a tile can share, as those of a matrix product do.
//!
//! In `map i, j { reduce k { a[i, k] * b[k, j] } }` a tile of the last two axes reads each element of `a` once for a
//! whole row, and each of `b` once for a whole column. So both are worth staging in local memory or packing into panels.
//! Nothing here looks at the arithmetic: any reduction with such a load for each of the two axes has that reuse.

use super::{Facts, Inner, MemoryAccess};
use crate::ir::{Op, Prim, Value};
use crate::spec::KernelSpec;

/// Staging computes a load's indices apart from the body, and follows their definitions this far.
const MAX_INDEX_DEPTH: u32 = 8;

/// A load of a reduction that moves along only one of the last two axes, so that a tile can share it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reused {
    /// What the load gives.
    pub value: Value,
    /// The axis that it does move along.
    pub axis: usize,
    /// Whether it is contiguous along the reduction.
    pub is_along_inner: bool,
}

/// The shared loads of a kernel whose body is this one operation, if there are some for both axes.
pub(super) fn find_reused(
    spec: &KernelSpec,
    facts: &Facts<'_>,
    inner: &Inner<'_>,
    accesses: &[MemoryAccess],
) -> Option<Vec<Reused>> {
    let axes = &spec.stage().axes;
    let rows = axes.len().checked_sub(2)?;
    let columns = rows + 1;
    if !inner.is_reduce() || inner.parallel.ranges.len() != 1 || inner.count.is_none() {
        return None;
    }
    let stageable = Stageable { spec, facts, reduction_index: inner.index() };
    let mut reused = Vec::new();
    for access in accesses.iter().filter(|access| access.moves_with(inner.index())) {
        let (_, value) = access.load?;
        let axis = match (access.moves_with(axes[rows].index), access.moves_with(axes[columns].index)) {
            (true, false) => rows,
            (false, true) => columns,
            _ => continue,
        };
        let is_unconditional = inner.parallel.body.stmts.iter().any(|stmt| stmt.results == [value]);
        if is_unconditional && stageable.holds(value, MAX_INDEX_DEPTH) {
            reused.push(Reused { value, axis, is_along_inner: access.along(inner.index()).is_dense() });
        }
    }
    let has_load_along = |axis| reused.iter().any(|load| load.axis == axis);
    (has_load_along(rows) && has_load_along(columns)).then_some(reused)
}

struct Stageable<'a> {
    spec: &'a KernelSpec,
    facts: &'a Facts<'a>,
    reduction_index: Value,
}

impl Stageable<'_> {
    /// Whether a value follows from the indices and the host's values by at most `depth` steps that cannot fail.
    fn holds(&self, value: Value, depth: u32) -> bool {
        let all_hold = |operands: &[Value]| depth > 0 && operands.iter().all(|&operand| self.holds(operand, depth - 1));
        let Some(definition) = self.facts.definitions.get(&value) else {
            let is_axis = self.spec.stage().axes.iter().any(|axis| axis.index == value);
            return is_axis || value == self.reduction_index || self.is_captured(value);
        };
        match &definition.op {
            Op::Const(_) => true,
            Op::Prim(Prim::Div | Prim::Rem, args) if self.facts.constant(args[1]).unwrap_or(0) == 0 => false,
            Op::Prim(_, args) => all_hold(args),
            Op::Load(access) => access.checked == 0 && self.is_captured(access.array) && all_hold(&access.indices),
            _ => false,
        }
    }

    fn is_captured(&self, value: Value) -> bool {
        self.spec.location_of(value).is_some()
    }
}
