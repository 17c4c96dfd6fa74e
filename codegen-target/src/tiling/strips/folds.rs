//! Cuts the rows themselves, where the last stage walks once along each with a state, as a top-k does.
//!
//! A walk is the work of one work-item, so a strip of few long rows would leave a GPU idle. This one has many short rows,
//! and the walks' states wait in memory for the next:
//!
//! ```text
//! let all = map q, p in 0..n { … };          var states = map q { first };
//! map q {                                    for each strip start..start + length of 0..n {
//!     var best = first;                          let all = map q, r in 0..length { let p = start + r; … };
//!     for p in 0..n { … all[q, p] … }            states = map q {
//!     finish(best)                                   var best = states[q];
//! }                                                  for r in 0..length { … all[q, r] … }
//!                                                    best
//!                                                };
//!                                            }
//!                                            map q { finish(states[q]) }
//! ```

use super::cutting::{self, Extent, Starts};
use crate::ir::{Block, Function, Label, Op, Parallel, Range, Renaming, ScalarType, Sink, Stmt, Type, Value};
use crate::opt::{Writer, refresh};
use crate::spec::Pipeline;
use crate::tiling::chains::may_be_huge;
use crate::tiling::writing::write_parallel;

pub(super) struct Fold {
    /// The end of the loop's range.
    pub length: Value,
    /// Where the loop stands in the last stage's body.
    position: usize,
    /// For each producer, the axis that follows the loop's index. One with none is small, and is computed beforehand.
    axes: Vec<Option<usize>>,
}

fn as_map(stage: &Stmt) -> &Parallel {
    stage.op.as_parallel().expect("a chain has only maps")
}

impl Fold {
    /// The first loop that is alone in needing all of the large producers, and reads them in order.
    pub fn find(stages: &[Stmt], pipeline: &Pipeline) -> Option<Self> {
        let (last, producers) = stages.split_last()?;
        let body = &as_map(last).body.stmts;
        body.iter().enumerate().find_map(|(position, walk)| {
            let Op::Loop { range: Some(range), body: step, .. } = &walk.op else { return None };
            if step.has_exit() || walk.results.is_empty() {
                return None;
            }
            // Each statement that may read a producer, with its own index along the row if it has one.
            let own_index = |at: usize| (at == position).then_some(step.params[0]);
            let mut readers = Vec::from_iter(body.iter().enumerate().map(|(at, stmt)| (stmt, own_index(at))));
            let mut axes = Vec::new();
            for (producer, window) in producers.iter().zip(pipeline.producers()).rev() {
                let is_along_row = |&axis: &usize| {
                    producer.op.ranges()[axis] == *range
                        && window.axes[axis].reach.is_none()
                        && readers.iter().all(|&(reader, index)| loads_only_at(reader, &producer.results, axis, index))
                };
                let axis = (0..window.axes.len()).find(is_along_row);
                if axis.is_none() && may_be_huge(window) {
                    return None;
                }
                axes.insert(0, axis);
                readers.push((producer, axis.map(|axis| producer.op.indices()[axis])));
            }
            Some(Self { length: range.end, position, axes })
        })
    }

    /// Statements that do the stages' work with at most `columns` of each row at a time.
    pub fn write(&self, function: &mut Function, mut stages: Vec<Stmt>, columns: Value) -> Vec<Stmt> {
        let last = stages.pop().expect("a chain has members");
        let walker = Walker::new(&last, self.position);
        let (mut stmts, mut cut) = (Vec::new(), Vec::new());
        for (producer, axis) in stages.into_iter().zip(&self.axes) {
            match axis {
                Some(axis) => cut.push((producer, *axis)),
                None => stmts.push(producer),
            }
        }
        let mut writer = Writer::new(function, &mut stmts, &last.origin);
        let (saved, init) = walker.write_start(&mut writer);
        let range = Range { start: writer.constant(0i64), end: cutting::count(&mut writer, self.length, columns) };

        let (number, states) = (writer.function.new_value(ScalarType::I64), writer.values_like(&init));
        let each_strip = writer.block(|writer| {
            let extent = Extent::numbered(writer, number, self.length, columns);
            let mut starts = Starts::default();
            for (mut producer, axis) in cut {
                starts.shift_loads(writer.function, &mut producer);
                extent.restrict(writer.function, &mut producer, axis);
                starts.add(&producer.results, axis, extent);
                writer.stmts.push(producer);
            }
            walker.write_part(writer, &saved, &states, extent, &starts)
        });
        let body = Block { params: [vec![number], states].concat(), ..each_strip };
        let ends = writer.values_like(&init);
        let strips = Stmt::new(ends.clone(), Op::Loop { range: Some(range), init, body }, &last.origin);
        writer.stmts.push(Stmt { label: last.label.derived("parts"), ..strips });
        walker.write_finish(&mut writer, &saved, &ends);
        stmts
    }
}

/// Whether every load of some arrays in a statement has this index along an axis.
fn loads_only_at(reader: &Stmt, arrays: &[Value], axis: usize, index: Option<Value>) -> bool {
    let mut holds = true;
    reader.walk(&mut |stmt| {
        if let Op::Load(access) = &stmt.op {
            holds &= !arrays.contains(&access.array) || Some(access.indices[axis]) == index;
        }
    });
    holds
}

/// The last stage, which becomes three maps.
struct Walker<'a> {
    stage: &'a Stmt,
    before: &'a [Stmt],
    walk: &'a Stmt,
    after: &'a [Stmt],
}

/// Whether a statement before the loop has its results saved. Each strip computes the others again.
fn is_saved(stmt: &Stmt) -> bool {
    let is_costly = |op: &Op| op.repeats() || matches!(op, Op::Call { .. });
    is_costly(&stmt.op) || stmt.op.blocks().any(|block| block.any(&is_costly))
}

impl<'a> Walker<'a> {
    fn new(stage: &'a Stmt, position: usize) -> Self {
        let stmts = &as_map(stage).body.stmts;
        Self { stage, before: &stmts[..position], walk: &stmts[position], after: &stmts[position + 1..] }
    }

    fn saved_values(&self) -> impl Iterator<Item = Value> {
        self.before.iter().filter(|stmt| is_saved(stmt)).flat_map(|stmt| stmt.results.iter().copied())
    }

    /// Appends a map with the stage's ranges. `write_body` gives values like `elements`, and renames the stage's.
    fn write_map(
        &self,
        writer: &mut Writer<'_>,
        label: Label,
        elements: &[Value],
        write_body: impl FnOnce(&mut Element<'_, '_>) -> Vec<Value>,
    ) -> Vec<Value> {
        let sizes = Vec::from_iter(self.stage.op.ranges().iter().map(|range| range.end));
        let mut models = Vec::new();
        for &element in elements {
            let of = writer.function.type_of(element);
            models.push(writer.function.new_value(Type { rank: of.rank + sizes.len() as u8, ..of }));
        }
        write_parallel(writer, &models, &sizes, (Sink::Map, label), |writer, indices| {
            let renaming = self.stage.op.indices().iter().copied().zip(indices.iter().copied()).collect();
            write_body(&mut Element { writer, indices, renaming })
        })
    }

    /// Gives the arrays of the saved values, and those of the first states.
    fn write_start(&self, writer: &mut Writer<'_>) -> (Vec<Value>, Vec<Value>) {
        let Op::Loop { init, .. } = &self.walk.op else { unreachable!("a walk is a loop") };
        let values = Vec::from_iter(self.saved_values().chain(init.iter().copied()));
        let mut saved = self.write_map(writer, self.stage.label.derived("start"), &values, |element| {
            element.copy(self.before);
            element.renamed(&values)
        });
        let states = saved.split_off(values.len() - init.len());
        (saved, states)
    }

    /// Gives an element what it had before its loop.
    fn resume(&self, element: &mut Element<'_, '_>, saved: &[Value]) {
        for (value, &array) in self.saved_values().zip(saved) {
            let own = element.load_own(array);
            element.renaming.insert(value, own);
        }
        element.copy(self.before.iter().filter(|stmt| !is_saved(stmt)));
    }

    /// Gives the states after one more strip.
    fn write_part(
        &self,
        writer: &mut Writer<'_>,
        saved: &[Value],
        states: &[Value],
        extent: Extent,
        starts: &Starts,
    ) -> Vec<Value> {
        self.write_map(writer, self.stage.label.clone(), &self.walk.results, |element| {
            self.resume(element, saved);
            let mut walk = refresh(self.walk.clone(), element.writer.function, &mut element.renaming);
            let Op::Loop { init, .. } = &mut walk.op else { unreachable!("a walk is a loop") };
            *init = states.iter().map(|&array| element.load_own(array)).collect();
            starts.shift_loads(element.writer.function, &mut walk);
            extent.restrict(element.writer.function, &mut walk, 0);
            element.writer.stmts.push(walk);
            element.renamed(&self.walk.results)
        })
    }

    fn write_finish(&self, writer: &mut Writer<'_>, saved: &[Value], states: &[Value]) {
        let results = &as_map(self.stage).body.results;
        self.write_map(writer, self.stage.label.derived("finish"), results, |element| {
            self.resume(element, saved);
            for (&result, &array) in self.walk.results.iter().zip(states) {
                let state = element.load_own(array);
                element.renaming.insert(result, state);
            }
            element.copy(self.after);
            element.renamed(results)
        });
    }
}

/// The body of one of the three maps, as it is written.
struct Element<'a, 'w> {
    writer: &'a mut Writer<'w>,
    indices: &'a [Value],
    /// What stands for each value of the stage's body.
    renaming: Renaming,
}

impl Element<'_, '_> {
    fn copy<'s>(&mut self, stmts: impl IntoIterator<Item = &'s Stmt>) {
        for stmt in stmts {
            self.writer.stmts.push(refresh(stmt.clone(), self.writer.function, &mut self.renaming));
        }
    }

    fn renamed(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| *self.renaming.get(value).unwrap_or(value)).collect()
    }

    /// What this element gave to an array of an earlier map: a scalar, or a copy of its own part.
    fn load_own(&mut self, array: Value) -> Value {
        let (writer, indices) = (&mut *self.writer, self.indices);
        let of = writer.function.type_of(array);
        let sizes = Vec::from_iter((indices.len()..of.rank.into()).map(|axis| writer.dim(array, axis)));
        if sizes.is_empty() {
            return writer.load(array, indices);
        }
        let model = writer.function.new_value(Type { rank: sizes.len() as u8, ..of });
        write_parallel(writer, &[model], &sizes, (Sink::Map, Label::default()), |writer, inner| {
            vec![writer.load(array, &[indices, inner].concat())]
        })[0]
    }
}
