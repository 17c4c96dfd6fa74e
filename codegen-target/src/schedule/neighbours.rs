//! The steps by which the tuner moves from one schedule to another.
//!
//! A step changes one or two fields of a schedule's table. The result is read back as a schedule, which may be of
//! another family, and so loses the fields that mean nothing there. Only legal schedules that differ are kept.

use super::{Factors, Method, Problem, Table};
use crate::analysis::{IndexRanges, IndexWidth};

/// What `stage` becomes when it is switched on.
const FIRST_STAGED_STEPS: u32 = 16;
/// What a pipeline's tile becomes along an axis that had no limit.
const FIRST_TILE_LENGTH: u32 = 64;

/// A legal schedule that is one step from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbour {
    /// The number of the step. It means the same change from any schedule of the same launch.
    pub step: usize,
    /// Where the step leads.
    pub table: Table,
}

/// A field of a table that can be doubled and halved.
#[derive(Clone, Copy)]
enum Number {
    Group,
    Stage,
    Strip,
    Window,
    Replicas,
    Slots,
    Keys,
    /// Each of these has the position of its axis. The inner range comes after the last axis.
    Vector(usize),
    Lanes(usize),
    Unroll(usize),
    Serial(usize),
}

impl Number {
    fn of(self, table: &mut Table) -> &mut u32 {
        fn factors(table: &mut Table, position: usize) -> &mut Factors {
            table.axes.get_mut(position).unwrap_or(&mut table.inner)
        }
        match self {
            Self::Group => &mut table.group,
            Self::Stage => &mut table.stage,
            Self::Strip => &mut table.strip,
            Self::Window => &mut table.window,
            Self::Replicas => &mut table.binning.replicas,
            Self::Slots => &mut table.binning.slots,
            Self::Keys => &mut table.binning.keys,
            Self::Vector(position) => &mut factors(table, position).vector,
            Self::Lanes(position) => &mut factors(table, position).lanes,
            Self::Unroll(position) => &mut factors(table, position).unroll,
            Self::Serial(position) => &mut factors(table, position).serial,
        }
    }
}

enum Step {
    Scale {
        doubled: Vec<Number>,
        halved: Vec<Number>,
    },
    Switch(fn(&mut Table)),
    /// Gives an axis of a pipeline's tile a length, which further steps can scale, or takes that away.
    SwitchTileLength(usize),
}

const SWITCHES: [fn(&mut Table); 8] = [
    |table| table.aligned ^= true,
    |table| table.axes_first ^= true,
    |table| table.split ^= true,
    |table| table.chained ^= true,
    |table| table.deep ^= true,
    |table| table.images ^= true,
    |table| table.stage = if table.stage == 0 { FIRST_STAGED_STEPS } else { 0 },
    |table| match table.binning.method {
        Method::Passes => table.binning.method = Method::Sweep,
        Method::Sweep => table.binning.method = Method::Passes,
        _ => {}
    },
];

impl Step {
    /// The table after the step, unless that would halve a 1.
    fn apply(&self, table: &Table) -> Option<Table> {
        let mut table = table.clone();
        match self {
            Self::Switch(switch) => switch(&mut table),
            Self::SwitchTileLength(axis) => {
                let length = Number::Serial(*axis).of(&mut table);
                *length = if *length == 0 { FIRST_TILE_LENGTH } else { 0 };
            }
            Self::Scale { doubled, halved } => {
                for number in halved {
                    let value = number.of(&mut table);
                    *value = Some(*value / 2).filter(|&half| half > 0)?;
                }
                for number in doubled {
                    let value = number.of(&mut table);
                    *value = value.saturating_mul(2);
                }
            }
        }
        Some(table)
    }
}

/// The steps for an operation with this many axes, the likeliest to help first.
fn steps(rank: usize) -> Vec<Step> {
    let positions = || (0..=rank).rev();
    let of_each = |number: fn(usize) -> Number| Vec::from_iter(positions().map(number));
    let mut steps = Vec::new();
    let mut both_ways = |one: Vec<Number>, other: Vec<Number>| {
        steps.push(Step::Scale { doubled: one.clone(), halved: other.clone() });
        steps.push(Step::Scale { doubled: other, halved: one });
    };

    // Some families need their lanes to fill the group.
    for lanes in of_each(Number::Lanes) {
        both_ways(vec![lanes, Number::Group], Vec::new());
    }
    both_ways(vec![Number::Strip], Vec::new());
    let others = vec![Number::Stage, Number::Window, Number::Keys, Number::Replicas, Number::Slots, Number::Group];
    let alone =
        [of_each(Number::Unroll), others, of_each(Number::Vector), of_each(Number::Lanes), of_each(Number::Serial)];
    for number in alone.concat() {
        both_ways(vec![number], Vec::new());
    }
    steps.extend(SWITCHES.map(Step::Switch));

    // A factor of two moves between two axes, or between two factors of one axis.
    let between_axes = [Number::Lanes, Number::Unroll, Number::Vector].map(of_each);
    let within_axes = positions().map(|at| vec![Number::Vector(at), Number::Unroll(at), Number::Lanes(at)]);
    for numbers in between_axes.into_iter().chain(within_axes) {
        for (at, &one) in numbers.iter().enumerate() {
            for &other in &numbers[..at] {
                steps.push(Step::Scale { doubled: vec![one], halved: vec![other] });
                steps.push(Step::Scale { doubled: vec![other], halved: vec![one] });
            }
        }
    }
    steps
}

impl Problem<'_> {
    /// The legal schedules that are one step from a table, in the order of the steps.
    pub fn neighbours(&self, table: &Table) -> Vec<Neighbour> {
        let Ok(start) = self.schedule_of_stored(table) else { return Vec::new() };
        let index_ranges = IndexRanges::of_spec(self.spec, self.facts, IndexWidth::narrow(self.machine.int64));
        let table = start.to_table(self.rank());
        let mut seen = vec![start];
        let mut neighbours = Vec::new();
        let mut steps = steps(self.rank());
        if self.spec.pipeline.is_some() {
            steps.extend((0..self.rank()).map(Step::SwitchTileLength));
        }
        for (position, step) in steps.iter().enumerate() {
            if let Some(changed) = step.apply(&table)
                && let Ok(schedule) = self.schedule_of_stored(&changed)
                && !seen.contains(&schedule)
                && self.check(&schedule, &index_ranges).is_ok()
            {
                neighbours.push(Neighbour { step: position, table: schedule.to_table(self.rank()) });
                seen.push(schedule);
            }
        }
        neighbours
    }
}
