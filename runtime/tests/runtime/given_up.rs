//! Arguments that are given up, and updated in place.

use cltailor_runtime::{Argument, Device, args};

use crate::support::{self, assert_fails, counting_copies, load, ramp};

const PROGRAM: &str = "
entry put(x: f32[n], at: i64[m], v: f32[k]) -> (y: f32[n]) { scatter(x) i in 0..m { (at[i], v[i]) } }
entry old(x: f32[n], at: i64[m]) -> (y: f32[n], first: f32) {
    let first = x[0];
    (scatter(x) i in 0..m { (at[i], first + 9.0) }, first)
}
entry both(x: f32[n], at: i64[m]) -> (y: f32[n], z: f32[n]) { (scatter(x) i in 0..m { (at[i], 9.0) }, x) }
entry assign(x: f32[h, w], k: i64) -> (y: f32[h, w]) {
    var y = x;
    y[k, 0] += y[0, 1];
    y[0, 1..] = 9.0;
    y
}
entry sweep(x: f32[n], at: i64[m], turns: i64) -> (y: f32[n]) {
    var y = x;
    for turn in 0..turns { y = scatter(y) i in 0..m { (at[i] + turn, 9.0) }; }
    y
}";

#[test]
fn the_only_handle_is_updated_in_place() {
    for device in support::both_memory_models() {
        let (put, at) = (load(&device, PROGRAM, "put"), device.array(&[1i64]).unwrap());
        let mut x = device.array(&ramp(4)).unwrap();
        for value in [7f32, 8.0] {
            let (pending, copies) = counting_copies(&device, || put.enqueue(args![x, &at, &[value]]).unwrap());
            x = pending.array("y").unwrap();
            assert_eq!((x.to_vec().unwrap(), copies), (vec![0.0, value, 2.0, 3.0], 0));
        }
    }
}

#[test]
fn elements_and_regions_are_assigned_in_place() {
    let device = support::device();
    let (assign, x) = (load(&device, PROGRAM, "assign"), device.array_with_shape(&[2, 3], &ramp(6)).unwrap());
    let before = device.pool_stats();
    let (results, copies) = counting_copies(&device, || assign.call(args![x, 1i64]).unwrap());
    assert_eq!((results.to_vec::<f32>("y").unwrap(), copies), (vec![0.0, 9.0, 9.0, 4.0, 4.0, 5.0], 0));
    assert_eq!(device.pool_stats().misses, before.misses);
}

#[test]
fn a_loop_updates_its_argument_in_place() {
    let device = support::device();
    let (sweep, x) = (load(&device, PROGRAM, "sweep"), device.array(&ramp(4)).unwrap());
    let (results, copies) = counting_copies(&device, || sweep.call(args![x, &[1i64], 2i64]).unwrap());
    assert_eq!((results.to_vec::<f32>("y").unwrap(), copies), (vec![0.0, 9.0, 9.0, 3.0], 0));
}

#[test]
fn whatever_shares_the_memory_sees_no_change() {
    for device in [support::device(), Device::host()] {
        let put = load(&device, PROGRAM, "put");
        let update =
            |x: Argument| put.call(&[x, (&[0i64]).into(), (&[9f32]).into()]).unwrap().to_vec::<f32>(0).unwrap();
        let x = device.array(&ramp(4)).unwrap();
        assert_eq!(update(x.clone().into()), [9.0, 1.0, 2.0, 3.0]);
        assert_eq!(update(x.slice(..2).unwrap().into()), [9.0, 1.0]);
        assert_eq!(x.to_vec().unwrap(), ramp(4));

        // Both arguments are given up, and each has the other's memory.
        let results = put.call(args![x.clone(), &[3i64, 2, 1, 0], x]).unwrap();
        assert_eq!(results.to_vec::<f32>(0).unwrap(), [3.0, 2.0, 1.0, 0.0]);

        let tail = device.array(&ramp(4)).unwrap().slice(1..).unwrap();
        assert_eq!(update(tail.into()), [9.0, 2.0, 3.0]);

        let pending = put.enqueue(args![&ramp(4), &[3i64], &[5f32]]).unwrap();
        assert_eq!(update(pending.array::<f32>(0).unwrap().into()), [9.0, 1.0, 2.0, 5.0]);
        assert_eq!(pending.wait().unwrap().to_vec::<f32>(0).unwrap(), [0.0, 1.0, 2.0, 5.0]);
    }
}

#[test]
fn a_call_that_is_queued_elsewhere_reads_the_old_elements() {
    const COUNT: usize = 1 << 18;
    let device = support::device();
    let put = load(&device, PROGRAM, "put");
    let (x, last) = (device.array(&ramp(COUNT)).unwrap(), COUNT as i64 - 1);
    let earlier = put.on(&device.new_queue().unwrap()).unwrap().enqueue(args![&x, &[0i64], &[0f32]]).unwrap();
    let later = put.call(args![x, &[last], &[-1f32]]).unwrap();
    assert_eq!(later.to_vec::<f32>(0).unwrap()[COUNT - 1], -1.0);
    assert_eq!(earlier.wait().unwrap().to_vec::<f32>(0).unwrap(), ramp(COUNT));
}

#[test]
fn the_program_still_sees_the_old_elements() {
    let device = support::device();
    let results = load(&device, PROGRAM, "old").call(args![device.array(&[1f32, 2.0]).unwrap(), &[0i64, 1]]).unwrap();
    assert_eq!(results.to_vec::<f32>("y").unwrap(), [10.0, 10.0]);
    assert_eq!(results.scalar::<f32>("first").unwrap(), 1.0);

    let results = load(&device, PROGRAM, "both").call(args![device.array(&[1f32, 2.0]).unwrap(), &[0i64]]).unwrap();
    assert_eq!(results.to_vec::<f32>("y").unwrap(), [9.0, 2.0]);
    assert_eq!(results.to_vec::<f32>("z").unwrap(), [1.0, 2.0]);
}

#[test]
fn a_slice_on_the_host_is_never_written() {
    let (device, items) = (support::device(), ramp(1 << 17));
    let results = load(&device, PROGRAM, "put").call(args![&items, &[0i64], &[9f32]]).unwrap();
    assert_eq!((results.to_vec::<f32>(0).unwrap()[0], items[0]), (9.0, 0.0));
}

#[test]
fn only_a_call_that_runs_takes_the_array_and_a_failure_spoils_no_other_handle() {
    for device in [support::device(), Device::host()] {
        let (put, kept) = (load(&device, PROGRAM, "put"), device.array(&ramp(4)).unwrap());
        let arguments = args![kept.clone(), &[0i64, 1], &[9f32]];
        put.prepare(arguments).unwrap();
        assert_fails(put.call(&arguments[..2]), "takes 3 arguments");
        assert_fails(put.call(arguments), "out of bounds");
        assert_fails(put.call(arguments), "was given up");
        assert_eq!(kept.to_vec().unwrap(), ramp(4));
    }
}
