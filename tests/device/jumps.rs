//! `return` and `continue`, in bodies and between launches.

use crate::harness::Subject;

#[test]
fn elements_leave_loops_at_different_turns() {
    let subject = Subject::new(
        "const WIDTH = 3;
        fn window(x: i32[n], from: i64) -> i32[WIDTH] {
            for i in from..min(from + 9, n - WIDTH) {
                if x[i] % 2 == 0 { continue; }
                for j in 0..i % 4 {
                    if x[j] < x[i] { return map k in 0..WIDTH { x[i + k] }; }
                }
            }
            [1, 2, 3]
        }
        entry f(x: i32[n]) -> (y: i32[n, WIDTH]) {
            map i in 0..n {
                var w = window(x, i);
                (w[0], w[i % WIDTH]) = (w[i % WIDTH], w[0]);
                w
            }
        }",
    );
    subject.check_sizes(&[("n", 301)]);
}

#[test]
fn an_entry_returns_arrays_from_its_loops() {
    let subject = Subject::new(
        "entry f(x: i32[n], stop: i64) -> (y: i32[_], turns: i64) {
            for i in 0..3 { if i == stop { return (x, i); } }
            var y = x;
            for t in 3..6 {
                if t == 3 { continue; }
                y = filter i in 0..len(y) { (i % 3 > 0, y[i] + 1) };
                if t == stop { return (y, t); }
            }
            (y, -1)
        }",
    );
    for stop in [1, 4, 9] {
        subject.check_sizes(&[("n", 50), ("stop", stop)]);
    }
}

#[test]
fn rows_are_swapped() {
    let subject = Subject::new(
        "entry f(x: i32[h, w]) -> (y: i32[h, w], z: i32[h, w]) {
            var y = x;
            (y[0], y[h - 1]) = (y[h - 1], y[0]);
            (y, map r in 0..h { var row = x[r]; (row[..2], row[w - 2..]) = (row[w - 2..], row[..2]); row })
        }",
    );
    subject.check_sizes(&[("h", 5), ("w", 7)]);
}
