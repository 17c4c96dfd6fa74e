//! Writes the scatters that take a map's place.
//!
//! Each keeps all the map's axes, a pinned one with a single index, so that a schedule for the map still fits. With
//! several regions, the values of the later ones are computed before the first is stored:
//!
//! ```text
//! let values = map j in 0..n { body(p, j) };                           map1-2-values
//! let first = scatter(region of a) j in 0..n { (k, j, body(k, j)) };   map1
//! scatter(region of first) j in 0..n { (p, j, values[j]) }             map1-2
//! ```
//!
//! Fusion removes such a map again if it does not read the old array.

use super::integers::{Form, Integers};
use super::region::{Axis, HUGE, Region, huge_atom};
use crate::ir::{Block, Parallel, Places, Prim, Range, Renaming, ScalarType, Sink, Stmt, Value};
use crate::opt::edit::Writer;

/// What the host computes of a region.
struct Placement {
    /// They start at zero.
    ranges: Vec<Range>,
    /// The first index along each axis that is not pinned.
    starts: Vec<Option<Value>>,
    /// Whether the ranges name elements of the array, if there are any.
    is_valid: Value,
}

pub(super) fn emit(writer: &mut Writer, integers: &Integers<'_>, stmt: &Stmt, bases: Vec<Value>, regions: &[Region]) {
    let map = stmt.op.as_parallel().expect("it is a map");
    let rank = map.ranges.len();
    let placements: Vec<Placement> = regions.iter().map(|region| place(writer, integers, region)).collect();
    let label_of = |number: usize| if number == 0 { stmt.label.clone() } else { stmt.label.derived(number + 1) };
    // The body's loads were proved only for indices in the array.
    let run_body = |writer: &mut Writer, indices: &[Value], is_valid| {
        writer.when(is_valid, |writer| writer.inline(&map.body, indices))
    };

    let mut stored_values = vec![None];
    for (number, (region, placement)) in regions.iter().zip(&placements).enumerate().skip(1) {
        let body = body_over(writer, integers, region, placement, |writer, _, indices| {
            run_body(writer, indices, placement.is_valid)
        });
        let arrays = writer.values_like(&stmt.results);
        let operation = Parallel::new(placement.ranges.clone(), body, Sink::Map);
        writer.operation(label_of(number).derived("values"), arrays.clone(), operation);
        stored_values.push(Some(arrays));
    }

    let mut arrays = bases;
    for (number, (region, placement)) in regions.iter().zip(&placements).enumerate() {
        let body = body_over(writer, integers, region, placement, |writer, at, indices| {
            let values = match &stored_values[number] {
                Some(arrays) => arrays.iter().map(|&array| writer.load(array, at)).collect(),
                None => run_body(writer, indices, placement.is_valid),
            };
            [&[placement.is_valid], indices, &values].concat()
        });
        let sink = Sink::Scatter { bases: arrays, places: Places::Region { rank } };
        let fused = if number == 0 { map.fused.clone() } else { Vec::new() };
        arrays = if number + 1 == regions.len() { stmt.results.clone() } else { writer.values_like(&stmt.results) };
        let operation = Parallel { fused, ..Parallel::new(placement.ranges.clone(), body, sink) };
        writer.operation(label_of(number), arrays.clone(), operation);
    }
}

fn place(writer: &mut Writer, integers: &Integers<'_>, region: &Region) -> Placement {
    let zero = writer.constant(0i64);
    let mut on_host = Vec::new();
    let mut in_kernel = Vec::new();
    let first_free = region.axes.iter().position(|axis| matches!(axis, Axis::Free { .. }));
    for condition in &region.conditions {
        let slack = saturated(writer, integers, condition);
        let holds = writer.prim(Prim::Le, &[zero, slack]);
        // A count of zero spares the kernel a branch.
        let empties_range = first_free.is_some() && !integers.is_from_device(condition);
        if empties_range { &mut on_host } else { &mut in_kernel }.push(holds);
    }
    let exists = writer.fold(Prim::And, true, &on_host);

    let mut placement =
        Placement { ranges: Vec::new(), starts: Vec::new(), is_valid: writer.fold(Prim::And, true, &in_kernel) };
    for (position, axis) in region.axes.iter().enumerate() {
        let (start, mut count) = match axis {
            Axis::Pinned(_) => (None, writer.constant(1i64)),
            Axis::Free { starts, ends } => {
                let start = extreme(writer, integers, Prim::Max, starts);
                let end = extreme(writer, integers, Prim::Min, ends);
                (Some(start), writer.prim(Prim::Span, &[start, end]))
            }
        };
        if first_free == Some(position) {
            count = writer.prim(Prim::Select, &[exists, count, zero]);
        }
        placement.starts.push(start);
        placement.ranges.push(Range { start: zero, end: count });
    }
    placement
}

/// The greatest or the least of some bounds.
fn extreme(writer: &mut Writer, integers: &Integers<'_>, prim: Prim, bounds: &[Form]) -> Value {
    let values: Vec<Value> = bounds.iter().map(|bound| saturated(writer, integers, bound)).collect();
    values.into_iter().reduce(|a, b| writer.prim(prim, &[a, b])).expect("the array's own ends are bounds")
}

/// Computes a form, or another number on the same side of all indices if it is far from them.
fn saturated(writer: &mut Writer, integers: &Integers<'_>, form: &Form) -> Value {
    let mut clamped = Renaming::default();
    if !integers.fits(form) {
        let atom = huge_atom(form, integers).expect("a region has only bounds that can be computed");
        let [least, greatest] = [-HUGE, HUGE].map(|limit| writer.constant(limit as i64));
        let raised = writer.prim(Prim::Max, &[atom, least]);
        clamped.insert(atom, writer.prim(Prim::Min, &[raised, greatest]));
    }
    wrapped(writer, form, &clamped)
}

/// Computes a form in arithmetic that wraps, with other values for some of its atoms.
pub(super) fn wrapped(writer: &mut Writer, form: &Form, renaming: &Renaming) -> Value {
    let mut total = writer.constant(0i64);
    let (added, subtracted): (Vec<_>, Vec<_>) = form.terms.iter().partition(|(_, coefficient)| *coefficient > 0);
    for (atom, coefficient) in added.into_iter().chain(subtracted) {
        let factor = writer.constant(coefficient.unsigned_abs() as i64);
        let term = writer.prim(Prim::Mul, &[*renaming.get(&atom).unwrap_or(&atom), factor]);
        total = writer.prim(if coefficient > 0 { Prim::Add } else { Prim::Sub }, &[total, term]);
    }
    let constant = writer.constant(form.constant as i64);
    writer.prim(Prim::Add, &[total, constant])
}

/// A body over a region. `results` is given its parameters, and the indices in the array that they stand for.
fn body_over(
    writer: &mut Writer,
    integers: &Integers<'_>,
    region: &Region,
    placement: &Placement,
    results: impl FnOnce(&mut Writer, &[Value], &[Value]) -> Vec<Value>,
) -> Block {
    let mut body = Block::default();
    let writer = &mut Writer::new(writer.function, &mut body.stmts, writer.origin);
    let mut free = Renaming::default();
    for (&index, start) in integers.indices.iter().zip(&placement.starts) {
        let param = writer.function.new_value(ScalarType::I64);
        body.params.push(param);
        if let Some(start) = start {
            writer.function.name_after(param, index);
            free.insert(index, writer.prim(Prim::Add, &[*start, param]));
        }
    }
    let mut indices = Vec::new();
    for (index, axis) in integers.indices.iter().zip(&region.axes) {
        indices.push(if let Axis::Pinned(form) = axis { wrapped(writer, form, &free) } else { free[index] });
    }
    body.results = results(writer, &body.params, &indices);
    body
}
