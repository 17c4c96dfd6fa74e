//! Fusion by rows: stages in one kernel, the totals of columns, and loops that run whole for each row.

use cltailor::codegen::Options;

use crate::harness::{Subject, arguments, assert_ran, both_kinds, edited};

/// A CPU and a GPU so small that modest inputs take the fused forms.
fn on_small_machines(text: &str) -> Subject {
    let targets = ["pocl-avx2", "nvidia-h100"].map(|name| edited(name, &[("device.compute_units", 1)]));
    Subject::on(text, &targets, &Options::default())
}

const NORMALIZED: &str = "entry e(x: i32[h, w], g: i32[w]) -> (y: i32[h, w], sums: i32[w], most: i32[w], all: i32) {
    let top = map i in 0..h { reduce(max) j in 0..w { x[i, j] } };
    let centred = map i in 0..h, j in 0..w { (x[i, j] - top[i]) * g[j] };
    let size = map i in 0..h { reduce(+) j in 0..w { abs(centred[i, j]) } };
    let y = map i in 0..h, j in 0..w { centred[i, j] ^ size[i] };
    let sums = map j in 0..w { g[j] + reduce(+) i in 0..h { y[i, j] * g[j] } };
    let most = map j in 0..w { reduce(max) i in 0..h { y[i, j] } };
    (y, sums, most, reduce(+) i in 0..h { y[i, i % w] })
}";

#[test]
fn the_totals_of_columns_are_taken_with_the_rows() {
    let subject = on_small_machines(NORMALIZED);
    assert_ran(&subject.check_sizes(&[("h", 523), ("w", 67)]), &["rows with totals", "totals up to 128"]);
    assert_ran(&subject.check_sizes(&[("h", 67), ("w", 516)]), &["totals up to 1024, aligned"]);
    // Too few rows for that.
    let ran = subject.check_sizes(&[("h", 3), ("w", 67)]);
    assert!(!ran.iter().any(|variant| variant.contains("totals")), "{ran:?}");
}

#[test]
fn a_pin_for_one_form_takes_effect_at_every_size() {
    for (target, group) in both_kinds().iter().map(|target| (target, if target.is_cpu() { 1 } else { 8 })) {
        let table = format!("group = {group}\naxes = [{{}}]\ninner = {{ lanes = {} }}", (group / 2).max(1));
        let mut options = Options::default();
        options.schedules.insert("map1-by-rows".into(), toml::from_str(&table).unwrap());
        let subject = Subject::on(NORMALIZED, std::slice::from_ref(target), &options);
        for (h, w) in [(0, 3), (21, 5)] {
            assert_ran(&subject.check_sizes(&[("h", h), ("w", w)]), &["pinned"]);
        }
    }
}

#[test]
fn nested_loops_run_whole_for_each_row() {
    let subject = on_small_machines(
        "entry e(x: i32[h, w]) -> (y: i32[h, w], sum: i32[h]) {
            var (old, new) = (x, map i in 0..h, j in 0..w { x[i, j] * 3 + 1 });
            for round in 0..w / 16 {
                var gap = 1;
                while gap < w {
                    (old, new) = (new, map i in 0..h, j in 0..w { old[i, j] + new[i, (j + gap) % w] * i32(round + 2) });
                    gap *= 3;
                }
            }
            (new, map i in 0..h { reduce(+) j in 0..w { new[i, j] ^ old[i, j] } })
        }",
    );
    assert_ran(&subject.check_sizes(&[("h", 19), ("w", 37)]), &["vectors", "local rows up to 64"]);
    subject.check_sizes(&[("h", 2), ("w", 9)]);
}

#[test]
fn a_row_in_a_loop_fails_with_the_axis_of_its_array() {
    let subject = on_small_machines(
        "entry e(x: i32[h, w], k: i64) -> (y: i32[h, w]) {
            var a = x;
            for t in 0..k { a = map i in 0..h, j in 0..w { a[i, if i == 5 && j == 7 { j + t * t } else { w - 1 - j }] + 1 }; }
            a
        }",
    );
    assert_ran(&subject.check_sizes(&[("h", 19), ("w", 37), ("k", 6)]), &["local rows"]);
    let message = subject.check_fault(&arguments(&subject.program, &[("h", 19), ("w", 37), ("k", 7)]));
    assert!(message.contains("43"), "{message}");
}
