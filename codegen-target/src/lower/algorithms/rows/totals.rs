//! A map over rows that combines some of its results down the columns, so that those rows are never stored.
//!
//! A CPU's thread, or the work-items that share a row, take a block of rows in order. Each lane has the same columns in
//! every row, so the totals need no atomics, and are grouped the same way on every run:
//!
//! ```c
//! for (each row of the block) {
//!   the body, in which `c[row][j] = v` is `totals[j] = row == first ? v : totals[j] + v`
//! }
//! ```
//!
//! The totals are the block's row of the result, which stays in the cache. Work-items that hold a row in registers keep
//! the totals there too, and store them with the last row.

use std::rc::Rc;

use super::{lanes_of_row, ranges_of_row};
use crate::Prim;
use crate::ir::{Stmt, Value};
use crate::kernel::Reg;
use crate::lower::algorithms::tiles::Tiling;
use crate::lower::body::{Context, Distribution, Emitter, Operation};
use crate::lower::ranges::InnerRanges;
use crate::lower::values::{Region, Unrolled, UnrolledVar, Write};
use crate::lower::variant::VariantBuilder;
use crate::schedule::SimtInner;

pub(crate) fn lower(variant: &VariantBuilder<'_>, tiling: Tiling<'_>) {
    let stage = variant.spec.stage();
    let totals = stage.column_totals.as_ref().expect("it totals columns");
    let blocks_in_group = variant.conventions.group / tiling.inner_lanes();
    variant.dispatch(&variant.bind(totals.blocks.div_ceil(blocks_in_group)), |emitter, group| {
        let builder = emitter.builder;
        let lanes = lanes_of_row(emitter, tiling);
        let ranges = ranges_of_row(emitter, tiling);
        let rows = emitter.extent(0);
        let rows_in_block = builder.size("rows", &totals.rows_in_block);

        // The blocks of one group stay in step, so those that are short or missing repeat the last row.
        let is_alone = blocks_in_group == 1;
        let mut block = group;
        let mut exists = builder.constant(true);
        if !is_alone {
            let blocks = builder.size("blocks", &totals.blocks);
            block = group * blocks_in_group + builder.local_id().div_rem(lanes.count).0;
            exists = block.lt(blocks);
            block = block.min(blocks - 1);
        }
        let first = (block * rows_in_block).opaque();
        let steps = if is_alone { rows_in_block.min(rows - first) } else { rows_in_block };

        let outputs = emitter.open_outputs();
        let stored = stage.results.len() - totals.operators.len();
        let mut columns = Vec::new();
        for ((&row, output), &operator) in stage.results.iter().zip(&outputs).skip(stored).zip(&totals.operators) {
            let own = output.starting_at(&(block * emitter.len_of(row)).into()).guarded(Some(&exists.into()));
            let registers = match tiling {
                Tiling::Simt(tiles) if let SimtInner::InRegisters { factors, .. } = tiles.inner => {
                    let zero = builder.number(output.buffer.element, 0);
                    Some(UnrolledVar::new("column", &zero.into(), factors.tile() as usize, 1))
                }
                _ => None,
            };
            columns.push(Column { row, operator, memory: Region { is_private: true, ..own }, registers });
        }

        builder.for_unrolled(builder.index(0), steps, Some(1), |step| {
            let is_row = if is_alone { exists } else { exists & (first + step).lt(rows) };
            let row = if is_alone { first + step } else { (first + step).min(rows - 1) }.opaque();
            emitter.bind_axes(&[row.into()]);
            let mut places = Vec::new();
            for (&result, output) in stage.results[..stored].iter().zip(&outputs) {
                let start = row * emitter.len_of(result);
                places.push(output.starting_at(&start.into()).guarded(Some(&is_row.into())));
                emitter.set_destination(result, &places[places.len() - 1]);
            }
            for column in &columns {
                emitter.set_destination(column.row, &column.memory);
            }
            let (is_first, is_last) = (step.equals(0), step.equals(steps - 1));
            let distribution = Totalling { ranges: ranges.clone(), columns, is_row, is_first, is_last };
            let context = Context::scalar().distributed(Rc::new(distribution));
            emitter.body(&context);

            let is_leader = Unrolled::from(ranges.is_leader());
            let mut writes = Vec::new();
            for (&result, place) in stage.results.iter().zip(places) {
                writes.extend(emitter.deliver(&context, result, &place.guarded(Some(&is_leader))));
            }
            emitter.write(&context, writes);
            // The next row's reductions pass their totals through the same local memory.
            if lanes.count > lanes.warp(variant) {
                builder.barrier();
            }
        });
    });
}

/// One result that is combined down its columns.
struct Column<'k> {
    row: Value,
    operator: Prim,
    memory: Region<'k>,
    /// The totals of a work-item's columns, if it holds them.
    registers: Option<UnrolledVar<'k>>,
}

/// Spreads a row's operations as usual, but combines what its maps give for the columns with the rows before.
struct Totalling<'k> {
    ranges: Rc<InnerRanges<'k>>,
    columns: Vec<Column<'k>>,
    /// Whether this step has a row, or repeats one.
    is_row: Reg<'k>,
    is_first: Reg<'k>,
    is_last: Reg<'k>,
}

impl<'k> Distribution<'k> for Totalling<'k> {
    fn takes(&self, stmt: &Stmt) -> bool {
        self.ranges.takes(stmt)
    }

    fn emit(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, operation: Operation<'k>) {
        if !self.columns.iter().any(|column| operation.stmt.results.contains(&column.row)) {
            return self.ranges.emit(emitter, context, operation);
        }
        self.ranges.map_with(emitter, &context.undistributed(), operation, &mut |emitter, context, mut writes| {
            let mut finished = Vec::new();
            for column in &self.columns {
                for write in writes.extract_if(.., |write| write.region.shares_buffer_with(&column.memory)) {
                    let total = self.combine(emitter, context, column, write);
                    match &column.registers {
                        Some(_) => finished.push(total),
                        None => emitter.write(context, vec![total]),
                    }
                }
            }
            emitter.write(context, writes);
            if !finished.is_empty() {
                emitter.builder.when(self.is_last, || emitter.write(context, finished));
            }
        });
    }

    fn is_leader(&self) -> Reg<'k> {
        self.ranges.is_leader()
    }
}

impl<'k> Totalling<'k> {
    /// Turns the write of some elements into that of their columns' totals.
    fn combine(
        &self,
        emitter: &Emitter<'k>,
        context: &Context<'k>,
        column: &Column<'k>,
        write: Write<'k>,
    ) -> Write<'k> {
        let Write { region, value } = write;
        let old = match &column.registers {
            Some(registers) => registers.get(),
            None => emitter.read(context, &region, &emitter.builder.index(0).into()),
        };
        let value = old.zip(&value.to(region.buffer.element), |old, new| {
            self.is_first.select(new, self.is_row.select(old.binary(column.operator, new), old))
        });
        if let Some(registers) = &column.registers {
            registers.set(&value);
        }
        Write { region, value }
    }
}
