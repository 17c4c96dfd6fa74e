//! The memory of the kernel IR.

use super::{Id, Name, Ty};
use crate::{Scalar, ScalarType};

/// A buffer's position in its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BufferId(pub(super) u32);

impl BufferId {
    pub(super) fn position(self) -> usize {
        self.0 as usize
    }
}

/// Memory with one type of element.
#[derive(Clone, Debug)]
pub(crate) struct BufferData {
    pub name: Name,
    /// Never `bool`, which is stored as a `u8`.
    pub element: ScalarType,
    pub storage: Storage,
    pub writable: bool,
    /// A power of two that divides the address of its first element.
    pub alignment: u64,
    /// Whether it is a parameter that overlaps no other, unless neither is written.
    pub is_restrict: bool,
}

/// Where a buffer's elements are. For a parameter of a routine, only the address space counts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Storage {
    /// A parameter, with the index of its first element if that may be above zero.
    Global {
        offset: Option<Id>,
    },
    /// The slot of the status block with this number.
    Slot(u32),
    /// This many elements that the group shares.
    Local(u64),
    /// This many elements for each work-item.
    Private(u64),
    /// Private memory that is seldom accessed, and so must not take up registers.
    Cold(u64),
    Constant(Vec<Scalar>),
    /// An image with this many axes.
    Image(usize),

    // Only passes make the rest.
    /// The part of a global buffer that starts after `offset * unit` of that buffer's elements.
    View {
        base: BufferId,
        offset: Id,
        unit: u64,
    },
    /// A list of global buffers to choose from. It has no elements of its own.
    Banks(Vec<BufferId>),
    /// One of a list of [banks](Self::Banks).
    Bank {
        banks: BufferId,
        number: Id,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AddressSpace {
    Global,
    Local,
    Private,
    Constant,
}

impl AddressSpace {
    pub fn name(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Local => "local",
            Self::Private => "private",
            Self::Constant => "constant",
        }
    }
}

/// The first element of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub buffer: BufferId,
    pub index: Id,
    pub alignment: Alignment,
}

/// What is known of the address of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Alignment {
    /// It is a multiple of an element's size.
    Element,
    /// It is a multiple of the size of the whole access.
    Vector,
    /// The same, and what is stored there is not worth keeping in the cache.
    Streaming,
}

impl BufferData {
    /// A buffer that is aligned for its elements and may overlap others.
    pub(super) fn new(name: Name, element: ScalarType, storage: Storage, writable: bool) -> Self {
        Self { name, element, storage, writable, alignment: element.bytes() as u64, is_restrict: false }
    }

    pub fn element_bytes(&self) -> u64 {
        self.element.bytes() as u64
    }

    /// Whether a value of this type is one element.
    pub fn is_element(&self, ty: Ty) -> bool {
        ty.width == 1 && ty.scalar == self.element
    }

    /// The values of a table. Other buffers have none.
    pub fn constants(&self) -> &[Scalar] {
        if let Storage::Constant(values) = &self.storage { values } else { &[] }
    }
}

impl Storage {
    /// A parameter whose first element starts its buffer.
    pub(super) const WHOLE_GLOBAL: Self = Self::Global { offset: None };

    pub fn space(&self) -> AddressSpace {
        match self {
            Self::Local(_) => AddressSpace::Local,
            Self::Private(_) | Self::Cold(_) => AddressSpace::Private,
            Self::Constant(_) => AddressSpace::Constant,
            Self::Global { .. }
            | Self::Slot(_)
            | Self::Image(_)
            | Self::View { .. }
            | Self::Banks(_)
            | Self::Bank { .. } => AddressSpace::Global,
        }
    }

    /// The value that its address depends on.
    pub(super) fn operand(&self) -> Option<Id> {
        match *self {
            Self::Global { offset } => offset,
            Self::View { offset, .. } => Some(offset),
            Self::Bank { number, .. } => Some(number),
            _ => None,
        }
    }

    /// The buffers that it is defined by.
    pub(super) fn bases(&self) -> &[BufferId] {
        match self {
            Self::View { base, .. } | Self::Bank { banks: base, .. } => std::slice::from_ref(base),
            Self::Banks(banks) => banks,
            _ => &[],
        }
    }
}
