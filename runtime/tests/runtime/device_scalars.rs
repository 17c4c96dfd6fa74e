//! Scalars that go from one call to the next without leaving the device.

use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Device, Error, args, f16};

use crate::support::{self, assert_fails, load, ramp};

const PROGRAM: &str = "
entry pick(x: f32[n], at: i64) -> (y: f32, count: i64, half: i64) { (x[at], n, i64(x[at]) / 2) }
entry scale(a: f32, x: f32[n]) -> (y: f32[n]) { map i in 0..n { a * x[i] } }
entry mean(x: f32[n], at: i64[m]) -> (y: f32) { reduce(+) i in 0..m { x[at[i]] } / f32(m) }
entry count(n: i64) -> (y: i64[n]) { map i in 0..n { i } }
entry sized(n: i64, x: f32[n]) -> (y: i64) { n }
entry echo(a: bool, b: i8, c: u16, d: f16, e: u64) -> (v: bool, w: i8, x: u16, y: f16, z: u64) { (a, b, c, d, e) }";

fn everywhere() -> [Device; 3] {
    let [shared, apart] = support::both_memory_models();
    [shared, apart, Device::host()]
}

#[test]
fn a_pending_scalar_feeds_the_next_call() {
    for device in everywhere() {
        let (pick, scale, x) = (load(&device, PROGRAM, "pick"), load(&device, PROGRAM, "scale"), ramp(8));
        let first = pick.enqueue(args![&x, 6i64]).unwrap();
        let second = pick.enqueue(args![&x, first.scalar::<i64>("half").unwrap()]).unwrap();
        let factor = second.scalar::<f32>("y").unwrap();
        assert_eq!(scale.call(args![&factor, &[1f32, 2.0]]).unwrap().to_vec::<f32>(0).unwrap(), [3.0, 6.0]);
        // The first call has been waited for by now, and `count` never was on the device.
        assert_eq!(first.scalar::<f32>("y").unwrap().to_vec().unwrap(), [6.0]);
        assert_eq!(first.scalar::<i64>("count").unwrap().to_vec().unwrap(), [8]);

        let element = device.array(&x).unwrap().slice(5..6).unwrap().reshape(&[]).unwrap();
        assert_eq!(scale.call(args![&element, &[2f32]]).unwrap().to_vec::<f32>(0).unwrap(), [10.0]);
        assert_fails(first.scalar::<i64>("y"), "holds f32");
        assert_fails(pick.call(args![&x, &factor]), "`at` must be i64");
        assert_fails(scale.enqueue(args![1f32, &x]).unwrap().any_scalar("y"), "not a scalar");
    }
}

#[test]
fn scalars_of_every_size_pass_through() {
    for device in everywhere() {
        let echo = load(&device, PROGRAM, "echo");
        let arguments = args![true, -3i8, 515u16, f16::from_f32(1.5), u64::MAX - 1];
        let mut pending = echo.enqueue(arguments).unwrap();
        for _ in 0..2 {
            let scalars: Vec<_> = (0..5).map(|position| pending.any_scalar(position).unwrap().into()).collect();
            pending = echo.enqueue(&scalars).unwrap();
        }
        assert_eq!(pending.wait().unwrap().to_host().unwrap(), echo.call(arguments).unwrap().to_host().unwrap());
    }
}

#[test]
fn a_scalar_that_steers_the_host_is_waited_for() {
    for device in everywhere() {
        let first = load(&device, PROGRAM, "pick").enqueue(args![&ramp(8), 6i64]).unwrap();
        let three = first.scalar::<i64>("half").unwrap();
        assert_eq!(load(&device, PROGRAM, "count").call(args![&three]).unwrap().to_vec::<i64>(0).unwrap(), [0, 1, 2]);

        let sized = load(&device, PROGRAM, "sized");
        assert_eq!(sized.call(args![&three, &ramp(3)]).unwrap().scalar::<i64>(0).unwrap(), 3);
        assert!(matches!(sized.call(args![&three, &ramp(4)]), Err(Error::Arguments(_))));

        let options = Options { fixed: [("n".into(), 4i64.into())].into(), ..Options::default() };
        let fixed = device.load(&Program::parse(PROGRAM).unwrap(), Some("count"), &options).unwrap();
        assert_fails(fixed.call(args![&three]), "specialized for `n` = 4");
    }
}

#[test]
fn a_failure_follows_the_scalar_and_shows_only_at_a_wait() {
    for device in support::both_memory_models() {
        let (pick, x) = (load(&device, PROGRAM, "pick"), device.array(&ramp(8)).unwrap());
        let outside = device.filled(&[], 8i64).unwrap();
        let failed = pick.enqueue(args![&x, &outside]).unwrap();
        // A call that waited for its scalar would fail here.
        let scaled = load(&device, PROGRAM, "scale").enqueue(args![failed.scalar::<f32>("y").unwrap(), &x]).unwrap();
        assert_fails(scaled.array::<f32>(0).unwrap().to_vec(), "out of bounds");
        assert_fails(scaled.wait(), "out of bounds");
        for name in ["half", "count"] {
            let size = failed.scalar::<i64>(name).unwrap();
            assert_fails(load(&device, PROGRAM, "count").enqueue(args![&size]), "out of bounds");
            assert_fails(pick.call(args![&ramp(9), &size]), "out of bounds");
        }
    }
}

#[test]
fn a_queued_call_does_not_wait_to_finish_its_scalar_result() {
    let device = support::device();
    let (mean, x) = (load(&device, PROGRAM, "mean"), device.array(&ramp(8)).unwrap());
    mean.prepare(args![&x, &[1i64, 4]]).unwrap();
    let built = device.build_stats();
    assert_eq!(mean.call(args![&x, &[1i64, 4]]).unwrap().scalar::<f32>(0).unwrap(), 2.5);
    assert_eq!(mean.enqueue(args![&x, &[1i64, 4]]).unwrap().scalar::<f32>(0).unwrap().to_vec().unwrap(), [2.5]);
    assert_eq!(device.build_stats(), built);
    assert_fails(mean.enqueue(args![&x, &[1i64, 8]]).unwrap().wait(), "out of bounds");
}
