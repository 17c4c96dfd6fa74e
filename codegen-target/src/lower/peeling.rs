//! The one driver of loop peeling: runs speculated code in the interior of a range, and general code at its edges.
//!
//! [`super::interior`] says what is speculated. Every family of schedules peels through an [`Interior`], in one of two
//! ways. A work-item that loops over a range splits the loop ([`peel_range`]):
//!
//! ```c
//! for (first = from; first + 32 <= to; first += 32) { speculated code for a whole tile }
//! for (side = 0; side < 2; side++) { general code for start..from, or for what is left up to end }
//! ```
//!
//! A work-item that has a single tile tests whether that is in the interior ([`InteriorCode::run_if`]).
//!
//! The bounds of the interior are known only once its code has been emitted, yet they must be computed before it. So the
//! code is emitted into a detached fragment, in terms of symbols that are defined where it is finally placed.

use std::rc::Rc;

use super::body::{Accumulator, Context, Emitter};
use super::interior::{PeeledAxis, Speculation};
use super::values::{Interval, for_both_edges};
use crate::kernel::{Builder, Fragment, Poly, Reg};

/// Code that is right in the interior of some axes, and the conditions that bound that interior.
pub(crate) struct Interior<'k> {
    pub bounds: InteriorBounds<'k>,
    pub code: InteriorCode<'k>,
}

pub(crate) struct InteriorBounds<'k> {
    builder: &'k Builder,
    counters: Vec<Reg<'k>>,
    /// Affine forms that are not negative in the interior. Each has at most one of the counters.
    conditions: Vec<Poly>,
    /// Forms that must not be negative at any of its corners. Only the interior of a box has these.
    corner_conditions: Vec<Poly>,
}

pub(crate) struct InteriorCode<'k> {
    builder: &'k Builder,
    fragment: Fragment,
    can_fail: bool,
}

impl<'k> Interior<'k> {
    pub fn emit(
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        axes: Vec<PeeledAxis<'k>>,
        emit_tile: impl FnOnce(&mut Emitter<'k>, &Context<'k>),
    ) -> Self {
        Self::speculate(emitter, context, axes, |speculation| speculation, emit_tile)
    }

    /// The same for a caller that also tests [`InteriorBounds::holds_at_corners`].
    pub fn emit_for_box(
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        axes: Vec<PeeledAxis<'k>>,
        emit_tile: impl FnOnce(&mut Emitter<'k>, &Context<'k>),
    ) -> Self {
        Self::speculate(emitter, context, axes, Speculation::with_corners, emit_tile)
    }

    fn speculate(
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        axes: Vec<PeeledAxis<'k>>,
        configure: fn(Speculation<'k>) -> Speculation<'k>,
        emit_tile: impl FnOnce(&mut Emitter<'k>, &Context<'k>),
    ) -> Self {
        let builder = emitter.builder;
        let counters = axes.iter().map(|axis| axis.counter).collect();
        // Inside another interior, that one's speculation goes on, and this one is all of its range.
        let mut speculation = None;
        if context.speculation().is_none() && !axes.is_empty() {
            speculation = Some(Rc::new(configure(Speculation::new(builder, emitter.notes.clone(), axes))));
        }
        let inside =
            speculation.clone().map_or_else(|| context.clone(), |speculation| context.speculating(speculation));

        let earlier_failures = builder.failures();
        let (fragment, ()) = builder.fragment(|| emit_tile(emitter, &inside));
        let can_fail = builder.failures() > earlier_failures;
        let corner_conditions = speculation.as_ref().map_or_else(Vec::new, |it| it.take_corner_conditions());
        let conditions = speculation.map_or_else(Vec::new, |speculation| speculation.take_conditions());
        Self {
            bounds: InteriorBounds { builder, counters, conditions, corner_conditions },
            code: InteriorCode { builder, fragment, can_fail },
        }
    }
}

impl<'k> InteriorBounds<'k> {
    /// Whether nothing was speculated, so that there are no edges.
    pub fn is_everywhere(&self) -> bool {
        self.conditions.is_empty() && self.corner_conditions.is_empty()
    }

    /// Whether the conditions on several axes hold in a box. Each counter comes with its least and greatest value.
    pub fn holds_at_corners(&self, ends: &[(Reg<'k>, [Reg<'k>; 2])]) -> Reg<'k> {
        let builder = self.builder;
        let mut holds = builder.constant(true);
        for condition in &self.corner_conditions {
            let mut least = builder.index(condition.constant);
            let mut slopes = vec![builder.index(0); ends.len()];
            for &(atom, coefficient) in &condition.terms {
                let mut factors = builder.factors(atom);
                let axis = ends.iter().position(|(counter, _)| factors.contains(&counter.id));
                factors.retain(|factor| axis.is_none_or(|axis| ends[axis].0.id != *factor));
                let sum = axis.map_or(&mut least, |axis| &mut slopes[axis]);
                *sum = *sum
                    + factors.iter().fold(builder.index(coefficient), |term, &factor| term * builder.value(factor));
            }
            for (slope, (_, [first, last])) in slopes.into_iter().zip(ends) {
                least = least + (slope * *first).min(slope * *last);
            }
            holds = holds & least.ge(0);
        }
        holds
    }

    /// Whether the tile at the counters' present values is in the interior.
    pub fn contains_tile(&self) -> Reg<'k> {
        self.all_hold(self.conditions.iter())
    }

    /// Whether the conditions hold that depend on no axis. If not, there is no interior.
    pub fn may_exist(&self) -> Reg<'k> {
        let is_invariant =
            |condition: &&Poly| self.counters.iter().all(|counter| condition.coefficient(counter.id) == 0);
        self.all_hold(self.conditions.iter().filter(is_invariant))
    }

    fn all_hold<'a>(&self, conditions: impl Iterator<Item = &'a Poly>) -> Reg<'k> {
        let builder = self.builder;
        conditions.fold(builder.constant(true), |all, condition| all & builder.sum(condition.clone()).ge(0))
    }

    /// The part of a range that tiles of `tile` indices may cover, where `counter` is a tile's first index.
    pub fn clip(&self, counter: Reg<'k>, tile: u32, range: Interval<'k>) -> Interval<'k> {
        let Interval { mut start, mut end } = range;
        for condition in &self.conditions {
            // The condition is `slope * counter + rest >= 0`.
            let slope = condition.coefficient(counter.id);
            let rest = || self.builder.sum(condition.clone().substitute(counter.id, &Poly::default()));
            if slope > 0 {
                start = start.max(-floor_div(rest(), slope));
            } else if slope < 0 {
                end = end.min(floor_div(rest(), -slope) + tile);
            }
        }
        let start = start.min(range.end);
        Interval { start, end: end.max(start) }
    }
}

fn floor_div(value: Reg<'_>, divisor: i64) -> Reg<'_> {
    if divisor == 1 {
        return value;
    }
    (value - value.lt(0).select(value.builder.index(divisor - 1), 0)) / divisor
}

impl<'k> InteriorCode<'k> {
    /// Computes each value just before its first use, so that few registers are live in a large tile.
    pub fn schedule_for_register_pressure(&mut self) {
        self.builder.order_by_demand(&mut self.fragment);
    }

    /// Runs the code here, with each of its symbols given a value.
    pub fn run_at(self, symbols: &[(Reg<'k>, Reg<'k>)]) {
        self.builder.place(symbols, self.fragment);
        self.builder.note_failure(self.can_fail);
    }

    /// Runs code that has no symbols if its tile is in the interior, and else the code for the edges, if that is given.
    pub fn run_if(self, is_inside: Reg<'k>, at_edge: Option<Fragment>) {
        self.builder.branch(is_inside, self.fragment, at_edge);
    }

    /// Runs the code in a loop. `first_index` gives the value of its one symbol for each of `iterations`.
    pub fn run_in_loop(
        self,
        emitter: &mut Emitter<'k>,
        iterations: Interval<'k>,
        accumulator: Option<&Accumulator<'k>>,
        symbol: Reg<'k>,
        first_index: impl Fn(Reg<'k>) -> Reg<'k>,
    ) {
        let mut code = Some(self);
        emitter.counted_loop(iterations, accumulator, &mut |_, at| {
            code.take().expect("a loop's body is emitted once").run_at(&[(symbol, first_index(at))]);
        });
    }
}

/// A range that one work-item steps through, a tile at a time.
#[derive(Clone, Copy)]
pub(crate) struct PeeledRange<'k> {
    pub range: Interval<'k>,
    /// The range that it is a part of, whose ends are the edges.
    pub whole: Interval<'k>,
    pub tile: u32,
    /// How many indices the code for the edges takes at once.
    pub vector: u32,
    /// Whether its elements must be visited in order.
    pub is_ordered: bool,
}

/// The code for the two kinds of pieces of a peeled range.
pub(crate) trait PeeledBody<'k> {
    /// Emits the whole tile that starts at `first`.
    fn tile(&mut self, emitter: &mut Emitter<'k>, context: &Context<'k>, first: Reg<'k>);

    /// Emits a loop over any part of the range. It must flush the accumulator if it is given one.
    fn edge(
        &mut self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Interval<'k>,
        accumulator: Option<&Accumulator<'k>>,
    );
}

/// Runs whole tiles through the interior of a range, and the general code for what is left on either side.
pub(crate) fn peel_range<'k>(
    emitter: &mut Emitter<'k>,
    context: &Context<'k>,
    PeeledRange { range, whole, tile, vector, is_ordered }: PeeledRange<'k>,
    accumulator: Option<&Accumulator<'k>>,
    body: &mut dyn PeeledBody<'k>,
) {
    let builder = emitter.builder;
    let ty = range.start.ty();
    let first = builder.symbol("first", ty);
    let range = Interval { end: range.end.max(range.start), ..range };
    let axis = PeeledAxis { counter: first, scale: 1, range: whole, is_tiled: tile > 1 };
    let Interior { bounds, code } =
        Interior::emit(emitter, context, vec![axis], |emitter, context| body.tile(emitter, context, first));

    let Interval { mut start, end } = bounds.clip(first, tile, range);
    if vector > 1 && !bounds.is_everywhere() {
        // The first edge costs no more if its last vector is full, and the tiles are then aligned as the range is.
        let len = Interval { start, end }.unsigned_len();
        start = start + ((range.start.to(len.ty()) - start.to(len.ty())) & (vector - 1)).min(len).to(ty);
    }
    let len = Interval { start, end: bounds.may_exist().select(end, start) }.unsigned_len();
    let tiled = Interval { start, end: (start.to(len.ty()) + len / tile * tile).to(ty) };
    let run_tiles = |emitter: &mut Emitter<'k>| match tile {
        1 => code.run_in_loop(emitter, tiled, accumulator, first, |at| at),
        _ => {
            code.run_in_loop(emitter, Interval::up_to((len / tile).to(ty)), accumulator, first, |at| start + at * tile)
        }
    };

    if bounds.is_everywhere() {
        run_tiles(emitter);
        let is_whole_tiles = (range.end - range.start).as_integer().is_some_and(|len| len % i64::from(tile) == 0);
        // Less than a tile is left, which is too little to need a flush.
        if tile > 1 && !is_whole_tiles {
            body.edge(emitter, context, Interval { start: tiled.end, end: range.end }, None);
        }
    } else if is_ordered {
        for_both_edges(range, tiled, |edge, is_first| {
            body.edge(emitter, context, edge, accumulator);
            builder.when(is_first, || run_tiles(emitter));
        });
    } else {
        run_tiles(emitter);
        let has_edges = !(tiled.start.equals(range.start) & tiled.end.equals(range.end));
        builder
            .when(has_edges, || for_both_edges(range, tiled, |edge, _| body.edge(emitter, context, edge, accumulator)));
    }
}
