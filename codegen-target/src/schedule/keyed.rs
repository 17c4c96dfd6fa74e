//! Schedules for the sinks that arrange elements by a key: `hist` and `sort`.

use super::legal::require;
use super::{Binning, Choice, Factors, Method, Problem, Table};
use crate::analysis::{Cell, Update};
use crate::host_ir::Expr;
use crate::ir::Sink;
use crate::machine::ShuffleKind;
use crate::{Prim, ScalarType};

/// What a CPU core's nearest cache holds at the least.
const NEAR_CACHE_BYTES: i64 = 32 << 10;
/// Replicas of floats are emptied every few hundred elements, which with more bins than this costs more than they save.
const FLUSHED_BINS: u32 = 2048;
/// Fewer keys than this are sorted sooner than a second thread wakes.
const SERIAL_KEYS: u32 = 1 << 15;
/// A tile's count shares its word with two bits of state.
const SWEEP_LIMIT: u32 = 1 << 30;
/// Up to this many keys, comparing each with all takes less time than the launches of a radix sort.
const COMPARED_KEYS: i64 = 1 << 13;
/// From this many keys on, there are enough tiles to fill a device even if each is twice as large.
const KEYS_FOR_LARGE_TILES: u32 = 1 << 22;
/// With this many replicas in local memory, each takes so few of a group's floats that their sums stay accurate.
pub(crate) const AMPLE_REPLICAS: u32 = 32;

impl Problem<'_> {
    pub(super) fn is_keyed(&self) -> bool {
        matches!(self.spec.stage().sink, Sink::Hist { .. } | Sink::Sort)
    }

    pub(super) fn keyed_choices(&self) -> Vec<Choice> {
        match (&self.spec.stage().sink, self.machine.is_cpu) {
            (Sink::Sort, true) => self.cpu_sorts(),
            (Sink::Sort, false) => self.gpu_sorts(),
            (_, true) => self.cpu_hists(),
            (_, false) => self.gpu_hists(),
        }
    }

    /// A table that reads the elements as widely as the body allows.
    fn keyed_table(&self, binning: Binning) -> Table {
        let (structure, machine) = (self.structure, self.machine);
        let is_dense = self.loads().any(|access| access.along(self.index(0)).is_dense());
        let factors = if structure.has_private {
            Factors::ONE
        } else if machine.is_cpu {
            // Keys are used one at a time, so a vector pays only if it saves more than taking it apart costs.
            let pays = structure.cost > 10.0 && !structure.diverges;
            let vector = if pays { machine.vector(ScalarType::F32).0 } else { 1 };
            Factors::new(vector, 1, self.affordable((8 / vector).max(1), 400))
        } else {
            let widest = self.loads().map(|access| access.bytes).max().unwrap_or(4);
            let vector = if is_dense && !structure.has_loop { self.affordable(16 / widest, 800) } else { 1 };
            Factors::new(vector, machine.group, self.affordable(2, 400 / vector as usize))
        };
        Table { axes: vec![factors], binning, ..self.plain() }
    }

    /// The choice, after the same with wide loads where those need alignment.
    fn aligned_first(&self, choice: Choice) -> Vec<Choice> {
        if self.machine.is_cpu || choice.table.axes[0].vector == 1 {
            return vec![choice];
        }
        let (name, table) = (format!("{}, aligned", choice.name), Table { aligned: true, ..choice.table.clone() });
        vec![Choice { name, table, scales: false, ..choice.clone() }, choice]
    }

    fn cpu_sorts(&self) -> Vec<Choice> {
        let table = |method| self.keyed_table(method);
        let why = format!("buckets that fit the cache are shared among compute_units = {}", self.machine.cores);
        vec![
            Choice::new("serial", table(Method::Serial.into()), "one thread sorts a few keys inside its cache")
                .when(self.spec.stage().elements().lt(SERIAL_KEYS)),
            Choice::new("buckets", table(Method::Private.into()), why).scaling(),
        ]
    }

    fn cpu_hists(&self) -> Vec<Choice> {
        let (bins, bytes) = (self.spec.stage().bins(), self.spec.value_bytes());
        let table = |replicas| self.keyed_table(Binning { replicas, ..Method::Private.into() });
        let why = format!("each of compute_units = {} fills tables of its own", self.machine.cores);
        let replicas = bins.as_integer().map_or(4, |bins| if bins * bytes * 16 <= NEAR_CACHE_BYTES { 8 } else { 4 });
        vec![
            Choice::new("replicated", table(replicas), format!("{why}, in turn so that equal bins do not stall"))
                .when(bins.times(bytes * i64::from(replicas)).lt(4 * NEAR_CACHE_BYTES + 1))
                .when(self.spec.stage().elements().ge(bins.times(8 * replicas)))
                .when(if self.sink_rounds() { bins.lt(FLUSHED_BINS + 1) } else { Expr::Const(true.into()) })
                .scaling(),
            Choice::new("private", table(1), why).scaling(),
        ]
    }

    /// The local memory that one group may take for its tables, and still leave room for small arrays and other groups.
    fn local_budget(&self) -> i64 {
        let all = self.machine.target.local_mem_bytes().min(1 << 20) as i64;
        (all - all / 32).min(32 << 10)
    }

    fn gpu_sorts(&self) -> Vec<Choice> {
        let bytes = self.spec.function.type_of(self.spec.stage().results[0]).scalar.bytes().max(4) as i64;
        let slots = (self.local_budget() / bytes)
            .clamp(1, COMPARED_KEYS.min(24 * i64::from(self.machine.full_load()).isqrt())) as u32;
        let table = Table { binning: Binning { slots, ..Method::Compare.into() }, ..self.plain() };
        let compare = Choice::new("compare", table, "a few keys are ranked in one launch");
        [vec![compare], self.radix_sorts()].concat()
    }

    fn radix_sorts(&self) -> Vec<Choice> {
        let (machine, target) = (self.machine, self.machine.target);
        let is_wide =
            self.spec.stage().results.iter().any(|&value| self.spec.function.type_of(value).scalar.bytes() == 8);
        // Without votes, the ranking takes barriers and a second table.
        let (most, tables) = if machine.shuffle == Some(ShuffleKind::Ptx) { (16, 1) } else { (8, 2) };
        let (group, words) = (i64::from(machine.group), 1 + i64::from(is_wide));
        let counters = (tables * (group / 32).max(1) + 4) * group * 4;
        let keys = ((self.local_budget() - counters) / (group * words * 4)).clamp(1, most) as u32;
        let table = |method: Method| self.keyed_table(Binning { keys, ..method.into() });
        let tiles = format!("tiles from local_mem_size = {}", target.local_mem_bytes());
        let sweep =
            Choice::new("sweep", table(Method::Sweep), format!("forward_progress lets tiles look back; {tiles}"));
        let passes =
            Choice::new("passes", table(Method::Passes), format!("groups do not wait for each other; {tiles}"));
        let mut sweeps = if target.capabilities().forward_progress { self.aligned_first(sweep) } else { Vec::new() };
        // Keys that travel alone leave registers for more of them, and so for fewer look-backs.
        let is_alone = self.spec.stage().results.iter().all(|&value| value == self.spec.stage().results[0]);
        let has_room = counters + 2 * i64::from(keys) * group * words * 4 <= target.local_mem_bytes() as i64;
        if let ([large, _], true) = (&mut sweeps[..], is_alone && has_room && keys == 16) {
            large.table.binning.keys *= 2;
            large.guards.push(self.spec.stage().elements().ge(KEYS_FOR_LARGE_TILES));
        }
        sweeps.into_iter().chain([passes.scaling()]).collect()
    }

    fn gpu_hists(&self) -> Vec<Choice> {
        let (bins, machine, budget) = (self.spec.stage().bins(), self.machine, self.local_budget());
        let local = format!("local_mem_size = {}", machine.target.local_mem_bytes());
        let cells = self.cells();
        let table = |method: Method, replicas, bytes: i64| {
            let wanted = bins.as_integer().filter(|_| method == Method::Local).map(|bins| bins * i64::from(replicas));
            let slots = (budget / bytes).min(wanted.unwrap_or(i64::MAX)).max(1) as u32;
            let slots = if method == Method::Cached { 1 << slots.ilog2() } else { slots };
            self.keyed_table(Binning { replicas, slots, ..method.into() })
        };
        let mut choices = Vec::new();
        if cells.as_ref().is_none_or(|cells| cells.iter().any(Cell::retries)) {
            let bytes = self.spec.value_bytes().max(1);
            let table = Table { group: machine.group.min(64), ..table(Method::Local, machine.group.min(64), bytes) };
            let axes = vec![Factors { lanes: table.axes[0].lanes.min(table.group), ..table.axes[0] }];
            let why = format!("a table for each work-item fits {local}");
            let fits = bins.times(bytes * i64::from(table.group)).lt(budget + 1);
            choices.push(Choice::new("own tables", Table { axes, ..table }, why).when(fits).scaling());
        }
        let (mut is_cached, mut rest) = (false, Vec::new());
        if let Some(cells) = &cells {
            let bytes: i64 = cells.iter().map(Cell::local_bytes).sum();
            let most = machine.lane_width.clamp(1, 32).min(machine.group).into();
            // No count of replicas means as many as fit.
            let fitting = |bytes: i64| {
                bins.as_integer().map_or(0, |bins| 1 << (budget / bytes / bins.max(1)).clamp(1, most).ilog2())
            };
            // Floats in few replicas need a second table, which may be as large as the first.
            let has_second = self.sink_rounds() && fitting(bytes) < AMPLE_REPLICAS;
            let slot_bytes = if has_second { 2 * bytes } else { bytes };
            let why = format!("replicas for cu_width = {} lanes fit {local}", machine.lane_width);
            choices.push(Choice::new("local", table(Method::Local, fitting(slot_bytes), slot_bytes), why).scaling());
            is_cached = cells.iter().all(|cell| self.bears_contention(cell));
            let why = format!("the bins are past {local}, which holds the frequent ones");
            choices.extend(
                is_cached.then(|| Choice::new("cached", table(Method::Cached, 1, 2 * (bytes + 4)), why).scaling()),
            );
        }
        if !is_cached {
            let private =
                Choice::new("private", self.keyed_table(Method::Private.into()), "no atomic has this operator");
            rest = [vec![private.when(self.spec.stage().elements().plus(&bins).lt(1u32 << 14))], self.radix_sorts()]
                .concat();
        }
        choices.into_iter().flat_map(|choice| self.aligned_first(choice)).chain(rest).collect()
    }

    /// Whether a whole device may update one global word. Swaps that all change it would take quadratic time.
    fn bears_contention(&self, cell: &Cell) -> bool {
        match cell.update {
            Update::Swap(Some(Prim::Add)) => self.machine.has_atomic_sum(cell.members[0].1),
            Update::Swap(prim) => matches!(prim, Some(Prim::Min | Prim::Max)),
            _ => true,
        }
    }

    /// The words in which atomics can keep a bin, if they can.
    pub fn cells(&self) -> Option<Vec<Cell>> {
        let has_wide = self.machine.int64 && self.machine.target.has_extension("cl_khr_int64_base_atomics");
        Cell::all_of(self.spec, self.facts, has_wide)
    }

    pub(super) fn check_keyed(&self, table: &Table) -> Result<Vec<Expr>, String> {
        let (Binning { method, replicas, slots, keys }, elements) = (table.binning, self.spec.stage().elements());
        let is_sort = self.spec.stage().sink == Sink::Sort;
        require(!table.maps_inner() && !table.images, "inner ranges run as loops here, and there are no images")?;
        let has_atomics = || require(self.cells().is_some(), "no atomic has this operator");
        let has_narrow_bins = (!is_sort).then(|| self.spec.stage().bins().lt(i64::from(i32::MAX)));
        match method {
            Method::Private => {
                require((1..=16).contains(&replicas), "a work-item has 1 to 16 replicas")?;
                // Every work-item of a group has tables, however few the elements.
                let is_crowded = !is_sort && table.group > 1;
                Ok(is_crowded.then(|| self.spec.stage().bins().times(table.group).lt(1u32 << 24)).into_iter().collect())
            }
            Method::Serial | Method::Compare if !is_sort => Err("this method is for `sort`".into()),
            Method::Local | Method::Cached if is_sort => Err("this method is for `hist`".into()),
            Method::Serial => require(table.group == 1, "a serial sort has one work-item").map(|()| vec![]),
            Method::Compare => {
                require(
                    table.group.is_power_of_two() && slots > 0,
                    "the group is a power of two, with a slot for each key",
                )?;
                Ok(vec![elements.lt(i64::from(slots) + 1)])
            }
            _ if self.machine.is_cpu => Err("a CPU has no local memory to share".into()),
            Method::Local => {
                let divides = replicas == 0 || (replicas.is_power_of_two() && replicas <= table.group);
                require(divides, "replicas are a power of two up to the group")?;
                require((1..=1 << 20).contains(&slots), "a table has 1 to 2^20 slots")?;
                let is_owned = replicas == table.group;
                (!is_owned).then(has_atomics).transpose()?;
                // A count that is kept in 32 bits must not wrap within one group.
                Ok(vec![self.spec.stage().bins().times(replicas.max(1)).lt(slots + 1), elements.lt(1i64 << 38)])
            }
            Method::Cached => {
                require(slots.is_power_of_two() && (2..=1 << 20).contains(&slots), "slots are a power of two from 2")?;
                has_atomics().map(|()| has_narrow_bins.into_iter().chain([elements.lt(1i64 << 38)]).collect())
            }
            Method::Passes | Method::Sweep => {
                require(table.group.is_power_of_two() && table.group >= 4, "the group is a power of two from 4")?;
                require((1..=32).contains(&keys), "a work-item ranks 1 to 32 keys")?;
                let may_wait = self.machine.target.capabilities().forward_progress;
                require(method == Method::Passes || may_wait, "the target has no forward_progress")?;
                Ok(has_narrow_bins
                    .into_iter()
                    .chain((method == Method::Sweep).then(|| elements.lt(SWEEP_LIMIT)))
                    .collect())
            }
        }
    }
}
