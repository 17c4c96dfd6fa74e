//! Decides which scalars a host loop keeps on the device, and whether the device can test its exits.
//!
//! A scalar that a loop carries from one iteration to the next stays in memory if the device computes it, so that the
//! host need not wait for it. An exit whose condition follows from such scalars becomes a kernel that stores the
//! condition, and an [`ExitTest`](crate::host_ir::WaitCause::ExitTest):
//!
//! ```text
//! while error > goal { …; error = reduce(max) … }       loop { launch store; test slot 2; …; launch reduce1; … }
//! ```
//!
//! That pays only if the host needs nothing else of the device. A loop that waits in each iteration anyway, as for the
//! size of a `filter`, brings its scalars to the host with that wait and saves those kernels.

use rustc_hash::FxHashSet;

use super::control::SourceLoop;
use super::{Host, demand};
use crate::ScalarType;
use crate::ir::{Block, Op, Sink, Stmt, Value};

/// Where a loop's scalars live.
#[derive(Default)]
pub(super) struct Carried {
    /// The parameters of its state that stay in the device's memory.
    pub on_device: FxHashSet<Value>,
    /// Whether its exits are left to the device.
    pub tests_exits: bool,
    /// The next values of those parameters, unless the host needs them. A `reduce` stores them straight to memory.
    pub next: Vec<Value>,
}

impl Host<'_> {
    pub(super) fn carried_by(&self, source: SourceLoop<'_>) -> Carried {
        let body = source.body;
        let mut on_device = FxHashSet::default();
        let mut computed = computed_on_device(body, &on_device);
        // One member of the state may be handed on to another, which is then on the device too.
        loop {
            let earlier = on_device.len();
            for (&param, result) in source.state().iter().zip(&body.results) {
                let fits_device = self.machine.int64 || self.function.type_of(param).scalar != ScalarType::I64;
                if fits_device && !self.is_array(param) && computed.contains(result) {
                    on_device.insert(param);
                }
            }
            if on_device.len() == earlier {
                break;
            }
            computed = computed_on_device(body, &on_device);
        }
        let demanded = demand::beside_exits(body);
        let members = source.state().iter().zip(&body.results);
        let stays = members.filter(|(param, result)| on_device.contains(param) && !demanded.contains(result));
        let next = stays.map(|(_, &result)| result).collect();
        if !body.has_exit() {
            return Carried { on_device, tests_exits: false, next };
        }

        let is_filter = |op: &Op| op.as_parallel().is_some_and(|parallel| parallel.sink == Sink::Filter);
        let waits_anyway = body.any(&is_filter) || !demanded.is_disjoint(&computed);
        // The host has the 64-bit integers that a target may lack, and so may have to compute a condition.
        if waits_anyway || !self.machine.int64 {
            return Carried::default();
        }
        Carried { on_device, tests_exits: true, next }
    }
}

/// The values of a block that follow from what its kernels compute, and from some that are on the device already.
fn computed_on_device(block: &Block, given: &FxHashSet<Value>) -> FxHashSet<Value> {
    let mut values = given.clone();
    for stmt in &block.stmts {
        let is_on_device = match &stmt.op {
            Op::Parallel(_) | Op::Load(_) | Op::Sample { .. } | Op::Call { .. } => true,
            Op::Prim(_, args) => args.iter().any(|arg| values.contains(arg)),
            Op::If { .. } | Op::Loop { .. } => {
                !launches(stmt) && stmt.inputs().iter().any(|input| values.contains(input))
            }
            _ => false,
        };
        if is_on_device {
            values.extend(&stmt.results);
        }
    }
    values
}

fn launches(stmt: &Stmt) -> bool {
    stmt.op.blocks().any(|block| block.any(&|op| matches!(op, Op::Parallel(_))))
}
