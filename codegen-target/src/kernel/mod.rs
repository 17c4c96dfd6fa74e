//! The kernel tree: a small typed language between schedules and OpenCL C.
//!
//! A [`Builder`] numbers values as it goes, so work that unrolled copies share is emitted once, and it keeps index
//! arithmetic as polynomials, so strides and alignment can be read off an address.

pub(crate) mod build;
mod flow;
mod memory;
mod ops;
mod order;
mod poly;
pub(crate) mod spill;

use smallvec::SmallVec;

pub(crate) use build::{Builder, Reg, identifier};
pub(crate) use flow::{Fragment, Var};
pub(crate) use memory::Buffer;
pub(crate) use poly::Poly;
pub(crate) use spill::Limits;

use crate::host_ir::Argument;
use crate::{Prim, Scalar, ScalarType};

/// A scalar or a vector. A vector of `bool` is a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ty {
    pub scalar: ScalarType,
    pub width: u32,
    /// Arithmetic on an index never overflows. On any other integer it wraps.
    pub index: bool,
}

impl Ty {
    pub fn with_width(self, width: u32) -> Self {
        Self { width, ..self }
    }
}

impl From<ScalarType> for Ty {
    fn from(scalar: ScalarType) -> Self {
        Self { scalar, width: 1, index: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(pub u32);

pub(crate) type Ids = SmallVec<[Id; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// The same value in every lane.
    Const(Scalar),
    /// A parameter, a loop's counter or a variable.
    Symbol(String),
    /// Each lane's number.
    Iota,
    Poly(Poly),
    /// A product of indices, in order.
    Product(Ids),
    Splat(Id),
    Lane(Id, u32),
    Pack(Ids),
    /// An integer division has a safe divisor, and a float that becomes an integer is in range.
    Prim(Prim, Ids),
    /// Whether any lane of a mask is set.
    Any(Id),
    /// The present value of a variable.
    Read(Id),
    Load(Place),
    Intrinsic(Intrinsic, Ids),
    Atomic(Atomic, Place, Ids),
    /// One channel of an image, at float coordinates if it is filtered and else at integer ones.
    Texel(BufferId, Ids),
}

/// Operations that a target provides under a name of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Intrinsic {
    LocalId,
    GroupId,
    /// The sequence number of the dispatch that has failed, or zero.
    FailedDispatch,
    /// `(value, lane)`: the `uint` that another lane holds. Every lane must take part.
    Shuffle,
    /// `(value)`: a bit for each lane whose `uint` is zero or not as this one's is. Only with PTX.
    Ballot,
    /// `(vector, lanes)`: 32-bit lanes in an order that is known only at run time.
    Permute,
    /// `(mask)`: a `uint` with a bit for each of 8 or 16 lanes.
    MaskBits,
}

/// Atomic operations on 32-bit integers. Each gives the old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Atomic {
    /// `Add`, `Min`, `Max`, `And`, `Or` or `Xor`.
    Combine(Prim),
    /// Also on 64 bits.
    Load,
    /// It gives no useful value.
    Store,
    /// A store that gives the old value. Also on 64 bits.
    Exchange,
    /// `(expected, new)`: compare-and-swap. Also on 64 bits.
    Swap,
    /// Adds a float to the one with a global word's bits, and gives no value. Only with PTX. An `f32` flushes subnormals.
    AddFloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BufferId(pub u32);

/// The first element of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub buffer: BufferId,
    pub index: Id,
    pub alignment: Alignment,
}

/// What is known of a vector's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Alignment {
    Element,
    Vector,
    /// Aligned, and not worth keeping in the cache.
    Streaming,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Storage {
    /// A parameter, with the index of its first element if that may be above zero.
    Global {
        offset: Option<Id>,
    },
    /// One slot of the status block.
    Slot(u32),
    Local(u64),
    Private(u64),
    /// Private memory that is seldom touched, and so must not take up registers.
    Cold(u64),
    Constant(Vec<Scalar>),
    Image(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct BufferData {
    pub name: String,
    pub element: ScalarType,
    pub storage: Storage,
    pub writable: bool,
    pub argument: Option<Argument>,
}

#[derive(Clone, Debug)]
pub(crate) enum Stmt {
    Let(Id),
    /// Computes a value for its side effect, whether it is used or not.
    Effect(Id),
    Declare(Id, Option<Id>),
    Assign(Id, Id),
    DeclareBuffer(BufferId),
    Store(Place, Id),
    If(Id, Vec<Stmt>, Vec<Stmt>),
    For {
        counter: Id,
        start: Id,
        end: Id,
        unroll: Option<u32>,
        body: Vec<Stmt>,
    },
    Loop(Vec<Stmt>),
    Break,
    Return,
    Barrier,
    /// Starts to bring a line into the cache, to be written.
    Prefetch(Place),
    /// Orders streaming stores before the kernel's end.
    StoreFence,
    /// Records a fault, with the details of the first lane in which `when` holds.
    Fail {
        site: u32,
        when: Id,
        details: [Id; 2],
    },
    Call {
        routine: usize,
        values: Vec<Id>,
        buffers: Vec<BufferId>,
        results: Vec<Id>,
    },
}

/// A function that the kernel calls.
#[derive(Clone, Debug)]
pub(crate) struct Routine {
    pub name: String,
    pub values: Vec<Id>,
    pub buffers: Vec<BufferId>,
    pub results: Vec<Id>,
    pub body: Vec<Stmt>,
    pub can_fail: bool,
    pub keep_apart: bool,
}

impl Stmt {
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Stmt>> {
        let blocks = match self {
            Self::If(_, then, otherwise) => [Some(then), Some(otherwise)],
            Self::For { body, .. } | Self::Loop(body) => [Some(body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// Visits the values that the statement itself reads. A `Let` reads only what its value does, if that is needed.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Id)) {
        match self {
            Self::Effect(id) | Self::Assign(_, id) | Self::If(id, ..) | Self::Declare(_, Some(id)) => visit(*id),
            Self::Prefetch(place) => visit(place.index),
            Self::Store(place, value) => [place.index, *value].into_iter().for_each(visit),
            Self::For { start, end, .. } => [*start, *end].into_iter().for_each(visit),
            Self::Fail { when, details: [a, b], .. } => [*when, *a, *b].into_iter().for_each(visit),
            Self::Call { values, .. } => values.iter().copied().for_each(visit),
            _ => {}
        }
    }
}

impl Node {
    /// Whether it is written out at each use, and so belongs to no scope.
    pub fn is_inline(&self) -> bool {
        use Node::*;
        matches!(self, Const(_) | Symbol(_) | Iota | Poly(_) | Product(_) | Splat(_) | Lane(..))
    }

    pub fn for_each_operand(&self, mut visit: impl FnMut(Id)) {
        match self {
            Self::Const(_) | Self::Symbol(_) | Self::Iota => {}
            Self::Poly(poly) => poly.terms.iter().for_each(|&(atom, _)| visit(atom)),
            Self::Splat(id) | Self::Lane(id, _) | Self::Any(id) | Self::Read(id) => visit(*id),
            Self::Product(ids)
            | Self::Pack(ids)
            | Self::Prim(_, ids)
            | Self::Intrinsic(_, ids)
            | Self::Texel(_, ids) => ids.iter().copied().for_each(visit),
            Self::Load(place) => visit(place.index),
            Self::Atomic(_, place, ids) => ids.iter().copied().chain([place.index]).for_each(visit),
        }
    }
}
