//! Recognizes a map that computes all the elements along a short axis together.
//!
//! ```text
//! map q in 0..3, y in 0..h, x in 0..w { …; [a, b, c][q] }
//! ```
//!
//! The index `q` does nothing but *pick* from a literal at the end. That is an ordinary map, and is right whatever a
//! pass does to it. But its kernel has no axis for `q`, and runs the body once to store all three elements.

use super::{Op, Parallel, Sink, Stmt, Value};

/// The parts of such a map.
pub(crate) struct Picks<'a> {
    /// The position of the short range.
    pub axis: usize,
    /// The statements before the picks, none of which uses its index.
    pub shared: &'a [Stmt],
    /// The literal that each result is picked from. All have this length.
    pub literals: Vec<Value>,
    pub len: usize,
}

impl Parallel {
    pub fn picks(&self) -> Option<Picks<'_>> {
        let body = &self.body;
        let (shared, picks) = body.stmts.split_at_checked(body.stmts.len().checked_sub(body.results.len())?)?;
        let Op::Load(first) = &picks.first()?.op else { return None };
        let axis = body.params.iter().position(|&index| first.indices == [index])?;
        if self.sink != Sink::Map || self.ranges.len() < 2 {
            return None;
        }
        let literal_len = |array: Value| match &shared.iter().rfind(|stmt| stmt.results == [array])?.op {
            Op::Literal { elements, .. } => Some(elements.len()),
            _ => None,
        };
        let len = literal_len(first.array)?;
        let mut literals = Vec::new();
        for (pick, &result) in picks.iter().zip(&body.results) {
            let Op::Load(access) = &pick.op else { return None };
            let is_pick = pick.results == [result] && access.indices == first.indices && access.checked == 0;
            if !is_pick || literal_len(access.array) != Some(len) {
                return None;
            }
            literals.push(access.array);
        }
        let mut is_used_earlier = false;
        for stmt in shared {
            stmt.for_each_use(&mut |value| is_used_earlier |= value == body.params[axis]);
        }
        (!is_used_earlier).then_some(Picks { axis, shared, literals, len })
    }
}
