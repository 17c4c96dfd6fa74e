//! Replaces a network of `min` and `max` that picks order statistics by a smaller one.
//!
//! A rank filter is usually written as a few rounds of exchanges over its window, which is quadratic in the window's
//! size. Whatever a network's shape, `proof` can tell whether a result of it is the `k`th least of its inputs. Those
//! are then computed again by merging sorted runs, with Batcher's odd-even merge (Knuth, The Art of Computer
//! Programming, volume 3, section 5.3.4), and only what leads to them is kept.
//!
//! The first runs are the inputs that are loaded from one row. So in a tile of a stencil, the elements above each other
//! sort each row only once.
//!
//! It applies to integers, and by way of those to `f32`.

mod floats;
mod proof;
mod swaps;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::swaps::expose_exchanges;
use super::edit::{Writer, edit_body};
use crate::ir::{Block, Function, Note, Op, Prim, ScalarType, Stmt, Value};

/// A smaller network has little to gain.
const LEAST_GATES: usize = 24;
/// The inputs of the largest network: as many as the optimizer keeps of an array as scalars.
const MOST_INPUTS: usize = super::unroll::MAX_SPLIT_ELEMENTS;

/// A `min` or `max` of two wires.
#[derive(Clone, Copy)]
struct Gate {
    prim: Prim,
    operands: [usize; 2],
}

/// The wires are numbered: first the inputs, and then the results of the gates, each after its operands.
struct Network {
    inputs: usize,
    gates: Vec<Gate>,
}

impl Network {
    fn add(&mut self, prim: Prim, operands: [usize; 2]) -> usize {
        self.gates.push(Gate { prim, operands });
        self.inputs + self.gates.len() - 1
    }

    fn exchange(&mut self, wires: [usize; 2]) -> [usize; 2] {
        [Prim::Min, Prim::Max].map(|prim| self.add(prim, wires))
    }

    /// Merges two sorted runs of any lengths.
    fn merge(&mut self, left: &[usize], right: &[usize]) -> Vec<usize> {
        match (left, right) {
            ([], run) | (run, []) => return run.to_vec(),
            (&[a], &[b]) => return self.exchange([a, b]).to_vec(),
            _ => {}
        }
        let [evens, odds] = [0, 1].map(|parity| {
            let [left, right] = [left, right].map(|run| Vec::from_iter(run.iter().copied().skip(parity).step_by(2)));
            self.merge(&left, &right)
        });
        let mut merged = vec![evens[0]];
        let pairs = odds.len().min(evens.len() - 1);
        for at in 0..pairs {
            merged.extend(self.exchange([odds[at], evens[at + 1]]));
        }
        merged.extend(odds[pairs..].iter().chain(&evens[pairs + 1..]));
        merged
    }

    /// Merges neighbouring runs until one is left.
    fn merge_all(&mut self, mut runs: Vec<Vec<usize>>) -> Vec<usize> {
        while runs.len() > 1 {
            runs = runs.chunks(2).map(|pair| self.merge(&pair[0], pair.get(1).map_or(&[], |run| run))).collect();
        }
        runs.concat()
    }

    /// Emits all its gates, and gives the values of some wires. Dead code is removed later.
    fn write(&self, writer: &mut Writer, inputs: Vec<Value>, wires: &[usize]) -> Vec<Value> {
        let mut values = inputs;
        for &Gate { prim, operands } in &self.gates {
            values.push(writer.prim(prim, &operands.map(|wire| values[wire])));
        }
        wires.iter().map(|&wire| values[wire]).collect()
    }

    /// How many gates some wires follow from.
    fn gates_behind(&self, wires: &[usize]) -> usize {
        let mut needed: FxHashSet<usize> = wires.iter().copied().collect();
        let mut count = 0;
        for (position, gate) in self.gates.iter().enumerate().rev() {
            if needed.contains(&(self.inputs + position)) {
                needed.extend(gate.operands);
                count += 1;
            }
        }
        count
    }
}

pub(super) fn shrink_networks(function: &mut Function, notes: &mut Vec<Note>) -> bool {
    let earlier_notes = notes.len();
    edit_body(function, |function, body| shrink_in(function, body, notes));
    notes.len() > earlier_notes
}

fn shrink_in(function: &mut Function, block: &mut Block, notes: &mut Vec<Note>) {
    for inner in block.stmts.iter_mut().flat_map(|stmt| stmt.op.blocks_mut()) {
        shrink_in(function, inner, notes);
    }
    let components = connected_gates(function, block);
    if components.is_empty() {
        return;
    }
    let mut used_elsewhere: FxHashSet<Value> = block.results.iter().copied().collect();
    for stmt in block.stmts.iter().filter(|stmt| as_gate(function, stmt).is_none()) {
        stmt.for_each_use(&mut |value| _ = used_elsewhere.insert(value));
    }
    let rows = rows_of_loads(block);
    let mut inserted: FxHashMap<usize, Vec<Stmt>> = FxHashMap::default();
    let mut removed: FxHashSet<usize> = FxHashSet::default();
    for positions in components {
        let old = Written::of(function, block, &positions, &used_elsewhere);
        let Some((network, results)) = old.smaller(&rows) else { continue };
        let first = old.results[0].0;
        let origin = block.stmts[first].origin.clone();
        let (before, after) = (positions.len(), network.gates_behind(&results));
        let text = format!("a network of {before} `min` and `max` picks order statistics, which {after} now do");
        notes.push(Note { origin: origin.clone(), text });

        // Each result follows from all the inputs, so those all come before the first.
        let is_float = function.type_of(old.inputs[0]).scalar.is_float();
        let writer = &mut Writer::new(function, inserted.entry(first).or_default(), &origin);
        let picked = if is_float {
            let keys = old.inputs.iter().map(|&input| floats::to_key(writer, input)).collect();
            let picked_keys = network.write(writer, keys, &results);
            let picked = picked_keys.into_iter().map(|key| floats::from_key(writer, key)).collect();
            let original = |writer: &mut Writer| old.network.write(writer, old.inputs.clone(), &old.result_wires());
            floats::unless_nan(writer, &old.inputs, picked, original)
        } else {
            network.write(writer, old.inputs.clone(), &results)
        };
        removed.extend(positions);
        for (&(position, _), value) in old.results.iter().zip(picked) {
            block.stmts[position].op = Op::Prim(Prim::Min, vec![value; 2]);
            removed.remove(&position);
        }
    }
    for (position, stmt) in std::mem::take(&mut block.stmts).into_iter().enumerate() {
        block.stmts.extend(inserted.remove(&position).unwrap_or_default());
        if !removed.contains(&position) {
            block.stmts.push(stmt);
        }
    }
}

fn as_gate(function: &Function, stmt: &Stmt) -> Option<(Prim, [Value; 2])> {
    let Op::Prim(prim @ (Prim::Min | Prim::Max), args) = &stmt.op else { return None };
    let scalar = function.type_of(args[0]).scalar;
    (scalar.is_integer() || scalar == ScalarType::F32).then(|| (*prim, [args[0], args[1]]))
}

/// The positions in a block of each large set of gates that feed each other, in order.
fn connected_gates(function: &Function, block: &Block) -> Vec<Vec<usize>> {
    let mut position_of: FxHashMap<Value, usize> = FxHashMap::default();
    let mut neighbours: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for (position, stmt) in block.stmts.iter().enumerate() {
        let Some((_, operands)) = as_gate(function, stmt) else { continue };
        for &source in operands.iter().filter_map(|operand| position_of.get(operand)) {
            neighbours.entry(source).or_default().push(position);
            neighbours.entry(position).or_default().push(source);
        }
        position_of.insert(stmt.results[0], position);
    }
    let mut components = Vec::new();
    for start in 0..block.stmts.len() {
        let (mut members, mut pending) = (Vec::new(), vec![start]);
        while let Some(position) = pending.pop() {
            if let Some(others) = neighbours.remove(&position) {
                members.push(position);
                pending.extend(others);
            }
        }
        if members.len() >= LEAST_GATES {
            members.sort_unstable();
            components.push(members);
        }
    }
    components
}

/// For each value that a block loads from an array of several axes, a number that tells its row from others.
fn rows_of_loads(block: &Block) -> FxHashMap<Value, usize> {
    let mut numbers: FxHashMap<(Value, &[Value]), usize> = FxHashMap::default();
    let mut rows = FxHashMap::default();
    for stmt in &block.stmts {
        if let Op::Load(access) = &stmt.op
            && let [row @ .., _] = &access.indices[..]
            && !row.is_empty()
        {
            let next = numbers.len();
            rows.insert(stmt.results[0], *numbers.entry((access.array, row)).or_insert(next));
        }
    }
    rows
}

/// A network as the program has it.
struct Written {
    network: Network,
    /// In the order of their definitions.
    inputs: Vec<Value>,
    /// The position in the block, and the wire, of each gate that something outside the network uses.
    results: Vec<(usize, usize)>,
}

impl Written {
    fn of(function: &Function, block: &Block, positions: &[usize], used_elsewhere: &FxHashSet<Value>) -> Self {
        let stmts = || positions.iter().map(|&position| &block.stmts[position]);
        let own: FxHashSet<Value> = stmts().map(|stmt| stmt.results[0]).collect();
        let mut inputs: Vec<Value> = stmts().flat_map(Stmt::inputs).filter(|value| !own.contains(value)).collect();
        inputs.sort_unstable();
        inputs.dedup();

        let mut wires: FxHashMap<Value, usize> = inputs.iter().copied().zip(0..).collect();
        let mut network = Network { inputs: inputs.len(), gates: Vec::new() };
        let mut results = Vec::new();
        for (&position, stmt) in positions.iter().zip(stmts()) {
            let (prim, operands) = as_gate(function, stmt).expect("a component has only gates");
            let wire = network.add(prim, operands.map(|operand| wires[&operand]));
            wires.insert(stmt.results[0], wire);
            if used_elsewhere.contains(&stmt.results[0]) {
                results.push((position, wire));
            }
        }
        Self { network, inputs, results }
    }

    fn result_wires(&self) -> Vec<usize> {
        self.results.iter().map(|&(_, wire)| wire).collect()
    }

    /// A network with fewer gates, and its wire for each result, if this is known to pick order statistics.
    fn smaller(&self, rows: &FxHashMap<Value, usize>) -> Option<(Network, Vec<usize>)> {
        if self.inputs.len() > MOST_INPUTS || self.results.is_empty() {
            return None;
        }
        let wires = self.result_wires();
        let ranks = proof::likely_ranks(&self.network, &wires)?;

        let mut network = Network { inputs: self.inputs.len(), gates: Vec::new() };
        let inputs = Vec::from_iter(0..self.inputs.len());
        let share_row = |a: &usize, b: &usize| rows.get(&self.inputs[*a]) == rows.get(&self.inputs[*b]);
        let sort = |row: &[usize]| network.merge_all(row.iter().map(|&input| vec![input]).collect());
        let sorted_rows = inputs.chunk_by(share_row).map(sort).collect();
        let sorted = network.merge_all(sorted_rows);

        let results = Vec::from_iter(ranks.iter().map(|&rank| sorted[rank]));
        let is_smaller = network.gates_behind(&results) < self.network.gates.len();
        (is_smaller && proof::has_ranks(&self.network, &wires, &ranks)).then_some((network, results))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorter(runs: &[usize]) -> (Network, Vec<usize>) {
        let mut network = Network { inputs: runs.iter().sum(), gates: Vec::new() };
        let mut inputs = (0..).map(|input| vec![input]);
        let runs = runs.iter().map(|&len| network.merge_all(inputs.by_ref().take(len).collect())).collect();
        let sorted = network.merge_all(runs);
        (network, sorted)
    }

    #[test]
    fn runs_of_any_lengths_are_merged() {
        for (left, right) in (1..8).flat_map(|left| (0..8).map(move |right| (left, right))) {
            let (network, sorted) = sorter(&[left, right, 3]);
            assert!(proof::has_ranks(&network, &sorted, &Vec::from_iter(0..network.inputs)), "{left} and {right}");
        }
    }

    #[test]
    fn the_proof_agrees_with_all_inputs_when_a_gate_is_changed() {
        let (sorter, sorted) = sorter(&[3, 4]);
        let mut refuted = 0;
        for changed in 0..sorter.gates.len() {
            let mut network = Network { gates: sorter.gates.clone(), ..sorter };
            network.gates[changed].operands[1] = network.gates[changed].operands[0];
            let is_median = (0..1usize << 7).all(|bits| {
                let values = network.evaluate((0..7).map(|input| bits >> input & 1).collect());
                values[sorted[3]] == usize::from(bits.count_ones() >= 4)
            });
            assert_eq!(proof::has_ranks(&network, &sorted[3..4], &[3]), is_median, "gate {changed}");
            refuted += usize::from(!is_median);
        }
        assert!(refuted > 0);
    }
}
