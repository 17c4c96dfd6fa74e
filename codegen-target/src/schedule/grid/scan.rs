//! How the groups of a `scan` or `filter` share its range.

use super::{Bind, SINK_STEPS};
use crate::ScalarType;
use crate::host_ir::Expr;
use crate::ir::Sink;
use crate::schedule::{MOST_PARTIALS, Problem, SimdFactors, SimtFactors};

/// In two passes, every group combines the totals before its own, so a lane should have only a few. A guess.
const TOTALS_PER_LANE: u32 = 4;
/// A small group may still combine this many totals. A guess.
const TOTALS_PER_SMALL_GROUP: u32 = 256;
/// The levels of the tree of totals. Four are enough for a million batches with warps of 32.
pub(crate) const LOOK_BACK_LEVELS: u32 = 4;
/// The number of a batch is shifted as a signed 32-bit index.
pub(crate) const BATCH_NUMBER_BITS: u32 = 30;
/// Looking for a total takes about as long as this many operations of a body. A guess.
const OPERATIONS_PER_PEEK: f64 = 32.0;
/// The operations that a scan adds to those of its body: one to combine, and one to store.
const SCAN_OPERATIONS: f64 = 2.0;
/// Bounds the wait for a thread that is not running.
const MOST_PEEKS: f64 = 1e6;

/// The parts of a scan in two passes, one for each group.
pub(crate) struct ScanParts {
    /// The elements of a part: a whole number of the group's steps. The last part may be shorter.
    pub length: Expr,
    /// At least 1.
    pub count: Expr,
}

impl ScanParts {
    pub fn new(problem: &Problem<'_>, factors: SimtFactors, bind: Bind<'_>) -> Self {
        let elements = problem.spec.stage().elements();
        let group = factors.lanes;
        let most_totals = (TOTALS_PER_LANE * group).max(TOTALS_PER_SMALL_GROUP);
        let mut most = Expr::from((problem.machine.full_load() / group).clamp(1, most_totals));
        if problem.has_watchdog() {
            let per_group = problem.repetitions(&problem.element_steps().plus(SINK_STEPS)).times(group);
            most = most.max(elements.div_ceil(per_group).min(MOST_PARTIALS));
        }
        let length = bind(elements.div_ceil(factors.span()).div_ceil(most).max(1u32).times(factors.span()));
        let count = bind(elements.div_ceil(&length).max(1u32));
        Self { length, count }
    }
}

/// The totals of a scan in one pass on a GPU. They form a tree whose nodes have a warp's worth of children.
pub(crate) struct LookBackTree {
    /// The leaves, one for each group.
    pub batches: Expr,
    /// The nodes just above the leaves. Each higher level has room for as many.
    pub parents: Expr,
    /// The slots of all levels.
    pub slots: Expr,
}

impl LookBackTree {
    pub fn new(problem: &Problem<'_>, factors: SimtFactors, bind: Bind<'_>) -> Self {
        let batches = bind(problem.spec.stage().elements().div_ceil(factors.span()));
        let parents = bind(batches.div_ceil(problem.machine.lane_width));
        let slots = bind(batches.plus(parents.times(LOOK_BACK_LEVELS - 1)));
        Self { batches, parents, slots }
    }

    /// A tree has fewer batches than this.
    pub fn capacity(problem: &Problem<'_>) -> u32 {
        1 << (LOOK_BACK_LEVELS * problem.machine.lane_width.ilog2()).min(BATCH_NUMBER_BITS)
    }
}

/// The blocks of a scan in one pass on a CPU.
pub(crate) struct RelayBlocks {
    /// The elements of a block.
    pub length: u32,
    /// At least 1.
    pub count: Expr,
    pub threads: Expr,
    /// How often a thread looks for another's total before it computes that itself, which takes about as long.
    pub patience: u32,
}

impl RelayBlocks {
    pub fn new(problem: &Problem<'_>, factors: SimdFactors, steps_in_block: u32, bind: Bind<'_>) -> Self {
        let length = factors.tile() * steps_in_block;
        let count = bind(problem.spec.stage().elements().div_ceil(length).max(1u32));
        let threads = bind(count.min(problem.machine.cores));
        let operations = f64::from(length) * (problem.structure.cost + SCAN_OPERATIONS);
        Self { length, count, threads, patience: (operations / OPERATIONS_PER_PEEK).clamp(1.0, MOST_PEEKS) as u32 }
    }
}

/// The memory through which the groups of one kernel hand each other totals.
#[derive(Clone, Copy)]
pub(crate) struct MailboxLayout {
    /// Half of a word is payload, and the other half says that it has been written.
    pub word: ScalarType,
    /// The words of one total.
    pub words_in_slot: u32,
}

impl MailboxLayout {
    /// The words before the slots. They give the counter of tickets a cache line to itself.
    pub const HEAD_WORDS: u32 = 32;

    pub fn new(problem: &Problem<'_>) -> Self {
        // A CPU keeps to the atomics that every device has.
        let word = if problem.machine.is_cpu { ScalarType::U32 } else { ScalarType::U64 };
        let mut layout = Self { word, words_in_slot: 0 };
        for scalar in problem.scan_operand_types() {
            layout.words_in_slot += layout.words_in(scalar);
        }
        layout
    }

    /// The words of one member of a total.
    pub fn words_in(self, scalar: ScalarType) -> u32 {
        scalar.bytes().div_ceil(self.word.bytes() / 2) as u32
    }

    /// The words of a whole mailbox.
    pub fn words(self, slots: &Expr) -> Expr {
        slots.times(self.words_in_slot).plus(Self::HEAD_WORDS)
    }
}

impl Problem<'_> {
    /// The types in memory of the members that a `scan` combines. A `filter` scans a count.
    pub fn scan_operand_types(&self) -> Vec<ScalarType> {
        let stage = self.spec.stage();
        match stage.sink {
            Sink::Filter if self.machine.int64 => vec![ScalarType::I64],
            Sink::Filter => vec![ScalarType::I32],
            _ => stage.results.iter().map(|&result| self.spec.function.type_of(result).scalar).collect(),
        }
    }
}
