//! Branches and loops outside any body, with arrays and with scalars that the device computes.

use cltailor::clinfo::Target;
use cltailor::codegen::{HostArray, Options, Program, specialize};
use cltailor::runtime::args;

use crate::harness::{DEVICE, Subject, arguments};
use crate::support::load_edited;

#[test]
fn variables_take_arrays_of_other_lengths() {
    let subject = Subject::new(
        "entry f(x: i32[n], turns: i64) -> (a: i32[_], b: i32[_], sum: i32) {
            var a = [1i32, 2];
            var b = x;
            var sum = 0i32;
            for t in 0..turns {
                sum += a[len(a) - 1];
                let old = a;
                a = if t == 1 { b } else { [sum, i32(t), 7] };
                b = old;
            }
            (a, b, sum)
        }",
    );
    for turns in 0..4 {
        subject.check_sizes(&[("n", 9), ("turns", turns)]);
    }
}

#[test]
fn device_scalars_steer_and_are_carried() {
    let subject = Subject::new(
        "entry f(x: i32[n], turns: i64) -> (y: i32[_], carried: i32, count: i64) {
            var y = x;
            var carried = 1i32;
            var other = 2i32;
            for t in 0..turns {
                let old = carried;
                carried = other + reduce(+) i in 0..len(y) { y[i] * old };
                other = old;
            }
            var count = 0;
            while reduce(max) i in 0..len(y) { y[i] } > 0 {
                if count == turns { break; }
                y = if y[0] % 2 == 0 { map i in 1..len(y) { y[i] - 1 } } else { scatter(y) i in 0..1 { (i, y[0] + 1) } };
                count += 1;
            }
            (y, carried, count)
        }",
    );
    for [n, turns] in [[0, 2], [40, 0], [40, 3], [41, 99]] {
        subject.check_sizes(&[("n", n), ("turns", turns)]);
    }
}

#[test]
fn a_loop_without_an_end_stops_at_a_failure() {
    let subject = Subject::new(
        r#"entry f(x: i32[n], turns: i64) -> (y: i32[n]) {
            var y = x;
            for t in 0..turns { y = map i in 0..n { assert(y[i] < 20, "diverged"); y[i] + 1 }; }
            y
        }"#,
    );
    let x = arguments(&subject.program, &[("n", 50), ("turns", 0)]).remove(0);
    assert!(subject.check_fault(&[x, i64::MAX.into()]).ends_with("diverged"));
}

#[test]
fn a_small_loop_whose_one_kernel_cannot_run_goes_launch_by_launch() {
    let program = Program::parse(
        "entry f(x: i32[n], turns: i64) -> (y: i32[n]) {
            var y = x;
            for t in 0..turns { y = map i in 0..n { y[i] + 2 * y[n - 1 - i] }; }
            y
        }",
    )
    .unwrap();
    let cpu = Target::from_catalog("pocl-avx2").unwrap().on_device(DEVICE.target().unwrap());
    for (has_variants, expected) in [(true, "loop1"), (false, "map1")] {
        let mut plan = specialize(&program, None, &cpu, &Options::default()).unwrap();
        assert!(plan.essential_launches().iter().map(|launch| &launch.name).eq(["map1"]));
        plan.launches.iter_mut().find(|launch| launch.name == "loop1").unwrap().retain_variants(|_| has_variants);
        let entry = load_edited(&DEVICE, plan).unwrap();
        let results = entry.call(args![&[1i32, 2, 3], 2i64]).unwrap();
        assert_eq!(results.to_vec::<i32>(0).unwrap(), [17, 18, 19]);
        assert!(results.variants().map(|(launch, _)| launch).eq([expected]));
    }
}

#[test]
fn scalar_code_that_shares_kernels_gives_its_values_and_its_failures() {
    let subject = Subject::new(
        r#"entry f(x: i32[n], p: i64[4], k: i64) -> (y: i32[_], last: i32) {
            let sums = scan(+) i in 0..n { x[i] };
            assert(p[0] != 7 && p[1] != 7, "not seven");
            let (first, at) = (x[k], sums[p[1]] / i32(p[2]));
            (map i in 0..p[3] { first + at * i32(i) }, sums[n - 1])
        }"#,
    );
    let args = |p: [i64; 4], k: i64| {
        [HostArray::from_slice(&[3i32, 1, 4, 1, 5]).into(), HostArray::from_slice(&p).into(), k.into()]
    };
    subject.check(&args([0, 2, 2, 6], 4));
    assert!(subject.check_fault(&args([0, 2, 2, 6], 5)).contains("index 5 is out of bounds for axis 0 of `x`"));
    assert!(subject.check_fault(&args([0, 9, 2, 6], 4)).contains("index 9 is out of bounds for axis 0 of `sums`"));
    assert!(subject.check_fault(&args([0, 2, 0, 6], 4)).ends_with("integer division by zero"));
    // The assertion stands before the loads that would fail too.
    assert!(subject.check_fault(&args([0, 7, 2, 6], 5)).ends_with("not seven"));
}

#[test]
fn memory_follows_what_is_alive() {
    let subject = Subject::new(
        "entry f(x: f32[n], m: i64) -> (y: f32[2]) {
            map r in 0..2 {
                var own = map j in 0..m { x[j % n] };
                own[r] = 5.0;
                own[m - 1] + own[1]
            }
        }",
    );
    // Work-items that have no element get no memory for one.
    let options = cltailor::runtime::OpenOptions { cache: None, memory_limit: Some(256 << 20), ..Default::default() };
    let device = options.open_device(DEVICE.info().unwrap()).unwrap();
    for target in crate::harness::both_kinds() {
        let entry = device.load_as(&target, &subject.program, None, &Default::default()).unwrap();
        assert_eq!(entry.call(args![&[2f32], 1i64 << 23]).unwrap().to_vec::<f32>(0).unwrap(), [4.0, 7.0]);
    }
}
