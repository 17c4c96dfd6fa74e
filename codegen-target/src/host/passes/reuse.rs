//! Finds the maps that can write their results over inputs that die there.
//!
//! ```text
//! x = map i in 0..n { x[i] + alpha * p[i] };        copy x if it is shared; launch map1, which loads and stores x
//! ```
//!
//! That spares the memory of the result, and the cache a third of its traffic. An element must read only its own place
//! of such an input, and be computed once by a launch that is one kernel, as for a [region](super::overlap).
//!
//! The runtime copies an array that has another reference, so a wrong guess here costs time, never a wrong result. To
//! avoid that, an input must have been made by an operation of the same block, or by the loop's previous iteration.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Function, Label, LabelKind, Op, Parallel, Sink, Stmt, Value, last_uses};

/// An input whose memory a result can have.
#[derive(Clone)]
pub(in crate::host) struct Reused {
    pub array: Value,
    /// All the values that name that memory, under any shape.
    pub names: Vec<Value>,
}

/// For each such map, or `reduce` that stores, one input for each array that it gives.
pub(super) fn find(block: &Block, function: &Function) -> FxHashMap<Label, Vec<Reused>> {
    let mut found = FxHashMap::default();
    find_in(block, &[], function, &mut found);
    found
}

/// `unshared` are the block's parameters that have their memory to themselves.
fn find_in(block: &Block, unshared: &[Value], function: &Function, found: &mut FxHashMap<Label, Vec<Reused>>) {
    let defined = block.stmts.iter().flat_map(|stmt| &stmt.results).chain(unshared).copied();
    let arrays = defined.filter(|&value| function.type_of(value).is_array());
    let last_uses: FxHashMap<Value, usize> = last_uses(&block.stmts, &block.results, arrays).into_iter().collect();
    let mut memories = Memories::default();
    memories.add(unshared);

    for (position, stmt) in block.stmts.iter().enumerate() {
        let state = stmt.op.loop_state();
        match &stmt.op {
            Op::Reshape { array, .. } => memories.rename(*array, stmt.results[0]),
            Op::Parallel(parallel) => {
                let is_dead = |name: &Value| last_uses.get(name).is_some_and(|&last| last <= position);
                let dying = stmt.inputs().into_iter().filter_map(|array| {
                    let names = memories.names_of(array).filter(|names| names.iter().all(is_dead))?;
                    Some(Reused { array, names: names.to_vec() })
                });
                if let Some(reused) = choose(stmt, parallel, dying.collect(), function) {
                    found.insert(stmt.label.clone(), reused);
                }
                memories.add(&stmt.results);
            }
            Op::If { .. } | Op::Loop { .. } => {
                stmt.walk(&mut |inner| inner.op.for_each_stored(|array| memories.forget(array)));
                for inner in stmt.op.blocks() {
                    let renewed = renewed_members(inner, state.len());
                    find_in(inner, &Vec::from_iter(renewed.iter().map(|&member| state[member])), function, found);
                    memories.add(&Vec::from_iter(renewed.iter().map(|&member| stmt.results[member])));
                }
            }
            _ => {}
        }
    }
}

/// The memory that is known to have no other names than some values of one block.
#[derive(Default)]
struct Memories {
    /// The position in `names` of each such value.
    numbers: FxHashMap<Value, usize>,
    names: Vec<Vec<Value>>,
}

impl Memories {
    fn add(&mut self, arrays: &[Value]) {
        for &array in arrays {
            self.numbers.insert(array, self.names.len());
            self.names.push(vec![array]);
        }
    }

    fn rename(&mut self, array: Value, name: Value) {
        if let Some(&number) = self.numbers.get(&array) {
            self.numbers.insert(name, number);
            self.names[number].push(name);
        }
    }

    fn forget(&mut self, array: Value) {
        let Some(&number) = self.numbers.get(&array) else { return };
        for name in &self.names[number] {
            self.numbers.remove(name);
        }
    }

    fn names_of(&self, array: Value) -> Option<&[Value]> {
        self.numbers.get(&array).map(|&number| &self.names[number][..])
    }
}

/// Those of the first `members` results of a loop's body that it has made, and gives only once.
fn renewed_members(body: &Block, members: usize) -> Vec<usize> {
    let mut made = Memories::default();
    for stmt in &body.stmts {
        match &stmt.op {
            Op::Reshape { array, .. } => made.rename(*array, stmt.results[0]),
            Op::Parallel(_) | Op::Loop { .. } => made.add(&stmt.results),
            _ => {}
        }
    }
    let mut given = FxHashSet::default();
    let memory_of = |member: usize| made.numbers.get(&body.results[member]);
    let repeated: FxHashSet<_> = (0..members).filter_map(memory_of).filter(|&memory| !given.insert(memory)).collect();
    (0..members).filter(|&member| memory_of(member).is_some_and(|memory| !repeated.contains(memory))).collect()
}

/// An input for every result, if there are enough. With fewer, the other results could not be stored past the cache.
fn choose(stmt: &Stmt, map: &Parallel, mut dying: Vec<Reused>, function: &Function) -> Option<Vec<Reused>> {
    let is_plain = |op: &Op| matches!(op, Op::Const(_) | Op::Prim(..) | Op::Load(_) | Op::If { .. } | Op::Check { .. });
    let is_map =
        (map.sink == Sink::Map || map.stores()) && stmt.label.kind != LabelKind::Pipeline && map.picks().is_none();
    if !is_map || dying.is_empty() || map.ranges.is_empty() || map.body.any(&|op| !is_plain(op)) {
        return None;
    }
    let inputs = stmt.inputs();
    dying.retain(|Reused { array, names }| {
        let is_read_otherwise = names.iter().any(|name| name != array && inputs.contains(name));
        !is_read_otherwise && map.body.reads_only_own_elements(|other| other == array)
    });
    let mut chosen = Vec::new();
    for &result in stmt.results.iter().filter(|&&result| function.type_of(result).is_array()) {
        let position = dying.iter().position(|input| function.type_of(input.array) == function.type_of(result))?;
        let input = dying.remove(position);
        dying.retain(|other| other.array != input.array);
        chosen.push(input);
    }
    Some(chosen)
}
