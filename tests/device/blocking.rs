//! Loops that run a block of iterations at a time, on CPUs whose caches are so small that modest sizes are worth it.

use cltailor::clinfo::Target;
use cltailor::codegen::{Options, Program, specialize};

use crate::harness::{DEVICE, Subject, arguments, call, edited, small_gpu};
use crate::support::with_edits;

fn small_cpus() -> Vec<Target> {
    let own = DEVICE.target().unwrap();
    let cpu = if own.is_cpu() { own.clone() } else { edited("pocl-avx2", &[]) };
    vec![with_edits(&cpu, [("device.cache_bytes", Some((16i64 << 10).into()))])]
}

/// Checks sizes that are worth blocks, and gives the launches that ran at the first.
fn launches(text: &str, all_sizes: &[&[(&str, usize)]]) -> Vec<String> {
    let subject = Subject::on(text, &small_cpus(), &Options::default());
    for sizes in all_sizes {
        subject.check_sizes(sizes);
    }
    let results = call(&subject.entries[0], &arguments(&subject.program, all_sizes[0])).unwrap();
    results.variants().map(|(launch, _)| launch.to_owned()).collect()
}

fn check_blocked(text: &str, how: &str, all_sizes: &[&[(&str, usize)]]) {
    let ran = launches(text, all_sizes);
    assert!(ran.iter().any(|launch| launch.contains(how)), "{ran:?}");
}

fn check_not_blocked(text: &str) {
    let ran = launches(text, &[&[("n", 100)]]);
    assert!(ran.iter().all(|launch| !launch.contains("block")), "{ran:?}");
}

const ELIMINATION: &str = "entry f(a: i32[h, w]) -> (f: i32[h, w]) {
    var f = a;
    for k in 0..min(h, w) {
        f = map i in 0..h, j in 0..w { if i > k && j == k { f[i, j] ^ f[k, k] } else { f[i, j] } };
        f = map i in 0..h, j in 0..w { if i > k && j > k { 3 * f[i, j] - f[i, k] * f[k, j] + i32(k - j) } else { f[i, j] } };
    }
    f
}";

const FACTORIZATION: &str = "entry f(a: i32[n, n]) -> (low: i32[n, n]) {
    var low = a;
    for k in 0..n {
        let column = map i in k..n { a[i, k] - reduce(+) p in 0..k { low[i, p] * low[k, p] } };
        low[k.., k] = map i in 0..n - k { column[i] ^ column[0] / 2 };
    }
    low
}";

#[test]
fn a_substitution_in_either_direction_keeps_the_order_of_its_operands() {
    for (rows, columns) in [("0..n", "0..i"), ("n - 1..-1 by -1", "i + 1..n")] {
        let text = format!(
            "fn compose(a: (u32, u32), b: (u32, u32)) -> (u32, u32) {{ (a.0 * b.0, a.1 * b.0 + b.1) }}
            entry f(m: u32[n, n]) -> (x: u32[n]) {{
                var x = map i in 0..n {{ 7u32 }};
                for i in {rows} {{
                    let (scale, shift) = reduce(compose, (1, 0)) j in {columns} {{ (x[j] | 1, m[i, j]) }};
                    x[i] = scale + shift + m[i, i];
                }}
                x
            }}"
        );
        check_blocked(&text, "ahead", &[&[("n", 131)], &[("n", 96)], &[("n", 5)]]);
    }
}

#[test]
fn the_settled_part_of_a_factorization_is_a_product() {
    check_blocked(FACTORIZATION, "ahead", &[&[("n", 101)], &[("n", 96)]]);
}

#[test]
fn nothing_is_loaded_ahead_for_iterations_that_have_no_elements() {
    let text = "entry f(a: i32[n, n]) -> (low: i32[n, n]) {
        var low = a;
        for k in 0..n {
            low = map i in 0..n, j in 0..n {
                if i >= k + 20 && j == k { reduce(+) p in 0..k { low[i, p] * low[k + 20, p] } + 1 } else { low[i, j] }
            };
        }
        low
    }";
    check_blocked(text, "ahead", &[&[("n", 123)]]);
}

#[test]
fn deferred_updates_keep_their_order_in_any_shape() {
    let sizes: [&[_]; 3] = [&[("h", 101), ("w", 101)], &[("h", 40), ("w", 203)], &[("h", 230), ("w", 33)]];
    check_blocked(ELIMINATION, "deferred", &sizes);
}

#[test]
fn an_axis_with_no_pivot_is_deferred_whole() {
    let text = "entry f(m: i64[n, n], b: i64[n, w]) -> (x: i64[n, w]) {
        var x = b;
        for k in 0..n {
            x[k] *= 3;
            x[k + 1..] -= map i in k + 1..n, c in 0..w { m[i, k] * x[k, c] };
        }
        x
    }";
    check_blocked(text, "deferred", &[&[("n", 70), ("w", 45)]]);
}

#[test]
fn a_pin_blocks_a_loop_at_any_size_and_on_a_gpu() {
    let by_rows = "entry f(a: i32[n, n]) -> (up: i32[n, n]) {
        var up = a;
        for k in 0..n { up[k, k..] = map j in k..n { a[k, j] - reduce(+) p in 0..k { up[k, p] * up[p, j] } }; }
        up
    }";
    for (text, launch, variant, sizes) in [
        (ELIMINATION, "map2-deferred-block", "portable", &[("h", 23), ("w", 41)][..]),
        (FACTORIZATION, "map1-ahead-block", "portable", &[("n", 27)]),
        (by_rows, "map1-ahead-block", "tiles of 32", &[("n", 43)]),
    ] {
        let program = Program::parse(text).unwrap();
        let plan = specialize(&program, None, &small_gpu(), &Options::default()).unwrap();
        let table = plan.launch(launch).unwrap().variant(variant).unwrap().table.clone();
        let options = Options { schedules: [(launch.into(), table)].into(), ..Options::default() };
        let subject = Subject::on(text, &[small_gpu()], &options);
        subject.check_sizes(sizes);
        let results = call(&subject.entries[0], &arguments(&program, sizes)).unwrap();
        assert!(results.variants().any(|(ran, _)| ran == launch));
    }
}

#[test]
fn a_loop_that_comes_back_to_what_it_reads_is_not_blocked() {
    let steps = [
        "f[k.., k] = map i in k..n { reduce(+) p in 0..k + 1 { f[i, p] * f[k, p] } };",
        "f[k.., k] = map i in k..n { reduce(+) p in 0..k { f[i, p] * f[k, p] } }; f[k, k / 2] = 1;",
        "f[k + 1.., k + 1..] -= map i in k + 1..n, j in k + 1..n { f[i, k] * f[k, j] }; f[k, 0] = f[n - 1, n - 1];",
        "f[k] += f[n - 1]; f[k + 1.., k + 1..] -= map i in k + 1..n, j in k + 1..n { f[i, k] * f[k, j] };",
        "f[.., k] += 1; f[k + 1.., k + 1..] -= map i in k + 1..n, j in k + 1..n { f[i, k] * f[k, j] };",
    ];
    for step in steps {
        check_not_blocked(&format!(
            "entry f(a: i32[n, n]) -> (f: i32[n, n]) {{ var f = a; for k in 0..n {{ {step} }} f }}"
        ));
    }
}

#[test]
fn a_helper_that_stays_a_function_sees_every_update() {
    let mixing = "s = s * 3 + m[n - 1, n - 1]; ".repeat(120);
    check_not_blocked(&format!(
        "fn corner(m: i32[n, n], first: i32) -> i32 {{ var s = first; {mixing} s }}
        entry f(a: i32[n, n]) -> (f: i32[n, n]) {{
            var f = a;
            for k in 0..n {{
                f[k + 1.., k] = map i in k + 1..n {{ corner(f, f[i, k]) ^ corner(f, i32(i)) }};
                f[k + 1.., k + 1..] -= map i in k + 1..n, j in k + 1..n {{ f[i, k] * f[k, j] }};
            }}
            f
        }}"
    ));
}
