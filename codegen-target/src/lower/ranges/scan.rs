//! Scans a part of a range, a batch at a time, with a carry from each batch to the next.

use super::{Part, RangeMapping};
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::operator::{Carry, Operator};
use crate::lower::values::{Members, Region, Unrolled, Write};

/// A work-item's share of one step of a scan.
pub(crate) struct Batch<'k> {
    /// Has an instance for each of its positions.
    pub context: Context<'k>,
    pub indices: Unrolled<'k>,
    /// The operator's operands, and then whatever else the elements gave.
    pub values: Members<'k>,
    /// Inclusive, from the start of the batch.
    pub prefixes: Members<'k>,
    /// Of all lanes' shares.
    pub total: Members<'k>,
    /// Unless the context's mask says which lanes have elements.
    pub edge: Option<BatchEdge<'k>>,
}

#[derive(Clone, Copy)]
pub(crate) struct BatchEdge<'k> {
    /// Whether all of the work-item's indices are before `end`.
    pub is_whole: Reg<'k>,
    pub end: Reg<'k>,
}

/// Emits the elements with these indices, and gives their operands.
pub(crate) type EmitOperands<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Context<'k>, &Unrolled<'k>) -> Members<'k>;
pub(crate) type EmitBatch<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Batch<'k>);

impl<'k> Batch<'k> {
    /// Writes a value of each element at its index.
    pub fn write(&self, emitter: &Emitter<'k>, regions: &[Region<'k>], values: &[Unrolled<'k>]) {
        let builder = emitter.builder;
        let write = |guard: Option<&Unrolled<'k>>| {
            emitter.write(&self.context, Write::each(regions, &self.indices, guard, values))
        };
        match self.edge {
            None => write(None),
            Some(edge) if self.indices.len() == 1 => builder.when(edge.is_whole, || write(None)),
            Some(edge) => builder.if_else(
                edge.is_whole,
                || write(None),
                || write(Some(&self.indices.map(|index| index.lt(edge.end)))),
            ),
        }
    }

    /// Writes each element's prefix, given the combination of all that is before the batch.
    pub fn write_prefixes(
        &self,
        emitter: &mut Emitter<'k>,
        regions: &[Region<'k>],
        operator: Operator<'k>,
        before: &[Unrolled<'k>],
    ) {
        let prefixes = operator.combine(emitter, &self.context, before, &self.prefixes);
        self.write(emitter, regions, &prefixes);
    }
}

/// Scans a part, after what the carry holds. `emit_results` is given each batch and the combination of all before it.
pub(crate) fn scan<'k>(
    emitter: &mut Emitter<'k>,
    mapping: &dyn RangeMapping<'k>,
    part: Part<'k>,
    carry: &Carry<'k>,
    emit_operands: EmitOperands<'_, 'k>,
    emit_results: &mut dyn FnMut(&mut Emitter<'k>, &Batch<'k>, &Members<'k>),
) {
    mapping.for_each_batch(emitter, &carry.context, part, carry.operator, emit_operands, &mut |emitter, batch| {
        let before = carry.get(emitter);
        emit_results(emitter, batch, &before);
        carry.add(emitter, &batch.total);
    });
}
