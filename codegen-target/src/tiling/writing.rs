//! Writes the IR of the two forms of a chain, and of the condition between them.

use rustc_hash::FxHashMap;

use crate::Prim;
use crate::analysis::{HostScalars, HostSizes};
use crate::host_ir::{Expr, ScalarId};
use crate::ir::{Access, Block, Function, Label, Op, Parallel, Range, Renaming, ScalarType, Sink, Stmt, Value};
use crate::opt::{Shape, Writer, refresh};

/// Spells sizes before there is a host program: a variable has the number of the value that it stands for.
pub(super) struct Sizes<'a> {
    pub host: &'a HostScalars,
    pub shapes: &'a FxHashMap<Value, Shape>,
}

impl HostSizes for Sizes<'_> {
    fn scalar(&mut self, value: Value) -> Expr {
        self.host.constant(value).map_or(Expr::Scalar(ScalarId(value.0)), Expr::from)
    }

    fn size(&mut self, array: Value, axis: usize) -> Option<Expr> {
        let size = (*self.shapes.get(&array)?.get(axis)?)?;
        Some(self.scalar(size))
    }
}

/// Computes an expression in the variables of [`Sizes`]. Its sums and products wrap, which only arrays far too large
/// for any memory would notice.
pub(super) fn write_expr(writer: &mut Writer<'_>, expr: &Expr) -> Value {
    let mut write_all = |parts: &[Expr]| parts.iter().map(|part| write_expr(writer, part)).collect::<Vec<_>>();
    match expr {
        Expr::Const(constant) => writer.constant(*constant),
        Expr::Scalar(id) => Value(id.0),
        Expr::Sum(terms) => {
            let terms = write_all(terms);
            writer.fold(Prim::Add, 0i64, &terms)
        }
        Expr::Product(factors) => {
            let factors = write_all(factors);
            writer.fold(Prim::Mul, 1i64, &factors)
        }
        Expr::Prim(prim, operands) => {
            let operands = write_all(operands);
            writer.prim(*prim, &operands)
        }
        Expr::Offset(_) => unreachable!("no size depends on where an array lies"),
    }
}

/// Copies of statements, whose new values have the names of the old and join `renaming`.
pub(super) fn copy(function: &mut Function, stmts: &[Stmt], renaming: &mut Renaming) -> Vec<Stmt> {
    let copies = stmts.iter().map(|stmt| refresh(stmt.clone(), function, renaming)).collect();
    for (&old, &new) in renaming.iter() {
        function.name_after(new, old);
    }
    copies
}

/// A block that runs copies of a chain's maps, and gives these arrays of theirs.
pub(super) fn write_unfused(function: &mut Function, members: &[Stmt], results: &[Value]) -> Block {
    let mut renaming = Renaming::default();
    let stmts = copy(function, members, &mut renaming);
    Block { params: Vec::new(), stmts, results: results.iter().map(|result| renaming[result]).collect() }
}

/// The same with the maps as the stages of one pipeline. Its last stage gives all the results.
pub(super) fn write_pipeline(function: &mut Function, members: &[Stmt], results: &[Value], label: Label) -> Block {
    let mut body = write_unfused(function, members, results);
    let last = body.stmts.last_mut().expect("a chain has members");
    let origin = last.origin.clone();
    let Op::Parallel(map) = &mut last.op else { unreachable!("a chain has only maps") };
    for result in body.results.iter_mut().skip(last.results.len()) {
        let of = function.type_of(*result);
        let access = Access { array: *result, indices: map.body.params.clone(), checked: 0, name: "window".into() };
        map.body.results.push(Writer::new(function, &mut map.body.stmts, &origin).op(of.scalar, Op::Load(access)));
        *result = function.new_value(of);
        last.results.push(*result);
    }

    let mut pipeline = Parallel::new(Vec::new(), body, Sink::Map);
    pipeline.fused = members.iter().map(|member| member.label.clone()).collect();
    let arrays = Vec::from_iter(results.iter().map(|&result| function.new_value_like(result)));
    let stmt = Stmt { label, ..Stmt::new(arrays.clone(), Op::Parallel(Box::new(pipeline)), &origin) };
    Block { params: Vec::new(), stmts: vec![stmt], results: arrays }
}

/// Appends an operation over some sizes, with results like `models`. `write_body` is given its indices.
pub(super) fn write_parallel(
    writer: &mut Writer<'_>,
    models: &[Value],
    sizes: &[Value],
    (sink, label): (Sink, Label),
    write_body: impl FnOnce(&mut Writer<'_>, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let start = writer.constant(0i64);
    let params: Vec<Value> = sizes.iter().map(|_| writer.function.new_value(ScalarType::I64)).collect();
    let body = writer.block(|writer| write_body(writer, &params));
    let ranges = sizes.iter().map(|&end| Range { start, end }).collect();
    let results: Vec<Value> = models.iter().map(|&model| writer.function.new_value_like(model)).collect();
    writer.operation(label, results.clone(), Parallel::new(ranges, Block { params, ..body }, sink));
    results
}
