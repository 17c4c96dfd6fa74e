//! Variables, control flow and calls.
//!
//! Most blocks are built in place, by a closure. Where lowering must see a block's values before it knows what goes
//! around the block, as with the results of a branch or the bounds of a peeled loop, it builds a [`Fragment`] first and
//! places it afterwards.

use super::{Buffer, Builder, Reg};
use crate::kernel::{Binding, Fault, Id, Name, Node, Routine, Stmt, Ty};

/// A variable of the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Var<'k>(Reg<'k>);

impl<'k> Var<'k> {
    pub fn ty(self) -> Ty {
        self.0.ty()
    }

    pub fn get(self) -> Reg<'k> {
        self.0.builder.pinned(Node::Read(self.0.id), self.ty(), Stmt::Let)
    }

    pub fn set(self, value: Reg<'k>) {
        debug_assert_eq!(self.ty().with_width(1), value.ty().with_width(1));
        debug_assert!(value.width() <= self.ty().width);
        let value = value.splat(self.ty().width);
        self.0.builder.emit(Stmt::Assign(self.0.id, value.id));
    }
}

/// A block that has been built but not yet placed.
#[derive(Default)]
pub(crate) struct Fragment {
    pub(super) scope: usize,
    pub(super) stmts: Vec<Stmt>,
}

/// The parameters of a routine, or the arguments of a call.
fn bindings(values: &[Reg<'_>], buffers: &[Buffer<'_>]) -> Vec<Binding> {
    let values = values.iter().map(|value| Binding::Value(value.id));
    values.chain(buffers.iter().map(|buffer| Binding::Buffer(buffer.id))).collect()
}

impl Builder {
    pub fn var<'k>(&'k self, hint: &str, value: Reg<'k>) -> Var<'k> {
        let name = self.named(Name::new("var", hint), value.ty());
        self.emit(Stmt::Declare(name.id, Some(value.id)));
        Var(name)
    }

    /// A variable that is set before it is read.
    pub fn unset_var(&self, hint: &str, ty: Ty) -> Var<'_> {
        let name = self.named(Name::new("var", hint), ty);
        self.emit(Stmt::Declare(name.id, None));
        Var(name)
    }

    /// Builds statements in a scope of their own.
    pub fn fragment<T>(&self, build: impl FnOnce() -> T) -> (Fragment, T) {
        let scope = self.next_scope();
        self.state.borrow_mut().is_visible.push(false);
        let mut fragment = Fragment { scope, stmts: Vec::new() };
        let result = self.extend(&mut fragment, build);
        (fragment, result)
    }

    /// Adds statements to a fragment.
    pub fn extend<T>(&self, fragment: &mut Fragment, build: impl FnOnce() -> T) -> T {
        let scope = fragment.scope;
        self.state.borrow_mut().is_visible[scope] = true;
        self.state.borrow_mut().open_blocks.push(std::mem::take(fragment));
        let result = build();
        let state = &mut *self.state.borrow_mut();
        state.is_visible[scope] = false;
        *fragment = state.open_blocks.pop().expect("the fragment is the innermost block");
        result
    }

    /// A number above that of every scope so far.
    pub fn next_scope(&self) -> usize {
        self.state.borrow().is_visible.len()
    }

    /// Whether an atom was defined in a scope that came before `scope`.
    pub fn predates(&self, atom: Id, scope: usize) -> bool {
        self.factors(atom).iter().all(|&factor| self.state.borrow().scope_of[factor.position()] < scope)
    }

    /// Places the two sides of a branch on a scalar.
    pub fn branch(&self, condition: Reg<'_>, then: Fragment, otherwise: Option<Fragment>) {
        if condition.as_bool() == Some(true) {
            self.emit(Stmt::Block(then.stmts));
        } else {
            self.emit(Stmt::If(condition.id, then.stmts, otherwise.unwrap_or_default().stmts));
        }
    }

    pub fn if_else(&self, condition: Reg<'_>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        match condition.as_bool() {
            Some(true) => then(),
            Some(false) => otherwise(),
            None => self.branch(condition, self.fragment(then).0, Some(self.fragment(otherwise).0)),
        }
    }

    pub fn when(&self, condition: Reg<'_>, then: impl FnOnce()) {
        self.if_else(condition, then, || ());
    }

    /// One of two values, of which only the chosen one is computed.
    pub fn choose<'k>(
        &'k self,
        condition: Reg<'k>,
        then: impl FnOnce() -> Reg<'k>,
        other: impl FnOnce() -> Reg<'k>,
    ) -> Reg<'k> {
        if let Some(holds) = condition.as_bool() {
            return if holds { then() } else { other() };
        }
        let (mut first, a) = self.fragment(then);
        let (mut second, b) = self.fragment(other);
        let chosen = self.unset_var("chosen", a.ty().with_width(a.width().max(b.width())));
        self.extend(&mut first, || chosen.set(a));
        self.extend(&mut second, || chosen.set(b));
        self.branch(condition, first, Some(second));
        chosen.get()
    }

    /// Counts from `start` up to `end`. `unroll` asks the driver's compiler for that factor.
    pub fn for_unrolled<'k>(&'k self, start: Reg<'k>, end: Reg<'k>, unroll: Option<u32>, body: impl FnOnce(Reg<'k>)) {
        self.counted_loop(start, end, unroll, false, body);
    }

    /// The same one element at a time, where a CPU's compiler would make slower code of gathers and scatters.
    pub fn for_scalars<'k>(&'k self, start: Reg<'k>, end: Reg<'k>, body: impl FnOnce(Reg<'k>)) {
        self.counted_loop(start, end, Some(1), true, body);
    }

    fn counted_loop<'k>(
        &'k self,
        start: Reg<'k>,
        end: Reg<'k>,
        unroll: Option<u32>,
        stays_scalar: bool,
        body: impl FnOnce(Reg<'k>),
    ) {
        if start.as_integer().zip(end.as_integer()).is_some_and(|(start, end)| end <= start) {
            return;
        }
        let (fragment, counter) = self.fragment(|| {
            let counter = self.named(Name::role("i"), start.ty());
            self.set_bounds(counter, start, end);
            body(counter);
            counter
        });
        self.emit(Stmt::For {
            counter: counter.id,
            start: start.id,
            end: end.id,
            unroll,
            stays_scalar,
            body: fragment.stmts,
        });
    }

    /// Records that a counter stays within `start..end`.
    pub fn set_bounds<'k>(&'k self, counter: Reg<'k>, start: Reg<'k>, end: Reg<'k>) {
        if counter.ty().index {
            let last = end - 1;
            self.state.borrow_mut().counter_bounds.insert(counter.id, (start.id, last.id));
        }
    }

    pub fn for_range<'k>(&'k self, start: Reg<'k>, end: Reg<'k>, body: impl FnOnce(Reg<'k>)) {
        self.for_unrolled(start, end, None, body);
    }

    /// Counts from zero.
    pub fn times<'k>(&'k self, count: Reg<'k>, body: impl FnOnce(Reg<'k>)) {
        self.for_range(self.number(count.ty(), 0), count, body);
    }

    /// Repeats until a break.
    pub fn repeat(&self, body: impl FnOnce()) {
        self.emit(Stmt::Loop(self.fragment(body).0.stmts));
    }

    pub fn break_if(&self, condition: Reg<'_>) {
        self.when(condition, || self.emit(Stmt::Break));
    }

    pub fn return_if(&self, condition: Reg<'_>) {
        self.when(condition, || self.emit(Stmt::Return));
    }

    /// Gives each [symbol](Self::symbol) its value, and then runs a fragment that uses them.
    pub fn place(&self, symbols: &[(Reg<'_>, Reg<'_>)], fragment: Fragment) {
        let declarations = symbols.iter().map(|(symbol, value)| Stmt::Declare(symbol.id, Some(value.id)));
        self.emit(Stmt::Block(declarations.chain(fragment.stmts).collect()));
    }

    /// Waits for the whole group, and orders its local memory.
    pub fn barrier(&self) {
        self.state.borrow_mut().synchronizations += 1;
        self.emit(Stmt::Barrier);
    }

    /// Grows whenever a barrier, a shuffle or a ballot is emitted. No work-item may leave a loop with one by itself.
    pub fn synchronizations(&self) -> usize {
        self.state.borrow().synchronizations
    }

    /// Must follow a work-item's last streaming store.
    pub fn store_fence(&self) {
        self.emit(Stmt::StoreFence);
    }

    /// Records a fault. `when` holds in some lane, and the details are integers of one type.
    pub fn fail(&self, site: u32, when: Reg<'_>, details: [Reg<'_>; 2]) {
        let width = details.iter().fold(when.width(), |width, detail| width.max(detail.width()));
        self.emit(Stmt::Fail(Fault {
            site: self.constant(site).id,
            when: when.splat(width).id,
            details: details.map(|detail| detail.splat(width).id),
            status: None,
        }));
        self.note_failure(true);
    }

    /// Counts something placed here that was built earlier, if it can record a fault.
    pub fn note_failure(&self, can_fail: bool) {
        self.state.borrow_mut().failures += usize::from(can_fail);
    }

    /// Grows whenever something that can record a fault is emitted.
    pub fn failures(&self) -> usize {
        self.state.borrow().failures
    }

    /// Defines a function that sees nothing of its caller. `build` gives its scalar parameters, its buffers and its
    /// results.
    ///
    /// With `no_inline`, the driver is asked not to inline it.
    pub fn routine<'k>(
        &'k self,
        hint: &str,
        no_inline: bool,
        build: impl FnOnce() -> (Vec<Reg<'k>>, Vec<Buffer<'k>>, Vec<Reg<'k>>),
    ) -> usize {
        let nothing_visible = vec![false; self.next_scope()];
        let visible_to_caller = std::mem::replace(&mut self.state.borrow_mut().is_visible, nothing_visible);
        let failures_before = self.failures();
        let (fragment, (values, buffers, results)) = self.fragment(build);

        let state = &mut *self.state.borrow_mut();
        state.is_visible[..visible_to_caller.len()].copy_from_slice(&visible_to_caller);
        state.routine_can_fail.push(state.failures > failures_before);
        state.ir.routines.push(Routine {
            name: Name::new("helper", hint),
            parameters: bindings(&values, &buffers),
            body: fragment.stmts,
            results: results.iter().map(|result| result.id).collect(),
            no_inline,
            vector_bits: None,
        });
        state.ir.routines.len() - 1
    }

    /// Calls a routine, and gives its results.
    pub fn call<'k>(&'k self, routine: usize, values: &[Reg<'k>], buffers: &[Buffer<'k>]) -> Vec<Reg<'k>> {
        let returned = self.state.borrow().ir.routines[routine].results.clone();
        let variables: Vec<Var<'k>> =
            returned.iter().map(|&id| self.unset_var("result", self.value(id).ty())).collect();
        let results = variables.iter().map(|variable| variable.0.id).collect();
        self.emit(Stmt::Call { routine, arguments: bindings(values, buffers), results });
        let can_fail = self.state.borrow().routine_can_fail[routine];
        self.note_failure(can_fail);
        variables.iter().map(|variable| variable.get()).collect()
    }
}
