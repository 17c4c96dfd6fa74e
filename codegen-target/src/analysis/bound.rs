//! Bounds on the magnitude of an integer, as polynomials in the host's scalars.

use std::collections::BTreeMap;

use smallvec::SmallVec;

/// A sum of products of host scalars, by their numbers, with positive coefficients.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Size(pub BTreeMap<SmallVec<[u16; 4]>, u64>);

impl Size {
    pub fn constant(value: u64) -> Self {
        Self([(SmallVec::new(), value)].into())
    }

    pub fn merge(mut self, other: &Self, combine: fn(u64, u64) -> u64) -> Self {
        for (term, &coefficient) in &other.0 {
            let own = self.0.entry(term.clone()).or_default();
            *own = combine(*own, coefficient);
        }
        self
    }

    pub fn plus(self, other: &Self) -> Self {
        self.merge(other, u64::saturating_add)
    }

    pub fn join(self, other: &Self) -> Self {
        self.merge(other, u64::max)
    }

    pub fn times(&self, other: &Self) -> Self {
        let products = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b)));
        products.fold(Self::default(), |sum, ((left, a), (right, b))| {
            let mut term: SmallVec<[u16; 4]> = left.iter().chain(right).copied().collect();
            term.sort_unstable();
            sum.plus(&Self([(term, a.saturating_mul(*b))].into()))
        })
    }

    /// Whether the guard is likely to hold, given the limits on the terms' degree and coefficients.
    pub fn is_within(&self, degree: usize, coefficient: u64) -> bool {
        let limit = |term: &[u16]| if term.is_empty() { 1 << 28 } else { coefficient };
        self.0.len() <= 24 && self.0.iter().all(|(term, &c)| term.len() <= degree && c <= limit(term))
    }
}

/// What bounds a value. With neither `fits` nor both bounds, it needs 64 bits.
#[derive(Clone, Debug, Default)]
pub(super) struct Class {
    /// It fits an index, but a sum with it may not.
    pub fits: bool,
    /// It is at least the negative of this.
    pub below: Option<Size>,
    pub above: Option<Size>,
}

pub(super) const FITS: Class = Class { fits: true, below: None, above: None };

impl Class {
    pub fn small(size: Size) -> Self {
        Self { fits: true, below: Some(size.clone()), above: Some(size) }
    }

    pub fn size(&self) -> Option<Size> {
        Some(self.below.clone()?.join(self.above.as_ref()?))
    }

    pub fn between(fits: bool, below: Option<Size>, above: Option<Size>) -> Self {
        Self { fits: fits || (below.is_some() && above.is_some()), below, above }
    }

    pub fn join(&self, other: &Self) -> Self {
        let both = |a: &Option<Size>, b: &Option<Size>| Some(a.clone()?.join(b.as_ref()?));
        Self::between(self.fits && other.fits, both(&self.below, &other.below), both(&self.above, &other.above))
    }
}
