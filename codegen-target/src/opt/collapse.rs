//! Loop collapsing: makes one range of neighbouring ones that walk through memory together.
//!
//! ```text
//! map y in 0..h, x in 0..w { a[y, x] * 2.0 }    becomes    map i in 0..h * w { a_flat[i] * 2.0 }, reshaped to [h, w]
//! ```
//!
//! Elementwise work then has one long axis, however short its rows are. Two ranges collapse if their indices are used
//! only side by side, in unchecked loads of the host's arrays whose rows are as long as the inner range.
//!
//! A hist, scatter or sort is always left with one range, from whose index the body divides out the others. Only a
//! scatter to a region keeps its ranges, since its indices must stay affine.

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Constants, Writer, edit_body};
use super::simplify::Shape;
use crate::ir::{Access, Block, Function, Op, Parallel, Prim, Range, ScalarType, Sink, Stmt, Type, Value};

pub(super) fn collapse_ranges(function: &mut Function, shapes: FxHashMap<Value, Shape>) -> bool {
    let constants = Constants::of(function);
    edit_body(function, |function, body| {
        let arrays = HostArrays { shapes, members: FxHashSet::default() };
        let mut collapser = Collapser { constants, arrays, changed: false };
        collapser.block(function, body, false);
        collapser.changed
    })
}

struct HostArrays {
    members: FxHashSet<Value>,
    shapes: FxHashMap<Value, Shape>,
}

impl HostArrays {
    fn size(&self, array: Value, axis: usize) -> Option<Value> {
        *self.shapes.get(&array)?.get(axis)?
    }
}

/// What is known of the product of two counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Product {
    /// It is the size of a part of an array.
    Bounded,
    MayOverflow,
}

struct Collapser {
    constants: Constants,
    arrays: HostArrays,
    changed: bool,
}

impl Collapser {
    fn block(&mut self, function: &mut Function, block: &mut Block, is_nested: bool) {
        if !is_nested {
            let defined = block.params.iter().chain(block.stmts.iter().flat_map(|stmt| &stmt.results));
            self.arrays.members.extend(defined.filter(|&&value| function.type_of(value).is_array()));
        }
        for mut stmt in std::mem::take(&mut block.stmts) {
            let mut after = Vec::new();
            if let Op::Parallel(parallel) = &mut stmt.op
                && parallel.ranges.len() > 1
                && (!is_nested || matches!(parallel.sink, Sink::Reduce(_)))
            {
                let written = parallel.ranges.clone();
                self.collapse(&mut Writer::new(function, &mut block.stmts, &stmt.origin), parallel, is_nested);
                let has_fewer = parallel.ranges.len() < written.len();
                if has_fewer && matches!(parallel.sink, Sink::Map | Sink::Scan(_)) {
                    let mut writer = Writer::new(function, &mut after, &stmt.origin);
                    for result in &mut stmt.results {
                        restore_shape(&mut writer, result, &written, parallel.ranges.len());
                    }
                }
                self.changed |= has_fewer;
            }
            let inside_is_nested = is_nested || stmt.op.as_parallel().is_some();
            for inner in stmt.op.blocks_mut() {
                self.block(function, inner, inside_is_nested);
            }
            block.stmts.push(stmt);
            block.stmts.append(&mut after);
        }
    }

    /// `writer` writes before the operation.
    fn collapse(&mut self, writer: &mut Writer, parallel: &mut Parallel, is_nested: bool) {
        for axis in (0..parallel.ranges.len() - 1).rev() {
            if parallel.scans_lines() && (axis..=axis + 1).contains(&parallel.along) {
                continue;
            }
            let Some(kind) = self.walk_together(parallel, axis) else { continue };
            // The test for overflow would cost each element more than collapsing saves.
            if is_nested && kind == Product::MayOverflow {
                continue;
            }
            let outer_count = parallel.ranges[axis].end;
            let inner_count = parallel.ranges.remove(axis + 1).end;
            let count = product(writer, outer_count, inner_count, kind);
            parallel.ranges[axis].end = count;
            parallel.along -= usize::from(axis < parallel.along);
            let inner_index = parallel.body.params.remove(axis + 1);
            join_names(writer.function, parallel.body.params[axis], inner_index);
            let pair = Collapsed { index: parallel.body.params[axis], outer_count, inner_count, count };
            self.flatten_loads(writer, &mut parallel.body, &pair);
        }
        if matches!(parallel.sink, Sink::Hist { .. } | Sink::Scatter { .. } | Sink::Sort) && !parallel.sink.is_region()
        {
            divide_index(writer, parallel);
        }
    }

    /// Whether the ranges at `axis` and after it can be one, and if so what is known of its count.
    fn walk_together(&self, parallel: &Parallel, axis: usize) -> Option<Product> {
        let ranges = &parallel.ranges[axis..][..2];
        let pair = &parallel.body.params[axis..][..2];
        let is_of_pair = |value: &Value| pair.contains(value);
        let mut can_collapse = ranges.iter().all(|range| self.constants.integer(range.start) == Some(0))
            && !parallel.body.results.iter().any(is_of_pair);
        let mut kind = Product::MayOverflow;
        parallel.body.walk(&mut |stmt| match &stmt.op {
            Op::Load(access) if let Some(first) = access.indices.iter().position(is_of_pair) => {
                can_collapse &= access.indices[first..].starts_with(pair)
                    && !access.indices[first + 2..].iter().any(is_of_pair)
                    && access.checked == 0
                    && self.arrays.members.contains(&access.array)
                    && self.arrays.size(access.array, first + 1) == Some(ranges[1].end);
                if self.arrays.size(access.array, first) == Some(ranges[0].end) {
                    kind = Product::Bounded;
                }
            }
            op => {
                op.for_each_operand(|value| can_collapse &= !is_of_pair(&value));
                can_collapse &= !op.blocks().flat_map(|block| &block.results).any(is_of_pair);
            }
        });
        can_collapse.then_some(kind)
    }

    /// Rewrites the loads at the two indices as loads, at the one that is left, of arrays with one axis fewer.
    fn flatten_loads(&mut self, writer: &mut Writer, block: &mut Block, pair: &Collapsed) {
        for stmt in &mut block.stmts {
            for inner in stmt.op.blocks_mut() {
                self.flatten_loads(writer, inner, pair);
            }
            let Op::Load(Access { array, indices, .. }) = &mut stmt.op else { continue };
            let Some(axis) = indices.iter().position(|&index| index == pair.index) else { continue };
            let mut dims: Vec<_> = (0..indices.len()).map(|axis| writer.dim(*array, axis)).collect();
            let mut shape = self.arrays.shapes[array].clone();
            let size = if shape.remove(axis) == Some(pair.outer_count) {
                pair.count
            } else {
                product(writer, dims[axis], pair.inner_count, Product::Bounded)
            };
            indices.remove(axis + 1);
            dims.splice(axis..axis + 2, [size]);
            shape[axis] = Some(size);
            let of = Type { rank: dims.len() as u8, ..writer.function.type_of(*array) };
            let reshaped = writer.op(of, Op::Reshape { array: *array, dims });
            writer.function.name_after(reshaped, *array);
            self.arrays.shapes.insert(reshaped, shape);
            self.arrays.members.insert(reshaped);
            *array = reshaped;
        }
    }
}

/// Two ranges that have become one.
struct Collapsed {
    index: Value,
    outer_count: Value,
    inner_count: Value,
    count: Value,
}

/// Names an index that has taken in another after both, as in `y_x`.
fn join_names(function: &mut Function, outer: Value, inner: Value) {
    if let (Some(first), Some(second)) = (function.names.get(&outer), function.names.get(&inner)) {
        function.names.insert(outer, format!("{first}_{second}").into());
    }
}

/// The product of two counts, which saturates if it may overflow.
pub(super) fn product(writer: &mut Writer, a: Value, b: Value, kind: Product) -> Value {
    let zero = writer.constant(0i64);
    let mut product = writer.prim(Prim::Mul, &[a, b]);
    if kind == Product::MayOverflow {
        let high = writer.prim(Prim::MulHi, &[a, b]);
        let most = writer.constant(i64::MAX);
        let tests = [writer.prim(Prim::Eq, &[high, zero]), writer.prim(Prim::Le, &[zero, product])];
        let fits = writer.prim(Prim::And, &tests);
        product = writer.prim(Prim::Select, &[fits, product, most]);
    }
    writer.prim(Prim::Span, &[zero, product])
}

/// Makes a map or scan give a new array with `ranges` leading axes, and defines its `result` from that.
pub(super) fn restore_shape(writer: &mut Writer, result: &mut Value, written: &[Range], ranges: usize) {
    let of = writer.function.type_of(*result);
    let rank = usize::from(of.rank) - written.len() + ranges;
    let array = writer.function.new_namesake(*result, Type { rank: rank as u8, ..of });
    let mut dims: Vec<Value> = written.iter().map(|range| range.end).collect();
    dims.extend((ranges..rank).map(|axis| writer.dim(array, axis)));
    writer.define(vec![*result], Op::Reshape { array, dims });
    *result = array;
}

/// Leaves one range, from whose index the body finds the others.
fn divide_index(writer: &mut Writer, Parallel { ranges, body, .. }: &mut Parallel) {
    while let ([.., outer, inner], [.., outer_index, inner_index]) = (&mut ranges[..], &mut body.params[..]) {
        outer.end = product(writer, outer.end, inner.end, Product::MayOverflow);
        let divisor = writer.fold(Prim::Max, 1i64, &[inner.end]);
        let index = writer.function.new_value(ScalarType::I64);
        let define = |part, prim| Stmt::new(vec![part], Op::Prim(prim, vec![index, divisor]), writer.origin);
        body.stmts.splice(..0, [define(*outer_index, Prim::Div), define(*inner_index, Prim::Rem)]);
        *outer_index = index;
        ranges.pop();
        body.params.pop();
    }
}
