//! A table of bins that many work-items update at once.
//!
//! The analysis has cut a bin into [`Cell`]s, each of which is updated on its own, in one of these ways:
//!
//! | The cell | Its update |
//! |---|---|
//! | An integer of up to 32 bits | One native atomic. |
//! | An integer of 64 bits | One for each half. A sum adds its carry to the upper half. |
//! | A float sum in global memory, with PTX | One native atomic. |
//! | Any other that fits a word | A loop of compare-and-swap. |

use super::operator::{combine, neutral};
use crate::Prim;
use crate::ScalarType::{F32, U32, U64};
use crate::analysis::{Cell, Update};
use crate::kernel::{Atomic, Buffer, Builder, Reg};
use crate::lower::algorithms::keyed::{Record, Records, from_word, to_word};
use crate::lower::body::Emitter;

/// The atomic sum of `f32` flushes subnormals. Beside an addend of at least 2 to this power, they neither matter nor
/// arise.
const LEAST_NATIVE_ADDEND_EXPONENT: i32 = -100;

/// One word of a cell, in every bin.
#[derive(Clone, Copy)]
struct Plane<'k> {
    buffer: Buffer<'k>,
    stride: u32,
    offset: u32,
}

impl<'k> Plane<'k> {
    fn address(self, bin: Reg<'k>) -> Reg<'k> {
        bin * self.stride + self.offset
    }

    fn atomic(self, atomic: Atomic, bin: Reg<'k>, args: &[Reg<'k>]) -> Reg<'k> {
        self.buffer.atomic(atomic, self.address(bin), args)
    }
}

/// One cell, in every bin.
struct CellPlanes<'a, 'k> {
    cell: &'a Cell,
    /// The low word first.
    planes: Vec<Plane<'k>>,
}

pub(super) struct AtomicTable<'a, 'k>(Vec<CellPlanes<'a, 'k>>);

impl<'a, 'k> AtomicTable<'a, 'k> {
    /// A new table in local memory, with an array for each word.
    pub fn local(builder: &'k Builder, cells: &'a [Cell], bins: u32) -> Self {
        let mut table = Vec::new();
        for cell in cells {
            let [words, _] = cell.words();
            let plane = |_| Plane { buffer: builder.local("table", cell.word, bins), stride: 1, offset: 0 };
            table.push(CellPlanes { cell, planes: (0..words).map(plane).collect() });
        }
        Self(table)
    }

    /// A table in global memory, with an array for each cell. Two words lie as the halves of one number, so that the
    /// array can be a result.
    pub fn global(cells: &'a [Cell], arrays: Records<'k>, is_big_endian: bool) -> Self {
        let mut table = Vec::new();
        for (cell, buffer) in cells.iter().zip(arrays.0) {
            let [_, words] = cell.words();
            let plane =
                |word| Plane { buffer, stride: words, offset: if is_big_endian { words - 1 - word } else { word } };
            table.push(CellPlanes { cell, planes: (0..words).map(plane).collect() });
        }
        Self(table)
    }

    /// Sets a bin that no other work-item is using.
    pub fn store(&self, bin: Reg<'k>, operand: &[Reg<'k>]) {
        for CellPlanes { cell, planes } in &self.0 {
            for (plane, word) in planes.iter().zip(pack(cell, operand)) {
                plane.buffer.store(plane.address(bin), word);
            }
        }
    }

    /// Reads a bin that no other work-item is changing.
    pub fn load(&self, bin: Reg<'k>) -> Record<'k> {
        let mut members = Vec::new();
        for CellPlanes { cell, planes } in &self.0 {
            let words: Vec<Reg<'k>> = planes.iter().map(|plane| plane.buffer.load(plane.address(bin))).collect();
            members.extend(unpack(cell, &words));
        }
        members
    }

    /// Combines an operand into a bin that others may be updating.
    pub fn update(&self, emitter: &mut Emitter<'k>, bin: Reg<'k>, operand: &[Reg<'k>]) {
        for cell in &self.0 {
            cell.update(emitter, bin, operand);
        }
    }

    /// Empties a bin that others may be updating, and combines what it held into a bin of another table. Integers
    /// that native atomics update are exact, and stay where they are.
    pub fn move_to(&self, emitter: &mut Emitter<'k>, bin: Reg<'k>, other: &AtomicTable<'_, 'k>, other_bin: Reg<'k>) {
        let empty = neutral(emitter);
        let mut taken = empty.clone();
        for CellPlanes { cell, planes } in &self.0 {
            if !cell.retries() {
                continue;
            }
            let word = planes[0].atomic(Atomic::Exchange, bin, &pack(cell, &empty));
            for (&(member, ..), value) in cell.members.iter().zip(unpack(cell, &[word])) {
                taken[member] = value;
            }
        }
        other.update(emitter, other_bin, &taken);
    }
}

impl<'k> CellPlanes<'_, 'k> {
    fn update(&self, emitter: &mut Emitter<'k>, bin: Reg<'k>, operand: &[Reg<'k>]) {
        let words = pack(self.cell, operand);
        let own = first_member(self.cell, operand);
        let has_float_sum = emitter.variant.machine.has_atomic_sum(own.scalar()) && !self.planes[0].buffer.is_local();
        match self.cell.update {
            Update::Native(prim) => self.update_each_word(prim, bin, &words),
            Update::Count if self.planes.len() == 1 => self.update_each_word(Prim::Add, bin, &words),
            Update::Count | Update::Halves(Prim::Add) => self.add_with_carry(bin, words[0], words[1]),
            Update::Halves(prim) => self.update_each_word(prim, bin, &words),
            Update::Swap(Some(Prim::Add)) if has_float_sum => self.add_float(emitter, bin, operand),
            Update::Swap(_) => self.compare_and_swap(emitter, bin, operand),
        }
    }

    fn update_each_word(&self, prim: Prim, bin: Reg<'k>, words: &[Reg<'k>]) {
        for (plane, &word) in self.planes.iter().zip(words) {
            plane.atomic(Atomic::Combine(prim), bin, &[word]);
        }
    }

    fn add_with_carry(&self, bin: Reg<'k>, low: Reg<'k>, high: Reg<'k>) {
        let add = Atomic::Combine(Prim::Add);
        let low_sum = self.planes[0].atomic(add, bin, &[low]) + low;
        let high = high + low_sum.lt(low).to(U32);
        bin.builder.when(high.gt(0), || {
            self.planes[1].atomic(add, bin, &[high]);
        });
    }

    fn add_float(&self, emitter: &mut Emitter<'k>, bin: Reg<'k>, operand: &[Reg<'k>]) {
        let builder = emitter.builder;
        let addend = first_member(self.cell, operand);
        let is_exact = match addend.scalar() {
            F32 => addend.unary(Prim::Abs).ge(builder.constant(2f32.powi(LEAST_NATIVE_ADDEND_EXPONENT))),
            _ => builder.constant(true),
        };
        let add_natively = || {
            self.planes[0].atomic(Atomic::AddFloat, bin, &[addend]);
        };
        builder.if_else(is_exact, add_natively, || self.compare_and_swap(emitter, bin, operand));
    }

    /// A failed try means that another work-item has succeeded, so none ever waits for another.
    fn compare_and_swap(&self, emitter: &mut Emitter<'k>, bin: Reg<'k>, operand: &[Reg<'k>]) {
        let builder = emitter.builder;
        let cell = self.cell;
        let plane = self.planes[0];
        let seen = builder.var("seen", plane.atomic(Atomic::Load, bin, &[]));
        builder.repeat(|| {
            let old = seen.get();
            let held = unpack(cell, &[old]);
            let new = match cell.update {
                Update::Swap(Some(prim)) => to_word(held[0].binary(prim, first_member(cell, operand))),
                _ => pack(cell, &combine(emitter, &held, operand))[0],
            };
            // Most operands leave a minimum or a maximum as it is.
            builder.break_if(new.equals(old));
            seen.set(plane.atomic(Atomic::Swap, bin, &[old, new]));
            builder.break_if(seen.get().equals(old));
        });
    }
}

/// The first of an operand's members that a cell holds. Only a cell that holds the whole operand has more.
fn first_member<'k>(cell: &Cell, operand: &[Reg<'k>]) -> Reg<'k> {
    let (member, ..) = cell.members[0];
    operand[member]
}

/// The words of a cell that holds its members of an operand.
fn pack<'k>(cell: &Cell, operand: &[Reg<'k>]) -> Vec<Reg<'k>> {
    let first = first_member(cell, operand);
    match cell.update {
        Update::Native(_) => vec![first.to(cell.word)],
        Update::Halves(_) | Update::Count => vec![first.to(U32), (to_word(first) >> u32::BITS).to(U32)],
        Update::Swap(_) => {
            let fields = cell
                .members
                .iter()
                .map(|&(member, _, lowest_bit)| to_word(operand[member]).to(cell.word) << lowest_bit);
            vec![fields.reduce(|word, field| word | field).expect("a cell has a member")]
        }
    }
}

/// The members that a cell's words hold.
fn unpack<'k>(cell: &Cell, words: &[Reg<'k>]) -> Record<'k> {
    let whole = match *words {
        [low, high] => low.to(U64) | (high.to(U64) << u32::BITS),
        _ => words[0],
    };
    cell.members.iter().map(|&(_, scalar, lowest_bit)| from_word(whole >> lowest_bit, scalar)).collect()
}
