//! Linear interpolation, from a buffer or an image.

use std::sync::Arc;

use super::{Copies, Emitter, Region};
use crate::Origin;
use crate::ScalarType::{F32, I32};
use crate::ir::Value;
use crate::plan::{Expr, FaultKind};
use crate::tree::X;

/// The two elements around a coordinate, and the weight of the second.
#[derive(Clone)]
struct Cell<'k> {
    ends: [Copies<'k>; 2],
    weight: Copies<'k>,
}

/// A coordinate within `0..=last`, with NaN as 0.
fn clamp<'k>(coordinate: X<'k>, last: X<'k>) -> X<'k> {
    let (positive, last) = (coordinate.gt(0).select(coordinate, 0), last.to(F32));
    positive.lt(last).select(positive, last)
}

impl<'k> Emitter<'k> {
    pub(super) fn sample(
        &mut self,
        value: Value,
        coordinates: &[Value],
        name: &Arc<str>,
        origin: &Origin,
    ) -> Copies<'k> {
        let (array, coordinates) = (self.arrays[&value].clone(), self.get_all(coordinates));
        let mut lasts: Vec<X<'k>> = array.dims.iter().map(|&size| size - 1).collect();
        let shape = self.source.facts.shapes.get(&value);
        if !shape.is_some_and(|shape| self.job.try_assume(Expr::product(shape).reaches(1u32))) {
            let has_elements = array.len().gt(0);
            self.fail_unless(&has_elements.into(), FaultKind::EmptySample(name.clone()), origin, None);
            lasts.iter_mut().for_each(|last| *last = has_elements.select(*last, 0));
        }
        let inside: Vec<Copies<'k>> =
            coordinates.iter().zip(&lasts).map(|(at, &last)| at.map(|at| clamp(at, last))).collect();
        let image = self
            .shared
            .images
            .borrow()
            .get(&value)
            .copied()
            .filter(|_| std::ptr::eq(self.source.function, self.job.form.function));
        if let Some(image) = image.filter(|_| self.job.machine.fast_math) {
            let centre = self.k.constant(0.5f32);
            return Copies::across(&inside, |at| {
                image.texel(&at.iter().rev().map(|&at| at + centre).collect::<Vec<_>>())
            });
        }
        let cell = |(at, &last): (&Copies<'k>, &X<'k>)| {
            let low = at.map(|at| at.to(last.ty()).min(last));
            let weight = at.zip(&low, |at, low| at - low.to(F32));
            Cell { ends: [low.clone(), low.map(|low| (low + 1).min(last))], weight }
        };
        let cells: Vec<Cell<'k>> = inside.iter().zip(&lasts).map(cell).collect();
        if let Some(image) = image {
            return self.interpolate(&cells, &mut Vec::new(), &mut |_, corner| {
                Copies::across(corner, |at| image.texel(&at.iter().rev().map(|at| at.to(I32)).collect::<Vec<_>>()))
            });
        }
        let region: Region<'k> = self.in_memory(&array, F32.into()).region.expect("it has just been given memory");
        // The indices are in bounds in every lane, running or not.
        self.masked(None, |emitter| {
            emitter.interpolate(&cells, &mut Vec::new(), &mut |emitter, corner| {
                let element = Copies::across(corner, |at| {
                    at[1..].iter().zip(&array.dims[1..]).fold(at[0], |outer, (&at, &size)| outer * size + at)
                });
                emitter.read(&region, &region.address(&element), None)
            })
        })
    }

    fn interpolate(
        &mut self,
        cells: &[Cell<'k>],
        corner: &mut Vec<Copies<'k>>,
        read: &mut dyn FnMut(&mut Self, &[Copies<'k>]) -> Copies<'k>,
    ) -> Copies<'k> {
        let Some(cell) = cells.get(corner.len()) else { return read(self, corner) };
        let [a, b] = cell.ends.clone().map(|end| {
            corner.push(end);
            let value = self.interpolate(cells, corner, read);
            corner.pop();
            value
        });
        // Unlike `a + (b - a) * t`, this cannot overflow.
        Copies::across(&[a, b, cell.weight.clone()], |x| {
            self.multiply_add(x[1], x[2], self.multiply_add(x[0], -x[2], x[0]))
        })
    }

    /// Reads a sampled array from this image from now on.
    pub fn use_image(&self, array: Value, image: crate::tree::Buffer<'k>) {
        self.shared.images.borrow_mut().insert(array, image);
    }
}
