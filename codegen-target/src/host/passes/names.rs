//! Gives each operation outside a parallel body a label of its own, which becomes the name of its launch.
//!
//! Nearly all keep the [label](Label) that the checker gave them. The exceptions are:
//!
//! | Case | Name |
//! |---|---|
//! | The source only implies the operation, as `a[i] = v` does a scatter. | Its statement and its keyword: `step3-scatter`. |
//! | It prepares a dependent range. | Its operation and its job: `filter1-offsets`. |
//! | A `map` gives structs, and was fused into the operation that lays them out. | The map's. |
//! | Several come from one operation, by unrolling or because its values are wide. | `reduce1`, `reduce1-2`, and so on. |

use rustc_hash::{FxHashMap, FxHashSet};

use super::for_each_host_statement;
use crate::ir::{Block, Label, LabelKind, Op, Sink, Stmt};

pub(crate) fn name_operations(body: &mut Block) {
    let mut taken = FxHashSet::default();
    for_each_host_statement(body, &mut |stmt| {
        if keyword(&stmt.op).is_some() {
            taken.insert(stmt.label.clone());
        }
    });

    let mut counts: FxHashMap<Label, u32> = FxHashMap::default();
    for_each_host_statement(body, &mut |stmt| {
        let Some(keyword) = keyword(&stmt.op) else { return };
        if let Some(map) = packed_map(stmt)
            && taken.insert(map.clone())
        {
            stmt.label = map.clone();
        }
        if matches!(stmt.label.kind, LabelKind::Statement | LabelKind::None) {
            stmt.label = stmt.label.derived(keyword);
        }
        let count = counts.entry(stmt.label.clone()).or_default();
        *count += 1;
        if *count > 1 {
            stmt.label = stmt.label.derived(*count);
        }
    });
}

/// The keyword of an operation that may be launched under its own name.
fn keyword(op: &Op) -> Option<&'static str> {
    match op {
        Op::Parallel(parallel) => Some(parallel.sink.name()),
        Op::Loop { .. } => Some("loop"),
        _ => None,
    }
}

/// The `map` whose values a statement lays out as structs, if that was fused into it.
fn packed_map(stmt: &Stmt) -> Option<&Label> {
    let pack = stmt.op.as_parallel().filter(|parallel| matches!(parallel.sink, Sink::Pack { .. }))?;
    pack.fused.iter().find(|label| label.kind == LabelKind::Operation)
}
