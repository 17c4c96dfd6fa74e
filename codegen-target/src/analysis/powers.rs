//! Finds the counters of device loops that are powers of two, as the spans of a butterfly network are. A kernel divides by
//! those with a shift.

use rustc_hash::FxHashMap;

use crate::ir::{Op, Prim, Stmt, Value};

/// How an integer that has at most one bit set was made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PowerOfTwo {
    /// From a constant, only by doubling. Unless that has wrapped, it is positive.
    Doubled,
    /// Also by halving, so that it may be zero. What was halved must not have wrapped.
    Halved,
}

#[derive(Default)]
pub(super) struct Powers(FxHashMap<Value, PowerOfTwo>);

impl Powers {
    pub fn get(&self, value: Value) -> Option<PowerOfTwo> {
        self.0.get(&value).copied()
    }

    /// Takes in a statement, before those inside it. `constant` gives the integers that are known.
    pub fn note(&mut self, stmt: &Stmt, constant: impl Fn(Value) -> Option<i64>) {
        let is_power = |value: Value| constant(value).is_some_and(|number| number > 0 && number.count_ones() == 1);
        let of = |value: Value| if is_power(value) { Some(PowerOfTwo::Doubled) } else { self.get(value) };
        // What an operation does to a power of two, and which operand that is.
        let step = |op: &Op| match op {
            Op::Prim(Prim::Mul, args) if is_power(args[1]) => Some((PowerOfTwo::Doubled, args[0])),
            Op::Prim(Prim::Mul, args) if is_power(args[0]) => Some((PowerOfTwo::Doubled, args[1])),
            Op::Prim(Prim::Shl, args) => Some((PowerOfTwo::Doubled, args[0])),
            Op::Prim(Prim::Div, args) if is_power(args[1]) => Some((PowerOfTwo::Halved, args[0])),
            Op::Prim(Prim::Shr, args) => Some((PowerOfTwo::Halved, args[0])),
            _ => None,
        };
        let mut found = Vec::new();
        if let Op::Loop { init, body, .. } = &stmt.op {
            for (member, &counter) in stmt.op.loop_state().iter().enumerate() {
                let Some(first) = of(init[member]) else { continue };
                let next = body.stmts.iter().find(|inner| inner.results == [body.results[member]]);
                if let Some((kind, from)) = next.and_then(|next| step(&next.op))
                    && from == counter
                {
                    found.push((counter, kind.max(first)));
                }
            }
        } else if let Some((kind, from)) = step(&stmt.op) {
            found.extend(of(from).map(|earlier| (stmt.results[0], kind.max(earlier))));
        }
        self.0.extend(found);
    }
}
