//! Fusion by rows: stages that each work on the same row become one map over the rows, so that a row is read from memory
//! once, and then stays in a cache, in registers or in local memory.
//!
//! ```text
//! let top = map y in 0..h { reduce(max) x in 0..w { a[y, x] } };         map y in 0..h {
//! let e = map y in 0..h, x in 0..w { exp(a[y, x] - top[y]) };                let top = reduce(max) x in 0..w { a[y, x] };
//! let sum = map y in 0..h { reduce(+) x in 0..w { e[y, x] } };               let sum = reduce(+) x in 0..w { exp(a[y, x] - top) };
//! map y in 0..h, x in 0..w { e[y, x] / sum[y] }                              map x in 0..w { exp(a[y, x] - top) / sum }
//!                                                                        }
//! ```
//!
//! A row between two stages is computed again by each reader. So the map keeps no array of its own, and every schedule
//! stays open to it: a GPU's lanes hold the row and share the work, and a few long rows are split among the cores.
//!
//! Two kinds of stage need a whole row in fast memory, and rows enough for all cores. A group with one of those keeps
//! both of its forms, under an [`Op::Pays`] that the host answers from the target and the sizes:
//!
//! - The totals of columns. The map gives their operands as rows, which the host has combined as they are made.
//! - A loop of the host whose maps each read only their own row. It moves inside the map, with rows as its state.
//!
//! | File | Job |
//! |---|---|
//! | `reads` | Finds how a stage reads arrays, and whether it only goes along rows. |
//! | `stage`, `loops` | Restate a statement as the work for one row. |
//! | `group` | Collects the stages that gain from each other. |
//! | `join` | Writes the one map, and the choice between the forms. |

mod group;
mod join;
mod loops;
mod reads;
mod stage;

use rustc_hash::{FxHashMap, FxHashSet};

use self::group::Group;
use self::stage::Stage;
use crate::ir::{Block, Function, Note, Op, Range, Sink, Stmt, Value};
use crate::opt::edit::{Constants, edit_body};
use crate::opt::simplify::{Requests, Shape};

/// The ways to cut a block's arrays into rows that are tried. Each takes a walk through the block.
const MAX_WAYS: usize = 6;

/// What a group must hold to be worth a map of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::opt) enum Goal {
    Loops,
    Reductions,
}

/// Gives what the simplifier must do, if anything has changed.
pub(in crate::opt) fn fuse_rows(
    function: &mut Function,
    goal: Goal,
    shapes: &FxHashMap<Value, Shape>,
    notes: &mut Vec<Note>,
) -> Option<Requests> {
    let constants = Constants::of(function);
    let mut used: FxHashSet<Value> = function.body.results.iter().copied().collect();
    if goal == Goal::Loops {
        for stmt in &function.body.stmts {
            stmt.for_each_use(&mut |value| _ = used.insert(value));
        }
    }
    let notes_before = notes.len();
    let recomputed = edit_body(function, |function, body| {
        let recomputed = FxHashSet::default();
        let mut fuser = Fuser { function, constants, shapes, used, goal, notes, recomputed };
        fuser.block(body);
        fuser.recomputed
    });
    (notes.len() > notes_before).then(|| Requests { fused: recomputed, ..Requests::default() })
}

struct Fuser<'a> {
    function: &'a mut Function,
    constants: Constants,
    shapes: &'a FxHashMap<Value, Shape>,
    /// The values that anything uses, if loops are to move.
    used: FxHashSet<Value>,
    goal: Goal,
    notes: &'a mut Vec<Note>,
    /// The rows whose readers compute their elements again.
    recomputed: FxHashSet<Value>,
}

impl Fuser<'_> {
    fn block(&mut self, block: &mut Block) {
        for rows in self.ways_to_cut(block) {
            self.group_by(&rows, block);
        }
        // A choice has both forms already. Where a loop has not moved, the stages inside it may still fuse.
        let mut choices: FxHashSet<Value> = FxHashSet::default();
        for stmt in &mut block.stmts {
            match &mut stmt.op {
                Op::Pays { form, .. } if form.is_loop() == (self.goal == Goal::Loops) => choices.extend(&stmt.results),
                Op::If { condition, .. } if choices.contains(&*condition) => {}
                Op::Parallel(_) => {}
                op => op.blocks_mut().for_each(|inner| self.block(inner)),
            }
        }
    }

    /// The ranges that may number the rows: those around a reduction, or the first few of a loop's first map.
    fn ways_to_cut(&self, block: &Block) -> Vec<Vec<Range>> {
        let mut ways: Vec<Vec<Range>> = Vec::new();
        let mut add = |ranges: &[Range]| {
            if !ranges.is_empty() && ways.len() < MAX_WAYS && !ways.iter().any(|way| way == ranges) {
                ways.push(ranges.to_vec());
            }
        };
        for stmt in &block.stmts {
            match (&stmt.op, self.goal) {
                (Op::Loop { body, .. }, Goal::Loops) => {
                    let mut first = None;
                    body.walk(&mut |inner| first = first.or(inner.op.as_parallel()));
                    let ranges = first.map_or(&[][..], |map| &map.ranges);
                    (1..=ranges.len()).rev().for_each(|count| add(&ranges[..count]));
                }
                (Op::Parallel(map), Goal::Reductions) if map.sink == Sink::Map => {
                    if let Some(reduce) = map.body.stmts.iter().find(|inner| inner.op.is_reduce()) {
                        add(if stage::goes_down_columns(reduce) { reduce.op.ranges() } else { &map.ranges });
                    }
                }
                _ => {}
            }
        }
        ways
    }

    fn group_by(&mut self, rows: &[Range], block: &mut Block) {
        let mut group = Group::default();
        for stmt in std::mem::take(&mut block.stmts) {
            match Stage::of(&stmt, rows, self) {
                Some(stage) if group.accepts(&stage, &stmt, &self.constants) => group.add(stage, stmt, &self.constants),
                Some(stage) if stage.can_lead() => {
                    self.close(std::mem::take(&mut group), rows, &mut block.stmts);
                    group.add(stage, stmt, &self.constants);
                }
                _ if keeps_its_place(&stmt) => {
                    self.close(std::mem::take(&mut group), rows, &mut block.stmts);
                    block.stmts.push(stmt);
                }
                _ => group.pass(stmt),
            }
        }
        self.close(group, rows, &mut block.stmts);
    }
}

/// Whether no stage may move past a statement. Later code may have been proved from it, or it may work in the memory of
/// an array that the stage reads.
fn keeps_its_place(stmt: &Stmt) -> bool {
    matches!(stmt.op, Op::Exit { .. } | Op::Check { .. } | Op::Update(..) | Op::If { .. } | Op::Loop { .. })
        || stmt.op.is_scatter()
}
