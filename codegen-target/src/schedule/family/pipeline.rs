//! The schedules of a [pipeline](crate::spec::Pipeline): where its windows are kept, and how long its tiles are.

/// How a pipeline's stages are run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PipelineTiles {
    /// A CPU's thread takes a tile, and runs each stage over its window as the rules of thumb would run it alone.
    InCache {
        /// The most indices that a tile has along each axis. The first axis with no limit that is worth cutting gets as
        /// many as the cache has room for, and the others are not cut.
        limits: Vec<Option<u32>>,
        /// Whether a stage that packs takes the widest panel that it is offered, and so needs rows at least as long.
        /// Otherwise it takes the narrowest, and has further code for shorter rows.
        has_wide_panels: bool,
    },
    /// A GPU's group takes a tile, and keeps the windows in local memory.
    InLocalMemory {
        group: u32,
        /// The indices that a tile has along each axis. One with no number is not cut.
        lengths: Vec<Option<u32>>,
        /// Along each axis, about how many adjacent elements a work-item computes together, to share their loads.
        unrolls: Vec<u32>,
    },
    /// Each stage is a plain kernel of its own, and the arrays between them are whole.
    Apart { group: u32 },
}

impl PipelineTiles {
    pub fn group(&self) -> u32 {
        match self {
            Self::InCache { .. } => 1,
            Self::InLocalMemory { group, .. } | Self::Apart { group } => *group,
        }
    }
}
