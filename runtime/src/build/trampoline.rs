//! One kernel through which the others of its program are launched.
//!
//! PoCL makes a shared library of each kernel that is launched, and runs the system's linker for each
//! ([`Defect::LinksEachKernel`](cltailor_clinfo::Defect::LinksEachKernel)). For a small kernel that takes longer than
//! compiling it. But one kernel may call another, so a program gets a trampoline, and only that is ever launched:
//!
//! ```text
//! typedef struct { ulong at[3]; } trampoline_words;
//! kernel void trampoline(trampoline_words words, global void* buffer0, global void* buffer1) {
//!   switch (words.at[0]) {
//!     case 0: kernel_a(buffer0, (int)words.at[1]); break;
//!     case 1: kernel_b(buffer0, as_float((uint)words.at[1]), buffer1, (long)words.at[2]); break;
//!   }
//! }
//! ```
//!
//! The driver copies each argument at each launch. So the scalars travel as one, which pays for the buffers that a
//! kernel leaves null.

use std::fmt::Write;

use cltailor_codegen_target::ScalarType;
use cltailor_codegen_target::plan::{Kernel, ParameterType};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::KernelValue;

pub(super) const NAME: &str = "trampoline";

/// Every launch through a trampoline pays for the parameters of its widest kernel, so one with more than these is left
/// out. Together they are well within the 1,024 bytes of parameters that every full device takes.
const MOST_BUFFERS: usize = 16;
const MOST_SCALARS: usize = 63;

/// What a program's notes tell of its trampoline.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trampoline {
    /// The name of the kernel that each case calls.
    kernels: Vec<String>,
    buffers: usize,
    scalars: usize,
}

/// How to reach one kernel through its program's trampoline.
#[derive(Clone, Copy)]
pub(super) struct Route {
    case: usize,
    /// The trampoline's buffers, which follow its first parameter.
    pub buffers: usize,
    scalars: usize,
}

impl Trampoline {
    /// Appends a trampoline to a program's text, if at least two of its kernels can share one.
    pub fn append_to(program: &mut String, kernels: &[&Kernel]) -> Option<Self> {
        let mut trampoline = Self::default();
        let mut cases = String::new();
        for kernel in kernels {
            let Some(signature) = &kernel.call_signature else { continue };
            let buffers = signature.iter().filter(|&&parameter| parameter == ParameterType::Buffer).count();
            let scalars = signature.len() - buffers;
            if buffers > MOST_BUFFERS || scalars > MOST_SCALARS {
                continue;
            }
            let case = trampoline.kernels.len();
            _ = writeln!(cases, "    case {case}: {}({}); break;", kernel.name, call_arguments(signature));
            trampoline.kernels.push(kernel.name.clone());
            trampoline.buffers = trampoline.buffers.max(buffers);
            trampoline.scalars = trampoline.scalars.max(scalars);
        }
        if trampoline.kernels.len() < 2 {
            return None;
        }

        let words = 1 + trampoline.scalars;
        let buffers: String = (0..trampoline.buffers).map(|index| format!(", global void* buffer{index}")).collect();
        _ = writeln!(program, "\ntypedef struct {{ ulong at[{words}]; }} {NAME}_words;\n");
        _ = writeln!(program, "__attribute__((reqd_work_group_size(1, 1, 1)))");
        _ = writeln!(program, "kernel void {NAME}({NAME}_words words{buffers}) {{");
        _ = writeln!(program, "  switch (words.at[0]) {{\n{cases}  }}\n}}");
        Some(trampoline)
    }

    pub fn to_notes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it has only names and numbers")
    }

    /// The route to a kernel of a generated program with these notes, unless the kernel is launched directly.
    pub fn route(notes: &[u8], kernel: &str) -> Option<Route> {
        let Self { kernels, buffers, scalars } = serde_json::from_slice(notes).ok()?;
        let case = kernels.iter().position(|name| name == kernel)?;
        Some(Route { case, buffers, scalars })
    }
}

/// The text of the arguments that a case passes to its kernel.
fn call_arguments(signature: &[ParameterType]) -> String {
    let mut arguments = Vec::new();
    let mut buffers = 0;
    let mut scalars = 0;
    for parameter in signature {
        match *parameter {
            ParameterType::Buffer => {
                arguments.push(format!("buffer{buffers}"));
                buffers += 1;
            }
            ParameterType::Scalar(scalar) => {
                scalars += 1;
                arguments.push(match scalar {
                    ScalarType::F32 => format!("as_float((uint)words.at[{scalars}])"),
                    ScalarType::F64 => format!("as_double(words.at[{scalars}])"),
                    _ => format!("({})words.at[{scalars}]", scalar.opencl_name()),
                });
            }
        }
    }
    arguments.join(", ")
}

impl Route {
    /// Turns a kernel's arguments into the trampoline's, less the buffers that stay null, and passes them to `launch`.
    pub fn with_arguments<T>(self, args: &[KernelValue], launch: impl FnOnce(&[KernelValue]) -> T) -> T {
        let mut words: SmallVec<[u64; 1 + MOST_SCALARS]> = smallvec::smallvec![self.case as u64];
        for arg in args {
            if let KernelValue::Scalar(scalar) = arg {
                words.push(scalar.bits());
            }
        }
        words.resize(1 + self.scalars, 0);

        let mut routed: SmallVec<[KernelValue; 1 + MOST_BUFFERS]> = SmallVec::new();
        routed.push(KernelValue::Bytes(bytemuck::cast_slice(&words)));
        routed.extend(args.iter().copied().filter(|arg| !matches!(arg, KernelValue::Scalar(_))));
        launch(&routed)
    }
}
