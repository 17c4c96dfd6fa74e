//! Joins maps, and reduces, that stand in one block and have the same ranges.
//!
//! The later one moves up, with the scalar work that it needs. A map may read the earlier one at its own indices.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{MAX_INPUTS, describe};
use crate::ir::Note;
use crate::ir::{Block, Function, Op, Parallel, Prim, Range, Renaming, Sink, Stmt, Value, rename};
use crate::opt::cost::block_cost;
use crate::opt::edit::{Constants, edit_body};

/// Each member of a reduce takes registers and local memory.
const MAX_MEMBERS: usize = 16;
/// How many of the latest operations over the same ranges are tried.
const MAX_CANDIDATES: usize = 4;

pub(in crate::opt) fn fuse_siblings(function: &mut Function, on_device: bool, notes: &mut Vec<Note>) -> bool {
    let (constants, noted) = (Constants::of(function), notes.len());
    edit_body(function, |function, body| {
        let turns = vec![0; function.types.len()];
        Joiner { function, constants, notes, turns, turn: 0 }.block(body, on_device);
    });
    notes.len() > noted
}

struct Joiner<'a> {
    function: &'a Function,
    constants: Constants,
    notes: &'a mut Vec<Note>,
    /// For each value, the turn of the last statement that must run before it is at hand.
    turns: Vec<usize>,
    turn: usize,
}

/// An operation that others may join.
struct Group {
    position: usize,
    turn: usize,
    /// The variables that it reads.
    inputs: FxHashSet<Value>,
    has_loops: bool,
}

impl Joiner<'_> {
    fn block(&mut self, block: &mut Block, on_device: bool) {
        let mut groups: FxHashMap<(Vec<Range>, Option<bool>), Vec<Group>> = FxHashMap::default();
        let (mut placed, noted) = (Vec::with_capacity(block.stmts.len()), self.notes.len());
        for mut stmt in std::mem::take(&mut block.stmts) {
            let is_inside = on_device || stmt.op.as_parallel().is_some();
            stmt.op.blocks_mut().for_each(|inner| self.block(inner, is_inside));
            self.turn += 1;
            let mut turn = self.turn;
            match &stmt.op {
                // What follows may have been proved from these.
                Op::Exit { .. } => groups.clear(),
                Op::Check { .. } if !on_device => groups.clear(),
                op if self.is_movable(op) => {
                    turn = 0;
                    op.for_each_operand(|value| turn = turn.max(self.turns[value.index()]));
                }
                Op::Parallel(parallel) if let Some(kind) = self.kind(parallel) => {
                    let candidates = groups.entry((parallel.ranges.clone(), kind)).or_default();
                    let inputs =
                        stmt.inputs().into_iter().filter(|&value| self.constants.get(value).is_none()).collect();
                    let has_loops = block_cost(&parallel.body, &self.constants).is_none();
                    let own = Group { position: placed.len(), turn, inputs, has_loops };
                    let fits =
                        |group: &&mut Group| self.can_join(group, &placed[group.position], &own, &stmt, on_device);
                    if let Some(group) = candidates.iter_mut().rev().take(MAX_CANDIDATES).find(fits) {
                        self.join(group, &mut placed[group.position].1, own, stmt);
                        continue;
                    }
                    candidates.push(own);
                }
                _ => {}
            }
            stmt.results.iter().for_each(|result| self.turns[result.index()] = turn);
            placed.push((turn, stmt));
        }
        if self.notes.len() > noted {
            placed.sort_by_key(|(turn, _)| *turn);
        }
        block.stmts = placed.into_iter().map(|(_, stmt)| stmt).collect();
    }

    fn is_movable(&self, op: &Op) -> bool {
        match op {
            Op::Prim(Prim::Div | Prim::Rem, args) => {
                self.function.type_of(args[1]).scalar.is_float() || self.constants.integer(args[1]).unwrap_or(0) != 0
            }
            op => matches!(op, Op::Const(_) | Op::Prim(..) | Op::Dim { .. } | Op::Literal { .. }),
        }
    }

    /// Operations of one kind may join: maps of scalars, or reduces that agree in whether they commute.
    fn kind(&self, parallel: &Parallel) -> Option<Option<bool>> {
        match &parallel.sink {
            Sink::Map if !parallel.body.results.iter().any(|&value| self.function.type_of(value).is_array()) => {
                Some(None)
            }
            Sink::Reduce(combiner) => Some(Some(combiner.commutative)),
            _ => None,
        }
    }

    fn can_join(&self, group: &Group, (_, first): &(usize, Stmt), own: &Group, stmt: &Stmt, on_device: bool) -> bool {
        let Some(parallel) = stmt.op.as_parallel() else { return false };
        let is_map = parallel.sink == Sink::Map;
        let is_read =
            |value: &Value| is_map && self.turns[value.index()] == group.turn && first.results.contains(value);
        let new_inputs = own.inputs.iter().filter(|value| !group.inputs.contains(value) && !is_read(value)).count();
        let members = first.results.len() + stmt.results.len();
        let has_room = group.inputs.len() + new_inputs + members <= MAX_INPUTS && (is_map || members <= MAX_MEMBERS);
        // Kernels with loops are shaped around the arrays that they read.
        let is_shared = |value: &Value| {
            self.function.type_of(*value).is_array() && (group.inputs.contains(value) || is_read(value))
        };
        let pays = on_device || !(group.has_loops || own.has_loops) || own.inputs.iter().any(is_shared);
        if !has_room
            || !pays
            || !own.inputs.iter().all(|value| self.turns[value.index()] < group.turn || is_read(value))
        {
            return false;
        }
        let mut reads_own_elements = !parallel.body.results.iter().any(is_read);
        parallel.body.walk(&mut |inner| match &inner.op {
            Op::Load(access) => reads_own_elements &= !is_read(&access.array) || access.indices == parallel.body.params,
            op => {
                op.for_each_operand(|value| reads_own_elements &= !is_read(&value));
                reads_own_elements &= !op.blocks().flat_map(|block| &block.results).any(is_read);
            }
        });
        reads_own_elements
    }

    fn join(&mut self, group: &mut Group, first: &mut Stmt, own: Group, stmt: Stmt) {
        let [name, other] = [&stmt, first].map(|stmt| describe(stmt, self.function));
        let text = format!("{name} is fused with {other} at {}, which has the same ranges", first.origin);
        self.notes.push(Note { origin: stmt.origin, text });
        let (Op::Parallel(into), Op::Parallel(joined)) = (&mut first.op, stmt.op) else { return };
        let Parallel { mut body, sink, fused, .. } = *joined;
        into.fused.push(stmt.label);
        into.fused.extend(fused);
        let mut renaming: Renaming = body.params.drain(..).zip(into.body.params.iter().copied()).collect();
        if sink == Sink::Map {
            forward(
                &mut body,
                &first.results.iter().copied().zip(into.body.results.iter().copied()).collect(),
                &mut renaming,
            );
        }
        rename(&mut body, &renaming);
        into.body.stmts.extend(body.stmts);
        into.body.results.extend(body.results);
        if let (Sink::Reduce(into), Sink::Reduce(joined)) = (&mut into.sink, sink) {
            let (left, right) = joined.block.params.split_at(joined.neutral.len());
            into.block.params.splice(into.neutral.len()..into.neutral.len(), left.iter().copied());
            into.block.params.extend(right);
            into.block.stmts.extend(joined.block.stmts);
            into.block.results.extend(joined.block.results);
            into.neutral.extend(joined.neutral);
        }
        group.inputs.extend(own.inputs.into_iter().filter(|value| !first.results.contains(value)));
        group.has_loops |= own.has_loops;
        stmt.results.iter().for_each(|result| self.turns[result.index()] = group.turn);
        first.results.extend(stmt.results);
    }
}

/// Removes the loads of arrays whose `elements` are at hand, and adds what they gave to `renaming`.
fn forward(block: &mut Block, elements: &Renaming, renaming: &mut Renaming) {
    block.stmts.retain_mut(|stmt| {
        stmt.op.blocks_mut().for_each(|inner| forward(inner, elements, renaming));
        let Op::Load(access) = &stmt.op else { return true };
        elements.get(&access.array).map(|&element| renaming.insert(stmt.results[0], element)).is_none()
    });
}
