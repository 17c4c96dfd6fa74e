//! Horizontal fusion: joins maps, reduces, and hists with the same keys, that stand in one block and have the same ranges.
//!
//! The later one moves up, with the scalar work that it needs. A map may read the earlier one at its own indices.
//!
//! To know what may move, each statement gets a *step*. Those that must stay in order count up, and a scalar operation
//! that cannot fail takes the latest step of its operands. An operation can join another if all that it reads has an
//! earlier step than that one. Sorting the block by step then puts the scalars where they are needed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{MAX_INPUTS, describe};
use crate::ir::{
    Block, Function, Note, Op, Parallel, Range, Renaming, Sink, Stmt, Value, backward_slice, for_each_value_in, rename,
};
use crate::opt::cost::constant_cost;
use crate::opt::edit::{Constants, edit_body};

/// Each member of a reduce takes registers and local memory.
const MAX_MEMBERS: usize = 16;
/// How many of the latest operations over the same ranges are tried, which keeps the time linear.
const MAX_CANDIDATES: usize = 4;

/// Release 0.1.0 joined no hists, and each map with the latest that it could. That is so without `has_later_rules`.
pub(in crate::opt) fn fuse_siblings(
    function: &mut Function,
    on_device: bool,
    has_later_rules: bool,
    notes: &mut Vec<Note>,
) -> bool {
    let constants = Constants::of(function);
    let notes_before = notes.len();
    edit_body(function, |function, body| {
        let ready_at = vec![0; function.types.len()];
        Joiner { function, constants, has_later_rules, notes, ready_at, step: 0 }.block(body, on_device);
    });
    notes.len() > notes_before
}

struct Joiner<'a> {
    function: &'a Function,
    constants: Constants,
    has_later_rules: bool,
    notes: &'a mut Vec<Note>,
    /// For each value, the step of the statement that gives it.
    ready_at: Vec<usize>,
    step: usize,
}

/// Only operations of one kind may join.
#[derive(PartialEq, Eq, Hash)]
enum Kind {
    MapOfScalars,
    Reduce { commutative: bool },
    Hist { bins: Value },
}

struct Placed {
    step: usize,
    stmt: Stmt,
}

/// An operation that others may join.
struct Group {
    /// Its position among the placed statements.
    position: usize,
    step: usize,
    /// What it reads, apart from constants.
    inputs: FxHashSet<Value>,
    has_loops: bool,
}

impl Joiner<'_> {
    fn block(&mut self, block: &mut Block, on_device: bool) {
        let mut groups: FxHashMap<(Vec<Range>, Kind), Vec<Group>> = FxHashMap::default();
        let mut placed: Vec<Placed> = Vec::with_capacity(block.stmts.len());
        let notes_before = self.notes.len();
        let has_siblings = block.stmts.iter().filter(|stmt| stmt.op.as_parallel().is_some()).count() > 1;
        for mut stmt in std::mem::take(&mut block.stmts) {
            let inside_on_device = on_device || stmt.op.as_parallel().is_some();
            for inner in stmt.op.blocks_mut() {
                self.block(inner, inside_on_device);
            }
            self.step += 1;
            let mut step = self.step;
            match &stmt.op {
                // What follows may have been proved from these.
                Op::Exit { .. } => groups.clear(),
                Op::Check { .. } if !on_device => groups.clear(),
                op if self.is_movable(op) => {
                    step = 0;
                    op.for_each_operand(|value| step = step.max(self.ready_at[value.index()]));
                }
                Op::Parallel(parallel) if has_siblings && let Some(kind) = self.kind(parallel) => {
                    let candidates = groups.entry((parallel.ranges.clone(), kind)).or_default();
                    let inputs = stmt.inputs().into_iter().filter(|&it| self.constants.get(it).is_none()).collect();
                    let has_loops = constant_cost(&parallel.body.stmts, &self.constants).is_none();
                    let own = Group { position: placed.len(), step, inputs, has_loops };
                    let latest = candidates.iter_mut().rev().take(MAX_CANDIDATES);
                    let mut allowed = latest
                        .filter(|group| self.can_join(group, &placed[group.position].stmt, &own, &stmt, on_device));
                    // Joining the earliest keeps like stages of a pipeline's branches side by side. With the latest,
                    // each branch would wait for the one before it.
                    let is_stage = self.has_later_rules && !on_device && parallel.sink == Sink::Map && !own.has_loops;
                    if let Some(group) = if is_stage { allowed.last() } else { allowed.next() } {
                        self.join(group, &mut placed[group.position].stmt, own, stmt);
                        continue;
                    }
                    candidates.push(own);
                }
                _ => {}
            }
            self.set_ready(&stmt.results, step);
            placed.push(Placed { step, stmt });
        }
        if self.notes.len() > notes_before {
            placed.sort_by_key(|placed| placed.step);
        }
        block.stmts = placed.into_iter().map(|placed| placed.stmt).collect();
    }

    fn set_ready(&mut self, values: &[Value], step: usize) {
        for value in values {
            self.ready_at[value.index()] = step;
        }
    }

    fn is_movable(&self, op: &Op) -> bool {
        matches!(op, Op::Const(_) | Op::Prim(..) | Op::Dim { .. } | Op::Literal { .. })
            && !self.constants.may_divide_by_zero(op, self.function)
    }

    fn is_array(&self, value: Value) -> bool {
        self.function.type_of(value).is_array()
    }

    fn kind(&self, parallel: &Parallel) -> Option<Kind> {
        match &parallel.sink {
            // Its picks must stay last.
            Sink::Map if parallel.picks().is_some() => None,
            Sink::Map if !parallel.body.results.iter().any(|&value| self.is_array(value)) => Some(Kind::MapOfScalars),
            Sink::Reduce(combiner) => Some(Kind::Reduce { commutative: combiner.commutative }),
            // Any other operator would take the built-in ones' atomics from them.
            Sink::Hist { bins, combiner } if self.has_later_rules && combiner.primitives().is_some() => {
                Some(Kind::Hist { bins: *bins })
            }
            _ => None,
        }
    }

    /// Whether `stmt`, which `own` describes, can join `first`, which `group` describes.
    fn can_join(&self, group: &Group, first: &Stmt, own: &Group, stmt: &Stmt, on_device: bool) -> bool {
        let Some(parallel) = stmt.op.as_parallel() else { return false };
        let is_map = parallel.sink == Sink::Map;
        let is_forwarded =
            |value: &Value| is_map && self.ready_at[value.index()] == group.step && first.results.contains(value);
        let is_shared = |value: &Value| group.inputs.contains(value) || is_forwarded(value);

        let new_inputs = own.inputs.iter().filter(|value| !is_shared(value)).count();
        let members = first.results.len() + stmt.results.len();
        let has_room = group.inputs.len() + new_inputs + members <= MAX_INPUTS && (is_map || members <= MAX_MEMBERS);
        // Kernels with loops are shaped around the arrays that they read.
        let shares_array = own.inputs.iter().any(|value| self.is_array(*value) && is_shared(value));
        let pays = on_device || !(group.has_loops || own.has_loops) || shares_array;
        let is_ready = own.inputs.iter().all(|value| self.ready_at[value.index()] < group.step || is_forwarded(value));
        let keys = |stmt: &Stmt| stmt.op.as_parallel().filter(|it| it.sink.key_count() > 0).map(key_formula);
        has_room && keys(first) == keys(stmt) && pays && is_ready && parallel.body.reads_only_own_elements(is_forwarded)
    }

    fn join(&mut self, group: &mut Group, first: &mut Stmt, own: Group, stmt: Stmt) {
        let [name, other] = [&stmt, first].map(|stmt| describe(stmt, self.function));
        let text = format!("{name} is fused with {other} at {}, which has the same ranges", first.origin);
        self.notes.push(Note { origin: stmt.origin, text });
        let (Op::Parallel(into), Op::Parallel(joined)) = (&mut first.op, stmt.op) else {
            unreachable!("only parallel operations have groups")
        };
        let Parallel { mut body, sink, fused, .. } = *joined;
        into.fused.push(stmt.label);
        into.fused.extend(fused);
        let mut renaming: Renaming = body.params.drain(..).zip(into.body.params.iter().copied()).collect();
        if sink == Sink::Map {
            let elements = first.results.iter().copied().zip(into.body.results.iter().copied()).collect();
            body.forward_loads(&elements, &mut renaming);
        }
        rename(&mut body, &renaming);
        into.body.stmts.extend(body.stmts);
        into.body.results.extend(&body.results[sink.key_count()..]);
        if let (Sink::Reduce(into), Sink::Reduce(joined))
        | (Sink::Hist { combiner: into, .. }, Sink::Hist { combiner: joined, .. }) = (&mut into.sink, sink)
        {
            into.append_members(joined);
        }
        group.inputs.extend(own.inputs.into_iter().filter(|value| !first.results.contains(value)));
        group.has_loops |= own.has_loops;
        self.set_ready(&stmt.results, group.step);
        first.results.extend(stmt.results);
    }
}

/// How a body computes its key, in a form that is equal for two that compute it alike.
fn key_formula(parallel: &Parallel) -> Block {
    let Block { params, stmts, results } = &parallel.body;
    let stmts = backward_slice(stmts, [results[0]]).into_iter().cloned().collect();
    let mut formula = Block { params: params.clone(), stmts, results: vec![results[0]] };
    forget_places(&mut formula);
    // Its own values are numbered down from the top, where the function has none.
    let mut numbers = Renaming::default();
    for_each_value_in(&mut formula, &mut |value, is_defined| {
        if is_defined {
            numbers.insert(*value, Value(u32::MAX - numbers.len() as u32));
        }
        *value = *numbers.get(value).unwrap_or(value);
    });
    formula
}

fn forget_places(block: &mut Block) {
    for stmt in &mut block.stmts {
        (stmt.origin, stmt.label) = Default::default();
        stmt.op.blocks_mut().for_each(forget_places);
    }
}
