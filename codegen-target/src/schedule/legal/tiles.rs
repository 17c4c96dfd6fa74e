//! The rules for a `map`, `reduce` or `scatter`. Each check gives the conditions on the sizes that the schedule needs.

use super::require;
use crate::analysis::{IndexRanges, Inner};
use crate::host_ir::Expr;
use crate::schedule::{Nesting, Problem, STAGED_FETCH_ELEMENTS, SimdTiles, SimtFactors, SimtInner, SimtTiles};

/// The bytes of a window fit 32 bits.
const MOST_WINDOW_MIB: u32 = 1024;
/// The staged steps are unrolled, so this bounds a kernel's length. A guess.
const MOST_STAGED_STEPS: u32 = 64;
/// OpenCL's 3-D images are at least two deep.
const LEAST_IMAGE_SIDE: u32 = 2;
/// Past this, a float cannot name a texel's centre.
const MOST_IMAGE_SIDE: u64 = 1 << 23;

const NEEDS_KNOWN_LENGTH: &str = "the inner range's length must be known";
const NEEDS_HOST_RANGE: &str = "the inner range must not depend on data";

impl Problem<'_> {
    pub(super) fn check_simd_tiles(&self, tiles: &SimdTiles, index_ranges: &IndexRanges) -> Result<Vec<Expr>, String> {
        let Some(nesting) = tiles.inner.nesting() else {
            return self.check_window(tiles.window_mib, false).map(|()| Vec::new());
        };
        let factors = tiles.inner.factors();
        self.check_inner_factors(nesting, factors.into())?;
        if tiles.vector_axis().is_some() {
            // All lanes of a vector step through the inner range together.
            require(nesting == Nesting::Outermost, "`deep` is for a CPU's inner vectors only")?;
            require(self.outermost().all(|inner| inner.count.is_some()), NEEDS_HOST_RANGE)?;
        }
        if tiles.inner.is_chained() {
            require(self.has_chained_ranges(), "the body has no `reduce` whose ranges are chained")?;
            require(tiles.tile() == 1, "chained ranges are taken one at a time")?;
        }
        let mut conditions = Vec::new();
        if tiles.inner.is_packed() {
            conditions.push(self.check_packing(tiles, index_ranges)?);
        }
        if tiles.inner.is_split() {
            self.check_split(tiles.inner.most_steps().is_none(), index_ranges)?;
        } else if let Some(steps) = tiles.inner.most_steps() {
            for inner in self.inner_operations(nesting) {
                conditions.extend(within_steps(self.vectorized_length(inner), steps, factors.tile())?);
            }
        }
        self.check_window(tiles.window_mib, true)?;
        Ok(conditions)
    }

    pub(super) fn check_simt_tiles(&self, tiles: &SimtTiles, index_ranges: &IndexRanges) -> Result<Vec<Expr>, String> {
        let schedules_inner = tiles.inner != SimtInner::Loops;
        let mut conditions = if schedules_inner { self.check_simt_inner(tiles, index_ranges)? } else { Vec::new() };
        self.check_window(tiles.window_mib, schedules_inner)?;
        if tiles.images {
            conditions.extend(self.check_images()?);
        }
        Ok(conditions)
    }

    fn check_simt_inner(&self, tiles: &SimtTiles, index_ranges: &IndexRanges) -> Result<Vec<Expr>, String> {
        let factors = tiles.inner.factors();
        self.check_inner_factors(Nesting::Outermost, factors)?;
        if tiles.inner.is_split() {
            self.check_split(tiles.block() == tiles.group && tiles.inner.most_steps().is_none(), index_ranges)?;
        }
        for inner in self.outermost() {
            // Several ranges are taken as one, and ordered lanes take adjacent pieces. Both divide by lengths.
            if inner.range > 0 || (inner.is_ordered() && factors.lanes > 1) {
                require(has_known_length(inner, index_ranges), NEEDS_KNOWN_LENGTH)?;
            }
        }
        if factors.lanes > 1 {
            self.check_results_can_be_shared()?;
        }
        if let SimtInner::Staged { steps, .. } = tiles.inner {
            self.check_staging(tiles, steps, index_ranges)?;
        }
        let mut conditions = Vec::new();
        if let Some(steps) = tiles.inner.most_steps() {
            for inner in self.outermost() {
                conditions.extend(within_steps(inner.count.clone(), steps, factors.span())?);
            }
        }
        Ok(conditions)
    }

    fn check_inner_factors(&self, nesting: Nesting, factors: SimtFactors) -> Result<(), String> {
        let operations = || self.inner_operations(nesting);
        require(operations().next().is_some(), "the body has no inner range")?;
        require(
            factors.tile() == 1 || !operations().any(|inner| inner.holds_array),
            "a range whose elements have private arrays cannot be unrolled",
        )?;
        require(
            factors.unroll.is_power_of_two() || !operations().any(Inner::is_ordered),
            "an ordered reduction unrolls by a power of two",
        )
    }

    fn check_split(&self, has_few_whole_groups: bool, index_ranges: &IndexRanges) -> Result<(), String> {
        require(self.outermost().all(|inner| inner.count.is_some()), NEEDS_HOST_RANGE)?;
        require(self.outermost().all(|inner| has_known_length(inner, index_ranges)), NEEDS_KNOWN_LENGTH)?;
        self.check_results_can_be_shared()?;
        require(
            has_few_whole_groups || !self.outermost().any(Inner::is_scan),
            "a split scan has a whole group for each of a few parts",
        )
    }

    /// Work-items that share an operation can combine totals, or each write a piece of one of the kernel's results.
    fn check_results_can_be_shared(&self) -> Result<(), String> {
        let is_direct = |inner: &Inner<'_>| inner.stmt.results.iter().all(|result| self.facts.direct.contains(result));
        require(
            self.outermost().all(|inner| inner.is_reduce() || is_direct(inner)),
            "a private array cannot be shared out",
        )
    }

    /// What packing and staging both need. It gives the first of the two axes that they tile.
    fn check_reuse(&self, spans: &[u32], index_ranges: &IndexRanges) -> Result<usize, String> {
        require(!self.structure.reused.is_empty(), "no load is reused along the last two axes")?;
        require(self.outermost().all(|inner| index_ranges.is_small(inner.index())), NEEDS_KNOWN_LENGTH)?;
        let rows = self.rank() - 2;
        require(spans[..rows].iter().all(|&span| span == 1), "only the last two axes are tiled when staging")?;
        Ok(rows)
    }

    fn check_packing(&self, tiles: &SimdTiles, index_ranges: &IndexRanges) -> Result<Expr, String> {
        let spans: Vec<u32> = tiles.axes.iter().map(|axis| axis.factors.tile()).collect();
        let rows = self.check_reuse(&spans, index_ranges)?;
        let columns = rows + 1;
        require(tiles.vector_axis() == Some(columns), "packing needs a vector along the last axis")?;
        require(
            tiles.axes.iter().enumerate().all(|(at, axis)| at == rows || axis.most_tiles_in_box == Some(1)),
            "packing needs `serial = 1` on all but the next to last axis",
        )?;
        // The last box is moved back to end with the axis.
        Ok(self.extent(columns).ge(spans[columns]))
    }

    fn check_staging(&self, tiles: &SimtTiles, steps: u32, index_ranges: &IndexRanges) -> Result<(), String> {
        let spans: Vec<u32> = tiles.axes.iter().map(|factors| factors.span()).collect();
        let rows = self.check_reuse(&spans, index_ranges)?;
        require(tiles.block() == tiles.group, "staging needs the whole group on the axes")?;
        require(
            steps.is_power_of_two() && (STAGED_FETCH_ELEMENTS..=MOST_STAGED_STEPS).contains(&steps),
            format_args!("{STAGED_FETCH_ELEMENTS} to {MOST_STAGED_STEPS} steps are staged, a power of two"),
        )?;
        let divides = |&span: &u32| {
            span.is_power_of_two() && span >= STAGED_FETCH_ELEMENTS && (span * steps).is_multiple_of(tiles.group)
        };
        require(spans[rows..].iter().all(divides), "a panel must divide among the group")
    }

    fn check_window(&self, window_mib: Option<u32>, schedules_inner: bool) -> Result<(), String> {
        let Some(window_mib) = window_mib else { return Ok(()) };
        require(
            self.spec.stage().outputs.len() == 1 && !schedules_inner && window_mib <= MOST_WINDOW_MIB,
            format_args!("windows of up to {MOST_WINDOW_MIB} MiB are for a plain scatter of scalars"),
        )
    }

    /// The conditions under which the sampled arrays fit images.
    pub(in crate::schedule) fn check_images(&self) -> Result<Vec<Expr>, String> {
        let target = self.machine.target;
        let limits = target.image_limits().ok_or_else(|| format!("{} has no [device.images]", target.name()))?;
        require(self.images().next().is_some(), "no 2-D or 3-D array is sampled")?;
        let mut conditions = Vec::new();
        for (_, shape) in self.images() {
            let (key, sides) =
                if shape.len() == 2 { ("max_2d", &limits.max_2d[..]) } else { ("max_3d", &limits.max_3d[..]) };
            for (size, &most) in shape.iter().rev().zip(sides) {
                let fits = size.lt(most.min(MOST_IMAGE_SIDE) as i64 + 1);
                let may_fit = most >= LEAST_IMAGE_SIDE.into() && fits.as_integer() != Some(0);
                require(may_fit, format_args!("a sampled array is past {key} = {most}"))?;
                conditions.extend([size.ge(LEAST_IMAGE_SIDE), fits]);
            }
        }
        Ok(conditions)
    }
}

/// Whether the host knows the length of the ranges that take the factors, and their indices fit the variant's.
pub(super) fn has_known_length(inner: &Inner<'_>, index_ranges: &IndexRanges) -> bool {
    let indices = &inner.parallel.body.params[..=inner.range];
    inner.count.is_some() && indices.iter().all(|&index| index_ranges.is_small(index))
}

/// The conditions under which a range takes at most so many steps of `span` elements. A single step is always taken.
fn within_steps(length: Option<Expr>, steps: u32, span: u32) -> Result<Vec<Expr>, String> {
    let length = length.ok_or("a limit on steps needs a range that does not depend on data")?;
    let mut conditions = vec![length.lt(i64::from(steps) * i64::from(span) + 1)];
    if steps == 1 {
        conditions.push(length.ge(1u32));
    }
    Ok(conditions)
}
