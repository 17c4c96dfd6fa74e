//! What one map of a pipeline is like, whatever its tiles: its values, its loads, the shapes that it gives and its cost.

use rustc_hash::FxHashMap;

use super::HostScalars;
use super::bounds::Definition;
use crate::analysis::{Cost, Extent, Meter, ShapeRule};
use crate::ir::{Access, Block, Function, Op, Parallel, Range, ScalarType, Stmt, Value};

/// What a loop is taken to run whose length is not a constant. A guess, between a filter's taps and a layer's channels.
const TYPICAL_TRIPS: u32 = 32;
/// A reduction that is known to be shorter is unrolled, and packs nothing.
const LEAST_CONTRACTED_TRIPS: i64 = 16;

/// The definition of each value of a map's body, but for its own indices.
pub(super) fn definitions(body: &Block) -> FxHashMap<Value, Definition<'_>> {
    let mut definitions = FxHashMap::default();
    body.walk(&mut |stmt| {
        for &param in stmt.op.blocks().flat_map(|block| &block.params) {
            definitions.insert(param, Definition::Unknown);
        }
        for (&index, &Range { start, end }) in stmt.op.indices().iter().zip(stmt.op.ranges()) {
            definitions.insert(index, Definition::Index { start, end });
        }
        for (position, &result) in stmt.results.iter().enumerate() {
            definitions.insert(result, Definition::Result(&stmt.op, position));
        }
    });
    definitions
}

/// The loads at any depth.
pub(super) fn loads(block: &Block) -> Vec<&Access> {
    let mut loads = Vec::new();
    block.walk(&mut |stmt| {
        if let Op::Load(access) = &stmt.op {
            loads.push(access);
        }
    });
    loads
}

/// Whether a statement uses some arrays by loads alone, and not as a whole.
pub(super) fn only_loads(stmt: &Stmt, arrays: &[Value]) -> bool {
    let mut holds = true;
    stmt.walk(&mut |inner| {
        if !matches!(inner.op, Op::Load(_)) {
            inner.op.for_each_operand(|operand| holds &= !arrays.contains(&operand));
            holds &= !inner.op.blocks().flat_map(|block| &block.results).any(|result| arrays.contains(result));
        }
    });
    holds
}

/// The sizes of a value that a body makes. An array from elsewhere has none that can be found here.
pub(super) fn shape_of(
    mut value: Value,
    function: &Function,
    definitions: &FxHashMap<Value, Definition<'_>>,
) -> Option<Vec<Extent>> {
    let mut shape = Vec::new();
    while function.type_of(value).is_array() {
        let &Definition::Result(op, position) = definitions.get(&value)? else { return None };
        let rule = ShapeRule::of(op, position)?;
        shape.extend(rule.leading);
        let Some(model) = rule.then_like else { break };
        value = model;
    }
    Some(shape)
}

/// Whether a map has a long reduction with one load for each of its rows and another for each of its columns.
pub(super) fn is_contraction(map: &Parallel, host: &HostScalars) -> bool {
    let &[.., row, column] = &map.body.params[..] else { return false };
    let is_long = |range: &Range| trips(*range, host).is_none_or(|trips| trips >= LEAST_CONTRACTED_TRIPS);
    let long_reductions =
        map.body.stmts.iter().filter(|stmt| stmt.op.is_reduce() && stmt.op.ranges().iter().any(is_long));
    long_reductions.flat_map(|stmt| stmt.op.as_parallel()).any(|reduce| {
        let loads = loads(&reduce.body);
        let has_load = |along, not_along| {
            loads.iter().any(|load| load.indices.contains(along) && !load.indices.contains(not_along))
        };
        has_load(&row, &column) && has_load(&column, &row)
    })
}

/// The short axis whose elements one run of a map's body computes together.
pub(super) fn picked_axis(map: &Parallel, host: &HostScalars) -> Option<usize> {
    let picks = map.picks()?;
    (host.constant(map.ranges[picks.axis].end) == Some(picks.len as i64)).then_some(picks.axis)
}

pub(super) fn is_plain(body: &Block, function: &Function, host: &HostScalars) -> bool {
    let mut is_plain = true;
    body.walk(&mut |stmt| {
        let makes_array = stmt.results.iter().any(|&result| function.type_of(result).is_array());
        is_plain &= match &stmt.op {
            Op::Literal { .. } => true,
            Op::Call { .. } | Op::Loop { range: None, .. } => false,
            op => !makes_array && op.ranges().iter().all(|&range| trips(range, host).is_some()),
        };
    });
    is_plain
}

fn trips(range: Range, host: &HostScalars) -> Option<i64> {
    Some(host.constant(range.end)?.saturating_sub(host.constant(range.start)?).max(0))
}

/// The likely time of one run of a body, in additions.
pub(super) fn work(body: &Block, function: &Function, host: &HostScalars) -> u32 {
    StageTime { function, host }.measure(&body.stmts)
}

struct StageTime<'a> {
    function: &'a Function,
    host: &'a HostScalars,
}

impl Meter for StageTime<'_> {
    type Amount = u32;

    fn sum(parts: impl Iterator<Item = u32>) -> u32 {
        parts.fold(0, u32::saturating_add)
    }

    fn statement(&mut self, stmt: &Stmt, own: Cost, inside: u32) -> u32 {
        match &stmt.op {
            // Inside a tile, the arithmetic on indices and the tests for edges fold away.
            Op::Prim(_, args)
                if matches!(self.function.type_of(args[0]).scalar, ScalarType::I64 | ScalarType::Bool) =>
            {
                0
            }
            Op::Loop { range: None, .. } => inside.saturating_mul(TYPICAL_TRIPS),
            op => {
                let count = |range: &Range| {
                    trips(*range, self.host).map_or(TYPICAL_TRIPS, |trips| trips.try_into().unwrap_or(u32::MAX))
                };
                op.ranges().iter().map(count).fold(inside.saturating_add(own.time), u32::saturating_mul)
            }
        }
    }
}
