//! Passes over an optimized entry that prepare it for the host. They see only the statements outside parallel bodies.
//!
//! The first few rewrite the function. The others leave its statements alone and give other forms of some of them,
//! since which form is right depends on what the host knows at that point, and on the sizes of a call.

mod forms;
mod lines;
mod names;
mod overlap;
mod pipelines;
mod resumable;
mod reuse;
mod scatters;
mod sections;
mod sequential;
mod totals;
mod unchanged;
mod unfuse;

use rustc_hash::FxHashMap;

pub(crate) use self::names::name_operations;
use self::overlap::Definitions;
pub(super) use self::pipelines::stages_of;
pub(super) use self::resumable::Resumable;
pub(super) use self::reuse::Reused;
pub(super) use self::sequential::MAX_LOOP_STATEMENTS;
pub(super) use self::unfuse::Unfused;
use crate::analysis::HostScalars;
use crate::forms::FormChoices;
use crate::ir::{Block, Function, Label, Op, Origin, Stmt, Type, Value};
use crate::machine::Machine;

/// Other forms of an entry's operations, by their labels.
#[derive(Default)]
pub(super) struct Alternatives {
    /// One line of each `scan` over several ranges.
    pub lines: FxHashMap<Label, Stmt>,
    pub column_operators: forms::ColumnOperators,
    pub resumable: FxHashMap<Label, Resumable>,
    /// The inputs that maps may write over.
    pub reused: FxHashMap<Label, Vec<Reused>>,
    /// Loops of scatters, as one work-item runs them.
    pub sequential: FxHashMap<Label, Stmt>,
    pub unfused: FxHashMap<Label, Unfused>,
    /// What the windows of pipelines follow from.
    pub host_scalars: HostScalars,
    /// What tells the arrays that a scatter overwrites.
    pub definitions: Definitions,
}

pub(super) fn run(
    function: &mut Function,
    machine: &Machine<'_>,
    pinned: &[&str],
    choices: &FormChoices<'_>,
) -> Alternatives {
    let chooser = choices.chooser(function);
    // The passes make values while they walk the body, so the two are borrowed apart.
    let mut body = std::mem::take(&mut function.body);
    let host_scalars = pipelines::settle(&mut body, function);
    // Names come next, so that nothing else that depends on the target can disturb them.
    name_operations(&mut body);
    let column_operators = forms::settle(&mut body, function, machine, pinned, &chooser);
    let definitions = if body.any(&Op::is_scatter) { Definitions::of(&body) } else { Definitions::default() };
    scatters::separate_updates(&mut body, function, machine, &definitions);
    totals::reduce_while_storing(&mut body, function, pinned);

    let mut alternatives = Alternatives {
        lines: lines::find(&mut body, function),
        host_scalars,
        definitions,
        column_operators,
        ..Alternatives::default()
    };
    alternatives.sequential = sequential::find(&body, function);
    if machine.target.has_watchdog() {
        alternatives.resumable = resumable::find(&body, function, machine.int64);
        // A target with no 64-bit integers could not store a bin or an index between the halves.
        if machine.int64 {
            alternatives.unfused = unfuse::find(&body, function);
        }
    } else {
        // Under a watchdog a launch has many dispatches, and starts afresh if the driver refuses one.
        alternatives.reused = reuse::find(&body, function);
    }
    function.body = body;
    alternatives
}

/// Visits each statement outside any parallel body, before those inside it.
fn for_each_host_statement(block: &mut Block, visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in &mut block.stmts {
        visit(stmt);
        if stmt.op.as_parallel().is_none() {
            for inner in stmt.op.blocks_mut() {
                for_each_host_statement(inner, visit);
            }
        }
    }
}

/// Adds a statement with one result to a list.
fn push(stmts: &mut Vec<Stmt>, function: &mut Function, of: impl Into<Type>, op: Op, origin: &Origin) -> Value {
    let result = function.new_value(of);
    stmts.push(Stmt::new(vec![result], op, origin));
    result
}
