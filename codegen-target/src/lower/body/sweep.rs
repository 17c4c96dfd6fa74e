//! Walks a range under a table's inner factors.

use super::fold::BlockedSum;
use super::{Axis, Emitter, Unrolled};
use crate::analysis::INDEX32_LIMIT;
use crate::kernel::Reg;
use crate::schedule::Factors;

/// Emits one step: gets the indices of its copies, how many successive vectors they are, and which lanes are in range.
pub(crate) type Step<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, Unrolled<'k>, u32, Option<Unrolled<'k>>);

#[derive(Clone, Copy)]
pub(super) struct Sweep<'k> {
    pub start: Reg<'k>,
    pub end: Reg<'k>,
    /// The range that it is a share of, whose ends are the edges.
    pub edges: [Reg<'k>; 2],
    pub factors: Factors,
    /// Whether the steps must come in order, each with adjacent elements.
    pub is_ordered: bool,
    /// Whether its length is known to be a multiple of the vector.
    pub is_whole_vectors: bool,
}

impl<'k> Sweep<'k> {
    /// The length of the range, in an unsigned type so that it cannot overflow.
    fn count(&self) -> Reg<'k> {
        let unsigned = self.start.scalar().unsigned();
        self.end.max(self.start).to(unsigned) - self.start.to(unsigned)
    }

    /// Share number `which` of `shares`, which starts at a multiple of `granule`.
    pub fn share(self, which: Reg<'k>, shares: Reg<'k>, granule: u32) -> Self {
        if shares.as_integer() == Some(1) {
            return self;
        }
        let granules = (self.end - self.start).max(0).div_ceil(shares * granule);
        let start = self.start + (which * granules).opaque() * granule;
        Self { start, end: self.end.min(start + granules * granule), ..self }
    }
}

impl<'k> Emitter<'k> {
    pub(super) fn sweep(&mut self, sweep: Sweep<'k>, cascade: Option<&BlockedSum<'k>>, step: Step<'_, 'k>) {
        if self.job.machine.is_cpu {
            self.sweep_vectors(sweep, cascade, step)
        } else if sweep.factors.serial == 1 && !self.job.table.split && sweep.start.ty().index {
            self.sweep_once(sweep, step)
        } else {
            self.sweep_lanes(sweep, cascade, step)
        }
    }

    /// Emits a step with a copy of the outer tile for each of `indices`.
    fn step(&mut self, indices: &[Reg<'k>], width: u32, in_range: Option<Reg<'k>>, step: Step<'_, 'k>) {
        let outer = self.instances;
        let copies = indices.iter().flat_map(|&index| std::iter::repeat_n(index, outer)).collect();
        let mask = in_range.map(Unrolled::from);
        self.shaped(outer * indices.len(), width.max(self.width), |emitter| {
            emitter.masked(mask.clone().or(emitter.mask.clone()), |emitter| {
                step(emitter, copies, indices.len() as u32, mask)
            })
        });
    }

    /// Whole tiles through the interior, and masked vectors for what is left on either side.
    fn sweep_vectors(&mut self, sweep: Sweep<'k>, cascade: Option<&BlockedSum<'k>>, step: Step<'_, 'k>) {
        let (builder, Sweep { start, end, factors: Factors { vector, unroll, .. }, .. }) = (self.builder, sweep);
        if !start.ty().index {
            return self.counted(start, end, cascade, &mut |emitter, at| emitter.step(&[at], 1, None, step));
        }
        let (first, tile, end) = (builder.symbol("first", start.ty()), vector * unroll, end.max(start));
        // Each loop over a range of unforeseeable length costs a mispredicted branch, so a short one gets only one.
        if unroll == 1 && vector > 1 && self.job.structure.diverges {
            return self.sweep_ragged(sweep, cascade, step);
        }
        let axis = Axis { atom: first, scale: 1, start: sweep.edges[0], end: sweep.edges[1], is_tiled: tile > 1 };
        let indices: Vec<Reg<'k>> = (0..unroll).map(|at| first + at * vector + builder.iota(vector)).collect();
        let failures = builder.failures();
        let (body, conditions) = self.interior(vec![axis], |emitter| emitter.step(&indices, vector, None, step));
        let can_fail = builder.failures() > failures;

        let [from, to] = conditions.narrow(first, tile, [start, end]);
        let whole = Sweep { start: from, end: conditions.hold_apart_from(builder, &[first]).select(to, from), ..sweep };
        let done = (from.to(whole.count().ty()) + whole.count() / tile * tile).to(start.ty());
        let mut body = Some(body);
        let mut place = |_: &mut Self, at: Reg<'k>| {
            builder.place(&[(first, at)], body.take().expect("a loop's body is emitted once"));
            builder.note_failure(can_fail);
        };
        let mut middle = |emitter: &mut Self| match tile {
            1 => emitter.counted(from, done, cascade, &mut place),
            _ => emitter.counted(builder.index(0), (whole.count() / tile).to(start.ty()), cascade, &mut |e, at| {
                place(e, from + at * tile)
            }),
        };

        let mut rest = |emitter: &mut Self, start, end, cascade| {
            emitter.sweep_masked(Sweep { start, end, ..sweep }, cascade, step)
        };
        if sweep.is_ordered && !conditions.is_empty() {
            return builder.for_unrolled(builder.index(0), builder.index(2), Some(1), |side| {
                let is_left = side.equals(0);
                rest(self, is_left.select(start, done), is_left.select(from, end), cascade);
                builder.when(is_left, || middle(self));
            });
        }
        middle(self);
        if !conditions.is_empty() {
            builder.when(!(from.equals(start) & done.equals(end)), || {
                builder.for_unrolled(builder.index(0), builder.index(2), Some(1), |side| {
                    let is_left = side.equals(0);
                    rest(self, is_left.select(start, done), is_left.select(from, end), cascade);
                })
            });
        } else if tile > 1 && (end - start).as_integer().is_none_or(|count| count % i64::from(tile) != 0) {
            rest(self, done, end, None);
        }
    }

    /// One loop of masked vectors. If the range is short and its last vector is in the interior too, they load whole.
    fn sweep_ragged(&mut self, sweep: Sweep<'k>, cascade: Option<&BlockedSum<'k>>, step: Step<'_, 'k>) {
        let (builder, Sweep { start, end, .. }, vector) = (self.builder, sweep, sweep.factors.vector);
        let (first, failures) = (builder.symbol("first", start.ty()), builder.failures());
        let axis = Axis { atom: first, scale: 1, start: sweep.edges[0], end: sweep.edges[1], is_tiled: false };
        let (body, conditions) = self.interior(vec![axis], |emitter| {
            emitter.step(
                &[first + builder.iota(vector)],
                vector,
                Some(builder.iota(vector).lt((end - first).opaque())),
                step,
            )
        });
        let can_fail = builder.failures() > failures;
        let [least, most] =
            conditions.narrow(first, vector, [builder.index(-INDEX32_LIMIT), builder.index(INDEX32_LIMIT)]);
        let is_short = sweep.count().le(cascade.map_or(1 << 16, |cascade| cascade.block) * vector);
        let is_inside = start.ge(least) & end.le(most - (vector - 1)) & conditions.hold_apart_from(builder, &[first]);
        let mut body = Some(body);
        let (whole, ()) = builder.fragment(|| {
            self.counted(
                builder.index(0),
                ((sweep.count() + (vector - 1)) / vector).to(start.ty()),
                None,
                &mut |_, at| {
                    builder.place(&[(first, start + at * vector)], body.take().expect("a loop's body is emitted once"));
                    builder.note_failure(can_fail);
                },
            )
        });
        builder.branch(
            is_short & is_inside,
            whole,
            Some(builder.fragment(|| self.sweep_masked(sweep, cascade, step)).0),
        );
    }

    fn sweep_masked(&mut self, sweep: Sweep<'k>, cascade: Option<&BlockedSum<'k>>, step: Step<'_, 'k>) {
        let (builder, Sweep { start, end, .. }, vector, count) =
            (self.builder, sweep, sweep.factors.vector, sweep.count());
        let vectors = count / vector + (count % vector).min(1);
        self.counted(builder.index(0), vectors.to(start.ty()), cascade, &mut |emitter, at| {
            let first = (start + at * vector).opaque();
            let left = (end.to(count.ty()) - first.to(count.ty())).min(vector).to(start.ty());
            emitter.step(
                &[first + builder.iota(vector)],
                vector,
                (vector > 1).then(|| builder.iota(vector).lt(left)),
                step,
            );
        });
    }

    /// One step with no loop around it, so that later operations over the range find its values in registers.
    /// Unrolled past the end repeat the last element.
    fn sweep_once(&mut self, sweep: Sweep<'k>, step: Step<'_, 'k>) {
        let (Factors { vector, unroll, lanes, .. }, count, outer) =
            (sweep.factors, sweep.end - sweep.start, self.instances);
        let (mut indices, mut in_range) = (Vec::new(), Vec::new());
        for at in 0..unroll {
            let first =
                if sweep.is_ordered { self.team.lane * unroll + at } else { self.team.lane + at * lanes } * vector;
            indices.extend(self.clamped(first, vector, count).into_iter().map(|index| sweep.start + index));
            in_range.extend((0..vector).map(|at| (first + if sweep.is_whole_vectors { 0 } else { at }).lt(count)));
        }
        let spread = |values: &[Reg<'k>]| {
            values.iter().flat_map(|&value| std::iter::repeat_n(value, outer)).collect::<Unrolled<'k>>()
        };
        self.shaped(outer * indices.len(), 1, |emitter| {
            emitter.team.in_range = Some(spread(&in_range));
            step(emitter, spread(&indices), indices.len() as u32, emitter.team.in_range.clone());
            emitter.team.in_range = None;
        });
    }

    /// Whole tiles of all lanes, then single vectors, then single elements.
    fn sweep_lanes(&mut self, mut sweep: Sweep<'k>, cascade: Option<&BlockedSum<'k>>, step: Step<'_, 'k>) {
        let (builder, Factors { vector, unroll, mut lanes, .. }, mut lane) =
            (self.builder, sweep.factors, self.team.lane);
        if sweep.is_ordered {
            sweep = sweep.share(lane, builder.index(lanes), vector * unroll);
            (lanes, lane) = (1, builder.index(0));
        }
        let (start, count) = (sweep.start, sweep.count());
        let (ty, lane_count) = (start.ty(), lane.to(count.ty()));
        let mut run = |emitter: &mut Self,
                       steps: Reg<'k>,
                       from: Reg<'k>,
                       vector: u32,
                       unroll: u32,
                       cascade: Option<&BlockedSum<'k>>| {
            if lanes * vector * unroll == 1 {
                return emitter
                    .counted(from, sweep.end, cascade, &mut |emitter, at| emitter.step(&[at], 1, None, step));
            }
            emitter.counted(builder.number(ty, 0), steps.to(ty), cascade, &mut |emitter, at| {
                let first = from + lane.to(ty) * vector + at * (lanes * vector * unroll);
                let indices = (0..unroll).flat_map(|u| (0..vector).map(move |v| first + (u * lanes * vector + v)));
                emitter.step(&indices.collect::<Vec<_>>(), 1, None, step);
            });
        };
        let share = |items: Reg<'k>| {
            if lanes == 1 { items } else { items / lanes + lane_count.lt(items % lanes).to(count.ty()) }
        };
        let span = lanes * vector * unroll;
        if unroll > 1 {
            run(self, count / span, start, vector, unroll, cascade);
            run(self, share(count % span / vector), start + (count / span).to(ty) * span, vector, 1, None);
        } else {
            run(self, share(count / vector), start, vector, 1, cascade);
        }
        if vector > 1 && !sweep.is_whole_vectors {
            run(self, share(count % vector), start + (count / vector).to(ty) * vector, 1, 1, None);
        }
    }
}
