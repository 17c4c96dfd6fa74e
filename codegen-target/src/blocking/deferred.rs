//! Postpones to the end of a block the updates of elements that nothing else in it reads.
//!
//! An iteration has a *pivot* index along some axes of an array, which moves on by one. It ends by updating all that is
//! past the pivots, each element from itself and from the pivots' rows and columns. Nothing else in the iteration leaves
//! those, or stores before a pivot. So the elements past all pivots of a block can wait, and what they need is still
//! there at its end:
//!
//! ```text
//! for k in first..end {
//!     …
//!     f[k + 1..end, k + 1..] -= …;  f[end.., k + 1..end] -= …;          // The panels.
//! }
//! f[end.., end..] = map i, j { var t = f[i, j]; for k in first..end { t -= f[i, k] * f[k, j]; } t };
//! ```
//!
//! Each element goes through the same operations in the same order, so results keep their bits.

use super::iteration::{Form, Iteration, Steps, Trend, Updated, copy, renamed};
use crate::ir::{Access, Block, Function, Op, Parallel, Prim, Range, Renaming, ScalarType, Sink, Stmt, Value, rename};
use crate::opt::Writer;

/// The last store to an array in an iteration.
pub(super) struct DeferredUpdate {
    /// The position of the array in the state, and that of the store in the body.
    member: usize,
    position: usize,
    /// The array that the store changes.
    base: Value,
    /// For each of its ranges, which go with the array's axes, whether that has a pivot. The others never change.
    has_pivot: Vec<bool>,
    /// The scalar work before it that it needs.
    prelude: Vec<Stmt>,
    /// The values that its body loads from the element's own place.
    own_loads: Vec<Value>,
}

impl DeferredUpdate {
    pub fn find(iteration: &Iteration<'_>, function: &Function) -> Option<Self> {
        iteration.updated_arrays().iter().find_map(|array| Self::of(array, iteration, function))
    }

    fn of(array: &Updated<'_>, iteration: &Iteration<'_>, function: &Function) -> Option<Self> {
        let (&(position, update), earlier) = array.stores.split_last()?;
        let base = array.versions[earlier.len()];
        let pivots = pivots_of(update, iteration)?;
        // A tile gains only if its rows share whole vectors.
        let along_rows = |&index: &Value| {
            update.ranges.len() > 1
                && iteration.form(index).coefficient(update.body.params[update.ranges.len() - 1]) != 0
        };
        let is_plain = |op: &Op| match op {
            Op::Load(access) => !access.indices.iter().rev().skip(1).any(along_rows),
            op => matches!(op, Op::Prim(..)),
        };
        let stores_all = iteration.form(update.body.results[0]).as_constant() == Some(1);
        if !stores_all || update.body.any(&|op| !is_plain(op)) {
            return None;
        }

        let places = iteration.places(update);
        let forms = |access: &Access| Vec::from_iter(access.indices.iter().map(|&index| iteration.form(index)));
        let mut own_loads = Vec::new();
        update.body.walk(&mut |stmt| match &stmt.op {
            Op::Load(access) if access.array == base && forms(access) == places => own_loads.push(stmt.results[0]),
            _ => {}
        });
        let is_at_pivot = |indices: &[Form]| indices.iter().zip(&pivots).any(|(at, pivot)| Some(at) == pivot.as_ref());
        let mut stays_at_pivots = true;
        iteration.body.walk(&mut |stmt| match &stmt.op {
            Op::Load(access) if array.versions.contains(&access.array) => {
                stays_at_pivots &= own_loads.contains(&stmt.results[0]) || is_at_pivot(&forms(access));
            }
            Op::Call { args, .. } => stays_at_pivots &= !args.iter().any(|arg| array.versions.contains(arg)),
            _ if stmt.results.iter().any(|result| array.versions.contains(result)) => {}
            op => op.for_each_stored(|whole| stays_at_pivots &= !array.versions.contains(&whole)),
        });
        for &(_, store) in earlier {
            let places = iteration.places(store);
            let is_not_before = |(place, pivot): (&Form, &Option<Form>)| {
                let Some(lead) = pivot.as_ref().map(|pivot| place.clone().minus(pivot)) else { return true };
                let is_own_index = |&(atom, factor): &(Value, i64)| factor == 1 && store.body.params.contains(&atom);
                (0..=i32::MAX.into()).contains(&lead.constant) && lead.terms.iter().all(is_own_index)
            };
            stays_at_pivots &= is_at_pivot(&places) && places.iter().zip(&pivots).all(is_not_before);
        }
        let given = iteration.body.results.iter().filter(|result| array.versions.contains(result));
        if !stays_at_pivots || given.count() > 1 {
            return None;
        }
        let prelude = iteration.slice(update.body.free_values(), function, &[base])?;
        Some(Self {
            member: array.member,
            position,
            base,
            has_pivot: pivots.iter().map(Option::is_some).collect(),
            prelude: prelude.into_iter().cloned().collect(),
            own_loads,
        })
    }

    fn store<'a>(&self, iteration: &Iteration<'a>) -> (&'a Stmt, &'a Parallel) {
        let stmt = &iteration.body.stmts[self.position];
        (stmt, stmt.op.as_parallel().expect("it is a scatter"))
    }

    /// The bytes that it updates in the iteration `at`.
    pub fn write_bytes(&self, writer: &mut Writer, iteration: &Iteration<'_>, at: Value) -> Value {
        let ranges = &self.store(iteration).1.ranges;
        let lengths: Vec<Value> = ranges.iter().map(|&range| iteration.write_length(writer, range, at)).collect();
        writer.fold(Prim::Mul, writer.function.type_of(self.base).scalar.bytes() as i64, &lengths)
    }

    /// Leaves in `body` the updates of the elements that are at a later pivot of the block, with a store for each axis.
    pub fn keep_panels(&self, writer: &mut Writer, iteration: &Iteration<'_>, steps: Steps, body: &mut Block) {
        let (stmt, update) = self.store(iteration);
        let mut stmts = Vec::new();
        let mut writer = Writer::new(writer.function, &mut stmts, &stmt.origin);
        let later_pivots = later_pivots(&mut writer, steps, iteration.index());
        let axes: Vec<usize> = (0..self.has_pivot.len()).filter(|&axis| self.has_pivot[axis]).collect();
        let mut ranges = update.ranges.clone();
        let mut array = self.base;
        for &axis in &axes {
            let whole = update.ranges[axis];
            ranges[axis].end = writer.prim(Prim::Min, &[whole.end, later_pivots]);
            let panel = Parallel { ranges: ranges.clone(), ..update.clone() };
            let panel = Stmt { op: Op::Parallel(Box::new(panel)), ..stmt.clone() };
            let mut renaming = Renaming::from_iter([(self.base, array)]);
            copy(&mut writer, [&panel], &mut renaming);
            array = renaming[&stmt.results[0]];
            ranges[axis] = Range { start: later_pivots, end: whole.end };
        }
        body.stmts.splice(self.position..=self.position, stmts);
        rename(body, &Renaming::from_iter([(stmt.results[0], array)]));
    }

    /// Adds the store that makes all of a block's updates of the other elements, in the `state` after its iterations.
    pub fn write_deferred(&self, writer: &mut Writer, iteration: &Iteration<'_>, steps: Steps, state: &mut [Value]) {
        let (stmt, update) = self.store(iteration);
        let array = state[self.member];
        let [zero, one] = [0i64, 1].map(|number| writer.constant(number));
        // In the last iteration, these elements are all that is past the pivots.
        let last = writer.prim(Prim::Sub, &[steps.end, one]);
        let range = |&range| Range { start: zero, end: iteration.write_length(writer, range, last) };
        let ranges: Vec<Range> = update.ranges.iter().map(range).collect();

        let indices = writer.values_like(&update.body.params);
        let mut body = writer.block(|writer| {
            let mut renaming = self.bind(writer, iteration, steps, last, array, &indices);
            let keys = &update.body.results[..update.sink.key_count()];
            let stmts: Vec<Stmt> = self.prelude.iter().chain(&update.body.stmts).cloned().collect();
            let arithmetic = iteration.scalar_slice(&stmts, keys.to_vec(), writer.function);
            copy(writer, arithmetic, &mut renaming);
            let mut results: Vec<Value> = keys.iter().map(|&key| renamed(&renaming, key)).collect();
            let old = writer.load(array, &results[1..]);
            results.push(self.write_updates(writer, iteration, steps, array, &indices, old));
            results
        });
        body.params = indices;

        let Sink::Scatter { places, .. } = update.sink else { unreachable!("it is a scatter") };
        let results = writer.values_like(&[array]);
        state[self.member] = results[0];
        let sink = Sink::Scatter { bases: vec![array], places };
        writer.operation(stmt.label.derived("deferred"), results, Parallel::new(ranges, body, sink));
    }

    /// Adds the loop that takes the element at `indices` from its `old` value through all of a block's updates.
    fn write_updates(
        &self,
        writer: &mut Writer,
        iteration: &Iteration<'_>,
        steps: Steps,
        array: Value,
        indices: &[Value],
        old: Value,
    ) -> Value {
        let update = self.store(iteration).1;
        let at = writer.function.new_value(ScalarType::I64);
        let [element, new] = [old; 2].map(|model| writer.values_like(&[model])[0]);
        let once = update.body.stmts.iter().filter(|stmt| !self.own_loads.contains(&stmt.results[0]));
        let mut body = writer.block(|writer| {
            let mut renaming = self.bind(writer, iteration, steps, at, array, indices);
            renaming.extend(self.own_loads.iter().map(|&load| (load, element)));
            copy(writer, self.prelude.iter().chain(once), &mut renaming);
            vec![renamed(&renaming, update.body.results[update.sink.key_count()])]
        });
        body.params = vec![at, element];
        let range = Some(Range { start: steps.first, end: steps.end });
        writer.define(vec![new], Op::Loop { range, init: vec![old], body });
        new
    }

    /// What the store's body takes in the iteration `at`, for the element that has `indices` among the deferred ones.
    fn bind(
        &self,
        writer: &mut Writer,
        iteration: &Iteration<'_>,
        steps: Steps,
        at: Value,
        array: Value,
        indices: &[Value],
    ) -> Renaming {
        let mut renaming = Renaming::from_iter([(iteration.index(), at), (self.base, array)]);
        let skipped = later_pivots(writer, steps, at);
        for ((&own, &index), &has_pivot) in self.store(iteration).1.body.params.iter().zip(indices).zip(&self.has_pivot)
        {
            renaming.insert(own, if has_pivot { writer.prim(Prim::Add, &[index, skipped]) } else { index });
        }
        renaming
    }
}

/// For each axis of a region, the pivot that it starts just past, unless the axis is the same in every iteration.
fn pivots_of(update: &Parallel, iteration: &Iteration<'_>) -> Option<Vec<Option<Form>>> {
    let places = iteration.places(update);
    if places.len() != update.ranges.len() {
        return None;
    }
    let mut pivots = Vec::new();
    for ((place, &index), &range) in places.into_iter().zip(&update.body.params).zip(&update.ranges) {
        let pivot = place.minus(&Form::atom(index)).offset(-1);
        pivots.push(match (iteration.slope(&pivot)?, iteration.trend(range)?) {
            (1, Trend::Shrinks) => Some(pivot),
            (0, Trend::Stays) => None,
            _ => return None,
        });
    }
    pivots.iter().any(Option::is_some).then_some(pivots)
}

/// How many iterations of a block follow the one at `at`.
fn later_pivots(writer: &mut Writer, steps: Steps, at: Value) -> Value {
    let left = writer.prim(Prim::Sub, &[steps.end, at]);
    writer.fold(Prim::Add, -1i64, &[left])
}
