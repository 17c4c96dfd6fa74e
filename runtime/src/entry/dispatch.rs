//! Enqueuing one kernel of a plan: its arguments, and the pieces in which it runs.

use std::sync::Arc;

use cltailor_codegen_target::plan::{Argument, Dispatch, Kernel, Packed};
use smallvec::SmallVec;

use super::kernel_slot::KernelSlot;
use super::loaded::Generated;
use super::packing::{Banks, KernelBuffer};
use super::refusal::Refusal;
use super::run::Run;
use super::split::Load;
use super::taping::Member;
use crate::build::{BuiltKernel, KernelValue};
use crate::memory::Buffer;
use crate::profile::Label;
use crate::{Error, Result};

/// Groups for each compute unit that keep it busy.
const GROUPS_PER_UNIT: usize = 8;
/// Spilled arrays take at most this part of a device's memory, unless one group needs more.
const SPILL_SHARE: usize = 16;

/// Memory that few kernels need: those past a limit on parameters, constant memory or private memory.
#[derive(Default)]
struct Extras {
    banks: Option<Banks>,
    tables: Option<Arc<Buffer>>,
    spill: Option<Spill>,
}

/// Memory for the private arrays of some groups. A dispatch with more runs in pieces, which take turns at it.
struct Spill {
    buffer: Arc<Buffer>,
    groups: usize,
}

impl<'a> Run<'a> {
    pub(super) fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let groups = self.size(&dispatch.groups);
        if groups == 0 {
            return Ok(());
        }
        let stream = self.stream;
        let index = dispatch.kernel as usize;
        let (variant, mut label) = match (self.variant, self.label) {
            (Some(variant), Some(label)) if index < variant.slots.len() => (variant, label),
            _ => return Err(self.malformed("dispatches a kernel outside a variant that has it".into())),
        };
        let source = &variant.code.kernels[index];
        let slot = &variant.slots[index];
        self.label = Some(Label { bytes: 0, ..label });
        self.may_have_failed |= source.can_fail;
        self.sequence = self.sequence.checked_add(1).unwrap_or(1);
        if self.record_dispatch(dispatch, Member { kernel: source, slot }, groups)? {
            return Ok(());
        }
        self.flush()?;
        let kernel = self.own_kernel(variant, slot)?;

        let group = source.group as usize;
        let mut extras = Extras::default();
        for arg in &dispatch.args {
            match arg {
                Argument::Status => self.status()?.memory.hand_over(stream)?,
                Argument::Packed(packed) => extras.banks = Some(self.pack(packed)?),
                Argument::Tables => extras.tables = Some(slot.tables(source, stream)?),
                Argument::Spill { bytes } => extras.spill = Some(self.spill(*bytes as usize * group, groups)?),
                _ => {}
            }
        }
        let (mut args, first_group) = self.arguments(dispatch, &extras)?;

        let at_once = extras.spill.as_ref().map_or(groups, |spill| spill.groups);
        let mut launch = |first: usize, count: usize| {
            let end = first + count;
            for start in (first..end).step_by(at_once) {
                if let Some(position) = first_group {
                    args[position] = KernelValue::Scalar((start as u32).into());
                }
                let items = at_once.min(end - start).saturating_mul(group);
                kernel.launch(stream, &args, &[items], &[group], label)?;
                label.bytes = 0;
            }
            Ok(())
        };
        if let Some(limit) = stream.context.traits.launch_limit
            && let Some(load) = self.load_of(dispatch, source, groups)
            && u32::try_from(groups).is_ok()
        {
            slot.splitter.run(stream, limit, &load, launch)?;
        } else {
            launch(0, groups)?;
        }
        if let Some(banks) = &extras.banks {
            banks.copy_back(stream)?;
        }
        Ok(())
    }

    /// How much work a dispatch is, if the plan says so.
    pub(super) fn load_of(&self, dispatch: &Dispatch, kernel: &Kernel, groups: usize) -> Option<Load> {
        let work = dispatch.work.as_ref()?;
        let steps = self.size(&work.steps);
        Some(Load { groups, group: kernel.group as usize, steps, predictability: work.predictability })
    }

    /// A kernel that can be launched on its own. One that only a sequencer has played so far is built now.
    fn own_kernel(&self, variant: Generated<'a>, slot: &'a KernelSlot) -> Result<&'a BuiltKernel> {
        if slot.is_empty() {
            self.loaded.build(&[variant], &[], &self.stream.context)?;
        }
        match slot.refusal() {
            None => Ok(slot.built().expect("a build leaves it built or refused")),
            Some(Refusal::Failed { error, .. }) => Err(error.clone()),
            Some(refusal) => Err(Error::Unsupported(refusal.to_string())),
        }
    }

    /// The kernel's arguments, and the position of [`Argument::FirstGroup`] among them.
    fn arguments<'v>(
        &'v self,
        dispatch: &Dispatch,
        extras: &'v Extras,
    ) -> Result<(SmallVec<[KernelValue<'v>; 24]>, Option<usize>)> {
        const PREPARED: &str = "`dispatch` has provided it";
        let mut args = SmallVec::new();
        let mut first_group = None;
        for arg in &dispatch.args {
            let value = match arg {
                Argument::Scalar(expr) => KernelValue::Scalar(self.value(expr)),
                Argument::Input(id) => KernelValue::Memory { block: &self.memory(*id)?.buffer, written: false },
                Argument::Output(id) => KernelValue::Memory { block: &self.memory(*id)?.buffer, written: true },
                Argument::Status => {
                    KernelValue::Memory { block: self.status.as_ref().expect(PREPARED).memory.block(), written: true }
                }
                Argument::Sequence => KernelValue::Scalar(self.sequence.into()),
                Argument::FirstGroup => {
                    first_group = Some(args.len());
                    KernelValue::Scalar(0u32.into())
                }
                Argument::Tables => {
                    KernelValue::Memory { block: extras.tables.as_ref().expect(PREPARED), written: false }
                }
                Argument::Spill { .. } => {
                    KernelValue::Memory { block: &extras.spill.as_ref().expect(PREPARED).buffer, written: true }
                }
                Argument::Packed(_) => {
                    args.extend(extras.banks.as_ref().expect(PREPARED).arguments());
                    continue;
                }
            };
            args.push(value);
        }
        Ok((args, first_group))
    }

    fn pack(&self, packed: &Packed) -> Result<Banks> {
        let scalars: Vec<_> = packed.scalars.iter().map(|expr| self.value(expr)).collect();
        let mut arrays = Vec::new();
        for array in &packed.arrays {
            arrays
                .push(KernelBuffer { buffer: self.memory(array.array)?.buffer.clone(), is_written: array.is_written });
        }
        Banks::fill(self.stream, &scalars, &arrays, packed.banks as usize)
    }

    fn spill(&self, bytes_per_group: usize, all_groups: usize) -> Result<Spill> {
        let traits = &self.stream.context.traits;
        if u32::try_from(all_groups).is_err() {
            return Err(Error::Invalid(format!(
                "a kernel with such large arrays of its own runs at most {} groups, and this one has {all_groups}",
                u32::MAX
            )));
        }
        let room = (traits.memory_bytes / SPILL_SHARE).min(traits.max_allocation / 2);
        let groups = (room / bytes_per_group).clamp(1, GROUPS_PER_UNIT * traits.compute_units).min(all_groups);
        Ok(Spill { buffer: self.stream.allocate(groups * bytes_per_group)?, groups })
    }
}
