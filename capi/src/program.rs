//! Programs, and the options for specializing them.

use std::ffi::{c_char, c_void};

use cltailor_clinfo::Target;
use cltailor_codegen_target::plan::Plan;
use cltailor_codegen_target::{Bundle, Options, specialize};

use crate::cltailor_status::{self, *};
use crate::error::Result;
use crate::pointers::{get, get_optional, give_handle, give_string, optional_text, slice, text};
use crate::{cltailor_target, cltailor_value};

/// A checked program, with any options and schedules that its bundle holds.
pub struct cltailor_program(pub(crate) Bundle);

/// A scalar parameter or a size that becomes a constant. A size is a `CLTAILOR_I64`.
#[repr(C)]
pub struct cltailor_constant {
    /// Its name.
    pub name: *const c_char,
    /// Its value, which every call must then have.
    pub value: cltailor_value,
}

/// How an entry is specialized. All zeros are the defaults.
#[repr(C)]
pub struct cltailor_options {
    /// The target to make the code for. Null stands for the device's own.
    pub target: *const cltailor_target,
    /// The values to fix.
    pub fixed: *const cltailor_constant,
    /// How many there are.
    pub fixed_count: usize,
    /// Trades float accuracy for speed.
    pub fast_math: bool,
}

impl cltailor_options {
    pub(crate) unsafe fn target(&self) -> Result<Option<&Target>> {
        Ok(get_optional(self.target, "options.target")?.map(|handle| &handle.target))
    }

    /// These on top of a bundle's.
    pub(crate) unsafe fn over(&self, mut options: Options) -> Result<Options> {
        options.fast_math |= self.fast_math;
        for constant in slice(self.fixed, self.fixed_count, "options.fixed")? {
            options.fixed.insert(text(constant.name, "a constant's name")?.into(), constant.value.scalar()?);
        }
        Ok(options)
    }
}

impl cltailor_program {
    /// The entry with this name, or with null the only one.
    pub(crate) unsafe fn entry_name(&self, name: *const c_char) -> Result<&str> {
        let signature = self.0.program().signature(optional_text(name, "name")?);
        Ok(&signature.map_err(|error| CLTAILOR_INVALID.because(error))?.name)
    }
}

/// Parses and checks a program in the kernel IR. Messages and profiles call it by `file_name`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_program_parse(
    file_name: *const c_char,
    source: *const c_char,
    program: *mut *mut cltailor_program,
) -> cltailor_status {
    give_handle(program, || {
        let parsed = Bundle::new(optional_text(file_name, "file_name")?.unwrap_or("<kir>"), text(source, "source")?);
        parsed.map(cltailor_program).map_err(|error| CLTAILOR_BAD_PROGRAM.because(error))
    })
}

/// Opens what `cltailor build` wrote. Its program is checked and its code is made afresh, so it needs no trust.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_program_from_bundle(
    data: *const c_void,
    bytes: usize,
    program: *mut *mut cltailor_program,
) -> cltailor_status {
    give_handle(program, || {
        let opened = Bundle::from_bytes(slice(data.cast(), bytes, "data")?);
        opened.map(cltailor_program).map_err(|error| CLTAILOR_BAD_PROGRAM.because(error))
    })
}

unsafe fn plan(
    program: *const cltailor_program,
    name: *const c_char,
    options: *const cltailor_options,
) -> Result<Plan> {
    let program = get(program, "program")?;
    let name = program.entry_name(name)?;
    let no_target = || CLTAILOR_INVALID.because("`options` names no target");
    let options = options.as_ref().ok_or_else(no_target)?;
    let target = options.target()?.ok_or_else(no_target)?;
    let plan =
        specialize(program.0.program(), Some(name), target, &options.over(program.0.options(name, Some(target)))?);
    Ok(plan.map_err(cltailor_runtime::Error::from)?)
}

/// Writes an entry's OpenCL C for the target in `options`. `name` may be null if there is one entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_program_emit(
    program: *const cltailor_program,
    name: *const c_char,
    options: *const cltailor_options,
    source: *mut *mut c_char,
) -> cltailor_status {
    give_string(source, || Ok(plan(program, name, options)?.source()))
}

/// Writes the choices behind that code, each with its reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_program_explain(
    program: *const cltailor_program,
    name: *const c_char,
    options: *const cltailor_options,
    explanation: *mut *mut c_char,
) -> cltailor_status {
    give_string(explanation, || Ok(plan(program, name, options)?.explain()))
}
