//! Gives each `i64` of a kernel or helper its class, and has the guard cover all that lowering computes from them.
//!
//! One forward walk would do, but for the state of loops and reductions, which depends on itself. Such state is first
//! assumed to fit. Where the walk then finds a next value that does not, the state is demoted and the walk starts again.

use rustc_hash::FxHashSet;

use super::class::{Class, GrowthLimit};
use super::counters::counter_magnitude;
use super::guard::Guard;
use super::polynomial::Polynomial;
use super::{IndexRanges, IndexWidth};
use crate::analysis::Facts;
use crate::analysis::interval::Bound;
use crate::host_ir::Expr;
use crate::ir::{Access, Block, Combiner, Function, Op, Origin, Parallel, Prim, Range, ScalarType, Sink, Stmt, Value};
use crate::spec::{Capture, KernelSpec, Location, StageAxis};

/// After this many walks all state is demoted at once, since a long chain of demotions would take quadratic time.
const MAX_WALKS: usize = 9;
/// Each load from a table looks at all its elements, so a longer one would take quadratic time.
const MAX_CLASSIFIED_TABLE: usize = 128;

/// An address in an array of five axes, each of them strided.
const INDEX_GROWTH: GrowthLimit = GrowthLimit { degree: 5, coefficient: 1 << 16 };
/// On a target with no 64-bit integers, a guard that some calls fail is better than a program that is refused.
const ONLY_32_GROWTH: GrowthLimit = GrowthLimit { degree: 8, coefficient: 1 << 22 };
/// Data that are computed from indices may be meant to be large, and gain little from 32 bits.
const DATA_GROWTH: GrowthLimit = GrowthLimit { degree: 1, coefficient: 4 };
/// With no guard, only the limit on sizes keeps a value from wrapping in 64 bits.
const UNGUARDED_GROWTH: GrowthLimit = GrowthLimit { degree: 1, coefficient: 256 };

pub(super) fn classify_spec(spec: &KernelSpec, facts: &Facts<'_>, index_width: IndexWidth) -> IndexRanges {
    let stage = spec.stage();
    let stmts: Vec<&Stmt> = spec.statements().collect();
    let guard = Guard::with_sizes(known_sizes(spec, facts));
    let mut classifier =
        Classifier::new(&spec.function, facts, index_width, guard, index_inputs(&stmts, stage.keys(), facts));
    classifier.walk_until_settled(&stmts, |classifier| classifier.kernel(spec));

    // A kernel may count through any of its arrays, and through its grid, with one index.
    let mut arrays: Vec<_> = facts.shapes.iter().collect();
    arrays.sort_by_key(|(array, _)| **array);
    for (_, shape) in arrays {
        classifier.require_shape(shape);
    }
    for output in &stage.outputs {
        if let Location::Memory(array) = output {
            classifier.require_shape(&array.shape);
        }
    }
    classifier.require_shape(stage.axes.iter().map(|axis| &axis.extent));
    classifier.finish()
}

pub(super) fn classify_helper(helper: &Function, facts: &Facts<'_>, index_width: IndexWidth) -> IndexRanges {
    let stmts: Vec<&Stmt> = helper.body.stmts.iter().collect();
    let mut classifier =
        Classifier::new(helper, facts, index_width, Guard::default(), index_inputs(&stmts, &[], facts));
    classifier.walk_until_settled(&stmts, |classifier| {
        for &param in &helper.body.params {
            classifier.set(param, classifier.foreign(), &Origin::default());
        }
        classifier.block(&helper.body);
    });
    classifier.finish()
}

/// The sizes of a kernel's arrays and axes, and of its ranges if it is a flat reduce.
fn known_sizes(spec: &KernelSpec, facts: &Facts<'_>) -> FxHashSet<Expr> {
    let stage = spec.stage();
    let mut sizes: FxHashSet<Expr> = facts.shapes.values().flatten().cloned().collect();
    sizes.extend(stage.axes.iter().map(|axis| axis.extent.clone()));
    if let ([], [Stmt { op: Op::Parallel(flat), .. }]) = (&stage.axes[..], &stage.body[..]) {
        sizes.extend(flat.ranges.iter().filter_map(|range| facts.host.get(&range.end).cloned()));
    }
    sizes
}

/// The values that an array's index, an end of a range or the sink's key is computed from. They are likely to be small.
fn index_inputs(stmts: &[&Stmt], keys: &[Value], facts: &Facts<'_>) -> FxHashSet<Value> {
    let mut pending = keys.to_vec();
    for stmt in stmts {
        stmt.walk(&mut |stmt| match &stmt.op {
            Op::Load(access) | Op::Update(access, _) => pending.extend(&access.indices),
            op => pending.extend(op.ranges().iter().flat_map(|range| [range.start, range.end])),
        });
    }
    let mut inputs = FxHashSet::default();
    let mut summands = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if inputs.insert(value)
            && let Some(Stmt { op: Op::Prim(prim, args), .. }) = facts.definitions.get(&value)
        {
            match prim {
                // What is masked, shifted down or reduced modulo a size may be a hash.
                Prim::And | Prim::Shr => {}
                Prim::Rem => {
                    pending.push(args[1]);
                    add_summands(args[0], facts, &mut summands);
                }
                Prim::Select => pending.extend(&args[1..]),
                _ => pending.extend(args),
            }
        }
    }
    inputs.extend(summands);
    inputs
}

/// Adds a value and all that it is a sum of. A sum that is reduced modulo a size is a roll rather than a hash.
fn add_summands(sum: Value, facts: &Facts<'_>, summands: &mut FxHashSet<Value>) {
    let mut pending = vec![sum];
    while let Some(value) = pending.pop() {
        match facts.definitions.get(&value).map(|stmt| &stmt.op) {
            None => _ = summands.insert(value),
            Some(Op::Prim(Prim::Add | Prim::Sub | Prim::Neg, args)) if summands.insert(value) => pending.extend(args),
            Some(Op::Prim(Prim::Rem, args)) if summands.insert(value) => pending.push(args[0]),
            Some(_) => {}
        }
    }
}

struct Classifier<'a> {
    function: &'a Function,
    facts: &'a Facts<'a>,
    index_width: IndexWidth,
    index_inputs: FxHashSet<Value>,
    guard: Guard,
    /// State that turned out not to fit, by its parameter in a loop's body or on an operator's left.
    demoted: FxHashSet<Value>,
    found: IndexRanges,
}

impl<'a> Classifier<'a> {
    fn new(
        function: &'a Function,
        facts: &'a Facts<'a>,
        index_width: IndexWidth,
        guard: Guard,
        index_inputs: FxHashSet<Value>,
    ) -> Self {
        let demoted = FxHashSet::default();
        Self { function, facts, index_width, index_inputs, guard, demoted, found: IndexRanges::default() }
    }

    fn walk_until_settled(&mut self, stmts: &[&Stmt], walk: impl Fn(&mut Self)) {
        for walks in 1.. {
            let demoted_before = self.demoted.len();
            self.found = IndexRanges::default();
            self.guard.forget_requirements();
            walk(self);
            if self.demoted.len() == demoted_before {
                break;
            }
            if walks == MAX_WALKS {
                for stmt in stmts {
                    stmt.walk(&mut |stmt| self.demoted.extend(stmt.op.blocks().flat_map(|block| &block.params)));
                }
            }
        }
    }

    fn finish(self) -> IndexRanges {
        let guard = (self.index_width != IndexWidth::Full64).then(|| self.guard.condition());
        IndexRanges { guard, ..self.found }
    }

    fn is_i64(&self, value: Value) -> bool {
        self.function.type_of(value) == ScalarType::I64.into()
    }

    fn class(&self, value: Value) -> &Class {
        self.found.classes.get(&value).unwrap_or(const { &Class::WIDE })
    }

    /// Records a value's class, if it is an `i64`. An array of those is always wide.
    fn set(&mut self, value: Value, class: Class, origin: &Origin) {
        let of = self.function.type_of(value);
        if of.scalar != ScalarType::I64 {
            return;
        }
        if !class.fits || of.is_array() {
            self.found.first_wide.get_or_insert_with(|| origin.clone());
        }
        if !of.is_array() {
            self.require(class.magnitude());
            self.found.classes.insert(value, class);
        }
    }

    fn require(&mut self, magnitude: Option<Polynomial>) {
        if let Some(magnitude) = magnitude {
            self.guard.require(&magnitude);
        }
    }

    /// Each size must fit, and so must their product.
    fn require_shape<'e>(&mut self, shape: impl IntoIterator<Item = &'e Expr>) {
        let mut elements = Polynomial::from_number(1);
        for size in shape {
            let size = self.guard.magnitude_of(size);
            self.guard.require(&size);
            elements = elements.mul(&size);
        }
        self.guard.require(&elements);
    }

    /// The magnitude of the difference of two values, if both are small.
    fn distance(&self, a: Value, b: Value) -> Option<Polynomial> {
        self.class(a).magnitude().add(&self.class(b).magnitude())
    }

    /// The class of a value from another kernel or function. If that had no 64 bits either, it fits.
    fn foreign(&self) -> Class {
        Class::unbounded(self.index_width == IndexWidth::Only32)
    }

    /// The class of a value that the host passes. The guard covers it only if it is likely to be small.
    fn host_scalar(&mut self, value: Value, expr: &Expr) -> Class {
        let is_guarded = match self.index_width {
            IndexWidth::Only32 => true,
            IndexWidth::Guarded32 => self.index_inputs.contains(&value),
            IndexWidth::Full64 => false,
        };
        match expr.as_integer() {
            Some(number) => Class::constant(number),
            None if is_guarded || self.guard.is_size(expr) => Class::small(self.guard.magnitude_of(expr)),
            None => Class::WIDE,
        }
    }

    fn kernel(&mut self, spec: &KernelSpec) {
        let stage = spec.stage();
        for Capture { value, location } in &spec.captures {
            if self.is_i64(*value) {
                let class =
                    if let Location::Host(expr) = location { self.host_scalar(*value, expr) } else { self.foreign() };
                self.set(*value, class, &spec.origin);
            }
        }
        for StageAxis { index, extent } in spec.stages.iter().flat_map(|stage| &stage.axes) {
            let class = Class::small(self.guard.magnitude_of(extent));
            self.set(*index, class, &spec.origin);
        }
        for stmt in spec.statements() {
            self.statement(stmt);
        }
        if let Some(combiner) = stage.sink.combiner() {
            // The sink's totals pass through memory, where an `i64` has 64 bits.
            if self.index_width != IndexWidth::Only32 {
                self.demoted.extend(&combiner.block.params);
            }
            self.reduction(combiner, stage.values(), &[], &spec.origin);
        }
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            self.statement(stmt);
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        let origin = &stmt.origin;
        for (&index, &range) in stmt.op.indices().iter().zip(stmt.op.ranges()) {
            self.range(index, range, origin);
        }
        let class = match &stmt.op {
            Op::If { then, otherwise, .. } => return self.branch(stmt, then, otherwise),
            Op::Loop { init, body, .. } => return self.repeat(stmt, init, body),
            Op::Parallel(parallel) => return self.parallel(stmt, parallel),
            Op::Const(constant) => Class::constant(constant.to_integer() as i64),
            Op::Prim(prim, args) => self.primitive(stmt.results[0], *prim, args),
            Op::Dim { .. } => match self.facts.host.get(&stmt.results[0]) {
                Some(size) => Class::small(self.guard.magnitude_of(size)),
                // The caller's guard covers the arrays that it gives to a helper.
                None => Class::unbounded(true),
            },
            Op::Load(access) => {
                self.access(access);
                self.element_of(access.array)
            }
            Op::Update(access, _) => {
                self.access(access);
                Class::WIDE
            }
            Op::Call { args, .. } if args.iter().any(|&arg| self.is_i64(arg) && !self.found.fits(arg)) => Class::WIDE,
            Op::Call { .. } => self.foreign(),
            Op::Pays { .. } => Class::WIDE,
            Op::Literal { .. } | Op::Reshape { .. } | Op::Sample { .. } | Op::Check { .. } | Op::Exit { .. } => {
                Class::WIDE
            }
        };
        for &result in &stmt.results {
            self.set(result, class.clone(), origin);
        }
    }

    fn primitive(&mut self, result: Value, prim: Prim, args: &[Value]) -> Class {
        if matches!(prim, Prim::Lt | Prim::Le | Prim::Eq | Prim::Ne | Prim::Min | Prim::Max) {
            // Loop peeling finds where a comparison changes from its operands' difference.
            self.require(self.distance(args[0], args[1]));
        }
        if !self.is_i64(result) {
            return Class::WIDE;
        }
        // A quotient that is multiplied by its divisor again, as a row's number is, must not count as its square.
        if prim == Prim::Div
            && self.index_width != IndexWidth::Full64
            && let Some(dividend) = self.class(args[0]).magnitude()
            && let Some(divisor) = self.facts.host.get(&args[1]).filter(|divisor| divisor.as_constant().is_none())
            && let Some(quotient) = self.guard.quotient(&dividend, divisor)
        {
            return Class::small(quotient);
        }
        let limit = match self.index_width {
            IndexWidth::Full64 => UNGUARDED_GROWTH,
            IndexWidth::Guarded32 if !self.index_inputs.contains(&result) => DATA_GROWTH,
            IndexWidth::Guarded32 => INDEX_GROWTH,
            IndexWidth::Only32 if self.index_inputs.contains(&result) => ONLY_32_GROWTH,
            IndexWidth::Only32 => INDEX_GROWTH,
        };
        let operands: Vec<&Class> = args.iter().map(|&arg| self.class(arg)).collect();
        Class::of_prim(prim, self.function.type_of(args[0]).scalar, &operands, limit)
    }

    /// The class of an array's elements, which is known for a short table of constants, such as a stencil's offsets.
    fn element_of(&self, array: Value) -> Class {
        match self.facts.definitions.get(&array).map(|stmt| &stmt.op) {
            Some(Op::Literal { elements, .. }) if self.is_i64_table(elements) => {
                let classes = elements.iter().map(|&element| self.class(element).clone());
                classes.reduce(|all, class| all.union(&class)).unwrap_or(Class::WIDE)
            }
            _ => Class::WIDE,
        }
    }

    fn is_i64_table(&self, elements: &[Value]) -> bool {
        let is_constant = |&element: &Value| self.is_i64(element) && self.facts.constant(element).is_some();
        elements.len() <= MAX_CLASSIFIED_TABLE && elements.iter().all(is_constant)
    }

    /// Has the guard cover an element's address, and the comparisons that check its indices.
    fn access(&mut self, access: &Access) {
        let Some(shape) = self.facts.shapes.get(&access.array) else { return };
        let mut address = Polynomial::default();
        for (axis, (&index, size)) in access.indices.iter().zip(shape).enumerate() {
            let size = self.guard.magnitude_of(size);
            // An index with no bounds is narrowed only once it is known to be inside its axis.
            let index = self.class(index).magnitude().unwrap_or_else(|| size.clone());
            if access.is_checked(axis) {
                self.guard.require(&index.add(&size));
            }
            address = address.mul(&size).add(&index);
        }
        self.guard.require(&address);
    }

    /// A range's index is held as both its ends are.
    fn range(&mut self, index: Value, range: Range, origin: &Origin) {
        self.require(self.distance(range.start, range.end));
        self.set(index, self.class(range.start).union(self.class(range.end)), origin);
    }

    fn branch(&mut self, stmt: &Stmt, then: &Block, otherwise: &Block) {
        self.block(then);
        self.block(otherwise);
        for (position, &result) in stmt.results.iter().enumerate() {
            let class = self.class(then.results[position]).union(self.class(otherwise.results[position]));
            self.set(result, class, &stmt.origin);
        }
    }

    fn repeat(&mut self, stmt: &Stmt, init: &[Value], body: &Block) {
        let state = stmt.op.loop_state();
        let mut assumed = Vec::new();
        for (member, (&param, &result)) in state.iter().zip(&stmt.results).enumerate() {
            match counter_magnitude(stmt, member, self.facts, |value| self.class(value).magnitude()) {
                Some(magnitude) => {
                    self.set(param, Class::small(magnitude.clone()), &stmt.origin);
                    self.set(result, Class::small(magnitude), &stmt.origin);
                }
                None => {
                    self.assume_state_fits(param, [result], &stmt.origin);
                    assumed.push(member);
                }
            }
        }
        self.block(body);
        for sources in [init, &body.results].into_iter().chain(body.exits().map(|(_, last_state)| last_state)) {
            for &member in &assumed {
                self.confirm_state(&state[member..=member], &sources[member..=member]);
            }
        }
    }

    fn parallel(&mut self, stmt: &Stmt, parallel: &Parallel) {
        // Several ranges may be walked as one.
        let counts = parallel.ranges.iter().map(|range| self.distance(range.start, range.end));
        self.require(counts.reduce(|product, count| product.mul(&count)).flatten());
        self.block(&parallel.body);
        let mut arrays = &stmt.results[..];
        if let Sink::Reduce(combiner) | Sink::Scan(combiner) = &parallel.sink {
            self.reduction(combiner, parallel.operands(), &stmt.results, &stmt.origin);
            arrays = &arrays[parallel.operands().len()..];
        }
        for &result in arrays {
            self.set(result, Class::WIDE, &stmt.origin);
        }
    }

    fn reduction(&mut self, combiner: &Combiner, elements: &[Value], totals: &[Value], origin: &Origin) {
        let (left, right) = combiner.block.params.split_at(elements.len());
        for member in 0..elements.len() {
            let alike = [right[member]].into_iter().chain(totals.get(member).copied());
            self.assume_state_fits(left[member], alike, origin);
        }
        self.block(&combiner.block);
        for sources in [elements, &combiner.neutral, &combiner.block.results] {
            self.confirm_state(left, sources);
        }
    }

    /// Takes a state, and the values that are held as it is, to fit unless it was demoted.
    fn assume_state_fits(&mut self, state: Value, alike: impl IntoIterator<Item = Value>, origin: &Origin) {
        let class = Class::unbounded(!self.demoted.contains(&state));
        for value in [state].into_iter().chain(alike) {
            self.set(value, class.clone(), origin);
        }
    }

    /// Demotes each state that is given a value which does not fit.
    fn confirm_state(&mut self, state: &[Value], sources: &[Value]) {
        for (&state, &source) in state.iter().zip(sources) {
            if self.found.fits(state) && !self.found.fits(source) {
                self.demoted.insert(state);
            }
        }
    }
}
