//! Strides, inner operations, reuse, divergence and the cells of histograms.

use super::Subject;
use crate::analysis::Stride::{Irregular, Known, Symbolic};
use crate::analysis::{Cell, Facts, Structure, Update};
use crate::ir::Prim;
use crate::spec::KernelSpec;

fn ask<T>(body: &str, question: impl Fn(&KernelSpec, &Structure<'_>) -> T) -> T {
    let subject = Subject::new(&format!(
        "entry e(a: f32[n, n], rgb: f32[n, 3], at: i32[n]) -> (r: f32[n, n]) {{
            map y in 0..n, x in 0..n {{ {body} }}
        }}"
    ));
    let facts = Facts::of_spec(subject.spec());
    question(subject.spec(), &Structure::of(subject.spec(), &facts, false))
}

#[test]
fn strides_follow_the_layout() {
    let strides = |load: &str| {
        ask(&format!("{load} + f32(y - x)"), |spec, structure| {
            let access = structure.accesses.iter().rfind(|access| access.load.is_some()).unwrap();
            [0, 1].map(|axis| access.along(spec.stage().axes[axis].index))
        })
    };
    assert_eq!(strides("a[y, x]"), [Symbolic, Known(1)]);
    assert_eq!(strides("a[x, n - 1 - y]"), [Known(-1), Symbolic]);
    assert_eq!(strides("rgb[x, 1]"), [Known(0), Known(3)]);
    assert_eq!(strides("a[0, min(2 * x + y, n - 1)]"), [Known(1), Known(2)]);
    assert_eq!(strides("a[i64(at[y]), x]"), [Irregular, Known(1)]);
}

#[test]
fn reuse_needs_a_shared_load_for_each_axis_whatever_the_arithmetic() {
    let reused = |body: &str| {
        ask(body, |_, structure| Vec::from_iter(structure.reused.iter().map(|load| (load.axis, load.is_along_inner))))
    };
    assert_eq!(reused("reduce(+) k in 0..n { a[y, k] * a[k, x] }"), [(0, true), (1, false)]);
    assert_eq!(reused("reduce(min) k in 0..n { a[y, k] + a[x, k] }"), [(0, true), (1, true)]);
    assert_eq!(reused("reduce(+) k in 0..n { a[y, k] * a[y, x] }"), []);
    assert_eq!(reused("reduce(+) k in 0..x { a[y, k] * a[k, x] }"), []);
}

#[test]
fn inner_operations_know_their_place_and_short_ones_do_not_count() {
    let nest = "reduce(max) j in 0..n { sqrt(reduce(+) k in 0..n { a[y, k] * a[j, x] }) }";
    let places = ask(nest, |_, structure| Vec::from_iter(structure.inner.iter().map(|it| (it.is_top, it.is_leaf))));
    assert_eq!(places, [(false, true), (true, false)]);
    assert!(ask("reduce(+) c in 0..3 { rgb[x, c] * rgb[y, c] }", |_, it| it.inner.is_empty() && !it.has_loop));
}

#[test]
fn loops_diverge_if_their_lengths_depend_on_the_element() {
    let traits = |body: &str| ask(body, |_, structure| (structure.diverges, structure.has_open_loop));
    assert_eq!(traits("reduce(+) k in 0..n { a[y, k] * a[k, x] }"), (false, false));
    assert_eq!(traits("reduce(+) k in 0..x { a[y, k] }"), (true, true));
    assert_eq!(traits("var s = a[x, y]; while s < 9.0 { s = s * s; } s"), (true, true));
}

#[test]
fn a_histogram_s_operator_decides_its_atomics() {
    let update = |operator: &str, of: &str, value: &str, has_wide: bool| {
        let subject = Subject::new(&format!(
            "entry e(key: i32[n], x: {of}[n]) -> (y: {of}[9]) {{ hist(9, {operator}) i in 0..n {{ (i64(key[i]), {value}) }} }}"
        ));
        Cell::all_of(subject.spec(), &Facts::of_spec(subject.spec()), has_wide).map(|cells| cells[0].update)
    };
    assert_eq!(update("max", "i32", "x[i]", false), Some(Update::Native(Prim::Max)));
    assert_eq!(update("+", "f32", "x[i]", false), Some(Update::Swap(Some(Prim::Add))));
    assert_eq!(update("+", "i64", "x[i]", false), Some(Update::Halves(Prim::Add)));
    assert_eq!(update("+", "i64", "1", false), Some(Update::Count));
    assert_eq!(update("max", "i64", "x[i]", true), Some(Update::Swap(Some(Prim::Max))));
    assert_eq!(update("max", "i64", "x[i]", false), None);
}
