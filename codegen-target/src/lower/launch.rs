//! Generates one variant of a launch.

use super::body::Source;
use super::job::Job;
use super::{keyed, scatter, tile};
use crate::analysis::{Facts, IndexRanges, IndexWidth};
use crate::host_ir::{Code, Variables};
use crate::ir::{Function, Op, Sink};
use crate::machine::Machine;
use crate::schedule::{Assumptions, Problem, Schedule, Table};

/// A helper that would be this many operations with its own helpers inlined stays a function in the driver too.
const HUGE_HELPER: usize = 5000;

/// The helpers that stay functions, analysed once for all kernels.
pub(crate) struct Helpers<'a> {
    functions: &'a [Function],
    facts: Vec<Facts<'a>>,
    /// With narrow and with wide indices.
    index_ranges: Vec<[IndexRanges; 2]>,
    sizes: Vec<usize>,
}

impl<'a> Helpers<'a> {
    pub fn new(functions: &'a [Function], machine: &Machine<'_>) -> Self {
        let mut helpers = Self { functions, facts: Vec::new(), index_ranges: Vec::new(), sizes: Vec::new() };
        for function in functions {
            let facts = Facts::of_helper(function);
            let index_ranges = [IndexWidth::narrow(machine.int64), IndexWidth::Full64]
                .map(|index_width| IndexRanges::of_helper(function, &facts, index_width));
            let mut size = facts.size;
            function.body.walk(&mut |stmt| {
                if let Op::Call { helper, .. } = stmt.op {
                    size = size.saturating_add(helpers.sizes[helper]);
                }
            });
            helpers.sizes.push(size);
            helpers.index_ranges.push(index_ranges);
            helpers.facts.push(facts);
        }
        helpers
    }

    pub(super) fn source(&'a self, helper: usize, index_width: IndexWidth) -> Source<'a> {
        let index_ranges = &self.index_ranges[helper][usize::from(index_width == IndexWidth::Full64)];
        Source { function: &self.functions[helper], facts: &self.facts[helper], index_ranges }
    }

    pub(super) fn is_huge(&self, helper: usize) -> bool {
        self.sizes[helper] > HUGE_HELPER
    }
}

/// One variant to be generated.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub problem: Problem<'a>,
    pub helpers: &'a Helpers<'a>,
    pub table: &'a Table,
    pub schedule: &'a Schedule,
    pub assumptions: &'a Assumptions,
    pub index_ranges: &'a IndexRanges,
    pub index_width: IndexWidth,
    /// Whether an aligned table is kept to, but without wide accesses to arrays that may not start their buffers.
    pub takes_any_offset: bool,
    /// Whether no later variant takes over where a guard fails.
    pub is_last_resort: bool,
    /// The variables of the host program.
    pub variables: Variables,
}

/// The code for a legal table, or the limit of the device that it is past.
pub(crate) fn lower(request: Request<'_>) -> Result<Code, String> {
    let job = Job::new(request);
    match job.spec.stage().sink {
        Sink::Map | Sink::Pack { .. } => tile::lower(&job),
        Sink::Scan(_) | Sink::Filter => super::prefix::lower(&job),
        Sink::Scatter { .. } => scatter::lower(&job),
        Sink::Hist { .. } => keyed::hist::lower(&job),
        Sink::Sort => keyed::sort::lower(&job),
        Sink::Reduce(_) => unreachable!("a reduction stands in the body of a stage that stores its result"),
    }
    job.finish()
}
