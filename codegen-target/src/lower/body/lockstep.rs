//! Runs the first iterations of a search once for all lanes, for as long as they take the same path.
//!
//! The lanes of a bisection start in one state, and their keys enter only through a comparison. Neighbouring elements
//! often have nearby keys, so they part only in the last few iterations. Until then the state is scalar, and nothing is
//! gathered:
//!
//! ```c
//! for (;;) {
//!   if (low >= high) break;
//!   int16 is_below = sorted[middle] <= keys;
//!   if (any(is_below) && !all(is_below)) break;
//!   if (any(is_below)) low = middle + 1; else high = middle;
//! }
//! the loop itself, from that state on
//! ```
//!
//! An iteration that is left changes nothing, since the loop itself runs it again.

use rustc_hash::FxHashSet;

use super::{Context, Emitter};
use crate::ScalarType::Bool;
use crate::ir::{Block, Op, Stmt, Value};
use crate::lower::values::Unrolled;

impl<'k> Emitter<'k> {
    /// For a loop with no range, gives the state in which its lanes part, if they are sure to start together.
    pub(super) fn advance_in_lockstep(
        &mut self,
        context: &Context<'k>,
        init: &[Value],
        body: &'k Block,
    ) -> Option<Vec<Unrolled<'k>>> {
        let in_lanes = self.statements_in_lanes(init, body)?;
        let builder = self.builder;
        let mut state = Vec::new();
        for (&first, &param) in init.iter().zip(&body.params) {
            state.push(builder.var(self.name(param), self.get(first).at(0).to(self.type_in_kernel(param))));
        }
        let (lanes, together) = (context.leavable(), Context::scalar().leavable());
        builder.repeat(|| {
            builder.break_if(self.may_hold_garbage());
            self.bind_all(&body.params, state.iter().map(|var| var.get().into()));
            for (stmt, is_in_lanes) in body.stmts.iter().zip(in_lanes) {
                match stmt.op {
                    Op::Exit { when, .. } => builder.break_if(self.get(when).at(0)),
                    _ if is_in_lanes => self.emit_in_lanes(&lanes, stmt),
                    _ => self.emit(&together, stmt),
                }
            }
            for (var, &next) in state.iter().zip(&body.results) {
                var.set(self.get(next).at(0).to(var.ty()));
            }
        });
        Some(state.iter().map(|var| var.get().into()).collect())
    }

    /// Emits a primitive. If it gives a condition, the loop is left unless the running lanes agree on it.
    fn emit_in_lanes(&mut self, context: &Context<'k>, stmt: &'k Stmt) {
        self.emit(context, stmt);
        if self.is_condition(stmt.results[0]) {
            let holds = self.get(stmt.results[0]);
            let [some_hold, some_fail] =
                [holds.clone(), holds.map(|holds| !holds)].map(|lanes| lanes.and(context.mask.as_ref()).any());
            self.builder.break_if(some_hold & some_fail);
            self.bind(stmt.results[0], some_hold.into());
        }
    }

    fn is_condition(&self, value: Value) -> bool {
        self.source.function.type_of(value) == Bool.into()
    }

    /// For each statement, whether it reads what differs between lanes. It is `None` unless the loop looks something
    /// up, and its state depends on the lanes only through conditions.
    fn statements_in_lanes(&self, init: &[Value], body: &Block) -> Option<Vec<bool>> {
        let is_shared = |value: &Value| match self.is_array(*value) {
            true => self.source.facts.captured.contains(value),
            false => self.get(*value).uniform().is_some(),
        };
        let mut varying: FxHashSet<Value> = body.free_values().into_iter().filter(|value| !is_shared(value)).collect();
        let mut in_lanes = Vec::new();
        for stmt in &body.stmts {
            let reads_varying = stmt.inputs().iter().any(|input| varying.contains(input));
            match stmt.op {
                Op::Prim(..) if reads_varying && !self.is_condition(stmt.results[0]) => varying.extend(&stmt.results),
                Op::Prim(..) => {}
                Op::Load(_) if !reads_varying => {}
                Op::Exit { when, .. } if !varying.contains(&when) => {}
                _ => return None,
            }
            in_lanes.push(reads_varying);
        }
        let starts_together = init.iter().all(|first| !self.is_array(*first) && is_shared(first));
        let stays_together = !body.results.iter().any(|next| varying.contains(next));
        let looks_up = body.any(&|op| matches!(op, Op::Load(_)));
        (starts_together && stays_together && looks_up).then_some(in_lanes)
    }
}
