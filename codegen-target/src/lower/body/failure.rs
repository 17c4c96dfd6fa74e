//! What a work-item does when a check fails.
//!
//! OpenCL C cannot trap, and a work-item that returned would leave its group waiting at a barrier. So it records the
//! fault in the call's status block and goes on, with a safe index or divisor. From then on its values are garbage, and
//! must not decide how long a loop runs. A private flag says so, and loops test it:
//!
//! ```c
//! for (int i = 0; i < n; i++) {
//!   if (at >= size) { fail(status, site, at, size); failed = true; }
//!   …
//!   if (failed) break;      // Unless the loop has a barrier or a shuffle, which the whole group must reach.
//! }
//! ```

use super::{Context, Emitter};
use crate::host_ir::Argument;
use crate::ir::{Failure, FaultKind, Value};
use crate::kernel::{Builder, Intrinsic, Reg, Var};
use crate::lower::values::Unrolled;
use crate::{Origin, ScalarType};

pub(super) struct FailureFlag<'k> {
    /// Whether this work-item has failed.
    pub has_failed: Var<'k>,
    /// Whether it has taken values from work-items that may have failed.
    depends_on_peers: bool,
}

impl<'k> FailureFlag<'k> {
    pub fn new(builder: &'k Builder) -> Self {
        Self { has_failed: builder.var("failed", builder.constant(false)), depends_on_peers: false }
    }
}

impl<'k> Emitter<'k> {
    pub(super) fn check(&mut self, context: &Context<'k>, ok: Value, failure: &Failure, origin: &Origin) {
        let (kind, details) = FaultKind::of(failure);
        let details = details.map(|values| values.map(|value| self.get(value)));
        self.fail_unless(context, &self.get(ok), kind, origin, details);
    }

    /// Records a fault if `ok` does not hold in some running lane.
    pub(super) fn fail_unless(
        &mut self,
        context: &Context<'k>,
        ok: &Unrolled<'k>,
        kind: FaultKind,
        origin: &Origin,
        details: Option<[Unrolled<'k>; 2]>,
    ) {
        let builder = self.builder;
        let fails = ok.map(|ok| !ok).and(context.mask.as_ref());
        if fails.iter().all(|fails| fails.as_bool() == Some(false)) {
            return;
        }
        let site = self.variant.fault_site(kind, origin);
        let details = details.unwrap_or_else(|| [builder.index(0).into(), builder.index(0).into()]);
        let are_indices = details.iter().all(|detail| detail.ty().index);
        let detail_type = if are_indices { builder.index_ty() } else { ScalarType::I64.into() };
        let instances = details.iter().map(Unrolled::len).fold(fails.len(), usize::max);

        builder.when(fails.any(), || {
            let mut failing_lanes = fails.at(0);
            for instance in 1..instances {
                failing_lanes = failing_lanes | fails.at(instance);
            }
            // In each lane, the details of one failing instance are enough.
            let details = details.map(|detail| {
                let mut chosen = detail.at(0).to(detail_type);
                for instance in 1..instances {
                    chosen = fails.at(instance).select(detail.at(instance).to(detail_type), chosen);
                }
                chosen
            });
            builder.fail(site, failing_lanes, details);
            self.failure.has_failed.set(builder.constant(true));
        });
    }

    /// Says that the work-item is about to take values from others of its group.
    pub fn note_values_from_peers(&mut self) {
        self.failure.depends_on_peers |= self.builder.failures() > 0;
    }

    /// Whether this work-item's values may be garbage.
    pub(super) fn may_hold_garbage(&self) -> Reg<'k> {
        let has_failed = self.failure.has_failed.get();
        if self.failure.depends_on_peers { has_failed | !self.failed_dispatch().equals(0) } else { has_failed }
    }

    /// The sequence number of the call's dispatch that has failed, or zero.
    fn failed_dispatch(&self) -> Reg<'k> {
        self.builder.collective(Intrinsic::FailedDispatch, &[], ScalarType::U32.into())
    }

    /// A failure of this dispatch itself does not count. Only some of a group would see it, and miss their barriers.
    pub(super) fn return_if_earlier_kernel_failed(&self) {
        let failed = self.failed_dispatch();
        let own = self.builder.argument("sequence", Argument::Sequence, failed.ty());
        self.builder.return_if((!failed.equals(0) & !failed.equals(own)).assume_uniform());
    }

    /// Emits an iteration of a loop, and leaves the loop after it if the work-item has failed and is free to.
    pub(super) fn leaving_on_failure(&mut self, emit_iteration: impl FnOnce(&mut Self)) {
        let builder = self.builder;
        let (failures, synchronizations) = (builder.failures(), builder.synchronizations());
        emit_iteration(self);
        if builder.failures() > failures && builder.synchronizations() == synchronizations {
            builder.break_if(self.failure.has_failed.get());
        }
    }
}
