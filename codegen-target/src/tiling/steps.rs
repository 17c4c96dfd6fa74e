//! Time tiling: runs several iterations of a loop of stencils on one tile before it goes on to the next.
//!
//! The loop is unrolled, and the maps of the copies are a chain like any other. So the state passes through memory once
//! for several steps, at the cost of a halo that grows with each. The loop as it was takes the steps that are left, and
//! all of them at sizes that are not worth tiles:
//!
//! ```text
//! for t in 0..n { u = step(u); }      let rounds = if the sizes are worth it { n / 4 } else { 0 };
//!                                     for r in 0..rounds { u = the pipeline step(step(step(step(u)))); }
//!                                     for t in 4 * rounds..n { u = step(u); }
//! ```

use super::chains::{Chain, Chains, MOST_STAGES};
use super::writing::{copy, write_pipeline};
use super::{Tiler, pipeline_label, sizes};
use crate::host_ir::ScalarId;
use crate::ir::{Block, Function, Op, Origin, Prim, Range, Renaming, ScalarType, Stmt, Value};
use crate::opt::Writer;
use crate::schedule::TileChoice;

/// The numbers of steps that are tried. Each step is code of its own, which takes time to build.
const STEPS: [usize; 3] = [1, 2, 4];
/// More steps are taken only if each then takes at most this share of the time.
pub(super) const WORTHWHILE_SHARE: f64 = 0.85;

/// The body of a loop over rounds of several steps.
struct Round {
    steps: usize,
    body: Block,
    chain: Chain,
    choice: TileChoice,
}

impl Tiler<'_> {
    /// Puts a loop over rounds among the statements `before` a loop, if its body is a chain. Tells whether it did.
    pub(super) fn tile_steps(&mut self, function: &mut Function, stmt: &mut Stmt, before: &mut Vec<Stmt>) -> bool {
        let Op::Loop { range: Some(range), init, body } = &mut stmt.op else { return false };
        let Some(Round { steps, body: round, chain, choice }) = self.best_round(function, *range, body, &stmt.origin)
        else {
            return false;
        };
        let members: Vec<Stmt> = chain.members.iter().map(|&position| round.stmts[position].clone()).collect();
        let label = pipeline_label(&members[members.len() - 1]);
        let condition = sizes::is_worthwhile(&chain.pipeline, &choice, self.machine, steps);
        let unfused = members.iter().map(|member| &member.label).chain([&stmt.label]);
        let Some(is_worthwhile) = self.unless_pinned(condition, [&label], unfused) else { return false };
        let what = if steps == 1 { "each iteration runs".into() } else { format!("{steps} iterations at once run") };
        self.note_fused(&stmt.origin, format!("{what} a tile at a time in `{label}`: {}", choice.reason(self.machine)));

        let pipeline = write_pipeline(function, &members, &chain.results, label.clone());
        let given: Renaming = chain.results.iter().copied().zip(pipeline.results).collect();
        let scalars = round.stmts.into_iter().filter(|inner| inner.op.as_parallel().is_none());
        let round = Block {
            params: round.params,
            stmts: scalars.chain(pipeline.stmts).collect(),
            results: round.results.iter().map(|result| *given.get(result).unwrap_or(result)).collect(),
        };
        let state: Vec<Value> =
            stmt.results.iter().map(|&result| function.new_value(function.type_of(result))).collect();

        let mut writer = Writer::new(function, before, &stmt.origin);
        let [zero, steps] = [0, steps as i64].map(|number| writer.constant(number));
        let is_worthwhile = self.write_choice(&mut writer, &label, &is_worthwhile);
        let iterations = writer.prim(Prim::Span, &[range.start, range.end]);
        let whole_rounds = writer.prim(Prim::Div, &[iterations, steps]);
        let rounds = writer.prim(Prim::Select, &[is_worthwhile, whole_rounds, zero]);
        let done = writer.prim(Prim::Mul, &[rounds, steps]);
        range.start = writer.prim(Prim::Add, &[range.start, done]);
        let rounds = Some(Range { start: zero, end: rounds });
        let op = Op::Loop { range: rounds, init: std::mem::replace(init, state.clone()), body: round };
        before.push(Stmt { label: stmt.label.derived("rounds"), ..Stmt::new(state, op, &stmt.origin) });
        true
    }

    fn best_round(&mut self, function: &mut Function, range: Range, body: &Block, origin: &Origin) -> Option<Round> {
        let maps = body.stmts.iter().filter(|stmt| stmt.op.as_parallel().is_some()).count();
        if !self.holds_only_maps(function, body) {
            return None;
        }
        let mut best: Option<Round> = None;
        for steps in STEPS.into_iter().filter(|steps| (2..=MOST_STAGES).contains(&(steps * maps))) {
            let round = unrolled(function, range, body, steps, origin);
            self.host.add(&round, function);
            let Some(chain) = Chains::new(self, function, &round).whole() else { break };
            // Where no element reads another's, more steps are only more code for what needs no tiles.
            let pipeline = &chain.pipeline;
            if steps > 1 && pipeline.axes_to_cut().into_iter().all(|axis| pipeline.halo(axis).as_integer() == Some(0)) {
                break;
            }
            let Some(choice) = TileChoice::best(pipeline, self.machine) else { break };
            let cost_to_beat = match &best {
                Some(best) => best.choice.fused_cost / best.steps as f64,
                None => choice.unfused_cost / steps as f64,
            };
            if choice.fused_cost / steps as f64 <= WORTHWHILE_SHARE * cost_to_beat && is_steady(&chain, &round) {
                best = Some(Round { steps, body: round, chain, choice });
            }
        }
        best
    }

    /// Whether all else in a loop's body is scalar work that cannot fail, and reads nothing that the loop makes.
    fn holds_only_maps(&self, function: &Function, body: &Block) -> bool {
        let is_own =
            |array: &Value| body.params.contains(array) || body.stmts.iter().any(|it| it.results.contains(array));
        body.stmts.iter().all(|stmt| match &stmt.op {
            Op::Parallel(_) | Op::Literal { .. } => true,
            Op::Prim(Prim::Div | Prim::Rem, args) if function.type_of(args[1]).scalar.is_integer() => {
                self.host.constant(args[1]).is_some_and(|divisor| divisor != 0)
            }
            Op::Prim(..) => true,
            Op::Load(access) => access.checked == 0 && !is_own(&access.array),
            _ => false,
        })
    }
}

/// Whether the windows are the same in every round, so that their sizes can be weighed before the first.
pub(super) fn is_steady(chain: &Chain, round: &Block) -> bool {
    let mut own = round.params.iter().chain(round.stmts.iter().flat_map(|stmt| &stmt.results));
    let scalars = chain.pipeline.scalars();
    !own.any(|value| scalars.contains(&ScalarId(value.0)))
}

/// A body that does `steps` iterations of a loop, and whose index counts such rounds.
fn unrolled(function: &mut Function, range: Range, body: &Block, steps: usize, origin: &Origin) -> Block {
    let mut round = Block { params: vec![function.new_value(ScalarType::I64)], ..Block::default() };
    for &param in &body.params[1..] {
        round.params.push(function.new_value_like(param));
    }
    round.results = round.params[1..].to_vec();
    for step in 0..steps {
        let mut writer = Writer::new(function, &mut round.stmts, origin);
        let steps = writer.constant(steps as i64);
        let earlier = writer.prim(Prim::Mul, &[round.params[0], steps]);
        let index = writer.fold(Prim::Add, step as i64, &[range.start, earlier]);
        let mut renaming: Renaming =
            body.params.iter().copied().zip([index].into_iter().chain(round.results)).collect();
        round.stmts.extend(copy(function, &body.stmts, &mut renaming));
        round.results = body.results.iter().map(|result| *renaming.get(result).unwrap_or(result)).collect();
    }
    round
}
