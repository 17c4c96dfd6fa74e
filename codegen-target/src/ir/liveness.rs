//! Where values are needed last.

use rustc_hash::FxHashMap;

use super::{Stmt, Value};

/// For each of `values` that is not among `results`, the last of `stmts` that uses or defines it.
pub(crate) fn last_uses(stmts: &[Stmt], results: &[Value], values: impl Iterator<Item = Value>) -> Vec<(Value, usize)> {
    let mut last: FxHashMap<Value, usize> = values.map(|value| (value, 0)).collect();
    for result in results {
        last.remove(result);
    }
    for (position, stmt) in stmts.iter().enumerate() {
        let mut note = |value| {
            if let Some(last) = last.get_mut(&value) {
                *last = position;
            }
        };
        stmt.for_each_use(&mut note);
        for &result in &stmt.results {
            note(result);
        }
    }
    let mut last: Vec<_> = last.into_iter().collect();
    last.sort_unstable();
    last
}
