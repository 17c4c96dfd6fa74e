//! A kernel that is ready to launch.

use std::sync::Arc;

use cltailor_codegen_target::Scalar;
use parking_lot::Mutex;

use super::trampoline::{self, Route, Trampoline};
use super::{BuiltProgram, c_string};
use crate::Result;
use crate::cl::{self, Command};
use crate::memory::Block;
use crate::profile::Label;
use crate::stream::{Stream, drain_at_exit};

/// The value of one argument.
#[derive(Clone, Copy)]
pub(crate) enum KernelValue<'a> {
    Scalar(Scalar),
    Bytes(&'a [u8]),
    Memory { block: &'a Block, written: bool },
    Local(usize),
}

/// What the driver is known to hold for an argument.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Scalar(Scalar),
    Block(u64),
}

/// The driver's kernel object, which holds the arguments of its next launch.
struct Arguments {
    handle: cl::Kernel,
    /// For each parameter, its value if that is known.
    held: Vec<Option<Held>>,
}

pub(crate) struct BuiltKernel {
    pub name: Arc<str>,
    /// The largest group that it runs with.
    pub group_limit: usize,
    arguments: Mutex<Arguments>,
    /// If there is one, `arguments` are those of a kernel object of its own for the program's trampoline.
    route: Option<Route>,
    /// The groups that it has been launched with.
    groups_seen: Mutex<Vec<[usize; 3]>>,
    pub program: Arc<BuiltProgram>,
}

impl BuiltKernel {
    pub fn handwritten(program: Arc<BuiltProgram>, name: &str, device: cl::DeviceId) -> Result<Self> {
        Self::new(program, name, None, device)
    }

    pub fn generated(program: Arc<BuiltProgram>, name: &str, device: cl::DeviceId) -> Result<Self> {
        let route = Trampoline::route(&program.notes, name);
        Self::new(program, name, route, device)
    }

    fn new(program: Arc<BuiltProgram>, name: &str, route: Option<Route>, device: cl::DeviceId) -> Result<Self> {
        let launched = if route.is_some() { trampoline::NAME } else { name };
        let mut kernel = program.handle.kernel(&c_string(launched, "the kernel's name")?)?;
        if let Some(route) = route {
            for index in 1..=route.buffers {
                kernel.set_null_memory(index)?;
            }
        }
        Ok(Self {
            name: name.into(),
            group_limit: kernel.group_limit(device)?,
            arguments: Mutex::new(Arguments { handle: kernel, held: Vec::new() }),
            route,
            groups_seen: Mutex::default(),
            program,
        })
    }

    /// Sets the arguments that have changed, and keeps other threads from changing them while `enqueue` runs.
    pub fn with_arguments(&self, args: &[KernelValue], enqueue: impl FnOnce(&cl::Kernel) -> Result<()>) -> Result<()> {
        match self.route {
            Some(route) => route.with_arguments(args, |routed| self.set_and_enqueue(routed, enqueue)),
            None => self.set_and_enqueue(args, enqueue),
        }
    }

    fn set_and_enqueue(&self, args: &[KernelValue], enqueue: impl FnOnce(&cl::Kernel) -> Result<()>) -> Result<()> {
        let Arguments { handle: kernel, held } = &mut *self.arguments.lock();
        held.resize(args.len(), None);
        for (index, (arg, held)) in args.iter().zip(held).enumerate() {
            let wanted = match *arg {
                KernelValue::Scalar(scalar) => Some(Held::Scalar(scalar)),
                KernelValue::Memory { block, .. } => Some(Held::Block(block.id)),
                _ => None,
            };
            if wanted.is_some() && wanted == *held {
                continue;
            }
            *held = None;
            match *arg {
                KernelValue::Scalar(scalar) => {
                    let size = scalar.scalar_type().bytes();
                    let start = if cfg!(target_endian = "big") { 8 - size } else { 0 };
                    kernel.set_bytes(index, &scalar.bits().to_ne_bytes()[start..][..size])
                }
                KernelValue::Bytes(bytes) => kernel.set_bytes(index, bytes),
                KernelValue::Memory { block, .. } => kernel.set_memory(index, block.memory()),
                KernelValue::Local(bytes) => kernel.set_local(index, bytes),
            }?;
            *held = wanted;
        }
        enqueue(kernel)
    }

    /// Queues `global` work-items in groups of `local`.
    pub fn launch(
        &self,
        stream: &Stream,
        args: &[KernelValue],
        global: &[usize],
        local: &[usize],
        label: Label,
    ) -> Result<()> {
        stream.submit_as(Command::Kernel { kernel: self, args, global, local }, Some(label))?;
        // A CPU driver may compile for each new group on a thread of its own, and crash if the process exits meanwhile.
        let group = [0, 1, 2].map(|axis| local.get(axis).copied().unwrap_or(1));
        if stream.context.traits.is_cpu && !self.groups_seen.lock().contains(&group) {
            stream.finish()?;
            self.groups_seen.lock().push(group);
            drain_at_exit();
        }
        Ok(())
    }
}
