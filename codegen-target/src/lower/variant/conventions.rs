//! The few habits in which code for a SIMD device differs from code for a SIMT device, outside the schedule's loops.

use rustc_hash::FxHashMap;

use crate::ir::Value;
use crate::lower::memory::Streaming;

/// `simd` and `simt` each fill this in, so that no other stage asks what kind of device it writes for.
#[derive(Clone)]
pub(crate) struct Conventions {
    /// The work-items of a group.
    pub group: u32,
    /// How many successive groups' work one launched group does.
    pub group_iterations: u32,
    /// Whether work-items' scratch arrays are interleaved element by element, so that their accesses coalesce.
    pub interleaves_scratch: bool,
    /// The most adjacent elements of a private row that are in flight together.
    pub strip: u32,
    /// Whether that holds for scalar code too. A CPU overlaps the loads of a scalar loop by itself.
    pub has_strips_of_scalars: bool,
    /// Whether `exp`, `log` and their like are our own polynomials, which vectorize where the driver's may not.
    pub inlines_elementary_functions: bool,
    /// Whether a running minimum or maximum of floats is a comparison and a select.
    pub compares_for_extrema: bool,
    /// From this many accumulators on, the upper levels of their blocked sums stay out of the registers.
    pub crowded_accumulators: usize,
    /// Whether the targets of a `scatter` are prefetched.
    pub prefetches_scattered_stores: bool,
    /// When stores bypass the cache, if ever.
    pub streaming: Option<Streaming>,
    /// The loads that also ask for the same columns, so many rows further on.
    pub prefetched_rows: FxHashMap<Value, u32>,
    /// The loads that also ask for what they will read a few elements later.
    pub prefetched_lookups: Vec<Value>,
}
