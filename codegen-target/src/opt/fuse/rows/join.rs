//! Writes a group's stages as one map over the rows, and where that may be the slower form, the choice between the two.

use rustc_hash::FxHashSet;

use super::Fuser;
use super::group::{Group, Role, is_worth_joining};
use super::stage::{Kind, Stage, read_rows};
use crate::ir::{Block, Note, Op, Parallel, Prim, Range, Renaming, RowForm, ScalarType, Sink, Stmt, Value, rename};
use crate::opt::edit::{Writer, refresh};
use crate::opt::fuse::describe;

/// A stage, and the statement that it stands for.
type Member<'a> = (&'a Stage, &'a Stmt);

impl Fuser<'_> {
    /// Appends a group's statements, as they were unless it reaches the goal.
    pub(super) fn close(&mut self, group: Group, rows: &[Range], stmts: &mut Vec<Stmt>) {
        if !group.reaches(self.goal) {
            return stmts.extend(group.statements.into_iter().map(|(_, stmt)| stmt));
        }
        let members: Vec<Member> = group.stages().collect();
        let form = self.form_of(&members);
        self.note(&members, form);
        let mut joined = Vec::new();
        match form {
            Some(form) => self.choice(form, &members, rows, &mut joined),
            None => joined.push(self.one_map(&members, rows)),
        }

        let mut after = Vec::new();
        for (role, stmt) in group.statements {
            match role {
                Role::Before => stmts.push(stmt),
                Role::Member(stage) => after.extend(stage.rest.filter(|_| stage.kind == Kind::Total)),
                Role::After => after.push(stmt),
            }
        }
        stmts.extend(joined.into_iter().chain(after));
    }

    /// What the map needs of the target, if anything.
    fn form_of(&self, members: &[Member]) -> Option<RowForm> {
        let bytes_of = |array: &Value| self.function.type_of(*array).scalar.bytes() as u32;
        let kept = kept_rows(members);
        let mut loop_bytes = None;
        let mut column_bytes = None;
        for (stage, _) in members {
            match stage.kind {
                Kind::Loop { bytes } => loop_bytes = loop_bytes.max(Some(bytes)),
                Kind::Columns => *column_bytes.get_or_insert(0) += stage.arrays.iter().map(bytes_of).sum::<u32>(),
                Kind::Map | Kind::Total => {}
            }
        }
        let given = members.iter().flat_map(|(stage, _)| &stage.arrays);
        let kept_bytes: u32 = given.filter(|array| kept.contains(array)).map(bytes_of).sum();
        let of_loop = loop_bytes.map(|bytes| RowForm::Loop { bytes: bytes + kept_bytes });
        of_loop.or(column_bytes.map(|bytes| RowForm::ColumnTotals { bytes }))
    }

    fn note(&mut self, members: &[Member], form: Option<RowForm>) {
        let (_, first) = members[0];
        let condition = if form.is_some() { ", where the rows are many and one fits in fast memory" } else { "" };
        for (position, (stage, stmt)) in members.iter().enumerate() {
            let text = match stage.kind {
                Kind::Loop { .. } => format!("the loop runs whole for one row after another{condition}"),
                _ if position == 0 => continue,
                _ => {
                    let [name, other] = [*stmt, first].map(|stmt| describe(stmt, self.function));
                    let condition =
                        if stage.kind == Kind::Columns || form.is_some_and(RowForm::is_loop) { condition } else { "" };
                    format!("{name} is fused by rows with {other} at {}{condition}", first.origin)
                }
            };
            self.notes.push(Note { origin: stmt.origin.clone(), text });
        }
    }

    /// The map that gives all the members' arrays.
    fn one_map(&mut self, members: &[Member], rows: &[Range]) -> Stmt {
        let (leader, first) = members[0];
        let params: Vec<Value> = rows.iter().map(|_| self.function.new_value(ScalarType::I64)).collect();
        for (&index, &model) in params.iter().zip(&leader.row.params) {
            self.function.name_after(index, model);
        }
        let mut body = Block { params, ..Block::default() };
        let mut results = Vec::new();
        let mut fused = Vec::new();
        let mut given = Renaming::default();
        let kept = kept_rows(members);
        for (stage, stmt) in members {
            let mut renaming = stage.row.params.iter().copied().zip(body.params.iter().copied()).collect();
            let mut row = self.copy(&stage.row.stmts, &stage.row.results, &mut renaming);
            read_rows(&mut row, &given, rows.len(), self.function);
            for (&array, &own) in stage.arrays.iter().zip(&row.results) {
                let is_mapped = |inner: &Stmt| {
                    inner.results.contains(&own) && inner.op.as_parallel().is_some_and(|it| it.sink == Sink::Map)
                };
                if !kept.contains(&array) && row.stmts.iter().any(is_mapped) {
                    self.recomputed.insert(own);
                }
                given.insert(array, own);
            }
            body.stmts.extend(row.stmts);
            body.results.extend(row.results);
            results.extend(&stage.arrays);
            fused.push(stmt.label.clone());
            fused.extend(stmt.op.as_parallel().into_iter().flat_map(|parallel| parallel.fused.iter().cloned()));
        }
        let op = Op::Parallel(Box::new(Parallel { fused, ..Parallel::new(rows.to_vec(), body, Sink::Map) }));
        // A total keeps its name for what is left of it.
        let label = if leader.rest.is_some() { first.label.derived("rows") } else { first.label.clone() };
        Stmt { results, op, origin: first.origin.clone(), label }
    }

    /// A copy of statements that can stand beside them.
    fn copy(&mut self, stmts: &[Stmt], results: &[Value], renaming: &mut Renaming) -> Block {
        let stmts = stmts.iter().map(|stmt| refresh(stmt.clone(), self.function, renaming)).collect();
        for (old, &new) in renaming.iter() {
            self.function.name_after(new, *old);
            if self.recomputed.contains(old) {
                self.recomputed.insert(new);
            }
        }
        let mut block = Block { stmts, results: results.to_vec(), ..Block::default() };
        rename(&mut block, renaming);
        block
    }

    /// Appends `if the form pays { the one map } else { the stages that gain anyway as one, and the others apart }`.
    fn choice(&mut self, form: RowForm, members: &[Member], rows: &[Range], stmts: &mut Vec<Stmt>) {
        let mut results = Vec::new();
        for (stage, stmt) in members {
            results.extend(if stage.kind == Kind::Columns { &stmt.results } else { &stage.arrays });
        }
        let (columns, others): (Vec<Member>, Vec<Member>) =
            members.iter().partition(|(it, _)| it.kind == Kind::Columns);

        // The launches of the usual form have the names of the source.
        let (_, first) = *members.iter().find(|(it, _)| matches!(it.kind, Kind::Loop { .. })).unwrap_or(&members[0]);
        let map = Stmt { label: first.label.derived("by-rows"), ..self.one_map(members, rows) };
        let mut fused = vec![map];
        for (stage, stmt) in &columns {
            fused.extend(stage.rest.clone().map(|rest| Stmt { label: stmt.label.derived("blocks"), ..rest }));
        }
        let mut usual = Vec::new();
        if !form.is_loop() && is_worth_joining(others.iter().map(|(stage, _)| *stage)) {
            usual.push(self.one_map(&others, rows));
        } else {
            for &member @ (stage, stmt) in &others {
                usual.push(if stage.rest.is_some() { self.one_map(&[member], rows) } else { stmt.clone() });
            }
        }
        usual.extend(columns.iter().map(|(_, stmt)| (*stmt).clone()));

        let mut writer = Writer::new(self.function, stmts, &first.origin);
        let mut operands = vec![count(&mut writer, rows), longest_row(&mut writer, members)];
        let integers = members.iter().flat_map(|(stage, _)| &stage.invariants);
        operands.extend(integers.filter(|&&value| !writer.function.type_of(value).is_array()));
        let condition = writer.op(ScalarType::Bool, Op::Pays { form, operands });
        let [then, otherwise] = [fused, usual].map(|side| self.copy(&side, &results, &mut Renaming::default()));
        stmts.push(Stmt::new(results, Op::If { condition, then, otherwise }, &first.origin));
    }
}

/// The arrays that a loop reads in every iteration, and whose rows are therefore not computed again.
fn kept_rows(members: &[Member]) -> FxHashSet<Value> {
    members.iter().flat_map(|(stage, _)| &stage.invariants).copied().collect()
}

/// The number of indices in some ranges.
fn count(writer: &mut Writer, ranges: &[Range]) -> Value {
    let lengths: Vec<Value> = ranges.iter().map(|range| writer.prim(Prim::Span, &[range.start, range.end])).collect();
    writer.fold(Prim::Mul, 1i64, &lengths)
}

/// The most elements that any of the members goes through at a time for one row.
fn longest_row(writer: &mut Writer, members: &[Member]) -> Value {
    let mut lengths = Vec::new();
    for (stage, _) in members {
        stage.row.walk(&mut |stmt| lengths.extend(stmt.op.as_parallel().map(|inner| count(writer, &inner.ranges))));
    }
    writer.fold(Prim::Max, 1i64, &lengths)
}
