//! Where the totals of a table's bins lie in global memory.
//!
//! Usually each member of the operand has an array of its own. An update of a table that is past the nearest cache then
//! misses once for each member. So where the members are alike, a CPU *interleaves* them, and updates a bin as one
//! short vector:
//!
//! ```c
//! float4* bin = (float4*)table + at;
//! *bin += (float4)(mass, x, y, z);
//! ```

use super::operator::{combine_into, combiner};
use crate::host_ir::Expr;
use crate::kernel::{Alignment, Buffer, Builder, Reg};
use crate::lower::algorithms::keyed::{Columns, Record, Records};
use crate::lower::body::Emitter;
use crate::lower::memory::{interleave, load_all};
use crate::lower::variant::VariantBuilder;

/// The totals in the host program.
pub(super) struct Totals {
    columns: Columns,
    /// The elements that a bin takes, padding included, if its members are interleaved.
    pitch: Option<u32>,
}

/// The same inside a kernel.
pub(super) enum OpenTotals<'k> {
    Apart(Records<'k>),
    Interleaved { buffer: Buffer<'k>, members: u32, pitch: u32 },
}

impl Totals {
    pub fn new(variant: &VariantBuilder<'_>, bins: &Expr, pitch: Option<u32>) -> Self {
        let outputs = Columns::outputs(variant);
        let columns = match pitch {
            Some(pitch) => Columns::temporary(variant, outputs.types().take(1), &bins.times(pitch)),
            None => Columns::temporary(variant, outputs.types(), bins),
        };
        Self { columns, pitch }
    }

    pub fn open<'k>(&self, emitter: &Emitter<'k>, writable: bool) -> OpenTotals<'k> {
        let records = self.columns.open(emitter, "tables", writable);
        let members = emitter.variant.spec.stage().values().len() as u32;
        match self.pitch {
            Some(pitch) => OpenTotals::Interleaved { buffer: records.0[0], members, pitch },
            None => OpenTotals::Apart(records),
        }
    }
}

impl<'k> OpenTotals<'k> {
    pub fn load(&self, at: Reg<'k>) -> Record<'k> {
        match *self {
            Self::Apart(ref records) => records.load(at),
            Self::Interleaved { buffer, members, pitch } => {
                (0..members).map(|member| buffer.load(at * pitch + member)).collect()
            }
        }
    }

    /// Adjacent bins, as a vector for each member.
    pub fn load_vector(&self, emitter: &Emitter<'k>, first: Reg<'k>, width: u32) -> Record<'k> {
        match *self {
            Self::Apart(ref records) => records.load_vector(first, width),
            Self::Interleaved { buffer, members, pitch } => {
                let starts = (first + emitter.builder.iota(width)) * pitch;
                let load = |member| load_all(buffer, &(starts + member).into(), &emitter.notes).at(0);
                (0..members).map(load).collect()
            }
        }
    }

    /// Stores a bin, or adjacent ones if the members are vectors.
    pub fn store(&self, at: Reg<'k>, record: &[Reg<'k>]) {
        match *self {
            Self::Apart(ref records) => records.store(at, record),
            Self::Interleaved { buffer, pitch, .. } => match padded(record, pitch) {
                members if members[0].width() == 1 => buffer.store(at * pitch, at.builder.pack(&members)),
                members => {
                    for (number, vector) in (0u32..).zip(interleave(&members)) {
                        buffer.store(at * pitch + number * vector.width(), vector);
                    }
                }
            },
        }
    }

    /// Combines an operand into a bin.
    pub fn combine(&self, emitter: &mut Emitter<'k>, at: Reg<'k>, operand: &[Reg<'k>]) {
        match *self {
            Self::Apart(ref records) => combine_into(emitter, records, at, operand),
            Self::Interleaved { buffer, pitch, .. } => {
                combine_members(emitter, buffer, at, at.builder.pack(&padded(operand, pitch)))
            }
        }
    }

    /// The same for an operand that lies in other totals of this layout.
    pub fn combine_from(&self, emitter: &mut Emitter<'k>, at: Reg<'k>, other: &Self, other_at: Reg<'k>) {
        match (self, other) {
            (&Self::Interleaved { buffer, pitch, .. }, Self::Interleaved { buffer: operands, .. }) => {
                combine_members(emitter, buffer, at, operands.load_vector(other_at * pitch, pitch, Alignment::Element))
            }
            _ => self.combine(emitter, at, &other.load(other_at)),
        }
    }

    /// Room for some bins of this layout in private memory.
    pub fn private_like(&self, builder: &'k Builder, bins: u32) -> Self {
        let like = |buffer: &Buffer<'k>, len: u32| builder.private("operands", buffer.element, len);
        match *self {
            Self::Apart(ref records) => Self::Apart(Records(records.0.iter().map(|it| like(it, bins)).collect())),
            Self::Interleaved { buffer, members, pitch } => {
                Self::Interleaved { buffer: like(&buffer, bins * pitch), members, pitch }
            }
        }
    }

    pub fn prefetch(&self, at: Reg<'k>) {
        match *self {
            Self::Apart(ref records) => records.prefetch(at, 0),
            Self::Interleaved { buffer, pitch, .. } => buffer.prefetch(at * pitch),
        }
    }
}

/// A record's members, with the last repeated as padding.
fn padded<'k>(record: &[Reg<'k>], pitch: u32) -> Record<'k> {
    (0..pitch as usize).map(|member| record[member.min(record.len() - 1)]).collect()
}

/// Combines a vector of all the members into an interleaved bin.
fn combine_members<'k>(emitter: &Emitter<'k>, bins: Buffer<'k>, at: Reg<'k>, members: Reg<'k>) {
    let prim = combiner(emitter).primitive(0).expect("interleaved members share a primitive");
    let first = at * members.width();
    bins.store(first, bins.load_vector(first, members.width(), Alignment::Element).binary(prim, members));
}
