//! How each value and address of a kernel moves with the indices of its ranges.
//!
//! A value's strides are an affine form in the indices, whose coefficients may be unknown. They describe the usual
//! element, so a clamp or a wrap-around is taken to do nothing. That makes them a guide for choosing a schedule, and no
//! proof of anything.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Facts, Moving, Stride};
use crate::host_ir::Expr;
use crate::ir::{Access, Affine, Coefficient, Op, Prim, ScalarType, Stmt, Value};
use crate::spec::{KernelSpec, StageAxis};

/// The terms of an index that wraps around, and of a condition, are followed to this depth.
const MAX_SUM_DEPTH: u32 = 6;

/// The stride along each index that something depends on. The constant is always zero.
pub(super) type Strides = Affine<Value, Stride>;

/// A load from, or a store to, an array of the host.
#[derive(Clone, Debug)]
pub(crate) struct MemoryAccess {
    /// Those of its address, in elements.
    pub(super) strides: Strides,
    /// The size of an element.
    pub bytes: u32,
    /// How often it runs for one element of the kernel.
    pub weight: f64,
    /// The array and the loaded value, unless it is a store.
    pub load: Option<(Value, Value)>,
}

impl MemoryAccess {
    pub fn along(&self, index: Value) -> Stride {
        self.strides.coefficient(index)
    }

    pub fn moves_with(&self, index: Value) -> bool {
        self.along(index) != Stride::ZERO
    }

    /// Whether some other index than `index` steps through the same neighbouring elements, as a convolution's does.
    pub fn slides_along(&self, index: Value) -> bool {
        self.along(index).is_dense()
            && self.strides.terms.iter().any(|&(other, stride)| other != index && stride.is_dense())
    }
}

/// The strides of every value of a kernel.
pub(super) struct StrideTable<'a> {
    spec: &'a KernelSpec,
    facts: &'a Facts<'a>,
    /// Values that move with no index are left out.
    strides: FxHashMap<Value, Strides>,
    /// The ends of the axes, and of the ranges so far.
    extents: FxHashSet<Expr>,
}

impl<'a> StrideTable<'a> {
    pub fn new(spec: &'a KernelSpec, facts: &'a Facts<'a>) -> Self {
        let mut table = Self { spec, facts, strides: FxHashMap::default(), extents: FxHashSet::default() };
        for StageAxis { index, extent } in &spec.stage().axes {
            table.extents.insert(extent.clone());
            table.set(*index, Affine::atom(*index));
        }
        for stmt in spec.statements() {
            let mut inputs = Vec::new();
            collect_inputs(stmt, facts, &mut inputs);
            table.statement(stmt, &mut inputs.into_iter());
        }
        table
    }

    pub fn of(&self, value: Value) -> Strides {
        self.strides.get(&value).cloned().unwrap_or_default()
    }

    pub fn moves(&self, value: Value) -> bool {
        self.strides.contains_key(&value)
    }

    /// The strides of something that depends on all of `values` in no simple way.
    pub fn irregular(&self, values: impl IntoIterator<Item = Value>) -> Strides {
        let mut all = Strides::default();
        for value in values {
            if let Some(strides) = self.strides.get(&value) {
                all = all.plus(Stride::Irregular, strides);
            }
        }
        all
    }

    /// The strides of an element's position in its row-major array.
    pub fn address(&self, access: &Access) -> Strides {
        self.address_in(self.facts.shapes.get(&access.array).map(|shape| &shape[..]), &access.indices)
    }

    pub fn address_in(&self, shape: Option<&[Expr]>, indices: &[Value]) -> Strides {
        let mut address = Strides::default();
        for (axis, &index) in indices.iter().enumerate() {
            let size = Stride::of_invariant(shape.and_then(|shape| shape[axis].as_integer()));
            address = self.of(index).plus(size, &address);
        }
        address
    }

    fn set(&mut self, value: Value, strides: Strides) {
        if !strides.terms.is_empty() {
            self.strides.insert(value, strides);
        }
    }

    /// `inputs` goes on with what [`collect_inputs`] found for this statement.
    fn statement(&mut self, stmt: &Stmt, inputs: &mut impl Iterator<Item = FxHashSet<Value>>) {
        let strides = match &stmt.op {
            Op::Prim(prim, args) => self.primitive(*prim, args),
            op if op.blocks().next().is_some() => self.irregular(inputs.next().expect("its inputs were collected")),
            _ => self.irregular(stmt.inputs()),
        };
        for (&index, range) in stmt.op.indices().iter().zip(stmt.op.ranges()) {
            self.set(index, Affine::atom(index).plus(Stride::ONE, &self.of(range.start)));
            self.extents.extend(self.facts.host.get(&range.end).cloned());
        }
        for &value in stmt.op.loop_state().iter().chain(&stmt.results) {
            if !(matches!(stmt.op, Op::Loop { .. }) && self.facts.is_uniform(value)) {
                self.set(value, strides.clone());
            }
        }
        for inner in stmt.op.blocks().flat_map(|block| &block.stmts) {
            self.statement(inner, inputs);
        }
    }

    fn primitive(&self, prim: Prim, args: &[Value]) -> Strides {
        let left = args[0];
        let right = args[args.len() - 1];
        let scaled = |value, factor| self.of(value).times(Stride::of_invariant(self.facts.constant(factor)));
        match prim {
            Prim::Select if let Some(usual) = self.away_from_edge(args) => self.of(usual),
            _ if self.spec.function.type_of(left).scalar != ScalarType::I64 => self.uneven(prim, args),
            Prim::Add => self.of(left).plus(Stride::ONE, &self.of(right)),
            Prim::Sub => self.of(left).minus(&self.of(right)),
            Prim::Neg => self.of(left).times(Stride::MINUS_ONE),
            Prim::Mul if !self.moves(right) => scaled(left, right),
            Prim::Mul if !self.moves(left) => scaled(right, left),
            // Away from the edges, a clamp does nothing, and neither does a wrap-around at a size.
            Prim::Min | Prim::Max if !self.moves(right) => self.of(left),
            Prim::Min | Prim::Max if !self.moves(left) => self.of(right),
            Prim::Rem | Prim::And
                if self.wraps_at_extent(prim, right) && self.is_near_edge(left, right, MAX_SUM_DEPTH) =>
            {
                self.of(left)
            }
            _ => self.uneven(prim, args),
        }
    }

    /// The side of a choice that is an index, if the other is its mirror or is fixed, as in `x == 0 ? w - 1 : x - 1`.
    fn away_from_edge(&self, args: &[Value]) -> Option<Value> {
        if self.spec.function.type_of(args[1]).scalar != ScalarType::I64 || !self.moves(args[0]) {
            return None;
        }
        let is_usual = |&(usual, at_edge): &(Value, Value)| {
            let strides = self.of(usual);
            let is_mirrored = self.of(at_edge) == strides.times(Stride::MINUS_ONE);
            (is_mirrored || !self.moves(at_edge)) && self.compares_with(args[0], &strides, MAX_SUM_DEPTH)
        };
        [(args[1], args[2]), (args[2], args[1])].into_iter().find(is_usual).map(|(usual, _)| usual)
    }

    /// Whether a condition moves only by comparing something that has these strides with something that has none.
    fn compares_with(&self, condition: Value, strides: &Strides, depth: u32) -> bool {
        match self.facts.definitions.get(&condition).map(|stmt| &stmt.op) {
            _ if !self.moves(condition) => true,
            Some(Op::Prim(Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le, args)) => {
                args.iter().all(|&arg| !self.moves(arg) || self.of(arg) == *strides)
            }
            Some(Op::Prim(Prim::And | Prim::Or, args)) if depth > 0 => {
                args.iter().all(|&arg| self.compares_with(arg, strides, depth - 1))
            }
            _ => false,
        }
    }

    /// The strides of a primitive that is not affine.
    fn uneven(&self, prim: Prim, args: &[Value]) -> Strides {
        let is_float = self.spec.function.type_of(args[0]).scalar.is_float();
        let mut strides = self.irregular(args.iter().copied());
        for (index, stride) in &mut strides.terms {
            let moving = |arg: &Value| Moving {
                stride: self.strides.get(arg).map_or(Stride::ZERO, |own| own.coefficient(*index)),
                constant: self.facts.host.get(arg).and_then(Expr::as_constant),
            };
            *stride = Stride::of_prim(prim, is_float, &args.iter().map(moving).collect::<SmallVec<[_; 3]>>());
        }
        strides
    }

    /// Whether a sum has only indices, constants and a size, so that it wraps around that size only near the edges.
    fn is_near_edge(&self, sum: Value, size: Value, depth: u32) -> bool {
        match self.facts.definitions.get(&sum).map(|stmt| &stmt.op) {
            _ if sum == size || self.facts.constant(sum).is_some() => true,
            None => self.moves(sum),
            Some(Op::Prim(prim, args)) if depth > 0 => {
                let is_scaled = *prim == Prim::Mul && self.facts.constant(args[1]).is_some();
                let is_sum = is_scaled || matches!(prim, Prim::Add | Prim::Sub | Prim::Neg | Prim::Rem);
                is_sum && args.iter().all(|&arg| self.is_near_edge(arg, size, depth - 1))
            }
            Some(_) => false,
        }
    }

    /// Whether a remainder's divisor, or a mask, wraps an index around at the end of one of the kernel's ranges.
    fn wraps_at_extent(&self, prim: Prim, operand: Value) -> bool {
        let period = match (prim, self.facts.host.get(&operand)) {
            (Prim::Rem, Some(divisor)) => divisor.clone(),
            (Prim::And, Some(mask)) => mask.plus(1u32),
            _ => return false,
        };
        self.extents.contains(&period)
    }
}

/// For each branch, loop and parallel operation in a statement, outer ones first: the values that it reads from around
/// it, apart from the host's scalars. A loop's state needs them before its body is walked.
///
/// Each set is made from those directly inside it, so that no statement is visited once for every level around it.
fn collect_inputs(stmt: &Stmt, facts: &Facts<'_>, sets: &mut Vec<FxHashSet<Value>>) {
    if stmt.op.blocks().next().is_none() {
        return;
    }
    let position = sets.len();
    sets.push(FxHashSet::default());
    let mut inputs = FxHashSet::default();
    stmt.op.for_each_operand(|value| _ = inputs.insert(value));
    for block in stmt.op.blocks() {
        inputs.extend(&block.results);
        for inner in &block.stmts {
            let inner_position = sets.len();
            collect_inputs(inner, facts, sets);
            match sets.get(inner_position) {
                Some(inner_inputs) => inputs.extend(inner_inputs),
                None => inner.op.for_each_operand(|value| _ = inputs.insert(value)),
            }
        }
        for defined in block.params.iter().chain(block.stmts.iter().flat_map(|inner| &inner.results)) {
            inputs.remove(defined);
        }
    }
    inputs.retain(|value| !facts.host.contains_key(value));
    sets[position] = inputs;
}
