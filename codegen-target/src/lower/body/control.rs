//! Branches and loops, as real control flow where all lanes agree and under masks where they may not.

use super::fold::BlockedSum;
use super::{Array, Emitter, Unrolled, UnrolledVar};
use crate::Prim;
use crate::ir::{Block, Op, Range, Stmt, Value};
use crate::kernel::Reg;

/// The place of one member of a loop's state, or of a branch's results.
#[derive(Clone)]
enum Slot<'k> {
    Scalar(UnrolledVar<'k>),
    Array(Array<'k>),
}

/// A loop that is being emitted.
#[derive(Clone)]
pub(super) struct Frame<'k> {
    state: Vec<Slot<'k>>,
    params: &'k [Value],
    results: &'k [Value],
    /// The lanes that have not left, if they may leave one by one.
    active: Option<UnrolledVar<'k>>,
    has_exit: bool,
}

impl Frame<'_> {
    pub fn runs_whole(&self) -> bool {
        !self.has_exit
    }
}

impl<'k> Emitter<'k> {
    /// Emits a statement that has blocks, or a call.
    pub(super) fn compound(&mut self, stmt: &'k Stmt) {
        let free = stmt.inputs();
        let makes_array = stmt.results.iter().any(|&result| self.is_array(result));
        if !makes_array && free.iter().all(|value| self.is_uniform(*value)) && self.job.mapped(stmt).is_none() {
            return self.masked(None, |emitter| emitter.shaped(1, 1, |emitter| emitter.dispatch(stmt)));
        }
        if self.instances > 1 && self.needs_own_flow(stmt) {
            return self.copy_by_copy(stmt, &free);
        }
        self.dispatch(stmt);
    }

    fn dispatch(&mut self, stmt: &'k Stmt) {
        match &stmt.op {
            Op::If { condition, then, otherwise } => self.branch(*condition, [then, otherwise], &stmt.results),
            Op::Loop { range, init, body } => self.repeat(stmt, *range, init, body),
            Op::Call { helper, args } => self.call(*helper, args, &stmt.results),
            Op::Parallel(parallel) => self.parallel(stmt, parallel),
            _ => unreachable!("it has no blocks"),
        }
    }

    fn is_uniform(&self, value: Value) -> bool {
        match self.arrays.get(&value) {
            Some(array) => array.is_uniform(),
            None => self.scalars[&value].uniform().is_some(),
        }
    }

    /// Whether copies would go different ways. Without vectors there are no masks to let them.
    fn needs_own_flow(&self, stmt: &Stmt) -> bool {
        let differs = |range: &Range| !self.is_uniform(range.start) || !self.is_uniform(range.end);
        match &stmt.op {
            Op::Call { .. } => true,
            _ if self.width > 1 => false,
            Op::If { condition, .. } => !self.is_uniform(*condition),
            Op::Loop { range, body, .. } => body.has_exit() || range.as_ref().is_some_and(differs),
            Op::Parallel(parallel) => parallel.ranges.iter().any(differs),
            _ => false,
        }
    }

    fn copy_by_copy(&mut self, stmt: &'k Stmt, free: &[Value]) {
        let scalars: Vec<_> =
            free.iter().filter_map(|value| Some((*value, self.scalars.get(value)?.clone()))).collect();
        let arrays: Vec<_> = free.iter().filter_map(|value| Some((*value, self.arrays.get(value)?.clone()))).collect();
        let (destinations, panels) = (self.destinations.clone(), std::mem::take(&mut self.panels));
        let mut results = vec![Vec::new(); stmt.results.len()];
        for copy in 0..self.instances {
            self.scalars.extend(scalars.iter().map(|(value, copies)| (*value, copies.at(copy).into())));
            self.arrays.extend(arrays.iter().map(|(value, array)| (*value, array.of_copy(copy))));
            self.destinations = destinations.iter().map(|(value, region)| (*value, region.of_copy(copy))).collect();
            let mask = self.mask.as_ref().map(|mask| mask.at(copy).into());
            self.masked(mask, |emitter| emitter.shaped(1, emitter.width, |emitter| emitter.dispatch(stmt)));
            stmt.results
                .iter()
                .zip(&mut results)
                .for_each(|(result, all)| all.extend(self.scalars.get(result).map(|one| one.at(0))));
        }
        self.scalars.extend(scalars);
        self.arrays.extend(arrays);
        (self.destinations, self.panels) = (destinations, panels);
        for (&result, copies) in stmt.results.iter().zip(results).filter(|(_, copies)| !copies.is_empty()) {
            self.scalars.insert(result, copies.into_iter().collect());
        }
    }

    /// The array from outside `block` that its result `value` is an update of.
    fn updated_array(&self, mut value: Value, block: &Block) -> Option<Value> {
        while let Some(stmt) = block.stmts.iter().find(|stmt| stmt.results.contains(&value)) {
            let at = stmt.results.iter().position(|&result| result == value)?;
            value = match &stmt.op {
                Op::Update(access, _) => access.array,
                Op::Loop { init, .. } => init[at],
                Op::If { then, .. } => self.updated_array(then.results[at], then)?,
                _ => return None,
            };
        }
        Some(value)
    }

    fn branch(&mut self, condition: Value, sides: [&'k Block; 2], results: &[Value]) {
        let (builder, condition, owned) = (self.builder, self.get(condition), self.dying.clone());
        let mut arrays = Vec::new();
        for (at, &result) in
            results.iter().enumerate().filter(|(_, result)| self.source.function.type_of(**result).is_array())
        {
            let source = sides.iter().find_map(|side| self.updated_array(side.results[at], side));
            // Sizes that differ have failed a check, but the work-item goes on.
            let source =
                source.filter(|source| self.arrays.get(source).is_some_and(|own| own.dims == self.dims(result)));
            let array = source.and_then(|source| self.claim(source)).unwrap_or_else(|| self.allocate(result));
            arrays.push((at, array));
        }
        let side = |emitter: &mut Self, block: &'k Block| {
            emitter.block(block, &owned);
            emitter.assign(&arrays.iter().map(|(at, array)| (block.results[*at], array.clone())).collect::<Vec<_>>());
            let scalars = block.results.iter().zip(results).filter(|(value, _)| !emitter.is_array(**value));
            scalars.map(|(&value, &result)| emitter.get(value).to(emitter.held_as(result))).collect::<Vec<_>>()
        };
        let values = match condition.uniform() {
            Some(known) if known.as_bool().is_some() => side(self, sides[usize::from(known.as_bool() == Some(false))]),
            Some(uniform) => {
                let [(mut then, a), (mut otherwise, b)] =
                    sides.map(|block| builder.fragment(|| self.conditionally(|e| side(e, block))));
                let merged = |(a, b): (&Unrolled<'k>, &Unrolled<'k>)| {
                    UnrolledVar::unset(
                        builder,
                        "either",
                        a.ty().with_width(a.width().max(b.width())),
                        a.len().max(b.len()),
                    )
                };
                let vars: Vec<UnrolledVar<'k>> = a.iter().zip(&b).map(merged).collect();
                builder.extend(&mut then, || vars.iter().zip(&a).for_each(|(var, value)| var.set(value)));
                builder.extend(&mut otherwise, || vars.iter().zip(&b).for_each(|(var, value)| var.set(value)));
                builder.branch(uniform, then, Some(otherwise));
                vars.iter().map(UnrolledVar::get).collect()
            }
            None => {
                let masks = [condition.clone(), condition.map(|holds| !holds)].map(|mask| mask.and(self.mask.as_ref()));
                let [a, b] = [0, 1].map(|at| {
                    let mask = masks[at].map(|mask| mask.splat(self.width));
                    self.under(mask, is_cheap(sides[at]) && arrays.is_empty(), |emitter| side(emitter, sides[at]))
                });
                a.iter().zip(&b).map(|(a, b)| condition.select(a, b)).collect()
            }
        };
        let scalars: Vec<Value> = results.iter().copied().filter(|&result| !self.is_array(result)).collect();
        self.bind_all(&scalars, values);
        self.arrays
            .extend(arrays.into_iter().map(|(at, array)| (results[at], Array { elements: Vec::new(), ..array })));
    }

    /// Emits under a mask. Unless the code is `cheap`, it is skipped when no lane is set.
    fn under(
        &mut self,
        mask: Unrolled<'k>,
        cheap: bool,
        emit: impl FnOnce(&mut Self) -> Vec<Unrolled<'k>>,
    ) -> Vec<Unrolled<'k>> {
        let builder = self.builder;
        if cheap {
            return emit(self);
        }
        let (mut fragment, values) =
            builder.fragment(|| self.masked(Some(mask.clone()), |emitter| emitter.conditionally(emit)));
        let zero = |value: &Unrolled<'k>| {
            UnrolledVar::new("taken", &builder.number(value.ty().with_width(1), 0).into(), value.len(), value.width())
        };
        let vars: Vec<UnrolledVar<'k>> = values.iter().map(zero).collect();
        builder.extend(&mut fragment, || vars.iter().zip(&values).for_each(|(var, value)| var.set(value)));
        builder.branch(mask.any(), fragment, None);
        vars.iter().map(UnrolledVar::get).collect()
    }

    /// Both bounds of a range, as `index` is held. After a failure, a range that could be of any length is empty.
    pub(super) fn bounds(&self, range: Range, index: Value) -> [Unrolled<'k>; 2] {
        let [start, end] = [range.start, range.end].map(|bound| self.get(bound).to(self.held_as(index)));
        if self.source.index_ranges.is_small(index) {
            return [start, end];
        }
        let end = Unrolled::from(self.has_failed()).select(&start, &end);
        [start, end]
    }

    /// Runs `body` for each index of a range that may differ between lanes, with a mask if it does.
    pub(super) fn iterate(
        &mut self,
        range: Range,
        index: Value,
        cascade: Option<&BlockedSum<'k>>,
        body: &mut dyn FnMut(&mut Self, Option<&Unrolled<'k>>),
    ) {
        let (builder, [start, end]) = (self.builder, self.bounds(range, index));
        if let (Some(start), Some(end)) = (start.uniform(), end.uniform()) {
            return self.counted(start, end, cascade, &mut |emitter, at| {
                emitter.bind(index, at.into());
                body(emitter, None)
            });
        }
        let (ty, unsigned) = (start.ty().with_width(1), start.ty().scalar.unsigned());
        let counts =
            start.zip(&end, |start, end| start.lt(end).may_choose().select(end.to(unsigned) - start.to(unsigned), 0));
        let counts =
            self.mask.as_ref().map_or(counts.clone(), |mask| mask.select(&counts, &builder.number(unsigned, 0).into()));
        let longest = counts.iter().reduce(|a, b| a.max(b)).and_then(|most| most.lanes().reduce(|a, b| a.max(b)));
        let longest = longest.expect("there is a lane");
        let is_small = self.source.index_ranges.is_small(index);
        let steps = if is_small { longest.to(ty) } else { longest };
        self.counted(builder.number(steps.ty(), 0), steps, cascade, &mut |emitter, step| {
            let at = start.map(|start| if is_small { start + step } else { (start.to(unsigned) + step).to(ty) });
            emitter.bind(index, at);
            let mask = counts.map(|count| step.to(unsigned).lt(count).splat(emitter.width));
            emitter.masked(Some(mask.clone()), |emitter| emitter.conditionally(|emitter| body(emitter, Some(&mask))));
        });
    }

    fn repeat(&mut self, stmt: &'k Stmt, range: Option<Range>, init: &[Value], body: &'k Block) {
        let params = &body.params[usize::from(range.is_some())..];
        let is_scalar = !init.iter().any(|&value| self.is_array(value));
        if let Some(range) = range.filter(|_| self.source.facts.unrolled(stmt) > 0 && is_scalar) {
            let mut state = self.get_all(init);
            for at in self.constant_range(range) {
                self.bind(body.params[0], self.builder.constant(at).into());
                self.bind_all(params, state);
                self.block(body, &[]);
                state = self.get_all(&body.results);
            }
            return self.bind_all(&stmt.results, state);
        }
        let inside = body.free_values();
        self.dying.retain(|value| !inside.contains(value) && init.iter().filter(|other| *other == value).count() == 1);
        let slot = |(&first, &param): (&Value, &Value)| match self.is_array(first) {
            true => Slot::Array(Array { elements: Vec::new(), ..self.take(first, param) }),
            false => Slot::Scalar(UnrolledVar::new(
                self.name(param),
                &self.get(first).to(self.held_as(param)),
                self.instances,
                self.width,
            )),
        };
        let state: Vec<Slot<'k>> = init.iter().zip(params).map(slot).collect();
        let all = || self.mask.clone().unwrap_or_else(|| self.builder.constant(true).into());
        let active =
            (self.width > 1 && body.has_exit()).then(|| UnrolledVar::new("active", &all(), self.instances, self.width));
        let frame = Frame { state, params, results: &stmt.results, active, has_exit: body.has_exit() };
        let mut turn = |emitter: &mut Self, mask: Option<&Unrolled<'k>>| emitter.turn(&frame, body, mask);
        match range {
            Some(range) => self.iterate(range, body.params[0], None, &mut turn),
            None => self.builder.repeat(|| {
                self.builder.break_if(self.has_failed());
                turn(self, None)
            }),
        }
        self.bind_state(&stmt.results, &frame.state);
    }

    pub(super) fn constant_range(&self, range: Range) -> std::ops::Range<i64> {
        let bound = |value| self.source.facts.constant(value).expect("an unrolled range is constant");
        bound(range.start)..bound(range.end)
    }

    fn bind_state(&mut self, values: &[Value], state: &[Slot<'k>]) {
        for (&value, slot) in values.iter().zip(state) {
            match slot {
                Slot::Scalar(vars) => self.bind(value, vars.get()),
                Slot::Array(array) => drop(self.arrays.insert(value, array.clone())),
            }
        }
    }

    /// One turn of a loop. `in_range` has the lanes whose range goes on, if some lane's may have ended.
    fn turn(&mut self, frame: &Frame<'k>, body: &'k Block, in_range: Option<&Unrolled<'k>>) {
        self.bind_state(frame.params, &frame.state);
        let mask = frame.active.as_ref().map(|active| active.get().and(in_range));
        if let Some(mask) = mask.as_ref().filter(|_| in_range.is_some()) {
            self.builder.break_if(!mask.any());
        }
        self.loops.push(frame.clone());
        self.masked(mask.or(self.mask.clone()), |emitter| {
            emitter.block(body, frame.params);
            emitter.set_state(frame, &body.results, frame.active.is_some() || in_range.is_some());
        });
        self.loops.pop();
    }

    /// Sets a loop's state. With `keeps_others`, lanes that are not running keep what the loop's results need.
    fn set_state(&mut self, frame: &Frame<'k>, values: &[Value], keeps_others: bool) {
        let mut moves = Vec::new();
        for (at, &value) in values.iter().enumerate().filter(|(at, value)| frame.params[*at] != **value) {
            match &frame.state[at] {
                Slot::Array(array) => moves.push((value, array.clone())),
                Slot::Scalar(vars) => {
                    let next = self.get(value).to(self.held_as(frame.params[at]));
                    match self.mask.as_ref().filter(|_| keeps_others && self.source.facts.is_used(frame.results[at])) {
                        Some(mask) => vars.set(&mask.select(&next, &vars.get())),
                        None => vars.set(&next),
                    }
                }
            }
        }
        self.assign(&moves);
    }

    pub(super) fn exit(&mut self, when: Value, state: &[Value]) {
        let (builder, when) = (self.builder, self.get(when));
        let frame = self.loops.last().expect("an exit stands in a loop").clone();
        let Some(active) = &frame.active else {
            return builder.when(when.at(0), || {
                self.set_state(&frame, state, false);
                builder.break_if(builder.constant(true));
            });
        };
        let leaving = when.and(self.mask.as_ref());
        // Lanes that stay still read the state of this turn, which was bound when it began.
        let needed =
            |at: usize| if self.source.facts.is_used(frame.results[at]) { state[at] } else { frame.params[at] };
        let state: Vec<Value> = (0..state.len()).map(needed).collect();
        self.masked(Some(leaving), |emitter| emitter.set_state(&frame, &state, true));
        let staying = when.map(|when| !when).and(self.mask.as_ref()).map(|mask| mask.splat(self.width));
        active.set(&staying);
        builder.break_if(!staying.any());
        self.mask = Some(staying);
    }

    /// Counts from `start` to `end`, in blocks if a cascade is to be flushed between them.
    pub(super) fn counted(
        &mut self,
        start: Reg<'k>,
        end: Reg<'k>,
        cascade: Option<&BlockedSum<'k>>,
        body: &mut dyn FnMut(&mut Self, Reg<'k>),
    ) {
        let builder = self.builder;
        let mut run = |emitter: &mut Self, from: Reg<'k>, to: Reg<'k>| {
            builder.for_range(from, to, |at| {
                builder.set_bounds(at, start, end);
                emitter.leaving_on_failure(|emitter| body(emitter, at))
            })
        };
        let is_short = |cascade: &&BlockedSum<'k>| {
            start
                .as_integer()
                .zip(end.as_integer())
                .is_some_and(|(start, end)| end.saturating_sub(start) <= cascade.block.into())
        };
        let Some(cascade) = cascade.filter(|cascade| !is_short(cascade)) else { return run(self, start, end) };
        let (next, last, unsigned) = (builder.var("block", start), end.max(start), start.scalar().unsigned());
        builder.repeat(|| {
            let from = next.get();
            let length = (last.to(unsigned) - from.to(unsigned)).min(cascade.block);
            let to = (from.to(unsigned) + length).to(from.ty());
            self.leaving_on_failure(|emitter| run(emitter, from, to));
            builder.break_if(to.equals(last));
            self.flush(cascade);
            next.set(to);
        });
    }
}

/// Whether a block is better computed in every lane than branched around.
fn is_cheap(block: &Block) -> bool {
    let is_plain = |stmt: &Stmt| match &stmt.op {
        Op::Prim(prim, _) => !prim.is_approximate() && !matches!(prim, Prim::Div | Prim::Rem),
        op => matches!(op, Op::Const(_)),
    };
    block.stmts.len() <= 16 && block.stmts.iter().all(is_plain)
}
