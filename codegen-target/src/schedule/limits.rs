//! The guards on what a schedule adds to an operation: its grid, tables, mailboxes and scratch memory.
//!
//! The range analysis bounds the indices that the program computes. These guards bound those that lowering computes,
//! so that lowering needs none of its own.

use super::grid::UNBOUND;
use super::{
    Guard, GuardKind, Hist, HistAlgorithm, LocalTables, LookBackTree, MailboxLayout, PrivateTables, Problem,
    RelayBlocks, SCRATCH_ELEMENTS, Schedule, SimdScan, SimdScanAlgorithm, SimtGrid, SimtScan, SimtScanAlgorithm,
    SimtTiles, Sort,
};
use crate::Prim;
use crate::analysis::{INDEX32_LIMIT, IndexWidth};
use crate::host_ir::Expr;

/// A group whose scratch memory is below this may have work-items with no element, which get as much as the others.
const MODEST_SCRATCH_ELEMENTS: u32 = SCRATCH_ELEMENTS / 4;

impl Problem<'_> {
    /// The conditions under which the memory and the grid of a legal schedule can be had and indexed.
    pub fn limits(&self, schedule: &Schedule, index_width: IndexWidth) -> Vec<Guard> {
        if let Schedule::PipelineTiles(tiles) = schedule {
            return self.pipeline_limits(tiles, index_width);
        }
        let elements = self.spec.stage().elements();
        let mut capacities = Vec::new();
        let mut lengths = self.indexed_lengths(schedule);
        if let Schedule::SimtScan(SimtScan { factors, algorithm: SimtScanAlgorithm::LookBack, .. }) = *schedule {
            // With no element there would be no group to report a filter's count.
            capacities.push(elements.ge(1u32));
            capacities.push(LookBackTree::new(self, factors, UNBOUND).batches.lt(LookBackTree::capacity(self)));
        }
        let group = schedule.group();
        for length in self.scratch_lengths(schedule) {
            let per_group = length.times(group);
            lengths.push(per_group.plus(SCRATCH_ELEMENTS));
            if group > 1 {
                let is_group_full = elements.ge(group / schedule.block());
                capacities.push(per_group.lt(MODEST_SCRATCH_ELEMENTS).binary(Prim::Or, is_group_full));
            }
        }

        let mut guards = Vec::from_iter(capacities.into_iter().map(|fits| Guard::new(GuardKind::Capacity, fits)));
        if index_width != IndexWidth::Full64 {
            guards.extend(lengths.iter().map(|length| Guard::new(GuardKind::Index32, length.lt(INDEX32_LIMIT))));
        }
        guards
    }

    /// The lengths of what the kernels index, besides the operation's own arrays and scratch memory.
    fn indexed_lengths(&self, schedule: &Schedule) -> Vec<Expr> {
        let mut lengths = Vec::new();
        match schedule {
            Schedule::SimtTiles(tiles) => lengths.extend(self.numbered_work_items(tiles)),
            Schedule::SimdScan(SimdScan { factors, algorithm: SimdScanAlgorithm::Relay { steps_in_block } }) => {
                let blocks = RelayBlocks::new(self, *factors, *steps_in_block, UNBOUND);
                lengths.push(MailboxLayout::new(self).words(&blocks.count));
            }
            Schedule::SimtScan(SimtScan { factors, algorithm: SimtScanAlgorithm::LookBack, .. }) => {
                lengths.push(MailboxLayout::new(self).words(&LookBackTree::new(self, *factors, UNBOUND).slots));
            }
            Schedule::Hist(Hist { traversal, .. }) | Schedule::Sort(Sort { traversal, .. }) => {
                lengths.extend(traversal.simt_tiles().and_then(|tiles| self.numbered_work_items(&tiles)));
            }
            Schedule::SimdTiles(_) | Schedule::SimdScan(_) | Schedule::SimtScan(_) | Schedule::PipelineTiles(_) => {}
        }
        if let Schedule::Hist(hist) = schedule {
            lengths.extend(self.bins_in_all_tables(hist));
        }
        lengths
    }

    /// Work-items with several elements each share out the edges by their numbers, which count the padding too.
    fn numbered_work_items(&self, tiles: &SimtTiles) -> Option<Expr> {
        (tiles.tile() > 1).then(|| SimtGrid::new(self, tiles, Some(&1u32.into()), UNBOUND).blocks.times(tiles.block()))
    }

    fn bins_in_all_tables(&self, hist: &Hist) -> Option<Expr> {
        let bins = self.spec.stage().bins();
        match hist.algorithm {
            HistAlgorithm::Private { replicas } => {
                let tables = PrivateTables::new(self, hist.traversal, replicas, UNBOUND);
                Some(tables.parts.times(tables.part_len()).times(tables.pitch.unwrap_or(1)))
            }
            // A few bins for each of a few threads.
            HistAlgorithm::Registers { .. } => None,
            HistAlgorithm::Local { .. } => Some(bins.times(LocalTables::most_groups(self))),
            HistAlgorithm::Cached { .. } => {
                let words = self.cells()?.iter().map(|cell| cell.words()[1]).max()?;
                Some(bins.times(words))
            }
            HistAlgorithm::Sorted(_) => None,
        }
    }
}
