//! Tells which checks remain.

use super::edit::Constants;
use crate::ir::Note;
use crate::ir::{Failure, Function, Op, Prim};

pub(super) fn note_checks(function: &Function, notes: &mut Vec<Note>) {
    let constants = Constants::of(function);
    function.body.walk(&mut |stmt| {
        let mut note =
            |what: String| notes.push(Note { origin: stmt.origin.clone(), text: format!("a check remains: {what}") });
        let bounds = |array: &str, axis: usize| format!("the index may be out of bounds for axis {axis} of `{array}`");
        match &stmt.op {
            Op::Load(access) | Op::Update(access, _) => {
                let axes = (0..access.indices.len()).filter(|axis| access.checked >> axis & 1 == 1);
                axes.for_each(|axis| note(bounds(&access.name, axis)));
            }
            Op::Check { failure, .. } => note(match failure {
                Failure::Bounds { array, axis, .. } => bounds(array, *axis),
                Failure::Sizes { places: [a, b], .. } => format!("{a} must equal {b}"),
                Failure::Assertion(message) => format!("the assertion {message:?}"),
            }),
            Op::Prim(Prim::Div | Prim::Rem, args)
                if function.type_of(args[1]).scalar.is_integer() && constants.integer(args[1]).unwrap_or(0) == 0 =>
            {
                note("the divisor may be zero".into());
            }
            _ => {}
        }
    });
}
