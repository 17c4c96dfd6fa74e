//! Makes room for a `map` or `scan` in a body whose size differs from element to element, or from turn to turn.
//!
//! The host allocates, so it needs one size. Interval arithmetic over the ranges around the operation gives the
//! largest. The operation runs over all of that room but computes only the part in use, and its value is a view of that
//! part:
//!
//! ```text
//! for k in 0..m { let t = map j in 0..k { f(j) }; … }
//!
//! for k in 0..m { let t = (map j in 0..m - 1 { if j < k { f(j) } else { 0 } })[..k]; … }
//! ```

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Checker;
use super::infer::Pending;
use super::ranges::Axis;
use super::sizes::{Extent, Linear, Variation};
use super::subscripts::Count;
use super::types::Val;
use crate::front::diagnostic::{Result, fail};
use crate::front::limits::with_stack;
use crate::front::syntax::Span;
use crate::ir::{Block, Failure, Op, Prim, Range, ScalarType, Sink, Value, View};

/// What can bound an integer that differs between elements, apart from its linear form.
#[derive(Clone)]
pub enum Definition {
    Counter(Range),
    Prim(Prim, SmallVec<[Value; 3]>),
    /// The size of an axis, which is 0 where the form is negative.
    Size(Linear),
}

pub type Definitions = FxHashMap<Value, Definition>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Lower,
    Upper,
}

impl Side {
    fn opposite(self) -> Self {
        if self == Self::Lower { Self::Upper } else { Self::Lower }
    }

    /// What picks the value that lies further to this side.
    fn further(self) -> Prim {
        if self == Self::Lower { Prim::Min } else { Prim::Max }
    }
}

impl Checker<'_, '_> {
    pub fn note_counter(&mut self, counter: Value, range: Range) {
        self.note_definition(counter, || Definition::Counter(range));
    }

    pub fn note_operands(&mut self, value: Value, prim: Prim, args: &[Value]) {
        use Prim::{Convert, Div, Max, Min, Select, Span};
        if matches!(prim, Min | Max | Select | Span | Div | Convert(ScalarType::I64)) {
            self.note_definition(value, || Definition::Prim(prim, args.into()));
        }
    }

    pub fn note_definition(&mut self, value: Value, definition: impl FnOnce() -> Definition) {
        if self.variation(value).includes(Variation::ELEMENT) {
            self.definitions.insert(value, definition());
        }
    }

    /// Makes an axis count from 0 through the most indices that it can have.
    pub fn make_room(&mut self, axis: &mut Axis, span: Span) -> Result<()> {
        let Some(most) = Bounder { checker: self, found: FxHashMap::default() }.of_form(&axis.size, Side::Upper) else {
            fail!(
                span,
                "a `map`, `scan` or `sort` inside a parallel body needs room for its largest size, but the ranges around \
                 this one do not bound it; end it at `min(…, most)`, where `most` is the same for every element"
            );
        };
        self.demand_uniform(self.variation(most));
        let room = self.count_of(Extent::Scalar(most));
        let count = self.prim(Prim::Span, &[axis.range.start, axis.range.end]);
        // Only bounds that wrap around can make this fail.
        let ok = self.prim(Prim::Le, &[count, room.value]);
        let failure = Failure::Assertion("the largest size of this range fits an `i64`".into());
        self.push(Op::Check { ok, failure }, Vec::new());
        let value = self.prim(Prim::Min, &[count, room.value]);
        axis.used = Some(Count { value, form: std::mem::replace(&mut axis.size, room.form) });
        axis.range = Range { start: self.index_constant(0), end: room.value };
        Ok(())
    }

    /// Makes a body skip the room that is not in use. `first` is the first value that it made.
    pub fn skip_unused(&mut self, axes: &[Axis], body: Block, sink: &Sink, first: Value, span: Span) -> Result<Block> {
        if axes.iter().all(|axis| axis.used.is_none()) {
            return Ok(body);
        }
        let Block { params, stmts, results } = body;
        let around = self.open();
        let mut condition = self.constant(true);
        for (axis, &counter) in axes.iter().zip(&params) {
            if let Some(used) = &axis.used {
                let is_used = self.prim(Prim::Lt, &[counter, used.value]);
                condition = self.prim(Prim::And, &[condition, is_used]);
            }
        }
        let outer = self.open();
        let fillers = match sink.combiner() {
            Some(combiner) => combiner.neutral.clone(),
            None => results.iter().map(|&model| self.zeros_like(model, first, span)).collect::<Result<_>>()?,
        };
        let otherwise = self.close(outer, Vec::new(), fillers);
        let merged = self.arrays_of(&results, 0);
        let then = Block { params: Vec::new(), stmts, results };
        self.push(Op::If { condition, then, otherwise }, merged.clone());
        Ok(self.close(around, params, merged))
    }

    fn zeros_like(&mut self, model: Value, first: Value, span: Span) -> Result<Value> {
        let zero = self.deferred_constant(self.class(model), Pending::Neutral(Prim::Add), span);
        let mut counts = Vec::new();
        for axis in 0..self.rank(model) {
            let form = self.form(Extent::Axis(model, axis));
            if !form.predates(first) {
                fail!(span, "the size of this `map` varies, so those of its values must be computed before it");
            }
            counts.push(self.compute(&form));
        }
        Ok(if counts.is_empty() { zero } else { self.over(&counts, Sink::Map, |_, _| vec![zero])[0] })
    }

    /// The part of an operation's value that is in use, given [`Axis::used`] for each of its first axes.
    pub fn used_part(&mut self, used: &[Option<Count>], mut value: Val, span: Span) -> Val {
        if used.iter().all(Option::is_none) {
            return value;
        }
        for leaf in &mut value.leaves {
            let (room, rank) = (*leaf, self.rank(*leaf));
            let count = |axis: usize| {
                let used = used.get(axis).cloned().flatten();
                used.unwrap_or_else(|| self.count_of(Extent::Axis(room, axis)))
            };
            let counts = (0..rank).map(count).collect();
            *leaf =
                self.view(View::Elements, counts, None, span, |checker, at| checker.load_unchecked(room, at.into()));
            self.ragged.entry(*leaf).and_modify(|ragged| ragged.noun = "array");
        }
        value
    }
}

/// Emits bounds that are the same for every element.
struct Bounder<'c, 'a, 'p> {
    checker: &'c mut Checker<'a, 'p>,
    found: FxHashMap<(Value, Side), Option<Value>>,
}

impl Bounder<'_, '_, '_> {
    fn of_form(&mut self, form: &Linear, side: Side) -> Option<Value> {
        let mut sum = self.checker.index_constant(form.constant);
        for &((value, axis), factor) in &form.terms {
            let atom = match self.checker.rank(value) {
                0 => value,
                _ => self.checker.extent(Extent::Axis(value, axis)),
            };
            let bound = self.of(atom, if factor > 0 { side } else { side.opposite() })?;
            sum = self.checker.multiply_add(bound, Extent::Fixed(factor), sum);
        }
        Some(sum)
    }

    fn of(&mut self, value: Value, side: Side) -> Option<Value> {
        if !self.checker.variation(value).includes(Variation::ELEMENT) {
            return Some(value);
        }
        if let Some(&bound) = self.found.get(&(value, side)) {
            return bound;
        }
        let bound = with_stack(|| self.by_definition(value, side));
        self.found.insert((value, side), bound);
        bound
    }

    fn by_definition(&mut self, value: Value, side: Side) -> Option<Value> {
        match (self.checker.definitions.get(&value).cloned(), side) {
            (Some(Definition::Counter(range)), Side::Lower) => self.of(range.start, side),
            (Some(Definition::Counter(range)), Side::Upper) => {
                self.of(range.end, side).map(|end| self.checker.offset(end, -1))
            }
            (Some(Definition::Size(form)), _) => self.of_size(&form, side),
            (Some(Definition::Prim(prim, args)), _) => self.of_prim(prim, &args, side),
            (None, _) => {
                let form = self.checker.linear(value);
                if form == Linear::atom((value, 0)) { None } else { self.of_form(&form, side) }
            }
        }
    }

    fn of_size(&mut self, form: &Linear, side: Side) -> Option<Value> {
        let zero = self.checker.index_constant(0);
        match side {
            Side::Lower => Some(zero),
            Side::Upper => self.of_form(form, side).map(|most| self.checker.prim(Prim::Max, &[most, zero])),
        }
    }

    fn of_prim(&mut self, prim: Prim, args: &[Value], side: Side) -> Option<Value> {
        match (prim, args) {
            (Prim::Span, &[start, end]) => self.of_size(&self.checker.distance(start, end), side),
            (Prim::Min | Prim::Max, &[a, b]) if prim != side.further() => match (self.of(a, side), self.of(b, side)) {
                (Some(a), Some(b)) => Some(self.checker.prim(prim, &[a, b])),
                (a, b) => a.or(b),
            },
            (Prim::Min | Prim::Max | Prim::Select, &[.., a, b]) => {
                let bounds = [self.of(a, side)?, self.of(b, side)?];
                Some(self.checker.prim(side.further(), &bounds))
            }
            // A quotient by −1 may wrap.
            (Prim::Div, &[dividend, divisor])
                if let Some(by @ (..-1 | 1..)) = self.checker.linear(divisor).as_constant() =>
            {
                let operands =
                    [self.of(dividend, if by > 0 { side } else { side.opposite() })?, self.of(divisor, side)?];
                Some(self.checker.prim(prim, &operands))
            }
            // Of the conversions to `i64`, only this one can wrap.
            (Prim::Convert(_), &[source]) if self.checker.kind(source).or_default() != ScalarType::U64 => {
                self.of(source, side).map(|bound| self.checker.prim(prim, &[bound]))
            }
            _ => None,
        }
    }
}
