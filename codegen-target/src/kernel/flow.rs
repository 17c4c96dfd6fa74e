//! Variables, control flow and calls.

use super::build::identifier;
use super::{Buffer, Builder, Id, Node, Reg, Routine, Stmt, Ty};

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

/// Statements that have been built but not yet placed.
pub(crate) struct Fragment {
    scope: usize,
    pub(crate) stmts: Vec<Stmt>,
}

/// Gives whether the statements have a barrier.
fn add_joining_barriers(stmts: &mut Vec<Stmt>) -> bool {
    let mut has_barrier = false;
    for mut stmt in std::mem::take(stmts) {
        let mut has_one_inside = false;
        for block in stmt.blocks_mut() {
            has_one_inside |= add_joining_barriers(block);
        }
        has_barrier |= has_one_inside || matches!(stmt, Stmt::Barrier);
        stmts.push(stmt);
        if has_one_inside {
            stmts.push(Stmt::Barrier);
        }
    }
    has_barrier
}

impl Builder {
    pub(crate) fn emit(&self, stmt: Stmt) {
        self.state.borrow_mut().push(stmt);
    }

    pub fn var<'k>(&'k self, hint: &str, value: Reg<'k>) -> Var<'k> {
        let name = self.symbol(hint, value.ty());
        self.emit(Stmt::Declare(name.id, Some(value.id)));
        Var(name)
    }

    /// A variable that is set before it is read.
    pub fn unset_var(&self, hint: &str, ty: Ty) -> Var<'_> {
        let name = self.symbol(hint, ty);
        self.emit(Stmt::Declare(name.id, None));
        Var(name)
    }

    /// Builds statements in a scope of their own.
    pub fn fragment<T>(&self, build: impl FnOnce() -> T) -> (Fragment, T) {
        let scope = self.next_scope();
        self.state.borrow_mut().open.push(false);
        let mut fragment = Fragment { scope, stmts: Vec::new() };
        let result = self.extend(&mut fragment, build);
        (fragment, result)
    }

    /// Adds statements to a fragment.
    pub fn extend<T>(&self, fragment: &mut Fragment, build: impl FnOnce() -> T) -> T {
        {
            let state = &mut *self.state.borrow_mut();
            state.open[fragment.scope] = true;
            state.stack.push((fragment.scope, std::mem::take(&mut fragment.stmts)));
        }
        let result = build();
        let state = &mut *self.state.borrow_mut();
        state.open[fragment.scope] = false;
        fragment.stmts = state.stack.pop().expect("the fragment's scope is innermost").1;
        result
    }

    /// A number above that of every scope so far.
    pub fn next_scope(&self) -> usize {
        self.state.borrow().open.len()
    }

    /// Whether an atom was defined in a scope that came before `scope`.
    pub fn predates(&self, atom: Id, scope: usize) -> bool {
        self.factors(atom).iter().all(|&factor| self.state.borrow().definition(factor).scope < scope)
    }

    pub fn branch(&self, condition: Reg<'_>, then: Fragment, otherwise: Option<Fragment>) {
        debug_assert_eq!(condition.width(), 1);
        self.emit(Stmt::If(condition.id, then.stmts, otherwise.map_or_else(Vec::new, |fragment| fragment.stmts)));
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
        let ((mut first, a), (mut second, b)) = (self.fragment(then), self.fragment(other));
        let chosen = self.unset_var("chosen", a.ty().with_width(a.width().max(b.width())));
        self.extend(&mut first, || chosen.set(a));
        self.extend(&mut second, || chosen.set(b));
        self.branch(condition, first, Some(second));
        chosen.get()
    }

    /// Counts from `start` up to `end`. `unroll` asks the driver's compiler for that factor.
    pub fn for_unrolled<'k>(&'k self, start: Reg<'k>, end: Reg<'k>, unroll: Option<u32>, body: impl FnOnce(Reg<'k>)) {
        if start.as_integer().zip(end.as_integer()).is_some_and(|(start, end)| end <= start) {
            return;
        }
        let (fragment, counter) = self.fragment(|| {
            let counter = self.symbol("i", start.ty());
            self.set_bounds(counter, start, end);
            body(counter);
            counter
        });
        self.emit(Stmt::For { counter: counter.id, start: start.id, end: end.id, unroll, body: fragment.stmts });
    }

    /// Records that a counter stays within `start..end`.
    pub fn set_bounds<'k>(&'k self, counter: Reg<'k>, start: Reg<'k>, end: Reg<'k>) {
        if counter.ty().index {
            let last = end - 1;
            self.state.borrow_mut().bounds.insert(counter.id, (start.id, last.id));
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

    /// Defines a name that [`Self::symbol`] made, and then runs a fragment that uses it.
    pub fn place(&self, symbols: &[(Reg<'_>, Reg<'_>)], fragment: Fragment) {
        let declarations = symbols.iter().map(|(symbol, value)| Stmt::Declare(symbol.id, Some(value.id)));
        self.emit(Stmt::If(self.constant(true).id, declarations.chain(fragment.stmts).collect(), Vec::new()));
    }

    /// Waits for the whole group, and orders its local memory.
    pub fn barrier(&self) {
        self.emit(Stmt::Barrier);
    }

    /// Adds a barrier after each loop or branch of the finished kernel that has one inside.
    ///
    /// The whole group gets there, as it must get to the one inside. The paths that skip a barrier and those that pass
    /// it then meet at a barrier, and a driver need not copy the code that follows for each of them.
    pub fn rejoin_at_barriers(&self) {
        add_joining_barriers(&mut self.state.borrow_mut().stack[0].1);
    }

    /// Must follow a work-item's last streaming store.
    pub fn store_fence(&self) {
        self.emit(Stmt::StoreFence);
    }

    /// Records a fault. `when` holds in some lane, and the details are integers of one type.
    pub fn fail(&self, site: u32, when: Reg<'_>, details: [Reg<'_>; 2]) {
        let width = details.iter().fold(when.width(), |width, detail| width.max(detail.width()));
        self.emit(Stmt::Fail {
            site,
            when: when.splat(width).id,
            details: details.map(|detail| detail.splat(width).id),
        });
        self.note_failure(true);
    }

    /// Counts something placed here that was built earlier, if it can record a fault.
    pub fn note_failure(&self, can_fail: bool) {
        self.state.borrow_mut().failures += usize::from(can_fail);
    }

    /// Sets the count of [`Self::failures`] back, so that no loop around is left early for the later ones.
    pub fn forget_failures_since(&self, count: usize) {
        self.state.borrow_mut().failures = count;
    }

    /// Grows whenever something that can record a fault is emitted.
    pub fn failures(&self) -> usize {
        self.state.borrow().failures
    }

    /// Defines a function that sees nothing of its caller. `build` gives its parameters and its results.
    ///
    /// With `keep_apart`, the driver is asked not to inline it.
    pub fn routine<'k>(
        &'k self,
        hint: &str,
        keep_apart: bool,
        build: impl FnOnce() -> (Vec<Reg<'k>>, Vec<Buffer<'k>>, Vec<Reg<'k>>),
    ) -> usize {
        let callers: Vec<usize> = self.state.borrow().stack.iter().map(|(scope, _)| *scope).collect();
        let was_open: Vec<bool> = callers.iter().map(|&scope| self.state.borrow().open[scope]).collect();
        callers.iter().for_each(|&scope| self.state.borrow_mut().open[scope] = false);
        let failures = self.failures();
        let (fragment, (values, buffers, results)) = self.fragment(build);
        let state = &mut *self.state.borrow_mut();
        callers.iter().zip(was_open).for_each(|(&scope, open)| state.open[scope] = open);
        state.routines.push(Routine {
            name: format!("{}_{}", self.name, identifier(hint, state.routines.len())),
            values: values.iter().map(|value| value.id).collect(),
            buffers: buffers.iter().map(|buffer| buffer.id).collect(),
            results: results.iter().map(|result| result.id).collect(),
            body: fragment.stmts,
            can_fail: state.failures > failures,
            keep_apart,
        });
        state.routines.len() - 1
    }

    pub fn call<'k>(&'k self, routine: usize, values: &[Reg<'k>], buffers: &[Buffer<'k>]) -> Vec<Reg<'k>> {
        let (results, can_fail) = {
            let routine = &self.state.borrow().routines[routine];
            (routine.results.clone(), routine.can_fail)
        };
        let results: Vec<_> = results.iter().map(|&id| self.unset_var("result", self.value(id).ty())).collect();
        self.emit(Stmt::Call {
            routine,
            values: values.iter().map(|value| value.id).collect(),
            buffers: buffers.iter().map(|buffer| buffer.id).collect(),
            results: results.iter().map(|var| var.0.id).collect(),
        });
        self.note_failure(can_fail);
        results.iter().map(|var| var.get()).collect()
    }
}
