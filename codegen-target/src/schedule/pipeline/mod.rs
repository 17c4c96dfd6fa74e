//! The schedules of a [pipeline](crate::spec::Pipeline), from the rule of thumb to the guards.
//!
//! | File | Answers |
//! |---|---|
//! | `model` | Which tile is likely to be the fastest, and how much does it save? |
//! | `cache` | On a CPU, how long are the tiles of a call, and how does each stage run? |
//! | `prefetch` | On a CPU, which stage asks for what the next tile will read? |
//! | `local` | On a GPU, how long are the windows, and what does a work-item take of each? |

mod cache;
mod local;
mod model;
mod prefetch;

pub(crate) use cache::{CacheGrid, StageTiles, fitted_axis};
pub(crate) use local::LocalLayout;
pub(crate) use model::TileChoice;
pub(crate) use prefetch::{Stream, row_bytes};

use super::candidate::Candidate;
use super::legal::require;
use super::{Guard, GuardKind, PipelineTiles, Problem, SCRATCH_ELEMENTS, Schedule, SimdTiles, SimtTiles};
use crate::Prim;
use crate::analysis::{Facts, INDEX32_LIMIT, IndexRanges, IndexWidth, Structure};
use crate::host_ir::Expr;
use crate::spec::{KernelSpec, Pipeline};

/// No tile is longer, so that sums and products of a few lengths fit 32 bits.
const MOST_TILE_LENGTH: u32 = 1 << 20;

impl<'a> Problem<'a> {
    pub fn pipeline(&self) -> &'a Pipeline {
        self.spec.pipeline.as_ref().expect("only a pipeline has its schedules")
    }

    /// Analyses each stage as a kernel of its own, for one question.
    pub fn with_stages<T>(&self, ask: impl FnOnce(&[Problem<'_>]) -> T) -> T {
        let specs: Vec<KernelSpec> = (0..self.spec.stages.len()).map(|stage| self.spec.stage_alone(stage)).collect();
        let facts: Vec<Facts<'_>> = specs.iter().map(Facts::of_spec).collect();
        let structures: Vec<_> =
            specs.iter().zip(&facts).map(|(spec, facts)| Structure::of(spec, facts, false)).collect();
        let stage = |at: usize| Problem {
            spec: &specs[at],
            facts: &facts[at],
            structure: &structures[at],
            machine: self.machine,
        };
        ask(&Vec::from_iter((0..specs.len()).map(stage)))
    }

    /// The schedule of a map that takes one element at a time, as a stage apart from the others does.
    pub fn plain_tiles(&self, group: u32) -> Schedule {
        if self.machine.is_cpu {
            SimdTiles::plain(self.rank()).into()
        } else {
            SimtTiles::plain(self.rank(), group).into()
        }
    }

    pub(super) fn pipeline_candidates(&self) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        if let Some(choice) = TileChoice::best(self.pipeline(), self.machine) {
            let reason = choice.reason(self.machine);
            if let PipelineTiles::InCache { limits, .. } = &choice.tiles
                && self.pipeline().stages.iter().any(|stage| stage.is_contraction)
            {
                let wide = PipelineTiles::InCache { limits: limits.clone(), has_wide_panels: true };
                let candidate = Candidate::new("fused tiles", wide, &reason).named("fused tiles of long rows".into());
                candidates.push(candidate.also_for_huge_arrays());
            }
            candidates.push(Candidate::new("fused tiles", choice.tiles, reason).also_for_huge_arrays());
        }
        let apart = PipelineTiles::Apart { group: self.machine.group };
        candidates.push(Candidate::new("stages apart", apart, "the windows of these sizes have no bound"));
        candidates
    }

    /// The conditions that a schedule needs, or the rule that it breaks.
    pub(super) fn check_pipeline(
        &self,
        tiles: &PipelineTiles,
        index_ranges: &IndexRanges,
    ) -> Result<Vec<Expr>, String> {
        let pipeline = self.pipeline();
        let lengths = match tiles {
            PipelineTiles::Apart { .. } => return Ok(Vec::new()),
            PipelineTiles::InCache { limits, .. } => {
                require(!self.has_watchdog(), "a watchdog might end a thread that takes a whole tile")?;
                limits
            }
            PipelineTiles::InLocalMemory { lengths, unrolls, .. } => {
                self.check_local_layout(lengths, unrolls)?;
                lengths
            }
        };
        let worth_cutting = pipeline.axes_to_cut();
        for (axis, length) in lengths.iter().enumerate() {
            require(
                length.is_none() || worth_cutting.contains(&axis),
                format_args!("a stage needs all of axis {axis}"),
            )?;
            require(
                length.unwrap_or(0) <= MOST_TILE_LENGTH,
                format_args!("a tile is at most {MOST_TILE_LENGTH} long"),
            )?;
        }
        let is_size = |scalar: &&Expr| self.facts.shapes.values().flatten().any(|size| size == *scalar);
        let is_natural = |scalar: &Expr| scalar.ge(0u32).binary(Prim::And, scalar.lt(Pipeline::LARGEST_OFFSET));
        let mut conditions: Vec<Expr> = pipeline.naturals.iter().filter(|it| !is_size(it)).map(is_natural).collect();
        // A kernel finds its windows by adding these to indices, of either width.
        for reach in pipeline.stages.iter().flat_map(|stage| &stage.axes).flat_map(|axis| &axis.reach) {
            for offset in [&reach.least, &reach.greatest] {
                conditions.push(offset.max(offset.times(-1i64)).lt(MOST_TILE_LENGTH));
            }
        }
        if let PipelineTiles::InCache { limits, has_wide_panels: true } = tiles {
            conditions.extend(self.with_stages(|stages| self.rows_fill_panels(stages, limits, index_ranges)));
        }
        Ok(conditions)
    }

    /// Stages that pack their widest panels have no code for shorter rows.
    fn rows_fill_panels(
        &self,
        stages: &[Problem<'_>],
        limits: &[Option<u32>],
        index_ranges: &IndexRanges,
    ) -> Vec<Expr> {
        let mut conditions = Vec::new();
        for (stage, own) in stages.iter().zip(self.stage_tiles(stages, limits, true, index_ranges)) {
            if own.tiles.inner.is_packed() {
                let last = stage.rank() - 1;
                conditions.push(stage.extent(last).ge(own.tiles.axes[last].factors.tile()));
            }
        }
        conditions
    }

    /// The guards of each stage's own schedule, and those under which the windows can be indexed.
    pub(super) fn pipeline_limits(&self, tiles: &PipelineTiles, index_width: IndexWidth) -> Vec<Guard> {
        let pipeline = self.pipeline();
        let mut guards = Vec::new();
        self.with_stages(|stages| match tiles {
            PipelineTiles::Apart { group } => {
                guards.extend(stages.iter().flat_map(|stage| stage.limits(&stage.plain_tiles(*group), index_width)));
            }
            PipelineTiles::InCache { limits, has_wide_panels } => {
                let index_ranges = IndexRanges::of_spec(self.spec, self.facts, index_width);
                for (stage, own) in stages.iter().zip(self.stage_tiles(stages, limits, *has_wide_panels, &index_ranges))
                {
                    guards.extend(stage.limits(&own.tiles.into(), index_width));
                }
            }
            PipelineTiles::InLocalMemory { .. } => {}
        });
        if index_width == IndexWidth::Full64 {
            return guards;
        }
        // An element's address is found from its indices in the whole array, with the rows as far apart as the window's.
        let mut lengths = Vec::new();
        for (stage, window) in pipeline.producers().iter().enumerate() {
            let slack: Vec<u32> = match tiles {
                PipelineTiles::Apart { .. } => continue,
                PipelineTiles::InCache { .. } => cache::most_padding(window),
                PipelineTiles::InLocalMemory { lengths, unrolls, .. } => {
                    LocalLayout::new(pipeline, lengths, unrolls).expect("it is legal").windows[stage].clone()
                }
            };
            let elements = Expr::product(window.axes.iter().zip(slack).map(|(axis, slack)| axis.size.plus(slack)));
            lengths.extend(window.arrays.iter().map(|array| elements.times(Expr::product(&array.element_shape))));
            for reach in window.axes.iter().flat_map(|axis| &axis.reach).filter(|reach| reach.scale > 1) {
                lengths.push(self.extent(reach.axis).times(reach.scale));
            }
        }
        guards.push(Guard::new(GuardKind::Index32, Expr::sum(lengths).plus(SCRATCH_ELEMENTS).lt(INDEX32_LIMIT)));
        guards
    }
}
