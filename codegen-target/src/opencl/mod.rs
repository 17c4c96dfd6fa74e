//! The one printer of OpenCL C.

mod expression;
mod header;
mod live;
mod opaque;
mod parameters;
mod prelude;
mod statement;

use std::collections::BTreeSet;
use std::fmt::Write;

use cltailor_clinfo::Defect;
use live::Live;
use prelude::Snippet;
use rustc_hash::FxHashSet;

use crate::ScalarType;
use crate::host_ir::{Argument, Kernel};
use crate::kernel::build::State;
use crate::kernel::spill::{Spills, spill};
use crate::kernel::{BufferData, BufferId, Builder, Id, Limits, Routine, Storage, Ty};
use crate::machine::{Machine, ShuffleKind};

/// What the printer needs to know of a target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    pub shuffle: Option<ShuffleKind>,
    pub lane_width: u32,
    pub fast_math: bool,
    pub exact_divide: bool,
    pub pointer_bytes: u64,
    pub is_cpu: bool,
    /// Whether the status block may lie in the host's memory.
    pub status_is_far: bool,
    /// Whether the compiler has `Defect::NestedMinMax`.
    pub misfuses_min_max: bool,
    /// Whether the compiler has `Defect::NegatedShort`.
    pub misextends_negated_short: bool,
    /// Whether the compiler has `Defect::RepeatedLoads`.
    pub repeats_loads: bool,
}

impl Dialect {
    pub fn of(machine: &Machine<'_>) -> Self {
        Self {
            shuffle: machine.shuffle,
            lane_width: machine.lane_width,
            fast_math: machine.fast_math,
            exact_divide: machine.target.has_exact_divide_sqrt(),
            is_cpu: machine.is_cpu,
            status_is_far: machine.target.capabilities().ptx,
            misfuses_min_max: machine.target.has_defect(Defect::NestedMinMax),
            misextends_negated_short: machine.target.has_defect(Defect::NegatedShort),
            repeats_loads: machine.target.has_defect(Defect::RepeatedLoads),
            pointer_bytes: (machine.target.address_bits() / 8).into(),
        }
    }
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
    spills: Spills,
    /// The values that the driver must not see through.
    hidden: FxHashSet<Id>,
    snippets: BTreeSet<Snippet>,
    out: String,
    depth: usize,
    /// How many labels there are so far.
    labels: usize,
    /// The statement that leaves the innermost loop.
    leave_loop: String,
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

    pub(crate) fn pointer(&self) -> String {
        self.pointer_to(&type_name(self.element.into()))
    }
}

impl Builder {
    /// Prints the kernel within the limits, without the values and parameters that it does not use.
    pub fn print(&self, group: u32, dialect: Dialect, limits: Limits, big_endian: bool) -> Printed {
        let state = &mut *self.state.borrow_mut();
        let live = Live::of(state);
        let spills = spill(state, &live.buffers, limits, big_endian);
        let mut printer = Printer {
            state,
            dialect,
            hidden: opaque::values_to_hide(state, &live, dialect),
            live,
            spills,
            snippets: BTreeSet::new(),
            out: String::new(),
            depth: 0,
            labels: 0,
            leave_loop: String::new(),
        };
        printer.tables();
        let used = state.routines.iter().zip(printer.live.routines.clone()).filter(|(_, used)| *used);
        used.for_each(|(routine, _)| printer.routine(routine));
        let (signature, local_bytes) = printer.kernel(&self.name, group, limits.parameter_bytes);
        let options = match dialect {
            // Infinities and NaNs keep their meaning: reductions use them as neutral elements.
            Dialect { fast_math: true, .. } => "-w -cl-mad-enable",
            Dialect { exact_divide: true, .. } => "-w -cl-fp32-correctly-rounded-divide-sqrt",
            _ => "-w",
        };
        let (can_fail, reads_status) = (printer.live.fails, printer.live.reads_status);
        let prelude = printer.prelude();
        let source = prelude.concat() + &printer.out;
        // Kernels that differ need different names, to stand in one file.
        let name = format!("kernel_{:08x}", xxhash_rust::xxh3::xxh3_64(source.as_bytes()) as u32);
        let kernel = Kernel {
            source: prelude.concat() + &printer.out.replace(&self.name, &name),
            name,
            prelude_lengths: prelude.iter().map(String::len).collect(),
            legend: Vec::new(),
            can_idle: false,
            options: options.into(),
            group,
            local_bytes,
            private_bytes: printer.spills.private_bytes,
            tables: printer.spills.tables.into(),
            can_fail,
            reads_status,
        };
        Printed { kernel, args: signature.args, parameter_bytes: signature.bytes }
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
        params.extend(self.spill_pointers().map(|(ty, name)| format!("{ty} {name}")));
        let attribute = if routine.keep_apart { "__attribute__((noinline)) " } else { "" };
        self.line(format_args!("{attribute}void {}({}) {{", routine.name, params.join(", ")));
        self.block(&routine.body);
        for (at, &result) in routine.results.iter().enumerate() {
            let result = self.operand(result);
            self.line(format_args!("  *out{at} = {result};"));
        }
        self.line(format_args!("}}\n"));
    }

    /// The type and name of each pointer to what has been spilled. The kernel hands them to all its routines.
    fn spill_pointers(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let tables = (!self.spills.tables.is_empty()).then_some(("global const uchar*", "tables"));
        let spill = (self.spills.spill_bytes > 0).then_some(("global uchar*", "spill"));
        tables.into_iter().chain(spill)
    }
}
