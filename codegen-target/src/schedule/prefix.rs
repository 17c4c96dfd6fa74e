//! Schedules for `scan` and `filter`. Their axes are one range, which has the factors of the last.

use super::legal::require;
use super::{Choice, Factors, Problem, Table};
use crate::ScalarType;
use crate::ir::Sink;

/// The results of a block that a CPU's thread keeps in its own cache.
const BLOCK_BYTES: u32 = 128 << 10;
/// The operations that are done sooner by one thread than by waking others.
const ONE_THREAD_WORK: u32 = 1 << 19;

impl Problem<'_> {
    pub(crate) fn takes_prefixes(&self) -> bool {
        matches!(self.spec.stage().sink, Sink::Scan(_) | Sink::Filter)
    }

    pub(super) fn prefix_table(&self, factors: Factors) -> Table {
        let mut table = Table::plain(self.spec.stage().axes.len(), factors.lanes);
        table.axes[self.spec.stage().axes.len() - 1] = factors;
        table
    }

    /// The types of an element of the results.
    fn kept_types(&self) -> impl Iterator<Item = ScalarType> {
        let kept = &self.spec.stage().results[usize::from(self.spec.stage().has_key())..];
        kept.iter().map(|&value| self.spec.function.type_of(value).scalar)
    }

    fn kept_bytes(&self) -> u32 {
        self.kept_types().map(|scalar| scalar.bytes() as u32).sum::<u32>().max(1)
    }

    /// The operations of one element, with the operator as often as a batch applies it.
    fn prefix_size(&self) -> usize {
        let mut operator = 0;
        self.spec.stage().sink.combiner().inspect(|combiner| combiner.block.walk(&mut |_| operator += 1));
        self.facts.size + 4 * operator + self.spec.stage().results.len()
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
        let (machine, len) = (self.machine, self.spec.stage().elements());
        let (vector, source) = machine.vector(self.structure.narrowest.unwrap_or(ScalarType::F32));
        let factors = Factors::new(vector, 1, self.in_flight(8, 120));
        let cost = (self.structure.cost + self.spec.stage().results.len() as f64).min(1e6) as u32;
        let is_short = len.times(cost).lt(ONE_THREAD_WORK);
        let one = Choice::new("one thread", self.prefix_table(factors), format!("the range is short; {source}"));
        if self.has_watchdog() {
            let table = Table { split: true, ..self.prefix_table(factors) };
            let why = format!("a watchdog would end threads that went on until all was done; {source}");
            return vec![one.when(is_short), Choice::new("two passes", table, why).scaling()];
        }
        let block = (BLOCK_BYTES / self.kept_bytes()).min(ONE_THREAD_WORK / 2 / cost.max(1));
        let serial = 1 << (block / factors.tile()).max(1).ilog2();
        let table = Table { split: true, chained: true, ..self.prefix_table(Factors { serial, ..factors }) };
        let why = format!("blocks that fit a core's cache go round compute_units = {}; {source}", machine.cores);
        vec![one.when(is_short), Choice::new("one pass", table, why).scaling()]
    }

    fn gpu_prefixes(&self) -> Vec<Choice> {
        let (machine, len, target) = (self.machine, self.spec.stage().elements(), self.machine.target);
        let widest = self.kept_types().chain(self.structure.widest).max_by_key(|scalar| scalar.bytes());
        let (vector, source) = machine.vector(widest.unwrap_or(ScalarType::F32));
        let bytes = self.kept_bytes();
        let words = self.kept_types().map(|scalar| scalar.bytes().div_ceil(4) as u32).sum::<u32>().max(1);
        // A quarter of local memory is left for the totals that the lanes share.
        let room = (target.local_mem_bytes().min(1 << 20) as u32 / 4 * 3 / bytes).max(1);
        let shared_per_lane = if machine.shuffle.is_some() { machine.lane_width } else { 1 };
        let lanes = machine.group.min(1 << (room * shared_per_lane / 3).max(1).ilog2());
        let stages = self.spec.stage().sink == Sink::Filter && target.has_dedicated_local_mem() && room >= lanes;
        let table = |most: u32| {
            let tile = self.in_flight((most / words).min(if stages { room / lanes } else { most }), 1200);
            let factors = Factors::new(vector.min(tile), lanes, tile / vector.min(tile));
            Table { stage: stages.into(), ..self.prefix_table(factors) }
        };
        let source = format!("vectors from {source}; local_mem_bytes = {}", target.local_mem_bytes());
        let small = table(8);
        let is_short = len.lt(4 * small.block() * small.tile() + 1);
        let mut choices = vec![Choice::new("one group", small, format!("the range is short; {source}")).when(is_short)];
        let chained = |most| Table { split: true, chained: true, ..table(most) };
        let (large, widest) = match self.check_chain(&chained(32)) {
            Ok(()) => {
                let why = format!("groups wait for each other's totals, as forward_progress = true; {source}");
                (Choice::new("one pass", chained(16), why).when(len.ge(1u32)), chained(32))
            }
            Err(rule) => {
                let table = Table { split: true, ..table(16) };
                (Choice::new("two passes", table.clone(), format!("{rule}; {source}")), table)
            }
        };
        if widest.axes.iter().any(|axis| axis.vector > 1) {
            let table = Table { aligned: true, ..widest };
            choices.push(Choice { name: format!("{}, aligned", large.name), table, ..large.clone() });
        }
        choices.push(large.scaling());
        choices
    }

    fn check_chain(&self, table: &Table) -> Result<(), String> {
        let (machine, serial) = (self.machine, table.axes[table.axes.len() - 1].serial);
        require(table.split, "only a split range is chained")?;
        if machine.is_cpu {
            return require(
                (1..=1 << 20).contains(&serial.saturating_mul(table.tile())),
                "a block has `serial` steps, and 1 to 2^20 elements",
            );
        }
        let waits = machine.target.capabilities().forward_progress;
        require(waits, "groups may not wait for each other, as forward_progress = false")?;
        let has_warps = machine.shuffle.is_some() && machine.lane_width >= 16 && table.group >= 4 * machine.lane_width;
        require(
            has_warps && machine.int64 && machine.target.has_extension("cl_khr_int64_base_atomics"),
            "one pass needs 64-bit atomics, and groups of four times 16 or more lanes that exchange values",
        )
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
        if table.chained {
            self.check_chain(table)?;
        }
        require(
            table.stage == 0 || (self.spec.stage().sink == Sink::Filter && !self.machine.is_cpu),
            "only a group's kept values are staged",
        )
    }
}
