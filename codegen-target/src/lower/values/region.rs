//! Strided views of a kernel's memory.

use super::Unrolled;
use crate::kernel::{Buffer, Reg};

/// Where the elements of an array lie: element `e` is at `origin + e * stride`.
///
/// The origin may differ between instances and lanes, so one region describes the rows of a whole tile.
#[derive(Clone)]
pub(crate) struct Region<'k> {
    pub buffer: Buffer<'k>,
    pub origin: Unrolled<'k>,
    pub stride: Reg<'k>,
    /// The elements of the whole buffer.
    pub capacity: Reg<'k>,
    /// Whether no other work-item touches it.
    pub is_private: bool,
    /// Which instances may write to it, if not all.
    pub guard: Option<Unrolled<'k>>,
}

/// A value for the first element of a region.
pub(crate) struct Write<'k> {
    pub region: Region<'k>,
    pub value: Unrolled<'k>,
}

impl<'k> Region<'k> {
    pub fn whole(buffer: Buffer<'k>, capacity: Reg<'k>) -> Self {
        let builder = capacity.builder;
        let origin = builder.index(0).into();
        Self { buffer, origin, stride: builder.index(1), capacity, is_private: false, guard: None }
    }

    pub fn address(&self, element: &Unrolled<'k>) -> Unrolled<'k> {
        self.origin.zip(element, |origin, element| origin + element * self.stride)
    }

    /// The part from an element on.
    pub fn starting_at(&self, element: &Unrolled<'k>) -> Self {
        Self { origin: self.address(element), ..self.clone() }
    }

    /// The same, with writes allowed only where `guard` holds too.
    pub fn guarded(&self, guard: Option<&Unrolled<'k>>) -> Self {
        match guard {
            Some(guard) => Self { guard: Some(guard.and(self.guard.as_ref())), ..self.clone() },
            None => self.clone(),
        }
    }

    /// The region as one instance sees it.
    pub fn of_instance(&self, instance: usize) -> Self {
        let guard = self.guard.as_ref().map(|guard| guard.at(instance).into());
        Self { origin: self.origin.at(instance).into(), guard, ..self.clone() }
    }

    pub fn shares_buffer_with(&self, other: &Self) -> bool {
        self.buffer.id == other.buffer.id
    }
}

impl<'k> Write<'k> {
    /// A write of each value to the same element of its region.
    pub fn each(
        regions: &[Region<'k>],
        element: &Unrolled<'k>,
        guard: Option<&Unrolled<'k>>,
        values: &[Unrolled<'k>],
    ) -> Vec<Self> {
        let mut writes = Vec::new();
        for (region, value) in regions.iter().zip(values) {
            writes.push(Self { region: region.starting_at(element).guarded(guard), value: value.clone() });
        }
        writes
    }
}
