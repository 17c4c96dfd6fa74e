//! Host loops that run on the device, as the phases of one kernel.
//!
//! The arrays are just too long for a CPU to run a whole loop in one work-item.

use std::time::Duration;

use cltailor::clinfo::Requirements;
use cltailor::codegen::{HostArray, HostValue, Options, Program};
use cltailor::runtime::{Device, OpenOptions, args};

use crate::harness::{DEVICE, Subject, arguments, call};
use crate::support::options;

const LENGTH: usize = 5000;

fn on_own_target(text: &str) -> Subject {
    Subject::on(text, &[DEVICE.target().unwrap().clone()], &Options::default())
}

fn open(options: OpenOptions) -> Device {
    options.open(None, &Requirements::default()).unwrap()
}

/// It takes as many iterations as the largest element is above zero.
const COUNT_DOWN: &str = "entry f(x: i32[n], lift: i64) -> (y: i32[n], last: i32, turns: i64) {
    var y = map i in 0..n { x[i] - 8 + i32(lift) };
    var top = reduce(max) i in 0..n { y[i] };
    var last = -1i32;
    var turns = 0;
    while top > 0 {
        y = map i in 0..n { y[(i + 1) % n] - 1 };
        last = top;
        top = reduce(max) i in 0..n { y[i] };
        turns += 1;
    }
    (y, last, turns)
}";

#[test]
fn a_loop_ends_at_the_iteration_that_its_data_say() {
    let subject = Subject::new(COUNT_DOWN);
    // The host first waits after 8 exits, and then after 16 more.
    for lift in [0, 1, 7, 8, 9, 25, 26, 70] {
        subject.check_sizes(&[("n", LENGTH), ("lift", lift)]);
    }
}

#[test]
fn inner_and_outer_loops_each_take_their_own_exits() {
    let subject = on_own_target(
        "entry f(x: i32[n], rounds: i64) -> (y: i32[n], total: i64) {
            var y = x;
            var total = 0;
            for round in 0..rounds {
                if reduce(+) i in 0..n { i64(y[i]) } > 40 * n { break; }
                y = map i in 0..n { y[i] + 9 };
                while reduce(min) i in 0..n { y[i] } > i32(3 * round) {
                    y = map i in 0..n { y[n - 1 - i] - 1 };
                    total += 1;
                }
                y[round] = 50;
            }
            (y, total)
        }",
    );
    for rounds in [3, 30] {
        subject.check_sizes(&[("n", LENGTH), ("rounds", rounds)]);
    }
}

#[test]
fn what_would_follow_an_exit_has_no_effect() {
    // Past the exit, the index leaves its array, the inner loop gets endless, and the array too large for any device.
    let subject = on_own_target(
        "entry f(x: i32[n], steps: i32[m]) -> (y: i32[n]) {
            var y = x;
            var k = 0;
            var size = n;
            while reduce(max) i in 0..n { y[i] } < 11 {
                let step = steps[k];
                let wide = map i in 0..size { y[i % n] };
                for t in 0..size / n { y = map i in 0..n { max(y[i], wide[i] + step) }; }
                k += 1;
                size *= if k < 3 { 2 } else { 1 << 24 };
            }
            y
        }",
    );
    let x = arguments(&subject.program, &[("n", LENGTH), ("m", 0)]).remove(0);
    let steps = |values: &[i32]| {
        HostValue::from(
            HostArray::from_scalars(
                cltailor::codegen::ScalarType::I32,
                &[values.len()],
                values.iter().map(|&value| value.into()).collect::<Vec<_>>(),
            )
            .unwrap(),
        )
    };
    subject.check(&[x.clone(), steps(&[1, 1, 1])]);
    subject.check(&[x.clone(), steps(&[1, 1, 1, 1, 1, 1])]);
    assert!(subject.check_fault(&[x, steps(&[1, 1])]).contains("steps"));
}

#[test]
fn a_fault_ends_a_loop_that_would_never_end() {
    let subject = on_own_target(
        "entry f(x: i32[n]) -> (y: i32[n]) {
            var y = x;
            var k = 0;
            while reduce(min) i in 0..n { y[i] } < 100 {
                y = map i in 0..n { y[if i == 7 { i + k * 100 } else { i }] };
                k += 1;
            }
            y
        }",
    );
    subject.check_fault(&arguments(&subject.program, &[("n", LENGTH)]));
}

#[test]
fn each_kind_of_phase_gives_what_its_launch_does() {
    let subject = Subject::new(
        "entry f(x: i32[n], turns: i64) -> (y: i32[n], carried: i32) {
            var y = x;
            var carried = 1i32;
            for t in 0..turns {
                if carried == 12345 { break; }
                let sums = scan(+) i in 0..n { y[i] };
                let counts = hist(16, +) i in 0..n { (i64(sums[i] & 15), 1i32) };
                let table = [3i32, 1, 4, 1, 5, 9, 2, 6];
                y = map i in 0..n { (y[i] + counts[i % 16] + table[sums[i] & 7] + carried) % 9 };
                carried = reduce(+) i in 0..n { y[i] } % 7;
            }
            (y, carried)
        }",
    );
    subject.check_sizes(&[("n", 1500), ("turns", 3)]);
}

#[test]
fn a_loop_may_use_more_buffers_than_a_tape() {
    let names: Vec<String> = (0..40).map(|number| format!("a{number}")).collect();
    let declared: String = names.iter().map(|name| format!("var {name} = x;\n")).collect();
    let shifted: String = names.windows(2).rev().map(|pair| format!("{} = {};\n", pair[1], pair[0])).collect();
    let subject = on_own_target(&format!(
        "entry f(x: i32[n], turns: i64) -> (y: i32[n]) {{
            {declared}
            for t in 0..turns {{
                let new = map i in 0..n {{ a39[i] + a0[n - 1 - i] + i32(t) }};
                if new[0] == 123456 {{ break; }}
                {shifted}
                a0 = new;
            }}
            a0
        }}"
    ));
    subject.check_sizes(&[("n", LENGTH), ("turns", 90)]);
}

const RELAX: &str = "entry f(x: f32[n], turns: i64) -> (y: f32[n]) {
    var y = x;
    for t in 0..turns {
        let mean = reduce(+) i in 0..n { y[i] } / f32(n);
        y = map i in 0..n { 0.3 * y[(i + 1) % n] + 0.7 * y[i] - 0.01 * mean };
        y[t % n] = 1.0;
    }
    y
}";

#[test]
fn floats_have_the_same_bits_however_a_loop_is_run() {
    let program = Program::parse(RELAX).unwrap();
    let args = arguments(&program, &[("n", 70_000), ("turns", 300)]);
    let run = |device: &Device| {
        call(&device.load(&program, None, &Options::default()).unwrap(), &args).unwrap().to_host().unwrap()
    };
    let launched = run(&open(OpenOptions { device_loops_from: None, ..options() }));
    assert!(run(&open(OpenOptions { launch_limit: Some(Duration::from_millis(100)), ..options() })) == launched);
    // With more loops at once than there are cores, no worker can count on the others.
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(run(&DEVICE.new_queue().unwrap()) == launched));
        }
    });
}

#[test]
fn a_loop_leaves_its_result_in_a_supplied_array_and_its_argument_as_it_was() {
    let subject = on_own_target(COUNT_DOWN);
    let x = DEVICE.filled(&[LENGTH], 8i32).unwrap();
    let y = DEVICE.zeros::<i32>(&[LENGTH]).unwrap();
    for lift in [3i64, 4] {
        y.fill(9).unwrap();
        let results = subject.entries[0].call_into(args![&x, lift], &[("y", &y)]).unwrap();
        assert_eq!(results.scalar::<i64>("turns").unwrap(), lift);
        assert!(y.to_vec().unwrap() == [0; LENGTH] && x.to_vec().unwrap() == [8; LENGTH]);
    }
}
