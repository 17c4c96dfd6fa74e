//! What branches, exits and ranges say about the code that they guard.

use super::linear::{Interval, Linear};
use super::{Def, Simplifier};
use crate::ir::{Prim, Range, Value};

/// `sum >= 0`, in the scope at `depth` from where it was learnt.
pub(super) struct Fact {
    pub sum: Linear,
    pub depth: usize,
    /// How many of the sum's last values list it.
    listed: usize,
}

/// Conditions are taken apart to this depth.
const MAX_CONDITION_DEPTH: usize = 24;

impl Simplifier<'_> {
    /// Records that `sum >= 0`, as a bound of its last `listed` values.
    fn learn_about(&mut self, sum: Option<Linear>, listed: usize) {
        let Some(sum) = sum.filter(|sum| !self.requests.ignore_context && self.extent(sum).0 < 0) else { return };
        let Some(&(last, _)) = sum.terms.last() else { return };
        if self.info(last).facts.iter().rev().take(8).any(|&known| self.facts[known as usize].sum == sum) {
            return;
        }
        for (value, _) in sum.terms.iter().rev().take(listed) {
            self.info[value.index()].facts.push(self.facts.len() as u32);
        }
        self.facts.push(Fact { sum, depth: self.depth(), listed });
    }

    /// Records that `a + gap <= b`.
    pub fn learn(&mut self, a: Value, gap: i128, b: Value) {
        self.learn_about(self.difference(b, a).map(|sum| sum.offset(-gap)), usize::MAX);
    }

    pub fn forget_facts(&mut self, keep: usize) {
        for fact in self.facts.drain(keep..) {
            fact.sum
                .terms
                .iter()
                .rev()
                .take(fact.listed)
                .for_each(|(value, _)| _ = self.info[value.index()].facts.pop());
        }
    }

    /// Records what holds inside a range, for an `index` that has just been made.
    pub fn enter_range(&mut self, index: Value, Range { start, end }: Range) {
        let least = self.bounds(start).0;
        self.info[index.index()].bounds = Interval(least, least.max(self.bounds(end).1 - 1));
        self.learn_about(self.difference(index, start), 1);
        self.learn_about(self.difference(end, index).map(|sum| sum.offset(-1)), 1);
        self.learn(start, 1, end);
        if let Def::Prim(Prim::Span, [from, to, _]) = self.info(end).def
            && least >= 0
        {
            self.learn(from, 1, to);
            self.learn_about(self.difference(to, from).and_then(|sum| sum.plus(-1, &Linear::value(end))), 1);
        }
    }

    /// Records the value of a condition for the rest of the present scope.
    pub fn assume(&mut self, condition: Value, truth: bool) {
        if !self.requests.ignore_context {
            self.take_apart(condition, truth, 0, true);
        }
    }

    /// Learns from a condition. Only if it `settles` do the condition's parts become constants.
    pub fn take_apart(&mut self, condition: Value, truth: bool, depth: usize, settles: bool) {
        if depth > MAX_CONDITION_DEPTH || self.truth(condition).is_some() {
            return;
        }
        if settles {
            let constant = self.constant(truth.into());
            self.set_same(condition, constant);
        }
        // Without settled parts a shared part is visited again, so the depth must stay small.
        let depth = depth + if settles { 1 } else { MAX_CONDITION_DEPTH / 3 };
        match (self.info(condition).def.clone(), truth) {
            (Def::Prim(Prim::Not, [a, ..]), _) => self.take_apart(a, !truth, depth, settles),
            (Def::Prim(Prim::And, [a, b, _]), true) | (Def::Prim(Prim::Or, [a, b, _]), false) => {
                self.take_apart(a, truth, depth, settles);
                self.take_apart(b, truth, depth, settles);
            }
            (Def::Choice([test, then, otherwise]), _) => {
                for (side, taken, other) in [(true, then, otherwise), (false, otherwise, then)] {
                    if self.integer_of(other) == Some((!truth).into()) {
                        self.take_apart(test, side, depth, settles);
                        self.take_apart(taken, truth, depth, settles);
                    }
                }
            }
            (Def::Prim(prim, [a, b, _]), _) if self.new.type_of(a).scalar.is_integer() => match (prim, truth) {
                (Prim::Lt | Prim::Le, true) => self.learn(a, (prim == Prim::Lt).into(), b),
                (Prim::Lt | Prim::Le, false) => self.learn(b, (prim == Prim::Le).into(), a),
                (Prim::Eq, true) | (Prim::Ne, false) => {
                    self.learn(a, 0, b);
                    self.learn(b, 0, a);
                }
                (Prim::Eq | Prim::Ne, _) if settles => {
                    if let Some((a, b)) = [(a, b), (b, a)].into_iter().find(|&(a, b)| self.is_ordered(a, 0, b)) {
                        self.learn(a, 1, b);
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
        sizes.sort_by_key(|&size| (self.bounds(size).1 - self.bounds(size).0, self.info(size).place.depth, size));
        if !self.requests.ignore_context && sizes[0] != sizes[1] && self.constant_of(sizes[1]).is_none() {
            self.set_same(sizes[1], sizes[0]);
            // A load that is proved by way of this must not rise above it.
            self.scope_mut().floor = self.depth();
        }
    }

    fn set_same(&mut self, value: Value, same: Value) {
        self.info[value.index()].same = Some(same);
        self.scope_mut().equated.push(value);
    }
}
