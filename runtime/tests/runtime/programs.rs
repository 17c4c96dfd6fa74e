//! From a program's text to its results, on the device and on `host` alike.

use cltailor_clinfo::{Endianness, Target};
use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Argument, Device, Entry, Error, OpenOptions, args, impl_item};

use crate::support::{self, assert_fails, ramp};

const PROGRAM: &str = "
struct Line { slope: f32, lift: f32, active: bool }
entry apply(line: Line, x: f32[n]) -> (y: f32[n], peak: f32) {
    let y = map i in 0..n { if line.active { line.slope * x[i] + line.lift } else { x[i] } };
    (y, reduce(max) i in 0..n { y[i] })
}
entry total(x: f32[n]) -> (sum: f32) { reduce(+) i in 0..n { x[i] } }
entry pick(x: f32[n], at: i64[m]) -> (y: f32[m]) { map i in 0..m { x[at[i]] } }
fn dot(a: f32[k], b: f32[k]) -> f32 { reduce(+) i in 0..k { a[i] * b[i] } }
entry inner(x: f32[n], y: f32[m]) -> (z: f32) { dot(x, y) }";

#[repr(C)]
#[derive(Clone, Copy, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
struct Line {
    slope: f32,
    lift: f32,
    active: bool,
    padding: [u8; 3],
}
impl_item!(Line { slope, lift, active });

fn program() -> Program {
    Program::parse(PROGRAM).unwrap()
}

fn everywhere(name: &str) -> [Entry; 2] {
    [support::device(), Device::host()].map(|device| device.load(&program(), Some(name), &Options::default()).unwrap())
}

#[test]
fn structs_slices_and_views_go_in_and_arrays_and_scalars_come_out() {
    let (line, items) = (Line { slope: 1.0, lift: 2.0, active: true, padding: [0; 3] }, ramp(70_002));
    for entry in everywhere("apply") {
        let view = entry.device().array(&items).unwrap().slice(1..70_000).unwrap();
        for x in [Argument::from(&items[1..70_000]), Argument::from(&view)] {
            let results = entry.call(&[x.named("x"), Argument::record(&line)]).unwrap();
            assert_eq!(results.to_vec::<f32>("y").unwrap(), items[3..]);
            assert_eq!(results.scalar::<f32>("peak").unwrap(), 70_001.0);
        }
    }
}

#[test]
fn an_empty_reduction_gives_the_neutral_element() {
    for entry in everywhere("total") {
        assert_eq!(entry.enqueue(args![&ramp(0)]).unwrap().wait().unwrap().scalar::<f32>(0).unwrap(), 0.0);
    }
}

#[test]
fn a_sum_has_the_same_bits_wherever_its_slice_lies() {
    let [entry, _] = everywhere("total");
    let items: Vec<f32> = (1..100_000).map(|index| 1.0 / index as f32).collect();
    let sum = |x: Argument| entry.call(&[x]).unwrap().scalar::<f32>(0).unwrap();
    let expected = sum((&entry.device().array(&items).unwrap()).into());
    for shift in 0..32 {
        assert_eq!(sum([&vec![0.0; shift], &items[..]].concat()[shift..].into()), expected);
    }
}

#[test]
fn a_fault_reads_the_same_as_the_reference_evaluators() {
    let [on_device, on_host] = everywhere("pick").map(|entry| {
        assert_fails(entry.call(args![&ramp(3), &[0i64, -(1 << 40), 2]]), "index -1099511627776").to_string()
    });
    assert_eq!(on_device, on_host);
}

#[test]
fn sizes_that_disagree_name_their_arguments() {
    for entry in everywhere("inner") {
        let message = assert_fails(entry.call(args![&ramp(3), &ramp(2)]), "axis 0 of argument `y`, is 2").to_string();
        assert!(message.contains("axis 0 of argument `x`, is 3"), "{message}");
        let fixed = Options { fixed: [("m".into(), 3i64.into())].into(), ..Options::default() };
        let entry = entry.device().load(&program(), Some("inner"), &fixed).unwrap();
        assert_fails(entry.call(args![&ramp(3), &ramp(2)]), "`m` = 3, but got 2 from axis 0 of argument `y`");
    }
}

#[test]
fn the_code_for_another_target_runs_unless_its_byte_order_differs() {
    let (device, mut target) = (support::device(), Target::from_catalog("nvidia-h100").unwrap());
    target.device.max_work_group_size = 32;
    let entry = device.load_as(&target, &program(), Some("total"), &Options::default()).unwrap();
    assert_eq!(entry.plan().unwrap().target, target.name());
    assert_eq!(entry.call(args![&ramp(1001)]).unwrap().scalar::<f32>(0).unwrap(), 500_500.0);
    target.device.endianness = Endianness::Big;
    let refused = device.load_as(&target, &program(), Some("total"), &Options::default());
    assert!(matches!(assert_fails(refused, "endian"), Error::Unmet(_)));
}

#[test]
fn a_wrong_selector_or_entry_is_an_error_with_the_candidates() {
    support::isolate();
    assert_fails(Device::open("no such device"), "host");
    assert_fails(Device::open_for(&program(), Some("missing")), "total");
    assert!(Device::open("host").unwrap().is_host());
}

#[test]
fn a_missing_driver_is_an_error_that_says_what_to_install() {
    if support::role().is_none() {
        let nothing = tempfile::tempdir().unwrap();
        let mut child = support::child("driverless");
        child.env("OCL_ICD_VENDORS", nothing.path()).env_remove("OCL_ICD_FILENAMES").env_remove("CLTAILOR_DEVICE");
        return support::assert_passes(&mut child);
    }
    assert!(matches!(assert_fails(support::try_open(&support::options()), "nstall"), Error::NoDevice(_)));
}

#[test]
fn a_score_is_made_of_two_rates() {
    let score = support::open(OpenOptions { memory_limit: Some(1 << 20), ..support::options() }).score().unwrap();
    let [low, high] = [f64::min, f64::max].map(|pick| pick(score.gigabytes_per_second, score.gigaflops));
    assert!(0.0 < low && (low..=high).contains(&score.value()) && high.is_finite(), "{score:?}");
}
