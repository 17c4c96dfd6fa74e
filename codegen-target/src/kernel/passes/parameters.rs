//! Gives the kernel a parameter list that the device takes.
//!
//! An array that may start inside its buffer becomes a view of a parameter.
//!
//! If the list is too long, the scalars are read from a buffer, `packed`. If it is still too long, the arrays go too.
//! OpenCL 1.2 cannot keep a pointer in memory, so the kernel takes a few buffers, the banks, and `packed` tells which
//! bank holds each array and where. [`Packed`] gives the layout, and the runtime fills the banks.
//!
//! ```text
//! kernel void f(global const uchar* packed, global uchar* bank0, global uchar* bank1, …) {
//!   global uchar* banks[] = {bank0, bank1, …};
//!   float scale = *(global const float*)(packed + 0);
//!   uint2 cell = *(global const uint2*)(packed + 8);
//!   global uchar* bank = banks[cell.s0];
//!   global const float* x = (global const float*)(bank + (size_t)cell.s1 * 128);
//! ```

use super::Settings;
use crate::ScalarType::{U8, U32};
use crate::host_ir::{Argument, Packed, PackedArray};
use crate::kernel::{
    Alignment, Binding, BufferData, BufferId, KernelIr, Name, Node, Parameter, Place, Stmt, Storage, Ty,
};

/// Each work-item keeps the banks' addresses in an array, so more would cost more than the copies that they save.
const MOST_BANKS: u64 = 64;

/// Fits the parameters, unless those that cannot be packed are too many. `parameter_bytes` then tells.
pub(super) fn fit(ir: &mut KernelIr, settings: &Settings) {
    apply_offsets(ir);
    if list_bytes(ir, settings) > settings.parameter_bytes {
        pack(ir, settings);
    }
    ir.properties.parameter_bytes = list_bytes(ir, settings);
}

fn apply_offsets(ir: &mut KernelIr) {
    let mut views = Vec::new();
    for position in 0..ir.parameters.len() {
        let Binding::Buffer(array) = ir.parameters[position].binding else { continue };
        let Storage::Global { offset: Some(offset) } = ir[array].storage else { continue };
        let data = &ir[array];
        let whole = BufferData::new(data.name.clone(), data.element, Storage::WHOLE_GLOBAL, data.writable);
        let base = ir.add_buffer(BufferData { is_restrict: true, ..whole });
        ir.parameters[position].binding = base.into();
        ir[array].storage = Storage::View { base, offset, unit: 1 };
        ir[array].is_restrict = false;
        views.push(Stmt::DeclareBuffer(array));
    }
    ir.body.splice(0..0, views);
}

/// The size of the parameter list, with each parameter at a multiple of its own size.
fn list_bytes(ir: &KernelIr, settings: &Settings) -> u64 {
    let mut bytes: u64 = 0;
    for parameter in &ir.parameters {
        let size = match parameter.binding {
            Binding::Value(id) => ir[id].ty.scalar.bytes() as u64,
            Binding::Buffer(_) => settings.pointer_bytes,
        };
        bytes = bytes.next_multiple_of(size) + size;
    }
    bytes
}

fn pack(ir: &mut KernelIr, settings: &Settings) {
    let pointer_bytes = settings.pointer_bytes;
    let bytes_with_packed = |ir: &KernelIr| list_bytes(ir, settings).next_multiple_of(pointer_bytes) + pointer_bytes;
    let mut packed = take_parameters(ir, |_, parameter| matches!(parameter.argument, Some(Argument::Scalar(_))));
    let mut bank_count = 0;
    if bytes_with_packed(ir) > settings.parameter_bytes {
        packed.extend(take_parameters(ir, is_array));
        let room = settings.parameter_bytes.saturating_sub(bytes_with_packed(ir));
        bank_count = (room / pointer_bytes).clamp(1, MOST_BANKS);
    }

    let cells = add_bytes(ir, "packed", Storage::WHOLE_GLOBAL, false);
    let bank_parameters: Vec<BufferId> =
        (0..bank_count).map(|_| add_bytes(ir, "bank", Storage::WHOLE_GLOBAL, true)).collect();
    let banks = add_bytes(ir, "banks", Storage::Banks(bank_parameters.clone()), true);
    let mut unpacking = if bank_count > 0 { vec![Stmt::DeclareBuffer(banks)] } else { Vec::new() };
    let mut layout = Packed { scalars: Vec::new(), arrays: Vec::new(), banks: bank_count as u32 };
    for (cell, parameter) in packed.into_iter().enumerate() {
        let index = ir.integer(U32.into(), (cell * Packed::CELL_BYTES) as u64);
        let load = Node::Load(Place { buffer: cells, index, alignment: Alignment::Vector });
        match (parameter.binding, parameter.argument) {
            (Binding::Value(scalar), Some(Argument::Scalar(value))) => {
                layout.scalars.push(value);
                unpacking.push(Stmt::Declare(scalar, Some(ir.expression(load, ir[scalar].ty))));
            }
            (Binding::Buffer(buffer), Some(argument @ (Argument::Input(array) | Argument::Output(array)))) => {
                layout.arrays.push(PackedArray { array, is_written: matches!(argument, Argument::Output(_)) });
                unpacking.extend(unpack_array(ir, buffer, load, banks));
            }
            _ => unreachable!("only scalars and arrays are packed"),
        }
    }
    ir.body.splice(0..0, unpacking);
    ir.add_parameter(cells, Argument::Packed(Box::new(layout)));
    ir.parameters.extend(bank_parameters.into_iter().map(|bank| Parameter { binding: bank.into(), argument: None }));
}

/// Whether a parameter is an array of the host program, and not an image of one.
fn is_array(ir: &KernelIr, parameter: &Parameter) -> bool {
    matches!(parameter.argument, Some(Argument::Input(_) | Argument::Output(_)))
        && matches!(parameter.binding, Binding::Buffer(buffer) if ir[buffer].storage == Storage::WHOLE_GLOBAL)
}

fn take_parameters(ir: &mut KernelIr, is_taken: impl Fn(&KernelIr, &Parameter) -> bool) -> Vec<Parameter> {
    let (taken, left) = std::mem::take(&mut ir.parameters).into_iter().partition(|parameter| is_taken(ir, parameter));
    ir.parameters = left;
    taken
}

fn add_bytes(ir: &mut KernelIr, role: &'static str, storage: Storage, writable: bool) -> BufferId {
    ir.add_buffer(BufferData::new(Name::role(role), U8, storage, writable))
}

/// Makes an array a view of the bank that its cell names, and gives the statements that declare it.
fn unpack_array(ir: &mut KernelIr, array: BufferId, load_cell: Node, banks: BufferId) -> [Stmt; 3] {
    let cell = ir.temporary(load_cell, Ty::from(U32).with_width(2));
    let number = ir.lane(cell, 0);
    let offset = ir.lane(cell, 1);
    let bank = add_bytes(ir, "bank", Storage::Bank { banks, number }, true);
    ir[array].storage = Storage::View { base: bank, offset, unit: Packed::UNIT_BYTES as u64 };
    ir[array].is_restrict = false;
    [Stmt::Let(cell), Stmt::DeclareBuffer(bank), Stmt::DeclareBuffer(array)]
}
