//! Dissolves views into their readers.
//!
//! Each load of a view becomes the view's own load, as if the view were a map that fuses. Unlike fusion, this does not
//! ask how often an element is read. A view that is also needed whole stays behind as an ordinary map.

use rustc_hash::{FxHashMap, FxHashSet};

use super::choices::read_through_choices;
use super::outline::Outline;
use super::simplify::Requests;
use crate::ir::{Block, Function, Op, Type, Value, View, ViewUses};

/// A view is stored if one read of it would take more statements. Views of views can double that at each level.
const MAX_STATEMENTS_PER_READ: usize = 4096;

/// What the simplifier must do to leave no view, if there is any.
pub(super) fn plan_dissolving(function: &mut Function) -> Option<Requests> {
    if !function.body.any(&Op::is_view) {
        return None;
    }
    read_through_choices(function);
    let uses = ViewUses::of(function, true);
    share_memory(&mut function.body, true, &function.types, &uses);
    // The sizes of nested arrays have yet to be found.
    let mut requests = Requests { ignore_context: true, ..Requests::default() };
    let mut statements_per_read: FxHashMap<Value, usize> = FxHashMap::default();
    for node in Outline::of(&function.body, function.types.len()).nodes.iter().filter(|node| node.stmt.op.is_view()) {
        let view = node.stmt.results[0];
        let mut statements = 0;
        node.stmt.walk(&mut |stmt| {
            let source = if let Op::Load(access) = &stmt.op { statements_per_read.get(&access.array) } else { None };
            statements += source.unwrap_or(&1);
        });
        // A view in a body may be ragged, and then there is no memory for it.
        if statements > MAX_STATEMENTS_PER_READ || (uses.outliving.contains(&view) && !node.is_nested) {
            continue;
        }
        statements_per_read.insert(view, statements);
        requests.fused.insert(view);
        if !is_needed_whole(view, &uses) {
            requests.removed.insert(view, Vec::new());
        }
    }
    Some(requests)
}

fn is_needed_whole(view: Value, uses: &ViewUses) -> bool {
    uses.stored.contains(&view) || uses.chosen.contains(&view)
}

/// Lets a reshaped view that is needed whole be its source's memory under another shape.
///
/// Nothing may run once the check of the new sizes has failed, so the host must be the one that runs the block. That
/// is certain at the top of an entry, and in a block that launches the operation which makes the source.
fn share_memory(block: &mut Block, is_top: bool, types: &[Type], uses: &ViewUses) {
    let (mut views, mut launched) = (FxHashSet::default(), FxHashSet::default());
    for stmt in &mut block.stmts {
        let Op::Parallel(map) = &stmt.op else {
            stmt.op.blocks_mut().for_each(|inner| share_memory(inner, false, types, uses));
            continue;
        };
        if map.view == Some(View::Reshape)
            && is_needed_whole(stmt.results[0], uses)
            && let Some(array) = map.body.free_values().into_iter().find(|value| types[value.index()].is_array())
            && (launched.contains(&array) || (is_top && !views.contains(&array)))
        {
            stmt.op = Op::Reshape { array, dims: map.ranges.iter().map(|range| range.end).collect() };
        }
        if stmt.op.is_view() { &mut views } else { &mut launched }.extend(stmt.results.iter().copied());
    }
}
