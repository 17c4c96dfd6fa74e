//! Two kernels, for any target: one combines each part, and the other scans each part after the totals before it.

use super::{Prefix, factors, operand_types};
use crate::ScalarType;
use crate::host_ir::Expr;
use crate::ir::Sink;
use crate::kernel::Reg;
use crate::lower::body::{Emitter, Members, Region};
use crate::lower::job::{Job, SINK_STEPS};
use crate::lower::partials::Partials;
use crate::schedule::MOST_PARTIALS;
use crate::spec::DeviceArray;

/// What the first of two kernels leaves for the second.
struct Parts {
    /// The elements of each.
    length: Expr,
    totals: Vec<DeviceArray>,
    /// A filter's verdicts, so that both kernels go by the same.
    verdicts: Option<DeviceArray>,
}

impl Parts {
    fn bounds<'k>(&self, prefix: &Prefix<'k>, part: Reg<'k>) -> [Reg<'k>; 2] {
        let span = prefix.scanner.factors.span();
        let length = part.builder.size("batches", &self.length.div(span));
        let start = (part * length).opaque() * span;
        [start, start + (length * span).min(prefix.scanner.len - start)]
    }

    fn open<'k>(&self, emitter: &Emitter<'k>, prefix: &Prefix<'k>, writable: bool) -> [Vec<Region<'k>>; 2] {
        let totals = self.totals.iter().zip(prefix.scanner.operator.types(emitter));
        [
            totals.map(|(array, ty)| emitter.global("totals", array, ty, writable)).collect(),
            self.verdicts.iter().map(|array| emitter.global("verdicts", array, ScalarType::Bool, writable)).collect(),
        ]
    }
}

fn store_total<'k>(prefix: &Prefix<'k>, totals: &[Region<'k>], slot: Reg<'k>, total: Members<'k>) {
    slot.builder.when(prefix.scanner.lane.equals(0), || {
        for (region, member) in totals.iter().zip(total) {
            region.buffer.store(slot, member.at(0));
        }
    });
}

pub(super) fn lower(job: &Job<'_>) {
    let (len, span, group) = (job.spec.stage().elements(), factors(job).span(), job.table.group);
    // Every group combines the totals before it, so there are not many more than it has lanes.
    let mut most = Expr::from((job.machine.full_load() / group).clamp(1, (4 * group).max(256)));
    let problem = job.problem();
    if problem.has_watchdog() {
        let per_group = problem.repetitions(&problem.element_steps().plus(SINK_STEPS)).times(group);
        most = most.max(len.div_ceil(per_group).min(MOST_PARTIALS));
    }
    let length = job.bind(len.div_ceil(span).div_ceil(most).max(1u32).times(span));
    let count = job.bind(len.div_ceil(&length).max(1u32));
    let layout = Partials::new(job, count.clone(), group);
    let totals = operand_types(job).into_iter().map(|scalar| job.temporary(scalar, layout.slots.clone())).collect();
    let verdicts = (job.spec.stage().sink == Sink::Filter).then(|| job.temporary(ScalarType::Bool, len));
    let parts = Parts { length, totals, verdicts };

    job.dispatch("parts", group, &count, |emitter, part| {
        let prefix = Prefix::new(emitter);
        let ([totals, verdicts], carry) = (parts.open(emitter, &prefix, true), prefix.scanner.operator.carry(emitter));
        prefix.scanner.walk(
            emitter,
            parts.bounds(&prefix, part),
            &carry,
            &mut |emitter, positions| prefix.elements(emitter, positions),
            &mut |emitter, batch, _| batch.write(emitter, &verdicts, &batch.values),
        );
        store_total(&prefix, &totals, part, carry.get(emitter));
    });
    layout.for_each_level(job, |level| {
        job.dispatch("nodes", group, &level.nodes, |emitter, number| {
            let prefix = Prefix::new(emitter);
            let [totals, _] = parts.open(emitter, &prefix, true);
            let node = level.node(number);
            let carry = prefix.scanner.carry_of(emitter, &totals, node.children, |child| node.first_child + child);
            store_total(&prefix, &totals, node.slot, carry.get(emitter));
        });
    });
    job.dispatch("", group, &count, |emitter, part| {
        let (builder, prefix) = (emitter.builder, Prefix::new(emitter));
        let [totals, verdicts] = parts.open(emitter, &prefix, false);
        let tree = layout.open(builder);
        let before = |number| tree.slot_before(part, number);
        let carry = prefix.scanner.carry_of(emitter, &totals, tree.count_before(part), before);
        let mut elements = |emitter: &mut _, positions: &_| {
            let mut values = prefix.elements(emitter, positions);
            verdicts.iter().for_each(|region| values[0] = emitter.read(region, positions, None).to(builder.index_ty()));
            values
        };
        prefix.scanner.walk(
            emitter,
            parts.bounds(&prefix, part),
            &carry,
            &mut elements,
            &mut |emitter, batch, before| prefix.drain(emitter, batch, before),
        );
        let total = carry.get(emitter);
        prefix.report(emitter, (part + 1).equals(builder.size("parts", &count)), &total);
    });
}
