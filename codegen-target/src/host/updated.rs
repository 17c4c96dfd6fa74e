//! Finds the arguments that an entry may update.
//!
//! The host program drops its reference to such an argument after its last use, as it does for its own arrays. If the
//! caller has given the argument up, the update then finds the only reference, and works in place. Other arguments are
//! held to the end, so that loads from them can be deferred.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Function, Input, Op, Sink, Value};
use crate::{Element, Signature};

/// The parameters whose memory may become the base of a scatter.
pub(super) fn arguments(function: &Function, signature: &Signature, inputs: &[Input]) -> Vec<Value> {
    let mut flow = Flow::default();
    flow.add_block(&function.body);
    let mut reached = FxHashSet::default();
    let mut pending = flow.bases;
    while let Some(value) = pending.pop() {
        if reached.insert(value) {
            pending.extend(flow.sources.get(&value).into_iter().flatten());
        }
    }
    // Several inputs may stand for one array of structs, and they share a reference.
    let has_own_reference = |input: &Input| match *input {
        Input::Argument(param) => matches!(signature.params[param].element, Element::Scalar(_)),
        _ => false,
    };
    let params = function.body.params.iter().zip(inputs);
    params
        .filter(|(value, input)| reached.contains(value) && has_own_reference(input))
        .map(|(&value, _)| value)
        .collect()
}

/// How memory passes from value to value outside parallel bodies.
#[derive(Default)]
struct Flow {
    /// For each value, those whose memory it may have.
    sources: FxHashMap<Value, Vec<Value>>,
    bases: Vec<Value>,
}

impl Flow {
    fn add_block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match &stmt.op {
                Op::Parallel(parallel) => {
                    if let Sink::Scatter { bases, .. } = &parallel.sink {
                        self.bases.extend(bases);
                    }
                }
                Op::Reshape { array, .. } => self.connect(&stmt.results, &[*array]),
                Op::If { then, otherwise, .. } => {
                    for side in [then, otherwise] {
                        self.connect(&stmt.results, &side.results);
                        self.add_block(side);
                    }
                }
                Op::Loop { range, init, body } => {
                    let state = &body.params[usize::from(range.is_some())..];
                    for values in body.exits().map(|(_, state)| state).chain([&init[..], &body.results[..]]) {
                        self.connect(state, values);
                        self.connect(&stmt.results, values);
                    }
                    self.add_block(body);
                }
                _ => {}
            }
        }
    }

    fn connect(&mut self, values: &[Value], sources: &[Value]) {
        for (&value, &source) in values.iter().zip(sources) {
            self.sources.entry(value).or_default().push(source);
        }
    }
}
