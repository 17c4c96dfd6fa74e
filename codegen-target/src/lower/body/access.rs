//! Loads and stores of array elements: bounds checks, addresses and masks.

use super::arrays::{Array, Dying};
use super::{Context, Emitter};
use crate::analysis::Stride;
use crate::ir::{Access, FaultKind, Stmt, Value};
use crate::kernel::Reg;
use crate::lower::memory::{self, Store};
use crate::lower::values::{Region, Unrolled, Write};
use crate::{Origin, ScalarType};

/// A literal of more elements is put in memory to be indexed, instead of going through a chain of selects.
const MOST_SELECTED_ELEMENTS: usize = 8;

/// The element that an access names.
struct Element<'k> {
    /// Its number in row-major order.
    number: Unrolled<'k>,
    /// The lanes in which it is in bounds, if it may not be in all.
    in_bounds: Option<Unrolled<'k>>,
}

impl<'k> Emitter<'k> {
    pub(super) fn load(&mut self, context: &Context<'k>, access: &Access, origin: &Origin) -> Unrolled<'k> {
        let array = self.arrays[&access.array].clone();
        let Element { number, in_bounds } = self.check_and_linearize(context, access, &array, origin);
        if !array.literal.is_empty() {
            let is_known = number.iter().all(|number| number.as_constant().is_some());
            if is_known || (array.region.is_none() && array.literal.len() <= MOST_SELECTED_ELEMENTS) {
                return select_element(&array.literal, &number);
            }
        }
        let region = self.in_memory(context, &array, self.source.function.type_of(access.array).scalar.into());
        self.read_where(context, &region, &number, in_bounds.as_ref())
    }

    pub(super) fn update(
        &mut self,
        context: &Context<'k>,
        access: &Access,
        value: Value,
        stmt: &Stmt,
        dying: &mut Dying,
    ) {
        let array = self.overwritable(context, access.array, stmt.results[0], dying);
        let Element { number, in_bounds } = self.check_and_linearize(context, access, &array, &stmt.origin);
        let region = array.memory().starting_at(&number).guarded(in_bounds.as_ref());
        self.write(context, vec![Write { region, value: self.get(value) }]);
        self.arrays.insert(stmt.results[0], array.without_literal());
    }

    fn check_and_linearize(
        &mut self,
        context: &Context<'k>,
        access: &Access,
        array: &Array<'k>,
        origin: &Origin,
    ) -> Element<'k> {
        let mut element = Element { number: self.builder.index(0).into(), in_bounds: None };
        for (axis, (&index, &size)) in access.indices.iter().zip(&array.dims).enumerate() {
            let given = self.get(index);
            let index = given.map(|index| self.as_even_lanes(index, size).unwrap_or(index));
            if access.checked >> axis & 1 == 1 {
                let ok = index.map(|index| is_in_bounds(context, index, size));
                if ok.iter().any(|ok| ok.as_bool() != Some(true)) {
                    let kind = FaultKind::Bounds { array: access.name.clone(), axis };
                    self.fail_unless(context, &ok, kind, origin, Some([given, size.into()]));
                    element.in_bounds = Some(ok.and(element.in_bounds.as_ref()));
                }
            }
            let pitch = self.pitches.get(&access.array).map_or(size, |pitches| pitches[axis]);
            element.number = element.number.zip(&index, |outer, index| outer * pitch + self.notes.as_index(index));
        }
        element
    }

    /// Evenly spaced lanes for a vector of `i64`s such as `i + offset[k]`, so that it is not gathered. They are the same
    /// where it is inside an axis of this size, and outside the axis elsewhere.
    fn as_even_lanes(&self, wide: Reg<'k>, size: Reg<'k>) -> Option<Reg<'k>> {
        if wide.width() == 1 || wide.ty().index {
            return None;
        }
        if wide.widened_from() == Some(self.builder.index_ty().scalar) && wide.wide_affine().is_some() {
            return Some(wide.to(self.builder.index_ty()));
        }
        let (first, step) = wide.wide_affine().filter(|&(_, step)| Stride::Known(step).is_dense())?;
        let reach = step.abs() * i64::from(wide.width());
        let near = first.max(-reach).min((size + reach).to(ScalarType::I64));
        Some(near.to(self.builder.index_ty()) + self.builder.iota(wide.width()) * step)
    }

    /// Loads elements of a region in the running lanes. The others get any value.
    pub fn read(&self, context: &Context<'k>, region: &Region<'k>, elements: &Unrolled<'k>) -> Unrolled<'k> {
        self.read_where(context, region, elements, None)
    }

    /// The same in those running lanes where `wanted` holds. Elsewhere the elements may be out of bounds.
    pub fn read_where(
        &self,
        context: &Context<'k>,
        region: &Region<'k>,
        elements: &Unrolled<'k>,
        wanted: Option<&Unrolled<'k>>,
    ) -> Unrolled<'k> {
        let addresses = region.address(elements);
        // Some lane is running, so an address that all lanes share is good.
        let running = if addresses.uniform().is_some() { None } else { context.mask.as_ref() };
        let mask = wanted.map(|wanted| wanted.and(running)).or_else(|| running.cloned());
        if let Some(loaded) = memory::load_near(region, &addresses, mask.as_ref(), &self.notes, self.variant.machine) {
            return loaded;
        }
        let Some(mask) = mask else { return memory::load_all(region.buffer, &addresses, &self.notes) };
        addresses.zip(&mask, |address, mask| {
            // In the interior, the lanes that are masked off are inside the buffer too.
            let is_inside = || !region.is_private && context.speculates_in_bounds(address, region.capacity);
            if let Some(loaded) = memory::load_evenly_spaced(region.buffer, address, is_inside) {
                loaded
            } else if let Some(first) = memory::masked_start(region, address, mask, self.variant.machine) {
                region.buffer.load_masked(first, mask)
            } else {
                memory::gather_masked(region, address, mask)
            }
        })
    }

    /// Stores in the running lanes. Writes to one buffer are merged, so they must be to different elements.
    pub fn write(&self, context: &Context<'k>, mut writes: Vec<Write<'k>>) {
        while let Some(first) = writes.first().map(|write| write.region.clone()) {
            let mut stores = Vec::new();
            for Write { region, value } in writes.extract_if(.., |write| write.region.shares_buffer_with(&first)) {
                let always = Unrolled::from(self.builder.constant(true));
                let guard = always.and(region.guard.as_ref()).and(context.mask.as_ref());
                let instances = region.origin.len().max(value.len()).max(guard.len());
                let value = value.to(region.buffer.element);
                for at in 0..instances {
                    let store = Store { address: region.origin.at(at), value: value.at(at), guard: guard.at(at) };
                    match memory::masked_start(&region, store.address, store.guard, self.variant.machine) {
                        Some(first) => {
                            let has_lanes = if region.guard.is_some() { store.guard.any() } else { always.at(0) };
                            self.builder
                                .when(has_lanes, || region.buffer.store_masked(first, store.value, store.guard));
                        }
                        None => stores.push(store),
                    }
                }
            }
            memory::store_all(&first, stores, self.variant.conventions.streaming.as_ref(), context.may_stream);
        }
    }
}

fn is_in_bounds<'k>(context: &Context<'k>, index: Reg<'k>, size: Reg<'k>) -> Reg<'k> {
    if !index.ty().index {
        index.is_within(size.to(ScalarType::I64))
    } else if context.speculates_in_bounds(index, size) {
        index.builder.constant(true)
    } else {
        index.is_within(size)
    }
}

/// Indexes a literal whose elements are in registers. A number that is out of bounds gives the first.
fn select_element<'k>(literal: &[Unrolled<'k>], number: &Unrolled<'k>) -> Unrolled<'k> {
    let instances = literal.iter().map(Unrolled::len).fold(number.len(), usize::max);
    let select = |instance: usize| {
        let number = number.at(instance);
        if let Some(known) = number.as_integer() {
            return literal.get(known as usize).unwrap_or(&literal[0]).at(instance);
        }
        let mut selected = literal[0].at(instance);
        for (position, element) in (1..).zip(&literal[1..]) {
            selected = number.equals(position).select(element.at(instance), selected);
        }
        selected
    };
    (0..instances).map(select).collect()
}
