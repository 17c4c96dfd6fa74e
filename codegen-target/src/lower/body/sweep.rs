//! Walks a range under a table's inner factors.

use super::fold::Cascade;
use super::{Axis, Copies, Emitter};
use crate::form::NARROW_LIMIT;
use crate::schedule::Factors;
use crate::tree::X;

/// Emits one step: gets the indices of its copies, how many successive vectors they are, and which lanes are in range.
pub(crate) type Step<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, Copies<'k>, u32, Option<Copies<'k>>);

#[derive(Clone, Copy)]
pub(super) struct Sweep<'k> {
    pub start: X<'k>,
    pub end: X<'k>,
    /// The range that it is a share of, whose ends are the edges.
    pub edges: [X<'k>; 2],
    pub factors: Factors,
    /// Whether the steps must come in order, each with adjacent elements.
    pub is_ordered: bool,
    /// Whether its length is known to be a multiple of the vector.
    pub is_whole_vectors: bool,
}

impl<'k> Sweep<'k> {
    /// The length of the range, in an unsigned type so that it cannot overflow.
    fn count(&self) -> X<'k> {
        let unsigned = self.start.scalar().unsigned();
        self.end.max(self.start).to(unsigned) - self.start.to(unsigned)
    }

    /// Share number `which` of `shares`, which starts at a multiple of `granule`.
    pub fn share(self, which: X<'k>, shares: X<'k>, granule: u32) -> Self {
        if shares.as_integer() == Some(1) {
            return self;
        }
        let granules = (self.end - self.start).max(0).div_ceil(shares * granule);
        let start = self.start + (which * granules).opaque() * granule;
        Self { start, end: self.end.min(start + granules * granule), ..self }
    }
}

impl<'k> Emitter<'k> {
    pub(super) fn sweep(&mut self, sweep: Sweep<'k>, cascade: Option<&Cascade<'k>>, step: Step<'_, 'k>) {
        if self.job.machine.is_cpu {
            self.sweep_vectors(sweep, cascade, step)
        } else if sweep.factors.serial == 1 && !self.job.table.split && sweep.start.ty().index {
            self.sweep_once(sweep, step)
        } else {
            self.sweep_lanes(sweep, cascade, step)
        }
    }

    /// Emits a step with a copy of the outer tile for each of `indices`.
    fn step(&mut self, indices: &[X<'k>], width: u32, in_range: Option<X<'k>>, step: Step<'_, 'k>) {
        let outer = self.copies;
        let copies = indices.iter().flat_map(|&index| std::iter::repeat_n(index, outer)).collect();
        let mask = in_range.map(Copies::from);
        self.shaped(outer * indices.len(), width.max(self.width), |emitter| {
            emitter.masked(mask.clone().or(emitter.mask.clone()), |emitter| {
                step(emitter, copies, indices.len() as u32, mask)
            })
        });
    }

    /// Whole tiles through the interior, and masked vectors for what is left on either side.
    fn sweep_vectors(&mut self, sweep: Sweep<'k>, cascade: Option<&Cascade<'k>>, step: Step<'_, 'k>) {
        let (k, Sweep { start, end, factors: Factors { vector, unroll, .. }, .. }) = (self.k, sweep);
        if !start.ty().index {
            return self.counted(start, end, cascade, &mut |emitter, at| emitter.step(&[at], 1, None, step));
        }
        let (first, tile, end) = (k.symbol("first", start.ty()), vector * unroll, end.max(start));
        // Each loop over a range of unforeseeable length costs a mispredicted branch, so a short one gets only one.
        if unroll == 1 && vector > 1 && self.job.structure.diverges {
            return self.sweep_ragged(sweep, cascade, step);
        }
        let axis = Axis { atom: first, scale: 1, start: sweep.edges[0], end: sweep.edges[1], is_tiled: tile > 1 };
        let indices: Vec<X<'k>> = (0..unroll).map(|at| first + at * vector + k.iota(vector)).collect();
        let failures = k.failures();
        let (body, conditions) = self.interior(vec![axis], |emitter| emitter.step(&indices, vector, None, step));
        let can_fail = k.failures() > failures;

        let [from, to] = conditions.narrow(first, tile, [start, end]);
        let whole = Sweep { start: from, end: conditions.hold_apart_from(k, &[first]).select(to, from), ..sweep };
        let done = (from.to(whole.count().ty()) + whole.count() / tile * tile).to(start.ty());
        let mut body = Some(body);
        let mut place = |_: &mut Self, at: X<'k>| {
            k.place(&[(first, at)], body.take().expect("a loop's body is emitted once"));
            k.note_failure(can_fail);
        };
        let mut middle = |emitter: &mut Self| match tile {
            1 => emitter.counted(from, done, cascade, &mut place),
            _ => emitter.counted(k.index(0), (whole.count() / tile).to(start.ty()), cascade, &mut |e, at| {
                place(e, from + at * tile)
            }),
        };

        let mut rest = |emitter: &mut Self, start, end, cascade| {
            emitter.sweep_masked(Sweep { start, end, ..sweep }, cascade, step)
        };
        if sweep.is_ordered && !conditions.is_empty() {
            return k.for_unrolled(k.index(0), k.index(2), Some(1), |side| {
                let is_left = side.equals(0);
                rest(self, is_left.select(start, done), is_left.select(from, end), cascade);
                k.when(is_left, || middle(self));
            });
        }
        middle(self);
        if !conditions.is_empty() {
            k.when(!(from.equals(start) & done.equals(end)), || {
                k.for_unrolled(k.index(0), k.index(2), Some(1), |side| {
                    let is_left = side.equals(0);
                    rest(self, is_left.select(start, done), is_left.select(from, end), cascade);
                })
            });
        } else if tile > 1 && (end - start).as_integer().is_none_or(|count| count % i64::from(tile) != 0) {
            rest(self, done, end, None);
        }
    }

    /// One loop of masked vectors. If the range is short and its last vector is in the interior too, they load whole.
    fn sweep_ragged(&mut self, sweep: Sweep<'k>, cascade: Option<&Cascade<'k>>, step: Step<'_, 'k>) {
        let (k, Sweep { start, end, .. }, vector) = (self.k, sweep, sweep.factors.vector);
        let (first, failures) = (k.symbol("first", start.ty()), k.failures());
        let axis = Axis { atom: first, scale: 1, start: sweep.edges[0], end: sweep.edges[1], is_tiled: false };
        let (body, conditions) = self.interior(vec![axis], |emitter| {
            emitter.step(&[first + k.iota(vector)], vector, Some(k.iota(vector).lt((end - first).opaque())), step)
        });
        let can_fail = k.failures() > failures;
        let [least, most] = conditions.narrow(first, vector, [k.index(-NARROW_LIMIT), k.index(NARROW_LIMIT)]);
        let is_short = sweep.count().le(cascade.map_or(1 << 16, |cascade| cascade.block) * vector);
        let is_inside = start.ge(least) & end.le(most - (vector - 1)) & conditions.hold_apart_from(k, &[first]);
        let mut body = Some(body);
        let (whole, ()) = k.fragment(|| {
            self.counted(k.index(0), ((sweep.count() + (vector - 1)) / vector).to(start.ty()), None, &mut |_, at| {
                k.place(&[(first, start + at * vector)], body.take().expect("a loop's body is emitted once"));
                k.note_failure(can_fail);
            })
        });
        k.branch(is_short & is_inside, whole, Some(k.fragment(|| self.sweep_masked(sweep, cascade, step)).0));
    }

    fn sweep_masked(&mut self, sweep: Sweep<'k>, cascade: Option<&Cascade<'k>>, step: Step<'_, 'k>) {
        let (k, Sweep { start, end, .. }, vector, count) = (self.k, sweep, sweep.factors.vector, sweep.count());
        let vectors = count / vector + (count % vector).min(1);
        self.counted(k.index(0), vectors.to(start.ty()), cascade, &mut |emitter, at| {
            let first = (start + at * vector).opaque();
            let left = (end.to(count.ty()) - first.to(count.ty())).min(vector).to(start.ty());
            emitter.step(&[first + k.iota(vector)], vector, (vector > 1).then(|| k.iota(vector).lt(left)), step);
        });
    }

    /// One step with no loop around it, so that later operations over the range find its values in registers.
    /// Copies past the end repeat the last element.
    fn sweep_once(&mut self, sweep: Sweep<'k>, step: Step<'_, 'k>) {
        let (Factors { vector, unroll, lanes, .. }, count, outer) =
            (sweep.factors, sweep.end - sweep.start, self.copies);
        let (mut indices, mut in_range) = (Vec::new(), Vec::new());
        for at in 0..unroll {
            let first =
                if sweep.is_ordered { self.team.lane * unroll + at } else { self.team.lane + at * lanes } * vector;
            indices.extend(self.clamped(first, vector, count).into_iter().map(|index| sweep.start + index));
            in_range.extend((0..vector).map(|at| (first + if sweep.is_whole_vectors { 0 } else { at }).lt(count)));
        }
        let spread = |values: &[X<'k>]| {
            values.iter().flat_map(|&value| std::iter::repeat_n(value, outer)).collect::<Copies<'k>>()
        };
        self.shaped(outer * indices.len(), 1, |emitter| {
            emitter.team.in_range = Some(spread(&in_range));
            step(emitter, spread(&indices), indices.len() as u32, emitter.team.in_range.clone());
            emitter.team.in_range = None;
        });
    }

    /// Whole tiles of all lanes, then single vectors, then single elements.
    fn sweep_lanes(&mut self, mut sweep: Sweep<'k>, cascade: Option<&Cascade<'k>>, step: Step<'_, 'k>) {
        let (k, Factors { vector, unroll, mut lanes, .. }, mut lane) = (self.k, sweep.factors, self.team.lane);
        if sweep.is_ordered {
            sweep = sweep.share(lane, k.index(lanes), vector * unroll);
            (lanes, lane) = (1, k.index(0));
        }
        let (start, count) = (sweep.start, sweep.count());
        let (ty, lane_count) = (start.ty(), lane.to(count.ty()));
        let mut run =
            |emitter: &mut Self, steps: X<'k>, from: X<'k>, vector: u32, unroll: u32, cascade: Option<&Cascade<'k>>| {
                if lanes * vector * unroll == 1 {
                    return emitter
                        .counted(from, sweep.end, cascade, &mut |emitter, at| emitter.step(&[at], 1, None, step));
                }
                emitter.counted(k.number(ty, 0), steps.to(ty), cascade, &mut |emitter, at| {
                    let first = from + lane.to(ty) * vector + at * (lanes * vector * unroll);
                    let indices = (0..unroll).flat_map(|u| (0..vector).map(move |v| first + (u * lanes * vector + v)));
                    emitter.step(&indices.collect::<Vec<_>>(), 1, None, step);
                });
            };
        let share =
            |items: X<'k>| if lanes == 1 { items } else { items / lanes + lane_count.lt(items % lanes).to(count.ty()) };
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
