//! The values of the kernel IR, and their types.

use smallvec::SmallVec;

use super::{BufferId, KernelIr, Name, Place, Poly};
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

    /// The type with as many lanes of another scalar. It is not an index.
    pub fn with_scalar(self, scalar: ScalarType) -> Self {
        Self { scalar, width: self.width, index: false }
    }

    pub fn is_mask(self) -> bool {
        self.scalar == ScalarType::Bool && self.width > 1
    }
}

impl From<ScalarType> for Ty {
    fn from(scalar: ScalarType) -> Self {
        Self { scalar, width: 1, index: false }
    }
}

/// A value's position in its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(pub(super) u32);

impl Id {
    pub(super) fn position(self) -> usize {
        self.0 as usize
    }
}

pub(crate) type Ids = SmallVec<[Id; 4]>;

/// A value, and what lowering has said of it.
#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub node: Node,
    pub ty: Ty,
    /// Whether it is written out at each use. Any other value is computed by one statement.
    pub is_inline: bool,
    /// Whether it is a comparison by which one of its own operands may be selected, or an ordering of the program's.
    pub selects_operand: bool,
    /// Whether all work-items of a group are known to hold the same value.
    pub is_uniform: bool,
    /// How many of its lowest bits are known to be zero.
    pub zero_bits: u32,
}

impl Definition {
    pub(super) fn new(node: Node, ty: Ty, is_inline: bool) -> Self {
        Self { node, ty, is_inline, selects_operand: false, is_uniform: false, zero_bits: 0 }
    }
}

/// How a value is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// The same value in every lane.
    Const(Scalar),
    /// A parameter, a loop's counter or a variable.
    Symbol(Name),
    /// Each lane's number.
    Iota,
    /// A sum of indices.
    Poly(Poly),
    /// The same for use as an address, with each term as wide as a pointer.
    WidePoly(Poly),
    /// A product of indices, in the order of their ids.
    Product(Ids),
    /// A scalar in every lane.
    Splat(Id),
    /// One lane of a vector.
    Lane(Id, u32),
    /// A vector with a scalar for each lane.
    Pack(Ids),
    /// An operation of the IR, with no case left that can fail: an integer division has a safe divisor, a shift's
    /// count is below the width, and a float that becomes an integer is in range.
    Prim(Prim, Ids),
    /// Whether any lane of a mask is set.
    Any(Id),
    /// The present value of a variable.
    Read(Id),
    /// As many bytes as the value's type has. An aligned access may have another type than the buffer's elements.
    Load(Place),
    /// The adjacent elements in the lanes of a mask, and zeros in the others, whose addresses may be wild.
    MaskedLoad(Place, Id),
    Intrinsic(Intrinsic, Ids),
    Atomic(Atomic, Place, Ids),
    /// One channel of an image, at float coordinates if it is filtered and else at integer ones.
    Texel(BufferId, Ids),
    /// What is left of a value that nothing needs, so that the others keep their ids.
    Removed,
}

/// Operations that are not in the IR of programs.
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

    // Only passes make the rest.
    /// The work-item's number in its enqueue.
    GlobalId,
    /// A shuffle in NVIDIA's assembly.
    PtxShuffle,
    /// A shuffle by `cl_intel_subgroups`.
    SubGroupShuffle,
    /// A shuffle by AMD's `ds_bpermute`.
    AmdShuffle,
    /// The hardware's approximation of a division or an elementary function.
    Native(Prim),
    /// `(x)`: a whole number, by a CPU's instruction and not by the driver's library.
    RoundToward(Rounding),
    /// `(bits)`: the `f32` that equals the `f16` with these bits.
    FromHalf,
    /// `(x)`: the bits of the nearest `f16`.
    ToHalf,
    /// `(x)`: an `i32` or `i64` as it is, hidden from the driver's optimizer.
    Opaque,
    /// `(condition)`: a condition as it is, which seldom holds.
    Unlikely,
}

impl Intrinsic {
    /// Whether all lanes of a warp must reach it together.
    pub fn is_collective(self) -> bool {
        matches!(self, Self::Shuffle | Self::Ballot | Self::PtxShuffle | Self::SubGroupShuffle | Self::AmdShuffle)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Rounding {
    Down,
    Up,
    Zero,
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
    /// Adds a float to the one with a global word's bits, and gives no value. Only with PTX. An `f32` flushes
    /// subnormals.
    AddFloat,
    /// A plain load that the driver may neither drop nor repeat. Only passes make it.
    VolatileLoad,
    /// The same for a store.
    VolatileStore,
}

impl Node {
    /// Whether it costs so little that the builder has it written out at each use. It then belongs to no scope.
    pub(super) fn is_trivial(&self) -> bool {
        use Node::*;
        matches!(self, Const(_) | Symbol(_) | Iota | Poly(_) | Product(_) | Splat(_) | Lane(..))
    }

    pub fn for_each_operand(&self, mut visit: impl FnMut(Id)) {
        let operands: &[Id] = match self {
            Self::Const(_) | Self::Symbol(_) | Self::Iota | Self::Load(_) | Self::Removed => &[],
            Self::Poly(poly) | Self::WidePoly(poly) => {
                for &(atom, _) in &poly.terms {
                    visit(atom);
                }
                &[]
            }
            Self::Splat(id) | Self::Lane(id, _) | Self::Any(id) | Self::Read(id) | Self::MaskedLoad(_, id) => {
                std::slice::from_ref(id)
            }
            Self::Product(ids)
            | Self::Pack(ids)
            | Self::Prim(_, ids)
            | Self::Intrinsic(_, ids)
            | Self::Atomic(_, _, ids)
            | Self::Texel(_, ids) => ids,
        };
        for &operand in operands {
            visit(operand);
        }
        if let Self::Load(place) | Self::MaskedLoad(place, _) | Self::Atomic(_, place, _) = self {
            visit(place.index);
        }
    }

    /// The memory that it accesses.
    pub fn buffer(&self) -> Option<BufferId> {
        match self {
            Self::Load(place) | Self::MaskedLoad(place, _) | Self::Atomic(_, place, _) => Some(place.buffer),
            Self::Texel(image, _) => Some(*image),
            _ => None,
        }
    }

    pub(super) fn prim(prim: Prim, operands: &[Id]) -> Self {
        Self::Prim(prim, operands.into())
    }

    pub(super) fn intrinsic(intrinsic: Intrinsic, operands: &[Id]) -> Self {
        Self::Intrinsic(intrinsic, operands.into())
    }
}

/// Inline expressions for the passes. Unlike the builder, these neither fold nor share anything.
impl KernelIr {
    pub(super) fn integer(&mut self, ty: Ty, value: impl Into<i128>) -> Id {
        self.expression(Node::Const(Scalar::from_integer(ty.scalar, value.into())), ty)
    }

    pub(super) fn symbol(&mut self, role: &'static str, ty: Ty) -> Id {
        self.expression(Node::Symbol(Name::role(role)), ty)
    }

    pub(super) fn apply(&mut self, prim: Prim, operands: &[Id]) -> Id {
        let scalar = prim.result_type(|at| self[operands[at]].ty.scalar);
        let ty = self[operands[0]].ty.with_scalar(scalar);
        self.expression(Node::prim(prim, operands), ty)
    }

    pub(super) fn convert(&mut self, value: Id, to: ScalarType) -> Id {
        if self[value].ty.scalar == to { value } else { self.apply(Prim::Convert(to), &[value]) }
    }

    pub(super) fn reinterpret(&mut self, value: Id, to: ScalarType) -> Id {
        if self[value].ty.scalar == to { value } else { self.apply(Prim::Reinterpret(to), &[value]) }
    }

    /// One lane of a vector, or a scalar as it is.
    pub(super) fn lane(&mut self, value: Id, lane: u32) -> Id {
        let ty = self[value].ty;
        match self[value].node {
            _ if ty.width == 1 => value,
            Node::Const(constant) => self.expression(Node::Const(constant), ty.with_width(1)),
            _ => self.expression(Node::Lane(value, lane), ty.with_width(1)),
        }
    }

    /// Scalars as one vector, or one scalar as it is.
    pub(super) fn pack(&mut self, lanes: Ids) -> Id {
        let ty = self[lanes[0]].ty.with_width(lanes.len() as u32);
        if ty.width == 1 { lanes[0] } else { self.expression(Node::Pack(lanes), ty) }
    }

    /// Has `value` computed as `expression` is, which must be new and have no other use.
    pub(super) fn redefine(&mut self, value: Id, expression: Id) {
        self[value].node = std::mem::replace(&mut self[expression].node, Node::Removed);
    }
}
