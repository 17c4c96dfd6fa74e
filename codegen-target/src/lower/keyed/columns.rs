//! Records that are kept as one array for each member, and the order of their keys.

use crate::ScalarType::{self, U32, U64};
use crate::host_ir::{Expr, Step};
use crate::kernel::{Buffer, Reg};
use crate::lower::body::{Emitter, Region, Unrolled, Write};
use crate::lower::job::Job;
use crate::spec::{DeviceArray, Location};

/// The type of a key. In a column it is kept as its bits, so that a column of keys can be a result.
#[derive(Clone, Copy)]
pub(super) struct Key(pub ScalarType);

impl Key {
    pub fn bits(self) -> u32 {
        8 * self.0.bytes() as u32
    }

    pub fn stored(self) -> ScalarType {
        self.0.unsigned()
    }

    /// The type of [`Self::ordered`].
    pub fn word(self) -> ScalarType {
        if self.bits() == 64 { U64 } else { U32 }
    }

    /// An unsigned number that is ordered as the key with these bits.
    pub fn ordered(self, bits: Reg<'_>) -> Reg<'_> {
        let (word, top) = (bits.to(self.word()), self.bits() - 1);
        let sign = bits.builder.number(self.word(), 1u64 << top);
        if self.0.is_float() {
            word ^ ((bits.bits_as(self.0.signed()) >> top).bits_as(self.stored()).to(self.word()) | sign)
        } else if self.0.is_signed() {
            word ^ sign
        } else {
            word
        }
    }

    /// The bits of the key that no other follows.
    pub fn last(self) -> u64 {
        u64::MAX >> (64 - self.bits() + u32::from(self.0.is_float() || self.0.is_signed()))
    }
}

/// Arrays of the host program, of one length.
#[derive(Clone)]
pub(super) struct Columns(pub Vec<(ScalarType, DeviceArray)>);

impl Columns {
    pub fn temporary(job: &Job<'_>, types: impl IntoIterator<Item = ScalarType>, len: &Expr) -> Self {
        Self(types.into_iter().map(|scalar| (scalar, job.temporary(scalar, len.clone()))).collect())
    }

    /// The sink's results.
    pub fn outputs(job: &Job<'_>) -> Self {
        let column = |(&value, home): (_, &Location)| match home {
            Location::Memory(array) => (job.spec.function.type_of(value).scalar, array.clone()),
            _ => unreachable!("these sinks give arrays"),
        };
        Self(job.spec.stage().results[1..].iter().zip(&job.spec.stage().outputs).map(column).collect())
    }

    pub fn types(&self) -> impl Iterator<Item = ScalarType> {
        self.0.iter().map(|column| column.0)
    }

    /// Second names for the same memory, which [`Self::assign`] can move.
    pub fn alias(&self, job: &Job<'_>) -> Self {
        Self(self.0.iter().map(|(scalar, array)| (*scalar, job.alias(array))).collect())
    }

    pub fn assign(&self, job: &Job<'_>, other: &Self) {
        self.0.iter().zip(&other.0).for_each(|(to, from)| job.step(Step::Share(to.1.id, from.1.id)));
    }

    pub fn open<'k>(&self, emitter: &Emitter<'k>, hint: &str, writable: bool) -> Records<'k> {
        Records(self.0.iter().map(|(scalar, array)| emitter.global(hint, array, *scalar, writable).buffer).collect())
    }
}

/// Names for the memory that a pass reads and writes, which move on after each pass.
pub(super) struct Rotation {
    pub from: Columns,
    pub to: Columns,
    next: Columns,
}

impl Rotation {
    /// The first pass reads `source`, and the passes write each of `places` in turn.
    pub fn new(job: &Job<'_>, source: &Columns, places: [&Columns; 2]) -> Self {
        Self { from: source.alias(job), to: places[0].alias(job), next: places[1].alias(job) }
    }

    pub fn advance(&self, job: &Job<'_>) {
        self.from.assign(job, &self.to);
        self.to.assign(job, &self.next);
        self.next.assign(job, &self.from);
    }
}

/// Columns inside a kernel.
#[derive(Clone)]
pub(super) struct Records<'k>(pub Vec<Buffer<'k>>);

impl<'k> Records<'k> {
    pub fn key(&self, at: Reg<'k>) -> Reg<'k> {
        self.0[0].load(at)
    }

    pub fn get(&self, at: Reg<'k>) -> Vec<Reg<'k>> {
        self.0.iter().map(|column| column.load(at)).collect()
    }

    pub fn put(&self, at: Reg<'k>, members: &[Reg<'k>]) {
        self.0.iter().zip(members).for_each(|(column, &member)| column.store(at, member));
    }

    /// Asks for the memory that lies `bytes` past a record.
    pub fn prefetch(&self, at: Reg<'k>, bytes: u32) {
        self.0.iter().for_each(|column| column.prefetch(at + bytes / column.element.scalar.bytes() as u32));
    }

    /// Stores a tile's elements.
    pub fn write(&self, emitter: &mut Emitter<'k>, index: &Unrolled<'k>, members: Vec<Unrolled<'k>>) {
        let len = emitter.builder.size("extent", &emitter.job.spec.stage().elements());
        let write = |(&buffer, value)| Write { region: Region::whole(buffer, len).from(index), value };
        emitter.write(self.0.iter().zip(members).map(write).collect());
    }
}

/// A scalar as an unsigned number of at least 32 bits.
pub(super) fn to_word(value: Reg<'_>) -> Reg<'_> {
    let scalar = value.scalar();
    let bits = if scalar == ScalarType::Bool { value } else { value.bits_as(scalar.unsigned()) };
    bits.to(if scalar.bytes() == 8 { U64 } else { U32 })
}

/// The scalar in the low bits of a word.
pub(super) fn from_word(word: Reg<'_>, scalar: ScalarType) -> Reg<'_> {
    match scalar {
        ScalarType::Bool => (word & 1).to(scalar),
        _ => word.to(scalar.unsigned()).bits_as(scalar),
    }
}
