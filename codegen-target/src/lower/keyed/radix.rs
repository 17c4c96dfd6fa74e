//! A radix sort for groups of work-items, from the lowest digit up.
//!
//! A group ranks a tile, orders it in local memory, and stores each digit's run. It learns where the runs go by
//! looking back at earlier tiles, or where groups must not wait for each other, from a count that comes first.

use super::columns::{Columns, Key, Records, Rotation, from_word, to_word};
use super::rank::{Ranker, digit_bits, sum_before};
use super::walk::{Walk, across_group, busy_groups, scalars, share};
use crate::Prim;
use crate::ScalarType::{U32, U64};
use crate::host_ir::{Expr, Step};
use crate::kernel::{Atomic, Buffer, Reg};
use crate::lower::body::{Emitter, Unrolled};
use crate::lower::job::Job;
use crate::schedule::Method;
use crate::spec::DeviceArray;

const ADD: Atomic = Atomic::Combine(Prim::Add);
/// The bits of a tile's status that hold its count. The two above say what it counts.
const COUNT_BITS: u32 = 30;
/// The most tiles that a group moves under a watchdog.
const TILES_PER_SHORT_PART: u32 = 256;

/// What makes the records out of the body's results.
pub(super) trait Producer {
    /// Whether the records are not in memory yet, or the body must run for its checks.
    fn is_needed(&self) -> bool;

    fn open<'k>(&self, emitter: &Emitter<'k>) -> Records<'k>;

    /// Stores what is not in memory yet, and gives the keys' bits.
    fn produce<'k>(
        &self,
        emitter: &mut Emitter<'k>,
        to: &Records<'k>,
        index: &Unrolled<'k>,
        results: Vec<Unrolled<'k>>,
    ) -> Unrolled<'k>;
}

/// Adds a kernel that only makes the records.
pub(super) fn produce(job: &Job<'_>, producer: &impl Producer) {
    if producer.is_needed() {
        let walk = Walk::new(job, 4 * busy_groups(job));
        walk.dispatch(job, "keys", |emitter, share| {
            let to = producer.open(emitter);
            share.visit(emitter, &mut |emitter, index, results| {
                producer.produce(emitter, &to, index, results);
            });
        });
    }
}

pub(super) struct Radix<'a> {
    job: &'a Job<'a>,
    key: Key,
    bits: u32,
    /// How many digits are sorted by, and the most that there can be.
    passes: (Expr, u32),
    len: Expr,
    tiles: Expr,
}

impl<'a> Radix<'a> {
    /// A sort by the lowest `key_bits` bits of the keys.
    pub fn new(job: &'a Job<'a>, key: Key, key_bits: &Expr) -> Self {
        let (bits, len) = (digit_bits(job), job.spec.stage().elements());
        let passes = job.bind(key_bits.div_ceil(bits).max(1u32));
        let most = passes.as_integer().map_or(key.bits().div_ceil(bits), |passes| passes as u32);
        let tiles = job.bind(len.div_ceil(job.table.group * job.table.binning.keys));
        Self { job, key, bits, passes: (passes, most), len, tiles }
    }

    /// Whether the sorted records end in the first of the two places, for a constant number of passes.
    pub fn ends_in_first(&self) -> bool {
        self.passes.1 % 2 == 1
    }

    fn digit<'k>(&self, key: Reg<'k>, shift: Reg<'k>) -> Reg<'k> {
        (self.key.ordered(key) >> shift.to(self.key.word())).to(U32) & ((1u32 << self.bits) - 1)
    }

    /// Moves the records from `source` to each of `places` in turn, and gives the last.
    pub fn run(&self, producer: &impl Producer, source: &Columns, places: [&Columns; 2]) -> Columns {
        let job = self.job;
        let board = (job.table.binning.method == Method::Sweep).then(|| self.count_all(producer));
        if board.is_none() {
            produce(job, producer);
        }
        let rotation = Rotation::new(job, source, places);
        let Rotation { from, to, .. } = &rotation;
        let mut parts = self.tiles.min(busy_groups(job));
        if job.problem().has_watchdog() {
            parts = parts.max(self.tiles.div_ceil(TILES_PER_SHORT_PART));
        }
        let parts = job.bind(parts);
        let board = board.ok_or_else(|| job.temporary(job.index_scalar(), parts.plus(1u32).times(1u32 << self.bits)));
        job.count_up(&self.passes.0, |pass| {
            match &board {
                Ok(board) => self.sweep(board, pass, from, to),
                Err(offsets) => {
                    self.count_parts(offsets, &parts, pass, from);
                    self.move_parts(offsets, &parts, pass, from, to);
                }
            }
            rotation.advance(job);
        });
        rotation.from
    }

    /// Where the board's tickets start, and the status of its tiles. The counts of all digits come first.
    fn board_layout(&self) -> [u32; 2] {
        let tickets = self.passes.1 << self.bits;
        [tickets, (tickets + self.passes.1).next_multiple_of(32)]
    }

    /// Makes the records, and gives a board with the counts of every pass's digits.
    fn count_all(&self, producer: &impl Producer) -> DeviceArray {
        let (job, [counters, statuses]) = (self.job, self.board_layout());
        let words = job.bind(self.tiles.times(1u32 << self.bits).plus(statuses));
        let board = job.temporary(U32, words.clone());
        job.step(Step::Clear { array: board.id, bytes: words.times(4u32) });
        let walk = Walk::new(job, busy_groups(job));
        walk.dispatch(job, "count", |emitter, share| {
            let (builder, to) = (emitter.builder, producer.open(emitter));
            let (board, counts) =
                (emitter.global("board", &board, U32, true).buffer, builder.local("counts", U32, counters));
            across_group(job, builder.index(counters), |at| counts.store(at, builder.number(U32, 0)));
            builder.barrier();
            share.visit(emitter, &mut |emitter, index, results| {
                let keys = producer.produce(emitter, &to, index, results);
                let keys = scalars(emitter, &[keys]);
                for pass in 0..self.passes.1 {
                    builder.when(builder.size("passes", &self.passes.0).gt(pass), || {
                        for key in &keys {
                            let digit = self.digit(key[0], builder.index(pass * self.bits)).to(builder.index_ty());
                            counts.atomic(ADD, digit + (pass << self.bits), &[builder.number(U32, 1)]);
                        }
                    });
                }
            });
            builder.barrier();
            across_group(job, builder.index(counters), |at| {
                let count = counts.load(at);
                builder.when(count.gt(0), || _ = board.atomic(ADD, at, &[count]));
            });
            job.end_turn(builder);
        });
        board
    }

    /// One pass in one kernel.
    ///
    /// A tile's status for each digit is stale, then the tile's own count, then the end of its run. The codes of the
    /// three advance with each pass so that the last is the next pass's first, and the board is cleared only once.
    fn sweep(&self, board: &DeviceArray, pass: &Expr, from: &Columns, to: &Columns) {
        let (job, [tickets, statuses], digits) = (self.job, self.board_layout(), 1u32 << self.bits);
        job.dispatch("sweep", job.table.group, &self.tiles, |emitter, _| {
            let (builder, pass) = (emitter.builder, emitter.builder.size("pass", pass));
            let board = emitter.global("board", board, U32, true).buffer;
            let (mover, ticket) = (Mover::new(self, emitter, pass, from, to), builder.local("ticket", U32, 1u32));
            // Tiles are dealt in the order that groups start, so those that one waits for are running.
            builder.when(builder.local_id().equals(0), || {
                ticket.store(builder.index(0), board.atomic(ADD, pass + tickets, &[builder.number(U32, 1)]));
            });
            mover.ranker.clear();
            builder.barrier();
            let tile = ticket.load(builder.index(0)).to(builder.index_ty());
            let code = |stage: u32| (pass.to(U32) * 2 + stage) << COUNT_BITS;
            let status = |tile: Reg<'_>| (tile * digits + builder.local_id() + statuses).id;
            let publish = |value| _ = board.atomic(Atomic::Store, builder.value(status(tile)), &[value]);
            let before = builder.var("before", builder.number(U32, 0));
            builder.when(tile.equals(0), || {
                mover.ranker.for_digit(|digit| before.set(board.load(pass * digits + digit)));
                before.set(mover.ranker.sum_before(emitter, before.get()));
            });
            let announce = |count| builder.when(tile.gt(0), || publish(code(1) | count));
            mover.move_tile(emitter, tile, announce, |count| {
                let behind = builder.var("behind", tile);
                builder.repeat(|| {
                    builder.break_if(behind.get().equals(0));
                    let seen = board.atomic(Atomic::Load, builder.value(status(behind.get() - 1)), &[]);
                    let stage = (seen - code(0)) >> COUNT_BITS;
                    builder.when(stage.gt(0), || {
                        before.set(before.get() + (seen & ((1u32 << COUNT_BITS) - 1)));
                        behind.set(stage.equals(1).select(behind.get() - 1, 0));
                    });
                });
                // Only the last tile, which nothing looks back at, has padding that could reach the code.
                publish(code(2) | (before.get() + count));
                before.get().to(builder.index_ty())
            });
        });
    }

    /// Finds where each part's keys with each digit go. The last row holds what to add for each digit.
    fn count_parts(&self, offsets: &DeviceArray, parts: &Expr, pass: &Expr, from: &Columns) {
        let (job, digits) = (self.job, 1u32 << self.bits);
        let (group, span) = (job.table.group, job.table.group * job.table.binning.keys);
        job.dispatch("count", group, parts, |emitter, part| {
            let (builder, from) = (emitter.builder, from.open(emitter, "from", false));
            let offsets = emitter.global("offsets", offsets, builder.index_ty(), true).buffer;
            let counts = builder.local("counts", U32, digits);
            across_group(job, builder.index(digits), |digit| counts.store(digit, builder.number(U32, 0)));
            builder.barrier();
            let [first, end] =
                share(builder.size("tiles", &self.tiles), part, builder.size("parts", parts)).map(|tile| tile * span);
            across_group(job, end.min(builder.size("len", &self.len)) - first, |at| {
                let digit = self.digit(from.key(first + at), builder.size("pass", pass) * self.bits);
                counts.atomic(ADD, digit.to(builder.index_ty()), &[builder.number(U32, 1)]);
            });
            builder.barrier();
            across_group(job, builder.index(digits), |digit| offsets.store(part * digits + digit, counts.load(digit)));
        });
        job.dispatch("offsets", digits, &parts.min(1u32), |emitter, _| {
            let (builder, digit, parts) =
                (emitter.builder, emitter.builder.local_id(), emitter.builder.size("parts", parts));
            let offsets = emitter.global("offsets", offsets, builder.index_ty(), true).buffer;
            let sum = builder.var("sum", builder.index(0));
            builder.for_unrolled(builder.index(0), parts, Some(8), |part| {
                let (before, count) = (sum.get(), offsets.load(part * digits + digit));
                offsets.store(part * digits + digit, before);
                sum.set(before + count);
            });
            offsets.store(
                parts * digits + digit,
                sum_before(builder.local("sums", builder.index_ty(), digits), digits, sum.get()),
            );
        });
    }

    fn move_parts(&self, offsets: &DeviceArray, parts: &Expr, pass: &Expr, from: &Columns, to: &Columns) {
        let digits = 1u32 << self.bits;
        self.job.dispatch("move", self.job.table.group, parts, |emitter, part| {
            let (builder, parts) = (emitter.builder, emitter.builder.size("parts", parts));
            let offsets = emitter.global("offsets", offsets, builder.index_ty(), false).buffer;
            let (mover, next) = (
                Mover::new(self, emitter, builder.size("pass", pass), from, to),
                builder.var("next", builder.index(0)),
            );
            mover.ranker.for_digit(|digit| {
                next.set(offsets.load(part * digits + digit) + offsets.load(parts * digits + digit));
            });
            let [first, end] = share(builder.size("tiles", &self.tiles), part, parts);
            builder.for_unrolled(first, end, Some(1), |tile| {
                mover.ranker.clear();
                builder.barrier();
                mover.move_tile(
                    emitter,
                    tile,
                    |_| (),
                    |count| {
                        let start = next.get();
                        next.set(start + count.to(start.ty()));
                        start
                    },
                );
            });
        });
    }
}

/// Moves tiles of records by one digit.
struct Mover<'a, 'k> {
    radix: &'a Radix<'a>,
    ranker: Ranker<'k>,
    shift: Reg<'k>,
    from: Records<'k>,
    to: Records<'k>,
    /// One column of a tile in its new order: the low halves, and the high ones if there are any.
    staged: [Buffer<'k>; 2],
    /// For each digit, how far its run moves from the tile to the whole.
    distances: Buffer<'k>,
}

impl<'a, 'k> Mover<'a, 'k> {
    fn new(radix: &'a Radix<'a>, emitter: &Emitter<'k>, pass: Reg<'k>, from: &Columns, to: &Columns) -> Self {
        let (builder, table) = (emitter.builder, radix.job.table);
        Self {
            radix,
            ranker: Ranker::new(emitter),
            shift: (pass * radix.bits).opaque(),
            from: from.open(emitter, "from", false),
            to: to.open(emitter, "to", true),
            staged: [(); 2].map(|()| builder.local("staged", U32, table.group * table.binning.keys)),
            distances: builder.local("distances", builder.index_ty(), 1u32 << radix.bits),
        }
    }

    fn stage(&self, place: Reg<'k>, value: Reg<'k>) {
        let word = to_word(value);
        self.staged[0].store(place, word);
        if word.scalar() == U64 {
            self.staged[1].store(place, word >> 32);
        }
    }

    fn unstage(&self, place: Reg<'k>, column: Buffer<'k>) -> Reg<'k> {
        let (low, scalar) = (self.staged[0].load(place), column.element.scalar);
        from_word(
            if scalar.bytes() == 8 { low.to(U64) | (self.staged[1].load(place).to(U64) << 32) } else { low },
            scalar,
        )
    }

    /// The work-item of each digit calls `announce` with the tile's count, and later `locate` for where its run starts.
    fn move_tile(
        &self,
        emitter: &Emitter<'k>,
        tile: Reg<'k>,
        announce: impl FnOnce(Reg<'k>),
        locate: impl FnOnce(Reg<'k>) -> Reg<'k>,
    ) {
        let (builder, radix, ranker) = (emitter.builder, self.radix, &self.ranker);
        let (group, rounds) = (radix.job.table.group, radix.job.table.binning.keys);
        let start = tile * (group * rounds);
        let left = (builder.size("len", &radix.len) - start).opaque();
        // Only the last tile tests each access.
        let guarded = |places: &[Reg<'k>], access: &dyn Fn(usize)| {
            let each =
                || places.iter().enumerate().for_each(|(round, place)| builder.when(place.lt(left), || access(round)));
            builder.if_else(left.ge(group * rounds), || (0..places.len()).for_each(access), each);
        };
        let first = ranker.team * (ranker.lanes * rounds) + ranker.lane;
        let taken: Vec<Reg<'k>> = (0..rounds).map(|round| first + round * ranker.lanes).collect();
        let given: Vec<Reg<'k>> = (0..rounds).map(|round| builder.local_id() + round * group).collect();
        let load = |column: Buffer<'k>, padding: u64| {
            let values: Vec<_> =
                taken.iter().map(|_| builder.var("held", builder.number(column.element, padding))).collect();
            guarded(&taken, &|round| values[round].set(column.load(start + taken[round])));
            values.iter().map(|value| value.get()).collect::<Vec<_>>()
        };
        let digit = |key: Reg<'k>| radix.digit(key, self.shift);

        // Padding sorts after every key, and so stays at the end of the tile.
        let keys = load(self.from.0[0], radix.key.last());
        let ranks: Vec<Reg<'k>> = keys.iter().map(|&key| ranker.rank(emitter, digit(key))).collect();
        let count = ranker.total();
        ranker.for_digit(|_| announce(count));
        let run = ranker.settle(emitter, count);
        let places: Vec<Reg<'k>> = keys.iter().zip(ranks).map(|(&key, rank)| ranker.place(digit(key), rank)).collect();
        places.iter().zip(keys).for_each(|(&place, key)| self.stage(place, key));
        ranker.for_digit(|digit| self.distances.store(digit, locate(count) - run.to(builder.index_ty())));
        builder.barrier();

        let keys: Vec<Reg<'k>> = given.iter().map(|&place| self.unstage(place, self.to.0[0])).collect();
        let target =
            |(&key, &place): (&Reg<'k>, &Reg<'k>)| self.distances.load(digit(key).to(builder.index_ty())) + place;
        let targets: Vec<Reg<'k>> = keys.iter().zip(&given).map(target).collect();
        guarded(&given, &|round| self.to.0[0].store(targets[round], keys[round]));
        for (&from, &to) in self.from.0.iter().zip(&self.to.0).skip(1) {
            let values = load(from, 0);
            builder.barrier();
            places.iter().zip(values).for_each(|(&place, value)| self.stage(place, value));
            builder.barrier();
            guarded(&given, &|round| to.store(targets[round], self.unstage(given[round], to)));
        }
    }
}
