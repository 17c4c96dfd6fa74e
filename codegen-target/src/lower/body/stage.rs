//! Stages the loads that a tile reuses: in local memory for a group, or packed for a CPU's cache.

use super::fold::Members;
use super::sweep::Sweep;
use super::{Emitter, Region, Unrolled, UnrolledVar, Write};
use crate::analysis::{Inner, Reused};
use crate::ir::{Combiner, Value};
use crate::kernel::Reg;

/// The staged values of one load: a row of the tile's indices along one axis, for each step of the inner range.
#[derive(Clone)]
pub(crate) struct Panel<'k> {
    pub value: Value,
    axis: usize,
    region: Region<'k>,
    pitch: u32,
}

/// A work-item's share in filling a panel.
struct Fetch<'k> {
    reused: Reused,
    panel: Panel<'k>,
    /// The step and the place in the row of each vector that it moves.
    firsts: Vec<(Reg<'k>, Reg<'k>)>,
    vector: u32,
    held: UnrolledVar<'k>,
}

impl<'k> Emitter<'k> {
    /// Computes a simple value for other indices than the running ones.
    fn recompute(&mut self, value: Value, indices: &[(Value, Unrolled<'k>)]) -> Unrolled<'k> {
        let (outer, panels) = (self.scalars.clone(), std::mem::take(&mut self.panels));
        indices.iter().for_each(|(index, copies)| self.bind(*index, copies.clone()));
        self.compute(value);
        let result = self.get(value);
        (self.scalars, self.panels) = (outer, panels);
        result
    }

    fn compute(&mut self, value: Value) {
        if let Some(&stmt) = self.source.facts.definitions.get(&value) {
            stmt.op.for_each_operand(|operand| self.compute(operand));
            self.statement(stmt);
        }
    }

    fn read_panels(&mut self, step: &Unrolled<'k>) {
        for Panel { value, axis, region, pitch } in self.panels.clone() {
            let element = step.zip(&self.team.tile[axis].1, |step, place| step * pitch + place);
            let loaded = self.read(&region, &region.address(&element), None);
            self.bind(value, loaded);
        }
    }

    /// Unrolled what the tile at `indices` of the last axis loads over the whole inner range into contiguous memory.
    pub fn pack(&mut self, indices: &Unrolled<'k>) -> Vec<Panel<'k>> {
        let (builder, job) = (self.builder, self.job);
        let (axis, inner) =
            (job.spec.stage().axes.len() - 1, job.structure.mapped(false).next().expect("staging has a reduction"));
        let (factors, count) = (job.table.axes[axis], inner.count.as_ref().expect("the host knows a staged range"));
        let [start, end] = [inner.parallel.ranges[0].start, inner.parallel.ranges[0].end]
            .map(|bound| builder.size("bound", &job.facts.host[&bound]));
        let panel = |reused: &Reused| {
            let region = self.scratch(self.held_as(reused.value), &count.times(factors.tile()));
            Panel { value: reused.value, axis, region, pitch: factors.tile() }
        };
        let panels: Vec<Panel<'k>> =
            job.structure.reused.iter().filter(|reused| reused.axis == axis).map(panel).collect();
        self.shaped(factors.unroll as usize, factors.vector, |emitter| {
            builder.for_range(start, end, |at| {
                for Panel { value, region, pitch, .. } in &panels {
                    let value = emitter.recompute(
                        *value,
                        &[(job.spec.stage().axes[axis].0, indices.clone()), (inner.index(), at.into())],
                    );
                    let element = indices.map(|index| index - indices.at(0).lane(0) + (at - start) * *pitch);
                    emitter.write(vec![Write { region: region.from(&element), value }]);
                }
            })
        });
        panels
    }

    fn plan_fetch(&self, reused: Reused) -> Fetch<'k> {
        let (builder, table) = (self.builder, self.job.table);
        let (row, steps, element) = (table.axes[reused.axis].span(), table.stage, self.held_as(reused.value));
        let widest = (16 / element.scalar.bytes() as u32).min(4);
        let share = row * steps / table.group;
        let vector = if table.aligned { widest.min(share) } else { 1 };
        // The padding spreads a transposing store over the memory's banks.
        let pitch = row + if reused.is_along_inner { widest } else { 0 };
        let region =
            Region::whole(builder.local("panel", element, 2 * pitch * steps), builder.index(2 * pitch * steps));
        let first = |turn: u32| {
            let (slow, fast) = (builder.local_id() + turn * table.group)
                .div_rem(if reused.is_along_inner { steps } else { row } / vector);
            if reused.is_along_inner { (fast * vector, slow) } else { (slow, fast * vector) }
        };
        let (firsts, held) =
            ((0..share / vector).map(first).collect(), UnrolledVar::unset(builder, "fetched", element, share as usize));
        Fetch { reused, panel: Panel { value: reused.value, axis: reused.axis, region, pitch }, firsts, vector, held }
    }

    /// `count` indices from `first` on, with those past `end` moved back inside.
    pub fn clamped(&self, first: Reg<'k>, count: u32, end: Reg<'k>) -> Vec<Reg<'k>> {
        if count > 1 && self.is_multiple(&first.poly(), count) && self.is_multiple(&end.poly(), count) {
            let inside = (first / count).min(end / count - 1) * count;
            return (0..count).map(|at| inside + at).collect();
        }
        (0..count).map(|at| (first + at).min(end - 1)).collect()
    }

    /// Loads a work-item's share of the steps from `first` on into its registers.
    fn fetch(&mut self, fetch: &Fetch<'k>, inner: &Inner<'k>, first: Reg<'k>, end: Reg<'k>) {
        let Reused { value, axis, is_along_inner } = fetch.reused;
        let (index, extent) = &self.job.spec.stage().axes[axis];
        let (extent, origin) = (self.builder.size("extent", extent), self.team.tile[axis].0);
        let (mut steps, mut places) = (Vec::new(), Vec::new());
        for &(step, place) in &fetch.firsts {
            let counts = if is_along_inner { [fetch.vector, 1] } else { [1, fetch.vector] };
            steps.extend(self.clamped(first + step, counts[0], end).into_iter().cycle().take(fetch.vector as usize));
            places.extend(
                self.clamped(origin + place, counts[1], extent).into_iter().cycle().take(fetch.vector as usize),
            );
        }
        let copies = steps.len();
        let indices = [(inner.index(), steps.into_iter().collect()), (*index, places.into_iter().collect())];
        fetch.held.set(&self.shaped(copies, 1, |emitter| emitter.recompute(value, &indices)));
    }

    fn put(&mut self, fetch: &Fetch<'k>, panel: &Panel<'k>) {
        let apart = if fetch.reused.is_along_inner { panel.pitch } else { 1 };
        let elements = fetch
            .firsts
            .iter()
            .flat_map(|&(step, place)| (0..fetch.vector).map(move |at| step * panel.pitch + place + at * apart));
        self.write(vec![Write { region: panel.region.from(&elements.collect()), value: fetch.held.get() }]);
    }

    /// Combines `part` of the range `whole`, reading the reused loads from panels.
    pub(super) fn fold_staged(
        &mut self,
        inner: &Inner<'k>,
        combiner: &'k Combiner,
        whole: Sweep<'k>,
        part: Sweep<'k>,
        element: &mut dyn FnMut(&mut Self, Unrolled<'k>) -> Members<'k>,
    ) -> Members<'k> {
        let (builder, steps) = (self.builder, self.job.table.stage);
        if self.job.machine.is_cpu {
            return self.fold_sweep(part, Some(combiner), &mut |emitter, at| {
                emitter.read_panels(&at.map(|at| at - whole.start));
                element(emitter, at)
            });
        }
        let fetches: Vec<Fetch<'k>> = self.job.structure.reused.iter().map(|&reused| self.plan_fetch(reused)).collect();
        let accumulator = self.accumulator(combiner);
        let cascade = self.cascade(&accumulator).map(|cascade| cascade.every(steps));
        let fetch_all = |emitter: &mut Self, first: Reg<'k>| {
            builder.when(first.lt(part.end), || {
                fetches.iter().for_each(|fetch| emitter.fetch(fetch, inner, first, whole.end))
            })
        };
        fetch_all(self, part.start);
        if self.job.repeats_groups() {
            builder.barrier();
        }
        let rounds = (part.end - part.start).max(0).div_ceil(steps);
        self.counted(builder.index(0), rounds, cascade.as_ref(), &mut |emitter, round| {
            let (first, failures) = (part.start + round * steps, builder.failures());
            // Two panels take turns, so that one may be filled while slower work-items still read the other.
            let turn = |Fetch { panel, .. }: &Fetch<'k>| Panel {
                region: panel.region.from(&((round & 1) * (panel.pitch * steps)).into()),
                ..panel.clone()
            };
            emitter.panels = fetches.iter().map(turn).collect();
            fetches.iter().zip(emitter.panels.clone()).for_each(|(fetch, panel)| emitter.put(fetch, &panel));
            builder.barrier();
            // The next loads are under way while this round computes.
            fetch_all(emitter, first + steps);
            let mut run = |count: Reg<'k>, unroll: u32| {
                builder.for_unrolled(builder.index(0), count, Some(unroll), |step| {
                    emitter.read_panels(&step.into());
                    let values = element(emitter, (first + step).into());
                    emitter.accumulate(&accumulator, vec![values], None);
                })
            };
            let left = part.end - first;
            let (full, rest) =
                (builder.fragment(|| run(builder.index(steps), steps)).0, builder.fragment(|| run(left, 1)).0);
            builder.branch(left.ge(steps), full, Some(rest));
            // A work-item that fails must still reach the barriers.
            builder.forget_failures_since(failures);
        });
        self.panels.clear();
        self.total(&accumulator, cascade.as_ref())
    }
}
