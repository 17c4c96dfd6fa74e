//! Takes a long `reduce` out of the body of another operation, for a device with a watchdog.
//!
//! Only a `map` or `scatter` can split the ranges in its body. Any other operation leaves them to one work-item,
//! as a sum over a few long rows of each row's maximum would. In the unfused form a `map` computes the body's values
//! first, and the operation loads them:
//!
//! ```text
//! reduce(+) r in a..b { body(r) }     becomes     let values = map j in 0..b - a { body(a + j) };
//!                                                 reduce(+) r in a..b { values[r - a] }
//! ```

use rustc_hash::FxHashMap;

use super::push;
use crate::Prim;
use crate::ScalarType::I64;
use crate::ir::{Access, Block, Function, Label, Op, Parallel, Range, Sink, Stmt, Type};

/// The two halves of an operation.
pub(in crate::host) struct Unfused {
    /// The `map`. The host defines the bounds of its ranges.
    pub producer: Stmt,
    /// The operation, with a body that only loads.
    pub consumer: Stmt,
}

/// The unfused form of each operation outside any body that has a `reduce` directly in its own, and cannot split it.
pub(super) fn find(block: &Block, function: &mut Function) -> FxHashMap<Label, Unfused> {
    let mut found = FxHashMap::default();
    find_in(block, function, &mut found);
    found
}

fn find_in(block: &Block, function: &mut Function, found: &mut FxHashMap<Label, Unfused>) {
    for stmt in &block.stmts {
        let Op::Parallel(parallel) = &stmt.op else {
            for inner in stmt.op.blocks() {
                find_in(inner, function, found);
            }
            continue;
        };
        let splits_its_body = matches!(parallel.sink, Sink::Map | Sink::Pack { .. } | Sink::Scatter { .. });
        if !splits_its_body && !parallel.scans_lines() && parallel.body.stmts.iter().any(|inner| inner.op.is_reduce()) {
            found.insert(stmt.label.clone(), unfuse(stmt, parallel, function));
        }
    }
}

fn unfuse(stmt: &Stmt, parallel: &Parallel, function: &mut Function) -> Unfused {
    let Parallel { ranges, body, sink, .. } = parallel;
    let origin = &stmt.origin;
    let mut computing = Block { results: body.results.clone(), ..Block::default() };
    let mut loading = Block { params: body.params.clone(), ..Block::default() };

    // The map counts from zero, wherever the operation's ranges start.
    let mut map_ranges = Vec::new();
    let mut positions = Vec::new();
    for (&index, range) in body.params.iter().zip(ranges) {
        let map_index = function.new_value(I64);
        map_ranges.push(Range { start: function.new_value(I64), end: function.new_value(I64) });
        computing.params.push(map_index);
        computing.stmts.push(Stmt::new(vec![index], Op::Prim(Prim::Add, vec![range.start, map_index]), origin));
        positions.push(push(&mut loading.stmts, function, I64, Op::Prim(Prim::Sub, vec![index, range.start]), origin));
    }
    computing.stmts.extend(body.stmts.iter().cloned());

    let mut arrays = Vec::new();
    for &value in &body.results {
        let scalar = function.type_of(value).scalar;
        let array = function.new_value(Type { scalar, rank: ranges.len() as u8 });
        let load = Op::Load(Access { array, indices: positions.clone(), checked: 0, name: "values".into() });
        loading.results.push(push(&mut loading.stmts, function, scalar, load, origin));
        arrays.push(array);
    }

    let half = |suffix: &str, results, operation| Stmt {
        label: stmt.label.derived(suffix),
        ..Stmt::new(results, Op::Parallel(Box::new(operation)), origin)
    };
    Unfused {
        producer: half("values", arrays, Parallel::new(map_ranges, computing, Sink::Map)),
        consumer: half("combine", stmt.results.clone(), Parallel::new(ranges.clone(), loading, sink.clone())),
    }
}
