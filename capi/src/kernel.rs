//! Hand-written OpenCL C.

use std::ffi::c_char;

use cltailor_runtime::{Kernel, KernelArgument, Module};
use smallvec::SmallVec;

use crate::error::{Result, guard};
use crate::pointers::{get, give_handle, optional_text, slice, text};
use crate::{CLTAILOR_LOCAL, cltailor_device, cltailor_status, cltailor_value};

/// A built program of hand-written OpenCL C.
pub struct cltailor_module(Module);

/// One kernel of a module.
pub struct cltailor_kernel(Kernel);

/// Builds OpenCL C after the target's prelude, or takes it from the cache. `file_name` and `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_module_build(
    device: *const cltailor_device,
    file_name: *const c_char,
    source: *const c_char,
    options: *const c_char,
    module: *mut *mut cltailor_module,
) -> cltailor_status {
    give_handle(module, || {
        let file_name = optional_text(file_name, "file_name")?.unwrap_or("source.cl");
        let options = optional_text(options, "options")?.unwrap_or_default();
        Ok(cltailor_module(get(device, "device")?.0.build(file_name, text(source, "source")?, options)?))
    })
}

/// Gives one of a module's kernels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_module_kernel(
    module: *const cltailor_module,
    name: *const c_char,
    kernel: *mut *mut cltailor_kernel,
) -> cltailor_status {
    give_handle(kernel, || Ok(cltailor_kernel(get(module, "module")?.0.kernel(text(name, "name")?)?)))
}

/// Queues one work-item for each point of an extent of 1 to 3 dimensions, rounded up to whole groups.
///
/// With a null `group`, groups are shaped for the target. The kernel must ignore the work-items past the extent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_kernel_launch(
    kernel: *const cltailor_kernel,
    extent: *const usize,
    group: *const usize,
    dimensions: usize,
    args: *const cltailor_value,
    arg_count: usize,
) -> cltailor_status {
    guard(|| {
        let (kernel, extent) = (&get(kernel, "kernel")?.0, slice(extent, dimensions, "extent")?);
        let argument = |value: &cltailor_value| match value.kind {
            CLTAILOR_LOCAL => Ok(KernelArgument::local(value.data.local_bytes)),
            _ => value.argument(),
        };
        let args = slice(args, arg_count, "args")?.iter().map(argument).collect::<Result<SmallVec<[_; 8]>>>()?;
        Ok(match group.is_null() {
            true => kernel.launch(extent, &args),
            false => kernel.launch_grouped(extent, slice(group, dimensions, "group")?, &args),
        }?)
    })
}
