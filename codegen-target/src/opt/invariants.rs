//! Moves a reduce out of the loops and bodies whose turns it does not depend on.
//!
//! It moves under a guard that holds exactly if it would have run. So it fails only if it would have, and all that was
//! proved about its loads still holds.

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Constants, Writer, edit_body, refresh};
use crate::ir::Note;
use crate::ir::{Block, Function, Op, Parallel, Prim, Range, Renaming, Sink, Stmt, Value, rename};

/// A constant reduce of at most this many elements is not worth a launch of its own.
const MAX_KEPT_ELEMENTS: u64 = 64;

/// When a block runs, as seen from outside it.
enum Gate {
    Ranges(Vec<Range>),
    Side(Value, bool),
    /// Nothing may leave the block from here on.
    Closed,
}

struct Level {
    gate: Gate,
    on_device: bool,
    stmts: Vec<Stmt>,
}

pub(super) fn hoist_reduces(function: &mut Function, on_device: bool, notes: &mut Vec<Note>) -> bool {
    let (constants, noted) = (Constants::of(function), notes.len());
    edit_body(function, |function, body| {
        let depths = vec![0; function.types.len()];
        let (levels, recipes) = (Vec::new(), FxHashMap::default());
        Hoister { function, constants, notes, levels, depths, recipes }.block(body, Gate::Closed, on_device);
    });
    notes.len() > noted
}

struct Hoister<'a> {
    function: &'a mut Function,
    constants: Constants,
    notes: &'a mut Vec<Note>,
    levels: Vec<Level>,
    /// The level at which each value is defined.
    depths: Vec<usize>,
    /// Scalars that could be computed further out: how far, and how.
    recipes: FxHashMap<Value, (usize, Stmt)>,
}

impl Hoister<'_> {
    fn depth(&self, value: Value) -> usize {
        self.depths[value.index()]
    }

    fn least_depth(&self, value: Value) -> usize {
        self.recipes.get(&value).map_or(self.depth(value), |recipe| recipe.0)
    }

    fn block(&mut self, block: &mut Block, gate: Gate, on_device: bool) {
        let depth = self.levels.len();
        self.levels.push(Level { gate, on_device, stmts: Vec::with_capacity(block.stmts.len()) });
        block.params.iter().for_each(|param| self.depths[param.index()] = depth);
        for mut stmt in std::mem::take(&mut block.stmts) {
            let gates = match &stmt.op {
                Op::If { condition, .. } => [Gate::Side(*condition, true), Gate::Side(*condition, false)],
                Op::Loop { range: Some(range), .. } => [Gate::Ranges(vec![*range]), Gate::Closed],
                Op::Parallel(parallel) => [Gate::Ranges(parallel.ranges.clone()), Gate::Closed],
                _ => [Gate::Closed, Gate::Closed],
            };
            let is_inside = on_device || stmt.op.as_parallel().is_some();
            stmt.op.blocks_mut().zip(gates).for_each(|(inner, gate)| self.block(inner, gate, is_inside));
            stmt.results.iter().for_each(|result| self.depths[result.index()] = depth);
            match &stmt.op {
                Op::Exit { .. } => self.levels[depth].gate = Gate::Closed,
                Op::Check { .. } if !on_device => self.levels[depth].gate = Gate::Closed,
                Op::Prim(..) | Op::Load(_) | Op::Sample { .. } | Op::Literal { .. } => {
                    let mut least = 0;
                    stmt.op.for_each_operand(|value| least = least.max(self.least_depth(value)));
                    self.recipes.extend((least < depth).then(|| (stmt.results[0], (least, stmt.clone()))));
                }
                Op::Parallel(parallel) => {
                    if let Some(target) = self.target(&stmt.op, parallel) {
                        self.hoist(stmt, target);
                        continue;
                    }
                }
                _ => {}
            }
            self.levels[depth].stmts.push(stmt);
        }
        block.stmts = self.levels.pop().map(|level| level.stmts).unwrap_or_default();
    }

    /// The outermost level that a reduce can move to, leaving at least one range.
    fn target(&self, op: &Op, parallel: &Parallel) -> Option<usize> {
        let (Sink::Reduce(combiner), depth @ 1..) = (&parallel.sink, self.levels.len() - 1) else { return None };
        let mut least = 0;
        op.for_each_operand(|value| least = least.max(self.depth(value)));
        let from_body = parallel.body.free_values().into_iter().map(|value| self.least_depth(value));
        least = from_body
            .chain(combiner.block.free_values().into_iter().map(|value| self.depth(value)))
            .fold(least, usize::max);
        let is_small = self.constants.count(&parallel.ranges).is_some_and(|count| count <= MAX_KEPT_ELEMENTS);
        let mut target = None;
        for outer in (0..depth).rev() {
            let left = &self.levels[outer + 1];
            least = least.max(match &left.gate {
                Gate::Ranges(ranges) => {
                    ranges.iter().map(|range| self.depth(range.start).max(self.depth(range.end))).max().unwrap_or(0)
                }
                Gate::Side(condition, _) => self.depth(*condition),
                Gate::Closed => break,
            });
            if least > outer || (is_small && left.on_device != self.levels[outer].on_device) {
                break;
            }
            if matches!(left.gate, Gate::Ranges(_)) {
                target = Some(outer);
            }
        }
        target
    }

    fn hoist(&mut self, mut stmt: Stmt, target: usize) {
        let origin = stmt.origin.clone();
        stmt.results.iter().for_each(|result| self.depths[result.index()] = target);
        let Op::Parallel(parallel) = &mut stmt.op else { return };
        self.bring_along(&mut parallel.body, target);
        let (outer, left) = self.levels.split_at_mut(target + 1);
        let mut writer = Writer { function: self.function, stmts: &mut outer[target].stmts, origin: &origin };
        let mut conditions = Vec::new();
        for level in left {
            match &level.gate {
                Gate::Ranges(ranges) => {
                    // Over an empty range of its own, the reduce does nothing.
                    let others = ranges.iter().filter(|range| !parallel.ranges.contains(range));
                    conditions.extend(others.map(|range| writer.prim(Prim::Lt, &[range.start, range.end])));
                }
                Gate::Side(condition, true) => conditions.push(*condition),
                Gate::Side(condition, false) => conditions.push(writer.prim(Prim::Not, &[*condition])),
                Gate::Closed => {}
            }
        }
        let neutral = parallel.sink.combiner().map(|combiner| combiner.neutral.clone()).unwrap_or_default();
        let condition = writer.fold(Prim::And, true, &conditions);
        writer.guard(condition, stmt, neutral);
        self.depths.resize(self.function.types.len(), target);
        self.notes.push(Note {
            origin,
            text: "this reduce runs once, before the loop or body that it does not depend on".into(),
        });
    }

    /// Copies into a body the scalars that it uses and that are not at hand at `target`. Floats so stay on the device.
    fn bring_along(&mut self, body: &mut Block, target: usize) {
        let (mut seen, mut copied, mut renaming) = (FxHashSet::default(), Vec::new(), Renaming::default());
        let mut pending: Vec<_> = body.free_values().into_iter().map(|value| (value, false)).collect();
        while let Some((value, is_ready)) = pending.pop() {
            if is_ready {
                copied.push(refresh(self.recipes[&value].1.clone(), self.function, &mut renaming));
            } else if self.depth(value) > target && seen.insert(value) {
                pending.push((value, true));
                self.recipes[&value].1.op.for_each_operand(|operand| pending.push((operand, false)));
            }
        }
        rename(body, &renaming);
        body.stmts.splice(..0, copied);
    }
}
