//! Lets the groups of one kernel hand each other totals, and numbers them in the order in which they start.
//!
//! Every word has a flag beside its share of the value, and is written once. So no fence is needed, which matters
//! because OpenCL 1.2 has none between groups.

use super::operand_types;
use crate::Prim;
use crate::ScalarType::{self, Bool, U32, U64};
use crate::host_ir::{Expr, Step};
use crate::kernel::{Atomic, Buffer, Reg, Ty};
use crate::lower::body::{Emitter, Members, Unrolled};
use crate::lower::job::Job;
use crate::spec::DeviceArray;

/// The counter of tickets has a cache line to itself, of at most this many words.
const HEAD: u32 = 32;

/// The memory of a [`Mailbox`].
pub(super) struct Slots {
    array: DeviceArray,
    count: Expr,
}

pub(super) struct Mailbox<'k> {
    buffer: Buffer<'k>,
    slots: Reg<'k>,
    types: Vec<Ty>,
    word: ScalarType,
}

/// Half of a word is payload. A CPU keeps to the atomics that every device has.
fn word(job: &Job<'_>) -> ScalarType {
    if job.machine.is_cpu { U32 } else { U64 }
}

fn words_in(scalar: ScalarType, word: ScalarType) -> u32 {
    scalar.bytes().div_ceil(word.bytes() / 2) as u32
}

impl Slots {
    /// Empty slots for a total each.
    pub fn new(job: &Job<'_>, count: Expr) -> Self {
        let words: u32 = operand_types(job).into_iter().map(|scalar| words_in(scalar, word(job))).sum();
        let len = job.bind(count.times(words).plus(HEAD));
        let array = job.temporary(word(job), len.clone());
        job.step(Step::Clear { array: array.id, bytes: len.times(word(job).bytes() as i64) });
        Self { array, count }
    }

    pub fn open<'k>(&self, emitter: &Emitter<'k>, types: Vec<Ty>) -> Mailbox<'k> {
        let buffer = emitter.global("mailbox", &self.array, word(emitter.job), true).buffer;
        Mailbox { buffer, slots: emitter.builder.size("slots", &self.count), types, word: word(emitter.job) }
    }
}

impl<'k> Mailbox<'k> {
    pub fn ticket(&self) -> Reg<'k> {
        let builder = self.slots.builder;
        self.buffer
            .atomic(Atomic::Combine(Prim::Add), builder.index(0), &[builder.number(self.word, 1)])
            .to(builder.index_ty())
    }

    fn payload_bits(&self) -> u32 {
        4 * self.word.bytes() as u32
    }

    /// The address of each word of a slot.
    fn places(&self, slot: Reg<'k>) -> impl FnMut() -> Reg<'k> {
        let (slots, mut number) = (self.slots, 0u32);
        move || {
            number += 1;
            slots * (number - 1) + slot + HEAD
        }
    }

    pub fn post(&self, slot: Reg<'k>, total: &[Unrolled<'k>]) {
        let (mut next, bits) = (self.places(slot), self.payload_bits());
        for value in total.iter().map(|member| member.at(0)) {
            let raw = if value.scalar() == Bool { value.to(U32) } else { value.bits_as(value.scalar().unsigned()) };
            for part in 0..words_in(value.scalar(), self.word) {
                let flag = value.builder.number(self.word, 1i64 << bits);
                let word = ((raw >> (part * bits)).to(self.word) & (flag - 1)) | flag;
                self.buffer.atomic(Atomic::Store, next(), &[word]);
            }
        }
    }

    /// Whether a slot is full, and if so its total.
    pub fn peek(&self, slot: Reg<'k>) -> (Reg<'k>, Members<'k>) {
        let (builder, mut next, bits) = (slot.builder, self.places(slot), self.payload_bits());
        let mut is_full = builder.constant(true);
        let mut member = |ty: Ty| {
            let unsigned = if ty.scalar == Bool { U32 } else { ty.scalar.unsigned() };
            let mut part = |part: u32| {
                let word = self.buffer.atomic(Atomic::Load, next(), &[]);
                is_full = is_full & (word >> bits).gt(0);
                (word & ((1i64 << bits) - 1)).to(unsigned) << (part * bits)
            };
            let raw = (1..words_in(ty.scalar, self.word)).fold(part(0), |raw, at| raw | part(at));
            Unrolled::from(if ty.scalar == Bool { raw } else { raw.bits_as(ty.scalar) }.to(ty))
        };
        let total = self.types.iter().map(|&ty| member(ty)).collect();
        (is_full, total)
    }
}
