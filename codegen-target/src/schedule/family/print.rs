//! Writes a schedule as the table that users see and the tuner stores.

use super::{
    HistAlgorithm, LaneOrder, Nesting, PipelineTiles, RadixSort, Replicas, Schedule, SimdFactors, SimdScan,
    SimdScanAlgorithm, SimdTiles, SimtFactors, SimtInner, SimtScan, SimtScanAlgorithm, SimtTiles, SortAlgorithm,
    Traversal,
};
use crate::schedule::{Binning, Factors, Method, Table};

impl Schedule {
    /// The table that reads back as this schedule, for an operation with this many axes.
    pub fn to_table(&self, axes: usize) -> Table {
        match self {
            Self::SimdTiles(tiles) => simd_tiles(tiles),
            Self::SimtTiles(tiles) => simt_tiles(tiles),
            Self::SimdScan(scan) => simd_scan(scan, axes),
            Self::SimtScan(scan) => simt_scan(scan, axes),
            Self::Hist(hist) => keyed(hist.traversal, hist_binning(hist.algorithm)),
            Self::Sort(sort) => keyed(sort.traversal, sort_binning(sort.algorithm)),
            Self::PipelineTiles(tiles) => pipeline_tiles(tiles, axes),
        }
    }
}

fn simt_factors(SimtFactors { vector, lanes, unroll }: SimtFactors, serial: Option<u32>) -> Factors {
    Factors { vector, lanes, unroll, serial: serial.unwrap_or(0) }
}

fn simd_factors(factors: SimdFactors, serial: Option<u32>) -> Factors {
    simt_factors(factors.into(), serial)
}

fn simd_tiles(tiles: &SimdTiles) -> Table {
    Table {
        axes: tiles.axes.iter().map(|axis| simd_factors(axis.factors, axis.most_tiles_in_box)).collect(),
        inner: simd_factors(tiles.inner.factors(), tiles.inner.most_steps()),
        deep: tiles.inner.nesting() == Some(Nesting::Innermost),
        split: tiles.inner.is_split(),
        chained: tiles.inner.is_chained(),
        stage: tiles.inner.is_packed().into(),
        strip: tiles.strip,
        window: tiles.window_mib.unwrap_or(0),
        ..Table::default()
    }
}

fn simt_tiles(tiles: &SimtTiles) -> Table {
    let mut axes: Vec<Factors> = tiles.axes.iter().map(|&factors| simt_factors(factors, None)).collect();
    if let Some(last) = axes.last_mut()
        && tiles.group_iterations > 1
    {
        last.serial = tiles.group_iterations;
    }
    Table {
        group: tiles.group,
        axes,
        inner: simt_factors(tiles.inner.factors(), tiles.inner.most_steps()),
        deep: tiles.inner.is_in_local_memory(),
        axes_first: tiles.inner.order() == LaneOrder::AxesFirst,
        split: tiles.inner.is_split(),
        stage: if let SimtInner::Staged { steps, .. } = tiles.inner { steps } else { 0 },
        aligned: tiles.aligned,
        images: tiles.images,
        strip: tiles.strip,
        window: tiles.window_mib.unwrap_or(0),
        ..Table::default()
    }
}

fn pipeline_tiles(tiles: &PipelineTiles, axes: usize) -> Table {
    let factors = |length: &Option<u32>, unroll: u32| Factors { unroll, serial: length.unwrap_or(0), ..Factors::ONE };
    let axes = match tiles {
        PipelineTiles::InCache { limits, .. } => limits.iter().map(|limit| factors(limit, 1)).collect(),
        PipelineTiles::InLocalMemory { lengths, unrolls, .. } => {
            lengths.iter().zip(unrolls).map(|(length, &unroll)| factors(length, unroll)).collect()
        }
        PipelineTiles::Apart { .. } => vec![Factors::ONE; axes],
    };
    let stage = matches!(tiles, PipelineTiles::InCache { has_wide_panels: true, .. }).into();
    Table { group: tiles.group(), axes, stage, split: matches!(tiles, PipelineTiles::Apart { .. }), ..Table::default() }
}

/// The factors of a scan's one range stand at its last axis.
fn scan_axes(axes: usize, factors: Factors) -> Vec<Factors> {
    let mut all = vec![Factors::ONE; axes - 1];
    all.push(factors);
    all
}

fn simd_scan(scan: &SimdScan, axes: usize) -> Table {
    let steps_in_block = match scan.algorithm {
        SimdScanAlgorithm::Relay { steps_in_block } => Some(steps_in_block),
        SimdScanAlgorithm::OneThread | SimdScanAlgorithm::TwoPasses => None,
    };
    Table {
        axes: scan_axes(axes, simd_factors(scan.factors, steps_in_block)),
        split: scan.algorithm != SimdScanAlgorithm::OneThread,
        chained: steps_in_block.is_some(),
        ..Table::default()
    }
}

fn simt_scan(scan: &SimtScan, axes: usize) -> Table {
    Table {
        group: scan.factors.lanes,
        axes: scan_axes(axes, simt_factors(scan.factors, None)),
        split: scan.algorithm != SimtScanAlgorithm::OneGroup,
        chained: scan.algorithm == SimtScanAlgorithm::LookBack,
        stage: scan.packs_kept.into(),
        aligned: scan.aligned,
        ..Table::default()
    }
}

fn keyed(traversal: Traversal, binning: Binning) -> Table {
    Table {
        group: traversal.group(),
        axes: vec![simt_factors(traversal.factors(), None)],
        aligned: traversal.is_aligned(),
        binning,
        ..Table::default()
    }
}

fn hist_binning(algorithm: HistAlgorithm) -> Binning {
    match algorithm {
        HistAlgorithm::Private { replicas } => Binning { replicas, ..Method::Private.into() },
        HistAlgorithm::Local { replicas, slots } => {
            let replicas = match replicas {
                Replicas::Exactly(count) => count,
                Replicas::AsManyAsFit => 0,
            };
            Binning { replicas, slots, ..Method::Local.into() }
        }
        HistAlgorithm::Registers { slots } => Binning { slots, ..Method::Registers.into() },
        HistAlgorithm::Cached { slots } => Binning { slots, ..Method::Cached.into() },
        HistAlgorithm::Sorted(radix) => radix_binning(radix),
    }
}

fn sort_binning(algorithm: SortAlgorithm) -> Binning {
    match algorithm {
        SortAlgorithm::Serial => Method::Serial.into(),
        SortAlgorithm::Compare { most_keys } => Binning { slots: most_keys, ..Method::Compare.into() },
        SortAlgorithm::Buckets => Method::Private.into(),
        SortAlgorithm::Radix(radix) => radix_binning(radix),
    }
}

fn radix_binning(radix: RadixSort) -> Binning {
    let method = if radix.looks_back { Method::Sweep } else { Method::Passes };
    Binning { keys: radix.keys_per_item, ..method.into() }
}
