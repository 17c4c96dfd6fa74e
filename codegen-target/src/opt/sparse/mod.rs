//! Combines a `hist` of few updates into a large array at the cost of the updates.
//!
//! ```text
//! let m = hist(n, min) u in 0..count { (at[u], v[u]) };
//! map i in 0..n { min(d[i], m[i]) }
//! ```
//!
//! The map gives back the element of `d` wherever no update has gone (`untouched`). So it need only run at the updates'
//! indices, as a scatter into `d`, with the total of each index found among the updates alone (`rewrite`). Where the
//! sizes are known only at the call, the host chooses between that and the operations as they are written.

mod rewrite;
mod untouched;

use rustc_hash::FxHashMap;

use self::rewrite::{Pair, Totals};
use super::edit::{Constants, Writer, edit_body};
use super::fuse::describe;
use super::simplify::Shape;
use crate::ir::{Block, Function, Note, Op, Prim, Sink, Stmt, Value};

/// Up to this many updates, comparing each with all takes less time than a few more launches.
const MOST_COMPARED_UPDATES: u64 = 256;
/// Clearing, filling and combining this many bins costs about as much as one update does. A guess.
const BINS_PER_UPDATE: i64 = 16;
/// The same for the further launches. A guess.
const LEAST_BINS: i64 = 1 << 16;

pub(super) fn scatter_few_updates(
    function: &mut Function,
    shapes: &FxHashMap<Value, Shape>,
    notes: &mut Vec<Note>,
) -> bool {
    if !function.body.any(&is_hist) {
        return false;
    }
    let mut uses: FxHashMap<Value, usize> = function.body.results.iter().map(|&result| (result, 1)).collect();
    for stmt in &function.body.stmts {
        stmt.for_each_use(&mut |value| *uses.entry(value).or_default() += 1);
    }
    let constants = Constants::of(function);
    let notes_before = notes.len();
    edit_body(function, |function, body| Finder { function, shapes, constants, uses, notes }.block(body));
    notes.len() > notes_before
}

fn is_hist(op: &Op) -> bool {
    op.as_parallel().is_some_and(|parallel| matches!(parallel.sink, Sink::Hist { .. }))
}

struct Finder<'a> {
    function: &'a mut Function,
    shapes: &'a FxHashMap<Value, Shape>,
    constants: Constants,
    /// How often each value is used.
    uses: FxHashMap<Value, usize>,
    notes: &'a mut Vec<Note>,
}

impl Finder<'_> {
    fn block(&mut self, block: &mut Block) {
        // The position of a hist that only scalar work has followed, and that can so move down to the next operation.
        let mut latest_hist = None;
        for mut stmt in std::mem::take(&mut block.stmts) {
            if stmt.op.as_parallel().is_none() {
                stmt.op.blocks_mut().for_each(|inner| self.block(inner));
            }
            if let Some(position) = latest_hist
                && let Some((bases, totals)) = self.plan(&block.stmts[position], &stmt)
            {
                let hist = block.stmts.remove(position);
                self.replace(Pair { hist: &hist, map: &stmt, bases }, totals, &mut block.stmts);
                latest_hist = None;
                continue;
            }
            if !matches!(stmt.op, Op::Prim(..) | Op::Reshape { .. } | Op::Dim { .. }) {
                latest_hist = is_hist(&stmt.op).then_some(block.stmts.len());
            }
            block.stmts.push(stmt);
        }
    }

    /// The old array of each of the map's results, and how to find the totals, if the two are such a pair.
    fn plan(&self, hist_stmt: &Stmt, map_stmt: &Stmt) -> Option<(Vec<Value>, Totals)> {
        let (hist, map) = (hist_stmt.op.as_parallel()?, map_stmt.op.as_parallel()?);
        let (Sink::Hist { bins, combiner }, Sink::Map, [range]) = (&hist.sink, &map.sink, &map.ranges[..]) else {
            return None;
        };
        // A `scatter` with an operator has made this choice already.
        let is_chosen = hist_stmt.label == map_stmt.label.derived("totals");
        let are_few_bins = self.constants.integer(*bins).is_some_and(|bins| bins < LEAST_BINS.into());
        if range.end != *bins || is_chosen || are_few_bins || !self.is_only_reader(map_stmt, &hist_stmt.results) {
            return None;
        }
        let bases = untouched::bases(&map.body, &hist_stmt.results, combiner, &self.constants, self.function)?;
        let outside = map.body.free_values();
        let is_fit = |(member, base): (usize, &Value)| {
            let has_map_shape = self.shapes.get(base).is_some_and(|shape| shape[..] == [Some(*bins)]);
            has_map_shape && outside.contains(base) && !bases[..member].contains(base)
        };
        if !bases.iter().enumerate().all(is_fit) {
            return None;
        }
        if self.constants.count(&hist.ranges).is_some_and(|count| count <= MOST_COMPARED_UPDATES) {
            return Some((bases, Totals::ByComparing));
        }
        let holds_marks = |base: &Value| {
            self.function.type_of(*base).scalar.bytes() >= 4 && map.body.reads_only_own_elements(|array| array == base)
        };
        let member = bases.iter().position(holds_marks)?;
        Some((bases, Totals::ByMarking { member }))
    }

    /// Whether a map has all the uses of some arrays, and each is a load of its own element.
    fn is_only_reader(&self, map: &Stmt, arrays: &[Value]) -> bool {
        let mut own_uses = 0;
        map.for_each_use(&mut |value| own_uses += usize::from(arrays.contains(&value)));
        let all_uses: usize = arrays.iter().filter_map(|array| self.uses.get(array)).sum();
        let is_elementwise = map.op.blocks().all(|body| body.reads_only_own_elements(|array| arrays.contains(array)));
        own_uses > 0 && own_uses == all_uses && is_elementwise
    }

    fn replace(&mut self, pair: Pair<'_>, totals: Totals, stmts: &mut Vec<Stmt>) {
        let Pair { hist, map, .. } = pair;
        let [reader, bins] = [map, hist].map(|stmt| describe(stmt, self.function));
        let when = if totals == Totals::ByComparing { "" } else { " if they are few" };
        let text = format!("{reader} changes only the elements that {bins} updates, and is a scatter of those{when}");
        self.notes.push(Note { origin: map.origin.clone(), text });
        let writer = &mut Writer::new(self.function, stmts, &map.origin);
        if totals == Totals::ByComparing {
            pair.emit_scatter(writer, totals, map.label.clone(), map.results.clone());
            return;
        }

        let condition = are_few(writer, hist.op.ranges()[0].end, map.op.ranges()[0].end);
        let [sparse, dense] = [(); 2].map(|()| writer.values_like(&map.results));
        let mut then = Block { results: sparse.clone(), ..Block::default() };
        let sparse_writer = &mut Writer::new(writer.function, &mut then.stmts, writer.origin);
        pair.emit_scatter(sparse_writer, totals, map.label.derived("store"), sparse);
        let as_written = vec![hist.clone(), Stmt { results: dense.clone(), ..map.clone() }];
        let otherwise = Block { params: Vec::new(), stmts: as_written, results: dense };
        writer.define(map.results.clone(), Op::If { condition, then, otherwise });
    }
}

/// Whether so many updates are few for so many bins. Their numbers then fit an `i32`.
fn are_few(writer: &mut Writer, updates: Value, bins: Value) -> Value {
    let [least_bins, per_update, most] = [LEAST_BINS, BINS_PER_UPDATE, i32::MAX.into()].map(|it| writer.constant(it));
    let further_bins = writer.prim(Prim::Sub, &[bins, least_bins]);
    let limit = writer.prim(Prim::Div, &[further_bins, per_update]);
    let limit = writer.prim(Prim::Min, &[limit, most]);
    writer.prim(Prim::Lt, &[updates, limit])
}
