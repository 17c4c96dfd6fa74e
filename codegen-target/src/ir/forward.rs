//! Forwarding: a body that reads only its own elements of some arrays can take them from whoever computes them.

use super::{Block, Combiner, Op, Renaming, Value};

impl Block {
    /// Whether the body uses certain arrays only by loading them at its own indices.
    pub fn reads_only_own_elements(&self, is_among: impl Fn(&Value) -> bool) -> bool {
        let mut holds = !self.results.iter().any(&is_among);
        self.walk(&mut |stmt| match &stmt.op {
            Op::Load(access) => holds &= !is_among(&access.array) || access.indices == self.params,
            op => {
                op.for_each_operand(|value| holds &= !is_among(&value));
                holds &= !op.blocks().flat_map(|block| &block.results).any(&is_among);
            }
        });
        holds
    }

    /// Removes the loads of arrays whose `elements` are at hand, and adds what they gave to `renaming`.
    pub fn forward_loads(&mut self, elements: &Renaming, renaming: &mut Renaming) {
        self.stmts.retain_mut(|stmt| {
            for inner in stmt.op.blocks_mut() {
                inner.forward_loads(elements, renaming);
            }
            if let Op::Load(access) = &stmt.op
                && let Some(&element) = elements.get(&access.array)
            {
                renaming.insert(stmt.results[0], element);
                return false;
            }
            true
        });
    }
}

impl Combiner {
    /// Makes this operator do the work of another too, side by side with its own.
    pub fn append_members(&mut self, joined: Combiner) {
        let (left, right) = joined.block.params.split_at(joined.neutral.len());
        let end_of_left = self.neutral.len();
        self.block.params.splice(end_of_left..end_of_left, left.iter().copied());
        self.block.params.extend(right);
        self.block.stmts.extend(joined.block.stmts);
        self.block.results.extend(joined.block.results);
        self.neutral.extend(joined.neutral);
    }
}
