//! Chains of maps that run a tile at a time, on targets so small that modest sizes are worth tiles.

use cltailor::clinfo::Target;
use cltailor::codegen::{HostArray, Options, Program, specialize};

use crate::harness::{Subject, arguments, assert_ran, call, edited, small_cpu};
use crate::support::open;

const NEAREST: &str = "entry f(queries: f32[m, d], points: f32[n, d]) -> (distance: f32[m], index: i64[m]) {
    let all = map q in 0..m, p in 0..n { reduce(+) j in 0..d { let e = queries[q, j] - points[p, j]; e * e } };
    map q in 0..m {
        var (best, index) = (inf, -1);
        for p in 0..n { if all[q, p] < best { (best, index) = (all[q, p], p); } }
        (best, index)
    }
}";

const ATTENTION: &str = "entry f(q: f32[m, d], k: f32[n, d], v: f32[n, d]) -> (y: f32[m, d]) {
    let s = map i in 0..m, j in 0..n { reduce(+) c in 0..d { q[i, c] * k[j, c] } };
    let top = map i in 0..m { reduce(max) j in 0..n { s[i, j] } };
    let e = map i in 0..m, j in 0..n { exp(s[i, j] - top[i]) };
    let total = map i in 0..m { reduce(+) j in 0..n { e[i, j] } };
    let p = map i in 0..m, j in 0..n { e[i, j] / total[i] };
    map i in 0..m, c in 0..d { reduce(+) j in 0..n { p[i, j] * v[j, c] } }
}";

fn small_gpu() -> Target {
    edited("nvidia-h100", &[("device.compute_units", 1)])
}

/// Checks each target at each list of sizes, all of which must be worth tiles.
fn check_fused(text: &str, targets: &[Target], all_sizes: &[&[(&str, usize)]]) {
    for target in targets {
        let subject = Subject::on(text, std::slice::from_ref(target), &Options::default());
        for sizes in all_sizes {
            assert_ran(&subject.check_sizes(sizes), &["fused tiles"]);
        }
    }
}

#[test]
fn a_stage_that_is_a_result_too_is_copied_from_its_window() {
    let text = "entry f(x: i32[h, w]) -> (slopes: i32[h, w], peaks: i32[h, w]) {
        let slopes = map i in 0..h, j in 0..w { x[i, min(j + 1, w - 1)] - x[i, max(j - 1, 0)] };
        let squares = map i in 0..h + 2, j in 0..w { reduce(+) t in 0..3 { slopes[clamp(i - t, 0, h - 1), j] * i32(t) } };
        (slopes, map i in 0..h, j in 0..w { reduce(max) t in 0..3 { squares[i + t, j] } })
    }";
    check_fused(text, &[small_cpu(), small_gpu()], &[&[("h", 111), ("w", 157)]]);
}

#[test]
fn stages_share_a_loop_over_an_axis_that_the_last_one_sums() {
    let text = "entry f(x: i32[h, w]) -> (y: i32[h, w]) {
        let d = map v in 0..5, i in 0..h + 6, j in 0..w {
            reduce(+) t in 0..3 { abs(x[min(i, h - 1), j] - x[min(i + t, h - 1), min(j + v, w - 1)]) }
        };
        let e = map v in 0..5, i in 0..h, j in 0..w { reduce(+) t in 0..7 { d[v, i + t, j] } };
        map i in 0..h, j in 0..w { reduce(+) v in 0..5 { e[v, i, j] * e[4 - v, i, max(j - 1, 0)] } }
    }";
    check_fused(text, &[small_cpu()], &[&[("h", 47), ("w", 75)]]);
}

#[test]
fn products_run_on_windows_of_whole_rows() {
    let text = "entry f(q: f32[b, n, d], k: f32[b, n, d]) -> (y: f32[b, n, d]) {
        let s = map h in 0..b, i in 0..n, j in 0..n { reduce(+) c in 0..d { q[h, i, c] * k[h, j, c] } };
        let top = map h in 0..b, i in 0..n { reduce(max) j in 0..n { s[h, i, j] } };
        let p = map h in 0..b, i in 0..n, j in 0..n { s[h, i, j] - top[h, i] };
        map h in 0..b, i in 0..n, c in 0..d { reduce(+) j in 0..n { p[h, i, j] * k[h, j, c] } }
    }";
    let sizes = [("b", 2), ("n", 99), ("d", 35)];
    check_fused(text, &[small_cpu()], &[&sizes]);

    // These vectors make panels that are wider than a row of the result.
    let target = edited("pocl-avx512", &[("device.compute_units", 1), ("device.cache_bytes", 128 << 10)]);
    let subject = Subject::on(text, &[target], &Options::default());
    assert_eq!(subject.check_sizes(&sizes), ["fused tiles"]);
}

#[test]
fn several_time_steps_run_at_once_and_the_loop_takes_the_rest() {
    let text = "entry f(start: i32[h, w], steps: i64) -> (now: i32[h, w], before: i32[h, w]) {
        var (now, before) = (start, start);
        for t in 1..steps {
            let next = map i in 0..h, j in 0..w {
                if i > 0 && i < h - 1 && j > 0 && j < w - 1 {
                    now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - before[i, j] + i32(t)
                } else {
                    0
                }
            };
            before = now;
            now = next;
        }
        (now, before)
    }";
    check_fused(text, &[small_cpu(), small_gpu()], &[&[("h", 122), ("w", 271), ("steps", 6)]]);
}

#[test]
fn a_load_out_of_bounds_of_a_window_fails_as_it_would_of_the_array() {
    let text = "entry f(x: i32[h, w], shift: u8[h, w]) -> (y: i32[h, w]) {
        let a = map i in 0..h, j in 0..w { reduce(+) t in 0..9 { x[i, min(j + t, w - 1)] } };
        map i in 0..h, j in 0..w { a[max(i - 1, 0), j] + a[i + (i64(shift[i, j]) & 1), j] }
    }";
    let subject = Subject::on(text, &[small_cpu(), small_gpu()], &Options::default());
    let (h, w) = (100, 330);
    let mut args = arguments(&subject.program, &[("h", h), ("w", w)]);
    let with_shift_at = |at: usize| {
        let shifts = (0..h * w).map(|position| u8::from(position == at).into());
        HostArray::from_scalars(cltailor::codegen::ScalarType::U8, &[h, w], shifts.collect::<Vec<_>>()).unwrap().into()
    };
    args[1] = with_shift_at(w + 7);
    assert_eq!(subject.check(&args), ["fused tiles"; 2]);
    args[1] = with_shift_at(h * w - 7);
    assert!(subject.check_fault(&args).contains("100"));
}

#[test]
fn a_gpu_computes_all_pairs_a_strip_at_a_time() {
    let text = "entry f(a: i32[b, m, d], points: i32[b, n, d]) -> (nearest: i32[b, m], far: i32[b, m, 2]) {
        let all = map h in 0..b, q in 0..m, p in 0..n { reduce(+) j in 0..d { abs(a[h, q, j] - points[h, p, j]) } };
        map h in 0..b, q in 0..m {
            let nearest = reduce(min) p in 0..n { all[h, q, p] };
            (nearest, map k in 0..2 { reduce(+) p in 0..n { i32(all[h, q, p] > nearest + i32(k)) } })
        }
    }";
    let target = edited("nvidia-h100", &[("device.compute_units", 1), ("device.global_mem_bytes", 256 << 10)]);
    let subject = Subject::on(text, &[target], &Options::default());
    // A strip is some rows of one batch, and then several batches.
    for (b, m, n) in [(2, 131, 50), (43, 20, 15)] {
        let args = arguments(&subject.program, &[("b", b), ("m", m), ("n", n), ("d", 3)]);
        subject.check(&args);
        let results = call(&subject.entries[0], &args).unwrap();
        assert!(results.variants().any(|(launch, _)| launch == "map1-strip"));
    }
}

#[test]
fn a_walk_along_each_row_resumes_in_the_next_strip() {
    let last_stages = [
        "map q in 0..m { sort(3) p in 0..n { (all[q, p], (all[q, p], i32(p))) } }",
        // Some values are made before the loop, and one producer has no rows.
        "let norms = map q in 0..m { reduce(+) j in 0..d { a[q, j] * a[q, j] } };
        map q in 0..m {
            let bias = reduce(max) j in 0..d { a[q, j] };
            var (latest, hash) = (map t in 0..3 { bias + i32(t) }, i32(q));
            for p in 0..n {
                hash = hash * 31 + all[q, p] + bias + norms[q];
                latest[p % 3] ^= hash;
            }
            (latest, map t in 0..3 { hash + bias * norms[q] + latest[2 - t] })
        }",
    ];
    let target = edited("nvidia-h100", &[("device.compute_units", 1), ("device.global_mem_bytes", 256 << 10)]);
    for last_stage in last_stages {
        let text = format!(
            "entry f(a: i32[m, d], points: i32[n, d]) -> (first: i32[m, 3], second: i32[m, 3]) {{
                let all = map q in 0..m, p in 0..n {{ reduce(+) j in 0..d {{ abs(a[q, j] - points[p, j]) }} }};
                {last_stage}
            }}"
        );
        let subject = Subject::on(&text, std::slice::from_ref(&target), &Options::default());
        // A strip has all the rows, and then only some.
        for (m, n) in [(37, 301), (1500, 11)] {
            let args = arguments(&subject.program, &[("m", m), ("n", n), ("d", 3)]);
            subject.check(&args);
            let results = call(&subject.entries[0], &args).unwrap();
            assert!(results.variants().any(|(launch, _)| launch.ends_with("-strip-start")), "{text}");
        }
    }
}

#[test]
fn a_table_of_all_pairs_never_exists_whole() {
    let (m, n) = (4096, 2048);
    let gpu = edited("nvidia-h100", &[("device.compute_units", 1), ("device.global_mem_bytes", 256 << 20)]);
    for text in [NEAREST, ATTENTION] {
        let program = Program::parse(text).unwrap();
        let args = arguments(&program, &[("m", m), ("n", n), ("d", 32)]);
        for target in [&small_cpu(), &gpu] {
            // A device of its own has a pool that no other test uses.
            let device = open();
            call(&device.load_as(target, &program, None, &Options::default()).unwrap(), &args).unwrap();
            let (peak, table) = (device.pool_stats().peak_bytes, m * n * size_of::<f32>());
            assert!(peak < table / 5, "{} holds {peak} bytes for\n{text}", target.name());
        }
    }
}

#[test]
fn stages_that_compute_their_planes_together_have_windows_too() {
    let text = "entry f(x: i32[3, h, w]) -> (y: i32[h, w, 2]) {
        let grey = map i in 0..h, j in 0..w { x[0, i, j] * 3 + x[1, i, j] * 5 + x[2, i, j] };
        let sharp = map c in 0..3, i in 0..h, j in 0..w {
            x[c, i, j] - reduce(+) t in 0..9 { grey[i, clamp(j + t - 4, 0, w - 1)] }
        };
        map i in 0..h, j in 0..w, c in 0..2 {
            let blue = reduce(max) t in 0..3 { sharp[2, min(i + t, h - 1), j] };
            [blue - sharp[0, i, j], blue + sharp[1, i, max(j - 1, 0)]][c]
        }
    }";
    check_fused(text, &[small_cpu(), small_gpu()], &[&[("h", 111), ("w", 157)]]);
}

#[test]
fn a_chain_fuses_in_a_loop_that_also_takes_totals_and_leaves_early() {
    let text = "entry f(x: i32[h, w]) -> (y: i32[h, w], rounds: i64) {
        var (y, rounds) = (x, 0);
        while rounds < 5 {
            let top = reduce(max) i in 0..h, j in 0..w { y[i, j] };
            if top > 1000 { break; }
            let rows = map i in 0..h, j in 0..w { reduce(+) t in 0..5 { top - y[i, min(j + t, w - 1)] } };
            y = map i in 0..h, j in 0..w { reduce(+) t in 0..5 { rows[max(i - t, 0), j] } };
            rounds += 1;
        }
        (y, rounds)
    }";
    let targets = [small_cpu(), small_gpu()];
    check_fused(text, &targets, &[&[("h", 141), ("w", 257)]]);
    let ran = Subject::on(text, &targets, &Options::default()).check_sizes(&[("h", 5), ("w", 9)]);
    assert!(!ran.iter().any(|variant| variant.starts_with("fused tiles")));
}

#[test]
fn the_notes_give_the_fate_of_each_producer() {
    let text = "entry f(x: f32[h, w], at: i64[h]) -> (y: f32[h, w]) {
        let whole = map i in 0..h, j in 0..w { reduce(+) t in 0..9 { x[i, min(j + t, w - 1)] } };
        let tiled = map i in 0..h, j in 0..w { whole[at[i], w - 1 - j] * whole[at[i], 0] };
        let inlined = map i in 0..h, j in 0..w { reduce(+) t in 0..9 { tiled[min(i + t, h - 1), j] } };
        map i in 0..h, j in 0..w { inlined[i, j] * 2.0 }
    }";
    let plan = specialize(&Program::parse(text).unwrap(), None, &small_cpu(), &Options::default()).unwrap();
    let fates = [
        "`inlined` is fused into",
        "`tiled` is computed a tile at a time",
        "`whole` is stored whole, not a tile at a time: each tile of its reader may need all of it",
    ];
    for fate in fates {
        assert!(plan.notes.iter().any(|note| note.text.contains(fate)), "{fate} is not among {:#?}", plan.notes);
    }
}

#[test]
fn the_tuner_can_give_a_fitted_axis_a_length() {
    let plan = specialize(&Program::parse(ATTENTION).unwrap(), None, &small_cpu(), &Options::default()).unwrap();
    let launch = plan.launches.iter().find(|launch| launch.name == "map6-tiles").unwrap();
    let table = &launch.variants()[0].table;
    assert_eq!(table.axes[0].serial, 0);
    assert!(launch.neighbours(table).iter().any(|neighbour| neighbour.table.axes[0].serial > 0));
}

#[test]
fn a_chain_ends_with_the_operands_of_a_total() {
    let text = "entry f(x: i32[h, w]) -> (score: i32, worst: i32) {
        let rows = map i in 0..h, j in 0..w {
            let near = map t in 0..3 { x[i, min(j + t, w - 1)] };
            (near[0] + near[1] + near[2], near[0] * near[1], near[1] * near[2], near[0] - near[2])
        };
        let local = map i in 0..h, j in 0..w {
            reduce(+) t in 0..5 { let r = rows[max(i - t, 0), j]; r.0 * r.1 - r.2 * r.3 }
        };
        (reduce(+) i in 0..h, j in 0..w { local[i, j] }, reduce(min) i in 0..h, j in 0..w { local[i, j] })
    }";
    check_fused(text, &[small_cpu()], &[&[("h", 111), ("w", 157)]]);
}
