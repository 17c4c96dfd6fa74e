//! The schedules of a `map`, `reduce` or `scatter` on a CPU.
//!
//! The axes are cut into boxes, one for each work-item. A work-item steps through its box a *tile* at a time: a few
//! unrolled instances of the body, each on a whole vector. With `axes = [{ unroll = 4 }, { vector = 8, unroll = 2 }]`:
//!
//! ```text
//! for i in box.rows step 4:
//!     for j in box.columns step 16:
//!         body(i + 0, j..j + 8); body(i + 0, j + 8..j + 16); ...; body(i + 3, j + 8..j + 16)
//! ```
//!
//! Only one index has vectors: an axis, or the inner range.

/// How a thread steps along one index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SimdFactors {
    /// The SIMD lanes of one vector.
    pub vector: u32,
    /// The adjacent vectors of one step.
    pub unroll: u32,
}

impl SimdFactors {
    /// One element at a time.
    pub const ONE: Self = Self { vector: 1, unroll: 1 };

    /// The elements of one step.
    pub fn tile(self) -> u32 {
        self.vector * self.unroll
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SimdAxis {
    pub factors: SimdFactors,
    /// The most tiles that a box has along this axis, so that what it reuses stays in the cache.
    pub most_tiles_in_box: Option<u32>,
}

impl SimdAxis {
    pub const ONE: Self = Self { factors: SimdFactors::ONE, most_tiles_in_box: None };
}

/// Which of a body's nested parallel operations a schedule applies to. The others are plain loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nesting {
    /// Those that stand directly in the body.
    Outermost,
    /// Those that have no other inside them.
    Innermost,
}

/// What becomes of the ranges of the parallel operations in the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SimdInner {
    /// They are plain loops.
    Loops,
    /// The work-item steps through each by these factors.
    Vectors {
        factors: SimdFactors,
        nesting: Nesting,
        /// A guard keeps each range within this many steps. A short float sum then needs no blocked summation.
        most_steps: Option<u32>,
    },
    /// Each is cut into parts for different work-items, and a further kernel combines the parts.
    Split {
        factors: SimdFactors,
        /// There are enough parts that none has more steps than this.
        most_steps_in_part: Option<u32>,
    },
    /// The body has one reduction, whose range starts where that of the element before ends. The work-item computes the
    /// operands for many elements' ranges at once, and each element combines its own by these factors.
    Chained { factors: SimdFactors },
    /// The body is one reduction like a matrix product's. A box is one tile wide, and the work-item first copies what
    /// that tile loads over the whole range into contiguous memory.
    Packed {
        unroll: u32,
        /// As for `Vectors`.
        most_steps: Option<u32>,
    },
}

impl SimdInner {
    pub fn factors(self) -> SimdFactors {
        match self {
            Self::Loops => SimdFactors::ONE,
            Self::Vectors { factors, .. } | Self::Split { factors, .. } | Self::Chained { factors } => factors,
            Self::Packed { unroll, .. } => SimdFactors { vector: 1, unroll },
        }
    }

    /// The operations that it applies to, unless all are plain loops.
    pub fn nesting(self) -> Option<Nesting> {
        match self {
            Self::Loops => None,
            Self::Vectors { nesting, .. } => Some(nesting),
            Self::Split { .. } | Self::Chained { .. } | Self::Packed { .. } => Some(Nesting::Outermost),
        }
    }

    /// The same with each range cut into parts, if the ranges stand directly in the body and nothing is packed.
    pub fn split(self) -> Option<Self> {
        match self {
            Self::Vectors { nesting: Nesting::Innermost, .. } | Self::Chained { .. } | Self::Packed { .. } => None,
            _ => Some(Self::Split { factors: self.factors(), most_steps_in_part: self.most_steps() }),
        }
    }

    pub fn is_split(self) -> bool {
        matches!(self, Self::Split { .. })
    }

    pub fn is_chained(self) -> bool {
        matches!(self, Self::Chained { .. })
    }

    pub fn is_packed(self) -> bool {
        matches!(self, Self::Packed { .. })
    }

    /// The most steps that a work-item takes through a range, or through its part of a split one.
    pub fn most_steps(self) -> Option<u32> {
        match self {
            Self::Loops | Self::Chained { .. } => None,
            Self::Vectors { most_steps, .. } | Self::Packed { most_steps, .. } => most_steps,
            Self::Split { most_steps_in_part, .. } => most_steps_in_part,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SimdTiles {
    pub axes: Vec<SimdAxis>,
    pub inner: SimdInner,
    /// The most adjacent elements of a private row that each lane has in flight.
    pub strip: u32,
    /// For a `scatter` that makes a pass for each window of its base, the MiB of a window.
    pub window_mib: Option<u32>,
}

impl SimdTiles {
    /// One element at a time.
    pub fn plain(axes: usize) -> Self {
        Self { axes: vec![SimdAxis::ONE; axes], inner: SimdInner::Loops, strip: 1, window_mib: None }
    }

    /// The elements of the axes that one tile has.
    pub fn tile(&self) -> u32 {
        self.axes.iter().map(|axis| axis.factors.tile()).product()
    }

    /// The axis along which vectors lie, if they lie along one.
    pub fn vector_axis(&self) -> Option<usize> {
        self.axes.iter().position(|axis| axis.factors.vector > 1)
    }
}
