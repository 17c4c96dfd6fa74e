//! Bounds each integer of a stage by the host's scalars, given a box of its axes.
//!
//! A value is an affine form in the host's scalars and in *variables*. Each range has a variable that counts its
//! iterations from zero, so for `j` in `i..i + 4` the value `j - i` is just that counter. Any other value that is not
//! affine is a variable of its own, which the range analysis bounds from its operands. To bound a form, its variables are
//! eliminated from the innermost outward.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::AxisRange;
use crate::analysis::Facts;
use crate::analysis::interval::{Bound, Interval, Side};
use crate::analysis::symbolic::{Symbol, Symbolic};
use crate::host_ir::{Expr, ScalarId};
use crate::ir::{Function, Op, Prim, ScalarType, Stmt, Value};
use crate::spec::{Capture, KernelSpec, Stage, StageAxis};

/// Longer sums become variables, which keeps each step of the walk short.
const MAX_TERMS: usize = 8;

/// Bounds in the host's scalars alone, where there are any.
pub(super) type Bounds = Interval<Option<Symbolic>>;

/// The ranges whose iterations something may differ between, by the numbers of their counters.
pub(super) type Counters = BTreeSet<usize>;

struct Variable {
    /// They may hold earlier variables.
    bounds: Bounds,
    counters: Counters,
    /// Whether it takes every value between its bounds.
    is_dense: bool,
}

pub(super) struct IndexBounds<'a> {
    function: &'a Function,
    facts: &'a Facts<'a>,
    sizes: FxHashSet<ScalarId>,
    /// Scalars that are not integers have a form too, which says only what they depend on.
    forms: FxHashMap<Value, Symbolic>,
    variables: Vec<Variable>,
    /// The counters of the ranges around the present statement.
    open: Vec<usize>,
}

/// The inside of one statement.
pub(super) struct Scope {
    /// Whether its first block runs for every point of a box that is the same for all elements.
    pub is_rectangular: bool,
    outer_ranges: usize,
}

impl<'a> IndexBounds<'a> {
    pub fn new(spec: &'a KernelSpec, facts: &'a Facts<'a>, stage: &Stage, axes: &[AxisRange]) -> Self {
        let sizes = facts.shapes.values().flatten().chain(stage.axes.iter().map(|axis| &axis.extent));
        let mut bounds = Self {
            function: &spec.function,
            facts,
            sizes: sizes.filter_map(|size| if let Expr::Scalar(id) = size { Some(*id) } else { None }).collect(),
            forms: FxHashMap::default(),
            variables: Vec::new(),
            open: Vec::new(),
        };
        for Capture { value, .. } in &spec.captures {
            let form = bounds.known_to_host(*value).unwrap_or_else(|| bounds.unknown(*value, Counters::new()));
            bounds.forms.insert(*value, form);
        }
        for (StageAxis { index, .. }, range) in stage.axes.iter().zip(axes) {
            let start = bounds.form_of_expr(&range.start);
            let end = bounds.form_of_expr(&range.end);
            bounds.open_range(*index, start, end);
        }
        bounds
    }

    pub fn form_of_expr(&self, expr: &Expr) -> Option<Symbolic> {
        Symbolic::from_expr(expr, &|id| self.sizes.contains(&id))
    }

    pub fn bounds(&self, value: Value) -> Bounds {
        Interval::from_ends(|side| self.extreme(self.forms[&value].clone(), side))
    }

    pub fn counters(&self, value: Value) -> Counters {
        self.counters_of(&self.forms[&value])
    }

    /// Whether a value takes every integer between its bounds. A sum of dense variables does if they are independent.
    pub fn is_dense(&self, value: Value) -> bool {
        let mut seen = Counters::new();
        self.forms[&value].terms.iter().all(|(symbol, coefficient)| {
            let Some(variable) = self.variable(symbol) else { return true };
            variable.is_dense && coefficient.abs() == 1 && variable.counters.iter().all(|&counter| seen.insert(counter))
        })
    }

    /// The most iterations that a range can have.
    pub fn trips(&self, counter: usize) -> Option<Expr> {
        let trips = self.extreme(Symbolic::atom(Symbol::Variable(counter)), Side::Upper)?.offset(1);
        trips.greater(&Symbolic::constant(0), Side::Upper).to_expr()
    }

    /// Starts the ranges of a statement, before its blocks are walked.
    pub fn enter(&mut self, stmt: &Stmt) -> Scope {
        let outer_ranges = self.open.len();
        for (&index, range) in stmt.op.indices().iter().zip(stmt.op.ranges()) {
            self.open_range(index, Some(self.forms[&range.start].clone()), Some(self.forms[&range.end].clone()));
        }
        if let Op::Loop { range: None, .. } = stmt.op {
            self.open_counter(None);
        }
        self.enter_params(stmt.op.blocks().flat_map(|block| &block.params).skip(stmt.op.indices().len()));
        let runs_to_its_end = match &stmt.op {
            Op::Loop { body, .. } => !body.has_exit(),
            op => op.repeats(),
        };
        let is_box = self.open[outer_ranges..].iter().all(|&counter| self.variables[counter].is_dense);
        Scope { is_rectangular: runs_to_its_end && is_box, outer_ranges }
    }

    /// Gives forms to parameters of blocks, which may be anything in each iteration of the open ranges.
    pub fn enter_params<'p>(&mut self, params: impl IntoIterator<Item = &'p Value>) {
        for &param in params {
            let form = self.unknown(param, self.open.iter().copied().collect());
            self.forms.insert(param, form);
        }
    }

    /// Ends the ranges of a statement, and finds the forms of its results.
    pub fn leave(&mut self, stmt: &Stmt, scope: Scope) {
        self.open.truncate(scope.outer_ranges);
        for (position, &result) in stmt.results.iter().enumerate() {
            let form = self.known_to_host(result).unwrap_or_else(|| self.result(stmt, position));
            self.forms.insert(result, form);
        }
    }

    /// The form of a constant integer, or of an `i64` that the host has.
    fn known_to_host(&self, value: Value) -> Option<Symbolic> {
        let scalar = self.function.type_of(value).scalar;
        match self.facts.host.get(&value)? {
            constant @ Expr::Const(_) if scalar.is_integer() => self.form_of_expr(constant),
            expr if scalar == ScalarType::I64 => self.form_of_expr(expr),
            _ => None,
        }
    }

    fn result(&mut self, stmt: &Stmt, position: usize) -> Symbolic {
        let result = stmt.results[position];
        let mut counters = Counters::new();
        if stmt.op.blocks().next().is_some() {
            counters.extend(&self.open);
        } else {
            stmt.op.for_each_operand(|operand| counters.append(&mut self.counters(operand)));
        }
        let of = self.function.type_of(result);
        match &stmt.op {
            _ if of.is_array() || !of.scalar.is_integer() => self.unknown(result, counters),
            Op::Prim(prim, args) => match self.affine(*prim, args) {
                Some(form) if of.scalar == ScalarType::I64 => form,
                _ => self.not_affine(result, *prim, args, counters),
            },
            Op::If { then, otherwise, .. } => {
                let bounds = self.bounds(then.results[position]).union(&self.bounds(otherwise.results[position]));
                self.new_variable(Variable { bounds, counters, is_dense: false })
            }
            _ => self.unknown(result, counters),
        }
    }

    fn affine(&self, prim: Prim, args: &[Value]) -> Option<Symbolic> {
        let first = &self.forms[&args[0]];
        let last = &self.forms[&args[args.len() - 1]];
        let form = match prim {
            Prim::Add => first.add(last),
            Prim::Sub => first.clone().minus(last),
            Prim::Neg => first.neg(),
            Prim::Mul => first.times(last.as_constant()?),
            _ => return None,
        };
        (form.terms.len() <= MAX_TERMS && form.is_manageable()).then_some(form)
    }

    fn not_affine(&mut self, result: Value, prim: Prim, args: &[Value], counters: Counters) -> Symbolic {
        let mut operands: Vec<Bounds> = args.iter().map(|&arg| self.bounds(arg)).collect();
        if matches!(prim, Prim::Div | Prim::Rem) && operands[1].is_natural() {
            // A divisor of zero fails the call.
            let one = Symbolic::constant(1);
            operands[1] = Interval::from_ends(|side| Some(operands[1].end(side).as_ref()?.greater(&one, side)));
        }
        let Some(bounds) = Interval::of_prim(prim, self.function.type_of(args[0]).scalar, &operands) else {
            return self.unknown(result, counters);
        };
        if self.may_wrap(result, &bounds) {
            return self.unknown(result, counters);
        }
        let is_invariant = |position: usize| !self.forms[&args[position]].atoms().any(Symbol::is_variable);
        // A function whose steps are at most 1 skips no value between those at the ends, if it is monotonic.
        let is_dense = match prim {
            Prim::Min | Prim::Max => {
                (is_invariant(0) || is_invariant(1)) && self.is_dense(args[0]) && self.is_dense(args[1])
            }
            Prim::Div => self.is_dense(args[0]) && is_invariant(1) && operands[1].is_natural(),
            Prim::Shr => self.is_dense(args[0]) && operands[1].as_number().is_some(),
            Prim::Rem => self.is_dense(args[0]) && is_invariant(1) && operands[0].least.as_number() == Some(0),
            _ => false,
        };
        self.new_variable(Variable { bounds, counters, is_dense })
    }

    /// An `i64` is trusted not to wrap unless it looks like a hash. Any other type must be seen to stay in its range.
    fn may_wrap(&self, value: Value, bounds: &Bounds) -> bool {
        let scalar = self.function.type_of(value).scalar;
        if scalar == ScalarType::I64 {
            return [&bounds.least, &bounds.greatest].into_iter().flatten().any(|bound| !bound.is_manageable());
        }
        let limits = Interval::of_type(scalar);
        !(bounds.least.is_at_least(limits.least) && bounds.greatest.neg().is_at_least(-limits.greatest))
    }

    /// A variable that may be anything of its value's type.
    fn unknown(&mut self, value: Value, counters: Counters) -> Symbolic {
        let scalar = self.function.type_of(value).scalar;
        let mut bounds = Bounds::default();
        if scalar.is_integer() && scalar != ScalarType::I64 || scalar == ScalarType::Bool {
            bounds = Interval::from_ends(|side| Bound::from_number(*Interval::of_type(scalar).end(side)));
        }
        self.new_variable(Variable { bounds, counters, is_dense: false })
    }

    fn open_range(&mut self, index: Value, start: Option<Symbolic>, end: Option<Symbolic>) {
        let counter = self.open_counter(end.add(&start.neg()));
        let form = match start {
            Some(start) if start.terms.len() < MAX_TERMS => start.add(&counter),
            _ => self.unknown(index, self.open.iter().copied().collect()),
        };
        self.forms.insert(index, form);
    }

    fn open_counter(&mut self, trips: Option<Symbolic>) -> Symbolic {
        let number = self.variables.len();
        self.open.push(number);
        let is_dense = trips.as_ref().is_some_and(|trips| !trips.atoms().any(Symbol::is_variable));
        let bounds = Interval::new(Bound::from_number(0), trips.map(|trips| trips.offset(-1)));
        self.new_variable(Variable { bounds, counters: Counters::from([number]), is_dense })
    }

    fn new_variable(&mut self, variable: Variable) -> Symbolic {
        self.variables.push(variable);
        Symbolic::atom(Symbol::Variable(self.variables.len() - 1))
    }

    fn variable(&self, symbol: &Symbol) -> Option<&Variable> {
        if let Symbol::Variable(number) = symbol { Some(&self.variables[*number]) } else { None }
    }

    fn counters_of(&self, form: &Symbolic) -> Counters {
        form.atoms().filter_map(|symbol| self.variable(symbol)).flat_map(|it| &it.counters).copied().collect()
    }

    fn extreme(&self, form: Symbolic, side: Side) -> Option<Symbolic> {
        let bound =
            form.extreme(side, Symbol::is_variable, |symbol, side| self.variable(symbol)?.bounds.end(side).clone())?;
        Some(bound).filter(Symbolic::is_manageable)
    }
}
