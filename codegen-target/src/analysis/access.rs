//! How values and accesses move with the indices.

use smallvec::SmallVec;

use crate::ir::Value;

/// How a value or an address moves when an index goes up by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stride {
    Known(i64),
    /// The same at every step, but known only at run time.
    Symbolic,
    Irregular,
}

impl Stride {
    pub(super) fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => Self::Known(a.saturating_add(b)),
            (Self::Irregular, _) | (_, Self::Irregular) => Self::Irregular,
            _ => Self::Symbolic,
        }
    }

    pub(super) fn times(self, factor: Option<i64>) -> Self {
        match (self, factor) {
            (Self::Known(a), Some(b)) => Self::Known(a.saturating_mul(b)),
            (Self::Irregular, _) => self,
            _ => Self::Symbolic,
        }
    }

    /// Whether neighbouring elements are close enough to be moved together.
    pub fn is_dense(self) -> bool {
        matches!(self, Self::Known(1..=4 | -4..=-1))
    }
}

/// The indices that something depends on.
#[derive(Clone, Debug, Default)]
pub(super) struct Strides(pub SmallVec<[(Value, Stride); 4]>);

impl Strides {
    pub(super) fn map(&self, change: impl Fn(Stride) -> Stride) -> Self {
        Self(self.0.iter().map(|&(index, stride)| (index, change(stride))).collect())
    }

    pub(super) fn plus(mut self, other: &Self) -> Self {
        for &(index, stride) in &other.0 {
            match self.0.iter_mut().find(|own| own.0 == index) {
                Some(own) => own.1 = own.1.plus(stride),
                None => self.0.push((index, stride)),
            }
        }
        self
    }
}

/// A load or a store.
#[derive(Clone, Debug)]
pub(crate) struct MemoryAccess {
    pub(super) strides: Strides,
    pub bytes: u32,
    /// How often it runs for one element.
    pub weight: f64,
    /// The array and the loaded value, unless it is a store.
    pub load: Option<(Value, Value)>,
}

impl MemoryAccess {
    pub fn along(&self, index: Value) -> Stride {
        self.strides.0.iter().find(|own| own.0 == index).map_or(Stride::Known(0), |own| own.1)
    }

    /// Whether some other index than `index` steps through the same neighbouring elements, as a filter's does.
    pub fn slides_along(&self, index: Value) -> bool {
        self.along(index).is_dense()
            && self.strides.0.iter().any(|&(other, stride)| other != index && stride.is_dense())
    }

    pub fn moves_with(&self, index: Value) -> bool {
        self.strides.0.iter().any(|own| own.0 == index)
    }
}
