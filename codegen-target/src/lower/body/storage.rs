//! Gives a kernel its memory: the host's arrays, slots of the status block, and room of a work-item's own.

use super::Emitter;
use crate::ScalarType;
use crate::host_ir::{Argument, ArrayId, Expr};
use crate::ir::{Sink, Value};
use crate::kernel::{Storage, Ty};
use crate::lower::values::{Region, Unrolled, Write};
use crate::spec::{DeviceArray, Location};

impl<'k> Emitter<'k> {
    /// Makes an array of the host program a parameter of the kernel.
    pub fn open(&self, hint: &str, array: &DeviceArray, element: impl Into<Ty>, writable: bool) -> Region<'k> {
        let builder = self.builder;
        let element = element.into();
        let assumptions = self.variant.assumptions;
        let mut offset = None;
        if !array.at_start {
            let elements = Expr::Offset(array.id).div(element.scalar.bytes() as i64);
            let ty = if assumptions.offsets_fit_32_bits() { builder.index_ty() } else { ScalarType::I64.into() };
            offset = Some(builder.host("offset", &elements, ty).id);
        }
        let argument = if writable { Argument::Output(array.id) } else { Argument::Input(array.id) };
        let buffer = builder.buffer(hint, element, Storage::Global { offset }, writable, Some(argument));
        buffer.assume_aligned(assumptions.alignment(array).into());

        let mut len = builder.index(1);
        for size in &array.shape {
            let size = builder.size("size", size);
            self.notes.mark_array_size(size);
            len = len * size;
        }
        Region::whole(buffer, len)
    }

    /// The memory of an array or a scalar. On a target with no 64-bit integers, the low half stands for an `i64`.
    pub fn open_location(&self, hint: &str, location: &Location, scalar: ScalarType, writable: bool) -> Region<'k> {
        let builder = self.builder;
        let machine = self.variant.machine;
        let is_halved = scalar == ScalarType::I64 && !machine.int64;
        let element = if is_halved { ScalarType::I32 } else { scalar };
        let whole = match location {
            Location::Slot(slot) => {
                Region::whole(builder.buffer(hint, element, Storage::Slot(*slot), writable, None), builder.index(1))
            }
            Location::Memory(array) => self.open(hint, array, element, writable),
            Location::Host(_) => unreachable!("a value of the host has no memory"),
        };
        Region { origin: builder.index(is_halved && machine.big_endian).into(), ..whole }
    }

    /// The memory of each value that the kernel's sink keeps. For records, that of each field.
    pub fn open_outputs(&self) -> Vec<Region<'k>> {
        let spec = self.variant.spec;
        let stage = spec.stage();
        let scalars = stage.values().iter().map(|&value| spec.function.type_of(value).scalar);
        let Sink::Pack { stride, offsets } = &stage.sink else {
            return scalars.zip(&stage.outputs).map(|(scalar, output)| self.open_output(output, scalar)).collect();
        };
        // Fields of one type share a parameter, so that their stores can be merged.
        let mut fields: Vec<Region<'k>> = Vec::new();
        for (scalar, offset) in scalars.zip(offsets) {
            let records = match fields.iter().find(|field| field.buffer.element.scalar == scalar) {
                Some(field) => field.clone(),
                None => self.open_location("records", &stage.outputs[0], scalar, true),
            };
            let in_elements = |bytes: usize| self.builder.index((bytes / scalar.bytes()) as i64);
            fields.push(Region { origin: in_elements(*offset).into(), stride: in_elements(*stride), ..records });
        }
        fields
    }

    /// Parameters never alias, so an output that the body also reads has one parameter for both.
    fn open_output(&self, output: &Location, scalar: ScalarType) -> Region<'k> {
        match self.variant.spec.captures.iter().find(|capture| capture.location == *output) {
            Some(capture) => self.arrays[&capture.value].memory().clone(),
            None => self.open_location("result", output, scalar, true),
        }
    }

    /// The writes that put a scalar of type `scalar` where [`Self::open_location`] gave.
    pub fn scalar_writes(&self, region: &Region<'k>, scalar: ScalarType, value: Unrolled<'k>) -> Vec<Write<'k>> {
        let mut writes = Vec::new();
        if scalar != region.buffer.element.scalar {
            let high_half = Region { origin: region.origin.map(|low| -low + 1), ..region.clone() };
            writes.push(Write { region: high_half, value: value.map(|low| low >> 31) });
        }
        writes.push(Write { region: region.clone(), value });
        writes
    }

    /// Memory for `len` elements that no other work-item touches: private if it is small, and else global.
    pub fn scratch(&self, element: impl Into<Ty>, len: &Expr) -> Region<'k> {
        let builder = self.builder;
        let element = element.into();
        let most_private = self.variant.machine.private_bytes() / element.scalar.bytes() as i64;
        let region = match len.as_integer() {
            // A routine cannot reach global scratch memory, and its arrays are only as long as the literals in its text.
            Some(len) if len <= most_private || self.source.is_helper => {
                Region::whole(builder.private("own", element, len as u64), builder.index(len))
            }
            _ => self.global_scratch(element, len),
        };
        Region { is_private: true, ..region }
    }

    pub(super) fn global_scratch(&self, element: Ty, len: &Expr) -> Region<'k> {
        let builder = self.builder;
        let conventions = &self.variant.conventions;
        let scratch = self.variant.scratch(len, element.scalar);
        let whole = self.open("scratch", &scratch.array, element, true);
        let work_item = builder.group_id() * conventions.group + builder.local_id();
        if conventions.interleaves_scratch {
            Region { origin: work_item.into(), stride: builder.size("items", &scratch.work_items), ..whole }
        } else {
            Region { origin: (work_item * builder.size("len", len)).into(), ..whole }
        }
    }

    /// Reads a sampled array from the image that stands for it.
    pub fn sample_from_image(&mut self, array: Value, rank: usize, image: ArrayId) {
        let storage = Storage::Image(rank);
        let buffer = self.builder.buffer("image", ScalarType::F32, storage, false, Some(Argument::Input(image)));
        self.images.insert(array, buffer);
    }
}
