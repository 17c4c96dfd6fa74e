//! Checks that a kernel keeps the rules of the IR.
//!
//! With debug assertions, the kernel is verified after lowering and after each pass. A mistake is then named where it
//! is made, and does not show as a driver's error or as a hang on one kind of device.
//!
//! - [`scopes`]: whatever is used has been declared, once, in a block around the use.
//! - [`types`]: each operation has operands of the types that it takes.
//! - [`uniformity`]: a whole group reaches each barrier, and a whole warp each shuffle.
//! - [`legality`]: after the passes, nothing is left that OpenCL C cannot spell.

mod legality;
mod scopes;
#[cfg(test)]
mod tests;
mod types;
mod uniformity;

pub(super) use legality::verify_legal;
pub(super) use uniformity::verify_uniform;

use super::KernelIr;

/// Nothing, or the rule that is broken.
pub(super) type Verdict = Result<(), String>;

/// Checks scopes and types, which every pass must keep right.
pub(super) fn verify(ir: &KernelIr) -> Verdict {
    scopes::verify(ir)?;
    types::verify(ir)
}

fn require(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(rule.into()) }
}
