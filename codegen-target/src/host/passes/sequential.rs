//! Gives a loop of scatters the form in which one work-item runs it: plain loops that assign to elements.
//!
//! ```text
//! for t in 1..n with r { scatter(region of r) j in 0..m { (is_valid, t, j, value(j)) } }
//!     becomes    for t in 1..n with r { for j in 0..m with r { if is_valid { r[t, j] = value(j) } } }
//! ```
//!
//! By now no element of a scatter reads another's place, so each may read the array as it is. The kernel keeps the
//! loop's arrays where the host has them. A loop gets this form only if the kernel would never copy one, as it must
//! where an old array is read after an update, since the arrays may be much larger than the work of an iteration.

use rustc_hash::FxHashMap;

use super::push;
use crate::Prim;
use crate::ScalarType::{Bool, I64};
use crate::ir::{
    Access, Block, Function, Label, Op, Origin, Parallel, Places, Range, Renaming, Sink, Stmt, Value, last_uses, rename,
};

/// A longer loop would make a kernel that takes longer to build than its launches take.
pub(in crate::host) const MAX_LOOP_STATEMENTS: usize = 400;

/// The form of each loop outside any body that has one. Its arrays start as new values, which the host defines.
pub(super) fn find(block: &Block, function: &mut Function) -> FxHashMap<Label, Stmt> {
    let mut found = FxHashMap::default();
    find_in(block, function, &mut found);
    found
}

fn find_in(block: &Block, function: &mut Function, found: &mut FxHashMap<Label, Stmt>) {
    for stmt in block.stmts.iter().filter(|stmt| stmt.op.as_parallel().is_none()) {
        for inner in stmt.op.blocks() {
            find_in(inner, function, found);
        }
        let Op::Loop { body, .. } = &stmt.op else { continue };
        if !body.any(&Op::is_scatter) || stmt.size() > MAX_LOOP_STATEMENTS || !loop_copies_nothing(stmt, body, function)
        {
            continue;
        }
        let mut sequential = stmt.clone();
        if let Op::Loop { init, body, .. } = &mut sequential.op {
            for first in init {
                if function.type_of(*first).is_array() {
                    *first = function.new_value_like(*first);
                }
            }
            replace_scatters(body, function);
        }
        found.insert(stmt.label.clone(), sequential);
    }
}

/// Whether each array of a loop's state is only updated, or is made anew by a map.
fn loop_copies_nothing(stmt: &Stmt, body: &Block, function: &Function) -> bool {
    let state = stmt.op.loop_state();
    let stays = |(&param, &next): (&Value, &Value)| {
        let source = body.before_updates(next);
        !function.type_of(param).is_array() || source == param || is_made_by_map(source, body)
    };
    let mut ends = body.exits().map(|(_, state)| state).chain([&body.results[..]]);
    ends.all(|end| state.iter().zip(end).all(stays)) && copies_nothing(body, state, function)
}

fn is_made_by_map(array: Value, block: &Block) -> bool {
    match block.stmts.iter().find(|stmt| stmt.results.contains(&array)).map(|stmt| &stmt.op) {
        Some(Op::Reshape { array, .. }) => is_made_by_map(*array, block),
        op => op.and_then(Op::as_parallel).is_some_and(|parallel| parallel.sink == Sink::Map),
    }
}

/// Whether each array that a block updates dies there. It may take over those that it makes, and `owned`.
fn copies_nothing(block: &Block, owned: &[Value], function: &Function) -> bool {
    let is_array = |value: &Value| function.type_of(*value).is_array();
    let own = block.stmts.iter().flat_map(|stmt| &stmt.results).chain(owned).copied().filter(is_array);
    let last_uses = last_uses(&block.stmts, &block.results, own);
    block.stmts.iter().enumerate().all(|(position, stmt)| {
        let dying: Vec<Value> =
            last_uses.iter().filter(|(_, last)| *last == position).map(|&(array, _)| array).collect();
        let all_die = |arrays: &[Value]| {
            let dies = |(at, array): (usize, &Value)| dying.contains(array) && !arrays[..at].contains(array);
            arrays.iter().enumerate().filter(|(_, value)| is_array(value)).all(dies)
        };
        match &stmt.op {
            Op::Parallel(parallel) if let Sink::Scatter { bases, .. } = &parallel.sink => all_die(bases),
            Op::Reshape { array, .. } => is_made_by_map(*array, block),
            Op::Loop { init, body, .. } => {
                let is_read_inside = body.free_values().iter().any(|value| is_array(value) && init.contains(value));
                all_die(init) && !is_read_inside && loop_copies_nothing(stmt, body, function)
            }
            Op::If { then, otherwise, .. } => {
                let sources = |side: &Block| -> Vec<Value> {
                    side.results
                        .iter()
                        .filter(|value| is_array(value))
                        .map(|&array| side.before_updates(array))
                        .collect()
                };
                sources(then) == sources(otherwise)
                    && all_die(&sources(then))
                    && [then, otherwise].iter().all(|side| copies_nothing(side, &dying, function))
            }
            _ => true,
        }
    })
}

fn replace_scatters(block: &mut Block, function: &mut Function) {
    for stmt in &mut block.stmts {
        match &mut stmt.op {
            Op::Parallel(scatter) if let Sink::Scatter { bases, .. } = &scatter.sink => {
                stmt.op = Nest { scatter, bases, origin: &stmt.origin }.loop_at(0, bases, function);
            }
            Op::Parallel(_) => {}
            op => op.blocks_mut().for_each(|inner| replace_scatters(inner, function)),
        }
    }
}

/// The loops that stand for one scatter.
struct Nest<'a> {
    scatter: &'a Parallel,
    bases: &'a [Value],
    origin: &'a Origin,
}

impl Nest<'_> {
    /// The loop over one range, which carries `arrays`.
    fn loop_at(&self, level: usize, arrays: &[Value], function: &mut Function) -> Op {
        let range: Range = self.scatter.ranges[level];
        let state: Vec<Value> = arrays.iter().map(|&array| function.new_value_like(array)).collect();
        let results: Vec<Value> = arrays.iter().map(|&array| function.new_value_like(array)).collect();
        let mut stmts = Vec::new();
        let last = if level + 1 < self.scatter.ranges.len() {
            self.loop_at(level + 1, &state, function)
        } else {
            self.element(&state, &mut stmts, function)
        };
        stmts.push(Stmt::new(results.clone(), last, self.origin));
        let params = [&self.scatter.body.params[level..=level], &state].concat();
        Op::Loop { range: Some(range), init: arrays.to_vec(), body: Block { params, stmts, results } }
    }

    /// Adds the statements of the body, and gives the branch that stores its values if they have a place.
    fn element(&self, arrays: &[Value], stmts: &mut Vec<Stmt>, function: &mut Function) -> Op {
        let mut body = self.scatter.body.clone();
        rename(&mut body, &self.bases.iter().copied().zip(arrays.iter().copied()).collect::<Renaming>());
        stmts.append(&mut body.stmts);
        let (keys, values) = body.results.split_at(self.scatter.sink.key_count());
        let (condition, indices) = match self.scatter.sink {
            Sink::Scatter { places: Places::Any, .. } => {
                let mut define = |of, op| push(stmts, function, of, op, self.origin);
                let zero = define(I64, Op::Const(0i64.into()));
                let size = define(I64, Op::Dim { array: arrays[0], axis: 0 });
                let sides = [(Prim::Le, [zero, keys[0]]), (Prim::Lt, [keys[0], size])];
                let sides = sides.map(|(prim, operands)| define(Bool, Op::Prim(prim, operands.into())));
                (define(Bool, Op::Prim(Prim::And, sides.into())), keys)
            }
            _ => (keys[0], &keys[1..]),
        };
        let mut then = Block::default();
        for (&array, &value) in arrays.iter().zip(values) {
            let access = Access { array, indices: indices.to_vec(), checked: 0, name: "updated".into() };
            then.results.push(push(
                &mut then.stmts,
                function,
                function.type_of(array),
                Op::Update(access, value),
                self.origin,
            ));
        }
        Op::If { condition, then, otherwise: Block { results: arrays.to_vec(), ..Block::default() } }
    }
}
