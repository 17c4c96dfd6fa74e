//! Programs that read through views, against the same with indices written by hand, at two sizes a factor of 10 apart.
//!
//! Each pair should take the same time and the same launches, on the device that `CLTAILOR_DEVICE` chooses. The time
//! of `corner` should not grow at all, on the device or in the evaluator.

use std::time::Duration;

use cltailor::clinfo::Requirements;
use cltailor::codegen::HostArray;
use cltailor::runtime::OpenOptions;
use cltailor::{Options, Program, args};
use criterion::{BenchmarkId, Criterion};

const COLUMNS: usize = 1000;
const ROWS: [usize; 2] = [400, 4000];

struct Case {
    name: &'static str,
    with_views: &'static str,
    by_hand: &'static str,
}

const CASES: [Case; 6] = [
    Case {
        name: "stencil",
        with_views: "let (up, down, left) = (a[..h - 2, 1..], a[2.., 1..], a[1..h - 1, ..w - 1]);
            map y in 0..h - 2, x in 0..w - 1 { up[y, x] + down[y, x] + left[y, x] }",
        by_hand: "map y in 0..h - 2, x in 0..w - 1 { a[y, x + 1] + a[y + 2, x + 1] + a[y + 1, x] }",
    },
    Case {
        name: "columns",
        with_views: "let t = transpose(a); map x in 0..w { [sum(t[x])] }",
        by_hand: "map x in 0..w { [reduce(+) y in 0..h { a[y, x] }] }",
    },
    Case {
        name: "reshape",
        with_views: "let t = reshape(a, w, h); map y in 0..w, x in 0..h { 2.0 * t[y, x] }",
        by_hand: "map y in 0..w, x in 0..h { 2.0 * a[(y * h + x) / w, (y * h + x) % w] }",
    },
    Case {
        name: "roll",
        with_views: "let t = concat(0, a[h / 2..], a[..h / 2]); map y in 0..len(t), x in 0..w { 2.0 * t[y, x] }",
        by_hand: "let k = h - h / 2; map y in 0..h, x in 0..w { 2.0 * if y < k { a[y + h / 2, x] } else { a[y - k, x] } }",
    },
    Case {
        name: "ragged",
        with_views: "map y in 0..h { [sum(a[y, y % 7..w - y % 5])] }",
        by_hand: "map y in 0..h { [reduce(+) x in y % 7..w - y % 5 { a[y, x] }] }",
    },
    Case {
        name: "corner",
        with_views: "let t = reverse(transpose(a)); map y in 0..8, x in 0..8 { t[y, x] }",
        by_hand: "map y in 0..8, x in 0..8 { a[h - 1 - x, w - 1 - y] }",
    },
];

fn program(body: &str) -> Program {
    let sum = "fn sum(v: f32[n]) -> f32 { reduce(+) i in 0..n { v[i] } }";
    Program::parse(&format!("{sum} entry e(a: f32[h, w]) -> (r: f32[_, _]) {{ {body} }}")).unwrap()
}

fn main() {
    let criterion = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200));
    let mut criterion = criterion.measurement_time(Duration::from_millis(500)).configure_from_args();
    let options = OpenOptions { cache: None, tuning: None, ..OpenOptions::default() };
    let device = options.open(None, &Requirements::default()).unwrap();
    for Case { name, with_views, by_hand } in CASES {
        let mut group = criterion.benchmark_group(name);
        for (spelling, body) in [("views", with_views), ("by_hand", by_hand)] {
            let program = program(body);
            let entry = device.load(&program, None, &Options::default()).unwrap();
            for rows in ROWS {
                let ones = vec![1f32; rows * COLUMNS];
                let on_device = device.array(&ones).unwrap().reshape(&[rows, COLUMNS]).unwrap();
                let launches = entry.call(args![&on_device]).unwrap().variants().count();
                println!("{name}/{spelling}/{rows} launches: {launches}");
                group.bench_function(BenchmarkId::new(spelling, rows), |bencher| {
                    bencher.iter(|| entry.call(args![&on_device]).unwrap())
                });
                if name == "corner" {
                    let on_host = [HostArray::with_shape(&[rows, COLUMNS], &ones).unwrap().into()];
                    group.bench_function(BenchmarkId::new(format!("{spelling}_evaluator"), rows), |bencher| {
                        bencher.iter(|| program.evaluate(None, &on_host).unwrap())
                    });
                }
            }
        }
    }
    criterion.final_summary();
}
