//! Programs and kernels.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use opencl_sys::*;
use serde::{Deserialize, Serialize};

use super::{Context, DeviceId, Kernel, Memory, Program, call, create, list, query, text, value};
use crate::{Error, Result};

/// Where a kernel's parameter points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Space {
    Global,
    Local,
    Private,
}

/// What the driver tells of a kernel's parameter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub name: String,
    pub type_name: String,
    pub space: Space,
    pub read_only: bool,
}

impl Context {
    pub fn program_from_source(&self, source: &CStr) -> Result<Program> {
        create!(clCreateProgramWithSource(self.0, 1, &source.as_ptr(), null())).map(Program)
    }

    pub fn program_from_binary(&self, device: DeviceId, binary: &[u8]) -> Result<Program> {
        create!(clCreateProgramWithBinary(self.0, 1, &device.0, &binary.len(), &binary.as_ptr(), null_mut()))
            .map(Program)
    }
}

impl Program {
    pub fn build(&self, device: DeviceId, options: &CStr) -> Result<()> {
        call!(clBuildProgram(self.0, 1, &device.0, options.as_ptr(), None, null_mut()))
    }

    pub fn log(&self, device: DeviceId) -> Result<String> {
        text(query!(clGetProgramBuildInfo(self.0, device.0, CL_PROGRAM_BUILD_LOG)))
    }

    pub fn kernel_names(&self) -> Result<Vec<String>> {
        let names = match value::<usize>(query!(clGetProgramInfo(self.0, CL_PROGRAM_NUM_KERNELS))) {
            // Drivers are not to be asked for no names. The error is Intel's answer for a program with no kernels.
            Ok(0) | Err(Error::Driver { code: CL_INVALID_PROGRAM_EXECUTABLE, .. }) => return Ok(Vec::new()),
            count => count.and_then(|_| text(query!(clGetProgramInfo(self.0, CL_PROGRAM_KERNEL_NAMES))))?,
        };
        Ok(names.split(';').filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    /// The binary for the one device that it was built for; an adopted context may have others.
    pub fn binary(&self) -> Result<Vec<u8>> {
        let sizes = list::<usize>(query!(clGetProgramInfo(self.0, CL_PROGRAM_BINARY_SIZES)))?;
        let mut binaries: Vec<_> = sizes.iter().map(|&size| vec![0u8; size]).collect();
        let start = |binary: &mut Vec<u8>| if binary.is_empty() { null_mut() } else { binary.as_mut_ptr() };
        let mut starts: Vec<_> = binaries.iter_mut().map(start).collect();
        let bytes = size_of_val(&starts[..]);
        call!(clGetProgramInfo(self.0, CL_PROGRAM_BINARIES, bytes, starts.as_mut_ptr().cast(), null_mut()))?;
        Ok(binaries.into_iter().find(|binary| !binary.is_empty()).unwrap_or_default())
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel> {
        create!(clCreateKernel(self.0, name.as_ptr())).map(Kernel)
    }
}

impl Kernel {
    pub fn set_bytes(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        call!(clSetKernelArg(self.0, index as u32, bytes.len(), bytes.as_ptr().cast()))
    }

    pub fn set_memory(&mut self, index: usize, memory: &Memory) -> Result<()> {
        self.set_bytes(index, &(memory.0 as usize).to_ne_bytes())
    }

    pub fn set_null_memory(&mut self, index: usize) -> Result<()> {
        self.set_bytes(index, &0usize.to_ne_bytes())
    }

    pub fn set_local(&mut self, index: usize, bytes: usize) -> Result<()> {
        call!(clSetKernelArg(self.0, index as u32, bytes, null()))
    }

    pub fn group_limit(&self, device: DeviceId) -> Result<usize> {
        value(query!(clGetKernelWorkGroupInfo(self.0, device.0, CL_KERNEL_WORK_GROUP_SIZE)))
    }

    /// The group that its source demands, if any.
    pub fn required_group(&self, device: DeviceId) -> Result<Option<[usize; 3]>> {
        let group = value(query!(clGetKernelWorkGroupInfo(self.0, device.0, CL_KERNEL_COMPILE_WORK_GROUP_SIZE)))?;
        Ok((group != [0; 3]).then_some(group))
    }

    /// Its parameters, each described if the driver can.
    pub fn parameters(&self) -> Result<Vec<Option<Parameter>>> {
        let count = value::<u32>(query!(clGetKernelInfo(self.0, CL_KERNEL_NUM_ARGS)))?;
        let describe = |index| match self.parameter(index) {
            Err(Error::Driver { code: CL_KERNEL_ARG_INFO_NOT_AVAILABLE, .. }) => Ok(None),
            described => described.map(Some),
        };
        (0..count).map(describe).collect()
    }

    fn parameter(&self, index: u32) -> Result<Parameter> {
        let ask =
            |name| move |size, value, size_out| call!(clGetKernelArgInfo(self.0, index, name, size, value, size_out));
        let address = value::<u32>(ask(CL_KERNEL_ARG_ADDRESS_QUALIFIER))?;
        Ok(Parameter {
            name: text(ask(CL_KERNEL_ARG_NAME))?,
            type_name: text(ask(CL_KERNEL_ARG_TYPE_NAME))?,
            space: match address {
                CL_KERNEL_ARG_ADDRESS_LOCAL => Space::Local,
                CL_KERNEL_ARG_ADDRESS_PRIVATE => Space::Private,
                _ => Space::Global,
            },
            read_only: address == CL_KERNEL_ARG_ADDRESS_CONSTANT
                || value::<u64>(ask(CL_KERNEL_ARG_TYPE_QUALIFIER))? & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0
                || value::<u32>(ask(CL_KERNEL_ARG_ACCESS_QUALIFIER))? == CL_KERNEL_ARG_ACCESS_READ_ONLY,
        })
    }
}
