//! Turns the update of an array's interior or boundary into a map over the whole array, where that saves a pass.
//!
//! ```text
//! u[1..n - 1] = map i in 1..n - 1 { u[i - 1] + u[i + 1] };
//! u[0] = u[1];
//!     become    map i in 0..n { let k = if i == 0 { 1 } else { i };  if 1 <= k && k < n - 1 { u[k - 1] + u[k + 1] } else { u[k] } }
//! ```
//!
//! An interior that reads its neighbours cannot be stored in place, so as a scatter it takes two passes. A boundary
//! condition takes a launch, or a round of a loop on the device, and on a CPU it moves other cores' cache lines. Folded
//! into the map before it, it costs nothing, since loop peeling keeps it out of the interior.
//!
//! The map's body is not copied for a boundary that reads it at one place. That place is chosen first, as `k` is above.

use rustc_hash::FxHashMap;

use super::deaths;
use super::integers::{Form, Integers, Surroundings};
use super::margins::MarginBox;
use super::update::wrapped;
use crate::ir::{
    Block, Failure, Function, Note, Op, Parallel, Prim, Range, Renaming, ScalarType, Sink, Stmt, Value, rename,
};
use crate::opt::cost::constant_cost;
use crate::opt::edit::{Writer, edit_body};
use crate::opt::fuse::describe;
use crate::opt::simplify::Shape;

/// The map that an update is folded into is looked for among so many statements before it.
const MOST_DISTANCE: usize = 64;

/// Widens at most one update of each map, since the simplifier must prune a body before it is copied again.
pub(in crate::opt) fn widen_updates(
    function: &mut Function,
    shapes: &FxHashMap<Value, Shape>,
    notes: &mut Vec<Note>,
) -> bool {
    if !function.body.any(&Op::stores_region) {
        return false;
    }
    let surroundings = Surroundings::of(function, shapes);
    edit_body(function, |function, body| {
        let mut widener = Widener { function, shapes, surroundings: &surroundings, notes, widened: Vec::new() };
        widener.block(body, &[], false);
        !widener.widened.is_empty()
    })
}

struct Widener<'a> {
    function: &'a mut Function,
    shapes: &'a FxHashMap<Value, Shape>,
    surroundings: &'a Surroundings,
    notes: &'a mut Vec<Note>,
    /// The results of the maps that it has written.
    widened: Vec<Value>,
}

/// A scatter into a box.
struct Update<'a> {
    stmt: &'a Stmt,
    scatter: &'a Parallel,
    bases: &'a [Value],
    sizes: Vec<Value>,
    integers: Integers<'a>,
    region: MarginBox,
}

/// The map that makes an update's bases, for nothing else.
struct Producer {
    /// Its position in the block.
    position: usize,
    /// The one place at which the update reads its results, if any.
    source: Option<Vec<Form>>,
}

impl<'a> Widener<'a> {
    fn block(&mut self, block: &mut Block, owned: &[Value], is_in_loop: bool) {
        let deaths = deaths(block, owned, self.function);
        for (mut stmt, dying) in std::mem::take(&mut block.stmts).into_iter().zip(deaths) {
            let state = stmt.op.loop_state().to_vec();
            match &mut stmt.op {
                Op::If { then, otherwise, .. } => {
                    self.block(then, &dying, is_in_loop);
                    self.block(otherwise, &dying, is_in_loop);
                }
                Op::Loop { body, .. } => self.block(body, &state, true),
                _ => {}
            }
            let map = self.widen(&stmt, &dying, is_in_loop, &mut block.stmts);
            self.widened.extend(map.iter().flat_map(|map| &map.results));
            block.stmts.push(map.unwrap_or(stmt));
        }
    }

    /// The map that takes a statement's place, and perhaps that of one before it.
    fn widen(&mut self, stmt: &Stmt, dying: &[Value], is_in_loop: bool, before: &mut Vec<Stmt>) -> Option<Stmt> {
        let update = self.as_update(stmt)?;
        // Outside a loop, a boundary's launch costs less than the longer kernel takes to build.
        if update.region.is_boundary() && !is_in_loop || update.bases.iter().any(|base| self.widened.contains(base)) {
            return None;
        }
        let bases_die = update.bases.iter().all(|base| dying.contains(base));
        let (map, reason) = if bases_die && let Some(producer) = self.producer(&update, before) {
            let made = before.remove(producer.position);
            let reason = format!("is folded into {} at {}", describe(&made, self.function), made.origin);
            (self.fold(&update, made, producer.source.as_deref(), before), reason)
        } else if !update.region.is_boundary() && (!bases_die || update.reads_others()) {
            (self.whole_map(&update, before), "writes a new array in one pass, since the old one is still read".into())
        } else {
            return None;
        };
        // What was noted of the scatter no longer holds.
        self.notes.retain(|note| note.origin != stmt.origin);
        self.notes.push(Note { origin: stmt.origin.clone(), text: format!("the update of a region {reason}") });
        Some(map)
    }

    fn as_update<'s>(&self, stmt: &'s Stmt) -> Option<Update<'s>>
    where
        'a: 's,
    {
        let scatter = stmt.op.as_parallel().filter(|scatter| scatter.sink.is_region())?;
        let Sink::Scatter { bases, .. } = &scatter.sink else { return None };
        let sizes: Vec<Value> = self.shapes.get(bases.first()?)?.iter().copied().collect::<Option<_>>()?;
        let integers = Integers::of_region(self.surroundings, scatter, &sizes);
        let region = MarginBox::of(scatter, &sizes, &integers)?;
        // A range in the body is better scheduled with no branch around it.
        constant_cost(&scatter.body.stmts, &self.surroundings.constants)?;
        Some(Update { stmt, scatter, bases, sizes, integers, region })
    }

    fn producer(&self, update: &Update, before: &[Stmt]) -> Option<Producer> {
        let makes_bases = |stmt: &Stmt| update.bases.iter().all(|base| stmt.results.contains(base));
        let first = before.len().saturating_sub(MOST_DISTANCE);
        let position = first + before[first..].iter().rposition(makes_bases)?;
        let made = &before[position];
        let map = made.op.as_parallel().filter(|map| map.sink == Sink::Map && map.picks().is_none())?;
        let constants = &self.surroundings.constants;
        let is_plain = map.ranges.iter().map(|range| range.end).eq(update.sizes.iter().copied())
            && map.ranges.iter().all(|range| constants.integer(range.start) == Some(0))
            && map.body.results.iter().all(|&value| !self.function.type_of(value).is_array())
            && constant_cost(&map.body.stmts, constants).is_some();
        // The elements that the update replaces are no longer computed.
        let must_run = |op: &Op| matches!(op, Op::Check { failure, .. } if !matches!(failure, Failure::Bounds { .. }));
        if !is_plain || map.body.any(&must_run) || made.results.iter().any(|array| self.widened.contains(array)) {
            return None;
        }

        // The map moves down to the update, and must not keep another from working in place.
        let read = map.body.free_values();
        let is_in_the_way = |stmt: &Stmt| {
            let may_overwrite = stmt.op.as_parallel().is_none_or(|other| other.sink != Sink::Map);
            let is_read = |value: &Value| read.contains(value) && self.function.type_of(*value).is_array();
            stmt.inputs().iter().any(|input| made.results.contains(input) || may_overwrite && is_read(input))
        };
        if before[position + 1..].iter().any(is_in_the_way) {
            return None;
        }
        let mut places = update.places_read(&made.results)?;
        (places.len() <= 1).then(|| Producer { position, source: places.pop() })
    }

    /// A map that gives the new elements in the box, and the old ones outside it.
    fn whole_map(&mut self, update: &Update, before: &mut Vec<Stmt>) -> Stmt {
        let Update { stmt, scatter, bases, region, .. } = update;
        let mut map = self.map_over(update, before, |writer, indices| {
            let is_inside = region.holds(writer, indices);
            let old = writer.block(|writer| bases.iter().map(|&base| writer.load(base, indices)).collect());
            update.choose(writer, &scatter.body, indices, is_inside, old)
        });
        map.fused = scatter.fused.clone();
        Stmt { op: Op::Parallel(Box::new(map)), ..(*stmt).clone() }
    }

    /// A map that does the work of `made` and then that of the update.
    fn fold(&mut self, update: &Update, made: Stmt, source: Option<&[Form]>, before: &mut Vec<Stmt>) -> Stmt {
        let Update { stmt, scatter, bases, region, .. } = update;
        let producer = made.op.as_parallel().expect("it is a map");
        let others: Vec<Value> = made.results.iter().copied().filter(|array| !bases.contains(array)).collect();
        let mut map = self.map_over(update, before, |writer, indices| {
            let elements_at = |writer: &mut Writer, place: &[Value]| -> Renaming {
                made.results.iter().copied().zip(writer.inline(&producer.body, place)).collect()
            };
            let is_inside = region.holds(writer, indices);
            let mut body = scatter.body.clone();
            let mut results = match source {
                Some(source) => {
                    let place = update.place_to_read(writer, source, indices, is_inside);
                    let elements = elements_at(writer, &place);
                    keep_checks(writer.function, &mut body, &made.results, &update.sizes);
                    let mut forwarded = Renaming::default();
                    body.forward_loads(&elements, &mut forwarded);
                    rename(&mut body, &forwarded);
                    let old = Block { results: bases.iter().map(|base| elements[base]).collect(), ..Block::default() };
                    update.choose(writer, &body, indices, is_inside, old)
                }
                None => {
                    let old = writer.block(|writer| {
                        let elements = elements_at(writer, indices);
                        bases.iter().map(|base| elements[base]).collect()
                    });
                    update.choose(writer, &body, indices, is_inside, old)
                }
            };
            if !others.is_empty() {
                let elements = elements_at(writer, indices);
                results.extend(others.iter().map(|array| elements[array]));
            }
            results
        });
        map.fused = [&producer.fused[..], std::slice::from_ref(&stmt.label), &scatter.fused].concat();
        Stmt { results: [&stmt.results[..], &others].concat(), op: Op::Parallel(Box::new(map)), ..made }
    }

    /// A map over all of an update's array. `results` is given its indices.
    fn map_over(
        &mut self,
        update: &Update,
        before: &mut Vec<Stmt>,
        results: impl FnOnce(&mut Writer, &[Value]) -> Vec<Value>,
    ) -> Parallel {
        let writer = &mut Writer::new(self.function, before, &update.stmt.origin);
        let start = writer.constant(0i64);
        let params: Vec<Value> = update.sizes.iter().map(|_| writer.function.new_value(ScalarType::I64)).collect();
        let body = writer.block(|writer| results(writer, &params));
        let ranges = update.sizes.iter().map(|&end| Range { start, end }).collect();
        Parallel::new(ranges, Block { params, ..body }, Sink::Map)
    }
}

impl Update<'_> {
    /// The places at which the body loads some arrays, unless it uses them in another way or at indices from data.
    fn places_read(&self, arrays: &[Value]) -> Option<Vec<Vec<Form>>> {
        let mut places = Vec::new();
        let mut is_known = true;
        self.scatter.body.walk(&mut |stmt| match &stmt.op {
            Op::Load(access) if arrays.contains(&access.array) => {
                let place: Vec<Form> = access.indices.iter().map(|&index| self.integers.form(index)).collect();
                let is_at_hand =
                    |atom: &Value| self.integers.indices.contains(atom) || self.integers.is_invariant(*atom);
                is_known &= place.iter().flat_map(Form::atoms).all(is_at_hand);
                if !places.contains(&place) {
                    places.push(place);
                }
            }
            op => {
                op.for_each_operand(|value| is_known &= !arrays.contains(&value));
                is_known &= !op.blocks().flat_map(|block| &block.results).any(|value| arrays.contains(value));
            }
        });
        is_known.then_some(places)
    }

    /// Whether an element reads the old array at another place than its own.
    fn reads_others(&self) -> bool {
        let own: Vec<Form> =
            self.scatter.body.results[1..=self.sizes.len()].iter().map(|&index| self.integers.form(index)).collect();
        self.places_read(self.bases).is_none_or(|places| places.iter().any(|place| *place != own))
    }

    /// Writes the place whose old element the new one at `indices` follows from. It is always in the array.
    fn place_to_read(&self, writer: &mut Writer, source: &[Form], indices: &[Value], is_inside: Value) -> Vec<Value> {
        let position = self.region.position(writer, self.scatter, indices);
        let renaming: Renaming = self.integers.indices.iter().copied().zip(position).collect();
        let [zero, one] = [0i64, 1].map(|value| writer.constant(value));
        let mut place = Vec::new();
        for ((form, &own), &size) in source.iter().zip(indices).zip(&self.sizes) {
            let wanted = wrapped(writer, form, &renaming);
            let last = writer.prim(Prim::Sub, &[size, one]);
            let raised = writer.prim(Prim::Max, &[wanted, zero]);
            let clamped = writer.prim(Prim::Min, &[raised, last]);
            place.push(writer.prim(Prim::Select, &[is_inside, clamped, own]));
        }
        place
    }

    /// Writes the choice between what the scatter's body gives for an element, and what `old` does.
    fn choose(&self, writer: &mut Writer, body: &Block, indices: &[Value], is_inside: Value, old: Block) -> Vec<Value> {
        let new = writer.block(|writer| {
            let position = self.region.position(writer, self.scatter, indices);
            writer.inline(body, &position).split_off(self.scatter.sink.key_count())
        });
        let results = writer.values_like(&old.results);
        writer.define(results.clone(), Op::If { condition: is_inside, then: new, otherwise: old });
        results
    }
}

/// Spells out the checks of the loads of some arrays with these sizes, so that they outlive the loads.
fn keep_checks(function: &mut Function, block: &mut Block, arrays: &[Value], sizes: &[Value]) {
    for mut stmt in std::mem::take(&mut block.stmts) {
        for inner in stmt.op.blocks_mut() {
            keep_checks(function, inner, arrays, sizes);
        }
        if let Op::Load(access) = &stmt.op
            && arrays.contains(&access.array)
        {
            let writer = &mut Writer::new(function, &mut block.stmts, &stmt.origin);
            for axis in (0..sizes.len()).filter(|&axis| access.is_checked(axis)) {
                writer.check_bounds(access, axis, sizes[axis]);
            }
        }
        block.stmts.push(stmt);
    }
}
