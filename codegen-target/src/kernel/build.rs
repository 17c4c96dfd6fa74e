//! Values of a kernel under construction.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{BufferData, Id, Intrinsic, Node, Routine, Stmt, Ty};
use crate::host_ir::{Argument, Expr};
use crate::{Prim, Scalar, ScalarType};

/// Room for this many spares most kernels any growing.
const USUAL_VALUES: usize = 800;

pub(crate) struct Definition {
    pub node: Node,
    pub ty: Ty,
    pub scope: usize,
}

#[derive(Default)]
pub(crate) struct State {
    pub nodes: Vec<Definition>,
    pub numbered: FxHashMap<(Node, Ty), Id>,
    /// Whether each scope ever opened still is.
    pub open: Vec<bool>,
    /// The open scopes with their statements so far, innermost last.
    pub stack: Vec<(usize, Vec<Stmt>)>,
    pub buffers: Vec<BufferData>,
    pub params: Vec<(Id, Argument)>,
    pub routines: Vec<Routine>,
    /// The least and greatest value of each loop counter.
    pub bounds: FxHashMap<Id, (Id, Id)>,
    /// The orderings that [may choose](Reg::may_choose) one of their operands.
    pub choosing: FxHashSet<Id>,
    /// Counts the statements so far that can record a fault.
    pub failures: usize,
}

impl State {
    pub fn definition(&self, id: Id) -> &Definition {
        &self.nodes[id.0 as usize]
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.stack.last_mut().expect("the kernel's scope stays open").1.push(stmt);
    }

    pub fn define(&mut self, node: Node, ty: Ty) -> Id {
        let scope = self.stack.last().map_or(0, |(scope, _)| *scope);
        self.nodes.push(Definition { node, ty, scope });
        Id(self.nodes.len() as u32 - 1)
    }
}

/// Builds one kernel.
pub(crate) struct Builder {
    pub(crate) state: RefCell<State>,
    index: ScalarType,
    /// The kernel's name. What it defines at file scope starts with it.
    pub(crate) name: String,
}

/// A value of the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Reg<'k> {
    pub builder: &'k Builder,
    pub id: Id,
}

impl PartialEq for Reg<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// An identifier that resembles `hint`. The number keeps it apart from every other, and from OpenCL's words.
pub(crate) fn identifier(hint: &str, number: usize) -> String {
    let letters: String = hint.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
    let stem = letters.trim_start_matches(|c: char| c.is_ascii_digit());
    format!("{}_{number}", if stem.is_empty() { "v" } else { stem }.to_ascii_lowercase())
}

impl Builder {
    /// `index` is the type of index arithmetic: `i32` or `i64`.
    pub fn new(name: String, index: ScalarType) -> Self {
        let mut state = State { open: vec![true], stack: vec![(0, Vec::new())], ..State::default() };
        state.nodes.reserve(USUAL_VALUES);
        state.numbered.reserve(USUAL_VALUES);
        Self { state: RefCell::new(state), index, name }
    }

    pub fn index_ty(&self) -> Ty {
        Ty { scalar: self.index, width: 1, index: true }
    }

    pub fn value(&self, id: Id) -> Reg<'_> {
        Reg { builder: self, id }
    }

    /// A value that depends only on its operands, shared with an equal one that is in scope.
    pub(crate) fn pure(&self, node: Node, ty: Ty) -> Reg<'_> {
        let state = &mut *self.state.borrow_mut();
        let key = (node, ty);
        let inline = key.0.is_inline();
        if let Some(&id) = state.numbered.get(&key)
            && (inline || state.open[state.definition(id).scope])
        {
            return self.value(id);
        }
        let id = state.define(key.0.clone(), ty);
        if !inline {
            state.push(Stmt::Let(id));
        }
        state.numbered.insert(key, id);
        self.value(id)
    }

    /// A value that belongs to this point of the kernel.
    pub(crate) fn pinned(&self, node: Node, ty: Ty, stmt: fn(Id) -> Stmt) -> Reg<'_> {
        let state = &mut *self.state.borrow_mut();
        let id = state.define(node, ty);
        state.push(stmt(id));
        self.value(id)
    }

    /// A name that a loop, a variable or a parameter will define.
    pub fn symbol(&self, hint: &str, ty: Ty) -> Reg<'_> {
        let state = &mut *self.state.borrow_mut();
        let name = identifier(hint, state.nodes.len());
        self.value(state.define(Node::Symbol(name), ty))
    }

    pub fn constant(&self, value: impl Into<Scalar>) -> Reg<'_> {
        let value = value.into();
        self.pure(Node::Const(value), value.scalar_type().into())
    }

    /// A whole number, as any type.
    pub fn number(&self, ty: impl Into<Ty>, value: impl Into<i128>) -> Reg<'_> {
        let ty = ty.into();
        self.pure(Node::Const(Scalar::from_integer(ty.scalar, value.into())), ty)
    }

    pub fn index(&self, value: impl Into<i128>) -> Reg<'_> {
        self.number(self.index_ty(), value)
    }

    /// The indices `0..width`.
    pub fn iota(&self, width: u32) -> Reg<'_> {
        if width == 1 { self.index(0) } else { self.pure(Node::Iota, self.index_ty().with_width(width)) }
    }

    /// A scalar that the runtime passes.
    pub fn argument(&self, hint: &str, argument: Argument, ty: Ty) -> Reg<'_> {
        let same = |(id, other): &&(Id, Argument)| *other == argument && self.value(*id).ty() == ty;
        if let Some(&(id, _)) = self.state.borrow().params.iter().find(same) {
            return self.value(id);
        }
        let param = self.symbol(hint, ty);
        let state = &mut *self.state.borrow_mut();
        state.nodes[param.id.0 as usize].scope = 0;
        state.params.push((param.id, argument));
        param
    }

    /// A scalar that the host computes. It has the type `ty`, or is an `i64` that fits it.
    pub fn host(&self, hint: &str, value: &Expr, ty: Ty) -> Reg<'_> {
        match value {
            Expr::Const(constant) if ty.index => self.index(constant.to_integer()),
            Expr::Const(constant) => self.constant(*constant),
            // The interior of a range is found by seeing that such a value is a size, give or take a little.
            _ if ty.index
                && let Some((base, offset)) = value.as_shifted() =>
            {
                self.host(hint, base, ty) + offset
            }
            _ if ty.scalar == ScalarType::Bool => {
                self.argument(hint, Argument::Scalar(value.clone()), ScalarType::U8.into()).to(ty)
            }
            _ if ty.index && ty.scalar != ScalarType::I64 => {
                self.argument(hint, Argument::Scalar(Expr::Prim(Prim::Convert(ty.scalar), vec![value.clone()])), ty)
            }
            _ => self.argument(hint, Argument::Scalar(value.clone()), ty),
        }
    }

    /// An `i64` of the host, as an index.
    pub fn size(&self, hint: &str, value: &Expr) -> Reg<'_> {
        self.host(hint, value, self.index_ty())
    }

    pub fn local_id(&self) -> Reg<'_> {
        self.pure(Node::Intrinsic(Intrinsic::LocalId, Default::default()), self.index_ty())
    }

    /// The group's number. Using it lets the runtime split the dispatch, so groups must not wait for each other.
    pub fn group_id(&self) -> Reg<'_> {
        let first = self.argument("first group", Argument::FirstGroup, ScalarType::U32.into());
        self.pure(Node::Intrinsic(Intrinsic::GroupId, Default::default()), self.index_ty()) + first.to(self.index_ty())
    }

    /// An operation that depends only on its operands.
    pub fn intrinsic<'k>(&'k self, intrinsic: Intrinsic, args: &[Reg<'k>], ty: Ty) -> Reg<'k> {
        self.pure(Node::Intrinsic(intrinsic, args.iter().map(|arg| arg.id).collect()), ty)
    }

    /// An operation in which other work-items take part.
    pub fn collective<'k>(&'k self, intrinsic: Intrinsic, args: &[Reg<'k>], ty: Ty) -> Reg<'k> {
        self.pinned(Node::Intrinsic(intrinsic, args.iter().map(|arg| arg.id).collect()), ty, Stmt::Let)
    }

    /// Scalars as one vector.
    pub fn pack<'k>(&'k self, lanes: &[Reg<'k>]) -> Reg<'k> {
        let width = lanes.len() as u32;
        if lanes.iter().all(|lane| *lane == lanes[0]) {
            return lanes[0].splat(width);
        }
        if let Node::Lane(source, 0) = lanes[0].node()
            && self.value(source).width() == width
            && (0..width).zip(lanes).all(|(at, lane)| lane.node() == Node::Lane(source, at))
        {
            return self.value(source);
        }
        self.pure(Node::Pack(lanes.iter().map(|lane| lane.id).collect()), lanes[0].ty().with_width(width))
    }
}

impl<'k> Reg<'k> {
    pub fn ty(self) -> Ty {
        self.builder.state.borrow().definition(self.id).ty
    }

    pub fn width(self) -> u32 {
        self.ty().width
    }

    pub fn scalar(self) -> ScalarType {
        self.ty().scalar
    }

    pub(crate) fn node(self) -> Node {
        self.builder.state.borrow().definition(self.id).node.clone()
    }

    pub fn as_constant(self) -> Option<Scalar> {
        match self.builder.state.borrow().definition(self.id).node {
            Node::Const(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_integer(self) -> Option<i64> {
        self.as_constant().map(|value| value.to_integer() as i64)
    }

    pub fn as_bool(self) -> Option<bool> {
        self.as_constant().map(|value| value.bits() != 0)
    }

    /// The two factors, if this is a product.
    pub fn as_product(self) -> Option<[Self; 2]> {
        match self.node() {
            Node::Prim(Prim::Mul, args) => Some([self.builder.value(args[0]), self.builder.value(args[1])]),
            _ => None,
        }
    }

    /// A scalar in every lane; a vector as it is.
    pub fn splat(self, width: u32) -> Self {
        let ty = self.ty();
        if ty.width >= width {
            return self;
        }
        self.builder.pure(self.as_constant().map_or(Node::Splat(self.id), Node::Const), ty.with_width(width))
    }

    /// One lane of a vector; a scalar as it is.
    pub fn lane(self, lane: u32) -> Self {
        let (builder, ty) = (self.builder, self.ty());
        if ty.width == 1 {
            return self;
        }
        match self.node() {
            Node::Const(value) => builder.pure(Node::Const(value), ty.with_width(1)),
            Node::Splat(scalar) => builder.value(scalar),
            Node::Pack(lanes) => builder.value(lanes[lane as usize]),
            Node::Iota => builder.index(lane),
            _ => match ty.index.then(|| self.affine()).flatten() {
                Some((first, step)) => first + step * i64::from(lane),
                None => builder.pure(Node::Lane(self.id, lane), ty.with_width(1)),
            },
        }
    }

    pub fn lanes(self) -> impl Iterator<Item = Self> {
        (0..self.width()).map(move |lane| self.lane(lane))
    }

    /// Whether a condition holds in any lane.
    pub fn any(self) -> Self {
        match self.node() {
            _ if self.width() == 1 => self,
            Node::Const(_) | Node::Splat(_) => self.lane(0),
            _ => self.builder.pure(Node::Any(self.id), ScalarType::Bool.into()),
        }
    }

    /// The lanes that `order` names, each below the width.
    pub fn permute(self, order: Self) -> Self {
        if self.width() == 1 {
            return self.splat(order.width());
        }
        self.builder.pure(Node::Intrinsic(Intrinsic::Permute, [self.id, order.id].into_iter().collect()), self.ty())
    }

    pub fn all(self) -> Self {
        !(!self).any()
    }
}
