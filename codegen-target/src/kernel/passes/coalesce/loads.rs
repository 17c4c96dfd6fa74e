//! Merges loads, at the place of the first one.
//!
//! A wide load may take in elements that nobody asked for. It cannot fault: it is aligned, and it holds the element
//! that the first load would have read there anyway.
//!
//! A group is read by the narrowest load that covers it. But a row of read-only memory that is worth one wide load is
//! read in whole chunks throughout, the halo of a stencil included, if a chunk has more than two elements. That takes no
//! more instructions, and the blocks inside can use the rest of each chunk.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Address, Settings, Words, orders_memory, pad_to_chunks};
use crate::kernel::{BufferId, Id, KernelIr, Node, Poly, Stmt, Ty};
use crate::{Prim, ScalarType};

pub(super) fn merge(ir: &mut KernelIr, body: &mut Vec<Stmt>, settings: &Settings) {
    Merger { ir, settings, in_scope: FxHashMap::default() }.block(body);
}

/// The widest aligned range of memory around an address.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Chunk {
    buffer: BufferId,
    base: Poly,
    number: i64,
}

impl Chunk {
    fn around(address: &Address) -> Self {
        let number = address.constant.div_euclid(address.chunk_len);
        Self { buffer: address.buffer, base: address.base.clone(), number }
    }
}

/// Loads from one chunk that may all happen at the place of the first.
struct Group {
    /// The address of the first.
    address: Address,
    /// Each load, and the constant of its address.
    loads: SmallVec<[(Id, i64); 4]>,
}

impl Group {
    /// The length of the narrowest aligned load that covers it.
    fn narrowest_len(&self) -> i64 {
        let mut len = 1;
        while self.loads.iter().any(|(_, constant)| constant.div_euclid(len) != self.address.constant.div_euclid(len)) {
            len *= 2;
        }
        len
    }

    fn row(&self) -> (BufferId, &Poly) {
        (self.address.buffer, &self.address.base)
    }
}

/// A load of `len` elements, from `first` elements after the base on.
#[derive(Clone, Copy)]
struct WideLoad {
    value: Id,
    first: i64,
    len: u32,
}

struct Merger<'a> {
    ir: &'a mut KernelIr,
    settings: &'a Settings,
    /// The wide loads from read-only memory that the blocks around the present one have made.
    in_scope: FxHashMap<Chunk, WideLoad>,
}

impl Merger<'_> {
    fn block(&mut self, block: &mut Vec<Stmt>) {
        let groups = self.find_groups(block);
        let mut rows_in_chunks = FxHashSet::default();
        for group in &groups {
            if group.narrowest_len() > 1 && group.address.chunk_len > 2 && !self.ir[group.address.buffer].writable {
                rows_in_chunks.insert(group.row());
            }
        }
        let mut groups = groups.iter().peekable();
        let mut added = Vec::new();
        for mut stmt in std::mem::take(block) {
            if let Some(group) = groups.next_if(|group| stmt.computed() == Some(group.loads[0].0))
                && let is_whole = rows_in_chunks.contains(&group.row())
                && let len @ 2.. = if is_whole { group.address.chunk_len } else { group.narrowest_len() }
            {
                let wide = self.merge_group(group, len);
                block.push(Stmt::Let(wide.value));
                if !self.ir[group.address.buffer].writable {
                    let chunk = Chunk::around(&group.address);
                    self.in_scope.insert(chunk.clone(), wide);
                    added.push(chunk);
                }
            }
            for inner in stmt.blocks_mut() {
                self.block(inner);
            }
            let became_inline = stmt.computed().is_some_and(|id| self.ir[id].is_inline);
            if !became_inline {
                block.push(stmt);
            }
        }
        for chunk in added {
            self.in_scope.remove(&chunk);
        }
    }

    /// The groups of a block, in the order of their first loads. A load that is covered already is in none.
    fn find_groups(&mut self, block: &[Stmt]) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        let mut latest: FxHashMap<Chunk, usize> = FxHashMap::default();
        // How many of the first groups can take no more loads: of any buffer, of writable ones, and of each.
        let mut closed = 0;
        let mut closed_if_writable = 0;
        let mut closed_by_store: FxHashMap<BufferId, usize> = FxHashMap::default();
        for stmt in block {
            match stmt {
                // A value that waited across these would hold a register for long.
                Stmt::Barrier | Stmt::For { .. } | Stmt::Loop(_) => closed = groups.len(),
                Stmt::Store(place, _) => _ = closed_by_store.insert(place.buffer, groups.len()),
                _ if orders_memory(self.ir, stmt) => closed_if_writable = groups.len(),
                _ => {}
            }
            let Stmt::Let(load) = *stmt else { continue };
            let Node::Load(place) = self.ir[load].node else { continue };
            let Some(address) = Address::of(self.ir, place, self.ir[load].ty) else { continue };
            let chunk = Chunk::around(&address);
            if let Some(&wide) = self.in_scope.get(&chunk)
                && (wide.first..wide.first + i64::from(wide.len)).contains(&address.constant)
            {
                self.take_from(wide, load, address.constant);
                continue;
            }
            let mut first_open = closed;
            if self.ir[place.buffer].writable {
                let by_store = closed_by_store.get(&place.buffer).copied().unwrap_or(0);
                first_open = first_open.max(closed_if_writable).max(by_store);
            }
            let member = (load, address.constant);
            match latest.get(&chunk) {
                Some(&group) if group >= first_open => groups[group].loads.push(member),
                _ => {
                    latest.insert(chunk, groups.len());
                    groups.push(Group { address, loads: SmallVec::from_slice(&[member]) });
                }
            }
        }
        groups
    }

    /// Replaces a group by the aligned load of `len` elements that covers it.
    fn merge_group(&mut self, group: &Group, len: i64) -> WideLoad {
        let address = &group.address;
        let first = address.constant - address.constant.rem_euclid(len);
        let len = len as u32;
        let element = self.ir[address.buffer].element;
        let ty = match Words::of(element, len, self.settings) {
            Some(words) => Ty::from(ScalarType::U32).with_width(len / words.elements_per_word()),
            None => Ty::from(element).with_width(len),
        };
        pad_to_chunks(self.ir, address.buffer);
        let place = address.aligned_place(self.ir, first);
        let wide = WideLoad { value: self.ir.temporary(Node::Load(place), ty), first, len };
        for &(load, constant) in &group.loads {
            self.take_from(wide, load, constant);
        }
        wide
    }

    /// Redefines a scalar load as a part of a wide one.
    fn take_from(&mut self, wide: WideLoad, load: Id, constant: i64) {
        let ir = &mut *self.ir;
        let position = (constant - wide.first) as u32;
        let element = ir[load].ty.scalar;
        let Some(words) = Words::of(element, wide.len, self.settings) else {
            ir[load].node = Node::Lane(wide.value, position);
            ir[load].is_inline = true;
            return;
        };
        let word = ir.lane(wide.value, position / words.elements_per_word());
        let shifted = words.shift(ir, Prim::Shr, word, position);
        let bits = ir.convert(shifted, element.unsigned());
        let value = ir.reinterpret(bits, element);
        ir.redefine(load, value);
    }
}
