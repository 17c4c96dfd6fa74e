//! Loads at one position what is loaded at its quotient and remainder.
//!
//! ```text
//! a[k / w, k % w]    becomes    a_flat[k]    where `w` is the size of the second axis
//! ```
//!
//! A reshaped view leaves such loads. This runs after fusion, since an array that is seen under another shape must be
//! in memory.

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Constants, Writer, edit_body};
use super::simplify::Shape;
use crate::ir::{Access, Block, Function, Op, Prim, Type, Value};

pub(super) fn flatten_loads(function: &mut Function, shapes: &FxHashMap<Value, Shape>) -> bool {
    let constants = Constants::of(function);
    edit_body(function, |function, body| {
        let mut flattener = Flattener {
            shapes,
            constants,
            operations: FxHashMap::default(),
            host_values: FxHashSet::default(),
            changed: false,
        };
        flattener.block(function, body, false);
        flattener.changed
    })
}

struct Flattener<'a> {
    shapes: &'a FxHashMap<Value, Shape>,
    constants: Constants,
    /// How each quotient, remainder and maximum so far was made.
    operations: FxHashMap<Value, (Prim, [Value; 2])>,
    host_values: FxHashSet<Value>,
    changed: bool,
}

impl Flattener<'_> {
    fn block(&mut self, function: &mut Function, block: &mut Block, is_nested: bool) {
        if !is_nested {
            self.host_values.extend(block.params.iter().chain(block.stmts.iter().flat_map(|stmt| &stmt.results)));
        }
        for mut stmt in std::mem::take(&mut block.stmts) {
            match &mut stmt.op {
                Op::Prim(prim @ (Prim::Div | Prim::Rem | Prim::Shr | Prim::And | Prim::Max), args) => {
                    self.operations.insert(stmt.results[0], (*prim, [args[0], args[1]]));
                }
                Op::Load(access) if is_nested && access.checked == 0 && self.host_values.contains(&access.array) => {
                    self.flatten(&mut Writer::new(function, &mut block.stmts, &stmt.origin), access);
                }
                // The simplifier will lift the new `Reshape` to the host, which it would not do out of an operator.
                Op::Parallel(parallel) => self.block(function, &mut parallel.body, true),
                op => op.blocks_mut().for_each(|inner| self.block(function, inner, is_nested)),
            }
            block.stmts.push(stmt);
        }
    }

    fn flatten(&mut self, writer: &mut Writer, access: &mut Access) {
        let known = self.shapes.get(&access.array).and_then(|shape| shape.iter().copied().collect::<Option<Vec<_>>>());
        let Some(mut dims) = known.filter(|dims| dims.iter().all(|size| self.host_values.contains(size))) else {
            return;
        };
        let rank = dims.len();
        let mut axis = 1;
        while axis < dims.len() {
            let Some(position) = self.dividend(access.indices[axis - 1], access.indices[axis], dims[axis]) else {
                axis += 1;
                continue;
            };
            let (zero, product) = (writer.constant(0i64), writer.prim(Prim::Mul, &dims[axis - 1..=axis]));
            dims.splice(axis - 1..=axis, [writer.prim(Prim::Span, &[zero, product])]);
            access.indices.splice(axis - 1..=axis, [position]);
        }
        if dims.len() < rank {
            let of = Type { rank: dims.len() as u8, ..writer.function.type_of(access.array) };
            let flat = writer.op(of, Op::Reshape { array: access.array, dims });
            writer.function.name_after(flat, access.array);
            access.array = flat;
            self.changed = true;
        }
    }

    /// The `k` of which two indices are `k / size` and `k % size`.
    fn dividend(&self, quotient: Value, remainder: Value, size: Value) -> Option<Value> {
        let &(divides, [dividend, divisor]) = self.operations.get(&quotient)?;
        let &(leaves, [same, modulus]) = self.operations.get(&remainder)?;
        let number = |value| self.constants.integer(value);
        let is_by_size = match (divides, leaves) {
            // An axis that is loaded from is not empty, so `max(size, 1)` is its size.
            (Prim::Div, Prim::Rem) if divisor == modulus => match self.operations.get(&divisor) {
                Some(&(Prim::Max, [inner, least])) if inner == size && number(least) == Some(1) => true,
                _ => divisor == size,
            },
            (Prim::Shr, Prim::And) => {
                let power = 1 << (number(divisor)? & 63);
                number(size) == Some(power) && number(modulus) == Some(power - 1)
            }
            _ => false,
        };
        (is_by_size && dividend == same).then_some(dividend)
    }
}
