//! A region that holds all the indices that meet some constraints.
//!
//! An equation pins one index to a form in the others, which makes a row, a column or a diagonal. Each other index gets
//! the bounds that constrain it alone. A constraint between two of them, as a triangle has, only tightens those.

use super::changes::Constraints;
use super::integers::{Form, Integers};
use crate::analysis::Side;
use crate::ir::Value;

/// A value with no smaller bounds is clamped to this magnitude before it is added to anything.
pub(super) const HUGE: i128 = 1 << 60;
/// An axis with at most this constant length counts as nothing beside one whose length is not known.
const MOST_THIN_LENGTH: i128 = 16;
/// A region with at most this share of its array is worth a launch of its own.
const MOST_THIN_SHARE: f64 = 1.0 / 16.0;
/// What is left of an axis on average, if a loop moves a bound across it.
const SWEPT_SHARE: f64 = 0.5;

pub(super) enum Axis {
    /// The index is this form in those of the other axes.
    Pinned(Form),
    /// The index is at least each of `starts`, and below each of `ends`.
    Free { starts: Vec<Form>, ends: Vec<Form> },
}

pub(super) struct Region {
    pub axes: Vec<Axis>,
    /// It is empty unless each of these is at least zero.
    pub conditions: Vec<Form>,
    /// An estimate of its part of the array's elements.
    pub share: f64,
}

impl Region {
    /// `None` if the bounds that keep it inside the array cannot be computed.
    ///
    /// A body that `reads_others` is likely to be a stencil, whose region is taken to be large where nothing tells.
    pub fn around(constraints: &Constraints, integers: &Integers<'_>, reads_others: bool) -> Option<Self> {
        let mut required = Constraints::of_ranges(integers);
        let mut all = required.clone();
        for form in &constraints.0 {
            all.add(form.clone());
        }
        let mut pins: Vec<Option<Form>> = vec![None; integers.indices.len()];
        while let Some((axis, pin)) = find_pin(&all, integers) {
            let index = integers.indices[axis];
            for constraints in [&mut required, &mut all] {
                for form in std::mem::take(&mut constraints.0) {
                    constraints.add(form.substitute(index, &pin));
                }
            }
            for earlier in pins.iter_mut().flatten() {
                *earlier = earlier.clone().substitute(index, &pin);
            }
            pins[axis] = Some(pin);
        }
        add_projections(&mut all, integers);

        let free = || Axis::Free { starts: Vec::new(), ends: Vec::new() };
        let axes = pins.into_iter().map(|pin| pin.map_or_else(free, Axis::Pinned)).collect();
        let mut region = Self { axes, conditions: Vec::new(), share: 1.0 };
        let mut kept = Constraints::default();
        for form in all.0 {
            let is_required = required.0.iter().any(|bound| bound.terms == form.terms);
            if (is_required || !integers.is_from_device(&form)) && region.add(&form, integers) {
                kept.add(form);
            }
        }
        if !required.0.iter().all(|form| kept.imply(form)) {
            return None;
        }
        let sizes = integers.sizes.iter().map(|&size| integers.form(size));
        let shares = region.axes.iter().zip(sizes).map(|(axis, size)| axis.share(&size, integers, reads_others));
        region.share = shares.product();
        Some(region)
    }

    pub fn is_thin(&self) -> bool {
        self.share <= MOST_THIN_SHARE
    }

    /// Keeps to where `form >= 0`, if that is a bound of one index or of none. Tells whether it is.
    fn add(&mut self, form: &Form, integers: &Integers<'_>) -> bool {
        let (list, bound) = match integers.axes_of(form)[..] {
            [] => (&mut self.conditions, form.clone()),
            [axis] if let Axis::Free { starts, ends } = &mut self.axes[axis] => {
                let index = integers.indices[axis];
                let rest = form.clone().substitute(index, &Form::default());
                match form.coefficient(index) {
                    _ if integers.is_from_device(form) => return false,
                    1 => (starts, rest.times(-1)),
                    -1 => (ends, rest.offset(1)),
                    _ => return false,
                }
            }
            _ => return false,
        };
        let can_be_computed = integers.fits(&bound) || huge_atom(&bound, integers).is_some();
        if can_be_computed {
            list.push(bound);
        }
        can_be_computed
    }
}

/// The one atom that may take a form far from any index. To clamp it changes no comparison of the form with an index.
pub(super) fn huge_atom(form: &Form, integers: &Integers<'_>) -> Option<Value> {
    let is_modest = |form: &Form| {
        let range = integers.range(form);
        [Side::Lower, Side::Upper].into_iter().all(|side| range.end(side).abs() < HUGE / 2)
    };
    let mut units = form.terms.iter().filter(|(_, coefficient)| coefficient.abs() == 1).map(|&(atom, _)| atom);
    units.find(|&atom| is_modest(&form.clone().substitute(atom, &Form::default())))
}

/// An axis whose index an equation gives, with its form. It is the last one, so that a diagonal runs down the rows.
fn find_pin(constraints: &Constraints, integers: &Integers<'_>) -> Option<(usize, Form)> {
    let mut equations = constraints.0.iter().filter(|form| constraints.imply(&form.times(-1)));
    equations.find_map(|form| {
        let axes = integers.axes_of(form);
        // The form would bound the other indices, whose counts the host needs.
        if axes.len() > 1 && integers.is_from_device(form) {
            return None;
        }
        let axis = axes.into_iter().rfind(|&axis| form.coefficient(integers.indices[axis]) == -1)?;
        Some((axis, form.clone().plus(1, &Form::atom(integers.indices[axis]))))
    })
}

/// Adds what follows for one index from a constraint on two, by a step of Fourier-Motzkin elimination.
fn add_projections(constraints: &mut Constraints, integers: &Integers<'_>) {
    let given = constraints.0.clone();
    let on_axes = |count: usize| given.iter().filter(move |form| integers.axes_of(form).len() == count);
    for coupling in on_axes(2) {
        for bound in on_axes(1) {
            let sum = coupling.clone().plus(1, bound);
            if integers.axes_of(&sum).len() == 1 {
                constraints.add(sum);
            }
        }
    }
}

impl Axis {
    fn share(&self, size: &Form, integers: &Integers<'_>, reads_others: bool) -> f64 {
        let share_of_length = |length: &Form| match (length.as_constant(), size.as_constant()) {
            (Some(length), Some(size)) => length.max(0) as f64 / size.max(1) as f64,
            (Some(..=MOST_THIN_LENGTH), None) => 0.0,
            _ if length.terms == size.terms && length.as_constant().is_none() => 1.0,
            _ if reads_others && !integers.moves(length) => 1.0,
            _ => SWEPT_SHARE,
        };
        match self {
            Self::Pinned(_) => share_of_length(&Form::constant(1)),
            Self::Free { starts, ends } => {
                let lengths = ends.iter().flat_map(|end| starts.iter().map(move |start| end.clone().minus(start)));
                lengths.map(|length| share_of_length(&length)).fold(1.0, f64::min)
            }
        }
    }
}
