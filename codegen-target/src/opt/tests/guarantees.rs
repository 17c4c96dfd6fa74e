//! Checks that optimized code is well formed, and as lowering expects it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Function, Op, Sink, Stmt, Value};
use crate::opt::Optimized;
use crate::opt::edit::Constants;

pub fn check(optimized: &Optimized) -> Result<(), String> {
    let helpers = optimized.helpers.iter().map(|helper| (helper, true));
    helpers.chain([(&optimized.entry.function, false)]).try_for_each(|(function, on_device)| {
        let (visible, defined) = Default::default();
        Checker { function, constants: Constants::of(function), visible, defined }.block(&function.body, on_device)
    })
}

struct Checker<'a> {
    function: &'a Function,
    constants: Constants,
    /// The values in scope, and whether each is defined on the device.
    visible: FxHashMap<Value, bool>,
    defined: FxHashSet<Value>,
}

fn expect(holds: bool, what: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| format!("expected that {what}"))
}

impl Checker<'_> {
    fn define(&mut self, values: &[Value], on_device: bool) -> Result<(), String> {
        self.visible.extend(values.iter().map(|&value| (value, on_device)));
        expect(values.iter().all(|&value| self.defined.insert(value)), "each value is defined once")
    }

    fn block(&mut self, block: &Block, on_device: bool) -> Result<(), String> {
        self.define(&block.params, on_device)?;
        for stmt in &block.stmts {
            self.stmt(stmt, on_device).map_err(|broken| format!("{}: {broken}", stmt.origin))?;
            self.define(&stmt.results, on_device)?;
        }
        expect(block.results.iter().all(|value| self.visible.contains_key(value)), "results are in scope")?;
        block
            .params
            .iter()
            .chain(block.stmts.iter().flat_map(|stmt| &stmt.results))
            .for_each(|value| _ = self.visible.remove(value));
        Ok(())
    }

    fn stmt(&mut self, Stmt { results, op, .. }: &Stmt, on_device: bool) -> Result<(), String> {
        let mut are_visible = true;
        op.for_each_operand(|value| are_visible &= self.visible.contains_key(&value));
        expect(are_visible, "operands are in scope")?;
        let types = |values: &[Value]| values.iter().map(|&value| self.function.type_of(value)).collect::<Vec<_>>();
        match op {
            Op::Prim(prim, args) => {
                expect(types(results) == [prim.result_type(|k| types(args)[k].scalar).into()], "types fit")?
            }
            Op::Load(access) => {
                expect(usize::from(self.function.type_of(access.array).rank) == access.indices.len(), "ranks fit")?
            }
            Op::If { .. } | Op::Loop { .. } => {
                expect(op.blocks().all(|block| types(&block.results) == types(results)), "types fit")?
            }
            Op::Reshape { .. } => expect(!on_device, "the host reshapes")?,
            Op::Dim { array, .. } => {
                expect(!self.visible[array] || self.function.body.params.contains(array), "private sizes are known")?
            }
            Op::Parallel(parallel) if !on_device || !matches!(parallel.sink, Sink::Reduce(_)) => {
                expect(
                    parallel.ranges.iter().all(|range| self.constants.integer(range.start) == Some(0)),
                    "ranges start at 0",
                )?;
                expect(parallel.ranges.iter().all(|range| !self.visible[&range.end]), "the host has the counts")?;
                let has_many = matches!(parallel.sink, Sink::Map | Sink::Pack { .. } | Sink::Reduce(_));
                expect(has_many || parallel.ranges.len() == 1, "there is one range")?;
            }
            _ => {}
        }
        op.blocks().try_for_each(|block| self.block(block, on_device || op.as_parallel().is_some()))
    }
}
