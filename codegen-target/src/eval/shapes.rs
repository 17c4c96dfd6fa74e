//! Finds the inner sizes of a map with no elements, whose body never runs.

use rustc_hash::FxHashSet;

use super::array::{Array, Shape};
use super::code::{Code, Step, Task};
use super::frame::Machine;
use crate::ir::{Access, Op, Sink, Value};

impl<'a> Machine<'a, '_> {
    /// Leaves an array of the right shape in each of a body's array results.
    pub fn find_shapes(&mut self, body: &'a Code<'a>) {
        if body.block.results.iter().any(|&value| self.function.type_of(value).is_array()) {
            self.sketch(body, &mut body.block.params.iter().copied().collect());
        }
    }

    /// Runs what does not depend on `unknown`, since sizes are among that. Other arrays get shapes but no elements.
    fn sketch(&mut self, code: &'a Code<'a>, unknown: &mut FxHashSet<Value>) {
        for (stmt, step) in code.block.stmts.iter().zip(&code.steps) {
            let mut known = true;
            stmt.for_each_use(&mut |value| known &= !unknown.contains(&value));
            // Running a statement drops arrays that the other side of a branch may still need.
            let mut used = Vec::new();
            stmt.for_each_use(&mut |value| used.extend(self.arrays[value.index()].is_some().then_some(value)));
            let held = self.get(&used);
            let ran = (known || matches!(stmt.op, Op::Dim { .. })) && self.step(step).is_ok();
            self.put(&used, held);
            if ran {
                continue;
            }
            // What fails for no element counts as zero.
            stmt.results.iter().for_each(|value| self.scalars[value.index()] = 0);
            unknown.extend(stmt.results.iter().filter(|&&value| !known || self.function.type_of(value).is_array()));
            if let Step::Other(task) = step {
                self.sketch_results(task, unknown);
            }
        }
    }

    /// Stores the views that a call or an `if` passes, as a run would. If memory runs out, only their shapes are known.
    fn store_or_forget(&mut self, passed: &[Value], task: &Task, unknown: &mut FxHashSet<Value>) {
        if self.store_views(passed, task.stmt).is_err() {
            unknown.extend(passed.iter().filter(|value| self.arrays[value.index()].is_some()));
        }
    }

    fn sketch_results(&mut self, task: &'a Task<'a>, unknown: &mut FxHashSet<Value>) {
        let results = &task.stmt.results;
        let shapes: Vec<Shape> = match &task.stmt.op {
            Op::Update(Access { array, .. }, _) => vec![self.shape_around(&[], *array)],
            Op::Literal { shape, .. } => vec![shape[..].into()],
            Op::Reshape { dims, .. } => vec![dims.iter().map(|&size| self.bits(size) as usize).collect()],
            Op::Loop { init, .. } => init.iter().map(|&value| self.shape_around(&[], value)).collect(),
            Op::If { condition, .. } => {
                let side = &task.blocks[usize::from(self.bits(*condition) == 0)];
                self.sketch(side, unknown);
                for (result, given) in results.iter().zip(&side.block.results) {
                    if !unknown.contains(condition) && !unknown.contains(given) {
                        unknown.remove(result);
                    }
                }
                self.put(results, self.get(&side.block.results));
                return self.store_or_forget(results, task, unknown);
            }
            Op::Call { helper, args } => {
                let held = self.get(args);
                let (mut callee, code) = Machine::enter(self.helpers, *helper, held);
                let params = code.block.params.iter().zip(args);
                let mut inside: FxHashSet<Value> =
                    params.filter(|(_, arg)| unknown.contains(arg)).map(|(&param, _)| param).collect();
                callee.store_or_forget(&code.block.params, task, &mut inside);
                callee.sketch(code, &mut inside);
                for (result, _) in results.iter().zip(&code.block.results).filter(|(_, given)| !inside.contains(given))
                {
                    unknown.remove(result);
                }
                let held = callee.get(&code.block.results);
                self.put(results, held);
                return self.store_or_forget(results, task, unknown);
            }
            Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Scan(_)) => {
                let counts: Shape = parallel.ranges.iter().map(|&range| self.count(range)).collect();
                unknown.extend(&parallel.body.params);
                self.sketch(&task.blocks[0], unknown);
                parallel.body.results.iter().map(|&value| self.shape_around(&counts, value)).collect()
            }
            _ => return,
        };
        for (&result, shape) in results.iter().zip(shapes).filter(|(_, shape)| !shape.is_empty()) {
            self.arrays[result.index()] = Some(Array::new(&shape, self.width(result), Vec::new()));
        }
    }
}
