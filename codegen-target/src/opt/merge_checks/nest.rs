//! The loops and parallel operations around a block, and an index's extremes over all their iterations.
//!
//! A check of `x[i + 255]` for the last `i` stands for that check in every iteration. It is the same for all lanes of a
//! vector, so a branch on it needs no mask, and often the host can make it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::BoundsCheck;
use super::cover::MOST_STEPS;
use crate::ir::{Function, Op, Prim, Range, Stmt, Value};
use crate::opt::dead::may_assert;
use crate::opt::edit::Writer;
use crate::opt::polynomial::{self, Polynomial};

/// How a block is run by the statement around it.
#[derive(Clone)]
pub(super) enum Level {
    /// To its end, once for each index of these ranges.
    Whole(Vec<Range>),
    /// Perhaps not, or perhaps not to its end.
    Conditional,
}

pub(super) struct Nest<'a> {
    /// The blocks that are open inside the function's own, which has depth 0.
    levels: Vec<Level>,
    depths: FxHashMap<Value, usize>,
    /// The range of each index of a whole level.
    ranges: FxHashMap<Value, Range>,
    /// The entry's scalars, and what is computed from them alone. A check of those is surely made by the host.
    host_values: FxHashSet<Value>,
    is_helper: bool,
    /// Whether each helper holds a check.
    helper_checks: &'a [bool],
}

impl<'a> Nest<'a> {
    pub fn new(function: &Function, is_helper: bool, helper_checks: &'a [bool]) -> Self {
        let params = &function.body.params;
        Self {
            levels: Vec::new(),
            depths: params.iter().map(|&param| (param, 0)).collect(),
            ranges: FxHashMap::default(),
            host_values: if is_helper { FxHashSet::default() } else { params.iter().copied().collect() },
            is_helper,
            helper_checks,
        }
    }

    pub fn is_outermost(&self) -> bool {
        self.levels.is_empty()
    }

    /// Whether a failure of the operation may be meant to keep later accesses from running.
    pub fn may_assert(&self, op: &Op) -> bool {
        may_assert(op, self.helper_checks)
    }

    /// How each of an operation's blocks is run.
    pub fn levels_of(&self, op: &Op) -> [Level; 2] {
        let may_assert = |op: &Op| self.may_assert(op);
        let first = match op {
            Op::Loop { range: Some(range), body, .. } if !body.has_exit() && !body.any(&may_assert) => {
                Level::Whole(vec![*range])
            }
            Op::Parallel(parallel) if !parallel.body.any(&may_assert) => Level::Whole(parallel.ranges.clone()),
            _ => Level::Conditional,
        };
        [first, Level::Conditional]
    }

    pub fn enter(&mut self, level: Level, params: &[Value]) {
        if let Level::Whole(ranges) = &level {
            self.ranges.extend(params.iter().copied().zip(ranges.iter().copied()));
        }
        self.levels.push(level);
        self.depths.extend(params.iter().map(|&param| (param, self.levels.len())));
    }

    pub fn leave(&mut self) {
        self.levels.pop();
    }

    /// Records a statement of the innermost block.
    pub fn define(&mut self, stmt: &Stmt) {
        self.depths.extend(stmt.results.iter().map(|&result| (result, self.levels.len())));
        let is_from_inputs = match &stmt.op {
            Op::Const(_) => true,
            Op::Prim(_, args) => args.iter().all(|arg| self.host_values.contains(arg)),
            _ => false,
        };
        if is_from_inputs && self.is_outermost() && !self.is_helper {
            self.host_values.extend(&stmt.results);
        }
    }

    /// Whether the host can make a check of the innermost block before the whole nest.
    pub fn is_known_to_host(&self, check: &BoundsCheck) -> bool {
        let is_known = |value: Value| self.host_values.contains(&value);
        !self.is_outermost() && is_known(check.size) && self.has_extremes(&check.index, 0, is_known)
    }

    /// Whether the levels inside `depth` run over a box of indices, and `index` is affine in those. The bounds of the
    /// box and all other factors must be `is_fixed`.
    fn has_extremes(&self, index: &Polynomial, depth: usize, is_fixed: impl Fn(Value) -> bool) -> bool {
        let is_box = self.levels[depth..].iter().all(|level| match level {
            Level::Whole(ranges) => ranges.iter().all(|range| is_fixed(range.start) && is_fixed(range.end)),
            Level::Conditional => false,
        });
        let mut total_slope = 0u64;
        for (factors, coefficient) in &index.terms {
            if self.range_inside(factors, depth).is_some() {
                total_slope = total_slope.saturating_add(coefficient.unsigned_abs());
            } else if !factors.iter().all(|&factor| is_fixed(factor)) {
                return false;
            }
        }
        is_box && total_slope <= MOST_STEPS
    }

    /// The range of a product that is only the index of a level inside `depth`.
    fn range_inside(&self, factors: &[Value], depth: usize) -> Option<Range> {
        match factors {
            [index] if self.depths[index] > depth => self.ranges.get(index).copied(),
            _ => None,
        }
    }

    /// Writes whether the innermost block never runs, in a nest that the host knows.
    pub fn write_is_empty(&self, writer: &mut Writer<'_>) -> Value {
        let mut are_empty = Vec::new();
        for level in &self.levels {
            if let Level::Whole(ranges) = level {
                are_empty.extend(ranges.iter().map(|range| writer.prim(Prim::Le, &[range.end, range.start])));
            }
        }
        writer.fold(Prim::Or, false, &are_empty)
    }

    /// Writes the least and the greatest index of a check, over as many levels as it has extremes.
    ///
    /// Only the first `size + 1` indices of a range count. One of those is out of bounds already, and so few steps
    /// cannot wrap around.
    pub fn write_extremes(&self, writer: &mut Writer<'_>, check: &BoundsCheck, size: Value) -> [Value; 2] {
        let has_extremes_from = |&depth: &usize| {
            let is_fixed = |value: Value| self.depths.get(&value).is_some_and(|&own| own <= depth);
            // The size may have been removed as dead code, and the array may be private.
            let has_fixed_size = is_fixed(check.size) || is_fixed(check.array);
            has_fixed_size && self.has_extremes(&check.index, depth, is_fixed)
        };
        let depth = (0..self.levels.len()).find(has_extremes_from).unwrap_or(self.levels.len());
        let mut least = check.index.clone();
        let mut greatest = check.index.clone();
        for (factors, coefficient) in &check.index.terms {
            let Some(range) = self.range_inside(factors, depth) else { continue };
            let count = writer.prim(Prim::Span, &[range.start, range.end]);
            let steps = writer.fold(Prim::Add, -1i64, &[count]);
            let steps = writer.prim(Prim::Min, &[steps, size]);
            let last = writer.prim(Prim::Add, &[range.start, steps]);
            let [low, high] = if *coefficient > 0 { [range.start, last] } else { [last, range.start] };
            least = least.substitute(factors.clone(), &Polynomial::atom(smallvec::smallvec![low]));
            greatest = greatest.substitute(factors.clone(), &Polynomial::atom(smallvec::smallvec![high]));
        }
        [polynomial::write(writer, &least), polynomial::write(writer, &greatest)]
    }
}
