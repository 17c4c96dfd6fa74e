//! Global and local sizes for a hand-written kernel.

use cltailor_clinfo::Target;

/// Enough work-items to hide latency, and few enough to leave each its registers.
const USUAL_GROUP: u32 = 256;
/// With several groups for each compute unit, one that finishes early finds more work.
const GROUPS_PER_UNIT: u64 = 8;

/// The sizes for `clEnqueueNDRangeKernel`. Each global size is a multiple of its local size.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Geometry {
    /// The work-items along each dimension.
    pub global: Vec<u64>,
    /// Those of one group.
    pub local: Vec<u64>,
}

/// Why a range cannot be launched.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GeometryError {
    /// It has too few or too many dimensions.
    #[error("a range has {0} dimensions; OpenCL allows 1 to 3")]
    Dimensions(usize),
    /// It is larger than the target's `size_t` can count.
    #[error("a range of {extents:?} in whole groups is more than the {bits}-bit size_t of {target} can count")]
    TooLarge {
        /// The range.
        extents: Vec<u64>,
        /// The target's name.
        target: String,
        /// The width of its addresses.
        bits: u32,
    },
}

cltailor_clinfo::debug_as_display!(GeometryError);

impl Geometry {
    /// At least one work-item for each point of `extents`, with dimension 0 varying fastest. The sizes are rounded up
    /// to whole groups, so the kernel must test its ids against the extents.
    pub fn cover(extents: &[u64], target: &Target) -> Result<Self, GeometryError> {
        Self::cover_within(extents, USUAL_GROUP, target)
    }

    /// Like [`Self::cover`], with groups of at most `group_limit`, such as the built kernel's own limit.
    pub fn cover_within(extents: &[u64], group_limit: u32, target: &Target) -> Result<Self, GeometryError> {
        if !(1..=3).contains(&extents.len()) {
            return Err(GeometryError::Dimensions(extents.len()));
        }
        let budget = u64::from(group_limit).min(target.device.max_work_group_size).max(1);
        let mut local = vec![1; extents.len()];
        let may_double = |local: &[u64], axis: usize| {
            local[axis] < extents[axis]
                && 2 * local[axis] <= target.group_limit_along(axis).into()
                && 2 * local.iter().product::<u64>() <= budget
        };
        // A whole row of lanes comes first, so that neighbours read neighbouring memory; then the squarest shape.
        while local[0] < target.lane_width().into() && may_double(&local, 0) {
            local[0] *= 2;
        }
        while let Some(axis) = (0..local.len()).filter(|&axis| may_double(&local, axis)).min_by_key(|&axis| local[axis])
        {
            local[axis] *= 2;
        }
        let countable = |total: &u64| target.address_bits() == 64 || u32::try_from(*total).is_ok();
        let rounded =
            extents.iter().zip(&local).map(|(extent, &group)| extent.checked_next_multiple_of(group).filter(countable));
        let global = rounded.collect::<Option<Vec<u64>>>().filter(|global| {
            global.contains(&0)
                || global.iter().try_fold(1u64, |total, &size| total.checked_mul(size).filter(countable)).is_some()
        });
        let too_large = || GeometryError::TooLarge {
            extents: extents.into(),
            target: target.name().into(),
            bits: target.address_bits(),
        };
        Ok(Self { global: global.ok_or_else(too_large)?, local })
    }

    /// Just enough work-items to fill the device, for a kernel in which each loops over a share of `count` elements.
    /// A CPU gets groups of one, and does best if each takes a contiguous share.
    pub fn fill(count: u64, target: &Target) -> Self {
        let widest = if target.is_cpu() { 1 } else { 1 << target.group_limit().min(USUAL_GROUP).ilog2() };
        let group = count.clamp(1, widest).next_power_of_two();
        let groups = (u64::from(target.compute_units()) * GROUPS_PER_UNIT).min(u64::from(u32::MAX) / group);
        Self { global: vec![count.div_ceil(group).min(groups) * group], local: vec![group] }
    }

    /// Whether there is no work. Skip the launch then: before 2.1, OpenCL rejects an empty range.
    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }

    /// The number of groups along each dimension.
    pub fn groups(&self) -> Vec<u64> {
        self.global.iter().zip(&self.local).map(|(global, local)| global / local).collect()
    }
}
