//! OpenCL C that a back end prints itself.

mod argument;

use std::collections::BTreeMap;
use std::sync::Arc;

use cltailor_codegen_target::handwritten::{Geometry, prelude};
use serde::{Deserialize, Serialize};

pub use argument::KernelArgument;

use crate::build::{BuiltKernel, BuiltProgram, Source, c_string};
use crate::cl::{self, Parameter};
use crate::error::require;
use crate::profile::{Label, Site};
use crate::{Device, Error, Result};

/// What OpenCL tells of a kernel only when it is built from source, and so is cached beside the binary.
#[derive(Clone, Serialize, Deserialize)]
struct Interface {
    parameters: Vec<Option<Parameter>>,
    required_group: Option<[usize; 3]>,
}

/// A built program of hand-written OpenCL C.
#[derive(Clone)]
pub struct Module {
    device: Device,
    name: Arc<str>,
    program: Arc<BuiltProgram>,
    kernels: BTreeMap<String, Interface>,
}

/// One kernel of a [`Module`]. Any thread may launch it.
#[derive(Clone)]
pub struct Kernel {
    device: Device,
    built: Arc<BuiltKernel>,
    interface: Interface,
    site: Site,
}

impl Device {
    /// Builds OpenCL C after the target's prelude, or takes it from the cache. `name` is its file's, for messages.
    ///
    /// Source that includes files is built every time, as no key could tell when they change.
    pub fn build(&self, name: &str, source: &str, options: &str) -> Result<Module> {
        let context = &self.opencl("hand-written OpenCL C")?.context;
        c_string(source, name)?;
        let file = name.replace(|letter: char| !letter.is_alphanumeric() && !" ./-_:".contains(letter), "_");
        let prelude = prelude(context.info.target());
        let text = &format!("{prelude}\n#line 1 \"{file}\"\n{}\n", source.trim_start_matches('\u{feff}'));
        let describe = |program: &cl::Program, name: String| {
            let kernel = program.kernel(&c_string(&name, "a kernel's name")?)?;
            Ok((
                name,
                Interface { parameters: kernel.parameters()?, required_group: kernel.required_group(context.device)? },
            ))
        };
        let unreadable = |error| Error::Invalid(format!("cannot describe the kernels of `{name}`: {error}"));
        let program = context.build_module(
            &Source { name, text, options: &format!("-cl-kernel-arg-info {options}") },
            |program| {
                let kernels = program.kernel_names()?.into_iter().map(|name| describe(program, name));
                serde_json::to_vec(&kernels.collect::<Result<BTreeMap<_, _>>>()?).map_err(unreadable)
            },
        )?;
        let kernels = serde_json::from_slice(&program.notes).map_err(unreadable)?;
        Ok(Module { device: self.clone(), name: name.into(), program, kernels })
    }
}

impl Module {
    /// The names of its kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.kernels.keys().map(String::as_str)
    }

    /// One of its kernels.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let interface = self.kernels.get(name).cloned().ok_or_else(|| {
            let names = self.kernel_names().collect::<Vec<_>>().join(", ");
            Error::Invalid(format!(
                "`{}` has no kernel `{name}`; it has {}",
                self.name,
                if names.is_empty() { "none" } else { &names }
            ))
        })?;
        let built = Arc::new(BuiltKernel::handwritten(
            self.program.clone(),
            name,
            self.device.opencl("a kernel")?.context.device,
        )?);
        Ok(Kernel {
            device: self.device.clone(),
            built,
            interface,
            site: Site { name: name.into(), origin: self.name.clone() },
        })
    }

    /// Makes the build cache hold its machine code.
    ///
    /// That matters only on PoCL, where the cache otherwise holds its source. It compiles each kernel once more, and
    /// spares later processes the reading of PoCL's header.
    pub fn save_build(&self) {
        self.program.save_binary();
    }
}

impl Kernel {
    /// The same kernel, reported in profiles under a DSL's name and source position.
    pub fn labelled(self, name: &str, origin: &str) -> Self {
        Self { site: Site { name: name.into(), origin: origin.into() }, ..self }
    }

    /// The same kernel, launched on another [queue](Device::new_queue) of its device.
    pub fn on(&self, queue: &Device) -> Result<Self> {
        require!(self.device.shares_memory_with(queue), "{}", queue.foreign("the kernel", &self.device));
        Ok(Self { device: queue.clone(), ..self.clone() })
    }

    /// The most work-items that the driver allows in one of its groups.
    pub fn group_limit(&self) -> usize {
        self.built.group_limit
    }

    /// Queues it over an extent, in groups of a given size or else in ones shaped for the target.
    pub(crate) fn enqueue(&self, extent: &[usize], group: Option<&[usize]>, args: &[KernelArgument]) -> Result<()> {
        require!((1..=3).contains(&extent.len()), "`{}` needs one to three sizes, not {extent:?}", self.built.name);
        if let Some(group) = group {
            require!(group.len() == extent.len() && !group.contains(&0), "groups of {group:?} cannot cover {extent:?}");
            return self.run(extent, group, args);
        }
        let group = match self.interface.required_group {
            Some(group) => group,
            None => self.choose_group(extent)?,
        };
        self.run(extent, &group[..extent.len()], args)
    }

    fn choose_group(&self, extent: &[usize]) -> Result<[usize; 3]> {
        let target = self.device.opencl("a kernel")?.context.info.target();
        let sizes = [0, 1, 2].map(|axis| extent.get(axis).map_or(1, |&size| size as u64));
        let geometry =
            Geometry::cover_within(&sizes[..extent.len()], self.group_limit().try_into().unwrap_or(u32::MAX), target)
                .map_err(|error| Error::Unsupported(format!("`{}` cannot run: {error}", self.built.name)))?;
        Ok([0, 1, 2].map(|axis| geometry.local.get(axis).map_or(1, |&size| size as usize)))
    }

    fn check_group(&self, target: &cltailor_clinfo::Target, group: &[usize]) -> Result<()> {
        let name = &self.built.name;
        if let Some(required) = self.interface.required_group {
            let given = [0, 1, 2].map(|axis| group.get(axis).copied().unwrap_or(1));
            require!(given == required, "`{name}` requires groups of {required:?}, not {group:?}");
        }
        let limits = [0, 1, 2].map(|axis| target.group_limit_along(axis) as usize);
        // A required group is the driver's to judge: it has compiled the kernel for it.
        let limit = if self.interface.required_group.is_some() { limits[0] } else { self.group_limit() };
        if crate::array::count_of(group) > limit || group.iter().zip(limits).any(|(&size, limit)| size > limit) {
            let allowed = format!("{} allows {limit} in all and {limits:?} along the axes", target.name());
            return Err(Error::Unsupported(format!("`{name}` cannot run in groups of {group:?}; {allowed}")));
        }
        Ok(())
    }

    fn run(&self, extent: &[usize], group: &[usize], args: &[KernelArgument]) -> Result<()> {
        let (stream, name) = (self.device.opencl("a kernel")?, &self.built.name);
        self.check_group(stream.context.info.target(), group)?;
        let mut bound = argument::bind(&self.device, name, &self.interface.parameters, args)?;
        if extent.contains(&0) {
            return Ok(());
        }
        let mut global = [0; 3];
        for (axis, (size, group)) in extent.iter().zip(group).enumerate() {
            let too_many = || Error::Unsupported(format!("`{name}` cannot run over {extent:?}, which is too large"));
            global[axis] = size.checked_next_multiple_of(*group).ok_or_else(too_many)?;
        }
        let label = Label { site: &self.site, bytes: bound.bytes };
        let locks = bound.lock();
        bound.copy_views(&self.device, &locks)?;
        self.built.launch(stream, &bound.values()?, &global[..extent.len()], group, label)?;
        bound.copy_back(&locks)
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` on {}", self.name, self.device.name())
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` on {}", self.built.name, self.device.name())
    }
}
