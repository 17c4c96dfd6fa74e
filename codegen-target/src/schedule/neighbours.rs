//! The steps by which a tuner moves from one table to another.

use super::{Factors, Method, Table};

#[derive(Clone, Copy)]
enum Number {
    Group,
    Stage,
    Window,
    Replicas,
    Slots,
    Keys,
    /// A factor of an axis. The inner range comes after the last axis.
    Of(usize, fn(&mut Factors) -> &mut u32),
}

impl Table {
    fn number(&mut self, number: Number) -> &mut u32 {
        match number {
            Number::Group => &mut self.group,
            Number::Stage => &mut self.stage,
            Number::Window => &mut self.window,
            Number::Replicas => &mut self.binning.replicas,
            Number::Slots => &mut self.binning.slots,
            Number::Keys => &mut self.binning.keys,
            Number::Of(axis, factor) => factor(self.axes.get_mut(axis).unwrap_or(&mut self.inner)),
        }
    }

    fn changed(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut table = self.clone();
        change(&mut table);
        table
    }

    /// With some numbers doubled and some halved. It stays as it is if a 1 would be halved.
    fn scaled(&self, doubled: &[Number], halved: &[Number]) -> Self {
        let mut table = self.clone();
        for &number in halved {
            match table.number(number) {
                0 | 1 => return self.clone(),
                value => *value /= 2,
            }
        }
        for &number in doubled {
            let value = table.number(number);
            *value = value.saturating_mul(2);
        }
        table
    }

    /// The tables one step away, with the likeliest steps first. [`specialize`](crate::specialize) tells which are legal.
    ///
    /// A position in the list means the same step for all tables with as many axes. A step that does not apply gives
    /// the table itself.
    pub fn neighbours(&self) -> Vec<Self> {
        let each = |factor| (0..=self.axes.len()).rev().map(|axis| Number::Of(axis, factor)).collect::<Vec<_>>();
        let (vectors, lanes) = (each(|axis| &mut axis.vector), each(|axis| &mut axis.lanes));
        let (unrolls, serials) = (each(|axis| &mut axis.unroll), each(|axis| &mut axis.serial));
        let mut tables = Vec::new();

        let others = [Number::Stage, Number::Window, Number::Keys, Number::Replicas, Number::Slots, Number::Group];
        let alone = [&unrolls[..], &others, &vectors, &lanes, &serials].concat().into_iter().map(|number| vec![number]);
        // Some operations need their lanes to fill the group.
        for numbers in lanes.iter().map(|&lanes| vec![lanes, Number::Group]).chain(alone) {
            tables.extend([self.scaled(&numbers, &[]), self.scaled(&[], &numbers)]);
        }

        let flags: [fn(&mut Self) -> &mut bool; 6] = [
            |table| &mut table.aligned,
            |table| &mut table.axes_first,
            |table| &mut table.split,
            |table| &mut table.chained,
            |table| &mut table.deep,
            |table| &mut table.images,
        ];
        tables.extend(flags.map(|flag| self.changed(|table| *flag(table) ^= true)));
        tables.push(self.changed(|table| table.stage = if table.stage == 0 { 16 } else { 0 }));
        tables.push(self.changed(|table| {
            table.binning.method = match table.binning.method {
                Method::Passes => Method::Sweep,
                Method::Sweep => Method::Passes,
                other => other,
            }
        }));

        let between_axes = [&lanes, &unrolls, &vectors].map(Vec::clone);
        let within_axes = (0..lanes.len()).map(|at| vec![vectors[at], unrolls[at], lanes[at]]);
        for numbers in between_axes.into_iter().chain(within_axes) {
            for (at, &one) in numbers.iter().enumerate() {
                for &other in &numbers[..at] {
                    tables.extend([self.scaled(&[one], &[other]), self.scaled(&[other], &[one])]);
                }
            }
        }
        tables
    }
}
