//! Loads.

use rustc_hash::FxHashMap;

use super::transpose::{shuffle, transpose};
use super::{Offset, group_by_base, starts_with_run};
use crate::analysis::{SPREAD_STEPS, Stride};
use crate::kernel::{Alignment, Buffer, Id, Reg};
use crate::lower::values::{IndexNotes, Region, Unrolled};
use crate::machine::MOST_VECTOR;

/// Up to this stride between lanes, vectors of any width are loaded whole and shuffled.
const LONGEST_SHUFFLED_STRIDE: u32 = 4;

/// Loads in every lane of every instance.
pub(crate) fn load_all<'k>(buffer: Buffer<'k>, addresses: &Unrolled<'k>, notes: &IndexNotes<'k>) -> Unrolled<'k> {
    let mut loaded: FxHashMap<Id, Reg<'k>> = FxHashMap::default();
    for group in group_by_base(addresses.iter().collect(), |&address| address) {
        let mut values = Vec::new();
        while values.len() < group.len() {
            values.extend(load_first(buffer, &group[values.len()..], notes));
        }
        loaded.extend(group.iter().map(|member| member.access.id).zip(values));
    }
    addresses.map(|address| loaded[&address.id])
}

/// Loads from the first address of a group, and from as many of the next as can share the accesses.
fn load_first<'k>(buffer: Buffer<'k>, group: &[Offset<Reg<'k>>], notes: &IndexNotes<'k>) -> Vec<Reg<'k>> {
    let address = group[0].access;
    let builder = address.builder;
    let width = address.width();
    if width == 1 {
        return vec![buffer.load(address)];
    }
    if let Some((first, stride)) = shuffled_stride(address) {
        return vec![load_strided(buffer, first, stride, width)];
    }
    if starts_with_run(group, width) {
        return transpose(address.lanes().map(|row| buffer.load_vector(row, width, Alignment::Element)).collect());
    }
    // Where there are no windows, a clamp or a wrap-around still leaves most vectors contiguous.
    if notes.lane_stride(address) == Stride::Near(SPREAD_STEPS) {
        let first = address.lane(0);
        let is_contiguous = address.equals(builder.iota(width) + first).all();
        let whole = || buffer.load_vector(first, width, Alignment::Element);
        return vec![builder.choose(is_contiguous, whole, || buffer.load(address))];
    }
    // Two adjacent words are one scalar load, which halves the loads of a gather.
    if starts_with_run(group, 2) && buffer.element.scalar.bytes() == 4 {
        let pairs: Vec<Reg<'k>> =
            address.lanes().map(|first| buffer.load_vector(first, 2, Alignment::Element)).collect();
        let column = |at: u32| builder.pack(&pairs.iter().map(|pair| pair.lane(at)).collect::<Vec<_>>());
        return vec![column(0), column(1)];
    }
    vec![buffer.load(address)]
}

/// Loads in every lane with whole vectors, if the lanes are evenly spaced and near, and `is_safe` says that it may.
pub(crate) fn load_evenly_spaced<'k>(
    buffer: Buffer<'k>,
    address: Reg<'k>,
    is_safe: impl FnOnce() -> bool,
) -> Option<Reg<'k>> {
    let (first, stride) = shuffled_stride(address).filter(|&(_, stride)| stride > 0)?;
    is_safe().then(|| load_strided(buffer, first, stride, address.width()))
}

/// The first lane's address and the stride, if whole vectors and a shuffle can load the lanes.
fn shuffled_stride(address: Reg<'_>) -> Option<(Reg<'_>, i64)> {
    let (first, stride) = address.affine()?;
    // Past this, each whole vector would hold fewer than about two of the lanes.
    let longest = LONGEST_SHUFFLED_STRIDE.max(address.width().min(MOST_VECTOR) / 2 + 1);
    Some((first, stride.as_integer().filter(|stride| stride.unsigned_abs() <= longest.into())?))
}

/// Loads evenly spaced lanes from whole vectors that reach no further than the lanes do.
fn load_strided<'k>(buffer: Buffer<'k>, first: Reg<'k>, stride: i64, width: u32) -> Reg<'k> {
    let lanes = i64::from(width);
    let last = stride * (lanes - 1);
    let (lowest, highest) = (last.min(0), last.max(0));
    let mut vectors: FxHashMap<i64, Reg<'k>> = FxHashMap::default();
    let mut picked = Vec::new();
    for offset in (0..lanes).map(|lane| lane * stride) {
        let start = (lowest + (offset - lowest) / lanes * lanes).min(highest + 1 - lanes);
        let vector =
            vectors.entry(start).or_insert_with(|| buffer.load_vector(first + start, width, Alignment::Element));
        picked.push((*vector, (offset - start) as u32));
    }
    shuffle(&picked)
}

/// Loads in the lanes of `mask`. The others get any value, and their addresses may be wild.
///
/// OpenCL C has no masked load, so those lanes read an element that is sure to be there, or whatever lies beside the
/// others'. Of a private array that is its own first one, since the buffer's may be another work-item's.
pub(crate) fn gather_masked<'k>(region: &Region<'k>, address: Reg<'k>, mask: Reg<'k>) -> Reg<'k> {
    let buffer = region.buffer;
    let width = address.width();
    let safe = if region.is_private { region.origin.at(0).lane(0) } else { address.builder.index(0) };
    if width == 1 {
        let is_safe = if mask.width() == 1 { mask } else { address.is_within(region.capacity) };
        return buffer.load(is_safe.select(address, safe));
    }
    let gather = || buffer.load(mask.select(address, safe));
    let Some((first, stride)) = shuffled_stride(address).filter(|&(_, stride)| stride != 0) else { return gather() };
    let reach = stride * i64::from(width - 1);
    let is_inside = (first + reach.min(0)).is_within((region.capacity - reach.abs()).max(0));
    address.builder.choose(is_inside, || load_strided(buffer, first, stride, width), gather)
}
