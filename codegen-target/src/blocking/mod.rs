//! Loop blocking: takes a host loop a *block* of iterations at a time, and does most of their work in one launch.
//!
//! A factorization or a triangular solve goes through most of its matrix in each iteration, and does one multiply-add
//! for each element that it loads. Yet nearly all of that work does not depend on the neighbouring iterations. Taken out
//! of a block, it has reuse, as a matrix product does, and enough elements for all cores. What stays in the loop touches
//! only a narrow panel. These are the left-looking and the right-looking blocked algorithms of LAPACK, found from the
//! indices alone:
//!
//! ```text
//! if the sizes are worth it {
//!     for each block first..end {
//!         the parts of reductions that read only what was final before the block       settled
//!         for k in first..end { the rest of the iteration }
//!         the block's updates of the elements that nothing in it reads                 deferred
//!     }
//! } else { the loop as it was }
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `iteration` | The indices of a loop's body as affine forms, and copies of its arithmetic for other iterations. |
//! | `settled` | Computes parts of reductions ahead of a block. |
//! | `deferred` | Postpones updates to the end of a block. |

mod deferred;
mod iteration;
mod settled;

use self::deferred::DeferredUpdate;
use self::iteration::{Arithmetic, Iteration, Steps};
use self::settled::SettledReduce;
use crate::forms::{Chooser, FormChoices};
use crate::ir::{Block, Function, LabelKind, Note, Op, Prim, Range, ScalarType, Stmt, Value};
use crate::machine::Machine;
use crate::opt::{Simplified, Writer, edit_body};

/// The iterations of a block. More would add to the work on the panel, and fewer to the passes over the matrix. Timed
/// with `cholesky`, `lu` and `trisolv`.
const BLOCK_ITERATIONS: i64 = 32;
/// A loop that is blocked for the sake of a pin has at least this many blocks, so that the pinned launch has work.
const LEAST_FORCED_BLOCKS: i64 = 3;
/// What a GPU goes through in a fraction of a launch's time. A guess: at 8 MiB, blocks save a third on an H200.
const LEAST_GPU_BYTES: u32 = 2 << 20;
/// Where a GPU computes whole reductions ahead, one work-item runs the rest of a block, and waits for each load. That
/// spares launches at any size, but wants short blocks. Timed with `trisolv` on an H200.
const SERIAL_GPU_ITERATIONS: i64 = 8;
const LEAST_SERIAL_GPU_BYTES: u32 = 16 << 10;
/// A longer loop is not worth having twice.
const MAX_STATEMENTS: usize = 400;
/// What the names of the blocked form's launches have after those of the operations.
const SUFFIX: &str = "block";

/// Tells whether it changed the entry. `pinned` has the names of the launches whose schedules are pinned.
pub(crate) fn block_loops(
    entry: Simplified<'_>,
    machine: &Machine<'_>,
    pinned: &[&str],
    forms: &FormChoices<'_>,
) -> bool {
    let Simplified { function, notes, .. } = entry;
    // Sizes are weighed in 64 bits.
    if !machine.int64 || !function.body.any(&Op::stores_region) {
        return false;
    }
    let earlier_notes = notes.len();
    let mut blocker =
        Blocker { machine, pinned, chooser: forms.chooser(function), arithmetic: Arithmetic::of(function), notes };
    edit_body(function, |function, body| blocker.visit(function, body));
    notes.len() > earlier_notes
}

/// The work that leaves the iterations of a block.
enum Moved {
    Ahead(Vec<SettledReduce>),
    Behind(DeferredUpdate),
}

impl Moved {
    fn find(iteration: &Iteration<'_>, function: &Function) -> Option<Self> {
        let reduces = SettledReduce::find_all(iteration, function);
        if reduces.is_empty() {
            DeferredUpdate::find(iteration, function).map(Self::Behind)
        } else {
            Some(Self::Ahead(reduces))
        }
    }

    fn reason(&self) -> &'static str {
        match self {
            Self::Ahead(_) => "their reductions are computed together, as far as they read only what is final by then",
            Self::Behind(_) => "the elements that they only update are loaded and stored once for all of them",
        }
    }
}

/// How a target blocks a loop.
#[derive(Clone, Copy)]
struct Sizing {
    iterations: i64,
    /// The bytes that the moved work must go through in a typical iteration.
    least_bytes: u32,
    /// Whether a pin asks for blocks at every size.
    is_forced: bool,
}

impl Sizing {
    fn new(machine: &Machine<'_>, moved: &Moved, is_forced: bool) -> Self {
        let (iterations, least_bytes) = match moved {
            // What stays in a core's own cache from one iteration to the next is loaded about as fast as it is used.
            _ if machine.is_cpu => (BLOCK_ITERATIONS, machine.window_bytes() / 2),
            Moved::Ahead(reduces) if reduces.iter().all(SettledReduce::stands_alone) => {
                (SERIAL_GPU_ITERATIONS, LEAST_SERIAL_GPU_BYTES)
            }
            _ => (BLOCK_ITERATIONS, LEAST_GPU_BYTES),
        };
        Self { iterations, least_bytes, is_forced }
    }

    /// Whether the work that would move is large, in the iteration in the middle.
    fn write_condition(self, writer: &mut Writer, iteration: &Iteration<'_>, moved: &Moved, range: Range) -> Value {
        let two = writer.constant(2i64);
        let count = writer.prim(Prim::Span, &[range.start, range.end]);
        let half = writer.prim(Prim::Div, &[count, two]);
        let middle = writer.prim(Prim::Add, &[range.start, half]);
        let bytes = match moved {
            Moved::Ahead(reduces) => {
                reduces.iter().map(|reduce| reduce.write_bytes(writer, iteration, middle, self.iterations)).collect()
            }
            Moved::Behind(update) => vec![update.write_bytes(writer, iteration, middle)],
        };
        let bytes = writer.fold(Prim::Add, 0i64, &bytes);
        let least = writer.constant(i64::from(self.least_bytes));
        writer.prim(Prim::Le, &[least, bytes])
    }

    /// The iterations of a block, in a loop of `count`.
    fn write_length(self, writer: &mut Writer, count: Value) -> Value {
        let usual = writer.constant(self.iterations);
        if !self.is_forced {
            return usual;
        }
        let blocks = writer.constant(LEAST_FORCED_BLOCKS);
        let share = writer.prim(Prim::Div, &[count, blocks]);
        let length = writer.prim(Prim::Min, &[share, usual]);
        writer.fold(Prim::Max, 1i64, &[length])
    }
}

struct Blocker<'a> {
    machine: &'a Machine<'a>,
    pinned: &'a [&'a str],
    chooser: Chooser<'a>,
    arithmetic: Arithmetic,
    notes: &'a mut Vec<Note>,
}

impl Blocker<'_> {
    fn visit(&mut self, function: &mut Function, block: &mut Block) {
        let mut row_forms: Vec<Value> = Vec::new();
        for mut stmt in std::mem::take(&mut block.stmts) {
            if let Some(replacement) = self.replace(function, &stmt) {
                block.stmts.extend(replacement);
                continue;
            }
            match &mut stmt.op {
                Op::Pays { .. } => row_forms.extend(&stmt.results),
                // The host must find a form that is fused by rows as it was written.
                Op::If { condition, .. } if row_forms.contains(condition) => {}
                Op::Parallel(_) => {}
                op => op.blocks_mut().for_each(|inner| self.visit(function, inner)),
            }
            block.stmts.push(stmt);
        }
    }

    /// The statements that choose between a loop and its blocked form, if it has one.
    fn replace(&mut self, function: &mut Function, stmt: &Stmt) -> Option<Vec<Stmt>> {
        let Op::Loop { range: Some(range), init, body } = &stmt.op else { return None };
        let mut has_other_forms = false;
        body.walk(&mut |inner| {
            has_other_forms |= matches!(inner.op, Op::Pays { .. }) || inner.label.kind == LabelKind::Pipeline
        });
        if body.has_exit() || has_other_forms || stmt.size() > MAX_STATEMENTS {
            return None;
        }
        let iteration = Iteration::new(&self.arithmetic, body);
        let moved = Moved::find(&iteration, function)?;
        // A schedule that is pinned for one form must take effect at every size.
        let (pins_blocked, pins_original) = self.pins(stmt);
        if pins_original && !pins_blocked {
            return None;
        }

        let mut stmts = Vec::new();
        let mut writer = Writer::new(function, &mut stmts, &stmt.origin);
        let sizing = Sizing::new(self.machine, &moved, pins_blocked && !pins_original);
        let condition = if sizing.is_forced {
            writer.constant(true)
        } else {
            let should_pay = sizing.write_condition(&mut writer, &iteration, &moved, *range);
            self.chooser.choose(&mut writer, &stmt.label.derived(SUFFIX), should_pay)
        };
        let then = writer.block(|writer| write_blocks(writer, stmt, *range, init, &iteration, &moved, sizing));
        let results = writer.values_like(&stmt.results);
        let original = Stmt { results: results.clone(), ..stmt.clone() };
        let otherwise = Block { params: Vec::new(), stmts: vec![original], results };
        writer.define(stmt.results.clone(), Op::If { condition, then, otherwise });

        let text =
            format!("at large sizes, the loop runs {} iterations at a time: {}", sizing.iterations, moved.reason());
        self.notes.push(Note { origin: stmt.origin.clone(), text });
        Some(stmts)
    }

    /// Whether a launch of a loop's blocked form has a pinned schedule, and whether one of the loop as it is has.
    fn pins(&self, stmt: &Stmt) -> (bool, bool) {
        let mut found = (false, false);
        stmt.walk(&mut |inner| {
            let name = inner.label.to_string();
            for rest in self.pinned.iter().filter_map(|pinned| pinned.strip_prefix(&name)) {
                match rest.strip_prefix('-') {
                    Some(suffix) if suffix.split('-').any(|word| word == SUFFIX) => found.0 = true,
                    Some(_) => found.1 = true,
                    None => found.1 |= rest.is_empty(),
                }
            }
        });
        found
    }
}

/// Adds the loop over the blocks of a loop, and gives its results.
fn write_blocks(
    writer: &mut Writer,
    stmt: &Stmt,
    range: Range,
    init: &[Value],
    iteration: &Iteration<'_>,
    moved: &Moved,
    sizing: Sizing,
) -> Vec<Value> {
    let [zero, one] = [0i64, 1].map(|number| writer.constant(number));
    let count = writer.prim(Prim::Span, &[range.start, range.end]);
    let length = sizing.write_length(writer, count);
    let whole = writer.prim(Prim::Div, &[count, length]);
    let left_over = writer.prim(Prim::Rem, &[count, length]);
    let partial = writer.prim(Prim::Min, &[left_over, one]);
    let blocks = writer.prim(Prim::Add, &[whole, partial]);

    let number = writer.function.new_value(ScalarType::I64);
    let state = like_state(writer, iteration);
    let mut body = writer.block(|writer| {
        let done = writer.prim(Prim::Mul, &[number, length]);
        let first = writer.prim(Prim::Add, &[range.start, done]);
        let left = writer.prim(Prim::Sub, &[count, done]);
        let count = writer.prim(Prim::Min, &[left, length]);
        let steps = Steps { first, count, end: writer.prim(Prim::Add, &[first, count]) };
        write_block(writer, stmt, steps, &state, iteration, moved)
    });
    body.params = [&[number], &state[..]].concat();
    mark_as_blocked(&mut body);

    let results = like_state(writer, iteration);
    let op = Op::Loop { range: Some(Range { start: zero, end: blocks }), init: init.to_vec(), body };
    let label = stmt.label.derived(SUFFIX).derived("all");
    writer.stmts.push(Stmt { label, ..Stmt::new(results.clone(), op, &stmt.origin) });
    results
}

/// Adds the work of one block, and gives the state after it.
fn write_block(
    writer: &mut Writer,
    stmt: &Stmt,
    steps: Steps,
    state: &[Value],
    iteration: &Iteration<'_>,
    moved: &Moved,
) -> Vec<Value> {
    let mut rest = iteration.body.clone();
    match moved {
        // A change moves the statements after it.
        Moved::Ahead(reduces) => {
            reduces.iter().rev().for_each(|it| it.hoist(writer, iteration, steps, state, &mut rest))
        }
        Moved::Behind(update) => update.keep_panels(writer, iteration, steps, &mut rest),
    }
    // The original loop keeps its values.
    let mut params = vec![writer.function.new_value(ScalarType::I64)];
    params.extend(like_state(writer, iteration));
    let body = writer.block(|writer| writer.inline(&rest, &params));

    let mut results = like_state(writer, iteration);
    let range = Some(Range { start: steps.first, end: steps.end });
    let op = Op::Loop { range, init: state.to_vec(), body: Block { params, ..body } };
    writer.stmts.push(Stmt { results: results.clone(), op, origin: stmt.origin.clone(), label: stmt.label.clone() });
    if let Moved::Behind(update) = moved {
        update.write_deferred(writer, iteration, steps, &mut results);
    }
    results
}

/// New values with the types and the names of a loop's state.
fn like_state(writer: &mut Writer, iteration: &Iteration<'_>) -> Vec<Value> {
    iteration.state().iter().map(|&original| writer.function.new_value_like(original)).collect()
}

/// Gives the statements that may be launched names other than those of the original loop's.
fn mark_as_blocked(block: &mut Block) {
    for stmt in &mut block.stmts {
        if stmt.label.kind != LabelKind::None {
            stmt.label = stmt.label.derived(SUFFIX);
        }
        if stmt.op.as_parallel().is_none() {
            stmt.op.blocks_mut().for_each(mark_as_blocked);
        }
    }
}
