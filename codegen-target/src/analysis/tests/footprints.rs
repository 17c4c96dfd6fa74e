use std::ops::Range;

use fastrand::Rng;

use super::brute_force::{Run, points_of, random_index};
use super::{Call, Subject};
use crate::analysis::{AxisRange, Facts, Footprint};

fn ranges(footprint: &Footprint, call: &Call) -> Vec<Range<i64>> {
    footprint.axes.iter().map(|axis| call.integer(&axis.start)..call.integer(&axis.end)).collect()
}

fn footprints_of_box(subject: &Subject, axes: &[Range<i64>]) -> Vec<Footprint> {
    let spec = subject.spec();
    let axes: Vec<_> = axes.iter().map(|axis| AxisRange { start: axis.start.into(), end: axis.end.into() }).collect();
    Footprint::of_box(spec, &Facts::of_spec(spec), spec.stage(), &axes)
}

/// One line for each footprint, with a `~` before a box that is not exact.
fn describe(footprints: &[Footprint], call: &Call) -> Vec<String> {
    let line = |footprint: &Footprint| {
        let verb = if footprint.is_written { "writes" } else { "reads" };
        let mark = if footprint.is_exact { "" } else { "~" };
        format!("{verb} {mark}{:?}, {} bytes", ranges(footprint, call), call.integer(&footprint.bytes))
    };
    footprints.iter().map(line).collect()
}

fn of_whole_kernel(text: &str, inputs: &[(&str, i64)]) -> Vec<String> {
    let subject = Subject::new(text);
    describe(&Footprint::of_kernel(subject.spec()), &subject.call(inputs))
}

#[test]
fn a_tile_of_a_product_reads_its_rows_and_columns() {
    let subject = Subject::new(
        "entry e(a: f32[m, k], b: f32[k, n]) -> (c: f32[m, n]) {
            map i in 0..m, j in 0..n { reduce(+) p in 0..k { a[i, p] * b[p, j] } }
        }",
    );
    assert_eq!(
        describe(&footprints_of_box(&subject, &[8..12, 16..18]), &subject.call(&[("m", 50), ("k", 10), ("n", 30)])),
        ["reads [8..12, 0..10], 160 bytes", "reads [0..10, 16..18], 80 bytes", "writes [8..12, 16..18], 32 bytes"]
    );
}

#[test]
fn a_stencil_has_a_halo_that_stops_at_the_edge() {
    let subject = Subject::new(
        "entry e(a: f32[h, w]) -> (b: f32[h, w]) {
            map y in 0..h, x in 0..w { a[max(y - 1, 0), x] + a[y, x] + a[y, min(x + 1, w - 1)] }
        }",
    );
    let call = subject.call(&[("h", 20), ("w", 10)]);
    assert_eq!(ranges(&footprints_of_box(&subject, &[4..8, 2..5])[0], &call), [3..8, 2..6]);
    assert_eq!(ranges(&footprints_of_box(&subject, &[0..4, 5..10])[0], &call), [0..4, 5..10]);
}

#[test]
fn bytes_count_only_what_is_touched() {
    let row = "entry e(a: f32[n, n], r: i64) -> (y: f32[n]) { map i in 0..n { a[r, i] } }";
    assert_eq!(of_whole_kernel(row, &[("n", 100), ("r", 7)])[0], "reads [7..8, 0..100], 400 bytes");
    let diagonal = "entry e(a: f32[n, n]) -> (y: f32[n]) { map i in 0..n { a[i, i] } }";
    assert_eq!(of_whole_kernel(diagonal, &[("n", 100)])[0], "reads ~[0..100, 0..100], 400 bytes");
    let gather = "entry e(key: u8[n], table: f64[m]) -> (y: f64[n]) { map i in 0..n { table[i64(key[i])] } }";
    assert_eq!(of_whole_kernel(gather, &[("n", 10), ("m", 1000)])[1], "reads ~[0..256], 80 bytes");
}

#[test]
fn a_reduce_writes_no_array_and_a_scatter_few_elements() {
    let sum = "entry e(x: f32[n]) -> (s: f32) { reduce(+) i in 0..n / 2 { x[i] } }";
    assert_eq!(of_whole_kernel(sum, &[("n", 100)]), ["reads [0..50], 200 bytes"]);
    let scatter = "entry e(base: f32[m], at: i32[n]) -> (y: f32[m]) { scatter(base) i in 0..n { (i64(at[i]), 1.0) } }";
    assert_eq!(of_whole_kernel(scatter, &[("n", 3), ("m", 1000)]).last().unwrap(), "writes ~[0..1000], 12 bytes");
}

#[test]
fn every_other_sink_writes_at_most_its_arrays() {
    for (operation, written) in [
        ("scan(+) i in 0..n { x[i] }", "writes [0..10], 40 bytes"),
        ("filter i in 0..n { (x[i] > 0, x[i]) }", "writes ~[0..10], 40 bytes"),
        ("hist(3, +) i in 0..n { (i64(x[i]), 1i32) }", "writes [0..3], 12 bytes"),
        ("sort i in 0..n { (x[i], x[i]) }", "writes [0..10], 40 bytes"),
    ] {
        let text = format!("entry e(x: i32[n]) -> (y: i32[_]) {{ {operation} }}");
        assert_eq!(of_whole_kernel(&text, &[("n", 10)]), ["reads [0..10], 40 bytes", written]);
    }
}

fn random_kernel(random: &mut Rng) -> String {
    let load = |random: &mut Rng, names: &[&str]| {
        let depth = random.u32(..4);
        let index = random_index(random, names, depth);
        if random.bool() { format!("v[{index}]") } else { format!("a[{index}, {}]", random_index(random, names, 1)) }
    };
    let outer = ["y", "y", "x", "x", "w", "k"];
    let inner = ["y", "x", "j", "j", "k"];
    let range = format!("{}..{} + 2", random_index(random, &outer, 1), random_index(random, &outer, 1));
    let body = match random.u8(..6) {
        0 => load(random, &outer),
        1 => format!("{} + {}", load(random, &outer), load(random, &outer)),
        2 => format!("if x < y {{ {} }} else {{ 0 }}", load(random, &outer)),
        3 => format!("reduce(+) j in 0..k {{ {} }}", load(random, &inner)),
        4 => format!("reduce(+) j in {range} {{ {} }}", load(random, &inner)),
        _ => format!("var s = 0i32; for j in {range} {{ s = s * 3 + {}; }} s", load(random, &inner)),
    };
    format!(
        "entry e(a: i32[p, q], v: i32[n], key: u8[7], h: i64, w: i64, k: i64) -> (r: i32[_, _]) {{
            map y in 0..h, x in 0..w {{ let t = {{ {body} }}; t + i32(y - x) }}
        }}"
    )
}

#[test]
fn footprints_hold_all_that_a_box_loads_and_exact_ones_no_more() {
    let mut compared = 0;
    let mut exact = 0;
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let text = random_kernel(&mut random);
        let subject = Subject::new(&text);
        for _ in 0..8 {
            let sizes = [random.i64(1..7), random.i64(1..7)];
            let k = random.i64(-2..5);
            let call = subject.call(&[("h", sizes[0]), ("w", sizes[1]), ("k", k), ("p", 40), ("q", 30), ("n", 60)]);
            let axes = sizes.map(|size| {
                let start = random.i64(0..size);
                start..random.i64(start..size) + 1
            });
            let mut run = Run::new(subject.spec(), &call);
            if points_of(&axes).iter().any(|indices| run.element(indices).is_err()) {
                continue;
            }
            let footprints = footprints_of_box(&subject, &axes);
            for (array, loaded) in &run.loaded {
                let context = format!("{text}\nh, w = {sizes:?}, k = {k}, box {axes:?} loads {loaded:?}");
                let footprint = footprints.iter().find(|it| it.array == *array && !it.is_written).expect(&context);
                let ranges = ranges(footprint, &call);
                let is_inside = |point: &Vec<i64>| ranges.iter().zip(point).all(|(range, it)| range.contains(it));
                assert!(loaded.iter().all(is_inside), "{context}, which {ranges:?} misses");
                let element_bytes = if subject.plan.names.array(*array) == Some("key") { 1 } else { 4 };
                assert!(call.integer(&footprint.bytes) >= element_bytes * loaded.len() as i64, "{context}: more bytes");
                if footprint.is_exact && !run.met_empty_range {
                    assert_eq!(points_of(&ranges).len(), loaded.len(), "{context}, less than {ranges:?}");
                    exact += 1;
                }
                compared += 1;
            }
        }
    }
    assert!(compared > 1000 && exact > 250, "{compared} footprints were compared, and {exact} were exact");
}
