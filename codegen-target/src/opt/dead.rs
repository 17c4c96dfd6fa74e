//! Removes statements, results and loop states that nothing needs.
//!
//! It marks and sweeps, as in Cytron et al., "Efficiently Computing Static Single Assignment Form and the Control
//! Dependence Graph" (1991). Everything is dead until a result or a check is found to need it, so a loop's state that
//! only feeds itself goes too.

use super::outline::{Definition, Outline};
use crate::ir::{Block, Failure, Function, Op, Parallel, Sink, Stmt, Value};

/// Removes dead code. `checks` tells for each helper whether it holds a check, which is never dead.
pub(super) fn remove_dead_code(function: &mut Function, checks: &[bool]) {
    prune(&mut function.body, function.types.len(), |op| is_check(op, checks));
}

/// Removes the helpers that `entry` no longer reaches, and numbers the rest anew.
pub(super) fn remove_dead_helpers(entry: &mut Function, helpers: &mut Vec<Function>) {
    let mut is_called = vec![false; helpers.len()];
    for_each_call(&mut entry.body, &mut |helper| is_called[*helper] = true);
    for caller in (0..helpers.len()).rev() {
        if is_called[caller] {
            for_each_call(&mut helpers[caller].body, &mut |helper| is_called[*helper] = true);
        }
    }
    let called: Vec<_> = (0..helpers.len()).filter(|&helper| is_called[helper]).collect();
    *helpers = called.iter().map(|&helper| std::mem::take(&mut helpers[helper])).collect();
    for function in helpers.iter_mut().chain([entry]) {
        for_each_call(&mut function.body, &mut |helper| *helper = called.partition_point(|other| other < helper));
    }
}

fn for_each_call(block: &mut Block, visit: &mut impl FnMut(&mut usize)) {
    for stmt in &mut block.stmts {
        for inner in stmt.op.blocks_mut() {
            for_each_call(inner, visit);
        }
        if let Op::Call { helper, .. } = &mut stmt.op {
            visit(helper);
        }
    }
}

/// Whether the operation must run even if nothing uses it.
pub(crate) fn is_check(op: &Op, checks: &[bool]) -> bool {
    match op {
        Op::Call { helper, .. } => checks[*helper],
        op => matches!(op, Op::Check { .. }),
    }
}

/// Whether the operation must run even for an element that is never read. Only a load out of bounds may go unnoticed.
pub(crate) fn may_assert(op: &Op, checks: &[bool]) -> bool {
    is_check(op, checks) && !matches!(op, Op::Check { failure: Failure::Bounds { .. }, .. })
}

/// Keeps of a block only what its results and the `wanted` operations need.
pub(super) fn prune(block: &mut Block, values: usize, wanted: impl Fn(&Op) -> bool) {
    let outline = Outline::of(block, values);
    let needed = vec![false; outline.nodes.len()];
    let mut marker = Marker { outline: &outline, needed, live: vec![false; values], pending: block.results.clone() };
    for node in 0..outline.nodes.len() {
        if wanted(outline.op(node)) {
            marker.need(node);
        }
    }
    while let Some(value) = marker.pending.pop() {
        if !marker.live[value.index()] {
            marker.live[value.index()] = true;
            marker.follow(value);
        }
    }
    let Marker { needed, live, .. } = marker;
    let ends = outline.nodes.iter().map(|node| node.end).collect();
    Sweeper { needed, live, ends, node: 0 }.block(block);
}

struct Marker<'a> {
    outline: &'a Outline<'a>,
    /// For each node.
    needed: Vec<bool>,
    /// For each value.
    live: Vec<bool>,
    pending: Vec<Value>,
}

impl Marker<'_> {
    /// Keeps a statement and those around it, with what decides whether they run.
    fn need(&mut self, node: usize) {
        for node in [node].into_iter().chain(self.outline.ancestors(node)) {
            if self.needed[node] {
                break;
            }
            self.needed[node] = true;
            let stmt = self.outline.nodes[node].stmt;
            match &stmt.op {
                Op::Loop { range, body, .. } => {
                    self.pending.extend(range.iter().flat_map(|range| [range.start, range.end]));
                    self.pending.extend(body.exits().map(|(when, _)| when));
                }
                Op::Parallel(parallel) => {
                    self.pending.extend(parallel.ranges.iter().flat_map(|range| [range.start, range.end]));
                    let has_effect = |op: &Op| matches!(op, Op::Check { .. } | Op::Call { .. });
                    if parallel.sink.combiner().is_some_and(|combiner| combiner.block.any(&has_effect)) {
                        self.pending.extend(&stmt.results);
                    }
                }
                op => op.for_each_operand(|value| self.pending.push(value)),
            }
        }
    }

    /// Keeps what a live value is made from.
    fn follow(&mut self, value: Value) {
        match self.outline.definition(value) {
            Definition::Outside => {}
            Definition::Result { node, position } => {
                self.need(node);
                match self.outline.op(node) {
                    Op::If { then, otherwise, .. } => {
                        self.pending.extend([then, otherwise].map(|side| side.results[position]))
                    }
                    Op::Loop { init, body, .. } => {
                        self.pending.extend([init[position], body.results[position]]);
                        self.pending.extend(body.exits().map(|(_, state)| state[position]));
                    }
                    Op::Parallel(parallel) => self.follow_member(parallel, position),
                    _ => {}
                }
            }
            Definition::Param { node, block, position } => {
                let Stmt { results, op, .. } = self.outline.nodes[node].stmt;
                match op {
                    Op::Loop { range, .. } => {
                        self.pending.extend(position.checked_sub(range.is_some().into()).map(|state| results[state]))
                    }
                    // An operand of an operator needs that member of the total.
                    _ if block == 1 => self.pending.push(results[position % results.len()]),
                    _ => {}
                }
            }
        }
    }

    fn follow_member(&mut self, Parallel { body, sink, .. }: &Parallel, member: usize) {
        match sink {
            Sink::Pack { .. } => self.pending.extend(&body.results),
            _ => {
                let (keys, values) = body.results.split_at(sink.key_count());
                self.pending.extend(keys.iter().chain([&values[member]]));
            }
        }
        match sink {
            Sink::Hist { bins, .. } => self.pending.push(*bins),
            Sink::Scatter { bases, .. } => self.pending.push(bases[member]),
            _ => {}
        }
        if let Some(combiner) = sink.combiner() {
            self.pending.extend([combiner.neutral[member], combiner.block.results[member]]);
        }
    }
}

struct Sweeper {
    needed: Vec<bool>,
    live: Vec<bool>,
    /// For each node, the first that is not inside it.
    ends: Vec<usize>,
    /// The node of the next statement.
    node: usize,
}

/// Keeps the first `skip` values, and of the rest those that `keep`, repeated, says.
fn retain(values: &mut Vec<Value>, skip: usize, keep: &[bool]) {
    let mut flags = std::iter::repeat_n(&true, skip).chain(keep.iter().cycle());
    values.retain(|_| flags.next() == Some(&true));
}

impl Sweeper {
    fn block(&mut self, block: &mut Block) {
        block.stmts.retain_mut(|stmt| {
            let node = self.node;
            if !self.needed[node] {
                self.node = self.ends[node];
                return matches!(stmt.op, Op::Exit { .. });
            }
            self.node += 1;
            for inner in stmt.op.blocks_mut() {
                self.block(inner);
            }
            if stmt.op.blocks().next().is_some() && stmt.results.iter().any(|value| !self.live[value.index()]) {
                self.trim(stmt);
            }
            true
        });
    }

    /// Removes the dead results of a statement, with all that its blocks have for them.
    fn trim(&self, stmt: &mut Stmt) {
        let keep: Vec<_> = stmt.results.iter().map(|value| self.live[value.index()]).collect();
        retain(&mut stmt.results, 0, &keep);
        match &mut stmt.op {
            Op::If { then, otherwise, .. } => {
                retain(&mut then.results, 0, &keep);
                retain(&mut otherwise.results, 0, &keep);
            }
            Op::Loop { range, init, body } => {
                retain(&mut body.params, range.is_some().into(), &keep);
                retain(init, 0, &keep);
                retain(&mut body.results, 0, &keep);
                for inner in &mut body.stmts {
                    if let Op::Exit { state, .. } = &mut inner.op {
                        retain(state, 0, &keep);
                    }
                }
            }
            // An operation that stays only for its checks is a map, or a reduce, that gives nothing.
            Op::Parallel(parallel) if stmt.results.is_empty() && !matches!(parallel.sink, Sink::Reduce(_)) => {
                parallel.body.results.clear();
                parallel.sink = Sink::Map;
                parallel.along = 0;
            }
            Op::Parallel(parallel) => {
                retain(&mut parallel.body.results, parallel.sink.key_count(), &keep);
                match &mut parallel.sink {
                    Sink::Scatter { bases, .. } => retain(bases, 0, &keep),
                    Sink::Reduce(combiner) | Sink::Scan(combiner) | Sink::Hist { combiner, .. } => {
                        retain(&mut combiner.block.params, 0, &keep);
                        retain(&mut combiner.block.results, 0, &keep);
                        retain(&mut combiner.neutral, 0, &keep);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
}
