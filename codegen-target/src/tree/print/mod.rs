//! The one printer of OpenCL C.

mod expression;
mod live;
mod prelude;
mod statement;

use std::collections::BTreeSet;
use std::fmt::Write;

use live::Live;
use prelude::Snippet;

use super::build::State;
use super::{BufferData, BufferId, Builder, Id, Routine, Storage, Ty};
use crate::ScalarType;
use crate::plan::{Argument, Kernel, status};
use crate::schedule::LaneExchange;

/// What the printer needs to know of a target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    pub exchange: Option<LaneExchange>,
    pub lane_width: u32,
    pub fast_math: bool,
    pub exact_divide: bool,
    pub pointer_bytes: u64,
    pub is_cpu: bool,
    /// Whether the status block may lie in the host's memory.
    pub status_is_far: bool,
}

/// A finished kernel.
pub(crate) struct Printed {
    pub kernel: Kernel,
    pub args: Vec<Argument>,
    pub parameter_bytes: u64,
}

struct Printer<'a> {
    state: &'a State,
    dialect: Dialect,
    live: Live,
    snippets: BTreeSet<Snippet>,
    out: String,
    depth: usize,
}

/// The OpenCL C type of a value. An `f16` is held as its bits.
fn type_name(ty: Ty) -> String {
    let scalar = match ty.scalar {
        ScalarType::Bool if ty.width == 1 => "bool",
        ScalarType::Bool => "int",
        ScalarType::F16 => "ushort",
        scalar => scalar.opencl_name(),
    };
    if ty.width == 1 { scalar.into() } else { format!("{scalar}{}", ty.width) }
}

impl BufferData {
    fn space(&self) -> &'static str {
        match self.storage {
            Storage::Global { .. } | Storage::Slot(_) | Storage::Image(_) => "global",
            Storage::Local(_) => "local",
            Storage::Private(_) | Storage::Cold(_) => "private",
            Storage::Constant(_) => "constant",
        }
    }

    /// The type of a pointer into it, to `pointee`.
    fn pointer_to(&self, pointee: &str) -> String {
        let qualifier = match self.storage {
            Storage::Cold(_) => "volatile ",
            _ if self.writable => "",
            _ => "const ",
        };
        format!("{} {qualifier}{pointee}*", self.space())
    }

    fn pointer(&self) -> String {
        self.pointer_to(&type_name(self.element.into()))
    }
}

impl Builder {
    /// Prints the kernel, without the values and parameters that it does not use.
    pub fn print(&self, group: u32, dialect: Dialect) -> Printed {
        let state = &*self.state.borrow();
        let live = Live::of(state);
        let mut printer = Printer { state, dialect, live, snippets: BTreeSet::new(), out: String::new(), depth: 0 };
        printer.tables();
        let used = state.routines.iter().zip(printer.live.routines.clone()).filter(|(_, used)| *used);
        used.for_each(|(routine, _)| printer.routine(routine));
        let (args, parameter_bytes, local_bytes) = printer.kernel(&self.name, group);
        let options = match dialect {
            // Infinities and NaNs keep their meaning: reductions use them as neutral elements.
            Dialect { fast_math: true, .. } => "-w -cl-mad-enable",
            Dialect { exact_divide: true, .. } => "-w -cl-fp32-correctly-rounded-divide-sqrt",
            _ => "-w",
        };
        let (can_fail, reads_status) = (printer.live.fails, printer.live.reads_status);
        let source = printer.prelude() + &printer.out;
        let kernel = Kernel {
            name: self.name.clone(),
            source,
            options: options.into(),
            group,
            local_bytes,
            can_fail,
            reads_status,
        };
        Printed { kernel, args, parameter_bytes }
    }
}

impl<'a> Printer<'a> {
    fn ty(&self, id: Id) -> Ty {
        self.state.definition(id).ty
    }

    fn buffer(&self, id: BufferId) -> &'a BufferData {
        &self.state.buffers[id.0 as usize]
    }

    fn line(&mut self, text: std::fmt::Arguments<'_>) {
        // Indentation stops growing so that deep nesting stays linear in size.
        const INDENT: &str = "                                                ";
        self.out.push_str(&INDENT[..INDENT.len().min(2 * self.depth)]);
        let _ = writeln!(self.out, "{text}");
    }

    fn declaration(&mut self, id: Id) -> String {
        format!("{} {}", type_name(self.ty(id)), self.operand(id))
    }

    fn tables(&mut self) {
        for (buffer, is_used) in self.state.buffers.iter().zip(self.live.buffers.clone()) {
            if let Storage::Constant(values) = &buffer.storage
                && is_used
                && !values.is_empty()
            {
                let stored = |value: &crate::Scalar| crate::Scalar::from_bits(buffer.element, value.bits());
                let values: Vec<_> = values.iter().map(|value| expression::literal(stored(value))).collect();
                let (element, name) = (type_name(buffer.element.into()), &buffer.name);
                self.line(format_args!("constant {element} {name}[] = {{{}}};\n", values.join(", ")));
            }
        }
    }

    fn routine(&mut self, routine: &Routine) {
        let mut params: Vec<String> = routine.values.iter().map(|&id| self.declaration(id)).collect();
        params.extend(
            routine.buffers.iter().map(|&id| format!("{} {}", self.buffer(id).pointer(), self.buffer(id).name)),
        );
        params
            .extend(routine.results.iter().enumerate().map(|(at, &id)| format!("{}* out{at}", type_name(self.ty(id)))));
        params.extend(routine.can_fail.then(|| "global uint* status, uint sequence".into()));
        let attribute = if routine.keep_apart { "__attribute__((noinline)) " } else { "" };
        self.line(format_args!("{attribute}void {}({}) {{", routine.name, params.join(", ")));
        self.block(&routine.body);
        for (at, &result) in routine.results.iter().enumerate() {
            let result = self.operand(result);
            self.line(format_args!("  *out{at} = {result};"));
        }
        self.line(format_args!("}}\n"));
    }

    /// Gives the arguments, their size, and the size of the local memory.
    fn kernel(&mut self, name: &str, group: u32) -> (Vec<Argument>, u64, u64) {
        let pointer_bytes = self.dialect.pointer_bytes;
        let (mut params, mut opening, mut local_bytes) = (Vec::new(), Vec::new(), 0);
        let mut uses_status = self.live.fails;
        for (buffer, _) in self.state.buffers.iter().zip(self.live.buffers.clone()).filter(|(_, used)| *used) {
            let (name, pointer, element) = (&buffer.name, buffer.pointer(), type_name(buffer.element.into()));
            match (&buffer.storage, &buffer.argument) {
                (Storage::Global { offset: None }, Some(argument)) => {
                    params.push((format!("{pointer} restrict {name}"), argument.clone(), pointer_bytes))
                }
                (Storage::Global { offset: Some(offset) }, Some(argument)) => {
                    params.push((format!("{pointer} restrict {name}_base"), argument.clone(), pointer_bytes));
                    opening.push(format!("{pointer} {name} = {name}_base + {};", self.operand(*offset)));
                }
                (Storage::Image(rank), Some(argument)) => {
                    params.push((format!("read_only image{rank}d_t {name}"), argument.clone(), pointer_bytes))
                }
                (Storage::Slot(slot), _) => {
                    uses_status = true;
                    opening
                        .push(format!("{pointer} {name} = ({pointer})(status + {});", status::slot_offset(*slot) / 4));
                }
                (Storage::Local(len), _) => {
                    local_bytes += (len * buffer.element.bytes() as u64).next_multiple_of(16);
                    opening.push(format!("local {element} {name}[{len}] __attribute__((aligned(16)));"));
                }
                _ => {}
            }
        }
        let mut uses_sequence = self.live.fails;
        for (id, argument) in &self.state.params {
            if !self.live.has(*id) {
                continue;
            }
            if *argument == Argument::Sequence {
                uses_sequence = true;
                opening.push(format!("{} = sequence;", self.declaration(*id)));
            } else {
                params.push((self.declaration(*id), argument.clone(), self.ty(*id).scalar.bytes() as u64));
            }
        }
        if self.live.reads_status {
            uses_status = true;
        }
        params.extend(uses_status.then(|| ("global uint* status".into(), Argument::Status, pointer_bytes)));
        params.extend(uses_sequence.then(|| ("uint sequence".into(), Argument::Sequence, 4)));

        self.line(format_args!("__attribute__((reqd_work_group_size({group}, 1, 1)))"));
        if self.live.exchanges && self.dialect.exchange == Some(LaneExchange::SubGroups) {
            let lanes = self.dialect.lane_width;
            self.line(format_args!("__attribute__((intel_reqd_sub_group_size({lanes})))"));
        }
        let declarations: Vec<&str> = params.iter().map(|param| param.0.as_str()).collect();
        self.line(format_args!("kernel void {name}(\n    {}) {{", declarations.join(",\n    ")));
        opening.iter().for_each(|text| self.line(format_args!("  {text}")));
        self.block(&self.state.stack[0].1);
        self.line(format_args!("}}"));
        let bytes = params.iter().fold(0u64, |bytes, param| bytes.next_multiple_of(param.2) + param.2);
        (params.into_iter().map(|param| param.1).collect(), bytes, local_bytes)
    }
}
