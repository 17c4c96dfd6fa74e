//! Answers when a form that is fused by rows pays, and launches a map that totals columns.
//!
//! Both forms keep a whole row close to one core or group. So the row must fit there, and there must be rows enough for all.

use super::Host;
use crate::Prim;
use crate::ScalarType::F32;
use crate::analysis::Facts;
use crate::host_ir::{Expr, WaitCause};
use crate::ir::{Parallel, RowForm, Stmt, Value};
use crate::machine::Machine;
use crate::schedule::{LEAST_LOCAL_ROW, longest_local_row};
use crate::spec::{ColumnTotals, Location};

/// The bytes of a row that a CPU's core goes through again and again. A vector of such rows, held twice, is about as large
/// as a second-level cache.
const MOST_CPU_LOOP_BYTES: u32 = 32 << 10;
/// The bytes of the running totals of columns, which stay in that cache beside the row.
const MOST_CPU_TOTAL_BYTES: u32 = 128 << 10;
/// A GPU's group holds this many columns in each of its work-items' registers.
const MOST_COLUMNS_PER_ITEM: u32 = 16;
/// A row of fewer vectors or warps is better taken beside other rows. A guess.
const LEAST_CPU_VECTORS: u32 = 4;
const LEAST_GPU_WARPS: u32 = 2;
/// A block's totals are stored and read back, which costs as much as two of its rows.
const LEAST_BLOCK_ROWS: u32 = 8;
/// A block is one level of a blocked float sum.
const MOST_BLOCK_ROWS: u32 = 256;
/// Several blocks for each core even out a slow one. A guess.
const BLOCKS_PER_CORE: u32 = 8;
/// A GPU has blocks for about two full loads of work-items, with this many columns each.
const COLUMNS_PER_FULL_LOAD: u32 = 16;

impl Host<'_> {
    /// `operands` are the number of rows, their length, and the integers that steer a loop.
    pub(super) fn lower_pays(&mut self, stmt: &Stmt, form: RowForm, operands: &[Value]) {
        let known = self.fetch_all(operands, WaitCause::Size);
        let conditions = match form {
            RowForm::Loop { bytes } => loop_pays(self.machine, &known[0], &known[1], bytes),
            RowForm::ColumnTotals { bytes } => totals_pay(self.machine, &known[0], &known[1], bytes),
        };
        let all = conditions.into_iter().reduce(|all, condition| all.binary(Prim::And, condition));
        self.define(stmt.results[0], Location::Host(all.expect("there is a condition")));
    }

    /// Launches a map over rows whose last results have one row for each block of them, combined by `operators`.
    pub(super) fn launch_with_column_totals(&mut self, stmt: &Stmt, map: &Parallel, operators: &[Prim]) {
        self.fetch_sizes(stmt);
        self.finish_run_or_make_prologue();
        let mut spec = self.parallel_spec(stmt, map);
        let (stored, combined) = stmt.results.split_at(stmt.results.len() - operators.len());
        let mut outputs = self.allocate_results(&spec, stored);

        let rows = spec.stage().elements();
        let last_row = map.body.results[map.body.results.len() - 1];
        let columns = Expr::product(&Facts::of_spec(&spec).shapes[&last_row]);
        let wanted = if self.machine.is_cpu {
            rows.div_ceil(BLOCKS_PER_CORE * self.machine.cores)
        } else {
            rows.times(columns).div(i64::from(self.machine.full_load()) * i64::from(COLUMNS_PER_FULL_LOAD))
        };
        let rows_in_block = self.evaluate_once(wanted.max(LEAST_BLOCK_ROWS).min(MOST_BLOCK_ROWS));
        let mut of_blocks = spec.clone();
        of_blocks.stage_mut().axes[0].extent = self.evaluate_once(rows.div_ceil(&rows_in_block));
        of_blocks.stage_mut().results.drain(..stored.len());
        outputs.extend(self.allocate_results(&of_blocks, combined));

        let blocks = of_blocks.stage().elements();
        spec.stage_mut().column_totals = Some(ColumnTotals { operators: operators.to_vec(), rows_in_block, blocks });
        spec.stage_mut().outputs = outputs.clone();
        self.launch(spec);
        self.define_all(&stmt.results, outputs);
    }
}

fn loop_pays(machine: &Machine<'_>, rows: &Expr, length: &Expr, bytes: u32) -> Vec<Expr> {
    // A state of scalars stays in registers, and each element runs alone as it would in any map.
    if bytes == 0 {
        return vec![rows.ge(1u32)];
    }
    if machine.is_cpu {
        let least_rows = machine.cores * machine.vector(F32).elements;
        return vec![rows.ge(least_rows), length.lt(MOST_CPU_LOOP_BYTES / bytes + 1)];
    }
    vec![rows.ge(machine.cores), length.ge(LEAST_LOCAL_ROW), length.lt(longest_local_row(machine, bytes) + 1)]
}

fn totals_pay(machine: &Machine<'_>, rows: &Expr, length: &Expr, bytes: u32) -> Vec<Expr> {
    let mut conditions = vec![rows.ge(2 * LEAST_BLOCK_ROWS * machine.cores)];
    if machine.is_cpu {
        conditions.push(length.ge(LEAST_CPU_VECTORS * machine.vector(F32).elements));
        conditions.push(length.lt(MOST_CPU_TOTAL_BYTES / bytes + 1));
    } else {
        conditions.push(length.ge(LEAST_GPU_WARPS * machine.warp()));
        conditions.push(length.lt(MOST_COLUMNS_PER_ITEM * machine.group + 1));
        // The shortest blocks must still keep a quarter of the device busy.
        let least_elements = i64::from(machine.full_load()) * i64::from(COLUMNS_PER_FULL_LOAD * LEAST_BLOCK_ROWS / 4);
        conditions.push(rows.times(length).ge(least_elements));
    }
    conditions
}
