//! Tells the user which checks the prover could not remove.

use super::edit::Constants;
use crate::ir::{Failure, Function, Note, Op};

pub(super) fn note_checks(function: &Function, notes: &mut Vec<Note>) {
    let constants = Constants::of(function);
    function.body.walk(&mut |stmt| {
        let mut note =
            |what: String| notes.push(Note { origin: stmt.origin.clone(), text: format!("a check remains: {what}") });
        let bounds = |array: &str, axis: usize| format!("the index may be out of bounds for axis {axis} of `{array}`");
        match &stmt.op {
            Op::Load(access) | Op::Update(access, _) => {
                for axis in (0..access.indices.len()).filter(|&axis| access.is_checked(axis)) {
                    note(bounds(&access.name, axis));
                }
            }
            Op::Check { failure, .. } => note(match failure {
                Failure::Bounds { array, axis, .. } => bounds(array, *axis),
                Failure::Sizes { places: [a, b], .. } => format!("{a} must equal {b}"),
                Failure::Assertion(message) => format!("the assertion {message:?}"),
            }),
            op if constants.may_divide_by_zero(op, function) => note("the divisor may be zero".into()),
            _ => {}
        }
    });
}
