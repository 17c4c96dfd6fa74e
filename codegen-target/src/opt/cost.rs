//! Rough costs of work, in additions.

use super::edit::Constants;
use crate::ir::{Block, Op, Prim, Sink};

/// Longer constant loops count as work of another order.
const MAX_CONSTANT_TURNS: u64 = 32;

pub(super) fn prim_cost(prim: Prim) -> u64 {
    match prim {
        _ if prim.is_approximate() => 10,
        Prim::Div | Prim::Rem | Prim::Sqrt => 4,
        _ => 1,
    }
}

/// The cost of an operation, unless it depends on sizes or data.
pub(super) fn op_cost(op: &Op, constants: &Constants) -> Option<u64> {
    let turns = match op {
        Op::Const(_) | Op::Dim { .. } | Op::Reshape { .. } => return Some(0),
        Op::Prim(prim, _) => return Some(prim_cost(*prim)),
        Op::Check { .. } | Op::Exit { .. } => return Some(1),
        Op::Load(_) | Op::Update(..) => return Some(3),
        Op::Literal { elements, .. } => return Some(elements.len() as u64),
        Op::Sample { coordinates, .. } => return Some(6 << coordinates.len()),
        Op::Call { .. } => return None,
        Op::If { .. } => 1,
        Op::Loop { range, .. } => constants.count(&[(*range)?])?,
        Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Reduce(_) | Sink::Scan(_)) => {
            constants.count(&parallel.ranges)?
        }
        Op::Parallel(_) => return None,
    };
    let once = op.blocks().try_fold(0u64, |total, block| Some(total.saturating_add(block_cost(block, constants)?)))?;
    (turns <= MAX_CONSTANT_TURNS).then(|| once.saturating_mul(turns))
}

pub(super) fn block_cost(block: &Block, constants: &Constants) -> Option<u64> {
    block.stmts.iter().try_fold(0u64, |total, stmt| Some(total.saturating_add(op_cost(&stmt.op, constants)?)))
}
