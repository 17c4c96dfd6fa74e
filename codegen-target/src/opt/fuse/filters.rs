//! Fuses a filter into what reads its result, so that the kept elements are never counted and stored.
//!
//! The reader takes over the filter's ranges and body, and passes over the elements that are not kept:
//!
//! ```text
//! let k = filter i in 0..n { (x[i] > 0.0, x[i]) };
//! reduce(+) j in 0..len(k) { k[j] * k[j] }      becomes      reduce(+) i in 0..n { if x[i] > 0.0 { x[i] * x[i] } else { 0.0 } }
//! ```
//!
//! | Reader | An element that is not kept |
//! |---|---|
//! | `reduce` | gives the neutral element. |
//! | `hist`, `scatter` | gets the key -1, which is dropped. |
//! | `filter` | is not kept there either. |
//! | `map` | is left out: the map's values become further results of the filter itself. |
//!
//! Any other use of the length gets a `reduce` that counts. A reader must not depend on an element's new position.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{MAX_INPUTS, describe};
use crate::ir::{
    Block, Combiner, Function, Note, Op, Parallel, Places, Prim, Renaming, Scalar, ScalarType, Sink, Stmt, Value,
    rename,
};
use crate::opt::cost::constant_cost;
use crate::opt::edit::{Constants, Writer, edit_body, refresh};

/// Each reader goes through all of the elements again, so more would lose to storing the few that may be kept.
const MAX_READERS: usize = 3;
/// A vector or a warp runs the reader's body if any of its lanes is kept. A costlier body gains from being packed.
const MAX_READER_COST: u64 = 128;
/// A costlier filter is not run more than once.
const MAX_REPEATED_COST: u64 = 64;

pub(in crate::opt) fn fuse_filters(function: &mut Function, notes: &mut Vec<Note>) -> bool {
    if !function.body.any(&|op| as_filter(op).is_some()) {
        return false;
    }
    let constants = Constants::of(function);
    let notes_before = notes.len();
    edit_body(function, |function, body| Fuser { function, constants, notes }.block(body));
    notes.len() > notes_before
}

fn as_filter(op: &Op) -> Option<&Parallel> {
    op.as_parallel().filter(|parallel| parallel.sink == Sink::Filter)
}

/// What a block does with the results of one filter. Statements go by their positions.
struct Uses {
    /// The statements that ask for the length.
    lengths: Vec<usize>,
    /// The operations that go through the kept elements.
    readers: Vec<usize>,
    /// Whether the length is used for anything else.
    needs_count: bool,
}

/// Who uses each value of a block.
struct Users {
    statements: FxHashMap<Value, Vec<usize>>,
    /// The block's own results.
    given: FxHashSet<Value>,
    definitions: FxHashMap<Value, usize>,
}

impl Users {
    fn of(block: &Block) -> Self {
        let mut statements: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
        let mut definitions = FxHashMap::default();
        for (position, stmt) in block.stmts.iter().enumerate() {
            for input in stmt.inputs() {
                statements.entry(input).or_default().push(position);
            }
            definitions.extend(stmt.results.iter().map(|&result| (result, position)));
        }
        Self { statements, given: block.results.iter().copied().collect(), definitions }
    }

    fn of_any(&self, values: &[Value]) -> Vec<usize> {
        let mut all: Vec<usize> = values.iter().filter_map(|it| self.statements.get(it)).flatten().copied().collect();
        all.sort_unstable();
        all.dedup();
        all
    }
}

struct Fuser<'a> {
    function: &'a mut Function,
    constants: Constants,
    notes: &'a mut Vec<Note>,
}

impl Fuser<'_> {
    fn block(&mut self, block: &mut Block) {
        for stmt in block.stmts.iter_mut().filter(|stmt| stmt.op.as_parallel().is_none()) {
            for inner in stmt.op.blocks_mut() {
                self.block(inner);
            }
        }
        if !block.stmts.iter().any(|stmt| as_filter(&stmt.op).is_some()) {
            return;
        }
        let users = Users::of(block);
        let mut replacements: FxHashMap<usize, Vec<Stmt>> = FxHashMap::default();
        for position in 0..block.stmts.len() {
            let Some(uses) = self.uses_of_filter(block, position, &users) else { continue };
            // What has just changed is left to the next round.
            let mut involved = [position].into_iter().chain(uses.readers.iter().copied());
            if involved.any(|other| replacements.contains_key(&other)) {
                continue;
            }
            if self.can_take_in_map(&block.stmts, position, &uses, &users) {
                self.take_in_map(&block.stmts, position, &uses, &mut replacements);
            } else if self.can_dissolve(&block.stmts, position, &uses) {
                self.dissolve(&block.stmts, position, &uses, &mut replacements);
            }
        }
        for (position, stmt) in std::mem::take(&mut block.stmts).into_iter().enumerate() {
            block.stmts.extend(replacements.remove(&position).unwrap_or_else(|| vec![stmt]));
        }
    }

    /// The uses of a statement's results, if it is a filter and they are only read element by element.
    fn uses_of_filter(&self, block: &Block, position: usize, users: &Users) -> Option<Uses> {
        let stmts = &block.stmts;
        as_filter(&stmts[position].op)?;
        let kept = &stmts[position].results;
        if kept.iter().any(|array| users.given.contains(array)) {
            return None;
        }
        let (lengths, readers): (Vec<usize>, Vec<usize>) =
            users.of_any(kept).into_iter().partition(|&user| matches!(stmts[user].op, Op::Dim { .. }));
        let counts: Vec<Value> = lengths.iter().map(|&length| stmts[length].results[0]).collect();
        if !readers.iter().all(|&reader| self.reads_each_element(&stmts[reader], kept, &counts)) {
            return None;
        }
        let needs_count = counts.iter().any(|count| users.given.contains(count))
            || users.of_any(&counts).iter().any(|user| !readers.contains(user));
        Some(Uses { lengths, readers, needs_count })
    }

    /// Whether a statement runs over one of `counts`, and uses its index only to load from the `kept` arrays.
    fn reads_each_element(&self, stmt: &Stmt, kept: &[Value], counts: &[Value]) -> bool {
        let Some(Parallel { ranges, body, sink, .. }) = stmt.op.as_parallel() else { return false };
        let ([range], [index]) = (&ranges[..], &body.params[..]) else { return false };
        let mut index_uses = 0;
        stmt.for_each_use(&mut |value| index_uses += usize::from(value == *index));
        let mut loads = 0;
        body.walk(&mut |inner| loads += usize::from(matches!(&inner.op, Op::Load(it) if kept.contains(&it.array))));

        let mut other_inputs = sink.combiner().map_or_else(Vec::new, |combiner| combiner.block.free_values());
        stmt.op.for_each_operand(|value| other_inputs.push(value));
        let count_uses = other_inputs.iter().chain(&body.free_values()).filter(|it| counts.contains(it)).count();
        self.constants.integer(range.start) == Some(0)
            && counts.contains(&range.end)
            && count_uses == 1
            && index_uses == loads
            && !other_inputs.iter().any(|value| kept.contains(value))
            && body.reads_only_own_elements(|array| kept.contains(array))
            && constant_cost(&body.stmts, &self.constants).is_some_and(|cost| cost <= MAX_READER_COST)
    }

    fn has_room(&self, filter: &Stmt, reader: &Stmt) -> bool {
        let inputs = filter.inputs().into_iter().chain(reader.inputs());
        let is_taken = |value: &Value| self.constants.get(*value).is_none() && !filter.results.contains(value);
        inputs.filter(is_taken).collect::<FxHashSet<_>>().len() + reader.results.len() <= MAX_INPUTS
    }

    /// Whether the only reader is a map of scalars that could as well stand where the filter does.
    fn can_take_in_map(&self, stmts: &[Stmt], position: usize, uses: &Uses, users: &Users) -> bool {
        let [reader] = uses.readers[..] else { return false };
        let Some(Parallel { body, sink: Sink::Map, .. }) = stmts[reader].op.as_parallel() else { return false };
        let is_ready = |value: &Value| users.definitions.get(value).is_none_or(|&defined| defined <= position);
        // The map's loads may have been proved from these.
        let guards = |stmt: &Stmt| matches!(stmt.op, Op::Exit { .. } | Op::Check { .. });
        !body.results.is_empty()
            && !body.results.iter().any(|&value| self.function.type_of(value).is_array())
            && body.free_values().iter().all(is_ready)
            && !stmts[position..reader].iter().any(guards)
            && self.has_room(&stmts[position], &stmts[reader])
    }

    fn can_dissolve(&self, stmts: &[Stmt], position: usize, uses: &Uses) -> bool {
        let filter = &stmts[position];
        let body = &as_filter(&filter.op).expect("it is a filter").body;
        let drops_elements = |reader: &Stmt| match reader.op.as_parallel().map(|parallel| &parallel.sink) {
            // Another operator may need a sort, which would take the dropped elements along.
            Some(Sink::Hist { combiner, .. }) => combiner.primitives().is_some(),
            Some(Sink::Reduce(_) | Sink::Filter | Sink::Scatter { places: Places::Any, .. }) => true,
            _ => false,
        };
        let runs = uses.readers.len() + usize::from(uses.needs_count);
        let is_cheap = constant_cost(&body.stmts, &self.constants).is_some_and(|cost| cost <= MAX_REPEATED_COST);
        // The filter's assertions count even if the loop around it ends before a reader.
        let last_reader = uses.readers.last().copied().unwrap_or(position);
        let may_leave = stmts[position..last_reader].iter().any(|stmt| matches!(stmt.op, Op::Exit { .. }));
        (runs == 1 || (runs > 1 && is_cheap && uses.readers.len() <= MAX_READERS))
            && !may_leave
            && uses.readers.iter().all(|&it| drops_elements(&stmts[it]) && self.has_room(filter, &stmts[it]))
    }

    /// Has the filter give the values of the map that reads it.
    fn take_in_map(&mut self, stmts: &[Stmt], position: usize, uses: &Uses, changes: &mut FxHashMap<usize, Vec<Stmt>>) {
        let (filter, map) = (&stmts[position], &stmts[uses.readers[0]]);
        let mut fused = self.joined(filter, map);
        let Op::Parallel(parallel) = &mut fused.op else { unreachable!("a reader is a parallel operation") };
        parallel.sink = Sink::Filter;
        parallel.fused.retain(|label| *label != filter.label);
        parallel.fused.push(map.label.clone());
        changes.insert(position, vec![Stmt { label: filter.label.clone(), origin: filter.origin.clone(), ..fused }]);
        changes.insert(uses.readers[0], Vec::new());
        for &length in &uses.lengths {
            let op = Op::Dim { array: map.results[0], axis: 0 };
            changes.insert(length, vec![Stmt { op, ..stmts[length].clone() }]);
        }
        self.note(filter, format!("gives the values of {} at {}", describe(map, self.function), map.origin));
    }

    /// Puts the filter's body into each of its readers.
    fn dissolve(&mut self, stmts: &[Stmt], position: usize, uses: &Uses, changes: &mut FxHashMap<usize, Vec<Stmt>>) {
        let filter = &stmts[position];
        for &reader in &uses.readers {
            changes.insert(reader, vec![self.joined(filter, &stmts[reader])]);
            let text = format!("is fused into {} at {}", describe(&stmts[reader], self.function), stmts[reader].origin);
            self.note(filter, text);
        }
        let mut counting = Vec::new();
        let count = uses.needs_count.then(|| self.count(filter, &mut counting));
        changes.insert(position, counting);
        for &length in &uses.lengths {
            // The simplifier must know that a length is not negative, as it knew before.
            let mut defining = Vec::new();
            if let Some(count) = count {
                let mut writer = Writer::new(self.function, &mut defining, &filter.origin);
                let zero = writer.constant(0i64);
                writer.define(stmts[length].results.clone(), Op::Prim(Prim::Span, vec![zero, count]));
            }
            changes.insert(length, defining);
        }
        if uses.needs_count {
            self.note(filter, "is only counted, and stores nothing".into());
        }
    }

    fn note(&mut self, filter: &Stmt, text: String) {
        self.notes
            .push(Note { origin: filter.origin.clone(), text: format!("{} {text}", describe(filter, self.function)) });
    }

    /// A filter's operation, with new values inside it.
    fn copy_of(&mut self, filter: &Stmt) -> Parallel {
        match refresh(filter.clone(), self.function, &mut Renaming::default()).op {
            Op::Parallel(parallel) => *parallel,
            _ => unreachable!("a filter is a parallel operation"),
        }
    }

    /// Appends the `reduce` that counts what a filter keeps.
    fn count(&mut self, filter: &Stmt, stmts: &mut Vec<Stmt>) -> Value {
        let mut counting = self.copy_of(filter);
        let origin = &filter.origin;
        let mut body = Writer::new(self.function, &mut counting.body.stmts, origin);
        counting.body.results = vec![body.prim(Prim::Convert(ScalarType::I64), &counting.body.results[..1])];

        let params = vec![self.function.new_value(ScalarType::I64), self.function.new_value(ScalarType::I64)];
        let mut block = Block { params, ..Block::default() };
        block.results = vec![Writer::new(self.function, &mut block.stmts, origin).prim(Prim::Add, &block.params)];
        let mut writer = Writer::new(self.function, stmts, origin);
        counting.sink = Sink::Reduce(Combiner { block, neutral: vec![writer.constant(0i64)], commutative: true });
        let count = writer.op(ScalarType::I64, Op::Parallel(Box::new(counting)));
        stmts.last_mut().expect("it was just added").label = filter.label.derived("count");
        count
    }

    /// The reader, over the filter's ranges. A map's body then gives what a filter's would.
    fn joined(&mut self, filter: &Stmt, reader: &Stmt) -> Stmt {
        let Parallel { ranges, mut body, fused: fused_into_filter, .. } = self.copy_of(filter);
        let Parallel { body: mut reading, sink, mut fused, .. } = reader.op.as_parallel().expect("it reads").clone();
        fused.push(filter.label.clone());
        fused.extend(fused_into_filter);

        let is_kept = body.results[0];
        let elements = filter.results.iter().copied().zip(body.results[1..].iter().copied()).collect();
        let mut renaming = Renaming::default();
        reading.forward_loads(&elements, &mut renaming);
        reading.params.clear();
        rename(&mut reading, &renaming);

        let cannot_fail = |stmt: &Stmt| {
            matches!(stmt.op, Op::Prim(..)) && !self.constants.may_divide_by_zero(&stmt.op, self.function)
        };
        let is_speculated = reading.stmts.iter().all(cannot_fail);
        let mut writer = Writer::new(self.function, &mut body.stmts, &reader.origin);
        let if_dropped = results_if_dropped(&mut writer, &sink, reading.results.len());
        body.results = if is_speculated {
            select_results(&mut writer, is_kept, reading, &if_dropped)
        } else {
            branch_around(&mut writer, is_kept, reading, &if_dropped)
        };
        if sink == Sink::Map {
            body.results.insert(0, is_kept);
        }
        Stmt { op: Op::Parallel(Box::new(Parallel { fused, ..Parallel::new(ranges, body, sink) })), ..reader.clone() }
    }
}

/// What each result of a body must be for an element that is not kept, unless that makes no difference.
fn results_if_dropped(writer: &mut Writer, sink: &Sink, count: usize) -> Vec<Option<Value>> {
    let mut results = match sink {
        Sink::Reduce(combiner) => combiner.neutral.iter().copied().map(Some).collect(),
        Sink::Hist { .. } | Sink::Scatter { .. } => vec![Some(writer.constant(-1i64))],
        Sink::Filter => vec![Some(writer.constant(false))],
        _ => Vec::new(),
    };
    results.resize(count, None);
    results
}

/// Runs a block for every element. That spares a branch which is as hard to predict as the filter's predicate.
fn select_results(writer: &mut Writer, is_kept: Value, block: Block, if_dropped: &[Option<Value>]) -> Vec<Value> {
    writer.stmts.extend(block.stmts);
    let select = |(result, other): (Value, &Option<Value>)| match *other {
        Some(other) => writer.prim(Prim::Select, &[is_kept, result, other]),
        None => result,
    };
    block.results.into_iter().zip(if_dropped).map(select).collect()
}

fn branch_around(writer: &mut Writer, is_kept: Value, then: Block, if_dropped: &[Option<Value>]) -> Vec<Value> {
    let mut otherwise = Block::default();
    let mut results = Vec::new();
    for (&given, other) in then.results.iter().zip(if_dropped) {
        let scalar = writer.function.type_of(given).scalar;
        otherwise.results.push(other.unwrap_or_else(|| writer.constant(Scalar::from_bits(scalar, 0))));
        results.push(writer.function.new_value(scalar));
    }
    writer.define(results.clone(), Op::If { condition: is_kept, then, otherwise });
    results
}
