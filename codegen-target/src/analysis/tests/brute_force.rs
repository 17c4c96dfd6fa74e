//! Random kernels, and a run of a kernel's elements that records every value and load.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::Call;
use crate::host_ir::ArrayId;
use crate::ir::{Access, Block, Op, Parallel, Prim, Range, Scalar, Stmt, Value};
use crate::spec::{KernelSpec, Location, StageAxis};

/// An `i64` expression in these names, which may load from `key`.
pub fn random_index(random: &mut Rng, names: &[&str], depth: u32) -> String {
    if depth == 0 || random.u8(..5) == 0 {
        return names[random.usize(..names.len())].into();
    }
    let a = random_index(random, names, depth - 1);
    let b = random_index(random, names, depth - 1);
    let constant = random.i64(1..5);
    match random.u8(..16) {
        0 | 1 => format!("({a} + {b})"),
        2 => format!("({a} - {b})"),
        3 => format!("({a} + {constant})"),
        4 => format!("({a} - {constant})"),
        5 => format!("({a} * {constant})"),
        6 => format!("({a} * {b})"),
        7 => format!("({a} / {constant})"),
        8 => format!("({a} % {constant})"),
        9 => format!("({a} {} (abs({b}) + 1))", if random.bool() { "/" } else { "%" }),
        10 => format!("min({a}, {b})"),
        11 => format!("max({a}, {b})"),
        12 => format!("({a} {} {constant})", if random.bool() { ">>" } else { "&" }),
        13 => format!("abs({a})"),
        14 => format!("(if {a} < {b} {{ {a} }} else {{ {b} + {constant} }})"),
        _ => format!("i64(key[abs({a}) % 7])"),
    }
}

/// The call fails, by an index out of bounds or a divisor of zero.
pub struct Failed;

type Outcome<T = ()> = Result<T, Failed>;

pub struct Run<'a> {
    spec: &'a KernelSpec,
    call: &'a Call,
    /// The last value that each scalar had.
    pub values: BTreeMap<Value, Scalar>,
    pub loaded: BTreeMap<ArrayId, BTreeSet<Vec<i64>>>,
    pub met_empty_range: bool,
}

impl<'a> Run<'a> {
    pub fn new(spec: &'a KernelSpec, call: &'a Call) -> Self {
        let values = spec.host_values().iter().map(|(&value, expr)| (value, call.scalar(expr))).collect();
        Self { spec, call, values, loaded: BTreeMap::new(), met_empty_range: false }
    }

    /// Runs the element at these indices.
    pub fn element(&mut self, indices: &[i64]) -> Outcome {
        for (StageAxis { index, .. }, &position) in self.spec.stage().axes.iter().zip(indices) {
            self.values.insert(*index, position.into());
        }
        self.spec.statements().try_for_each(|stmt| self.statement(stmt))
    }

    fn integer(&self, value: Value) -> i64 {
        self.values[&value].to_integer() as i64
    }

    fn get(&self, values: &[Value]) -> Vec<Scalar> {
        values.iter().map(|value| self.values[value]).collect()
    }

    fn block(&mut self, block: &Block, args: Vec<Scalar>) -> Outcome<Vec<Scalar>> {
        self.values.extend(block.params.iter().copied().zip(args));
        block.stmts.iter().try_for_each(|stmt| self.statement(stmt))?;
        Ok(self.get(&block.results))
    }

    fn statement(&mut self, stmt: &Stmt) -> Outcome {
        let results = match &stmt.op {
            Op::Const(constant) => vec![*constant],
            Op::Prim(Prim::Div | Prim::Rem, args) if self.integer(args[1]) == 0 => return Err(Failed),
            Op::Prim(prim, args) => vec![prim.apply(&self.get(args))],
            Op::Load(access) => vec![self.load(access)?],
            Op::If { condition, then, .. } if self.integer(*condition) != 0 => self.block(then, Vec::new())?,
            Op::If { otherwise, .. } => self.block(otherwise, Vec::new())?,
            Op::Loop { range: Some(range), init, body } => {
                let mut state = self.get(init);
                for index in self.points(&[*range]) {
                    state = self.block(body, [index, state].concat())?;
                }
                state
            }
            Op::Parallel(parallel) => self.reduce(parallel)?,
            op => panic!("no random kernel has {op:?}"),
        };
        self.values.extend(stmt.results.iter().copied().zip(results));
        Ok(())
    }

    fn reduce(&mut self, parallel: &Parallel) -> Outcome<Vec<Scalar>> {
        let combiner = parallel.sink.combiner().unwrap();
        let mut total = self.get(&combiner.neutral);
        for indices in self.points(&parallel.ranges) {
            let element = self.block(&parallel.body, indices)?;
            total = self.block(&combiner.block, [total, element].concat())?;
        }
        Ok(total)
    }

    fn points(&mut self, ranges: &[Range]) -> Vec<Vec<Scalar>> {
        let ranges: Vec<_> = ranges.iter().map(|range| self.integer(range.start)..self.integer(range.end)).collect();
        let points = points_of(&ranges);
        self.met_empty_range |= points.is_empty();
        points.into_iter().map(|point| point.into_iter().map(Scalar::from).collect()).collect()
    }

    /// Arrays hold small numbers that follow from their indices.
    fn load(&mut self, access: &Access) -> Outcome<Scalar> {
        let Some(Location::Memory(array)) = self.spec.location_of(access.array) else {
            panic!("no random kernel has a private array");
        };
        let indices: Vec<i64> = access.indices.iter().map(|&index| self.integer(index)).collect();
        if !indices.iter().zip(&array.shape).all(|(index, size)| (0..self.call.integer(size)).contains(index)) {
            return Err(Failed);
        }
        let element = indices.iter().map(|&index| i128::from(index) * 3).sum::<i128>() % 5;
        self.loaded.entry(array.id).or_default().insert(indices);
        Ok(Scalar::from_integer(self.spec.function.type_of(access.array).scalar, element))
    }
}

/// Every point of a box.
pub fn points_of(ranges: &[std::ops::Range<i64>]) -> Vec<Vec<i64>> {
    let Some((last, outer)) = ranges.split_last() else { return vec![Vec::new()] };
    let extend = |point: Vec<i64>| last.clone().map(move |index| [&point[..], &[index]].concat());
    points_of(outer).into_iter().flat_map(extend).collect()
}
