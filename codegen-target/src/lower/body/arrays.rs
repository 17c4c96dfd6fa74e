//! Arrays as the kernel sees them: the host's, an element's own, and literals.

use rustc_hash::FxHashMap;

use super::{Emitter, Unrolled, Write};
use crate::ScalarType;
use crate::host_ir::{Argument, Expr};
use crate::ir::{Op, Stmt, Value};
use crate::kernel::{Buffer, Reg, Storage, Ty};
use crate::spec::{DeviceArray, Location};

/// Where the elements of an array lie, in row-major order.
#[derive(Clone)]
pub(crate) struct Region<'k> {
    pub buffer: Buffer<'k>,
    /// The first element of each copy and lane.
    pub origin: Unrolled<'k>,
    pub step: Reg<'k>,
    /// The elements of the whole buffer.
    pub capacity: Reg<'k>,
    /// Whether it belongs to the running elements alone.
    pub is_private: bool,
    /// Which copies may write to it, if not all.
    pub guard: Option<Unrolled<'k>>,
}

impl<'k> Region<'k> {
    pub fn whole(buffer: Buffer<'k>, capacity: Reg<'k>) -> Self {
        let builder = capacity.builder;
        Self {
            buffer,
            origin: builder.index(0).into(),
            step: builder.index(1),
            capacity,
            is_private: false,
            guard: None,
        }
    }

    pub fn address(&self, element: &Unrolled<'k>) -> Unrolled<'k> {
        self.origin.zip(element, |origin, element| origin + element * self.step)
    }

    /// The part from an element on.
    pub fn from(&self, element: &Unrolled<'k>) -> Self {
        Self { origin: self.address(element), ..self.clone() }
    }

    /// The same, with writes allowed only where `guard` holds too.
    pub fn guarded(&self, guard: Option<&Unrolled<'k>>) -> Self {
        Self { guard: guard.map(|guard| guard.and(self.guard.as_ref())).or(self.guard.clone()), ..self.clone() }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.buffer.id == other.buffer.id
    }
}

#[derive(Clone)]
pub(crate) struct Array<'k> {
    pub dims: Vec<Reg<'k>>,
    pub region: Option<Region<'k>>,
    /// The elements of a literal.
    pub elements: Vec<Unrolled<'k>>,
}

impl<'k> Array<'k> {
    pub fn stored(region: Region<'k>, dims: Vec<Reg<'k>>) -> Self {
        Self { dims, region: Some(region), elements: Vec::new() }
    }

    pub fn len(&self) -> Reg<'k> {
        self.dims[1..].iter().fold(self.dims[0], |len, &size| len * size)
    }

    pub(super) fn is_uniform(&self) -> bool {
        self.region.iter().map(|region| &region.origin).chain(&self.elements).all(|copies| copies.uniform().is_some())
    }

    pub(super) fn of_copy(&self, copy: usize) -> Self {
        let one = |copies: &Unrolled<'k>| Unrolled::from(copies.at(copy));
        let region = self.region.as_ref().map(|region| region.of_copy(copy));
        Self { dims: self.dims.clone(), region, elements: self.elements.iter().map(one).collect() }
    }
}

impl Region<'_> {
    pub(super) fn of_copy(&self, copy: usize) -> Self {
        let guard = self.guard.as_ref().map(|guard| guard.at(copy).into());
        Self { origin: self.origin.at(copy).into(), guard, ..self.clone() }
    }
}

impl<'k> Emitter<'k> {
    /// An array of the host program.
    pub fn global(&self, hint: &str, array: &DeviceArray, element: impl Into<Ty>, writable: bool) -> Region<'k> {
        let (builder, element) = (self.builder, element.into());
        let offset = (!array.at_start).then(|| {
            let elements = Expr::Offset(array.id).div(element.scalar.bytes() as i64);
            // A guard on the offset would send a far view to another table, which groups its floats differently.
            // An aligned variant keeps its guard, as its twin takes such views: long offsets cost `nbody` 19% on an H100.
            let has_twin = self.job.table.aligned && !self.job.takes_any_offset;
            if self.job.machine.int64 && self.job.regroups_floats && !has_twin {
                return builder.host("offset", &elements, ScalarType::I64.into()).id;
            }
            builder.size("offset", &elements).id
        });
        let argument = if writable { Argument::Output(array.id) } else { Argument::Input(array.id) };
        let buffer = builder.buffer(hint, element, Storage::Global { offset }, writable, Some(argument));
        let dims: Vec<Reg<'k>> = array.shape.iter().map(|size| builder.size("size", size)).collect();
        if let [_, .., row] = &array.shape[..] {
            self.shared.rows.borrow_mut().insert(dims[dims.len() - 1].id, row.clone());
        }
        self.shared.sizes.borrow_mut().extend(dims.iter().map(|size| size.id));
        Region::whole(buffer, dims.iter().fold(builder.index(1), |len, &size| len * size))
    }

    /// The memory of an array or a scalar. On a target with no 64-bit integers, the low half stands for an `i64`.
    pub fn memory(&self, hint: &str, home: &Location, scalar: ScalarType, writable: bool) -> Region<'k> {
        let (builder, is_halved) = (self.builder, scalar == ScalarType::I64 && !self.job.machine.int64);
        let element = if is_halved { ScalarType::I32 } else { scalar };
        let whole = match home {
            Location::Slot(slot) => {
                Region::whole(builder.buffer(hint, element, Storage::Slot(*slot), writable, None), builder.index(1))
            }
            Location::Memory(array) => self.global(hint, array, element, writable),
            Location::Host(_) => unreachable!("a host value has no memory"),
        };
        Region { origin: builder.index(is_halved && self.job.machine.big_endian).into(), ..whole }
    }

    pub fn dims(&self, array: Value) -> Vec<Reg<'k>> {
        self.source.facts.shapes[&array].iter().map(|size| self.builder.size("size", size)).collect()
    }

    pub fn len_of(&self, value: Value) -> Reg<'k> {
        let dims = if self.is_array(value) { self.dims(value) } else { Vec::new() };
        dims.into_iter().fold(self.builder.index(1), |len, size| len * size)
    }

    /// Memory for `len` elements that no other work-item accesses.
    pub fn scratch(&self, element: impl Into<Ty>, len: &Expr) -> Region<'k> {
        let (builder, element) = (self.builder, element.into());
        let bytes = len.times(element.scalar.bytes() as i64);
        // A routine cannot reach scratch memory, and its arrays are only as long as the literals in its text.
        let fits = |bytes: &i64| *bytes <= self.job.machine.private_bytes() || self.is_in_routine();
        let region = match bytes.as_integer().filter(fits) {
            Some(_) => Region::whole(
                builder.private("own", element, len.as_integer().unwrap_or(0) as u64),
                builder.size("len", len),
            ),
            None => {
                let (array, items) = self.job.scratch(len, element.scalar);
                let (whole, items) = (self.global("scratch", &array, element, true), builder.size("items", &items));
                let item = builder.group_id() * self.job.table.group + builder.local_id();
                // Neighbouring work-items of a GPU touch neighbouring memory.
                let (origin, step) = if self.job.machine.is_cpu {
                    (item * builder.size("len", len), builder.index(1))
                } else {
                    (item, items)
                };
                Region { origin: origin.into(), step, ..whole }
            }
        };
        Region { is_private: true, ..region }
    }

    /// New memory for an array, with the lanes' elements side by side.
    pub(super) fn allocate(&self, value: Value) -> Array<'k> {
        debug_assert_eq!(self.instances, 1);
        let len = Expr::product(&self.source.facts.shapes[&value]).max(1u32).times(self.width);
        let region = self.scratch(self.source.function.type_of(value).scalar, &len);
        let origin = region.address(&self.builder.iota(self.width).into());
        Array::stored(Region { origin, step: region.step * self.width, ..region }, self.dims(value))
    }

    /// Where an array is to be computed.
    pub(super) fn destination(&mut self, value: Value) -> Array<'k> {
        match self.destinations.get(&value) {
            Some(region) => Array::stored(region.clone(), self.dims(value)),
            None => self.allocate(value),
        }
    }

    /// Asks for an array that is only ever this result to be computed in place.
    pub fn aim(&mut self, value: Value, region: &Region<'k>) {
        if self.source.facts.direct.contains(&value) {
            self.destinations.insert(value, region.clone());
            if let Op::Reshape { array, .. } = &self.source.facts.definitions[&value].op {
                self.aim(*array, region);
            }
        }
    }

    /// Gives the write of a scalar; or copies an array, unless it was computed in place.
    pub fn deliver(&mut self, value: Value, region: &Region<'k>) -> Option<Write<'k>> {
        if !self.is_array(value) {
            let own = self.get(value);
            if self.source.function.type_of(value).scalar != region.buffer.element.scalar {
                // The high half of an `i64`.
                let high = Region { origin: region.origin.map(|low| -low + 1), ..region.clone() };
                self.write(vec![Write { region: high, value: own.map(|low| low >> 31) }]);
            }
            return Some(Write { region: region.clone(), value: own });
        }
        self.copy(&self.arrays[&value].clone(), region);
        None
    }

    pub(super) fn copy(&mut self, from: &Array<'k>, to: &Region<'k>) {
        let builder = self.builder;
        match &from.region {
            Some(region) if region.is_same(to) => {}
            Some(region) => builder.times(from.len(), |at| {
                let value = self.read(region, &region.address(&at.into()), None);
                self.write(vec![Write { region: to.from(&at.into()), value }]);
            }),
            None => {
                let write = |(at, value): (u32, &Unrolled<'k>)| Write {
                    region: to.from(&builder.index(at).into()),
                    value: value.clone(),
                };
                self.write((0..).zip(&from.elements).map(write).collect());
            }
        }
    }

    /// The memory of `value` if this statement may overwrite it.
    pub(super) fn claim(&mut self, value: Value) -> Option<Array<'k>> {
        let array = self.arrays.get(&value)?;
        let region = array.region.as_ref().filter(|region| region.is_private && region.origin.width() == self.width)?;
        let at = self.dying.iter().position(|&dying| dying == value).filter(|_| region.guard.is_none())?;
        self.dying.swap_remove(at);
        Some(array.clone())
    }

    /// A copy of `value` that `owner` may overwrite, made only if the original is needed again.
    pub(super) fn take(&mut self, value: Value, owner: Value) -> Array<'k> {
        self.claim(value).unwrap_or_else(|| self.duplicate(value, owner))
    }

    pub(super) fn duplicate(&mut self, value: Value, owner: Value) -> Array<'k> {
        let copy = self.allocate(owner);
        self.assign(&[(value, copy.clone())]);
        copy
    }

    /// Unrolled each value to its array, as if all at once.
    pub(super) fn assign(&mut self, moves: &[(Value, Array<'k>)]) {
        let region = |array: &Array<'k>| array.region.clone().expect("a destination has memory");
        let mut sources = Vec::new();
        for (at, (value, _)) in moves.iter().enumerate() {
            let source = self.arrays[value].clone();
            let overwritten = |own: &Region<'k>| moves[..at].iter().any(|(_, to)| region(to).is_same(own));
            sources.push(if source.region.as_ref().is_some_and(overwritten) {
                self.duplicate(*value, *value)
            } else {
                source
            });
        }
        for (mut source, (_, to)) in sources.into_iter().zip(moves) {
            // Sizes that differ have failed a check, but the work-item goes on.
            if source.region.is_some() || to.len().as_integer() != Some(source.elements.len() as i64) {
                source = self.in_memory(&source, region(to).buffer.element);
                source.dims = vec![source.len().min(to.len())];
            }
            self.copy(&source, &region(to));
        }
    }

    /// An array with its elements in memory, as a literal's may not be.
    pub(super) fn in_memory(&mut self, array: &Array<'k>, element: Ty) -> Array<'k> {
        if array.region.is_some() {
            return array.clone();
        }
        let (builder, len) = (self.builder, array.elements.len() as u32 * self.width);
        let whole = Region::whole(
            builder.private("literal", element, len * self.instances as u32),
            builder.index(len * self.instances as u32),
        );
        let origin = (0..self.instances as u32).map(|copy| builder.iota(self.width) + copy * len).collect();
        let region = Region { origin, step: builder.index(self.width), is_private: true, ..whole };
        self.copy(array, &region);
        Array::stored(region, array.dims.clone())
    }

    pub(super) fn literal(&mut self, elements: &[Value], result: Value) {
        let (builder, scalar) = (self.builder, self.source.function.type_of(result).scalar);
        let elements: Vec<Unrolled<'k>> = elements.iter().map(|&element| self.get(element).to(scalar)).collect();
        let constants: Option<Vec<_>> = elements.iter().map(|element| element.uniform()?.as_constant()).collect();
        let table =
            constants.map(|constants| builder.buffer("table", scalar, Storage::Constant(constants), false, None));
        let region = table.map(|table| Region::whole(table, builder.index(elements.len() as u32)));
        self.arrays.insert(result, Array { dims: self.dims(result), region, elements });
    }

    pub(super) fn reshape(&mut self, array: Value, dims: &[Value], result: Value) {
        let mut source = self.arrays[&array].clone();
        // Two names for memory that one of them may overwrite would be one too many.
        if source.region.as_ref().is_some_and(|region| region.is_private) && !self.destinations.contains_key(&array) {
            source = self.take(array, array);
        }
        let dims = dims.iter().map(|&size| self.get(size).at(0).to(self.builder.index_ty())).collect();
        self.arrays.insert(result, Array { dims, ..source });
    }

    /// For each statement, the arrays of this block or of `owned` that nothing after it uses.
    pub(super) fn last_uses(&self, stmts: &[Stmt], results: &[Value], owned: &[Value]) -> FxHashMap<usize, Vec<Value>> {
        let mut deaths: FxHashMap<usize, Vec<Value>> = FxHashMap::default();
        if self.job.structure.has_private || self.is_in_routine() {
            let defined = stmts.iter().flat_map(|stmt| &stmt.results).filter(|&&value| self.is_array(value));
            for (value, at) in crate::ir::last_uses(stmts, results, defined.chain(owned).copied()) {
                deaths.entry(at).or_default().push(value);
            }
        }
        deaths
    }
}
