//! A kernel's parameter list, and what becomes of the parameters that a device has no room for.
//!
//! Scalars that do not fit are read from a buffer, `packed`. If the list is still too long, the arrays go too.
//! OpenCL 1.2 cannot keep a pointer in memory, so the kernel takes a few buffers, the banks, and `packed` tells which
//! bank holds each array and where. [`Packed`] gives the layout, and the runtime fills the banks.
//!
//! ```text
//! kernel void builder(global const uchar* packed, global uchar* bank0, global uchar* bank1, …) {
//!   global uchar* banks[] = {bank0, bank1, …};
//!   float scale = *(global const float*)(packed + 0);
//!   uint2 x_at = *(global const uint2*)(packed + 8);
//!   global const float* x = (global const float*)(banks[x_at.x] + (size_t)x_at.y * 128);
//! ```

use crate::host_ir::{Argument, Packed, PackedArray};

/// Each work-item keeps the banks' addresses in an array, so more would cost more than the copies that they save.
const MOST_BANKS: u64 = 64;

pub(super) struct Parameter {
    /// Its type in OpenCL C.
    pub ty: String,
    pub name: String,
    pub argument: Argument,
    pub bytes: u64,
    /// Whether it points to an array of the host program, which no other parameter writes.
    pub is_array: bool,
}

impl Parameter {
    pub fn new(ty: impl Into<String>, name: impl Into<String>, argument: Argument, bytes: u64) -> Self {
        Self { ty: ty.into(), name: name.into(), argument, bytes, is_array: false }
    }

    fn declaration(&self) -> String {
        format!("{} {}{}", self.ty, if self.is_array { "restrict " } else { "" }, self.name)
    }
}

/// A parameter list as the kernel declares it.
pub(super) struct Signature {
    pub declarations: Vec<String>,
    pub args: Vec<Argument>,
    pub bytes: u64,
    /// The statements that define the names of the packed parameters.
    pub unpacking: Vec<String>,
}

/// The size of a list, with each parameter at a multiple of its own size.
fn size_of<'a>(parameters: impl IntoIterator<Item = &'a Parameter>) -> u64 {
    parameters.into_iter().fold(0, |bytes, parameter| bytes.next_multiple_of(parameter.bytes) + parameter.bytes)
}

impl Signature {
    /// Fits the parameters into `room` bytes, unless those that cannot be packed are too many.
    pub fn new(parameters: Vec<Parameter>, room: u64, pointer_bytes: u64) -> Self {
        if size_of(&parameters) <= room {
            return Self::unpacked(parameters);
        }
        let (scalars, mut others): (Vec<_>, Vec<_>) =
            parameters.into_iter().partition(|parameter| matches!(parameter.argument, Argument::Scalar(_)));
        let size_with_packed = |others: &[Parameter]| size_of(others).next_multiple_of(pointer_bytes) + pointer_bytes;
        let mut arrays = Vec::new();
        let mut banks = 0;
        if size_with_packed(&others) > room {
            (arrays, others) = others.into_iter().partition(|parameter| parameter.is_array);
            banks = (room.saturating_sub(size_with_packed(&others)) / pointer_bytes).clamp(1, MOST_BANKS);
        }

        let bytes = size_with_packed(&others) + banks * pointer_bytes;
        let mut signature = Self { bytes, ..Self::unpacked(others) };
        let mut packed = Packed { scalars: Vec::new(), arrays: Vec::new(), banks: banks as u32 };
        signature.declarations.push("global const uchar* packed".into());
        if banks > 0 {
            let names: Vec<String> = (0..banks).map(|bank| format!("bank{bank}")).collect();
            signature.declarations.extend(names.iter().map(|name| format!("global uchar* {name}")));
            signature.unpacking.push(format!("global uchar* banks[] = {{{}}};", names.join(", ")));
        }
        for (cell, Parameter { ty, name, argument, .. }) in scalars.into_iter().chain(arrays).enumerate() {
            let address = format!("packed + {}", cell * Packed::CELL_BYTES);
            match argument {
                Argument::Scalar(value) => {
                    packed.scalars.push(value);
                    signature.unpacking.push(format!("{ty} {name} = *(global const {ty}*)({address});"));
                }
                Argument::Input(array) | Argument::Output(array) => {
                    packed.arrays.push(PackedArray { array, is_written: matches!(argument, Argument::Output(_)) });
                    let start = format!("banks[{name}_at.x] + (size_t){name}_at.y * {}", Packed::UNIT_BYTES);
                    signature.unpacking.push(format!("uint2 {name}_at = *(global const uint2*)({address});"));
                    signature.unpacking.push(format!("{ty} {name} = ({ty})({start});"));
                }
                _ => unreachable!("only scalars and arrays are packed"),
            }
        }
        signature.args.push(Argument::Packed(Box::new(packed)));
        signature
    }

    fn unpacked(parameters: Vec<Parameter>) -> Self {
        Self {
            declarations: parameters.iter().map(Parameter::declaration).collect(),
            bytes: size_of(&parameters),
            args: parameters.into_iter().map(|parameter| parameter.argument).collect(),
            unpacking: Vec::new(),
        }
    }
}
