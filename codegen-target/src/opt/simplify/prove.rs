//! Proves that sums are not negative, by replacing their latest value with a bound of it until only a constant is left.

use smallvec::SmallVec;

use super::linear::{Interval, Linear};
use super::{Def, Simplifier};
use crate::ir::{Prim, Value};

/// How many steps a proof may take. A check is worth more than a comparison.
const COMPARISON_STEPS: u32 = 24;
const CHECK_STEPS: u32 = 160;
const MAX_PROOF_DEPTH: u32 = 24;
/// How many of the latest facts about one value are tried.
const MAX_FACTS: usize = 12;

impl<'a> Simplifier<'a> {
    /// Whether `a + gap <= b` is known here.
    pub fn is_ordered(&mut self, a: Value, gap: i128, b: Value) -> bool {
        let goal = self.difference(b, a).map(|sum| sum.offset(-gap));
        Prover::new(self, usize::MAX, COMPARISON_STEPS).holds(goal)
    }

    pub fn is_natural(&mut self, value: Value) -> bool {
        let goal = self.linear(value);
        Prover::new(self, usize::MAX, COMPARISON_STEPS).holds(Some(goal))
    }

    /// Whether `0 <= index < size` is known in the scope at `depth`.
    pub fn is_inside(&mut self, index: Value, size: Value, depth: usize) -> bool {
        let goals = [Some(self.linear(index)), self.difference(size, index).map(|sum| sum.offset(-1))];
        goals.into_iter().all(|goal| Prover::new(self, depth, CHECK_STEPS).holds(goal))
    }
}

struct Prover<'s, 'a> {
    known: &'s mut Simplifier<'a>,
    /// Facts from deeper scopes do not count, except those from `supposed` on, which the proof itself supposes.
    scope: usize,
    supposed: usize,
    steps: u32,
    depth: u32,
    in_use: SmallVec<[u32; 8]>,
}

impl<'s, 'a> Prover<'s, 'a> {
    fn new(known: &'s mut Simplifier<'a>, scope: usize, steps: u32) -> Self {
        Self { supposed: known.facts.len(), known, scope, steps, depth: 0, in_use: SmallVec::new() }
    }

    fn holds(&mut self, goal: Option<Linear>) -> bool {
        let Some(goal) = goal else { return false };
        let Interval(least, greatest) = self.known.extent(&goal);
        if least >= 0 || greatest < 0 || self.steps == 0 || self.depth == MAX_PROOF_DEPTH {
            return least >= 0;
        }
        (self.steps, self.depth) = (self.steps - 1, self.depth + 1);
        let (value, factor) = goal.terms[goal.terms.len() - 1];
        let Interval(low, high) = self.known.bounds(value);
        let holds = self.by_facts(&goal, value)
            || self.by_definition(&goal, value)
            || self.with(&goal, value, Some(Linear::constant(if factor > 0 { low } else { high })));
        self.depth -= 1;
        holds
    }

    /// Whether the goal holds with `other` in place of `value`.
    fn with(&mut self, goal: &Linear, value: Value, other: Option<Linear>) -> bool {
        let change = other.and_then(|other| other.plus(-1, &Linear::value(value)));
        self.holds(change.and_then(|change| goal.clone().plus(goal.factor(value).into(), &change)))
    }

    fn with_value(&mut self, goal: &Linear, value: Value, other: Value) -> bool {
        self.with(goal, value, Some(self.known.linear(other)))
    }

    /// Whether the goal follows from `fact >= 0`, in which `value` has a factor of the same sign.
    fn given(&mut self, goal: &Linear, value: Value, fact: Option<Linear>) -> bool {
        let Some(fact) = fact else { return false };
        let [in_goal, in_fact] = [goal, &fact].map(|sum| i128::from(sum.factor(value)).abs());
        // A multiple of `in_fact` that is above `-in_fact` is not negative.
        self.holds(goal.times(in_fact).and_then(|goal| goal.offset(in_fact - 1).plus(-in_goal, &fact)))
    }

    fn by_facts(&mut self, goal: &Linear, value: Value) -> bool {
        (0..self.known.info(value).facts.len()).rev().take(MAX_FACTS).any(|k| {
            let id = self.known.info(value).facts[k];
            let fact = &self.known.facts[id as usize];
            let counts = fact.depth <= self.scope || id as usize >= self.supposed;
            if !counts || (fact.sum.factor(value) > 0) != (goal.factor(value) > 0) || self.in_use.contains(&id) {
                return false;
            }
            self.in_use.push(id);
            let holds = self.given(goal, value, Some(fact.sum.clone()));
            self.in_use.pop();
            holds
        })
    }

    fn at_least(&mut self, value: Value, least: i128) -> bool {
        self.holds(Some(self.known.linear(value).offset(-least)))
    }

    fn by_definition(&mut self, goal: &Linear, value: Value) -> bool {
        let (prim, args @ [a, b, c]) = match self.known.info(value).def {
            Def::Prim(prim, args) if self.known.new.type_of(value).scalar.is_integer() => (prim, args),
            Def::Choice(args) => (Prim::Select, args),
            _ => return false,
        };
        let (from_below, zero) = (goal.factor(value) > 0, || Some(Linear::constant(0)));
        match (prim, from_below) {
            (Prim::Min, true) | (Prim::Max, false) => [b, a].into_iter().all(|side| self.with_value(goal, value, side)),
            (Prim::Min | Prim::Max, _) => [b, a].into_iter().any(|side| self.with_value(goal, value, side)),
            (Prim::Select, _) => [(true, b), (false, c)].into_iter().all(|(truth, side)| {
                let facts = self.known.facts.len();
                self.suppose(a, truth);
                let holds = self.with_value(goal, value, side);
                self.known.forget_facts(facts);
                holds
            }),
            (Prim::Span, false) => {
                self.with(goal, value, zero()) && self.with(goal, value, self.known.difference(b, a))
            }
            (Prim::Span, true) => self.unless_wrapped(goal, value, self.known.difference(b, a)),
            (Prim::Abs, false) => {
                self.with_value(goal, value, a) && self.with(goal, value, self.known.linear(a).times(-1))
            }
            (Prim::And, false) => {
                [b, a].into_iter().any(|side| self.with_value(goal, value, side) && self.at_least(side, 0))
            }
            (Prim::And, true) => self.with(goal, value, zero()) && (self.at_least(b, 0) || self.at_least(a, 0)),
            (Prim::Rem, false) => {
                (self.with(goal, value, Some(self.known.linear(b).offset(-1))) && self.at_least(b, 1))
                    || (self.with_value(goal, value, a) && self.at_least(a, 0))
            }
            (Prim::Rem, true) => {
                (self.with(goal, value, zero()) && self.at_least(a, 0))
                    || (self.with(goal, value, Linear::constant(1).plus(-1, &self.known.linear(b)))
                        && self.at_least(b, 1))
            }
            (Prim::Shr, _) => {
                self.known.shift_of(a, b).is_some_and(|count| self.by_quotient(goal, value, a, 1 << count))
            }
            (Prim::Div, _) => match self.known.integer_of(b) {
                Some(divisor @ 1..) => self.by_quotient(goal, value, a, divisor) && self.at_least(a, 0),
                _ => {
                    let bound = if from_below { zero() } else { Some(self.known.linear(a)) };
                    self.with(goal, value, bound) && self.at_least(a, 0) && self.at_least(b, 0)
                }
            },
            _ => self.unless_wrapped(goal, value, self.known.unwrapped(prim, args)),
        }
    }

    fn suppose(&mut self, condition: Value, truth: bool) {
        self.known.take_apart(condition, truth, 0, false);
        if let Def::Prim(prim @ (Prim::Eq | Prim::Ne), [a, b, _]) = self.known.info(condition).def
            && (prim == Prim::Ne) == truth
            && self.known.new.type_of(a).scalar.is_integer()
            && let Some((low, high)) =
                [(a, b), (b, a)].into_iter().find(|&(a, b)| self.holds(self.known.difference(b, a)))
        {
            self.known.learn(low, 1, high);
        }
    }

    /// Uses that `value` is `dividend / divisor`, rounded down.
    fn by_quotient(&mut self, goal: &Linear, value: Value, dividend: Value, divisor: i128) -> bool {
        let rest = self.known.linear(dividend).plus(-divisor, &Linear::value(value));
        let room = |rest| Linear::constant(divisor - 1).plus(-1, &rest);
        self.given(goal, value, if goal.factor(value) > 0 { rest.and_then(room) } else { rest })
    }

    /// Uses that `value` is `sum`, wrapped. Only wrapping past the top lowers it, and only past the bottom raises it.
    fn unless_wrapped(&mut self, goal: &Linear, value: Value, sum: Option<Linear>) -> bool {
        let Some(sum) = sum else { return false };
        let Interval(least, greatest) = Interval::of(self.known.new.type_of(value).scalar);
        let fits = match goal.factor(value) > 0 {
            true => Linear::constant(greatest).plus(-1, &sum),
            false => Some(sum.clone().offset(-least)),
        };
        self.with(goal, value, Some(sum)) && self.holds(fits)
    }
}
