//! Moves the counts of nested maps and scans to the host, which must know them to allocate.
//!
//! A count is the same for every element, but computing it may fail, and only for an element that gets that far. So
//! the host computes a copy that cannot fail, and the body keeps the original if that can.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dead::prune;
use super::edit::{Constants, Writer, edit_body, refresh};
use super::outline::{Definition, Outline};
use crate::ir::{
    Block, Failure, Function, Op, Origin, Parallel, Prim, Renaming, Scalar, Sink, Stmt, Value, for_each_value_in,
};

#[derive(Default)]
pub(super) struct Progress {
    pub moved: bool,
    /// An operation whose count could not be moved. It may be once the others' are resolved.
    pub stuck: Option<Origin>,
}

fn makes_array(parallel: &Parallel) -> bool {
    matches!(parallel.sink, Sink::Map | Sink::Scan(_))
}

pub(super) fn has_nested_arrays(function: &Function) -> bool {
    let holds_one = |block: &Block| block.any(&|op| op.as_parallel().is_some_and(makes_array));
    function.body.any(&|op| op.as_parallel().is_some() && op.blocks().any(holds_one))
}

pub(super) fn hoist_sizes(function: &mut Function) -> Progress {
    let constants = Constants::of(function);
    edit_body(function, |function, body| {
        let outline = Outline::of(body, function.types.len());
        let mut mover =
            Mover { outline: &outline, function, constants, hoisted: Vec::new(), copies: FxHashMap::default() };
        let (mut before, mut counts, mut progress) = (FxHashMap::default(), FxHashMap::default(), Progress::default());
        let outermost = outline
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| !node.is_nested && node.stmt.op.as_parallel().is_some());
        for (first, outer) in outermost {
            for inner in &outline.nodes[first + 1..outer.end] {
                for range in
                    inner.stmt.op.as_parallel().into_iter().filter(|op| makes_array(op)).flat_map(|op| &op.ranges)
                {
                    match mover.copy(range.end) {
                        Some(copy) if copy.value == range.end => {}
                        Some(copy) => _ = counts.insert(range.end, copy),
                        None => progress.stuck = Some(inner.stmt.origin.clone()),
                    }
                }
            }
            before.insert(first, std::mem::take(&mut mover.hoisted));
        }
        progress.moved = !counts.is_empty();
        if progress.moved {
            Placer { function, before, counts, node: 0 }.block(body);
        }
        progress
    })
}

/// The host's stand-in for a value.
#[derive(Clone, Copy)]
struct Stand {
    value: Value,
    /// Whether computing the original can fail.
    may_fail: bool,
}

struct Mover<'a> {
    outline: &'a Outline<'a>,
    function: &'a mut Function,
    constants: Constants,
    hoisted: Vec<Stmt>,
    /// `None` for what differs between elements, or comes from a call.
    copies: FxHashMap<Value, Option<Stand>>,
}

impl Mover<'_> {
    fn copy(&mut self, wanted: Value) -> Option<Stand> {
        let mut pending = vec![wanted];
        while let Some(&value) = pending.last() {
            if self.copies.contains_key(&value) {
                pending.pop();
                continue;
            }
            let nodes = &self.outline.nodes;
            let copy = match self.outline.definition(value) {
                Definition::Param { node, .. }
                    if nodes[node].is_nested || nodes[node].stmt.op.as_parallel().is_some() =>
                {
                    None
                }
                Definition::Result { node, .. } if nodes[node].is_nested => {
                    let stmt = Self::part(nodes[node].stmt, value);
                    let inputs = stmt.inputs();
                    let waiting = pending.len();
                    pending.extend(inputs.iter().filter(|input| !self.copies.contains_key(input)));
                    if pending.len() > waiting {
                        continue;
                    }
                    self.place(stmt, &inputs, value)
                }
                _ => Some(Stand { value, may_fail: false }),
            };
            self.copies.insert(value, copy);
        }
        self.copies[&wanted]
    }

    /// As much of a statement as gives `value`.
    fn part(stmt: &Stmt, value: Value) -> Stmt {
        let mut block = Block { params: Vec::new(), stmts: vec![stmt.clone()], results: vec![value] };
        if stmt.op.blocks().next().is_some() {
            // Numbered from 0, it is pruned in time that does not grow with the function.
            let (mut originals, mut numbers) = (Vec::new(), Renaming::default());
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

    fn place(&mut self, stmt: Stmt, inputs: &[Value], value: Value) -> Option<Stand> {
        let is_call = |op: &Op| matches!(op, Op::Call { .. });
        if is_call(&stmt.op) || stmt.op.blocks().any(|block| block.any(&is_call)) {
            return None;
        }
        let (mut renaming, mut may_fail) = (Renaming::default(), false);
        for input in inputs {
            let copy = self.copies[input]?;
            renaming.insert(*input, copy.value);
            may_fail |= copy.may_fail;
        }
        let mut block = Block { stmts: vec![refresh(stmt, self.function, &mut renaming)], ..Block::default() };
        may_fail |= self.make_total(&mut block);
        self.hoisted.append(&mut block.stmts);
        Some(Stand { value: renaming[&value], may_fail })
    }

    /// Makes what would fail give zero, and tells whether anything could.
    fn make_total(&mut self, block: &mut Block) -> bool {
        let mut may_fail = false;
        for mut stmt in std::mem::take(&mut block.stmts) {
            stmt.op.blocks_mut().for_each(|inner| may_fail |= self.make_total(inner));
            let origin = stmt.origin.clone();
            let mut writer = Writer { function: self.function, stmts: &mut block.stmts, origin: &origin };
            let mut conditions = Vec::new();
            let mut require_below = |writer: &mut Writer, index: Option<Value>, array, axis| {
                let (zero, size) = (writer.constant(0i64), writer.dim(array, axis));
                let index = index.unwrap_or(zero);
                conditions.extend([writer.prim(Prim::Le, &[zero, index]), writer.prim(Prim::Lt, &[index, size])]);
            };
            match &stmt.op {
                Op::Load(access) => {
                    let axes = access.indices.iter().enumerate();
                    axes.for_each(|(axis, &index)| require_below(&mut writer, Some(index), access.array, axis));
                }
                Op::Sample { array, coordinates, .. } => {
                    (0..coordinates.len()).for_each(|axis| require_below(&mut writer, None, *array, axis));
                }
                Op::Prim(Prim::Div | Prim::Rem, args) if self.constants.integer(args[1]).unwrap_or(0) == 0 => {
                    let of = writer.function.type_of(args[1]).scalar;
                    let zero = writer.constant(Scalar::from_bits(of, 0));
                    conditions.extend(of.is_integer().then(|| writer.prim(Prim::Ne, &[args[1], zero])));
                }
                _ => {}
            }
            if conditions.is_empty() {
                block.stmts.push(stmt);
                continue;
            }
            let zero = writer.constant(Scalar::from_bits(writer.function.type_of(stmt.results[0]).scalar, 0));
            let condition = writer.fold(Prim::And, true, &conditions);
            writer.guard(condition, stmt, vec![zero]);
            may_fail = true;
        }
        may_fail
    }
}

/// Puts the copies before their outermost operations, and makes the nested ones use them.
struct Placer<'a> {
    function: &'a mut Function,
    before: FxHashMap<usize, Vec<Stmt>>,
    counts: FxHashMap<Value, Stand>,
    node: usize,
}

impl Placer<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut kept = FxHashSet::default();
        for mut stmt in std::mem::take(&mut block.stmts) {
            block.stmts.extend(self.before.remove(&self.node).into_iter().flatten());
            self.node += 1;
            if let Op::Parallel(parallel) = &mut stmt.op
                && makes_array(parallel)
            {
                for range in &mut parallel.ranges {
                    let Some(&Stand { value, may_fail }) = self.counts.get(&range.end) else { continue };
                    let original = std::mem::replace(&mut range.end, value);
                    if may_fail && kept.insert(original) {
                        // It holds unless the original has failed, and is there to keep the original alive.
                        let mut writer =
                            Writer { function: self.function, stmts: &mut block.stmts, origin: &stmt.origin };
                        let ok = writer.prim(Prim::Eq, &[original, value]);
                        let places = ["the size for one element".into(), "that for all".into()];
                        writer.define(
                            Vec::new(),
                            Op::Check { ok, failure: Failure::Sizes { places, sizes: [original, value] } },
                        );
                    }
                }
            }
            stmt.op.blocks_mut().for_each(|inner| self.block(inner));
            block.stmts.push(stmt);
        }
    }
}
