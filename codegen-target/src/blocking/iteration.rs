//! The indices of a loop's body as affine forms, and copies of its arithmetic for other iterations.
//!
//! The forms wrap, as the IR does. They are only compared with each other. Each length that the blocked form needs is
//! computed by a copy of the program's own arithmetic.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    Affine, Block, Function, Op, Parallel, Prim, Range, Renaming, ScalarType, Sink, Stmt, Value, backward_slice,
};
use crate::opt::{Writer, refresh};

/// Indices are followed through this many operations.
const MAX_DEPTH: u32 = 8;

pub(super) type Form = Affine<Value>;

/// The iterations of one block.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub first: Value,
    /// At least one.
    pub count: Value,
    pub end: Value,
}

/// The constants of a function, and how its other `i64`s are computed.
pub(super) struct Arithmetic(FxHashMap<Value, Op>);

impl Arithmetic {
    pub fn of(function: &Function) -> Self {
        let mut operations = FxHashMap::default();
        function.body.walk(&mut |stmt| match stmt.op {
            Op::Prim(..) if function.type_of(stmt.results[0]).scalar != ScalarType::I64 => {}
            Op::Prim(..) | Op::Const(_) => _ = operations.insert(stmt.results[0], stmt.op.clone()),
            _ => {}
        });
        Self(operations)
    }

    fn form(&self, value: Value, depth: u32) -> Form {
        let form = |value| self.form(value, depth - 1);
        match self.0.get(&value) {
            Some(Op::Const(constant)) => Form::constant(constant.bits() as i64),
            Some(Op::Prim(Prim::Add, args)) if depth > 0 => form(args[0]).plus(1, &form(args[1])),
            Some(Op::Prim(Prim::Sub, args)) if depth > 0 => form(args[0]).minus(&form(args[1])),
            Some(Op::Prim(Prim::Neg, args)) if depth > 0 => form(args[0]).times(-1),
            Some(Op::Prim(Prim::Mul, args))
                if let Some(Op::Const(factor)) = self.0.get(&args[1])
                    && depth > 0 =>
            {
                form(args[0]).times(factor.bits() as i64)
            }
            _ => Form::atom(value),
        }
    }
}

/// How the length of a range changes from one iteration to the next, as long as it is not empty.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trend {
    Shrinks,
    Stays,
    Grows,
}

/// The body of a `for` loop.
pub(super) struct Iteration<'a> {
    arithmetic: &'a Arithmetic,
    pub body: &'a Block,
    /// The values that it defines, at any depth.
    own: FxHashSet<Value>,
}

/// An array of a loop's state that changes only by stores to regions, which stand directly in the body.
pub(super) struct Updated<'a> {
    /// Its position in the state.
    pub member: usize,
    /// The array at the start of an iteration, and after each store.
    pub versions: Vec<Value>,
    /// The position of each store in the body, and the store.
    pub stores: Vec<(usize, &'a Parallel)>,
}

impl<'a> Iteration<'a> {
    pub fn new(arithmetic: &'a Arithmetic, body: &'a Block) -> Self {
        let mut own: FxHashSet<Value> = body.params.iter().copied().collect();
        body.walk(&mut |stmt| own.extend(stmt.results.iter().chain(stmt.op.blocks().flat_map(|block| &block.params))));
        Self { arithmetic, body, own }
    }

    pub fn index(&self) -> Value {
        self.body.params[0]
    }

    pub fn state(&self) -> &'a [Value] {
        &self.body.params[1..]
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        !self.own.contains(&value)
    }

    pub fn form(&self, value: Value) -> Form {
        self.arithmetic.form(value, MAX_DEPTH)
    }

    /// The form's coefficient of the loop's index, if all else in it is invariant.
    pub fn slope(&self, form: &Form) -> Option<i64> {
        let is_affine = form.atoms().all(|&atom| atom == self.index() || self.is_invariant(atom));
        is_affine.then(|| form.coefficient(self.index()))
    }

    /// The length of a range that is not empty.
    pub fn length(&self, range: Range) -> Form {
        match self.arithmetic.0.get(&range.end) {
            Some(Op::Prim(Prim::Span, ends)) if self.form(range.start).as_constant() == Some(0) => {
                self.length(Range { start: ends[0], end: ends[1] })
            }
            _ => self.form(range.end).minus(&self.form(range.start)),
        }
    }

    pub fn trend(&self, range: Range) -> Option<Trend> {
        match self.slope(&self.length(range))? {
            -1 => Some(Trend::Shrinks),
            0 => Some(Trend::Stays),
            1 => Some(Trend::Grows),
            _ => None,
        }
    }

    pub fn updated_arrays(&self) -> Vec<Updated<'a>> {
        (0..self.state().len()).filter_map(|member| self.updated(member)).collect()
    }

    fn updated(&self, member: usize) -> Option<Updated<'a>> {
        let mut versions = vec![self.body.results[member]];
        let mut stores = Vec::new();
        while versions[0] != self.state()[member] {
            let position = self.body.stmts.iter().position(|stmt| stmt.results == [versions[0]])?;
            let store = self.body.stmts[position].op.as_parallel().filter(|store| store.sink.is_region())?;
            let Sink::Scatter { bases, .. } = &store.sink else { return None };
            versions.insert(0, bases[0]);
            stores.insert(0, (position, store));
        }
        (!stores.is_empty()).then_some(Updated { member, versions, stores })
    }

    /// The forms of the indices at which a region is stored.
    pub fn places(&self, store: &Parallel) -> Vec<Form> {
        store.body.results[1..store.sink.key_count()].iter().map(|&index| self.form(index)).collect()
    }

    /// The statements of the body that some values follow from, unless they need more than the loop's index, invariants,
    /// and loads that are allowed.
    pub fn slice(&self, values: Vec<Value>, function: &Function, arrays: &[Value]) -> Option<Vec<&'a Stmt>> {
        let slice = self.scalar_slice(&self.body.stmts, values.clone(), function);
        let is_at_hand = |value: Value| {
            let is_computed = slice.iter().any(|stmt| stmt.results == [value]);
            is_computed || value == self.index() || self.is_invariant(value) || arrays.contains(&value)
        };
        let mut needed = slice.iter().flat_map(|stmt| stmt.inputs()).chain(values);
        (slice.iter().all(|stmt| is_scalar_work(stmt, function)) && needed.all(is_at_hand)).then_some(slice)
    }

    /// The statements that the scalars among some values follow from. Arrays are taken as given.
    pub fn scalar_slice<'s>(&self, stmts: &'s [Stmt], values: Vec<Value>, function: &Function) -> Vec<&'s Stmt> {
        let mut wanted = FxHashSet::from_iter(values);
        let mut needed = Vec::new();
        for stmt in stmts.iter().rev() {
            if stmt.results.iter().any(|&result| wanted.contains(&result) && !function.type_of(result).is_array()) {
                wanted.extend(stmt.inputs());
                needed.insert(0, stmt);
            }
        }
        needed
    }

    /// Computes the length that a range with a [trend](Self::trend) has in the iteration `at`. It may stand in a
    /// parallel operation of the body.
    pub fn write_length(&self, writer: &mut Writer, range: Range, at: Value) -> Value {
        let mut arithmetic = Vec::new();
        self.body.walk(&mut |stmt| arithmetic.extend(matches!(stmt.op, Op::Prim(..)).then(|| stmt.clone())));
        let mut renaming = Renaming::from_iter([(self.index(), at)]);
        // A term that cancels out of the length may be anything.
        let zero = writer.constant(0i64);
        let slice = backward_slice(&arithmetic, [range.start, range.end]);
        for value in slice.iter().flat_map(|stmt| stmt.inputs()).filter(|&value| !self.is_invariant(value)) {
            renaming.entry(value).or_insert(zero);
        }
        copy(writer, slice, &mut renaming);
        let ends = [range.start, range.end].map(|end| renamed(&renaming, end));
        writer.prim(Prim::Span, &ends)
    }
}

/// Whether a statement is a load, or arithmetic that cannot fail.
pub(super) fn is_scalar_work(stmt: &Stmt, function: &Function) -> bool {
    match stmt.op {
        Op::Prim(Prim::Div | Prim::Rem, _) => function.type_of(stmt.results[0]).scalar.is_float(),
        Op::Prim(..) | Op::Load(_) => true,
        _ => false,
    }
}

/// Adds copies of statements, whose new values join `renaming`.
pub(super) fn copy<'s>(writer: &mut Writer, stmts: impl IntoIterator<Item = &'s Stmt>, renaming: &mut Renaming) {
    for stmt in stmts {
        writer.stmts.push(refresh(stmt.clone(), writer.function, renaming));
    }
}

pub(super) fn renamed(renaming: &Renaming, value: Value) -> Value {
    *renaming.get(&value).unwrap_or(&value)
}
