//! How the work for one row reads arrays.

use rustc_hash::FxHashSet;

use crate::ir::{Function, Op, Sink, Stmt, Value};

#[derive(Clone, Default)]
pub(super) struct Reads {
    /// The array of each load from the stage's own row, if that row is more than a scalar.
    pub rows: Vec<Value>,
    /// The arrays that it uses in any other way than at its own row.
    pub others: FxHashSet<Value>,
    pub has_reduce: bool,
    pub has_ranges: bool,
}

/// What a row's statements are held to.
pub(super) struct Rules<'a> {
    pub function: &'a Function,
    /// The indices of the row.
    pub indices: &'a [Value],
    /// The values that come from outside the stage.
    pub inputs: &'a FxHashSet<Value>,
    /// A loop's rows may have several axes. Any other stage is better off with tiles for those.
    pub most_ranges: usize,
}

impl Reads {
    /// `None` unless the statements are scalar code, and maps and reductions of scalar code along a row of the host's
    /// length. Anything else, such as a contraction, a recurrence or a transposition, has a better schedule of its own.
    pub fn of(stmts: &[Stmt], rules: &Rules<'_>) -> Option<Self> {
        let mut reads = Self::default();
        reads.statements(stmts, rules, true)?;
        let is_private = |array: &Value| reads.others.contains(array) || reads.rows.contains(array);
        let mut made = stmts.iter().filter(|stmt| stmt.op.as_parallel().is_some()).flat_map(|stmt| &stmt.results);
        if made.any(is_private) { None } else { Some(reads) }
    }

    pub fn extend(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.others.extend(other.others);
        self.has_reduce |= other.has_reduce;
        self.has_ranges |= other.has_ranges;
    }

    fn statements(&mut self, stmts: &[Stmt], rules: &Rules<'_>, is_top: bool) -> Option<()> {
        let is_array = |value: &Value| rules.function.type_of(*value).is_array();
        for stmt in stmts {
            match &stmt.op {
                Op::Prim(..) | Op::Check { .. } => {}
                Op::Load(access)
                    if access.indices.starts_with(rules.indices) && rules.inputs.contains(&access.array) =>
                {
                    if access.indices.len() > rules.indices.len() {
                        self.rows.push(access.array);
                    }
                }
                Op::Load(access) => {
                    let (last, outer) = access.indices.split_last()?;
                    let runs_across_rows =
                        rules.indices.contains(last) && outer.iter().any(|it| !rules.indices.contains(it));
                    if runs_across_rows && !is_top {
                        return None;
                    }
                    self.others.insert(access.array);
                }
                Op::If { .. } if !stmt.results.iter().any(is_array) => {}
                Op::Parallel(parallel) if is_top && matches!(parallel.sink, Sink::Map | Sink::Reduce(_)) => {
                    let mut bounds = parallel.ranges.iter().flat_map(|range| [range.start, range.end]);
                    if !(1..=rules.most_ranges).contains(&parallel.ranges.len())
                        || !bounds.all(|bound| rules.inputs.contains(&bound))
                        || parallel.body.results.iter().any(is_array)
                    {
                        return None;
                    }
                    self.has_reduce |= stmt.op.is_reduce();
                    self.has_ranges = true;
                }
                _ => return None,
            }
            for block in stmt.op.blocks() {
                self.statements(&block.stmts, rules, false)?;
            }
        }
        Some(())
    }
}
