//! Schedules in which each work-item has a tile of whole elements.

use super::Gpu;
use crate::analysis::{MemoryAccess, Stride};
use crate::host_ir::Expr;
use crate::ir::Sink;
use crate::schedule::{Choice, Factors, Table};
use crate::spec::Location;

/// An image pays for its copy once each element is sampled this often.
const SAMPLES_PER_TEXEL: u32 = 4;

impl Gpu<'_> {
    pub(super) fn staged(&self) -> Vec<Choice> {
        let (problem, machine) = (self.problem, self.problem.machine);
        if problem.structure.reused.is_empty() || !machine.target.has_dedicated_local_mem() || machine.group < 16 {
            return Vec::new();
        }
        let (last, side) = (problem.spec.stage().axes.len() - 1, 1 << (machine.group.ilog2() / 2));
        let (elements, length) = (
            problem.spec.stage().elements(),
            problem.inner_length(false).expect("reuse is found only in a known range"),
        );
        let words =
            problem.accumulators() * problem.structure.widest.map_or(4, |widest| widest.bytes().max(4) as u32) / 4;
        let mut choices = Vec::new();
        for tile in [8, 4, 2] {
            let (span, is_least) = (tile * side, tile == 2);
            let step_bytes =
                problem.structure.reused.len() as u64 * 2 * u64::from((span + 4) * words / problem.accumulators()) * 4;
            let steps = if 16 * step_bytes <= machine.target.local_mem_bytes() { 16 } else { 8 };
            if !is_least && (tile * tile * words > 64 || (tile * tile) as usize * problem.facts.size > 2000) {
                continue;
            }
            let mut table = Table { stage: steps, ..Table::plain(last + 1, side * side) };
            table.axes[last - 1..].fill(Factors::new(tile.min(4), side, tile.div_ceil(4)));
            let why = format!(
                "tiles of {span} x {span} share loads in local_mem_bytes = {}",
                machine.target.local_mem_bytes()
            );
            let fits = |choice: Choice| {
                choice.when(problem.extent(last - 1).min(problem.extent(last)).ge(span / 2)).when(length.ge(steps))
            };
            let fills = elements.ge(span * span * machine.cores);
            if is_least {
                let split = self.choice("split tiles", Table { split: true, ..table.clone() }, &why);
                choices.push(fits(split).when(elements.lt(span * span * machine.cores)).when(length.ge(1024u32)));
                choices.push(fits(self.choice(&format!("tiles of {span}"), table, &why)));
            } else {
                let choice = fits(self.choice(&format!("tiles of {span}"), table, &why)).when(fills);
                choices.extend(self.both_alignments(Choice { scales: tile == 4, ..choice }, |_| ()));
            }
        }
        choices
    }

    /// Each work-item has a tile of whole elements.
    pub(super) fn elements(&self) -> Vec<Choice> {
        let (problem, structure) = (self.problem, self.problem.structure);
        let mut single = problem.plain();
        let Some(axis) = problem.long_axes().next() else {
            return vec![self.choice(
                "single",
                Table { group: single.group.min(self.lanes), ..single },
                "there are few elements",
            )];
        };
        let diverging = problem.long_axes().nth(1).filter(|_| structure.diverges);
        let square = problem.warping_axis(axis).or(diverging).filter(|_| self.lanes >= 32);
        if let Some(before) = square {
            // A square of neighbours is the most alike in what it reads and how long it runs.
            (single.axes[axis].lanes, single.axes[before].lanes) = (8, self.lanes / 8);
        }
        let is_light = !structure.diverges && !structure.has_private && problem.facts.size <= 600;
        let is_staged = !self.staged().is_empty();
        let is_apart = |access: &MemoryAccess| {
            access.weight > 8.0 && matches!(access.along(problem.index(axis)), Stride::Symbolic | Stride::Known(5..))
        };
        let tiles = (is_light && !problem.loads().any(is_apart) && !is_staged)
            .then(|| self.tiles(axis, square.map(|before| (before, &single))));
        let single = self.choice("one element each", single, "the elements are few or dear").scaling();
        let few = structure.has_loop.then(|| {
            let table = Table { group: (2 * self.lanes).min(single.table.group), ..single.table.clone() };
            let choice = self.choice("few elements", table, "smaller groups reach more compute units");
            choice.when(problem.spec.stage().elements().lt(problem.machine.full_load() / 2))
        });
        tiles.into_iter().flatten().chain(few).chain([single]).collect()
    }

    /// `square` has the other axis and the lanes of a gather that two axes steer.
    fn tiles(&self, axis: usize, square: Option<(usize, &Table)>) -> Vec<Choice> {
        let (problem, structure) = (self.problem, self.problem.structure);
        let mut table = problem.plain();
        let short = problem.short_axes_after(axis);
        short.iter().for_each(|&(axis, length)| table.axes[axis].unroll = length);
        let budget = 4000 / short.iter().map(|axis| axis.1 as usize).product::<usize>();
        let vector = problem.affordable(self.vector, budget);
        let rows = problem.affordable(4, budget / vector as usize);
        let (mut narrow, index) = (table.clone(), problem.index(axis));
        table.axes[axis].vector = vector;
        narrow.axes[axis] = Factors::new(1, self.lanes, vector.clamp(2, 8));
        let (name, why, least) = if let Some(other) = problem.crossing_axis(axis) {
            // Loads gain more from long runs than stores do, which need only half a line.
            let lanes = (self.vector / vector.min(8) * 4).min(table.group);
            let across = table.group / lanes;
            (table.axes[axis], table.axes[other]) =
                (Factors::new(vector.min(8), lanes, 1), Factors::new(vector.min(8), across, 1));
            (narrow.axes[axis], narrow.axes[other]) =
                (Factors::new(1, self.lanes.min(8), 4), Factors::new(1, (table.group / self.lanes.min(8)).min(4), 4));
            ("transposed tiles", "squares are transposed in registers", 1)
        } else if let Some(other) = problem.sharing_axis(axis) {
            let rows =
                problem.affordable(8 / problem.accumulators().next_power_of_two().min(8), budget / 8 / vector as usize);
            (table.axes[other].vector, narrow.axes[other].vector) = (rows, rows);
            ("register tiles", "a register tile reuses loads", 1)
        } else if let Some(other) = problem.stencil_axis(axis).filter(|_| !structure.has_loop) {
            (table.axes[other].vector, narrow.axes[other].vector) = (rows, (2 * rows).min(8));
            narrow.axes[axis] = Factors::ONE;
            ("stencil tiles", "neighbouring elements share loads", 1)
        } else if let Some((before, _)) = square.filter(|_| !structure.sampled.is_empty()) {
            (narrow.axes[axis], narrow.axes[before].vector) =
                (Factors::new(1, self.lanes, 1), problem.affordable(4, 400));
            let why = "samples above each other share the work on their other coordinates";
            let is_many = problem.spec.stage().elements().ge(problem.machine.full_load() * narrow.tile() / 4);
            return vec![self.choice("columns of samples", narrow, why).when(is_many)];
        } else if !structure.sampled.is_empty() {
            return Vec::new();
        } else if let Some((before, single)) = square {
            narrow = single.clone();
            (narrow.axes[axis].unroll, narrow.axes[before].unroll) = (2, 2);
            table = narrow.clone();
            ("squares", "a square of elements gathers from near one place", 1)
        } else {
            ("vectors", "each access is as wide as it can be", if structure.has_loop { 2 } else { 0 })
        };
        // A window that a loop slides is aligned only now and then.
        let slides =
            structure.has_loop && problem.loads().any(|access| access.weight > 8.0 && access.slides_along(index));
        if slides {
            narrow.axes[axis].unroll = 4;
            table = narrow.clone();
        }
        let is_many = problem.spec.stage().elements().ge(problem.machine.full_load() * table.tile() * least / 4);
        let mut choices =
            self.both_alignments(self.choice(name, table, why).when(is_many).scaling(), |table| *table = narrow);
        for choice in &mut choices {
            let tiled = choice.table.axes.iter().enumerate().filter(|(_, factors)| factors.tile() > 1);
            let fits: Vec<Expr> = tiled
                .map(|(axis, factors)| {
                    problem.extent(axis).ge(if factors.unroll > 1 { factors.span() } else { factors.vector })
                })
                .collect();
            choice.guards.extend(fits);
        }
        choices
    }

    /// A cheap scatter that fills much of a base a few times larger than the cache.
    pub(super) fn with_windows(&self, plain: &Choice) -> Option<Choice> {
        let (problem, cache) = (self.problem, self.problem.machine.target.cache_bytes());
        let ([Location::Memory(base)], Sink::Scatter { .. }) =
            (&problem.spec.stage().outputs[..], &problem.spec.stage().sink)
        else {
            return None;
        };
        // Drivers report the compute units' own caches, and the one that they share is several times larger.
        let window = ((4 * cache) >> 20).min(64) as u32;
        let bytes =
            base.len().times(problem.spec.function.type_of(problem.spec.stage().results[1]).scalar.bytes() as i64);
        let mut table = Table { window, ..plain.table.clone() };
        table.axes[0].serial = 4;
        let why = format!("stores to {window} MiB at a time meet in the cache, judging by cache_bytes = {cache}");
        let choice =
            Choice { guards: plain.guards.clone(), ..Choice::new(&format!("windows of {}", plain.name), table, why) };
        let is_dense = problem.spec.stage().elements().times(2u32).ge(base.len());
        let choice = choice.when(bytes.ge((2 * window) << 20)).when(bytes.lt((16 * window) << 20)).when(is_dense);
        (window >= 4 && plain.table.aligned && problem.structure.cost <= 24.0).then_some(choice)
    }

    pub(super) fn with_images(&self, plain: &Choice, notes: &mut Vec<String>) -> Option<Choice> {
        let problem = self.problem;
        problem.image_guards().inspect_err(|why| notes.push(format!("samples from a buffer: {why}"))).ok()?;
        let limits = problem.machine.target.image_limits()?;
        let texels = Expr::sum(problem.images().map(|(_, shape)| Expr::product(shape)));
        let samples =
            problem.spec.stage().elements().times(
                problem.inner_length(false).unwrap_or(if problem.structure.has_loop { 64u32 } else { 1 }.into()),
            );
        let filter = if problem.machine.filters_images() { "filtered by the hardware" } else { "interpolated exactly" };
        let why = format!(
            "samples, {filter}, come from images up to max_2d = {:?} and max_3d = {:?}, and past them from a buffer",
            limits.max_2d, limits.max_3d
        );
        let choice = Choice::new("images", Table { images: true, ..plain.table.clone() }, why);
        // Exact interpolation fetches each corner, which a cached buffer did three times as fast on an H100.
        let target = problem.machine.target;
        if target.has_cache() && !problem.machine.filters_images() {
            let cache = match target.known_cache_bytes() {
                Some(bytes) => format!("cache_bytes = {bytes}"),
                None => "the cache that its driver does not report".into(),
            };
            let why = format!("{}; with {cache} a buffer is faster, so this is left to the tuner", choice.why);
            return Some(Choice { why, is_spare: true, ..choice });
        }
        Some(choice.when(samples.ge(texels.times(SAMPLES_PER_TEXEL))))
    }
}
