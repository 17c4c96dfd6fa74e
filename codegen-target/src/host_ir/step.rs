//! The statements and expressions of a host program.

use super::{ArrayId, Branch, Loop, Purpose, ScalarId, Wait, Work};
use crate::{Prim, Scalar};

/// The position of a launch among those of its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LaunchId(pub u32);

/// A scalar that the host computes. No expression fails: the plan checks divisors first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A constant.
    Const(Scalar),
    /// A variable.
    Scalar(ScalarId),
    /// The bytes between the start of an array's buffer and its first element, as an `i64`.
    Offset(ArrayId),
    /// The sum of `i64`s, saturating so that a huge size stays huge.
    Sum(Vec<Expr>),
    /// The product of `i64`s, saturating.
    Product(Vec<Expr>),
    /// An operation of the IR.
    Prim(Prim, Vec<Expr>),
}

/// A statement of the host program.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Sets a scalar.
    Let(ScalarId, Expr),
    /// Takes memory from the pool. It starts its buffer, is never empty, and is padded to a multiple of 128 bytes.
    Allocate {
        /// The array to set.
        array: ArrayId,
        /// Its size.
        bytes: Expr,
        /// What to call it if memory runs out.
        purpose: Purpose,
    },
    /// Makes the first array a second reference to the memory of the other.
    Share(ArrayId, ArrayId),
    /// Drops a reference, if the array holds one. Memory with none goes back to the pool.
    Release(ArrayId),
    /// Replaces an array by a copy, unless it is the only reference to memory that this call allocated or was given.
    Own {
        /// The array that is about to be written.
        array: ArrayId,
        /// Its size.
        bytes: Expr,
        /// What to call it if memory runs out.
        purpose: Purpose,
    },
    /// Sets the first bytes of an array to zero.
    Clear {
        /// The array.
        array: ArrayId,
        /// How many bytes: a multiple of 4.
        bytes: Expr,
    },
    /// Sets an array to a new one-channel `float` image with the elements of another.
    Image {
        /// The array that stands for the image.
        image: ArrayId,
        /// The elements.
        from: ArrayId,
        /// Width, height and, for a 3-D image, depth.
        extent: Vec<Expr>,
    },
    /// Waits for the device, and reads scalars from it.
    Read(Wait),
    /// Stops with a fault unless a condition holds.
    Check {
        /// The condition.
        ok: Expr,
        /// An index into the plan's faults.
        site: u32,
        /// The values that its message shows.
        details: [Expr; 2],
    },
    /// Runs one of two lists of steps.
    If(Branch),
    /// Repeats a list of steps.
    Loop(Loop),
    /// Leaves the innermost loop.
    Break,
    /// Runs one parallel operation.
    Launch(LaunchId),
    /// Enqueues a kernel. It stands only inside a variant, at any depth.
    Dispatch(Dispatch),
}

/// A one-dimensional launch of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Dispatch {
    /// An index into the kernels of its [`Code`](super::Code).
    pub kernel: u32,
    /// How many groups to run. With none, nothing is enqueued.
    pub groups: Expr,
    /// The kernel's arguments.
    pub args: Vec<Argument>,
    /// The work of all groups together. It marks a dispatch whose groups may be run in several launches, in order.
    pub work: Option<Work>,
}

/// An argument of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// A scalar, in as many bytes as its type has.
    Scalar(Expr),
    /// The buffer or image of an array that the kernel only reads. Its offset is another argument.
    Input(ArrayId),
    /// The buffer of an array that the kernel writes.
    Output(ArrayId),
    /// The call's status block.
    Status,
    /// A `uint` above 0 that differs between the dispatches of a call.
    Sequence,
    /// A `uint` that the kernel adds to its group number. It is the first group of a piece of the dispatch.
    FirstGroup,
    /// A buffer with the kernel's [tables](super::Kernel::tables).
    Tables,
    /// A buffer with room for each work-item of one enqueue, by its global ID. The runtime keeps it small by enqueuing
    /// the groups a few at a time.
    Spill {
        /// The room of one work-item.
        bytes: u64,
    },
    /// Several parameters that stand for more arguments than the device would take.
    Packed(Box<Packed>),
}

/// Scalars and arrays that reach a kernel through memory: a buffer of cells, and then some buffers called banks.
///
/// There is a cell for each scalar, which lies at its start, and then one for each array. That has two `uint`s: which
/// bank holds the array's buffer, and after how many units. The runtime passes the largest buffers as banks. It copies
/// the others into the remaining banks, and afterwards copies back those that are written.
#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    /// The scalars.
    pub scalars: Vec<Expr>,
    /// The arrays.
    pub arrays: Vec<PackedArray>,
    /// How many banks the kernel takes.
    pub banks: u32,
}

impl Packed {
    /// The size of a cell.
    pub const CELL_BYTES: usize = 8;
    /// The unit of places in a bank. It keeps a buffer as aligned as it was.
    pub const UNIT_BYTES: usize = 128;
}

/// One of the arrays that are [`Packed`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PackedArray {
    /// The array.
    pub array: ArrayId,
    /// Whether the kernel writes it.
    pub is_written: bool,
}
