//! Makes one range of several that walk through memory together, so that elementwise work has one axis.

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Constants, Writer, edit_body};
use super::simplify::Shape;
use crate::ir::{Access, Block, Function, Op, Parallel, Prim, Range, ScalarType, Sink, Stmt, Type, Value};

/// Also leaves each hist, scatter and sort with one range.
pub(super) fn collapse_ranges(function: &mut Function, shapes: &FxHashMap<Value, Shape>) -> bool {
    let constants = Constants::of(function);
    edit_body(function, |function, body| {
        let (shapes, on_host) = (shapes.clone(), body.params.iter().copied().collect());
        let mut collapser = Collapser { function, constants, shapes, on_host, changed: false };
        collapser.block(body, false);
        collapser.changed
    })
}

struct Collapser<'a> {
    function: &'a mut Function,
    constants: Constants,
    shapes: FxHashMap<Value, Shape>,
    /// The arrays that are not private.
    on_host: FxHashSet<Value>,
    changed: bool,
}

impl Collapser<'_> {
    fn block(&mut self, block: &mut Block, is_nested: bool) {
        if !is_nested {
            let defined = block.params.iter().chain(block.stmts.iter().flat_map(|stmt| &stmt.results));
            self.on_host.extend(defined.filter(|&&value| self.function.type_of(value).is_array()));
        }
        for mut stmt in std::mem::take(&mut block.stmts) {
            let Stmt { results, op, origin, .. } = &mut stmt;
            let mut after = Vec::new();
            if let Op::Parallel(parallel) = op
                && parallel.ranges.len() > 1
                && (!is_nested || matches!(parallel.sink, Sink::Reduce(_)))
            {
                let written = parallel.ranges.clone();
                for axis in (1..written.len()).rev() {
                    if let Some(is_exact) = self.walk_together(parallel, axis - 1, is_nested) {
                        let mut writer = Writer { function: self.function, stmts: &mut block.stmts, origin };
                        let count =
                            product(&mut writer, parallel.ranges[axis - 1].end, parallel.ranges[axis].end, is_exact);
                        let inner = (parallel.body.params.remove(axis), parallel.ranges.remove(axis).end);
                        let outer = (
                            parallel.body.params[axis - 1],
                            std::mem::replace(&mut parallel.ranges[axis - 1].end, count),
                        );
                        join_names(writer.function, outer.0, inner.0);
                        Flattener { writer, shapes: &mut self.shapes, on_host: &mut self.on_host, outer, inner, count }
                            .block(&mut parallel.body);
                    }
                }
                if matches!(parallel.sink, Sink::Hist { .. } | Sink::Scatter { .. } | Sink::Sort) {
                    divide_index(&mut Writer { function: self.function, stmts: &mut block.stmts, origin }, parallel);
                } else if parallel.sink == Sink::Map && parallel.ranges.len() < written.len() {
                    let mut writer = Writer { function: self.function, stmts: &mut after, origin };
                    results
                        .iter_mut()
                        .for_each(|result| restore_shape(&mut writer, result, &written, parallel.ranges.len()));
                }
                self.changed |= parallel.ranges.len() < written.len();
            }
            let is_inside = is_nested || op.as_parallel().is_some();
            op.blocks_mut().for_each(|inner| self.block(inner, is_inside));
            block.stmts.push(stmt);
            block.stmts.append(&mut after);
        }
    }

    /// Whether the ranges at `axis` and after it can be one. If so, tells whether they cover axes of an array exactly.
    fn walk_together(&self, parallel: &Parallel, axis: usize, is_nested: bool) -> Option<bool> {
        let (ranges, pair) = (&parallel.ranges[axis..][..2], &parallel.body.params[axis..][..2]);
        let mut fits = ranges.iter().all(|range| self.constants.integer(range.start) == Some(0));
        let (mut is_exact, is_index) = (false, |value: &Value| pair.contains(value));
        fits &= !parallel.body.results.iter().any(is_index);
        parallel.body.walk(&mut |stmt| match &stmt.op {
            Op::Load(Access { array, indices, checked, .. }) if let Some(at) = indices.iter().position(is_index) => {
                let size = |axis: usize| self.shapes.get(array).and_then(|shape| *shape.get(axis)?);
                fits &= indices[at..].starts_with(pair) && !indices[at + 2..].iter().any(is_index);
                fits &= *checked == 0 && self.on_host.contains(array) && size(at + 1) == Some(ranges[1].end);
                is_exact |= size(at) == Some(ranges[0].end);
            }
            op => {
                op.for_each_operand(|value| fits &= !is_index(&value));
                fits &= !op.blocks().flat_map(|block| &block.results).any(is_index);
            }
        });
        (fits && (is_exact || !is_nested)).then_some(is_exact)
    }
}

/// Names an index that has taken in another after both, as in `y_x`.
fn join_names(function: &mut Function, outer: Value, inner: Value) {
    if let (Some(first), Some(second)) = (function.names.get(&outer), function.names.get(&inner)) {
        function.names.insert(outer, format!("{first}_{second}").into());
    }
}

/// The product of two counts. Unless it is the size of part of an array, it may be too large, and then saturates.
fn product(writer: &mut Writer, a: Value, b: Value, is_size: bool) -> Value {
    let (zero, mut product) = (writer.constant(0i64), writer.prim(Prim::Mul, &[a, b]));
    if !is_size {
        let (high, most) = (writer.prim(Prim::MulHi, &[a, b]), writer.constant(i64::MAX));
        let tests = [writer.prim(Prim::Eq, &[high, zero]), writer.prim(Prim::Le, &[zero, product])];
        let fits = writer.prim(Prim::And, &tests);
        product = writer.prim(Prim::Select, &[fits, product, most]);
    }
    writer.prim(Prim::Span, &[zero, product])
}

/// Rewrites the loads at two indices as loads at the first.
struct Flattener<'a> {
    writer: Writer<'a>,
    shapes: &'a mut FxHashMap<Value, Shape>,
    on_host: &'a mut FxHashSet<Value>,
    /// Each index, with its count.
    outer: (Value, Value),
    inner: (Value, Value),
    count: Value,
}

impl Flattener<'_> {
    fn block(&mut self, block: &mut Block) {
        for stmt in &mut block.stmts {
            stmt.op.blocks_mut().for_each(|inner| self.block(inner));
            let Op::Load(Access { array, indices, .. }) = &mut stmt.op else { continue };
            let Some(at) = indices.iter().position(|&index| index == self.outer.0) else { continue };
            let mut dims: Vec<_> = (0..indices.len()).map(|axis| self.writer.dim(*array, axis)).collect();
            let mut shape = self.shapes[array].clone();
            let is_exact = shape.remove(at) == Some(self.outer.1);
            let size = if is_exact { self.count } else { product(&mut self.writer, dims[at], self.inner.1, true) };
            indices.remove(at + 1);
            dims.splice(at..at + 2, [size]);
            shape[at] = Some(size);
            let of = Type { rank: dims.len() as u8, ..self.writer.function.type_of(*array) };
            let reshaped = self.writer.op(of, Op::Reshape { array: *array, dims });
            let names = &mut self.writer.function.names;
            names.extend(names.get(array).cloned().map(|name| (reshaped, name)));
            self.shapes.insert(reshaped, shape);
            self.on_host.insert(reshaped);
            *array = reshaped;
        }
    }
}

/// Makes a map give a new array with `ranges` leading axes, and defines its `result` from that.
fn restore_shape(writer: &mut Writer, result: &mut Value, written: &[Range], ranges: usize) {
    let of = writer.function.type_of(*result);
    let rank = usize::from(of.rank) - written.len() + ranges;
    let array = writer.function.new_value(Type { rank: rank as u8, ..of });
    let names = &mut writer.function.names;
    names.extend(names.get(result).cloned().map(|name| (array, name)));
    let dims =
        written.iter().map(|range| range.end).chain((ranges..rank).map(|axis| writer.dim(array, axis))).collect();
    writer.define(vec![std::mem::replace(result, array)], Op::Reshape { array, dims });
}

/// Leaves one range, from whose index the body finds the others.
fn divide_index(writer: &mut Writer, Parallel { ranges, body, .. }: &mut Parallel) {
    while let ([.., outer, inner], [.., outer_index, inner_index]) = (&mut ranges[..], &mut body.params[..]) {
        outer.end = product(writer, outer.end, inner.end, false);
        let divisor = writer.fold(Prim::Max, 1i64, &[inner.end]);
        let index = writer.function.new_value(ScalarType::I64);
        let parts = [(Prim::Div, std::mem::replace(outer_index, index)), (Prim::Rem, *inner_index)];
        let define = |(prim, part)| Stmt::new(vec![part], Op::Prim(prim, vec![index, divisor]), writer.origin);
        body.stmts.splice(..0, parts.map(define));
        ranges.pop();
        body.params.pop();
    }
}
