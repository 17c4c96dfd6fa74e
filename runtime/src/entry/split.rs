//! Cutting a long launch into pieces that a display's watchdog will not end.
//!
//! The plan keeps each group short, and says roughly how much work a launch is. A launch that is surely short is
//! queued whole. Any other runs in timed pieces that start small and grow towards the limit, until the kernel has
//! proved short at that much work.
//!
//! A time says something about the next launch, or even the next piece, only where the work follows from scalars.
//! Where the data in arrays steer it, a piece never grows past what the device runs side by side. So it takes about
//! as long as its slowest work-item, whatever the data are.

use std::time::{Duration, Instant};

use cltailor_codegen_target::plan::Predictability;
use parking_lot::Mutex;

use crate::Result;
use crate::stream::Stream;

/// The longest that a compute unit is expected to take over one step of each work-item of a group. It allows for a
/// slow GPU on which every step misses the cache.
const STEP_TIME: Duration = Duration::from_micros(1);
/// A group of more work-items than this takes longer in proportion.
const USUAL_GROUP: usize = 256;
/// The groups that a compute unit runs side by side, roughly.
const RESIDENT_GROUPS: usize = 16;
/// The most that a piece exceeds the one before it, since the time of a short one is mostly noise.
const GROWTH: f64 = 8.0;
/// Launches below this share of the limit may pile up in the driver's batch.
const NEGLIGIBLE: f64 = 1.0 / 64.0;

/// What the splitter knows of a launch.
pub(super) struct Load {
    pub groups: usize,
    /// The work-items in each.
    pub group: usize,
    /// The steps of all work-items together.
    pub steps: usize,
    pub predictability: Predictability,
}

impl Load {
    fn steps_per_group(&self) -> f64 {
        (self.steps as f64 / self.groups as f64 / self.group.min(USUAL_GROUP) as f64).max(1.0)
    }

    /// The part of the limit that it surely takes no more than, on so many compute units.
    pub fn share_of(&self, limit: Duration, units: usize) -> f64 {
        self.groups.div_ceil(units) as f64 / self.sure_groups(limit)
    }

    /// How many groups one compute unit surely runs within the limit.
    fn sure_groups(&self, limit: Duration) -> f64 {
        match self.predictability {
            Predictability::Unbounded => 0.0,
            _ => limit.div_duration_f64(STEP_TIME) / self.steps_per_group(),
        }
    }
}

/// Remembers the heaviest piece of a kernel that proved short, as the steps that its groups take one after another.
#[derive(Default)]
pub(super) struct Splitter(Mutex<f64>);

impl Splitter {
    /// Runs a launch in pieces. `launch` queues a number of groups from a first one.
    pub fn run(
        &self,
        stream: &Stream,
        limit: Duration,
        load: &Load,
        mut launch: impl FnMut(usize, usize) -> Result<()>,
    ) -> Result<()> {
        let units = stream.context.traits.compute_units;
        let sure = load.sure_groups(limit) * units as f64;
        if load.groups as f64 <= sure * NEGLIGIBLE {
            return launch(0, load.groups);
        }
        let smallest = (sure as usize).max(units);
        let resident = RESIDENT_GROUPS * units;
        let largest = match load.predictability {
            Predictability::Steady => load.groups,
            _ => load.groups.min(resident.max(smallest)),
        };
        let weight = load.steps_per_group() * (largest as f64 / resident as f64).max(1.0);
        if largest <= smallest || weight <= *self.0.lock() {
            for first in (0..load.groups).step_by(largest) {
                launch(first, largest.min(load.groups - first))?;
                // A watchdog times a driver's whole batch of commands.
                stream.handle().flush()?;
            }
            return Ok(());
        }

        stream.finish()?;
        let start = Instant::now();
        let mut piece = smallest;
        let mut done = 0;
        let mut longest = Duration::ZERO;
        while done < load.groups {
            let count = piece.min(load.groups - done);
            let piece_start = Instant::now();
            launch(done, count)?;
            stream.finish()?;
            let time = piece_start.elapsed();
            done += count;
            longest = longest.max(time);
            let scale = limit.div_duration_f64(time).min(GROWTH);
            piece = ((count as f64 * scale) as usize).clamp(units, largest);
        }
        let time_of_largest = start.elapsed().mul_f64(largest as f64 / load.groups as f64).max(longest);
        if time_of_largest < limit {
            *self.0.lock() = weight;
        }
        Ok(())
    }
}
