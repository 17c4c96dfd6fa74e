//! The box that one access touches, and the hull of all those of an array.

use super::indices::{Bounds, Counters, IndexBounds};
use super::{AxisRange, Footprint};
use crate::analysis::interval::{Bound, Interval, Side};
use crate::analysis::symbolic::Symbolic;
use crate::host_ir::Expr;
use crate::ir::Value;
use crate::spec::DeviceArray;

/// An array with more accesses than this is credited with all of its hull.
const MAX_COUNTED_REGIONS: usize = 16;

#[derive(Clone, PartialEq)]
pub(super) struct Region {
    /// A side with no bound reaches to that end of the axis.
    pub axes: Vec<Bounds>,
    /// Whether all of it is touched.
    pub is_exact: bool,
    /// Whether its bounds are known to lie in the array.
    pub is_inside: bool,
    /// The ranges along which the access moves, which bound how many elements it touches.
    pub counters: Option<Counters>,
}

impl Region {
    /// Some of an array, or all.
    pub fn whole(rank: usize) -> Self {
        Self { axes: vec![Bounds::default(); rank], is_exact: false, is_inside: true, counters: None }
    }

    /// The elements at these indices. They fill a box if each index is dense and no two move together.
    pub fn at(indices: &[Value], known: &IndexBounds<'_>) -> Self {
        let mut axes = Vec::new();
        let mut counters = Counters::new();
        let mut is_exact = true;
        for &index in indices {
            let bounds = known.bounds(index);
            let mut own_counters = known.counters(index);
            is_exact &= bounds.least.is_some() && bounds.greatest.is_some();
            is_exact &= known.is_dense(index) && counters.is_disjoint(&own_counters);
            axes.push(bounds);
            counters.append(&mut own_counters);
        }
        Self { axes, is_exact, is_inside: is_exact, counters: Some(counters) }
    }

    /// The same in an array of higher rank, with all of its further axes, which stand from `first` on.
    pub fn with_whole_axes(mut self, first: usize, rank: usize) -> Self {
        if rank > self.axes.len() {
            self.axes.splice(first..first, vec![Bounds::default(); rank - self.axes.len()]);
            self.counters = None;
        }
        self
    }

    fn hull(&self, other: &Self) -> Self {
        let union = |(own, others): (&Bounds, &Bounds)| {
            let union = own.union(others);
            Interval::from_ends(|side| union.end(side).clone().filter(Symbolic::is_manageable))
        };
        let axes: Vec<Bounds> = self.axes.iter().zip(&other.axes).map(union).collect();
        let is_exact = (self.is_exact && self.axes == axes)
            || (other.is_exact && other.axes == axes)
            || (self.is_exact && other.is_exact && self.adjoins(other));
        Self { axes, is_exact, is_inside: self.is_inside && other.is_inside, counters: None }
    }

    /// Whether the two differ along one axis only, and there by a step at one end, so that they leave no gap.
    fn adjoins(&self, other: &Self) -> bool {
        let mut differing = self.axes.iter().zip(&other.axes).filter(|(own, others)| own != others);
        let (Some((own, others)), None) = (differing.next(), differing.next()) else { return false };
        let shift = |side| own.end(side).add(&others.end(side).neg()).as_number();
        [Side::Lower, Side::Upper].into_iter().any(|side| matches!(shift(side), Some(-1..=1)))
    }

    fn ranges(&self, shape: &[Expr], known: &IndexBounds<'_>) -> Vec<AxisRange> {
        let mut ranges = Vec::new();
        for (bounds, size) in self.axes.iter().zip(shape) {
            let mut range = AxisRange::whole(size);
            if let Some(least) = &bounds.least {
                let start =
                    if self.is_inside { least.clone() } else { least.greater(&Symbolic::constant(0), Side::Lower) };
                range.start = start.to_expr().unwrap_or(range.start);
            }
            if let Some(greatest) = &bounds.greatest {
                let end = greatest.clone().offset(1);
                let end = match known.form_of_expr(size) {
                    _ if self.is_inside => end.to_expr(),
                    Some(size) => end.lesser(&size, Side::Upper).to_expr(),
                    None => end.to_expr().map(|end| end.min(size)),
                };
                range.end = end.unwrap_or(range.end);
            }
            ranges.push(range);
        }
        ranges
    }

    /// The most elements that are touched.
    fn elements(&self, shape: &[Expr], known: &IndexBounds<'_>) -> Expr {
        let volume = Expr::product(self.ranges(shape, known).iter().map(AxisRange::len));
        match self.executions(known) {
            Some(executions) if !self.is_exact => volume.min(executions),
            _ => volume,
        }
    }

    fn executions(&self, known: &IndexBounds<'_>) -> Option<Expr> {
        let trips: Option<Vec<Expr>> = self.counters.as_ref()?.iter().map(|&counter| known.trips(counter)).collect();
        trips.map(Expr::product)
    }
}

/// All the reads, or all the writes, of one array.
pub(super) struct Regions<'a> {
    array: &'a DeviceArray,
    hull: Option<Region>,
    /// The first few that differ.
    distinct: Vec<Region>,
}

impl<'a> Regions<'a> {
    pub fn new(array: &'a DeviceArray) -> Self {
        Self { array, hull: None, distinct: Vec::new() }
    }

    pub fn add(&mut self, region: Region) {
        self.hull = Some(self.hull.as_ref().map_or_else(|| region.clone(), |hull| hull.hull(&region)));
        // Two regions that are not exact may be alike and still hold different elements.
        let is_repeated = region.is_exact && self.distinct.contains(&region);
        if self.distinct.len() <= MAX_COUNTED_REGIONS && !is_repeated {
            self.distinct.push(region);
        }
    }

    pub fn add_whole(&mut self) {
        self.add(Region::whole(self.array.shape.len()));
    }

    /// `None` if the array is not touched.
    pub fn footprint(&self, is_written: bool, element_bytes: usize, known: &IndexBounds<'_>) -> Option<Footprint> {
        let hull = self.hull.as_ref()?;
        let shape = &self.array.shape;
        let mut elements = hull.elements(shape, known);
        // A row and a column have the whole matrix as their hull.
        if !hull.is_exact && (2..=MAX_COUNTED_REGIONS).contains(&self.distinct.len()) {
            elements = elements.min(Expr::sum(self.distinct.iter().map(|region| region.elements(shape, known))));
        }
        Some(Footprint {
            array: self.array.id,
            is_written,
            axes: hull.ranges(shape, known),
            is_exact: hull.is_exact,
            bytes: elements.times(element_bytes as i64),
        })
    }
}
