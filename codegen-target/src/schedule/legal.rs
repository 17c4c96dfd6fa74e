//! The one check of a table, whether it comes from the heuristics, a user or the tuner.

use super::{Factors, Problem, Table};
use crate::analysis::{IndexRanges, Inner};
use crate::host_ir::Expr;

/// The most operations that unrolling may make of a body.
const UNROLLED_LIMIT: usize = 40_000;

pub(super) fn require(holds: bool, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.into()) }
}

impl Problem<'_> {
    /// The guards that a table needs, or the rule that it breaks.
    pub fn check(&self, table: &Table, index_ranges: &IndexRanges) -> Result<Vec<Expr>, String> {
        let (axes, limit) = (self.spec.stage().axes.len(), self.machine.target.group_limit());
        require(table.axes.len() == axes, &format!("it has {} axes, and the operation has {axes}", table.axes.len()))?;
        let all = || table.axes.iter().chain([&table.inner]);
        require(
            all().all(|axis| axis.vector.is_power_of_two() && axis.vector <= 16),
            "a vector has 1, 2, 4, 8 or 16 elements",
        )?;
        require(all().all(|axis| (1..=64).contains(&axis.unroll)), "unrolling is by 1 to 64")?;
        require(
            all().all(|axis| axis.lanes.is_power_of_two() && axis.lanes <= 1024),
            "lanes are a power of two up to 1024",
        )?;
        let product = |of: fn(&Factors) -> u32| all().map(|axis| u64::from(of(axis))).fold(1, u64::saturating_mul);
        require(
            (1..=limit.min(1024)).contains(&table.group),
            &format!("a group has 1 to {} work-items", limit.min(1024)),
        )?;
        require(
            u64::from(table.group).is_multiple_of(product(|axis| axis.lanes)),
            "a group is a multiple of the lanes",
        )?;
        let copies = if self.machine.is_cpu { product(|axis| axis.unroll) } else { product(|axis| axis.tile()) };
        let is_small = copies <= 256 && copies as usize * self.facts.size <= UNROLLED_LIMIT;
        require(copies == 1 || is_small, "it unrolls the body too far")?;
        let outer_copies =
            copies / u64::from(if self.machine.is_cpu { table.inner.unroll } else { table.inner.tile() });
        require(outer_copies == 1 || !self.structure.has_private, "a body with private arrays cannot be unrolled")?;
        if self.machine.is_cpu {
            require(table.group == 1, "a CPU has groups of one")?;
            require(all().filter(|axis| axis.vector > 1).count() <= 1, "a CPU has one vector axis")?;
        }
        if self.takes_prefixes() {
            return self.check_prefixes(table).map(|()| Vec::new());
        }
        if self.is_keyed() {
            return self.check_keyed(table);
        }
        require(!table.chained, "only a scan or a filter is chained")?;
        self.check_inner(table, index_ranges)?;
        let mut guards = if table.stage > 0 { self.check_staging(table, index_ranges)? } else { Vec::new() };
        if table.inner.serial > 0 && !(table.split && self.machine.is_cpu) {
            for inner in self.structure.mapped(table.deep) {
                let own = self.facts.count(inner.parallel.ranges[inner.range]).filter(|_| self.machine.is_cpu);
                let count =
                    own.or(inner.count.clone()).ok_or("a limit on steps needs a range that does not depend on data")?;
                guards.push(count.lt(i64::from(table.inner.serial) * i64::from(table.inner.span()) + 1));
                guards.extend((table.inner.serial == 1).then(|| count.ge(1u32)));
            }
        }
        if table.window > 0 {
            let is_plain = matches!(self.spec.stage().sink, crate::ir::Sink::Scatter { .. })
                && self.spec.stage().outputs.len() == 1;
            require(
                is_plain && !table.maps_inner() && table.window <= 1024,
                "windows of up to 1024 MiB are for a plain scatter of scalars",
            )?;
        }
        if table.images {
            guards.extend(self.image_guards()?);
        }
        Ok(guards)
    }

    fn check_inner(&self, table: &Table, index_ranges: &IndexRanges) -> Result<(), String> {
        if !table.maps_inner() {
            return Ok(());
        }
        let (is_cpu, mapped) = (self.machine.is_cpu, || self.structure.mapped(table.deep));
        let has_outer_vector = is_cpu && table.axes.iter().any(|axis| axis.vector > 1);
        require(mapped().next().is_some(), "the body has no inner range")?;
        require(
            table.inner.tile() == 1 || !mapped().any(|inner| inner.holds_array),
            "a range whose elements have private arrays cannot be unrolled",
        )?;
        require(
            !table.deep || (is_cpu && !table.split && table.stage == 0 && !has_outer_vector),
            "`deep` is for a CPU's inner vectors only",
        )?;
        require(
            mapped().all(|inner| inner.count.is_some()) || !(table.split || has_outer_vector),
            "the inner range must not depend on data",
        )?;
        let is_small = |inner: &Inner<'_>| {
            inner.parallel.body.params[..=inner.range].iter().all(|&index| index_ranges.is_small(index))
        };
        let is_divided = |inner: &Inner<'_>| {
            table.split || (!is_cpu && (inner.range > 0 || (inner.is_ordered() && table.inner.lanes > 1)))
        };
        require(
            mapped().all(|inner| !is_divided(inner) || (is_small(inner) && inner.count.is_some())),
            "the inner range's length must be known",
        )?;
        let is_direct = |inner: &Inner<'_>| {
            inner.is_reduce() || inner.stmt.results.iter().all(|result| self.facts.direct.contains(result))
        };
        require(
            mapped().all(is_direct) || (table.inner.lanes == 1 && !table.split),
            "a private array cannot be shared out",
        )?;
        require(
            !(table.split && mapped().any(Inner::is_scan)) || (table.block() == table.group && table.inner.serial == 0),
            "a split scan has a whole group for each of a few parts",
        )?;
        require(
            !mapped().any(Inner::is_ordered) || table.inner.unroll.is_power_of_two(),
            "an ordered reduction unrolls by a power of two",
        )
    }

    fn check_staging(&self, table: &Table, index_ranges: &IndexRanges) -> Result<Vec<Expr>, String> {
        require(!self.structure.reused.is_empty(), "no load is reused along the last two axes")?;
        require(
            self.structure.mapped(false).all(|inner| index_ranges.is_small(inner.index())),
            "the inner range's length must be known",
        )?;
        let (batch, tiled) = table.axes.split_at(table.axes.len() - 2);
        require(batch.iter().all(|axis| axis.span() == 1), "only the last two axes are tiled when staging")?;
        if self.machine.is_cpu {
            require(tiled[1].vector > 1 && !table.split, "packing needs a vector along the last axis, and no split")?;
            require(
                batch.iter().chain([&tiled[1]]).all(|axis| axis.serial == 1),
                "packing needs `serial = 1` on all but the next to last axis",
            )?;
            return Ok(vec![self.extent(table.axes.len() - 1).ge(tiled[1].tile())]);
        }
        require(table.block() == table.group && table.inner.span() == 1, "staging needs the whole group on the axes")?;
        require(
            table.stage.is_power_of_two() && (4..=64).contains(&table.stage),
            "4 to 64 steps are staged, a power of two",
        )?;
        let divides = |axis: &Factors| {
            axis.span().is_power_of_two() && axis.span() >= 4 && (axis.span() * table.stage).is_multiple_of(table.group)
        };
        require(tiled.iter().all(divides), "a panel must divide among the group")?;
        Ok(Vec::new())
    }

    /// The conditions under which the sampled arrays fit images.
    pub(super) fn image_guards(&self) -> Result<Vec<Expr>, String> {
        let target = self.machine.target;
        let limits = target.image_limits().ok_or(format!("{} has no [device.images]", target.name()))?;
        require(!self.machine.is_cpu, "a CPU reads images slowly")?;
        require(self.images().next().is_some(), "no 2-D or 3-D array is sampled")?;
        let mut guards = Vec::new();
        for (_, shape) in self.images() {
            let (key, most) =
                if shape.len() == 2 { ("max_2d", &limits.max_2d[..]) } else { ("max_3d", &limits.max_3d[..]) };
            for (size, &most) in shape.iter().rev().zip(most) {
                // A 3-D image is at least two deep, and past 2^23 a float cannot name a texel's centre.
                let fits = [size.ge(2u32), size.lt(most.min(1 << 23) as i64 + 1)];
                require(
                    most > 1 && fits[1].as_integer() != Some(0),
                    &format!("a sampled array is past {key} = {most}"),
                )?;
                guards.extend(fits);
            }
        }
        Ok(guards)
    }

    /// The sampled arrays that an image can hold, with their shapes.
    pub fn images(&self) -> impl Iterator<Item = (crate::ir::Value, &[Expr])> {
        self.structure
            .sampled
            .iter()
            .map(|array| (*array, &self.facts.shapes[array][..]))
            .filter(|(_, shape)| shape.len() > 1)
    }
}
