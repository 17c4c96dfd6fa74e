//! Replacing values by others.

use rustc_hash::FxHashMap;

use super::{Block, Stmt, Value};

/// Values that stand for others.
pub(crate) type Renaming = FxHashMap<Value, Value>;

/// Visits every value in a statement, defined or used, at any depth. The flag tells a definition.
pub(crate) fn for_each_value(stmt: &mut Stmt, visit: &mut impl FnMut(&mut Value, bool)) {
    stmt.op.for_each_operand_mut(|value| visit(value, false));
    for block in stmt.op.blocks_mut() {
        for_each_value_in(block, visit);
    }
    for value in &mut stmt.results {
        visit(value, true);
    }
}

pub(crate) fn for_each_value_in(block: &mut Block, visit: &mut impl FnMut(&mut Value, bool)) {
    for value in &mut block.params {
        visit(value, true);
    }
    for stmt in &mut block.stmts {
        for_each_value(stmt, visit);
    }
    for value in &mut block.results {
        visit(value, false);
    }
}

/// Changes the uses of values.
pub(crate) fn rename(block: &mut Block, renaming: &Renaming) {
    for_each_value_in(block, &mut |value, is_defined| {
        if !is_defined {
            *value = *renaming.get(value).unwrap_or(value);
        }
    });
}
