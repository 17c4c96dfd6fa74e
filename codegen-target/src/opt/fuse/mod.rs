//! Fusion: of a map into the loads of its results, of a filter into its readers, of the stages of a row, and of operations over one range with each other.

mod filters;
mod producers;
mod reads;
mod rows;
mod siblings;

pub(super) use filters::fuse_filters;
pub(super) use producers::{Decisions, plan_producers};
pub(super) use rows::{Goal, fuse_rows};
pub(super) use siblings::fuse_siblings;

use crate::ir::{Function, Stmt};

/// Fusion stops before a kernel takes more arrays and scalars than this. Devices allow 1024 bytes of arguments.
const MAX_INPUTS: usize = 48;

/// What a note calls an operation.
pub(super) fn describe(stmt: &Stmt, function: &Function) -> String {
    let keyword = stmt.op.as_parallel().map_or("statement", |parallel| parallel.sink.name());
    match stmt.results.iter().find_map(|result| function.names.get(result)) {
        Some(name) => format!("the {keyword} `{name}`"),
        None => format!("the {keyword}"),
    }
}
