//! Puts conditions into words, such as "n >= 512 and `a` starts on 16 bytes".
//!
//! Guards are written for the host to evaluate. Here their conjunctions are taken apart, constants are moved to one side
//! of each comparison, and the bounds on one quantity are merged. The result is for reading: it ignores overflow, and
//! takes counts not to be negative.

use std::collections::BTreeMap;

use super::labels::Labels;
use super::text::{distinct, enumerate, ticked};
use crate::host_ir::Expr;
use crate::schedule::{Guard, GuardKind};
use crate::{Prim, ScalarType};

/// When some guards hold, if not always. That indices fit 32 bits, or that a count is not negative, goes without saying.
pub(super) fn guards_in_words(guards: &[Guard], labels: &Labels) -> Option<String> {
    let mut conjunction = Conjunction::new(labels);
    for guard in guards {
        match guard.kind {
            GuardKind::Index32 => {}
            GuardKind::SampledShape => conjunction.others.push("sampled arrays are neither thin nor huge".into()),
            GuardKind::Watchdog => conjunction.others.push("a group ends well within the device's time limit".into()),
            _ => conjunction.add(&labels.plain(&guard.condition), true),
        }
    }
    conjunction.bounds.retain(|bounds| bounds.most.is_some() || bounds.least > Some(0));
    conjunction.words()
}

/// When a condition has this truth value.
pub(super) fn condition_in_words(condition: &Expr, truth: bool, labels: &Labels) -> String {
    let mut conjunction = Conjunction::new(labels);
    conjunction.add(&labels.plain(condition), truth);
    conjunction.words().unwrap_or_else(|| "true".into())
}

/// `least <= quantity <= most`.
struct Bounds {
    quantity: Expr,
    least: Option<i128>,
    most: Option<i128>,
}

struct Conjunction<'a> {
    labels: &'a Labels,
    bounds: Vec<Bounds>,
    /// The arrays that must start at a multiple of each number of bytes.
    alignments: BTreeMap<i128, Vec<String>>,
    others: Vec<String>,
}

impl<'a> Conjunction<'a> {
    fn new(labels: &'a Labels) -> Self {
        Self { labels, bounds: Vec::new(), alignments: BTreeMap::new(), others: Vec::new() }
    }

    fn add(&mut self, condition: &Expr, truth: bool) {
        let labels = self.labels;
        if condition.as_constant() == Some(truth.into()) {
            return;
        }
        if let Some(bounds) = Bounds::of(condition, truth) {
            return self.add_bounds(bounds);
        }
        if let Some((quantity, divisor)) = as_divisibility(condition) {
            let is = if truth { "is" } else { "is not" };
            return match quantity {
                Expr::Offset(array) if truth => self.alignments.entry(divisor).or_default().push(labels.array(*array)),
                _ => self.others.push(format!("{} {is} a multiple of {divisor}", labels.listed(quantity))),
            };
        }
        match (condition, truth) {
            (Expr::Prim(Prim::Not, operands), _) => self.add(&operands[0], !truth),
            (Expr::Prim(Prim::And, operands), true) | (Expr::Prim(Prim::Or, operands), false) => {
                for operand in operands {
                    self.add(operand, truth);
                }
            }
            (Expr::Prim(Prim::Or, operands), true) | (Expr::Prim(Prim::And, operands), false) => {
                let [first, second] = [0, 1].map(|at| {
                    let mut alternative = Conjunction::new(labels);
                    alternative.add(&operands[at], truth);
                    alternative.words().unwrap_or_else(|| "true".into())
                });
                self.others.push(format!("({first}, or {second})"));
            }
            (_, true) => self.others.push(labels.listed(condition)),
            (Expr::Scalar(_), false) => self.others.push(format!("not {}", labels.listed(condition))),
            (_, false) => self.others.push(format!("not ({})", labels.listed(condition))),
        }
    }

    fn add_bounds(&mut self, new: Bounds) {
        match self.bounds.iter_mut().find(|old| old.quantity == new.quantity) {
            Some(old) => {
                old.least = old.least.into_iter().chain(new.least).max();
                old.most = old.most.into_iter().chain(new.most).min();
            }
            None => self.bounds.push(new),
        }
    }

    fn words(self) -> Option<String> {
        let mut clauses: Vec<String> = self.bounds.iter().map(|bounds| bounds.words(self.labels)).collect();
        clauses.extend(distinct(self.others));
        for (bytes, arrays) in self.alignments {
            let arrays = ticked(distinct(arrays));
            let verb = if arrays.len() == 1 { "starts" } else { "start" };
            clauses.push(format!("{} {verb} on {bytes} bytes", enumerate(&arrays)));
        }
        (!clauses.is_empty()).then(|| clauses.join(" and "))
    }
}

fn as_i64(expr: &Expr) -> Option<i128> {
    let constant = expr.as_constant()?;
    (constant.scalar_type() == ScalarType::I64).then(|| constant.to_integer())
}

/// The parts of `quantity % divisor == 0`.
fn as_divisibility(condition: &Expr) -> Option<(&Expr, i128)> {
    let Expr::Prim(Prim::Eq, sides) = condition else { return None };
    let [Expr::Prim(Prim::Rem, operands), zero] = &sides[..] else { return None };
    (as_i64(zero)? == 0).then_some((&operands[0], as_i64(&operands[1])?))
}

impl Bounds {
    /// What a comparison of an `i64` with a constant says, if it has this truth value.
    fn of(comparison: &Expr, truth: bool) -> Option<Self> {
        let Expr::Prim(prim @ (Prim::Lt | Prim::Le), sides) = comparison else { return None };
        // The opposite of `a < b` is `b <= a`.
        let (smaller, larger) = if truth { (&sides[0], &sides[1]) } else { (&sides[1], &sides[0]) };
        let gap = i128::from((*prim == Prim::Lt) == truth);
        let mut bounds = match (as_i64(smaller), as_i64(larger)) {
            (Some(least), None) => Self { quantity: larger.clone(), least: Some(least + gap), most: None },
            (None, Some(most)) => Self { quantity: smaller.clone(), least: None, most: Some(most - gap) },
            _ => return None,
        };
        while let Some(simpler) = bounds.without_constant() {
            bounds = simpler;
        }
        Some(bounds)
    }

    /// The same bounds on a quantity without its outermost constant term, factor or divisor.
    fn without_constant(&self) -> Option<Self> {
        let (prim, parts) = match &self.quantity {
            Expr::Sum(terms) => (Prim::Add, terms),
            Expr::Product(factors) => (Prim::Mul, factors),
            Expr::Prim(prim, operands) => (*prim, operands),
            _ => return None,
        };
        let (last, rest) = parts.split_last()?;
        let constant = as_i64(last)?;
        let shifted = |by: i128| [self.least, self.most].map(|bound| bound.map(|bound| bound.saturating_add(by)));
        let [least, most] = match prim {
            Prim::Add => shifted(-constant),
            Prim::Sub => shifted(constant),
            Prim::Mul if constant > 0 => [
                self.least.map(|least| least.saturating_add(constant - 1).div_euclid(constant)),
                self.most.map(|most| most.div_euclid(constant)),
            ],
            Prim::Div if constant > 0 => [
                self.least.map(|least| least.saturating_mul(constant)),
                self.most.map(|most| most.saturating_mul(constant).saturating_add(constant - 1)),
            ],
            // The constant alone decides nothing if it is below the lower bound, and not above the upper one.
            Prim::Max if self.least.is_none_or(|least| constant < least) => {
                self.most.is_none_or(|most| constant <= most).then_some([self.least, self.most])?
            }
            _ => return None,
        };
        let quantity = if prim == Prim::Mul { Expr::product(rest) } else { Expr::sum(rest) };
        (!rest.is_empty()).then_some(Self { quantity, least, most })
    }

    fn words(&self, labels: &Labels) -> String {
        let quantity = labels.compared(&self.quantity);
        // Thresholds are mostly round numbers, so `n < 4096` reads better than `n <= 4095`.
        let upper =
            |most: i128| if most % 2 == 1 { format!("< {}", most.saturating_add(1)) } else { format!("<= {most}") };
        match (self.least, self.most) {
            (Some(least), Some(most)) if least == most => format!("{quantity} == {least}"),
            (Some(least), Some(most)) => format!("{least} <= {quantity} {}", upper(most)),
            (Some(least), None) if least % 2 == 1 => format!("{quantity} > {}", least - 1),
            (Some(least), None) => format!("{quantity} >= {least}"),
            (None, Some(most)) => format!("{quantity} {}", upper(most)),
            (None, None) => unreachable!("a comparison gives a bound"),
        }
    }
}
