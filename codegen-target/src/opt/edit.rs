//! Tools for passes that change a function in place.

use rustc_hash::FxHashMap;

use crate::ir::{
    Access, Block, Failure, Function, Label, Op, Origin, Parallel, Prim, Range, Renaming, Scalar, ScalarType, Stmt,
    Type, Value, for_each_value,
};

/// The constants of a simplified function, which are all at its start.
pub(super) struct Constants(FxHashMap<Value, Scalar>);

impl Constants {
    pub fn of(function: &Function) -> Self {
        let constant = |stmt: &Stmt| if let Op::Const(value) = stmt.op { Some((stmt.results[0], value)) } else { None };
        Self(function.body.stmts.iter().filter_map(constant).collect())
    }

    pub fn get(&self, value: Value) -> Option<Scalar> {
        self.0.get(&value).copied()
    }

    /// The value of a constant integer or `bool`.
    pub fn integer(&self, value: Value) -> Option<i128> {
        self.get(value).filter(|value| !value.scalar_type().is_float()).map(Scalar::to_integer)
    }

    /// How many indices these ranges have together, if they are constant.
    pub fn count(&self, ranges: &[Range]) -> Option<u64> {
        ranges.iter().try_fold(1u64, |count, range| {
            let length = self.integer(range.end)? - self.integer(range.start)?;
            Some(count.saturating_mul(length.max(0) as u64))
        })
    }

    /// Whether the operation itself may fail the run.
    pub fn may_fail(&self, op: &Op, function: &Function) -> bool {
        match op {
            Op::Load(access) | Op::Update(access, _) => access.checked != 0,
            Op::Check { .. } | Op::Call { .. } | Op::Sample { .. } => true,
            op => self.may_divide_by_zero(op, function),
        }
    }

    /// Whether the operation is a division of integers whose divisor may be zero.
    pub fn may_divide_by_zero(&self, op: &Op, function: &Function) -> bool {
        let Op::Prim(Prim::Div | Prim::Rem, args) = op else { return false };
        function.type_of(args[1]).scalar.is_integer() && self.integer(args[1]).is_none_or(|divisor| divisor == 0)
    }
}

/// Makes a copy of a statement fit to stand beside the original: it defines new values, which join `renaming`.
pub(crate) fn refresh(mut stmt: Stmt, function: &mut Function, renaming: &mut Renaming) -> Stmt {
    for_each_value(&mut stmt, &mut |value, is_defined| {
        if is_defined {
            renaming.insert(*value, function.new_value(function.type_of(*value)));
        }
        *value = *renaming.get(value).unwrap_or(value);
    });
    stmt
}

/// Runs `edit` on a function's body, with the rest of the function at hand for making values.
pub(crate) fn edit_body<T>(function: &mut Function, edit: impl FnOnce(&mut Function, &mut Block) -> T) -> T {
    let mut body = std::mem::take(&mut function.body);
    let result = edit(function, &mut body);
    function.body = body;
    result
}

/// Appends statements, unsimplified, to a list.
pub(crate) struct Writer<'a> {
    pub function: &'a mut Function,
    pub stmts: &'a mut Vec<Stmt>,
    pub origin: &'a Origin,
}

impl<'a> Writer<'a> {
    pub fn new(function: &'a mut Function, stmts: &'a mut Vec<Stmt>, origin: &'a Origin) -> Self {
        Self { function, stmts, origin }
    }

    pub fn define(&mut self, results: Vec<Value>, op: Op) {
        self.stmts.push(Stmt::new(results, op, self.origin));
    }

    pub fn op(&mut self, of: impl Into<Type>, op: Op) -> Value {
        let result = self.function.new_value(of);
        self.define(vec![result], op);
        result
    }

    pub fn constant(&mut self, value: impl Into<Scalar>) -> Value {
        let value = value.into();
        self.op(value.scalar_type(), Op::Const(value))
    }

    pub fn prim(&mut self, prim: Prim, args: &[Value]) -> Value {
        self.op(
            prim.result_type(|position| self.function.type_of(args[position]).scalar),
            Op::Prim(prim, args.to_vec()),
        )
    }

    pub fn dim(&mut self, array: Value, axis: usize) -> Value {
        self.op(ScalarType::I64, Op::Dim { array, axis })
    }

    /// A load whose indices are known to be in bounds.
    pub fn load(&mut self, array: Value, indices: &[Value]) -> Value {
        let access = Access { array, indices: indices.to_vec(), checked: 0, name: "values".into() };
        self.op(self.function.type_of(array).scalar, Op::Load(access))
    }

    /// Whether an index is in `0..size`.
    pub fn is_within(&mut self, index: Value, size: Value) -> Value {
        let zero = self.constant(0i64);
        let sides = [self.prim(Prim::Le, &[zero, index]), self.prim(Prim::Lt, &[index, size])];
        self.prim(Prim::And, &sides)
    }

    /// Spells out the check of an access along an axis of this size, and gives whether it holds.
    pub fn check_bounds(&mut self, access: &Access, axis: usize, size: Value) -> Value {
        let index = access.indices[axis];
        let ok = self.is_within(index, size);
        let failure = Failure::Bounds { array: access.name.clone(), axis, index, size };
        self.define(Vec::new(), Op::Check { ok, failure });
        ok
    }

    /// New values with the types of these.
    pub fn values_like(&mut self, models: &[Value]) -> Vec<Value> {
        models.iter().map(|&model| self.function.new_value(self.function.type_of(model))).collect()
    }

    /// Adds an operation that may be launched, and so needs a label.
    pub fn operation(&mut self, label: Label, results: Vec<Value>, operation: Parallel) {
        self.stmts.push(Stmt { label, ..Stmt::new(results, Op::Parallel(Box::new(operation)), self.origin) });
    }

    /// A block with no parameters, whose statements `results` writes.
    pub fn block(&mut self, results: impl FnOnce(&mut Writer) -> Vec<Value>) -> Block {
        let mut block = Block::default();
        block.results = results(&mut Writer::new(self.function, &mut block.stmts, self.origin));
        block
    }

    /// Adds a copy of a block's statements with these values for its parameters, and gives its results.
    pub fn inline(&mut self, block: &Block, args: &[Value]) -> Vec<Value> {
        let mut renaming: Renaming = block.params.iter().copied().zip(args.iter().copied()).collect();
        for stmt in &block.stmts {
            self.stmts.push(refresh(stmt.clone(), self.function, &mut renaming));
        }
        for (&original, &copy) in renaming.iter().filter(|(original, _)| !block.params.contains(original)) {
            self.function.name_after(copy, original);
        }
        block.results.iter().map(|value| *renaming.get(value).unwrap_or(value)).collect()
    }

    /// Computes some scalars only if `condition`. Otherwise they are zero.
    pub fn when(&mut self, condition: Value, scalars: impl FnOnce(&mut Writer) -> Vec<Value>) -> Vec<Value> {
        let then = self.block(scalars);
        let results = self.values_like(&then.results);
        let zero = |&value: &Value| self.constant(Scalar::from_bits(self.function.type_of(value).scalar, 0));
        let otherwise = Block { results: results.iter().map(zero).collect(), ..Block::default() };
        self.define(results.clone(), Op::If { condition, then, otherwise });
        results
    }

    /// Folds `values` with an operation, from `first`.
    pub fn fold(&mut self, prim: Prim, first: impl Into<Scalar>, values: &[Value]) -> Value {
        let first = self.constant(first);
        values.iter().fold(first, |total, &value| self.prim(prim, &[total, value]))
    }

    /// Runs `stmt` only if `condition`. Otherwise its results are `fallback`.
    pub fn guard(&mut self, condition: Value, mut stmt: Stmt, fallback: Vec<Value>) {
        let inner = self.values_like(&stmt.results);
        let results = std::mem::replace(&mut stmt.results, inner.clone());
        let then = Block { params: Vec::new(), stmts: vec![stmt], results: inner };
        self.define(results, Op::If { condition, then, otherwise: Block { results: fallback, ..Block::default() } });
    }
}
