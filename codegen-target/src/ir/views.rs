//! Finds the views of a function that are better held in memory than read through.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Function, Op, Sink, Stmt, Value};

#[derive(Default)]
pub(crate) struct ViewUses {
    /// The arrays, views or not, that a statement other than an `if` needs whole.
    pub stored: FxHashSet<Value>,
    /// The arrays that a side of an `if` gives.
    pub chosen: FxHashSet<Value>,
    /// The arrays that may be changed in place, and the views that are read through to one.
    pub changed: FxHashSet<Value>,
    /// The views that are read after an array under them may have been changed in place. Reading through one would
    /// force a copy of that whole array, where a copy of the view is enough.
    pub outliving: FxHashSet<Value>,
}

impl ViewUses {
    /// An entry's results are stored and its parameters are never changed. A helper's are left to its caller.
    pub fn of(function: &Function, is_entry: bool) -> Self {
        let mut stmts = Vec::new();
        function.body.walk(&mut |stmt| stmts.push(stmt));
        let mut uses = Self::default();
        let mut last_reads = FxHashMap::default();
        let mut changes: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
        for (position, stmt) in stmts.iter().enumerate() {
            let whole = if let Op::If { .. } = stmt.op { &mut uses.chosen } else { &mut uses.stored };
            stmt.op.for_each_stored(|value| whole.extend(function.type_of(value).is_array().then_some(value)));
            if !matches!(stmt.op, Op::Dim { .. }) {
                stmt.op.for_each_operand(|value| {
                    last_reads.extend(function.type_of(value).is_array().then_some((value, position)));
                });
            }
            // A region's body may read through a view, since the host keeps its stores from its loads.
            let mut change = position;
            if stmt.op.stores_region() {
                stmt.op.blocks().for_each(|body| body.walk(&mut |_| change += 1));
            }
            for &array in changed_in_place(stmt) {
                changes.entry(array).or_default().push(change);
            }
        }
        if is_entry {
            uses.stored.extend(&function.body.results);
            function.body.params.iter().for_each(|param| _ = changes.remove(param));
        }

        for (position, stmt) in stmts.iter().enumerate().filter(|(_, stmt)| stmt.op.is_view()) {
            let view = stmt.results[0];
            // A view with more axes than its source may be far larger than it.
            let is_source = |input: &Value| function.type_of(*input).rank >= function.type_of(view).rank;
            let next_change = |source: Value| {
                let all = changes.get(&source)?;
                all.get(all.partition_point(|&change| change < position)).copied()
            };
            let Some(change) = stmt.inputs().into_iter().filter(is_source).filter_map(next_change).min() else {
                continue;
            };
            if last_reads.get(&view).is_some_and(|&read| read > change) {
                uses.outliving.insert(view);
            } else {
                // The change reaches views of this view too.
                let own = changes.entry(view).or_default();
                own.insert(own.partition_point(|&other| other < change), change);
            }
        }
        uses.changed.extend(changes.into_keys());
        uses
    }
}

/// The arrays in whose memory a statement would rather write than in a copy.
fn changed_in_place(stmt: &Stmt) -> &[Value] {
    fn bases(op: &Op) -> &[Value] {
        match op {
            Op::Update(access, _) => std::slice::from_ref(&access.array),
            Op::Parallel(parallel) if let Sink::Scatter { bases, .. } = &parallel.sink => bases,
            _ => &[],
        }
    }
    match &stmt.op {
        Op::Loop { init, body, .. } if body.any(&|op| !bases(op).is_empty()) => init,
        op => bases(op),
    }
}
