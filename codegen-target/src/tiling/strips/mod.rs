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
//!
//! `sizes` says how large a strip is, `cutting` restricts a stage to one, and `folds` cuts the rows too.

mod cutting;
mod folds;
mod sizes;

use rustc_hash::FxHashMap;

use self::cutting::{Extent, Starts};
use self::folds::Fold;
pub(super) use self::sizes::StripSizes;
use super::writing::{copy, write_expr, write_parallel};
use crate::ir::{
    Access, Block, Function, Label, Op, Places, Prim, Range, Renaming, Scalar, ScalarType, Sink, Stmt, Value,
};
use crate::opt::Writer;
use crate::spec::{Pipeline, Window};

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

/// A block that runs a chain's maps a strip at a time, and gives the arrays of the last.
pub(super) fn write_strips(function: &mut Function, members: &[Stmt], strip_sizes: &StripSizes<'_>) -> Block {
    let pipeline = strip_sizes.pipeline;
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

    let most = strip_sizes.lengths();
    let lengths = Vec::from_iter(most.axes.iter().map(|(axis, length)| (*axis, write_expr(&mut writer, length))));
    let columns = most.columns.map(|columns| write_expr(&mut writer, &columns));
    let counts = Vec::from_iter(lengths.iter().map(|&(axis, length)| cutting::count(&mut writer, sizes[axis], length)));
    let range = Range { start: writer.constant(0i64), end: writer.fold(Prim::Mul, 1i64, &counts) };

    let mut body = Block { params: vec![function.new_value(ScalarType::I64)], ..Block::default() };
    let mut writer = Writer::new(function, &mut body.stmts, origin);
    let mut outer = body.params[0];
    let mut strip = FxHashMap::default();
    for (&(axis, most), &count) in lengths.iter().zip(&counts).rev() {
        let count = writer.fold(Prim::Max, 1i64, &[count]);
        let number = writer.prim(Prim::Rem, &[outer, count]);
        outer = writer.prim(Prim::Div, &[outer, count]);
        strip.insert(axis, Extent::numbered(&mut writer, number, sizes[axis], most));
    }
    let mut stages = stages_of_strip(function, members, pipeline, &strip);
    if let Some(columns) = columns {
        let fold = Fold::find(&stages, pipeline).expect("a strip folds as its chain does");
        stages = fold.write(function, stages, columns);
    }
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
    let mut starts = Starts::default();
    for (stage, window) in stages.iter_mut().zip(&pipeline.stages) {
        stage.label = stage.label.derived("strip");
        starts.shift_loads(function, stage);
        for (axis, own) in window.axes.iter().enumerate() {
            if let Some(&extent) = own.reach.as_ref().and_then(|reach| strip.get(&reach.axis)) {
                extent.restrict(function, stage, axis);
                starts.add(&stage.results, axis, extent);
            }
        }
    }
    stages
}

fn write_zeros(writer: &mut Writer<'_>, model: Value, shape: &[Value], label: Label) -> Value {
    let zero = Scalar::from_bits(writer.function.type_of(model).scalar, 0);
    write_parallel(writer, &[model], shape, (Sink::Map, label), |writer, _| vec![writer.constant(zero)])[0]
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
    write_parallel(writer, &[whole], &sizes, (sink, label), |writer, indices| {
        let mut results = vec![writer.constant(true)];
        for (axis, &index) in indices.iter().enumerate() {
            results.push(strip.get(&axis).map_or(index, |extent| writer.prim(Prim::Add, &[extent.start, index])));
        }
        let load = Op::Load(Access { array: part, indices: indices.to_vec(), checked: 0, name: "strip".into() });
        results.push(writer.op(writer.function.type_of(part).scalar, load));
        results
    })[0]
}
