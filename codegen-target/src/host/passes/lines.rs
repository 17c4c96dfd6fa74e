//! Takes a `scan` over several ranges apart into its lines, which are independent.
//!
//! Its kernel has the other ranges as axes, and each of its elements scans one line:
//!
//! ```text
//! scan(+) y in 0..h, x in 0..w along y { … }      runs as      for each x: scan(+) y in 0..h { … }
//! ```
//!
//! A line's prefixes are stored where the `scan` has them. So the schedules for a `map` serve, and put their vectors
//! and lanes along whichever index is contiguous.

use rustc_hash::FxHashMap;

use super::for_each_host_statement;
use crate::ir::{Block, Function, Label, Op, Parallel, Stmt, Type};

/// For each such operation outside any body, the scan of one line.
pub(super) fn find(body: &mut Block, function: &mut Function) -> FxHashMap<Label, Stmt> {
    let mut lines = FxHashMap::default();
    for_each_host_statement(body, &mut |stmt| {
        let Some(scan) = stmt.op.as_parallel().filter(|parallel| parallel.scans_lines()) else { return };
        let body = Block { params: vec![scan.body.params[scan.along]], ..scan.body.clone() };
        let op = Op::Parallel(Box::new(Parallel::new(vec![scan.ranges[scan.along]], body, scan.sink.clone())));
        let mut results = Vec::new();
        for &result in &stmt.results {
            results.push(function.new_namesake(result, Type { rank: 1, ..function.type_of(result) }));
        }
        lines.insert(stmt.label.clone(), Stmt::new(results, op, &stmt.origin));
    });
    lines
}
