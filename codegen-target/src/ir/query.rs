//! Questions about blocks that several stages ask.

use rustc_hash::FxHashSet;

use super::{Block, Combiner, Function, Op, Parallel, Prim, Sink, Stmt, Value};

impl Op {
    pub fn as_parallel(&self) -> Option<&Parallel> {
        if let Self::Parallel(parallel) = self { Some(parallel) } else { None }
    }

    pub fn is_view(&self) -> bool {
        self.as_parallel().is_some_and(|parallel| parallel.view.is_some())
    }

    /// Visits the values that the operation needs whole, and so in memory if they are arrays.
    pub fn for_each_stored(&self, mut visit: impl FnMut(Value)) {
        if !matches!(self, Self::Load(_) | Self::Dim { .. } | Self::Call { .. }) {
            self.for_each_operand(&mut visit);
        }
        self.blocks().flat_map(|block| &block.results).for_each(|&value| visit(value));
    }

    pub fn is_scatter(&self) -> bool {
        self.as_parallel().is_some_and(|parallel| matches!(parallel.sink, Sink::Scatter { .. }))
    }

    pub fn stores_region(&self) -> bool {
        self.as_parallel().is_some_and(|parallel| parallel.sink.is_region())
    }

    pub fn is_reduce(&self) -> bool {
        self.as_parallel().is_some_and(|parallel| matches!(parallel.sink, Sink::Reduce(_)))
    }
}

impl Combiner {
    /// Whether the operator computes with floats, so that regrouping changes the result's last bits.
    pub fn rounds(&self, function: &Function) -> bool {
        use Prim::{Add, Div, Fma, Mul, MulAdd, Sub};
        let is_arithmetic = |op: &Op| matches!(op, Op::Call { .. } | Op::Prim(Add | Sub | Mul | Div | MulAdd | Fma, _));
        self.block.any(&is_arithmetic) && self.neutral.iter().any(|&member| function.type_of(member).scalar.is_float())
    }
}

impl Stmt {
    /// How many statements it is, with those inside it.
    pub fn size(&self) -> usize {
        let mut statements = 0;
        self.walk(&mut |_| statements += 1);
        statements
    }

    /// The values that the statement and its blocks read from around it. A value may come more than once.
    pub fn inputs(&self) -> Vec<Value> {
        let mut inputs: Vec<_> = self.op.blocks().flat_map(Block::free_values).collect();
        self.op.for_each_operand(|value| inputs.push(value));
        inputs
    }
}

impl Block {
    /// The condition and the state of each exit from the loop whose body this is.
    pub fn exits(&self) -> impl Iterator<Item = (Value, &[Value])> {
        self.stmts
            .iter()
            .filter_map(|stmt| if let Op::Exit { when, state } = &stmt.op { Some((*when, &state[..])) } else { None })
    }

    /// The earliest array from which the block makes `array` by updates alone, on every path. It has the same sizes.
    pub fn before_updates(&self, mut array: Value) -> Value {
        for stmt in self.stmts.iter().rev() {
            let Some(member) = stmt.results.iter().position(|&result| result == array) else { continue };
            array = match &stmt.op {
                Op::Update(access, _) => access.array,
                Op::Parallel(parallel) if let Sink::Scatter { bases, .. } = &parallel.sink => bases[member],
                Op::If { then, otherwise, .. } => {
                    match [then, otherwise].map(|side| side.before_updates(side.results[member])) {
                        [first, second] if first == second => first,
                        _ => break,
                    }
                }
                Op::Loop { init, body, .. } => {
                    let mut ends = body.exits().map(|(_, state)| state).chain([&body.results[..]]);
                    if !ends.all(|end| body.before_updates(end[member]) == stmt.op.loop_state()[member]) {
                        break;
                    }
                    init[member]
                }
                _ => break,
            };
        }
        array
    }

    pub fn has_exit(&self) -> bool {
        self.exits().next().is_some()
    }

    /// Whether some operation at any depth passes `test`.
    pub fn any(&self, test: &impl Fn(&Op) -> bool) -> bool {
        self.stmts.iter().any(|stmt| test(&stmt.op) || stmt.op.blocks().any(|block| block.any(test)))
    }

    /// The values that the block uses and does not define, each once, in the order of their first use.
    pub fn free_values(&self) -> Vec<Value> {
        let mut free = Vec::new();
        self.find_free(&mut FxHashSet::default(), &mut free);
        free
    }

    fn find_free(&self, seen: &mut FxHashSet<Value>, free: &mut Vec<Value>) {
        seen.extend(&self.params);
        for stmt in &self.stmts {
            stmt.op.for_each_operand(|value| {
                if seen.insert(value) {
                    free.push(value);
                }
            });
            for block in stmt.op.blocks() {
                block.find_free(seen, free);
            }
            seen.extend(&stmt.results);
        }
        free.extend(self.results.iter().filter(|&&value| seen.insert(value)));
    }
}

/// The statements that some values follow from, in their order.
pub(crate) fn backward_slice(stmts: &[Stmt], values: impl IntoIterator<Item = Value>) -> Vec<&Stmt> {
    let mut wanted = FxHashSet::from_iter(values);
    let mut needed = Vec::new();
    for stmt in stmts.iter().rev() {
        if stmt.results.iter().any(|result| wanted.contains(result)) {
            wanted.extend(stmt.inputs());
            needed.push(stmt);
        }
    }
    needed.reverse();
    needed
}
