//! Proves that an affine form is not negative, which is what removes bounds checks, clamps and comparisons.
//!
//! It is Fourier-Motzkin elimination on demand, in the spirit of Bodik, Gupta and Sarkar's "ABCD: Eliminating Array
//! Bounds Checks on Demand" (2000). The goal's latest value is replaced by a bound of it, until intervals alone settle
//! what is left. A bound comes from a fact, from the value's definition, or from its interval. For `a[min(i + 1, n - 1)]`:
//!
//! ```text
//! n - 1 - m >= 0           with m = min(i + 1, n - 1)
//! n - 1 - (n - 1) >= 0     since m is at most either operand
//! ```
//!
//! The search backtracks, and gives up after a fixed number of steps. So it is sound but not complete.

use smallvec::SmallVec;

use super::linear::{Linear, limited};
use super::{Def, Simplifier};
use crate::analysis::{Interval, Side};
use crate::ir::{Prim, Value};

/// How many steps a proof about a comparison may take. Most comparisons cannot be settled, and use all of them.
const COMPARISON_STEPS: u32 = 24;
/// A bounds check costs a kernel far more than a comparison, and is worth a longer search.
const CHECK_STEPS: u32 = 160;
/// Bounds the recursion, and keeps one hopeless line of a search from taking all its steps.
const MAX_PROOF_DEPTH: u32 = 24;
/// How many of the latest facts about one value are tried. Inner scopes have the sharpest.
const MAX_FACTS: usize = 12;

impl Simplifier<'_> {
    /// Whether `low + gap <= high` is known here.
    pub fn is_ordered(&mut self, low: Value, gap: i128, high: Value) -> bool {
        let goal = self.slack(low, gap, high);
        Prover::new(self, usize::MAX, COMPARISON_STEPS).holds(goal)
    }

    /// The two values with the lesser first, if it is known here which that is.
    pub fn in_order(&mut self, a: Value, b: Value) -> Option<[Value; 2]> {
        [[a, b], [b, a]].into_iter().find(|&[low, high]| self.is_ordered(low, 0, high))
    }

    pub fn is_natural(&mut self, value: Value) -> bool {
        Prover::new(self, usize::MAX, COMPARISON_STEPS).is_at_least(value, 0)
    }

    /// Whether `0 <= index < size` is known in the scope at `depth`.
    pub fn is_inside(&mut self, index: Value, size: Value, depth: usize) -> bool {
        let goals = [Some(self.linear(index)), self.slack(index, 1, size)];
        goals.into_iter().all(|goal| Prover::new(self, depth, CHECK_STEPS).holds(goal))
    }
}

/// `form >= 0`, and the value that is to be eliminated from it.
struct Goal {
    form: Linear,
    value: Value,
    coefficient: i128,
}

impl Goal {
    /// Which bound of the value it takes.
    fn side(&self) -> Side {
        if self.coefficient > 0 { Side::Lower } else { Side::Upper }
    }
}

struct Prover<'s, 'a> {
    known: &'s mut Simplifier<'a>,
    /// Facts from deeper scopes than this do not count,
    deepest_scope: usize,
    /// except those from this one on, which the proof itself supposes.
    first_supposed: usize,
    steps_left: u32,
    depth: u32,
    /// The facts that the present line of the search has used. To use one twice would go in a circle.
    in_use: SmallVec<[u32; 8]>,
}

impl<'s, 'a> Prover<'s, 'a> {
    fn new(known: &'s mut Simplifier<'a>, deepest_scope: usize, steps_left: u32) -> Self {
        Self { first_supposed: known.facts.len(), known, deepest_scope, steps_left, depth: 0, in_use: SmallVec::new() }
    }

    /// Whether `form >= 0` can be proved. `None` is a form that grew too large.
    fn holds(&mut self, form: Option<Linear>) -> bool {
        let Some(form) = form else { return false };
        let range = self.known.range_of(&form);
        if range.least >= 0 {
            return true;
        }
        if range.greatest < 0 || self.steps_left == 0 || self.depth == MAX_PROOF_DEPTH {
            return false;
        }
        let &(value, coefficient) = form.terms.last().expect("a constant is settled by its range");
        let goal = Goal { form, value, coefficient };
        let interval_end = *self.known.bounds(value).end(goal.side());
        self.steps_left -= 1;
        self.depth += 1;
        let holds = self.by_facts(&goal) || self.by_definition(&goal) || self.holds_at_number(&goal, interval_end);
        self.depth -= 1;
        holds
    }

    fn is_at_least(&mut self, value: Value, least: i128) -> bool {
        self.holds(Some(self.known.linear(value).offset(-least)))
    }

    /// Whether the goal holds with `bound` in the place of its value.
    fn holds_at(&mut self, goal: &Goal, bound: &Linear) -> bool {
        self.holds(limited(goal.form.clone().substitute(goal.value, bound)))
    }

    fn holds_at_value(&mut self, goal: &Goal, bound: Value) -> bool {
        self.holds_at(goal, &self.known.linear(bound))
    }

    fn holds_at_number(&mut self, goal: &Goal, bound: i128) -> bool {
        self.holds_at(goal, &Linear::constant(bound))
    }

    /// Whether the goal follows from `fact >= 0`, in which its value has a coefficient of the same sign.
    fn follows_from(&mut self, goal: &Goal, fact: &Linear) -> bool {
        let in_fact = fact.coefficient(goal.value).abs();
        // A multiple of `in_fact` that is above `-in_fact` is not negative.
        let scaled = limited(goal.form.times(in_fact).offset(in_fact - 1));
        self.holds(scaled.and_then(|scaled| limited(scaled.plus(-goal.coefficient.abs(), fact))))
    }

    fn by_facts(&mut self, goal: &Goal) -> bool {
        for position in (0..self.known.info(goal.value).facts.len()).rev().take(MAX_FACTS) {
            let id = self.known.info(goal.value).facts[position];
            let fact = &self.known.facts[id as usize];
            let is_in_force = fact.depth <= self.deepest_scope || id as usize >= self.first_supposed;
            let bounds_that_side = (fact.form.coefficient(goal.value) > 0) == (goal.coefficient > 0);
            if !is_in_force || !bounds_that_side || self.in_use.contains(&id) {
                continue;
            }
            self.in_use.push(id);
            let holds = self.follows_from(goal, &fact.form.clone());
            self.in_use.pop();
            if holds {
                return true;
            }
        }
        false
    }

    /// Each rule tries the bound first and its side conditions after, since the bound is the likelier to fail.
    fn by_definition(&mut self, goal: &Goal) -> bool {
        use Side::{Lower, Upper};
        let (prim, args @ [a, b, c]) = match self.known.info(goal.value).def {
            Def::Prim(prim, args) if self.known.scalar_type(goal.value).is_integer() => (prim, args),
            Def::Choice(args) => (Prim::Select, args),
            _ => return false,
        };
        match (prim, goal.side()) {
            (Prim::Min, Lower) | (Prim::Max, Upper) => self.holds_at_value(goal, b) && self.holds_at_value(goal, a),
            (Prim::Min, Upper) | (Prim::Max, Lower) => self.holds_at_value(goal, b) || self.holds_at_value(goal, a),
            (Prim::Select, _) => self.holds_in_case(goal, a, true, b) && self.holds_in_case(goal, a, false, c),
            (Prim::Span, Upper) => {
                self.holds_at_number(goal, 0)
                    && self.known.difference(b, a).is_some_and(|length| self.holds_at(goal, &length))
            }
            (Prim::Span, Lower) => self.holds_unless_wrapped(goal, self.known.difference(b, a)),
            (Prim::Abs, Upper) => self.holds_at_value(goal, a) && self.holds_at(goal, &self.known.linear(a).times(-1)),
            (Prim::And, Upper) => [b, a].into_iter().any(|it| self.holds_at_value(goal, it) && self.is_at_least(it, 0)),
            (Prim::And, Lower) => self.holds_at_number(goal, 0) && (self.is_at_least(b, 0) || self.is_at_least(a, 0)),
            (Prim::Rem, Upper) => {
                (self.holds_at(goal, &self.known.linear(b).offset(-1)) && self.is_at_least(b, 1))
                    || (self.holds_at_value(goal, a) && self.is_at_least(a, 0))
            }
            (Prim::Rem, Lower) => {
                (self.holds_at_number(goal, 0) && self.is_at_least(a, 0))
                    || (self.holds_at(goal, &self.known.linear(b).times(-1).offset(1)) && self.is_at_least(b, 1))
            }
            (Prim::Shr, _) => self.known.shift_count(a, b).is_some_and(|count| self.by_quotient(goal, a, 1 << count)),
            (Prim::Div, _) if let Some(divisor @ 1..) = self.known.integer_of(b) => {
                self.by_quotient(goal, a, divisor) && self.is_at_least(a, 0)
            }
            (Prim::Div, Lower) => self.holds_at_number(goal, 0) && self.is_at_least(a, 0) && self.is_at_least(b, 0),
            (Prim::Div, Upper) => self.holds_at_value(goal, a) && self.is_at_least(a, 0) && self.is_at_least(b, 0),
            _ => self.holds_unless_wrapped(goal, self.known.unwrapped(prim, args)),
        }
    }

    /// Whether the goal holds at `chosen`, supposing that `condition` has this truth.
    fn holds_in_case(&mut self, goal: &Goal, condition: Value, truth: bool, chosen: Value) -> bool {
        let facts_before = self.known.facts.len();
        self.known.suppose(condition, truth);
        // Values that are in order and unequal are at least 1 apart.
        if let Def::Prim(prim @ (Prim::Eq | Prim::Ne), [a, b, _]) = self.known.info(condition).def
            && (prim == Prim::Ne) == truth
            && self.known.scalar_type(a).is_integer()
            && let Some([low, high]) =
                [[a, b], [b, a]].into_iter().find(|&[low, high]| self.holds(self.known.slack(low, 0, high)))
        {
            self.known.learn(low, 1, high);
        }
        let holds = self.holds_at_value(goal, chosen);
        self.known.forget_facts(facts_before);
        holds
    }

    /// Uses that the value is `dividend / divisor` rounded down, and so leaves a remainder in `0..divisor`.
    fn by_quotient(&mut self, goal: &Goal, dividend: Value, divisor: i128) -> bool {
        let remainder = self.known.linear(dividend).plus(-divisor, &Linear::atom(goal.value));
        let fact = match goal.side() {
            Side::Lower => Linear::constant(divisor - 1).minus(&remainder),
            Side::Upper => remainder,
        };
        limited(fact).is_some_and(|fact| self.follows_from(goal, &fact))
    }

    /// Uses that the value is `form`, wrapped. Only wrapping past the top lowers it, and only past the bottom raises it.
    fn holds_unless_wrapped(&mut self, goal: &Goal, form: Option<Linear>) -> bool {
        let Some(form) = form else { return false };
        let limits = Interval::of_type(self.known.scalar_type(goal.value));
        let room = match goal.side() {
            Side::Lower => Linear::constant(limits.greatest).minus(&form),
            Side::Upper => form.clone().offset(-limits.least),
        };
        self.holds_at(goal, &form) && self.holds(Some(room))
    }
}
