//! Tells whether the body of a scatter may read what the scatter writes.
//!
//! For a region, this is the bounds test of Banerjee, "Dependence Analysis for Supercomputing" (1988), with symbolic
//! bounds. A load misses the region if, along some axis, the difference between its index and a store's keeps its sign
//! when each range's index is put at its worst end.

use rustc_hash::FxHashMap;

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

type Form = Affine<Atom>;

/// The operations that define a function's indices and reshaped arrays.
#[derive(Default)]
pub(super) struct Definitions(FxHashMap<Value, Op>);

impl Definitions {
    pub fn of(block: &Block) -> Self {
        let mut definitions = Self::default();
        block.walk(&mut |stmt| {
            if matches!(stmt.op, Op::Const(_) | Op::Prim(..) | Op::Reshape { .. }) {
                definitions.0.insert(stmt.results[0], stmt.op.clone());
            }
        });
        definitions
    }

    /// The first array that has the same memory.
    fn memory_of(&self, mut value: Value) -> Value {
        while let Some(Op::Reshape { array, .. }) = self.0.get(&value) {
            value = *array;
        }
        value
    }

    pub fn overlap(&self, scatter: &Parallel) -> Overlap {
        let Sink::Scatter { bases, .. } = &scatter.sink else { return Overlap::None };
        let memory: Vec<Value> = bases.iter().map(|&base| self.memory_of(base)).collect();
        let is_written = |value: Value| memory.contains(&self.memory_of(value));
        if !scatter.body.free_values().into_iter().any(is_written) {
            return Overlap::None;
        }
        if !scatter.sink.is_region() {
            return Overlap::OtherPlaces;
        }
        let test = BoundsTest::new(self, scatter);
        let mut overlap = Overlap::None;
        scatter.body.walk(&mut |stmt| {
            let found = match &stmt.op {
                Op::Load(access) if bases.contains(&access.array) => test.of_load(access),
                _ if uses_directly(stmt, &is_written) => Overlap::OtherPlaces,
                _ => Overlap::None,
            };
            overlap = overlap.max(found);
        });
        overlap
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
        Self { definitions, places: &body.results[1..sink.key_count()], varying }
    }

    fn of_load(&self, access: &Access) -> Overlap {
        let axes = || access.indices.iter().zip(self.places);
        let difference = |(&index, &place): (&Value, &Value), of_place: fn(Value) -> Atom| {
            self.form(index, Atom::OfLoad, MAX_DEPTH).plus(-1, &self.form(place, of_place, MAX_DEPTH))
        };
        if axes().all(|axis| difference(axis, Atom::OfLoad).as_constant() == Some(0)) {
            return Overlap::OwnPlace;
        }
        let is_apart =
            |difference: Form| self.is_negative(difference.clone().times(-1)) || self.is_negative(difference);
        if axes().any(|axis| is_apart(difference(axis, Atom::OfStore))) { Overlap::None } else { Overlap::OtherPlaces }
    }

    /// `of_element` makes the atom for a value that may differ between elements.
    fn form(&self, value: Value, of_element: fn(Value) -> Atom, depth: u32) -> Form {
        let form = |value| self.form(value, of_element, depth - 1);
        let followed = match self.definitions.0.get(&value) {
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

    /// Whether a form is negative for all indices of the ranges.
    fn is_negative(&self, mut form: Form) -> bool {
        for _ in 0..MAX_DEPTH {
            let Some(&(atom, stride)) = form.terms.iter().find(|(atom, _)| !matches!(atom, Atom::Shared(_))) else {
                break;
            };
            let (index, of_element): (Value, fn(Value) -> Atom) = match atom {
                Atom::OfStore(index) => (index, Atom::OfStore),
                Atom::OfLoad(index) | Atom::Shared(index) => (index, Atom::OfLoad),
            };
            let Some(range) = self.varying[&index].filter(|_| stride.unsigned_abs() <= MAX_STRIDE) else {
                return false;
            };
            let worst = if stride > 0 {
                self.last_index(range, of_element)
            } else {
                self.form(range.start, of_element, MAX_DEPTH)
            };
            form = form.plus(-stride, &Form::atom(atom)).plus(stride, &worst);
        }
        form.as_constant().is_some_and(|greatest| (-i64::from(u32::MAX)..0).contains(&greatest))
    }

    /// The last index of a range that is not empty, where a count is the plain difference of its bounds.
    fn last_index(&self, range: Range, of_element: fn(Value) -> Atom) -> Form {
        let form = |value| self.form(value, of_element, MAX_DEPTH);
        let end = match self.definitions.0.get(&range.end) {
            Some(Op::Prim(Prim::Span, bounds)) if form(range.start).as_constant() == Some(0) => {
                form(bounds[1]).plus(-1, &form(bounds[0]))
            }
            _ => form(range.end),
        };
        end.plus(-1, &Form::constant(1))
    }
}
