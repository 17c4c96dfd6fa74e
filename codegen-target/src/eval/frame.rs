//! Runs sequential code.

use std::ops::ControlFlow;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::EvalError;
use super::array::{self, Array};
use super::code::{Code, Step, Task};
use crate::ir::{Access, Failure, Function, Op, Range, Stmt, Value, ViewUses};
use crate::ir::{Fault, FaultKind, FaultSite};

pub(super) type Outcome<T = ()> = Result<T, Box<EvalError>>;

/// A value on its way from one register to another.
pub(super) type Held<'a> = (u64, Option<Array<'a>>);

/// The registers of one function. There is no recursion, so one set serves all its calls.
pub(super) struct Frame<'a> {
    pub function: &'a Function,
    pub code: &'a Code<'a>,
    pub scalars: Vec<u64>,
    pub arrays: Vec<Option<Array<'a>>>,
    /// The arrays that are held in memory even if they are views.
    pub stored: FxHashSet<Value>,
}

/// A function that is running, and those that it may call.
pub(super) struct Machine<'a, 'm> {
    pub function: &'a Function,
    pub scalars: &'m mut [u64],
    pub arrays: &'m mut [Option<Array<'a>>],
    pub stored: &'m FxHashSet<Value>,
    pub helpers: &'m mut [Frame<'a>],
}

impl<'a> Frame<'a> {
    pub fn new(function: &'a Function, code: &'a Code<'a>, is_entry: bool) -> Self {
        let ViewUses { mut stored, outliving, .. } = ViewUses::of(function, is_entry);
        stored.extend(outliving);
        let values = function.types.len();
        Self { function, code, scalars: vec![0; values], arrays: vec![None; values], stored }
    }
}

impl<'a, 'm> Machine<'a, 'm> {
    /// Enters the function at this position of `frames`.
    pub fn enter(
        frames: &'m mut [Frame<'a>],
        position: usize,
        args: impl IntoIterator<Item = Held<'a>>,
    ) -> (Self, &'a Code<'a>) {
        let (helpers, rest) = frames.split_at_mut(position);
        let Frame { function, code, scalars, arrays, stored } = &mut rest[0];
        let mut machine = Self { function, scalars, arrays, stored, helpers };
        machine.put(&code.block.params, args);
        (machine, code)
    }

    pub fn bits(&self, value: Value) -> u64 {
        self.scalars[value.index()]
    }

    pub fn array(&self, value: Value) -> &Array<'a> {
        self.arrays[value.index()].as_ref().expect("an array lives until its last use")
    }

    pub fn width(&self, value: Value) -> usize {
        self.function.type_of(value).scalar.bytes()
    }

    pub fn count(&self, range: Range) -> usize {
        let count = (self.bits(range.end) as i64).saturating_sub(self.bits(range.start) as i64).max(0);
        usize::try_from(count).unwrap_or(usize::MAX)
    }

    pub fn get(&self, values: &[Value]) -> SmallVec<[Held<'a>; 4]> {
        values.iter().map(|&value| (self.bits(value), self.arrays[value.index()].clone())).collect()
    }

    pub fn put(&mut self, values: &[Value], held: impl IntoIterator<Item = Held<'a>>) {
        for (value, held) in values.iter().zip(held) {
            (self.scalars[value.index()], self.arrays[value.index()]) = held;
        }
    }

    pub fn release(&mut self, arrays: &[Value]) {
        arrays.iter().for_each(|value| self.arrays[value.index()] = None);
    }

    /// Assigns all at once, and drops `dead` in between.
    fn assign(&mut self, to: &[Value], from: &[Value], dead: &[Value]) {
        if dead.is_empty() && from.iter().all(|&value| !self.function.type_of(value).is_array()) {
            let mut bits = SmallVec::<[u64; 16]>::new();
            from.iter().for_each(|&value| bits.push(self.bits(value)));
            to.iter().zip(&bits).for_each(|(value, &bits)| self.scalars[value.index()] = bits);
        } else {
            let held = self.get(from);
            self.release(dead);
            self.put(to, held);
        }
    }

    /// Runs a block. An exit from a loop gives the loop's last state.
    pub fn run(&mut self, code: &'a Code<'a>) -> Outcome<ControlFlow<&'a [Value]>> {
        for step in &code.steps {
            if let ControlFlow::Break(state) = self.step(step)? {
                return Ok(ControlFlow::Break(state));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    #[inline(always)]
    pub fn step(&mut self, step: &'a Step<'a>) -> Outcome<ControlFlow<&'a [Value]>> {
        match *step {
            Step::Const(result, bits) => self.scalars[result.index()] = bits,
            Step::Prim(result, prim, of, [a, b, c]) => {
                self.scalars[result.index()] = prim.apply_bits(of, self.bits(a), self.bits(b), self.bits(c));
            }
            Step::Other(ref task) => {
                match &task.stmt.op {
                    Op::Load(access) => {
                        let position = self.locate(access, task.stmt)?;
                        let array = self.array(access.array);
                        self.scalars[task.stmt.results[0].index()] = match &array.view {
                            Some(view) => view.element(access.indices.iter().map(|&index| self.bits(index))),
                            None => array.get(position),
                        };
                    }
                    Op::Exit { when, state } if self.bits(*when) != 0 => return Ok(ControlFlow::Break(state)),
                    Op::Exit { .. } => {}
                    _ => return self.perform(task).map(ControlFlow::Continue),
                }
                self.release(&task.spent);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn perform(&mut self, task: &'a Task<'a>) -> Outcome {
        let Stmt { results, op, .. } = task.stmt;
        match op {
            Op::Call { helper, args } => {
                let args = self.get(args);
                self.release(&task.spent);
                let (mut callee, code) = Machine::enter(self.helpers, *helper, args);
                callee.store_views(&code.block.params, task.stmt)?;
                _ = callee.run(code)?;
                let held = callee.get(&code.block.results);
                callee.release(&code.dead);
                callee.release(&code.block.params);
                self.put(results, held);
                self.store_views(results, task.stmt)?;
            }
            Op::If { condition, .. } => {
                let side = &task.blocks[usize::from(self.bits(*condition) == 0)];
                _ = self.run(side)?;
                self.assign(results, &side.block.results, &side.dead);
                self.store_views(results, task.stmt)?;
            }
            Op::Loop { range, init, .. } => self.repeat(task, *range, init)?,
            Op::Parallel(parallel) => self.parallel(task, parallel)?,
            _ => self.compute(task)?,
        }
        self.release(&task.dead);
        Ok(())
    }

    /// Runs an operation that has no blocks.
    fn compute(&mut self, task: &'a Task<'a>) -> Outcome {
        let stmt = task.stmt;
        let held = match &stmt.op {
            Op::Prim(_, args) if self.bits(args[1]) == 0 => return Err(fault(stmt, FaultKind::DivisionByZero, [0; 2])),
            Op::Prim(prim, args) => {
                let of = self.function.type_of(args[0]).scalar;
                (prim.apply_bits(of, self.bits(args[0]), self.bits(args[1]), 0), None)
            }
            // Either form is right. Going by the number of rows has the tests of the passes run both.
            Op::Pays { operands, .. } => (self.bits(operands[0]) % 2, None),
            Op::Dim { array, axis } => (self.array(*array).shape[*axis] as u64, None),
            Op::Update(access, value) => {
                let position = self.locate(access, stmt)?;
                let mut array = self.array(access.array).clone();
                self.release(&task.spent);
                array.set(position, self.bits(*value));
                (0, Some(array))
            }
            Op::Literal { shape, elements } => {
                let (width, mut bytes) = (self.width(stmt.results[0]), Vec::new());
                elements.iter().for_each(|&element| array::push(&mut bytes, width, self.bits(element)));
                (0, Some(Array::new(shape, width, bytes)))
            }
            Op::Reshape { array, dims } => {
                let shape = dims.iter().map(|&size| self.bits(size) as usize).collect();
                (0, Some(Array { shape, ..self.array(*array).clone() }))
            }
            Op::Sample { array, name, .. } if self.array(*array).shape.contains(&0) => {
                return Err(fault(stmt, FaultKind::EmptySample(name.clone()), [0; 2]));
            }
            Op::Sample { array, coordinates, .. } => {
                let at: SmallVec<[f32; 3]> =
                    coordinates.iter().map(|&at| f32::from_bits(self.bits(at) as u32)).collect();
                (self.array(*array).sample(&at, 0, 0).to_bits().into(), None)
            }
            Op::Check { ok, failure } if self.bits(*ok) == 0 => {
                let (kind, details) = match failure.clone() {
                    Failure::Assertion(message) => return Err(fault(stmt, FaultKind::Assertion(message), [0; 2])),
                    Failure::Sizes { places, sizes } => (FaultKind::Sizes(places), sizes),
                    Failure::Bounds { array, axis, index, size } => (FaultKind::Bounds { array, axis }, [index, size]),
                };
                return Err(fault(stmt, kind, details.map(|value| self.bits(value) as i64)));
            }
            _ => return Ok(()),
        };
        self.release(&task.spent);
        self.put(&stmt.results, [held]);
        Ok(())
    }

    fn repeat(&mut self, task: &'a Task<'a>, range: Option<Range>, init: &[Value]) -> Outcome {
        let body = &task.blocks[0];
        let (index, state) = body.block.params.split_at(usize::from(range.is_some()));
        self.assign(state, init, &task.spent);
        let mut turns = range.map(|range| self.bits(range.start) as i64..self.bits(range.end) as i64);
        loop {
            if let Some(turns) = &mut turns {
                let Some(turn) = turns.next() else { break };
                self.scalars[index[0].index()] = turn as u64;
            }
            if let ControlFlow::Break(last) = self.run(body)? {
                self.assign(state, last, state);
                body.block.stmts.iter().for_each(|stmt| self.release(&stmt.results));
                break;
            }
            self.assign(state, &body.block.results, &body.dead);
        }
        self.assign(&task.stmt.results, state, state);
        Ok(())
    }

    /// The row-major position of an element.
    #[inline]
    fn locate(&self, access: &Access, stmt: &Stmt) -> Outcome<usize> {
        let mut position = 0usize;
        for (axis, (&index, &size)) in access.indices.iter().zip(&self.array(access.array).shape).enumerate() {
            let index = self.bits(index);
            if index >= size as u64 {
                // Tests of the passes tell a wrong proof by the missing name.
                let array = if access.checked >> axis & 1 == 1 { access.name.clone() } else { Default::default() };
                let kind = FaultKind::Bounds { array, axis };
                return Err(fault(stmt, kind, [index as i64, size as i64]));
            }
            position = position.wrapping_mul(size).wrapping_add(index as usize);
        }
        Ok(position)
    }
}

#[cold]
fn fault(stmt: &Stmt, kind: FaultKind, details: [i64; 2]) -> Box<EvalError> {
    Box::new(Fault { site: FaultSite { kind, origin: stmt.origin.clone() }, details }.into())
}
