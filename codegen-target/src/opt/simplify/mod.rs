//! Rebuilds a function statement by statement, simplifying each as it is emitted.
//!
//! One walk folds constants, shares and hoists common work, resolves sizes and removes the checks that ranges prove.
//! It also carries out the fusion and unrolling that other passes have decided on, so that what they put together is
//! simplified at once. It leaves dead code behind.
//!
//! It reads the *old* function and writes the *new* one, and `env` maps the values of the first to those of the second.
//! Sharing is value numbering in scoped tables (Briggs, Cooper and Simpson, "Value Numbering", 1997).
//!
//! | Module | Has |
//! |---|---|
//! | `emit` | scopes, and where in them a new statement goes |
//! | `algebra`, `arrays`, `control`, `parallel` | the rewrites of each kind of operation |
//! | `linear`, `facts`, `counters` | what is known of integers |
//! | `prove` | what follows from that |

mod algebra;
mod arrays;
mod control;
mod counters;
mod emit;
mod facts;
mod linear;
mod parallel;
mod prove;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use self::emit::{Key, Place, Scope, ScopeKind, Tag};
use self::facts::Fact;
use self::linear::Linear;
use super::edit::Constants;
use crate::analysis::Interval;
use crate::ir::{
    Block, Dimension, Failure, Function, Input, Label, LoopId, Op, Origin, Prim, Scalar, ScalarType, Signature, Stmt,
    Value,
};

type Values = SmallVec<[Value; 4]>;

/// The size of each axis of an array, where it is known.
pub(crate) type Shape = SmallVec<[Option<Value>; 3]>;

/// What an entry's parameters are.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub signature: &'a Signature,
    pub inputs: &'a [Input],
    pub fixed: &'a [(usize, Scalar)],
}

/// What other passes ask for, in terms of the function's present values.
#[derive(Default)]
pub(super) struct Requests {
    /// Draws no conclusion from a branch or a range. Sizes inside a body must first be found as they are written,
    /// because they count even where the body never runs.
    pub ignore_context: bool,
    /// Arrays whose loads compute the element instead.
    pub fused: FxHashSet<Value>,
    /// Those among them that nothing else uses, each with the shape of what its map's body gives.
    pub removed: FxHashMap<Value, Vec<usize>>,
    /// Loops and nested operations to unroll in full.
    pub unrolled: FxHashSet<LoopId>,
    /// Small arrays that pass through branches and loops as scalars.
    pub split: FxHashSet<Value>,
}

impl Requests {
    fn unrolls(&self, stmt: &Stmt) -> bool {
        stmt.loop_id().is_some_and(|id| self.unrolled.contains(&id))
    }
}

/// How a value was made, as far as that helps.
#[derive(Clone, Default)]
enum Def {
    #[default]
    Unknown,
    Const(Scalar),
    /// The last operand is repeated to make three.
    Prim(Prim, [Value; 3]),
    /// The condition and the sides of a branch. The sides are out of scope, so they serve only in proofs.
    Choice([Value; 3]),
    Literal(Rc<[Value]>),
    Reshape(Value),
}

/// What is known of a new value wherever it is in scope.
struct Info {
    place: Place,
    def: Def,
    /// Its least and greatest value, for an integer or `bool`.
    bounds: Interval,
    /// The affine form that it equals without wrapping, if that is not just itself.
    linear: Option<Box<Linear>>,
    shape: Shape,
    /// Whether it follows from the entry's scalars and sizes alone.
    from_inputs: bool,
    /// The facts in force that can bound it.
    facts: SmallVec<[u32; 2]>,
    /// A value that it is known to equal here.
    same: Option<Value>,
}

struct Simplifier<'a> {
    old: &'a Function,
    old_constants: Constants,
    requests: &'a Requests,
    /// The new value for each old one.
    env: Vec<Value>,
    /// The map that makes each fused array.
    producers: FxHashMap<Value, &'a Stmt>,
    /// Axes of old loop states that were found to change their size.
    resized: FxHashSet<(Value, usize)>,
    new: Function,
    info: Vec<Info>,
    scopes: Vec<Scope>,
    scopes_opened: u32,
    constants: Vec<Stmt>,
    emitted: FxHashMap<Key, (Value, Place)>,
    facts: Vec<Fact>,
    origin: &'a Origin,
    label: &'a Label,
    /// The maps whose bodies were emitted into that of the innermost open parallel operation.
    fused: Vec<Label>,
}

/// Simplifies an entry's function, or with no `inputs` a helper. Gives the shapes of its arrays.
pub(super) fn simplify(
    function: &mut Function,
    inputs: Option<Inputs>,
    requests: &Requests,
) -> FxHashMap<Value, Shape> {
    let values = function.types.len();
    let nowhere = Origin::default();
    let unlabelled = Label::default();
    let mut simplifier = Simplifier {
        old: function,
        old_constants: Constants::of(function),
        requests,
        env: vec![Value(u32::MAX); values],
        producers: FxHashMap::default(),
        resized: FxHashSet::default(),
        new: Function { name: function.name.clone(), ..Function::default() },
        info: Vec::with_capacity(values),
        scopes: Vec::new(),
        scopes_opened: 0,
        constants: Vec::new(),
        emitted: FxHashMap::with_capacity_and_hasher(values, Default::default()),
        facts: Vec::new(),
        origin: function.body.stmts.first().map_or(&nowhere, |stmt| &stmt.origin),
        label: &unlabelled,
        fused: Vec::new(),
    };
    simplifier.open(if inputs.is_some() { ScopeKind::Entry } else { ScopeKind::Helper });
    let params = simplifier.params(&function.body.params);
    if let Some(inputs) = inputs {
        simplifier.describe_inputs(inputs, &params);
    }
    let results = simplifier.block(&function.body);
    let mut body = simplifier.close(params, results);
    body.stmts.splice(..0, simplifier.constants);
    let shapes = (0..).map(Value).zip(simplifier.info).filter(|(_, info)| !info.shape.is_empty());
    *function = Function { body, ..simplifier.new };
    shapes.map(|(array, info)| (array, info.shape)).collect()
}

impl<'a> Simplifier<'a> {
    fn describe_inputs(&mut self, Inputs { signature, inputs, fixed }: Inputs, params: &[Value]) {
        let old = &self.old.body.params;
        for param in params {
            self.info[param.index()].from_inputs = true;
        }
        for &(position, value) in fixed {
            self.env[old[position].index()] = self.constant(value);
        }
        let name = |input: &Input| match *input {
            Input::Size(k) => signature.sizes[k].as_str(),
            Input::Argument(k) | Input::Raw(k) => signature.params[k].name.as_str(),
        };
        let named: FxHashMap<_, _> = inputs.iter().map(name).zip(0..).collect();
        let most = Interval::SIZES.greatest;
        for size in signature.params.iter().flat_map(|port| &port.shape) {
            // `Signature::bind` lets no other values pass.
            let allowed = if let Dimension::Named(_) = size { Interval::SIZES } else { Interval::new(-most, most) };
            for &position in size.names().into_iter().filter_map(|name| named.get(name)) {
                self.narrow(params[position], allowed);
            }
        }
        let value_of = |name: &str| named.get(name).map(|&position: &usize| old[position]);
        for (input, param) in inputs.iter().zip(params) {
            let Input::Argument(k) = *input else { continue };
            for (axis, declared) in signature.params[k].shape.iter().enumerate() {
                let mut size = self.declared_size(declared, &value_of);
                if let (Dimension::Computed(_), Some(size)) = (declared, &mut size) {
                    let zero = self.index(0);
                    *size = self.prim(Prim::Span, &[zero, *size]);
                    self.narrow(*size, Interval::SIZES);
                }
                self.info[param.index()].shape[axis] = size;
            }
        }
    }

    /// Records bounds that a value has on every run.
    fn narrow(&mut self, value: Value, bounds: Interval) {
        let narrowed = self.bounds(value).intersection(&bounds);
        // They are empty only if fixed values leave no argument that fits.
        if narrowed.least <= narrowed.greatest {
            self.info[value.index()].bounds = narrowed;
        }
    }

    /// `value_of` gives the old value of a name.
    fn declared_size(&mut self, size: &Dimension, value_of: &impl Fn(&str) -> Option<Value>) -> Option<Value> {
        match size {
            Dimension::Fixed(size) => Some(self.index(*size as i64)),
            Dimension::Named(name) => value_of(name).map(|old| self.get(old)),
            Dimension::Computed(formula) => {
                let operands =
                    [self.declared_size(&formula.left, value_of)?, self.declared_size(&formula.right, value_of)?];
                Some(self.prim(formula.operator.prim(), &operands))
            }
            Dimension::Any => None,
        }
    }

    fn scalar_type(&self, value: Value) -> ScalarType {
        self.new.type_of(value).scalar
    }

    /// The new value that stands for an old one here.
    fn get(&self, old: Value) -> Value {
        self.resolve(self.env[old.index()])
    }

    fn get_all(&self, old: &[Value]) -> Values {
        old.iter().map(|&value| self.get(value)).collect()
    }

    fn set_all(&mut self, old: &[Value], new: &[Value]) {
        for (old, &new) in old.iter().zip(new) {
            self.env[old.index()] = new;
            if let Some(name) = self.old.names.get(old)
                && self.constant_of(new).is_none()
            {
                self.new.names.entry(new).or_insert_with(|| name.clone());
            }
        }
    }

    /// New values in the present scope, of which nothing is known, to stand for `old`.
    fn params(&mut self, old: &[Value]) -> Values {
        let new: Values = old.iter().map(|&value| self.fresh(self.old.type_of(value), self.depth())).collect();
        self.set_all(old, &new);
        new
    }

    /// Lets a block's parameters stand for these values, which keep their own names.
    fn bind(&mut self, params: &[Value], values: impl IntoIterator<Item = Value>) {
        for (param, value) in params.iter().zip(values) {
            self.env[param.index()] = value;
        }
    }

    /// Emits a block's statements into the present scope, and gives its results.
    fn block(&mut self, block: &'a Block) -> Values {
        let outer_origin = self.origin;
        let outer_label = self.label;
        for stmt in &block.stmts {
            self.origin = &stmt.origin;
            self.label = &stmt.label;
            let results = self.stmt(stmt);
            self.set_all(&stmt.results, &results);
        }
        self.origin = outer_origin;
        self.label = outer_label;
        self.get_all(&block.results)
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Values {
        match &stmt.op {
            Op::If { condition, then, otherwise } => self.conditional(stmt, *condition, then, otherwise),
            Op::Loop { range, init, body } => self.repeat(stmt, *range, init, body),
            Op::Parallel(parallel) => self.parallel(stmt, parallel),
            Op::Load(access) => smallvec![self.load(access)],
            _ => self.simple(stmt),
        }
    }

    /// Emits an operation that leads to no other block.
    fn simple(&mut self, stmt: &'a Stmt) -> Values {
        let result = match &stmt.op {
            Op::Const(value) => self.constant(*value),
            Op::Prim(prim, args) => self.prim(*prim, &self.get_all(args)),
            Op::Dim { array, axis } => self.dim(self.get(*array), *axis),
            Op::Update(access, value) => self.update(access, self.get(*value)),
            Op::Literal { shape, elements } => {
                self.literal(self.old.type_of(stmt.results[0]).scalar, shape, &self.get_all(elements))
            }
            Op::Reshape { array, dims } => self.reshape(self.get(*array), &self.get_all(dims)),
            Op::Exit { when, state } => {
                self.exit(self.get(*when), &self.get_all(state));
                return Values::new();
            }
            Op::Pays { form, operands } => {
                let op = Op::Pays { form: *form, operands: self.get_all(operands).into_vec() };
                self.emit(self.depth(), ScalarType::Bool, op)
            }
            _ => return self.opaque(stmt),
        };
        smallvec![result]
    }

    /// Emits a check, a sample or a call.
    fn opaque(&mut self, stmt: &Stmt) -> Values {
        let mut op = stmt.op.clone();
        let mut operands = Values::new();
        op.for_each_operand_mut(|value| {
            *value = self.get(*value);
            operands.push(*value);
        });
        let tag = match op {
            Op::Check { ok, failure } => {
                self.check(ok, failure);
                return Values::new();
            }
            Op::Call { helper, .. } => Tag::Call(helper),
            _ => Tag::Sample,
        };
        let key = Key(tag, operands);
        if let Some(first) = self.find(&key) {
            // The results of one statement have consecutive numbers.
            return (first.0..).take(stmt.results.len()).map(Value).collect();
        }
        let results = self.params(&stmt.results);
        self.remember(key, results.first().copied().unwrap_or(Value(0)), self.depth());
        self.push(self.depth(), &results, op);
        results
    }

    fn check(&mut self, ok: Value, failure: Failure) {
        // An assertion is kept beside an equal check of another kind, which may be dropped with an unused value.
        let key = Key(Tag::Check { droppable: matches!(failure, Failure::Bounds { .. }) }, smallvec![ok]);
        if self.truth(ok) == Some(true) || self.find(&key).is_some() {
            return;
        }
        self.remember(key, ok, self.depth());
        let equal_sizes = if let Failure::Sizes { sizes, .. } = failure { Some(sizes) } else { None };
        self.push(self.depth(), &[], Op::Check { ok, failure });

        // A device goes on after a failure, so only a check that the host surely makes proves anything.
        if let Some(sizes) = equal_sizes
            && self.scope().is_run_by_host
        {
            self.assume(ok, true);
            if matches!(self.info(ok).def, Def::Prim(Prim::Eq, [a, b, _]) if [a, b] == sizes || [b, a] == sizes) {
                self.equate(sizes);
            }
        } else if self.scope().kind == ScopeKind::Entry && self.info(ok).from_inputs {
            self.assume(ok, true);
        }
    }
}
