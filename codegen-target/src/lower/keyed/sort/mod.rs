//! Lowers `sort`: decides which columns travel with the keys, and hands them to the table's method.

mod buckets;
mod merge;
mod segment;

use super::columns::{Columns, Key, Records};
use super::radix::{self, Producer, Radix};
use super::walk::{self, Walk, across_group, body_at};
use crate::Prim;
use crate::ScalarType::{self, U32};
use crate::ir::{Op, Value};
use crate::kernel::Atomic;
use crate::lower::body::{Emitter, Unrolled};
use crate::lower::job::Job;
use crate::schedule::Method;
use crate::spec::{DeviceArray, Location};
use segment::Sorter;

/// Past this many bytes, values are computed at the sorted indices and not moved in each pass.
const CARRIED_BYTES: usize = 16;

/// A column that is sorted. The first is the key's.
struct Column {
    /// Which of the body's results it holds. With none, it holds the element's index.
    result: Option<usize>,
    scalar: ScalarType,
    /// The array that has it already.
    input: Option<DeviceArray>,
    /// Which of the sink's results it ends as.
    output: Option<usize>,
}

struct Layout<'a> {
    job: &'a Job<'a>,
    key: Key,
    columns: Vec<Column>,
    outputs: Columns,
}

/// The array of which a value is the element at the body's index.
fn input_of(job: &Job<'_>, value: Value) -> Option<DeviceArray> {
    let Op::Load(access) = &job.facts.definitions.get(&value)?.op else { return None };
    match job.spec.captures.iter().find(|capture| capture.0 == access.array)? {
        (_, Location::Memory(array)) if access.indices == [job.spec.stage().axes[0].0] && access.checked == 0 => {
            Some(array.clone())
        }
        _ => None,
    }
}

impl<'a> Layout<'a> {
    fn new(job: &'a Job<'a>) -> Self {
        let (results, index) = (&job.spec.stage().results, job.spec.stage().axes[0].0);
        let scalar = |value: Value| job.spec.function.type_of(value).scalar;
        let output = results[1..].iter().position(|&value| value == results[0]);
        let is_narrowed = output.is_none() && job.index_ranges.fits(results[0]);
        let key = Key(if is_narrowed { job.index_scalar() } else { scalar(results[0]) });
        let input = |value| input_of(job, value).filter(|_| job.table.binning.method != Method::Serial);
        let keys =
            Column { result: Some(0), scalar: key.stored(), input: input(results[0]).filter(|_| !is_narrowed), output };
        let others = || (1..results.len()).filter(|at| Some(at - 1) != output);
        let bytes: usize = others().map(|at| scalar(results[at]).bytes().max(4)).sum();
        let is_order = others().all(|at| results[at] == index) && job.table.binning.method != Method::Serial;
        let mut columns = vec![keys];
        if bytes > CARRIED_BYTES || (bytes > 0 && is_order) {
            columns.push(Column { result: None, scalar: job.index_scalar(), input: None, output: None });
        } else {
            let carried = |at: usize| Column {
                result: Some(at),
                scalar: scalar(results[at]),
                input: input(results[at]),
                output: Some(at - 1),
            };
            columns.extend(others().map(carried));
        }
        Self { job, key, columns, outputs: Columns::outputs(job) }
    }

    /// Where the sorted columns end, and spare memory of the same kind.
    fn places(&self) -> [Columns; 2] {
        let (job, len) = (self.job, self.job.spec.stage().elements());
        let home = |column: &Column| {
            let output = column.output.map(|at| self.outputs.0[at].1.clone());
            (column.scalar, output.unwrap_or_else(|| job.temporary(column.scalar, len.clone())))
        };
        let home = Columns(self.columns.iter().map(home).collect());
        let spare = Columns::temporary(job, home.types(), &len);
        [home, spare]
    }

    /// The unsorted columns, with those that are not in memory yet made in `place`.
    fn source(&self, place: &Columns) -> Source<'_> {
        let column = |(column, own): (&Column, &(ScalarType, DeviceArray))| {
            column.input.clone().map_or_else(|| own.clone(), |input| (column.scalar, input))
        };
        Source { layout: self, columns: Columns(self.columns.iter().zip(&place.0).map(column).collect()) }
    }

    /// Computes the values that did not travel, if there are any, at their sorted indices.
    fn gather(&self, home: &Columns) {
        let Some(order) = self.columns.iter().position(|column| column.result.is_none()) else { return };
        walk::for_each(self.job, "values", &self.job.spec.stage().elements(), |emitter, at| {
            let index = emitter.global("order", &home.0[order].1, emitter.builder.index_ty(), false).buffer.load(at);
            let (results, outputs) = (body_at(emitter, &index.into()), self.outputs.open(emitter, "result", true));
            for output in (0..outputs.0.len()).filter(|&output| Some(output) != self.columns[0].output) {
                outputs.0[output].store(at, results[output + 1].at(0));
            }
        });
    }

    fn key_bits<'k>(&self, results: &[Unrolled<'k>]) -> Unrolled<'k> {
        results[0].map(|key| key.to(self.key.0).bits_as(self.key.stored()))
    }

    /// One kernel, in which each group has all keys, and counts those before a few elements of its own.
    fn compare(&self) {
        let (job, len, group) = (self.job, self.job.spec.stage().elements(), self.job.table.group);
        let owned = group.min(32);
        job.dispatch("", group, &len.div_ceil(owned), |emitter, number| {
            let (builder, len, (team, lane)) =
                (emitter.builder, emitter.builder.size("len", &len), emitter.builder.local_id().div_rem(owned));
            let (keys, ranks) =
                (builder.local("keys", self.key.word(), job.table.binning.slots), builder.local("ranks", U32, owned));
            across_group(job, len, |at| {
                let results = body_at(emitter, &at.into());
                keys.store(at, self.key.ordered(self.key_bits(&results).at(0)));
            });
            builder.when(team.equals(0), || ranks.store(lane, builder.number(U32, 0)));
            builder.barrier();
            let own = (number * owned + lane).opaque();
            let (key, rank) = (keys.load(own.min(len - 1)), builder.var("rank", builder.number(U32, 0)));
            let [start, end] = walk::share(len, team, builder.index(group / owned));
            let middle = own.max(start).min(end);
            for (start, end, is_before) in [(start, middle, Prim::Le), (middle, end, Prim::Lt)] {
                builder.for_unrolled(start, end, Some(16), |at| {
                    rank.set(rank.get() + keys.load(at).binary(is_before, key).to(U32))
                });
            }
            ranks.atomic(Atomic::Combine(Prim::Add), lane, &[rank.get()]);
            builder.barrier();
            builder.when(team.equals(0) & own.lt(len), || {
                let values: Vec<_> = body_at(emitter, &own.into())[1..].iter().map(|value| value.at(0)).collect();
                self.outputs.open(emitter, "result", true).put(ranks.load(lane).to(builder.index_ty()), &values);
            });
            job.end_turn(builder);
        });
    }

    /// One kernel, in which one work-item makes the columns and sorts them.
    fn serial(&self, home: &Columns, spare: &Columns) {
        let (job, source, walk) = (self.job, self.source(home), Walk::in_one_round(self.job, 1u32));
        let counters = Sorter::counters(job, &1u32.into());
        walk.dispatch(job, "", |emitter, share| {
            let (builder, home) = (emitter.builder, source.open(emitter));
            share.visit(emitter, &mut |emitter, index, results| {
                source.produce(emitter, &home, index, results);
            });
            let sorter = Sorter::new(emitter, self.key, home, spare, &counters, builder.index(0));
            sorter.sort([builder.index(0), builder.size("len", &job.spec.stage().elements())], builder.index(0));
        });
    }
}

struct Source<'a> {
    layout: &'a Layout<'a>,
    columns: Columns,
}

impl Producer for Source<'_> {
    fn is_needed(&self) -> bool {
        let Layout { job, columns, .. } = self.layout;
        let is_input =
            |stmt: &crate::ir::Stmt| stmt.results.first().is_some_and(|&value| input_of(job, value).is_some());
        columns.iter().any(|column| column.input.is_none()) || !job.spec.stage().body.iter().all(is_input)
    }

    fn open<'k>(&self, emitter: &Emitter<'k>) -> Records<'k> {
        let made = self.layout.columns.iter().zip(&self.columns.0).filter(|(column, _)| column.input.is_none());
        Columns(made.map(|(_, array)| array.clone()).collect()).open(emitter, "made", true)
    }

    fn produce<'k>(
        &self,
        emitter: &mut Emitter<'k>,
        to: &Records<'k>,
        index: &Unrolled<'k>,
        mut results: Vec<Unrolled<'k>>,
    ) -> Unrolled<'k> {
        results[0] = self.layout.key_bits(&results);
        let made = self.layout.columns.iter().filter(|column| column.input.is_none());
        to.write(emitter, index, made.map(|column| column.result.map_or(index, |at| &results[at]).clone()).collect());
        results.swap_remove(0)
    }
}

pub(in crate::lower) fn lower(job: &Job<'_>) {
    let (layout, method) = (Layout::new(job), job.table.binning.method);
    if method == Method::Compare {
        return layout.compare();
    }
    let [home, spare] = layout.places();
    match method {
        Method::Serial => layout.serial(&home, &spare),
        Method::Private => {
            let source = layout.source(&spare);
            radix::produce(job, &source);
            // One bucket may hold nearly all the keys, and one work-item sorts it.
            let sort = if job.problem().has_watchdog() { merge::sort } else { buckets::sort };
            sort(job, layout.key, &source.columns, &home, &spare);
        }
        _ => {
            let radix = Radix::new(job, layout.key, &layout.key.bits().into());
            let places = if radix.ends_in_first() { [&home, &spare] } else { [&spare, &home] };
            let source = layout.source(places[1]);
            radix.run(&source, &source.columns, places);
        }
    }
    layout.gather(&home);
}
