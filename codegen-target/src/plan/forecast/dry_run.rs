//! Walks a host program as the runtime would, but with estimates for values and in bounded time.
//!
//! A branch whose condition is not known is walked both ways, and the two states are joined. A short loop is walked
//! iteration by iteration. A long one, or one that data end, is handled in three parts:
//!
//! 1. Its first iterations are walked as they are, since those often differ: they read the caller's arrays.
//! 2. The body is walked with an unknown index, and joined with the state before it, until nothing changes. What is
//!    still known at that fixed point holds in every later iteration.
//! 3. If the index turned out to matter to a launch, the body is walked again for a sample of indices. Guards compare
//!    sizes with thresholds and test them for divisibility, and a size that varies is nearly always the index's distance
//!    from one end of its range. So the samples lie around each power of two from either end. A launch that none of
//!    them reaches, but some other index might, is reported as possible.
//!
//! Nested loops multiply that work, so there is a budget. Once it is spent, a loop is walked just once, with all that
//! it sets unknown. The time is thus at most a constant, plus the program's size times its depth.

use std::ops::Range;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::state::{Estimate, Snapshot, State, assigned_by};
use super::{ExpectedVariant, KnownCall, Likelihood};
use crate::host_ir::{Branch, Dispatch, LaunchId, Loop, Place, Step};
use crate::plan::Plan;

/// The longest loop that is walked whole. A size that is doubled or halved in each iteration lasts no longer.
const SHORT_LOOP: u64 = 64;
/// How many iterations of any other loop are walked as they are.
const PEELED_ITERATIONS: u64 = 2;
/// How many steps and saved variables a dry run may spend on being exact.
const BUDGET: usize = 20_000;

/// Whether a call gets to some step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Certain,
    /// It depends on something that is not known.
    Open,
}

/// What is told of the launches that a dry run meets.
pub(super) trait Observer<'a> {
    /// Whether the dry run goes into the code of the variant that is certain or likely.
    const ENTERS_VARIANTS: bool;

    fn step(&mut self, _step: &'a Step) {}

    /// Whether a variant that would be the favourite is to be passed over.
    fn refuses(&mut self, _launch: LaunchId, _variant: usize) -> bool {
        false
    }

    fn launch(&mut self, _id: LaunchId, _reach: Reach, _selected: &[ExpectedVariant], _state: &State) {}

    fn dispatch(&mut self, _inside: Inside, _dispatch: &'a Dispatch, _state: &State) {}
}

/// The variant whose code is being walked.
#[derive(Clone, Copy, Debug)]
pub(super) struct Inside {
    pub launch: LaunchId,
    pub variant: usize,
    /// How many iterations of host loops the walk stands for. It is zero outside them.
    pub iterations: u64,
}

/// How some steps end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    /// At least one path gets past them.
    Continues,
    /// Every path leaves the innermost loop, or fails.
    Leaves,
}

/// What a walk through a loop's body is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    /// It tells the observer of all that it meets.
    Reporting,
    /// It stands for the iterations that were not sampled, and tells only of launches that no sample reached.
    Unsampled,
    /// It seeks a fixed point, and tells nothing.
    Silent,
}

/// A loop that is being walked.
struct Frame {
    /// The variables that its body may set.
    assigned: Vec<Place>,
    /// Their values, joined over the exits that were met.
    at_exits: Option<Snapshot>,
}

pub(super) struct DryRun<'a, 'o, O> {
    plan: &'a Plan,
    observer: &'o mut O,
    state: State,
    reach: Reach,
    pass: Pass,
    /// The launches that the observer has been told of.
    reported: FxHashSet<LaunchId>,
    loops: Vec<Frame>,
    inside: Option<Inside>,
    /// Whether the walk stands for the many iterations of some loop that are not walked one by one.
    is_in_long_loop: bool,
    budget: usize,
    launches_met: usize,
    /// How often a launch, or its variant, has depended on something that was not known.
    open_choices: usize,
    failing_check: Option<u32>,
}

impl<'a, 'o, O: Observer<'a>> DryRun<'a, 'o, O> {
    /// Walks a plan, and gives the check that the call is certain to fail, if there is one.
    pub fn run(plan: &'a Plan, call: &KnownCall, observer: &'o mut O) -> Option<u32> {
        let mut run = Self {
            plan,
            observer,
            state: State::at_entry(plan, call),
            reach: Reach::Certain,
            pass: Pass::Reporting,
            reported: FxHashSet::default(),
            loops: Vec::new(),
            inside: None,
            is_in_long_loop: false,
            budget: BUDGET,
            launches_met: 0,
            open_choices: 0,
            failing_check: None,
        };
        run.steps(&plan.steps);
        run.failing_check
    }

    fn spend(&mut self, cost: usize) {
        self.budget = self.budget.saturating_sub(cost);
    }

    fn steps(&mut self, steps: &'a [Step]) -> Flow {
        self.spend(steps.len());
        for step in steps {
            if self.step(step) == Flow::Leaves || self.failing_check.is_some() {
                return Flow::Leaves;
            }
        }
        Flow::Continues
    }

    fn step(&mut self, step: &'a Step) -> Flow {
        if self.pass != Pass::Silent {
            self.observer.step(step);
        }
        match step {
            Step::Let(id, expr) => self.state.set(Place::Scalar(*id), self.state.evaluate(expr)),
            Step::Allocate { array, .. } | Step::Own { array, .. } | Step::Image { image: array, .. } => {
                self.state.set(Place::Array(*array), Estimate::known(0i64));
            }
            Step::Share(to, from) => self.state.set(Place::Array(*to), self.state.get(Place::Array(*from))),
            Step::Read(wait) => {
                for read in &wait.slots {
                    self.state.set(Place::Scalar(read.scalar), self.state.typical(read.of));
                }
            }
            Step::Check { ok, site, .. } => {
                let ok = self.state.evaluate(ok);
                if ok.is_known && !ok.holds() && self.reach == Reach::Certain && self.pass == Pass::Reporting {
                    self.failing_check = Some(*site);
                }
            }
            Step::If(branch) => return self.branch(branch),
            Step::Loop(repeated) => self.repeat(repeated),
            Step::Break => {
                self.record_exit();
                return Flow::Leaves;
            }
            Step::Launch(id) => self.launch(*id),
            Step::Dispatch(dispatch) => {
                if let Some(inside) = self.inside {
                    self.observer.dispatch(inside, dispatch, &self.state);
                }
            }
            Step::Release(_) | Step::Clear { .. } => {}
        }
        Flow::Continues
    }

    fn launch(&mut self, id: LaunchId) {
        let variants = self.plan.launches[id.0 as usize].variants();
        let mut selected = SmallVec::<[ExpectedVariant; 4]>::new();
        let mut favourite = None;
        for (index, variant) in variants.iter().enumerate() {
            let guards = self.state.all_hold(&variant.guards);
            if guards.is_known && !guards.holds() {
                continue;
            }
            let mut likelihood = Likelihood::Possible;
            if guards.holds() && favourite.is_none() {
                if self.pass == Pass::Reporting && self.observer.refuses(id, index) {
                    continue;
                }
                favourite = Some(index);
                let is_certain = guards.is_known && selected.is_empty() && self.reach == Reach::Certain;
                likelihood = if is_certain { Likelihood::Certain } else { Likelihood::Likely };
            }
            selected.push(ExpectedVariant { index, likelihood });
            if guards.is_known {
                break;
            }
        }
        self.launches_met += 1;
        // The size of a grid may follow an index that no guard looks at.
        if selected.len() > 1 || O::ENTERS_VARIANTS {
            self.open_choices += 1;
        }
        if self.pass == Pass::Silent || (self.pass == Pass::Unsampled && self.reported.contains(&id)) {
            return;
        }
        self.reported.insert(id);
        if self.pass == Pass::Unsampled {
            for variant in &mut selected {
                variant.likelihood = Likelihood::Possible;
            }
            return self.observer.launch(id, Reach::Open, &selected, &self.state);
        }
        self.observer.launch(id, self.reach, &selected, &self.state);
        if O::ENTERS_VARIANTS
            && let Some(index) = favourite
            && let Ok(code) = variants[index].code()
        {
            self.state.make_room(code.variables);
            let iterations = if self.is_in_long_loop { SHORT_LOOP } else { u64::from(!self.loops.is_empty()) };
            self.inside = Some(Inside { launch: id, variant: index, iterations });
            self.steps(&code.steps);
            self.inside = None;
        }
    }

    fn branch(&mut self, branch: &'a Branch) -> Flow {
        let condition = self.state.evaluate(&branch.condition);
        let (guessed, other) =
            if condition.holds() { (&branch.then, &branch.otherwise) } else { (&branch.otherwise, &branch.then) };
        if condition.is_known {
            return self.steps(guessed);
        }

        let outer_reach = std::mem::replace(&mut self.reach, Reach::Open);
        let launches_before = self.launches_met;
        let assigned = [assigned_by(guessed), assigned_by(other)].concat();
        self.spend(assigned.len());
        let before = self.state.snapshot(&assigned);
        let guessed_flow = self.steps(guessed);
        let mut after = self.state.snapshot(&assigned);
        self.state.restore(&before);
        let other_flow = self.steps(other);
        if guessed_flow == Flow::Continues {
            if other_flow == Flow::Continues {
                after.join(&self.state);
            }
            self.state.restore(&after);
        }

        if self.launches_met > launches_before {
            self.open_choices += 1;
        }
        // What follows an exit that may have been taken stays open, up to the end of its loop.
        if self.loops.last().is_none_or(|frame| frame.at_exits.is_none()) {
            self.reach = outer_reach;
        }
        if guessed_flow == Flow::Leaves && other_flow == Flow::Leaves { Flow::Leaves } else { Flow::Continues }
    }

    /// Notes the present state as one that the innermost loop may end with.
    fn record_exit(&mut self) {
        let Some(frame) = self.loops.last_mut() else { return };
        match &mut frame.at_exits {
            None => frame.at_exits = Some(self.state.snapshot(&frame.assigned)),
            // With no budget left, the loop's variables are forgotten when it ends.
            Some(_) if self.budget == 0 => {}
            Some(at_exits) => _ = at_exits.join(&self.state),
        }
        self.budget = self.budget.saturating_sub(frame.assigned.len());
    }

    fn repeat(&mut self, repeated: &'a Loop) {
        let outer_reach = self.reach;
        let assigned = assigned_by(&repeated.body);
        self.spend(assigned.len());
        self.loops.push(Frame { assigned: assigned.clone(), at_exits: None });

        let indices = match &repeated.counter {
            None => Indices::None,
            Some(counter) => match [&counter.start, &counter.end].map(|bound| self.state.evaluate(bound)) {
                [start, end] if start.is_known && end.is_known => Indices::Known(start.integer()..end.integer()),
                [start, _] => {
                    // There may be no iteration at all.
                    self.record_exit();
                    self.reach = Reach::Open;
                    Indices::From(start)
                }
            },
        };
        if let Some(rest) = self.first_iterations(repeated, indices) {
            let was_in_long_loop = std::mem::replace(&mut self.is_in_long_loop, true);
            self.later_iterations(repeated, &rest, &assigned);
            self.is_in_long_loop = was_in_long_loop;
        }

        if let Some(Frame { at_exits: Some(at_exits), .. }) = self.loops.pop() {
            self.state.restore(&at_exits);
        }
        if self.budget == 0 {
            self.state.forget(&assigned);
        }
        self.reach = outer_reach;
    }

    fn iteration(&mut self, repeated: &'a Loop, index: Estimate) -> Flow {
        if let Some(counter) = &repeated.counter {
            self.state.set(Place::Scalar(counter.index), index);
        }
        self.steps(&repeated.body)
    }

    /// Walks iterations in order for as long as that is worth it, and gives the indices of the others, if any are left.
    fn first_iterations(&mut self, repeated: &'a Loop, mut indices: Indices) -> Option<Indices> {
        let is_long = matches!(&indices, Indices::Known(range) if range.end.abs_diff(range.start) > SHORT_LOOP);
        let mut walked = 0;
        loop {
            if matches!(&indices, Indices::Known(range) if range.is_empty()) {
                self.record_exit();
                return None;
            }
            let may_have_ended = self.loops.last().is_some_and(|frame| frame.at_exits.is_some());
            let most = if is_long || may_have_ended { PEELED_ITERATIONS } else { SHORT_LOOP };
            if walked >= most || self.budget == 0 {
                return Some(indices);
            }
            if self.iteration(repeated, indices.first()) == Flow::Leaves {
                return None;
            }
            indices.advance();
            walked += 1;
            if let Indices::From(_) = indices {
                self.record_exit();
            }
        }
    }

    fn later_iterations(&mut self, repeated: &'a Loop, indices: &Indices, assigned: &[Place]) {
        let any_index = Estimate::guess(indices.first().value);
        let open_choices = self.open_choices;
        let outer_pass = self.pass;
        let is_affordable = self.budget > 0;
        let at_start = self.fixed_point(repeated, any_index, assigned);
        if let Indices::Known(range) = indices
            && is_affordable
            && self.open_choices > open_choices
        {
            for index in sample(range) {
                self.state.restore(&at_start);
                if self.iteration(repeated, Estimate::known(index)) == Flow::Leaves {
                    break;
                }
            }
            self.pass = self.pass.max(Pass::Unsampled);
        }
        self.state.restore(&at_start);
        self.iteration(repeated, any_index);
        self.pass = outer_pass;
        if repeated.counter.is_some() {
            self.state.restore(&at_start);
            self.record_exit();
        }
    }

    /// What holds at the start of every iteration from now on.
    fn fixed_point(&mut self, repeated: &'a Loop, any_index: Estimate, assigned: &[Place]) -> Snapshot {
        let outer_pass = std::mem::replace(&mut self.pass, Pass::Silent);
        let mut at_start = self.state.snapshot(assigned);
        let mut is_stable = false;
        while !is_stable && self.budget > 0 {
            is_stable = self.iteration(repeated, any_index) == Flow::Leaves || !at_start.join(&self.state);
            self.state.restore(&at_start);
        }
        self.pass = outer_pass;
        if !is_stable {
            self.state.forget(assigned);
        }
        self.state.snapshot(assigned)
    }
}

/// The indices that a loop has yet to take.
enum Indices {
    /// It has no counter.
    None,
    Known(Range<i64>),
    /// It is not known where they end.
    From(Estimate),
}

impl Indices {
    fn first(&self) -> Estimate {
        match self {
            Self::None => Estimate::guess(0i64),
            Self::Known(range) => Estimate::known(range.start),
            Self::From(start) => *start,
        }
    }

    fn advance(&mut self) {
        match self {
            Self::None => {}
            Self::Known(range) => range.start += 1,
            Self::From(start) => start.value = start.integer().saturating_add(1).into(),
        }
    }
}

/// The indices of a range that are a power of two, give or take one, from zero or from its end. They are in order.
fn sample(range: &Range<i64>) -> Vec<i64> {
    let mut indices = vec![range.start];
    let length = range.end.abs_diff(range.start.min(0));
    for power in (0..i64::BITS - 1).map(|exponent| 1i64 << exponent).take_while(|&power| power as u64 <= length) {
        for distance in power - 1..=power + 1 {
            indices.extend([distance, range.end.saturating_sub(distance)]);
        }
    }
    indices.retain(|index| range.contains(index));
    indices.sort_unstable();
    indices.dedup();
    indices
}
