//! Finds the loops that run the same way for every element around them, and the counters that they keep.
//!
//! ```text
//! var span = 1;
//! while span < n { row = map i in 0..n { … }; span *= 2; }      `span` follows from `n` alone, and so does the exit.
//! ```

use rustc_hash::FxHashSet;

use super::{Op, Stmt, Value};

/// One state may turn out to depend on another, and that on a third. A longer chain counts as not steered.
const MAX_ROUNDS: usize = 4;

impl Stmt {
    /// If a loop's range and exits follow from the `known` values by `plain` arithmetic: all of its values that do.
    ///
    /// Those are its index, some of its state and results, and some results of the statements directly in its body.
    pub fn steered_values(
        &self,
        is_known: impl Fn(Value) -> bool,
        is_plain: impl Fn(&Stmt) -> bool,
    ) -> Option<FxHashSet<Value>> {
        let Op::Loop { range, init, body } = &self.op else { return None };
        if !range.iter().all(|range| is_known(range.start) && is_known(range.end)) {
            return None;
        }
        let state = self.op.loop_state();
        let mut members: Vec<usize> = (0..init.len()).filter(|&member| is_known(init[member])).collect();
        for _ in 0..MAX_ROUNDS {
            let mut steered: FxHashSet<Value> = self.op.indices().iter().copied().collect();
            steered.extend(members.iter().map(|&member| state[member]));
            for stmt in &body.stmts {
                if let Op::Prim(_, args) = &stmt.op
                    && args.iter().all(|&arg| steered.contains(&arg) || is_known(arg))
                    && is_plain(stmt)
                {
                    steered.insert(stmt.results[0]);
                }
            }
            let follows = |value: Value| steered.contains(&value) || is_known(value);
            if !body.exits().all(|(when, _)| follows(when)) {
                return None;
            }
            let assumed = members.len();
            members
                .retain(|&member| follows(body.results[member]) && body.exits().all(|(_, last)| follows(last[member])));
            if members.len() == assumed {
                steered.extend(members.iter().map(|&member| self.results[member]));
                return Some(steered);
            }
        }
        None
    }
}
