//! A compact text of the IR, for tests.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use super::{Access, Block, Failure, Function, Op, Range, Sink, Stmt, Value};

/// Values are numbered as they appear, constants stand where they are used, and `?` marks a checked index.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer =
            Printer { function: self, names: FxHashMap::default(), count: 0, text: self.name.to_string() };
        printer.block(&self.body, 0)?;
        writeln!(f, "{}", printer.text)
    }
}

struct Printer<'a> {
    function: &'a Function,
    names: FxHashMap<Value, String>,
    count: usize,
    text: String,
}

impl Printer<'_> {
    fn define(&mut self, values: &[Value]) -> String {
        for value in values {
            self.names.insert(
                *value,
                format!(
                    "{}{}",
                    self.function.names.get(value).map_or("%".into(), |name| format!("{name}.")),
                    self.count
                ),
            );
            self.count += 1;
        }
        self.list(values)
    }

    fn name(&self, value: Value) -> &str {
        self.names.get(&value).map_or("UNDEFINED", String::as_str)
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn ranges(&self, ranges: &[Range]) -> String {
        ranges.iter().map(|range| format!(" {}..{}", self.name(range.start), self.name(range.end))).collect()
    }

    fn access(&self, access: &Access) -> String {
        let index = |(axis, &index)| {
            format!("{}{}", self.name(index), if access.checked >> axis & 1 == 1u32 { "?" } else { "" })
        };
        format!(
            "{}[{}]",
            self.name(access.array),
            access.indices.iter().enumerate().map(index).collect::<Vec<_>>().join(", ")
        )
    }

    fn block(&mut self, block: &Block, depth: usize) -> fmt::Result {
        let params = self.define(&block.params);
        writeln!(self.text, "{} {{", if params.is_empty() { params } else { format!(" |{params}|") })?;
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt, depth + 1))?;
        let (indent, results) = ("  ".repeat(depth), self.list(&block.results));
        write!(self.text, "{indent}  ({results})\n{indent}}}")
    }

    fn stmt(&mut self, Stmt { results, op, .. }: &Stmt, depth: usize) -> fmt::Result {
        let mut operands = Vec::new();
        op.for_each_operand(|value| operands.push(value));
        let all = self.list(&operands);
        let text = match op {
            Op::Const(value) => {
                self.names.insert(results[0], value.to_string());
                return Ok(());
            }
            Op::Prim(prim, _) => format!("{} {all}", format!("{prim:?}").to_lowercase()),
            Op::Dim { axis, .. } => format!("dim {all}, {axis}"),
            Op::Load(access) => self.access(access),
            Op::Update(access, value) => format!("update {} to {}", self.access(access), self.name(*value)),
            Op::Literal { shape, .. } => format!("literal {shape:?} {all}"),
            Op::Reshape { .. } => format!("reshape {all}"),
            Op::Sample { .. } => format!("sample {all}"),
            Op::Check { failure: Failure::Assertion(_), .. } => format!("assert {all}"),
            Op::Check { failure: Failure::Sizes { .. }, .. } => format!("check sizes {all}"),
            Op::Check { .. } => format!("check bounds {all}"),
            Op::Call { helper, .. } => format!("call {helper} with {all}"),
            Op::If { .. } => format!("if {all}"),
            Op::Loop { range, init, .. } => format!("loop{} from ({})", self.ranges(range.as_slice()), self.list(init)),
            Op::Exit { .. } => format!("exit {all}"),
            Op::Parallel(parallel) => {
                let keyword = if matches!(parallel.sink, Sink::Pack { .. }) { "pack" } else { parallel.sink.name() };
                let rest = &operands[2 * parallel.ranges.len()..];
                format!(
                    "{keyword}{}{}",
                    if rest.is_empty() { String::new() } else { format!("({})", self.list(rest)) },
                    self.ranges(&parallel.ranges)
                )
            }
        };
        let results = self.define(results);
        write!(self.text, "{}{results}{}{text}", "  ".repeat(depth), if results.is_empty() { "" } else { " = " })?;
        op.blocks().try_for_each(|block| self.block(block, depth))?;
        writeln!(self.text)
    }
}
