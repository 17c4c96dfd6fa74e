//! Buffers, and the accesses to them.

use super::build::identifier;
use super::{Alignment, Atomic, BufferData, BufferId, Builder, Node, Place, Reg, Stmt, Storage, Ty};
use crate::ScalarType;
use crate::host_ir::Argument;

/// Memory of any address space, with one type of element.
#[derive(Clone, Copy)]
pub(crate) struct Buffer<'k> {
    builder: &'k Builder,
    pub id: BufferId,
    /// The type of a loaded element.
    pub element: Ty,
}

impl Builder {
    /// Declares memory. A parameter of the kernel has an `argument`; one of a routine has none.
    pub fn buffer(
        &self,
        hint: &str,
        element: impl Into<Ty>,
        storage: Storage,
        writable: bool,
        argument: Option<Argument>,
    ) -> Buffer<'_> {
        let element = element.into();
        let state = &mut *self.state.borrow_mut();
        // Constant memory is scarce, and a body is emitted several times.
        if matches!(storage, Storage::Constant(_))
            && let Some(at) = state.buffers.iter().position(|data| data.storage == storage)
        {
            return Buffer { builder: self, id: BufferId(at as u32), element };
        }
        let id = BufferId(state.buffers.len() as u32);
        if matches!(storage, Storage::Private(_) | Storage::Cold(_)) {
            state.push(Stmt::DeclareBuffer(id));
        }
        let name = identifier(hint, state.buffers.len()).replace('_', "_m");
        let name = if matches!(storage, Storage::Constant(_)) { format!("{}_{name}", self.name) } else { name };
        state.buffers.push(BufferData { name, element: stored(element).scalar, storage, writable, argument });
        Buffer { builder: self, id, element }
    }

    /// Memory that the group shares.
    pub fn local(&self, hint: &str, element: impl Into<Ty>, len: impl Into<u64>) -> Buffer<'_> {
        self.buffer(hint, element, Storage::Local(len.into()), true, None)
    }

    /// Memory of one work-item.
    pub fn private(&self, hint: &str, element: impl Into<Ty>, len: impl Into<u64>) -> Buffer<'_> {
        self.buffer(hint, element, Storage::Private(len.into()), true, None)
    }
}

/// The type that stands for `element` in memory.
fn stored(element: Ty) -> Ty {
    if element.scalar == ScalarType::Bool { ScalarType::U8.into() } else { element }
}

impl<'k> Buffer<'k> {
    fn data<T>(self, read: impl FnOnce(&BufferData) -> T) -> T {
        read(&self.builder.state.borrow().buffers[self.id.0 as usize])
    }

    pub fn argument(self) -> Option<Argument> {
        self.data(|data| data.argument.clone())
    }

    /// Whether its first element may lie inside its buffer.
    pub fn has_offset(self) -> bool {
        self.data(|data| matches!(data.storage, Storage::Global { offset: Some(_) }))
    }

    pub fn is_global(self) -> bool {
        self.data(|data| matches!(data.storage, Storage::Global { .. }))
    }

    pub fn is_local(self) -> bool {
        self.data(|data| matches!(data.storage, Storage::Local(_)))
    }

    /// A routine's parameter that can stand for this memory.
    pub fn parameter(self) -> Self {
        let mut data = self.data(BufferData::clone);
        let buffers = &mut self.builder.state.borrow_mut().buffers;
        (data.name, data.argument) = (format!("array_m{}", buffers.len()), None);
        match &mut data.storage {
            Storage::Global { offset } => *offset = None,
            Storage::Constant(values) => values.clear(),
            _ => {}
        }
        buffers.push(data);
        Self { id: BufferId(buffers.len() as u32 - 1), ..self }
    }

    /// Equal for two buffers that one parameter can stand for.
    pub fn kind(self) -> (std::mem::Discriminant<Storage>, Ty, bool) {
        self.data(|data| (std::mem::discriminant(&data.storage), self.element, data.writable))
    }

    fn place(self, index: Reg<'k>, alignment: Alignment) -> Place {
        debug_assert_eq!(index.width(), 1);
        Place { buffer: self.id, index: index.id, alignment }
    }

    /// The `width` elements from a scalar index on.
    pub fn load_vector(self, index: Reg<'k>, width: u32, alignment: Alignment) -> Reg<'k> {
        self.load_as(self.place(index, alignment), stored(self.element).with_width(width)).to(self.element)
    }

    fn load_as(self, place: Place, ty: Ty) -> Reg<'k> {
        let node = Node::Load(place);
        if self.data(|data| data.writable) {
            self.builder.pinned(node, ty, Stmt::Let)
        } else {
            self.builder.pure(node, ty)
        }
    }

    /// Narrow elements as `count` aligned `uint`s.
    pub fn load_words(self, index: Reg<'k>, count: u32) -> Reg<'k> {
        self.load_as(self.place(index, Alignment::Vector), Ty::from(ScalarType::U32).with_width(count))
    }

    pub fn store_words(self, index: Reg<'k>, words: Reg<'k>) {
        self.builder.emit(Stmt::Store(self.place(index, Alignment::Vector), words.id));
    }

    /// The element at each lane's index.
    pub fn load(self, index: Reg<'k>) -> Reg<'k> {
        if index.width() == 1 {
            return self.load_vector(index, 1, Alignment::Element);
        }
        let load = |at| self.load_vector(at, 1, Alignment::Element).to(stored(self.element));
        self.builder.pack(&index.lanes().map(load).collect::<Vec<_>>()).to(self.element)
    }

    /// Stores a scalar, or a vector's lanes from a scalar index on.
    pub fn store_vector(self, index: Reg<'k>, value: Reg<'k>, alignment: Alignment) {
        let value = value.to(self.element).to(stored(self.element));
        self.builder.emit(Stmt::Store(self.place(index, alignment), value.id));
    }

    pub fn store(self, index: Reg<'k>, value: Reg<'k>) {
        self.store_vector(index, value, Alignment::Element);
    }

    pub fn prefetch(self, index: Reg<'k>) {
        self.builder.emit(Stmt::Prefetch(self.place(index, Alignment::Element)));
    }

    pub fn atomic(self, atomic: Atomic, index: Reg<'k>, args: &[Reg<'k>]) -> Reg<'k> {
        let node = Node::Atomic(atomic, self.place(index, Alignment::Element), args.iter().map(|arg| arg.id).collect());
        self.builder.pinned(node, self.element, Stmt::Effect)
    }

    /// Reads an image, `x` first. Float coordinates are filtered.
    pub fn texel(self, coordinates: &[Reg<'k>]) -> Reg<'k> {
        self.builder.pure(Node::Texel(self.id, coordinates.iter().map(|at| at.id).collect()), self.element)
    }
}
