//! A distribution sort by independent work-items: one pass deals the records into buckets that fit the cache, and each
//! bucket is then sorted there.
//!
//! Keys are first counted in many narrow *classes* that span a sample. Neighbouring classes are joined into buckets of
//! about equal size, so that neither skew nor a few outliers leave one work-item with most of the keys. Each *dealer*
//! has one part of the records. There are four kernels:
//!
//! ```c
//! count:   for (each record of the part) counts[part][class]++;
//! join:    bucket_of[class] = …;  places[part][bucket] = where the part's share of the bucket starts;
//! deal:    for (each record of the part) home[places[part][bucket_of[class]]++] = record;
//! finish:  for (some adjacent buckets) sort the bucket;
//! ```

use super::counting::{count, for_each_in_batches, post_increment, replace_count_by_place};
use super::layout::{Layout, Places};
use super::segment::{Sorter, SorterMemory};
use crate::host_ir::Expr;
use crate::kernel::{Buffer, Builder, Reg};
use crate::lower::algorithms::keyed::{Columns, Key, Record, bit_length, even_part, work_item_number};
use crate::lower::body::Emitter;
use crate::lower::values::Interval;
use crate::schedule::{BucketGrid, MOST_BUCKETS};
use crate::spec::DeviceArray;

/// Several for each bucket, yet so few that a dealer's counts stay in its first-level cache.
const CLASSES: u32 = 1 << 12;
/// The keys whose range the classes span. About one key in a hundred lies outside it, and joins an outer class.
const SAMPLES: u32 = 256;
/// A row of the places also has room for the end of the last bucket.
const PLACES_IN_ROW: u32 = MOST_BUCKETS + 1;

/// Sorts `source` into the home columns. The source may share memory with the spare ones.
pub(super) fn sort(layout: &Layout<'_>, source: &Columns, places: &Places) {
    let Layout { variant, traversal, .. } = *layout;
    let grid = BucketGrid::new(&variant.problem(), traversal, source.record_bytes(), &|value| variant.bind(value));
    let parts = grid.groups.times(traversal.group());
    let index = variant.index_scalar();
    let buckets = Buckets {
        layout,
        grid,
        len: variant.spec.stage().elements(),
        counts: variant.temporary(index, parts.times(CLASSES)),
        bucket_of: variant.temporary(index, CLASSES.into()),
        places: variant.temporary(index, parts.plus(1u32).times(PLACES_IN_ROW)),
    };
    buckets.count(source);
    buckets.join();
    buckets.deal(source, &places.home);
    buckets.finish(places);
}

struct Buckets<'a> {
    layout: &'a Layout<'a>,
    grid: BucketGrid,
    len: Expr,
    /// For each part, the count of each class.
    counts: DeviceArray,
    /// The bucket of each class.
    bucket_of: DeviceArray,
    /// For each part, where its next record of each bucket goes. One more row keeps where the buckets start.
    places: DeviceArray,
}

fn open_indices<'k>(emitter: &Emitter<'k>, hint: &str, array: &DeviceArray, writable: bool) -> Buffer<'k> {
    emitter.open(hint, array, emitter.builder.index_ty(), writable).buffer
}

/// Cuts the range of a sample of the keys into classes of equal width.
struct Classifier<'k> {
    key: Key,
    least: Reg<'k>,
    /// The logarithm of a class's width.
    shift: Reg<'k>,
}

impl<'k> Classifier<'k> {
    /// Every work-item takes the same sample, and so has the same classes.
    fn sample(key: Key, keys: Buffer<'k>, len: Reg<'k>) -> Self {
        let builder = len.builder;
        let last_key = key.ordered(keys.load(len - 1));
        let least = builder.var("least", last_key);
        let greatest = builder.var("greatest", last_key);
        builder.times(builder.index(SAMPLES), |sample| {
            let stride = len.div_rem(SAMPLES).0;
            // Uneven steps keep the sample out of step with periodic keys.
            let jitter = (sample * sample).div_rem(stride.max(1)).1;
            let seen = key.ordered(keys.load(sample * stride + jitter));
            least.set(least.get().min(seen));
            greatest.set(greatest.get().max(seen));
        });
        let least = least.get();
        let shift = (bit_length(greatest.get() - least) - CLASSES.ilog2()).max(0).to(least.ty());
        Self { key, least, shift }
    }

    fn class_of(&self, bits: Reg<'k>) -> Reg<'k> {
        let above_least = self.key.ordered(bits).max(self.least) - self.least;
        (above_least >> self.shift).min(CLASSES - 1).to(bits.builder.index_ty())
    }
}

/// A record on its way to a bucket.
struct Dealt<'k> {
    /// Which of the places says where it goes.
    counter: Reg<'k>,
    record: Record<'k>,
}

impl Buckets<'_> {
    fn parts<'k>(&self, builder: &'k Builder) -> Reg<'k> {
        builder.size("groups", &self.grid.groups) * self.layout.traversal.group()
    }

    fn count(&self, source: &Columns) {
        let Layout { variant, key, .. } = *self.layout;
        variant.dispatch(&self.grid.groups, |emitter, group| {
            let builder = emitter.builder;
            let keys = source.open(emitter, "from", false).keys();
            let counts = open_indices(emitter, "counts", &self.counts, true);
            let part = work_item_number(variant, group);
            let len = builder.size("len", &self.len);
            let classifier = Classifier::sample(key, keys, len);
            builder.times(builder.index(CLASSES), |class| counts.store(part * CLASSES + class, builder.index(0)));
            let range = even_part(len, part, self.parts(builder));
            count(counts, range, |at| part * CLASSES + classifier.class_of(keys.load(at)));
        });
    }

    /// One work-item does it.
    fn join(&self) {
        self.layout.variant.dispatch_groups_of(1, &self.grid.groups.min(1u32), |emitter, _| {
            let builder = emitter.builder;
            let tables = JoinedTables {
                parts: self.parts(builder),
                buckets: builder.size("buckets", &self.grid.buckets),
                counts: open_indices(emitter, "counts", &self.counts, false),
                bucket_of: open_indices(emitter, "bucket_of", &self.bucket_of, true),
                places: open_indices(emitter, "places", &self.places, true),
            };
            tables.assign_classes(builder.size("len", &self.len));
            tables.count_buckets();
            tables.scan_buckets();
        });
    }

    fn deal(&self, source: &Columns, home: &Columns) {
        let Layout { variant, key, .. } = *self.layout;
        variant.dispatch(&self.grid.groups, |emitter, group| {
            let builder = emitter.builder;
            let source = source.open(emitter, "from", false);
            let home = home.open(emitter, "to", true);
            let bucket_of = open_indices(emitter, "bucket_of", &self.bucket_of, false);
            let places = open_indices(emitter, "places", &self.places, true);
            let part = work_item_number(variant, group);
            let len = builder.size("len", &self.len);
            let classifier = Classifier::sample(key, source.keys(), len);
            let read = |at| {
                let record = source.load(at);
                Dealt { counter: part * PLACES_IN_ROW + bucket_of.load(classifier.class_of(record[0])), record }
            };
            for_each_in_batches(even_part(len, part, self.parts(builder)), read, |Dealt { counter, record }| {
                let place = post_increment(places, counter);
                home.store(place, &record);
                // No core's prefetcher follows this many streams.
                home.prefetch(place, variant.machine.line_bytes);
            });
        });
    }

    /// Each work-item sorts some adjacent buckets, all with the spare memory of the first, which stays in the cache.
    fn finish(&self, Places { home, spare }: &Places) {
        let Layout { variant, traversal, key, .. } = *self.layout;
        let groups = variant.bind(self.grid.groups.times(BucketGrid::SORTERS_PER_DEALER));
        let memory = SorterMemory::new(variant, traversal, key, spare, &groups.times(traversal.group()));
        variant.dispatch(&groups, |emitter, group| {
            let builder = emitter.builder;
            let parts = self.parts(builder);
            let places = open_indices(emitter, "places", &self.places, false);
            let start_of = |bucket| places.load(parts * PLACES_IN_ROW + bucket);
            let own = work_item_number(variant, group);
            let sorter = Sorter::new(emitter, &memory, home.open(emitter, "home", true), own);
            let buckets =
                even_part(builder.size("buckets", &self.grid.buckets), own, parts * BucketGrid::SORTERS_PER_DEALER);
            builder.for_range(buckets.start, buckets.end, |bucket| {
                sorter.sort(Interval { start: start_of(bucket), end: start_of(bucket + 1) }, start_of(buckets.start));
            });
        });
    }
}

/// The tables of [`Buckets`], in the kernel that joins classes into buckets.
struct JoinedTables<'k> {
    parts: Reg<'k>,
    buckets: Reg<'k>,
    counts: Buffer<'k>,
    bucket_of: Buffer<'k>,
    places: Buffer<'k>,
}

impl<'k> JoinedTables<'k> {
    /// Gives each class the bucket in which its middle record would fall, if all buckets were of one size.
    fn assign_classes(&self, len: Reg<'k>) {
        let builder = len.builder;
        let classes = builder.index(CLASSES);
        // Until a class has its bucket, that entry holds its total over all parts.
        let totals = self.bucket_of;
        builder.times(classes, |class| totals.store(class, builder.index(0)));
        builder.times(self.parts, |part| {
            builder.times(classes, |class| {
                totals.store(class, totals.load(class) + self.counts.load(part * CLASSES + class))
            });
        });
        let bucket_len = len.div_ceil(self.buckets);
        let next = builder.var("next", builder.index(0));
        builder.times(classes, |class| {
            let start = next.get();
            let total = totals.load(class);
            self.bucket_of.store(class, (start + (total >> 1)).div_rem(bucket_len).0.min(self.buckets - 1));
            next.set(start + total);
        });
    }

    /// Leaves in the places how many records each part has for each bucket.
    fn count_buckets(&self) {
        let builder = self.parts.builder;
        builder.times(self.parts, |part| {
            let row = part * PLACES_IN_ROW;
            builder.times(self.buckets, |bucket| self.places.store(row + bucket, builder.index(0)));
            builder.times(builder.index(CLASSES), |class| {
                let at = row + self.bucket_of.load(class);
                self.places.store(at, self.places.load(at) + self.counts.load(part * CLASSES + class));
            });
        });
    }

    /// Turns those counts into places. Within a bucket the parts stay in order, which keeps the sort stable.
    fn scan_buckets(&self) {
        let builder = self.parts.builder;
        let last_row = self.parts * PLACES_IN_ROW;
        let next = builder.var("next", builder.index(0));
        builder.times(self.buckets, |bucket| {
            self.places.store(last_row + bucket, next.get());
            builder.times(self.parts, |part| replace_count_by_place(self.places, part * PLACES_IN_ROW + bucket, next));
        });
        self.places.store(last_row + self.buckets, next.get());
    }
}
