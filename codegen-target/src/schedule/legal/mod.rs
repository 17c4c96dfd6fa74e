//! The one check of a schedule, whether it comes from the rules of thumb, a user or the tuner.
//!
//! Lowering must be right for every schedule that passes, at every size that its guards allow. An error is the rule
//! that the schedule breaks, in the words of the table that users write.

mod keyed;
mod rows;
mod scan;
mod tiles;

use super::{Guard, GuardKind, Problem, Schedule, SimtFactors};
use crate::analysis::IndexRanges;
use crate::host_ir::Expr;
use crate::machine::{MOST_LONG_VECTOR, MOST_VECTOR};

/// The largest group, whatever the driver reports. It bounds the arrays that hold a value for each work-item.
const MOST_GROUP: u32 = 1024;
/// These three keep a schedule from making a kernel that a driver takes minutes to build. They are guesses.
pub(super) const MOST_UNROLL: u32 = 64;
const MOST_INSTANCES: u64 = 256;
const MOST_UNROLLED_OPERATIONS: u64 = 40_000;

pub(super) fn require(holds: bool, rule: impl std::fmt::Display) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.to_string()) }
}

fn product(numbers: impl Iterator<Item = u32>) -> u64 {
    numbers.map(u64::from).fold(1, u64::saturating_mul)
}

impl Problem<'_> {
    /// The guards on the sizes that a schedule has room for, or the rule that it breaks.
    pub(super) fn check(&self, schedule: &Schedule, index_ranges: &IndexRanges) -> Result<Vec<Guard>, String> {
        self.check_factors(schedule)?;
        if self.spec.stage().column_totals.is_some() {
            self.check_column_totals(schedule)?;
        }
        let capacities: Vec<Expr> = match schedule {
            Schedule::SimdTiles(tiles) => self.check_simd_tiles(tiles, index_ranges)?,
            Schedule::SimtTiles(tiles) if tiles.inner.is_in_local_memory() => {
                self.check_local_rows(tiles, index_ranges)?
            }
            Schedule::SimtTiles(tiles) => self.check_simt_tiles(tiles, index_ranges)?,
            Schedule::SimdScan(scan) => self.check_simd_scan(scan).map(|()| Vec::new())?,
            Schedule::SimtScan(scan) => self.check_simt_scan(scan).map(|()| Vec::new())?,
            Schedule::Hist(hist) => self.check_hist(hist)?,
            Schedule::Sort(sort) => self.check_sort(sort)?,
            Schedule::PipelineTiles(tiles) => self.check_pipeline(tiles, index_ranges)?,
        };
        Ok(capacities.into_iter().map(|fits| Guard::new(GuardKind::Capacity, fits)).collect())
    }

    /// What holds for every family. After this, no product of factors overflows.
    fn check_factors(&self, schedule: &Schedule) -> Result<(), String> {
        let axes = schedule.axis_factors();
        let inner = schedule.inner_factors();
        let all = || axes.iter().chain([&inner]);
        let may_be_long = matches!(schedule, Schedule::SimdTiles(_)) && self.machine.target.has_long_vectors();
        for (position, &SimtFactors { vector, lanes, unroll }) in all().enumerate() {
            if may_be_long && position < axes.len() {
                let rule = "a vector has 1, 2, 4, 8, 16, 32 or 64 elements";
                require(vector.is_power_of_two() && vector <= MOST_LONG_VECTOR, rule)?;
            } else {
                require(vector.is_power_of_two() && vector <= MOST_VECTOR, "a vector has 1, 2, 4, 8 or 16 elements")?;
            }
            require((1..=MOST_UNROLL).contains(&unroll), format_args!("unrolling is by 1 to {MOST_UNROLL}"))?;
            require(
                lanes.is_power_of_two() && lanes <= MOST_GROUP,
                format_args!("lanes are a power of two up to {MOST_GROUP}"),
            )?;
        }
        let strip = schedule.strip();
        require(
            strip.is_power_of_two() && strip <= MOST_UNROLL,
            format_args!("a strip is a power of two up to {MOST_UNROLL}"),
        )?;
        let group = schedule.group();
        let most_group = self.machine.target.group_limit().min(MOST_GROUP);
        require((1..=most_group).contains(&group), format_args!("a group has 1 to {most_group} work-items"))?;
        let lanes = product(all().map(|factors| factors.lanes));
        require(u64::from(group).is_multiple_of(lanes), "a group is a multiple of the lanes")?;

        // A CPU's vector is one instance of the body, and a GPU's is one for each element.
        let is_cpu = self.machine.is_cpu;
        let instances_of = |factors: &SimtFactors| if is_cpu { factors.unroll } else { factors.tile() };
        let instances = product(all().map(instances_of));
        let is_small = instances <= MOST_INSTANCES && instances * self.facts.size as u64 <= MOST_UNROLLED_OPERATIONS;
        require(instances == 1 || is_small, "it unrolls the body too far")?;
        require(
            product(axes.iter().map(instances_of)) == 1 || !self.structure.has_private,
            "a body with private arrays cannot be unrolled",
        )?;
        require(!is_cpu || all().filter(|factors| factors.vector > 1).count() <= 1, "a CPU has one vector axis")
    }
}
