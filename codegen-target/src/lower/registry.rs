//! What the parts of a plan share: its variables, kernels and faults.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Origin;
use crate::ir::{Failure, Value};
use crate::plan::{ArrayId, Expr, FaultKind, FaultSite, Kernel, Note, ScalarId, Step};

#[derive(Default)]
pub(super) struct Registry {
    pub scalars: u32,
    pub arrays: u32,
    pub slots: u32,
    pub kernels: Vec<Kernel>,
    pub faults: Vec<FaultSite>,
    pub notes: Vec<Note>,
    sites: FxHashMap<FaultSite, u32>,
    tables: FxHashSet<Arc<[u8]>>,
}

impl Registry {
    pub fn scalar(&mut self) -> ScalarId {
        self.scalars += 1;
        ScalarId(self.scalars - 1)
    }

    /// A constant or variable with an expression's value, adding to `steps` what computes it.
    pub fn bind(&mut self, expr: Expr, steps: &mut Vec<Step>) -> Expr {
        if matches!(expr, Expr::Const(_) | Expr::Scalar(_)) {
            return expr;
        }
        let id = self.scalar();
        steps.push(Step::Let(id, expr));
        Expr::Scalar(id)
    }

    pub fn array(&mut self) -> ArrayId {
        self.arrays += 1;
        ArrayId(self.arrays - 1)
    }

    pub fn slot(&mut self) -> u32 {
        self.slots += 1;
        self.slots - 1
    }

    /// Adds a kernel. Those with the same tables, such as a launch's variants, share one copy.
    pub fn add_kernel(&mut self, mut kernel: Kernel) {
        match self.tables.get(&kernel.tables) {
            Some(same) => kernel.tables = same.clone(),
            None => _ = self.tables.insert(kernel.tables.clone()),
        }
        self.kernels.push(kernel);
    }

    pub fn site(&mut self, kind: FaultKind, origin: &Origin) -> u32 {
        *self.sites.entry(FaultSite { kind, origin: origin.clone() }).or_insert_with_key(|site| {
            self.faults.push(site.clone());
            self.faults.len() as u32 - 1
        })
    }
}

impl FaultKind {
    /// The fault of a check, and the values that are its details.
    pub(super) fn of(failure: &Failure) -> (Self, Option<[Value; 2]>) {
        match failure {
            Failure::Assertion(message) => (Self::Assertion(message.clone()), None),
            Failure::Sizes { places, sizes } => (Self::Sizes(places.clone()), Some(*sizes)),
            Failure::Bounds { array, axis, index, size } => {
                (Self::Bounds { array: array.clone(), axis: *axis }, Some([*index, *size]))
            }
        }
    }
}
