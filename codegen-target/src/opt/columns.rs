//! Stores the scans of columns as columns.
//!
//! The axis of a scan inside a `map` comes last, so one that runs down the columns of an array gives them transposed.
//! Where its readers turn that back, both transpositions can go:
//!
//! ```text
//! let t = map x { scan(+) y { a[y, x] } };    becomes    let s = scan(+) y, x along y { a[y, x] };
//! map y, x { f(t[x, y]) }                                map y, x { f(s[y, x]) }
//! ```
//!
//! The old array stays as a view of the new one, which the simplifier dissolves. So a bounds check still names the axis
//! that the program does.

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Constants, Writer, edit_body};
use super::merge::merge_last;
use super::outline::Outline;
use super::simplify::Requests;
use crate::ir::{Access, Block, Function, Op, Parallel, Range, ScalarType, Sink, Stmt, Value};

/// An index is followed through this many operations, which is enough for a clamped offset.
const MAX_INDEX_DEPTH: u32 = 5;

/// Rewrites each such scan, and gives what the simplifier must then do, if there was any.
pub(super) fn store_scans_as_columns(function: &mut Function) -> Option<Requests> {
    let chosen = choose_scans(function);
    if chosen.is_empty() {
        return None;
    }
    let constants = Constants::of(function);
    let mut rewriter = Rewriter { chosen, constants, requests: Requests::default() };
    edit_body(function, |function, body| rewriter.block(function, body));
    (!rewriter.requests.fused.is_empty()).then_some(rewriter.requests)
}

fn is_scan(parallel: &Parallel) -> bool {
    matches!(parallel.sink, Sink::Scan(_))
}

/// The scan over one range that ends the body of a `map`, if there is one.
fn final_scan(map: &Parallel) -> Option<&Parallel> {
    let scan = map.body.stmts.last()?.op.as_parallel()?;
    (map.sink == Sink::Map && !map.ranges.is_empty() && is_scan(scan) && !scan.scans_lines()).then_some(scan)
}

/// The first result of each `map` of scans that is better stored with its last two axes swapped.
fn choose_scans(function: &Function) -> FxHashSet<Value> {
    let mut chosen = FxHashSet::default();
    if !function.body.any(&|op| op.as_parallel().and_then(final_scan).is_some()) {
        return chosen;
    }
    let outline = Outline::of(&function.body, function.types.len());
    let mut needed_whole: FxHashSet<Value> = function.body.results.iter().copied().collect();
    // For each array, how many more of its loads step along its last axis but one than along its last.
    let mut gains: FxHashMap<Value, i64> = FxHashMap::default();
    for (node, stmt) in outline.nodes.iter().map(|node| node.stmt).enumerate() {
        stmt.op.for_each_stored(|value| _ = needed_whole.insert(value));
        match &stmt.op {
            Op::Call { args, .. } => needed_whole.extend(args),
            Op::Load(Access { array, indices, .. }) if let [.., row, column] = indices[..] => {
                let Some(&fastest) = outline.ancestors(node).find_map(|outer| outline.op(outer).indices().last())
                else {
                    continue;
                };
                let steps_along = |index| i64::from(moves_with(&outline, index, fastest, MAX_INDEX_DEPTH));
                *gains.entry(*array).or_default() += steps_along(row) - steps_along(column);
            }
            _ => {}
        }
    }
    for stmt in outline.nodes.iter().filter(|node| !node.is_nested).map(|node| node.stmt) {
        if let Some(map) = stmt.op.as_parallel()
            && final_scan(map).is_some_and(|scan| runs_down_columns(&outline, map, scan))
            && !stmt.results.iter().any(|array| needed_whole.contains(array))
            && stmt.results.iter().filter_map(|array| gains.get(array)).sum::<i64>() > 0
        {
            chosen.insert(stmt.results[0]);
        }
    }
    chosen
}

/// Whether no load of the scan goes along a row.
fn runs_down_columns(outline: &Outline<'_>, map: &Parallel, scan: &Parallel) -> bool {
    let column = map.body.params[map.ranges.len() - 1];
    let goes_along_row = |op: &Op| {
        let Op::Load(Access { indices, .. }) = op else { return false };
        let Some((&last, others)) = indices.split_last() else { return false };
        moves_with(outline, last, scan.body.params[0], MAX_INDEX_DEPTH)
            && others.iter().any(|&other| moves_with(outline, other, column, MAX_INDEX_DEPTH))
    };
    !scan.body.any(&goes_along_row)
}

/// Whether a few primitives make `value` of `index`.
fn moves_with(outline: &Outline<'_>, value: Value, index: Value, depth: u32) -> bool {
    match outline.defining_node(value).map(|node| outline.op(node)) {
        Some(Op::Prim(_, args)) if depth > 0 => args.iter().any(|&arg| moves_with(outline, arg, index, depth - 1)),
        _ => value == index,
    }
}

fn with_last_two_swapped<T: Clone>(items: &[T]) -> Vec<T> {
    let mut swapped = items.to_vec();
    swapped.swap(items.len() - 2, items.len() - 1);
    swapped
}

struct Rewriter {
    chosen: FxHashSet<Value>,
    constants: Constants,
    requests: Requests,
}

impl Rewriter {
    fn block(&mut self, function: &mut Function, block: &mut Block) {
        // For each array that has become a view, the position of its scan and the array that this now gives.
        let mut stored: FxHashMap<Value, (usize, Value)> = FxHashMap::default();
        for mut stmt in std::mem::take(&mut block.stmts) {
            let Op::Parallel(parallel) = &mut stmt.op else {
                stmt.op.blocks_mut().for_each(|inner| self.block(function, inner));
                block.stmts.push(stmt);
                continue;
            };
            if let Some(&(position, array)) = transposed_array(parallel).and_then(|view| stored.get(&view))
                && let Op::Parallel(scan) = &mut block.stmts[position].op
                && scan.ranges == parallel.ranges
            {
                // A copy that turns the view back is the array itself.
                scan.fused.push(stmt.label.clone());
                scan.fused.append(&mut parallel.fused);
                stmt.op = Op::Reshape { array, dims: scan.ranges.iter().map(|range| range.end).collect() };
            } else if stmt.results.first().is_some_and(|array| self.chosen.contains(array))
                && merge_last(parallel, &self.constants, is_scan)
            {
                let view_ranges = parallel.ranges.clone();
                parallel.ranges = with_last_two_swapped(&parallel.ranges);
                parallel.body.params = with_last_two_swapped(&parallel.body.params);
                parallel.along -= 1;
                let view = self.leave_view(function, &mut stmt, view_ranges);
                let arrays = stmt.results.iter().map(|&array| (block.stmts.len(), array));
                stored.extend(view.results.iter().copied().zip(arrays));
                block.stmts.push(std::mem::replace(&mut stmt, view));
            }
            block.stmts.push(stmt);
        }
    }

    /// Gives a scan new results, and makes the `map` that defines its old ones as their transposes.
    fn leave_view(&mut self, function: &mut Function, scan: &mut Stmt, ranges: Vec<Range>) -> Stmt {
        let views = scan.results.clone();
        let params: Vec<Value> = ranges.iter().map(|_| function.new_value(ScalarType::I64)).collect();
        let mut body = Block { params, ..Block::default() };
        for array in &mut scan.results {
            let view = *array;
            let of = function.type_of(view);
            *array = function.new_value_like(view);
            let name = function.names.get(&view).cloned().unwrap_or_default();
            let load = Access { array: *array, indices: with_last_two_swapped(&body.params), checked: 0, name };
            body.results.push(Writer::new(function, &mut body.stmts, &scan.origin).op(of.scalar, Op::Load(load)));
            self.requests.fused.insert(view);
            self.requests.removed.insert(view, Vec::new());
        }
        Stmt::new(views, Op::Parallel(Box::new(Parallel::new(ranges, body, Sink::Map))), &scan.origin)
    }
}

/// The array whose last two axes an operation swaps, if it does nothing else.
fn transposed_array(map: &Parallel) -> Option<Value> {
    let [Stmt { results, op: Op::Load(load), .. }] = &map.body.stmts[..] else { return None };
    let is_copy = map.sink == Sink::Map && map.body.results == *results && map.ranges.len() >= 2 && load.checked == 0;
    (is_copy && load.indices == with_last_two_swapped(&map.body.params)).then_some(load.array)
}
