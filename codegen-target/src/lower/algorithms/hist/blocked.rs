//! Tables of bins that belong to one work-item at a time, with blocked summation for an operator that rounds.
//!
//! Each bin counts its operands. After a block of them its total moves up to the same bin of another table, which does
//! the same. These are the three levels of a `reduce`'s [`Accumulator`](crate::lower::body::Accumulator):
//!
//! ```c
//! totals[bin] += x;
//! if (++counts[bin] % 256 == 0) {
//!   if (counts[bin] == 256) clear the upper bin;
//!   add totals[bin] to the upper bin, in the same way;
//!   totals[bin] = 0;  counts[bin] = 256;
//! }
//! ```
//!
//! So a count of at least 256 says that the upper bin is in use. The upper tables are never cleared as a whole, and
//! cost no time where bins take few operands.

use super::operator::{combine, neutral};
use super::totals::{OpenTotals, Totals};
use crate::ScalarType::{U16, U32};
use crate::host_ir::Expr;
use crate::kernel::{Buffer, Reg};
use crate::lower::algorithms::keyed::{Record, RecordVar};
use crate::lower::body::{BLOCK_STEPS, Emitter};
use crate::lower::variant::VariantBuilder;
use crate::schedule::UPPER_TABLES;
use crate::spec::DeviceArray;

/// The tables of one level, in the host program.
pub(super) struct Tables {
    pub totals: Totals,
    overflow: Option<Box<Overflow<DeviceArray, Self>>>,
}

/// The same inside a kernel.
pub(super) struct Bins<'k> {
    pub totals: OpenTotals<'k>,
    overflow: Option<Box<Overflow<Buffer<'k>, Self>>>,
}

/// The counts of a level's bins, and the level that their totals move up to.
struct Overflow<Counts, Level> {
    counts: Counts,
    upper: Level,
}

impl Tables {
    /// Tables with `len` bins in all, of which none takes more than `most_operands`.
    pub fn new(variant: &VariantBuilder<'_>, len: &Expr, most_operands: &Expr, pitch: Option<u32>) -> Self {
        let is_one_block = most_operands.as_integer().is_some_and(|most| most < BLOCK_STEPS.into());
        let upper_levels = if variant.problem().sink_rounds() && !is_one_block { UPPER_TABLES } else { 0 };
        Self::with_levels(variant, len, most_operands, pitch, upper_levels)
    }

    fn with_levels(
        variant: &VariantBuilder<'_>,
        len: &Expr,
        most_operands: &Expr,
        pitch: Option<u32>,
        upper_levels: u32,
    ) -> Self {
        let totals = Totals::new(variant, len, pitch);
        if upper_levels == 0 {
            return Self { totals, overflow: None };
        }
        // A level that nothing can reach in this call takes no memory.
        let most_blocks = most_operands.div(BLOCK_STEPS);
        let upper_len = variant.bind(len.times(most_blocks.min(1u32)));
        let upper = Self::with_levels(variant, &upper_len, &most_blocks, pitch, upper_levels - 1);
        Self { totals, overflow: Some(Box::new(Overflow { counts: variant.temporary(U16, len.clone()), upper })) }
    }

    pub fn is_blocked(&self) -> bool {
        self.overflow.is_some()
    }

    pub fn open<'k>(&self, emitter: &Emitter<'k>) -> Bins<'k> {
        let totals = self.totals.open(emitter, true);
        let Some(Overflow { counts, upper }) = self.overflow.as_deref() else { return Bins { totals, overflow: None } };
        let counts = emitter.open("counts", counts, U16, true).buffer;
        Bins { totals, overflow: Some(Box::new(Overflow { counts, upper: upper.open(emitter) })) }
    }
}

impl<'k> Bins<'k> {
    /// Makes a bin hold this and nothing else.
    pub fn set(&self, at: Reg<'k>, total: &[Reg<'k>]) {
        self.totals.store(at, total);
        if let Some(overflow) = &self.overflow {
            overflow.counts.store(at, at.builder.number(U16, 0));
        }
    }

    pub fn add(&self, emitter: &mut Emitter<'k>, at: Reg<'k>, operand: &[Reg<'k>]) {
        self.totals.combine(emitter, at, operand);
        self.count(emitter, at, 1);
    }

    pub fn is_blocked(&self) -> bool {
        self.overflow.is_some()
    }

    /// Counts some more operands of a bin, a power of two of them, and moves its total up if that ends a block.
    pub fn count(&self, emitter: &mut Emitter<'k>, at: Reg<'k>, operands: u32) {
        let builder = emitter.builder;
        let Some(Overflow { counts, upper }) = self.overflow.as_deref() else { return };
        let count = counts.load(at).to(U32) + operands;
        counts.store(at, count);
        builder.when((count & (BLOCK_STEPS - operands)).equals(0), || {
            let empty = neutral(emitter);
            let is_first_block = if operands == 1 { count.equals(BLOCK_STEPS) } else { count.lt(2 * BLOCK_STEPS) };
            builder.when(is_first_block, || upper.set(at, &empty));
            upper.add(emitter, at, &self.totals.load(at));
            self.totals.store(at, &empty);
            counts.store(at, builder.number(U16, BLOCK_STEPS));
        });
    }

    /// All that a bin has taken.
    pub fn total(&self, emitter: &mut Emitter<'k>, at: Reg<'k>) -> Record<'k> {
        let own = self.totals.load(at);
        let Some(Overflow { counts, upper }) = self.overflow.as_deref() else { return own };
        let total = RecordVar::new("total", &own);
        emitter.builder.when(counts.load(at).ge(BLOCK_STEPS), || {
            let earlier = upper.total(emitter, at);
            total.set(&combine(emitter, &earlier, &own));
        });
        total.get()
    }

    /// Brings all that a bin has taken down to the first level, where other kernels read it.
    pub fn settle(&self, emitter: &mut Emitter<'k>, at: Reg<'k>) {
        if let Some(overflow) = &self.overflow {
            emitter.builder.when(overflow.counts.load(at).ge(BLOCK_STEPS), || self.set(at, &self.total(emitter, at)));
        }
    }
}
