//! `hist` and `sort`, on data and targets that reach each of their methods.

use cltailor::clinfo::Target;
use cltailor::codegen::{HostArray, HostValue, Options, Program, Scalar, ScalarType, specialize};
use cltailor::runtime::{Entry, args};
use fastrand::Rng;

use crate::harness::{DEVICE, Subject, assert_ran, both_kinds, call, edited, scalars, small_gpu};
use crate::support::Variants;
use crate::watchdog::cutting_device;

/// The bits of random keys: even, crowded with outliers, in nested clusters, few, and all one.
const SPREADS: [fn(&mut Rng) -> u64; 5] = [
    |rng| rng.u64(..),
    |rng| if rng.u32(..500) == 0 { rng.u64(..) } else { rng.u64(..1000) },
    |rng| rng.u64(..) & 0x8100_4002_8040_01ff,
    |rng| rng.u64(..3) << 7,
    |_| u64::MAX,
];

fn array(scalar: ScalarType, len: usize, bits: impl Fn(&mut Rng) -> u64) -> HostValue {
    let mut rng = Rng::with_seed(len as u64);
    let values: Vec<_> = (0..len).map(|_| Scalar::from_bits(scalar, bits(&mut rng))).collect();
    HostArray::from_scalars(scalar, &[len], values).unwrap().into()
}

fn check_keys(subject: &Subject, scalar: ScalarType, lengths: &[usize]) -> Vec<String> {
    let check = |len| SPREADS.iter().flat_map(move |&bits| subject.check(&[array(scalar, len, bits)]));
    lengths.iter().copied().flat_map(check).collect()
}

/// Checks a program that takes `x: u32[n]` and `bins`.
fn check_bins(subject: &Subject, cases: &[[usize; 2]]) -> Vec<String> {
    let check = |[len, bins]: [usize; 2]| {
        let spreads = [SPREADS[0], SPREADS[1], SPREADS[3]].into_iter();
        spreads.flat_map(move |bits| subject.check(&[array(ScalarType::U32, len, bits), (bins as i64).into()]))
    };
    cases.iter().copied().flat_map(check).collect()
}

fn odd_gpus() -> Vec<Target> {
    let gpu = |group, lanes| {
        let edits = [("device.compute_units", 2), ("device.max_work_group_size", group), ("derived.cu_width", lanes)];
        edited("nvidia-h100", &edits)
    };
    vec![gpu(1, 1), gpu(12, 8), gpu(192, 64)]
}

/// A `hist` of one value for each `v` of `x`. A few of its bins are out of range on each side.
fn hist(helpers: &str, results: &str, operator: &str, value: &str) -> String {
    format!(
        "{helpers} entry f(x: u32[n], bins: i64) -> ({results}) {{
            hist(bins, {operator}) i in 0..n {{ let v = x[i]; (i64(v % u32(bins + 4)) - 2, {value}) }}
        }}"
    )
}

const PAIRS: &str = "fn better(a: (u32, i64), b: (u32, i64)) -> (u32, i64) {
    if a.0 > b.0 || (a.0 == b.0 && a.1 < b.1) { a } else { b }
}";
const SIZES: [[usize; 2]; 8] =
    [[0, 5], [9, 0], [1, 1], [1000, 3], [30_011, 7], [30_011, 300], [17_000, 20_000], [100, 70_000]];

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn sorts_are_stable_for_every_key() {
    for scalar in [ScalarType::I8, ScalarType::F32, ScalarType::I64] {
        let text = format!("entry f(x: {scalar}[n]) -> (order: i32[n]) {{ sort i in 0..n {{ (x[i], i32(i)) }} }}");
        let ran = check_keys(&Subject::new(&text), scalar, &[0, 1, 25, 700, 33_000]);
        assert_ran(&ran, &["serial", "buckets", "compare"]);
        assert!(!ran.contains(&"portable".into()));
    }
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn sorts_keys_alone() {
    let subject = Subject::new(include_str!("../../examples/kernels/sort_keys.kir"));
    check_keys(&subject, ScalarType::U32, &[2, 24, 2048, 32_768]);
    // Most of these share a bucket, which is then too large for the cache.
    let crowded = |rng: &mut Rng| if rng.u32(..20) == 0 { rng.u64(..) } else { rng.u64(..1 << 18) };
    subject.check(&[array(ScalarType::U32, 290_000, crowded)]);
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn sorts_carry_or_gather_any_values() {
    let cases = [
        ("k: u32[n], order: i64[n]", "(x[i], (x[i], i))"),
        ("a: bool[n], b: u64[n], c: u32[n]", "(x[n - 1 - i] * 77, (x[i] > 9, u64(x[i]) << 20, x[i]))"),
        ("a: u64[n], b: u64[n], c: u8[n]", "(i64(x[i] % 1000) - 500, (u64(i) * 3, u64(x[i]), u8(i)))"),
    ];
    for (results, body) in cases {
        let text = format!("entry f(x: u32[n]) -> ({results}) {{ sort i in 0..n {{ {body} }} }}");
        check_keys(&Subject::new(&text), ScalarType::U32, &[300, 33_001]);
    }
}

#[test]
fn hists_of_bytes() {
    let subject = Subject::new(include_str!("../../examples/kernels/histogram.kir"));
    assert_ran(&check_keys(&subject, ScalarType::U8, &[0, 1, 999, 70_001]), &["replicated", "private", "local"]);
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn hists_with_atomics() {
    let packed = "fn both(a: (u8, i16), b: (u8, i16)) -> (u8, i16) { (a.0 + b.0, max(a.1, min(b.1, 32767))) }";
    let cases = [
        hist("", "a: i64[bins], b: u64[bins], c: i8[bins]", "+", "(1, u64(v) * 9999, i8(v))"),
        hist("", "a: i16[bins], b: f32[bins], c: i64[bins]", "min", "(i16(v), f32(v), i64(i32(v)) << 9)"),
        hist("", "a: bool[bins], b: u64[bins]", "^", "(v > 500, u64(v) << 17)"),
        hist(packed, "a: u8[bins], b: i16[bins]", "commutative both, (0u8, -32768i16)", "(u8(v), i16(v >> 3))"),
    ];
    for text in cases {
        let ran = check_bins(&Subject::new(&text), &SIZES);
        assert_ran(&ran, if text.contains("commutative") { &["local"] } else { &["local", "cached"] });
    }
}

#[test]
fn hists_of_floats() {
    let subject = Subject::new(&hist("", "sums: f32[bins]", "+", "f32(v % 8)"));
    assert_ran(&check_bins(&subject, &SIZES), &["own tables", "local"]);
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn hists_with_any_operator() {
    let text = hist(PAIRS, "best: u32[bins], at: i64[bins]", "commutative better, (0u32, 1 << 40)", "(v >> 20, i)");
    assert_ran(&check_bins(&Subject::new(&text), &SIZES), &["own tables", "private"]);
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn odd_groups_sort_and_bin() {
    let on = |text: &str| Subject::on(text, &odd_gpus(), &Options::default());
    let sort = "entry f(x: u16[n]) -> (order: i64[n]) { sort i in 0..n { (x[i], i) } }";
    check_keys(&on(sort), ScalarType::U16, &[100, 5000]);
    check_bins(&on(&hist("", "sums: u32[bins]", "+", "v")), &[[9000, 7], [9000, 20_000]]);
}

/// Small enough for Oclgrind.
#[test]
fn keyed_sinks_in_groups_of_64_with_little_local_memory() {
    let edits = [("device.compute_units", 2), ("device.max_work_group_size", 64), ("device.local_mem_bytes", 4096)];
    let on = |text: &str| Subject::on(text, &[edited("amd-mi100", &edits)], &Options::default());
    let keys = |len| array(ScalarType::U32, len, SPREADS[1]);
    let sort = on("entry f(x: u32[n]) -> (y: u32[n]) { sort i in 0..n { (i8(x[i]), x[i]) } }");
    assert_ran(&[100, 1500].map(|len| sort.check(&[keys(len)])).concat(), &["compare", "passes"]);
    let sums = on(&hist("", "a: i64[bins], b: u64[bins]", "+", "(1, u64(v) << 30)"));
    assert_ran(&[9i64, 900].map(|bins| sums.check(&[keys(9000), bins.into()])).concat(), &["local", "cached"]);
    let best = on(&hist(PAIRS, "a: u32[bins], b: i64[bins]", "commutative better, (0u32, 1 << 40)", "(v, i)"));
    assert_ran(&[3i64, 16_000].map(|bins| best.check(&[keys(700), bins.into()])).concat(), &["own tables", "passes"]);
}

#[test]
fn an_operator_never_sees_a_dropped_value() {
    let text = "fn add(a: u32, b: u32) -> u32 { assert(b != 1 << 30, \"dropped\"); a + b }
        entry f(x: u32[n], bins: i64) -> (sums: u32[bins]) {
            hist(bins, commutative add, 0u32) i in 0..n { if x[i] % 2 == 0 { (-1, 1u32 << 30) } else { (i % bins, 1u32) } }
        }";
    check_bins(&Subject::new(text), &[[20_000, 5], [20_000, 20_000]]);
}

/// A kernel with an open loop returns at once if an earlier one has failed, which is before its barriers.
#[test]
fn a_hist_follows_a_kernel_that_can_fail() {
    let text = format!(
        "{PAIRS} entry f(x: u32[n]) -> (y: u32[n], best: u32[7], at: i64[7]) {{
            let y = map i in 0..n {{ x[i64(x[i] % 2)] }};
            let (best, at) = hist(7, commutative better, (0u32, 1 << 40)) i in 0..n {{
                var a = x[i];
                while a % 3 != 0 {{ a += 7; }}
                (i % 9, (a, i))
            }};
            (y, best, at)
        }}"
    );
    assert_ran(&Subject::on(&text, &[small_gpu()], &Options::default()).check_sizes(&[("n", 720)]), &["own tables"]);
}

#[test]
fn a_failing_key_fails_the_sort() {
    let text = "entry f(x: u32[n]) -> (y: u32[n]) { sort i in 0..n { (x[i + 1], x[i]) } }";
    for entry in Subject::on(text, &both_kinds(), &Options::default()).entries {
        for len in [10, 40_000] {
            let error = call(&entry, &[array(ScalarType::U32, len, SPREADS[0])]).expect_err("an index is past the end");
            assert!(error.to_string().contains(&len.to_string()), "{error}");
        }
    }
}

/// A CPU's driver runs each group to its end, so a group may wait for those that started before it.
/// They may be in an earlier piece of a launch that is cut.
#[test]
#[allow(unsafe_code, reason = "only a plan can hold a capability that the device does not report")]
fn tiles_look_back() {
    let text = "entry f(x: f32[n]) -> (order: i32[n]) { sort i in 0..n { (x[i], i32(i)) } }";
    let mut subject = Subject::on(text, &[small_gpu()], &Options::default());
    let cutting = cutting_device();
    subject.entries.push(cutting.load_as(&small_gpu(), &subject.program, None, &Options::default()).unwrap());
    if DEVICE.target().unwrap().is_cpu() {
        let snapshot = small_gpu().on_device(DEVICE.target().unwrap()).to_toml();
        let target = Target::from_toml(&snapshot.replace("forward_progress = false", "forward_progress = true"));
        let plan = specialize(&subject.program, None, &target.unwrap(), &Options::default()).unwrap();
        // SAFETY: the plan is as `specialize` made it.
        subject.entries = [&*DEVICE, &cutting].map(|device| unsafe { device.load_plan(plan.clone()) }.unwrap()).into();
    }
    let waits = DEVICE.target().is_some_and(|own| own.is_cpu() || own.capabilities().forward_progress);
    assert_ran(&check_keys(&subject, ScalarType::F32, &[10_240, 21_001]), &[if waits { "sweep" } else { "passes" }]);
}

/// Sums `len` tenths into `used` of the `bins`, in runs of 2^`run` elements, and gives the variants that ran.
/// A long sum in one accumulator would be off by a thousandth and more.
fn check_tenths(entry: &Entry, len: i64, cases: &[[i64; 3]]) -> Vec<String> {
    let mut ran = Vec::new();
    for &[bins, used, run] in cases {
        let results = entry.call(args![len, bins, used, run]).unwrap();
        let variant = results.variants().next().unwrap().1.to_string();
        for sums in results.to_host().unwrap() {
            let sums = scalars(&sums);
            let tolerance = if sums[0].scalar_type() == ScalarType::F32 { 1e-5 } else { 1e-13 };
            for sum in &sums[..used as usize] {
                let error = sum.to_float() / (0.1 * (len / used) as f64) - 1.0;
                assert!(error.abs() < tolerance, "`{variant}` is off by {error} in {used} of {bins} bins");
            }
        }
        ran.push(variant);
    }
    ran
}

fn tenths(results: &str, operator: &str, value: &str) -> Program {
    let text = format!(
        "fn add(a: f32, b: f32) -> f32 {{ if a < 0.0 {{ b }} else {{ a + b }} }}
        entry f(n: i64, bins: i64, used: i64, run: i64) -> ({results}) {{
            hist(bins, {operator}) i in 0..n {{ ((i >> run) & (used - 1), {value}) }}
        }}"
    );
    Program::parse(&text).unwrap()
}

#[test]
fn float_hists_are_as_accurate_as_reductions() {
    let cases = [[2, 1, 0], [200, 1, 0], [1024, 256, 10], [70_000, 1, 0], [70_000, 1024, 0]];
    let programs = [
        tenths("a: f32[bins]", "+", "0.1"),
        tenths("a: f32[bins]", "commutative add, 0.0", "0.1"),
        tenths("a: f64[bins], b: f32[bins]", "+", "(0.1f64, 0.1)"),
    ];
    for (number, program) in programs.iter().enumerate() {
        let mut ran = Vec::new();
        for target in both_kinds() {
            let entry = DEVICE.load_as(&target, program, None, &Options::default()).unwrap();
            // Sorting by bin takes many kernels, which are the same for every operator.
            let cases = if number == 0 || target.is_cpu() { &cases[..] } else { &cases[..3] };
            ran.extend(check_tenths(&entry, 1 << 19, cases));
        }
        assert_ran(&ran, &["replicated", "private", "own tables", "local"]);
    }
    let watched = edited("amd-mi100", &[("device.compute_units", 1)]);
    let portable = Variants::Portable.load(&DEVICE, &watched, &programs[0], &Options::default()).unwrap();
    check_tenths(&portable, 1 << 22, &cases[3..]);
}

/// Only a target with an atomic float sum takes this method unasked.
#[test]
fn float_hists_in_global_memory_are_accurate() {
    let mut options = Options::default();
    let table = "group = 64\naxes = [{ lanes = 64 }]\nbinning = { method = \"cached\", slots = 16 }";
    options.schedules.insert("hist1".into(), toml::from_str(table).unwrap());
    let entry = DEVICE.load_as(&small_gpu(), &tenths("a: f32[bins]", "+", "0.1"), None, &options).unwrap();
    assert_eq!(check_tenths(&entry, 1 << 20, &[[9000, 1, 0], [9000, 64, 0], [9000, 1024, 4]]), ["pinned"; 3]);
}
