//! Array values inside a body.
//!
//! The IR's arrays are immutable, and a copy for each update would be ruinous. Two things spare most copies. An array
//! that is only ever a result of the body is computed straight into its destination (destination-passing style), and a
//! private array whose last use is an update is overwritten in place.

use rustc_hash::FxHashMap;

use super::strips::Walk;
use super::{Context, Emitter};
use crate::host_ir::Expr;
use crate::ir::{self, Block, Op, Stmt, Value};
use crate::kernel::{Reg, Storage, Ty};
use crate::lower::values::{Region, Unrolled, Write};

#[derive(Clone)]
pub(super) struct Array<'k> {
    pub dims: Vec<Reg<'k>>,
    /// A literal has none until it is needed.
    pub region: Option<Region<'k>>,
    /// The elements of a literal, in registers. Any other array has none.
    pub literal: Vec<Unrolled<'k>>,
}

/// The private arrays that nothing after a statement uses, and that it has not yet taken over.
#[derive(Clone, Default)]
pub(super) struct Dying(pub Vec<Value>);

impl Dying {
    /// Keeps those that can become a loop's state. Its body, or another member, may still need one as it is.
    pub fn keep_for_state(&mut self, init: &[Value], body: &Block) {
        let used_inside = body.free_values();
        self.0.retain(|value| !used_inside.contains(value) && init.iter().filter(|other| *other == value).count() == 1);
    }
}

impl<'k> Array<'k> {
    pub fn stored(region: Region<'k>, dims: Vec<Reg<'k>>) -> Self {
        Self { dims, region: Some(region), literal: Vec::new() }
    }

    pub fn len(&self) -> Reg<'k> {
        self.dims[1..].iter().fold(self.dims[0], |len, &size| len * size)
    }

    /// The memory of an array that is there to be written.
    pub fn memory(&self) -> &Region<'k> {
        self.region.as_ref().expect("only a literal has no memory")
    }

    /// The same memory, once it has been written.
    pub fn without_literal(self) -> Self {
        Self { literal: Vec::new(), ..self }
    }

    /// Whether every lane of every instance has the same array.
    pub fn is_uniform(&self) -> bool {
        let origin = self.region.iter().map(|region| &region.origin);
        origin.chain(&self.literal).all(|registers| registers.uniform().is_some())
    }

    pub fn of_instance(&self, instance: usize) -> Self {
        Self {
            dims: self.dims.clone(),
            region: self.region.as_ref().map(|region| region.of_instance(instance)),
            literal: self.literal.iter().map(|element| element.at(instance).into()).collect(),
        }
    }
}

impl<'k> Emitter<'k> {
    pub(super) fn dims(&self, array: Value) -> Vec<Reg<'k>> {
        self.source.facts.shapes[&array].iter().map(|size| self.builder.size("size", size)).collect()
    }

    /// The number of scalars in a value.
    pub fn len_of(&self, value: Value) -> Reg<'k> {
        let dims = if self.is_array(value) { self.dims(value) } else { Vec::new() };
        dims.into_iter().fold(self.builder.index(1), |len, size| len * size)
    }

    pub(super) fn literal(&mut self, elements: &[Value], result: Value) {
        let builder = self.builder;
        let scalar = self.source.function.type_of(result).scalar;
        let literal: Vec<Unrolled<'k>> = elements.iter().map(|&element| self.get(element).to(scalar)).collect();
        let constants: Option<Vec<_>> = literal.iter().map(|element| element.uniform()?.as_constant()).collect();
        let table =
            constants.map(|constants| builder.buffer("table", scalar, Storage::Constant(constants), false, None));
        let region = table.map(|table| Region::whole(table, builder.index(literal.len() as u32)));
        self.arrays.insert(result, Array { dims: self.dims(result), region, literal });
    }

    pub(super) fn reshape(
        &mut self,
        context: &Context<'k>,
        array: Value,
        dims: &[Value],
        result: Value,
        dying: &mut Dying,
    ) {
        let mut source = self.arrays[&array].clone();
        // Private memory must have only one name, since an update of one would show in the other.
        let is_private = source.region.as_ref().is_some_and(|region| region.is_private);
        if is_private && !self.destinations.contains_key(&array) {
            source = self.overwritable(context, array, array, dying);
        }
        let dims = dims.iter().map(|&size| self.get(size).at(0).to(self.builder.index_ty())).collect();
        self.arrays.insert(result, Array { dims, ..source });
    }

    /// Asks for a result to be computed in `region`, if it is an array that has no other use.
    pub fn set_destination(&mut self, result: Value, region: &Region<'k>) {
        if self.source.facts.direct.contains(&result) {
            self.destinations.insert(result, region.clone());
            if let Op::Reshape { array, .. } = &self.source.facts.definitions[&result].op {
                self.set_destination(*array, region);
            }
        }
    }

    /// Asks for an array to be computed in `region`, and read from there.
    pub fn compute_in(&mut self, array: Value, region: Region<'k>) {
        self.destinations.insert(array, region);
    }

    /// Says that an array is in `region`, from here on.
    pub fn bind_array(&mut self, array: Value, region: Region<'k>) {
        self.arrays.insert(array, Array::stored(region, self.dims(array)));
    }

    /// Brings a result to `region`. An array is copied, unless it was computed there. The writes of a scalar are given
    /// back, so that the caller can merge them with others.
    pub fn deliver(&mut self, context: &Context<'k>, result: Value, region: &Region<'k>) -> Vec<Write<'k>> {
        if self.is_array(result) {
            self.copy(context, &self.arrays[&result], region);
            return Vec::new();
        }
        self.scalar_writes(region, self.source.function.type_of(result).scalar, self.get(result))
    }

    /// Gives an array that is about to be computed its memory: its destination if it has one, or else new memory.
    pub(super) fn define_array(&mut self, context: &Context<'k>, value: Value) -> Region<'k> {
        let array = match self.destinations.get(&value) {
            Some(region) => Array::stored(region.clone(), self.dims(value)),
            None => self.allocate(context, value),
        };
        self.arrays.entry(value).insert_entry(array).get().memory().clone()
    }

    /// New memory for an array of each lane. The lanes' elements lie side by side, so that one access serves all.
    pub(super) fn allocate(&self, context: &Context<'k>, value: Value) -> Array<'k> {
        debug_assert_eq!(context.instances, 1, "a body with private arrays is not unrolled");
        let copies = if self.source.facts.has_room_for_two(value) { 2 } else { 1 };
        let len = Expr::product(&self.source.facts.shapes[&value]).max(1u32).times(copies * context.width);
        let region = self.scratch(self.source.function.type_of(value).scalar, &len);
        let origin = region.address(&self.builder.iota(context.width).into());
        Array::stored(Region { origin, stride: region.stride * context.width, ..region }, self.dims(value))
    }

    /// The memory of an array. A literal that has none is stored first.
    pub(super) fn in_memory(&self, context: &Context<'k>, array: &Array<'k>, element: Ty) -> Region<'k> {
        if let Some(region) = &array.region {
            return region.clone();
        }
        let builder = self.builder;
        let per_instance = array.literal.len() as u32 * context.width;
        let capacity = per_instance * context.instances as u32;
        let whole = Region::whole(builder.private("literal", element, capacity), builder.index(capacity));
        let origin = (0..context.instances as u32).map(|at| builder.iota(context.width) + at * per_instance).collect();
        let region = Region { origin, stride: builder.index(context.width), is_private: true, ..whole };
        self.copy(context, array, &region);
        region
    }

    fn copy(&self, context: &Context<'k>, from: &Array<'k>, to: &Region<'k>) {
        let builder = self.builder;
        match &from.region {
            Some(region) if region.shares_buffer_with(to) => {}
            Some(region) => Walk::up_to(from.len()).in_strips(context, self.strip_len(context), &mut |strip| {
                let value = self.read(&strip.context, region, &strip.positions);
                self.write(&strip.context, vec![Write { region: to.starting_at(&strip.positions), value }]);
            }),
            None => {
                let mut writes = Vec::new();
                for (at, value) in (0u32..).zip(&from.literal) {
                    writes.push(Write { region: to.starting_at(&builder.index(at).into()), value: value.clone() });
                }
                self.write(context, writes);
            }
        }
    }

    /// Takes over the memory of an array that is dying, if each lane has it to itself.
    pub(super) fn take_over(&self, context: &Context<'k>, value: Value, dying: &mut Dying) -> Option<Array<'k>> {
        let array = self.arrays.get(&value)?;
        let region = array.region.as_ref()?;
        if !region.is_private || region.origin.width() != context.width || region.guard.is_some() {
            return None;
        }
        let position = dying.0.iter().position(|&other| other == value)?;
        dying.0.swap_remove(position);
        Some(array.clone())
    }

    /// The elements of `value` in memory that `owner` may overwrite. They are copied only if they are needed again.
    pub(super) fn overwritable(
        &self,
        context: &Context<'k>,
        value: Value,
        owner: Value,
        dying: &mut Dying,
    ) -> Array<'k> {
        self.take_over(context, value, dying).unwrap_or_else(|| self.duplicate(context, value, owner))
    }

    fn duplicate(&self, context: &Context<'k>, value: Value, owner: Value) -> Array<'k> {
        let copy = self.allocate(context, owner);
        self.assign_arrays(context, &[(value, copy.clone())]);
        copy
    }

    /// Copies each value to the array beside it, as a parallel move: all are read before any is written.
    pub(super) fn assign_arrays(&self, context: &Context<'k>, moves: &[(Value, Array<'k>)]) {
        let mut sources = Vec::new();
        for (at, (value, _)) in moves.iter().enumerate() {
            let source = &self.arrays[value];
            let is_overwritten =
                |own: &Region<'k>| moves[..at].iter().any(|(_, to)| to.memory().shares_buffer_with(own));
            if source.region.as_ref().is_some_and(is_overwritten) {
                sources.push(self.duplicate(context, *value, *value));
            } else {
                sources.push(source.clone());
            }
        }
        for (mut source, (_, to)) in sources.into_iter().zip(moves) {
            let is_literal_that_fits =
                source.region.is_none() && to.len().as_integer() == Some(source.literal.len() as i64);
            if !is_literal_that_fits {
                // Sizes that differ have failed a check, but the work-item goes on.
                let region = self.in_memory(context, &source, to.memory().buffer.element);
                source = Array::stored(region, vec![source.len().min(to.len())]);
            }
            self.copy(context, &source, to.memory());
        }
    }

    /// By the position of a statement, the arrays of its block or of `owned` that it is the last to use.
    pub(super) fn deaths(&self, stmts: &[Stmt], results: &[Value], owned: &[Value]) -> FxHashMap<usize, Dying> {
        let mut deaths: FxHashMap<usize, Dying> = FxHashMap::default();
        if self.variant.structure.has_private || self.source.is_helper {
            let defined = stmts.iter().flat_map(|stmt| &stmt.results).filter(|&&value| self.is_array(value));
            for (value, at) in ir::last_uses(stmts, results, defined.chain(owned).copied()) {
                deaths.entry(at).or_default().0.push(value);
            }
        }
        deaths
    }
}
