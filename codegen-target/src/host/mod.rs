//! Splits an optimized entry into a host program and the specs of its kernels.
//!
//! Everything outside a parallel body is lowered here, in one walk. A parallel operation becomes a launch. A branch or
//! loop around launches becomes one of the host program. An array is allocated where it is made, and released after its
//! last use:
//!
//! ```text
//! let total = reduce(+) i in 0..n { x[i] };        launch reduce1      total stays in a slot on the device
//! let scale = 1.0 / total;                                             computed by each kernel that uses it
//! let y = map i in 0..n { x[i] * scale };          allocate y; launch map1
//! if total > 9.0 { … }                             wait for total; if total > 9.0 { … }
//! ```
//!
//! The hard part is the scalar code between the launches. A wait drains the device's queue, and a kernel takes a driver
//! a tenth of a second to build, so both must be rare. A scalar therefore stays where it was computed until it is
//! needed elsewhere, and each scalar statement runs in the first of these places that can take it (`scalars`):
//!
//! 1. On the host, if the host has its operands.
//! 2. Again in every kernel that uses its result, if it is cheap and cannot fail. It is then called *deferred*.
//! 3. In one kernel of a single work-item, together with its neighbours. Those are a *run* (`run`).
//!
//! | File | Job |
//! |---|---|
//! | `passes/` | Rewrites of the IR before the walk. One gives each operation a unique name. |
//! | `demand` | Finds the scalars that the host will need. |
//! | `updated` | Finds the arguments that may be updated in place. |
//! | `bindings` | Where each value is, and the memory of arrays. |
//! | `entry` | The entry's arguments and results. |
//! | `blocks` | Blocks, and the lifetimes of arrays. |
//! | `placement` | Whether the host or a work-item runs a branch or loop. |
//! | `control`, `variables` | The host's branches and loops, and what they set. |
//! | `carried` | The scalars and the exits that a loop leaves to the device. |
//! | `scalars`, `run` | Scalar code, and waits. |
//! | `kernels`, `pipelines` | Specs and launches. |
//! | `rows` | Which form of some statements pays, and the launch that totals columns. |
//! | `small_loops`, `watchdog` | Other ways to run a statement, for machines that need them. |
//! | `registry` | What steps refer to by number. |

mod bindings;
mod blocks;
mod carried;
mod control;
mod demand;
mod entry;
mod kernels;
mod passes;
mod pipelines;
mod placement;
mod registry;
mod rows;
mod run;
mod scalars;
mod small_loops;
#[cfg(test)]
mod tests;
mod updated;
mod variables;
mod watchdog;

use std::sync::Arc;

use rustc_hash::FxHashSet;

use self::bindings::Bindings;
use self::blocks::BlockState;
use self::control::OpenLoop;
use self::passes::Alternatives;
pub(crate) use self::passes::name_operations;
use self::registry::Registry;
use crate::forms::FormChoices;
use crate::host_ir::{Expr, Names, Output, Place, Purposes, ScalarId, Step, Variables, WaitCause};
use crate::ir::{Entry, FaultSite, Function, LabelKind, Note, Op, Stmt, Value};
use crate::machine::Machine;
use crate::opt::Optimized;
use crate::spec::{KernelSpec, Location};
use crate::{Origin, Scalar, Signature};

/// An entry as steps for the host and a spec for each launch.
pub(crate) struct HostProgram {
    pub signature: Signature,
    pub params: Vec<Place>,
    pub sizes: Vec<ScalarId>,
    pub steps: Vec<Step>,
    pub results: Vec<Output>,
    pub variables: Variables,
    pub names: Names,
    pub function: Arc<Function>,
    pub slots: u32,
    pub faults: Vec<FaultSite>,
    /// One for each launch. Their names are unique.
    pub specs: Vec<KernelSpec>,
    /// The helpers that the specs call.
    pub helpers: Vec<Function>,
    pub notes: Vec<Note>,
}

/// Lowers an entry, given the names of the launches that have pinned schedules and the inputs that have fixed values.
///
/// With `device_scalars`, the scalar parameters at those positions are in the device's memory, and kernels finish the
/// scalar results.
pub(crate) fn lower(
    optimized: Optimized,
    machine: &Machine<'_>,
    pinned: &[&str],
    forms: &FormChoices<'_>,
    fixed: &[(usize, Scalar)],
    device_scalars: Option<&[usize]>,
) -> HostProgram {
    let Optimized { entry, helpers, notes } = optimized;
    let Entry { signature, inputs, mut function } = entry;
    let alternatives = passes::run(&mut function, machine, pinned, forms);
    debug_assert_eq!(crate::ir::verify(&function, &helpers).map_err(|error| error.rule), Ok(()));
    let function = Arc::new(function);
    let updated_arguments = updated::arguments(&function, &signature, &inputs);

    let mut host = Host {
        function: &function,
        helpers: &helpers,
        machine,
        pinned,
        alternatives: &alternatives,
        purposes: Purposes::new(&function),
        demanded: demand::of_host(&function),
        updated_arguments: &updated_arguments,
        registry: Registry::default(),
        bindings: Bindings::default(),
        block: BlockState::default(),
        loops: Vec::new(),
        current: None,
        may_have_failed: false,
    };
    let interface = host.bind_inputs(&signature, &inputs, fixed, device_scalars.unwrap_or_default());
    host.lower_block(&function.body, &updated_arguments);
    let results = host.outputs(&signature, device_scalars.is_some());

    let steps = host.block.steps;
    let Registry { variables, names, slots, faults, specs, .. } = host.registry;
    HostProgram {
        signature,
        params: interface.params,
        sizes: interface.sizes,
        steps,
        results,
        variables,
        names,
        function: function.clone(),
        slots,
        faults,
        specs,
        helpers,
        notes,
    }
}

/// The state of the walk.
struct Host<'a> {
    function: &'a Arc<Function>,
    helpers: &'a [Function],
    machine: &'a Machine<'a>,
    pinned: &'a [&'a str],
    alternatives: &'a Alternatives,
    purposes: Purposes<'a>,
    /// The scalars that the host is expected to need.
    demanded: FxHashSet<Value>,
    /// The arguments that are released after their last use.
    updated_arguments: &'a [Value],

    registry: Registry,
    bindings: Bindings,
    /// The innermost block.
    block: BlockState,
    /// The loops around it, outermost first.
    loops: Vec<OpenLoop>,
    /// The innermost statement that is being lowered.
    current: Option<&'a Stmt>,
    /// Whether a kernel that can fail may have run since the last wait.
    may_have_failed: bool,
}

impl<'a> Host<'a> {
    /// `dying` are the arrays that nothing after the statement uses.
    fn lower_statement(&mut self, stmt: &'a Stmt, dying: &[Value]) {
        let outer = self.current.replace(stmt);
        match &stmt.op {
            Op::Const(value) => self.define(stmt.results[0], Location::Host(Expr::Const(*value))),
            Op::Prim(prim, args) => self.lower_prim(stmt, *prim, args),
            Op::Load(access) => self.lower_load(stmt, access),
            Op::Check { ok, failure } => self.lower_check(stmt, *ok, failure),
            Op::Literal { .. } => self.defer(stmt.clone()),
            Op::Dim { array, axis } => {
                let size = self.shape(*array).swap_remove(*axis);
                self.define(stmt.results[0], Location::Host(size));
            }
            Op::Reshape { array, dims } => {
                let shape = self.fetch_all(dims, WaitCause::Size);
                let source = self.array_in_memory(*array);
                let reshaped = self.share(&source, shape);
                self.define(stmt.results[0], Location::Memory(reshaped));
            }
            Op::Parallel(parallel) if stmt.label.kind == LabelKind::Pipeline => self.lower_pipeline(stmt, parallel),
            Op::Pays { form, operands } => self.lower_pays(stmt, *form, operands),
            Op::Parallel(map) if let Some(operators) = self.alternatives.column_operators.get(&stmt.label) => {
                self.launch_with_column_totals(stmt, map, operators)
            }
            Op::Parallel(parallel) => self.lower_parallel(stmt, parallel, dying),
            Op::If { condition, then, otherwise } if self.runs_on_host(stmt) || self.has_resumable_loop(stmt) => {
                self.lower_branch(stmt, *condition, then, otherwise, dying)
            }
            Op::Loop { range, init, body } => {
                let source = control::SourceLoop { stmt, range: *range, init, body };
                if self.runs_on_host(stmt) {
                    self.lower_loop(source, dying);
                } else if let Some(resumable) = self.alternatives.resumable.get(&stmt.label) {
                    self.lower_in_stretches(source, resumable);
                } else {
                    self.add_to_run(stmt.clone());
                }
            }
            Op::Exit { when, state } => self.lower_exit(*when, state),
            Op::If { .. } | Op::Update(..) | Op::Sample { .. } | Op::Call { .. } => self.add_to_run(stmt.clone()),
        }
        self.current = outer;
    }

    fn emit(&mut self, step: Step) {
        self.block.steps.push(step);
    }

    /// The place in the source that new steps come from. The entry's results come from its last statement.
    fn origin(&self) -> Origin {
        let stmt = self.current.or(self.function.body.stmts.last());
        stmt.map(|stmt| stmt.origin.clone()).unwrap_or_default()
    }

    fn is_array(&self, value: Value) -> bool {
        self.function.type_of(value).is_array()
    }
}
