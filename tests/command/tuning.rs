//! `tune`, and what the other subcommands do with stored tuning.

use cltailor::clinfo::{self, Requirements};
use cltailor::codegen::{Binning, Factors, Method, Table};
use cltailor::runtime::TuningFile;
use cltailor::{Options, Program, Target};

use crate::sandbox::{SAXPY, Sandbox, assert_has};

/// Every release must read this file, and find its tuning for [`SAXPY`].
const STORED: &str = include_str!("../stored/tuning-format-1.toml");

/// The sample, as if it had been measured on this machine's device.
fn for_this_device() -> String {
    let choice = clinfo::choose(Some(&"cpu".into()), &Requirements::default()).unwrap();
    let device = &choice.device.as_ref().unwrap().target().device;
    STORED.replace("Example CPU", &device.name).replace("example 1.0", device.driver_version.as_ref().unwrap())
}

fn saxpy(length: usize) -> String {
    let ones = vec!["1"; length].join(",");
    format!("a=2 x=[{ones}] y=[{ones}] --device cpu")
}

#[test]
fn the_stored_sample_opens_whole_however_it_is_saved() {
    let (sandbox, program) = (Sandbox::new(SAXPY), Program::parse(SAXPY).unwrap());
    let mut target = Target::from_catalog("nvidia-h100").unwrap();
    (target.device.name, target.device.driver_version) = ("Example GPU".into(), Some("example 2.0".into()));
    #[allow(clippy::needless_update, reason = "the sample lacks any field that came later")]
    let every_field = Table {
        group: 128,
        axes: vec![Factors { vector: 4, lanes: 32, unroll: 2, serial: 0 }],
        inner: Factors { serial: 64, ..Factors::ONE },
        deep: true,
        axes_first: true,
        split: true,
        chained: true,
        stage: 16,
        aligned: true,
        images: true,
        window: 8,
        binning: Binning { method: Method::Sweep, replicas: 2, slots: 256, keys: 12 },
        ..Table::default()
    };
    assert_has(STORED, &[&every_field.to_toml()]);
    for text in [STORED.into(), format!("\u{feff}{}", STORED.replace('\n', "\r\n"))] {
        sandbox.write("t.toml", text);
        let mut options = Options::default();
        TuningFile::at(sandbox.path("t.toml")).apply(&program, None, &target, None, &mut options).unwrap();
        assert_eq!(options.tuned.len(), 1);
        assert_eq!(options.tuned[0].schedules["map1"], every_field);
    }
}

#[test]
fn stored_tuning_serves_its_sizes_and_is_explained() {
    let sandbox = Sandbox::new(SAXPY);
    sandbox.write("t.toml", for_this_device());
    let is_tuned = |args: &str, length| {
        let (stdout, stderr) = sandbox.exits(0, &format!("run {args} {}", saxpy(length)));
        assert_has(&stdout, &["3"]);
        stderr.contains("map1: tuned")
    };
    assert_eq!([15, 16, 31, 32].map(|length| is_tuned("p.kir --tuning t.toml", length)), [false, true, true, false]);
    let parts = [
        "variant `tuned`: groups of 1; axis 0: vector 2 x unroll 3",
        "tuned on this device for n in 16..=31",
        "no variant `tuned 2`: a CPU has groups of one",
        "map9 (format 1): the schedule tuned for n in 32..=63 is skipped: there is no such launch",
    ];
    assert_has(&sandbox.output("explain p.kir --device cpu --tuning t.toml"), &parts);

    sandbox.output("build p.kir --target cpu --tuning t.toml -o p.bundle");
    assert!(is_tuned("p.bundle", 16) && !is_tuned("p.kir", 16));
    assert!(!sandbox.output("explain p.bundle --target pocl-cortex-a55").contains("tuned"));

    std::fs::create_dir_all(sandbox.path("config")).unwrap();
    sandbox.write("config/tuning.toml", for_this_device());
    assert!(is_tuned("p.kir", 16) && !is_tuned("p.kir --no-tuning", 16) && !is_tuned("p.kir --fast-math", 16));
}

#[test]
fn tuning_again_drops_only_what_no_longer_fits() {
    let sandbox = Sandbox::new(SAXPY);
    sandbox.write("t.toml", for_this_device());
    let report = sandbox.output(&format!("tune p.kir {} --tuning t.toml --time 0", saxpy(40)));
    assert_has(&report, &["for n in 32..=63: 0 tried", "nothing was clearly faster"]);
    let kept = String::from_utf8(sandbox.read("t.toml")).unwrap();
    assert_has(&kept, &["n = [16, 31]", "Example GPU"]);
    assert!(!kept.contains("n = [32, 63]"), "{kept}");
}

#[test]
fn bad_requests_are_named() {
    let (sandbox, args) = (Sandbox::new(SAXPY), saxpy(1));
    sandbox.fails(&format!("run p.kir {args} --tuning none.toml"), &["cannot read none.toml"]);
    sandbox.fails(&format!("tune p.kir {args} --tuning p.kir"), &["tuning in p.kir", "line 1"]);
    assert_eq!(sandbox.read("p.kir"), SAXPY.as_bytes());
    sandbox.fails(&format!("tune p.kir {args} --tuning p.kir/t.toml"), &["tuning in p.kir/t.toml"]);
    sandbox.fails("tune p.kir a=1 x=[1] y=[1] --device host", &["tuning needs an OpenCL device"]);
}
