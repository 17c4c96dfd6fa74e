//! The functions that a kernel is emitted from, each with its analyses.

use crate::analysis::{Facts, IndexRanges, IndexWidth};
use crate::ir::{Function, Op};
use crate::machine::Machine;

/// A helper that would be this many operations with its own helpers inlined stays a function in the driver too.
const HUGE_HELPER: usize = 5000;

/// A function and what is known of it.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub function: &'a Function,
    pub facts: &'a Facts<'a>,
    pub index_ranges: &'a IndexRanges,
    /// Whether it becomes a routine, rather than the kernel function.
    pub is_helper: bool,
}

/// The helpers that stay functions.
pub(crate) struct Helpers<'a>(Vec<Helper<'a>>);

struct Helper<'a> {
    function: &'a Function,
    facts: Facts<'a>,
    with_32_bit_indices: IndexRanges,
    with_64_bit_indices: IndexRanges,
    /// Its operations, with those of the helpers that it calls.
    inlined_size: usize,
}

impl<'a> Helpers<'a> {
    /// Each function may call only those before it.
    pub fn new(functions: &'a [Function], machine: &Machine<'_>) -> Self {
        let mut helpers: Vec<Helper<'a>> = Vec::new();
        for function in functions {
            let facts = Facts::of_helper(function);
            let with_32_bit_indices = IndexRanges::of_helper(function, &facts, IndexWidth::narrow(machine.int64));
            let with_64_bit_indices = IndexRanges::of_helper(function, &facts, IndexWidth::Full64);
            let mut inlined_size = facts.size;
            function.body.walk(&mut |stmt| {
                if let Op::Call { helper, .. } = stmt.op {
                    inlined_size = inlined_size.saturating_add(helpers[helper].inlined_size);
                }
            });
            helpers.push(Helper { function, facts, with_32_bit_indices, with_64_bit_indices, inlined_size });
        }
        Self(helpers)
    }

    pub(super) fn source(&'a self, helper: usize, index_width: IndexWidth) -> Source<'a> {
        let helper = &self.0[helper];
        let is_wide = index_width == IndexWidth::Full64;
        let index_ranges = if is_wide { &helper.with_64_bit_indices } else { &helper.with_32_bit_indices };
        Source { function: helper.function, facts: &helper.facts, index_ranges, is_helper: true }
    }

    pub fn is_huge(&self, helper: usize) -> bool {
        self.0[helper].inlined_size > HUGE_HELPER
    }
}
