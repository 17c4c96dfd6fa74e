//! Two remedies for the way in which PoCL runs a group on a CPU.
//!
//! PoCL cuts a kernel at its barriers, and puts a loop over the work-items around each piece.

use super::Settings;
use crate::kernel::{KernelIr, Stmt};

/// The remedy for `Defect::SkippedBarriers`: adds a barrier after each loop or branch that has one inside, and at the
/// end of such a loop's body.
///
/// The whole group gets there, as it must get to the one inside. The paths that skip a barrier and those that pass it
/// then meet at a barrier, and the driver need not copy the code that follows for each of them. Nor can a loop's exit
/// merge with a branch that its work-items take apart, which the driver would then take to be the same for all of them.
pub(super) fn rejoin(ir: &mut KernelIr, _: &Settings) {
    rejoin_block(&mut ir.body);
}

/// Gives whether the block has a barrier, at any depth.
fn rejoin_block(block: &mut Vec<Stmt>) -> bool {
    let mut has_barrier = false;
    for mut stmt in std::mem::take(block) {
        let mut has_one_inside = false;
        let is_loop = matches!(stmt, Stmt::For { .. } | Stmt::Loop(_));
        for inner in stmt.blocks_mut() {
            has_one_inside |= rejoin_block(inner);
            if is_loop && has_one_inside && !matches!(inner.last(), Some(Stmt::Barrier)) {
                inner.push(Stmt::Barrier);
            }
        }
        has_barrier |= has_one_inside || matches!(stmt, Stmt::Barrier);
        block.push(stmt);
        if has_one_inside {
            block.push(Stmt::Barrier);
        }
    }
    has_barrier
}

/// The remedy for `Defect::RepeatedLoads`: starts the kernel with a loop that has barriers and two exits.
///
/// PoCL's usual method (`WorkitemLoops`) cannot handle such a loop, so it compiles the whole kernel with
/// continuation-based synchronization instead, which does not have the defect. The loop comes first so that no value
/// has to be saved across it.
pub(super) fn add_decoy_loop(ir: &mut KernelIr, _: &Settings) {
    ir.body.insert(0, Stmt::DecoyLoop);
    ir.properties.only_calls_body = false;
}
