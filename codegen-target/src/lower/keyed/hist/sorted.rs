//! A `hist` with any operator and any number of bins: the elements are sorted by bin, and each run is combined.

use super::{add_to, as_stored, bins_of, combine, fill, neutral};
use crate::Prim;
use crate::ScalarType::{I64, U32};
use crate::lower::body::{Copies, Emitter};
use crate::lower::job::Job;
use crate::lower::keyed::columns::{Columns, Key, Records};
use crate::lower::keyed::radix::{Producer, Radix};
use crate::lower::keyed::walk;
use crate::plan::{Expr, Step};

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
        index: &Copies<'k>,
        results: Vec<Copies<'k>>,
    ) -> Copies<'k> {
        let bins = bins_of(emitter, &results[0]).to(U32);
        to.write(emitter, index, [vec![bins.clone()], as_stored(emitter, &results[1..])].concat());
        bins
    }
}

pub(super) fn lower(job: &Job<'_>) {
    let (outputs, bins) = (Columns::outputs(job), job.form.bins());
    let types = || [U32].into_iter().chain(outputs.types());
    let [first, second] = [(); 2].map(|()| Columns::temporary(job, types(), &job.form.elements()));
    let bits = Expr::from(8 * I64.bytes() as u32).binary(Prim::Sub, Expr::prim(Prim::Clz, vec![bins]));
    let sorted = Radix::new(job, Key(U32), &bits).run(&Elements(&second), &second, [&first, &second]);
    fill(job, &outputs);

    let len = job.variable(job.form.elements());
    let chunks = Expr::Scalar(len).over_up(CHUNK);
    let [heads, used] = [(); 2].map(|()| Columns::temporary(job, types(), &chunks));
    job.repeat(|| {
        combine_runs(job, &Expr::Scalar(len), &sorted, &heads, &outputs);
        job.step(Step::If(chunks.is_below(2u32), vec![Step::Break], Vec::new()));
        job.step(Step::Let(len, chunks.clone()));
        sorted.assign(job, &heads);
        heads.assign(job, &used);
        used.assign(job, &sorted);
    });
}

/// Each work-item adds to the bins whose runs start inside its chunk, which no other does. The chunk's first run may
/// have started earlier, so it is left in `heads` for the next round.
fn combine_runs(job: &Job<'_>, len: &Expr, from: &Columns, heads: &Columns, outputs: &Columns) {
    walk::for_each(job, "runs", &len.over_up(CHUNK), |emitter, chunk| {
        let (k, from) = (emitter.k, from.open(emitter, "from", false));
        let (heads, outputs) = (heads.open(emitter, "heads", true), outputs.open(emitter, "result", true));
        let (len, bins, start) = (k.size("len", len), k.size("bins", &job.form.bins()).to(U32), chunk * CHUNK);
        let (end, empty) = ((start + CHUNK).min(len), neutral(emitter));
        let totals: Vec<_> = empty.iter().map(|&member| k.var("total", member)).collect();
        let (get, set) = (
            || totals.iter().map(|total| total.get()).collect::<Vec<_>>(),
            |members: &[_]| totals.iter().zip(members).for_each(|(total, &member)| total.set(member)),
        );
        k.for_range(start, end, |at| {
            let record = from.get(at);
            let bin = record[0];
            k.when(bin.lt(bins), || set(&combine(emitter, &get(), &record[1..])));
            k.when((at + 1).equals(end) | !from.key((at + 1).min(end - 1)).equals(bin), || {
                k.if_else(
                    bin.equals(from.key(start)) & len.gt(CHUNK),
                    || heads.put(chunk, &[vec![bin], get()].concat()),
                    || k.when(bin.lt(bins), || add_to(emitter, &outputs, bin.to(k.index_ty()), &get())),
                );
                set(&empty);
            });
        });
    });
}
