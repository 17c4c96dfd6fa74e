//! Schedules for `scan` and `filter`. Their axes are one range, which has the factors of the last.

use super::legal::require;
use super::{Choice, Factors, Problem, Table};
use crate::ScalarType;
use crate::ir::Sink;

impl Problem<'_> {
    pub(super) fn takes_prefixes(&self) -> bool {
        matches!(self.form.sink, Sink::Scan(_) | Sink::Filter)
    }

    pub(super) fn prefix_table(&self, factors: Factors) -> Table {
        let mut table = Table::plain(self.form.axes.len(), factors.lanes);
        table.axes[self.form.axes.len() - 1] = factors;
        table
    }

    /// The types of an element of the results.
    fn kept_types(&self) -> impl Iterator<Item = ScalarType> {
        let kept = &self.form.results[usize::from(self.form.has_key())..];
        kept.iter().map(|&value| self.form.function.type_of(value).scalar)
    }

    /// The operations of one element, with the operator as often as a batch applies it.
    fn prefix_size(&self) -> usize {
        let mut operator = 0;
        self.form.sink.combiner().inspect(|combiner| combiner.block.walk(&mut |_| operator += 1));
        self.facts.size + 4 * operator + self.form.results.len()
    }

    /// The most elements, up to `most`, that a work-item can have in flight within `budget` operations.
    fn in_flight(&self, most: u32, budget: usize) -> u32 {
        let is_heavy = self.structure.has_private || self.structure.has_loop;
        if is_heavy { 1 } else { 1 << (budget / self.prefix_size()).clamp(1, most.max(1) as usize).ilog2() }
    }

    pub(super) fn prefix_choices(&self) -> Vec<Choice> {
        if self.machine.is_cpu { self.cpu_prefixes() } else { self.gpu_prefixes() }
    }

    fn cpu_prefixes(&self) -> Vec<Choice> {
        let (machine, len) = (self.machine, self.form.elements());
        let (vector, source) = machine.vector(self.structure.narrowest.unwrap_or(ScalarType::F32));
        let table = self.prefix_table(Factors::new(vector, 1, self.in_flight(4, 200)));
        let is_short = len.times(self.structure.cost as i64 + 2).is_below(1u32 << 20);
        let one = Choice::new("one thread", table.clone(), format!("the range is short; {source}"));
        let why = format!("parts are shared among compute_units = {}; {source}", machine.cores);
        vec![one.when(is_short), Choice::new("two passes", Table { split: true, ..table }, why).scaling()]
    }

    fn gpu_prefixes(&self) -> Vec<Choice> {
        let (machine, len, target) = (self.machine, self.form.elements(), self.machine.target);
        let widest = self.kept_types().chain(self.structure.widest).max_by_key(|scalar| scalar.bytes());
        let (vector, source) = machine.vector(widest.unwrap_or(ScalarType::F32));
        let bytes = self.kept_types().map(|scalar| scalar.bytes() as u32).sum::<u32>().max(1);
        let words = self.kept_types().map(|scalar| scalar.bytes().div_ceil(4) as u32).sum::<u32>().max(1);
        // Half of local memory is left to other groups, and to the totals that the lanes share.
        let room = (target.local_mem_bytes().min(1 << 20) as u32 / 2 / bytes).max(1);
        let shared_per_lane = if machine.exchange.is_some() { machine.lane_width } else { 1 };
        let lanes = machine.group.min(1 << (room * shared_per_lane / 2).max(1).ilog2());
        let stages = *self.form.sink == Sink::Filter && target.has_dedicated_local_mem() && room >= lanes;
        let table = |most: u32| {
            let tile = self.in_flight((most / words).min(if stages { room / lanes } else { most }), 1200);
            let factors = Factors::new(vector.min(tile), lanes, tile / vector.min(tile));
            Table { stage: stages.into(), ..self.prefix_table(factors) }
        };
        let source = format!("vectors from {source}; local_mem_bytes = {}", target.local_mem_bytes());
        let small = table(8);
        let is_short = len.is_below(4 * small.block() * small.tile() + 1);
        let mut choices = vec![Choice::new("one group", small, format!("the range is short; {source}")).when(is_short)];
        let why = format!("groups may not wait for each other, as forward_progress = false; {source}");
        let large = Choice::new("two passes", Table { split: true, ..table(16) }, why);
        if large.table.axes.iter().any(|axis| axis.vector > 1) {
            let table = Table { aligned: true, ..large.table.clone() };
            choices.push(Choice { name: format!("{}, aligned", large.name), table, ..large.clone() });
        }
        choices.push(large.scaling());
        choices
    }

    pub(super) fn check_prefixes(&self, table: &Table) -> Result<(), String> {
        let (last, others) = table.axes.split_last().expect("a scan or a filter has an axis");
        require(
            others.iter().chain([&table.inner]).all(|axis| *axis == Factors::ONE) && !table.deep && !table.images,
            "a scan or a filter has factors along its last axis only, and no images",
        )?;
        require(last.lanes == table.group, "a scan or a filter has the whole group along its last axis")?;
        require(
            last.tile() == 1 || last.unroll as usize * self.prefix_size() <= 10_000,
            "it unrolls the operator too far",
        )?;
        require(
            table.stage == 0 || (*self.form.sink == Sink::Filter && !self.machine.is_cpu),
            "only a group's kept values are staged",
        )
    }
}
