//! Arrays that the caller supplies for results.

use cltailor_codegen_target::HostValue;
use cltailor_runtime::{Array, Device, args};

use crate::support::{self, assert_fails, counting_copies, load, ramp};

const PROGRAM: &str = "
entry pick(x: f32[n], at: i64[m]) -> (y: f32[m], count: i64) { (map i in 0..m { x[at[i]] }, m) }
entry put(x: f32[n], at: i64[m]) -> (y: f32[n]) { scatter(x) i in 0..m { (at[i], 9.0) } }
entry mark(at: i64[m], n: i64) -> (y: f32[n]) { scatter(map i in 0..n { 1.0 }) i in 0..m { (at[i], 9.0) } }
entry swap(x: f32[n], y: f32[n]) -> (a: f32[n], b: f32[n]) { (y, x) }
entry large(x: f32[n]) -> (y: f32[_]) { filter i in 0..n { (x[i] > 1.5, x[i]) } }
entry leapfrog(x: f32[n], turns: i64) -> (a: f32[n], b: f32[n]) {
    var a = x;
    var b = x;
    for turn in 0..turns {
        let next = map i in 0..n { a[n - 1 - i] + b[i] };
        b = a;
        a = next;
    }
    (a, b)
}";

fn everywhere() -> [Device; 2] {
    [support::device(), Device::host()]
}

fn blank(device: &Device, count: usize) -> Array<f32> {
    device.filled(&[count], -1f32).unwrap()
}

#[test]
fn a_result_is_written_where_the_plan_would_allocate_it() {
    for device in support::both_memory_models() {
        let (x, y, at) = (device.array(&ramp(4)).unwrap(), blank(&device, 4), device.array(&[2i64, 0, 2, 0]).unwrap());
        let cases = [
            ("pick", args![&x, &at], [2.0, 0.0, 2.0, 0.0], 0),
            ("mark", args![&at, 4i64], [9.0, 1.0, 9.0, 1.0], 0),
            ("put", args![&x, &at], [9.0, 1.0, 9.0, 3.0], 1),
        ];
        for (name, arguments, expected, expected_copies) in cases {
            let (entry, before) = (load(&device, PROGRAM, name), device.pool_stats());
            let (results, copies) = counting_copies(&device, || entry.call_into(arguments, &[("y", &y)]).unwrap());
            assert_eq!(device.pool_stats().used_bytes, before.used_bytes, "{name}");
            assert_eq!((y.to_vec().unwrap(), copies), (expected.to_vec(), expected_copies), "{name}");
            assert_eq!(results.to_vec::<f32>("y").unwrap(), expected, "{name}");
        }
    }
}

#[test]
fn a_view_is_written_and_its_neighbours_are_not() {
    for device in everywhere() {
        let (pick, all) = (load(&device, PROGRAM, "pick"), blank(&device, 5));
        for start in [3, 0] {
            let view = all.slice(start..start + 2).unwrap();
            pick.enqueue_into(args![&ramp(4), &[3i64, 1]], &[(0, &view)]).unwrap().wait().unwrap();
        }
        assert_eq!(all.to_vec().unwrap(), [3.0, 1.0, -1.0, 3.0, 1.0]);
    }
}

#[test]
fn an_array_may_be_an_argument_too() {
    for device in everywhere() {
        let (pick, x) = (load(&device, PROGRAM, "pick"), device.array(&ramp(4)).unwrap());
        pick.call_into(args![&x, &[3i64, 2, 1, 0]], &[("y", &x)]).unwrap();
        assert_eq!(x.to_vec().unwrap(), [3.0, 2.0, 1.0, 0.0]);
        assert_fails(pick.call_into(args![&x, &[3i64, 3, 3, 4]], &[("y", &x)]), "out of bounds");
        assert_eq!(x.to_vec().unwrap(), [3.0, 2.0, 1.0, 0.0]);

        let y = blank(&device, 4);
        load(&device, PROGRAM, "swap").call_into(args![&x, &y], &[("a", &x), ("b", &y)]).unwrap();
        assert_eq!([x.to_vec().unwrap(), y.to_vec().unwrap()], [[-1.0; 4], [3.0, 2.0, 1.0, 0.0]]);
    }
}

#[test]
fn results_that_trade_places_in_a_loop_end_in_their_own_arrays() {
    // So many elements keep the loop on the host.
    let (device, x) = (support::device(), ramp(1 << 16));
    let leapfrog = load(&device, PROGRAM, "leapfrog");
    let (a, b) = (blank(&device, x.len()), blank(&device, x.len()));
    for turns in 0..6i64 {
        let expected = leapfrog.call(args![&x, turns]).unwrap().to_host().unwrap();
        assert!(leapfrog.call_into(args![&x, turns], &[("a", &a), ("b", &b)]).unwrap().to_host().unwrap() == expected);
        assert!([&a, &b].map(|array| HostValue::from(array.to_host().unwrap())) == expected[..], "{turns}");

        let results = leapfrog.call_into(args![&x, turns], &[("a", &a)]).unwrap();
        assert!(results.to_host().unwrap() == expected, "{turns}");
        a.fill(0.0).unwrap();
        assert!(results.get("b").unwrap().to_host().unwrap() == expected[1], "{turns}");
    }
}

#[test]
fn a_result_of_unknown_length_takes_the_start_of_its_array() {
    for device in everywhere() {
        let large = load(&device, PROGRAM, "large");
        for room in [2, 4, 9] {
            let y = blank(&device, room);
            assert_eq!(large.call_into(args![&ramp(4)], &[("y", &y)]).unwrap().to_vec::<f32>(0).unwrap(), [2.0, 3.0]);
            assert_eq!(y.to_vec().unwrap()[..2], [2.0, 3.0]);
        }
        assert_fails(
            large.call_into(args![&ramp(4)], &[("y", &blank(&device, 1))]),
            "has size 2, but that of its array has 1",
        );
    }
}

#[test]
fn an_array_that_does_not_fit_is_refused_before_anything_runs() {
    for device in everywhere() {
        let (pick, swap, y) = (load(&device, PROGRAM, "pick"), load(&device, PROGRAM, "swap"), blank(&device, 3));
        let (x, pair) = (ramp(2), y.slice(1..).unwrap());
        let arguments = args![&x, &[0i64, 1]];
        assert_fails(pick.call_into(arguments, &[("y", &y)]), "axis 0 of result `y: f32[m]` has size 2");
        assert_fails(pick.call_into(arguments, &[("y", &pair.reshape(&[1, 2]).unwrap())]), "is f32[1, 2]");
        assert_fails(pick.call_into(arguments, &[("y", &device.array(&[0, 0]).unwrap())]), "is i32[2]");
        assert_fails(pick.call_into(arguments, &[("y", &blank(&support::device(), 2))]), "belongs to");
        assert_fails(pick.call_into(arguments, &[("z", &pair)]), "has no result `z`");
        assert_fails(pick.call_into(arguments, &[("count", &pair)]), "is a scalar");
        assert_fails(pick.call_into(arguments, &[("y", &pair), ("y", &pair)]), "two arrays");
        assert_fails(swap.call_into(args![&x, &x], &[("a", &pair), ("b", &y.slice(..2).unwrap())]), "overlap");
        assert_eq!(y.to_vec().unwrap(), [-1.0; 3]);
    }
}

#[test]
fn a_queued_failure_shows_through_every_handle_until_the_array_is_overwritten() {
    let device = support::device();
    let (pick, all, x) = (load(&device, PROGRAM, "pick"), blank(&device, 4), ramp(4));
    let (head, tail) = (all.slice(..2).unwrap(), all.slice(2..).unwrap());
    let fail = || drop(pick.enqueue_into(args![&x, &[0i64, 7]], &[("y", &head)]).unwrap());
    fail();
    assert_fails(all.to_vec(), "out of bounds");
    assert_fails(pick.call(args![&head, &[0i64]]), "out of bounds");
    assert_eq!(tail.to_vec().unwrap(), [-1.0; 2]);

    head.slice(..1).unwrap().write(&[5.0]).unwrap();
    assert_fails(head.to_vec(), "out of bounds");
    head.slice(1..).unwrap().fill(6.0).unwrap();
    assert_eq!(head.to_vec().unwrap(), [5.0, 6.0]);
    fail();
    pick.call_into(args![&x, &[1i64, 2]], &[("y", &head)]).unwrap();
    assert_eq!(all.to_vec().unwrap(), [1.0, 2.0, -1.0, -1.0]);
}

#[test]
fn a_reader_never_sees_half_a_result() {
    const COUNT: usize = 1 << 16;
    let device = support::device();
    let (mark, y) = (load(&device, PROGRAM, "mark"), device.filled(&[COUNT], 9f32).unwrap());
    let everywhere = device.array(&(0..COUNT as i64).collect::<Vec<_>>()).unwrap();
    std::thread::scope(|scope| {
        // Each call sets every element to 1 and then to 9.
        let writer = scope.spawn(|| {
            for _ in 0..50 {
                mark.call_into(args![&everywhere, COUNT as i64], &[("y", &y)]).unwrap();
            }
        });
        let y = y.on(&device.new_queue().unwrap()).unwrap();
        while !writer.is_finished() {
            assert!(y.to_vec().unwrap().iter().all(|&item| item == 9.0));
        }
    });
}
