//! Unrolls a map's short axis, so that the elements along it share their work.
//!
//! A lattice's nine directions, a pixel's planes or a vector's components are often an axis of their own. The elements
//! along it read the same sums, and take their offsets from small tables:
//!
//! ```text
//! map q in 0..9, y in 0..h, x in 0..w { weight[q] * rho[y, x] + f[q, y, (x - cx[q] + w) % w] }
//!
//! becomes    map q in 0..9, y in 0..h, x in 0..w { [0.44 * rho[y, x] + f[0, y, x], …][q] }
//! ```
//!
//! The tables' entries are then constants, and the kernel runs [one body](crate::ir::Parallel::picks) for all of `q`. So
//! `rho` is read once, and fuses. The next round unrolls the sums over that axis which came in with it, and then the
//! arrays that they read can fuse too, since each is read once at each constant.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cost::constant_cost;
use super::edit::{Constants, Writer, edit_body};
use super::simplify::Requests;
use crate::ir::{Access, Block, Function, Label, LoopId, Note, Op, Parallel, ScalarType, Sink, Stmt, Type, Value};

/// The longest axis that is unrolled. A lattice in three dimensions has up to 27 directions.
const MAX_LENGTH: u64 = 32;
/// A last axis is contiguous, so from the length of a vector on it is better left to vectors.
const MAX_LAST_LENGTH: u64 = 15;
/// Up to this length, schedules unroll a last axis themselves.
const MAX_SCHEDULED_LENGTH: u64 = 4;
/// A loop this short is likely to run over the components of a vector, which are another short axis.
const MAX_COMPONENTS: u64 = 4;
/// The most that an unrolled body, or an unrolled loop in it, may cost. The driver's time grows with it.
const MAX_UNROLLED_COST: u64 = 4000;
/// Work that costs this much is worth sharing for its own sake: about eight loads.
const LEAST_SHARED_COST: u64 = 24;
/// With fewer elements along the other axes, a device needs the short one to keep busy.
const LEAST_OTHER_ELEMENTS: u64 = 4096;

/// Gives each short axis that is worth unrolling a map of its own inside the body, and tells whether there was any.
///
/// The simplifier then lifts what the elements share out of that map, even from its branches.
pub(super) fn nest_short_axes(function: &mut Function, notes: &mut Vec<Note>) -> bool {
    let notes_before = notes.len();
    let mut nester = Nester {
        constants: Constants::of(function),
        tables: FxHashSet::default(),
        mapped: FxHashSet::default(),
        may_fuse: FxHashSet::default(),
        notes,
    };
    function.body.walk(&mut |stmt| match &stmt.op {
        Op::Literal { .. } => nester.tables.extend(&stmt.results),
        Op::Parallel(map) if map.sink == Sink::Map => nester.mapped.extend(&stmt.results),
        _ => {}
    });
    edit_body(function, |function, body| nester.block(function, body));
    notes.len() > notes_before
}

/// What the simplifier must unroll, if anything.
pub(super) fn plan_unrolling(function: &Function) -> Option<Requests> {
    let constants = Constants::of(function);
    let mut requests = Requests::default();
    function.body.walk(&mut |stmt| {
        requests.unrolled.extend(stmt.op.as_parallel().map(|map| loops_to_unroll(map, &constants)).unwrap_or_default())
    });
    (!requests.unrolled.is_empty()).then_some(requests)
}

/// The map over the short axis if that is still nested, and else the loops that are likely to run along that axis.
fn loops_to_unroll(map: &Parallel, constants: &Constants) -> Vec<LoopId> {
    let mut loops = Vec::new();
    if let Some(picks) = map.picks() {
        find_loops(picks.shared, picks.len as u64, constants, &mut loops);
    }
    let nested = map.body.stmts.iter().filter(|stmt| stmt.label == nested_label() && stmt.op.repeats());
    loops.extend(nested.filter_map(Stmt::loop_id));
    loops
}

/// What marks the map over a short axis until it is unrolled.
fn nested_label() -> Label {
    Label::default().derived("axis")
}

fn find_loops(stmts: &[Stmt], length: u64, constants: &Constants, loops: &mut Vec<LoopId>) {
    for stmt in stmts {
        let is_loop = matches!(&stmt.op, Op::Loop { body, .. } if !body.has_exit()) || stmt.op.is_reduce();
        let is_affordable = || cost(stmt, constants).is_some_and(|cost| cost <= MAX_UNROLLED_COST);
        let is_short = |trips| trips == length || (1..=MAX_COMPONENTS).contains(&trips);
        if is_loop && constants.count(stmt.op.ranges()).is_some_and(is_short) && is_affordable() {
            loops.extend(stmt.loop_id());
        } else if let Op::If { then, otherwise, .. } = &stmt.op {
            find_loops(&then.stmts, length, constants, loops);
            find_loops(&otherwise.stmts, length, constants, loops);
        }
    }
}

fn cost(stmt: &Stmt, constants: &Constants) -> Option<u64> {
    constant_cost(std::slice::from_ref(stmt), constants)
}

/// How often the element that is read most is computed, given how often each list of indices is read. Lists that differ
/// in a constant name different elements.
pub(super) fn most_reads<'a>(reads: impl Iterator<Item = (&'a [Value], u64)> + Clone, constants: &Constants) -> u64 {
    let is_constant = |axis: usize| {
        reads.clone().all(|(indices, _)| indices.get(axis).is_some_and(|&index| constants.get(index).is_some()))
    };
    let rank = reads.clone().map(|(indices, _)| indices.len()).max().unwrap_or(0);
    let constant_axes: Vec<usize> = (0..rank).filter(|&axis| is_constant(axis)).collect();
    let mut times_by_slice: FxHashMap<Vec<Value>, u64> = FxHashMap::default();
    for (indices, times) in reads {
        let total = times_by_slice.entry(constant_axes.iter().map(|&axis| indices[axis]).collect()).or_default();
        *total = total.saturating_add(times);
    }
    times_by_slice.into_values().max().unwrap_or(0)
}

struct Nester<'a> {
    constants: Constants,
    /// The arrays that are literals.
    tables: FxHashSet<Value>,
    /// The arrays that maps make.
    mapped: FxHashSet<Value>,
    /// What the maps that change in this round follow from. Those arrays may fuse afterward, and so wait.
    may_fuse: FxHashSet<Value>,
    notes: &'a mut Vec<Note>,
}

/// What the elements along an axis would gain from being computed together.
#[derive(Default)]
struct Gains {
    /// They read the same element of another map's result.
    shares_mapped: bool,
    /// An entry of a table goes into an index. Along any axis but the last, that is the same for a whole vector.
    has_offsets_from_table: bool,
    shared_cost: u64,
}

impl Nester<'_> {
    /// Readers come before what they read.
    fn block(&mut self, function: &mut Function, block: &mut Block) {
        for stmt in block.stmts.iter_mut().rev() {
            let Op::Parallel(map) = &mut stmt.op else {
                stmt.op.blocks_mut().for_each(|inner| self.block(function, inner));
                continue;
            };
            if map.picks().is_some() {
                if !loops_to_unroll(map, &self.constants).is_empty() {
                    self.may_fuse.extend(stmt.inputs());
                }
            } else if stmt.results.iter().any(|array| self.may_fuse.contains(array)) {
                self.may_fuse.extend(stmt.inputs());
            } else if let Some(axis) = (0..map.ranges.len()).find(|&axis| self.pays(function, map, axis)) {
                let text = format!("axis {axis} of the map is unrolled, since its elements share work or read tables");
                self.notes.push(Note { origin: stmt.origin.clone(), text });
                let mut stmts = Vec::new();
                map.body.results = nest(&mut Writer::new(function, &mut stmts, &stmt.origin), map, axis);
                map.body.stmts = stmts;
                self.may_fuse.extend(stmt.inputs());
            }
        }
    }

    fn pays(&self, function: &Function, map: &Parallel, axis: usize) -> bool {
        let is_last = axis + 1 == map.ranges.len();
        let longest = if is_last { MAX_LAST_LENGTH } else { MAX_LENGTH };
        let Some(length) =
            self.constants.count(&map.ranges[axis..=axis]).filter(|length| (2..=longest).contains(length))
        else {
            return false;
        };
        let mut others = map.ranges.clone();
        others.remove(axis);
        let is_array = |value: &Value| function.type_of(*value).is_array();
        let mut holds_arrays = map.body.results.iter().any(is_array);
        map.body.walk(&mut |stmt| {
            holds_arrays |= !matches!(stmt.op, Op::Literal { .. }) && stmt.results.iter().any(is_array)
        });
        let cost = constant_cost(&map.body.stmts, &self.constants);
        if map.sink != Sink::Map
            || holds_arrays
            || self.constants.count(&others).is_some_and(|elements| elements < LEAST_OTHER_ELEMENTS)
            || cost.is_none_or(|cost| cost.saturating_mul(length) > MAX_UNROLLED_COST)
        {
            return false;
        }
        let gains = self.gains(&map.body, map.body.params[axis]);
        let is_scheduled = is_last && length <= MAX_SCHEDULED_LENGTH;
        gains.shares_mapped
            || (!is_scheduled && ((is_last && gains.has_offsets_from_table) || gains.shared_cost >= LEAST_SHARED_COST))
    }

    fn gains(&self, body: &Block, index: Value) -> Gains {
        let mut gains = Gains::default();
        let mut moving = FxHashSet::from_iter([index]);
        let mut from_table: FxHashSet<Value> = FxHashSet::default();
        body.walk(&mut |stmt| {
            let inputs = stmt.inputs();
            let moves = inputs.iter().any(|input| moving.contains(input));
            let follows_table = inputs.iter().any(|input| from_table.contains(input));
            let loaded = if let Op::Load(access) = &stmt.op { Some(access.array) } else { None };
            let reads_table = loaded.is_some_and(|array| self.tables.contains(&array));
            gains.shares_mapped |= !moves && loaded.is_some_and(|array| self.mapped.contains(&array));
            gains.has_offsets_from_table |= follows_table && loaded.is_some() && !reads_table;
            if moves {
                moving.extend(&stmt.results);
            }
            if follows_table || (moves && reads_table) {
                from_table.extend(&stmt.results);
            }
        });
        let shared = body.stmts.iter().filter(|stmt| !stmt.results.iter().any(|result| moving.contains(result)));
        gains.shared_cost = shared.filter_map(|stmt| cost(stmt, &self.constants)).sum();
        gains
    }
}

/// Writes a body that computes the whole axis with a map of its own, and gives what it picks from that.
fn nest(writer: &mut Writer, map: &mut Parallel, axis: usize) -> Vec<Value> {
    let index = writer.function.new_value(ScalarType::I64);
    let inner_index = std::mem::replace(&mut map.body.params[axis], index);
    writer.function.name_after(index, inner_index);
    let mut arrays = Vec::new();
    for &element in &map.body.results {
        arrays.push(writer.function.new_value(Type { rank: 1, ..writer.function.type_of(element) }));
    }
    let stmts = std::mem::take(&mut map.body.stmts);
    let body = Block { params: vec![inner_index], stmts, results: map.body.results.clone() };
    writer.define(arrays.clone(), Op::Parallel(Box::new(Parallel::new(vec![map.ranges[axis]], body, Sink::Map))));
    writer.stmts[0].label = nested_label();

    let mut picked = Vec::new();
    for array in arrays {
        let access = Access { array, indices: vec![index], checked: 0, name: Default::default() };
        picked.push(writer.op(writer.function.type_of(array).scalar, Op::Load(access)));
    }
    picked
}
