//! A sort by independent work-items: one pass deals the records into buckets that fit the cache, and each is sorted there.
//!
//! Keys are first counted in many narrow classes that span a sample. Neighbouring classes are then joined into buckets
//! of about equal size, so neither skew nor a few outliers leave one work-item with most of the keys.

use super::segment::{Sorter, batched, bit_length, take};
use crate::host_ir::Expr;
use crate::kernel::{Buffer, Reg};
use crate::lower::body::Emitter;
use crate::lower::job::Job;
use crate::lower::keyed::columns::{Columns, Key, Records};
use crate::lower::keyed::walk::{item, share};
use crate::spec::DeviceArray;

const CLASSES: u32 = 1 << 12;
const SAMPLES: u32 = 256;
/// More buckets than this have more pages open than a core can keep track of.
const MOST_BUCKETS: u32 = 1 << 10;
const BUCKET_BYTES: u32 = 128 << 10;
/// The records that are worth another work-item.
const GRAIN: u32 = 1 << 14;

struct Buckets<'a> {
    job: &'a Job<'a>,
    key: Key,
    len: Expr,
    /// The groups that deal the records out. Each work-item has a part.
    groups: Expr,
    buckets: Expr,
    /// For each part, the count of each class.
    counts: DeviceArray,
    /// The bucket of each class.
    joined: DeviceArray,
    /// For each part and then for the end, where its share of each bucket starts. The last row does not change.
    places: DeviceArray,
}

pub(super) fn sort(job: &Job<'_>, key: Key, source: &Columns, home: &Columns, spare: &Columns) {
    let (len, group, index) = (job.spec.stage().elements(), job.table.group, job.index_scalar());
    let groups = job.bind(len.div_ceil(GRAIN * group).min((2 * job.machine.cores).min(256 / group).max(1)));
    let (parts, bytes) = (groups.times(group), home.types().map(|scalar| scalar.bytes() as u32).sum::<u32>());
    let buckets = job.bind(len.div(BUCKET_BYTES / bytes).max(parts.times(4u32)).min(MOST_BUCKETS).max(1u32));
    let plan = Buckets {
        counts: job.temporary(index, parts.times(CLASSES)),
        joined: job.temporary(index, CLASSES.into()),
        places: job.temporary(index, parts.plus(1u32).times(MOST_BUCKETS + 1)),
        job,
        key,
        len,
        groups,
        buckets,
    };
    plan.count(source);
    plan.join();
    plan.deal(source, home);
    plan.finish(home, spare);
}

fn open<'k>(emitter: &Emitter<'k>, hint: &str, array: &DeviceArray, writable: bool) -> Buffer<'k> {
    emitter.global(hint, array, emitter.builder.index_ty(), writable).buffer
}

/// Where a row of the places starts.
fn row(part: Reg<'_>) -> Reg<'_> {
    part * (MOST_BUCKETS + 1)
}

impl Buckets<'_> {
    fn parts<'k>(&self, emitter: &Emitter<'k>) -> Reg<'k> {
        emitter.builder.size("groups", &self.groups) * self.job.table.group
    }

    /// The class of a key's bits. Every work-item takes the same sample, and so has the same classes.
    fn classifier<'k>(&self, source: &Records<'k>, len: Reg<'k>) -> impl Fn(Reg<'k>) -> Reg<'k> + use<'k> {
        let (builder, key) = (len.builder, self.key);
        let [low, high] = [(); 2].map(|()| builder.var("extreme", key.ordered(source.key(len - 1))));
        builder.times(builder.index(SAMPLES), |sample| {
            // An uneven stride keeps the sample out of step with periodic keys.
            let stride = len.div_rem(SAMPLES).0;
            let seen = key.ordered(source.key(sample * stride + (sample * sample).div_rem(stride.max(1)).1));
            low.set(low.get().min(seen));
            high.set(high.get().max(seen));
        });
        let low = low.get();
        let shift = (bit_length(high.get() - low) - CLASSES.ilog2()).max(0).to(low.ty());
        move |bits| ((key.ordered(bits).max(low) - low) >> shift).min(CLASSES - 1).to(builder.index_ty())
    }

    fn count(&self, source: &Columns) {
        self.job.dispatch("count", self.job.table.group, &self.groups, |emitter, group| {
            let (builder, source, counts) =
                (emitter.builder, source.open(emitter, "from", false), open(emitter, "counts", &self.counts, true));
            let (part, len) = (item(self.job, group), builder.size("len", &self.len));
            let class = self.classifier(&source, len);
            builder.times(builder.index(CLASSES), |class| counts.store(part * CLASSES + class, builder.index(0)));
            let range = share(len, part, self.parts(emitter));
            batched(range, |at| class(source.key(at)), |class| _ = take(counts, part * CLASSES + class));
        });
    }

    fn join(&self) {
        self.job.dispatch("join", 1, &self.groups.min(1u32), |emitter, _| {
            let (builder, parts, buckets) =
                (emitter.builder, self.parts(emitter), emitter.builder.size("buckets", &self.buckets));
            let (counts, joined) =
                (open(emitter, "counts", &self.counts, false), open(emitter, "joined", &self.joined, true));
            let (places, classes) = (open(emitter, "places", &self.places, true), builder.index(CLASSES));
            builder.times(classes, |class| joined.store(class, builder.index(0)));
            builder.times(parts, |part| {
                builder.times(classes, |class| {
                    joined.store(class, joined.load(class) + counts.load(part * CLASSES + class))
                });
            });
            let (size, before) =
                (builder.size("len", &self.len).div_ceil(buckets), builder.var("before", builder.index(0)));
            builder.times(classes, |class| {
                let (start, count) = (before.get(), joined.load(class));
                joined.store(class, (start + (count >> 1)).div_rem(size).0.min(buckets - 1));
                before.set(start + count);
            });
            builder.times(parts, |part| {
                builder.times(buckets, |bucket| places.store(row(part) + bucket, builder.index(0)));
                builder.times(classes, |class| {
                    let at = row(part) + joined.load(class);
                    places.store(at, places.load(at) + counts.load(part * CLASSES + class));
                });
            });
            before.set(builder.index(0));
            builder.times(buckets, |bucket| {
                places.store(row(parts) + bucket, before.get());
                builder.times(parts, |part| {
                    let (start, count) = (before.get(), places.load(row(part) + bucket));
                    places.store(row(part) + bucket, start);
                    before.set(start + count);
                });
            });
            places.store(row(parts) + buckets, before.get());
        });
    }

    fn deal(&self, source: &Columns, home: &Columns) {
        self.job.dispatch("deal", self.job.table.group, &self.groups, |emitter, group| {
            let (builder, source, home) =
                (emitter.builder, source.open(emitter, "from", false), home.open(emitter, "to", true));
            let (joined, places) =
                (open(emitter, "joined", &self.joined, false), open(emitter, "places", &self.places, true));
            let (part, len) = (item(self.job, group), builder.size("len", &self.len));
            let class = self.classifier(&source, len);
            let read = |at| {
                let record = source.get(at);
                (row(part) + joined.load(class(record[0])), record)
            };
            batched(share(len, part, self.parts(emitter)), read, |(at, record)| {
                let place = take(places, at);
                home.put(place, &record);
                // No core foresees this many streams by itself.
                home.prefetch(place, self.job.machine.line_bytes);
            });
        });
    }

    /// Each work-item sorts some adjacent buckets, all with the spare memory of the first so that it stays in the cache.
    fn finish(&self, home: &Columns, spare: &Columns) {
        let (job, groups) = (self.job, self.job.bind(self.groups.times(4u32)));
        let counters = Sorter::counters(job, &groups.times(job.table.group));
        job.dispatch("", job.table.group, &groups, |emitter, group| {
            let (builder, parts, places) =
                (emitter.builder, self.parts(emitter), open(emitter, "places", &self.places, false));
            let (own, start) = (item(job, group), |bucket| places.load(row(parts) + bucket));
            let sorter = Sorter::new(emitter, self.key, home.open(emitter, "home", true), spare, &counters, own);
            let [first, end] = share(builder.size("buckets", &self.buckets), own, parts * 4);
            builder.for_range(first, end, |bucket| sorter.sort([start(bucket), start(bucket + 1)], start(first)));
        });
    }
}
