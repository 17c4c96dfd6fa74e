//! The cost of computing something again, for the passes that weigh that against storing it.

use super::edit::Constants;
use crate::analysis::{Cost, Meter};
use crate::ir::{Op, Sink, Stmt};

/// A longer loop is work of another order, even if its length is constant.
const MAX_CONSTANT_TRIPS: u64 = 32;

/// The time of running these statements again, unless it depends on sizes or on data.
pub(super) fn constant_cost(stmts: &[Stmt], constants: &Constants) -> Option<u64> {
    ConstantCost { constants }.measure(stmts)
}

struct ConstantCost<'a> {
    constants: &'a Constants,
}

impl Meter for ConstantCost<'_> {
    type Amount = Option<u64>;

    fn sum(mut parts: impl Iterator<Item = Option<u64>>) -> Option<u64> {
        parts.try_fold(0u64, |sum, part| Some(sum.saturating_add(part?)))
    }

    fn statement(&mut self, stmt: &Stmt, own: Cost, inside: Option<u64>) -> Option<u64> {
        match &stmt.op {
            Op::Call { .. } | Op::Loop { range: None, .. } => None,
            Op::Parallel(parallel) if !matches!(parallel.sink, Sink::Map | Sink::Reduce(_) | Sink::Scan(_)) => None,
            Op::If { .. } | Op::Loop { .. } | Op::Parallel(_) => match self.constants.count(stmt.op.ranges())? {
                trips @ ..=MAX_CONSTANT_TRIPS => Some(inside?.saturating_mul(trips)),
                _ => None,
            },
            _ => Some(own.recompute.into()),
        }
    }
}
