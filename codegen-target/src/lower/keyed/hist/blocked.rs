//! Tables of bins that belong to one work-item at a time, with blocked summation for an operator that rounds.
//!
//! Each bin counts the values that it takes. After [`BLOCK`] of them its total moves up to the same bin of another
//! table, which does the same, so a long float sum keeps the error of a tree sum. A bin of an upper table is first
//! touched when something moves there, so those tables are never cleared and cost no time where bins take few values.

use super::{Members, add_to, combine, neutral, rounds};
use crate::ScalarType::{U16, U32};
use crate::host_ir::Expr;
use crate::kernel::{Buffer, Reg};
use crate::lower::body::{BLOCK, Emitter, Running};
use crate::lower::job::Job;
use crate::lower::keyed::columns::{Columns, Records};
use crate::spec::DeviceArray;

/// The tables above the first, as in a `reduce`.
pub(super) const UPPER_LEVELS: u32 = 2;

pub(super) struct Tables {
    pub totals: Columns,
    /// The counts of the bins, and the tables that their totals move up to.
    above: Option<(DeviceArray, Box<Tables>)>,
}

impl Tables {
    /// Tables with `len` bins in all, of which none takes more than `most_values` values.
    pub fn new(job: &Job<'_>, len: &Expr, most_values: &Expr) -> Self {
        let is_short = most_values.as_integer().is_some_and(|most| most < BLOCK.into());
        Self::with_levels(job, len, most_values, if rounds(job) && !is_short { UPPER_LEVELS } else { 0 })
    }

    fn with_levels(job: &Job<'_>, len: &Expr, most_values: &Expr, upper_levels: u32) -> Self {
        let totals = Columns::temporary(job, Columns::outputs(job).types(), len);
        if upper_levels == 0 {
            return Self { totals, above: None };
        }
        let moves = most_values.div(BLOCK);
        let upper = Self::with_levels(job, &job.bind(len.times(moves.min(1u32))), &moves, upper_levels - 1);
        Self { totals, above: Some((job.temporary(U16, len.clone()), Box::new(upper))) }
    }

    pub fn is_blocked(&self) -> bool {
        self.above.is_some()
    }

    pub fn open<'k>(&self, emitter: &Emitter<'k>) -> Bins<'k> {
        let totals = self.totals.open(emitter, "tables", true);
        let Some((counts, upper)) = &self.above else { return Bins { totals, above: None } };
        let counts = emitter.global("counts", counts, U16, true).buffer;
        Bins { totals, above: Some((counts, Box::new(upper.open(emitter)))) }
    }
}

/// Tables inside a kernel. A count starts again at [`BLOCK`], not at zero, which marks the bin above as in use.
pub(super) struct Bins<'k> {
    pub totals: Records<'k>,
    above: Option<(Buffer<'k>, Box<Bins<'k>>)>,
}

impl<'k> Bins<'k> {
    /// Makes a bin hold these members and nothing else.
    pub fn set(&self, at: Reg<'k>, members: &[Reg<'k>]) {
        self.totals.put(at, members);
        if let Some((counts, _)) = &self.above {
            counts.store(at, at.builder.number(U16, 0));
        }
    }

    pub fn add(&self, emitter: &mut Emitter<'k>, at: Reg<'k>, members: &[Reg<'k>]) {
        let builder = emitter.builder;
        add_to(emitter, &self.totals, at, members);
        let Some((counts, upper)) = &self.above else { return };
        let count = counts.load(at).to(U32) + 1;
        counts.store(at, count);
        builder.when((count & (BLOCK - 1)).equals(0), || {
            let empty = neutral(emitter);
            builder.when(count.equals(BLOCK), || upper.set(at, &empty));
            upper.add(emitter, at, &self.totals.get(at));
            self.totals.put(at, &empty);
            counts.store(at, builder.number(U16, BLOCK));
        });
    }

    /// All that a bin has taken.
    pub fn total(&self, emitter: &mut Emitter<'k>, at: Reg<'k>) -> Members<'k> {
        let own = self.totals.get(at);
        let Some((counts, upper)) = &self.above else { return own };
        let total = Running::new(emitter, &super::as_copies(&own));
        emitter.builder.when(counts.load(at).ge(BLOCK), || {
            let earlier = upper.total(emitter, at);
            total.set(&super::as_copies(&combine(emitter, &earlier, &own)));
        });
        total.get().iter().map(|member| member.at(0)).collect()
    }

    /// Brings all that a bin has taken down to the first table.
    pub fn settle(&self, emitter: &mut Emitter<'k>, at: Reg<'k>) {
        if let Some((counts, _)) = &self.above {
            emitter.builder.when(counts.load(at).ge(BLOCK), || self.set(at, &self.total(emitter, at)));
        }
    }
}
