//! Lets every scatter work in place.
//!
//! A scatter's body sees its base as it was before any update. Where the body reads the base, a `map` therefore
//! computes all the updates before any is stored:
//!
//! ```text
//! scatter(a) i { (index(i), a[i] + 1) }    becomes    let updates = map i { (index(i), a[i] + 1) };
//!                                                     scatter(a) i { updates[i] }
//! ```

use super::push;
use crate::Prim;
use crate::ScalarType::{I32, I64};
use crate::ir::{Access, Block, Function, Op, Parallel, Sink, Stmt, Type};

pub(super) fn separate_updates(block: &mut Block, function: &mut Function, has_int64: bool) {
    for mut stmt in std::mem::take(&mut block.stmts) {
        match &mut stmt.op {
            Op::Parallel(parallel) => {
                if reads_its_base(parallel) {
                    block.stmts.push(take_out_updates(&mut stmt, function, has_int64));
                }
            }
            op => {
                for inner in op.blocks_mut() {
                    separate_updates(inner, function, has_int64);
                }
            }
        }
        block.stmts.push(stmt);
    }
}

fn reads_its_base(parallel: &Parallel) -> bool {
    let Sink::Scatter { bases } = &parallel.sink else { return false };
    parallel.body.free_values().iter().any(|value| bases.contains(value))
}

/// Gives the map that computes a scatter's updates, and leaves the scatter to load them.
fn take_out_updates(stmt: &mut Stmt, function: &mut Function, has_int64: bool) -> Stmt {
    let origin = &stmt.origin;
    let Op::Parallel(scatter) = &mut stmt.op else { unreachable!("it is a scatter") };
    let index = function.new_value(I64);
    let mut computing = std::mem::replace(&mut scatter.body, Block { params: vec![index], ..Block::default() });
    let loading = &mut scatter.body;

    // The first value is the place of the update, which a target with no 64-bit integers stores in 32 bits.
    if !has_int64 {
        let narrow = Op::Prim(Prim::Convert(I32), vec![computing.results[0]]);
        computing.results[0] = push(&mut computing.stmts, function, I32, narrow, origin);
    }
    let mut arrays = Vec::new();
    for &value in &computing.results {
        let scalar = function.type_of(value).scalar;
        let array = function.new_value(Type { scalar, rank: 1 });
        let load = Op::Load(Access { array, indices: vec![index], checked: 0, name: "updates".into() });
        loading.results.push(push(&mut loading.stmts, function, scalar, load, origin));
        arrays.push(array);
    }
    if !has_int64 {
        let widen = Op::Prim(Prim::Convert(I64), vec![loading.results[0]]);
        loading.results[0] = push(&mut loading.stmts, function, I64, widen, origin);
    }

    let fused = std::mem::take(&mut scatter.fused);
    let map = Parallel { fused, ..Parallel::new(scatter.ranges.clone(), computing, Sink::Map) };
    Stmt { label: stmt.label.derived("updates"), ..Stmt::new(arrays, Op::Parallel(Box::new(map)), origin) }
}
