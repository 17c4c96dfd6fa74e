//! Settles the choices between two forms that need no sizes, and prepares the forms that total columns.
//!
//! The optimizer leaves `if pays { fused } else { usual }`. One side is dropped here if a schedule is pinned for a launch
//! of the other, which must take effect at every size, or if the target can never use the fused one.
//!
//! In a form that totals columns, a map gives the operands as whole arrays, and a later statement reduces them:
//!
//! ```text
//! let c = map i in 0..n { …; map j in 0..d { v } };
//! map j in 0..d { reduce(+) i in 0..n { c[i, j] } }
//! ```
//!
//! The map's launch is told to [combine blocks of rows](crate::spec::ColumnTotals) as it goes, so that `c` has only a row
//! for each block. The `reduce` is made to run over as many rows as `c` has.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{for_each_host_statement, push};
use crate::Prim;
use crate::ScalarType::I64;
use crate::forms::Chooser;
use crate::ir::{Access, Block, Function, Label, Op, Parallel, Renaming, Sink, Stmt, Value, rename};
use crate::machine::Machine;
use crate::opt::Writer;

/// For each map that combines blocks of rows, the operators of its last results.
pub(super) type ColumnOperators = FxHashMap<Label, Vec<Prim>>;

pub(super) fn settle(
    body: &mut Block,
    function: &mut Function,
    machine: &Machine<'_>,
    pinned: &[&str],
    chooser: &Chooser<'_>,
) -> ColumnOperators {
    // A work-item of a fused form runs many rows or steps, and counts them in 64 bits.
    let allows_fused = !machine.target.has_watchdog() && machine.int64;
    let mut settler = Settler {
        function,
        pinned,
        chooser,
        allows_fused,
        renaming: Renaming::default(),
        operators: FxHashMap::default(),
    };
    settler.block(body);
    if !settler.renaming.is_empty() {
        rename(body, &settler.renaming);
    }
    settler.operators
}

struct Settler<'a> {
    function: &'a mut Function,
    pinned: &'a [&'a str],
    chooser: &'a Chooser<'a>,
    allows_fused: bool,
    /// What stands for the results of each choice that is gone.
    renaming: Renaming,
    operators: ColumnOperators,
}

impl Settler<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut forms = FxHashMap::default();
        let mut settled = FxHashSet::default();
        for mut stmt in std::mem::take(&mut block.stmts) {
            if stmt.op.as_parallel().is_none() {
                stmt.op.blocks_mut().for_each(|inner| self.block(inner));
            }
            match &mut stmt.op {
                Op::Pays { form, .. } => _ = forms.insert(stmt.results[0], *form),
                Op::If { condition, then, otherwise } if let Some(form) = forms.get(condition) => {
                    let is_usable = self.allows_fused && (form.is_loop() || self.combine_blocks(then).is_some());
                    let only_side = match (is_usable, self.has_pin(then), self.has_pin(otherwise)) {
                        (false, ..) | (true, false, true) => Some(&mut *otherwise),
                        (true, true, false) => Some(&mut *then),
                        _ => None,
                    };
                    if let Some(side) = only_side {
                        settled.insert(*condition);
                        block.stmts.append(&mut side.stmts);
                        for (&result, given) in stmt.results.iter().zip(&side.results) {
                            self.renaming.insert(result, *self.renaming.get(given).unwrap_or(given));
                        }
                        continue;
                    }
                    if let Some(first) = then.stmts.iter().find(|stmt| stmt.op.as_parallel().is_some()) {
                        let mut writer = Writer::new(self.function, &mut block.stmts, &stmt.origin);
                        *condition = self.chooser.choose(&mut writer, &first.label, *condition);
                    }
                }
                _ => {}
            }
            block.stmts.push(stmt);
        }
        block.stmts.retain(|stmt| !stmt.results.iter().any(|result| settled.contains(result)));
    }

    fn has_pin(&self, side: &mut Block) -> bool {
        let mut found = false;
        if !self.pinned.is_empty() {
            for_each_host_statement(side, &mut |stmt| found |= self.pinned.contains(&stmt.label.to_string().as_str()));
        }
        found
    }

    /// Has the first map of a form combine blocks of rows for the reductions after it, if they still have that shape.
    fn combine_blocks(&mut self, form: &mut Block) -> Option<()> {
        let position = form.stmts.iter().position(|stmt| stmt.op.as_parallel().is_some())?;
        let (head, later) = form.stmts.split_at_mut(position + 1);
        let mut map = RowMap::of(&mut head[position])?;
        let mut operators = Vec::new();
        let mut counts = Vec::new();
        for stmt in later {
            let Op::Parallel(columns) = &mut stmt.op else { continue };
            for inner in &mut columns.body.stmts {
                let Op::Parallel(reduce) = &mut inner.op else { continue };
                let indices = [&reduce.body.params[..], &columns.body.params].concat();
                let arrays = map.combine_operands(reduce, &indices, &mut operators, self.function)?;
                reduce.ranges[0].end =
                    push(&mut counts, self.function, I64, Op::Dim { array: arrays, axis: 0 }, &stmt.origin);
            }
        }
        let mut used: FxHashSet<Value> = form.results.iter().copied().collect();
        form.stmts.splice(position + 1..position + 1, counts);
        used.extend(form.stmts[position + 1..].iter().flat_map(Stmt::inputs));
        let stmt = &mut form.stmts[position];
        RowMap::of(stmt)?.drop_unused(&used);
        if operators.is_empty() {
            return None;
        }
        self.operators.insert(stmt.label.clone(), operators);
        Some(())
    }
}

/// A map over rows.
struct RowMap<'a> {
    results: &'a mut Vec<Value>,
    map: &'a mut Parallel,
}

impl<'a> RowMap<'a> {
    fn of(stmt: &'a mut Stmt) -> Option<Self> {
        match &mut stmt.op {
            Op::Parallel(map) if map.sink == Sink::Map && map.ranges.len() == 1 => {
                Some(Self { results: &mut stmt.results, map })
            }
            _ => None,
        }
    }

    /// Gives the map a further result for each member of a `reduce` of its arrays, which then loads those instead. An
    /// array itself may be needed whole too, or by two operators. It gives one of the new results.
    fn combine_operands(
        &mut self,
        reduce: &mut Parallel,
        indices: &[Value],
        operators: &mut Vec<Prim>,
        function: &mut Function,
    ) -> Option<Value> {
        let prims = reduce.sink.combiner()?.primitives().filter(|_| reduce.ranges == self.map.ranges)?;
        let mut body = Block { params: reduce.body.params.clone(), ..Block::default() };
        for operand in &reduce.body.results {
            let load = reduce.body.stmts.iter().find(|stmt| stmt.results == [*operand])?;
            let Op::Load(access) = &load.op else { return None };
            let array = self.repeat_result(access.array, function).filter(|_| access.indices == indices)?;
            let op = Op::Load(Access { array, ..access.clone() });
            body.results.push(push(&mut body.stmts, function, function.type_of(*operand), op, &load.origin));
        }
        reduce.body = body;
        operators.extend(prims);
        self.results.last().copied().filter(|_| !reduce.body.results.is_empty())
    }

    /// Adds a result with the same elements as one whose rows are made by a map over one range.
    fn repeat_result(&mut self, array: Value, function: &mut Function) -> Option<Value> {
        let row = self.map.body.results[self.results.iter().position(|&result| result == array)?];
        let stmt = self.map.body.stmts.iter_mut().find(|stmt| stmt.results.contains(&row))?;
        let member = stmt.results.iter().position(|&result| result == row)?;
        let RowMap { results: rows, map: inner } = RowMap::of(stmt)?;
        inner.body.results.push(inner.body.results[member]);
        rows.push(function.new_value(function.type_of(row)));
        self.map.body.results.extend(rows.last());
        self.results.push(function.new_value(function.type_of(array)));
        self.results.last().copied()
    }

    /// Drops the results that are not `used`, and then the rows that were made only for those.
    fn drop_unused(&mut self, used: &FxHashSet<Value>) {
        let pairs = self.results.iter().copied().zip(self.map.body.results.iter().copied());
        (*self.results, self.map.body.results) = pairs.filter(|(result, _)| used.contains(result)).unzip();
        let body = &mut self.map.body;
        let needed: FxHashSet<Value> =
            body.stmts.iter().flat_map(Stmt::inputs).chain(body.results.iter().copied()).collect();
        for mut inner in body.stmts.iter_mut().filter_map(RowMap::of) {
            inner.drop_unused(&needed);
        }
    }
}
