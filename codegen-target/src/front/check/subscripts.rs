//! Indices and slices, and the region of an array that they select.
//!
//! A region's bounds are checked once, when it is selected. A device goes on after a failed check, so whoever then
//! accesses the region without checks must do so only if [`Region::is_valid`].

use std::sync::Arc;

use super::Checker;
use super::expr::Operand;
use super::infer::Kind;
use super::sizes::{Extent, Linear};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Expr, ExprKind};
use crate::ir::{Failure, Op, Prim, Scalar, ScalarType, Value};

/// What stands for one axis between brackets. Its values are `i64`s.
#[derive(Clone, Copy)]
pub enum Subscript {
    Index(Value),
    Slice(Slice),
}

/// A slice with the parts that are written.
#[derive(Clone, Copy, Default)]
pub struct Slice {
    pub start: Option<Value>,
    pub end: Option<Value>,
    pub step: Option<Value>,
}

/// The size of an axis that is about to be made.
#[derive(Clone)]
pub struct Count {
    /// Never negative.
    pub value: Value,
    /// The same as a form, which stands for zero where it is negative.
    pub form: Linear,
}

/// The indices `start + k * step` for `k` in `0..count`.
pub struct Progression {
    pub start: Value,
    pub step: Value,
    pub count: Count,
}

/// What a region takes of one axis.
pub enum Selection {
    Index(Value),
    Slice(Progression),
}

pub struct Region {
    /// One for each axis of the array.
    pub axes: Vec<Selection>,
    /// Whether every check of the region has passed, so that all its elements are in bounds.
    pub is_valid: Value,
}

impl Region {
    /// The region's own shape.
    pub fn counts(&self) -> Vec<Count> {
        let count = |axis: &Selection| match axis {
            Selection::Index(_) => None,
            Selection::Slice(slice) => Some(slice.count.clone()),
        };
        self.axes.iter().filter_map(count).collect()
    }
}

/// A selection, with whether it is in bounds and the index to report if it is not.
struct Checked {
    selection: Selection,
    ok: Value,
    index: Value,
}

/// All the integers from a slice's start toward its end, which is left out.
struct Stretch {
    count: Count,
    is_empty: Value,
    /// Whether they are in bounds, given that there are any.
    is_inside: Value,
}

/// Which way a step goes.
#[derive(Clone, Copy)]
pub enum Direction {
    Up,
    Down,
    /// Up if this `bool` holds.
    UpIf(Value),
}

impl Checker<'_, '_> {
    /// An index or a bound of any integer type, as an `i64`.
    pub fn index(&mut self, expr: &Expr, what: &str) -> Result<Value> {
        let operand = self.operand(expr)?;
        self.as_index(&operand, what)
    }

    pub fn as_index(&mut self, (value, span): &Operand, what: &str) -> Result<Value> {
        let Some(scalar) = self.as_scalar(value).filter(|&scalar| self.kind(scalar).or_default().is_integer()) else {
            fail!(*span, "{what} must be an integer, but has type `{}`", self.describe(value));
        };
        if self.unify(scalar, ScalarType::I64) {
            return Ok(scalar);
        }
        let fitting = match self.kind(scalar) {
            Kind::Known(ScalarType::U64) => {
                let most = self.constant(Scalar::from_integer(ScalarType::U64, i64::MAX.into()));
                self.prim(Prim::Min, &[scalar, most])
            }
            _ => scalar,
        };
        let index = self.prim(Prim::Convert(ScalarType::I64), &[fitting]);
        // A literal keeps its value, so that `0u8..3u8` is a constant range.
        let literal = self.linear(scalar).as_constant().filter(|&literal| fitting == scalar || literal >= 0);
        self.facts[index.index()].forms.extend(literal.map(Linear::from));
        Ok(index)
    }

    pub fn subscript(&mut self, expr: &Expr) -> Result<Subscript> {
        let ExprKind::Slice(slice) = &expr.kind else { return self.index(expr, "an index").map(Subscript::Index) };
        let mut bound = |bound: &Option<Expr>| bound.as_ref().map(|it| self.index(it, "a slice's bound")).transpose();
        let (start, end) = (bound(&slice.start)?, bound(&slice.end)?);
        let step = slice.step.as_ref().map(|step| self.step(step)).transpose()?;
        Ok(Subscript::Slice(Slice { start, end, step }))
    }

    /// What follows `by`. A zero is refused if it is constant, and otherwise fails the run.
    pub fn step(&mut self, expr: &Expr) -> Result<Value> {
        let step = self.index(expr, "a step")?;
        match self.linear(step).as_constant() {
            Some(0) => fail!(expr.span, "a step cannot be 0"),
            Some(constant) => Ok(self.index_constant(constant)),
            None => {
                let zero = self.index_constant(0);
                let ok = self.prim(Prim::Ne, &[step, zero]);
                let check = Op::Check { ok, failure: Failure::Assertion("a step cannot be 0".into()) };
                self.located(expr.span, |checker| checker.push(check, Vec::new()));
                Ok(step)
            }
        }
    }

    /// Selects a region of an array, and checks its bounds. Axes that have no subscript are taken whole.
    pub fn region(&mut self, array: Value, subscripts: &[Subscript], name: &Arc<str>) -> Region {
        let mut region = Region { axes: Vec::new(), is_valid: self.constant(true) };
        for axis in 0..self.rank(array) {
            let whole = self.count_of(Extent::Axis(array, axis));
            let size = whole.value;
            let Checked { selection, ok, index } =
                match subscripts.get(axis).unwrap_or(&Subscript::Slice(Slice::default())) {
                    &Subscript::Index(index) => {
                        Checked { selection: Selection::Index(index), ok: self.is_inside(index, size), index }
                    }
                    Subscript::Slice(slice @ Slice { start: None, end: None, .. }) => {
                        region.axes.push(Selection::Slice(self.whole_axis(whole, slice.step)));
                        continue;
                    }
                    &Subscript::Slice(slice) => self.part_of_axis(size, slice),
                };
            let failure = Failure::Bounds { array: Arc::clone(name), axis, index, size };
            self.push(Op::Check { ok, failure }, Vec::new());
            region.is_valid = self.prim(Prim::And, &[region.is_valid, ok]);
            region.axes.push(selection);
        }
        region
    }

    /// The indices in the array of the region's element at `at`.
    pub fn indices_in(&mut self, region: &Region, at: &[Value]) -> Vec<Value> {
        let mut at = at.iter();
        let index = |axis: &Selection| match axis {
            Selection::Index(index) => *index,
            Selection::Slice(Progression { start, step, .. }) => {
                let position = *at.next().expect("each slice has an index");
                self.multiply_add(position, Extent::Scalar(*step), *start)
            }
        };
        region.axes.iter().map(index).collect()
    }

    /// An extent as the size of a new axis.
    pub fn count_of(&mut self, extent: Extent) -> Count {
        let value = self.extent(extent);
        let form = self.form(extent);
        if let Extent::Axis(..) = extent {
            return Count { value, form };
        }
        let zero = self.index_constant(0);
        Count { value: self.prim(Prim::Span, &[zero, value]), form }
    }

    pub fn is_inside(&mut self, index: Value, size: Value) -> Value {
        let zero = self.index_constant(0);
        let sides = [self.prim(Prim::Le, &[zero, index]), self.prim(Prim::Lt, &[index, size])];
        self.prim(Prim::And, &sides)
    }

    pub fn direction(&mut self, step: Value) -> Direction {
        match self.linear(step).as_constant() {
            Some(0..) => Direction::Up,
            Some(_) => Direction::Down,
            None => {
                let zero = self.index_constant(0);
                Direction::UpIf(self.prim(Prim::Le, &[zero, step]))
            }
        }
    }

    pub fn by_direction(&mut self, direction: Direction, up: Value, down: Value) -> Value {
        match direction {
            Direction::Up => up,
            Direction::Down => down,
            Direction::UpIf(goes_up) => self.prim(Prim::Select, &[goes_up, up, down]),
        }
    }

    pub fn offset(&mut self, value: Value, by: i64) -> Value {
        let by = self.index_constant(by);
        self.prim(Prim::Add, &[value, by])
    }

    /// Where a slice starts if it does not say.
    fn near_end(&mut self, size: Value, direction: Direction) -> Value {
        let (first, last) = (self.index_constant(0), self.offset(size, -1));
        self.by_direction(direction, first, last)
    }

    /// A slice with no bounds, which needs no check.
    fn whole_axis(&mut self, whole: Count, step: Option<Value>) -> Progression {
        let step = step.unwrap_or_else(|| self.index_constant(1));
        let direction = self.direction(step);
        Progression { start: self.near_end(whole.value, direction), step, count: self.count_steps(whole, step) }
    }

    fn part_of_axis(&mut self, size: Value, slice: Slice) -> Checked {
        let step = slice.step.unwrap_or_else(|| self.index_constant(1));
        let direction = self.direction(step);
        let start = slice.start.unwrap_or_else(|| self.near_end(size, direction));
        let end = slice.end.unwrap_or_else(|| {
            let before_first = self.index_constant(-1);
            self.by_direction(direction, size, before_first)
        });
        let stretch = self.stretch(start, end, direction, size);
        let count = self.count_steps(stretch.count, step);
        let turns = self.offset(count.value, -1);
        let last = self.multiply_add(turns, Extent::Scalar(step), start);
        let starts_inside = self.is_inside(start, size);
        let mut ok = self.prim(Prim::Or, &[stretch.is_empty, stretch.is_inside]);
        // A longer step may stop short of `end`. This alone would do, but only the stretch's test is easy to prove.
        if !matches!(self.linear(step).as_constant(), Some(1 | -1)) {
            let ends_inside = self.is_inside(last, size);
            let steps_inside = self.prim(Prim::And, &[starts_inside, ends_inside]);
            ok = self.prim(Prim::Or, &[ok, steps_inside]);
        }
        let index = self.prim(Prim::Select, &[starts_inside, last, start]);
        Checked { selection: Selection::Slice(Progression { start, step, count }), ok, index }
    }

    fn stretch(&mut self, start: Value, end: Value, direction: Direction, size: Value) -> Stretch {
        let (low, high) = (self.by_direction(direction, start, end), self.by_direction(direction, end, start));
        let zero = self.index_constant(0);
        let form = self.distance(low, high);
        let of_bounds = [low, high].into_iter().map(|bound| self.variation(bound)).collect();
        let (count, is_empty, lowest, fits);
        if self.linear(low).shares_atom(&self.linear(high)) || self.form_variation(&form) != of_bounds {
            // The bounds move together, as in `i..i + 3`. Later stages must see that the count does not move.
            let length = self.compute(&form);
            let below = self.prim(Prim::Sub, &[start, length]);
            let last_downward = self.offset(below, 1);
            lowest = self.by_direction(direction, start, last_downward);
            let room = self.prim(Prim::Sub, &[size, lowest]);
            fits = self.prim(Prim::Le, &[length, room]);
            is_empty = self.prim(Prim::Le, &[length, zero]);
            count = self.count_of(Extent::Scalar(length));
        } else {
            let (last_upward, last_downward) = (self.offset(end, -1), self.offset(end, 1));
            lowest = self.by_direction(direction, start, last_downward);
            let highest = self.by_direction(direction, last_upward, start);
            fits = self.prim(Prim::Lt, &[highest, size]);
            is_empty = self.prim(Prim::Le, &[high, low]);
            count = Count { value: self.prim(Prim::Span, &[low, high]), form };
        }
        let is_natural = self.prim(Prim::Le, &[zero, lowest]);
        Stretch { count, is_empty, is_inside: self.prim(Prim::And, &[is_natural, fits]) }
    }

    /// The form of `high - low`.
    pub fn distance(&self, low: Value, high: Value) -> Linear {
        let (low, high) = (self.linear(low), self.linear(high));
        match (low.as_constant(), high.as_constant()) {
            (Some(low), Some(high)) => high.saturating_sub(low).into(),
            _ => high.plus(-1, &low),
        }
    }

    /// How many of `all` consecutive integers a step visits. A zero step, which has failed, counts as 1.
    pub fn count_steps(&mut self, all: Count, step: Value) -> Count {
        let constant_stride = self.linear(step).as_constant().map(i64::saturating_abs);
        let stride = match constant_stride {
            Some(1) => return all,
            Some(stride) => self.index_constant(stride),
            None => {
                let (least, one) = (self.index_constant(-i64::MAX), self.index_constant(1));
                let negatable = self.prim(Prim::Max, &[step, least]);
                let magnitude = self.prim(Prim::Abs, &[negatable]);
                self.prim(Prim::Max, &[magnitude, one])
            }
        };
        let (zero, others) = (self.index_constant(0), self.offset(all.value, -1));
        let later = self.prim(Prim::Div, &[others, stride]);
        let choice = [self.prim(Prim::Lt, &[zero, all.value]), self.offset(later, 1), zero];
        let count = self.prim(Prim::Select, &choice);
        let value = self.prim(Prim::Span, &[zero, count]);
        self.facts[value.index()].is_size = true;
        if let (Some(all), Some(stride)) = (all.form.as_constant(), constant_stride) {
            let count = (all.max(0) as u64).div_ceil(stride as u64) as i64;
            self.facts[value.index()].forms.push(count.into());
        }
        Count { value, form: self.linear(value) }
    }
}
