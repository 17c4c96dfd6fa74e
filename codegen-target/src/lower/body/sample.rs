//! `sample`: multilinear interpolation, from a buffer or an image.
//!
//! Each coordinate is clamped to its axis and split into a cell and a weight. The corners of the cells are loaded, and
//! blended one axis at a time. Only under fast math is that left to the texture unit, whose weights have 8 bits.

use std::sync::Arc;

use super::{Context, Emitter};
use crate::Origin;
use crate::ScalarType::{F32, I32, U32};
use crate::ir::{FaultKind, Value};
use crate::kernel::{Alignment, Buffer, Reg};
use crate::lower::values::{Region, Unrolled};
use crate::machine::MOST_VECTOR;

/// Adding `1.5 * 2^23` to a small `f32` rounds it to a whole number, which then stands in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// One axis of the sampled array.
#[derive(Clone, Copy)]
struct Axis<'k> {
    last: Reg<'k>,
    /// The distance between the two ends of a cell: 1, or 0 along an axis of one element.
    step: Reg<'k>,
}

/// The two elements around a coordinate, and the weight of the second.
#[derive(Clone, Copy)]
struct Cell<'k> {
    low: Reg<'k>,
    step: Reg<'k>,
    weight: Reg<'k>,
}

impl<'k> Axis<'k> {
    /// A coordinate within `0..=last`, with NaN as 0.
    fn clamp(self, coordinate: Reg<'k>) -> Reg<'k> {
        let positive = coordinate.gt(0).select(coordinate, 0);
        let last = self.last.to(F32);
        positive.lt(last).select(positive, last)
    }

    fn cell_by_converting(self, at: Reg<'k>) -> Cell<'k> {
        let Self { last, step } = self;
        let low = at.to(last.ty()).min(last - step);
        // Past 2^24, an index is rounded when it becomes a float.
        let weight = at.ge(last.to(F32)).select(at.builder.constant(1f32), at - low.to(F32));
        Cell { low, step, weight }
    }

    /// For an axis below 2^22, with no conversions, which are slow on a GPU. A whole coordinate may end its cell.
    ///
    /// The addition must round to nearest. Rounded toward zero, a coordinate below 0.5 would get the index -1.
    fn cell_by_rounding(self, at: Reg<'k>) -> Cell<'k> {
        let Self { last, step } = self;
        let highest = (last - step).to(F32);
        let rounder = at.builder.constant(ROUNDER);
        let lowered = at - at.builder.constant(0.5f32);
        let rounded = lowered.lt(highest).select(lowered, highest) + rounder;
        let low = (rounded.bits_as(I32) - rounder.bits_as(I32)).to(last.ty());
        Cell { low, step, weight: at - (rounded - rounder) }
    }
}

/// The indices of each corner of the cells, the first axis changing fastest.
fn corners<'k>(cells: &[Cell<'k>]) -> impl Iterator<Item = Vec<Reg<'k>>> {
    (0..1 << cells.len())
        .map(|corner| cells.iter().zip(0..).map(|(cell, axis)| cell.low + cell.step * (corner >> axis & 1)).collect())
}

fn row_major<'k>(indices: &[Reg<'k>], dims: &[Reg<'k>]) -> Reg<'k> {
    indices.iter().zip(dims).fold(dims[0].builder.index(0), |outer, (&index, &size)| outer * size + index)
}

impl<'k> Emitter<'k> {
    pub(super) fn sample(
        &mut self,
        context: &Context<'k>,
        value: Value,
        coordinates: &[Value],
        name: &Arc<str>,
        origin: &Origin,
    ) -> Unrolled<'k> {
        let builder = self.builder;
        let machine = self.variant.machine;
        let array = self.arrays[&value].clone();
        // A helper may be given an array of any shape.
        let shape = self.source.facts.shapes.get(&value);
        let known = shape.map(|shape| self.variant.assumptions.sampled_shape(shape)).unwrap_or_default();

        let mut axes = Vec::from_iter(array.dims.iter().map(|&size| Axis { last: size - 1, step: (size - 1).min(1) }));
        if !known.has_elements {
            let has_elements = array.len().gt(0);
            self.fail_unless(context, &has_elements.into(), FaultKind::EmptySample(name.clone()), origin, None);
            for axis in &mut axes {
                *axis = Axis { last: has_elements.select(axis.last, 0), step: has_elements.select(axis.step, 0) };
            }
        } else if known.has_two_columns {
            axes[coordinates.len() - 1].step = builder.index(1);
        }
        let cell_of = if known.rounds_by_adding { Axis::cell_by_rounding } else { Axis::cell_by_converting };

        let coordinates = self.get_all(coordinates);
        let image = self.images.get(&value).copied();
        let region = self.in_memory(context, &array, F32.into());
        let sample_instance = |instance: usize| {
            let inside = Vec::from_iter(axes.iter().zip(&coordinates).map(|(axis, at)| axis.clamp(at.at(instance))));
            if let Some(image) = image
                && machine.filters_images()
            {
                return image.texel(&Vec::from_iter(inside.iter().rev().map(|&at| at + builder.constant(0.5f32))));
            }
            let cells = Vec::from_iter(axes.iter().zip(inside).map(|(&axis, at)| cell_of(axis, at)));
            match image {
                Some(image) => self.interpolate_texels(image, &cells),
                // The indices are in bounds in every lane, running or not.
                None => self.interpolate(&context.unmasked(), &region.of_instance(instance), &array.dims, &cells),
            }
        };
        let instances = coordinates.iter().map(Unrolled::len).fold(region.origin.len(), usize::max);
        (0..instances).map(sample_instance).collect()
    }

    /// Interpolates between the values at the corners of the cells.
    fn blend(&self, mut values: Vec<Reg<'k>>, cells: &[Cell<'k>]) -> Reg<'k> {
        for &Cell { weight, .. } in cells {
            // Unlike `a + (b - a) * weight`, this cannot overflow.
            let between =
                |pair: &[Reg<'k>]| self.multiply_add(pair[1], weight, self.multiply_add(pair[0], -weight, pair[0]));
            values = values.chunks(2).map(between).collect();
        }
        values[0]
    }

    fn interpolate_texels(&self, image: Buffer<'k>, cells: &[Cell<'k>]) -> Reg<'k> {
        let texel = |indices: Vec<Reg<'k>>| image.texel(&Vec::from_iter(indices.iter().rev().map(|at| at.to(I32))));
        self.blend(corners(cells).map(texel).collect(), cells)
    }

    fn interpolate(&self, context: &Context<'k>, region: &Region<'k>, dims: &[Reg<'k>], cells: &[Cell<'k>]) -> Reg<'k> {
        let builder = self.builder;
        let by_gathering = || {
            let loaded = self.read(context, region, &corners(cells).map(|indices| row_major(&indices, dims)).collect());
            self.blend((0..1 << cells.len()).map(|corner| loaded.at(corner)).collect(), cells)
        };
        let (column, outer) = cells.split_last().expect("an array has an axis");
        let width = column.low.width();
        let is_one_row = outer.iter().all(|cell| cell.low.width() == 1) && region.origin.width() == 1;
        let can_permute = (2..=MOST_VECTOR).contains(&width);
        if !can_permute || !is_one_row || region.stride.as_integer() != Some(1) || column.step.as_integer() != Some(1) {
            return by_gathering();
        }

        // Lanes that move along one row are often so close that two overlapping vectors hold all that they need.
        let first = column.low.lane(0).min(column.low.lane(width - 1)).min(dims[outer.len()] - (width + 1));
        let in_window = column.low - first;
        let window = |shift: u32| {
            let load_row = |mut indices: Vec<Reg<'k>>| {
                indices.push(first + shift);
                region.buffer.load_vector(region.origin.at(0) + row_major(&indices, dims), width, Alignment::Element)
            };
            self.blend(corners(outer).map(load_row).collect(), outer).permute(in_window.to(U32))
        };
        let by_permuting = || self.blend(vec![window(0), window(1)], std::slice::from_ref(column));
        builder.choose(first.ge(0) & in_window.is_within(width).all(), by_permuting, by_gathering)
    }
}
