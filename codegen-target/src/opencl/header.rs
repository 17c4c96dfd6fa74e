//! Prints the kernel function's attributes, its parameters and the declarations that open it.

use super::parameters::{Parameter, Signature};
use super::{Printer, type_name};
use crate::host_ir::{Argument, status};
use crate::kernel::Storage;
use crate::machine::ShuffleKind;

/// The remedy for `Defect::RepeatedLoads`: a loop that is never entered, with a barrier and two exits.
///
/// PoCL's usual way to run a group (`WorkitemLoops`) cannot handle such a loop, so it compiles the whole kernel with
/// continuation-based synchronization instead, which does not have the defect. The flag is volatile so that the
/// optimizer keeps the loop, and the loop comes first so that no value has to be saved across it.
const DECOY_LOOP: &str = "for (volatile int never = 0; never != 0;) { \
    barrier(CLK_LOCAL_MEM_FENCE); if (never == 1) break; barrier(CLK_LOCAL_MEM_FENCE); }";

impl Printer<'_> {
    /// Prints the kernel function. Gives its signature and the size of its local memory.
    pub(super) fn kernel(&mut self, name: &str, group: u32, parameter_room: u64) -> (Signature, u64) {
        let mut header = Header::default();
        self.declare_buffers(&mut header);
        self.declare_scalars(&mut header);
        self.declare_runtime_parameters(&mut header);
        let signature = Signature::new(header.parameters, parameter_room, self.dialect.pointer_bytes);

        self.line(format_args!("__attribute__((reqd_work_group_size({group}, 1, 1)))"));
        if self.live.exchanges && self.dialect.shuffle == Some(ShuffleKind::SubGroups) {
            let lanes = self.dialect.lane_width;
            self.line(format_args!("__attribute__((intel_reqd_sub_group_size({lanes})))"));
        }
        self.line(format_args!("kernel void {name}(\n    {}) {{", signature.declarations.join(",\n    ")));
        if self.dialect.repeats_loads {
            self.line(format_args!("  {DECOY_LOOP}"));
        }
        for text in signature.unpacking.iter().chain(&header.opening) {
            self.line(format_args!("  {text}"));
        }
        self.block(&self.state.stack[0].1);
        self.line(format_args!("}}"));
        (signature, header.local_bytes)
    }

    fn declare_buffers(&mut self, header: &mut Header) {
        let pointer_bytes = self.dialect.pointer_bytes;
        for (buffer, _) in self.state.buffers.iter().zip(self.live.buffers.clone()).filter(|(_, used)| *used) {
            let (name, pointer, element) = (&buffer.name, buffer.pointer(), type_name(buffer.element.into()));
            match (&buffer.storage, &buffer.argument) {
                (Storage::Global { offset }, Some(argument)) => {
                    let mut parameter = Parameter::new(&pointer, name, argument.clone(), pointer_bytes);
                    if let Some(offset) = offset {
                        parameter.name += "_base";
                        header.opening.push(format!("{pointer} {name} = {name}_base + {};", self.operand(*offset)));
                    }
                    header.parameters.push(Parameter { is_array: true, ..parameter });
                }
                (Storage::Image(rank), Some(argument)) => {
                    let ty = format!("read_only image{rank}d_t");
                    header.parameters.push(Parameter::new(ty, name, argument.clone(), pointer_bytes));
                }
                (Storage::Slot(slot), _) => {
                    header.uses_slots = true;
                    let word = status::slot_offset(*slot) / 4;
                    header.opening.push(format!("{pointer} {name} = ({pointer})(status + {word});"));
                }
                (Storage::Local(len), _) => {
                    header.local_bytes += (len * buffer.element.bytes() as u64).next_multiple_of(16);
                    header.opening.push(format!("local {element} {name}[{len}] __attribute__((aligned(16)));"));
                }
                _ => {}
            }
        }
    }

    fn declare_scalars(&mut self, header: &mut Header) {
        for (id, argument) in &self.state.params {
            if !self.live.has(*id) {
                continue;
            }
            if *argument == Argument::Sequence {
                header.uses_sequence = true;
                header.opening.push(format!("{} = sequence;", self.declaration(*id)));
            } else {
                let ty = self.ty(*id);
                let bytes = ty.scalar.bytes() as u64;
                header.parameters.push(Parameter::new(type_name(ty), self.operand(*id), argument.clone(), bytes));
            }
        }
    }

    /// Declares what the runtime provides of its own accord.
    fn declare_runtime_parameters(&self, header: &mut Header) {
        let pointer_bytes = self.dialect.pointer_bytes;
        if !self.spills.tables.is_empty() {
            let ty = "global const uchar* restrict";
            header.parameters.push(Parameter::new(ty, "tables", Argument::Tables, pointer_bytes));
        }
        if let bytes @ 1.. = self.spills.spill_bytes {
            let argument = Argument::Spill { bytes };
            header.parameters.push(Parameter::new("global uchar* restrict", "spills", argument, pointer_bytes));
            header.opening.push(format!("global uchar* spill = spills + get_global_id(0) * {bytes};"));
        }
        if header.uses_slots || self.live.fails || self.live.reads_status {
            header.parameters.push(Parameter::new("global uint*", "status", Argument::Status, pointer_bytes));
        }
        if header.uses_sequence || self.live.fails {
            header.parameters.push(Parameter::new("uint", "sequence", Argument::Sequence, 4));
        }
    }
}

/// What stands before a kernel's first statement.
#[derive(Default)]
struct Header {
    parameters: Vec<Parameter>,
    /// Declarations that open the function.
    opening: Vec<String>,
    local_bytes: u64,
    uses_slots: bool,
    uses_sequence: bool,
}
