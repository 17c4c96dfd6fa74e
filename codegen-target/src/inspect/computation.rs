//! Says in words what a launch computes, whichever its variant.

use super::labels::Labels;
use super::text::{distinct, enumerate};
use crate::host_ir::Expr;
use crate::ir::{Op, Range, Sink, Value, identifier};
use crate::plan::Footprint;
use crate::spec::{Capture, DeviceArray, KernelSpec, Location, StageAxis};
use crate::{Element, Prim};

/// A line for the operation, and one each for what was fused into it, what it reads and what it writes.
pub(super) fn computation(spec: &KernelSpec, footprints: &[Footprint], labels: &Labels) -> Vec<String> {
    let stage = spec.stage();
    let mut inputs = Vec::new();
    for Capture { value, location } in &spec.captures {
        let Some(mut input) = in_memory(spec, *value, location, labels) else { continue };
        if let Location::Memory(array) = location
            && let Some(part) = part_read(array, footprints, labels)
        {
            input += &format!(" (only at [{part}])");
        }
        inputs.push(input);
    }
    let mut outputs = Vec::new();
    for (value, location) in stage.values().iter().zip(&stage.outputs) {
        outputs.extend(in_memory(spec, *value, location, labels));
    }

    let mut lines = vec![format!("runs {}", operation(spec, labels))];
    for (verb, list) in [("also does the work of", spec.fused.clone()), ("reads", inputs), ("writes", outputs)] {
        if !list.is_empty() {
            lines.push(format!("{verb} {}", enumerate(&distinct(list))));
        }
    }
    lines
}

/// Such as "a map over m by n elements (axis 0 is `i`, axis 1 is `j`), each with a reduce over k elements".
fn operation(spec: &KernelSpec, labels: &Labels) -> String {
    let stage = spec.stage();
    let inner = enumerate(&inner_operations(spec, labels));
    if stage.axes.is_empty() && matches!(stage.sink, Sink::Map | Sink::Pack { .. }) {
        return if inner.is_empty() { "scalar code".into() } else { inner };
    }

    let extents: Vec<Expr> = stage.axes.iter().map(|axis| axis.extent.clone()).collect();
    let mut text = format!("a {} over {}", stage.sink.name(), elements(&extents, labels));
    let mut indices = Vec::new();
    for (axis, StageAxis { index, .. }) in stage.axes.iter().enumerate() {
        indices.extend(spec.function.names.get(index).map(|name| format!("axis {axis} is `{}`", identifier(name))));
    }
    if indices.len() > 1 {
        text += &format!(" ({})", indices.join(", "));
    }
    if !inner.is_empty() {
        text += &format!(", each with {inner}");
    }
    text
}

fn elements(extents: &[Expr], labels: &Labels) -> String {
    let mut extents: Vec<String> = extents.iter().map(|extent| labels.size(extent)).collect();
    if extents.len() > 1 {
        for extent in extents.iter_mut().filter(|extent| extent.contains(' ')) {
            *extent = format!("({extent})");
        }
    }
    match extents.join(" by ").as_str() {
        "" | "1" => "1 element".into(),
        extents => format!("{extents} elements"),
    }
}

/// The loops and parallel operations that stand directly in a kernel's body.
fn inner_operations(spec: &KernelSpec, labels: &Labels) -> Vec<String> {
    let mut known = spec.host_values();
    for stmt in spec.statements() {
        if let Op::Const(value) = stmt.op {
            known.insert(stmt.results[0], Expr::Const(value));
        }
    }
    let length = |range: &Range| Some(known.get(&range.start)?.binary(Prim::Span, known.get(&range.end)?));

    let mut operations = Vec::new();
    for stmt in spec.statements() {
        match &stmt.op {
            Op::Parallel(parallel) => {
                let keyword = parallel.sink.name();
                operations.push(match parallel.ranges.iter().map(length).collect::<Option<Vec<_>>>() {
                    Some(lengths) => format!("a {keyword} over {}", elements(&lengths, labels)),
                    None => format!("a {keyword} whose length varies"),
                });
            }
            Op::Loop { range, .. } => operations.push(match range.as_ref().and_then(length) {
                Some(length) => format!("a loop of {} iterations", labels.told(&length)),
                None => "a loop whose length varies".into(),
            }),
            _ => {}
        }
    }
    distinct(operations)
}

/// Where a kernel reads an array, as in `_, k`, if that is at a single index of some axis. The bounds of other
/// footprints are too long to be of use in prose.
fn part_read(array: &DeviceArray, footprints: &[Footprint], labels: &Labels) -> Option<String> {
    let mut reads = footprints.iter().filter(|footprint| footprint.array == array.id && !footprint.is_written);
    let (Some(read), None) = (reads.next(), reads.next()) else { return None };
    let mut indices = Vec::new();
    for (range, size) in read.axes.iter().zip(&array.shape) {
        let is_single = labels.told(&range.start.plus(1i64)) == labels.told(&range.end) && size.as_integer() != Some(1);
        indices.push(if is_single { labels.told(&range.start) } else { "_".into() });
    }
    indices.iter().any(|index| index != "_").then(|| indices.join(", "))
}

/// A value that a kernel reads or writes in the device's memory, with its type.
fn in_memory(spec: &KernelSpec, value: Value, location: &Location, labels: &Labels) -> Option<String> {
    let (name, shape) = match location {
        Location::Host(_) => return None,
        Location::Slot(slot) => (labels.slot(*slot), &[][..]),
        Location::Memory(array) => (labels.array(array.id), &array.shape[..]),
    };
    let element = Element::Scalar(spec.function.type_of(value).scalar);
    Some(format!("`{name}: {}`", element.with_sizes(shape.iter().map(|size| labels.size(size)).collect())))
}
