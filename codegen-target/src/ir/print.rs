//! The text of the IR, as `emit` shows it.
//!
//! It is for reading and cannot be parsed. It keeps to the source language's spelling where it can:
//!
//! ```text
//! fn gather(n: i64, x: f32[_], at: i64[_]) {
//!     y: f32[_] = map i in 0..n {  // gather.kir:2:5
//!         %1: i64 = at[i]
//!         %2: f32 = x[%1?]  // gather.kir:2:21
//!         yield %2
//!     }
//!     yield y, n
//! }
//! ```
//!
//! A value has the name that the user gave it, with `#2` and so on where several have that name, or else a number.
//! Constants stand where they are used. `?` marks an index that is still checked, and `yield` gives a block's results.
//! Whatever can fail, repeats or runs in parallel has its place in the source beside it.

use std::fmt::{self, Write};

use cltailor_clinfo::Printable;
use rustc_hash::FxHashMap;

use super::{Access, Block, Combiner, Failure, Function, Op, Origin, Parallel, Prim, Range, Scalar, Sink, Stmt, Value};

const INDENT: &str = "    ";
/// Deeper blocks are indented no further, so that the text grows no faster than the program.
const MAX_INDENTATION: usize = 40;

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&[]))
    }
}

impl Function {
    /// Its text, in which calls have the names of these helpers.
    pub fn text(&self, helpers: &[Function]) -> String {
        let mut printer = Printer::new(self, helpers);
        let params = printer.declare(&self.body.params);
        printer.line(format_args!("fn {}({params}) {{", identifier(&self.name)));
        printer.body(&self.body.stmts, &self.body.results);
        printer.line("}");
        printer.finish()
    }
}

/// Writes statements of one function, and names their values as they appear.
pub(crate) struct Printer<'a> {
    function: &'a Function,
    helpers: &'a [Function],
    labels: FxHashMap<Value, String>,
    /// How many values have had each name. The unnamed ones count under the empty name.
    namesakes: FxHashMap<&'a str, usize>,
    depth: usize,
    text: String,
}

impl<'a> Printer<'a> {
    pub fn new(function: &'a Function, helpers: &'a [Function]) -> Self {
        Self {
            function,
            helpers,
            labels: FxHashMap::default(),
            namesakes: FxHashMap::default(),
            depth: 0,
            text: String::new(),
        }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn line(&mut self, line: impl fmt::Display) {
        let indentation = INDENT.repeat(self.depth.min(MAX_INDENTATION));
        writeln!(self.text, "{indentation}{line}").expect("a string takes any text");
    }

    /// Lets a constant stand wherever the value is used.
    pub fn define_constant(&mut self, value: Value, constant: Scalar) {
        self.labels.insert(value, constant.to_string());
    }

    /// What the text calls a value.
    pub fn label(&mut self, value: Value) -> String {
        if let Some(label) = self.labels.get(&value) {
            return label.clone();
        }
        let name = self.function.names.get(&value).map_or("", |name| name);
        let count = self.namesakes.entry(name).or_default();
        *count += 1;
        let label = match (name, *count) {
            ("", number) => format!("%{number}"),
            (name, 1) => identifier(name),
            (name, number) => format!("{}#{number}", identifier(name)),
        };
        self.labels.insert(value, label.clone());
        label
    }

    fn list(&mut self, values: &[Value]) -> String {
        let labels: Vec<String> = values.iter().map(|&value| self.label(value)).collect();
        labels.join(", ")
    }

    /// The values with their types.
    pub fn declare(&mut self, values: &[Value]) -> String {
        let mut declarations = Vec::new();
        for &value in values {
            declarations.push(format!("{}: {}", self.label(value), self.function.type_of(value)));
        }
        declarations.join(", ")
    }

    /// Writes the inside of a block, one level deeper.
    pub fn body<'s>(&mut self, stmts: impl IntoIterator<Item = &'s Stmt>, results: &[Value]) {
        self.depth += 1;
        for stmt in stmts {
            self.statement(stmt);
        }
        if !results.is_empty() {
            let results = self.list(results);
            self.line(format_args!("yield {results}"));
        }
        self.depth -= 1;
    }

    pub fn statement(&mut self, stmt: &Stmt) {
        if let Op::Const(constant) = stmt.op {
            return self.define_constant(stmt.results[0], constant);
        }
        let mut line = self.declare(&stmt.results);
        if !line.is_empty() {
            line += " = ";
        }
        line += &self.operation(&stmt.op);
        if self.shows_origin(&stmt.op) && stmt.origin != Origin::default() {
            line += &format!("  // {}", stmt.origin);
        }
        self.line(line);

        match &stmt.op {
            Op::If { then, otherwise, .. } => {
                self.body(&then.stmts, &then.results);
                if *otherwise != Block::default() {
                    self.line("} else {");
                    self.body(&otherwise.stmts, &otherwise.results);
                }
                self.line("}");
            }
            Op::Loop { body, .. } => {
                self.body(&body.stmts, &body.results);
                self.line("}");
            }
            Op::Parallel(parallel) => {
                self.body(&parallel.body.stmts, &parallel.body.results);
                self.close_parallel(&parallel.sink);
            }
            _ => {}
        }
    }

    fn shows_origin(&self, op: &Op) -> bool {
        match op {
            Op::Load(access) | Op::Update(access, _) => access.checked != 0,
            _ => matches!(op, Op::Check { .. } | Op::Loop { .. } | Op::Parallel(_)),
        }
    }

    /// The operation's first line, up to the brace if it has blocks.
    fn operation(&mut self, op: &Op) -> String {
        match op {
            Op::Const(constant) => constant.to_string(),
            Op::Prim(prim, args) => self.primitive(*prim, args),
            Op::Dim { array, axis } => format!("dim({}, {axis})", self.label(*array)),
            Op::Load(access) => self.access(access),
            Op::Update(access, value) => format!("update({} = {})", self.access(access), self.label(*value)),
            Op::Literal { shape, elements } if shape.len() == 1 => format!("[{}]", self.list(elements)),
            Op::Literal { shape, elements } => format!("reshape([{}], {shape:?})", self.list(elements)),
            Op::Reshape { array, dims } => format!("reshape({}, [{}])", self.label(*array), self.list(dims)),
            Op::Sample { array, coordinates, .. } => {
                format!("sample({}, {})", self.label(*array), self.list(coordinates))
            }
            Op::Check { ok, failure } => self.check(*ok, failure),
            Op::Call { helper, args } => match self.helpers.get(*helper) {
                Some(callee) => format!("{}({})", identifier(&callee.name), self.list(args)),
                None => format!("helper#{helper}({})", self.list(args)),
            },
            Op::Pays { form, operands } => {
                let name = if form.is_loop() { "loop_by_rows" } else { "column_totals" };
                format!("pays({name}, {})", self.list(operands))
            }
            Op::If { condition, .. } => format!("if {} {{", self.label(*condition)),
            Op::Loop { range, init, body } => self.loop_head(*range, init, body),
            Op::Exit { when, state } if state.is_empty() => format!("if {} break", self.label(*when)),
            Op::Exit { when, state } => format!("if {} break with {}", self.label(*when), self.list(state)),
            Op::Parallel(parallel) => self.parallel_head(parallel),
        }
    }

    fn primitive(&mut self, prim: Prim, args: &[Value]) -> String {
        match (prim.operator(), args) {
            (Some(operator), &[only]) => format!("{operator}{}", self.label(only)),
            (Some(operator), &[left, right]) => format!("{} {operator} {}", self.label(left), self.label(right)),
            _ => format!("{}({})", function_name(prim), self.list(args)),
        }
    }

    fn access(&mut self, access: &Access) -> String {
        let array = self.label(access.array);
        let mut indices = Vec::new();
        for (axis, &index) in access.indices.iter().enumerate() {
            indices.push(self.label(index) + if access.is_checked(axis) { "?" } else { "" });
        }
        format!("{array}[{}]", indices.join(", "))
    }

    fn check(&mut self, ok: Value, failure: &Failure) -> String {
        let ok = self.label(ok);
        match failure {
            Failure::Assertion(message) => format!("assert({ok}, {})", quoted(message)),
            Failure::Sizes { sizes, .. } => format!("check_sizes({ok}, {})", self.list(sizes)),
            Failure::Bounds { array, index, size, .. } => {
                format!("check_bounds({ok}, {}, {})", quoted(array), self.list(&[*index, *size]))
            }
        }
    }

    fn ranges(&mut self, indices: &[Value], ranges: &[Range]) -> String {
        let mut parts = Vec::new();
        for (&index, range) in indices.iter().zip(ranges) {
            parts.push(format!(" {} in {}..{}", self.label(index), self.label(range.start), self.label(range.end)));
        }
        parts.join(",")
    }

    fn loop_head(&mut self, range: Option<Range>, init: &[Value], body: &Block) -> String {
        let mut head = match range {
            Some(range) => format!("for{}", self.ranges(&body.params, &[range])),
            None => "loop".into(),
        };
        let state = body.params.iter().skip(usize::from(range.is_some()));
        for (position, (&param, &first)) in state.zip(init).enumerate() {
            let separator = if position == 0 { " with" } else { "," };
            head += &format!("{separator} {} = {}", self.label(param), self.label(first));
        }
        head + " {"
    }

    fn parallel_head(&mut self, parallel: &Parallel) -> String {
        let mut head = self.sink(&parallel.sink) + &self.ranges(&parallel.body.params, &parallel.ranges);
        if parallel.scans_lines() {
            head += &format!(" along {}", self.label(parallel.body.params[parallel.along]));
        }
        head + " {"
    }

    /// The keyword of a parallel operation, with its operands.
    pub fn sink(&mut self, sink: &Sink) -> String {
        let mut operands = Vec::new();
        match sink {
            Sink::Pack { stride, offsets } => return format!("pack({stride} bytes, at {offsets:?})"),
            Sink::Hist { bins, .. } => operands.push(self.label(*bins)),
            Sink::Scatter { bases, .. } if sink.is_region() => {
                return format!("scatter(region of {})", self.list(bases));
            }
            Sink::Scatter { bases, .. } => operands.push(self.list(bases)),
            _ => {}
        }
        if let Some(prims) = sink.combiner().and_then(Combiner::primitives) {
            operands.extend(prims.into_iter().map(|prim| prim.operator().map_or(function_name(prim), String::from)));
        }
        if operands.is_empty() { sink.name().into() } else { format!("{}({})", sink.name(), operands.join(", ")) }
    }

    /// Ends the body of a parallel operation, and writes its operator unless the head has named it.
    pub fn close_parallel(&mut self, sink: &Sink) {
        let Some(combiner) = sink.combiner() else { return self.line("}") };
        let neutral = self.list(&combiner.neutral);
        if combiner.primitives().is_some() {
            return self.line(format_args!("}} from {neutral}"));
        }
        let order = if combiner.commutative { "in any order" } else { "in order" };
        let params = self.declare(&combiner.block.params);
        self.line(format_args!("}} from {neutral}, {order}, by ({params}) {{"));
        self.body(&combiner.block.stmts, &combiner.block.results);
        self.line("}");
    }
}

/// What the text calls an operation that it writes as a call.
pub(crate) fn function_name(prim: Prim) -> String {
    match prim {
        Prim::Convert(to) => to.to_string(),
        Prim::Reinterpret(to) => format!("reinterpret_{to}"),
        _ => format!("{prim:?}").to_lowercase(),
    }
}

/// A name as it is if it could not be taken for anything else, and otherwise in quotes.
pub(crate) fn identifier(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_alphanumeric() || matches!(character, '_' | '.'));
    if is_plain { name.into() } else { quoted(name) }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", Printable(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}
