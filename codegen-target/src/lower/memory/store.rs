//! Stores.

use super::transpose::{interleave, transpose};
use super::{Offset, contiguous_start, group_by_base, starts_with_run};
use crate::ScalarType;
use crate::host_ir::Expr;
use crate::kernel::{Alignment, Reg};
use crate::lower::values::Region;

/// The most fields of a record that are interleaved in registers, to be stored as whole vectors.
const MOST_INTERLEAVED_FIELDS: i64 = 16;

/// One instance of a write.
#[derive(Clone, Copy)]
pub(crate) struct Store<'k> {
    pub address: Reg<'k>,
    pub value: Reg<'k>,
    /// The lanes that store.
    pub guard: Reg<'k>,
}

/// When whole cache lines are written with non-temporal stores, which spare the read that fills a line.
#[derive(Clone)]
pub(crate) struct Streaming {
    /// Whether a call's results are so large that they would leave the cache before they are read.
    pub condition: Expr,
    pub line_bytes: u32,
}

/// Adjacent vectors that are to be stored.
struct Run<'k> {
    first: Reg<'k>,
    vectors: Vec<Reg<'k>>,
}

/// Stores to one region. Stores under one guard are merged, so they must be to different elements.
pub(crate) fn store_all<'k>(
    region: &Region<'k>,
    mut stores: Vec<Store<'k>>,
    streaming: Option<&Streaming>,
    may_stream: Option<Reg<'k>>,
) {
    while let Some(guard) = stores.first().map(|store| store.guard) {
        let under_guard: Vec<Store<'k>> = stores.extract_if(.., |store| store.guard == guard).collect();
        if guard.width() > 1 {
            for store in under_guard {
                store_masked(region, store);
            }
            continue;
        }
        guard.builder.when(guard, || {
            if under_guard.iter().all(|store| store.address.width() == 1 && store.value.width() == 1) {
                return region
                    .buffer
                    .store_distinct(&Vec::from_iter(under_guard.iter().map(|it| (it.address, it.value))));
            }
            let mut runs = Vec::new();
            for group in group_by_base(under_guard, |store| store.address) {
                let mut done = 0;
                while done < group.len() {
                    done += store_first(region, &group[done..], &mut runs);
                }
            }
            store_runs(region, &runs, streaming, may_stream);
        });
    }
}

fn store_masked<'k>(region: &Region<'k>, Store { address, value, guard }: Store<'k>) {
    let builder = guard.builder;
    let buffer = region.buffer;
    let width = guard.width();
    let store_each_lane = || {
        for lane in 0..width {
            builder.when(guard.lane(lane), || buffer.store(address.lane(lane), value.lane(lane)));
        }
    };
    let Some(first) = contiguous_start(address) else { return store_each_lane() };
    // Where each lane has an array of its own, the other lanes' elements are there to be written back.
    if region.is_private && region.stride.as_integer() == Some(width.into()) {
        return builder.when(guard.any(), || {
            let old = buffer.load_vector(first, width, Alignment::Element);
            buffer.store(first, guard.select(value, old).splat(width));
        });
    }
    builder.if_else(guard.all(), || buffer.store(first, value.splat(width)), store_each_lane);
}

/// Makes the first store of a group, and as many of the next as can be merged with it. Gives their number.
/// Whole vectors are only added to `runs`.
fn store_first<'k>(region: &Region<'k>, group: &[Offset<Store<'k>>], runs: &mut Vec<Run<'k>>) -> usize {
    let Store { address, value, .. } = group[0].access;
    let width = address.width();
    let first_values = |count: usize| Vec::from_iter(group[..count].iter().map(|it| it.access.value.splat(width)));
    match address.affine().map(|(first, stride)| (first, stride.as_integer())) {
        Some((first, Some(1))) => {
            let follows = |at: &usize| group[*at].constant == group[0].constant + *at as i64 * i64::from(width);
            let count = (0..group.len()).take_while(follows).count();
            runs.push(Run { first, vectors: first_values(count) });
            count
        }
        Some((first, Some(stride @ 2..=MOST_INTERLEAVED_FIELDS))) if starts_with_run(group, stride as u32) => {
            let fields = first_values(stride as usize);
            runs.push(Run { first, vectors: interleave(&fields) });
            fields.len()
        }
        Some(_) if width > 1 && starts_with_run(group, width) => {
            for (first, row) in address.lanes().zip(transpose(first_values(width as usize))) {
                runs.push(Run { first, vectors: vec![row] });
            }
            width as usize
        }
        _ => {
            for lane in 0..width.max(value.width()) {
                region.buffer.store(address.lane(lane), value.lane(lane));
            }
            1
        }
    }
}

/// Stores runs of vectors, past the cache if the results are too large for it and they fill whole lines.
///
/// One test serves all the runs, so that a call whose results stay in the cache pays for nothing else.
fn store_runs<'k>(region: &Region<'k>, runs: &[Run<'k>], streaming: Option<&Streaming>, may_stream: Option<Reg<'k>>) {
    let buffer = region.buffer;
    let store = |run: &Run<'k>, alignment| {
        for (at, &vector) in (0..).zip(&run.vectors) {
            buffer.store_vector(run.first + at * vector.width(), vector, alignment);
        }
    };
    let store_in_cache = |runs: &[&Run<'k>]| runs.iter().for_each(|run| store(run, Alignment::Element));
    // Only an array that starts its buffer is known to start a line.
    let Some(streaming) = streaming.filter(|_| !region.is_private && buffer.is_global() && !buffer.has_offset()) else {
        return store_in_cache(&Vec::from_iter(runs));
    };
    let line = streaming.line_bytes / buffer.element.scalar.bytes() as u32;
    let (whole, partial): (Vec<&Run<'k>>, Vec<&Run<'k>>) =
        runs.iter().partition(|run| (run.vectors.len() as u32 * run.vectors[0].width()).is_multiple_of(line));
    store_in_cache(&partial);
    let Some(builder) = whole.first().map(|run| run.first.builder) else { return };
    let streams = builder.host("streams", &streaming.condition, ScalarType::Bool.into());
    let stream_if_aligned = || {
        for run in &whole {
            let starts_line = (run.first & (line.max(run.vectors[0].width()) - 1)).equals(0);
            builder.if_else(starts_line, || store(run, Alignment::Streaming), || store(run, Alignment::Element));
        }
    };
    builder.if_else(may_stream.map_or(streams, |may| streams & may), stream_if_aligned, || store_in_cache(&whole));
}
