//! The syntax tree, which the parser and the builder make.

use std::sync::Arc;

use super::limits::with_stack;
use crate::{Formula, Origin, ScalarType};

/// Bytes of the text, with the position of the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub line: u32,
    pub column: u32,
}

impl Span {
    pub fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }

    pub fn origin(self, file_name: &str) -> Origin {
        Origin(format!("{file_name}:{}:{}", self.line, self.column).into())
    }
}

#[derive(Clone)]
pub struct Name {
    pub text: Arc<str>,
    pub span: Span,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Default)]
pub struct File {
    pub constants: Vec<Constant>,
    pub items: Vec<Item>,
}

pub struct Constant {
    /// That of an item. A statement has its own.
    pub annotation: Option<Origin>,
    pub name: Name,
    pub of: Option<Type>,
    pub value: Expr,
}

/// The statements whose words may also be names.
pub const JUMP_WORDS: [&str; 2] = ["return", "continue"];

/// Whether a word is the name of one of these parameters, or of a size of one.
pub fn declares(params: &[Typed], word: &str) -> bool {
    params.iter().any(|param| &*param.name.text == word || param.of.size_names().iter().any(|name| &*name.text == word))
}

pub struct Item {
    pub annotation: Option<Origin>,
    pub name: Name,
    /// A function's parameters, or a struct's fields.
    pub params: Vec<Typed>,
    pub kind: ItemKind,
}

pub enum ItemKind {
    Struct,
    Helper { result: Option<Type>, body: Block },
    Entry { results: Vec<Typed>, body: Block },
}

#[derive(Clone)]
pub struct Typed {
    pub name: Name,
    pub of: Type,
}

#[derive(Clone)]
pub struct Type {
    pub element: ElementType,
    pub sizes: Vec<Size>,
    pub span: Span,
}

impl Type {
    /// The names in its sizes and in those of its members.
    pub fn size_names(&self) -> Vec<&Name> {
        let (mut names, mut types) = (Vec::new(), vec![self]);
        while let Some(of) = types.pop() {
            names.extend(of.sizes.iter().flat_map(Size::names));
            if let ElementType::Tuple(members) = &of.element {
                types.extend(members);
            }
        }
        names
    }
}

#[derive(Clone)]
pub enum ElementType {
    Scalar(ScalarType),
    Struct(Name),
    Tuple(Vec<Type>),
}

#[derive(Clone)]
pub enum Size {
    Fixed(i64),
    Named(Name),
    Computed(Arc<Formula<Self>>),
    Any,
}

impl Size {
    /// The names in it, from left to right.
    pub fn names(&self) -> Vec<&Name> {
        match self {
            Self::Named(name) => vec![name],
            Self::Computed(formula) => [formula.left.names(), formula.right.names()].concat(),
            Self::Fixed(_) | Self::Any => Vec::new(),
        }
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
            Self::Computed(formula) => {
                formula.write(f, |size| if let Self::Computed(inner) = size { Some(inner.operator) } else { None })
            }
            Self::Any => f.write_str("_"),
        }
    }
}

#[derive(Default)]
pub struct Block {
    /// The last is the block's value if it is an open [`StmtKind::Expr`].
    pub stmts: Vec<Stmt>,
    /// The closing brace.
    pub end: Span,
}

impl Block {
    pub fn value_span(&self) -> Span {
        self.stmts.last().filter(|stmt| stmt.open_expr().is_some()).map_or(self.end, |stmt| stmt.span)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        with_stack(|| self.stmts.clear());
    }
}

pub struct Stmt {
    pub annotation: Option<Origin>,
    pub kind: StmtKind,
    pub span: Span,
}

impl Stmt {
    /// The expression, if this is one with no `;` after it.
    pub fn open_expr(&self) -> Option<&Expr> {
        match &self.kind {
            StmtKind::Expr { value, open: true } => Some(value),
            _ => None,
        }
    }
}

pub enum StmtKind {
    Let { mutable: bool, pattern: Pattern, of: Option<Type>, value: Expr },
    Const(Constant),
    Assign { place: Expr, op: Option<Binary>, value: Expr },
    For(Range, Block),
    While(Expr, Block),
    Break,
    Continue,
    Return(Option<Expr>),
    Assert(Expr, Arc<str>),
    Expr { value: Expr, open: bool },
}

pub enum Pattern {
    /// `_` binds nothing.
    Name(Name),
    Tuple(Vec<Pattern>, Span),
}

pub struct Range {
    pub index: Name,
    pub start: Expr,
    pub end: Expr,
    pub step: Option<Expr>,
}

impl Range {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        [&self.start, &self.end].into_iter().chain(&self.step)
    }
}

/// Shared, so that the builder's expressions are cheap to clone.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

pub struct Node {
    pub kind: ExprKind,
    pub span: Span,
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Self {
        Self(Arc::new(Node { kind, span }))
    }

    /// Whether it ends a statement that it starts.
    pub fn is_block_like(&self) -> bool {
        matches!(self.kind, ExprKind::If(..) | ExprKind::Block(_))
    }
}

impl std::ops::Deref for Expr {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        with_stack(|| self.kind = ExprKind::Bool(false));
    }
}

pub enum ExprKind {
    Bool(bool),
    Number(Number),
    Name(Arc<str>),
    Negate(Expr),
    Not(Expr),
    Binary(Binary, Expr, Expr),
    Convert(ScalarType, Expr),
    /// Of a helper, a struct or a built-in.
    Call(Name, Vec<Expr>),
    Tuple(Vec<Expr>),
    Array(Vec<Expr>),
    /// A field, or a tuple's member by its number.
    Member(Expr, Name),
    Index(Expr, Vec<Expr>),
    /// It stands only in the brackets of an [`ExprKind::Index`].
    Slice(Slice),
    /// What follows `else` is a block or another `if`.
    If(Expr, Block, Option<Expr>),
    Block(Block),
    Parallel(Box<Parallel>),
}

pub struct Slice {
    pub start: Option<Expr>,
    pub end: Option<Expr>,
    pub step: Option<Expr>,
}

/// A literal as written, since its value depends on the type that it takes.
#[derive(Clone)]
pub struct Number {
    pub negative: bool,
    pub digits: Arc<str>,
    pub float: bool,
    pub suffix: Option<ScalarType>,
}

impl Number {
    /// The value of an integer, if it has at most 127 bits.
    pub fn integer(&self) -> Option<i128> {
        let (radix, digits) = split_radix(&self.digits);
        let magnitude = i128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
        Some(if self.negative { -magnitude } else { magnitude })
    }
}

/// The base that a number's prefix gives, and what follows the prefix.
pub fn split_radix(number: &str) -> (u32, &str) {
    let prefixed = |(radix, prefix)| Some((radix, number.strip_prefix(prefix)?));
    [(16, "0x"), (8, "0o"), (2, "0b")].into_iter().find_map(prefixed).unwrap_or((10, number))
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        write!(f, "{sign}{}{}", self.digits, self.suffix.map_or("", ScalarType::name))
    }
}

pub struct Parallel {
    pub operation: Operation,
    pub ranges: Vec<Range>,
    /// The index that a `scan` runs along.
    pub along: Option<Name>,
    pub body: Block,
}

pub enum Operation {
    Map,
    Reduce(Operator),
    Scan(Operator),
    Filter,
    Hist(Expr, Operator),
    /// With an operator, the values are combined into the base.
    Scatter(Expr, Option<Operator>),
    /// With its limit, if it has one.
    Sort(Option<Expr>),
}

impl Operation {
    pub fn keyword(&self) -> &'static str {
        match self {
            Self::Map => "map",
            Self::Reduce(_) => "reduce",
            Self::Scan(_) => "scan",
            Self::Filter => "filter",
            Self::Hist(..) => "hist",
            Self::Scatter(..) => "scatter",
            Self::Sort(_) => "sort",
        }
    }

    pub fn operator(&self) -> Option<&Operator> {
        match self {
            Self::Reduce(operator) | Self::Scan(operator) | Self::Hist(_, operator) => Some(operator),
            Self::Scatter(_, operator) => operator.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub enum Operator {
    /// One of [`Operator::BUILT_IN`].
    BuiltIn(&'static str),
    Helper {
        name: Name,
        neutral: Expr,
        commutative: bool,
    },
}

impl Operator {
    pub const BUILT_IN: [&str; 9] = ["+", "*", "min", "max", "&", "|", "^", "minimum", "maximum"];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Mul,
    Div,
    Rem,
    Add,
    Sub,
    Shl,
    Shr,
    BitAnd,
    BitXor,
    BitOr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    And,
    Or,
}

impl Binary {
    /// Each operator with its symbol and precedence, in the order declared.
    const TABLE: [(Self, &str, u8); 18] = [
        (Self::Mul, "*", 9),
        (Self::Div, "/", 9),
        (Self::Rem, "%", 9),
        (Self::Add, "+", 8),
        (Self::Sub, "-", 8),
        (Self::Shl, "<<", 7),
        (Self::Shr, ">>", 7),
        (Self::BitAnd, "&", 6),
        (Self::BitXor, "^", 5),
        (Self::BitOr, "|", 4),
        (Self::Eq, "==", 3),
        (Self::Ne, "!=", 3),
        (Self::Lt, "<", 3),
        (Self::Le, "<=", 3),
        (Self::Gt, ">", 3),
        (Self::Ge, ">=", 3),
        (Self::And, "&&", 2),
        (Self::Or, "||", 1),
    ];

    pub fn from_symbol(symbol: &str) -> Option<Self> {
        Self::TABLE.iter().find(|row| row.1 == symbol).map(|row| row.0)
    }

    pub fn symbol(self) -> &'static str {
        Self::TABLE[self as usize].1
    }

    pub fn precedence(self) -> u8 {
        Self::TABLE[self as usize].2
    }

    pub fn compares(self) -> bool {
        self.precedence() == Self::Eq.precedence()
    }
}
