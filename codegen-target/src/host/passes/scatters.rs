//! Lets every scatter work in place.
//!
//! A scatter's body sees its base as it was before any update. Where the body reads the base, a `map` therefore
//! computes all the updates before any is stored:
//!
//! ```text
//! scatter(a) i { (index(i), a[i] + 1) }    becomes    let updates = map i { (index(i), a[i] + 1) };
//!                                                     scatter(a) i { updates[i] }
//! ```
//!
//! A region needs that only if `overlap` cannot keep its loads and stores apart, and `sections` cannot copy the few
//! elements that are in the way.

use super::overlap::{Definitions, Overlap};
use super::sections::{Sections, copy_sections};
use super::{push, unchanged};
use crate::Prim;
use crate::ScalarType::{I32, I64};
use crate::ir::{Access, Block, Function, Op, Parallel, Renaming, Sink, Stmt, Type, Value, rename};
use crate::machine::Machine;

pub(super) fn separate_updates(
    block: &mut Block,
    function: &mut Function,
    machine: &Machine<'_>,
    definitions: &Definitions,
) {
    for mut stmt in std::mem::take(&mut block.stmts) {
        match &mut stmt.op {
            Op::Parallel(parallel) => {
                let may_read_own_place = runs_each_element_once(parallel, machine);
                let sections = match definitions.overlap(parallel) {
                    Overlap::None => Some(Sections::default()),
                    _ if may_read_own_place => Sections::overlapped(parallel, definitions),
                    _ => None,
                };
                if let Some(mut sections) = sections {
                    unchanged::skip_stores(parallel, &stmt.origin, function, definitions);
                    if machine.is_cpu {
                        sections.add_columns(parallel, definitions);
                    }
                    block.stmts.extend(copy_sections(&mut stmt, sections, function));
                } else {
                    block.stmts.push(take_out_updates(&mut stmt, function, machine.int64));
                }
            }
            op => {
                for inner in op.blocks_mut() {
                    separate_updates(inner, function, machine, definitions);
                }
            }
        }
        block.stmts.push(stmt);
    }
}

/// Whether one work-item alone computes each element, once.
///
/// Several may share an element that has inner ranges. Under a watchdog a launch has many dispatches, and the next
/// variant starts afresh if the driver refuses one of them.
fn runs_each_element_once(scatter: &Parallel, machine: &Machine<'_>) -> bool {
    let needs_more = |op: &Op| matches!(op, Op::Parallel(_) | Op::Update(..));
    !machine.target.has_watchdog() && !scatter.body.any(&needs_more)
}

/// Gives the map that computes a scatter's updates, and leaves the scatter to load them.
fn take_out_updates(stmt: &mut Stmt, function: &mut Function, has_int64: bool) -> Stmt {
    let origin = &stmt.origin;
    let Op::Parallel(scatter) = &mut stmt.op else { unreachable!("it is a scatter") };
    let mut computing = std::mem::take(&mut scatter.body);
    let loading = &mut scatter.body;
    loading.params = computing.params.iter().map(|_| function.new_value(I64)).collect();

    // The place of an update is stored with it, in 32 bits if the target has no more. A region's is computed again.
    let is_region = scatter.sink.is_region();
    let narrows_place = !is_region && !has_int64;
    if is_region {
        let keys: Vec<Value> = computing.results.drain(..scatter.sink.key_count()).collect();
        recompute(&computing, keys, loading, function);
    } else if narrows_place {
        let narrow = Op::Prim(Prim::Convert(I32), vec![computing.results[0]]);
        computing.results[0] = push(&mut computing.stmts, function, I32, narrow, origin);
    }
    let mut arrays = Vec::new();
    for &value in &computing.results {
        let scalar = function.type_of(value).scalar;
        let array = function.new_value(Type { scalar, rank: loading.params.len() as u8 });
        let load = Op::Load(Access { array, indices: loading.params.clone(), checked: 0, name: "updates".into() });
        loading.results.push(push(&mut loading.stmts, function, scalar, load, origin));
        arrays.push(array);
    }
    if narrows_place {
        let widen = Op::Prim(Prim::Convert(I64), vec![loading.results[0]]);
        loading.results[0] = push(&mut loading.stmts, function, I64, widen, origin);
    }

    let fused = std::mem::take(&mut scatter.fused);
    let map = Parallel { fused, ..Parallel::new(scatter.ranges.clone(), computing, Sink::Map) };
    Stmt { label: stmt.label.derived("updates"), ..Stmt::new(arrays, Op::Parallel(Box::new(map)), origin) }
}

/// Fills a body that has only its indices with the arithmetic by which `original` finds `values`, and gives those.
fn recompute(original: &Block, values: Vec<Value>, body: &mut Block, function: &mut Function) {
    let mut renaming: Renaming = original.params.iter().copied().zip(body.params.iter().copied()).collect();
    let mut needed = values.clone();
    for stmt in original.stmts.iter().rev() {
        if let [result] = stmt.results[..]
            && needed.contains(&result)
        {
            needed.extend(stmt.inputs());
            let copy = function.new_value(function.type_of(result));
            renaming.insert(result, copy);
            body.stmts.insert(0, Stmt { results: vec![copy], ..stmt.clone() });
        }
    }
    body.results = values;
    rename(body, &renaming);
}
