//! The parallel operations inside a body: unrolled, in a plain loop, or under the table's inner factors.

use super::fold::Members;
use super::sweep::Sweep;
use super::{Array, Emitter, Operator, Region, Scanner, Unrolled, Write};
use crate::analysis::Inner;
use crate::ir::{Combiner, Parallel, Sink, Stmt};
use crate::kernel::{Builder, Reg};
use crate::lower::partials::Tree;
use crate::schedule::Factors;

/// What an earlier kernel left of a reduction whose range is split over the grid.
#[derive(Clone)]
pub(crate) struct Parts<'k> {
    /// One for each member.
    pub regions: Vec<Region<'k>>,
    pub tree: Tree<'k>,
}

/// A work-item's place among those that share the inner operations.
#[derive(Clone)]
pub(crate) struct Team<'k> {
    pub lane: Reg<'k>,
    /// Which of how many parts of the inner ranges it has.
    pub part: Reg<'k>,
    pub parts: Reg<'k>,
    /// Whether it is inside an element that it has to itself.
    is_apart: bool,
    /// The first of the split reductions, whose parts are there to be combined.
    pub finished: Vec<Parts<'k>>,
    /// For each axis, where the group's tile starts and where each copy lies in it. Staging needs them.
    pub tile: Vec<(Reg<'k>, Unrolled<'k>)>,
    /// The copies that are elements of the inner range, where others repeat one and must not store it again.
    pub in_range: Option<Unrolled<'k>>,
}

impl<'k> Team<'k> {
    pub(super) fn alone(builder: &'k Builder) -> Self {
        Self {
            lane: builder.index(0),
            part: builder.index(0),
            parts: builder.index(1),
            is_apart: false,
            finished: Vec::new(),
            tile: Vec::new(),
            in_range: None,
        }
    }
}

/// Emits one element, and gives its values if they are to be combined.
pub(super) type Element<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>) -> Members<'k>;

/// The nest of loops over one operation's ranges.
#[derive(Clone, Copy)]
struct Nest<'k> {
    stmt: &'k Stmt,
    parallel: &'k Parallel,
    combiner: Option<&'k Combiner>,
    mapped: Option<&'k Inner<'k>>,
}

impl<'k> Emitter<'k> {
    pub(super) fn parallel(&mut self, stmt: &'k Stmt, parallel: &'k Parallel) {
        let mapped = self.job.mapped(stmt);
        let nest = Nest { stmt, parallel, combiner: parallel.sink.combiner(), mapped };
        match &parallel.sink {
            Sink::Scan(combiner) if mapped.is_none() => self.scan(nest, combiner),
            Sink::Scan(combiner) if !self.job.table.split || self.finished(nest).is_some() => {
                self.shared_scan(nest, combiner)
            }
            // Of a split scan, the first kernel wants only each part's total.
            Sink::Reduce(combiner) | Sink::Scan(combiner) => {
                let totals = self.reduce(nest, combiner);
                self.bind_all(&stmt.results, totals);
            }
            Sink::Map => self.map(nest),
            _ => unreachable!("the checker allows no other operation in a body"),
        }
    }

    /// What an earlier kernel left of the operation.
    fn finished(&self, nest: Nest<'k>) -> Option<Parts<'k>> {
        let position = self.job.split_reductions().position(|inner| std::ptr::eq(inner.stmt, nest.stmt));
        self.team.finished.get(position?).cloned()
    }

    /// Combines the parts before number `end`. The whole team must call it.
    pub fn combine_parts(&mut self, combiner: &'k Combiner, parts: &Parts<'k>, end: Reg<'k>) -> Members<'k> {
        let count = parts.tree.count_before(end);
        let factors = Factors {
            vector: if self.job.machine.is_cpu { self.job.table.inner.vector } else { 1 },
            serial: 0,
            ..self.job.table.inner
        };
        let sweep = Sweep {
            start: self.builder.index(0),
            end: count,
            edges: [self.builder.index(0), count],
            factors,
            is_ordered: !combiner.commutative,
            is_whole_vectors: false,
        };
        let own = self.fold_sweep(sweep, Some(combiner), &mut |emitter, numbers| {
            let slots = numbers.map(|number| parts.tree.slot_before(end, number));
            parts.regions.iter().map(|region| emitter.read(region, &region.address(&slots), None)).collect()
        });
        self.combine_team(combiner, own)
    }

    fn reduce(&mut self, nest: Nest<'k>, combiner: &'k Combiner) -> Members<'k> {
        let body = &nest.parallel.body;
        if let Some(parts) = self.finished(nest) {
            return self.combine_parts(combiner, &parts, parts.tree.parts);
        }
        let own = self.nest(nest, 0, &mut |emitter| {
            emitter.block(body, &[]);
            emitter.as_operand(combiner, emitter.get_all(&body.results))
        });
        if nest.mapped.is_some() { self.combine_team(combiner, own) } else { own }
    }

    /// The results' memory. Work-items that all compute the same leave the writing to the first.
    fn results_of(&mut self, nest: Nest<'k>) -> Vec<Region<'k>> {
        let leads = Unrolled::from(self.team.lane.equals(0) & self.team.part.equals(0));
        let region = |&result| {
            let array: Array<'k> = self.destination(result);
            let region = array.region.clone().expect("a destination has memory");
            self.arrays.insert(result, array);
            let is_shared = nest.mapped.is_some() || self.team.is_apart || region.is_private;
            region.guarded((!is_shared).then_some(&leads))
        };
        nest.stmt.results.iter().map(region).collect()
    }

    /// The number of the element that the operation's indices name.
    fn position(&self, parallel: &Parallel) -> Unrolled<'k> {
        let index = self.builder.index_ty();
        parallel.body.params.iter().zip(&parallel.ranges).fold(self.builder.index(0).into(), |outer, (&own, range)| {
            let size = self.get(range.end).at(0).to(index);
            outer.zip(&self.get(own), |outer, own| outer * size + own.to(index))
        })
    }

    fn map(&mut self, nest: Nest<'k>) {
        let (regions, body) = (self.results_of(nest), &nest.parallel.body);
        let is_unrolled = nest.mapped.is_none() && self.source.facts.unrolled(nest.stmt) == nest.parallel.ranges.len();
        let (mut pending, was_apart) = (Vec::<Write<'k>>::new(), self.team.is_apart);
        self.team.is_apart |= nest.mapped.is_some();
        self.nest(nest, 0, &mut |emitter| {
            let position = emitter.position(nest.parallel);
            let place = |(region, &value): (&Region<'k>, _)| {
                region
                    .from(&position.map(|at| at * emitter.len_of(value)))
                    .guarded(emitter.team.in_range.as_ref().filter(|_| nest.mapped.is_some()))
            };
            let places: Vec<Region<'k>> = regions.iter().zip(&body.results).map(place).collect();
            body.results.iter().zip(&places).for_each(|(&value, place)| emitter.aim(value, place));
            emitter.block(body, &[]);
            pending
                .extend(body.results.iter().zip(&places).filter_map(|(&value, place)| emitter.deliver(value, place)));
            if !is_unrolled {
                emitter.write(std::mem::take(&mut pending));
            }
            Vec::new()
        });
        self.team.is_apart = was_apart;
        self.write(pending);
    }

    fn scan(&mut self, nest: Nest<'k>, combiner: &'k Combiner) {
        let (regions, Parallel { ranges, body, .. }) = (self.results_of(nest), nest.parallel);
        let accumulator = self.accumulator(combiner);
        let cascade = self.cascade(&accumulator);
        self.iterate(ranges[0], body.params[0], cascade.as_ref(), &mut |emitter, _| {
            emitter.block(body, &[]);
            emitter.accumulate(&accumulator, vec![emitter.as_operand(combiner, emitter.get_all(&body.results))], None);
            let (prefix, position) = (emitter.total(&accumulator, cascade.as_ref()), emitter.position(nest.parallel));
            emitter.write(
                regions
                    .iter()
                    .zip(prefix)
                    .map(|(region, value)| Write { region: region.from(&position), value })
                    .collect(),
            );
        });
    }

    /// A scan under the table's inner factors.
    fn shared_scan(&mut self, nest: Nest<'k>, combiner: &'k Combiner) {
        let (regions, body, table) = (self.results_of(nest), &nest.parallel.body, self.job.table);
        let (operator, stride) = (Operator::Of(combiner), if table.axes_first { table.axis_lanes() } else { 1 });
        let carry = operator.carry(self);
        if let Some(parts) = self.finished(nest) {
            let before = self.combine_parts(combiner, &parts, self.team.part);
            carry.add(self, &before);
        }
        let share = self.sweep_of(nest, 0).share(self.team.part, self.team.parts, table.inner.span());
        let bounds = [share.start, share.end].map(|bound| bound.to(self.builder.index_ty()));
        Scanner {
            operator,
            factors: table.inner,
            lane: self.team.lane,
            stride,
            len: share.edges[1].to(self.builder.index_ty()),
        }
        .walk(
            self,
            bounds,
            &carry,
            &mut |emitter, indices| {
                emitter.bind(body.params[0], indices.clone());
                emitter.block(body, &[]);
                emitter.as_operand(combiner, emitter.get_all(&body.results))
            },
            &mut |emitter, batch, before| {
                let prefixes = operator.combine(emitter, before, &batch.prefixes);
                batch.write(emitter, &regions, &prefixes);
            },
        );
    }

    /// Runs the ranges from `level` on, and gives the combination of their elements.
    fn nest(&mut self, nest: Nest<'k>, level: usize, element: Element<'_, 'k>) -> Members<'k> {
        let Some(&range) = nest.parallel.ranges.get(level) else { return element(self) };
        let index = nest.parallel.body.params[level];
        let mapped = nest.mapped.filter(|inner| level <= inner.range);
        if let Some(inner) = mapped.filter(|inner| level == inner.range || !self.job.machine.is_cpu) {
            return self.mapped_ranges(nest, inner, level, element);
        }
        if mapped.is_none() && level + self.source.facts.unrolled(nest.stmt) >= nest.parallel.ranges.len() {
            let range = self.constant_range(range);
            let unrolled = |at: i64| {
                self.bind(index, self.builder.constant(at).into());
                self.nest(nest, level + 1, element)
            };
            let values: Vec<Members<'k>> = range.map(unrolled).collect();
            return nest.combiner.map_or_else(Vec::new, |combiner| self.combine_unrolled(combiner, values));
        }
        let accumulator = nest.combiner.map(|combiner| self.accumulator(combiner));
        let cascade = accumulator.as_ref().and_then(|accumulator| self.cascade(accumulator));
        let mut turn = |emitter: &mut Self, mask: Option<&Unrolled<'k>>| {
            let values = emitter.nest(nest, level + 1, element);
            accumulator.as_ref().inspect(|accumulator| emitter.accumulate(accumulator, vec![values], mask));
        };
        if mapped.is_some() && level == 0 && self.job.table.split {
            let sweep = self.sweep_of(nest, 0).share(self.team.part, self.team.parts, 1);
            self.counted(sweep.start, sweep.end, cascade.as_ref(), &mut |emitter, at| {
                emitter.bind(index, at.into());
                turn(emitter, None)
            });
        } else {
            self.iterate(range, index, cascade.as_ref(), &mut turn);
        }
        accumulator.map_or_else(Vec::new, |accumulator| self.total(&accumulator, cascade.as_ref()))
    }

    fn sweep_of(&self, nest: Nest<'k>, level: usize) -> Sweep<'k> {
        let [start, end] =
            self.bounds(nest.parallel.ranges[level], nest.parallel.body.params[level]).map(|bound| bound.at(0));
        let is_ordered = nest.combiner.is_some_and(|combiner| !combiner.commutative);
        Sweep { start, end, edges: [start, end], factors: self.job.table.inner, is_ordered, is_whole_vectors: false }
    }

    /// Sweeps the ranges from `level` to the mapped one, as one range.
    fn mapped_ranges(
        &mut self,
        nest: Nest<'k>,
        inner: &Inner<'k>,
        level: usize,
        element: Element<'_, 'k>,
    ) -> Members<'k> {
        let (builder, indices) = (self.builder, &nest.parallel.body.params[level..=inner.range]);
        let ranges: Vec<Sweep<'k>> = (level..=inner.range).map(|level| self.sweep_of(nest, level)).collect();
        let count = |range: &Sweep<'k>| (range.end - range.start).max(0);
        let mut sweep = match ranges[..] {
            [only] => only,
            _ => Sweep {
                start: builder.index(0),
                end: ranges.iter().fold(builder.index(1), |all, range| all * count(range)),
                ..ranges[0]
            },
        };
        if !self.job.machine.is_cpu && self.source.index_ranges.is_small(indices[0]) {
            sweep.is_whole_vectors = self.is_multiple(&(sweep.end - sweep.start).poly(), sweep.factors.vector);
        }
        let whole = sweep;
        if level == 0 {
            sweep = sweep.share(self.team.part, self.team.parts, sweep.factors.span().max(self.job.table.stage));
        } else if self.job.table.split {
            sweep.factors.serial = 0;
        }
        let mut step = |emitter: &mut Self, mut at: Unrolled<'k>| {
            for (&index, range) in indices.iter().zip(&ranges).skip(1).rev() {
                emitter.bind(index, at.map(|at| range.start + at.div_rem(count(range)).1));
                at = at.map(|at| at.div_rem(count(range)).0);
            }
            emitter.bind(indices[0], if ranges.len() > 1 { at.map(|at| at + ranges[0].start) } else { at });
            emitter.nest(nest, inner.range + 1, element)
        };
        match nest.combiner.filter(|_| self.job.table.stage > 0) {
            Some(combiner) => self.fold_staged(inner, combiner, whole, sweep, &mut step),
            None => self.fold_sweep(sweep, nest.combiner, &mut step),
        }
    }

    /// Combines the elements of a sweep that this work-item has.
    pub(super) fn fold_sweep(
        &mut self,
        sweep: Sweep<'k>,
        combiner: Option<&'k Combiner>,
        element: &mut dyn FnMut(&mut Self, Unrolled<'k>) -> Members<'k>,
    ) -> Members<'k> {
        let Some(combiner) = combiner else {
            self.sweep(sweep, None, &mut |emitter, indices, _, _| drop(element(emitter, indices)));
            return Vec::new();
        };
        let (outer, outer_width) = (self.instances, self.width);
        let vector = if self.job.machine.is_cpu && sweep.start.ty().index { sweep.factors.vector } else { 1 };
        // Lanes may keep totals of their own only if the operands may be swapped.
        let lanes_apart = vector > 1 && combiner.commutative;
        let width = if lanes_apart { vector } else { outer_width };
        let accumulator = self.shaped(outer, width, |emitter| emitter.accumulator(combiner));
        let cascade = self.cascade(&accumulator).filter(|cascade| !(1..=cascade.block).contains(&sweep.factors.serial));
        self.sweep(sweep, cascade.as_ref(), &mut |emitter, indices, count, in_range| {
            let mut values = element(emitter, indices);
            if let Some(in_range) = in_range {
                values = values
                    .iter()
                    .zip(emitter.neutral(combiner))
                    .map(|(value, neutral)| in_range.select(value, &neutral))
                    .collect();
            }
            let one = |at: usize| values.iter().map(|value| value.slice(at * outer, outer)).collect();
            let mut steps: Vec<Members<'k>> = (0..count as usize).map(one).collect();
            emitter.masked(None, |emitter| {
                if vector > 1 && !lanes_apart {
                    steps =
                        vec![emitter.shaped(outer, vector, |emitter| emitter.combine_lanes(combiner, steps.clone()))];
                }
                emitter.shaped(outer, width, |emitter| emitter.accumulate(&accumulator, steps, None));
            });
        });
        self.shaped(outer, width, |emitter| {
            let total = emitter.total(&accumulator, cascade.as_ref());
            if lanes_apart { emitter.combine_lanes(combiner, vec![total]) } else { total }
        })
    }
}
