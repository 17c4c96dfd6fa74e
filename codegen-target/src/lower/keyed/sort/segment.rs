//! One work-item's stable sort of a range of records.
//!
//! It sorts by as many of the highest bits that vary as should tell the keys apart, and then does the same to each run
//! of keys that they did not. A range too large for the cache is only split, by one digit.

use crate::Prim;
use crate::host_ir::Expr;
use crate::kernel::{Alignment, Buffer, Builder, Reg, Var};
use crate::lower::body::Emitter;
use crate::lower::job::Job;
use crate::lower::keyed::columns::{Columns, Key, Records};
use crate::spec::DeviceArray;

/// Up to this many records are sorted by insertion.
const SHORT: u32 = 24;
const WIDEST_DIGIT: u32 = 11;
/// The bits beyond a range's length that are sorted by, which leave one key in 2^this tied.
const SPARE_BITS: u32 = 6;
/// A range of more bytes than this is split first.
const CACHED_BYTES: u32 = 1 << 20;
const SPLIT_BITS: u32 = 8;
/// Each level of runs takes at least [`SPLIT_BITS`] bits of a key.
const DEPTH: u32 = 64 / SPLIT_BITS + 1;

pub(super) struct Sorter<'k> {
    builder: &'k Builder,
    key: Key,
    width: u32,
    home: Records<'k>,
    spare: Records<'k>,
    counters: Buffer<'k>,
    /// Where this work-item's counters start.
    own: Reg<'k>,
}

/// The number of bits up to the highest that is set.
pub(super) fn bit_length(value: Reg<'_>) -> Reg<'_> {
    value.builder.index(8 * value.scalar().bytes() as u32) - value.unary(Prim::Clz).to(value.builder.index_ty())
}

/// Turns counts into the places where they start, from `first` on.
fn lay_out<'k>(counters: Buffer<'k>, [start, end]: [Reg<'k>; 2], first: Reg<'k>) {
    let (builder, next) = (first.builder, first.builder.var("next", first));
    builder.for_unrolled(start, end, Some(4), |at| {
        let (place, count) = (next.get(), counters.load(at));
        counters.store(at, place);
        next.set(place + count);
    });
}

/// Gives a counter's value, and raises it.
pub(super) fn take<'k>(counters: Buffer<'k>, at: Reg<'k>) -> Reg<'k> {
    let place = counters.load(at);
    counters.store(at, place + 1);
    place
}

/// Visits a range in order. `read` runs for several indices before `apply` does, so that loads need not wait for stores.
pub(super) fn batched<'k, T>([start, end]: [Reg<'k>; 2], read: impl Fn(Reg<'k>) -> T, apply: impl Fn(T)) {
    const BATCH: u32 = 4;
    let (builder, batches) = (start.builder, (end - start).div_rem(BATCH).0);
    builder.for_unrolled(builder.index(0), batches, Some(1), |batch| {
        let all: Vec<T> = (0..BATCH).map(|at| read(start + batch * BATCH + at)).collect();
        all.into_iter().for_each(&apply);
    });
    builder.for_unrolled(start + batches * BATCH, end, Some(1), |at| apply(read(at)));
}

impl<'k> Sorter<'k> {
    /// Counters for so many work-items.
    pub fn counters(job: &Job<'_>, items: &Expr) -> DeviceArray {
        job.temporary(job.index_scalar(), items.times(1u32 << WIDEST_DIGIT))
    }

    pub fn new(
        emitter: &Emitter<'k>,
        key: Key,
        home: Records<'k>,
        spare: &Columns,
        counters: &DeviceArray,
        item: Reg<'k>,
    ) -> Self {
        let (builder, machine) = (emitter.builder, emitter.job.machine);
        Self {
            builder,
            key,
            width: if machine.is_cpu { machine.vector(key.word()).elements } else { 1 },
            home,
            spare: spare.open(emitter, "spare", true),
            counters: emitter.global("counters", counters, builder.index_ty(), true).buffer,
            own: item * (1u32 << WIDEST_DIGIT),
        }
    }

    fn ordered(&self, at: Reg<'k>) -> Reg<'k> {
        self.key.ordered(self.home.key(at))
    }

    /// Sorts a range of the home columns, with as many spare records from `room` on.
    pub fn sort(&self, [start, end]: [Reg<'k>; 2], room: Reg<'k>) {
        let builder = self.builder;
        // For each range whose runs are being sorted: its end, its least key, and the bits that are not yet in order.
        let (ends, shifts) =
            (builder.private("ends", builder.index_ty(), DEPTH), builder.private("shifts", builder.index_ty(), DEPTH));
        let (lows, depth) = (builder.private("lows", self.key.word(), DEPTH), builder.var("depth", builder.index(0)));
        let (cursor, limit) = (builder.var("cursor", start), builder.var("limit", end));
        builder.repeat(|| {
            let range @ [start, end] = [cursor.get(), limit.get()];
            cursor.set(end);
            let by_digits = || {
                let [low, high] = self.extremes(range);
                let shift = self.by_high_bits(range, room, low, bit_length(high - low));
                builder.when(shift.gt(0), || {
                    let at = depth.get();
                    [(ends, end), (shifts, shift), (lows, low)]
                        .iter()
                        .for_each(|(stack, value)| stack.store(at, *value));
                    depth.set(at + 1);
                    cursor.set(start);
                });
            };
            builder.if_else((end - start).le(SHORT), || self.by_insertion(range), by_digits);
            builder.repeat(|| {
                let top = depth.get() - 1;
                builder.break_if(top.lt(0));
                let (end, low, shift) = (ends.load(top), lows.load(top), shifts.load(top).to(self.key.word()));
                self.find_run([cursor, limit], end, |bits| (self.key.ordered(bits) - low) >> shift);
                builder.break_if(cursor.get().lt(end));
                depth.set(top);
            });
            builder.break_if(depth.get().equals(0));
        });
    }

    /// Moves the range to the next run of two or more with one `class`, or its start to `end` if there is none.
    fn find_run(&self, [cursor, limit]: [Var<'k>; 2], end: Reg<'k>, class: impl Fn(Reg<'k>) -> Reg<'k>) {
        let builder = self.builder;
        let advance_by = |at: Var<'k>, ties: bool, width: u32| {
            builder.repeat(|| {
                let next = at.get();
                builder.break_if(next.gt(end - width));
                let [before, own] =
                    [next - 1, next].map(|at| class(self.home.0[0].load_vector(at, width, Alignment::Element)));
                builder.break_if(before.binary(if ties { Prim::Ne } else { Prim::Eq }, own).any());
                at.set(next + width);
            })
        };
        let widths = if self.width > 1 { vec![self.width, 1] } else { vec![1] };
        let advance_while = |at, ties| widths.iter().for_each(|&width| advance_by(at, ties, width));
        limit.set(cursor.get() + 1);
        advance_while(limit, false);
        cursor.set(limit.get().lt(end).select(limit.get() - 1, end));
        advance_while(limit, true);
    }

    fn by_insertion(&self, [start, end]: [Reg<'k>; 2]) {
        let builder = self.builder;
        builder.for_unrolled(start + 1, end, Some(1), |at| {
            let (record, hole) = (self.home.get(at), builder.var("hole", at));
            let key = self.key.ordered(record[0]);
            builder.repeat(|| {
                let to = hole.get();
                builder.break_if(self.ordered(to - 1).le(key));
                self.home.put(to, &self.home.get(to - 1));
                hole.set(to - 1);
                builder.break_if((to - 1).equals(start));
            });
            self.home.put(hole.get(), &record);
        });
    }

    /// Visits a range that is longer than a vector in whole vectors, of which the last overlaps.
    fn vectors(&self, len: Reg<'k>, visit: impl FnOnce(Reg<'k>)) {
        self.builder.times(len.div_ceil(self.width), |at| visit((at * self.width).min(len - self.width)));
    }

    /// The least and the greatest ordered key.
    fn extremes(&self, [start, end]: [Reg<'k>; 2]) -> [Reg<'k>; 2] {
        let both = [Prim::Min, Prim::Max]
            .map(|prim| (prim, self.builder.var("extreme", self.ordered(start).splat(self.width))));
        self.vectors(end - start, |at| {
            let keys = self.key.ordered(self.home.0[0].load_vector(start + at, self.width, Alignment::Element));
            both.iter().for_each(|(prim, best)| best.set(best.get().binary(*prim, keys)));
        });
        both.map(|(prim, best)| best.get().lanes().reduce(|a, b| a.binary(prim, b)).expect("a vector has a lane"))
    }

    /// Sorts by the highest of the `bits` in which keys exceed `low`, and gives the number of bits below those.
    fn by_high_bits(&self, [start, end]: [Reg<'k>; 2], room: Reg<'k>, low: Reg<'k>, bits: Reg<'k>) -> Reg<'k> {
        let (builder, len) = (self.builder, (end - start).opaque());
        let bytes: u32 = self.home.0.iter().map(|column| column.element.scalar.bytes() as u32).sum();
        let (is_large, length) = (len.gt(CACHED_BYTES / bytes), bit_length(len));
        let widest = is_large.select(builder.index(SPLIT_BITS), (length - 1).min(WIDEST_DIGIT));
        let passes = is_large.select(widest, length + SPARE_BITS).min(bits).div_ceil(widest);
        let sorted = (passes * widest).min(bits);
        let digit_bits = sorted.div_ceil(passes.max(1));
        builder.for_unrolled(builder.index(0), passes, Some(1), |pass| {
            let (shift, digits) = ((bits - sorted + pass * digit_bits).to(low.ty()), builder.index(1) << digit_bits);
            let counter = |key: Reg<'k>| {
                self.own + (((self.key.ordered(key) - low) >> shift) & (digits - 1).to(low.ty())).to(builder.index_ty())
            };
            builder.times(digits, |digit| self.counters.store(self.own + digit, builder.index(0)));
            let one_way = |from: &Records<'k>, first: Reg<'k>, to: &Records<'k>, target: Reg<'k>| {
                batched([first, first + len], |at| counter(from.key(at)), |at| _ = take(self.counters, at));
                lay_out(self.counters, [self.own, self.own + digits], target);
                let store = |record: Vec<Reg<'k>>| to.put(take(self.counters, counter(record[0])), &record);
                batched([first, first + len], |at| from.get(at), store);
            };
            builder.if_else(
                (pass & 1).equals(0),
                || one_way(&self.home, start, &self.spare, room),
                || one_way(&self.spare, room, &self.home, start),
            );
        });
        builder.when((passes & 1).equals(1), || {
            self.vectors(len, |at| {
                let load = |column: &Buffer<'k>| column.load_vector(room + at, self.width, Alignment::Element);
                self.home.put(start + at, &self.spare.0.iter().map(load).collect::<Vec<_>>());
            })
        });
        bits - sorted
    }
}
