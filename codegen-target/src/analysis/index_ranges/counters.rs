//! Bounds for the counters of a loop that follow from how they step.
//!
//! ```text
//! var span = 1;  while span < n { …; span *= 2; }        |span| <= 2 (1 + |n|) + 2
//! var gap = n / 2;  while gap > 0 { …; gap /= 2; }       |gap| <= |n / 2|
//! ```
//!
//! With no bound such a counter, and every index that is computed from it, would be held in 64 bits.

use super::polynomial::Polynomial;
use crate::analysis::Facts;
use crate::analysis::interval::Bound;
use crate::ir::{Op, Prim, Stmt, Value};

/// A larger step or factor would soon fail the guard on the bound.
const MAX_STEP: i64 = 64;

/// A bound on the magnitude of one member of a loop's state, given those of the values before the loop.
pub(super) fn counter_magnitude(
    stmt: &Stmt,
    member: usize,
    facts: &Facts<'_>,
    magnitude_of: impl Fn(Value) -> Option<Polynomial>,
) -> Option<Polynomial> {
    let Op::Loop { init, body, .. } = &stmt.op else { return None };
    let (counter, next) = (stmt.op.loop_state()[member], body.results[member]);
    // A lane that has left a loop may go on stepping, unless all leave together.
    if !facts.is_uniform(counter) || !body.exits().all(|(_, last)| last[member] == counter) {
        return None;
    }
    let Op::Prim(prim, args) = &facts.definitions.get(&next)?.op else { return None };
    let step = match args[..] {
        [left, right] if left == counter => facts.constant(right)?,
        [left, right] if right == counter && prim.commutes() => facts.constant(left)?,
        _ => return None,
    };
    let first = magnitude_of(init[member])?;
    let factor = match (prim, step) {
        (Prim::Div, 1..) | (Prim::Shr, _) => return Some(first),
        (Prim::Add, 0..=MAX_STEP) => 1,
        // A negative counter would grow away from its limit.
        _ if facts.constant(init[member])? < 0 => return None,
        (Prim::Mul, 1..=MAX_STEP) => step,
        (Prim::Shl, 0..) if step <= MAX_STEP.ilog2().into() => 1 << step,
        _ => return None,
    };
    // The loop goes on only while the counter is at most this.
    let limit = body.exits().find_map(|(when, _)| match &facts.definitions.get(&when)?.op {
        Op::Prim(Prim::Le | Prim::Lt, args) if args[1] == counter => magnitude_of(args[0]),
        _ => None,
    })?;
    Some(first.add(&limit).mul(&Polynomial::from_number(factor.into())).add(&Polynomial::from_number(step.into())))
}
