//! Schedules for a CPU: groups of one, long contiguous chunks, and explicit vectors along the cheapest index.

use super::{Choice, Factors, Problem, Table};
use crate::ScalarType;
use crate::analysis::{Inner, MemoryAccess, Stride};
use crate::ir::{Sink, Value};

/// What starting and ending an inner vector loop costs, in operations.
const SWEEP_OVERHEAD: f64 = 12.0;
/// The rows that are summed before their totals are stored, when columns are reduced.
const STREAMED_ROWS: u32 = 16;

struct Cpu<'a> {
    problem: &'a Problem<'a>,
    width: u32,
    /// The parameter that the width comes from.
    source: String,
}

pub(super) fn choices(problem: &Problem<'_>) -> Vec<Choice> {
    let (width, source) = problem.machine.vector(problem.structure.narrowest.unwrap_or(ScalarType::F32));
    let cpu = Cpu { problem, width, source };
    // Elements that cannot be run several at once wait for each step of their own loops.
    let latency = if problem.structure.has_private && problem.structure.has_loop { 3.0 } else { 1.0 };
    let scalar = problem.structure.cost * latency - 3.0 * problem.structure.lanewise;
    let elements = problem.spec.stage().elements();
    let mut outer: Vec<(f64, usize)> =
        problem.long_axes().map(|axis| (cpu.outer_cost(axis), axis)).filter(|way| way.0 < scalar).collect();
    // Lanes are stored one by one, which a cheap body does not make up for.
    outer.retain(|_| !matches!(problem.spec.stage().sink, Sink::Scatter { .. }) || scalar > 16.0);
    outer.sort_by(|a, b| a.0.total_cmp(&b.0));
    let inner = [false, true]
        .into_iter()
        .filter_map(|deep| Some((cpu.inner_cost(deep)?, deep)))
        .min_by(|a, b| a.0.total_cmp(&b.0));
    let inner = inner.filter(|way| way.0 < scalar / latency);

    let mut choices = Vec::new();
    let length = problem.inner_length(false);
    if let Some(length) = &length {
        // Few elements cannot fill the cores, so their ranges are shared out as well.
        let (few, long) = (elements.lt(2 * problem.machine.cores.max(2)), length.ge(1u32 << 16));
        let table = Table {
            split: true,
            ..if inner.is_some_and(|way| !way.1) { cpu.along_inner(false, false) } else { cpu.scalar() }
        };
        if outer.is_empty() || inner.is_some_and(|way| !way.1) {
            let why = format!("few long ranges are shared among compute_units = {}", problem.machine.cores);
            choices.push(Choice::new("split", table, why).when(few).when(long).scaling());
        }
    }
    let along_inner = |deep: bool| {
        let why = format!("the inner range is contiguous; {}", cpu.source);
        let length = problem.inner_length(deep);
        let long = Choice::new("long ranges", cpu.along_inner(deep, false), &why).scaling();
        let short = Choice {
            scales: problem.facts.size <= 12,
            ..Choice::new("short ranges", cpu.along_inner(deep, true), &why)
        };
        match length.filter(|_| deep || !problem.spec.stage().axes.is_empty()) {
            Some(length) => vec![long.when(length.ge(16 * width)), short.when(length.ge(8u32))],
            None => vec![long],
        }
    };
    let inner_first = inner.filter(|way| outer.first().is_none_or(|best| way.0 * latency <= best.0));
    choices.extend(inner_first.into_iter().flat_map(|way| along_inner(way.1)));
    // What follows the cheapest way serves shapes that are too thin for it, and is kept small.
    for (rank, &(_, axis)) in outer.iter().enumerate().take(if inner_first.is_some() { 1 } else { 2 }) {
        let (fills, is_best) = (problem.extent(axis).ge(width), rank == 0 && inner_first.is_none());
        choices.extend(cpu.along_axis(axis, is_best).into_iter().map(|choice| choice.when(fills.clone())));
    }
    let long = inner.filter(|_| inner_first.is_none()).map(|way| along_inner(way.1).remove(0));
    choices.extend(long.map(|choice| Choice { scales: false, ..choice }));
    choices.extend(outer.first().into_iter().flat_map(|best| cpu.narrow_columns(best.1)));
    let is_only = inner.is_none() && outer.is_empty();
    let scalar = if is_only { cpu.scalar() } else { problem.plain() };
    choices
        .push(Choice { scales: is_only, ..Choice::new("scalar", scalar, "vectors would be gathered or half empty") });
    choices
}

impl Cpu<'_> {
    /// What a touch costs for a whole vector along `index`, beyond the one operation that it is counted as.
    fn penalty(&self, access: &MemoryAccess, index: Value) -> f64 {
        access.weight
            * match access.along(index) {
                Stride::Known(0) => 0.0,
                Stride::Known(1) => 0.25,
                stride if stride.is_dense() => 3.0,
                _ => 3.0 * f64::from(self.width),
            }
    }

    /// Whether a load runs along the rows of an ordered reduction, which are then best transposed into the lanes.
    fn is_row(&self, access: &MemoryAccess, axis: usize) -> bool {
        let (problem, mut inner) = (self.problem, self.problem.structure.mapped(false));
        let is_along = |inner: &Inner<'_>| {
            inner.is_reduce()
                && inner.is_ordered()
                && inner.count.is_some()
                && access.along(inner.index()) == Stride::Known(1)
        };
        access.along(problem.index(axis)) == Stride::Symbolic
            && inner.next().is_some_and(is_along)
            && inner.next().is_none()
            && problem.facts.size <= 60
    }

    fn outer_cost(&self, axis: usize) -> f64 {
        let problem = self.problem;
        let (index, crossing) = (problem.index(axis), problem.crossing_axis(axis).map(|axis| problem.index(axis)));
        let is_transposed = |access: &MemoryAccess| {
            access.load.is_some() && crossing.is_some_and(|other| access.along(other) == Stride::Known(1))
        };
        let is_packed = |access: &MemoryAccess| {
            let mut reused = problem.structure.reused.iter().filter(|reused| reused.axis == axis);
            axis + 1 == problem.spec.stage().axes.len()
                && reused.any(|reused| access.load.is_some_and(|load| load.1 == reused.value))
        };
        let penalty = |access: &MemoryAccess| match () {
            () if is_packed(access) => 0.0,
            () if self.is_row(access, axis) => 3.0 * access.weight,
            () if is_transposed(access) => self.penalty(access, index).min(3.0 * access.weight),
            () => self.penalty(access, index),
        };
        // Lanes that have ended wait for the longest.
        let waste = if problem.structure.diverges { 2.0 } else { 1.0 };
        waste * (problem.structure.cost + problem.structure.accesses.iter().map(penalty).sum::<f64>())
            / f64::from(self.width)
            - 1.0
    }

    fn inner_cost(&self, deep: bool) -> Option<f64> {
        let structure = self.problem.structure;
        structure.mapped(deep).next()?;
        let saved = structure.mapped(deep).map(|inner| {
            let penalty: f64 = structure.accesses.iter().map(|access| self.penalty(access, inner.index())).sum();
            // Lanes are combined in order by shuffling, at every step.
            let penalty = penalty + if inner.is_ordered() { 2.0 * inner.cost } else { 0.0 };
            inner.cost - (inner.cost + penalty) / f64::from(self.width) - SWEEP_OVERHEAD * inner.runs
        });
        // A tile across the axes loads less for each operation than one along the range.
        Some((structure.cost - saved.sum::<f64>()) * if structure.reused.is_empty() { 1.0 } else { 1.5 })
    }

    fn scalar(&self) -> Table {
        let (problem, mut table) = (self.problem, self.problem.plain());
        let is_even = problem.structure.has_loop && !problem.structure.diverges && !problem.structure.has_private;
        match problem.long_axes().next() {
            // Several elements at once hide the latency of each one's chain of operations.
            Some(axis) if is_even => table.axes[axis].unroll = problem.affordable(4, 200),
            _ => table.deep = problem.structure.mapped(true).next().is_some() && !problem.spec.stage().axes.is_empty(),
        }
        table
    }

    fn along_inner(&self, deep: bool, is_short: bool) -> Table {
        let problem = self.problem;
        let mut table = Table {
            deep,
            inner: Factors::new(self.width, 1, if is_short { 1 } else { problem.affordable(4, 240) }),
            ..problem.plain()
        };
        if is_short && problem.structure.mapped(deep).all(|inner| inner.count.is_some()) {
            table.inner.serial = 256;
        }
        let may_jam = !problem.structure.has_private && !problem.structure.diverges;
        let shared: Vec<usize> =
            problem.long_axes().filter(|&axis| may_jam && problem.is_shared_along(axis)).take(2).collect();
        if !shared.is_empty() && problem.facts.size <= 100 {
            table.inner.unroll = if shared.len() == 1 { table.inner.unroll.min(2) } else { 1 };
            shared
                .iter()
                .zip([4, 2])
                .for_each(|(&axis, rows)| table.axes[axis].unroll = (rows / problem.accumulators()).max(1));
        } else if let Some(axis) = problem.long_axes().next().filter(|_| is_short && may_jam) {
            table.axes[axis].unroll = problem.affordable(4, 64);
        }
        table
    }

    fn along_axis(&self, axis: usize, is_best: bool) -> Vec<Choice> {
        let (problem, width) = (self.problem, self.width);
        let (structure, machine) = (problem.structure, problem.machine);
        let mut table = problem.plain();
        table.axes[axis].vector = width;
        let short = problem.short_axes_after(axis);
        short.iter().for_each(|&(axis, length)| table.axes[axis].unroll = length);
        let name = if is_best { "vectors".into() } else { format!("vectors along axis {axis}") };
        let single =
            Choice::new(&name, table.clone(), format!("axis {axis} is the cheapest to step along; {}", self.source));
        if structure.has_private || !is_best {
            return vec![single];
        }
        let stored = structure
            .accesses
            .iter()
            .filter(|access| access.load.is_none())
            .map(|access| access.bytes)
            .min()
            .unwrap_or(4);
        let line = (machine.line_bytes / (stored * width)).max(1);
        let registers = machine.vector_registers()
            / (structure.widest.map_or(4, |widest| widest.bytes() as u32) * width
                / (4 * machine.vector(ScalarType::F32).0))
                .max(1);
        let budget = 2000 / short.iter().map(|axis| axis.1 as usize).product::<usize>();
        let tiled = |name: &str, table: Table, why: &str| {
            let fits =
                table.axes.iter().enumerate().map(|(axis, factors)| problem.extent(axis).ge(factors.tile())).collect();
            Choice { guards: fits, ..Choice::new(name, table, format!("{why}; {}", self.source)).scaling() }
        };
        let mut choices = Vec::new();
        if problem.loads().any(|access| self.is_row(access, axis)) {
            table.inner.unroll = width;
            choices.push(tiled("transposed rows", table, "each lane takes a row in order"));
        } else if !structure.reused.is_empty() && axis + 1 == table.axes.len() && problem.facts.size <= 100 {
            let rows = (registers.saturating_sub(4) / 2 / problem.accumulators()).clamp(1, 12);
            table.axes[axis].unroll = 2;
            table.axes[axis - 1].unroll = rows;
            let mut packed = Table { stage: 1, ..table.clone() };
            packed.axes.iter_mut().enumerate().for_each(|(at, factors)| factors.serial = u32::from(at != axis - 1));
            let length = problem.inner_length(false).expect("reuse is found only in a known range");
            let pays = [problem.extent(axis - 1).ge(4 * rows), length.lt(1u32 << 16)];
            choices.push(
                pays.into_iter()
                    .fold(tiled("packed tiles", packed, "a register tile reuses packed loads"), Choice::when),
            );
            let is_contiguous = |access: &MemoryAccess| self.penalty(access, problem.index(axis)) <= access.weight;
            if !problem.loads().all(is_contiguous) {
                return choices;
            }
            choices.push(Choice { scales: false, ..tiled("register tiles", table, "a register tile reuses loads") });
        } else if let Some(other) = problem.sharing_axis(axis).filter(|_| problem.facts.size <= 300) {
            table.axes[axis] = Factors { unroll: 2, serial: u32::from(other + 1 == axis), ..table.axes[axis] };
            table.axes[other].unroll =
                ((registers - 4) / 2 / problem.accumulators()).clamp(1, 12).min(problem.affordable(16, 600));
            choices.push(tiled("register tiles", table, "a register tile reuses loads"));
        } else if let Some(other) = problem.crossing_axis(axis).filter(|_| problem.facts.size <= 100) {
            table.axes[axis] = Factors { unroll: line, serial: 2, ..table.axes[axis] };
            table.axes[other] = Factors { unroll: width, serial: 64, ..Factors::ONE };
            choices.push(tiled("transposed tiles", table, "squares are transposed in registers"));
        } else if let Some(other) = problem.stencil_axis(axis).filter(|_| problem.facts.size <= 400) {
            table.axes[axis].unroll = line.min(2);
            table.axes[other].unroll = problem.affordable(4, budget / 2);
            choices.push(tiled("stencil tiles", table, "neighbouring rows share loads"));
        } else {
            let chains = if structure.diverges { 32 / width } else { registers / 4 / problem.accumulators() };
            let most =
                if structure.has_loop { chains.max(2) } else { line.max(if structure.cost > 40.0 { 4 } else { 2 }) };
            table.axes[axis].unroll = problem.affordable(most, budget / 3);
            if let Some(other) = problem.warping_axis(axis) {
                (table.axes[axis].serial, table.axes[other].serial) = ((128 / table.axes[axis].tile()).max(1), 32);
            }
            choices.extend(self.columns(axis, &table).map(|(table, guard)| {
                tiled("blocks of rows", table, "columns are reduced a few rows at a time").when(guard)
            }));
            choices.push(tiled("unrolled vectors", table, &format!("axis {axis} is the cheapest to step along")));
        }
        choices.push(single);
        choices
    }

    /// Reduces fewer columns than a vector holds.
    fn narrow_columns(&self, axis: usize) -> Vec<Choice> {
        let problem = self.problem;
        let Some((_, is_long)) = self.columns(axis, &problem.plain()).filter(|_| problem.structure.reused.is_empty())
        else {
            return Vec::new();
        };
        let inner = Factors { unroll: problem.affordable(4, 200), serial: 64, ..Factors::ONE };
        let narrow = |vector: u32| {
            let mut table = Table { split: true, inner, ..problem.plain() };
            table.axes[axis].vector = vector;
            let choice =
                Choice::new(&format!("narrow by {vector}"), table, "a few columns are reduced in blocks of rows");
            choice
                .when(problem.extent(axis).ge(vector))
                .when(problem.spec.stage().elements().lt(self.width))
                .when(is_long.clone())
        };
        [self.width / 2, self.width / 4].into_iter().filter(|&vector| vector > 2).chain([1]).map(narrow).collect()
    }

    /// Splits a reduction whose steps are far apart in memory, so that memory is read as a few long streams.
    fn columns(&self, axis: usize, table: &Table) -> Option<(Table, crate::host_ir::Expr)> {
        let problem = self.problem;
        let [inner] = problem.structure.mapped(false).collect::<Vec<_>>()[..] else { return None };
        let is_column = |access: &MemoryAccess| {
            access.moves_with(problem.index(axis))
                && matches!(access.along(inner.index()), Stride::Symbolic | Stride::Known(16..))
        };
        let (count, (array, _)) = (inner.count.as_ref()?, problem.loads().find(|access| is_column(access))?.load?);
        // Each block has totals for all elements, which must not outgrow the array that is read.
        let is_streamed = crate::host_ir::Expr::product(&problem.facts.shapes[&array]).ge(problem
            .spec
            .stage()
            .elements()
            .times(count)
            .div(4u32));
        let guard = count.ge(16 * STREAMED_ROWS).binary(crate::Prim::And, is_streamed);
        let table = Table { split: true, inner: Factors { serial: STREAMED_ROWS, ..Factors::ONE }, ..table.clone() };
        (inner.is_reduce() && inner.range == 0).then_some((table, guard))
    }
}
