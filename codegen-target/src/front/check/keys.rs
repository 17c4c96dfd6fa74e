//! The keys of a `hist` or `scatter` over several axes.
//!
//! The operation itself has one axis. Its key is the row-major number of the indices, or −1 if any is out of bounds.
//! Its base is reshaped before it and its result after it, which moves nothing in memory.

use super::Checker;
use super::expr::Operand;
use super::sizes::Extent;
use super::subscripts::Count;
use super::types::{Shape, Val};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Expr, Operation, Span};
use crate::ir::{Op, Prim, Value};

/// Where one element goes.
pub struct Key {
    pub flat: Value,
    /// How many indices the body gives.
    pub axes: usize,
}

impl Checker<'_, '_> {
    /// A `hist`'s number of bins along each axis.
    pub fn bin_counts(&mut self, bins: &Expr) -> Result<Val> {
        let written = self.operand(bins)?;
        Ok(Val { leaves: self.as_indices(&written, "the number of bins")?, ..written.0 })
    }

    /// An integer or a tuple of them, as `i64`s.
    fn as_indices(&mut self, written: &Operand, what: &str) -> Result<Vec<Value>> {
        let (value, span) = written;
        match value.members(value.leaves.len()).filter(|members| !members.is_empty()) {
            Some(members) => members.into_iter().map(|member| self.as_index(&(member, *span), what)).collect(),
            None => Ok(vec![self.as_index(written, what)?]),
        }
    }

    /// Checks the indices that a body gives. `operand` is the numbers of bins, or the base.
    pub fn key(&mut self, operation: &Operation, operand: &Val, written: &Operand, what: &str) -> Result<Key> {
        let (indices, span) = (self.as_indices(written, what)?, written.1);
        let axes = indices.len();
        if let Operation::Hist(..) = operation {
            if axes != operand.leaves.len() {
                fail!(span, "a bin takes an index for each axis, so {}, but is given {axes}", operand.leaves.len());
            }
        } else if axes > 1 {
            let rank = self.outer_ranks(&operand.shape, &operand.leaves, 0).into_iter().min().unwrap_or(0);
            if axes > rank {
                fail!(span, "the base has type `{}`, and cannot take {axes} indices", self.describe(operand));
            }
        }
        if let [flat] = indices[..] {
            return Ok(Key { flat, axes });
        }

        let (zero, dropped) = (self.index_constant(0), self.index_constant(-1));
        let (mut flat, mut is_kept) = (zero, self.constant(true));
        for (index, size) in indices.into_iter().zip(self.key_sizes(operation, operand, axes)) {
            let is_inside = self.is_inside(index, size.value);
            is_kept = self.prim(Prim::And, &[is_kept, is_inside]);
            // With bounds on each index, the products can be computed in 32 bits.
            let at_most = self.prim(Prim::Min, &[index, size.value]);
            let clamped = self.prim(Prim::Max, &[at_most, zero]);
            flat = self.multiply_add(flat, Extent::Scalar(size.value), clamped);
        }
        Ok(Key { flat: self.prim(Prim::Select, &[is_kept, flat, dropped]), axes })
    }

    /// The sizes of the axes that a key indexes.
    pub fn key_sizes(&mut self, operation: &Operation, operand: &Val, axes: usize) -> Vec<Count> {
        let size = |axis| match operation {
            Operation::Hist(..) => self.count_of(Extent::Scalar(operand.leaves[axis])),
            _ => self.count_of(Extent::Axis(operand.leaves[0], axis)),
        };
        (0..axes).map(size).collect()
    }

    /// The number of bins or the base, with the axes that have these sizes joined into one.
    pub fn join_axes(&mut self, operation: &Operation, operand: &Val, sizes: &[Count]) -> Result<Val> {
        let total = self.elements_in(sizes);
        let Operation::Scatter(base, _) = operation else {
            return Ok(Val { shape: Shape::Leaf, leaves: vec![total.value] });
        };
        self.expect_common_axes(operand, sizes.len(), base.span)?;
        Ok(self.replace_axes(operand, sizes.len(), &[total]))
    }

    /// Makes the members of a base agree in their first axes.
    pub fn expect_common_axes(&mut self, base: &Val, axes: usize, span: Span) -> Result<()> {
        for (member, &leaf) in base.leaves.iter().enumerate() {
            for axis in 0..axes {
                let size = if axes == 1 { "the length".into() } else { format!("axis {axis}") };
                let places = || [format!("{size} of the base's first member"), format!("that of member {member}")];
                self.agree([Extent::Axis(base.leaves[0], axis), Extent::Axis(leaf, axis)], span, places)?;
            }
        }
        Ok(())
    }

    /// An array with other sizes, of the same product, for its first `axes` axes.
    pub fn replace_axes(&mut self, array: &Val, axes: usize, sizes: &[Count]) -> Val {
        let leaves = array.leaves.iter().map(|&leaf| self.reshape_leaf(leaf, axes, sizes)).collect();
        Val { shape: array.shape.with_axes(sizes.len() as isize - axes as isize), leaves }
    }

    pub fn reshape_leaf(&mut self, array: Value, axes: usize, sizes: &[Count]) -> Value {
        let mut counts = sizes.to_vec();
        counts.extend((axes..self.rank(array)).map(|axis| self.count_of(Extent::Axis(array, axis))));
        let dims = counts.iter().map(|count| count.value).collect();
        let reshaped = self.emit(Op::Reshape { array, dims }, self.class(array), counts.len());
        self.function.name_after(reshaped, array);
        self.facts[reshaped.index()].forms = counts.into_iter().map(|count| count.form).collect();
        reshaped
    }
}
