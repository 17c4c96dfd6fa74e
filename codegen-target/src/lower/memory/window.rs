//! Loads vectors whose lanes are unevenly spaced, but near each other.
//!
//! Indices such as `x / 2`, `x / s`, `(x - s + w) % w` and `abs(x - 1)` are affine only in pieces, whose ends are known
//! only at run time. But the lanes of one vector nearly always fall within a *window* of as many adjacent elements, which
//! one load and one permutation turn into the result:
//!
//! ```c
//! int lowest = the least lane of offsets;                 // The address is base + offsets, with a scalar base.
//! uint16 order = offsets - lowest;
//! if (all(order < 16) && the window is inside x) value = PERMUTE16(vload16(0, x + base + lowest), order);
//! else for (each lane) value.lane = x[base + offsets.lane];
//! ```
//!
//! Loads that differ only in their base or their array share the order and the test. Lanes that spread further get a
//! second window, which ends at the greatest of them. The test makes all of this right whatever the lanes hold, so the
//! notes that say which loads are near need only be good guesses.
//!
//! Where a scalar test tells that the lanes are adjacent, as in all but one vector of a rolled row, that comes first.

use crate::Prim;
use crate::ScalarType::{Bool, F32, U32, U64};
use crate::analysis::{SPREAD_STEPS, Stride};
use crate::kernel::{Alignment, Buffer, Poly, Reg, Var};
use crate::lower::values::{IndexNotes, Region, Unrolled};
use crate::machine::Machine;

/// Loads in the lanes of `mask`, if permutations are likely to serve. The other lanes get any value.
pub(crate) fn load_near<'k>(
    region: &Region<'k>,
    addresses: &Unrolled<'k>,
    mask: Option<&Unrolled<'k>>,
    notes: &IndexNotes<'k>,
    machine: &Machine<'_>,
) -> Option<Unrolled<'k>> {
    let width = addresses.width();
    let is_uneven = |address: Reg<'k>| address.width() == width && address.affine().is_none();
    if !machine.permutes(width, region.buffer.element.scalar.bytes() as u32) || !addresses.iter().all(is_uneven) {
        return None;
    }
    if let Some(table) = as_one_vector(region, width) {
        return Some(addresses.map(|address| permute(table, address.to(U32))));
    }
    let spread_of = |address| if let Stride::Near(spread) = notes.lane_stride(address) { Some(spread) } else { None };
    let spreads: Vec<u64> = addresses.iter().map(spread_of).collect::<Option<_>>()?;
    let has_two_windows = spreads.iter().any(|&spread| spread > SPREAD_STEPS);

    let builder = addresses.builder();
    let instances = addresses.len().max(mask.map_or(1, Unrolled::len));
    let ty = region.buffer.element.with_width(width);
    let loaded = Vec::from_iter((0..instances).map(|_| builder.unset_var("near", ty)));
    let lane_by_lane = || {
        let safe = mask.map_or(addresses.clone(), |mask| mask.select(addresses, &builder.index(0).into()));
        gather_in_loop(region.buffer, &safe, &loaded);
    };
    let unevenly = || {
        let windows = Vec::from_iter((0..instances).map(|at| Windows::around(addresses.at(at), has_two_windows)));
        let all_serve = windows.iter().fold(builder.constant(true), |all, windows| all & windows.serve(region));
        let from_windows = || {
            for (var, windows) in loaded.iter().zip(&windows) {
                var.set(windows.load(region.buffer));
            }
        };
        builder.if_else(all_serve, from_windows, lane_by_lane);
    };
    match (0..instances).map(|at| notes.usual_run(addresses.at(at))).collect::<Option<Vec<_>>>() {
        Some(runs) => {
            let starts = (region.capacity - (width - 1)).max(0);
            let all_hold =
                runs.iter().fold(builder.constant(true), |all, run| all & run.holds & run.first.is_within(starts));
            let contiguously = || {
                for (var, run) in loaded.iter().zip(&runs) {
                    var.set(region.buffer.load_vector(run.first.to(builder.index_ty()), width, Alignment::Element));
                }
            };
            builder.if_else(all_hold, contiguously, unevenly);
        }
        None => unevenly(),
    }
    Some(loaded.iter().map(|var| var.get()).collect())
}

/// All of a table that is never written and fits one vector.
fn as_one_vector<'k>(region: &Region<'k>, width: u32) -> Option<Reg<'k>> {
    let builder = region.capacity.builder;
    let len = region.capacity.as_integer().filter(|len| (1..=width.into()).contains(len) && !region.is_private)?;
    let element = |lane: u32| region.buffer.load(builder.index(i64::from(lane).min(len - 1)));
    Some(builder.pack(&Vec::from_iter((0..width).map(element))))
}

/// As many adjacent elements as a vector has lanes.
///
/// A lane that is masked off may hold any address, so all arithmetic on them is unsigned, and wraps.
#[derive(Clone, Copy)]
struct Window<'k> {
    start: Reg<'k>,
    /// How far each lane's element is from the start.
    order: Reg<'k>,
}

impl<'k> Window<'k> {
    fn holds_lanes(self) -> Reg<'k> {
        self.order.lt(self.order.width())
    }

    fn is_inside(self, region: &Region<'k>) -> Reg<'k> {
        self.start.is_within((region.capacity - (self.order.width() - 1)).max(0))
    }

    fn load(self, buffer: Buffer<'k>) -> Reg<'k> {
        let start = self.start.to(self.start.builder.index_ty());
        permute(buffer.load_vector(start, self.order.width(), Alignment::Element), self.order.to(U32))
    }
}

/// The windows for one vector of addresses.
struct Windows<'k> {
    low: Window<'k>,
    high: Option<Window<'k>>,
}

impl<'k> Windows<'k> {
    fn around(address: Reg<'k>, has_two: bool) -> Self {
        let builder = address.builder;
        let unsigned = address.scalar().unsigned();
        let varying = varying_part(address);
        let base = builder.sum(address.poly().minus(&varying)).to(unsigned);
        let offsets = builder.sum(varying).opaque();
        let window_from = |first: Reg<'k>| Window { start: base + first, order: offsets.to(unsigned) - first };
        let greatest = has_two.then(|| across_lanes(Prim::Max, offsets).to(unsigned));
        Self {
            low: window_from(across_lanes(Prim::Min, offsets).to(unsigned)),
            high: greatest.map(|greatest| window_from(greatest - (address.width() - 1))),
        }
    }

    /// Whether they hold every lane, and can be loaded.
    fn serve(&self, region: &Region<'k>) -> Reg<'k> {
        let Self { low, high } = *self;
        match high {
            None => low.holds_lanes().all() & low.is_inside(region),
            Some(high) => {
                (low.holds_lanes() | high.holds_lanes()).all() & low.is_inside(region) & high.is_inside(region)
            }
        }
    }

    fn load(&self, buffer: Buffer<'k>) -> Reg<'k> {
        let from_low = self.low.load(buffer);
        self.high.map_or(from_low, |high| self.low.holds_lanes().select(from_low, high.load(buffer)))
    }
}

/// The terms of an address that differ between its lanes.
fn varying_part(address: Reg<'_>) -> Poly {
    let mut varying = Poly { constant: 0, ..address.poly() };
    varying.terms.retain(|(atom, _)| address.builder.value(*atom).width() > 1);
    varying
}

/// Combines the lanes of a vector, a half with a half.
fn across_lanes<'k>(prim: Prim, mut vector: Reg<'k>) -> Reg<'k> {
    while vector.width() > 1 {
        let lanes = Vec::from_iter(vector.lanes());
        let (low, high) = lanes.split_at(lanes.len() / 2);
        vector = vector.builder.pack(low).binary(prim, vector.builder.pack(high));
    }
    vector
}

/// Loads each instance's lanes one by one. This seldom runs, so it is a loop, which a driver builds far sooner.
fn gather_in_loop<'k>(buffer: Buffer<'k>, addresses: &Unrolled<'k>, loaded: &[Var<'k>]) {
    let builder = addresses.builder();
    let width = addresses.width();
    for var in loaded {
        var.set(builder.number(buffer.element, 0));
    }
    builder.for_unrolled(builder.index(0), builder.index(width), Some(1), |lane| {
        for (instance, var) in loaded.iter().enumerate() {
            let address = permute(addresses.at(instance).splat(width), lane.to(U32).splat(width)).lane(0);
            var.set(builder.iota(width).equals(lane).select(buffer.load(address), var.get()));
        }
    });
}

/// The lanes of `values` in the order that `order` names. They are moved as floats, for which there is an instruction.
pub(crate) fn permute<'k>(values: Reg<'k>, order: Reg<'k>) -> Reg<'k> {
    let ty = values.ty();
    let width = order.width();
    let move_words = |bits: Reg<'k>| bits.to(U32).splat(width).bits_as(F32).permute(order).bits_as(U32);
    if ty.scalar == Bool {
        return move_words(values).to(ty).splat(width);
    }
    let bits = values.bits_as(ty.scalar.unsigned());
    let mut moved = move_words(bits).to(bits.scalar());
    if bits.scalar() == U64 {
        moved = moved | move_words(bits >> u32::BITS).to(U64) << u32::BITS;
    }
    moved.bits_as(ty.scalar).to(ty).splat(width)
}
