//! The kernel IR: a small typed language between lowering and OpenCL C.
//!
//! ```text
//! lowering ──▶ builder ──▶ KernelIr ──▶ passes ──▶ KernelIr ──▶ opencl
//!                             └── verify, dump ──────┘
//! ```
//!
//! A [`KernelIr`] is what one work-item does. Control flow is structured. Values ([`Node`]) are in SSA form, and what
//! would be a phi node is a variable that statements ([`Stmt`]) assign. Memory is a set of buffers, each with one type
//! of element, and there is no pointer arithmetic.
//!
//! Lowering writes a kernel through a [`Builder`] as if the device had no limits and the driver no defects. The
//! [`passes`] then fit it to the target, until each node has exactly one spelling in OpenCL C. [`verify`] checks the
//! kernel between passes, and its `Display` is a listing for people.

mod buffer;
mod builder;
mod dump;
mod names;
pub(crate) mod passes;
mod poly;
mod statement;
#[cfg(test)]
pub(crate) mod testing;
mod value;
mod verify;

use std::ops::{Index, IndexMut};

pub(crate) use buffer::{AddressSpace, Alignment, BufferData, BufferId, Place, Storage};
pub(crate) use builder::{Buffer, Builder, Fragment, Reg, Var};
pub(crate) use names::{Identifier, Name, Numbering};
pub(crate) use poly::Poly;
pub(crate) use statement::{Binding, Fault, Label, Routine, StatusBlock, Stmt, walk, walk_blocks_mut};
pub(crate) use value::{Atomic, Definition, Id, Ids, Intrinsic, Node, Rounding, Ty};

use crate::host_ir::Argument;

/// One kernel, with the routines that it calls.
#[derive(Clone, Debug, Default)]
pub(crate) struct KernelIr {
    /// Work-items in a group.
    pub group: u32,
    pub parameters: Vec<Parameter>,
    /// The buffers of [constants](Storage::Constant), which every function can read.
    pub tables: Vec<BufferId>,
    /// Each calls only those before it.
    pub routines: Vec<Routine>,
    pub body: Vec<Stmt>,
    pub properties: Properties,
    values: Vec<Definition>,
    buffers: Vec<BufferData>,
}

/// A parameter of the kernel function.
#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub binding: Binding,
    /// What the runtime passes. The banks have nothing here, since [`Argument::Packed`] before them stands for them too.
    pub argument: Option<Argument>,
}

/// What the passes have found out or decided about a kernel as a whole.
#[derive(Clone, Debug, Default)]
pub(crate) struct Properties {
    pub float_mode: FloatMode,
    /// The size that its sub-groups must have.
    pub sub_group: Option<u32>,
    /// The size of its parameter list.
    pub parameter_bytes: u64,
    /// The size of the arrays that stay in a work-item's private memory.
    pub private_bytes: u64,
    /// The contents of [`Argument::Tables`], in the target's byte order.
    pub uploaded_tables: Vec<u8>,
    pub can_fail: bool,
    pub reads_status: bool,
    /// Whether it returns at once when its first group is [`Kernel::IDLE`](crate::host_ir::Kernel::IDLE).
    pub can_idle: bool,
    /// Whether the kernel function does no more than call a routine that holds the body.
    pub only_calls_body: bool,
}

/// How closely the driver's compiler must keep to IEEE 754.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FloatMode {
    /// As OpenCL demands.
    #[default]
    Standard,
    /// Division and square roots of `f32` are correctly rounded too.
    ExactDivide,
    /// Multiply-adds may be less exact. Infinities and NaNs keep their meaning, as reductions start from them.
    Fast,
}

impl KernelIr {
    /// Every value so far. Values that are added later are not among them.
    pub fn value_ids(&self) -> impl Iterator<Item = Id> + use<> {
        (0..self.values.len() as u32).map(Id)
    }

    /// Adds a value that is written out wherever it is used, so that no statement has to compute it.
    pub fn expression(&mut self, node: Node, ty: Ty) -> Id {
        self.add_value(Definition::new(node, ty, true))
    }

    /// Adds a value that a [`Stmt::Let`] has to compute.
    pub fn temporary(&mut self, node: Node, ty: Ty) -> Id {
        self.add_value(Definition::new(node, ty, false))
    }

    fn add_value(&mut self, definition: Definition) -> Id {
        self.values.push(definition);
        Id(self.values.len() as u32 - 1)
    }

    pub fn add_buffer(&mut self, buffer: BufferData) -> BufferId {
        self.buffers.push(buffer);
        BufferId(self.buffers.len() as u32 - 1)
    }

    pub fn add_parameter(&mut self, binding: impl Into<Binding>, argument: Argument) {
        self.parameters.push(Parameter { binding: binding.into(), argument: Some(argument) });
    }

    /// The scalar parameter that takes an argument, if there is one.
    pub fn scalar_parameter(&self, argument: &Argument) -> Option<Id> {
        self.parameters.iter().find_map(|parameter| match parameter.binding {
            Binding::Value(id) if parameter.argument.as_ref() == Some(argument) => Some(id),
            _ => None,
        })
    }

    /// The bodies of the routines, and then the kernel's own.
    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Stmt>> {
        self.routines.iter().map(|routine| &routine.body).chain([&self.body])
    }

    /// Rewrites each of the [bodies](Self::bodies) in turn. Meanwhile it is not in the kernel.
    pub fn rewrite_bodies(&mut self, mut rewrite: impl FnMut(&mut Self, &mut Vec<Stmt>)) {
        for routine in 0..self.routines.len() {
            let mut body = std::mem::take(&mut self.routines[routine].body);
            rewrite(self, &mut body);
            self.routines[routine].body = body;
        }
        let mut body = std::mem::take(&mut self.body);
        rewrite(self, &mut body);
        self.body = body;
    }

    /// Whether a value is a shuffle or a ballot.
    fn is_collective(&self, id: Id) -> bool {
        matches!(self[id].node, Node::Intrinsic(intrinsic, _) if intrinsic.is_collective())
    }

    /// Whether a block has a barrier or a collective operation, at any depth.
    fn synchronizes(&self, block: &[Stmt]) -> bool {
        let mut found = false;
        walk(block, &mut |stmt| match *stmt {
            Stmt::Barrier => found = true,
            Stmt::Let(id) => found |= self.is_collective(id),
            _ => {}
        });
        found
    }

    /// The same kernel with no room to grow, for keeping.
    pub fn shrunk(mut self) -> Self {
        self.values.shrink_to_fit();
        self
    }

    /// The local memory that a group uses. It is all declared in the kernel's outermost block.
    pub fn local_bytes(&self) -> u64 {
        let mut bytes = 0;
        for stmt in &self.body {
            if let Stmt::DeclareBuffer(id) = *stmt
                && let Storage::Local(len) = self[id].storage
            {
                bytes += (len * self[id].element_bytes()).next_multiple_of(self[id].alignment);
            }
        }
        bytes
    }
}

impl Index<Id> for KernelIr {
    type Output = Definition;

    fn index(&self, id: Id) -> &Definition {
        &self.values[id.position()]
    }
}

impl IndexMut<Id> for KernelIr {
    fn index_mut(&mut self, id: Id) -> &mut Definition {
        &mut self.values[id.position()]
    }
}

impl Index<BufferId> for KernelIr {
    type Output = BufferData;

    fn index(&self, id: BufferId) -> &BufferData {
        &self.buffers[id.position()]
    }
}

impl IndexMut<BufferId> for KernelIr {
    fn index_mut(&mut self, id: BufferId) -> &mut BufferData {
        &mut self.buffers[id.position()]
    }
}
