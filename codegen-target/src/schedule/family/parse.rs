//! Reads a table as a schedule.
//!
//! A table has every field of every family. The operation, the kind of device and a few of the fields select the
//! family, which then *takes* each field that it reads, leaving the default in its place. Whatever is left means
//! nothing to that family. That is an error in a pinned table. Stored tuning may hold such fields, since the tuner once
//! set them freely, and there they are dropped.
//!
//! Whether the numbers suit the operation and the device is for `legal/` to say.

use std::mem::{replace, take};

use super::{
    Hist, HistAlgorithm, LaneOrder, Nesting, PipelineTiles, RadixSort, Replicas, Schedule, SimdAxis, SimdFactors,
    SimdInner, SimdScan, SimdScanAlgorithm, SimdTiles, SimtFactors, SimtInner, SimtScan, SimtScanAlgorithm, SimtTiles,
    Sort, SortAlgorithm, Traversal,
};
use crate::ir::{Places, Sink};
use crate::schedule::legal::require;
use crate::schedule::{Binning, Factors, Method, Problem, Table};

/// A larger `serial` on a GPU's last axis counts as this. It bounds a loop, and was not measured.
const MOST_GROUP_ITERATIONS: u32 = 1 << 10;

impl Problem<'_> {
    /// The schedule that a table stands for. A field that means nothing to its family is an error.
    pub fn schedule_of(&self, table: &Table) -> Result<Schedule, String> {
        let mut rest = table.clone();
        let schedule = self.take_schedule(&mut rest)?;
        match rest.first_set_field() {
            None => Ok(schedule),
            Some(field) => Err(format!("`{field}` means nothing to {}", schedule.family())),
        }
    }

    /// The same for a table of the tuner's, without the fields that mean nothing to its family.
    pub fn schedule_of_stored(&self, table: &Table) -> Result<Schedule, String> {
        self.take_schedule(&mut table.clone())
    }

    fn take_schedule(&self, table: &mut Table) -> Result<Schedule, String> {
        let stage = self.spec.stage();
        if table.axes.len() != stage.axes.len() {
            return Err(format!("it has {} axes, and the operation has {}", table.axes.len(), stage.axes.len()));
        }
        let is_cpu = self.machine.is_cpu;
        require(!is_cpu || table.group == 1, "a CPU has groups of one")?;
        Ok(match stage.sink {
            _ if self.spec.pipeline.is_some() => take_pipeline_tiles(table, is_cpu).into(),
            Sink::Scan(_) | Sink::Filter if is_cpu => Schedule::SimdScan(take_simd_scan(table)?),
            Sink::Scan(_) | Sink::Filter => Schedule::SimtScan(take_simt_scan(table, stage.sink == Sink::Filter)?),
            Sink::Hist { .. } => Schedule::Hist(take_hist(table, is_cpu)?),
            Sink::Sort => Schedule::Sort(take_sort(table, is_cpu)?),
            _ => {
                let is_scatter = matches!(stage.sink, Sink::Scatter { places: Places::Any, .. });
                let window_mib = if is_scatter { take_limit(&mut table.window) } else { None };
                let strip = if self.structure.has_private { take_factor(&mut table.strip) } else { 1 };
                if is_cpu {
                    Schedule::SimdTiles(SimdTiles { strip, ..take_simd_tiles(table, window_mib) })
                } else {
                    Schedule::SimtTiles(SimtTiles { strip, ..take_simt_tiles(table, window_mib) })
                }
            }
        })
    }
}

/// Takes a number for which 0 means that there is none.
fn take_limit(field: &mut u32) -> Option<u32> {
    match take(field) {
        0 => None,
        limit => Some(limit),
    }
}

/// Takes a number whose default is 1.
fn take_factor(field: &mut u32) -> u32 {
    replace(field, 1)
}

fn take_simd_factors(factors: &mut Factors) -> SimdFactors {
    SimdFactors { vector: take_factor(&mut factors.vector), unroll: take_factor(&mut factors.unroll) }
}

fn take_simt_factors(factors: &mut Factors) -> SimtFactors {
    let SimdFactors { vector, unroll } = take_simd_factors(factors);
    SimtFactors { vector, lanes: take_factor(&mut factors.lanes), unroll }
}

fn take_simd_tiles(table: &mut Table, window_mib: Option<u32>) -> SimdTiles {
    let mut axes = Vec::new();
    for axis in &mut table.axes {
        axes.push(SimdAxis { factors: take_simd_factors(axis), most_tiles_in_box: take_limit(&mut axis.serial) });
    }
    SimdTiles { axes, inner: take_simd_inner(table), strip: 1, window_mib }
}

fn take_simd_inner(table: &mut Table) -> SimdInner {
    if table.inner.vector > 1 && table.stage == 0 && !table.split && take(&mut table.chained) {
        return SimdInner::Chained { factors: take_simd_factors(&mut table.inner) };
    }
    let most_steps = take_limit(&mut table.inner.serial);
    if take_limit(&mut table.stage).is_some() {
        return SimdInner::Packed { unroll: take_factor(&mut table.inner.unroll), most_steps };
    }
    let factors = take_simd_factors(&mut table.inner);
    if take(&mut table.split) {
        return SimdInner::Split { factors, most_steps_in_part: most_steps };
    }
    let nesting = if take(&mut table.deep) { Nesting::Innermost } else { Nesting::Outermost };
    if factors == SimdFactors::ONE && nesting == Nesting::Outermost && most_steps.is_none() {
        return SimdInner::Loops;
    }
    SimdInner::Vectors { factors, nesting, most_steps }
}

fn take_simt_tiles(table: &mut Table, window_mib: Option<u32>) -> SimtTiles {
    let group_iterations = table.axes.last_mut().map_or(1, |axis| take(&mut axis.serial));
    SimtTiles {
        group: take_factor(&mut table.group),
        axes: table.axes.iter_mut().map(take_simt_factors).collect(),
        inner: take_simt_inner(table),
        strip: 1,
        group_iterations: group_iterations.clamp(1, MOST_GROUP_ITERATIONS),
        aligned: take(&mut table.aligned),
        images: take(&mut table.images),
        window_mib,
    }
}

fn take_simt_inner(table: &mut Table) -> SimtInner {
    let split = take(&mut table.split);
    if let Some(steps) = take_limit(&mut table.stage) {
        return SimtInner::Staged { steps, split };
    }
    let factors = take_simt_factors(&mut table.inner);
    let most_steps = take_limit(&mut table.inner.serial);
    if most_steps == Some(1) && !split && take(&mut table.deep) {
        return SimtInner::InLocalMemory { factors };
    }
    if factors == SimtFactors::ONE && !split && most_steps.is_none() {
        return SimtInner::Loops;
    }
    let order = if take(&mut table.axes_first) { LaneOrder::AxesFirst } else { LaneOrder::InnerFirst };
    if most_steps == Some(1) && !split {
        return SimtInner::InRegisters { factors, order };
    }
    SimtInner::Shared { factors, order, split, most_steps }
}

fn take_pipeline_tiles(table: &mut Table, is_cpu: bool) -> PipelineTiles {
    let group = take_factor(&mut table.group);
    if take(&mut table.split) {
        return PipelineTiles::Apart { group };
    }
    let lengths = table.axes.iter_mut().map(|axis| take_limit(&mut axis.serial)).collect();
    if is_cpu {
        return PipelineTiles::InCache { limits: lengths, has_wide_panels: take_limit(&mut table.stage).is_some() };
    }
    let unrolls = table.axes.iter_mut().map(|axis| take_factor(&mut axis.unroll)).collect();
    PipelineTiles::InLocalMemory { group, lengths, unrolls }
}

/// How a scan's range is shared among groups.
enum Sharing {
    Whole,
    Split,
    Chained,
}

fn take_sharing(table: &mut Table) -> Result<Sharing, String> {
    match (take(&mut table.split), take(&mut table.chained)) {
        (false, false) => Ok(Sharing::Whole),
        (false, true) => Err("only a split range is chained".into()),
        (true, false) => Ok(Sharing::Split),
        (true, true) => Ok(Sharing::Chained),
    }
}

fn last_axis(table: &mut Table) -> &mut Factors {
    table.axes.last_mut().expect("only a `reduce` has no axis")
}

fn take_simd_scan(table: &mut Table) -> Result<SimdScan, String> {
    let algorithm = match take_sharing(table)? {
        Sharing::Whole => SimdScanAlgorithm::OneThread,
        Sharing::Split => SimdScanAlgorithm::TwoPasses,
        Sharing::Chained => SimdScanAlgorithm::Relay { steps_in_block: take(&mut last_axis(table).serial) },
    };
    Ok(SimdScan { factors: take_simd_factors(last_axis(table)), algorithm })
}

fn take_simt_scan(table: &mut Table, is_filter: bool) -> Result<SimtScan, String> {
    let algorithm = match take_sharing(table)? {
        Sharing::Whole => SimtScanAlgorithm::OneGroup,
        Sharing::Split => SimtScanAlgorithm::TwoPasses,
        Sharing::Chained => SimtScanAlgorithm::LookBack,
    };
    let factors = take_simt_factors(last_axis(table));
    let group = take_factor(&mut table.group);
    require(factors.lanes == group, "a scan or a filter has the whole group along its last axis")?;
    let packs_kept = is_filter && take_limit(&mut table.stage).is_some();
    Ok(SimtScan { factors, algorithm, packs_kept, aligned: take(&mut table.aligned) })
}

fn take_traversal(table: &mut Table, is_cpu: bool) -> Traversal {
    if is_cpu {
        return Traversal::Simd(take_simd_factors(last_axis(table)));
    }
    Traversal::Simt {
        group: take_factor(&mut table.group),
        factors: take_simt_factors(last_axis(table)),
        aligned: take(&mut table.aligned),
    }
}

fn take_radix_sort(binning: &mut Binning, method: Method) -> RadixSort {
    RadixSort { keys_per_item: take(&mut binning.keys), looks_back: method == Method::Sweep }
}

fn take_hist(table: &mut Table, is_cpu: bool) -> Result<Hist, String> {
    let binning = &mut table.binning;
    let algorithm = match take(&mut binning.method) {
        Method::Private => HistAlgorithm::Private { replicas: take_factor(&mut binning.replicas) },
        Method::Local => {
            let replicas = match take_factor(&mut binning.replicas) {
                0 => Replicas::AsManyAsFit,
                count => Replicas::Exactly(count),
            };
            HistAlgorithm::Local { replicas, slots: take(&mut binning.slots) }
        }
        Method::Registers => HistAlgorithm::Registers { slots: take(&mut binning.slots) },
        Method::Cached => HistAlgorithm::Cached { slots: take(&mut binning.slots) },
        method @ (Method::Passes | Method::Sweep) => HistAlgorithm::Sorted(take_radix_sort(binning, method)),
        Method::Serial | Method::Compare => return Err("this method is for `sort`".into()),
    };
    Ok(Hist { traversal: take_traversal(table, is_cpu), algorithm })
}

fn take_sort(table: &mut Table, is_cpu: bool) -> Result<Sort, String> {
    let binning = &mut table.binning;
    let algorithm = match take(&mut binning.method) {
        Method::Private => SortAlgorithm::Buckets,
        Method::Serial => SortAlgorithm::Serial,
        Method::Compare => SortAlgorithm::Compare { most_keys: take(&mut binning.slots) },
        method @ (Method::Passes | Method::Sweep) => SortAlgorithm::Radix(take_radix_sort(binning, method)),
        Method::Local | Method::Cached | Method::Registers => return Err("this method is for `hist`".into()),
    };
    let traversal = match algorithm {
        SortAlgorithm::Compare { .. } if is_cpu => Traversal::Simd(SimdFactors::ONE),
        SortAlgorithm::Compare { .. } => {
            Traversal::Simt { group: take_factor(&mut table.group), factors: SimtFactors::ONE, aligned: false }
        }
        _ => take_traversal(table, is_cpu),
    };
    Ok(Sort { traversal, algorithm })
}
