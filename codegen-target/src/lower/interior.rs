//! Finds the interior of a range: the part in which its edge cases cannot arise.
//!
//! A stencil clamps its indices, wraps them around or tests them against the bounds, and all of that matters only near
//! the ends of an axis. This is index-set splitting, as in Halide's loop partitioning, but the program need not say which
//! way is likely. While the interior is emitted, each such operation is *speculated* to go the usual way:
//!
//! ```text
//! x[max(i - 1, 0)] + x[min(i + 1, n - 1)]      is emitted as      x[i - 1] + x[i + 1]
//! and leaves the conditions                                       i - 1 >= 0   and   n - 2 - i >= 0
//! ```
//!
//! Each condition is affine in at most one axis, and otherwise uses only values from outside the interior. Together they
//! bound a box. [`super::peeling`] runs the speculated code inside that box and the general code outside it, so a wrong
//! guess only makes the box small.
//!
//! A bounds check on a flat index such as `y * w + x` has two axes. Where the interior is a box that is known before its
//! code runs, that check is made once, at the box's corners.

use std::cell::RefCell;
use std::rc::Rc;

use super::values::{IndexNotes, Interval};
use crate::Prim;
use crate::kernel::{Builder, Id, Poly, Reg};

/// A comparison with a constant that is further than this from the end of an axis is not about its edge.
const WIDEST_EDGE: i64 = 64;
/// The difference between an index and a constant past this might not fit an index.
const LARGEST_COMPARED_CONSTANT: u64 = 1 << 28;

/// An axis that the conditions may bound.
#[derive(Clone, Copy)]
pub(crate) struct PeeledAxis<'k> {
    /// A tile's first index is `scale * counter`.
    pub counter: Reg<'k>,
    pub scale: i64,
    /// The whole axis, whose ends are the edges.
    pub range: Interval<'k>,
    /// Whether a tile holds several of its indices. Otherwise a comparison along it costs little, and is left alone.
    pub is_tiled: bool,
}

/// The speculation for one interior, while that is emitted.
pub(crate) struct Speculation<'k> {
    builder: &'k Builder,
    notes: Rc<IndexNotes<'k>>,
    axes: Vec<PeeledAxis<'k>>,
    /// The builder's first scope inside the interior.
    scope: usize,
    /// Affine forms that are not negative in the interior.
    conditions: RefCell<Vec<Poly>>,
    /// The same for forms that do not bound the interior, if those may be assumed. Each is linear in the counters.
    corner_conditions: Option<RefCell<Vec<Poly>>>,
}

/// A condition, and the one axis that it depends on, if any.
struct Condition<'k> {
    nonnegative: Poly,
    axis: Option<PeeledAxis<'k>>,
}

impl<'k> Speculation<'k> {
    /// Starts to speculate for the scope that the builder opens next.
    pub fn new(builder: &'k Builder, notes: Rc<IndexNotes<'k>>, axes: Vec<PeeledAxis<'k>>) -> Self {
        Self {
            builder,
            notes,
            axes,
            scope: builder.next_scope(),
            conditions: RefCell::default(),
            corner_conditions: None,
        }
    }

    /// The same for an interior whose corners will be tested.
    pub fn with_corners(self) -> Self {
        Self { corner_conditions: Some(RefCell::default()), ..self }
    }

    pub fn take_corner_conditions(&self) -> Vec<Poly> {
        self.corner_conditions.as_ref().map_or_else(Vec::new, RefCell::take)
    }

    /// Ends the speculation, and gives the affine forms that must not be negative for its code to be right.
    pub fn take_conditions(&self) -> Vec<Poly> {
        self.conditions.take()
    }

    /// The result in the interior of a primitive on indices, if it depends on an edge.
    ///
    /// `tile_elements` are the elements in flight, by which an edge may be wider.
    pub fn primitive(&self, prim: Prim, a: Reg<'k>, b: Reg<'k>, tile_elements: i64) -> Option<Reg<'k>> {
        let is_huge =
            |operand: Reg<'k>| operand.as_integer().is_some_and(|it| it.unsigned_abs() > LARGEST_COMPARED_CONSTANT);
        if is_huge(a) || is_huge(b) {
            return None;
        }
        let first_is_usual = |first, second| self.which_is_nonnegative(first, second, tile_elements);
        match prim {
            Prim::Lt => Some(self.builder.constant(first_is_usual(b - a - 1, a - b)?)),
            Prim::Le => Some(self.builder.constant(first_is_usual(b - a, a - b - 1)?)),
            // Either way the operands differ.
            Prim::Eq | Prim::Ne => {
                first_is_usual(b - a - 1, a - b - 1).map(|_| self.builder.constant(prim == Prim::Ne))
            }
            Prim::Abs => Some(if first_is_usual(a, -a)? { a } else { -a }),
            Prim::Min => self.unclamped(a, b, -1),
            Prim::Max => self.unclamped(a, b, 1),
            Prim::Rem => self.unwrapped(a, b, tile_elements),
            Prim::And if b.as_integer().is_some_and(|mask| mask > 0 && mask & (mask + 1) == 0) => {
                self.unwrapped(a, b + 1, tile_elements)
            }
            _ => None,
        }
    }

    /// Speculates that `0 <= index < size`, and says whether that could be made a condition.
    pub fn is_in_bounds(&self, index: Reg<'k>, size: Reg<'k>) -> bool {
        let room = size - 1 - index;
        match (self.condition_for(index.poly()), self.condition_for(room.poly())) {
            (Some(low), Some(high)) => self.assume_both(low.nonnegative, high.nonnegative),
            _ => self.assume_at_corners([index, room]).is_some(),
        }
    }

    /// Speculates that some values are not negative, if each is linear in the counters.
    fn assume_at_corners(&self, values: [Reg<'k>; 2]) -> Option<()> {
        let conditions = self.corner_conditions.as_ref()?;
        let is_linear = |&atom: &Id| {
            let factors = self.builder.factors(atom);
            factors.iter().filter(|&&factor| self.is_counter(factor)).count() <= 1
                && !factors.iter().any(|&factor| self.notes.is_unbounded(factor))
        };
        let least = |value: Reg<'k>| self.least_in_tile(value.poly()).filter(|least| least.atoms().all(is_linear));
        for condition in [least(values[0])?, least(values[1])?] {
            keep_strictest(&mut conditions.borrow_mut(), condition);
        }
        Some(())
    }

    fn is_counter(&self, atom: Id) -> bool {
        self.axes.iter().any(|axis| axis.counter.id == atom)
    }

    /// Speculates that the first or the second value is not negative, and says whether it is the first.
    fn which_is_nonnegative(&self, first: Reg<'k>, second: Reg<'k>, tile_elements: i64) -> Option<bool> {
        // An upper bound is tried first, since the size in it would pass for a small value in a lower one.
        let first_rises = self.axes.iter().any(|axis| first.poly().coefficient(axis.counter.id) > 0);
        for is_first in [!first_rises, first_rises] {
            if let Some(condition) = self.edge_condition(if is_first { first } else { second }, tile_elements) {
                self.assume(condition);
                return Some(is_first);
            }
        }
        None
    }

    /// The operand of a minimum (`sign` -1) or maximum (1) that moves along a tiled axis. A clamp seldom takes the other.
    fn unclamped(&self, a: Reg<'k>, b: Reg<'k>, sign: i64) -> Option<Reg<'k>> {
        let moves = |value: Reg<'k>| {
            self.axes.iter().any(|axis| axis.is_tiled && value.poly().coefficient(axis.counter.id) != 0)
        };
        let (moving, limit) = match (moves(a), moves(b)) {
            (true, false) => (a, b),
            (false, true) => (b, a),
            _ => return None,
        };
        self.assume(self.condition_for(((moving - limit) * sign).poly())?.nonnegative);
        Some(moving)
    }

    /// `index % size` for the size of an axis. It wraps around only at the edges, perhaps after the size was added.
    fn unwrapped(&self, index: Reg<'k>, size: Reg<'k>, tile_elements: i64) -> Option<Reg<'k>> {
        if self.axes.iter().all(|axis| axis.range.end != size) {
            return None;
        }
        // A roll by an amount from the call may wrap anywhere, and is left to the loads' windows.
        let is_counted = |&atom: &Id| self.is_counter(atom) || self.builder.bounds(atom).is_some();
        for remainder in [index, index - size].into_iter().filter(|remainder| remainder.poly().atoms().all(is_counted))
        {
            let low = self.edge_condition(remainder, tile_elements);
            let high = self.edge_condition(size - 1 - remainder, tile_elements);
            if let (Some(low), Some(high)) = (low, high)
                && self.assume_both(low, high)
            {
                return Some(remainder);
            }
        }
        None
    }

    /// The least that a value is in any lane, or in any iteration of an inner loop.
    fn least_in_tile(&self, mut value: Poly) -> Option<Poly> {
        let builder = self.builder;
        // Lane numbers and the counters of inner loops take their worst values, innermost first.
        let is_inside = |atom: Id| builder.value(atom).width() > 1 || !builder.predates(atom, self.scope);
        while let Some(&(atom, coefficient)) = value.terms.iter().rfind(|(atom, _)| is_inside(*atom)) {
            let (least, greatest) = builder.bounds(atom)?;
            value = value.substitute(atom, if coefficient > 0 { &least } else { &greatest });
        }
        Some(value)
    }

    /// A condition on the tile under which `value` is not negative anywhere in it.
    fn condition_for(&self, value: Poly) -> Option<Condition<'k>> {
        let builder = self.builder;
        let mut value = self.least_in_tile(value)?;

        // A short axis of offsets beside another takes its worst value too, as in `image[y + v, x + u]`.
        for axis in self.axes.iter().filter(|axis| !axis.is_tiled && axis.scale == 1) {
            let coefficient = value.coefficient(axis.counter.id);
            let has_company = self.axes.iter().filter(|other| value.coefficient(other.counter.id) != 0).count() > 1;
            if has_company && axis.range.constant_len().is_some_and(|len| len <= WIDEST_EDGE) {
                let worst = if coefficient > 0 { axis.range.start } else { axis.range.end - 1 };
                value = value.substitute(axis.counter.id, &worst.poly());
            }
        }

        let is_counter = |atom: Id| self.is_counter(atom);
        let is_invariant = |factor: &Id| !is_counter(*factor) && !self.notes.is_unbounded(*factor);
        let is_affine =
            value.terms.iter().all(|&(atom, _)| is_counter(atom) || builder.factors(atom).iter().all(is_invariant));
        let mut axes = self.axes.iter().filter(|axis| value.coefficient(axis.counter.id) != 0);
        let axis = axes.next().copied();
        // A condition on two axes would not bound a box.
        (is_affine && axes.next().is_none()).then_some(Condition { nonnegative: value, axis })
    }

    /// A condition for `value >= 0`, if it is likely to hold along a tiled axis except near its ends.
    fn edge_condition(&self, value: Reg<'k>, tile_elements: i64) -> Option<Poly> {
        let value = value.poly();
        // The size of a filter, which an inner loop runs over, is an array's size that is not large.
        let mut inner_lengths: Vec<Id> = Vec::new();
        for &(atom, _) in &value.terms {
            if let Some((_, greatest)) = self.builder.bounds(atom) {
                inner_lengths.extend(greatest.terms.iter().map(|&(length, _)| length));
            }
        }
        let Condition { nonnegative, axis } = self.condition_for(value)?;
        let axis = axis.filter(|axis| axis.is_tiled)?;

        // The margin is the condition's value at the end of the axis where it is least.
        let slope = nonnegative.coefficient(axis.counter.id) / axis.scale;
        let worst_end = if slope > 0 { axis.range.start } else { axis.range.end };
        let margin = nonnegative.clone().substitute(axis.counter.id, &Poly::default()).plus(slope, &worst_end.poly());

        // Sizes are taken to be large and alike, and other values to be small.
        let mut sizes_in_margin = 0;
        for &(atom, coefficient) in &margin.terms {
            let is_extent = self.axes.iter().any(|axis| axis.range.end.poly().coefficient(atom) != 0);
            let is_large = self.notes.is_array_size(atom) && !inner_lengths.contains(&atom);
            if is_extent || (coefficient > 0 && is_large) {
                sizes_in_margin += coefficient;
            }
        }
        let widest_edge = WIDEST_EDGE + slope.abs() * tile_elements;
        let is_likely = sizes_in_margin > 0 || (sizes_in_margin == 0 && margin.constant >= -widest_edge);
        is_likely.then_some(nonnegative)
    }

    /// Adds two conditions, unless one of them never holds.
    fn assume_both(&self, low: Poly, high: Poly) -> bool {
        let never_holds = |condition: &Poly| condition.terms.is_empty() && condition.constant < 0;
        if never_holds(&low) || never_holds(&high) {
            return false;
        }
        for condition in [low, high] {
            if !condition.terms.is_empty() {
                self.assume(condition);
            }
        }
        true
    }

    fn assume(&self, condition: Poly) {
        keep_strictest(&mut self.conditions.borrow_mut(), condition);
    }
}

/// Adds a condition. Of those that differ only by a constant, only the strictest is kept.
fn keep_strictest(conditions: &mut Vec<Poly>, condition: Poly) {
    match conditions.iter_mut().find(|known| known.terms == condition.terms) {
        Some(known) => known.constant = known.constant.min(condition.constant),
        None => conditions.push(condition),
    }
}
