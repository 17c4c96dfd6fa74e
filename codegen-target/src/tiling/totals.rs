//! Gives a `reduce` over a stencil's results a map that can end a chain.
//!
//! The optimizer has fused the last stages of an image's score or of a residual into the `reduce`, which then reads
//! whole temporaries. One array of operands is cheaper than those:
//!
//! ```text
//! let rows = map y, x { … };                     let rows = map y, x { … };
//! reduce(+) y, x { … rows[y + t, x] … }          let operands = map y, x { … rows[y + t, x] … };
//!                                                reduce(+) y, x { operands[y, x] }
//! ```

use super::Tiler;
use super::chains::Chains;
use crate::ir::{Block, Function, Op, Parallel, Sink, Stmt, Type, Value};
use crate::opt::Writer;

/// The chain must take at most this share of the time of its stages apart, to pay for the array of operands too.
const MOST_FUSED_SHARE: f64 = 0.7;
/// The reductions of a block that are tried. Each takes a search for chains.
const MOST_TRIES: usize = 4;

impl Tiler<'_> {
    pub(super) fn separate_operands(&mut self, function: &mut Function, block: &mut Block) {
        let candidates =
            (0..block.stmts.len()).rev().filter(|&position| self.reduces_stencil(function, block, position));
        for position in Vec::from_iter(candidates.take(MOST_TRIES)) {
            let mut trial = block.clone();
            let operands = take_operands(function, &mut trial.stmts[position]);
            trial.stmts.insert(position, operands);
            let chain = Chains::new(self, function, &trial).tiles_ending_at(position);
            let has_halo = |axis| chain.as_ref().is_some_and(|it| it.pipeline.halo(axis).as_integer() != Some(0));
            let choice = chain.as_ref().and_then(|chain| chain.choice.as_ref());
            if choice.is_some_and(|it| {
                it.fused_cost <= MOST_FUSED_SHARE * it.unfused_cost && (0..it.lengths.len()).any(has_halo)
            }) {
                *block = trial;
                self.has_fused = true;
            }
        }
    }

    /// Whether a statement is a `reduce` of scalars over several ranges, which reads what a map of the block gives.
    fn reduces_stencil(&self, function: &Function, block: &Block, position: usize) -> bool {
        let stmt = &block.stmts[position];
        if !stmt.op.is_reduce() || stmt.op.ranges().len() < 2 || self.is_pinned(&stmt.label) {
            return false;
        }
        let inputs = stmt.inputs();
        let is_read = |map: &Stmt| map.op.as_parallel().is_some() && map.results.iter().any(|it| inputs.contains(it));
        let is_scalar = |value: &Value| !function.type_of(*value).is_array();
        !stmt.results.is_empty() && stmt.results.iter().all(is_scalar) && block.stmts[..position].iter().any(is_read)
    }
}

/// Gives a map with the body of a `reduce`, which only loads that map's elements from now on.
fn take_operands(function: &mut Function, stmt: &mut Stmt) -> Stmt {
    let Op::Parallel(reduce) = &mut stmt.op else { unreachable!("it is a `reduce`") };
    let body = std::mem::take(&mut reduce.body);
    let rank = body.params.len() as u8;
    let array_of = |&operand: &Value| function.new_value(Type { rank, ..function.type_of(operand) });
    let arrays: Vec<Value> = body.results.iter().map(array_of).collect();

    let mut writer = Writer::new(function, &mut reduce.body.stmts, &stmt.origin);
    reduce.body.params = writer.values_like(&body.params);
    reduce.body.results = arrays.iter().map(|&array| writer.load(array, &reduce.body.params)).collect();

    let mut map = Parallel::new(reduce.ranges.clone(), body, Sink::Map);
    map.fused = std::mem::take(&mut reduce.fused);
    Stmt { label: stmt.label.derived("operands"), ..Stmt::new(arrays, Op::Parallel(Box::new(map)), &stmt.origin) }
}
