//! What is known of sizes: which are equal, and which are the same for every element of a parallel body.

use std::sync::Arc;

use super::Checker;
use super::room::Definition;
use super::subscripts::Count;
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::Span;
use crate::ir::{Affine, Failure, Op, Prim, ScalarType, Value};

/// What may make a value differ between elements: the element itself, or parameters of the helper being checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variation {
    values: u128,
    /// The sizes of a helper's parameters differ only if it is given a ragged view.
    sizes: u128,
}

impl Variation {
    pub const NONE: Self = Self { values: 0, sizes: 0 };
    pub const ELEMENT: Self = Self { values: 1, sizes: 0 };

    /// The last bit stands for all later parameters too.
    pub fn param(leaf: usize) -> Self {
        Self { values: 2 << leaf.min(126), sizes: 0 }
    }

    /// The size of one axis of a parameter. The axes are counted through all the parameters.
    pub fn param_size(axis: usize) -> Self {
        Self { values: 0, sizes: 1 << axis.min(127) }
    }

    pub fn includes(self, other: Self) -> bool {
        self.values & other.values != 0 || self.sizes & other.sizes != 0
    }
}

impl std::ops::BitOrAssign for Variation {
    fn bitor_assign(&mut self, other: Self) {
        self.values |= other.values;
        self.sizes |= other.sizes;
    }
}

impl FromIterator<Self> for Variation {
    fn from_iter<I: IntoIterator<Item = Self>>(variations: I) -> Self {
        let mut all = Self::NONE;
        variations.into_iter().for_each(|variation| all |= variation);
        all
    }
}

/// A scalar, or one size of an array.
type Atom = (Value, usize);

/// A constant plus multiples of atoms that are in scope, in wrapping arithmetic.
pub type Linear = Affine<Atom>;

impl Linear {
    /// Longer sums count as atoms, which keeps checking linear in time.
    const MAX_TERMS: usize = 8;

    pub fn shares_atom(&self, other: &Self) -> bool {
        self.terms.iter().any(|(atom, _)| other.terms.iter().any(|term| term.0 == *atom))
    }

    /// Whether it can be computed from the values made before `mark`.
    pub fn predates(&self, mark: Value) -> bool {
        self.terms.iter().all(|((value, _), _)| *value < mark)
    }
}

/// One side of a comparison of sizes.
#[derive(Clone, Copy)]
pub enum Extent {
    Axis(Value, usize),
    Scalar(Value),
    Fixed(i64),
}

impl Checker<'_, '_> {
    pub fn variation(&self, value: Value) -> Variation {
        self.facts[value.index()].variation
    }

    pub fn linear(&self, scalar: Value) -> Linear {
        self.facts[scalar.index()].forms.first().cloned().unwrap_or_else(|| Linear::atom((scalar, 0)))
    }

    pub fn linear_result(&self, prim: Prim, args: &[Value]) -> Option<Linear> {
        let arg = |k: usize| self.linear(args[k]);
        let scaled = |k: usize| Some(arg(1 - k).times(arg(k).as_constant()?));
        let form = match prim {
            Prim::Add => arg(0).plus(1, &arg(1)),
            Prim::Sub => arg(0).plus(-1, &arg(1)),
            Prim::Neg => arg(0).times(-1),
            Prim::Mul => scaled(0).or_else(|| scaled(1))?,
            _ => return None,
        };
        (form.terms.len() <= Linear::MAX_TERMS).then_some(form)
    }

    pub fn form(&self, extent: Extent) -> Linear {
        match extent {
            Extent::Axis(array, axis) => {
                let form = &self.facts[array.index()].forms[axis];
                form.as_constant().map_or_else(|| form.clone(), |size| size.max(0).into())
            }
            Extent::Scalar(value) => self.linear(value),
            Extent::Fixed(size) => size.into(),
        }
    }

    /// Gives `array` the sizes, from `axis` on, that `model` has and that outlive the values made since `mark`.
    pub fn inherit_sizes(&mut self, array: Value, axis: usize, model: Value, mark: Value) {
        for k in 0..self.rank(model) {
            let form = self.form(Extent::Axis(model, k));
            if form.predates(mark) {
                self.facts[array.index()].forms[axis + k] = form;
            }
        }
    }

    fn is_never_negative(&self, form: &Linear) -> bool {
        match form.terms[..] {
            [] => form.constant >= 0,
            [((value, _), 1)] => form.constant == 0 && (self.rank(value) > 0 || self.facts[value.index()].is_size),
            _ => false,
        }
    }

    pub fn extent(&mut self, extent: Extent) -> Value {
        match extent {
            Extent::Scalar(value) => value,
            Extent::Fixed(size) => self.index_constant(size),
            Extent::Axis(array, axis) => {
                let (size, form) = (self.emit(Op::Dim { array, axis }, ScalarType::I64, 0), self.form(extent));
                let exact = self.is_never_negative(&form);
                let variation = self.size_variation(array, axis);
                let facts = &mut self.facts[size.index()];
                (facts.variation, facts.is_size) = (variation, true);
                facts.forms.extend(exact.then(|| form.clone()));
                if form != Linear::atom((array, axis)) {
                    self.note_definition(size, || Definition::Size(form));
                }
                size
            }
        }
    }

    pub fn compute(&mut self, form: &Linear) -> Value {
        let mut sum = self.index_constant(form.constant);
        for &((value, axis), factor) in &form.terms {
            let atom = if self.rank(value) > 0 { self.extent(Extent::Axis(value, axis)) } else { value };
            let factor = self.index_constant(factor);
            let term = self.prim(Prim::Mul, &[atom, factor]);
            sum = self.prim(Prim::Add, &[sum, term]);
        }
        sum
    }

    pub fn form_variation(&self, form: &Linear) -> Variation {
        let of_atom = |(value, axis): Atom| match self.rank(value) {
            0 => self.variation(value),
            _ => self.size_variation(value, axis),
        };
        form.terms.iter().map(|term| of_atom(term.0)).collect()
    }

    /// Whether a size that varies so is allowed. In a helper that becomes a demand on its callers.
    pub fn demand_uniform(&mut self, variation: Variation) -> bool {
        self.uniform_params |= variation;
        !variation.includes(Variation::ELEMENT)
    }

    /// [`Self::agree`] for an axis and a count.
    pub fn agree_with_count(
        &mut self,
        axis: Extent,
        count: &Count,
        span: Span,
        places: impl FnOnce() -> [String; 2],
    ) -> Result<()> {
        if self.form(axis) == count.form {
            return Ok(());
        }
        let wanted = count.form.as_constant().map_or(Extent::Scalar(count.value), |size| Extent::Fixed(size.max(0)));
        self.agree([axis, wanted], span, places)
    }

    /// Makes two sizes agree: by an error if both are constants, else by a check at run time unless they are the same.
    pub fn agree(&mut self, extents: [Extent; 2], span: Span, places: impl FnOnce() -> [String; 2]) -> Result<()> {
        let [a, b] = extents.map(|extent| self.form(extent));
        let both_axes = extents.iter().all(|extent| matches!(extent, Extent::Axis(..)));
        if a == b && (both_axes || self.is_never_negative(&a)) {
            return Ok(());
        }
        let places = places();
        if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
            fail!(span, "sizes must agree, but {} is {a} and {} is {b}", places[0], places[1]);
        }
        let sizes = extents.map(|extent| self.extent(extent));
        let ok = self.prim(Prim::Eq, &sizes);
        let check = Op::Check { ok, failure: Failure::Sizes { places: places.map(Arc::from), sizes } };
        self.located(span, |checker| checker.push(check, Vec::new()));
        Ok(())
    }
}
