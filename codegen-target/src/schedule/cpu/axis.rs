//! Schedules with vectors along an axis. The body's pattern of access decides the shape of the tile.

use super::Cpu;
use crate::analysis::{MemoryAccess, Stride};
use crate::host_ir::Expr;
use crate::schedule::candidate::Candidate;
use crate::schedule::patterns::{instances_of, instances_within};
use crate::schedule::{Nesting, SimdAxis, SimdFactors, SimdInner, SimdTiles};
use crate::{Prim, ScalarType};

/// A register tile is this many vectors wide, so that each broadcast is used twice. Timed with `matmul`.
const TILE_VECTORS: u32 = 2;
/// Where the registers hold this many accumulators, a packed tile is this many vectors wide. With 12 rows by 2 vectors,
/// the rows' addresses do not fit the integer registers. Timed with `matmul`, which it makes 1.7 times as fast.
const LEAST_WIDE_TILE_ACCUMULATORS: u32 = 24;
const WIDE_TILE_VECTORS: u32 = 4;
/// The registers of a register tile that hold operands rather than accumulators.
const OPERAND_REGISTERS: u32 = 4;
/// With 16 registers a tile has 6 rows, and with 32 it has this many. Timed with `matmul`.
const MOST_TILE_ROWS: u32 = 12;
/// Packing pays once this many tiles read the same panel. A guess.
const LEAST_TILES_PER_PANEL: u32 = 4;
/// A panel of a longer range would leave the cache. A guess.
const PACKED_LENGTH_LIMIT: u32 = 1 << 16;
/// The largest bodies, in operations, that get each kind of tile. They are guesses.
const MOST_PRODUCT_SIZE: usize = 100;
const MOST_SHARING_SIZE: usize = 300;
const MOST_TRANSPOSE_SIZE: usize = 100;
const MOST_STENCIL_SIZE: usize = 400;
/// The most operations that the rows of each kind of tile may make of a body. They are guesses.
const SHARING_BUDGET: usize = 600;
const STENCIL_BUDGET: usize = 1000;
const UNROLLED_BUDGET: usize = 666;
/// The tiles of a transposed box along the stores and along the loads. Timed with `transpose`.
const TRANSPOSED_BOX_WIDTH: u32 = 2;
const TRANSPOSED_BOX_HEIGHT: u32 = 64;
/// The vectors and the rows of a stencil's tile. Timed with `blur` and `heat`.
const STENCIL_VECTORS: u32 = 2;
const STENCIL_ROWS: u32 = 4;
/// A stencil of a few taps shares little between rows, and each row has addresses of its own to compute. So its tile
/// gives up rows to be this wide. Timed with Jacobi sweeps of doubles, in two and three dimensions.
const LEAST_STAR_COLUMNS: u32 = 16;
/// A stencil with so many operations for each load uses its values again and again. Timed with a median of 5 by 5, which
/// four rows make 2.5 times as slow as one.
const LEAST_NETWORK_SIZE_PER_LOAD: usize = 8;
/// The rows that share the work on uneven indices. Timed with an FFT.
const INDEX_SHARING_ROWS: u32 = 4;
/// The lanes in flight when loops differ in length. More would wait longer for the slowest. Timed with `mandelbrot`.
const DIVERGENT_LANES: u32 = 32;
/// Each vector in flight through a loop is given this many registers for each accumulator. Timed with `nbody`.
const REGISTERS_PER_ACCUMULATOR: u32 = 4;
/// The vectors in flight for any body. Timed with `saxpy`.
const LEAST_UNROLL: u32 = 2;
/// A body that costs more than this is a long chain of operations, and gets more vectors in flight to overlap. A guess.
const COSTLY_BODY: f64 = 40.0;
const COSTLY_BODY_UNROLL: u32 = 4;
/// An element with this many results has enough to overlap, and fills the registers. Timed with a lattice Boltzmann step.
const MANY_RESULTS: f64 = 8.0;
/// The elements of a box whose gathers come from near one place. Timed with `turn`.
const GATHERING_BOX_WIDTH: u32 = 128;
const GATHERING_BOX_HEIGHT: u32 = 32;
/// When columns are reduced, the rows that are summed before their totals are stored. Timed with `col_sums`.
const BLOCK_ROWS: u32 = 16;
/// The fewest blocks of rows that are worth a second kernel. A guess.
const LEAST_BLOCKS: u32 = 16;
/// Rows that are this many elements apart are in different cache lines.
const LEAST_COLUMN_STRIDE: i64 = 16;
/// Blocks of rows are used only if each element of the array is loaded at most this often. A guess.
const MOST_LOADS_PER_ELEMENT: u32 = 4;
/// For fewer columns than a vector holds: the rows in flight, their budget, and the steps of a block. They are guesses.
const NARROW_UNROLL: u32 = 4;
const NARROW_BUDGET: usize = 200;
const NARROW_BLOCK_STEPS: u32 = 64;
/// A shorter vector gains too little over scalars. A guess.
const LEAST_NARROW_VECTOR: u32 = 4;

impl Cpu<'_> {
    /// The schedules for the cheapest axis: tiles, and single vectors for shapes that no tile fits.
    pub(super) fn first_choices_along(&self, axis: usize) -> Vec<Candidate> {
        let single = self.single_vectors("vectors", axis);
        if self.problem.structure.has_private {
            return vec![single];
        }
        let problem = self.problem;
        let size = problem.facts.size;
        let mut candidates = if problem.loads().any(|access| self.is_ordered_row(access, axis)) {
            vec![self.transposed_rows(axis)]
        } else if !problem.structure.reused.is_empty() && axis + 1 == problem.rank() && size <= MOST_PRODUCT_SIZE {
            let mut packed = Vec::from_iter(self.wide_packed_tiles(axis));
            packed.push(self.packed_tiles(axis, self.product_tiles(axis)));
            // Only packing makes such loads worth a vector.
            if problem.loads().any(|access| self.is_strided(access, axis)) {
                return packed;
            }
            let unpacked = self.tiled("register tiles", self.product_tiles(axis), "a register tile reuses loads");
            [packed, vec![Candidate { suits_huge_arrays: false, ..unpacked }]].concat()
        } else if let Some(other) = problem.sharing_axis(axis)
            && size <= MOST_SHARING_SIZE
        {
            vec![self.sharing_tiles(axis, other)]
        } else if let Some(other) = problem.crossing_axis(axis)
            && size <= MOST_TRANSPOSE_SIZE
        {
            vec![self.transposed_tiles(axis, other)]
        } else if let Some(other) = problem.stencil_axis(axis)
            && size <= MOST_STENCIL_SIZE
        {
            vec![self.stencil_tiles(axis, other)]
        } else if let Some(rows) = problem.index_sharing_axis(axis)
            && size <= MOST_STENCIL_SIZE
        {
            vec![self.index_sharing_tiles(axis, rows)]
        } else {
            self.unrolled_vectors(axis)
        };
        candidates.push(single);
        candidates
    }

    /// The one schedule for an axis that is not the cheapest index.
    pub(super) fn second_choice_along(&self, axis: usize) -> Candidate {
        self.single_vectors("vectors along another axis", axis).named(format!("vectors along axis {axis}"))
    }

    fn single_vectors(&self, rule: &'static str, axis: usize) -> Candidate {
        Candidate::new(rule, self.one_vector(axis), self.because(&format!("axis {axis} is the cheapest to step along")))
            .when(self.fills_vector(axis))
    }

    pub(super) fn fills_vector(&self, axis: usize) -> Expr {
        self.problem.extent(axis).ge(self.width)
    }

    /// One vector along an axis, with the short axes after it unrolled.
    pub(super) fn one_vector(&self, axis: usize) -> SimdTiles {
        let mut tiles = self.plain();
        tiles.axes[axis].factors.vector = self.width;
        // Where each lane walks along a row of its own, a square of elements is transposed at a time.
        let mut accesses = self.problem.structure.accesses.iter();
        if accesses.any(|access| self.problem.walks_row(access) && self.is_strided(access, axis)) {
            tiles.strip = self.width;
        }
        for short in self.problem.short_axes_after(axis) {
            tiles.axes[short.axis].factors.unroll = short.length;
        }
        tiles
    }

    /// A candidate for the shapes that its tile fits.
    fn tiled(&self, rule: &'static str, tiles: SimdTiles, reason: &str) -> Candidate {
        let mut candidate = Candidate::new(rule, tiles.clone(), self.because(reason));
        // Masked vectors take a short line about as fast as any other code would.
        let has_masks = tiles.vector_axis().is_some_and(|axis| self.problem.masks_edges(axis, self.width));
        for (at, axis) in tiles.axes.iter().enumerate() {
            if !has_masks || (axis.factors.vector == 1 && axis.factors.unroll > 1) {
                candidate = candidate.when(self.problem.extent(at).ge(axis.factors.tile()));
            }
        }
        candidate.also_for_huge_arrays()
    }

    /// The share of a budget that each instance of the short axes after `axis` has.
    fn budget_after_short_axes(&self, axis: usize, budget: usize) -> usize {
        budget / instances_of(&self.problem.short_axes_after(axis)) as usize
    }

    /// The operations of one vector along an axis. An access whose lanes are not adjacent takes one for each lane, and
    /// a body with many has enough to overlap. In a loop, further vectors still hide the wait for each iteration.
    fn vector_size(&self, axis: usize) -> usize {
        let problem = self.problem;
        if problem.structure.has_loop {
            return problem.facts.size;
        }
        let accesses = problem.structure.accesses.iter();
        let strided: f64 = accesses.filter(|access| self.is_strided(access, axis)).map(|access| access.weight).sum();
        let instances = instances_of(&problem.short_axes_after(axis));
        // The short axes of pixels fill each other's gaps.
        problem.facts.size + if instances > 1 { 0 } else { strided as usize * self.width as usize }
    }

    pub(super) fn is_strided(&self, access: &MemoryAccess, axis: usize) -> bool {
        !matches!(access.along(self.problem.index(axis)), Stride::Known(0 | 1))
    }

    /// The vectors that fill a cache line of the narrowest result.
    fn vectors_in_line(&self) -> u32 {
        let stores = self.problem.structure.accesses.iter().filter(|access| access.load.is_none());
        let bytes = stores.map(|access| access.bytes).min().unwrap_or(ScalarType::F32.bytes() as u32);
        (self.problem.machine.line_bytes / (bytes * self.width)).max(1)
    }

    /// How many vectors of the body's widest type the registers hold.
    fn vectors_in_registers(&self) -> u32 {
        let machine = self.problem.machine;
        let vector_bytes = self.width * self.problem.structure.widest.unwrap_or(ScalarType::F32).bytes() as u32;
        machine.vector_registers() / (vector_bytes / machine.register_bytes()).max(1)
    }

    /// The rows of a tile whose accumulators fill the registers.
    fn register_tile_rows(&self) -> u32 {
        let vectors = self.vectors_in_registers().saturating_sub(OPERAND_REGISTERS);
        (vectors / TILE_VECTORS / self.problem.accumulators()).clamp(1, MOST_TILE_ROWS)
    }

    /// Each lane takes a row, and a square of elements is loaded and transposed at a time.
    fn transposed_rows(&self, axis: usize) -> Candidate {
        let factors = SimdFactors { vector: 1, unroll: self.width };
        let inner = SimdInner::Vectors { factors, nesting: Nesting::Outermost, most_steps: None };
        self.tiled("transposed rows", SimdTiles { inner, ..self.one_vector(axis) }, "each lane takes a row in order")
    }

    /// The register tile of a matrix product, whose `columns` are the last axis.
    fn product_tiles(&self, columns: usize) -> SimdTiles {
        let mut tiles = self.one_vector(columns);
        tiles.axes[columns].factors.unroll = TILE_VECTORS;
        tiles.axes[columns - 1].factors.unroll = self.register_tile_rows();
        tiles
    }

    /// The same, after packing a panel that all tiles of a column read, as in Goto and van de Geijn, "Anatomy of
    /// High-Performance Matrix Multiplication" (2008).
    fn packed_tiles(&self, columns: usize, mut tiles: SimdTiles) -> Candidate {
        let rows = columns - 1;
        let least_rows = LEAST_TILES_PER_PANEL * tiles.axes[rows].factors.unroll;
        tiles.inner = SimdInner::Packed { unroll: 1, most_steps: None };
        for (at, axis) in tiles.axes.iter_mut().enumerate() {
            axis.most_tiles_in_box = (at != rows).then_some(1);
        }
        self.tiled("packed tiles", tiles, "a register tile reuses packed loads")
            .when(self.problem.extent(rows).ge(least_rows))
            .when(self.problem.structure.longest_range().lt(PACKED_LENGTH_LIMIT))
    }

    /// The same with fewer and longer rows, for columns that such tiles cover with little overlap.
    fn wide_packed_tiles(&self, columns: usize) -> Option<Candidate> {
        let accumulators = self.register_tile_rows() * TILE_VECTORS;
        if accumulators < LEAST_WIDE_TILE_ACCUMULATORS {
            return None;
        }
        let mut tiles = self.product_tiles(columns);
        tiles.axes[columns].factors.unroll = WIDE_TILE_VECTORS;
        tiles.axes[columns - 1].factors.unroll = accumulators / WIDE_TILE_VECTORS;
        let (extent, width) = (self.problem.extent(columns), tiles.axes[columns].factors.tile());
        let overlaps_little = extent.times(3u32).ge(extent.div_ceil(width).times(2 * width));
        Some(self.packed_tiles(columns, tiles).named("wide packed tiles".into()).when(overlaps_little))
    }

    /// A register tile whose rows, along `other`, share what a loop loads.
    fn sharing_tiles(&self, axis: usize, other: usize) -> Candidate {
        let mut tiles = self.one_vector(axis);
        tiles.axes[axis].factors.unroll = TILE_VECTORS;
        // A box that is one tile wide keeps the shared loads in the cache from row to row.
        tiles.axes[axis].most_tiles_in_box = (other + 1 == axis).then_some(1);
        let most_rows = self.problem.unroll_within(MOST_TILE_ROWS.next_power_of_two(), SHARING_BUDGET);
        tiles.axes[other].factors.unroll = self.register_tile_rows().min(most_rows);
        // In place, the rows that are left over get no tile, so there should be few.
        let accumulators = tiles.axes[other].factors.unroll * TILE_VECTORS;
        if accumulators >= LEAST_WIDE_TILE_ACCUMULATORS && self.problem.masks_edges(axis, self.width) {
            tiles.axes[axis].factors.unroll = WIDE_TILE_VECTORS;
            tiles.axes[other].factors.unroll = accumulators / WIDE_TILE_VECTORS;
        }
        self.tiled("register tiles", tiles, "a register tile reuses loads")
    }

    /// Loads are contiguous along `other`, and stores along `axis`, where a tile writes whole cache lines.
    fn transposed_tiles(&self, axis: usize, other: usize) -> Candidate {
        let mut tiles = self.one_vector(axis);
        // The squares that make up a line of bytes would be spilled, which takes twice as long as one at a time.
        let in_line = self.vectors_in_line();
        let squares = if in_line * self.width <= self.vectors_in_registers() { in_line } else { 1 };
        tiles.axes[axis].factors.unroll = squares;
        tiles.axes[axis].most_tiles_in_box = Some(TRANSPOSED_BOX_WIDTH * in_line / squares);
        let factors = SimdFactors { vector: 1, unroll: self.width };
        tiles.axes[other] = SimdAxis { factors, most_tiles_in_box: Some(TRANSPOSED_BOX_HEIGHT) };
        self.tiled("transposed tiles", tiles, "squares are transposed in registers")
    }

    fn stencil_tiles(&self, axis: usize, rows: usize) -> Candidate {
        let mut tiles = self.one_vector(axis);
        let mut most_rows = STENCIL_ROWS;
        let mut vectors = self.vectors_in_line().min(STENCIL_VECTORS);
        if vectors == 1 && self.width < LEAST_STAR_COLUMNS && !self.problem.structure.has_loop {
            (most_rows, vectors) = (STENCIL_ROWS / STENCIL_VECTORS, STENCIL_VECTORS);
        }
        if self.keeps_window_live() {
            most_rows = 1;
        }
        tiles.axes[axis].factors.unroll = vectors;
        tiles.axes[rows].factors.unroll =
            self.problem.unroll_within(most_rows, self.budget_after_short_axes(axis, STENCIL_BUDGET));
        self.tiled("stencil tiles", tiles, "neighbouring rows share loads")
    }

    /// Whether an element works so long on so many loaded values, as a rank filter does, that it fills the registers.
    fn keeps_window_live(&self) -> bool {
        let structure = self.problem.structure;
        let loads = structure.accesses.iter().filter(|access| access.load.is_some()).count();
        !structure.has_loop
            && 2 * loads > self.vectors_in_registers() as usize
            && self.problem.facts.size >= LEAST_NETWORK_SIZE_PER_LOAD * loads
    }

    fn index_sharing_tiles(&self, axis: usize, rows: usize) -> Candidate {
        let mut tiles = self.one_vector(axis);
        tiles.axes[axis].factors.unroll = self.vectors_in_line().min(STENCIL_VECTORS);
        let budget = self.budget_after_short_axes(axis, UNROLLED_BUDGET);
        tiles.axes[rows].factors.unroll = self.problem.unroll_within(INDEX_SHARING_ROWS, budget);
        self.tiled("rows that share indices", tiles, "rows share the work on uneven indices along them")
    }

    /// Several vectors in flight, for a body with no pattern that a tile could use.
    fn unrolled_vectors(&self, axis: usize) -> Vec<Candidate> {
        let problem = self.problem;
        let mut tiles = self.one_vector(axis);
        let budget = self.budget_after_short_axes(axis, UNROLLED_BUDGET);
        tiles.axes[axis].factors.unroll = instances_within(self.vectors_in_flight(), budget, self.vector_size(axis));
        if let Some(other) = problem.gathering_axis(axis) {
            tiles.axes[axis].most_tiles_in_box = Some((GATHERING_BOX_WIDTH / tiles.axes[axis].factors.tile()).max(1));
            tiles.axes[other].most_tiles_in_box = Some(GATHERING_BOX_HEIGHT);
        }
        let mut candidates = Vec::new();
        if let Some(has_long_columns) = self.has_long_columns(axis) {
            let inner = SimdInner::Split { factors: SimdFactors::ONE, most_steps_in_part: Some(BLOCK_ROWS) };
            let reason = "columns are reduced a few rows at a time";
            let blocks = self.tiled("blocks of rows", SimdTiles { inner, ..tiles.clone() }, reason);
            candidates.push(blocks.when(has_long_columns));
        }
        candidates.push(self.tiled("unrolled vectors", tiles, &format!("axis {axis} is the cheapest to step along")));
        candidates
    }

    fn vectors_in_flight(&self) -> u32 {
        let structure = self.problem.structure;
        let stores: f64 =
            structure.accesses.iter().filter(|access| access.load.is_none()).map(|store| store.weight).sum();
        if !structure.has_loop && stores >= MANY_RESULTS {
            return self.vectors_in_line();
        }
        let wanted = if structure.has_loop && structure.diverges {
            DIVERGENT_LANES / self.width
        } else if structure.has_loop {
            self.vectors_in_registers() / REGISTERS_PER_ACCUMULATOR / self.problem.accumulators()
        } else if structure.cost > COSTLY_BODY {
            self.vectors_in_line().max(COSTLY_BODY_UNROLL)
        } else {
            self.vectors_in_line()
        };
        wanted.max(LEAST_UNROLL)
    }

    /// Reduces fewer columns than a vector holds.
    pub(super) fn narrow_columns(&self, axis: usize) -> Vec<Candidate> {
        let problem = self.problem;
        let Some(has_long_columns) = self.has_long_columns(axis) else { return Vec::new() };
        if !problem.structure.reused.is_empty() {
            return Vec::new();
        }
        let factors = SimdFactors { vector: 1, unroll: problem.unroll_within(NARROW_UNROLL, NARROW_BUDGET) };
        let inner = SimdInner::Split { factors, most_steps_in_part: Some(NARROW_BLOCK_STEPS) };
        let vectors = [self.width / 2, self.width / 4].into_iter().filter(|&vector| vector >= LEAST_NARROW_VECTOR);
        let mut candidates = Vec::new();
        for vector in vectors.chain([1]) {
            let mut tiles = SimdTiles { inner, ..self.plain() };
            tiles.axes[axis].factors.vector = vector;
            let candidate = Candidate::new("narrow columns", tiles, "a few columns are reduced in blocks of rows")
                .named(format!("narrow by {vector}"))
                .when(problem.extent(axis).ge(vector))
                .when(problem.elements().lt(self.width))
                .when(has_long_columns.clone());
            candidates.push(candidate);
        }
        candidates
    }

    /// If the body reduces down the columns of an array, when to take that in blocks of rows. Memory is then read as a
    /// few long streams.
    fn has_long_columns(&self, axis: usize) -> Option<Expr> {
        let problem = self.problem;
        let inner = problem.only_outermost().filter(|inner| inner.is_reduce() && inner.range == 0)?;
        let rows = inner.count.as_ref()?;
        let column = problem.loads().find(|access| {
            let steps_far =
                matches!(access.along(inner.index()), Stride::Symbolic | Stride::Known(LEAST_COLUMN_STRIDE..));
            steps_far && access.moves_with(problem.index(axis))
        });
        let (array, _) = column?.load?;
        // Each block has totals for all elements, which must not outgrow the array that is read.
        let loads = problem.elements().times(rows);
        let is_streamed = Expr::product(&problem.facts.shapes[&array]).ge(loads.div(MOST_LOADS_PER_ELEMENT));
        Some(rows.ge(LEAST_BLOCKS * BLOCK_ROWS).binary(Prim::And, is_streamed))
    }
}
