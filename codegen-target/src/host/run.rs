//! Runs: neighbouring scalar statements that only the device can do, gathered into one kernel of a single work-item.
//!
//! A statement joins the run instead of being launched. The run ends when the host needs one of its results, or before
//! the next launch, branch or loop of the host. Its kernel stores just the results that are still used, and also takes
//! on any copying of scalars and literals that is due at that point:
//!
//! ```text
//! let ends = scan(+) i in 0..n { … };      launch scan1
//! let total = ends[n - 1];                 check 0 <= n - 1 < n
//! let half = ends[total / 2];
//! assert(half > 0, "…");                   launch step2: both loads and the assertion
//! map i in 0..total { … }                  wait for total and half; launch map1
//! ```
//!
//! A short run of loads that only the next launch uses needs no kernel at all: it becomes that launch's prologue.
//!
//! Statements that the host runs may overtake those in the run. So of two failures the later may be reported, which the
//! language allows. An assertion may have been written to guard what follows, though. No check overtakes one, and a run
//! that holds one ends with a wait, so that no later launch runs after it has failed.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::Host;
use super::bindings::Binding;
use super::scalars::MAX_DEFERRED_COST;
use crate::Prim;
use crate::host_ir::{ArrayId, WaitCause};
use crate::ir::{LabelKind, Op, Parallel, Stmt, Value};
use crate::spec::{DeviceArray, KernelSpec, Location, Stage};

/// A run ends once it has this many statements, as the time that compilers take for a function grows faster than it.
const MAX_RUN_STATEMENTS: usize = 1024;

#[derive(Default)]
pub(super) struct Run {
    stmts: Vec<Rc<Stmt>>,
    /// How many they are with those inside them.
    size: usize,
    /// The position in the block just after the last of them.
    end: usize,
    /// The statements that were deferred since the run began, and so may use its results.
    deferred: Vec<Rc<Stmt>>,
    /// Whether one of them is a check, such as an assertion.
    pub holds_check: bool,
    /// Arrays whose release waits for the run, which may read them.
    pub dead_arrays: Vec<ArrayId>,
}

impl Run {
    pub fn is_empty(&self) -> bool {
        self.stmts.is_empty()
    }

    pub fn note_deferred(&mut self, stmt: &Rc<Stmt>) {
        if !self.is_empty() {
            self.deferred.push(stmt.clone());
        }
    }
}

/// A value that a kernel is to copy to a place.
struct Store {
    value: Value,
    to: Location,
}

impl Host<'_> {
    pub(super) fn add_to_run(&mut self, stmt: Stmt) {
        self.fetch_sizes(&stmt);
        let stmt = Rc::new(stmt);
        for &result in &stmt.results {
            self.bindings.set(result, Binding::InRun(stmt.clone()));
        }
        let makes_array = stmt.results.iter().any(|&result| self.is_array(result));
        let run = &mut self.block.run;
        stmt.walk(&mut |_| run.size += 1);
        run.holds_check |= matches!(stmt.op, Op::Check { .. });
        run.stmts.push(stmt);
        run.end = self.block.position + 1;
        // Any later statement may ask for an array's sizes, which are found when it is allocated.
        if makes_array || run.size >= MAX_RUN_STATEMENTS {
            self.finish_run();
        }
    }

    /// Launches the run, if there is one.
    pub(super) fn finish_run(&mut self) {
        self.finish_run_with(&[], &[]);
    }

    /// The memory of an array. A literal is stored first.
    pub(super) fn array_in_memory(&mut self, array: Value) -> DeviceArray {
        match self.memory_of(array) {
            Some(memory) => memory.clone(),
            None => self.finish_run_with(&[], &[array]).remove(0),
        }
    }

    /// Launches at most one kernel. It does the run, leaves in slots all that the host needs to compute `for_host`, and
    /// puts `for_memory` in memory. Gives that memory.
    pub(super) fn finish_run_with(&mut self, for_host: &[Value], for_memory: &[Value]) -> Vec<DeviceArray> {
        self.finish_run_storing(&self.missing(for_host).elsewhere, for_memory)
    }

    /// The same, given the very scalars that are to be copied to slots.
    pub(super) fn finish_run_storing(&mut self, for_slots: &[Value], for_memory: &[Value]) -> Vec<DeviceArray> {
        let mut stores = Vec::new();
        for &value in for_slots {
            stores.push(Store { value, to: Location::Slot(self.registry.new_slot()) });
        }
        let mut memory = Vec::new();
        for &value in for_memory {
            if let Some(array) = self.memory_of(value) {
                memory.push(array.clone());
                continue;
            }
            let origin = match self.bindings.get(value) {
                Binding::Deferred { stmt, .. } | Binding::InRun(stmt) => stmt.origin.clone(),
                Binding::At(_) => self.origin(),
            };
            let array = self.allocate(value, self.shape(value), &origin);
            stores.push(Store { value, to: Location::Memory(array.clone()) });
            memory.push(array);
        }
        if !self.block.run.is_empty() || !stores.is_empty() {
            self.launch_run(stores);
        }
        memory
    }

    fn launch_run(&mut self, stores: Vec<Store>) {
        let results = self.results_used_from(self.block.position.max(self.block.run.end));
        let stmts = std::mem::take(&mut self.block.run.stmts);
        let stored: Vec<Value> = stores.iter().map(|store| store.value).collect();

        let mut spec = self.run_spec(&stmts, results.clone(), &stored);
        let locations = self.allocate_results(&spec, &results);
        spec.stage_mut().results.extend(stored);
        spec.stage_mut().outputs = locations.iter().chain(stores.iter().map(|store| &store.to)).cloned().collect();
        self.launch(spec);

        self.define_all(&results, locations);
        for store in stores {
            // A copy in memory belongs to whoever asked for it.
            if let Location::Slot(_) = store.to {
                self.define(store.value, store.to);
            }
        }
        let holds_check = self.block.run.holds_check;
        self.clear_run();
        self.release_dead_arrays();
        if holds_check {
            self.wait(WaitCause::Check);
        }
    }

    fn clear_run(&mut self) {
        let run = &mut self.block.run;
        *run = Run { dead_arrays: std::mem::take(&mut run.dead_arrays), ..Run::default() };
    }

    /// The results of the run that are used at this position of the block or later.
    fn results_used_from(&self, position: usize) -> Vec<Value> {
        let mut read_by_deferred = FxHashSet::default();
        for stmt in self.block.run.deferred.iter().rev() {
            let result = stmt.results[0];
            if self.block.is_used_from(result, position) || read_by_deferred.contains(&result) {
                stmt.op.for_each_operand(|operand| _ = read_by_deferred.insert(operand));
            }
        }
        // An array that nothing uses is still released, so it needs memory.
        let is_used = |value: &Value| {
            self.block.is_used_from(*value, position) || read_by_deferred.contains(value) || self.is_array(*value)
        };
        self.block.run.stmts.iter().flat_map(|stmt| &stmt.results).copied().filter(is_used).collect()
    }

    /// The kernel that runs `stmts`, gives `results`, and has `stored` at hand.
    fn run_spec(&mut self, stmts: &[Rc<Stmt>], results: Vec<Value>, stored: &[Value]) -> KernelSpec {
        // A deferred statement may use one statement of the run and be used by the next, so all go into one list.
        let mut inputs = self.kernel_inputs();
        let mut prologue_len = None;
        for stmt in stmts {
            inputs.add_statement(stmt);
            prologue_len.get_or_insert(inputs.stmts.len() - 1);
        }
        inputs.add_all(stored);
        let body = inputs.stmts.split_off(prologue_len.unwrap_or(inputs.stmts.len()));

        let namesake = namesake(stmts);
        let origin = namesake.or(inputs.stmts.last()).map_or_else(|| self.origin(), |stmt| stmt.origin.clone());
        let spec = self.spec(inputs, &origin, Stage::single_item(body, results));
        let name = match (namesake, self.current) {
            (Some(stmt), _) => name_after(stmt),
            // A kernel that only copies goes by the statement that needs the copies.
            (None, Some(stmt)) if stmt.label.kind != LabelKind::None => stmt.label.derived("store").to_string(),
            (None, _) => "store".into(),
        };
        KernelSpec { name: self.registry.unique_name(name), ..spec }
    }

    /// Whether the run is short, and reads nothing that a scatter writes.
    pub(super) fn run_misses(&self, scatter: &Parallel) -> bool {
        let stmts = &self.block.run.stmts;
        stmts.len() <= MAX_DEFERRED_COST
            && self.alternatives.definitions.all_miss(stmts.iter().map(Rc::as_ref), scatter)
    }

    /// Ends the run before the launch of the present statement, as a part of that launch if it can be one.
    pub(super) fn finish_run_or_make_prologue(&mut self) {
        let stmts = &self.block.run.stmts;
        let can_be_prologue = stmts.len() <= MAX_DEFERRED_COST
            && stmts.iter().all(|stmt| can_be_repeated(&stmt.op))
            && self.results_used_from(self.block.position + 1).is_empty();
        if !can_be_prologue {
            self.finish_run();
            return;
        }
        for stmt in std::mem::take(&mut self.block.run.stmts) {
            self.bindings.set(stmt.results[0], Binding::Deferred { stmt, cost: 1 });
        }
        // The arrays that it reads are released with those that die at the present statement, after its launch.
        self.clear_run();
    }
}

/// Whether every work-item of a launch can do this at little cost, and without a way to fail.
fn can_be_repeated(op: &Op) -> bool {
    match op {
        Op::Load(access) => access.checked == 0,
        Op::Prim(prim, _) => !prim.is_approximate() && !matches!(prim, Prim::Div | Prim::Rem),
        _ => false,
    }
}

/// A run goes by its first loop, as that loop does where it has a kernel to itself, or else by its first statement.
fn namesake(stmts: &[Rc<Stmt>]) -> Option<&Stmt> {
    let mut first_loop = None;
    for stmt in stmts {
        stmt.walk(&mut |inner| {
            if matches!(inner.op, Op::Loop { .. }) {
                first_loop.get_or_insert(inner);
            }
        });
    }
    first_loop.or_else(|| stmts.iter().map(Rc::as_ref).find(|stmt| stmt.label.kind != LabelKind::None))
}

fn name_after(stmt: &Stmt) -> String {
    if stmt.label.kind == LabelKind::Statement || matches!(stmt.op, Op::Loop { .. } | Op::Call { .. }) {
        stmt.label.to_string()
    } else {
        // The name of an operation is kept for the operation itself.
        stmt.label.derived("scalars").to_string()
    }
}
