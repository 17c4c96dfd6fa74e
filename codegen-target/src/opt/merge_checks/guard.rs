//! Merges the checks that only the device can make, and puts their loads under one branch.
//!
//! The branch holds the loads and what is computed from them, so that the loaded values need not all be alive at once.
//! Everything else stays before it, where later stages still see indices as sums.

use rustc_hash::FxHashSet;

use super::cover::{Cover, cover};
use super::{BoundsCheck, Merger, failure_of, remove_checks, write_is_inside};
use crate::ir::{Block, Op, Prim, Renaming, Scalar, Stmt, Value};
use crate::opt::edit::{Writer, refresh};

/// Where lanes differ, the branch masks its loads, which made 12 gathers on PoCL half as slow again. So it is used only
/// where the checks would take PoCL about a second to build.
const LEAST_SAVED_BY_A_BRANCH: usize = 32;

impl Merger<'_> {
    /// Merges checks within each run of statements that can move under a branch.
    pub(super) fn merge_in_place(&mut self, stmts: &mut Vec<Stmt>) {
        let mut run = Vec::new();
        for stmt in std::mem::take(stmts) {
            if self.can_move(&stmt) {
                run.push(stmt);
            } else {
                self.merge_run(std::mem::take(&mut run), stmts);
                stmts.push(stmt);
            }
        }
        self.merge_run(run, stmts);
    }

    /// Loops and nested operations stay out of the branch, since schedules look for them directly in a body.
    fn can_move(&self, stmt: &Stmt) -> bool {
        let must_stay =
            |op: &Op| self.nest.may_assert(op) || matches!(op, Op::Loop { .. } | Op::Parallel(_) | Op::Exit { .. });
        let gives_scalars = stmt.results.iter().all(|&result| !self.function.type_of(result).is_array());
        gives_scalars && !must_stay(&stmt.op) && !stmt.op.blocks().any(|block| block.any(&must_stay))
    }

    fn merge_run(&mut self, mut run: Vec<Stmt>, output: &mut Vec<Stmt>) {
        let mut checks = self.checks_of(&run);
        if checks.len() <= LEAST_SAVED_BY_A_BRANCH {
            return output.append(&mut run);
        }
        // The witnesses come before the branch, so their indices cannot depend on what is loaded in it.
        let loaded = results_of(&run, &find_guarded(&run, &cover(&checks)));
        checks.retain(|check| !check.depends_on(&loaded));
        let cover = cover(&checks);
        // With fewer checks the lines may differ, and take in a load that an index depends on.
        let is_guarded = find_guarded(&run, &cover);
        let loaded = results_of(&run, &is_guarded);
        if cover.saved() < LEAST_SAVED_BY_A_BRANCH || cover.witnesses.iter().any(|check| check.depends_on(&loaded)) {
            return output.append(&mut run);
        }

        let mut witness_checks = Vec::new();
        let mut conditions = Vec::new();
        for witness in &cover.witnesses {
            conditions.extend(self.write_check(witness, &run[witness.position], &mut witness_checks));
        }
        remove_checks(&mut run, &cover);
        let unchecked_loads: FxHashSet<Value> =
            cover.covered.iter().map(|check| run[check.position].results[0]).collect();
        let mut guarded = Vec::new();
        for (stmt, is_guarded) in run.into_iter().zip(is_guarded) {
            if is_guarded { guarded.push(stmt) } else { output.push(stmt) }
        }
        output.append(&mut witness_checks);

        let results: Vec<Value> = guarded.iter().flat_map(|stmt| stmt.results.iter().copied()).collect();
        let then = self.copy(&guarded, &results, &FxHashSet::default());
        let otherwise = self.after_failure(&guarded, &results, &unchecked_loads);
        let mut writer = Writer { function: self.function, stmts: output, origin: &guarded[0].origin };
        let condition = writer.fold(Prim::And, true, &conditions);
        writer.define(results, Op::If { condition, then, otherwise });
        self.has_merged = true;
    }

    /// Writes a witness's checks, and gives their conditions.
    fn write_check(&mut self, witness: &BoundsCheck, load: &Stmt, stmts: &mut Vec<Stmt>) -> [Value; 2] {
        let mut writer = Writer { function: self.function, stmts, origin: &load.origin };
        let size = writer.dim(witness.array, witness.axis);
        self.nest.write_extremes(&mut writer, witness, size).map(|index| {
            let ok = write_is_inside(&mut writer, index, size);
            writer.define(Vec::new(), Op::Check { ok, failure: failure_of(load, witness.axis, index, size) });
            ok
        })
    }

    /// What stands for the guarded statements once a check has failed.
    ///
    /// Later accesses may have been proved from the range of an integer, such as a clamped one. So integers are still
    /// computed, as if the loads gave zero. Nothing is proved from a float.
    fn after_failure(&mut self, guarded: &[Stmt], results: &[Value], loads: &FxHashSet<Value>) -> Block {
        let mut block = self.copy(guarded, results, loads);
        let mut writer = Writer { function: self.function, stmts: &mut block.stmts, origin: &guarded[0].origin };
        for result in &mut block.results {
            let scalar = writer.function.type_of(*result).scalar;
            if scalar.is_float() {
                *result = writer.constant(Scalar::from_bits(scalar, 0));
            }
        }
        block
    }

    /// A block with a copy of the statements, in which the `zeroed` values are not computed.
    fn copy(&mut self, stmts: &[Stmt], results: &[Value], zeroed: &FxHashSet<Value>) -> Block {
        let mut renaming = Renaming::default();
        let mut copies = Vec::new();
        for stmt in stmts {
            let mut copy = refresh(stmt.clone(), self.function, &mut renaming);
            if let [result] = stmt.results[..]
                && zeroed.contains(&result)
            {
                copy.op = Op::Const(Scalar::from_bits(self.function.type_of(result).scalar, 0));
            }
            copies.push(copy);
        }
        Block { params: Vec::new(), stmts: copies, results: results.iter().map(|result| renaming[result]).collect() }
    }
}

/// For each statement of a run, whether it is a covered load or depends on one.
fn find_guarded(run: &[Stmt], cover: &Cover<'_>) -> Vec<bool> {
    let mut is_guarded = vec![false; run.len()];
    for check in &cover.covered {
        is_guarded[check.position] = true;
    }
    let mut guarded_values = FxHashSet::default();
    for (stmt, is_guarded) in run.iter().zip(&mut is_guarded) {
        stmt.for_each_use(&mut |value| *is_guarded |= guarded_values.contains(&value));
        if *is_guarded {
            guarded_values.extend(stmt.results.iter().copied());
        }
    }
    is_guarded
}

fn results_of(run: &[Stmt], is_chosen: &[bool]) -> FxHashSet<Value> {
    let chosen = run.iter().zip(is_chosen).filter(|(_, is_chosen)| **is_chosen);
    chosen.flat_map(|(stmt, _)| stmt.results.iter().copied()).collect()
}
