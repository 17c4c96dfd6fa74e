//! Records that are kept as one array for each member: [`Columns`] on the host, and [`Records`] inside a kernel.

use crate::ScalarType;
use crate::host_ir::{Expr, Step};
use crate::kernel::{Alignment, Buffer, Builder, Reg, Var};
use crate::lower::body::Emitter;
use crate::lower::variant::VariantBuilder;
use crate::spec::{DeviceArray, Location};

/// One member of every record.
#[derive(Clone)]
pub(crate) struct Column {
    pub scalar: ScalarType,
    pub array: DeviceArray,
}

impl Column {
    pub fn temporary(variant: &VariantBuilder<'_>, scalar: ScalarType, len: &Expr) -> Self {
        Self { scalar, array: variant.temporary(scalar, len.clone()) }
    }
}

/// Arrays of the host program, of one length. In a sort, the first holds the keys.
#[derive(Clone)]
pub(crate) struct Columns(pub Vec<Column>);

impl Columns {
    pub fn temporary(variant: &VariantBuilder<'_>, types: impl IntoIterator<Item = ScalarType>, len: &Expr) -> Self {
        Self(types.into_iter().map(|scalar| Column::temporary(variant, scalar, len)).collect())
    }

    /// The sink's results.
    pub fn outputs(variant: &VariantBuilder<'_>) -> Self {
        let stage = variant.spec.stage();
        let mut columns = Vec::new();
        for (&value, output) in stage.values().iter().zip(&stage.outputs) {
            let Location::Memory(array) = output else { unreachable!("a `hist` or `sort` gives arrays") };
            columns.push(Column { scalar: variant.spec.function.type_of(value).scalar, array: array.clone() });
        }
        Self(columns)
    }

    pub fn types(&self) -> impl Iterator<Item = ScalarType> {
        self.0.iter().map(|column| column.scalar)
    }

    pub fn record_bytes(&self) -> u32 {
        self.types().map(|scalar| scalar.bytes() as u32).sum()
    }

    /// Second names for the same memory.
    fn alias(&self, variant: &VariantBuilder<'_>) -> Self {
        Self(self.0.iter().map(|column| Column { array: variant.alias(&column.array), ..*column }).collect())
    }

    /// From this step on, these names stand for the memory of `other`.
    pub fn point_at(&self, variant: &VariantBuilder<'_>, other: &Self) {
        for (name, target) in self.0.iter().zip(&other.0) {
            variant.step(Step::Share(name.array.id, target.array.id));
        }
    }

    pub fn open<'k>(&self, emitter: &Emitter<'k>, hint: &str, writable: bool) -> Records<'k> {
        Records(self.0.iter().map(|column| emitter.open(hint, &column.array, column.scalar, writable).buffer).collect())
    }
}

/// Double buffering: names for the memory that a pass reads and writes, so that one kernel serves for every pass.
pub(crate) struct Rotation {
    pub from: Columns,
    pub to: Columns,
    /// What the next pass writes. After the first pass it is the same as `from`.
    next: Columns,
}

impl Rotation {
    /// The first pass reads `source`, and the passes write each of `places` in turn.
    pub fn new(variant: &VariantBuilder<'_>, source: &Columns, places: [&Columns; 2]) -> Self {
        Self { from: source.alias(variant), to: places[0].alias(variant), next: places[1].alias(variant) }
    }

    /// Ends a pass.
    pub fn advance(&self, variant: &VariantBuilder<'_>) {
        self.from.point_at(variant, &self.to);
        self.to.point_at(variant, &self.next);
        self.next.point_at(variant, &self.from);
    }
}

/// A register for each member of a record.
pub(crate) type Record<'k> = Vec<Reg<'k>>;

/// A variable for each member of a record.
pub(crate) struct RecordVar<'k>(Vec<Var<'k>>);

impl<'k> RecordVar<'k> {
    pub fn new(hint: &str, record: &[Reg<'k>]) -> Self {
        Self(record.iter().map(|&member| member.builder.var(hint, member)).collect())
    }

    pub fn get(&self) -> Record<'k> {
        self.0.iter().map(|var| var.get()).collect()
    }

    pub fn set(&self, record: &[Reg<'k>]) {
        for (var, &member) in self.0.iter().zip(record) {
            var.set(member);
        }
    }
}

/// Columns inside a kernel.
#[derive(Clone)]
pub(crate) struct Records<'k>(pub Vec<Buffer<'k>>);

impl<'k> Records<'k> {
    /// Room in local memory for `len` records of the same types as `like`.
    pub fn local(builder: &'k Builder, hint: &str, like: &Columns, len: u32) -> Self {
        Self(like.types().map(|scalar| builder.local(hint, scalar, len)).collect())
    }

    pub fn keys(&self) -> Buffer<'k> {
        self.0[0]
    }

    pub fn load(&self, at: Reg<'k>) -> Record<'k> {
        self.0.iter().map(|column| column.load(at)).collect()
    }

    /// Adjacent records, as a vector for each member.
    pub fn load_vector(&self, first: Reg<'k>, width: u32) -> Record<'k> {
        self.0.iter().map(|column| column.load_vector(first, width, Alignment::Element)).collect()
    }

    /// Stores a record, or adjacent ones if the members are vectors.
    pub fn store(&self, at: Reg<'k>, record: &[Reg<'k>]) {
        for (column, &member) in self.0.iter().zip(record) {
            column.store(at, member);
        }
    }

    /// Asks for the memory that lies `bytes` past a record, in each column.
    pub fn prefetch(&self, at: Reg<'k>, bytes: u32) {
        for column in &self.0 {
            column.prefetch(at + bytes / column.element.scalar.bytes() as u32);
        }
    }
}
