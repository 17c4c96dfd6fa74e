//! Assignment to a tuple of places.

use super::Checker;
use super::expr::Operand;
use super::types::Val;
use crate::front::diagnostic::{Result, fail};
use crate::front::limits::with_stack;
use crate::front::syntax::{Binary, Expr, ExprKind};

impl Checker<'_, '_> {
    /// The value and every subscript are computed first. Then the places are written from left to right.
    pub fn assign_tuple(&mut self, target: &Expr, op: Option<Binary>, value: &Expr) -> Result<()> {
        if let Some(op) = op {
            fail!(target.span, "a tuple of places takes only `=`; write a `{}=` for each of them", op.symbol());
        }
        let (whole, mut parts) = (self.expr(value)?, Vec::new());
        self.pair_with_places(target, whole, value, &mut parts)?;
        let places = parts.iter().map(|(target, _)| self.place(target)).collect::<Result<Vec<_>>>()?;
        // A view that is copied only after the first store would keep all of the old array alive.
        for (_, (_, (new, _))) in places.iter().zip(&mut parts).filter(|(place, _)| place.is_region()) {
            *new = self.snapshot(new.clone());
        }
        places.into_iter().zip(parts).try_for_each(|(place, (target, new))| self.store(target, place, None, new))
    }

    /// `written` is the innermost expression that gives all of `value`.
    fn pair_with_places<'s>(
        &mut self,
        target: &'s Expr,
        value: Val,
        written: &Expr,
        parts: &mut Vec<(&'s Expr, Operand)>,
    ) -> Result<()> {
        let ExprKind::Tuple(targets) = &target.kind else {
            parts.push((target, (value, written.span)));
            return Ok(());
        };
        let Some(members) = value.members(targets.len()) else {
            let (count, found) = (targets.len(), self.describe(&value));
            fail!(target.span, "this takes a tuple of {count}, but the value has type `{found}`");
        };
        for (k, (target, member)) in targets.iter().zip(members).enumerate() {
            let written = match &written.kind {
                ExprKind::Tuple(members) => &members[k],
                _ => written,
            };
            with_stack(|| self.pair_with_places(target, member, written, parts))?;
        }
        Ok(())
    }
}
