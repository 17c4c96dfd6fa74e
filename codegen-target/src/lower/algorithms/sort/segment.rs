//! One work-item's stable sort of a range of records: a radix sort of only the high bits, and then of the ties.
//!
//! To tell n keys apart takes little more than log n bits. So it sorts by that many of the highest bits that vary, from
//! their lowest digit up, and then does the same to each run of keys that are still tied. (Knuth credits the idea of
//! sorting only the leading digits to MacLaren: *The Art of Computer Programming*, volume 3, 5.2.5.) A range that is
//! too large for the cache is only split, by one digit.
//!
//! ```c
//! sort(range) {
//!   if (it is short) return sort it by insertion;
//!   for (each digit of the high bits of key - least key) a counting sort, between the home and the spare columns
//!   if (bits remain) for (each run of two or more keys with the same high bits) sort(run);
//! }
//! ```
//!
//! OpenCL C has no recursion, so the ranges whose runs are being sorted are kept on a stack.

use super::counting::{count, for_each_in_batches, post_increment, scan_counts};
use crate::Prim;
use crate::host_ir::Expr;
use crate::kernel::{Alignment, Buffer, Builder, Reg, Var};
use crate::lower::algorithms::keyed::{Columns, Key, Record, Records, bit_length};
use crate::lower::body::Emitter;
use crate::lower::values::Interval;
use crate::lower::variant::VariantBuilder;
use crate::schedule::Traversal;
use crate::spec::DeviceArray;

/// Up to this many records are sorted by insertion. It must be at least the lanes of a vector.
const MOST_INSERTED: u32 = 24;
/// The counters for a digit this wide stay in the first-level cache.
const WIDEST_DIGIT: u32 = 11;
const COUNTERS: u32 = 1 << WIDEST_DIGIT;
/// The bits beyond those of a range's length that are sorted by. They leave about one random key in 64 tied.
const SPARE_BITS: u32 = 6;
/// A range of more bytes than this is split first, so that the passes over its pieces stay in the cache.
const MOST_CACHED_BYTES: u32 = 1 << 20;
/// The digit of such a split. Its stores miss the cache, so they should go to few places.
const SPLIT_BITS: u32 = 8;
/// Each level of runs takes at least [`SPLIT_BITS`] bits of a key.
const STACK_DEPTH: u32 = u64::BITS / SPLIT_BITS + 1;

/// What the sorters of a kernel need from the host.
pub(super) struct SorterMemory<'a> {
    key: Key,
    /// The keys that are compared or copied at once.
    width: u32,
    spare: &'a Columns,
    counters: DeviceArray,
    most_cached_records: u32,
}

impl<'a> SorterMemory<'a> {
    pub fn new(
        variant: &VariantBuilder<'_>,
        traversal: Traversal,
        key: Key,
        spare: &'a Columns,
        sorters: &Expr,
    ) -> Self {
        let width = match traversal {
            Traversal::Simd(_) => variant.machine.vector(key.word()).elements,
            Traversal::Simt { .. } => 1,
        };
        let counters = variant.temporary(variant.index_scalar(), sorters.times(COUNTERS));
        Self { key, width, spare, counters, most_cached_records: MOST_CACHED_BYTES / spare.record_bytes() }
    }
}

pub(super) struct Sorter<'k> {
    builder: &'k Builder,
    key: Key,
    width: u32,
    most_cached_records: u32,
    home: Records<'k>,
    spare: Records<'k>,
    counters: Buffer<'k>,
    /// Where this work-item's counters start.
    first_counter: Reg<'k>,
}

/// The bits of `key - least` from `shift` up, where both keys are ordered words.
#[derive(Clone, Copy)]
struct HighBits<'k> {
    least: Reg<'k>,
    shift: Reg<'k>,
}

/// The range that is to be sorted next.
#[derive(Clone, Copy)]
struct Cursor<'k> {
    start: Var<'k>,
    end: Var<'k>,
}

/// The ranges that are sorted by their high bits, and whose runs of ties are being sorted.
struct Stack<'k> {
    ends: Buffer<'k>,
    shifts: Buffer<'k>,
    least_keys: Buffer<'k>,
    depth: Var<'k>,
}

impl<'k> Stack<'k> {
    fn new(builder: &'k Builder, key: Key) -> Self {
        Self {
            ends: builder.private("ends", builder.index_ty(), STACK_DEPTH),
            shifts: builder.private("shifts", builder.index_ty(), STACK_DEPTH),
            least_keys: builder.private("lows", key.word(), STACK_DEPTH),
            depth: builder.var("depth", builder.index(0)),
        }
    }

    fn push(&self, end: Reg<'k>, sorted_by: HighBits<'k>) {
        let top = self.depth.get();
        self.ends.store(top, end);
        self.shifts.store(top, sorted_by.shift);
        self.least_keys.store(top, sorted_by.least);
        self.depth.set(top + 1);
    }
}

/// Where some records start, in the home or the spare columns.
#[derive(Clone, Copy)]
struct Stretch<'a, 'k> {
    records: &'a Records<'k>,
    start: Reg<'k>,
}

impl<'k> Sorter<'k> {
    /// The sorter of the work-item with this number.
    pub fn new(emitter: &Emitter<'k>, memory: &SorterMemory<'_>, home: Records<'k>, work_item: Reg<'k>) -> Self {
        let builder = emitter.builder;
        let SorterMemory { key, width, most_cached_records, .. } = *memory;
        let spare = memory.spare.open(emitter, "spare", true);
        let counters = emitter.open("counters", &memory.counters, builder.index_ty(), true).buffer;
        Self { builder, key, width, most_cached_records, home, spare, counters, first_counter: work_item * COUNTERS }
    }

    /// Sorts a range of the home columns. It may overwrite as many spare records, from `spare_start` on.
    pub fn sort(&self, range: Interval<'k>, spare_start: Reg<'k>) {
        let builder = self.builder;
        let stack = Stack::new(builder, self.key);
        let cursor = Cursor { start: builder.var("cursor", range.start), end: builder.var("limit", range.end) };
        builder.repeat(|| {
            let range = Interval { start: cursor.start.get(), end: cursor.end.get() };
            // The search for ties goes on after this range, or from its start if it may have ties of its own.
            cursor.start.set(range.end);
            let by_digits = || {
                let sorted_by = self.sort_by_high_bits(range, spare_start);
                builder.when(sorted_by.shift.gt(0), || {
                    stack.push(range.end, sorted_by);
                    cursor.start.set(range.start);
                });
            };
            builder.if_else((range.end - range.start).le(MOST_INSERTED), || self.sort_by_insertion(range), by_digits);
            self.pop_until_ties(&stack, cursor);
            builder.break_if(stack.depth.get().equals(0));
        });
    }

    /// Moves the cursor to the next run of ties, and pops the ranges that have no more.
    fn pop_until_ties(&self, stack: &Stack<'k>, cursor: Cursor<'k>) {
        let builder = self.builder;
        builder.repeat(|| {
            let top = stack.depth.get() - 1;
            builder.break_if(top.lt(0));
            let end = stack.ends.load(top);
            let sorted_by =
                HighBits { least: stack.least_keys.load(top), shift: stack.shifts.load(top).to(self.key.word()) };
            // The cursor's end looks for the second key of a run, and then for the first key after it.
            cursor.end.set(cursor.start.get() + 1);
            self.advance_until(Prim::Eq, cursor.end, end, sorted_by);
            cursor.start.set(cursor.end.get().lt(end).select(cursor.end.get() - 1, end));
            self.advance_until(Prim::Ne, cursor.end, end, sorted_by);
            builder.break_if(cursor.start.get().lt(end));
            stack.depth.set(top);
        });
    }

    /// Moves `at` to the first key whose high bits compare so with those of the key before it, or to `end`.
    fn advance_until(&self, comparison: Prim, at: Var<'k>, end: Reg<'k>, bits: HighBits<'k>) {
        let builder = self.builder;
        let advance_by = |width: u32| {
            builder.repeat(|| {
                let next = at.get();
                builder.break_if(next.gt(end - width));
                let previous = self.high_bits(self.ordered_keys(next - 1, width), bits);
                let own = self.high_bits(self.ordered_keys(next, width), bits);
                builder.break_if(previous.binary(comparison, own).any());
                at.set(next + width);
            });
        };
        if self.width > 1 {
            advance_by(self.width);
        }
        advance_by(1);
    }

    fn ordered_keys(&self, first: Reg<'k>, width: u32) -> Reg<'k> {
        self.key.ordered(self.home.keys().load_vector(first, width, Alignment::Element))
    }

    fn high_bits(&self, ordered_key: Reg<'k>, bits: HighBits<'k>) -> Reg<'k> {
        (ordered_key - bits.least) >> bits.shift.to(self.key.word())
    }

    fn sort_by_insertion(&self, range: Interval<'k>) {
        let builder = self.builder;
        builder.for_unrolled(range.start + 1, range.end, Some(1), |at| {
            let record = self.home.load(at);
            let hole = builder.var("hole", at);
            let key = self.key.ordered(record[0]);
            builder.repeat(|| {
                let to = hole.get();
                builder.break_if(self.ordered_keys(to - 1, 1).le(key));
                self.home.store(to, &self.home.load(to - 1));
                hole.set(to - 1);
                builder.break_if((to - 1).equals(range.start));
            });
            self.home.store(hole.get(), &record);
        });
    }

    /// Covers `0..len`, which is longer than a vector, with whole vectors. The last overlaps the one before.
    fn for_each_vector(&self, len: Reg<'k>, emit_vector: impl FnOnce(Reg<'k>)) {
        self.builder.times(len.div_ceil(self.width), |at| emit_vector((at * self.width).min(len - self.width)));
    }

    /// The least and the greatest key of a range, as ordered words.
    fn extremes(&self, range: Interval<'k>) -> [Reg<'k>; 2] {
        let first = self.ordered_keys(range.start, 1).splat(self.width);
        let least = self.builder.var("least", first);
        let greatest = self.builder.var("greatest", first);
        self.for_each_vector(range.end - range.start, |at| {
            let keys = self.ordered_keys(range.start + at, self.width);
            least.set(least.get().min(keys));
            greatest.set(greatest.get().max(keys));
        });
        let across_lanes =
            |best: Var<'k>, prim| best.get().lanes().reduce(|a, b| a.binary(prim, b)).expect("a vector has a lane");
        [across_lanes(least, Prim::Min), across_lanes(greatest, Prim::Max)]
    }

    /// Sorts a range by the highest of the bits in which its keys differ, and says which those were.
    fn sort_by_high_bits(&self, range: Interval<'k>, spare_start: Reg<'k>) -> HighBits<'k> {
        let builder = self.builder;
        let [least, greatest] = self.extremes(range);
        let varying_bits = bit_length(greatest - least);

        // A digit has no more values than the range has records. The sorted bits are spread evenly over the passes.
        let len = (range.end - range.start).opaque();
        let is_large = len.gt(self.most_cached_records);
        let len_bits = bit_length(len);
        let widest_digit = is_large.select(builder.index(SPLIT_BITS), (len_bits - 1).min(WIDEST_DIGIT));
        let wanted_bits = is_large.select(widest_digit, len_bits + SPARE_BITS).min(varying_bits);
        let passes = wanted_bits.div_ceil(widest_digit);
        let sorted_bits = (passes * widest_digit).min(varying_bits);
        let digit_bits = sorted_bits.div_ceil(passes.max(1));
        let unsorted_bits = varying_bits - sorted_bits;

        let home = Stretch { records: &self.home, start: range.start };
        let spare = Stretch { records: &self.spare, start: spare_start };
        builder.for_unrolled(builder.index(0), passes, Some(1), |pass| {
            let digit = HighBits { least, shift: (unsorted_bits + pass * digit_bits).to(least.ty()) };
            let radix = builder.index(1) << digit_bits;
            builder.times(radix, |at| self.counters.store(self.first_counter + at, builder.index(0)));
            builder.if_else(
                (pass & 1).equals(0),
                || self.counting_sort(home, spare, len, digit, radix),
                || self.counting_sort(spare, home, len, digit, radix),
            );
        });
        builder.when((passes & 1).equals(1), || {
            self.for_each_vector(len, |at| {
                self.home.store(home.start + at, &self.spare.load_vector(spare.start + at, self.width))
            });
        });
        HighBits { least, shift: unsorted_bits }
    }

    /// Moves `len` records by the lowest digit of some high bits. The counters must be zero.
    fn counting_sort(
        &self,
        from: Stretch<'_, 'k>,
        to: Stretch<'_, 'k>,
        len: Reg<'k>,
        bits: HighBits<'k>,
        radix: Reg<'k>,
    ) {
        let counter_of = |key: Reg<'k>| {
            let digit = self.high_bits(self.key.ordered(key), bits) & (radix - 1).to(self.key.word());
            self.first_counter + digit.to(self.builder.index_ty())
        };
        let range = Interval { start: from.start, end: from.start + len };
        count(self.counters, range, |at| counter_of(from.records.keys().load(at)));
        scan_counts(self.counters, Interval { start: self.first_counter, end: self.first_counter + radix }, to.start);
        let store =
            |record: Record<'k>| to.records.store(post_increment(self.counters, counter_of(record[0])), &record);
        for_each_in_batches(range, |at| from.records.load(at), store);
    }
}
