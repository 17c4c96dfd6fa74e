//! Induction variables: loop states that only rise or only fall, such as `k` in `while k < n { k += 1; }`.
//!
//! Such a state never passes its first value in the other direction, provided that it cannot wrap. That is known if the
//! loop goes on only while it is short of some limit. The search is in the old function, before the body is emitted.

use rustc_hash::FxHashMap;

use super::Simplifier;
use crate::analysis::Interval;
use crate::ir::{Block, Op, Prim, Value};

/// The condition of an exit is taken apart to this depth.
const MAX_CONDITION_DEPTH: u32 = 6;
/// Each state is held against this many comparisons, so that the time is linear in the size of the loop.
const MAX_COMPARISONS: usize = 64;

/// `low + gap <= high`.
struct Inequality {
    low: Value,
    gap: i128,
    high: Value,
}

/// The operation that gives each value which is defined directly in a loop's body.
type Definitions<'a> = FxHashMap<Value, &'a Op>;

impl Simplifier<'_> {
    /// Bounds each induction variable among a loop's old `state` by its first value.
    pub fn bound_counters(&mut self, body: &Block, state: &[Value], init: &[Value]) {
        if !body.has_exit() {
            return;
        }
        let mut definitions = Definitions::default();
        for stmt in &body.stmts {
            definitions.extend(stmt.results.iter().map(|&result| (result, &stmt.op)));
        }
        let mut while_running = Vec::new();
        for (condition, _) in body.exits() {
            self.find_inequalities(&definitions, condition, false, MAX_CONDITION_DEPTH, &mut while_running);
        }
        while_running.truncate(MAX_COMPARISONS);

        for ((&old, next), &first) in state.iter().zip(&body.results).zip(init) {
            let Some(step) = definitions.get(next).and_then(|op| self.constant_step(op, old)) else { continue };
            let any = Interval::of_type(self.old.type_of(old).scalar);
            let bounds_of_limit = |limit: Value| {
                let varies = definitions.contains_key(&limit) || body.params.contains(&limit);
                if varies { any } else { self.bounds(self.get(limit)) }
            };
            let prevents_wrapping = |&Inequality { low, gap, high }: &Inequality| {
                if step > 0 {
                    low == old && bounds_of_limit(high).greatest - gap + step <= any.greatest
                } else {
                    high == old && bounds_of_limit(low).least + gap + step >= any.least
                }
            };
            if !while_running.iter().any(prevents_wrapping) {
                continue;
            }
            let counter = self.env[old.index()];
            if step > 0 {
                self.info[counter.index()].bounds = Interval { least: self.bounds(first).least, ..any };
                self.learn(first, 0, counter);
            } else {
                self.info[counter.index()].bounds = Interval { greatest: self.bounds(first).greatest, ..any };
                self.learn(counter, 0, first);
            }
        }
    }

    /// The constant that an operation adds to `state`.
    fn constant_step(&self, op: &Op, state: Value) -> Option<i128> {
        match op {
            Op::Prim(Prim::Add, args) if args[0] == state => self.old_constants.integer(args[1]),
            Op::Prim(Prim::Sub, args) if args[0] == state => Some(-self.old_constants.integer(args[1])?),
            _ => None,
        }
    }

    /// Collects the inequalities that hold when `condition` has this truth.
    fn find_inequalities(
        &self,
        definitions: &Definitions<'_>,
        condition: Value,
        truth: bool,
        depth: u32,
        found: &mut Vec<Inequality>,
    ) {
        let Some(depth) = depth.checked_sub(1) else { return };
        match (definitions.get(&condition), truth) {
            (Some(Op::Prim(Prim::Not, args)), _) => self.find_inequalities(definitions, args[0], !truth, depth, found),
            (Some(Op::Prim(Prim::And, args)), true) | (Some(Op::Prim(Prim::Or, args)), false) => {
                for &part in args {
                    self.find_inequalities(definitions, part, truth, depth, found);
                }
            }
            (Some(Op::Prim(prim @ (Prim::Lt | Prim::Le), args)), true) => {
                found.push(Inequality { low: args[0], gap: (*prim == Prim::Lt).into(), high: args[1] });
            }
            (Some(Op::Prim(prim @ (Prim::Lt | Prim::Le), args)), false) => {
                found.push(Inequality { low: args[1], gap: (*prim == Prim::Le).into(), high: args[0] });
            }
            // `&&` and `||` are branches with one constant side. If that side is ruled out, the other was taken.
            (Some(Op::If { condition, then, otherwise }), _) => {
                for (taken, other) in [(true, otherwise), (false, then)] {
                    if let [given] = other.results[..]
                        && self.old_constants.integer(given) == Some((!truth).into())
                    {
                        self.find_inequalities(definitions, *condition, taken, depth, found);
                    }
                }
            }
            _ => {}
        }
    }
}
