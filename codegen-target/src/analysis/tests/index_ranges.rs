use fastrand::Rng;

use super::Subject;
use super::brute_force::{Run, random_index};
use crate::analysis::{Facts, IndexRanges, IndexWidth};

fn ranges_of(subject: &Subject, index_width: IndexWidth) -> IndexRanges {
    IndexRanges::of_spec(subject.spec(), &Facts::of_spec(subject.spec()), index_width)
}

#[test]
fn the_guard_of_a_stencil_follows_its_elements() {
    let subject = Subject::new(
        "entry e(a: f32[h, w]) -> (b: f32[h, w]) {
            map y in 0..h, x in 0..w { a[min(y + 1, h - 1), min(x + 1, w - 1)] }
        }",
    );
    let ranges = ranges_of(&subject, IndexWidth::Guarded32);
    let holds = |h, w| subject.call(&[("h", h), ("w", w)]).integer(ranges.guard.as_ref().unwrap()) == 1;
    assert!(holds(30_000, 30_000));
    assert!(!holds(1 << 16, 1 << 15));
    assert!(!holds(1 << 40, 1 << 40));
    assert_eq!(ranges.first_wide, None);
    assert_eq!(ranges_of(&subject, IndexWidth::Full64).guard, None);
}

#[test]
fn hashes_and_growing_state_are_wide() {
    let is_wide = |body: &str| {
        let text = format!("entry e(x: i32[n]) -> (y: i32[n]) {{ map i in 0..n {{ {body} }} }}");
        ranges_of(&Subject::new(&text), IndexWidth::Guarded32).first_wide.is_some()
    };
    assert!(is_wide("x[(i * 2654435761) % n]"));
    assert!(is_wide("var s = i; for j in 0..n { s = s * 2 + j; } i32(s >> 3)"));
    assert!(!is_wide("x[i64(x[i])]"));
    assert!(!is_wide("var at = i; for j in 0..n { at = i64(x[at]); } x[at]"));
}

#[test]
fn under_the_guard_every_value_that_is_said_to_fit_does() {
    let mut passed = 0;
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let index = random_index(&mut random, &["y", "x", "w", "k"], 3);
        let text = format!(
            "entry e(v: i32[n], key: u8[7], h: i64, w: i64, k: i64) -> (r: i32[_, _]) {{
                map y in 0..h, x in 0..w {{ v[{index}] + i32(y - x) }}
            }}"
        );
        let subject = Subject::new(&text);
        let ranges = ranges_of(&subject, IndexWidth::Guarded32);
        for _ in 0..24 {
            let [h, w, k] = [18, 18, 34].map(|bits| (1i64 << random.u32(1..bits)) - random.i64(0..2));
            let k = if random.bool() { k } else { -k };
            let call = subject.call(&[("h", h), ("w", w), ("k", k), ("n", 100)]);
            if call.integer(ranges.guard.as_ref().unwrap()) == 0 {
                continue;
            }
            passed += 1;
            for corner in [[0, 0], [0, w - 1], [h - 1, 0], [h - 1, w - 1]] {
                // Most of these loads are out of bounds, which is found after the index is computed.
                let mut run = Run::new(subject.spec(), &call);
                _ = run.element(&corner);
                for (&value, scalar) in &run.values {
                    let fits = i32::try_from(scalar.to_integer()).is_ok();
                    assert!(fits || !ranges.fits(value), "{text}\nhas {scalar} at {corner:?} for {:?}", [h, w, k]);
                }
            }
        }
    }
    assert!(passed > 2000, "only {passed} calls passed their guards");
}
