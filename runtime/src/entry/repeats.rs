//! Launches that a loop repeats with the same sizes.
//!
//! Choosing a variant and computing its grid and arguments takes a few hundred operations. That is nothing beside a
//! launch, but as much as a small phase of a tape. In most loops the answers never change, so they are kept: the
//! variant, and its steps with constants for expressions.

use std::ops::ControlFlow;

use cltailor_codegen_target::plan::{LaunchId, Place, Step};
use smallvec::SmallVec;

use super::loaded::Generated;
use super::run::Run;
use crate::Result;

/// A launch is first folded when it has run this often in a call,
const FIRST_FOLDING: u32 = 4;
/// and again after this many times more if it was not repeated even as often, since folding costs a few launches.
const BACKOFF: u32 = 4;

/// What a call knows of each launch of its plan.
#[derive(Default)]
pub(super) struct Repeats<'a>(Vec<History<'a>>);

struct History<'a> {
    folded: Option<Box<Folded<'a>>>,
    /// The runs that are left until it is folded, and how many there were at first.
    countdown: u32,
    delay: u32,
}

/// A launch for certain values of its inputs.
pub(super) struct Folded<'a> {
    /// The variables that its guards and steps read, with the bits that they held.
    inputs: SmallVec<[(Place, u64); 12]>,
    index: usize,
    variant: Generated<'a>,
    steps: Vec<Step>,
    uses: u32,
}

impl<'a> Run<'a> {
    fn bits_of(&self, place: Place) -> u64 {
        match place {
            Place::Scalar(id) => self.scalars[id.0 as usize].bits(),
            Place::Array(id) => self.offset_of(id) as u64,
        }
    }

    /// Takes what was kept of a launch, if that still holds.
    pub(super) fn take_folded(&mut self, launch: LaunchId) -> Option<Box<Folded<'a>>> {
        let folded = self.repeats.0.get_mut(launch.0 as usize)?.folded.take()?;
        if folded.inputs.iter().all(|&(place, bits)| self.bits_of(place) == bits) {
            return Some(folded);
        }
        let history = &mut self.repeats.0[launch.0 as usize];
        history.delay = if folded.uses < FIRST_FOLDING { history.delay.saturating_mul(BACKOFF) } else { 1 };
        history.countdown = history.delay;
        None
    }

    /// Runs a launch as it ran before. It is kept for the next time unless it fails.
    pub(super) fn run_folded(&mut self, launch: LaunchId, mut folded: Box<Folded<'a>>) -> Result<ControlFlow<()>> {
        self.in_variant(launch, folded.index, folded.variant, |run| {
            folded.steps.iter().try_for_each(|step| run.simple_step(step)).map(ControlFlow::Continue)
        })
        .inspect(|_| {
            folded.uses += 1;
            self.repeats.0[launch.0 as usize].folded = Some(folded);
        })
    }

    /// Notes that a launch in a loop has run the first variant whose guards hold.
    pub(super) fn note_repeat(&mut self, launch: LaunchId, index: usize, variant: Generated<'a>) {
        let plan = self.plan();
        let new = || History { folded: None, countdown: FIRST_FOLDING, delay: FIRST_FOLDING };
        self.repeats.0.resize_with(plan.launches.len(), new);
        let history = &mut self.repeats.0[launch.0 as usize];
        history.countdown = history.countdown.wrapping_sub(1);
        if history.countdown != 0 {
            return;
        }

        let mut scalars = self.scalars.clone();
        let Some((steps, evaluated)) = variant.code.fold(&mut scalars, &|id| self.offset_of(id) as i64) else { return };
        let tried = &plan.launches[launch.0 as usize].variants()[..=index];
        let guards = tried.iter().flat_map(|variant| &variant.guards).map(|guard| &guard.condition);
        let mut inputs = SmallVec::new();
        for expr in guards.chain(evaluated) {
            expr.for_each_input(&mut |place| {
                let is_hosts = match place {
                    Place::Scalar(id) => id.0 < plan.variables.scalars,
                    Place::Array(id) => id.0 < plan.variables.arrays,
                };
                let input = (place, self.bits_of(place));
                if is_hosts && !inputs.contains(&input) {
                    inputs.push(input);
                }
            });
        }
        self.repeats.0[launch.0 as usize].folded = Some(Box::new(Folded { inputs, index, variant, steps, uses: 0 }));
    }
}

impl<'a> Folded<'a> {
    /// The position of its variant, and that variant.
    pub fn variant(&self) -> (usize, Generated<'a>) {
        (self.index, self.variant)
    }
}
