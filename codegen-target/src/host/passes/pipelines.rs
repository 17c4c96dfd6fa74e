//! Makes sure that each pipeline still has the form in which `tiling/` wrote it.
//!
//! The optimizer has run since. It hoists scalar work out of the stages, which the host gives back to each that needs it.
//! Should it have changed more, the statements become the host's own, and each map an ordinary launch.

use crate::analysis::{HostScalars, WindowFinder};
use crate::ir::{Block, Function, LabelKind, Op, Renaming, Sink, Stmt, backward_slice, rename};

/// Gives how the host's scalars are computed, if any pipeline remains to need that.
pub(super) fn settle(body: &mut Block, function: &Function) -> HostScalars {
    let mut scalars = HostScalars::default();
    let mut has_pipeline = false;
    body.walk(&mut |stmt| has_pipeline |= stmt.label.kind == LabelKind::Pipeline);
    if has_pipeline {
        scalars.add(body, function);
        settle_block(body, function, &scalars);
    }
    scalars
}

fn settle_block(block: &mut Block, function: &Function, scalars: &HostScalars) {
    let mut renaming = Renaming::default();
    for mut stmt in std::mem::take(&mut block.stmts) {
        match &mut stmt.op {
            Op::Parallel(pipeline) if stmt.label.kind == LabelKind::Pipeline => {
                let stages = stages_of(&pipeline.body);
                if stages.is_none_or(|stages| WindowFinder::of_chain(function, scalars, &stages).is_none()) {
                    renaming.extend(stmt.results.iter().copied().zip(pipeline.body.results.iter().copied()));
                    for mut inner in std::mem::take(&mut pipeline.body.stmts) {
                        inner.label = inner.label.derived("apart");
                        block.stmts.push(inner);
                    }
                    continue;
                }
            }
            Op::Parallel(_) => {}
            op => op.blocks_mut().for_each(|inner| settle_block(inner, function, scalars)),
        }
        block.stmts.push(stmt);
    }
    if !renaming.is_empty() {
        rename(block, &renaming);
    }
}

/// The maps of a pipeline's body, each with the scalar work that it needs. The last gives just the body's results.
pub(in crate::host) fn stages_of(body: &Block) -> Option<Vec<Stmt>> {
    let is_map = |stmt: &Stmt| stmt.op.as_parallel().is_some_and(|it| it.sink == Sink::Map && !it.ranges.is_empty());
    let (mut stages, scalars): (Vec<Stmt>, Vec<Stmt>) = body.stmts.iter().cloned().partition(is_map);
    if stages.len() < 2 || stages[stages.len() - 1].results != body.results {
        return None;
    }
    // No stage would take a check along.
    if scalars.iter().any(|stmt| stmt.results.is_empty()) {
        return None;
    }
    for stage in &mut stages {
        let needed: Vec<Stmt> = backward_slice(&scalars, stage.inputs()).into_iter().cloned().collect();
        let Op::Parallel(map) = &mut stage.op else { unreachable!("it is a map") };
        map.body.stmts.splice(..0, needed);
    }
    Some(stages)
}
