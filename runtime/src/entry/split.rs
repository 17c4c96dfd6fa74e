//! Cutting a long launch into pieces that a display's watchdog will not end.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Result;
use crate::stream::Stream;

/// Groups for each compute unit in the first piece, whose time is not known.
const FIRST_PIECE: usize = 8;
/// The most that a piece exceeds the one before it, since groups differ in cost.
const GROWTH: f64 = 8.0;

/// Remembers the last launch of a kernel that proved short, by a hash of its size and scalar arguments.
#[derive(Default)]
pub(super) struct Splitter(Mutex<Option<u64>>);

impl Splitter {
    /// Runs `groups` groups in timed pieces. `launch` queues a number of groups from a first one.
    pub fn run(
        &self,
        stream: &Stream,
        limit: Duration,
        (groups, hash): (usize, u64),
        mut launch: impl FnMut(usize, usize) -> Result<()>,
    ) -> Result<()> {
        let mut piece = FIRST_PIECE * stream.context.traits.compute_units;
        if groups <= piece || *self.0.lock() == Some(hash) {
            return launch(0, groups);
        }
        stream.finish()?;
        let (start, mut done) = (Instant::now(), 0);
        while done < groups {
            let (piece_start, count) = (Instant::now(), piece.min(groups - done));
            launch(done, count)?;
            stream.finish()?;
            done += count;
            let scale = limit.div_duration_f64(piece_start.elapsed()).min(GROWTH);
            piece = ((count as f64 * scale) as usize).max(stream.context.traits.compute_units);
        }
        *self.0.lock() = (start.elapsed() < limit).then_some(hash);
        Ok(())
    }
}
