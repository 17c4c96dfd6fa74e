//! Fuses the chains in a loop's body where that holds more than maps, such as a total or a test for convergence.
//!
//! The choice between the forms stands outside the loop, so that at small sizes the loop is just as it was, and can stay
//! on the device:
//!
//! ```text
//! if the sizes are worth it { for t in 0..n { …; the pipeline; … } } else { for t in 0..n { …; the maps; … } }
//! ```

use super::chains::{Chain, Chains, replace_members};
use super::steps::{WORTHWHILE_SHARE, is_steady};
use super::writing::{copy, write_pipeline};
use super::{Tiler, describe, pipeline_label, sizes};
use crate::host_ir::Expr;
use crate::ir::{Block, Function, LabelKind, Op, Renaming, Stmt, Value};
use crate::opt::Writer;

impl Tiler<'_> {
    /// Makes a loop a choice between itself and a fused copy, if that may pay. The condition goes `before` it.
    pub(super) fn tile_iterations(&mut self, function: &mut Function, stmt: &mut Stmt, before: &mut Vec<Stmt>) {
        let Op::Loop { body, .. } = &stmt.op else { return };
        let mut chains = Chains::new(self, function, body).find_all();
        let mut conditions = Vec::new();
        chains.retain(|chain| {
            let condition = self.condition_in_loop(function, stmt, body, chain);
            conditions.extend(condition.clone());
            condition.is_some()
        });
        let Some(first) = chains.first() else { return };
        let form = pipeline_label(&body.stmts[first.last()]);

        let mut renaming = Renaming::default();
        let mut fused = copy(function, std::slice::from_ref(stmt), &mut renaming).remove(0);
        let Op::Loop { body, .. } = &mut fused.op else { unreachable!("it is a copy of a loop") };
        replace_members(body, &chains, |members, chain| {
            let results: Vec<Value> = chain.results.iter().map(|result| renaming[result]).collect();
            let mut stmts = write_pipeline(function, members, &results, pipeline_label(members.last()?)).stmts;
            stmts[0].results = results;
            Some(stmts)
        });
        name_apart(&mut fused);
        let unfused = copy(function, std::slice::from_ref(stmt), &mut Renaming::default()).remove(0);

        let condition =
            self.write_choice(&mut Writer::new(function, before, &stmt.origin), &form, &sizes::all_of(conditions));
        let side = |only: Stmt| Block { params: Vec::new(), results: only.results.clone(), stmts: vec![only] };
        let choice = Op::If { condition, then: side(fused), otherwise: side(unfused) };
        *stmt = Stmt::new(stmt.results.clone(), choice, &stmt.origin);
    }

    /// The sizes at which a chain in the body of a loop is to be fused, if there are any.
    fn condition_in_loop(&mut self, function: &Function, stmt: &Stmt, body: &Block, chain: &Chain) -> Option<Expr> {
        let choice = chain.choice.as_ref().filter(|it| it.fused_cost <= WORTHWHILE_SHARE * it.unfused_cost)?;
        if !is_steady(chain, body) {
            return None;
        }
        let members: Vec<Stmt> = chain.members.iter().map(|&position| body.stmts[position].clone()).collect();
        let (last, producers) = members.split_last()?;
        let label = pipeline_label(last);
        let condition = sizes::is_worthwhile(&chain.pipeline, choice, self.machine, 1);
        let unfused = body.stmts.iter().chain([stmt]).map(|other| &other.label);
        let condition = self.unless_pinned(condition, [&label], unfused)?;
        let (what, why) = (describe(producers, function), choice.reason(self.machine));
        self.note_fused(&last.origin, format!("{what} computed a tile at a time by `{label}`: {why}"));
        Some(condition)
    }
}

/// Gives the launches of a fused copy names of their own, so that those of the loop as it was keep theirs.
fn name_apart(stmt: &mut Stmt) {
    if !matches!(stmt.label.kind, LabelKind::None | LabelKind::Pipeline) {
        stmt.label = stmt.label.derived("tiled");
    }
    if stmt.op.as_parallel().is_none() {
        stmt.op.blocks_mut().flat_map(|block| &mut block.stmts).for_each(name_apart);
    }
}
