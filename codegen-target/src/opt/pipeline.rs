//! The passes, and the order in which they run.
//!
//! As in Cranelift's `Context`, each pass has a name, and with debug assertions the verifier runs after each. A pass
//! does one rewrite and leaves the tidying to the simplifier, which follows whenever the pass has changed something.
//! Some passes only decide, and hand the simplifier [`Requests`] to carry out.
//!
//! To add a pass, write a function that gives an [`Outcome`], and put it in one of the lists below.

use rustc_hash::FxHashMap;

use super::fuse::Goal;
use super::simplify::{Inputs, Requests, Shape};
use super::{
    Strategy, accumulate, collapse, columns, dead, flatten, fuse, invariants, merge, merge_checks, muladd, networks,
    regions, short_axes, simplify, sizes, sparse, split, traversal, triangles, unroll, views,
};
use crate::ir::{Function, Note, Op, Origin, Value, verify};

/// One rewrite may make room for another. This bounds how often they are tried.
const MAX_ROUNDS: usize = 24;

struct Pass {
    name: &'static str,
    run: fn(&mut Context) -> Outcome,
}

enum Outcome {
    /// The function is still in its simplified form.
    Unchanged,
    /// The simplifier must run, and do what is requested.
    Simplify(Requests),
}

impl From<bool> for Outcome {
    fn from(has_changed: bool) -> Self {
        if has_changed { Self::Simplify(Requests::default()) } else { Self::Unchanged }
    }
}

/// Multiply-adds are marked before fusion too, which settles each sum's rounding before the sum can be copied.
const ENTRY_PASSES: &[Pass] = &[
    MARK_MULTIPLY_ADDS,
    REDUCE_LOOPS,
    RESTRUCTURE,
    WIDEN_UPDATES,
    COMPLETE_TRIANGLES,
    SWEEP_ROWS,
    STORE_COLUMNS,
    EXPOSE_EXCHANGES,
    SHRINK_NETWORKS,
    MOVE_LOOPS_INTO_ROWS,
    FUSE_ROWS,
    REWRITE_FOR_TARGET,
    ORDER_TRAVERSALS,
    FLATTEN_LOADS,
    SPLIT_RANGES,
    COLLAPSE_RANGES,
    SCATTER_FEW_UPDATES,
    MARK_MULTIPLY_ADDS,
    MERGE_CHECKS,
];
const HELPER_PASSES: &[Pass] = &[RESTRUCTURE, EXPOSE_EXCHANGES, SHRINK_NETWORKS, MARK_MULTIPLY_ADDS, MERGE_CHECKS];
/// Each round of [`RESTRUCTURE`] runs these up to the first that changes something.
const RESTRUCTURING_PASSES: &[Pass] = &[
    MERGE_NESTS,
    CHOOSE_BY_ELEMENT,
    NARROW_MAPS_EARLY,
    FUSE_PRODUCERS,
    NARROW_MAPS,
    HOIST_REDUCES,
    FUSE_SIBLINGS,
    FUSE_FILTERS,
    UNROLL_SHORT_AXES,
    SPLIT_ARRAYS,
];
/// The passes of release 0.1.0. The `migration` of stored files runs just these, so the list never grows.
const RELEASED_PASSES: &[Pass] = &[
    MARK_MULTIPLY_ADDS,
    REDUCE_LOOPS,
    RESTRUCTURE,
    COLLAPSE_RANGES,
    MERGE_NESTS,
    FUSE_PRODUCERS,
    HOIST_REDUCES,
    FUSE_SIBLINGS,
    SPLIT_ARRAYS,
];

const MARK_MULTIPLY_ADDS: Pass = Pass {
    name: "mark multiply-adds",
    run: |context| muladd::mark_multiply_adds(context.function, context.is_helper()).into(),
};
const REDUCE_LOOPS: Pass =
    Pass { name: "reduce loops", run: |context| accumulate::reduce_loops(context.function, context.notes).into() };
const RESTRUCTURE: Pass = Pass { name: "restructure", run: |context| context.restructure() };
const WIDEN_UPDATES: Pass = Pass { name: "widen updates", run: |context| context.widen_updates() };
const SWEEP_ROWS: Pass = Pass {
    name: "sweep rows",
    run: |context| {
        (context.joins_launches() && regions::sweep_rows(context.function, &context.shapes, context.notes)).into()
    },
};
const REWRITE_FOR_TARGET: Pass = Pass { name: "rewrite for the target", run: |context| context.rewrite_for_target() };
const COMPLETE_TRIANGLES: Pass = Pass {
    name: "complete triangles",
    run: |context| triangles::complete_triangles(context.function, &context.shapes, context.notes).into(),
};
const STORE_COLUMNS: Pass = Pass {
    name: "store scans as columns",
    run: |context| columns::store_scans_as_columns(context.function).map_or(Outcome::Unchanged, Outcome::Simplify),
};
const EXPOSE_EXCHANGES: Pass =
    Pass { name: "expose exchanges", run: |context| networks::expose_exchanges(context.function).into() };
const SHRINK_NETWORKS: Pass =
    Pass { name: "shrink networks", run: |context| networks::shrink_networks(context.function, context.notes).into() };
const MOVE_LOOPS_INTO_ROWS: Pass = Pass { name: "move loops into rows", run: |context| context.fuse_rows(Goal::Loops) };
const FUSE_ROWS: Pass = Pass { name: "fuse rows", run: |context| context.fuse_rows(Goal::Reductions) };
const ORDER_TRAVERSALS: Pass = Pass {
    name: "order traversals",
    run: |context| traversal::order_traversals(context.function, context.notes).into(),
};
const FLATTEN_LOADS: Pass =
    Pass { name: "flatten loads", run: |context| flatten::flatten_loads(context.function, &context.shapes).into() };
const COLLAPSE_RANGES: Pass = Pass {
    name: "collapse ranges",
    run: |context| collapse::collapse_ranges(context.function, context.shapes.clone()).into(),
};
const SCATTER_FEW_UPDATES: Pass = Pass {
    name: "scatter few updates",
    run: |context| {
        let is_wanted = context.strategy != Strategy::InlinedAndUnfused;
        (is_wanted && sparse::scatter_few_updates(context.function, &context.shapes, context.notes)).into()
    },
};
const MERGE_CHECKS: Pass = Pass {
    name: "merge checks",
    run: |context| {
        merge_checks::merge_checks(context.function, &context.shapes, context.inputs.is_none(), context.callees.checks)
            .into()
    },
};
const MERGE_NESTS: Pass = Pass { name: "merge nests", run: |context| merge::merge_nests(context.function).into() };
const CHOOSE_BY_ELEMENT: Pass = Pass {
    name: "choose by element",
    run: |context| (!context.is_helper() && regions::choose_by_element(context.function, &context.shapes)).into(),
};
const NARROW_MAPS_EARLY: Pass =
    Pass { name: "narrow maps early", run: |context| context.narrow_maps(regions::Candidates::BeforeFusion) };
const NARROW_MAPS: Pass = Pass { name: "narrow maps", run: |context| context.narrow_maps(regions::Candidates::All) };
const FUSE_PRODUCERS: Pass = Pass { name: "fuse producers", run: |context| context.fuse_producers() };
const HOIST_REDUCES: Pass = Pass {
    name: "hoist reduces",
    run: |context| invariants::hoist_reduces(context.function, context.is_helper(), context.notes).into(),
};
const FUSE_SIBLINGS: Pass = Pass {
    name: "fuse siblings",
    run: |context| {
        fuse::fuse_siblings(context.function, context.is_helper(), context.joins_launches(), context.notes).into()
    },
};
const FUSE_FILTERS: Pass = Pass {
    name: "fuse filters",
    run: |context| (context.joins_launches() && fuse::fuse_filters(context.function, context.notes)).into(),
};
const UNROLL_SHORT_AXES: Pass = Pass { name: "unroll short axes", run: |context| context.unroll_short_axes() };
const SPLIT_RANGES: Pass =
    Pass { name: "split ranges", run: |context| split::split_ranges(context.function, context.notes).into() };
const SPLIT_ARRAYS: Pass = Pass { name: "split small arrays", run: |context| context.split_arrays() };

/// A pass of the caller's, which runs while every operation still has its own ranges. It tells whether it changed any.
pub(crate) type TargetRewrite<'a> = &'a dyn Fn(Simplified<'_>) -> bool;

/// An entry between two passes.
pub(crate) struct Simplified<'a> {
    pub function: &'a mut Function,
    pub shapes: &'a FxHashMap<Value, Shape>,
    /// Whether each helper holds a check.
    pub helper_checks: &'a [bool],
    pub notes: &'a mut Vec<Note>,
}

/// Which of the passes run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passes {
    All,
    Released,
}

/// The helpers that a function may call, which are already optimized.
#[derive(Clone, Copy)]
pub(super) struct Callees<'a> {
    pub functions: &'a [Function],
    /// Whether each holds a check.
    pub checks: &'a [bool],
}

/// One function on its way through the passes.
pub(super) struct Context<'a> {
    function: &'a mut Function,
    passes: Passes,
    strategy: Strategy,
    /// None for a helper.
    inputs: Option<Inputs<'a>>,
    callees: Callees<'a>,
    notes: &'a mut Vec<Note>,
    /// The shapes that the simplifier last found.
    shapes: FxHashMap<Value, Shape>,
    /// Why maps stayed unfused in the latest round. Only the last round's reasons are final.
    unfused: Vec<Note>,
    has_split_arrays: bool,
    for_target: &'a [TargetRewrite<'a>],
}

impl<'a> Context<'a> {
    pub fn new(
        function: &'a mut Function,
        passes: Passes,
        strategy: Strategy,
        inputs: Option<Inputs<'a>>,
        callees: Callees<'a>,
        notes: &'a mut Vec<Note>,
    ) -> Self {
        let shapes = FxHashMap::default();
        Self {
            function,
            passes,
            strategy,
            inputs,
            callees,
            notes,
            shapes,
            unfused: Vec::new(),
            has_split_arrays: false,
            for_target: &[],
        }
    }

    pub fn for_target(self, for_target: &'a [TargetRewrite<'a>]) -> Self {
        Self { for_target, ..self }
    }

    /// Runs every pass. The error is the place of a nested array whose size the host cannot find.
    pub fn optimize(mut self) -> Result<(), Origin> {
        self.verify_after("inline");
        if let Some(requests) = views::plan_dissolving(self.function) {
            self.simplify(&requests);
        }
        if !self.is_helper() && sizes::has_nested_arrays(self.function) {
            self.hoist_sizes()?;
        }
        self.simplify(&Requests::default());
        for pass in if self.is_helper() { HELPER_PASSES } else { ENTRY_PASSES } {
            self.run(pass);
        }
        Ok(())
    }

    /// All of a helper is device code.
    fn is_helper(&self) -> bool {
        self.inputs.is_none()
    }

    /// Whether operations that each need memory for their results may still become one launch.
    fn joins_launches(&self) -> bool {
        self.passes == Passes::All && matches!(self.strategy, Strategy::Usual | Strategy::Inlined)
    }

    /// Tells whether the pass changed the function.
    fn run(&mut self, pass: &Pass) -> bool {
        if self.passes == Passes::Released && !RELEASED_PASSES.iter().any(|released| released.name == pass.name) {
            return false;
        }
        let Outcome::Simplify(requests) = (pass.run)(self) else { return false };
        self.verify_after(pass.name);
        self.simplify(&requests);
        true
    }

    fn verify_after(&self, pass: &str) {
        if cfg!(debug_assertions)
            && let Err(malformed) = verify(self.function, self.callees.functions)
        {
            panic!("after the pass `{pass}`, {malformed}\n{}", self.function);
        }
    }

    fn simplify(&mut self, requests: &Requests) {
        self.shapes = simplify::simplify(self.function, self.inputs, requests);
        self.verify_after("simplify");
        dead::remove_dead_code(self.function, self.callees.checks);
        self.verify_after("remove dead code");
    }

    /// One size may be taken from an array whose own is not yet known, so this takes rounds.
    fn hoist_sizes(&mut self) -> Result<(), Origin> {
        let mut stuck = None;
        for _ in 0..MAX_ROUNDS {
            self.simplify(&Requests { ignore_context: true, ..Requests::default() });
            let progress = sizes::hoist_sizes(self.function);
            self.verify_after("hoist sizes");
            stuck = progress.stuck;
            if !progress.moved {
                break;
            }
        }
        stuck.map_or(Ok(()), Err)
    }

    /// Tries the rewrites that change the program's structure, until none does.
    fn restructure(&mut self) -> Outcome {
        // The simplifier finds a loop's counters only in exits that it has already simplified.
        if self.function.body.any(&|op| matches!(op, Op::Exit { .. })) {
            self.simplify(&Requests::default());
        }
        for _ in 0..MAX_ROUNDS {
            if !RESTRUCTURING_PASSES.iter().any(|pass| self.run(pass)) {
                self.notes.append(&mut self.unfused);
                break;
            }
        }
        Outcome::Unchanged
    }

    fn narrow_maps(&mut self, candidates: regions::Candidates) -> Outcome {
        if self.is_helper() || self.strategy == Strategy::InlinedAndUnfused {
            return Outcome::Unchanged;
        }
        regions::narrow_maps(self.function, &self.shapes, candidates, self.notes).into()
    }

    fn rewrite_for_target(&mut self) -> Outcome {
        for rewrite in self.for_target {
            let Self { function, shapes, notes, .. } = self;
            if rewrite(Simplified { function, shapes, helper_checks: self.callees.checks, notes }) {
                self.verify_after("rewrite for the target");
                self.simplify(&Requests::default());
            }
        }
        Outcome::Unchanged
    }

    fn fuse_producers(&mut self) -> Outcome {
        if self.strategy == Strategy::InlinedAndUnfused {
            return Outcome::Unchanged;
        }
        let fuse::Decisions { requests, fused, kept } =
            fuse::plan_producers(self.function, self.callees.checks, self.passes == Passes::All);
        self.unfused = kept;
        if fused.is_empty() {
            return Outcome::Unchanged;
        }
        self.notes.extend(fused);
        Outcome::Simplify(requests)
    }

    fn unroll_short_axes(&mut self) -> Outcome {
        if self.is_helper() {
            return Outcome::Unchanged;
        }
        if short_axes::nest_short_axes(self.function, self.notes) {
            self.verify_after("nest short axes");
            self.simplify(&Requests::default());
        }
        short_axes::plan_unrolling(self.function).map_or(Outcome::Unchanged, Outcome::Simplify)
    }

    /// Stages that have become neighbours in one body may then share a loop.
    fn fuse_rows(&mut self, goal: Goal) -> Outcome {
        if self.joins_launches()
            && let Some(requests) = fuse::fuse_rows(self.function, goal, &self.shapes, self.notes)
        {
            self.verify_after("fuse rows");
            self.simplify(&requests);
            self.fuse_all_siblings();
        }
        Outcome::Unchanged
    }

    /// Maps that have become neighbours may then share a launch.
    fn widen_updates(&mut self) -> Outcome {
        let mut rounds = 0;
        while rounds < MAX_ROUNDS
            && self.joins_launches()
            && regions::widen_updates(self.function, &self.shapes, self.notes)
        {
            self.verify_after("widen updates");
            self.simplify(&Requests::default());
            rounds += 1;
        }
        if rounds > 0 {
            self.fuse_all_siblings();
        }
        Outcome::Unchanged
    }

    fn fuse_all_siblings(&mut self) {
        for _ in 0..MAX_ROUNDS {
            if !self.run(&FUSE_SIBLINGS) {
                break;
            }
        }
    }

    /// This runs once, since the limits on how much unrolling may add hold for one run.
    fn split_arrays(&mut self) -> Outcome {
        if std::mem::replace(&mut self.has_split_arrays, true) {
            return Outcome::Unchanged;
        }
        unroll::plan_unrolling(self.function, self.is_helper()).map_or(Outcome::Unchanged, Outcome::Simplify)
    }
}
