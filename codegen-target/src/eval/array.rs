//! The evaluator's arrays.

use std::{borrow::Cow, rc::Rc};

use smallvec::SmallVec;

use super::view::View;
use super::{EvalError, host};
use crate::host_ir::Purpose;
use crate::ir::MAX_ELEMENTS;

pub(super) type Shape = SmallVec<[usize; 3]>;

/// An array whose memory is shared until it is written.
#[derive(Clone)]
pub(super) struct Array<'a> {
    pub shape: Shape,
    /// The bytes in one element.
    pub width: usize,
    pub data: Rc<Cow<'a, [u8]>>,
    /// A view has no data. Only loads, calls and `if`s are given one.
    pub view: Option<Rc<View<'a>>>,
}

impl<'a> Array<'a> {
    pub fn new(shape: &[usize], width: usize, data: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { shape: shape.into(), width, data: Rc::new(data.into()), view: None }
    }

    pub fn get(&self, index: usize) -> u64 {
        host::read(&self.data, self.width, index)
    }

    /// The row-major position of an element, unless it is out of bounds.
    pub fn position(&self, indices: &[u64]) -> Option<usize> {
        let axes = || indices.iter().zip(&self.shape);
        let is_inside = axes().all(|(&index, &size)| index < size as u64);
        is_inside.then(|| axes().fold(0, |outer, (&index, &size)| outer * size + index as usize))
    }

    pub fn set(&mut self, index: usize, bits: u64) {
        let width = self.width;
        write(&mut Rc::make_mut(&mut self.data).to_mut()[index * width..][..width], bits);
    }

    /// Interpolates in an `f32` array that is not empty, along the last axis first.
    pub fn sample(&self, coordinates: &[f32], axis: usize, row: usize) -> f32 {
        let Some(&coordinate) = coordinates.get(axis) else { return f32::from_bits(self.get(row) as u32) };
        let last = self.shape[axis] - 1;
        let inside = if coordinate > 0.0 { coordinate.min(last as f32) } else { 0.0 };
        let low = (inside as usize).min(last);
        let [a, b] = [low, last.min(low + 1)].map(|k| self.sample(coordinates, axis + 1, row * (last + 1) + k));
        let weight = inside - inside.floor();
        // The difference of finite neighbours may overflow.
        if (b - a).is_finite() { a + (b - a) * weight } else { a * (1.0 - weight) + b * weight }
    }
}

/// Stores the low bits of `bits` in all of `place`.
#[inline]
pub(super) fn write(place: &mut [u8], bits: u64) {
    match place.len() {
        1 => place[0] = bits as u8,
        2 => place.copy_from_slice(&(bits as u16).to_ne_bytes()),
        4 => place.copy_from_slice(&(bits as u32).to_ne_bytes()),
        _ => place.copy_from_slice(&bits.to_ne_bytes()),
    }
}

/// Appends one element of `width` bytes.
#[inline]
pub(super) fn push(bytes: &mut Vec<u8>, width: usize, bits: u64) {
    let start = bytes.len();
    bytes.resize(start + width, 0);
    write(&mut bytes[start..], bits);
}

/// Makes room for `each` more items for every element of `shape`.
pub(super) fn reserve<T>(
    items: &mut Vec<T>,
    shape: &[usize],
    each: usize,
    purpose: &Purpose,
) -> Result<(), Box<EvalError>> {
    let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    if count as u64 >= MAX_ELEMENTS || items.try_reserve(count.saturating_mul(each)).is_err() {
        let Purpose { array, origin } = purpose.clone();
        return Err(Box::new(EvalError::OutOfMemory { array, origin, shape: shape.to_vec() }));
    }
    Ok(())
}
