//! Moves tables and private arrays to global memory where a kernel has more of them than a device can hold.
//!
//! Lowering declares both freely. This pass sees their totals, and moves the largest until the rest fit. A moved array
//! becomes a view of one of two buffers:
//!
//! ```text
//! constant int table[] = {…};    becomes    global const int* table = (global const int*)(tables + 0);
//! float own[8000];               becomes    global float* own = (global float*)(spill + 32000);
//! ```
//!
//! The runtime uploads `tables` once. `spill` is a work-item's own part of a buffer that lives for one dispatch.

use super::Settings;
use super::routines::{for_each_binding, hand_down};
use crate::ScalarType::{U8, U32};
use crate::host_ir::Argument;
use crate::kernel::{
    AddressSpace, Binding, BufferData, BufferId, Intrinsic, KernelIr, Name, Node, Stmt, Storage, walk,
};

/// No vector needs more alignment than this.
const WIDEST_ALIGNMENT: u64 = 128;
/// A GPU accesses [cold](Storage::Cold) memory one scalar at a time.
const SCALAR_ALIGNMENT: u64 = 8;

pub(super) fn spill(ir: &mut KernelIr, settings: &Settings) {
    upload_tables(ir, settings);
    spill_private_arrays(ir, settings);
}

/// An array that may be moved.
struct Array {
    buffer: BufferId,
    bytes: u64,
}

fn upload_tables(ir: &mut KernelIr, settings: &Settings) {
    let mut kept = Vec::new();
    let mut moved = Vec::new();
    for &buffer in &ir.tables {
        let values = ir[buffer].constants();
        let table = Array { buffer, bytes: values.len() as u64 * ir[buffer].element_bytes() };
        // No constant expression gives a NaN's very bits, and NVIDIA's `INFINITY` is not a constant expression.
        let has_literals = !ir[buffer].element.is_float() || values.iter().all(|value| value.to_float().is_finite());
        if has_literals { kept.push(table) } else { moved.push(table) }
    }
    moved.extend(take_excess(&mut kept, settings.constant_bytes, settings.constant_variables));
    if moved.is_empty() {
        return;
    }
    if make_parameters_global(ir, AddressSpace::Constant) {
        moved.append(&mut kept);
    }
    ir.tables.retain(|&buffer| kept.iter().any(|table| table.buffer == buffer));

    let tables = add_byte_parameter(ir, "tables", false, Argument::Tables);
    let mut bytes = Vec::new();
    for table in &moved {
        let offset = (bytes.len() as u64).next_multiple_of(vector_alignment(table.bytes));
        bytes.resize(offset as usize, 0);
        for value in ir[table.buffer].constants() {
            value.append_to(&mut bytes, settings.big_endian);
        }
        move_to(ir, table.buffer, tables, offset);
    }
    ir.properties.uploaded_tables = bytes;
    ir.rewrite_bodies(|ir, body| declare_uploaded_tables(ir, body, tables));
    hand_down(ir, &[tables.into()]);
}

/// A table is in scope everywhere, but a view has to be declared in each function that uses it.
fn declare_uploaded_tables(ir: &KernelIr, body: &mut Vec<Stmt>, tables: BufferId) {
    let mut used = Vec::new();
    for_each_binding(ir, body, |binding| {
        if let Binding::Buffer(buffer) = binding
            && ir[buffer].storage.bases() == [tables]
        {
            used.push(buffer);
        }
    });
    used.sort_by_key(|buffer| buffer.position());
    used.dedup();
    body.splice(0..0, used.into_iter().map(Stmt::DeclareBuffer));
}

fn spill_private_arrays(ir: &mut KernelIr, settings: &Settings) {
    let mut kept = private_arrays(ir);
    let mut moved = take_excess(&mut kept, settings.private_bytes, usize::MAX);
    if !moved.is_empty() && make_parameters_global(ir, AddressSpace::Private) {
        moved.append(&mut kept);
    }
    for array in &kept {
        ir.properties.private_bytes += array.bytes;
        let buffer = &mut ir[array.buffer];
        if let Storage::Cold(_) = buffer.storage {
            buffer.alignment = if settings.is_cpu { vector_alignment(array.bytes) } else { SCALAR_ALIGNMENT };
        }
    }
    if moved.is_empty() {
        return;
    }

    let own_part = ir.add_buffer(BufferData::new(Name::role("spill"), U8, Storage::WHOLE_GLOBAL, true));
    let mut bytes: u64 = 0;
    for array in moved {
        let offset = bytes.next_multiple_of(vector_alignment(array.bytes));
        move_to(ir, array.buffer, own_part, offset);
        bytes = offset + array.bytes;
    }
    let bytes = bytes.next_multiple_of(WIDEST_ALIGNMENT);
    let whole = add_byte_parameter(ir, "spills", true, Argument::Spill { bytes });
    let work_item = ir.temporary(Node::intrinsic(Intrinsic::GlobalId, &[]), U32.into());
    ir[own_part].storage = Storage::View { base: whole, offset: work_item, unit: bytes };
    ir.body.splice(0..0, [Stmt::Let(work_item), Stmt::DeclareBuffer(own_part)]);
    hand_down(ir, &[own_part.into()]);
}

fn private_arrays(ir: &KernelIr) -> Vec<Array> {
    let mut arrays = Vec::new();
    for body in ir.bodies() {
        walk(body, &mut |stmt| {
            if let Stmt::DeclareBuffer(buffer) = *stmt
                && let Storage::Private(len) | Storage::Cold(len) = ir[buffer].storage
            {
                let bytes = len.max(1) * ir[buffer].element_bytes();
                arrays.push(Array { buffer, bytes: bytes.next_multiple_of(vector_alignment(bytes)) });
            }
        });
    }
    arrays
}

/// The alignment at which an array of this size can be accessed as vectors of any width that fits it.
fn vector_alignment(bytes: u64) -> u64 {
    bytes.next_power_of_two().min(WIDEST_ALIGNMENT)
}

/// Takes out the largest arrays, until the rest are within a size and a count.
fn take_excess(arrays: &mut Vec<Array>, most_bytes: u64, most_arrays: usize) -> Vec<Array> {
    arrays.sort_by_key(|array| array.bytes);
    let mut bytes = 0;
    for (count, array) in arrays.iter().enumerate() {
        bytes += array.bytes;
        if bytes > most_bytes || count == most_arrays {
            return arrays.split_off(count);
        }
    }
    Vec::new()
}

/// Has routines take global memory in place of another address space, and gives whether any did take that.
///
/// A pointer has one address space, so all arrays of that space must then move.
fn make_parameters_global(ir: &mut KernelIr, space: AddressSpace) -> bool {
    let mut found = false;
    for parameter in ir.routines.iter().flat_map(|routine| &routine.parameters) {
        if let Binding::Buffer(buffer) = parameter
            && let storage = &mut ir.buffers[buffer.position()].storage
            && storage.space() == space
        {
            *storage = Storage::WHOLE_GLOBAL;
            found = true;
        }
    }
    found
}

fn add_byte_parameter(ir: &mut KernelIr, role: &'static str, writable: bool, argument: Argument) -> BufferId {
    let buffer = BufferData::new(Name::role(role), U8, Storage::WHOLE_GLOBAL, writable);
    let id = ir.add_buffer(BufferData { is_restrict: true, ..buffer });
    ir.add_parameter(id, argument);
    id
}

fn move_to(ir: &mut KernelIr, buffer: BufferId, base: BufferId, offset: u64) {
    let offset = ir.integer(U32.into(), offset);
    ir[buffer].storage = Storage::View { base, offset, unit: 1 };
}
