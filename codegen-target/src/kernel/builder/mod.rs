//! Builds a kernel, and simplifies it on the way.
//!
//! Lowering holds values as [`Reg`]s and computes with Rust's operators, so that it reads like the code that it
//! generates:
//!
//! ```text
//! builder.times(n, |i| y.store(i, x.load(i) * scale));
//! ```
//!
//! The builder folds constants, keeps [indices](index) as polynomials, and does value numbering with a scoped hash
//! table: asked for a value that a block around the present one has computed already, it gives that one. So lowering
//! may emit each unrolled instance of a body on its own, and what the instances share is still computed once.
//!
//! Every `Reg` refers to the builder, which is why the state is in a `RefCell`. [`Builder::finish`] gives plain data.

mod arithmetic;
mod control;
mod index;
mod memory;
mod order;
#[cfg(test)]
mod tests;
mod vector;

use std::cell::RefCell;
use std::collections::hash_map::Entry;

pub(crate) use control::{Fragment, Var};
pub(crate) use memory::Buffer;
use rustc_hash::FxHashMap;

use super::{Binding, Id, Ids, Intrinsic, KernelIr, Name, Node, Stmt, Ty};
use crate::host_ir::{Argument, Expr};
use crate::{Prim, Scalar, ScalarType};

/// Room for this many values spares most kernels any growing.
const USUAL_VALUES: usize = 800;
/// The scope of the kernel's outermost block, and of its parameters.
const KERNEL_SCOPE: usize = 0;

/// Builds one kernel.
pub(crate) struct Builder {
    state: RefCell<State>,
    index: ScalarType,
}

#[derive(Default)]
struct State {
    /// The kernel so far. Its body has only the declarations that must stand in its outermost block.
    ir: KernelIr,
    /// The latest value with each definition.
    numbered: FxHashMap<(Node, Ty), Id>,
    /// The scope in which each value was made. Scopes are numbered in the order in which they were first opened.
    scope_of: Vec<usize>,
    /// For each scope, whether its values may be used at present.
    is_visible: Vec<bool>,
    /// The blocks that are being built, innermost last.
    open_blocks: Vec<Fragment>,
    /// The least and greatest value of each loop's counter.
    counter_bounds: FxHashMap<Id, (Id, Id)>,
    /// Counts the statements so far that can record a fault.
    failures: usize,
    /// Counts the barriers and collective operations so far.
    synchronizations: usize,
    /// Whether each routine can record a fault.
    routine_can_fail: Vec<bool>,
}

impl State {
    fn innermost(&mut self) -> &mut Fragment {
        self.open_blocks.last_mut().expect("the kernel's block stays open")
    }

    fn define(&mut self, node: Node, ty: Ty) -> Id {
        let scope = self.innermost().scope;
        self.scope_of.push(scope);
        if node.is_trivial() { self.ir.expression(node, ty) } else { self.ir.temporary(node, ty) }
    }
}

/// A value of the kernel that is being built.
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

fn ids(values: &[Reg<'_>]) -> Ids {
    values.iter().map(|value| value.id).collect()
}

impl Builder {
    /// `index` is the type of index arithmetic: `i32` or `i64`.
    pub fn new(index: ScalarType) -> Self {
        let outermost = Fragment { scope: KERNEL_SCOPE, stmts: Vec::new() };
        let mut state = State { is_visible: vec![true], open_blocks: vec![outermost], ..State::default() };
        state.ir.values.reserve(USUAL_VALUES);
        state.numbered.reserve(USUAL_VALUES);
        Self { state: RefCell::new(state), index }
    }

    /// The kernel, for groups of this many work-items. Neither the builder nor its values may be used afterwards.
    pub fn finish(&self, group: u32) -> KernelIr {
        let mut state = self.state.take();
        let statements = std::mem::take(&mut state.innermost().stmts);
        let mut ir = KernelIr { group, ..state.ir };
        ir.body.extend(statements);
        // With the pointers first, the list needs the least padding.
        ir.parameters.sort_by_key(|parameter| matches!(parameter.binding, Binding::Value(_)));
        ir
    }

    pub fn index_ty(&self) -> Ty {
        Ty { scalar: self.index, width: 1, index: true }
    }

    pub fn value(&self, id: Id) -> Reg<'_> {
        Reg { builder: self, id }
    }

    fn emit(&self, stmt: Stmt) {
        self.state.borrow_mut().innermost().stmts.push(stmt);
    }

    /// A value that depends only on its operands. It is shared with an equal one that is in scope.
    fn pure(&self, node: Node, ty: Ty) -> Reg<'_> {
        let state = &mut *self.state.borrow_mut();
        let is_trivial = node.is_trivial();
        let next = Id(state.scope_of.len() as u32);
        let node = match state.numbered.entry((node, ty)) {
            Entry::Occupied(known) if is_trivial || state.is_visible[state.scope_of[known.get().position()]] => {
                return self.value(*known.get());
            }
            entry => entry.insert_entry(next).key().0.clone(),
        };
        let id = state.define(node, ty);
        if !is_trivial {
            state.innermost().stmts.push(Stmt::Let(id));
        }
        self.value(id)
    }

    /// A value that belongs to this point of the kernel, where `stmt` computes it. It is never shared.
    fn pinned(&self, node: Node, ty: Ty, stmt: fn(Id) -> Stmt) -> Reg<'_> {
        let id = self.state.borrow_mut().define(node, ty);
        self.emit(stmt(id));
        self.value(id)
    }

    fn named(&self, name: Name, ty: Ty) -> Reg<'_> {
        self.value(self.state.borrow_mut().define(Node::Symbol(name), ty))
    }

    /// A value that is defined later, by [`Self::place`] or as a parameter of a routine.
    pub fn symbol(&self, hint: &str, ty: Ty) -> Reg<'_> {
        self.named(Name::new("at", hint), ty)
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

    /// A scalar that the runtime passes.
    pub fn argument(&self, hint: &str, argument: Argument, ty: Ty) -> Reg<'_> {
        for parameter in &self.state.borrow().ir.parameters {
            if let Binding::Value(id) = parameter.binding
                && parameter.argument.as_ref() == Some(&argument)
                && self.value(id).ty() == ty
            {
                return self.value(id);
            }
        }
        let name = match argument {
            Argument::FirstGroup => Name::role("first_group"),
            Argument::Sequence => Name::role("sequence"),
            _ => Name::new("arg", hint),
        };
        let parameter = self.named(name, ty);
        let state = &mut *self.state.borrow_mut();
        state.scope_of[parameter.id.position()] = KERNEL_SCOPE;
        state.ir.add_parameter(parameter.id, argument);
        parameter
    }

    /// A scalar that the host computes. It has the type `ty`, or is an `i64` that fits it.
    pub fn host(&self, hint: &str, value: &Expr, ty: Ty) -> Reg<'_> {
        if let Expr::Const(constant) = value {
            return if ty.index { self.index(constant.to_integer()) } else { self.constant(*constant) };
        }
        // Loop peeling must see that such a value is a size, give or take a little.
        if ty.index
            && let Some((base, offset)) = value.as_shifted()
        {
            return self.host(hint, base, ty) + offset;
        }
        // OpenCL allows no parameter of type `bool`.
        if ty.scalar == ScalarType::Bool {
            return self.argument(hint, Argument::Scalar(value.clone()), ScalarType::U8.into()).to(ty);
        }
        let is_narrowed = ty.index && ty.scalar != ScalarType::I64;
        let value = if is_narrowed { Expr::Prim(Prim::Convert(ty.scalar), vec![value.clone()]) } else { value.clone() };
        self.argument(hint, Argument::Scalar(value), ty)
    }

    /// An `i64` of the host, as an index.
    pub fn size(&self, hint: &str, value: &Expr) -> Reg<'_> {
        self.host(hint, value, self.index_ty())
    }

    pub fn local_id(&self) -> Reg<'_> {
        self.intrinsic(Intrinsic::LocalId, &[], self.index_ty())
    }

    /// The group's number. Using it lets the runtime split the dispatch, so groups must not wait for each other.
    pub fn group_id(&self) -> Reg<'_> {
        let first = self.argument("", Argument::FirstGroup, ScalarType::U32.into());
        self.intrinsic(Intrinsic::GroupId, &[], self.index_ty()) + first.to(self.index_ty())
    }

    /// An operation that depends only on its operands.
    pub fn intrinsic<'k>(&'k self, intrinsic: Intrinsic, args: &[Reg<'k>], ty: Ty) -> Reg<'k> {
        self.pure(Node::Intrinsic(intrinsic, ids(args)), ty)
    }

    /// An operation whose result depends on other work-items.
    pub fn collective<'k>(&'k self, intrinsic: Intrinsic, args: &[Reg<'k>], ty: Ty) -> Reg<'k> {
        self.state.borrow_mut().synchronizations += usize::from(intrinsic.is_collective());
        self.pinned(Node::Intrinsic(intrinsic, ids(args)), ty, Stmt::Let)
    }
}

impl Reg<'_> {
    pub fn ty(self) -> Ty {
        self.builder.state.borrow().ir[self.id].ty
    }

    pub fn width(self) -> u32 {
        self.ty().width
    }

    pub fn scalar(self) -> ScalarType {
        self.ty().scalar
    }

    fn node(self) -> Node {
        self.builder.state.borrow().ir[self.id].node.clone()
    }

    pub fn as_constant(self) -> Option<Scalar> {
        match self.builder.state.borrow().ir[self.id].node {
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

    /// Tells the verifier that all work-items of a group hold the same value here, where it cannot see that itself.
    pub fn assume_uniform(self) -> Self {
        self.builder.state.borrow_mut().ir[self.id].is_uniform = true;
        self
    }
}
