//! Makes the [status block](crate::host_ir::status) a parameter, and each use of it an access.
//!
//! Slots and fault sites are numbered across the whole plan. Left in the text, those numbers would make two equal
//! kernels differ, and an edit to one operation would have every later kernel built again. So they become arguments:
//!
//! ```text
//! slot 3              becomes    (global float*)(status + position)     position = 14
//! fail at site 17     becomes    fail(status, sequence, first_site)     first_site = 17
//! fail at site 19     becomes    fail(status, sequence, first_site + 2)
//! ```
//!
//! A kernel's sites are consecutive in the plan, so the distances between them depend on the kernel alone.

use super::Settings;
use super::routines::hand_down;
use crate::Prim;
use crate::ScalarType::U32;
use crate::host_ir::{Argument, Expr, status};
use crate::kernel::{
    Alignment, Atomic, Binding, BufferData, BufferId, Fault, Id, Ids, Intrinsic, KernelIr, Name, Node, Place,
    StatusBlock, Stmt, Storage, walk, walk_blocks_mut,
};

pub(super) fn pass_explicitly(ir: &mut KernelIr, settings: &Settings) {
    let uses = Uses::of(ir);
    if uses.slots.is_empty() && uses.failure_tests.is_empty() && uses.first_site.is_none() {
        return;
    }
    ir.properties.can_fail = uses.first_site.is_some();
    ir.properties.reads_status = uses.reads_slot || !uses.failure_tests.is_empty();

    let block = ir.add_buffer(BufferData::new(Name::role("status"), U32, Storage::WHOLE_GLOBAL, true));
    ir.add_parameter(block, Argument::Status);
    for (buffer, slot) in uses.slots {
        let word = status::slot_offset(slot) / U32.bytes();
        let offset = constant_parameter(ir, "position", word as u32);
        ir[buffer].storage = Storage::View { base: block, offset, unit: 1 };
    }
    for test in uses.failure_tests {
        let index = ir.integer(U32.into(), status::FAILED as u32);
        let place = Place { buffer: block, index, alignment: Alignment::Element };
        ir[test].node = Node::Atomic(Atomic::VolatileLoad, place, Ids::new());
    }
    let mut for_routines = vec![Binding::Buffer(block)];
    if let Some(first_site) = uses.first_site {
        // Across the bus, an atomic operation from every work-item would take minutes.
        let looks_first = settings.status_is_far;
        let status = StatusBlock { buffer: block, sequence: sequence_parameter(ir), looks_first };
        let base = constant_parameter(ir, "first_site", first_site);
        ir.rewrite_bodies(|ir, body| {
            walk_blocks_mut(body, &mut |block| {
                for stmt in block {
                    rewrite_fault(ir, stmt, status, base, first_site);
                }
            })
        });
        for_routines.extend([Binding::Value(status.sequence), Binding::Value(base)]);
    }
    hand_down(ir, &for_routines);
}

/// What a kernel does with the status block.
#[derive(Default)]
struct Uses {
    /// Each buffer that is a slot, and its number.
    slots: Vec<(BufferId, u32)>,
    reads_slot: bool,
    /// The values that ask whether a dispatch has failed.
    failure_tests: Vec<Id>,
    /// The least site at which it can fail.
    first_site: Option<u32>,
}

impl Uses {
    fn of(ir: &KernelIr) -> Self {
        let mut uses = Self::default();
        for body in ir.bodies() {
            walk(body, &mut |stmt| uses.add(ir, stmt));
        }
        uses
    }

    fn add(&mut self, ir: &KernelIr, stmt: &Stmt) {
        match *stmt {
            Stmt::DeclareBuffer(buffer) => {
                if let Storage::Slot(slot) = ir[buffer].storage {
                    self.slots.push((buffer, slot));
                }
            }
            Stmt::Let(id) | Stmt::Effect(id) => {
                let node = &ir[id].node;
                self.reads_slot |= node.buffer().is_some_and(|buffer| matches!(ir[buffer].storage, Storage::Slot(_)));
                if let Node::Intrinsic(Intrinsic::FailedDispatch, _) = node {
                    self.failure_tests.push(id);
                }
            }
            Stmt::Fail(fault) => {
                let site = site_of(ir, &fault);
                self.first_site = Some(self.first_site.map_or(site, |first| first.min(site)));
            }
            _ => {}
        }
    }
}

fn site_of(ir: &KernelIr, fault: &Fault) -> u32 {
    let Node::Const(site) = ir[fault.site].node else { unreachable!("lowering gives each site as a constant") };
    site.bits() as u32
}

/// A parameter that is always passed the same `u32`.
fn constant_parameter(ir: &mut KernelIr, role: &'static str, value: u32) -> Id {
    let parameter = ir.symbol(role, U32.into());
    ir.add_parameter(parameter, Argument::Scalar(Expr::Const(value.into())));
    parameter
}

fn sequence_parameter(ir: &mut KernelIr) -> Id {
    ir.scalar_parameter(&Argument::Sequence).unwrap_or_else(|| {
        let parameter = ir.symbol("sequence", U32.into());
        ir.add_parameter(parameter, Argument::Sequence);
        parameter
    })
}

/// Completes a fault, or marks a branch to one as seldom taken. The parameter `base` holds `first_site`.
fn rewrite_fault(ir: &mut KernelIr, stmt: &mut Stmt, status: StatusBlock, base: Id, first_site: u32) {
    match stmt {
        Stmt::Fail(fault) => {
            fault.status = Some(status);
            fault.site = match site_of(ir, fault) - first_site {
                0 => base,
                distance => {
                    let distance = ir.integer(U32.into(), distance);
                    ir.apply(Prim::Add, &[base, distance])
                }
            };
        }
        Stmt::If(condition, then, _) if then.iter().any(|stmt| matches!(stmt, Stmt::Fail(_))) => {
            *condition = ir.expression(Node::intrinsic(Intrinsic::Unlikely, &[*condition]), ir[*condition].ty);
        }
        _ => {}
    }
}
