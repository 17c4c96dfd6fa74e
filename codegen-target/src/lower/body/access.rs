//! IndexWidth: bounds checks and addresses.

use super::{Array, Emitter, Unrolled, Write};
use crate::ir::FaultKind;
use crate::ir::{Access, Stmt, Value};
use crate::{Origin, ScalarType};

/// A literal of more elements is indexed in memory instead of by a chain of selections.
const SELECTED_ELEMENTS: usize = 8;

impl<'k> Emitter<'k> {
    /// The number of the element, and where it is in bounds if that is not everywhere.
    fn locate(&mut self, access: &Access, array: &Array<'k>, origin: &Origin) -> (Unrolled<'k>, Option<Unrolled<'k>>) {
        let mut element = Unrolled::from(self.builder.index(0));
        let mut in_bounds: Option<Unrolled<'k>> = None;
        for (axis, (&index, &size)) in access.indices.iter().zip(&array.dims).enumerate() {
            let index = self.get(index);
            if access.checked >> axis & 1 == 1 {
                let ok = index.map(|index| match index.ty().index {
                    true if self.guess_within(index, size) => self.builder.constant(true),
                    true => index.is_within(size),
                    false => index.is_within(size.to(ScalarType::I64)),
                });
                if ok.iter().any(|ok| ok.as_bool() != Some(true)) {
                    let kind = FaultKind::Bounds { array: access.name.clone(), axis };
                    self.fail_unless(&ok, kind, origin, Some([index.clone(), size.into()]));
                    in_bounds = Some(ok.and(in_bounds.as_ref()));
                }
            }
            element = element.zip(&index, |outer, index| outer * size + self.as_index(index));
        }
        (element, in_bounds)
    }

    pub(super) fn load(&mut self, access: &Access, origin: &Origin) -> Unrolled<'k> {
        let array = self.arrays[&access.array].clone();
        let (element, in_bounds) = self.locate(access, &array, origin);
        let elements = &array.elements;
        let is_known = element.iter().all(|element| element.as_constant().is_some());
        if !elements.is_empty() && (is_known || (array.region.is_none() && elements.len() <= SELECTED_ELEMENTS)) {
            let copies = elements.iter().map(Unrolled::len).fold(element.len(), usize::max);
            let pick = |copy: usize| {
                let (element, first) = (element.at(copy), elements[0].at(copy));
                match element.as_integer() {
                    Some(at) => elements.get(at as usize).map_or(first, |value| value.at(copy)),
                    None => (1..)
                        .zip(&elements[1..])
                        .fold(first, |other, (at, value)| element.equals(at).select(value.at(copy), other)),
                }
            };
            return (0..copies).map(pick).collect();
        }
        let scalar = self.source.function.type_of(access.array).scalar;
        let region = self.in_memory(&array, scalar.into()).region.expect("it has just been given memory");
        self.read(&region, &region.address(&element), in_bounds.as_ref())
    }

    pub(super) fn update(&mut self, access: &Access, value: Value, stmt: &Stmt) {
        let mut array = self.take(access.array, stmt.results[0]);
        let (element, in_bounds) = self.locate(access, &array, &stmt.origin);
        let region =
            array.region.as_ref().expect("a private array has memory").from(&element).guarded(in_bounds.as_ref());
        self.write(vec![Write { region, value: self.get(value) }]);
        array.elements.clear();
        self.arrays.insert(stmt.results[0], array);
    }
}
