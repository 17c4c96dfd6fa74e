//! Linear interpolation, from a buffer or an image.

use std::sync::Arc;

use super::{Emitter, Region, Unrolled};
use crate::Origin;
use crate::ScalarType::{F32, I32, U32};
use crate::host_ir::Expr;
use crate::ir::FaultKind;
use crate::ir::Value;
use crate::kernel::{Alignment, Buffer, Reg};

/// The two elements around a coordinate, and the weight of the second.
#[derive(Clone, Copy)]
struct Cell<'k> {
    low: Reg<'k>,
    /// 1, or 0 along an axis of one element.
    step: Reg<'k>,
    weight: Reg<'k>,
}

impl<'k> Cell<'k> {
    fn by_converting(at: Reg<'k>, last: Reg<'k>, step: Reg<'k>) -> Self {
        let low = at.to(last.ty()).min(last - step);
        // Past 2^24, an index is rounded when it becomes a float.
        Self { low, step, weight: at.ge(last.to(F32)).select(at.builder.constant(1f32), at - low.to(F32)) }
    }

    /// For an axis below 2^22, with no conversions, which are slow on a GPU. A whole coordinate may end its cell.
    ///
    /// The addition must round to nearest. Rounded toward zero, a coordinate below 0.5 would get the index -1.
    fn by_rounding(at: Reg<'k>, last: Reg<'k>, step: Reg<'k>) -> Self {
        let (highest, rounder) = ((last - step).to(F32), at.builder.constant(12_582_912f32));
        let lowered = at - at.builder.constant(0.5f32);
        let rounded = lowered.lt(highest).select(lowered, highest) + rounder;
        let low = (rounded.bits_as(I32) - rounder.bits_as(I32)).to(last.ty());
        Self { low, step, weight: at - (rounded - rounder) }
    }
}

/// A coordinate within `0..=last`, with NaN as 0.
fn clamp<'k>(coordinate: Reg<'k>, last: Reg<'k>) -> Reg<'k> {
    let (positive, last) = (coordinate.gt(0).select(coordinate, 0), last.to(F32));
    positive.lt(last).select(positive, last)
}

/// The indices of each corner of the cells, the first axis changing fastest.
fn corners<'k>(cells: &[Cell<'k>]) -> impl Iterator<Item = Vec<Reg<'k>>> {
    (0..1 << cells.len())
        .map(|corner| cells.iter().zip(0..).map(|(cell, axis)| cell.low + cell.step * (corner >> axis & 1)).collect())
}

fn element<'k>(indices: &[Reg<'k>], dims: &[Reg<'k>]) -> Reg<'k> {
    indices.iter().zip(dims).fold(dims[0].builder.index(0), |outer, (&index, &size)| outer * size + index)
}

impl<'k> Emitter<'k> {
    pub(super) fn sample(
        &mut self,
        value: Value,
        coordinates: &[Value],
        name: &Arc<str>,
        origin: &Origin,
    ) -> Unrolled<'k> {
        let (builder, array, coordinates) = (self.builder, self.arrays[&value].clone(), self.get_all(coordinates));
        let mut lasts: Vec<Reg<'k>> = array.dims.iter().map(|&size| size - 1).collect();
        let mut steps: Vec<Reg<'k>> = lasts.iter().map(|last| last.min(1)).collect();
        let shape = self.source.facts.shapes.get(&value);
        if !shape.is_some_and(|shape| self.job.is_assumed(Expr::product(shape).ge(1u32))) {
            let has_elements = array.len().gt(0);
            self.fail_unless(&has_elements.into(), FaultKind::EmptySample(name.clone()), origin, None);
            lasts.iter_mut().chain(&mut steps).for_each(|size| *size = has_elements.select(*size, 0));
        } else if shape.is_some_and(|shape| self.job.is_assumed(shape[shape.len() - 1].ge(2u32))) {
            steps[coordinates.len() - 1] = builder.index(1);
        }
        let is_short = |shape: &[Expr]| shape.iter().all(|size| self.job.is_assumed(size.lt(1u32 << 22)));
        let can_round =
            self.job.machine.rounds_to_nearest() && shape.is_some_and(|shape| shape.len() > 1 && is_short(shape));
        let image = self.shared.images.borrow().get(&value).copied().filter(|_| !self.is_in_routine());
        let region = self.in_memory(&array, F32.into()).region.expect("it has just been given memory");
        let copies = coordinates.iter().map(Unrolled::len).fold(region.origin.len(), usize::max);
        let one = |copy: usize| {
            let inside: Vec<Reg<'k>> =
                coordinates.iter().zip(&lasts).map(|(at, &last)| clamp(at.at(copy), last)).collect();
            if let Some(image) = image
                && self.job.machine.filters_images()
            {
                return image.texel(&inside.iter().rev().map(|&at| at + builder.constant(0.5f32)).collect::<Vec<_>>());
            }
            let cell = |((&at, &last), &step): ((&Reg<'k>, &Reg<'k>), &Reg<'k>)| {
                if can_round { Cell::by_rounding(at, last, step) } else { Cell::by_converting(at, last, step) }
            };
            let cells: Vec<Cell<'k>> = inside.iter().zip(&lasts).zip(&steps).map(cell).collect();
            match image {
                Some(image) => {
                    let texel =
                        |at: Vec<Reg<'k>>| image.texel(&at.iter().rev().map(|at| at.to(I32)).collect::<Vec<_>>());
                    self.blend(corners(&cells).map(texel).collect(), &cells)
                }
                // The indices are in bounds in every lane, running or not.
                None => self.masked(None, |emitter| emitter.interpolate(&region.of_copy(copy), &array.dims, &cells)),
            }
        };
        (0..copies).map(one).collect()
    }

    /// Interpolates between the corners of the cells.
    fn blend(&self, corners: Vec<Reg<'k>>, cells: &[Cell<'k>]) -> Reg<'k> {
        // Unlike `a + (b - a) * t`, this cannot overflow.
        let between =
            |pair: &[Reg<'k>], t: Reg<'k>| self.multiply_add(pair[1], t, self.multiply_add(pair[0], -t, pair[0]));
        cells.iter().fold(corners, |values, cell| values.chunks(2).map(|pair| between(pair, cell.weight)).collect())[0]
    }

    fn interpolate(&mut self, region: &Region<'k>, dims: &[Reg<'k>], cells: &[Cell<'k>]) -> Reg<'k> {
        let (builder, (last, outer)) = (self.builder, cells.split_last().expect("an array has an axis"));
        let gather = |emitter: &mut Self| {
            let loaded =
                emitter.read(region, &region.address(&corners(cells).map(|at| element(&at, dims)).collect()), None);
            emitter.blend((0..1 << cells.len()).map(|corner| loaded.at(corner)).collect(), cells)
        };
        let width = last.low.width();
        let is_one_row = outer.iter().all(|cell| cell.low.width() == 1) && region.origin.width() == 1;
        if width == 1 || !is_one_row || region.step.as_integer() != Some(1) || last.step.as_integer() != Some(1) {
            return gather(self);
        }
        // Lanes that move along one row are often so close that two vectors hold all that they need.
        let first = last.low.lane(0).min(last.low.lane(width - 1)).min(dims[outer.len()] - (width + 1));
        let within = last.low - first;
        let (mut windows, near) = builder.fragment(|| {
            let window = |shift: u32| {
                let row = |mut at: Vec<Reg<'k>>| {
                    at.push(first + shift);
                    region.buffer.load_vector(region.origin.at(0) + element(&at, dims), width, Alignment::Element)
                };
                self.blend(corners(outer).map(row).collect(), outer).permute(within.to(U32))
            };
            self.blend(vec![window(0), window(1)], std::slice::from_ref(last))
        });
        let (mut apart, far) = builder.fragment(|| gather(self));
        let value = builder.unset_var("sample", far.ty());
        builder.extend(&mut windows, || value.set(near));
        builder.extend(&mut apart, || value.set(far));
        builder.branch(first.ge(0) & within.is_within(width).all(), windows, Some(apart));
        value.get()
    }

    /// Reads a sampled array from this image from now on.
    pub fn use_image(&self, array: Value, image: Buffer<'k>) {
        self.shared.images.borrow_mut().insert(array, image);
    }
}
