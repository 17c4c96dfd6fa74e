//! The schedules of a `map`, `reduce` or `scatter` on a GPU.
//!
//! Each work-item has one *tile* of the axes: a few elements, for which the body is unrolled. The work-items that lie
//! side by side along the axes, times those that share each inner range, are a *block*, and a group holds a whole
//! number of blocks. Along an axis with `{ vector = 2, lanes = 4, unroll = 2 }`, a block's elements belong to these
//! work-items, so that each access of all lanes together is contiguous:
//!
//! ```text
//! 0 0 1 1 2 2 3 3 0 0 1 1 2 2 3 3
//! ```

use super::SimdFactors;

/// How work-items divide one index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SimtFactors {
    /// Adjacent elements of one work-item, which one wide access can move.
    pub vector: u32,
    /// Work-items that lie side by side.
    pub lanes: u32,
    /// Vectors that a work-item has in flight. They lie `lanes` vectors apart.
    pub unroll: u32,
}

impl SimtFactors {
    /// One element at a time.
    pub const ONE: Self = Self { vector: 1, lanes: 1, unroll: 1 };

    /// The elements of one work-item's step.
    pub fn tile(self) -> u32 {
        self.vector * self.unroll
    }

    /// The elements of all lanes' step.
    pub fn span(self) -> u32 {
        self.tile() * self.lanes
    }
}

/// To code that both kinds of device share, a thread is a single lane.
impl From<SimdFactors> for SimtFactors {
    fn from(SimdFactors { vector, unroll }: SimdFactors) -> Self {
        Self { vector, lanes: 1, unroll }
    }
}

/// In what the neighbouring work-items of a block differ. It should be the index along which memory is contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaneOrder {
    InnerFirst,
    AxesFirst,
}

/// What becomes of the ranges of the parallel operations that stand directly in the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SimtInner {
    /// They are plain loops.
    Loops,
    /// `factors.lanes` work-items step through each together, and then combine their totals.
    Shared {
        factors: SimtFactors,
        order: LaneOrder,
        /// Whether each range is also cut into parts for different groups, which a further kernel combines.
        split: bool,
        /// A guard keeps each range within this many steps. A short float sum then needs no blocked summation.
        most_steps: Option<u32>,
    },
    /// The same in a single step with no loop, so that later operations over the range find its loads in registers.
    /// A guard keeps each range between 1 and `factors.span()` elements.
    InRegisters { factors: SimtFactors, order: LaneOrder },
    /// The same for a group that has one element, and keeps that element's arrays in local memory. It also shares the
    /// operations inside the body's loops.
    InLocalMemory { factors: SimtFactors },
    /// The body is one reduction like a matrix product's. The group is one block, and copies the loads that its tiles
    /// reuse into local memory, for `steps` steps of the range at a time.
    Staged {
        steps: u32,
        /// As for `Shared`.
        split: bool,
    },
}

impl SimtInner {
    /// Lanes share each whole range.
    pub fn shared(factors: SimtFactors, order: LaneOrder) -> Self {
        if factors == SimtFactors::ONE {
            return Self::Loops;
        }
        Self::Shared { factors, order, split: false, most_steps: None }
    }

    /// The same with other factors. Plain loops become shared ones, and staging has no factors.
    pub fn with_factors(self, factors: SimtFactors) -> Self {
        match self {
            Self::Loops => Self::shared(factors, self.order()),
            Self::Shared { order, split, most_steps, .. } => Self::Shared { factors, order, split, most_steps },
            Self::InRegisters { order, .. } => Self::InRegisters { factors, order },
            Self::InLocalMemory { .. } => Self::InLocalMemory { factors },
            Self::Staged { .. } => self,
        }
    }

    /// The same with each range cut into parts for different groups.
    pub fn split(self) -> Self {
        match self {
            Self::Staged { steps, .. } => Self::Staged { steps, split: true },
            _ => Self::Shared {
                factors: self.factors(),
                order: self.order(),
                split: true,
                most_steps: self.most_steps(),
            },
        }
    }

    pub fn factors(self) -> SimtFactors {
        match self {
            Self::Loops | Self::Staged { .. } => SimtFactors::ONE,
            Self::Shared { factors, .. } | Self::InRegisters { factors, .. } | Self::InLocalMemory { factors } => {
                factors
            }
        }
    }

    pub fn order(self) -> LaneOrder {
        match self {
            Self::Loops | Self::Staged { .. } | Self::InLocalMemory { .. } => LaneOrder::InnerFirst,
            Self::Shared { order, .. } | Self::InRegisters { order, .. } => order,
        }
    }

    pub fn is_split(self) -> bool {
        matches!(self, Self::Shared { split: true, .. } | Self::Staged { split: true, .. })
    }

    pub fn is_in_local_memory(self) -> bool {
        matches!(self, Self::InLocalMemory { .. })
    }

    pub fn is_staged(self) -> bool {
        matches!(self, Self::Staged { .. })
    }

    /// The most steps that a work-item takes through a range.
    pub fn most_steps(self) -> Option<u32> {
        match self {
            Self::Loops | Self::Staged { .. } => None,
            Self::Shared { most_steps, .. } => most_steps,
            Self::InRegisters { .. } | Self::InLocalMemory { .. } => Some(1),
        }
    }

    /// The elements of a range that a block takes at a time. The parts of a split range start at multiples of it.
    pub fn span(self) -> u32 {
        match self {
            Self::Staged { steps, .. } => steps,
            _ => self.factors().span(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SimtTiles {
    /// The work-items of a group.
    pub group: u32,
    pub axes: Vec<SimtFactors>,
    pub inner: SimtInner,
    /// The most adjacent elements of a private row that a work-item has in flight.
    pub strip: u32,
    /// How many successive groups' work one launched group does, so that what they share stays in its cache.
    pub group_iterations: u32,
    /// Whether it takes only calls whose rows and views are aligned, so that adjacent accesses can be merged.
    pub aligned: bool,
    /// Whether sampled arrays are copied into images.
    pub images: bool,
    /// For a `scatter` that makes a pass for each window of its base, the MiB of a window.
    pub window_mib: Option<u32>,
}

impl SimtTiles {
    /// One element for each work-item.
    pub fn plain(axes: usize, group: u32) -> Self {
        Self {
            group,
            axes: vec![SimtFactors::ONE; axes],
            inner: SimtInner::Loops,
            strip: 1,
            group_iterations: 1,
            aligned: false,
            images: false,
            window_mib: None,
        }
    }

    /// The elements of the axes that a work-item has.
    pub fn tile(&self) -> u32 {
        self.axes.iter().map(|axis| axis.tile()).product()
    }

    /// The work-items of a block that differ along the axes.
    pub fn axis_lanes(&self) -> u32 {
        self.axes.iter().map(|axis| axis.lanes).product()
    }

    /// The work-items of a block.
    pub fn block(&self) -> u32 {
        self.axis_lanes() * self.inner.factors().lanes
    }

    /// How far apart in the group the work-items are that share an inner range.
    pub fn inner_lane_stride(&self) -> u32 {
        match self.inner.order() {
            LaneOrder::InnerFirst => 1,
            LaneOrder::AxesFirst => self.axis_lanes(),
        }
    }

    /// Whether work-items meet at barriers or shuffles, so that all must run the same code, also past the axes' ends.
    pub fn is_lockstep(&self) -> bool {
        self.inner.factors().lanes > 1 || self.inner.is_staged()
    }
}
