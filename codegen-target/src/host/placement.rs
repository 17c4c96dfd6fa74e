//! Decides whether a branch or loop outside any body is steered by the host, or is scalar code for one work-item.

use super::Host;
use crate::analysis::Facts;
use crate::ir::{Op, Stmt, Value};

impl Host<'_> {
    /// Whether the host runs a branch or loop, instead of one work-item.
    pub(super) fn runs_on_host(&self, stmt: &Stmt) -> bool {
        let mut launches = false;
        let mut builds_arrays = false;
        let mut needs_device = false;
        stmt.walk(&mut |inner| match inner.op {
            Op::Parallel(_) => launches = true,
            Op::Update(..) | Op::Literal { .. } => builds_arrays = true,
            Op::Load(_) | Op::Sample { .. } | Op::Call { .. } | Op::Loop { .. } => needs_device = true,
            _ => {}
        });
        if launches {
            return true;
        }
        // The host passes an array on by reference, where a work-item would copy it.
        let gives_arrays = stmt.results.iter().any(|&result| self.is_array(result));
        if gives_arrays && (matches!(stmt.op, Op::If { .. }) || !builds_arrays) {
            return true;
        }
        let is_at_hand = |&value: &Value| self.is_array(value) || self.known(value).is_some();
        if !needs_device && !builds_arrays && stmt.inputs().iter().all(is_at_hand) {
            return true;
        }
        self.changes_sizes(stmt)
    }

    /// Whether an array of a branch or loop may take other sizes, which in a kernel none can.
    fn changes_sizes(&self, stmt: &Stmt) -> bool {
        let mut alternatives: Vec<(Value, Value)> = Vec::new();
        stmt.walk(&mut |inner| {
            let lists: Vec<&[Value]> = match &inner.op {
                Op::If { then, otherwise, .. } => vec![&then.results, &otherwise.results],
                Op::Loop { body, .. } => body.exits().map(|(_, state)| state).chain([&body.results[..]]).collect(),
                _ => return,
            };
            for list in lists {
                let pairs = inner.results.iter().copied().zip(list.iter().copied());
                alternatives.extend(pairs.filter(|&(result, _)| self.is_array(result)));
            }
        });
        if alternatives.is_empty() {
            return false;
        }
        let shapes = Facts::of_spec(&self.single_item_spec(stmt)).shapes;
        alternatives
            .iter()
            .any(|(result, value)| !shapes.contains_key(result) || shapes.get(result) != shapes.get(value))
    }
}
