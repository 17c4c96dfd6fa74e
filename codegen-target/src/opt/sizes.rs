//! Moves the counts of nested maps and scans to the host, which must know them to allocate.
//!
//! A count is the same for every element, but computing it may fail, and only for an element that gets that far. So
//! the host computes a copy that cannot fail, and the body keeps the original if that can:
//!
//! ```text
//! map i in 0..n { map j in 0..m / k { … } }
//!
//! let count = if k != 0 { m / k } else { 0 };
//! map i in 0..n { check(m / k == count); map j in 0..count { … } }
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::dead::prune;
use super::edit::{Constants, Writer, edit_body, refresh};
use super::outline::Outline;
use crate::ir::{
    Block, Failure, Function, Op, Origin, Parallel, Prim, Renaming, Scalar, Sink, Stmt, Value, for_each_value_in,
};

pub(super) struct Progress {
    pub moved: bool,
    /// An operation whose count could not be moved. It may be once the others' are resolved.
    pub stuck: Option<Origin>,
}

fn makes_array(op: &Op) -> bool {
    matches!(op.as_parallel(), Some(Parallel { sink: Sink::Map | Sink::Scan(_), .. }))
}

pub(super) fn has_nested_arrays(function: &Function) -> bool {
    function.body.any(&|op| op.as_parallel().is_some() && op.blocks().any(|block| block.any(&makes_array)))
}

pub(super) fn hoist_sizes(function: &mut Function) -> Progress {
    let constants = Constants::of(function);
    edit_body(function, |function, body| {
        let outline = Outline::of(body, function.types.len());
        let mut copier =
            Copier { outline: &outline, function, constants, hoisted: Vec::new(), copies: FxHashMap::default() };
        let mut before = FxHashMap::default();
        let mut counts = FxHashMap::default();
        let mut stuck = None;
        for (position, outer) in outline.nodes.iter().enumerate() {
            if outer.is_nested || outer.stmt.op.as_parallel().is_none() {
                continue;
            }
            for inner in outline.nodes[position + 1..outer.end].iter().filter(|inner| makes_array(&inner.stmt.op)) {
                for range in inner.stmt.op.ranges() {
                    match copier.copy(range.end) {
                        Some(copy) if copy.value == range.end => {}
                        Some(copy) => _ = counts.insert(range.end, copy),
                        None => stuck = Some(inner.stmt.origin.clone()),
                    }
                }
            }
            before.insert(position, std::mem::take(&mut copier.hoisted));
        }
        let moved = !counts.is_empty();
        if moved {
            Placer { function, before, counts, node: 0 }.block(body);
        }
        Progress { moved, stuck }
    })
}

/// What the host has in the place of a value.
#[derive(Clone, Copy)]
struct HostCopy {
    value: Value,
    /// Whether computing the original can fail.
    may_fail: bool,
}

struct Copier<'a> {
    outline: &'a Outline<'a>,
    function: &'a mut Function,
    constants: Constants,
    hoisted: Vec<Stmt>,
    /// `None` for what differs between elements, or comes from a call.
    copies: FxHashMap<Value, Option<HostCopy>>,
}

impl Copier<'_> {
    /// Copies the backward slice of a value. A slice may be as long as the program, so this does not recurse.
    fn copy(&mut self, wanted: Value) -> Option<HostCopy> {
        let mut pending = vec![wanted];
        while let Some(&value) = pending.last() {
            if self.copies.contains_key(&value) {
                pending.pop();
                continue;
            }
            let copy = if !self.outline.is_in_parallel_body(value) {
                Some(HostCopy { value, may_fail: false })
            } else if let Some(node) = self.outline.defining_node(value) {
                let stmt = part_that_gives(self.outline.nodes[node].stmt, value);
                let inputs = stmt.inputs();
                let waiting = pending.len();
                pending.extend(inputs.iter().filter(|input| !self.copies.contains_key(input)));
                if pending.len() > waiting {
                    continue;
                }
                self.copy_statement(stmt, &inputs, value)
            } else {
                None
            };
            self.copies.insert(value, copy);
        }
        self.copies[&wanted]
    }

    /// Copies a statement whose inputs have been dealt with, and gives the copy of one of its results.
    fn copy_statement(&mut self, stmt: Stmt, inputs: &[Value], result: Value) -> Option<HostCopy> {
        let is_call = |op: &Op| matches!(op, Op::Call { .. });
        if is_call(&stmt.op) || stmt.op.blocks().any(|block| block.any(&is_call)) {
            return None;
        }
        let mut renaming = Renaming::default();
        let mut may_fail = false;
        for input in inputs {
            let copy = self.copies[input]?;
            renaming.insert(*input, copy.value);
            may_fail |= copy.may_fail;
        }
        let mut block = Block { stmts: vec![refresh(stmt, self.function, &mut renaming)], ..Block::default() };
        may_fail |= self.make_total(&mut block);
        self.hoisted.append(&mut block.stmts);
        Some(HostCopy { value: renaming[&result], may_fail })
    }

    /// Makes what would fail give zero, and tells whether anything could.
    fn make_total(&mut self, block: &mut Block) -> bool {
        let mut may_fail = false;
        for mut stmt in std::mem::take(&mut block.stmts) {
            for inner in stmt.op.blocks_mut() {
                may_fail |= self.make_total(inner);
            }
            let origin = stmt.origin.clone();
            let mut writer = Writer::new(self.function, &mut block.stmts, &origin);
            let conditions = write_preconditions(&mut writer, &stmt.op, &self.constants);
            if conditions.is_empty() {
                block.stmts.push(stmt);
                continue;
            }
            let zero = write_zero_like(&mut writer, stmt.results[0]);
            let condition = writer.fold(Prim::And, true, &conditions);
            writer.guard(condition, stmt, vec![zero]);
            may_fail = true;
        }
        may_fail
    }
}

/// As much of a statement as gives `value`.
fn part_that_gives(stmt: &Stmt, value: Value) -> Stmt {
    let mut block = Block { params: Vec::new(), stmts: vec![stmt.clone()], results: vec![value] };
    if stmt.op.blocks().next().is_some() {
        // Numbered from 0, it is pruned in time that does not grow with the function.
        let mut originals = Vec::new();
        let mut numbers = Renaming::default();
        for_each_value_in(&mut block, &mut |value, _| {
            *value = *numbers.entry(*value).or_insert_with(|| {
                originals.push(*value);
                Value(originals.len() as u32 - 1)
            });
        });
        prune(&mut block, originals.len(), |_| false);
        for_each_value_in(&mut block, &mut |value, _| *value = originals[value.index()]);
    }
    block.stmts.remove(0)
}

/// Writes the conditions under which an operation does not fail.
fn write_preconditions(writer: &mut Writer, op: &Op, constants: &Constants) -> Vec<Value> {
    let mut conditions = Vec::new();
    let mut require_inside = |writer: &mut Writer, index: Value, array: Value, axis: usize| {
        let zero = writer.constant(0i64);
        let size = writer.dim(array, axis);
        conditions.extend([writer.prim(Prim::Le, &[zero, index]), writer.prim(Prim::Lt, &[index, size])]);
    };
    match op {
        Op::Load(access) => {
            for (axis, &index) in access.indices.iter().enumerate() {
                require_inside(writer, index, access.array, axis);
            }
        }
        // A sample needs only that its array has a first element.
        Op::Sample { array, coordinates, .. } => {
            let first = writer.constant(0i64);
            for axis in 0..coordinates.len() {
                require_inside(writer, first, *array, axis);
            }
        }
        Op::Prim(_, args) if constants.may_divide_by_zero(op, writer.function) => {
            let zero = write_zero_like(writer, args[1]);
            conditions.push(writer.prim(Prim::Ne, &[args[1], zero]));
        }
        _ => {}
    }
    conditions
}

fn write_zero_like(writer: &mut Writer, model: Value) -> Value {
    writer.constant(Scalar::from_bits(writer.function.type_of(model).scalar, 0))
}

/// Puts the copies before their outermost operations, and makes the nested ones use them.
struct Placer<'a> {
    function: &'a mut Function,
    /// The statements to put before each node.
    before: FxHashMap<usize, Vec<Stmt>>,
    counts: FxHashMap<Value, HostCopy>,
    /// The node of the next statement.
    node: usize,
}

impl Placer<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut checked = FxHashSet::default();
        for mut stmt in std::mem::take(&mut block.stmts) {
            block.stmts.extend(self.before.remove(&self.node).unwrap_or_default());
            self.node += 1;
            if makes_array(&stmt.op)
                && let Op::Parallel(parallel) = &mut stmt.op
            {
                for range in &mut parallel.ranges {
                    let original = range.end;
                    let Some(&copy) = self.counts.get(&original) else { continue };
                    range.end = copy.value;
                    if copy.may_fail && checked.insert(original) {
                        keep_alive(&mut Writer::new(self.function, &mut block.stmts, &stmt.origin), original, copy);
                    }
                }
            }
            for inner in stmt.op.blocks_mut() {
                self.block(inner);
            }
            block.stmts.push(stmt);
        }
    }
}

/// Writes a check that holds unless the original has failed, so that its failure is not removed as dead code.
fn keep_alive(writer: &mut Writer, original: Value, copy: HostCopy) {
    let sizes = [original, copy.value];
    let ok = writer.prim(Prim::Eq, &sizes);
    let places = ["the size for one element".into(), "that for all".into()];
    writer.define(Vec::new(), Op::Check { ok, failure: Failure::Sizes { places, sizes } });
}
