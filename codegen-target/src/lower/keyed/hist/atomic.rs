//! A table of bins that many work-items update at once.

use super::{Members, combine, neutral};
use crate::Prim;
use crate::ScalarType::{F32, U32, U64};
use crate::analysis::{Cell, Update};
use crate::kernel::{Atomic, Buffer, Builder, Reg};
use crate::lower::body::Emitter;
use crate::lower::keyed::columns::{Records, from_word, to_word};

/// One word of a cell, for every bin.
#[derive(Clone, Copy)]
struct Plane<'k> {
    buffer: Buffer<'k>,
    step: u32,
    offset: u32,
}

impl<'k> Plane<'k> {
    fn index(self, bin: Reg<'k>) -> Reg<'k> {
        bin * self.step + self.offset
    }

    fn atomic(self, atomic: Atomic, bin: Reg<'k>, args: &[Reg<'k>]) -> Reg<'k> {
        self.buffer.atomic(atomic, self.index(bin), args)
    }
}

/// Each cell with its words, the low one first.
pub(super) struct Cells<'a, 'k>(Vec<(&'a Cell, Vec<Plane<'k>>)>);

/// The words of a cell that holds these of the operator's members.
fn pack<'k>(cell: &Cell, members: &[Reg<'k>]) -> Vec<Reg<'k>> {
    let first = members[cell.members[0].0];
    match cell.update {
        Update::Native(_) => vec![first.to(cell.word)],
        Update::Halves(_) | Update::Count => vec![first.to(U32), (to_word(first) >> 32).to(U32)],
        Update::Swap(_) => {
            let placed =
                cell.members.iter().map(|&(member, _, lowest)| to_word(members[member]).to(cell.word) << lowest);
            placed.reduce(|a, b| a | b).into_iter().collect()
        }
    }
}

fn unpack<'k>(cell: &Cell, words: &[Reg<'k>]) -> Members<'k> {
    let whole = words.get(1).map_or(words[0], |high| words[0].to(U64) | (high.to(U64) << 32));
    cell.members.iter().map(|&(_, scalar, lowest)| from_word(whole >> lowest, scalar)).collect()
}

impl<'a, 'k> Cells<'a, 'k> {
    pub fn local(builder: &'k Builder, cells: &'a [Cell], slots: u32) -> Self {
        let plane = |cell: &Cell| Plane { buffer: builder.local("table", cell.word, slots), step: 1, offset: 0 };
        Self(cells.iter().map(|cell| (cell, (0..cell.words()[0]).map(|_| plane(cell)).collect())).collect())
    }

    /// Cells in global memory, where two words lie as the halves of one number.
    pub fn global(cells: &'a [Cell], words: Records<'k>, big_endian: bool) -> Self {
        let planes = |(cell, buffer): (&'a Cell, Buffer<'k>)| {
            let step = cell.words()[1];
            let plane = |word| Plane { buffer, step, offset: if big_endian { step - 1 - word } else { word } };
            (cell, (0..step).map(plane).collect())
        };
        Self(cells.iter().zip(words.0).map(planes).collect())
    }

    /// Sets a bin that no other work-item is using.
    pub fn put(&self, bin: Reg<'k>, members: &[Reg<'k>]) {
        for (cell, planes) in &self.0 {
            planes.iter().zip(pack(cell, members)).for_each(|(plane, word)| plane.buffer.store(plane.index(bin), word));
        }
    }

    /// Reads a bin that no other work-item is changing.
    pub fn get(&self, bin: Reg<'k>) -> Members<'k> {
        let words =
            |planes: &[Plane<'k>]| planes.iter().map(|plane| plane.buffer.load(plane.index(bin))).collect::<Vec<_>>();
        self.0.iter().flat_map(|(cell, planes)| unpack(cell, &words(planes))).collect()
    }

    /// Empties a bin that others may be updating, and combines what it held into a bin of another table.
    /// Cells that one native atomic updates are exact, and stay where they are.
    pub fn move_to(&self, emitter: &mut Emitter<'k>, at: Reg<'k>, to: &Cells<'_, 'k>, bin: Reg<'k>) {
        let empty = neutral(emitter);
        let mut taken = empty.clone();
        for (cell, planes) in self.0.iter().filter(|(cell, _)| cell.retries()) {
            let word = planes[0].atomic(Atomic::Exchange, at, &pack(cell, &empty));
            for (&(member, ..), value) in cell.members.iter().zip(unpack(cell, &[word])) {
                taken[member] = value;
            }
        }
        to.update(emitter, bin, &taken);
    }

    pub fn update(&self, emitter: &mut Emitter<'k>, bin: Reg<'k>, members: &[Reg<'k>]) {
        let builder = emitter.builder;
        for (cell, planes) in &self.0 {
            let (words, own) = (pack(cell, members), members[cell.members[0].0]);
            let apply = |word: usize, prim, value| planes[word].atomic(Atomic::Combine(prim), bin, &[value]);
            let has_float_sum = emitter.job.machine.has_atomic_sum(own.scalar()) && !planes[0].buffer.is_local();
            match cell.update {
                Update::Native(prim) => _ = apply(0, prim, words[0]),
                Update::Count if planes.len() == 1 => _ = apply(0, Prim::Add, words[0]),
                Update::Count | Update::Halves(Prim::Add) => {
                    let high = words[1] + (apply(0, Prim::Add, words[0]) + words[0]).lt(words[0]).to(U32);
                    builder.when(high.gt(0), || _ = apply(1, Prim::Add, high));
                }
                Update::Halves(prim) => (0..2).for_each(|word| _ = apply(word, prim, words[word])),
                // The 32-bit sum flushes subnormals, which neither matter beside an addend this large nor come of it.
                Update::Swap(Some(Prim::Add)) if has_float_sum && own.scalar() == F32 => builder.if_else(
                    own.unary(Prim::Abs).ge(builder.constant(2f32.powi(-100))),
                    || _ = planes[0].atomic(Atomic::AddFloat, bin, &[own]),
                    || swap(emitter, cell, planes[0], bin, members),
                ),
                Update::Swap(Some(Prim::Add)) if has_float_sum => _ = planes[0].atomic(Atomic::AddFloat, bin, &[own]),
                Update::Swap(_) => swap(emitter, cell, planes[0], bin, members),
            }
        }
    }
}

/// Updates a word by compare-and-swap. A failed try means that another succeeded, so no work-item waits for another.
fn swap<'k>(emitter: &mut Emitter<'k>, cell: &Cell, plane: Plane<'k>, bin: Reg<'k>, members: &[Reg<'k>]) {
    let builder = emitter.builder;
    let seen = builder.var("seen", plane.atomic(Atomic::Load, bin, &[]));
    builder.repeat(|| {
        let (old, member) = (seen.get(), cell.members[0].0);
        let held = unpack(cell, &[old]);
        let new = match cell.update {
            Update::Swap(Some(prim)) => to_word(held[0].binary(prim, members[member])),
            _ => pack(cell, &combine(emitter, &held, members))[0],
        };
        builder.break_if(new.equals(old));
        seen.set(plane.atomic(Atomic::Swap, bin, &[old, new]));
        builder.break_if(seen.get().equals(old));
    });
}
