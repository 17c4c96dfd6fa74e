//! Lowers a block statement by statement, and releases each array after its last use.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Host;
use super::run::Run;
use crate::host_ir::Step;
use crate::ir::{self, Block, Value};
use crate::spec::Location;

/// A list of steps that is being written.
#[derive(Default)]
pub(super) struct BlockState {
    pub steps: Vec<Step>,
    pub run: Run,
    /// The values that its kernels have left in slots since its last wait.
    pub unread: Vec<Value>,
    /// The position of the present statement in its block of the IR.
    pub position: usize,
    /// The last statement that uses each value of that block, except those that the block gives.
    last_use: FxHashMap<Value, usize>,
}

impl BlockState {
    pub fn is_used_from(&self, value: Value, position: usize) -> bool {
        self.last_use.get(&value).is_none_or(|&last| last >= position)
    }
}

impl<'a> Host<'a> {
    /// Lowers the statements of a block. Its own arrays and those in `owned` are released after their last use, unless
    /// the block gives them. The run is left open, so that the caller's copies can join it.
    pub(super) fn lower_block(&mut self, block: &'a Block, owned: &[Value]) {
        let defined = block.stmts.iter().flat_map(|stmt| &stmt.results);
        let mut deaths: FxHashMap<usize, Vec<Value>> = FxHashMap::default();
        for (value, position) in ir::last_uses(&block.stmts, &block.results, defined.chain(owned).copied()) {
            self.block.last_use.insert(value, position);
            if self.is_array(value) {
                deaths.entry(position).or_default().push(value);
            }
        }
        for (position, stmt) in block.stmts.iter().enumerate() {
            self.block.position = position;
            let dying = deaths.remove(&position).unwrap_or_default();
            let dying_operands: Vec<Value> =
                dying.iter().copied().filter(|value| !stmt.results.contains(value)).collect();
            self.lower_statement(stmt, &dying_operands);
            self.release(&dying);
            let references = self.references(&stmt.results);
            if let Some(innermost) = self.loops.last_mut() {
                innermost.locals.extend(references);
            }
        }
        self.block.position = block.stmts.len();
    }

    /// Lowers into a list of steps of its own. What the host defines or learns there is forgotten afterwards.
    pub(super) fn nested(&mut self, lower: impl FnOnce(&mut Self)) -> Vec<Step> {
        debug_assert!(self.block.run.is_empty(), "a run must not be launched on only some paths");
        let outer = std::mem::take(&mut self.block);
        let checkpoint = self.bindings.checkpoint();
        let may_have_failed = self.may_have_failed;
        lower(self);
        self.may_have_failed |= may_have_failed;
        self.bindings.roll_back(checkpoint);
        std::mem::replace(&mut self.block, outer).steps
    }

    /// Lowers a block, gives its results to `variables`, and drops the block's own references to them.
    pub(super) fn lower_block_into(&mut self, variables: &[Location], block: &'a Block, owned: &[Value]) {
        self.lower_block(block, owned);
        self.assign(variables, &block.results);
        let defined: FxHashSet<Value> = block.stmts.iter().flat_map(|stmt| &stmt.results).copied().collect();
        let own_results = block.results.iter().filter(|value| defined.contains(value));
        self.release(&own_results.chain(owned).copied().collect::<Vec<_>>());
    }
}
