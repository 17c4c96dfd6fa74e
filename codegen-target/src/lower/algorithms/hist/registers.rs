//! How a CPU's thread fills a table of a few bins: with a vector of totals for each bin, in registers.
//!
//! No element waits for a store of the one before, and no vector is taken apart:
//!
//! ```c
//! for (each block of 256 vectors) {
//!   float16 total0 = 0, total1 = 0, …;
//!   for (each vector) { total0 = bin == 0 ? total0 + x : total0;  total1 = bin == 1 ? total1 + x : total1; … }
//!   for (each bin, and each lane) table[bin] += its total;            // blocked.rs
//! }
//! ```

use super::blocked::Bins;
use super::elements::{bin_count, clamped_bins, operands};
use super::operator::{combine, neutral};
use crate::kernel::Reg;
use crate::lower::algorithms::keyed::{Elements, Record, RecordVar, Records, elements_in_tile, walk_range};
use crate::lower::body::{BLOCK_STEPS, Emitter};
use crate::lower::values::Interval;
use crate::schedule::SimdFactors;

/// Where nothing rounds, the totals are handed in this many times less often.
const EXACT_BLOCK_FACTOR: u32 = 256;

/// A work-item's table, which has at most `slots` bins.
pub(super) struct SmallTable<'a, 'k> {
    pub bins: &'a Bins<'k>,
    pub start: Reg<'k>,
    pub slots: u32,
    pub factors: SimdFactors,
}

impl<'k> SmallTable<'_, 'k> {
    pub fn fill(&self, emitter: &mut Emitter<'k>, range: Interval<'k>) {
        let builder = emitter.builder;
        let steps =
            if emitter.variant.problem().sink_rounds() { BLOCK_STEPS } else { BLOCK_STEPS * EXACT_BLOCK_FACTOR };
        let block_len = (steps * self.factors.vector).next_multiple_of(elements_in_tile(emitter, self.factors));
        builder.for_unrolled(builder.index(0), (range.end - range.start).div_ceil(block_len), Some(1), |block| {
            let start = (range.start + block * block_len).opaque();
            let end = (start + (range.end - start).min(block_len)).opaque();
            let empty: Record<'k> = neutral(emitter).iter().map(|member| member.splat(self.factors.vector)).collect();
            let totals: Vec<RecordVar<'k>> = (0..self.slots).map(|_| RecordVar::new("total", &empty)).collect();
            walk_range(emitter, self.factors, Interval { start, end }, &mut |emitter, elements| {
                self.add(emitter, &totals, elements)
            });
            self.hand_in(emitter, &totals);
        });
    }

    fn add(&self, emitter: &mut Emitter<'k>, totals: &[RecordVar<'k>], elements: &Elements<'k>) {
        let builder = emitter.builder;
        let vector = self.factors.vector;
        let bins = clamped_bins(emitter, elements);
        let operands = operands(emitter, elements);
        // An element at an edge comes alone, and goes to one lane. Each lane takes its turn, to keep its sum short.
        if elements.count() == 1 {
            let operand = elements.record(&operands, 0);
            let is_its_lane = builder.iota(vector).equals(elements.indices.at(0) & (vector - 1));
            return self.add_vector(emitter, totals, is_its_lane.select(bins.at(0), self.slots), &operand);
        }
        for instance in 0..self.factors.unroll as usize {
            let operand: Record<'k> = operands.iter().map(|member| member.at(instance)).collect();
            self.add_vector(emitter, totals, bins.at(instance), &operand);
        }
    }

    fn add_vector(&self, emitter: &mut Emitter<'k>, totals: &[RecordVar<'k>], bins: Reg<'k>, operand: &[Reg<'k>]) {
        for (slot, total) in (0u32..).zip(totals) {
            let old = total.get();
            let new = combine(emitter, &old, operand);
            let is_own = bins.equals(slot);
            total.set(&Vec::from_iter(new.into_iter().zip(old).map(|(new, old)| is_own.select(new, old))));
        }
    }

    /// Adds the totals to the table. They pass through memory, so that the code for that is written once for all bins.
    fn hand_in(&self, emitter: &mut Emitter<'k>, totals: &[RecordVar<'k>]) {
        let builder = emitter.builder;
        let vector = self.factors.vector;
        let members = neutral(emitter);
        let lanes = Records(members.iter().map(|it| builder.private("lanes", it.ty(), self.slots * vector)).collect());
        for (slot, total) in (0u32..).zip(totals) {
            lanes.store(builder.index(slot * vector), &total.get());
        }
        builder.for_unrolled(builder.index(0), bin_count(emitter), Some(1), |bin| {
            let mut total = lanes.load_vector(bin * vector, vector);
            for level in (0..vector.ilog2()).rev() {
                let half = |first: u32| -> Record<'k> {
                    let pick = |member: &Reg<'k>| Vec::from_iter((0..1 << level).map(|at| member.lane(first + at)));
                    total.iter().map(|member| builder.pack(&pick(member))).collect()
                };
                total = combine(emitter, &half(0), &half(1 << level));
            }
            self.bins.add(emitter, self.start + bin, &total);
        });
    }
}
