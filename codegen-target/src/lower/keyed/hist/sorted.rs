//! A `hist` with any operator and any number of bins: the elements are sorted by bin, and each run is combined.

use super::{add_to, as_stored, bins_of, combine, fill, neutral};
use crate::Prim;
use crate::ScalarType::{I64, U32};
use crate::host_ir::{Expr, Step};
use crate::lower::body::{Emitter, Unrolled};
use crate::lower::job::Job;
use crate::lower::keyed::columns::{Columns, Key, Records};
use crate::lower::keyed::radix::{Producer, Radix};
use crate::lower::keyed::walk;

/// The records that a work-item combines.
const CHUNK: u32 = 16;

/// Each element's bin and members.
struct Elements<'a>(&'a Columns);

impl Producer for Elements<'_> {
    fn is_needed(&self) -> bool {
        true
    }

    fn open<'k>(&self, emitter: &Emitter<'k>) -> Records<'k> {
        self.0.open(emitter, "made", true)
    }

    fn produce<'k>(
        &self,
        emitter: &mut Emitter<'k>,
        to: &Records<'k>,
        index: &Unrolled<'k>,
        results: Vec<Unrolled<'k>>,
    ) -> Unrolled<'k> {
        let bins = bins_of(emitter, &results[0]).to(U32);
        to.write(emitter, index, [vec![bins.clone()], as_stored(emitter, &results[1..])].concat());
        bins
    }
}

pub(super) fn lower(job: &Job<'_>) {
    let (outputs, bins) = (Columns::outputs(job), job.spec.stage().bins());
    let types = || [U32].into_iter().chain(outputs.types());
    let [first, second] = [(); 2].map(|()| Columns::temporary(job, types(), &job.spec.stage().elements()));
    let bits = Expr::from(8 * I64.bytes() as u32).binary(Prim::Sub, Expr::prim(Prim::Clz, vec![bins]));
    let sorted = Radix::new(job, Key(U32), &bits).run(&Elements(&second), &second, [&first, &second]);
    fill(job, &outputs);

    let len = job.variable(job.spec.stage().elements());
    let chunks = Expr::Scalar(len).div_ceil(CHUNK);
    let [heads, used] = [(); 2].map(|()| Columns::temporary(job, types(), &chunks));
    job.repeat(|| {
        combine_runs(job, &Expr::Scalar(len), &sorted, &heads, &outputs);
        job.step(Step::break_if(chunks.lt(2u32)));
        job.step(Step::Let(len, chunks.clone()));
        sorted.assign(job, &heads);
        heads.assign(job, &used);
        used.assign(job, &sorted);
    });
}

/// Each work-item adds to the bins whose runs start inside its chunk, which no other does. The chunk's first run may
/// have started earlier, so it is left in `heads` for the next round.
fn combine_runs(job: &Job<'_>, len: &Expr, from: &Columns, heads: &Columns, outputs: &Columns) {
    walk::for_each(job, "runs", &len.div_ceil(CHUNK), |emitter, chunk| {
        let (builder, from) = (emitter.builder, from.open(emitter, "from", false));
        let (heads, outputs) = (heads.open(emitter, "heads", true), outputs.open(emitter, "result", true));
        let (len, bins, start) =
            (builder.size("len", len), builder.size("bins", &job.spec.stage().bins()).to(U32), chunk * CHUNK);
        let (end, empty) = ((start + CHUNK).min(len), neutral(emitter));
        let totals: Vec<_> = empty.iter().map(|&member| builder.var("total", member)).collect();
        let (get, set) = (
            || totals.iter().map(|total| total.get()).collect::<Vec<_>>(),
            |members: &[_]| totals.iter().zip(members).for_each(|(total, &member)| total.set(member)),
        );
        builder.for_range(start, end, |at| {
            let record = from.get(at);
            let bin = record[0];
            builder.when(bin.lt(bins), || set(&combine(emitter, &get(), &record[1..])));
            builder.when((at + 1).equals(end) | !from.key((at + 1).min(end - 1)).equals(bin), || {
                builder.if_else(
                    bin.equals(from.key(start)) & len.gt(CHUNK),
                    || heads.put(chunk, &[vec![bin], get()].concat()),
                    || builder.when(bin.lt(bins), || add_to(emitter, &outputs, bin.to(builder.index_ty()), &get())),
                );
                set(&empty);
            });
        });
    });
}
