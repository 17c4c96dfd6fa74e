//! Leaves out the stores of a region that put back what is there, as in the other half of a triangle's box.
//!
//! ```text
//! scatter(region of a) i, j { (true, i, j, if j <= i { new } else { a[i, j] }) }
//!     becomes    scatter(region of a) i, j { (j <= i, i, j, if j <= i { new } else { 0 }) }
//! ```
//!
//! The condition must follow from the indices, so that whole vectors agree on it.

use super::overlap::{Definitions, Overlap};
use super::push;
use crate::ScalarType::Bool;
use crate::ir::{Block, Function, Op, Origin, Parallel, backward_slice};
use crate::{Prim, Scalar};

pub(super) fn skip_stores(scatter: &mut Parallel, origin: &Origin, function: &mut Function, definitions: &Definitions) {
    let [value] = scatter.body.results[scatter.sink.key_count()..] else { return };
    if !scatter.sink.is_region() || scatter.ranges.iter().all(|range| definitions.is_single(range)) {
        return;
    }
    let mut own_loads = Vec::new();
    definitions.for_each_overlap(scatter, &mut |stmt, overlap| {
        let is_unchecked = matches!(&stmt.op, Op::Load(access) if access.checked == 0);
        own_loads.extend(stmt.results.iter().filter(|_| overlap == Overlap::OwnPlace && is_unchecked));
    });
    let keeps = |side: &Block| own_loads.contains(&side.results[0]) && side.stmts.len() <= 1;

    let Block { stmts, results, .. } = &mut scatter.body;
    // Nothing else may use the value, which changes where it is not stored.
    let Some((last, earlier)) = stmts.split_last_mut().filter(|(last, _)| last.results == [value]) else { return };
    let Op::If { condition, then, otherwise } = &mut last.op else { return };
    let condition = *condition;
    let is_by_index = backward_slice(earlier, [condition]).iter().all(|stmt| matches!(stmt.op, Op::Prim(..)));
    let is_negated = keeps(then);
    let kept = if is_negated { then } else { otherwise };
    if !is_by_index || !keeps(kept) || results[..results.len() - 1].contains(&value) {
        return;
    }
    let scalar = function.type_of(value).scalar;
    kept.stmts.retain(|stmt| stmt.results != kept.results);
    kept.results[0] = push(&mut kept.stmts, function, scalar, Op::Const(Scalar::from_bits(scalar, 0)), origin);
    let changes =
        if is_negated { push(stmts, function, Bool, Op::Prim(Prim::Not, vec![condition]), origin) } else { condition };
    results[0] = push(stmts, function, Bool, Op::Prim(Prim::And, vec![results[0], changes]), origin);
}
