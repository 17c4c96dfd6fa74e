//! Tells the types of expressions in a function that is still being built.
//!
//! A draft holds the blocks that are open. Asked for a type, it gives the checker the statements that it has not yet
//! seen, and then the expression, so a program that never asks pays nothing. The checker's code is thrown away.
//!
//! A statement is seen once for each block around it. Helpers count by their signatures alone. Since the rest of an open
//! loop may assign any `var` from outside it, what is known of such a variable is forgotten before each use.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::jumps::{Ending, Targets};
use super::names::Search;
use super::scope::Checkpoint;
use super::sizes::{Extent, Linear, Variation};
use super::types::Shape;
use super::{Checker, Directory, Items};
use crate::front::diagnostic::{Problem, Result};
use crate::front::limits::with_stack;
use crate::front::syntax::{Constant, ElementType, Expr, File, Item, Name, Pattern, Size, Span, Stmt, StmtKind, Type};
use crate::ir::{Formula, Origin, ScalarType, SizeOperator, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    RunsOnce,
    Loop,
    Parallel,
}

/// A function that is being built. It is a trait only to hide the checker's lifetimes from the builder's types.
pub trait Draft {
    /// Begins a block inside the innermost one. Its statements have this origin unless they have their own.
    fn open(&mut self, kind: BlockKind, indices: Vec<Name>, origin: Option<Origin>);
    /// The statements so far of the innermost block.
    fn stmts(&mut self) -> &mut Vec<Stmt>;
    fn close(&mut self) -> Vec<Stmt>;
    /// The type that an expression would have as the innermost block's next statement.
    fn type_of(&mut self, expr: &Expr) -> Result<Type>;
}

/// Builds the body of a function with the name and parameters of `head`, in a file that has these items so far.
pub fn with_draft<T>(file: &File, directory: &Directory, head: &Item, build: impl FnOnce(&mut dyn Draft) -> T) -> T {
    let mut items = Items { skips_helper_bodies: true, ..Items::of(file, directory) };
    let checker = Checker::new(&mut items, head, false);
    let progress = Progress { checker, entered: Vec::new(), mistakes: FxHashMap::default() };
    build(&mut Function { head, size_names: None, blocks: Vec::new(), progress })
}

/// The parameter or size that each atom is.
type AtomNames = FxHashMap<(Value, usize), Name>;

struct Function<'a, 'p> {
    head: &'a Item,
    /// `None` until the parameters have been checked.
    size_names: Option<Result<AtomNames>>,
    blocks: Vec<OpenBlock>,
    progress: Progress<'a, 'p>,
}

struct OpenBlock {
    kind: BlockKind,
    indices: Vec<Name>,
    origin: Option<Origin>,
    stmts: Vec<Stmt>,
}

/// How far the checker has come.
struct Progress<'a, 'p> {
    checker: Checker<'a, 'p>,
    /// One for each of the first few open blocks.
    entered: Vec<Entered>,
    /// The variables whose values were refused. The builder gives no two variables one name.
    mistakes: FxHashMap<Arc<str>, Box<Problem>>,
}

struct Entered {
    checkpoint: Checkpoint,
    outer_bodies: usize,
    /// How many variables were declared outside the innermost open loop.
    outside_loop: usize,
    checked_stmts: usize,
}

impl Draft for Function<'_, '_> {
    fn open(&mut self, kind: BlockKind, indices: Vec<Name>, origin: Option<Origin>) {
        self.blocks.push(OpenBlock { kind, indices, origin, stmts: Vec::new() });
    }

    fn stmts(&mut self) -> &mut Vec<Stmt> {
        &mut self.blocks.last_mut().expect("a block is open").stmts
    }

    fn close(&mut self) -> Vec<Stmt> {
        let Progress { checker, entered, .. } = &mut self.progress;
        if entered.len() == self.blocks.len()
            && let Some(Entered { checkpoint, outer_bodies, .. }) = entered.pop()
        {
            checker.scope.rewind(checkpoint);
            checker.bodies = outer_bodies;
        }
        self.blocks.pop().expect("a block is open").stmts
    }

    fn type_of(&mut self, expr: &Expr) -> Result<Type> {
        let progress = &mut self.progress;
        let names = self.size_names.get_or_insert_with(|| progress.checker.draft_params(self.head));
        let names = names.as_ref().map_err(|problem| problem.clone().within(self.head.annotation.as_ref()))?;
        // A block gains no statements while another is open inside it.
        for depth in progress.entered.len().saturating_sub(1)..self.blocks.len() {
            progress.catch_up(depth, &self.blocks[depth]);
        }
        let mut code = Search::default();
        code.exprs([expr]);
        let value = progress.attempt(&code, |checker| checker.expr(expr))?;
        Ok(progress.checker.written_type(&value.shape, &value.leaves, names))
    }
}

impl<'a, 'p> Progress<'a, 'p> {
    fn catch_up(&mut self, depth: usize, block: &OpenBlock) {
        if depth == self.entered.len() {
            self.enter(block);
        }
        let checked = std::mem::replace(&mut self.entered[depth].checked_stmts, block.stmts.len());
        for stmt in &block.stmts[checked..] {
            let code = Search::of(std::slice::from_ref(stmt));
            let declared = match &stmt.kind {
                StmtKind::Let { pattern: Pattern::Name(name), .. } | StmtKind::Const(Constant { name, .. }) => {
                    Some(name)
                }
                StmtKind::Assign { .. } => None,
                // Of other statements, only what they assign bears on later types.
                _ => {
                    self.checker.forget_assigned(&code);
                    continue;
                }
            };
            if let Err(problem) = self.attempt(&code, |checker| checker.statement(stmt, Ending::Dropped)) {
                let problem = problem.within(stmt.annotation.as_ref().or(block.origin.as_ref()));
                self.mistakes.extend(declared.map(|name| (Arc::clone(&name.text), problem)));
                self.checker.forget_assigned(&code);
            }
        }
    }

    fn enter(&mut self, block: &OpenBlock) {
        let checker = &mut self.checker;
        let outside_loop = if block.kind == BlockKind::Loop { checker.scope.variables.len() } else { 0 };
        self.entered.push(Entered {
            checkpoint: checker.scope.checkpoint(),
            outer_bodies: checker.bodies,
            outside_loop: self.entered.last().map_or(0, |outer| outer.outside_loop).max(outside_loop),
            checked_stmts: 0,
        });
        checker.bodies += usize::from(block.kind == BlockKind::Parallel);
        for name in &block.indices {
            let index = checker.fresh(ScalarType::I64, 0);
            checker.declare(name, index.into(), false);
        }
    }

    /// Checks some code, and after an error puts the checker back as it was.
    fn attempt<T>(&mut self, code: &Search, check: impl FnOnce(&mut Checker<'a, 'p>) -> Result<T>) -> Result<T> {
        let (checker, outside_loop) = (&mut self.checker, self.entered.last().map_or(0, |block| block.outside_loop));
        for (name, _) in code.reads() {
            if let Some(problem) = self.mistakes.get(name) {
                return Err(problem.clone());
            }
            if let Some(variable) = checker.scope.find(name).filter(|&variable| variable < outside_loop) {
                checker.forget(variable);
            }
        }
        let (checkpoint, bodies) = (checker.scope.checkpoint(), checker.bodies);
        let checked = with_stack(|| checker.import(code).and_then(|()| check(checker)));
        if checked.is_err() {
            checker.scope.rewind(checkpoint);
            (checker.bodies, checker.depth, checker.targets) = (bodies, 0, Targets::default());
        }
        checker.stmts.clear();
        checked
    }
}

impl Checker<'_, '_> {
    fn draft_params(&mut self, head: &Item) -> Result<AtomNames> {
        let types = self.items.param_types(head)?;
        self.declare_params(head, &types)?;
        let mut names = AtomNames::default();
        for variable in &self.scope.variables {
            if let Some(scalar) = self.as_scalar(&variable.value) {
                names.extend(self.linear(scalar).as_atom().map(|&atom| (atom, variable.name.clone())));
            }
        }
        Ok(names)
    }

    fn forget_assigned(&mut self, code: &Search) {
        self.assigned_in(code).into_iter().for_each(|variable| self.forget(variable));
    }

    /// Keeps only what no assignment can change.
    fn forget(&mut self, variable: usize) {
        if self.scope.variables[variable].mutable {
            let bodies = std::mem::replace(&mut self.bodies, self.scope.variables[variable].bodies);
            // It may never be assigned, so no size that it gives is refused for varying.
            self.renew(&[variable]).iter().for_each(|leaf| self.facts[leaf.index()].variation = Variation::NONE);
            self.bodies = bodies;
        }
    }

    fn written_type(&mut self, shape: &Shape, leaves: &[Value], names: &AtomNames) -> Type {
        let (element, rank) = match shape {
            Shape::Leaf => (ElementType::Scalar(self.kind(leaves[0]).or_default()), self.rank(leaves[0])),
            Shape::Struct(of, rank) => {
                (ElementType::Struct(Name { text: of.record.name.as_str().into(), span: Span::default() }), *rank)
            }
            Shape::Tuple(tuple) => {
                let members = tuple.spread().map(|(of, own)| with_stack(|| self.written_type(of, &leaves[own], names)));
                (ElementType::Tuple(members.collect()), 0)
            }
        };
        let size = |axis| written_size(&self.form(Extent::Axis(leaves[0], axis)), names).unwrap_or(Size::Any);
        Type { element, sizes: (0..rank).map(size).collect(), span: Span::default() }
    }
}

/// A form as a type would have it, if all its atoms have names. What is added comes before what is taken away.
fn written_size(form: &Linear, names: &AtomNames) -> Option<Size> {
    let formula = |operator, left, right| Size::Computed(Arc::new(Formula { operator, left, right }));
    let mut terms = Vec::new();
    for (atom, factor) in &form.terms {
        let name = Size::Named(names.get(atom)?.clone());
        let term = match factor.checked_abs()? {
            1 => name,
            magnitude => formula(SizeOperator::Mul, Size::Fixed(magnitude), name),
        };
        terms.push((*factor < 0, term));
    }
    if form.constant != 0 || terms.iter().all(|&(is_negative, _)| is_negative) {
        terms.push((form.constant < 0, Size::Fixed(form.constant.checked_abs()?)));
    }
    terms.sort_by_key(|&(is_negative, _)| is_negative);
    let mut terms = terms.into_iter();
    let (_, first) = terms.next().filter(|&(is_negative, _)| !is_negative)?;
    Some(terms.fold(first, |sum, (is_negative, term)| {
        formula(if is_negative { SizeOperator::Sub } else { SizeOperator::Add }, sum, term)
    }))
}
