//! `scan` and `filter`, over a whole range and along rows.

use cltailor::clinfo::Target;
use cltailor::codegen::{HostArray, HostValue, Options, Program, Table};
use cltailor::runtime::Error;

use crate::harness::{DEVICE, Subject, arguments, assert_ran, both_kinds, call, edited, scalars, small_gpu};

const SUM: &str = "entry sums(x: i32[n]) -> (sums: i32[n]) { scan(+) i in 0..n { x[i] } }";
const SELECT: &str = "entry select(x: f32[n]) -> (kept: f32[_]) { filter i in 0..n { (x[i] > 0.5, x[i]) } }";

/// Its matrices have determinant 1, so their products never collapse to zero.
const TIMES: &str = "fn times(a: (u32, u32, u32, u32), b: (u32, u32, u32, u32)) -> (u32, u32, u32, u32) {
    (a.0 * b.0 + a.1 * b.2, a.0 * b.1 + a.1 * b.3, a.2 * b.0 + a.3 * b.2, a.2 * b.1 + a.3 * b.3)
}";

fn matrices() -> String {
    format!(
        "{TIMES} entry products(x: u32[n]) -> (a: u32[n], b: u32[n], c: u32[n], d: u32[n]) {{
            scan(times, (1, 0, 0, 1)) i in 0..n {{ (x[i] + 1, 1, x[i], 1) }}
        }}"
    )
}

fn check_lengths(subject: &Subject, lengths: &[usize]) -> Vec<String> {
    lengths.iter().flat_map(|&length| subject.check_sizes(&[("n", length)])).collect()
}

fn pinned(launch: &str, table: &str) -> Options {
    let mut options = Options::default();
    options.schedules.insert(launch.into(), toml::from_str::<Table>(table).unwrap());
    options
}

#[test]
fn sums_and_selections() {
    for text in [SUM, SELECT] {
        let ran = check_lengths(&Subject::new(text), &[0, 1, 31, 1000, 4099, 70_001, 600_003]);
        assert_ran(&ran, &["one thread", "one group", "one pass"]);
    }
}

#[test]
fn operands_are_never_swapped() {
    let ran = check_lengths(&Subject::new(&matrices()), &[0, 1, 255, 256, 257, 65_537, 160_000]);
    assert_ran(&ran, &["one thread", "one group", "one pass"]);
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn every_width_of_element() {
    let scan = "fn last(a: (u8, i16, bool, i64), b: (u8, i16, bool, i64)) -> (u8, i16, bool, i64) {
        (a.0 + b.0, max(a.1, b.1), a.2 != b.2, if b.3 == 0 { a.3 } else { b.3 })
    }
    entry mixed(x: i8[n]) -> (a: u8[n], b: i16[n], c: bool[n], d: i64[n]) {
        scan(last, (0, -32768, false, 0)) i in 0..n { (u8(x[i]), i16(x[i]), x[i] > 0, i64(x[i] / 8) << 40) }
    }";
    let filter = "entry mixed(x: i8[n]) -> (a: i8[_], b: u16[_], c: bool[_], d: i64[_]) {
        filter i in 0..n { (x[i] & 3 != 1, (x[i], u16(i), x[i] > 0, i)) }
    }";
    for text in [scan, filter] {
        check_lengths(&Subject::new(text), &[77, 150_001]);
    }
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn bodies_with_edges_loops_and_several_ranges() {
    let unique = "entry unique(x: u8[n]) -> (firsts: u8[_]) {
        filter i in 0..n { (i == 0 || x[i] != x[i - 1], x[i]) }
    }";
    let private = "entry tallies(x: u8[n]) -> (sums: i32[n]) {
        scan(+) i in 0..n {
            var seen = map j in 0..300 { 0i32 };
            seen[i64(x[i])] = 7;
            seen[i % 9] + i32(x[min(i + 1, n - 1)])
        }
    }";
    check_lengths(&Subject::new(unique), &[1, 100, 200_003]);
    check_lengths(&Subject::new(private), &[3, 5000]);
    let places = Subject::new(
        "entry places(m: f32[h, w]) -> (ys: i64[_], xs: i64[_]) { filter y in 0..h, x in 0..w { (m[y, x] > 6.0, (y, x)) } }",
    );
    for [h, w] in [[0, 3], [3, 0], [7, 5], [301, 1003], [90_000, 3]] {
        places.check_sizes(&[("h", h), ("w", w)]);
    }
}

#[test]
fn filters_that_keep_all_or_nothing() {
    let subject = Subject::new(SELECT);
    for (value, length) in [(0.0f32, 524_288), (1.0, 524_288), (1.0, 64), (1.0, 33)] {
        subject.check(&[HostArray::from_scalars(
            cltailor::codegen::ScalarType::F32,
            &[length],
            vec![value.into(); length],
        )
        .unwrap()
        .into()]);
    }
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn odd_groups_and_lanes() {
    let odd =
        |(group, lanes)| edited("nvidia-h100", &[("device.max_work_group_size", group), ("derived.cu_width", lanes)]);
    let targets: Vec<Target> = [(1, 1), (12, 8), (192, 64)].into_iter().map(odd).collect();
    for text in [&matrices(), SELECT] {
        check_lengths(&Subject::on(text, &targets, &Options::default()), &[11, 9001]);
    }
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn an_element_of_256_bytes() {
    let list = |item: &dyn Fn(usize) -> String| (0..64).map(item).collect::<Vec<_>>().join(", ");
    let (results, values) = (list(&|at| format!("r{at}: u32[n]")), list(&|at| format!("x[i] * {at}")));
    let text = format!("entry wide(x: u32[n]) -> ({results}) {{ scan(+) i in 0..n {{ ({values}) }} }}");
    let cramped = edited("nvidia-h100", &[("device.local_mem_bytes", 1024)]);
    check_lengths(&Subject::on(&text, &[cramped], &Options::default()), &[700]);
}

/// Blocks this small make threads overtake each other, and compute each other's totals.
#[test]
fn threads_that_do_not_wait() {
    let (table, cpu) = ("split = true\nchained = true\naxes = [{ vector = 8, serial = 2 }]", edited("pocl-avx2", &[]));
    for (launch, text) in [("scan1", &*matrices()), ("filter1", SELECT)] {
        let ran =
            check_lengths(&Subject::on(text, std::slice::from_ref(&cpu), &pinned(launch, table)), &[0, 17, 50_001]);
        assert_eq!(ran, ["pinned"; 3]);
    }
}

#[test]
fn float_prefixes_are_accurate_and_repeatable() {
    let flat = "entry tenths(n: i64) -> (sums: f32[n]) { scan(+) i in 0..n { 0.1 } }";
    let rows = "entry tenths(n: i64) -> (sums: f32[2, n]) { map r in 0..2 { scan(+) i in 0..n { 0.1 * f32(1 + r) } } }";
    for entry in [flat, rows].into_iter().flat_map(|text| Subject::new(text).entries) {
        let length = 1usize << 22;
        let run = || call(&entry, &[HostValue::from(length as i64)]).unwrap().to_host().unwrap().remove(0);
        let first = run();
        for (at, sum) in scalars(&first).into_iter().take(length).enumerate() {
            assert!((sum.to_float() / (0.1 * (at + 1) as f64) - 1.0).abs() < 1e-4, "prefix {at} is {sum}");
        }
        assert!(first == run());
    }
}

#[test]
fn a_failing_element_is_reported() {
    for body in ["scan(+) i in 0..n { x[2 * i] }", "filter i in 0..n { (x[2 * i] > 0, x[i]) }"] {
        let program = Program::parse(&format!("entry past(x: i32[n]) -> (out: i32[_]) {{ {body} }}")).unwrap();
        for target in both_kinds() {
            let entry = DEVICE.load_as(&target, &program, None, &Options::default()).unwrap();
            let outcome = call(&entry, &arguments(&program, &[("n", 400_000)])).and_then(|results| results.to_host());
            assert!(matches!(outcome, Err(Error::Fault(_))), "{body} on {}", target.name());
        }
    }
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn along_rows() {
    let sums = "entry sums(m: f32[h, w]) -> (sums: f32[h, w]) { map y in 0..h { scan(+) x in 0..w { m[y, x] } } }";
    let products = format!(
        "{TIMES} entry products(m: u32[h, w]) -> (a: u32[h, w], b: u32[h, w], c: u32[h, w], d: u32[h, w]) {{
            map y in 0..h {{
                let most = reduce(max) x in 0..w {{ m[y, x] }};
                scan(times, (1, 0, 0, 1)) x in 0..w {{ (m[y, x] + most + 1, 1, m[y, x] + most, 1) }}
            }}
        }}"
    );
    let check = |subject: &Subject, shapes: &[[usize; 2]]| -> Vec<String> {
        shapes.iter().flat_map(|&[h, w]| subject.check_sizes(&[("h", h), ("w", w)])).collect()
    };
    let ran = check(&Subject::new(sums), &[[0, 5], [5, 0], [37, 3], [101, 24], [50, 129], [19, 1000], [2, 70_001]]);
    assert_ran(&ran, &["split", "long ranges", "short ranges", "lanes each", "rows up to"]);
    check(&Subject::new(&products), &[[9, 301], [1, 66_000]]);
    let columns = "entry sums(m: i32[h, w]) -> (sums: i32[w, h]) { map x in 0..w { scan(+) y in 0..h { m[y, x] } } }";
    check(&Subject::new(columns), &[[40, 9], [301, 131], [20_000, 3]]);
    let table = "group = 64\naxes_first = true\naxes = [{ lanes = 2, unroll = 2 }]\ninner = { lanes = 32, vector = 2 }";
    assert_eq!(check(&Subject::on(columns, &[small_gpu()], &pinned("map1", table)), &[[301, 7]]), ["pinned"]);
}

#[test]
fn ranges_in_the_body_belong_to_each_element() {
    let ragged = "reduce(+) j in i64(x[i] & 3)..i64(x[i]) { i32(j) + x[i] }";
    let scanned = "let own = scan(+) j in 0..m { x[i] + i32(j) }; own[i % m]";
    let filter = |body| format!("filter i in 0..n {{ let v = {{ {body} }}; (v % 3 != 1, v) }}");
    let scan = format!("scan(+) i in 0..n {{ {ragged} }}");
    for operation in [filter(ragged), filter(scanned), scan] {
        let subject = Subject::new(&format!("entry nested(x: i32[n], m: i64) -> (out: i32[_]) {{ {operation} }}"));
        let ran: Vec<_> = [100, 20_000].iter().flat_map(|&n| subject.check_sizes(&[("n", n), ("m", 9)])).collect();
        assert_ran(&ran, &["one thread", "one group", "one pass"]);
    }
}

#[test]
fn a_filter_may_keep_a_constant() {
    let text = "entry f(x: f32[n]) -> (a: f32[_], b: u8[_]) { filter i in 0..n { (x[i] > 0.0, (7.25, 30u8)) } }";
    Subject::new(text).check_sizes(&[("n", 2736)]);
}
