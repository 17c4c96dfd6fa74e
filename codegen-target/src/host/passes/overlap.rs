//! Tells whether the body of a scatter may read what the scatter writes.
//!
//! For a region, a load misses all the stores if the difference between its index and a store's is never zero, along an
//! axis or along a combination of two in which a diagonal does not move. That is shown by the two classic tests, from
//! Banerjee, "Dependence Analysis for Supercomputing" (1988), here with symbolic bounds:
//!
//! - The difference keeps its sign when each range's index is put at its worst end.
//! - Its constant is not a multiple of the greatest power of two that divides its other coefficients.
//!
//! Indices wrap, and so do the forms here. A small difference that is not zero is still not zero then.

use rustc_hash::FxHashMap;

use crate::analysis::Side;
use crate::ir::{Access, Affine, Block, Op, Parallel, Prim, Range, Sink, Stmt, Value};

/// Indices are followed through this many operations.
const MAX_DEPTH: u32 = 8;
/// With no larger stride, a difference of indices cannot wrap around.
const MAX_STRIDE: u64 = 1 << 10;

/// What an element may read of the places that are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Overlap {
    None,
    OwnPlace,
    OtherPlaces,
}

/// A value, as a load sees it or as a store does. The two may belong to different elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Atom {
    Shared(Value),
    OfLoad(Value),
    OfStore(Value),
}

impl Atom {
    fn varies(&self) -> bool {
        !matches!(self, Self::Shared(_))
    }
}

type Form = Affine<Atom>;

/// The operations that define a function's indices and reshaped arrays.
#[derive(Default)]
pub(in crate::host) struct Definitions {
    operations: FxHashMap<Value, Op>,
    /// The range of each loop's index.
    loops: FxHashMap<Value, Range>,
}

impl Definitions {
    pub fn of(block: &Block) -> Self {
        let mut definitions = Self::default();
        block.walk(&mut |stmt| {
            if matches!(stmt.op, Op::Const(_) | Op::Prim(..) | Op::Reshape { .. }) {
                definitions.operations.insert(stmt.results[0], stmt.op.clone());
            } else if let Op::Loop { range: Some(range), body, .. } = &stmt.op {
                definitions.loops.insert(body.params[0], *range);
            }
        });
        definitions
    }

    /// The first array that has the same memory.
    fn memory_of(&self, mut value: Value) -> Value {
        while let Some(Op::Reshape { array, .. }) = self.operations.get(&value) {
            value = *array;
        }
        value
    }

    /// Whether a range of the host's operations has one index.
    pub fn is_single(&self, range: &Range) -> bool {
        matches!(self.operations.get(&range.end), Some(Op::Const(end)) if end.bits() == 1)
    }

    pub(super) fn overlap(&self, scatter: &Parallel) -> Overlap {
        let mut overlap = Overlap::None;
        self.for_each_overlap(scatter, &mut |_, found| overlap = overlap.max(found));
        overlap
    }

    /// Visits the statements of a scatter's body that may read what it writes.
    pub(super) fn for_each_overlap<'s>(&self, scatter: &'s Parallel, visit: &mut impl FnMut(&'s Stmt, Overlap)) {
        let overlap_of = self.test(scatter);
        scatter.body.walk(&mut |stmt| match overlap_of(stmt) {
            Overlap::None => {}
            found => visit(stmt, found),
        });
    }

    /// Whether some statements before a scatter read nothing that it writes.
    pub fn all_miss<'s>(&self, mut stmts: impl Iterator<Item = &'s Stmt>, scatter: &Parallel) -> bool {
        let overlap_of = self.test(scatter);
        stmts.all(|stmt| stmt.op.blocks().next().is_none() && overlap_of(stmt) == Overlap::None)
    }

    /// Tells what a statement itself, without those inside it, may read of what a scatter writes.
    fn test<'s>(&'s self, scatter: &'s Parallel) -> impl Fn(&Stmt) -> Overlap + 's {
        let bases = if let Sink::Scatter { bases, .. } = &scatter.sink { &bases[..] } else { &[] };
        let memory: Vec<Value> = bases.iter().map(|&base| self.memory_of(base)).collect();
        let bounds = scatter.sink.is_region().then(|| BoundsTest::new(self, scatter));
        move |stmt| match (&stmt.op, &bounds) {
            (Op::Load(access), Some(bounds)) if bases.contains(&access.array) => bounds.of_load(access),
            _ if uses_directly(stmt, &|value| memory.contains(&self.memory_of(value))) => Overlap::OtherPlaces,
            _ => Overlap::None,
        }
    }
}

/// Whether a statement takes such a value as an operand, or one of its blocks gives it.
fn uses_directly(stmt: &Stmt, is_wanted: &impl Fn(Value) -> bool) -> bool {
    let mut uses = stmt.op.blocks().flat_map(|block| &block.results).any(|&value| is_wanted(value));
    stmt.op.for_each_operand(|value| uses |= is_wanted(value));
    uses
}

struct BoundsTest<'a> {
    definitions: &'a Definitions,
    /// The indices of the stores.
    places: &'a [Value],
    /// Whether the region has one element.
    is_single: bool,
    /// The values that may differ between elements, each with its range if it is an index.
    varying: FxHashMap<Value, Option<Range>>,
}

impl<'a> BoundsTest<'a> {
    fn new(definitions: &'a Definitions, Parallel { ranges, body, sink, .. }: &'a Parallel) -> Self {
        let mut varying: FxHashMap<_, _> = body.params.iter().copied().zip(ranges.iter().copied().map(Some)).collect();
        body.walk(&mut |stmt| {
            let params = stmt.op.blocks().flat_map(|block| &block.params);
            varying.extend(stmt.results.iter().chain(params).map(|&value| (value, None)));
            varying.extend(stmt.op.indices().iter().copied().zip(stmt.op.ranges().iter().copied().map(Some)));
        });
        let is_single = ranges.iter().all(|range| definitions.is_single(range));
        Self { definitions, places: &body.results[1..sink.key_count()], is_single, varying }
    }

    fn of_load(&self, access: &Access) -> Overlap {
        let forms = |values: &[Value], of_element| -> Vec<Form> {
            values.iter().map(|&value| self.form(value, of_element, MAX_DEPTH)).collect()
        };
        let loaded = forms(&access.indices, Atom::OfLoad);
        if loaded == forms(self.places, Atom::OfLoad) {
            return Overlap::OwnPlace;
        }
        let stored = forms(self.places, Atom::OfStore);
        let differences: Vec<Form> =
            loaded.iter().zip(&stored).map(|(load, store)| load.clone().minus(store)).collect();
        let is_apart = differences.iter().any(|difference| self.is_never_zero(difference))
            || loaded.iter().zip(&stored).any(|(load, store)| self.is_outside_clamps(load, store))
            || across_diagonals(&differences).iter().any(|difference| self.is_never_zero(difference));
        match (is_apart, self.is_single) {
            (true, _) => Overlap::None,
            (false, true) => Overlap::OwnPlace,
            (false, false) => Overlap::OtherPlaces,
        }
    }

    /// `of_element` makes the atom for a value that may differ between elements.
    fn form(&self, value: Value, of_element: fn(Value) -> Atom, depth: u32) -> Form {
        let form = |value| self.form(value, of_element, depth - 1);
        let followed = match self.definitions.operations.get(&value) {
            Some(Op::Const(constant)) => Some(Form::constant(constant.bits() as i64)),
            Some(Op::Prim(prim, args)) if depth > 0 => match (prim, &args[..]) {
                (Prim::Add, &[a, b]) => Some(form(a).plus(1, &form(b))),
                (Prim::Sub, &[a, b]) => Some(form(a).plus(-1, &form(b))),
                (Prim::Neg, &[a]) => Some(form(a).times(-1)),
                (Prim::Mul, &[a, b]) => match (form(a), form(b)) {
                    (factor, other) | (other, factor) if let Some(factor) = factor.as_constant() => {
                        Some(other.times(factor))
                    }
                    _ => None,
                },
                _ => None,
            },
            _ => None,
        };
        let atom = if self.varying.contains_key(&value) { of_element(value) } else { Atom::Shared(value) };
        followed.unwrap_or_else(|| Form::atom(atom))
    }

    fn is_never_zero(&self, form: &Form) -> bool {
        let factors_of_two = form.terms.iter().map(|(_, coefficient)| coefficient.trailing_zeros()).min();
        factors_of_two.is_some_and(|factors| form.constant.trailing_zeros() < factors)
            || self.is_negative(form.clone())
            || self.is_negative(form.times(-1))
    }

    /// Whether a form is negative for all indices of the ranges.
    fn is_negative(&self, form: Form) -> bool {
        let greatest =
            self.extreme(form, Side::Upper).and_then(|greatest| self.in_last_iteration(greatest).as_constant());
        greatest.is_some_and(|greatest| (-i64::from(u32::MAX)..0).contains(&greatest))
    }

    /// Puts the index of a loop around the scatter at its end, in a form that rises with it.
    fn in_last_iteration(&self, form: Form) -> Form {
        for &(atom, coefficient) in form.terms.iter().rev() {
            if let (Atom::Shared(index), 1) = (atom, coefficient)
                && let Some(range) = self.definitions.loops.get(&index)
            {
                return form.clone().substitute(atom, &self.form(range.end, Atom::OfLoad, MAX_DEPTH).offset(-1));
            }
        }
        form
    }

    /// Whether a load is past an operand of the `max` that the stores start at, or of the `min` that they end at.
    fn is_outside_clamps(&self, load: &Form, store: &Form) -> bool {
        [(Side::Lower, Prim::Max, 1), (Side::Upper, Prim::Min, -1)].into_iter().any(|(side, clamp, sign)| {
            let Some(end) = self.extreme(store.clone(), side) else { return false };
            // The end is inside the array, so an operand is less than 2^63 away from it.
            let [(Atom::Shared(value), 1)] = end.terms[..] else { return false };
            let is_near = end.constant.unsigned_abs() <= u32::MAX.into();
            self.operands_of(clamp, value, MAX_DEPTH).into_iter().any(|operand| {
                let limit = self.form(operand, Atom::OfStore, MAX_DEPTH).offset(end.constant);
                is_near && self.is_negative(load.clone().minus(&limit).times(sign))
            })
        })
    }

    /// The values of which `value` is the least, or the greatest.
    fn operands_of(&self, clamp: Prim, value: Value, depth: u32) -> Vec<Value> {
        match self.definitions.operations.get(&value) {
            Some(Op::Prim(prim, args)) if *prim == clamp && depth > 0 => {
                args.iter().flat_map(|&arg| self.operands_of(clamp, arg, depth - 1)).collect()
            }
            _ => vec![value],
        }
    }

    /// A bound of a form over all indices of the ranges.
    fn extreme(&self, form: Form, side: Side) -> Option<Form> {
        let has_small_strides =
            |form: &Form| form.terms.iter().all(|(atom, stride)| !atom.varies() || stride.unsigned_abs() <= MAX_STRIDE);
        let end_of_range = |atom: &Atom, side| {
            let (index, of_element): (Value, fn(Value) -> Atom) = match *atom {
                Atom::OfStore(index) => (index, Atom::OfStore),
                Atom::OfLoad(index) | Atom::Shared(index) => (index, Atom::OfLoad),
            };
            let range = self.varying[&index]?;
            let end = match side {
                Side::Lower => self.form(range.start, of_element, MAX_DEPTH),
                Side::Upper => self.end_of(range, of_element).offset(-1),
            };
            let has_unit_strides = end.terms.iter().all(|(atom, stride)| !atom.varies() || stride.unsigned_abs() == 1);
            has_unit_strides.then_some(end)
        };
        Some(form).filter(has_small_strides)?.extreme(side, Atom::varies, end_of_range)
    }

    /// The end of a range that is not empty. A count is then the plain difference of its bounds.
    fn end_of(&self, range: Range, of_element: fn(Value) -> Atom) -> Form {
        let form = |value| self.form(value, of_element, MAX_DEPTH);
        let is_zero = |value| form(value).as_constant() == Some(0);
        match self.definitions.operations.get(&range.end) {
            Some(Op::Prim(Prim::Span, bounds)) if is_zero(range.start) && is_zero(bounds[0]) => {
                self.end_of(Range { end: bounds[1], ..range }, of_element)
            }
            Some(Op::Prim(Prim::Span, bounds)) if is_zero(range.start) => form(bounds[1]).minus(&form(bounds[0])),
            Some(Op::Prim(Prim::Select, args)) if is_zero(range.start) && is_zero(args[2]) => {
                self.end_of(Range { end: args[1], ..range }, of_element)
            }
            _ => form(range.end),
        }
    }
}

/// For each two axes along which one index moves the stores, the combination of their differences that it leaves alone.
fn across_diagonals(differences: &[Form]) -> Vec<Form> {
    let mut combinations = Vec::new();
    for (axis, first) in differences.iter().enumerate() {
        for &(atom, stride) in first.terms.iter().filter(|(atom, _)| matches!(atom, Atom::OfStore(_))) {
            for second in differences[..axis].iter().filter(|second| second.coefficient(atom) != 0) {
                combinations.push(first.times(second.coefficient(atom)).minus(&second.times(stride)));
            }
        }
    }
    combinations
}
