//! The values of a host program's variables in a dry run.
//!
//! This is constant propagation, with one addition: a variable that is not known still has a typical value, so that a
//! guard which cannot be decided can at least be guessed.

use super::{KnownArgument, KnownCall};
use crate::host_ir::{ArrayId, Expr, Place, ScalarId, Step, Variables};
use crate::plan::Plan;
use crate::schedule::Guard;
use crate::{Element, Prim, Scalar, ScalarType};

/// The guess for an `i64` when the call has no known size to go by.
const TYPICAL_SIZE: i64 = 1024;

/// A scalar that is known, or else a typical value for it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub value: Scalar,
    pub is_known: bool,
}

impl Estimate {
    pub fn known(value: impl Into<Scalar>) -> Self {
        Self { value: value.into(), is_known: true }
    }

    pub fn guess(value: impl Into<Scalar>) -> Self {
        Self { value: value.into(), is_known: false }
    }

    /// Whether a condition is known or guessed to hold.
    pub fn holds(self) -> bool {
        self.value.bits() != 0
    }

    /// The value of an `i64`.
    pub fn integer(self) -> i64 {
        self.value.bits() as i64
    }

    fn is_known_to_be(self, truth: bool) -> bool {
        self.is_known && self.value.scalar_type() == ScalarType::Bool && self.holds() == truth
    }

    /// What a variable holds where two paths meet. The guess is this one's.
    fn join(self, other: Self) -> Self {
        Self { value: self.value, is_known: self.is_known && other.is_known && self.value.bits() == other.value.bits() }
    }
}

/// Every scalar, and the offset of every array.
pub(super) struct State {
    scalars: Vec<Estimate>,
    offsets: Vec<Estimate>,
    /// The guess for an `i64` that is not known. Most are counts of elements, so it is the call's largest size.
    typical_size: i64,
}

/// The values that some variables had at one time.
pub(super) struct Snapshot(Vec<(Place, Estimate)>);

impl State {
    /// The state before the first step.
    pub fn at_entry(plan: &Plan, call: &KnownCall) -> Self {
        let typical_size = call.sizes.iter().flatten().copied().max().unwrap_or(TYPICAL_SIZE);
        let mut state = Self { scalars: Vec::new(), offsets: Vec::new(), typical_size };
        state.make_room(plan.variables);
        for (position, &id) in plan.sizes.iter().enumerate() {
            let size = call.sizes.get(position).copied().flatten();
            state.set(Place::Scalar(id), size.map_or(Estimate::guess(typical_size), Estimate::known));
        }
        for (position, (port, &place)) in plan.signature.params.iter().zip(&plan.params).enumerate() {
            let estimate = match (call.arguments.get(position), place, &port.element) {
                (Some(KnownArgument::Scalar(value)), Place::Scalar(_), _) => Estimate::known(*value),
                (Some(KnownArgument::Offset(bytes)), Place::Array(_), _) => Estimate::known(*bytes as i64),
                (_, Place::Scalar(_), Element::Scalar(of)) => state.typical(*of),
                _ => Estimate::guess(0i64),
            };
            state.set(place, estimate);
        }
        state
    }

    /// Adds the variables of a variant to those of the host program.
    pub fn make_room(&mut self, variables: Variables) {
        self.scalars.resize(self.scalars.len().max(variables.scalars as usize), Estimate::known(0i64));
        self.offsets.resize(self.offsets.len().max(variables.arrays as usize), Estimate::known(0i64));
    }

    /// The guess for a scalar of which only the type is known.
    pub fn typical(&self, of: ScalarType) -> Estimate {
        match of {
            ScalarType::I64 => Estimate::guess(self.typical_size),
            _ => Estimate::guess(Prim::Convert(of).apply(&[1i32.into()])),
        }
    }

    /// The value of a scalar, or the offset of an array.
    pub fn get(&self, place: Place) -> Estimate {
        match place {
            Place::Scalar(ScalarId(id)) => self.scalars[id as usize],
            Place::Array(ArrayId(id)) => self.offsets[id as usize],
        }
    }

    pub fn set(&mut self, place: Place, estimate: Estimate) {
        match place {
            Place::Scalar(ScalarId(id)) => self.scalars[id as usize] = estimate,
            Place::Array(ArrayId(id)) => self.offsets[id as usize] = estimate,
        }
    }

    pub fn evaluate(&self, expr: &Expr) -> Estimate {
        match expr {
            Expr::Const(value) => Estimate::known(*value),
            Expr::Scalar(id) => self.get(Place::Scalar(*id)),
            Expr::Offset(id) => self.get(Place::Array(*id)),
            Expr::Sum(terms) => self.fold(terms, 0, i64::saturating_add),
            Expr::Product(factors) => self.fold(factors, 1, i64::saturating_mul),
            Expr::Prim(prim, operands) => self.apply(*prim, operands),
        }
    }

    fn fold(&self, parts: &[Expr], neutral: i64, combine: fn(i64, i64) -> i64) -> Estimate {
        let mut total = neutral;
        let mut is_known = true;
        for part in parts {
            let part = self.evaluate(part);
            total = combine(total, part.integer());
            is_known &= part.is_known;
        }
        Estimate { value: total.into(), is_known }
    }

    /// Applies an operation. Logic is Kleene's: one operand that is known may decide it.
    fn apply(&self, prim: Prim, operands: &[Expr]) -> Estimate {
        let mut estimates = [Estimate::known(false); 3];
        for (estimate, operand) in estimates.iter_mut().zip(operands) {
            *estimate = self.evaluate(operand);
        }
        let [first, second, third] = estimates;
        let is_known = match prim {
            Prim::And if first.is_known_to_be(false) || second.is_known_to_be(false) => true,
            Prim::Or if first.is_known_to_be(true) || second.is_known_to_be(true) => true,
            Prim::Select if first.is_known_to_be(true) => second.is_known,
            Prim::Select if first.is_known_to_be(false) => third.is_known,
            _ => first.is_known && second.is_known && third.is_known,
        };
        Estimate { value: prim.apply(&estimates.map(|estimate| estimate.value)), is_known }
    }

    /// The conjunction of some guards.
    pub fn all_hold(&self, guards: &[Guard]) -> Estimate {
        let mut all = Estimate::known(true);
        for guard in guards {
            let guard = self.evaluate(&guard.condition);
            if guard.is_known_to_be(false) {
                return guard;
            }
            all = Estimate { value: (all.holds() && guard.holds()).into(), is_known: all.is_known && guard.is_known };
        }
        all
    }

    pub fn snapshot(&self, places: &[Place]) -> Snapshot {
        Snapshot(places.iter().map(|&place| (place, self.get(place))).collect())
    }

    pub fn restore(&mut self, snapshot: &Snapshot) {
        for &(place, estimate) in &snapshot.0 {
            self.set(place, estimate);
        }
    }

    /// Turns variables into guesses.
    pub fn forget(&mut self, places: &[Place]) {
        for &place in places {
            self.set(place, Estimate::guess(self.get(place).value));
        }
    }
}

impl Snapshot {
    /// Joins the present values in, and says whether something that was known no longer is.
    pub fn join(&mut self, state: &State) -> bool {
        let mut has_changed = false;
        for (place, estimate) in &mut self.0 {
            let joined = estimate.join(state.get(*place));
            has_changed |= joined.is_known != estimate.is_known;
            *estimate = joined;
        }
        has_changed
    }
}

/// The variables that some steps may set, at any depth.
pub(super) fn assigned_by(steps: &[Step]) -> Vec<Place> {
    let mut places = Vec::new();
    Step::walk(steps, &mut |step| match step {
        Step::Let(id, _) => places.push(Place::Scalar(*id)),
        Step::Allocate { array, .. } | Step::Own { array, .. } => places.push(Place::Array(*array)),
        Step::Share(array, _) | Step::Image { image: array, .. } => places.push(Place::Array(*array)),
        Step::Read(wait) => places.extend(wait.slots.iter().map(|read| Place::Scalar(read.scalar))),
        Step::Loop(inner) => places.extend(inner.counter.iter().map(|counter| Place::Scalar(counter.index))),
        _ => {}
    });
    places
}
