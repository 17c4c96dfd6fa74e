//! Decides what a sort's records hold, and where their columns start and end.
//!
//! A record is the key and the values, if those are small. Otherwise it is the key and the element's index, and a last
//! kernel runs the body at the sorted indices:
//!
//! ```c
//! result[at] = body(order[at]);
//! ```
//!
//! A column that an argument holds already is read from there, and one that is a result ends in the result's memory.

use crate::ScalarType;
use crate::ir::{Op, Stmt, Value};
use crate::lower::algorithms::keyed::{Column, Columns, Elements, Key, Producer, Records, dispatch_for_each};
use crate::lower::body::Emitter;
use crate::lower::values::Unrolled;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{Sort, SortAlgorithm, Traversal};
use crate::spec::{DeviceArray, Location};

/// Past this many bytes, values are computed at the sorted indices rather than moved in each pass.
const MOST_CARRIED_BYTES: usize = 16;
/// A narrower value costs as much to move, since it takes a word of local memory and a store of its own.
const LEAST_MEMBER_BYTES: usize = 4;

/// One member of the records.
struct Member {
    content: Content,
    scalar: ScalarType,
    /// The array that has it already.
    input: Option<DeviceArray>,
    /// Which of the sink's results it ends as.
    output: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Key,
    /// The element's index.
    Index,
    /// The value with this number.
    Value(usize),
}

pub(super) struct Layout<'a> {
    pub variant: &'a VariantBuilder<'a>,
    pub traversal: Traversal,
    pub key: Key,
    pub outputs: Columns,
    /// The first is the key.
    members: Vec<Member>,
}

/// Two sets of columns, between which the records move.
pub(super) struct Places {
    /// Where they must end.
    pub home: Columns,
    pub spare: Columns,
}

/// The array of which a value is the element at the body's index.
fn input_of(variant: &VariantBuilder<'_>, value: Value) -> Option<DeviceArray> {
    let Op::Load(access) = &variant.facts.definitions.get(&value)?.op else { return None };
    let index = variant.spec.stage().axes[0].index;
    let location = variant.spec.location_of(access.array)?;
    match location {
        Location::Memory(array) if access.indices == [index] && access.checked == 0 => Some(array.clone()),
        _ => None,
    }
}

impl<'a> Layout<'a> {
    pub fn new(variant: &'a VariantBuilder<'a>, schedule: &Sort) -> Self {
        let stage = variant.spec.stage();
        let index = stage.axes[0].index;
        let values = stage.values();
        let scalar_of = |value: Value| variant.spec.function.type_of(value).scalar;
        // A serial sort works in place, so it copies even what is in memory already.
        let is_serial = schedule.algorithm == SortAlgorithm::Serial;
        let input = |value: Value| if is_serial { None } else { input_of(variant, value) };

        // A key that is no result and fits an index is sorted as one, which may halve the passes.
        let key_value = stage.results[0];
        let key_output = values.iter().position(|&value| value == key_value);
        let is_narrowed = key_output.is_none() && variant.index_ranges.fits(key_value);
        let key = Key(if is_narrowed { variant.index_scalar() } else { scalar_of(key_value) });
        let key_input = if is_narrowed { None } else { input(key_value) };
        let mut members =
            vec![Member { content: Content::Key, scalar: key.stored(), input: key_input, output: key_output }];

        let others: Vec<usize> = (0..values.len()).filter(|&at| Some(at) != key_output).collect();
        let bytes: usize = others.iter().map(|&at| scalar_of(values[at]).bytes().max(LEAST_MEMBER_BYTES)).sum();
        // An argsort moves its indices in the type of an index, and widens them at the end.
        let is_argsort = !others.is_empty() && others.iter().all(|&at| values[at] == index);
        if bytes > MOST_CARRIED_BYTES || (is_argsort && !is_serial) {
            members.push(Member { content: Content::Index, scalar: variant.index_scalar(), input: None, output: None });
        } else {
            for at in others {
                let value = values[at];
                members.push(Member {
                    content: Content::Value(at),
                    scalar: scalar_of(value),
                    input: input(value),
                    output: Some(at),
                });
            }
        }
        Self { variant, traversal: schedule.traversal, key, outputs: Columns::outputs(variant), members }
    }

    pub fn allocate(&self) -> Places {
        let len = self.variant.spec.stage().elements();
        let home_of = |member: &Member| match member.output {
            Some(output) => Column { scalar: member.scalar, array: self.outputs.0[output].array.clone() },
            None => Column::temporary(self.variant, member.scalar, &len),
        };
        let home = Columns(self.members.iter().map(home_of).collect());
        let spare = Columns::temporary(self.variant, home.types(), &len);
        Places { home, spare }
    }

    /// The unsorted columns. Those that are not in memory yet are to be made in `place`.
    pub fn source(&self, place: &Columns) -> Source<'_> {
        let mut columns = place.clone();
        for (column, member) in columns.0.iter_mut().zip(&self.members) {
            if let Some(input) = &member.input {
                column.array = input.clone();
            }
        }
        Source { layout: self, columns }
    }

    /// The elements' keys, as a column holds them.
    pub fn key_bits<'k>(&self, elements: &Elements<'k>) -> Unrolled<'k> {
        elements.results[0].map(|key| key.to(self.key.0).bits_as(self.key.stored()))
    }

    /// Adds a kernel that computes the values at their sorted indices, if they did not travel with the keys.
    pub fn gather_values(&self, sorted: &Columns) {
        let Some(order) = self.members.iter().position(|member| member.content == Content::Index) else { return };
        let key_output = self.members[0].output;
        dispatch_for_each(self.variant, self.traversal, &self.variant.spec.stage().elements(), |emitter, at| {
            let order = emitter.open("order", &sorted.0[order].array, emitter.builder.index_ty(), false).buffer;
            let element = Elements::compute_one(emitter, order.load(at));
            let outputs = self.outputs.open(emitter, "result", true);
            for (output, value) in element.results[1..].iter().enumerate() {
                if Some(output) != key_output {
                    outputs.0[output].store(at, value.at(0));
                }
            }
        });
    }
}

/// The records before they are sorted.
pub(super) struct Source<'a> {
    layout: &'a Layout<'a>,
    pub columns: Columns,
}

impl Producer for Source<'_> {
    fn is_needed(&self) -> bool {
        let Layout { variant, members, .. } = self.layout;
        let loads_input = |stmt: &Stmt| stmt.results.first().is_some_and(|&value| input_of(variant, value).is_some());
        members.iter().any(|member| member.input.is_none()) || !variant.spec.stage().body.iter().all(loads_input)
    }

    fn open<'k>(&self, emitter: &Emitter<'k>) -> Records<'k> {
        let mut made = Vec::new();
        for (member, column) in self.layout.members.iter().zip(&self.columns.0) {
            if member.input.is_none() {
                made.push(column.clone());
            }
        }
        Columns(made).open(emitter, "made", true)
    }

    fn produce<'k>(&self, emitter: &Emitter<'k>, to: &Records<'k>, elements: &Elements<'k>) -> Unrolled<'k> {
        let keys = self.layout.key_bits(elements);
        let mut made = Vec::new();
        for member in self.layout.members.iter().filter(|member| member.input.is_none()) {
            made.push(match member.content {
                Content::Key => keys.clone(),
                Content::Index => elements.indices.clone(),
                Content::Value(at) => elements.results[1 + at].clone(),
            });
        }
        elements.store(emitter, to, &made);
        keys
    }
}
