//! Moves one tile of records by one digit.
//!
//! The records go through local memory, where they are put in their new order. Neighbouring work-items then store
//! neighbouring records of a digit's run, so that the stores coalesce.
//!
//! ```c
//! keys = from[taken];  places = where their digits and ranks put them in the tile;
//! staged[places] = keys;
//! distance[own digit] = where its run starts in the whole - where it starts in the tile;
//! barrier();
//! keys = staged[given];  targets = given + distance[digit(keys)];  to[targets] = keys;
//! for (each other column) { staged[places] = from[taken]; barrier(); to[targets] = staged[given]; }
//! ```

use super::plan::RadixPlan;
use super::rank::Ranker;
use crate::ScalarType::{self, U32, U64};
use crate::kernel::{Buffer, Reg, Var};
use crate::lower::algorithms::keyed::bits::{from_word, to_word};
use crate::lower::algorithms::keyed::columns::{Records, Rotation};
use crate::lower::body::Emitter;

pub(super) struct Mover<'a, 'k> {
    plan: &'a RadixPlan<'a>,
    pub ranker: Ranker<'k>,
    /// The lowest bit of this pass's digit.
    shift: Reg<'k>,
    from: Records<'k>,
    to: Records<'k>,
    staged: Staged<'k>,
    /// For each digit, how far its run moves from the tile to the whole.
    distances: Buffer<'k>,
}

/// A tile whose keys have been loaded and ranked.
pub(super) struct RankedTile<'k> {
    span: TileSpan<'k>,
    keys: Vec<Reg<'k>>,
    ranks: Vec<Reg<'k>>,
    /// The tile's number of keys with this work-item's digit.
    pub count: Reg<'k>,
}

impl<'a, 'k> Mover<'a, 'k> {
    pub fn new(plan: &'a RadixPlan<'a>, emitter: &Emitter<'k>, pass: Reg<'k>, rotation: &Rotation) -> Self {
        let builder = emitter.builder;
        let halves = || builder.local("staged", U32, plan.grid.keys_in_tile);
        Self {
            plan,
            ranker: Ranker::new(emitter, plan.grid.digit_bits),
            shift: (pass * plan.grid.digit_bits).opaque(),
            from: rotation.from.open(emitter, "from", false),
            to: rotation.to.open(emitter, "to", true),
            staged: Staged { low: halves(), high: halves() },
            distances: builder.local("distances", builder.index_ty(), plan.radix()),
        }
    }

    fn digit(&self, key: Reg<'k>) -> Reg<'k> {
        self.plan.digit(key, self.shift)
    }

    /// The first half of a move. The ranker must have been cleared.
    pub fn rank(&self, tile: Reg<'k>) -> RankedTile<'k> {
        let plan = self.plan;
        let len = plan.grid.keys_in_tile;
        let start = tile * len;
        let remaining = (tile.builder.size("len", &plan.len) - start).opaque();
        let span = TileSpan { start, len, remaining, taken: self.ranker.places_taken(plan.schedule.keys_per_item) };
        // Padding sorts after every key, and so stays at the end of the tile.
        let keys = span.load(self.from.keys(), plan.key.greatest());
        let ranks = keys.iter().map(|&key| self.ranker.rank(self.digit(key))).collect();
        RankedTile { span, keys, ranks, count: self.ranker.count_own_digit() }
    }

    /// The second half. In the work-item of each digit, `locate_run` gives where the tile's run starts in the whole.
    pub fn scatter(&self, tile: RankedTile<'k>, locate_run: impl FnOnce() -> Reg<'k>) {
        let RankedTile { span, keys, ranks, count } = tile;
        let builder = count.builder;
        let ranker = &self.ranker;
        let run_in_tile = ranker.lay_out_runs(count);
        let places: Vec<Reg<'k>> =
            keys.iter().zip(ranks).map(|(&key, rank)| ranker.place(self.digit(key), rank)).collect();
        self.staged.store(&places, &keys);
        ranker.for_own_digit(|digit| self.distances.store(digit, locate_run() - run_in_tile.to(builder.index_ty())));
        builder.barrier();

        let work_items = self.plan.traversal.group();
        let given: Vec<Reg<'k>> =
            (0..self.plan.schedule.keys_per_item).map(|at| builder.local_id() + at * work_items).collect();
        let keys: Vec<Reg<'k>> = given.iter().map(|&place| self.staged.load(place, self.plan.key.stored())).collect();
        let mut targets = Vec::new();
        for (&key, &place) in keys.iter().zip(&given) {
            targets.push(self.distances.load(self.digit(key).to(builder.index_ty())) + place);
        }
        span.for_each_inside(&given, |at| self.to.keys().store(targets[at], keys[at]));

        for (&from, &to) in self.from.0.iter().zip(&self.to.0).skip(1) {
            let values = span.load(from, 0);
            builder.barrier();
            self.staged.store(&places, &values);
            builder.barrier();
            span.for_each_inside(&given, |at| to.store(targets[at], self.staged.load(given[at], to.element.scalar)));
        }
    }
}

/// Where a tile lies among the records.
struct TileSpan<'k> {
    start: Reg<'k>,
    len: u32,
    /// The records from its start on. The last tile may have fewer than its length.
    remaining: Reg<'k>,
    /// The places in the tile that this work-item loads.
    taken: Vec<Reg<'k>>,
}

impl<'k> TileSpan<'k> {
    /// Emits an access for each of some places that holds a record. Only the last tile tests them one by one.
    fn for_each_inside(&self, places: &[Reg<'k>], emit_access: impl Fn(usize)) {
        let builder = self.start.builder;
        let in_whole_tile = || {
            for at in 0..places.len() {
                emit_access(at);
            }
        };
        let in_last_tile = || {
            for (at, place) in places.iter().enumerate() {
                builder.when(place.lt(self.remaining), || emit_access(at));
            }
        };
        builder.if_else(self.remaining.ge(self.len), in_whole_tile, in_last_tile);
    }

    /// This work-item's members of a column, with `padding` past the last record.
    fn load(&self, column: Buffer<'k>, padding: u64) -> Vec<Reg<'k>> {
        let builder = self.start.builder;
        let padding = builder.number(column.element, padding);
        let values: Vec<Var<'k>> = self.taken.iter().map(|_| builder.var("held", padding)).collect();
        self.for_each_inside(&self.taken, |at| values[at].set(column.load(self.start + self.taken[at])));
        values.iter().map(|value| value.get()).collect()
    }
}

/// One column of a tile in its new order. Columns of all types take turns in the same words.
struct Staged<'k> {
    low: Buffer<'k>,
    /// The upper halves of 64-bit members. If there are none it is never used, and takes no memory.
    high: Buffer<'k>,
}

impl<'k> Staged<'k> {
    fn store(&self, places: &[Reg<'k>], values: &[Reg<'k>]) {
        for (&place, &value) in places.iter().zip(values) {
            let word = to_word(value);
            self.low.store(place, word);
            if word.scalar() == U64 {
                self.high.store(place, word >> u32::BITS);
            }
        }
    }

    fn load(&self, place: Reg<'k>, scalar: ScalarType) -> Reg<'k> {
        let mut word = self.low.load(place);
        if scalar.bytes() == U64.bytes() {
            word = word.to(U64) | (self.high.load(place).to(U64) << u32::BITS);
        }
        from_word(word, scalar)
    }
}
