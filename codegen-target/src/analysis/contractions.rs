//! Finds the reductions that a tile of elements does better than each element alone, as a matrix product's.
//!
//! A constant length makes a reduction look like straight code, which may be unrolled, or fused into any reader. A
//! contraction must be left as it would be with a length from the call: a loop in a map of its own. `reuse` later finds
//! its loads for a kernel, by their strides. This is the same question for the passes that come before those are known.

use rustc_hash::FxHashMap;

use crate::ir::{LoopId, Op, Range, Stmt, Value};

/// A shorter range has too few steps for a tile's loads to be shared.
const LEAST_TRIPS: u64 = 8;

/// The indices that a value depends on, as bits.
const ROW: u8 = 1;
const COLUMN: u8 = 2;
const STEP: u8 = 4;

/// The reductions directly in a body that have a load which only its rows differ in, and one which only its columns do.
/// Those are the last two of `indices`. `trips` gives the length of a range, if that is constant.
pub(crate) fn contractions(indices: &[Value], body: &[Stmt], trips: impl Fn(Range) -> Option<u64>) -> Vec<LoopId> {
    let &[.., row, column] = indices else { return Vec::new() };
    let mut depends = FxHashMap::from_iter([(row, ROW), (column, COLUMN)]);
    let mut found = Vec::new();
    for stmt in body {
        if let (true, &[range]) = (stmt.op.is_reduce(), stmt.op.ranges())
            && trips(range).is_none_or(|trips| trips >= LEAST_TRIPS)
        {
            depends.insert(stmt.op.indices()[0], STEP);
            let mut loads = Vec::new();
            for inner in stmt.op.blocks().take(1).flat_map(|block| &block.stmts) {
                let on = note_dependence(inner, &mut depends);
                if let Op::Load(_) = inner.op {
                    loads.push(on);
                }
            }
            if loads.contains(&(ROW | STEP)) && loads.contains(&(COLUMN | STEP)) {
                found.extend(stmt.loop_id());
            }
        }
        note_dependence(stmt, &mut depends);
    }
    found
}

fn note_dependence(stmt: &Stmt, depends: &mut FxHashMap<Value, u8>) -> u8 {
    let mut on = 0;
    stmt.for_each_use(&mut |value| on |= depends.get(&value).unwrap_or(&0));
    depends.extend(stmt.results.iter().map(|&result| (result, on)));
    on
}
