//! Filters that pick order statistics of a window by exchanges.

use cltailor::codegen::{HostArray, Options};

use crate::harness::Subject;

const EXCHANGE: &str = "(v[i], v[j]) = (min(v[i], v[j]), max(v[i], v[j]));";

/// Brings the least `rounds` values of a window of `side` by `side` to the front, and gives the middle of the window.
fn filter(side: usize, rounds: usize) -> String {
    let (count, radius) = (side * side, side / 2);
    format!(
        "entry f(a: u8[h, w]) -> (r: u8[h, w]) {{
            map y in 0..h, x in 0..w {{
                var v = map k in 0..{count} {{
                    a[clamp(y + k / {side} - {radius}, 0, h - 1), clamp(x + k % {side} - {radius}, 0, w - 1)] * u8(29)
                }};
                for i in 0..{rounds} {{
                    for j in i + 1..{count} {{ {EXCHANGE} }}
                }}
                v[{count} / 2]
            }}
        }}"
    )
}

fn gates(subject: &Subject) -> usize {
    let optimized = subject.program.optimized_ir(None, &Options::default()).unwrap();
    optimized.matches("min(").count() + optimized.matches("max(").count()
}

#[test]
fn a_median_takes_fewer_exchanges_than_it_is_written_with() {
    let subject = Subject::new(&filter(5, 13));
    assert!((100..250).contains(&gates(&subject)), "{}", gates(&subject));
    subject.check_sizes(&[("h", 9), ("w", 203)]);
}

#[test]
fn exchanges_that_stop_short_of_the_median_keep_their_result() {
    Subject::new(&filter(3, 4)).check_sizes(&[("h", 9), ("w", 203)]);
}

#[test]
fn conditional_swaps_are_exchanges_too() {
    let swap = "if v[j] < v[i] { (v[i], v[j]) = (v[j], v[i]); }";
    let subject = Subject::new(&filter(5, 13).replace(EXCHANGE, swap));
    assert!((100..250).contains(&gates(&subject)), "{}", gates(&subject));
    subject.check_sizes(&[("h", 3), ("w", 70)]);
}

#[test]
fn a_median_of_49_is_shrunk() {
    let program = cltailor::codegen::Program::parse(&filter(7, 25)).unwrap();
    let optimized = program.optimized_ir(None, &Options::default()).unwrap();
    assert!((200..400).contains(&optimized.matches("min(").count()), "{optimized}");
}

#[test]
fn a_network_of_floats_keeps_its_own_way_with_nans() {
    let subject = Subject::new(&filter(3, 5).replace("u8", "f32"));
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
    let value = |at: usize| if at % 23 < 3 { special[at / 23 % 3] } else { (at * 37 % 19) as f32 - 8.5 };
    subject.check(&[HostArray::with_shape(&[4, 70], &Vec::from_iter((0..280).map(value))).unwrap().into()]);
}
