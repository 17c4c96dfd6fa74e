//! Proves that wires of a network are order statistics of its inputs.
//!
//! By the zero-one principle, two networks of `min` and `max` agree on all numbers if they agree on all bits, where they
//! are `and` and `or`. The `k`th least of `n` bits, from 0, is set if at least `n - k` of them are. There are too many
//! cases to try, so both functions are made binary decision diagrams, which are equal only if they are one node
//! (Bryant, "Graph-Based Algorithms for Boolean Function Manipulation", 1986).

use rustc_hash::FxHashMap;

use super::{Gate, Network};
use crate::ir::Prim;

/// The proof gives up after this many steps for each gate. That is enough for exchanges among 49.
const MOST_STEPS_PER_GATE: usize = 1024;

impl Network {
    /// The value of every wire, given those of the inputs.
    pub(super) fn evaluate(&self, mut values: Vec<usize>) -> Vec<usize> {
        for &Gate { prim, operands: [a, b] } in &self.gates {
            values.push(if prim == Prim::Min { values[a].min(values[b]) } else { values[a].max(values[b]) });
        }
        values
    }

    /// The inputs that a wire follows from, in the order of a depth-first walk. Diagrams in that order stay small.
    fn inputs_behind(&self, wire: usize) -> Vec<usize> {
        let mut is_seen = vec![false; self.inputs + self.gates.len()];
        let (mut inputs, mut pending) = (Vec::new(), vec![wire]);
        while let Some(wire) = pending.pop() {
            if std::mem::replace(&mut is_seen[wire], true) {
                continue;
            }
            match wire.checked_sub(self.inputs) {
                // The later wire is walked first, since it leads to the start of a chain of exchanges.
                Some(gate) => {
                    let [a, b] = self.gates[gate].operands;
                    pending.extend([a.min(b), a.max(b)]);
                }
                None => inputs.push(wire),
            }
        }
        inputs
    }
}

/// The rank that each wire has if it is an order statistic, unless two trials show that one is not.
pub(super) fn likely_ranks(network: &Network, wires: &[usize]) -> Option<Vec<usize>> {
    let ascending = network.evaluate((0..network.inputs).collect());
    let descending = network.evaluate((0..network.inputs).rev().collect());
    wires.iter().map(|&wire| (ascending[wire] == descending[wire]).then_some(ascending[wire])).collect()
}

/// Whether each wire is known to be the input of that rank, whatever the inputs are.
pub(super) fn has_ranks(network: &Network, wires: &[usize], ranks: &[usize]) -> bool {
    let order = network.inputs_behind(wires[0]);
    if order.len() < network.inputs {
        return false;
    }
    let mut diagrams = Diagrams::new(MOST_STEPS_PER_GATE * network.gates.len());
    let mut functions = vec![FALSE; network.inputs];
    for (variable, &input) in (0..).zip(&order) {
        functions[input] = diagrams.node(Node { variable, if_clear: FALSE, if_set: TRUE });
    }
    for &Gate { prim, operands: [a, b] } in &network.gates {
        let Some(function) = diagrams.apply(prim == Prim::Min, functions[a], functions[b]) else { return false };
        functions.push(function);
    }
    let at_least = diagrams.thresholds(network.inputs);
    wires.iter().zip(ranks).all(|(&wire, &rank)| functions[wire] == at_least[network.inputs - rank])
}

/// A function of bits, as the number of its node.
type Diagram = u32;

const FALSE: Diagram = 0;
const TRUE: Diagram = 1;

/// A choice between two functions of the later variables.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    variable: u32,
    if_clear: Diagram,
    if_set: Diagram,
}

struct Diagrams {
    nodes: Vec<Node>,
    numbers: FxHashMap<Node, Diagram>,
    /// The results of [`Self::apply`] so far.
    applied: FxHashMap<(bool, Diagram, Diagram), Diagram>,
    most_steps: usize,
}

impl Diagrams {
    fn new(most_steps: usize) -> Self {
        let nodes = [FALSE, TRUE].map(|value| Node { variable: u32::MAX, if_clear: value, if_set: value }).to_vec();
        Self { nodes, numbers: FxHashMap::default(), applied: FxHashMap::default(), most_steps }
    }

    fn node(&mut self, node: Node) -> Diagram {
        if node.if_clear == node.if_set {
            return node.if_set;
        }
        *self.numbers.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() as Diagram - 1
        })
    }

    /// The `and` or else the `or` of two functions, unless the steps have run out.
    fn apply(&mut self, is_and: bool, a: Diagram, b: Diagram) -> Option<Diagram> {
        let (a, b) = (a.min(b), a.max(b));
        if a == b || a == FALSE || a == TRUE {
            let decides = (a == FALSE) == is_and;
            return Some(if decides { a } else { b });
        }
        if let Some(&known) = self.applied.get(&(is_and, a, b)) {
            return Some(known);
        }
        if self.applied.len() >= self.most_steps {
            return None;
        }
        let variable = self.nodes[a as usize].variable.min(self.nodes[b as usize].variable);
        let [(a_clear, a_set), (b_clear, b_set)] = [a, b].map(|diagram| match self.nodes[diagram as usize] {
            node if node.variable == variable => (node.if_clear, node.if_set),
            _ => (diagram, diagram),
        });
        let (if_clear, if_set) = (self.apply(is_and, a_clear, b_clear)?, self.apply(is_and, a_set, b_set)?);
        let result = self.node(Node { variable, if_clear, if_set });
        self.applied.insert((is_and, a, b), result);
        Some(result)
    }

    /// For each count up to `variables`, the function that is true if at least so many of them are set.
    fn thresholds(&mut self, variables: usize) -> Vec<Diagram> {
        let mut at_least = vec![FALSE; variables + 1];
        at_least[0] = TRUE;
        for variable in (0..variables as u32).rev() {
            for count in (1..=variables).rev() {
                at_least[count] = self.node(Node { variable, if_clear: at_least[count], if_set: at_least[count - 1] });
            }
        }
        at_least
    }
}
