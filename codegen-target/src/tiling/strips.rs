//! Strips: tiles so large that the host loops over them, and each stage is a launch of its own.
//!
//! The rows of a product's result are too long for local memory, and each stage has a schedule of its own that a GPU
//! needs. So strips save no time. They bound the memory of temporaries that grow faster than the inputs, such as all the
//! distances between two sets of points:
//!
//! ```text
//! let all = map q in 0..m, p in 0..n { … };      var nearest = map q in 0..m { 0 };
//! map q in 0..m { … all[q, p] … }                for each strip start..start + length of 0..m {
//!                                                    let all = map r in 0..length, p in 0..n { let q = start + r; … };
//!                                                    nearest[start..start + length] = map r in 0..length { … all[r, p] … };
//!                                                }
//! ```

use rustc_hash::FxHashMap;

use super::sizes::all_of;
use super::writing::{copy, write_expr};
use crate::host_ir::Expr;
use crate::ir::{
    Access, Block, Function, Label, Op, Origin, Parallel, Places, Prim, Range, Renaming, Scalar, ScalarType, Sink,
    Stmt, Value,
};
use crate::machine::Machine;
use crate::opt::Writer;
use crate::spec::{Pipeline, Window};

/// The temporaries of one strip take at most this share of the device's memory, and at most so many bytes. A smaller
/// strip would leave a large GPU idle.
const STRIPS_IN_MEMORY: u64 = 32;
const MOST_STRIP_BYTES: u64 = 1 << 29;
/// Temporaries stay whole up to the size of this many strips, since strips cost some time.
const LEAST_STRIPS: i64 = 5;
/// A strip is a multiple of this many rows where it can be, which is a whole number of a product's tiles.
const ROW_QUANTUM: u32 = 128;

fn strip_bytes(machine: &Machine<'_>) -> i64 {
    (machine.target.device.global_mem_bytes.unwrap_or(u64::MAX) / STRIPS_IN_MEMORY).clamp(1, MOST_STRIP_BYTES) as i64
}

/// The axes of the last stage along which every stage has just the strip's own indices.
pub(super) fn axes_to_cut(pipeline: &Pipeline) -> Vec<usize> {
    let has_no_halo = |stage: &Window, axis: usize| {
        let following: Vec<_> = stage.axes.iter().filter(|own| own.follows(axis)).collect();
        matches!(following[..], [only] if pipeline.is_tile(only))
    };
    if pipeline.stages.iter().any(|stage| stage.picked_axis.is_some()) {
        return Vec::new();
    }
    let mut axes = pipeline.axes_to_cut();
    axes.retain(|&axis| pipeline.stages.iter().all(|stage| has_no_halo(stage, axis)));
    axes
}

pub(super) fn is_worthwhile(pipeline: &Pipeline, machine: &Machine<'_>) -> Expr {
    let is_natural = |scalar: &Expr| [scalar.ge(0u32), scalar.lt(Pipeline::LARGEST_OFFSET)];
    let is_huge = pipeline.temporary_bytes().ge(LEAST_STRIPS * strip_bytes(machine));
    all_of([is_huge].into_iter().chain(pipeline.offsets().flat_map(is_natural)))
}

pub(super) fn reason(machine: &Machine<'_>) -> String {
    let bytes = strip_bytes(machine);
    format!("they then take about {bytes} bytes, where whole they would take {LEAST_STRIPS} times that or more")
}

/// The most indices that a strip has along each axis that is cut. An outer axis has several only if the inner are whole.
fn strip_lengths(pipeline: &Pipeline, machine: &Machine<'_>, writer: &mut Writer<'_>) -> Vec<(usize, Value)> {
    let axes = axes_to_cut(pipeline);
    let mut tile: Vec<Expr> = pipeline.tile().axes.iter().map(|axis| axis.size.clone()).collect();
    for &axis in &axes {
        tile[axis] = 1u32.into();
    }
    let mut room = Expr::from(strip_bytes(machine)).div(pipeline.window_bytes(&tile).max(1u32));
    let mut lengths = Vec::new();
    for &axis in axes.iter().rev() {
        let size = pipeline.tile().axes[axis].size.max(1u32);
        let even = size.div_ceil(size.div_ceil(room.max(1u32)).max(1u32));
        let mut length = even.clone();
        if lengths.is_empty() {
            length = even.div_ceil(ROW_QUANTUM).times(ROW_QUANTUM).min(even.times(2u32));
        }
        lengths.insert(0, (axis, write_expr(writer, &length.max(1u32))));
        room = room.div(size);
    }
    lengths
}

/// Where one strip lies along an axis.
#[derive(Clone, Copy)]
struct Extent {
    start: Value,
    length: Value,
}

/// A block that runs a chain's maps a strip at a time, and gives the arrays of the last.
pub(super) fn write_strips(
    function: &mut Function,
    members: &[Stmt],
    pipeline: &Pipeline,
    machine: &Machine<'_>,
) -> Block {
    let last = &members[members.len() - 1];
    let (origin, sizes) = (&last.origin, Vec::from_iter(last.op.ranges().iter().map(|range| range.end)));
    let mut stmts = Vec::new();
    let mut writer = Writer::new(function, &mut stmts, origin);
    let mut shapes = Vec::new();
    for array in &pipeline.tile().arrays {
        let own_sizes = array.element_shape.iter().map(|size| write_expr(&mut writer, size));
        shapes.push(Vec::from_iter(sizes.iter().copied().chain(own_sizes)));
    }
    let zeros =
        |(&array, shape): (&Value, &Vec<Value>)| write_zeros(&mut writer, array, shape, last.label.derived("zeros"));
    let init: Vec<Value> = last.results.iter().zip(&shapes).map(zeros).collect();

    let lengths = strip_lengths(pipeline, machine, &mut writer);
    let mut counts = Vec::new();
    for &(axis, length) in &lengths {
        let padded = writer.fold(Prim::Add, -1i64, &[sizes[axis], length]);
        counts.push(writer.prim(Prim::Div, &[padded, length]));
    }
    let range = Range { start: writer.constant(0i64), end: writer.fold(Prim::Mul, 1i64, &counts) };

    let mut body = Block { params: vec![function.new_value(ScalarType::I64)], ..Block::default() };
    let mut writer = Writer::new(function, &mut body.stmts, origin);
    let mut outer = body.params[0];
    let mut strip = FxHashMap::default();
    for (&(axis, most), &count) in lengths.iter().zip(&counts).rev() {
        let count = writer.fold(Prim::Max, 1i64, &[count]);
        let number = writer.prim(Prim::Rem, &[outer, count]);
        outer = writer.prim(Prim::Div, &[outer, count]);
        let start = writer.prim(Prim::Mul, &[number, most]);
        let rest = writer.prim(Prim::Sub, &[sizes[axis], start]);
        strip.insert(axis, Extent { start, length: writer.prim(Prim::Min, &[rest, most]) });
    }
    let stages = stages_of_strip(function, members, pipeline, &strip);
    let parts = stages[stages.len() - 1].results.clone();
    body.stmts.extend(stages);
    let mut writer = Writer::new(function, &mut body.stmts, origin);
    for ((&result, part), shape) in last.results.iter().zip(parts).zip(&shapes) {
        let whole = writer.function.new_value_like(result);
        body.params.push(whole);
        body.results.push(write_store(&mut writer, whole, part, shape, &strip, last.label.derived("store")));
    }

    let results: Vec<Value> = last.results.iter().map(|&result| function.new_value_like(result)).collect();
    let each_strip = Stmt::new(results.clone(), Op::Loop { range: Some(range), init, body }, origin);
    stmts.push(Stmt { label: last.label.derived("strips"), ..each_strip });
    Block { params: Vec::new(), stmts, results }
}

/// Copies of the maps that cover only a strip, and count from its start.
fn stages_of_strip(
    function: &mut Function,
    members: &[Stmt],
    pipeline: &Pipeline,
    strip: &FxHashMap<usize, Extent>,
) -> Vec<Stmt> {
    let mut stages = copy(function, members, &mut Renaming::default());
    let mut starts: FxHashMap<Value, Vec<(usize, Value)>> = FxHashMap::default();
    for (stage, window) in stages.iter_mut().zip(&pipeline.stages) {
        stage.label = stage.label.derived("strip");
        let Op::Parallel(map) = &mut stage.op else { unreachable!("a chain has only maps") };
        shift_loads(function, &mut map.body, &starts, &stage.origin);
        for (axis, own) in window.axes.iter().enumerate() {
            let Some(&Extent { start, length }) = own.reach.as_ref().and_then(|reach| strip.get(&reach.axis)) else {
                continue;
            };
            let index = map.body.params[axis];
            map.body.params[axis] = function.new_value_like(index);
            map.ranges[axis].end = length;
            let sum = Op::Prim(Prim::Add, vec![start, map.body.params[axis]]);
            map.body.stmts.insert(0, Stmt::new(vec![index], sum, &stage.origin));
            for &array in &stage.results {
                starts.entry(array).or_default().push((axis, start));
            }
        }
    }
    stages
}

/// Has the loads of arrays that are only strips count from where those start. Such an index is the reader's own.
fn shift_loads(
    function: &mut Function,
    block: &mut Block,
    starts: &FxHashMap<Value, Vec<(usize, Value)>>,
    origin: &Origin,
) {
    for mut stmt in std::mem::take(&mut block.stmts) {
        for inner in stmt.op.blocks_mut() {
            shift_loads(function, inner, starts, origin);
        }
        if let Op::Load(access) = &mut stmt.op {
            for &(axis, start) in starts.get(&access.array).into_iter().flatten() {
                let mut writer = Writer::new(function, &mut block.stmts, origin);
                access.indices[axis] = writer.prim(Prim::Sub, &[access.indices[axis], start]);
                access.checked &= !(1 << axis);
            }
        }
        block.stmts.push(stmt);
    }
}

/// Appends an operation over some sizes with one result like `model`. `write_body` is given its indices.
fn write_parallel(
    writer: &mut Writer<'_>,
    model: Value,
    sizes: &[Value],
    (sink, label): (Sink, Label),
    write_body: impl FnOnce(&mut Writer<'_>, &[Value]) -> Vec<Value>,
) -> Value {
    let start = writer.constant(0i64);
    let params: Vec<Value> = sizes.iter().map(|_| writer.function.new_value(ScalarType::I64)).collect();
    let mut stmts = Vec::new();
    let results = write_body(&mut Writer::new(writer.function, &mut stmts, writer.origin), &params);
    let ranges = sizes.iter().map(|&end| Range { start, end }).collect();
    let op = Op::Parallel(Box::new(Parallel::new(ranges, Block { params, stmts, results }, sink)));
    let result = writer.function.new_value_like(model);
    writer.stmts.push(Stmt { label, ..Stmt::new(vec![result], op, writer.origin) });
    result
}

fn write_zeros(writer: &mut Writer<'_>, model: Value, shape: &[Value], label: Label) -> Value {
    let zero = Scalar::from_bits(writer.function.type_of(model).scalar, 0);
    write_parallel(writer, model, shape, (Sink::Map, label), |writer, _| vec![writer.constant(zero)])
}

/// Gives `whole` with a strip of it replaced by `part`.
fn write_store(
    writer: &mut Writer<'_>,
    whole: Value,
    part: Value,
    shape: &[Value],
    strip: &FxHashMap<usize, Extent>,
    label: Label,
) -> Value {
    let size = |(axis, &size): (usize, &Value)| strip.get(&axis).map_or(size, |extent| extent.length);
    let sizes: Vec<Value> = shape.iter().enumerate().map(size).collect();
    let sink = Sink::Scatter { bases: vec![whole], places: Places::Region { rank: shape.len() } };
    write_parallel(writer, whole, &sizes, (sink, label), |writer, indices| {
        let mut results = vec![writer.constant(true)];
        for (axis, &index) in indices.iter().enumerate() {
            results.push(strip.get(&axis).map_or(index, |extent| writer.prim(Prim::Add, &[extent.start, index])));
        }
        let load = Op::Load(Access { array: part, indices: indices.to_vec(), checked: 0, name: "strip".into() });
        results.push(writer.op(writer.function.type_of(part).scalar, load));
        results
    })
}
