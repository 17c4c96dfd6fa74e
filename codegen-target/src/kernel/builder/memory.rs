//! Buffers, and the accesses to them.

use rustc_hash::FxHashMap;

use super::{Builder, Reg, ids};
use crate::ScalarType;
use crate::host_ir::Argument;
use crate::kernel::{Alignment, Atomic, BufferData, BufferId, Name, Node, Place, Stmt, Storage, Ty};

/// Local memory is aligned for the widest access of a work-item.
const LOCAL_ALIGNMENT: u64 = 16;

/// Memory of any address space, with one type of element.
#[derive(Clone, Copy)]
pub(crate) struct Buffer<'k> {
    builder: &'k Builder,
    pub id: BufferId,
    /// The type of a loaded element.
    pub element: Ty,
    /// Whether nothing writes to it while it is read through this handle.
    is_settled: bool,
}

impl Builder {
    /// Declares memory. Global memory and images are parameters of the kernel, and have an `argument`.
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
        if let Some(&id) = state.ir.tables.iter().find(|&&table| state.ir[table].storage == storage) {
            return Buffer { builder: self, id, element, is_settled: false };
        }
        let role = match storage {
            Storage::Slot(_) => "slot",
            Storage::Local(_) => "shared",
            Storage::Private(_) | Storage::Cold(_) => "own",
            Storage::Constant(_) => "table",
            Storage::Image(_) => "image",
            _ if writable => "out",
            _ => "in",
        };
        let id = state.ir.add_buffer(BufferData::new(Name::new(role, hint), stored(element).scalar, storage, writable));
        match state.ir[id].storage {
            Storage::Global { .. } => state.ir[id].is_restrict = true,
            Storage::Slot(_) => state.ir.body.push(Stmt::DeclareBuffer(id)),
            Storage::Local(_) => {
                state.ir[id].alignment = LOCAL_ALIGNMENT;
                // OpenCL allows local memory only in a kernel's outermost block.
                state.ir.body.push(Stmt::DeclareBuffer(id));
            }
            Storage::Private(_) | Storage::Cold(_) => state.innermost().stmts.push(Stmt::DeclareBuffer(id)),
            Storage::Constant(_) => state.ir.tables.push(id),
            _ => {}
        }
        if let Some(argument) = argument {
            state.ir.add_parameter(id, argument);
        }
        Buffer { builder: self, id, element, is_settled: false }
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
        read(&self.builder.state.borrow().ir[self.id])
    }

    /// Records that the address of its first element, after any offset, is a multiple of this power of two.
    ///
    /// Accesses may then be merged, and a load may be widened to a whole aligned chunk of up to this size.
    pub fn assume_aligned(self, bytes: u64) {
        let alignment = &mut self.builder.state.borrow_mut().ir[self.id].alignment;
        *alignment = bytes.max(*alignment);
    }

    /// The same memory, for scopes in which nothing writes to it. Equal loads in such a scope are then shared.
    pub fn settled(self) -> Self {
        Self { is_settled: true, ..self }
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
        let ir = &mut self.builder.state.borrow_mut().ir;
        let data = &ir[self.id];
        let storage = match &data.storage {
            Storage::Global { .. } => Storage::WHOLE_GLOBAL,
            Storage::Constant(_) => Storage::Constant(Vec::new()),
            storage => storage.clone(),
        };
        let parameter = BufferData::new(Name::role("array"), data.element, storage, data.writable);
        Self { id: ir.add_buffer(parameter), ..self }
    }

    /// Equal for two buffers that one parameter can stand for.
    pub fn kind(self) -> (std::mem::Discriminant<Storage>, Ty, bool) {
        self.data(|data| (std::mem::discriminant(&data.storage), self.element, data.writable))
    }

    fn place(self, index: Reg<'k>, alignment: Alignment) -> Place {
        Place { buffer: self.id, index: index.id, alignment }
    }

    /// The `width` elements from a scalar index on.
    pub fn load_vector(self, index: Reg<'k>, width: u32, alignment: Alignment) -> Reg<'k> {
        let node = Node::Load(self.place(index, alignment));
        let ty = stored(self.element).with_width(width);
        // Loads from memory that is never written are shared like any other value.
        let is_writable = self.data(|data| data.writable) && !self.is_settled;
        let loaded = if is_writable { self.builder.pinned(node, ty, Stmt::Let) } else { self.builder.pure(node, ty) };
        loaded.to(self.element)
    }

    /// The elements from a scalar index on, in the lanes of `mask`. The others are zero, and touch no memory.
    pub fn load_masked(self, index: Reg<'k>, mask: Reg<'k>) -> Reg<'k> {
        let node = Node::MaskedLoad(self.place(index, Alignment::Element), mask.id);
        self.builder.pinned(node, self.element.with_width(mask.width()), Stmt::Let)
    }

    /// Stores the lanes of `mask` from a scalar index on.
    pub fn store_masked(self, index: Reg<'k>, value: Reg<'k>, mask: Reg<'k>) {
        let value = value.to(self.element).splat(mask.width()).id;
        self.builder.emit(Stmt::MaskedStore { place: self.place(index, Alignment::Element), value, mask: mask.id });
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

    /// Stores scalars to different elements, each given as an index and a value. Of equal indices the first counts.
    ///
    /// The order does not matter, so stores whose indices differ by a constant are put next to each other. Only then
    /// can they be coalesced, since that pass must take any other two stores to overlap.
    pub fn store_distinct(self, stores: &[(Reg<'k>, Reg<'k>)]) {
        let mut first_with_base = FxHashMap::default();
        let mut sorted = Vec::new();
        for (position, &(index, value)) in stores.iter().enumerate() {
            let poly = index.poly();
            let family = *first_with_base.entry(poly.terms).or_insert(position);
            sorted.push(((family, poly.constant), index, value));
        }
        sorted.sort_by_key(|&(key, ..)| key);
        sorted.dedup_by_key(|&mut (key, ..)| key);
        for (_, index, value) in sorted {
            self.store(index, value);
        }
    }

    pub fn prefetch(self, index: Reg<'k>) {
        self.builder.emit(Stmt::Prefetch(self.place(index, Alignment::Element)));
    }

    pub fn atomic(self, atomic: Atomic, index: Reg<'k>, args: &[Reg<'k>]) -> Reg<'k> {
        let node = Node::Atomic(atomic, self.place(index, Alignment::Element), ids(args));
        self.builder.pinned(node, self.element, Stmt::Effect)
    }

    /// Reads an image, `x` first. Float coordinates are filtered.
    pub fn texel(self, coordinates: &[Reg<'k>]) -> Reg<'k> {
        self.builder.pure(Node::Texel(self.id, ids(coordinates)), self.element)
    }
}
