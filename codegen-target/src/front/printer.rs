//! Writes a syntax tree as text that parses to the same tree.

use std::fmt::{Display, Write};

use super::limits::with_stack;
use super::parser::VERSION;
use super::syntax::*;
use crate::Origin;

/// Precedences above those of [`Binary`].
const UNARY: u8 = 10;
const POSTFIX: u8 = 11;

/// Deeper blocks are not indented further, so that the text grows only as the tree does.
const MAX_INDENT: usize = 16;

pub fn print(file: &File) -> String {
    let mut printer = Printer { text: format!("kir {VERSION};\n"), ..Printer::default() };
    printer.is_return_callable =
        file.items.iter().any(|item| &*item.name.text == "return" && !matches!(item.kind, ItemKind::Entry { .. }));
    for constant in &file.constants {
        printer.new_line();
        printer.annotation(constant.annotation.as_ref());
        printer.constant(constant);
        printer.put(";").new_line();
    }
    file.items.iter().for_each(|item| printer.item(item));
    printer.text
}

pub fn print_expr(value: &Expr) -> String {
    let mut printer = Printer::default();
    printer.expr(value);
    printer.text
}

pub fn print_type(of: &Type) -> String {
    let mut printer = Printer::default();
    printer.type_(of);
    printer.text
}

#[derive(Default)]
struct Printer {
    text: String,
    indent: usize,
    /// Whether `return` names a helper or a struct, and whether it names a parameter or size of the current item.
    is_return_callable: bool,
    is_return_a_value: bool,
}

impl Printer {
    fn put(&mut self, piece: impl Display) -> &mut Self {
        write!(self.text, "{piece}").expect("a String takes any text");
        self
    }

    fn new_line(&mut self) {
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n("    ", self.indent.min(MAX_INDENT)));
    }

    fn list<T>(&mut self, open: &str, items: &[T], close: &str, item: impl Fn(&mut Self, &T)) {
        self.put(open);
        for (k, each) in items.iter().enumerate() {
            item(self.put(if k == 0 { "" } else { ", " }), each);
        }
        self.put(close);
    }

    fn tuple<T>(&mut self, items: &[T], item: impl Fn(&mut Self, &T)) {
        self.list("(", items, if items.len() == 1 { ",)" } else { ")" }, item);
    }

    fn annotation(&mut self, annotation: Option<&Origin>) {
        if let Some(Origin(place)) = annotation {
            self.put(format_args!("@{place:?}")).new_line();
        }
    }

    fn item(&mut self, Item { annotation, name, params, kind }: &Item) {
        self.is_return_a_value = declares(params, "return");
        self.new_line();
        self.annotation(annotation.as_ref());
        match kind {
            ItemKind::Struct => self.put("struct ").put(name).list(" { ", params, " }", Self::typed),
            ItemKind::Helper { result, body } => {
                self.put("fn ").put(name).list("(", params, ")", Self::typed);
                result.iter().for_each(|of| self.put(" -> ").type_(of));
                self.put(" ").block(body);
            }
            ItemKind::Entry { results, body } => {
                self.put("entry ").put(name).list("(", params, ")", Self::typed);
                self.list(" -> (", results, ") ", Self::typed);
                self.block(body);
            }
        }
        self.new_line();
    }

    fn constant(&mut self, Constant { name, of, value, .. }: &Constant) {
        self.put("const ").put(name);
        of.iter().for_each(|of| self.put(": ").type_(of));
        self.put(" = ").expr(value);
    }

    /// Where `return` is a name too, braces keep what follows it from reading as a use of that name.
    fn return_(&mut self, value: Option<&Expr>) {
        let Some(value) = value else {
            self.put(if self.is_return_a_value { "return {}" } else { "return" });
            return;
        };
        let first = self.put("return ").text.len();
        self.expr(value);
        let is_ambiguous = match self.text.as_bytes()[first] {
            b'(' => self.is_return_callable,
            b'[' | b'-' => self.is_return_a_value,
            _ => false,
        };
        if is_ambiguous {
            self.text.insert(first, '{');
            self.put("}");
        }
    }

    fn typed(&mut self, Typed { name, of }: &Typed) {
        self.put(name).put(": ").type_(of);
    }

    fn type_(&mut self, of: &Type) {
        match &of.element {
            ElementType::Scalar(scalar) => _ = self.put(scalar),
            ElementType::Struct(name) => _ = self.put(name),
            ElementType::Tuple(members) => with_stack(|| self.tuple(members, Self::type_)),
        }
        if !of.sizes.is_empty() {
            self.list("[", &of.sizes, "]", |printer, size| _ = printer.put(size));
        }
    }

    fn pattern(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Name(name) => _ = self.put(name),
            Pattern::Tuple(members, _) => with_stack(|| self.tuple(members, Self::pattern)),
        }
    }

    fn block(&mut self, block: &Block) {
        self.put("{").indent += 1;
        for stmt in &block.stmts {
            self.new_line();
            with_stack(|| self.statement(stmt));
        }
        self.indent -= 1;
        self.new_line();
        self.put("}");
    }

    fn statement(&mut self, stmt: &Stmt) {
        self.annotation(stmt.annotation.as_ref());
        match &stmt.kind {
            StmtKind::Let { mutable, pattern, of, value } => {
                self.put(if *mutable { "var " } else { "let " }).pattern(pattern);
                of.iter().for_each(|of| self.put(": ").type_(of));
                self.put(" = ").expr(value);
            }
            StmtKind::Assign { place, op, value } => {
                self.bracketed(starts_with_block(place), place);
                self.put(" ").put(op.map_or("", Binary::symbol)).put("= ").expr(value);
            }
            StmtKind::For(range, body) => {
                self.put("for ").range(range);
                return self.put(" ").block(body);
            }
            StmtKind::While(condition, body) => {
                self.put("while ").expr(condition);
                return self.put(" ").block(body);
            }
            StmtKind::Const(constant) => self.constant(constant),
            StmtKind::Break => _ = self.put("break"),
            StmtKind::Continue => _ = self.put("continue"),
            StmtKind::Return(value) => self.return_(value.as_ref()),
            StmtKind::Assert(condition, message) => {
                self.put("assert(").expr(condition);
                self.put(format_args!(", {message:?})"));
            }
            StmtKind::Expr { value, open } => {
                self.bracketed(!value.is_block_like() && starts_with_block(value), value);
                if *open {
                    return;
                }
            }
        }
        self.put(";");
    }

    fn range(&mut self, Range { index, start, end, step }: &Range) {
        self.put(index).put(" in ").expr(start);
        // `1.` and `..` would run together.
        self.put(if self.text.ends_with('.') { " .." } else { ".." }).expr(end);
        step.iter().for_each(|step| self.put(" by ").expr(step));
    }

    fn slice(&mut self, Slice { start, end, step }: &Slice) {
        start.iter().for_each(|start| self.expr(start));
        self.put(if self.text.ends_with('.') { " .." } else { ".." });
        end.iter().for_each(|end| self.expr(end));
        let Some(step) = step else { return };
        let first = self.put(" by ").text.len();
        self.expr(step);
        // Otherwise `.. by by` would be a slice up to the name `by`.
        if end.is_none() && self.text[first..].starts_with("by") {
            self.text.insert(first, '(');
            self.put(")");
        }
    }

    fn bracketed(&mut self, needed: bool, value: &Expr) {
        if needed { self.list("(", std::slice::from_ref(value), ")", Self::expr) } else { self.expr(value) }
    }

    fn operand(&mut self, value: &Expr, least: u8) {
        let precedence = match &value.kind {
            ExprKind::Binary(op, ..) => op.precedence(),
            ExprKind::Negate(_) | ExprKind::Not(_) | ExprKind::Number(_) => UNARY,
            _ => POSTFIX,
        };
        self.bracketed(precedence < least, value);
    }

    fn expr(&mut self, value: &Expr) {
        with_stack(|| match &value.kind {
            ExprKind::Bool(value) => _ = self.put(value),
            ExprKind::Number(number) => _ = self.put(number),
            ExprKind::Name(name) => _ = self.put(name),
            ExprKind::Negate(operand) => {
                let would_join = matches!(&operand.kind, ExprKind::Number(number) if !number.negative);
                self.put("-").operand(operand, if would_join { POSTFIX } else { UNARY });
            }
            ExprKind::Not(operand) => self.put("!").operand(operand, UNARY),
            ExprKind::Binary(op, left, right) => {
                self.operand(left, op.precedence() + u8::from(op.compares()));
                self.put(" ").put(op.symbol()).put(" ").operand(right, op.precedence() + 1);
            }
            ExprKind::Convert(to, operand) => self.put(to).bracketed(true, operand),
            ExprKind::Call(name, args) => self.put(name).list("(", args, ")", Self::expr),
            ExprKind::Tuple(members) => self.tuple(members, Self::expr),
            ExprKind::Array(elements) => self.list("[", elements, "]", Self::expr),
            ExprKind::Member(whole, name) => {
                self.operand(whole, POSTFIX);
                self.put(".").put(name);
            }
            ExprKind::Index(array, indices) => {
                self.operand(array, POSTFIX);
                self.list("[", indices, "]", Self::expr);
            }
            ExprKind::Slice(slice) => self.slice(slice),
            ExprKind::If(condition, then, otherwise) => {
                self.put("if ").expr(condition);
                self.put(" ").block(then);
                otherwise.iter().for_each(|otherwise| self.put(" else ").expr(otherwise));
            }
            ExprKind::Block(block) => self.block(block),
            ExprKind::Parallel(parallel) => self.parallel(parallel),
        });
    }

    fn parallel(&mut self, Parallel { operation, ranges, along, body }: &Parallel) {
        self.put(operation.keyword());
        match operation {
            Operation::Reduce(operator) | Operation::Scan(operator) => self.put("(").operator(operator),
            Operation::Hist(operand, operator) | Operation::Scatter(operand, Some(operator)) => {
                self.put("(").expr(operand);
                self.put(", ").operator(operator);
            }
            Operation::Scatter(operand, None) | Operation::Sort(Some(operand)) => self.bracketed(true, operand),
            Operation::Map | Operation::Filter | Operation::Sort(None) => {}
        }
        self.list(if operation.operator().is_some() { ") " } else { " " }, ranges, " ", Self::range);
        along.iter().for_each(|index| _ = self.put("along ").put(index).put(" "));
        self.block(body);
    }

    fn operator(&mut self, operator: &Operator) {
        match operator {
            Operator::BuiltIn(symbol) => _ = self.put(symbol),
            Operator::Helper { name, neutral, commutative } => {
                self.put(if *commutative { "commutative " } else { "" }).put(name).put(", ").expr(neutral);
            }
        }
    }
}

/// Whether its first token might be taken for the start of a statement.
fn starts_with_block(mut value: &Expr) -> bool {
    while let ExprKind::Binary(_, first, _) | ExprKind::Member(first, _) | ExprKind::Index(first, _) = &value.kind {
        value = first;
    }
    value.is_block_like()
}
