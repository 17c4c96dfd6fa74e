//! Uneven work on a CPU: the nodes around particles, ranges of neighbours, the rows of sparse matrices, and searches.

use cltailor::codegen::{HostArray, HostValue, Options, Program, ScalarType, specialize};
use cltailor::runtime::args;
use fastrand::Rng;

use crate::harness::{DEVICE, Subject, assert_ran, both_kinds, data, edited, scalars};
use crate::support::Variants;

/// For the device's own target, one of the other kind, and a CPU with shorter vectors and no masked loads.
fn subject(text: &str) -> Subject {
    Subject::new(text).and(&edited("pocl-avx2", &[]), Variants::All)
}

fn integers(scalar: ScalarType, items: impl IntoIterator<Item = i64>) -> HostValue {
    let items = Vec::from_iter(items);
    match scalar {
        ScalarType::I32 => HostArray::from_slice(&Vec::from_iter(items.iter().map(|&item| item as i32))).into(),
        _ => HostArray::from_slice(&items).into(),
    }
}

fn floats(shape: &[usize]) -> HostValue {
    data(ScalarType::F32, shape, &mut Rng::with_seed(shape[0] as u64))
}

/// The kernels that a CPU may run for a program.
fn cpu_code(text: &str) -> String {
    let cpu = both_kinds().into_iter().find(|target| target.is_cpu()).unwrap();
    let plan = specialize(&Program::parse(text).unwrap(), None, &cpu, &Options::default()).unwrap();
    plan.source()
}

#[test]
fn particles_add_to_the_nodes_around_them() {
    let text = "entry deposit(at: i32[n, 2], value: f32[n, 3], side: i64) -> (grid: f32[_, 3]) {
        hist(side * side, +) p in 0..n, i in 0..3, j in 0..3 {
            let weight = [1.0, 2.0, value[p, 0]][i] * f32(j + 1);
            let node = (i64(at[p, 0]) * 5 + i) * side + i64(at[p, 1]) * 3 + j;
            (node, [weight * value[p, 0], weight * value[p, 1], weight * value[p, 2]])
        }
    }";
    assert!(cpu_code(text).contains(" < 9; "), "no loop runs along a particle's nodes");
    let subject = subject(text);
    let mut ran = Vec::new();
    for (n, side) in [(0, 4), (1, 60), (47, 2), (3001, 3), (3001, 20), (3001, 60), (20_011, 55)] {
        ran.extend(subject.check_sizes(&[("n", n), ("side", side)]));
    }
    assert_ran(&ran, &["replicated", "private"]);
}

#[test]
fn a_flat_range_may_end_inside_a_short_row() {
    let subject = subject(
        "entry flat(x: i32[m], n: i64) -> (least: i64[5000], count: i64[5000]) {
            hist(5000, min) e in 0..n {
                let (row, corner) = (e / 8, e % 8);
                let node = i64(x[row]) * 301 + row % 7 + (corner >> 1) * 50 + e % 2;
                (node, (e * 3 - corner, row - e))
            }
        }",
    );
    for n in [5usize, 8, 131, 40_003] {
        subject.check_sizes(&[("n", n), ("m", n.div_ceil(8))]);
    }
    assert!(subject.check_fault(&[integers(ScalarType::I32, [1; 64]), 513i64.into()]).contains("64"));
}

#[test]
fn windows_are_summed_as_accurately_as_reductions() {
    let text = "entry tenths(n: i64, bins: i64, used: i64) -> (sums: f32[bins, 2]) {
        hist(bins, +) p in 0..n, i in 0..4, j in 0..4 {
            (((p * 7) ^ (p >> 4) ^ (i * 4 + j) * 64) & (used - 1), [0.1, f32(p >> 30) + 0.1])
        }
    }";
    let cpu = both_kinds().into_iter().find(|target| target.is_cpu()).unwrap();
    let entry = DEVICE.load_as(&cpu, &Program::parse(text).unwrap(), None, &Options::default()).unwrap();
    let n = 1i64 << 18;
    for (bins, used) in [(70_000i64, 1i64), (70_000, 16), (100, 1), (100, 16)] {
        let results = entry.call(args![n, bins, used]).unwrap().to_host().unwrap();
        for sum in &scalars(&results[0])[..2 * used as usize] {
            let error = sum.to_float() / (0.1 * (16 * n / used) as f64) - 1.0;
            assert!(error.abs() < 1e-5, "off by {error} in {used} of {bins} bins");
        }
    }
}

#[test]
fn neighbours_are_taken_in_vectors() {
    let subject = subject(
        "entry forces(p: f32[n, 3], order: i64[n], cell: i64[n], starts: i64[c]) -> (force: f32[n, 2]) {
            map i in 0..n {
                let own = cell[order[i]];
                reduce(+) near in max(own - 1, 0)..min(own + 2, c - 1) {
                    reduce(+) j in starts[near]..starts[near + 1] {
                        let (dx, dy) = (p[i, 0] - p[j, 0], p[i, 2] - p[j, 2]);
                        if j != i && dx != 0.0 { [dy * dx / dx, p[j, 1]] } else { [0.0, 0.0] }
                    }
                }
            }
        }",
    );
    let cells = |n: i64, starts: &[i64]| {
        let wide = |items: Vec<i64>| integers(ScalarType::I64, items);
        let cell = (0..n).map(|i| i % (starts.len() as i64 - 1));
        [floats(&[n as usize, 3]), wide((0..n).rev().collect()), wide(cell.collect()), wide(starts.to_vec())]
    };
    assert_ran(&subject.check(&cells(300, &[0, 0, 1, 17, 49, 40, 290, 300])), &["neighbours"]);
    subject.check(&cells(3, &[0, 2, 3]));
    // Ranges that are empty may lie anywhere.
    subject.check(&cells(40, &[i64::MAX, 1 << 32, 5, 40, -(1 << 32) + 45, i64::MIN]));
    assert!(subject.check_fault(&cells(1, &[0, 2])).contains("index 1"));
}

#[test]
fn a_range_past_32_bits_is_taken_in_vectors() {
    let subject = subject(
        "entry far(from: i64[n], len: i64[n], x: f32[m]) -> (y: i64[n]) {
            map i in 0..n { reduce(+) k in from[i]..from[i] + len[i] { k % 1000 + i64(x[k - from[i]]) } }
        }",
    );
    let from = [0, -5, (1 << 31) - 20, 1 << 40, i64::MAX - 50, i64::MIN];
    let ran = subject.check(&[integers(ScalarType::I64, from), integers(ScalarType::I64, [50; 6]), floats(&[50])]);
    assert_ran(&ran, &["short ranges"]);
}

#[test]
fn chained_ranges_compute_only_their_own_operands() {
    for scalar in [ScalarType::I32, ScalarType::I64] {
        let subject = subject(&format!(
            "entry spmv(starts: {scalar}[s], column: i32[m], x: f32[n]) -> (y: f32[_], last: i64[_]) {{
                map r in 0..s - 1 {{ reduce(+) k in i64(starts[r])..i64(starts[r + 1]) {{ (x[i64(column[k])], k) }} }}
            }}"
        ));
        // The columns outside `used` are out of bounds.
        let matrix = |starts: &[i64], used: std::ops::Range<i64>| {
            let columns = (0..used.end + 40).map(|k| if used.contains(&k) { k * 7 % 50 } else { 50 });
            [integers(scalar, starts.iter().copied()), integers(ScalarType::I32, columns), floats(&[50])]
        };
        let mut skewed = vec![3];
        for row in 0..2000 {
            skewed.push(skewed[row] + if row % 701 == 5 { 9000 } else { (row * row % 37) as i64 });
        }
        assert_ran(&subject.check(&matrix(&skewed, 3..skewed[2000])), &["chained ranges"]);
        assert_ran(&subject.check(&matrix(&[600, 20, 700, 700, 10, 45, 30], 10..700)), &["chained ranges"]);
        subject.check(&matrix(&[5, 5, 5], 0..0));
        assert!(subject.check_fault(&matrix(&[0, 20, 61], 0..60)).contains("50"));
    }
}

#[test]
fn ranges_are_chained_by_their_ends_too() {
    let subject = subject(
        "entry peaks(ends: i32[n], x: f32[m]) -> (y: f32[n]) {
            map r in 0..n { reduce(max) k in if r == 0 { 0 } else { i64(ends[r - 1]) }..i64(ends[r]) { x[k] } }
        }",
    );
    let ends = (0..300).map(|row| row * row / 40);
    assert_ran(&subject.check(&[integers(ScalarType::I32, ends), floats(&[2236])]), &["chained ranges"]);
}

#[test]
fn searches_run_in_lockstep_until_their_lanes_part() {
    let subject = subject(
        "entry search(table: i32[m], keys: i32[n], end: i64) -> (at: i64[n]) {
            map i in 0..n {
                var (low, high) = (0, end);
                if keys[i] % 11 != 3 {
                    while low < high {
                        let middle = (low + high) / 2;
                        if table[middle] * 2 <= keys[i] { low = middle + 1; } else { high = middle; }
                    }
                }
                low
            }
        }",
    );
    let mut rng = Rng::with_seed(1);
    let sorted = integers(ScalarType::I32, (0..1000).map(|at| at * at / 500));
    let shuffled = integers(ScalarType::I32, (0..1000).map(|_| rng.i64(0..2000)));
    for table in [sorted.clone(), shuffled] {
        for step in [0, 1, 977] {
            let keys = integers(ScalarType::I32, (0..2001).map(|i| 40 + i * step % 4100));
            assert_ran(&subject.check(&[table.clone(), keys, 1000i64.into()]), &["unrolled vectors"]);
        }
    }
    let one_is_large = integers(ScalarType::I32, (0..100).map(|i| if i == 70 { 9999 } else { 0 }));
    assert!(subject.check_fault(&[sorted, one_is_large, 1001i64.into()]).contains("1000"));
}

#[test]
fn nested_ranges_keep_one_accurate_total() {
    let text = "entry tenths(x: f32[m], starts: i32[n], cells: i64) -> (sums: f32[n]) {
        map i in 0..n {
            reduce(+) cell in 0..cells, side in -1..2 {
                let start = i64(starts[i]) + cell % 7;
                if side != 0 { reduce(+) j in start..start + 20 + side { x[j] } } else { 0.0 }
            }
        }
    }";
    let subject = subject(text).within(1e-5);
    let tenths = HostValue::from(HostArray::from_slice(&[0.1f32; 100]));
    for cells in [0i64, 3, 10_000] {
        let ran = subject.check(&[tenths.clone(), integers(ScalarType::I32, [0, 73]), cells.into()]);
        assert_ran(&ran, &["neighbours"]);
    }
    assert!(subject.check_fault(&[tenths, integers(ScalarType::I32, [0, 80]), 1i64.into()]).contains("100"));
}
