//! Writes the scatter that stands for a `hist` and the map that reads it.
//!
//! The updates are stored first. Each then finds the total of its bin, in one of two ways, and stores what the map gives
//! there. Updates of one bin all store the same.
//!
//! ```text
//! let (at, v, old) = map u { (bin, value, base[bin]) };                              hist1-values
//!
//! By comparing:  total = reduce(op) w { if at[w] == at[u] { v[w] } else { neutral } }
//! By marking:    let marked = scatter(base) u { (at[u], bits of u) };                hist1-marks
//!                let totals = hist(count, op) u { (marked[at[u]], v[u]) };           hist1-totals
//!                total = totals[marked[at[u]]]
//!
//! scatter(base) u { (at[u], body(at[u], total)) }                                    map1
//! ```
//!
//! Marking elects one update of each bin, in the memory of the base, whose marked elements are all about to be replaced.

use crate::ir::ScalarType::{I32, I64};
use crate::ir::{
    Block, Combiner, Label, Op, Parallel, Places, Prim, Renaming, ScalarType, Sink, Stmt, Type, Value, rename,
};
use crate::opt::edit::{Writer, refresh};

/// How an update finds the total of its bin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Totals {
    ByComparing,
    /// The marks go in this one of the bases.
    ByMarking {
        member: usize,
    },
}

pub(super) struct Pair<'a> {
    pub hist: &'a Stmt,
    pub map: &'a Stmt,
    /// The array that each of the map's results is an update of.
    pub bases: Vec<Value>,
}

/// The updates in memory.
struct Updates {
    /// Each one's bin, or −1 if it is dropped.
    bins: Value,
    /// An array for each member of the operand.
    values: Vec<Value>,
    /// What each base holds at the bin.
    old: Vec<Value>,
}

impl Pair<'_> {
    pub fn emit_scatter(&self, writer: &mut Writer, totals: Totals, label: Label, results: Vec<Value>) {
        let updates = self.store_updates(writer);
        let mut bases = self.bases.clone();
        let mut marking = None;
        if let Totals::ByMarking { member } = totals {
            bases[member] = self.mark(writer, &updates, bases[member]);
            marking = Some((member, self.sum_by_marks(writer, &updates, bases[member])));
        }
        let body = self.over_updates(writer, |writer, update| {
            let bin = writer.load(updates.bins, &[update]);
            let is_kept = is_natural(writer, bin);
            let values = writer.when(is_kept, |writer| {
                let mut elements = Renaming::default();
                let totals = match &marking {
                    None => self.sum_by_comparing(writer, &updates, bin),
                    Some((member, totals)) => {
                        elements.insert(self.bases[*member], writer.load(updates.old[*member], &[update]));
                        let elected = elected_at(writer, bases[*member], bin);
                        totals.iter().map(|&array| writer.load(array, &[elected])).collect()
                    }
                };
                elements.extend(self.hist.results.iter().copied().zip(totals));
                self.run_map(writer, bin, &elements)
            });
            [vec![bin], values].concat()
        });
        let mut scatter = self.operation(body, Sink::Scatter { bases, places: Places::Any });
        if totals == Totals::ByComparing {
            let [of_hist, of_map] = [self.hist, self.map].map(|stmt| &parallel(stmt).fused[..]);
            scatter.fused = [of_map, std::slice::from_ref(&self.hist.label), of_hist].concat();
        }
        writer.operation(label, results, scatter);
    }

    fn store_updates(&self, writer: &mut Writer) -> Updates {
        let body = self.over_updates(writer, |writer, update| {
            let given = writer.inline(&parallel(self.hist).body, &[update]);
            let dropped = writer.constant(-1i64);
            let is_kept = writer.is_within(given[0], self.map.op.ranges()[0].end);
            let bin = writer.prim(Prim::Select, &[is_kept, given[0], dropped]);
            let old =
                writer.when(is_kept, |writer| self.bases.iter().map(|&base| writer.load(base, &given[..1])).collect());
            [&[bin], &given[1..], &old].concat()
        });
        let mut arrays = self.emit(writer, "values", self.operation(body, Sink::Map));
        let old = arrays.split_off(1 + self.hist.results.len());
        Updates { bins: arrays[0], values: arrays.split_off(1), old }
    }

    /// Gives the base with the number of one of its updates in each element that has any.
    fn mark(&self, writer: &mut Writer, updates: &Updates, base: Value) -> Value {
        let of = writer.function.type_of(base).scalar;
        let body = self.over_updates(writer, |writer, update| {
            let number = writer.prim(Prim::Convert(integer_like(of)), &[update]);
            vec![writer.load(updates.bins, &[update]), writer.prim(Prim::Reinterpret(of), &[number])]
        });
        self.emit(writer, "marks", self.operation(body, Sink::Scatter { bases: vec![base], places: Places::Any }))[0]
    }

    /// Gives arrays that hold each bin's total at the number of its elected update.
    fn sum_by_marks(&self, writer: &mut Writer, updates: &Updates, marked: Value) -> Vec<Value> {
        let body = self.over_updates(writer, |writer, update| {
            let bin = writer.load(updates.bins, &[update]);
            let is_kept = is_natural(writer, bin);
            let elected = writer.when(is_kept, |writer| vec![elected_at(writer, marked, bin)])[0];
            let key = writer.prim(Prim::Select, &[is_kept, elected, bin]);
            [key].into_iter().chain(updates.values.iter().map(|&array| writer.load(array, &[update]))).collect()
        });
        let sink = Sink::Hist { bins: self.hist.op.ranges()[0].end, combiner: self.operator(writer) };
        self.emit(writer, "totals", self.operation(body, sink))
    }

    fn sum_by_comparing(&self, writer: &mut Writer, updates: &Updates, bin: Value) -> Vec<Value> {
        let operator = self.operator(writer);
        let body = self.over_updates(writer, |writer, other| {
            let other_bin = writer.load(updates.bins, &[other]);
            let is_same = writer.prim(Prim::Eq, &[other_bin, bin]);
            let operand = |(&array, &neutral): (&Value, &Value)| {
                let value = writer.load(array, &[other]);
                writer.prim(Prim::Select, &[is_same, value, neutral])
            };
            updates.values.iter().zip(&operator.neutral).map(operand).collect()
        });
        let totals = writer.values_like(&body.results);
        writer.define(totals.clone(), Op::Parallel(Box::new(self.operation(body, Sink::Reduce(operator)))));
        totals
    }

    /// Emits the map's body at an index, where the `elements` of some arrays are at hand.
    fn run_map(&self, writer: &mut Writer, index: Value, elements: &Renaming) -> Vec<Value> {
        let mut body = parallel(self.map).body.clone();
        let mut forwarded = Renaming::default();
        body.forward_loads(elements, &mut forwarded);
        rename(&mut body, &forwarded);
        writer.inline(&body, &[index])
    }

    /// A copy of the hist's operator.
    fn operator(&self, writer: &mut Writer) -> Combiner {
        let copy = refresh(self.hist.clone(), writer.function, &mut Renaming::default());
        parallel(&copy).sink.combiner().expect("a hist has an operator").clone()
    }

    /// A body with the index of an update.
    fn over_updates(&self, writer: &mut Writer, results: impl FnOnce(&mut Writer, Value) -> Vec<Value>) -> Block {
        let update = writer.function.new_value(I64);
        Block { params: vec![update], ..writer.block(|writer| results(writer, update)) }
    }

    fn operation(&self, body: Block, sink: Sink) -> Parallel {
        Parallel::new(self.hist.op.ranges().to_vec(), body, sink)
    }

    /// Adds an operation that gives an array for each value that its sink keeps.
    fn emit(&self, writer: &mut Writer, suffix: &str, operation: Parallel) -> Vec<Value> {
        let array = |&value: &Value| writer.function.new_value(Type { rank: 1, ..writer.function.type_of(value) });
        let arrays: Vec<Value> = operation.body.results[operation.sink.key_count()..].iter().map(array).collect();
        writer.operation(self.hist.label.derived(suffix), arrays.clone(), operation);
        arrays
    }
}

fn parallel(stmt: &Stmt) -> &Parallel {
    stmt.op.as_parallel().expect("both are parallel operations")
}

fn is_natural(writer: &mut Writer, value: Value) -> Value {
    let zero = writer.constant(0i64);
    writer.prim(Prim::Le, &[zero, value])
}

fn integer_like(scalar: ScalarType) -> ScalarType {
    if scalar.bytes() == I32.bytes() { I32 } else { I64 }
}

/// The number of the update that has marked a bin.
fn elected_at(writer: &mut Writer, marked: Value, bin: Value) -> Value {
    let mark = writer.load(marked, &[bin]);
    let number = writer.prim(Prim::Reinterpret(integer_like(writer.function.type_of(mark).scalar)), &[mark]);
    writer.prim(Prim::Convert(I64), &[number])
}
