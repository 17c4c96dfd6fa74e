//! What branches, exits and ranges say about the code that they guard.
//!
//! A fact is an inequality between integers. Facts form a stack, which is cut back when a scope closes, and each value
//! lists the facts that can bound it, for the prover to try.

use super::linear::{Linear, limited};
use super::{Def, Simplifier};
use crate::analysis::Interval;
use crate::ir::{Prim, Range, Value};

/// Conditions are taken apart to this depth.
const MAX_CONDITION_DEPTH: usize = 24;
/// A supposition marks no part as known, so it visits a shared part again for each use. Its depth must stay small.
const MAX_SUPPOSITION_DEPTH: usize = 3;
/// A count is taken apart to this depth, which is enough for a range with any step.
const MAX_COUNT_DEPTH: usize = 4;
/// A fact is compared with this many of the latest about its last value, so as not to be listed twice.
const COMPARED_FACTS: usize = 8;

/// `form >= 0`.
pub(super) struct Fact {
    pub form: Linear,
    /// The depth of the scope that it was learnt in.
    pub depth: usize,
    /// How many of the form's last values list it.
    listed_by: usize,
}

/// Which of a fact's values it is to be a bound of.
#[derive(Clone, Copy)]
enum Bounding {
    LastValue,
    AllValues,
}

/// How long a condition is taken to hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Premise {
    /// For the rest of the scope, in which the condition and its parts become constants.
    Assumed,
    /// For one case of a proof, which then forgets what it has learnt.
    Supposed,
}

impl Simplifier<'_> {
    /// Records that `form >= 0`, unless the intervals alone show that.
    fn add_fact(&mut self, form: Option<Linear>, bounding: Bounding) {
        let Some(form) = form else { return };
        let Some(&last) = form.atoms().next_back() else { return };
        if self.requests.ignore_context || self.range_of(&form).is_natural() {
            return;
        }
        let mut latest = self.info(last).facts.iter().rev().take(COMPARED_FACTS);
        if latest.any(|&known| self.facts[known as usize].form == form) {
            return;
        }
        let listed_by = match bounding {
            Bounding::LastValue => 1,
            Bounding::AllValues => form.terms.len(),
        };
        for value in form.atoms().rev().take(listed_by) {
            self.info[value.index()].facts.push(self.facts.len() as u32);
        }
        self.facts.push(Fact { form, depth: self.depth(), listed_by });
    }

    /// Records that `low + gap <= high`.
    pub fn learn(&mut self, low: Value, gap: i128, high: Value) {
        self.add_fact(self.slack(low, gap, high), Bounding::AllValues);
    }

    /// Forgets all but the first `kept` facts.
    pub fn forget_facts(&mut self, kept: usize) {
        for fact in self.facts.drain(kept..) {
            for value in fact.form.atoms().rev().take(fact.listed_by) {
                self.info[value.index()].facts.pop();
            }
        }
    }

    /// Records what holds inside a range, for an `index` that has just been made.
    pub fn enter_range(&mut self, index: Value, Range { start, end }: Range) {
        let least = self.bounds(start).least;
        self.info[index.index()].bounds = Interval::new(least, least.max(self.bounds(end).greatest - 1));
        self.add_fact(self.slack(start, 0, index), Bounding::LastValue);
        self.add_fact(self.slack(index, 1, end), Bounding::LastValue);
        self.learn(start, 1, end);
        if least >= 0 {
            self.learn_from_positive(end, MAX_COUNT_DEPTH);
        }
    }

    /// Learns from a count that it is not 0, as that of a range with an index is not.
    fn learn_from_positive(&mut self, count: Value, depth: usize) {
        match self.info(count).def {
            _ if depth == 0 => {}
            // It is then the difference of the ends.
            Def::Prim(Prim::Span, [from, to, _]) => {
                self.learn(from, 1, to);
                let excess = self.difference(to, from).and_then(|length| limited(length.minus(&Linear::atom(count))));
                self.add_fact(excess, Bounding::LastValue);
                if self.integer_of(from) == Some(0) {
                    self.learn_from_positive(to, depth - 1);
                }
            }
            // A range with a step has such a count.
            Def::Prim(Prim::Select, [condition, then, otherwise]) => {
                let truth = self.integer_of(otherwise) == Some(0);
                if !truth && self.integer_of(then) != Some(0) {
                    return;
                }
                self.assume(condition, truth);
                self.learn(count, 0, if truth { then } else { otherwise });
                if let Def::Prim(Prim::Lt, [low, high, _]) = self.info(condition).def
                    && truth
                    && self.integer_of(low) == Some(0)
                {
                    self.learn_from_positive(high, depth - 1);
                }
            }
            _ => {}
        }
    }

    /// Records the value of a condition for the rest of the present scope.
    pub fn assume(&mut self, condition: Value, truth: bool) {
        if !self.requests.ignore_context {
            self.learn_from(condition, truth, Premise::Assumed, MAX_CONDITION_DEPTH);
        }
    }

    /// Records the inequalities that follow from a condition, for the caller to forget again.
    pub fn suppose(&mut self, condition: Value, truth: bool) {
        self.learn_from(condition, truth, Premise::Supposed, MAX_SUPPOSITION_DEPTH);
    }

    /// Learns from a condition, and from its parts down to `depth` levels below it.
    fn learn_from(&mut self, condition: Value, truth: bool, premise: Premise, depth: usize) {
        if self.truth(condition).is_some() {
            return;
        }
        if premise == Premise::Assumed {
            let constant = self.constant(truth.into());
            self.set_same(condition, constant);
        }
        let learn_from_part = |this: &mut Self, part, truth| {
            if depth > 0 {
                this.learn_from(part, truth, premise, depth - 1);
            }
        };
        match (self.info(condition).def.clone(), truth) {
            (Def::Prim(Prim::Not, [a, ..]), _) => learn_from_part(self, a, !truth),
            (Def::Prim(Prim::And, [a, b, _]), true) | (Def::Prim(Prim::Or, [a, b, _]), false) => {
                learn_from_part(self, a, truth);
                learn_from_part(self, b, truth);
            }
            // `&&` and `||` are branches with one constant side. If that side is ruled out, the other was taken.
            (Def::Choice([test, then, otherwise]), _) => {
                for (side, taken, other) in [(true, then, otherwise), (false, otherwise, then)] {
                    if self.integer_of(other) == Some((!truth).into()) {
                        learn_from_part(self, test, side);
                        learn_from_part(self, taken, truth);
                    }
                }
            }
            (Def::Prim(prim, [a, b, _]), _) if self.scalar_type(a).is_integer() => match (prim, truth) {
                (Prim::Lt, true) => self.learn(a, 1, b),
                (Prim::Le, true) => self.learn(a, 0, b),
                (Prim::Lt, false) => self.learn(b, 0, a),
                (Prim::Le, false) => self.learn(b, 1, a),
                (Prim::Eq, true) | (Prim::Ne, false) => {
                    self.learn(a, 0, b);
                    self.learn(b, 0, a);
                }
                // This starts a proof, so the prover does it for itself, within its own budget.
                (Prim::Eq | Prim::Ne, _) if premise == Premise::Assumed => {
                    if let Some([low, high]) = self.in_order(a, b) {
                        self.learn(low, 1, high);
                    }
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Uses one of two equal sizes for both from here on: the one that is better known, or else the earlier.
    pub fn equate(&mut self, sizes: [Value; 2]) {
        let mut sizes = sizes.map(|size| self.resolve(size));
        sizes.sort_by_key(|&size| {
            let Interval { least, greatest } = self.bounds(size);
            (greatest - least, self.info(size).place.depth, size)
        });
        let [kept, replaced] = sizes;
        if !self.requests.ignore_context && kept != replaced && self.constant_of(replaced).is_none() {
            self.set_same(replaced, kept);
            // A load that is proved by way of this must not rise above it.
            self.scope_mut().floor = self.depth();
        }
    }

    fn set_same(&mut self, value: Value, same: Value) {
        self.info[value.index()].same = Some(same);
        self.scope_mut().equated.push(value);
    }
}
