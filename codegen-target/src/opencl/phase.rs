//! Prints a kernel as a [`Phase`]: a function that is told which work-item it is.
//!
//! ```c
//! void kernel_1f_phase(parameters…, uint group_id, uint local_id, uint team, local uchar* shared) {
//!   local float* totals3 = (local float*)(shared + 0);
//!   …
//!   TEAM_BARRIER(team, 256);
//! }
//! ```

use super::{Form, OWN_NAME, Printer, parameter_types};
use crate::host_ir::{Argument, KeptIr, Phase};
use crate::kernel::{BufferId, Intrinsic, KernelIr, Node, Numbering, Stmt, Storage, walk};

const SUFFIX: &str = "_phase";

impl KeptIr for KernelIr {
    fn phase(&self, kernel_name: &str) -> Option<Phase> {
        let parameters = parameter_types(self)?;
        let needs_host = |argument: &Argument| matches!(argument, Argument::Packed(_) | Argument::Spill { .. });
        if self.parameters.iter().filter_map(|parameter| parameter.argument.as_ref()).any(needs_host) {
            return None;
        }
        let mut in_routines = GroupUses::default();
        for routine in &self.routines {
            in_routines.add(self, &routine.body);
        }
        let mut all = in_routines;
        all.add(self, &self.body);
        // Only the phase's own function knows its position and its team.
        if in_routines.position || in_routines.barrier || all.whole_launch {
            return None;
        }

        let numbering = Numbering::of(self);
        let mut printer = Printer::new(self, &numbering, Form::Phase);
        printer.file();
        Some(Phase {
            name: format!("{kernel_name}{SUFFIX}"),
            prelude: printer.snippets.iter().map(|snippet| snippet.definition() + "\n").collect(),
            text: printer.out.replace(OWN_NAME, kernel_name),
            parameters,
            local_bytes: local_offset(self, None).next_multiple_of(Phase::LOCAL_ALIGNMENT),
            loaded_bytes: self.bodies().map(|body| loaded_bytes(self, body)).max().unwrap_or(0),
            has_barrier: all.barrier && self.group > 1,
            has_collective: all.collective,
            sub_group: self.properties.sub_group,
        })
    }
}

/// What some statements need of the group that runs them.
#[derive(Clone, Copy, Default)]
struct GroupUses {
    position: bool,
    barrier: bool,
    collective: bool,
    /// Something that has a meaning only in a launch of its own.
    whole_launch: bool,
}

impl GroupUses {
    fn add(&mut self, ir: &KernelIr, block: &[Stmt]) {
        walk(block, &mut |stmt| match *stmt {
            Stmt::Barrier => self.barrier = true,
            Stmt::DecoyLoop => self.whole_launch = true,
            Stmt::Let(id) | Stmt::Effect(id) => match ir[id].node {
                Node::Intrinsic(Intrinsic::LocalId | Intrinsic::GroupId, _) => self.position = true,
                Node::Intrinsic(Intrinsic::GlobalId, _) => self.whole_launch = true,
                Node::Intrinsic(intrinsic, _) => self.collective |= intrinsic.is_collective(),
                _ => {}
            },
            _ => {}
        });
    }
}

/// The most that a block loads, or one inside it.
fn loaded_bytes(ir: &KernelIr, block: &[Stmt]) -> u64 {
    let loads = block.iter().filter_map(Stmt::computed).filter(|&id| matches!(ir[id].node, Node::Load(_)));
    let own: u64 = loads.map(|id| ir[id].ty.scalar.bytes() as u64 * u64::from(ir[id].ty.width)).sum();
    block.iter().flat_map(Stmt::blocks).map(|inner| loaded_bytes(ir, inner)).fold(own, u64::max)
}

/// Where an array starts in a team's local memory, or with none where the last one ends.
fn local_offset(ir: &KernelIr, array: Option<BufferId>) -> u64 {
    let mut offset = 0u64;
    for stmt in &ir.body {
        if let Stmt::DeclareBuffer(id) = *stmt
            && let Storage::Local(len) = ir[id].storage
        {
            offset = offset.next_multiple_of(ir[id].alignment);
            if array == Some(id) {
                break;
            }
            offset += len * ir[id].element_bytes();
        }
    }
    offset
}

impl Printer<'_> {
    pub(super) fn phase(&mut self) {
        let ir = self.ir;
        self.show(format_args!("void {OWN_NAME}{SUFFIX}("));
        for parameter in &ir.parameters {
            self.text("\n    ");
            self.declarator(parameter.binding);
            self.text(",");
        }
        self.text("\n    uint group_id, uint local_id, uint team, local uchar* shared) {\n");
        self.statements(&ir.body);
        self.text("}\n");
    }

    pub(super) fn team_barrier(&mut self) {
        let size = self.ir.group;
        if size > 1 {
            self.show(format_args!("TEAM_BARRIER(team, {size})"));
        }
    }

    /// Declares an array in local memory as a part of the team's.
    pub(super) fn declare_shared(&mut self, array: BufferId) {
        self.declarator(array);
        self.text(" = (");
        self.pointer_type(array, self.ir[array].element);
        self.show(format_args!(")(shared + {})", local_offset(self.ir, Some(array))));
    }
}
