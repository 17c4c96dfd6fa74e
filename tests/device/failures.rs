//! Runs that fail: what they report, that they end, and that they harm nothing.

use cltailor::codegen::{HostArray, HostValue};
use cltailor::runtime::{Error, args};

use crate::harness::{DEVICE, Subject, small_gpu};
use crate::support::Variants;

/// Zeros, but for one element.
fn only(len: usize, at: usize, value: i64) -> HostValue {
    HostArray::from_slice(&(0..len).map(|other| if other == at { value } else { 0 }).collect::<Vec<_>>()).into()
}

#[test]
fn only_what_is_reached_fails_and_is_named() {
    let subject = Subject::new(
        r#"entry f(how: i64[n], far: i64, x: i32[h, w], none: f32[z]) -> (y: i32[n]) {
            map i in 0..n {
                let (c, zero) = (how[i], i32(how[i] - how[n - 1 - i] * 0 - c_of(how[i])));
                let unused = { assert(c != 1, "it's \"one\""); 7 };
                @"model.dsl:12:5" let a = if c == 2 { x[1, far + c - 2] } else { 0 };
                let b = c == 3 && 10 / zero > 0;
                let d = c != 4 || 10 % zero > 0;
                let e = if c == 5 { sample(none, f32(i)) } else { 0.0 };
                var own = [1i32, 2, 3, 4, 5, 6, 7, 8, 9, 10];
                if c == 6 { own[far + c - 6] = 0; }
                a + i32(b) + i32(d) + i32(e) + own[i % 10]
            }
        }
        fn c_of(c: i64) -> i64 { c & 7 }"#,
    )
    .and(&small_gpu(), Variants::Portable);
    let x = HostValue::from(HostArray::with_shape(&[2, 3], &[1, 2, 3, 4, 5, 6]).unwrap());
    let args = |how, at, far: i64| [only(70, at, how), far.into(), x.clone(), HostArray::from_slice::<f32>(&[]).into()];
    for at in [0, 21, 69] {
        let message = |how, far| subject.check_fault(&args(how, at, far));
        assert!(message(1, 0).ends_with("assertion failed: it's \"one\""));
        for far in [3, -1, 1 << 32, i64::MIN] {
            assert_eq!(
                message(2, far),
                format!("model.dsl:12:5: index {far} is out of bounds for axis 1 of `x`, which has size 3")
            );
            assert!(message(6, far.wrapping_mul(5)).ends_with("`own`, which has size 10"));
        }
        assert!([3, 4].iter().all(|&how| message(how, 0).ends_with("integer division by zero")));
        assert!(message(5, 0).ends_with("cannot sample `none`, which is empty"));
        subject.check(&args(0, at, i64::MAX));
        subject.check(&args(2, at, 2));
    }
}

#[test]
fn a_failed_run_leaves_its_inputs_and_the_device_usable() {
    let subject = Subject::new(
        "entry f(base: i32[n], from: i32[m], by: i32) -> (y: i32[n]) {
            scatter(base) i in 0..n { (i, from[i] / by) }
        }",
    );
    let (base, from) = (DEVICE.array(&[1i32; 50]).unwrap(), DEVICE.array(&[6i32; 64]).unwrap());
    for entry in &subject.entries {
        for (from, by) in [(from.slice(64..), 2), (from.slice(15..), 2), (from.slice(..), 0i32)] {
            assert!(matches!(entry.call(args![&base, &from.unwrap(), by]), Err(Error::Fault(_))));
        }
        assert_eq!(base.to_vec().unwrap(), [1; 50]);
        assert_eq!(entry.call(args![&base, &from, 2i32]).unwrap().to_vec::<i32>(0).unwrap(), [3; 50]);
    }
}

/// Each loop would run for years on the values that the failure was meant to stop.
#[test]
fn no_loop_runs_on_after_a_failure() {
    let long: String = (0..120).map(|at| format!("h = h * 3 + {at};")).collect();
    let subject = Subject::new(&format!(
        r#"fn spin(count: i64) -> i64 {{ var h = count; {long} for j in 0..count {{ h = h * h + j; }} h }}
        entry f(a: i64[n], b: i64[rows, cols]) -> (y: i64[n], z: i64[rows]) {{
            let y = map i in 0..n {{
                assert(a[i] < 100, "short");
                reduce(^) j in 0..a[i] {{ j * j * j >> 3 }} + spin(a[i]) + spin(a[i] + 1)
            }};
            (y, map r in 0..rows {{
                var left = reduce(+) c in 0..cols {{ assert(b[r, c] >= 0, "natural"); b[r, c] }};
                var h = 1;
                while left != 0 {{ left -= 1; h = h * h + left; }}
                h
            }})
        }}"#
    ));
    let rows = |rows: usize, cols: usize, value| {
        let values = only(rows * cols, cols - 3, value).as_array().unwrap().to_vec::<i64>().unwrap();
        HostValue::from(HostArray::with_shape(&[rows, cols], &values).unwrap())
    };
    assert!(subject.check_fault(&[only(40, 33, 1 << 61), rows(0, 9, 0)]).ends_with("short"));
    for (count, cols) in [(50, 200), (1, 70_000)] {
        assert!(subject.check_fault(&[only(0, 0, 0), rows(count, cols, -1 << 40)]).ends_with("natural"));
    }
    subject.check(&[only(40, 33, 99), rows(50, 200, 9)]);
}

#[test]
fn private_arrays_whose_sizes_differ_stay_inside_their_memory() {
    let subject = Subject::new(
        "entry f(x: i32[n], a: i64, b: i64) -> (y: i32[n, a]) {
            map i in 0..n {
                var long = map j in 0..b { x[i] + i32(j) };
                if x[i] > 100 { map j in 0..a { i32(j) } } else { long[0] = 1; long }
            }
        }",
    );
    let args = |a: i64, b: i64| [HostArray::from_slice(&[7; 33]).into(), a.into(), b.into()];
    assert!(subject.check_fault(&args(1, 40_000)).contains("sizes must agree"));
    subject.check(&args(5, 5));
}

/// The host checks the first index. The device checks the second, and then skips the loads.
#[test]
fn merged_checks_report_the_access_that_fails() {
    for index in ["i", "i64(to[i])"] {
        let loads: String = (0..40).map(|k| format!("s = s * 3 + x[{index} + {k}];\n")).collect();
        let text =
            format!("entry f(x: i32[m], to: i32[n]) -> (y: i32[n]) {{ map i in 0..n {{ var s = 0i32; {loads} s }} }}");
        let subject = Subject::new(&text);
        let numbers = |count: i32| HostValue::from(HostArray::from_slice(&(0..count).collect::<Vec<_>>()));
        subject.check(&[numbers(139), numbers(100)]);
        let message = subject.check_fault(&[numbers(138), numbers(100)]);
        assert!(message.contains("index 138"), "{message}");
    }
}

/// The loop is one kernel with no check left in it, so it must not run once the host's check has failed.
#[test]
fn a_check_that_was_left_to_the_host_stops_the_loop_behind_it() {
    let loads: String = (0..12).map(|k| format!("s = s * 3 + x[p + t + {k}];\n")).collect();
    let text = format!("entry f(x: i32[m], p: i64) -> (s: i32) {{ var s = x[0]; for t in 0..m - 11 {{ {loads} }} s }}");
    let subject = Subject::new(&text);
    let args = |p: i64| [HostArray::from_slice(&[1i32; 100]).into(), p.into()];
    subject.check(&args(0));
    for p in [1, 1 << 28, 1 << 40] {
        assert!(subject.check_fault(&args(p)).contains("out of bounds"));
    }
}
