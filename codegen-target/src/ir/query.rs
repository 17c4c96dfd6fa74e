//! Questions about blocks that several stages ask.

use rustc_hash::FxHashSet;

use super::{Block, Value};

impl Block {
    /// The values that the block uses and does not define, each once, in the order of their first use.
    pub fn free_values(&self) -> Vec<Value> {
        let mut free = Vec::new();
        self.find_free(&mut FxHashSet::default(), &mut free);
        free
    }

    fn find_free(&self, seen: &mut FxHashSet<Value>, free: &mut Vec<Value>) {
        seen.extend(&self.params);
        for stmt in &self.stmts {
            stmt.op.for_each_operand(|value| free.extend(seen.insert(value).then_some(value)));
            stmt.op.blocks().for_each(|block| block.find_free(seen, free));
            seen.extend(&stmt.results);
        }
        free.extend(self.results.iter().filter(|&&value| seen.insert(value)));
    }
}
