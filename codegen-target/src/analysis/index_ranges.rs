//! Decides which `i64` values a kernel may compute as indices, and under what guard.
//!
//! A value's magnitude is bounded by a polynomial in the host's scalars. The host evaluates one polynomial that
//! covers them all, and takes the variant with 32-bit indices if that is small enough.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Facts;
use super::bound::{Class, FITS, Size};
use crate::host_ir::Expr;
use crate::ir::{Access, Block, Combiner, Function, Op, Range, Sink, Stmt, Value};
use crate::spec::{KernelSpec, Location};
use crate::{Origin, Prim, ScalarType};

/// Leaves room for tiles that reach past the end of a range.
pub(crate) const INDEX32_LIMIT: i64 = (1 << 31) - (1 << 25);

/// How a variant computes indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IndexWidth {
    /// In 32 bits, under a guard.
    Guarded32,
    /// In 32 bits, with every `i64`, because the target has no other way.
    Only32,
    /// In 64 bits, for any arguments.
    Full64,
}

impl IndexWidth {
    /// The way to compute indices in 32 bits, on a target that has or lacks 64-bit integers.
    pub fn narrow(has_int64: bool) -> Self {
        if has_int64 { Self::Guarded32 } else { Self::Only32 }
    }

    pub fn scalar(self) -> ScalarType {
        if self == Self::Full64 { ScalarType::I64 } else { ScalarType::I32 }
    }
}

/// The outcome, for one function.
#[derive(Default)]
pub(crate) struct IndexRanges {
    classes: FxHashMap<Value, Class>,
    /// What the host must check.
    pub guard: Option<Expr>,
    /// The first place that needs 64 bits.
    pub first_wide: Option<Origin>,
}

impl IndexRanges {
    /// Whether a value is held as an index.
    pub fn fits(&self, value: Value) -> bool {
        self.classes.get(&value).is_some_and(|class| class.fits)
    }

    /// Whether sums and differences with a value cannot overflow an index.
    pub fn is_small(&self, value: Value) -> bool {
        self.classes.get(&value).is_some_and(|class| class.below.is_some() && class.above.is_some())
    }

    pub fn of_spec(spec: &KernelSpec, facts: &Facts<'_>, index_width: IndexWidth) -> Self {
        let mut analysis = Analysis::new(&spec.function, facts, index_width);
        let shapes = facts.shapes.values().flatten().chain(spec.stage().axes.iter().map(|axis| &axis.1));
        analysis.sizes.extend(shapes.cloned());
        if let ([], [Stmt { op: Op::Parallel(flat), .. }]) = (&spec.stage().axes[..], &spec.stage().body[..]) {
            analysis.sizes.extend(flat.ranges.iter().filter_map(|range| facts.host.get(&range.end).cloned()));
        }
        analysis.indices.extend(spec.stage().results.first().filter(|_| spec.stage().has_key()));
        let stmts: Vec<&Stmt> = spec.statements().collect();
        analysis.settle(&stmts, |analysis| {
            for (value, home) in
                spec.captures.iter().filter(|(value, _)| spec.function.type_of(*value) == ScalarType::I64.into())
            {
                let class = match home {
                    Location::Host(expr) => analysis.host(expr, analysis.indices.contains(value)),
                    _ => analysis.opaque(),
                };
                analysis.set(*value, class, &spec.origin);
            }
            for (index, extent) in &spec.stage().axes {
                let class = Class::small(analysis.atom(extent));
                analysis.set(*index, class, &spec.origin);
            }
            stmts.iter().for_each(|stmt| analysis.statement(stmt));
            if let Some(combiner) = spec.stage().sink.combiner() {
                let values = &spec.stage().results[usize::from(spec.stage().has_key())..];
                combiner.block.params.iter().for_each(|&param| analysis.demote(param));
                analysis.accumulate(combiner, values, &[], &spec.origin);
            }
        });
        let outputs = spec
            .stage()
            .outputs
            .iter()
            .filter_map(|home| if let Location::Memory(array) = home { Some(&array.shape) } else { None });
        let extents: Vec<Expr> = spec.stage().axes.iter().map(|axis| axis.1.clone()).collect();
        let mut shapes: Vec<_> = facts.shapes.iter().collect();
        shapes.sort_by_key(|(value, _)| **value);
        for shape in shapes.into_iter().map(|(_, shape)| shape).chain(outputs).chain([&extents]) {
            let sizes: Vec<Size> = shape.iter().map(|size| analysis.atom(size)).collect();
            analysis.require(&sizes.iter().fold(Size::constant(1), |product, size| product.times(size)));
            sizes.iter().for_each(|size| analysis.require(size));
        }
        analysis.finish()
    }

    pub fn of_helper(helper: &Function, facts: &Facts<'_>, index_width: IndexWidth) -> Self {
        let mut analysis = Analysis::new(helper, facts, index_width);
        let stmts: Vec<&Stmt> = helper.body.stmts.iter().collect();
        analysis.settle(&stmts, |analysis| {
            helper.body.params.iter().for_each(|&param| analysis.set(param, analysis.opaque(), &Origin::default()));
            stmts.iter().for_each(|stmt| analysis.statement(stmt));
        });
        analysis.finish()
    }
}

struct Analysis<'a> {
    function: &'a Function,
    facts: &'a Facts<'a>,
    index_width: IndexWidth,
    found: IndexRanges,
    atoms: Vec<Expr>,
    /// Host scalars that are the size of something, and so not negative and far below 2^63.
    sizes: FxHashSet<Expr>,
    /// Values that an index or a range is computed from.
    indices: FxHashSet<Value>,
    /// Loop state that turned out not to fit.
    demoted: FxHashSet<Value>,
    /// The next states of the innermost loop.
    exits: Vec<Vec<Value>>,
    total: Size,
}

impl<'a> Analysis<'a> {
    fn new(function: &'a Function, facts: &'a Facts<'a>, index_width: IndexWidth) -> Self {
        let (found, atoms, sizes, indices, demoted, exits, total) = Default::default();
        Self { function, facts, index_width, found, atoms, sizes, indices, demoted, exits, total }
    }

    /// Assumes that loop state fits, and tries again whenever some does not.
    fn settle(&mut self, stmts: &[&Stmt], pass: impl Fn(&mut Self)) {
        self.find_indices(stmts);
        for round in 0.. {
            let demoted = self.demoted.len();
            (self.found, self.total) = Default::default();
            pass(self);
            if self.demoted.len() == demoted {
                break;
            }
            // A long chain of demotions would make this quadratic.
            if round == 8 {
                let state =
                    |stmt: &'_ Stmt| stmt.op.blocks().flat_map(|block| block.params.clone()).collect::<Vec<_>>();
                stmts.iter().for_each(|stmt| stmt.walk(&mut |stmt| self.demoted.extend(state(stmt))));
            }
        }
    }

    fn find_indices(&mut self, stmts: &[&Stmt]) {
        let mut pending: Vec<Value> = self.indices.drain().collect();
        let bounds = |range: &Range| [range.start, range.end];
        for stmt in stmts {
            stmt.walk(&mut |stmt| match &stmt.op {
                Op::Load(access) | Op::Update(access, _) => pending.extend(&access.indices),
                Op::Loop { range, .. } => pending.extend(range.iter().flat_map(bounds)),
                Op::Parallel(parallel) => pending.extend(parallel.ranges.iter().flat_map(bounds)),
                _ => {}
            });
        }
        while let Some(value) = pending.pop() {
            if self.indices.insert(value)
                && let Some(Stmt { op: Op::Prim(prim, args), .. }) = self.facts.definitions.get(&value)
            {
                // What is reduced modulo a size may be a hash.
                pending.extend(&args[usize::from(matches!(prim, Prim::Rem | Prim::Select))..]);
                pending.truncate(pending.len() - if matches!(prim, Prim::And | Prim::Shr) { 2 } else { 0 });
            }
        }
    }

    fn finish(mut self) -> IndexRanges {
        let magnitude = |atom: &Expr| match self.sizes.contains(atom) {
            true => atom.clone(),
            false => atom.max(Expr::prim(Prim::Not, vec![atom.clone()])).plus(1u32),
        };
        let terms = self.total.0.iter().map(|(term, &coefficient)| {
            let factors = term.iter().map(|&atom| magnitude(&self.atoms[usize::from(atom)]));
            Expr::product(factors.chain([Expr::from(coefficient.min(i64::MAX as u64) as i64)]))
        });
        self.found.guard = (self.index_width != IndexWidth::Full64).then(|| Expr::sum(terms).lt(INDEX32_LIMIT));
        self.found
    }

    fn atom(&mut self, expr: &Expr) -> Size {
        if let Some(value) = expr.as_integer() {
            return Size::constant(value.unsigned_abs());
        }
        if let Some((base, offset)) = expr.as_shifted() {
            return self.atom(base).plus(&Size::constant(offset.unsigned_abs()));
        }
        let number = self.atoms.iter().position(|atom| atom == expr).unwrap_or_else(|| {
            self.atoms.push(expr.clone());
            self.atoms.len() - 1
        });
        Size([([number as u16].into_iter().collect(), 1)].into())
    }

    fn host(&mut self, expr: &Expr, is_index: bool) -> Class {
        let is_size = self.sizes.contains(expr) || expr.as_shifted().is_some_and(|(base, _)| self.sizes.contains(base));
        let is_assumed =
            self.index_width == IndexWidth::Only32 || (is_index && self.index_width == IndexWidth::Guarded32);
        match expr.as_integer() {
            Some(value) if value.unsigned_abs() > 1 << 28 => self.fitting(i32::try_from(value).is_ok()),
            None if !is_assumed && !is_size => Class::default(),
            _ => Class::small(self.atom(expr)),
        }
    }

    fn fitting(&self, fits: bool) -> Class {
        Class { fits, ..Class::default() }
    }

    /// A value from another kernel or function. If that had no 64 bits either, it fits.
    fn opaque(&self) -> Class {
        self.fitting(self.index_width == IndexWidth::Only32)
    }

    fn demote(&mut self, value: Value) {
        if self.index_width != IndexWidth::Only32 {
            self.demoted.insert(value);
        }
    }

    fn require(&mut self, size: &Size) {
        self.total = std::mem::take(&mut self.total).join(size);
    }

    fn class(&self, value: Value) -> Class {
        self.found.classes.get(&value).cloned().unwrap_or_default()
    }

    fn size(&self, value: Value) -> Option<Size> {
        self.found.classes.get(&value)?.size()
    }

    fn set(&mut self, value: Value, class: Class, origin: &Origin) {
        let ty = self.function.type_of(value);
        if ty.scalar != ScalarType::I64 {
            return;
        }
        if !class.fits || ty.is_array() {
            self.found.first_wide.get_or_insert_with(|| origin.clone());
        }
        if !ty.is_array() {
            class.size().inspect(|size| self.require(size));
            self.found.classes.insert(value, class);
        }
    }

    /// The class of a sum or product, unless its guard would be likely to fail.
    fn grown(&self, value: Value, size: Option<Size>) -> Class {
        let (degree, coefficient) = match self.index_width {
            IndexWidth::Full64 => (1, 256),
            IndexWidth::Guarded32 if !self.indices.contains(&value) => (1, 4),
            _ => (5, 1 << 16),
        };
        size.filter(|size| size.is_within(degree, coefficient)).map(Class::small).unwrap_or_default()
    }

    fn prim(&mut self, result: Value, prim: Prim, args: &[Value]) -> Class {
        let (a, b) = (self.class(args[0]), self.class(*args.last().expect("a primitive has operands")));
        let sum = a.size().zip(b.size()).map(|(a, b)| a.plus(&b));
        if matches!(prim, Prim::Lt | Prim::Le | Prim::Eq | Prim::Ne | Prim::Min | Prim::Max) {
            // The interior of a range is found from the operands' difference.
            sum.iter().for_each(|sum| self.require(sum));
        }
        let natural = args.iter().find_map(|&arg| self.facts.constant(arg)).filter(|&constant| constant >= 0);
        let right = self.facts.constant(args[args.len() - 1]).filter(|&constant| constant >= 0);
        match prim {
            Prim::Add | Prim::Sub | Prim::Span => self.grown(result, sum),
            Prim::Mul => self.grown(result, a.size().zip(b.size()).map(|(a, b)| a.times(&b))),
            Prim::Shl => {
                let scale = right.filter(|&count| count < 16).map(|count| Size::constant(1 << count));
                self.grown(result, a.size().zip(scale).map(|(a, scale)| a.times(&scale)))
            }
            Prim::Neg | Prim::Abs => a.size().map(Class::small).unwrap_or_default(),
            Prim::Div | Prim::Shr => {
                a.size().map_or_else(|| self.fitting(a.fits && (prim == Prim::Shr || right.is_some())), Class::small)
            }
            Prim::Rem => b.size().or(a.size()).map_or_else(|| self.fitting(a.fits || b.fits), Class::small),
            Prim::And if natural.is_some_and(|mask| mask <= 1 << 28) => {
                Class::small(Size::constant(natural.unwrap_or(0) as u64))
            }
            Prim::And | Prim::Or | Prim::Xor | Prim::Not => self.fitting(a.fits && b.fits),
            Prim::Min => {
                let joined = a.join(&b);
                Class::between(joined.fits, joined.below, b.above.or(a.above))
            }
            Prim::Max => {
                let joined = a.join(&b);
                Class::between(joined.fits, b.below.or(a.below), joined.above)
            }
            Prim::Select => self.class(args[1]).join(&b),
            Prim::Convert(_) => match self.function.type_of(args[0]).scalar {
                ScalarType::I64 => a,
                ScalarType::I32 => FITS,
                from if !from.is_float() && from.bytes() <= 2 => Class::small(Size::constant(1 << (8 * from.bytes()))),
                _ => Class::default(),
            },
            _ => Class::default(),
        }
    }

    fn access(&mut self, access: &Access) {
        let Some(shape) = self.facts.shapes.get(&access.array) else { return };
        let mut address = Size::default();
        for (axis, (&index, size)) in access.indices.iter().zip(shape).enumerate() {
            let size = self.atom(size);
            let index = self.size(index).unwrap_or_else(|| size.clone());
            if access.checked >> axis & 1 == 1 {
                self.require(&index.clone().plus(&size));
            }
            address = address.times(&size).plus(&index);
        }
        self.require(&address);
    }

    fn block(&mut self, block: &Block) {
        block.stmts.iter().for_each(|stmt| self.statement(stmt));
    }

    fn index(&mut self, index: Value, range: Range, origin: &Origin) {
        let (start, end) = (self.class(range.start), self.class(range.end));
        if let Some((start, end)) = start.size().zip(end.size()) {
            self.require(&start.plus(&end));
        }
        // The counter is held as both bounds are.
        self.set(index, start.join(&end), origin);
    }

    fn assume_state(&mut self, state: impl IntoIterator<Item = Value>, key: Value, origin: &Origin) {
        state.into_iter().for_each(|value| self.set(value, self.fitting(!self.demoted.contains(&key)), origin));
    }

    fn check_state(&mut self, key: Value, sources: impl IntoIterator<Item = Value>) {
        if self.found.fits(key) && !sources.into_iter().all(|source| self.found.fits(source)) {
            self.demoted.insert(key);
        }
    }

    fn accumulate(&mut self, combiner: &Combiner, values: &[Value], results: &[Value], origin: &Origin) {
        let Block { params, results: combined, .. } = &combiner.block;
        for at in 0..values.len() {
            let state = [params[at], params[values.len() + at]].into_iter().chain(results.get(at).copied());
            self.assume_state(state, params[at], origin);
        }
        self.block(&combiner.block);
        for at in 0..values.len() {
            self.check_state(params[at], [values[at], combiner.neutral[at], combined[at]]);
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        let origin = &stmt.origin;
        let class = match &stmt.op {
            Op::Const(value) => self.host(&Expr::Const(*value), true),
            Op::Prim(prim, args) => self.prim(stmt.results[0], *prim, args),
            Op::Dim { .. } => self.facts.host.get(&stmt.results[0]).map_or(FITS, |size| Class::small(self.atom(size))),
            Op::Load(access) | Op::Update(access, _) => {
                self.access(access);
                Class::default()
            }
            Op::Call { args, .. } => {
                let is_wide =
                    |arg: &Value| self.function.type_of(*arg) == ScalarType::I64.into() && !self.found.fits(*arg);
                self.fitting(self.opaque().fits && !args.iter().any(is_wide))
            }
            Op::If { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|block| self.block(block));
                for (at, &result) in stmt.results.iter().enumerate() {
                    self.set(result, self.class(then.results[at]).join(&self.class(otherwise.results[at])), origin);
                }
                return;
            }
            Op::Loop { range, init, body } => {
                range.inspect(|&range| self.index(body.params[0], range, origin));
                let state = &body.params[usize::from(range.is_some())..];
                state
                    .iter()
                    .zip(&stmt.results)
                    .for_each(|(&param, &result)| self.assume_state([param, result], param, origin));
                let outer = std::mem::replace(&mut self.exits, vec![init.clone(), body.results.clone()]);
                self.block(body);
                let sources = std::mem::replace(&mut self.exits, outer);
                (0..state.len()).for_each(|at| self.check_state(state[at], sources.iter().map(|values| values[at])));
                return;
            }
            Op::Exit { state, .. } => return self.exits.push(state.clone()),
            Op::Parallel(parallel) => {
                let indices = &parallel.body.params;
                indices.iter().zip(&parallel.ranges).for_each(|(&index, &range)| self.index(index, range, origin));
                // Several ranges may be walked as one.
                let count = |range: &Range| Some(self.size(range.start)?.plus(&self.size(range.end)?));
                let counts: Option<Vec<Size>> = parallel.ranges.iter().map(count).collect();
                let product = counts.and_then(|counts| counts.into_iter().reduce(|a, b| a.times(&b)));
                product.iter().for_each(|product| self.require(product));
                self.block(&parallel.body);
                match &parallel.sink {
                    Sink::Reduce(combiner) | Sink::Scan(combiner) => {
                        return self.accumulate(combiner, &parallel.body.results, &stmt.results, origin);
                    }
                    _ => Class::default(),
                }
            }
            Op::Literal { .. } | Op::Reshape { .. } | Op::Sample { .. } | Op::Check { .. } => Class::default(),
        };
        stmt.results.iter().for_each(|&result| self.set(result, class.clone(), origin));
    }
}
