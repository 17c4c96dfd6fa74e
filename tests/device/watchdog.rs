//! Code for a device with a watchdog, run with a limit of zero, so that every launch is cut as finely as it can be.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use cltailor::clinfo::{Requirements, Target};
use cltailor::codegen::plan::Plan;
use cltailor::codegen::{HostValue, Options, Program, specialize};
use cltailor::runtime::{Device, OpenOptions};

use crate::harness::{DEVICE, Subject, arguments, call, edited};
use crate::support::{Variants, with_edits};

/// `dear` has a loop whose length the host cannot know. `chain` does not commute.
const HELPERS: &str = "fn dear(v: u32) -> u32 { var a = v + 1; while a % 3 != 0 { a = a + 7; } a }
    fn chain(a: (u32, u32), b: (u32, u32)) -> (u32, u32) { (a.0 * b.0, a.1 * b.0 + b.1) }";
/// No work-item may take more elements than this if each has such a loop.
const FEW_ELEMENTS: usize = 16;

fn with_watchdog(name: &str, units: i64) -> Target {
    with_edits(&edited(name, &[("device.compute_units", units)]), [("device.kernel_timeout", Some(true.into()))])
}

fn gpu() -> Target {
    with_watchdog("nvidia-h100", 2)
}

fn program(entry: &str) -> Program {
    Program::parse(&format!("{HELPERS} {entry}")).unwrap_or_else(|error| panic!("{error}"))
}

/// A device of its own, whose profile no other test adds to.
pub fn cutting_device() -> Device {
    let options = OpenOptions { cache: None, tuning: None, strict: true, ..OpenOptions::default() };
    let options = OpenOptions { launch_limit: Some(Duration::ZERO), ..options };
    let device = options.open(None, &Requirements::default()).unwrap();
    device.set_profiling(true);
    device
}

/// Checks a program against the evaluator, and gives for each launch how often its most finely cut kernel was enqueued.
fn launches(device: &Device, target: &Target, variants: Variants, entry: &str, sizes: &[(&str, usize)]) -> Launches {
    let program = program(entry);
    let entries = vec![variants.load(device, target, &program, &Options::default()).unwrap()];
    Subject { program, entries, tolerance: 0.0 }.check_sizes(sizes);
    let mut by_kernel = HashMap::new();
    for command in device.take_profile().unwrap().commands {
        if command.subject.kernel.is_some() {
            *by_kernel.entry(command.subject).or_insert(0) += 1;
        }
    }
    let mut counts = Launches::new();
    for (subject, count) in by_kernel {
        let most = counts.entry(subject.name.to_string()).or_default();
        *most = count.max(*most);
    }
    counts
}

type Launches = BTreeMap<String, usize>;

/// Checks that no launch ran `dear` more than a few times in each work-item, in the usual variants and in `portable`.
/// `launch` is the one that runs it, for all `rows` times `n` elements.
fn check_cut(entry: &str, launch: &str, rows: usize) {
    let device = cutting_device();
    let units = device.target().unwrap().compute_units() as usize;
    for (variants, group, len) in [(Variants::All, 256, 40_001), (Variants::Portable, 1, 1201)] {
        let len = len / rows;
        let counts = launches(&device, &gpu(), variants, entry, &[("n", len), ("rows", rows)]);
        let most = counts.get(launch).copied();
        let least = (rows * len).div_ceil(units * group * FEW_ELEMENTS);
        assert!(most.is_some_and(|most| most >= least), "{entry}: fewer than {least} in {counts:?}");
    }
}

#[test]
fn reductions_are_cut() {
    let whole = "entry f(x: u32[n]) -> (a: u32, b: u32) { reduce(chain, (1, 0)) i in 0..n { (3, dear(x[i])) } }";
    check_cut(whole, "reduce1", 1);
    let rows =
        "entry f(x: u32[rows, n]) -> (y: u32[rows]) { map r in 0..rows { reduce(+) i in 0..n { dear(x[r, i]) } } }";
    check_cut(rows, "map1", 5);
    let columns = rows.replace("[rows, n]", "[n, rows]").replace("[r, i]", "[i, r]");
    check_cut(&columns, "map1", 5);
}

#[test]
fn a_long_reduction_inside_another_operation_is_cut() {
    let row = "reduce(+) i in 0..n { dear(x[r, i]) }";
    let whole = format!("entry f(x: u32[rows, n]) -> (y: u32) {{ reduce(^) r in 1..rows {{ {row} }} }}");
    let kept = format!("entry f(x: u32[rows, n]) -> (y: u32[_]) {{ filter r in 0..rows {{ (r != 1, {row}) }} }}");
    let device = cutting_device();
    for (entry, producer) in [(whole, "reduce1-values"), (kept, "filter1-values")] {
        let counts = launches(&device, &gpu(), Variants::All, &entry, &[("rows", 3), ("n", 20_000)]);
        assert!(counts.get(producer).is_some_and(|&pieces| pieces > 3), "{entry}: {counts:?}");
    }
}

#[test]
fn prefixes_are_cut() {
    let scan = "entry f(x: u32[n]) -> (a: u32[n], b: u32[n]) { scan(chain, (1, 0)) i in 0..n { (3, dear(x[i])) } }";
    check_cut(scan, "scan1", 1);
    check_cut("entry f(x: u32[n]) -> (y: i64[_]) { filter i in 0..n { (dear(x[i]) > 9, i) } }", "filter1", 1);
    let rows =
        "entry f(x: u32[rows, n]) -> (y: u32[rows, n]) { map r in 0..rows { scan(+) i in 0..n { dear(x[r, i]) } } }";
    check_cut(rows, "map1", 2);
}

#[test]
fn hists_and_sorts_are_cut() {
    for bins in [7, 9000] {
        let hist = format!(
            "entry f(x: u32[n]) -> (y: u32[{bins}]) {{ hist({bins}, +) i in 0..n {{ (i % {bins}, dear(x[i])) }} }}"
        );
        check_cut(&hist, "hist1", 1);
    }
    check_cut("entry f(x: u32[n]) -> (y: i32[n]) { sort i in 0..n { (u8(dear(x[i])), i32(i)) } }", "sort1", 1);
}

#[test]
fn bodies_with_scratch_are_cut() {
    let body = "var own = map j in 0..rows + 2 { u32(j) }; own[i % 3] = dear(x[i]); own[i % 2]";
    check_cut(&format!("entry f(x: u32[n], rows: i64) -> (y: u32[n]) {{ map i in 0..n {{ {body} }} }}"), "map1", 1);
    let sum = format!("entry f(x: u32[n], rows: i64) -> (y: u32) {{ reduce(+) i in 0..n {{ {body} }} }}");
    check_cut(&sum, "reduce1", 1);
}

/// More than 256 × 256 parts have two levels of nodes above them.
#[test]
fn very_many_parts_are_combined_in_order() {
    let text = format!(
        "{HELPERS} entry f(n: i64) -> (all: (u32, u32), a: u32[n], b: u32[n]) {{
            let (a, b) = scan(chain, (1, 0)) i in 0..n {{ (3, dear(u32(i) * 3 + 2)) }};
            (reduce(chain, (1, 0)) i in 0..n {{ (5, u32(i)) }}, a, b)
        }}"
    );
    let subject =
        Subject::on(&text, &[], &Options::default()).and(&with_watchdog("nvidia-h100", 100), Variants::Portable);
    subject.check_sizes(&[("n", 200_003)]);
}

#[test]
fn sequential_loops_are_resumed() {
    let device = cutting_device();
    let cases = [
        ("y: u32", "var a = x[0]; for i in 1..n { a = a * 3 + dear(x[i]); } a"),
        ("y: i64", "var at = 0; while x[at % n] < 99 && at < n - 7 { at += 1; } at"),
        ("y: u32[9]", "var own = map j in 0..9 { x[j] }; for i in 0..n { own[i % 9] = dear(x[i] + own[8]); } own"),
        ("y: u32", "var a = 0u32; if x[0] < 99 { for i in 0..n { a = dear(a + x[i]); if i == 900 { break; } } } a"),
    ];
    for (at, (results, body)) in cases.into_iter().enumerate() {
        let entry = format!("entry f(x: u32[n]) -> ({results}) {{ {body} }}");
        let len = if at == 1 { 100_000 } else { 1000 };
        let counts = launches(&device, &gpu(), Variants::All, &entry, &[("n", len)]);
        assert!(counts.values().any(|&count| count > 2), "{body}: {counts:?}");
    }
}

#[test]
fn a_resumed_loop_renames_no_other_launch() {
    let program = program(
        "entry f(x: u32[n]) -> (y: u32[n]) {
            var a = 0u32;
            if x[0] > 1 { for i in 0..n { a = a * 3 + x[i]; } }
            map i in 0..n { x[i] + a }
        }",
    );
    let last_name = |mut plan: Plan| plan.launches.pop().map(|launch| launch.name);
    let [plain, cut] = ["nvidia-h100", "nvidia-940m"]
        .map(|name| specialize(&program, None, &Target::from_catalog(name).unwrap(), &Options::default()).unwrap());
    assert_eq!(last_name(plain), last_name(cut));
}

#[test]
fn cutting_changes_no_bit_of_a_float_sum() {
    let program = program(
        "entry f(x: u32[n]) -> (sum: f32, sums: f32[n]) {
            (reduce(+) i in 0..n { 1.0 / f32(dear(x[i])) }, scan(+) i in 0..n { 0.1 * f32(dear(x[n - 1 - i])) })
        }",
    );
    let args = arguments(&program, &[("n", 50_000)]);
    let run = |device: &Device| -> Vec<HostValue> {
        let entry = device.load_as(&gpu(), &program, None, &Options::default()).unwrap();
        call(&entry, &args).unwrap().to_host().unwrap()
    };
    assert!(run(&cutting_device()) == run(&DEVICE));
}

#[test]
fn a_cpu_with_a_watchdog_has_short_groups_too() {
    let entry = "entry f(x: u32[n]) -> (sum: u32, sums: u32[n], bins: f32[5], order: i64[n]) {
        (
            reduce(+) i in 0..n { dear(x[i]) },
            scan(+) i in 0..n { dear(x[n - 1 - i]) },
            hist(5, +) i in 0..n { (i % 5, f32(dear(x[i] + 1) % 8)) },
            sort i in 0..n { (dear(x[i] + 2), i) },
        )
    }";
    let cpu = with_watchdog("pocl-avx2", 1);
    let counts = launches(&cutting_device(), &cpu, Variants::All, entry, &[("n", 40_001)]);
    assert!(counts["hist1"] > 4, "{counts:?}");
}
