//! Loop states that only rise or only fall, such as `k` in `while k < n { k += 1; }`.

use rustc_hash::FxHashMap;

use super::Simplifier;
use super::linear::Interval;
use crate::ir::{Block, Op, Prim, Value};

/// The first value is below the second, or if the flag is false, at most it.
type Order = (Value, Value, bool);

impl Simplifier<'_> {
    /// Bounds each counter among a loop's old `state` by its first value, if an exit keeps it from wrapping.
    pub fn bound_counters(&mut self, body: &Block, state: &[Value], init: &[Value]) {
        if !body.has_exit() {
            return;
        }
        let defs: FxHashMap<_, _> =
            body.stmts.iter().flat_map(|stmt| stmt.results.iter().map(|&value| (value, &stmt.op))).collect();
        let mut orders = Vec::new();
        body.exits().for_each(|(when, _)| self.find_orders(&defs, when, false, 6, &mut orders));
        for ((&old, next), &first) in state.iter().zip(&body.results).zip(init) {
            let of = self.old.type_of(old).scalar;
            let Some(Op::Prim(prim @ (Prim::Add | Prim::Sub), args)) = defs.get(next) else { continue };
            let Some(step) = self.old_constants.integer(args[1]).filter(|_| args[0] == old) else { continue };
            let (step, all) = (if *prim == Prim::Sub { -step } else { step }, Interval::of(of));
            let is_inside = |value| defs.contains_key(&value) || body.params.contains(&value);
            let bounds = |value| if is_inside(value) { all } else { self.bounds(self.get(value)) };
            let fits = |&(low, high, strict): &Order| match step > 0 {
                true => low == old && bounds(high).1 - i128::from(strict) + step <= all.1,
                false => high == old && bounds(low).0 + i128::from(strict) + step >= all.0,
            };
            if orders.iter().take(64).any(fits) {
                let (counter, Interval(least, greatest)) = (self.env[old.index()], self.bounds(first));
                let (bounds, low, high) = match step > 0 {
                    true => (Interval(least, all.1), first, counter),
                    false => (Interval(all.0, greatest), counter, first),
                };
                self.info[counter.index()].bounds = bounds;
                self.learn(low, 0, high);
            }
        }
    }

    /// Collects the comparisons that hold when `condition` has this truth.
    fn find_orders(
        &self,
        defs: &FxHashMap<Value, &Op>,
        condition: Value,
        truth: bool,
        depth: u32,
        orders: &mut Vec<Order>,
    ) {
        let Some(depth) = depth.checked_sub(1) else { return };
        match (defs.get(&condition), truth) {
            (Some(Op::Prim(Prim::Not, args)), _) => self.find_orders(defs, args[0], !truth, depth, orders),
            (Some(Op::Prim(Prim::And, args)), true) | (Some(Op::Prim(Prim::Or, args)), false) => {
                args.iter().for_each(|&part| self.find_orders(defs, part, truth, depth, orders));
            }
            (Some(Op::Prim(prim @ (Prim::Lt | Prim::Le), args)), _) => {
                orders.push((args[usize::from(!truth)], args[usize::from(truth)], (*prim == Prim::Lt) == truth));
            }
            (Some(Op::If { condition, then, otherwise }), _) => {
                for (taken, other) in [(true, otherwise), (false, then)] {
                    if matches!(other.results[..], [given] if self.old_constants.integer(given) == Some((!truth).into()))
                    {
                        self.find_orders(defs, *condition, taken, depth, orders);
                    }
                }
            }
            _ => {}
        }
    }
}
