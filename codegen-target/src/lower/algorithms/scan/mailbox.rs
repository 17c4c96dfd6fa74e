//! Lets the groups of one kernel hand each other totals, and numbers them in the order in which they start.
//!
//! Every word has a flag beside its share of the value, and is written once. So no fence is needed, which matters
//! because OpenCL 1.2 has none between groups.

use crate::Prim;
use crate::ScalarType::{Bool, U32};
use crate::host_ir::{Expr, Step};
use crate::kernel::{Atomic, Buffer, Reg, Ty};
use crate::lower::body::Emitter;
use crate::lower::operator::Operator;
use crate::lower::values::{Members, Unrolled};
use crate::lower::variant::VariantBuilder;
use crate::schedule::MailboxLayout;
use crate::spec::DeviceArray;

/// The memory of a [`Mailbox`].
pub(super) struct MailboxArray {
    layout: MailboxLayout,
    array: DeviceArray,
    slots: Expr,
}

impl MailboxArray {
    /// Empty slots for a total each.
    pub fn new(variant: &VariantBuilder<'_>, slots: Expr) -> Self {
        let layout = MailboxLayout::new(&variant.problem());
        let words = variant.bind(layout.words(&slots));
        let array = variant.temporary(layout.word, words.clone());
        variant.step(Step::Clear { array: array.id, bytes: words.times(layout.word.bytes() as i64) });
        Self { layout, array, slots }
    }

    pub fn open<'k>(&self, emitter: &Emitter<'k>, operator: Operator<'k>) -> Mailbox<'k> {
        Mailbox {
            layout: self.layout,
            buffer: emitter.open("mailbox", &self.array, self.layout.word, true).buffer,
            slots: emitter.builder.size("slots", &self.slots),
            members: operator.types(emitter),
        }
    }
}

pub(super) struct Mailbox<'k> {
    layout: MailboxLayout,
    buffer: Buffer<'k>,
    slots: Reg<'k>,
    members: Vec<Ty>,
}

/// What a slot held when it was looked at.
pub(super) struct Peek<'k> {
    pub is_full: Reg<'k>,
    /// Garbage, unless it is full.
    pub total: Members<'k>,
}

impl<'k> Mailbox<'k> {
    /// The next number. Whoever has a lower one has started, whatever order the driver launches groups in.
    pub fn draw_ticket(&self) -> Reg<'k> {
        let builder = self.slots.builder;
        let one = builder.number(self.layout.word, 1);
        self.buffer.atomic(Atomic::Combine(Prim::Add), builder.index(0), &[one]).to(builder.index_ty())
    }

    /// The low half of a word is payload, and the bit above it is the flag.
    fn payload_bits(&self) -> u32 {
        8 * self.layout.word.bytes() as u32 / 2
    }

    /// The same word of neighbouring slots is adjacent, so that a warp reads them with one access.
    fn address(&self, slot: Reg<'k>, word: u32) -> Reg<'k> {
        self.slots * word + slot + MailboxLayout::HEAD_WORDS
    }

    pub fn post(&self, slot: Reg<'k>, total: &[Unrolled<'k>]) {
        let payload_bits = self.payload_bits();
        let flag = slot.builder.number(self.layout.word, 1i64 << payload_bits);
        let mut word = 0;
        for member in total {
            let value = member.at(0);
            let bits = if value.scalar() == Bool { value.to(U32) } else { value.bits_as(value.scalar().unsigned()) };
            for piece in 0..self.layout.words_in(value.scalar()) {
                let payload = (bits >> (piece * payload_bits)).to(self.layout.word) & (flag - 1);
                self.buffer.atomic(Atomic::Store, self.address(slot, word), &[payload | flag]);
                word += 1;
            }
        }
    }

    pub fn peek(&self, slot: Reg<'k>) -> Peek<'k> {
        let builder = slot.builder;
        let payload_bits = self.payload_bits();
        let mut peek = Peek { is_full: builder.constant(true), total: Vec::new() };
        let mut word = 0;
        for &ty in &self.members {
            let unsigned = if ty.scalar == Bool { U32 } else { ty.scalar.unsigned() };
            let mut pieces = Vec::new();
            for piece in 0..self.layout.words_in(ty.scalar) {
                let loaded = self.buffer.atomic(Atomic::Load, self.address(slot, word), &[]);
                peek.is_full = peek.is_full & (loaded >> payload_bits).gt(0);
                pieces.push((loaded & ((1i64 << payload_bits) - 1)).to(unsigned) << (piece * payload_bits));
                word += 1;
            }
            let bits = pieces.into_iter().reduce(|low, high| low | high).expect("a member has a word");
            let value = if ty.scalar == Bool { bits } else { bits.bits_as(ty.scalar) };
            peek.total.push(value.to(ty).into());
        }
        peek
    }
}
