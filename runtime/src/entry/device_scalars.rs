//! Scalars that pass from call to call on the device, as arrays with no axes.
//!
//! An entry's plan takes its scalars from the host. For a call that has some on the device, the entry is specialized
//! again, so that its kernels read those from memory. That second plan may have to wait for them after all, as it does
//! for the size of a range. It then has nothing to offer, so the call reads them at its start and runs the first plan.
//!
//! The first plan may also end by waiting for scalars, to compute a result such as a mean on the host. That is best for
//! a call that waits anyway. A queued call takes a second plan instead, in which a kernel computes it.
//!
//! Which plan runs never depends on whether a scalar happens to be ready, so neither do the bits of a result.

use std::sync::Arc;

use cltailor_clinfo::Target;
use cltailor_codegen_target::plan::{Plan, Step, WaitCause};
use cltailor_codegen_target::{Options, Program, Scalar, ScalarType, specialize_with_device_scalars};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::loaded::Loaded;
use crate::{AnyArray, Result};

/// What it takes to specialize an entry again.
pub(super) struct Recipe {
    program: Program,
    target: Target,
    options: Options,
    /// By the positions of the parameters that are on the device. There is none where it would wait for them.
    plans: Mutex<FxHashMap<Vec<usize>, Option<Arc<Loaded>>>>,
}

impl Recipe {
    pub fn new(program: Program, target: Target, options: Options) -> Self {
        Self { program, target, options, plans: Mutex::default() }
    }

    pub fn plans_made(&self) -> Vec<Arc<Loaded>> {
        self.plans.lock().values().flatten().cloned().collect()
    }
}

impl Loaded {
    /// The plan that takes these parameters on the device, if there is one that does not wait for them.
    pub fn with_device_scalars(&self, positions: &[usize]) -> Option<Arc<Self>> {
        let Recipe { program, target, options, plans } = self.recipe.as_ref()?;
        if let Some(known) = plans.lock().get(positions) {
            return known.clone();
        }
        let entry = Some(self.plan.signature.name.as_str());
        let plan = specialize_with_device_scalars(program, entry, target, options, positions).ok();
        let waits_no_more = |plan: &Plan| steering_waits(plan) <= steering_waits(&self.plan);
        let loaded = plan.filter(waits_no_more).map(|plan| Arc::new(Self::new(plan, None)));
        plans.lock().entry(positions.to_vec()).or_insert(loaded).clone()
    }

    /// The plan for a queued call whose scalars come from the host, if this one would wait for a result.
    pub fn for_queuing(&self) -> Option<Arc<Self>> {
        let last_step = self.plan.steps.iter().rfind(|step| matches!(step, Step::Read(_) | Step::Launch(_)));
        let waits_for_result = matches!(last_step, Some(Step::Read(wait)) if wait.cause == WaitCause::Result);
        if waits_for_result { self.with_device_scalars(&[]) } else { None }
    }
}

/// How many waits a plan has for anything but its results.
fn steering_waits(plan: &Plan) -> usize {
    let mut count = 0;
    Step::walk(&plan.steps, &mut |step| {
        count += usize::from(matches!(step, Step::Read(wait) if wait.cause != WaitCause::Result))
    });
    count
}

/// Waits for the scalar in an array with no axes.
pub(super) fn read_scalar(array: &AnyArray, of: ScalarType) -> Result<Scalar> {
    let mut bytes = array.to_host()?.into_bytes();
    if cfg!(target_endian = "little") {
        bytes.reverse();
    }
    Ok(Scalar::from_bits(of, bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))))
}
