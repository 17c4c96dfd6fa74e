//! Schedules for devices whose work-items run side by side: coalesced wide accesses, shared ranges and tiles.

use super::{Choice, Factors, Problem, Table};
use crate::ScalarType;
use crate::form::{Home, Inner, Stride, Touch};
use crate::ir::{Sink, Value};
use crate::plan::Expr;

/// An image pays for its copy once each element is sampled this often.
const SAMPLES_PER_TEXEL: u32 = 4;

struct Gpu<'a> {
    problem: &'a Problem<'a>,
    vector: u32,
    /// The work-items of a group that are worth putting side by side along one axis.
    lanes: u32,
    /// The parameters that all of these come from.
    source: String,
}

pub(super) fn choices(problem: &Problem<'_>, notes: &mut Vec<String>) -> Vec<Choice> {
    let machine = problem.machine;
    let touches = &problem.structure.touches;
    let heaviest = touches.iter().map(|touch| touch.weight).fold(0.0, f64::max);
    let widest =
        touches.iter().filter(|touch| 8.0 * touch.weight >= heaviest).map(|touch| touch.bytes).max().unwrap_or(4);
    let is_float = problem.structure.widest.is_none_or(ScalarType::is_float);
    let model = ScalarType::ALL
        .into_iter()
        .filter(|scalar| scalar.bytes() as u32 == widest)
        .max_by_key(|scalar| scalar.is_float() == is_float);
    let (vector, source) = machine.vector(model.expect("a type has that size"));
    let limit = machine.target.group_limit();
    let source = format!(
        "vectors of {vector} from {source}; cu_width = {}; max_work_group_size = {limit}",
        machine.target.lane_width()
    );
    let gpu = Gpu { problem, vector, lanes: machine.lane_width.max(8).min(machine.group), source };

    let mut choices = gpu.staged();
    match gpu.inner_length() {
        Some(length) if gpu.reads_rows() => choices.extend(gpu.rows(&length)),
        Some(length) => choices.extend(gpu.columns(&length)),
        None => {}
    }
    let elements = gpu.elements();
    choices.extend(elements.iter().filter_map(|choice| gpu.with_windows(choice)));
    choices.extend(elements);
    if !problem.structure.sampled.is_empty() {
        let with_images = gpu.with_images(&choices[choices.len() - 1], notes);
        choices.splice(0..0, with_images);
    }
    choices
}

impl Gpu<'_> {
    fn choice(&self, name: &str, table: Table, why: &str) -> Choice {
        Choice::new(name, table, format!("{why}; {}", self.source))
    }

    /// A choice that assumes aligned rows, and one that makes up for narrow accesses by having more in flight.
    fn both_alignments(&self, aligned: Choice, unaligned: impl FnOnce(&mut Table)) -> Vec<Choice> {
        let mut other = aligned.clone();
        if aligned.table.axes.iter().chain([&aligned.table.inner]).all(|factors| factors.vector == 1) {
            return vec![other];
        }
        unaligned(&mut other.table);
        let name = format!("{}, aligned", aligned.name);
        // One of the two is enough for huge arrays. Flat ones are all but always aligned.
        let is_flat = self.problem.form.axes.len() + self.problem.structure.mapped(false).count() <= 1;
        let aligned = Choice { scales: aligned.scales && is_flat, ..aligned };
        other.scales &= !is_flat;
        vec![Choice { name, table: Table { aligned: true, ..aligned.table }, ..aligned }, other]
    }

    fn inner_length(&self) -> Option<Expr> {
        let structure = self.problem.structure;
        let share: f64 = structure.mapped(false).map(|inner| inner.cost).sum();
        let unknown = || structure.mapped(false).next().map(|_| Expr::from(64u32));
        self.problem.inner_length(false).or_else(unknown).filter(|_| 4.0 * share >= structure.cost)
    }

    /// How much memory traffic is wasted if neighbouring work-items differ in `index`.
    fn scattering(&self, index: Value) -> f64 {
        let is_scattered = |touch: &&Touch| !touch.along(index).is_dense() && touch.along(index) != Stride::Known(0);
        self.problem.structure.touches.iter().filter(is_scattered).map(|touch| touch.weight).sum()
    }

    /// Whether lanes are better put along the inner ranges than along the axes.
    fn reads_rows(&self) -> bool {
        let problem = self.problem;
        let Some(axis) = problem.long_axes().next() else { return true };
        let inner: f64 = problem.structure.mapped(false).map(|inner| self.scattering(inner.index())).sum();
        inner < self.scattering(problem.index(axis))
    }

    /// The vector for the inner ranges: whole if some access is contiguous along them.
    fn inner_vector(&self) -> u32 {
        let structure = self.problem.structure;
        let is_dense = |inner: &Inner<'_>| structure.touches.iter().any(|touch| touch.along(inner.index()).is_dense());
        let is_plain = structure.mapped(false).all(|inner| inner.count.is_some() && inner.range == 0 && inner.is_leaf);
        if is_plain && structure.mapped(false).any(is_dense) { self.problem.affordable(self.vector, 800) } else { 1 }
    }

    fn staged(&self) -> Vec<Choice> {
        let (problem, machine) = (self.problem, self.problem.machine);
        if problem.structure.reused.is_empty() || !machine.target.has_dedicated_local_mem() || machine.group < 16 {
            return Vec::new();
        }
        let (last, side) = (problem.form.axes.len() - 1, 1 << (machine.group.ilog2() / 2));
        let (elements, length) =
            (problem.form.elements(), problem.inner_length(false).expect("reuse is found only in a known range"));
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
                choice
                    .when(problem.extent(last - 1).at_most(problem.extent(last)).reaches(span / 2))
                    .when(length.reaches(steps))
            };
            let fills = elements.reaches(span * span * machine.cores);
            if is_least {
                let split = self.choice("split tiles", Table { split: true, ..table.clone() }, &why);
                choices.push(
                    fits(split).when(elements.is_below(span * span * machine.cores)).when(length.reaches(1024u32)),
                );
                choices.push(fits(self.choice(&format!("tiles of {span}"), table, &why)));
            } else {
                let choice = fits(self.choice(&format!("tiles of {span}"), table, &why)).when(fills);
                choices.extend(self.both_alignments(Choice { scales: tile == 4, ..choice }, |_| ()));
            }
        }
        choices
    }

    /// Lanes share each element's inner ranges, more of them the longer these are.
    fn rows(&self, length: &Expr) -> Vec<Choice> {
        let (problem, machine) = (self.problem, self.problem.machine);
        let (vector, group, elements) = (self.inner_vector(), machine.group, problem.form.elements());
        let is_ragged = problem.structure.mapped(false).any(|inner| inner.count.is_none());
        let has_scan = problem.structure.mapped(false).any(Inner::is_scan);
        let has_passes = problem.structure.mapped(false).count() > 1;
        let shared = problem
            .long_axes()
            .next()
            .filter(|&axis| problem.is_shared_along(axis) && !is_ragged && !problem.structure.has_private);
        let way = |name: &str, lanes: u32, unroll: u32, why: &str| {
            // A scan takes whole steps, so a long one would be wasted on a short range.
            let unroll = if has_scan && lanes < group { 1 } else { problem.affordable(unroll, 400 / vector as usize) };
            let mut table = Table { inner: Factors::new(vector, lanes.min(group), unroll), ..problem.plain() };
            if let Some(axis) = shared.filter(|_| lanes == self.lanes) {
                table.axes[axis].vector = problem.affordable(4, 200);
                table.inner.unroll = 1;
            }
            self.choice(name, table, why)
        };
        let is_few = elements.is_below(machine.full_load() / self.lanes / 2);
        let mut choices =
            if is_ragged || shared.is_some() && !has_passes { Vec::new() } else { self.whole_rows(length, has_passes) };
        let mut split =
            way("split", group, 4, &format!("few long ranges are shared among compute_units = {}", machine.cores));
        split.table.split = true;
        let long = if has_passes {
            length.reaches(2 * group * vector)
        } else if has_scan {
            length.reaches(8 * group * vector).binary(crate::Prim::And, is_few)
        } else {
            length.reaches(group * vector).binary(crate::Prim::And, is_few)
        };
        let ways = [
            split.when(elements.is_below(2 * machine.cores)).when(length.reaches(32 * group * vector)).scaling(),
            way("a group each", group, if has_passes { 1 } else { 4 }, "a group shares each long range").when(long),
            way("lanes each", self.lanes, 4, "the lanes of a compute unit share each range")
                .when(length.reaches(self.lanes * vector.max(2)))
                .scaling(),
            way(
                "a few lanes each",
                if is_ragged { 8 } else { 4 },
                if is_ragged { 1 } else { 2 },
                "a few lanes share each short range",
            )
            .when(length.reaches(4 * vector.max(2))),
        ];
        let unaligned = |table: &mut Table| {
            if !problem.structure.mapped(false).any(Inner::is_ordered) {
                table.inner = Factors::new(1, table.inner.lanes, (table.inner.tile() / 2).clamp(2, 8));
            }
        };
        let is_gathered =
            |inner: &Inner<'_>| problem.loads().any(|touch| touch.along(inner.index()) == Stride::Irregular);
        if is_ragged && !problem.form.axes.is_empty() && problem.structure.mapped(false).any(is_gathered) {
            let mut runs = way(
                "runs of short ranges",
                4,
                1,
                "neighbouring ranges gather from near one place, which a group's cache keeps",
            );
            runs.table.group = if problem.facts.size <= 40 { machine.largest_group() } else { group };
            runs.table.axes.last_mut().into_iter().for_each(|axis| axis.serial = 8);
            choices.push(
                runs.when(length.reaches(4u32))
                    .when(length.is_below(2 * self.lanes))
                    .when(elements.reaches(4 * machine.full_load())),
            );
        }
        if problem.form.axes.is_empty() && problem.facts.size <= 40 && !has_scan {
            let mut one = way(
                "one large group",
                group,
                4,
                "one group's loads are all in flight at once, and spare a second kernel",
            );
            (one.table.group, one.table.inner.lanes) = (machine.largest_group(), machine.largest_group());
            let fits = [length.reaches(4 * group * vector), length.is_below(16 * machine.largest_group() * vector)];
            choices
                .extend(self.both_alignments(fits.into_iter().fold(one, Choice::when), unaligned).into_iter().take(1));
        }
        choices.extend(ways.into_iter().flat_map(|way| self.both_alignments(way, unaligned)));
        choices
    }

    /// Rows that the lanes' registers hold whole, so that they are loaded all at once, and only once for all passes.
    fn whole_rows(&self, length: &Expr, has_passes: bool) -> Vec<Choice> {
        let (problem, vector, group) = (self.problem, self.inner_vector(), self.problem.machine.group);
        let Some(axis) = problem.long_axes().next().filter(|_| vector > 1 && !problem.structure.has_private) else {
            return Vec::new();
        };
        let most = problem.affordable(32, 2400) / vector;
        let ladder = [
            (2, 1, 4),
            (8, 1, 4),
            (8, 4, 1),
            (self.lanes, 2, 1),
            (self.lanes, 8, 1),
            (4 * self.lanes, 8, 1),
            (group, 8, 1),
        ];
        let mut held = 0;
        let mut choices = Vec::new();
        for (lanes, unroll, rows) in ladder.into_iter().take(if has_passes { ladder.len() } else { 3 }) {
            let inner = Factors { serial: 1, ..Factors::new(vector, lanes.min(group), unroll.min(most).max(1)) };
            if inner.span() <= held {
                continue;
            }
            let mut table = Table { inner, ..problem.plain() };
            table.axes[axis] = Factors::new(1, group / inner.lanes, problem.affordable(rows, 400 / vector as usize));
            let choice =
                self.choice(&format!("rows up to {}", inner.span()), table, "the lanes hold a whole row in registers");
            let choice = choice.when(length.is_below(inner.span() + 1)).when(length.reaches(held.max(3) + 1));
            choices.extend(
                self.both_alignments(choice, |table| {
                    table.inner = Factors { vector: 1, unroll: inner.tile(), ..inner }
                }),
            );
            held = inner.span();
        }
        choices
    }

    /// Lanes lie along the axes, and the inner range is shared out only as far as is needed to fill the device.
    fn columns(&self, length: &Expr) -> Vec<Choice> {
        let (problem, machine) = (self.problem, self.problem.machine);
        let (elements, axis) =
            (problem.form.elements(), problem.long_axes().next().expect("rows are read if there is no axis"));
        let is_few = elements.is_below(machine.full_load());
        let moves = |touch: &Touch| touch.weight > 1.0 && touch.moves_with(problem.index(axis));
        if !problem.loads().any(moves) {
            // Nothing in the loop is loaded along the axis, so either way is coalesced.
            return self.rows(length).into_iter().map(|choice| choice.when(is_few.clone())).collect();
        }
        let is_dense = problem.loads().any(|touch| moves(touch) && touch.along(problem.index(axis)).is_dense());
        if !is_dense && !problem.structure.sampled.is_empty() {
            return Vec::new();
        }
        let vector = if is_dense && !problem.structure.has_private { problem.affordable(self.vector, 400) } else { 1 };
        let way = |name: &str, vector: u32, lanes: u32, split: bool| {
            let inner = Factors::new(1, machine.group / lanes, problem.affordable(4, 400 / vector as usize));
            let mut table = Table { inner, split, axes_first: true, ..problem.plain() };
            table.axes[axis] = Factors::new(vector, lanes, 1);
            self.choice(name, table, "lanes lie along the columns, and the rest of a group along the rows")
                .when(is_few.clone())
        };
        let is_long = length.times(&elements).reaches(16 * machine.full_load());
        let wide = way("split columns", vector, self.lanes, true)
            .when(is_long.clone())
            .when(problem.extent(axis).reaches(self.lanes * vector / 2));
        let unaligned =
            |table: &mut Table| (table.axes[axis].vector, table.inner.unroll) = (1, problem.affordable(8, 400));
        let mut choices = self.both_alignments(wide.when(length.reaches(64u32)).scaling(), unaligned);
        choices
            .push(way("split narrow columns", 1, self.lanes.min(4), true).when(is_long).when(length.reaches(1024u32)));
        choices.push(way("columns", 1, self.lanes.min(16), false).when(length.reaches(32u32)));
        choices
    }

    /// Each work-item has a tile of whole elements.
    fn elements(&self) -> Vec<Choice> {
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
        let is_apart = |touch: &Touch| {
            touch.weight > 8.0 && matches!(touch.along(problem.index(axis)), Stride::Even | Stride::Known(5..))
        };
        let tiles = (is_light && !problem.loads().any(is_apart) && !is_staged)
            .then(|| self.tiles(axis, square.map(|before| (before, &single))));
        let single = self.choice("one element each", single, "the elements are few or dear").scaling();
        let few = structure.has_loop.then(|| {
            let table = Table { group: (2 * self.lanes).min(single.table.group), ..single.table.clone() };
            let choice = self.choice("few elements", table, "smaller groups reach more compute units");
            choice.when(problem.form.elements().is_below(problem.machine.full_load() / 2))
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
            let is_many = problem.form.elements().reaches(problem.machine.full_load() * narrow.tile() / 4);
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
        let slides = structure.has_loop && problem.loads().any(|touch| touch.weight > 8.0 && touch.slides_along(index));
        if slides {
            narrow.axes[axis].unroll = 4;
            table = narrow.clone();
        }
        let is_many = problem.form.elements().reaches(problem.machine.full_load() * table.tile() * least / 4);
        let mut choices =
            self.both_alignments(self.choice(name, table, why).when(is_many).scaling(), |table| *table = narrow);
        for choice in &mut choices {
            let tiled = choice.table.axes.iter().enumerate().filter(|(_, factors)| factors.tile() > 1);
            let fits: Vec<Expr> = tiled
                .map(|(axis, factors)| {
                    problem.extent(axis).reaches(if factors.unroll > 1 { factors.span() } else { factors.vector })
                })
                .collect();
            choice.guards.extend(fits);
        }
        choices
    }

    /// A cheap scatter that fills much of a base a few times larger than the cache.
    fn with_windows(&self, plain: &Choice) -> Option<Choice> {
        let (problem, cache) = (self.problem, self.problem.machine.target.cache_bytes());
        let ([Home::Memory(base)], Sink::Scatter { .. }) = (&problem.form.outputs[..], problem.form.sink) else {
            return None;
        };
        // Drivers report the compute units' own caches, and the one that they share is several times larger.
        let window = ((4 * cache) >> 20).min(64) as u32;
        let bytes = base.len().times(problem.form.function.type_of(problem.form.results[1]).scalar.bytes() as i64);
        let mut table = Table { window, ..plain.table.clone() };
        table.axes[0].serial = 4;
        let why = format!("stores to {window} MiB at a time meet in the cache, judging by cache_bytes = {cache}");
        let choice = Choice {
            name: format!("windows of {}", plain.name),
            table,
            why,
            guards: plain.guards.clone(),
            scales: false,
        };
        let is_dense = problem.form.elements().times(2u32).reaches(base.len());
        let choice =
            choice.when(bytes.reaches((2 * window) << 20)).when(bytes.is_below((16 * window) << 20)).when(is_dense);
        (window >= 4 && plain.table.aligned && problem.structure.cost <= 24.0).then_some(choice)
    }

    fn with_images(&self, plain: &Choice, notes: &mut Vec<String>) -> Option<Choice> {
        let problem = self.problem;
        problem.image_guards().inspect_err(|why| notes.push(format!("samples from a buffer: {why}"))).ok()?;
        let limits = problem.machine.target.image_limits()?;
        let texels = Expr::sum(problem.images().map(|(_, shape)| Expr::product(shape)));
        let samples = problem
            .form
            .elements()
            .times(problem.inner_length(false).unwrap_or(if problem.structure.has_loop { 64u32 } else { 1 }.into()));
        let filter = if problem.machine.fast_math { "filtered by the hardware" } else { "interpolated exactly" };
        let why = format!(
            "samples, {filter}, come from images up to max_2d = {:?} and max_3d = {:?}, and past them from a buffer",
            limits.max_2d, limits.max_3d
        );
        // Exact interpolation fetches each corner, which a buffer does faster as long as the cache helps it.
        let least = if problem.machine.fast_math { 0 } else { 8 * problem.machine.target.cache_bytes() as i64 };
        let pays = samples.reaches(texels.times(SAMPLES_PER_TEXEL)).binary(crate::Prim::And, texels.reaches(least));
        Some(Choice::new("images", Table { images: true, ..plain.table.clone() }, why).when(pays))
    }
}
