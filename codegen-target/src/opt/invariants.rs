//! Loop-invariant code motion for reduces: moves one out of the loops and bodies whose indices it does not depend on.
//!
//! It moves under a guard that holds exactly if it would have run. So it fails only if it would have, and all that was
//! proved about its loads still holds.

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Constants, Writer, edit_body, refresh};
use crate::ir::{Block, Function, Note, Op, Parallel, Prim, Range, Renaming, Sink, Stmt, Value, rename};

/// A constant reduce of at most this many elements is not worth a launch of its own.
const MAX_KEPT_ELEMENTS: u64 = 64;

/// When a block runs, as seen from outside it.
enum Gate {
    Ranges(Vec<Range>),
    Side(Value, bool),
    /// Nothing may leave the block from here on.
    Closed,
}

/// A block around the present statement, with its statements so far.
struct Level {
    gate: Gate,
    on_device: bool,
    stmts: Vec<Stmt>,
}

/// A statement that could stand further out. It is copied into a reduce that moves past it.
struct Rematerializable {
    least_depth: usize,
    stmt: Stmt,
}

pub(super) fn hoist_reduces(function: &mut Function, on_device: bool, notes: &mut Vec<Note>) -> bool {
    if !function.body.any(&|op| op.repeats() && op.blocks().any(|block| block.any(&Op::is_reduce))) {
        return false;
    }
    let constants = Constants::of(function);
    let notes_before = notes.len();
    edit_body(function, |function, body| {
        let depths = vec![0; function.types.len()];
        let mut hoister =
            Hoister { function, constants, notes, levels: Vec::new(), depths, copyable: FxHashMap::default() };
        hoister.block(body, Gate::Closed, on_device);
    });
    notes.len() > notes_before
}

struct Hoister<'a> {
    function: &'a mut Function,
    constants: Constants,
    notes: &'a mut Vec<Note>,
    levels: Vec<Level>,
    /// The level at which each value is defined.
    depths: Vec<usize>,
    copyable: FxHashMap<Value, Rematerializable>,
}

impl Hoister<'_> {
    fn depth(&self, value: Value) -> usize {
        self.depths[value.index()]
    }

    fn least_depth(&self, value: Value) -> usize {
        self.copyable.get(&value).map_or(self.depth(value), |it| it.least_depth)
    }

    fn set_depths(&mut self, values: &[Value], depth: usize) {
        for value in values {
            self.depths[value.index()] = depth;
        }
    }

    fn block(&mut self, block: &mut Block, gate: Gate, on_device: bool) {
        let depth = self.levels.len();
        self.levels.push(Level { gate, on_device, stmts: Vec::with_capacity(block.stmts.len()) });
        self.set_depths(&block.params, depth);
        for mut stmt in std::mem::take(&mut block.stmts) {
            let gates = match &stmt.op {
                Op::If { condition, .. } => [Gate::Side(*condition, true), Gate::Side(*condition, false)],
                Op::Loop { range: Some(_), .. } | Op::Parallel(_) => {
                    [Gate::Ranges(stmt.op.ranges().to_vec()), Gate::Closed]
                }
                _ => [Gate::Closed, Gate::Closed],
            };
            let inside_on_device = on_device || stmt.op.as_parallel().is_some();
            for (inner, gate) in stmt.op.blocks_mut().zip(gates) {
                self.block(inner, gate, inside_on_device);
            }
            self.set_depths(&stmt.results, depth);
            match &stmt.op {
                // What follows these may not run, and may have been proved from them.
                Op::Exit { .. } => self.levels[depth].gate = Gate::Closed,
                Op::Check { .. } if !on_device => self.levels[depth].gate = Gate::Closed,
                Op::Prim(..) | Op::Load(_) | Op::Sample { .. } | Op::Literal { .. } => {
                    let mut least_depth = 0;
                    stmt.op.for_each_operand(|value| least_depth = least_depth.max(self.least_depth(value)));
                    if least_depth < depth {
                        self.copyable.insert(stmt.results[0], Rematerializable { least_depth, stmt: stmt.clone() });
                    }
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
        block.stmts = self.levels.pop().expect("it was pushed above").stmts;
    }

    /// The outermost level that a reduce can move to, leaving at least one range.
    fn target(&self, op: &Op, parallel: &Parallel) -> Option<usize> {
        let Sink::Reduce(combiner) = &parallel.sink else { return None };
        let mut least = 0;
        op.for_each_operand(|value| least = least.max(self.depth(value)));
        for value in parallel.body.free_values() {
            least = least.max(self.least_depth(value));
        }
        for value in combiner.block.free_values() {
            least = least.max(self.depth(value));
        }
        let is_small = self.constants.count(&parallel.ranges).is_some_and(|count| count <= MAX_KEPT_ELEMENTS);
        let mut target = None;
        for outer in (0..self.levels.len() - 1).rev() {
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
        self.set_depths(&stmt.results, target);
        let Op::Parallel(parallel) = &mut stmt.op else { return };
        self.bring_along(&mut parallel.body, target);
        let (outer, left) = self.levels.split_at_mut(target + 1);
        let mut writer = Writer::new(self.function, &mut outer[target].stmts, &origin);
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
        let mut seen = FxHashSet::default();
        let mut copied = Vec::new();
        let mut renaming = Renaming::default();
        // A value is met twice: to queue its operands, and to be copied after them.
        let mut pending: Vec<_> = body.free_values().into_iter().map(|value| (value, false)).collect();
        while let Some((value, is_ready)) = pending.pop() {
            if is_ready {
                copied.push(refresh(self.copyable[&value].stmt.clone(), self.function, &mut renaming));
            } else if self.depth(value) > target && seen.insert(value) {
                pending.push((value, true));
                self.copyable[&value].stmt.op.for_each_operand(|operand| pending.push((operand, false)));
            }
        }
        rename(body, &renaming);
        body.stmts.splice(..0, copied);
    }
}
