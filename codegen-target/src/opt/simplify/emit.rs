//! Where new statements go: scopes, hoisting and the sharing of equal work.

use super::{Def, Info, Shape, Simplifier, Values};
use crate::analysis::Interval;
use crate::ir::{Block, Op, Prim, Scalar, Stmt, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScopeKind {
    Entry,
    Helper,
    Branch,
    Loop,
    Body,
    Combiner,
}

/// For each state of a loop or result of a branch: its shape, if it is an array that passes as scalars.
pub(super) type Split = Vec<Option<Vec<usize>>>;

/// A block that is being built.
pub(super) struct Scope {
    pub kind: ScopeKind,
    /// Tells it from earlier scopes at the same depth.
    serial: u32,
    stmts: Vec<Stmt>,
    /// Whether it is in a parallel body or a helper.
    pub on_device: bool,
    /// Whether the host itself runs it. A loop with no parallel operation may become a kernel.
    pub is_run_by_host: bool,
    /// The least depth to which integer work may be hoisted.
    pub integer_floor: usize,
    /// The same for floats and loads, which stay on the device.
    pub floor: usize,
    /// How many facts were in force when it was opened.
    pub facts: usize,
    /// The values that are known in it to equal others.
    pub equated: Vec<Value>,
    /// For a loop: which states are split into scalars.
    pub split: Split,
    /// For a loop: the sizes of each state at each exit.
    pub exits: Vec<Vec<Values>>,
}

/// One scope, which may have been closed since.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub depth: usize,
    serial: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Tag {
    Const(Scalar),
    Prim(Prim),
    Load,
    Reshape,
    Sample,
    Check { droppable: bool },
    Call(usize),
}

/// An operation and its operands.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key(pub Tag, pub Values);

impl Simplifier<'_> {
    pub fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    pub fn scope(&self) -> &Scope {
        &self.scopes[self.depth()]
    }

    pub fn scope_mut(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the function's own scope is open")
    }

    pub fn open(&mut self, kind: ScopeKind) {
        let depth = self.scopes.len();
        let outer = self.scopes.last();
        let was_on_device = outer.is_some_and(|outer| outer.on_device);
        let integer_floor = outer.map_or(0, |outer| outer.integer_floor);
        let floor = outer.map_or(0, |outer| outer.floor);
        let on_device = was_on_device || matches!(kind, ScopeKind::Helper | ScopeKind::Body | ScopeKind::Combiner);
        // An operator is emitted many times and in many places, so it must stay whole.
        let is_sealed = kind == ScopeKind::Combiner;
        self.scopes_opened += 1;
        self.scopes.push(Scope {
            kind,
            serial: self.scopes_opened,
            stmts: Vec::new(),
            on_device,
            is_run_by_host: kind == ScopeKind::Entry,
            integer_floor: if is_sealed { depth } else { integer_floor },
            floor: if is_sealed || on_device != was_on_device { depth } else { floor },
            facts: self.facts.len(),
            equated: Vec::new(),
            split: Vec::new(),
            exits: Vec::new(),
        });
    }

    pub fn close(&mut self, params: Values, results: Values) -> Block {
        let scope = self.scopes.pop().expect("a scope is open");
        self.forget_facts(scope.facts);
        for value in &scope.equated {
            self.info[value.index()].same = None;
        }
        Block { params: params.into_vec(), stmts: scope.stmts, results: results.into_vec() }
    }

    pub fn info(&self, value: Value) -> &Info {
        &self.info[value.index()]
    }

    /// The value that stands for all those which are known to equal this one here.
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(same) = self.info(value).same {
            value = same;
        }
        value
    }

    fn is_open(&self, place: Place) -> bool {
        self.scopes.get(place.depth).is_some_and(|scope| scope.serial == place.serial)
    }

    pub fn is_visible(&self, value: Value) -> bool {
        self.is_open(self.info(value).place)
    }

    /// The depth of the innermost of these values.
    pub fn depth_of(&self, values: &[Value]) -> usize {
        values.iter().map(|&value| self.info(value).place.depth).max().unwrap_or(0)
    }

    /// The depth just outside every loop and body deeper than `least`. Work leaves a branch only to leave one of them.
    pub fn outside_loops(&self, least: usize) -> usize {
        let repeats = |&depth: &usize| matches!(self.scopes[depth + 1].kind, ScopeKind::Loop | ScopeKind::Body);
        (least..self.depth()).find(repeats).unwrap_or(self.depth())
    }

    /// A new value in the scope at `depth`, of which nothing is known.
    pub fn fresh(&mut self, of: impl Into<Type>, depth: usize) -> Value {
        let of = of.into();
        self.info.push(Info {
            place: Place { depth, serial: self.scopes[depth].serial },
            def: Def::Unknown,
            bounds: Interval::of_type(of.scalar),
            linear: None,
            shape: if of.is_array() { smallvec::smallvec![None; of.rank.into()] } else { Shape::new() },
            from_inputs: false,
            facts: Default::default(),
            same: None,
        });
        self.new.new_value(of)
    }

    pub fn push(&mut self, depth: usize, results: &[Value], op: Op) {
        self.scopes[depth].stmts.push(Stmt {
            results: results.to_vec(),
            op,
            origin: self.origin.clone(),
            label: self.label.clone(),
        });
    }

    pub fn emit(&mut self, depth: usize, of: impl Into<Type>, op: Op) -> Value {
        let result = self.fresh(of, depth);
        self.push(depth, &[result], op);
        result
    }

    /// The result of an equal operation that is still in scope.
    pub fn find(&self, key: &Key) -> Option<Value> {
        self.emitted.get(key).filter(|(_, place)| self.is_open(*place)).map(|&(value, _)| value)
    }

    pub fn remember(&mut self, key: Key, value: Value, depth: usize) {
        self.emitted.insert(key, (value, Place { depth, serial: self.scopes[depth].serial }));
    }

    /// Constants stand at the start of the function.
    pub fn constant(&mut self, value: Scalar) -> Value {
        let key = Key(Tag::Const(value), Values::new());
        self.find(&key).unwrap_or_else(|| {
            let result = self.fresh(value.scalar_type(), 0);
            self.constants.push(Stmt::new(vec![result], Op::Const(value), self.origin));
            let info = &mut self.info[result.index()];
            info.def = Def::Const(value);
            info.from_inputs = true;
            if !value.scalar_type().is_float() {
                info.bounds = Interval::point(value.to_integer());
            }
            self.remember(key, result, 0);
            result
        })
    }

    pub fn index(&mut self, value: i64) -> Value {
        self.constant(value.into())
    }

    pub fn constant_of(&self, value: Value) -> Option<Scalar> {
        if let Def::Const(constant) = self.info(value).def { Some(constant) } else { None }
    }

    /// The value of a constant integer or `bool`.
    pub fn integer_of(&self, value: Value) -> Option<i128> {
        self.constant_of(value).filter(|value| !value.scalar_type().is_float()).map(Scalar::to_integer)
    }

    pub fn truth(&self, value: Value) -> Option<bool> {
        self.integer_of(self.resolve(value)).map(|value| value != 0)
    }
}
