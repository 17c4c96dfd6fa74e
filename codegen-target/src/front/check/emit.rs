//! Makes values, statements and blocks, and records what is known of each value.

use std::sync::Arc;

use super::Checker;
use super::infer::Class;
use super::sizes::{Linear, Variation};
use crate::front::diagnostic::{Result, fail};
use crate::front::limits;
use crate::front::syntax::Span;
use crate::ir::{Access, Block, Label, Op, Parallel, Places, Prim, Range, Scalar, ScalarType, Sink, Stmt, Type, Value};

pub struct Facts {
    pub class: Class,
    pub variation: Variation,
    /// An array's size on each axis (zero where the form is negative), or an integer's own value if it is known.
    pub forms: Vec<Linear>,
    /// Whether it is an `i64` that cannot be negative.
    pub is_size: bool,
}

/// The statements of the block around an open one.
#[must_use]
pub struct Outer(Vec<Stmt>);

pub fn limit_depth(depth: usize, span: Span) -> Result<()> {
    if depth > limits::NESTING {
        fail!(span, "this nests more than {} levels deep, which is the limit", limits::NESTING);
    }
    Ok(())
}

pub fn limit_values(count: usize, span: Span) -> Result<()> {
    if count > limits::VALUES {
        fail!(span, "here the program passes the limit of {} scalar and array values", limits::VALUES);
    }
    Ok(())
}

impl Checker<'_, '_> {
    pub fn check_limits(&self, span: Span) -> Result<()> {
        limit_values(self.items.values + self.facts.len(), span)?;
        limit_depth(self.depth, span)
    }

    /// The next value to be made. All that exist now are less.
    pub fn mark(&self) -> Value {
        Value(self.facts.len() as u32)
    }

    pub fn fresh(&mut self, class: impl Into<Class>, rank: usize) -> Value {
        let value = self.function.new_value(Type { scalar: ScalarType::Bool, rank: rank as u8 });
        let forms = (0..rank).map(|axis| Linear::atom((value, axis))).collect();
        self.facts.push(Facts { class: class.into(), variation: Variation::NONE, forms, is_size: false });
        value
    }

    /// A value of the same type, which carries `model`'s name.
    pub fn fresh_like(&mut self, model: Value) -> Value {
        let value = self.fresh(self.class(model), self.rank(model));
        if let Some(name) = self.function.names.get(&model).cloned() {
            self.function.names.insert(value, name);
        }
        value
    }

    /// A scalar parameter of a block that differs between elements.
    pub fn varying(&mut self, class: impl Into<Class>) -> Value {
        let value = self.fresh(class, 0);
        self.facts[value.index()].variation = Variation::ELEMENT;
        value
    }

    pub fn rank(&self, value: Value) -> usize {
        self.function.type_of(value).rank.into()
    }

    pub fn push(&mut self, op: Op, results: Vec<Value>) {
        self.stmts.push(Stmt { results, op, origin: self.origin.clone(), label: self.labels.current.clone() });
    }

    /// Adds an operation that has no blocks and one result.
    pub fn emit(&mut self, op: Op, class: impl Into<Class>, rank: usize) -> Value {
        let value = self.fresh(class, rank);
        let mut variation = Variation::NONE;
        op.for_each_operand(|operand| variation |= self.variation(operand));
        self.facts[value.index()].variation = variation;
        self.push(op, vec![value]);
        value
    }

    /// Adds an operation whose blocks were made since `first`. Its results vary as what it uses from outside does.
    pub fn emit_compound(&mut self, first: Value, op: Op, results: Vec<Value>) {
        let stmt = Stmt { results, op, origin: self.origin.clone(), label: self.labels.current.clone() };
        if self.bodies > 0 {
            let mut variation = Variation::NONE;
            stmt.for_each_use(&mut |used| {
                variation |= if used < first { self.variation(used) } else { Variation::NONE }
            });
            stmt.results.iter().for_each(|result| self.facts[result.index()].variation = variation);
        }
        self.stmts.push(stmt);
    }

    /// Gives the statement that was added last a label of its own.
    pub fn label_last(&mut self, label: Label) {
        self.stmts.last_mut().expect("a statement was just added").label = label;
    }

    pub fn open(&mut self) -> Outer {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        Outer(std::mem::take(&mut self.stmts))
    }

    pub fn close(&mut self, outer: Outer, params: Vec<Value>, results: Vec<Value>) -> Block {
        self.depth -= 1;
        Block { params, stmts: std::mem::replace(&mut self.stmts, outer.0), results }
    }

    /// A parallel operation of the checker's own, whose ranges run from zero to `counts`.
    pub fn over(
        &mut self,
        counts: &[Value],
        sink: Sink,
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let start = self.index_constant(0);
        let ranges = counts.iter().map(|&end| Range { start, end }).collect();
        let first = self.mark();
        let outer = self.open();
        let indices: Vec<Value> = counts.iter().map(|_| self.varying(ScalarType::I64)).collect();
        let values = body(self, &indices);
        let results = match sink {
            Sink::Map | Sink::Scan(_) => self.arrays_of(&values, counts.len()),
            Sink::Pack { .. } => vec![self.fresh(ScalarType::U8, 1)],
            Sink::Reduce(_) => self.arrays_of(&values, 0),
            Sink::Scatter { places: Places::Region { rank }, .. } => self.arrays_of(&values[1 + rank..], rank),
            Sink::Filter | Sink::Hist { .. } | Sink::Scatter { .. } | Sink::Sort => self.arrays_of(&values[1..], 1),
        };
        let body = self.close(outer, indices, values);
        self.emit_compound(first, Op::Parallel(Box::new(Parallel::new(ranges, body, sink))), results.clone());
        results
    }

    /// A new value for each of `elements`, with `axes` more axes.
    pub fn arrays_of(&mut self, elements: &[Value], axes: usize) -> Vec<Value> {
        elements.iter().map(|&element| self.fresh(self.class(element), axes + self.rank(element))).collect()
    }

    /// A branch of the checker's own, whose sides give scalars.
    pub fn choose(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Vec<Value>,
        otherwise: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let first = self.mark();
        let then = self.side(then);
        let otherwise = self.side(otherwise);
        let results = self.arrays_of(&otherwise.results, 0);
        self.emit_compound(first, Op::If { condition, then, otherwise }, results.clone());
        results
    }

    fn side(&mut self, emit: impl FnOnce(&mut Self) -> Vec<Value>) -> Block {
        let outer = self.open();
        let results = emit(self);
        self.close(outer, Vec::new(), results)
    }

    /// Gives what `emit` adds the position of `span`, unless an annotation says better.
    pub fn located<T>(&mut self, span: Span, emit: impl FnOnce(&mut Self) -> T) -> T {
        let origin = self.annotation.clone().unwrap_or_else(|| span.origin(self.items.file_name));
        let outer = std::mem::replace(&mut self.origin, origin);
        let emitted = emit(self);
        self.origin = outer;
        emitted
    }

    pub fn constant(&mut self, scalar: impl Into<Scalar>) -> Value {
        let scalar = scalar.into();
        self.emit(Op::Const(scalar), scalar.scalar_type(), 0)
    }

    pub fn index_constant(&mut self, integer: i64) -> Value {
        let value = self.constant(integer);
        self.facts[value.index()].forms.push(integer.into());
        value
    }

    pub fn prim(&mut self, prim: Prim, args: &[Value]) -> Value {
        let class = match prim {
            Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le | Prim::IsNan => ScalarType::Bool.into(),
            Prim::Convert(to) | Prim::Reinterpret(to) => to.into(),
            Prim::Select => self.class(args[1]),
            _ => self.class(args[0]),
        };
        let value = self.emit(Op::Prim(prim, args.into()), class, 0);
        if self.kind(value).or_default() == ScalarType::I64 {
            let form = self.linear_result(prim, args);
            self.facts[value.index()].forms.extend(form);
        }
        self.note_operands(value, prim, args);
        value
    }

    pub fn load(&mut self, access: Access) -> Value {
        let class = self.class(access.array);
        self.emit(Op::Load(access), class, 0)
    }

    /// What failures call an array that the checker itself reads.
    pub fn name_of(&self, array: Value) -> Arc<str> {
        self.function.names.get(&array).cloned().unwrap_or_else(|| "array".into())
    }
}

/// An access with every index checked.
pub fn access(array: Value, indices: Vec<Value>, name: &Arc<str>) -> Access {
    Access { array, checked: ((1_u64 << indices.len()) - 1) as u32, indices, name: Arc::clone(name) }
}
