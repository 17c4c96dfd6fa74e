//! `devices` and `target`, on real drivers and on a mock one.

use std::process::Command;

use cltailor::clinfo::Target;
use serde_json::Value;

use crate::sandbox::{SAXPY, Sandbox, assert_has};

/// A machine with the platforms of `mock_platforms.c`.
fn mocked() -> Sandbox {
    let sandbox = Sandbox::new(SAXPY);
    let library = sandbox.build_library(include_str!("mock_platforms.c"));
    sandbox.with_variable("OPENCL_DYLIB_PATH", &library)
}

/// A machine whose only driver is this library.
pub fn with_only(library: &str) -> Sandbox {
    let sandbox = Sandbox::new(SAXPY).without_drivers();
    sandbox.write("no-drivers/only.icd", library);
    sandbox
}

pub fn report(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.output("devices --json")).unwrap()
}

fn default_of(sandbox: &Sandbox) -> String {
    report(sandbox)["default"]["selector"].as_str().unwrap().into()
}

#[test]
fn empty_and_failing_platforms_are_skipped_with_their_reasons() {
    assert_has(
        &mocked().output("devices"),
        &[
            "clGetDeviceIDs failed with CL_OUT_OF_HOST_MEMORY (-6)",
            "it has no devices",
            "device 0 cannot be described: clGetDeviceInfo(CL_DEVICE_VERSION) failed with CL_INVALID_DEVICE (-33)",
            "  2:0 Mock CPU\n",
            "* 3:1 Mock GPU [default]",
            "Default: 3:1 Mock GPU, because it is a discrete GPU",
        ],
    );
}

#[test]
fn switches_are_remembered_for_each_of_two_identical_devices() {
    let sandbox = mocked();
    for (change, default) in [
        ("disable 3:1", "3:2"),
        ("disable gpu", "2:0"),
        ("disable cpu", "host"),
        ("enable all", "3:1"),
        ("disable opencl", "host"),
        ("enable opencl", "3:1"),
    ] {
        assert_has(&sandbox.output(&format!("devices {change}")), &[&format!("Default: {default}")]);
        assert_eq!(default_of(&sandbox), default, "after {change}");
    }
    sandbox.fails("devices disable voodoo", &["`voodoo`", "3:2 Mock GPU (gpu)"]);
}

#[test]
fn the_environment_enables_and_selects() {
    let mut sandbox = mocked();
    for (name, value, default) in
        [("CLTAILOR_ENABLED", "cpu", "2:0"), ("CLTAILOR_ENABLED", "", "host"), ("CLTAILOR_DEVICE", "3:2", "3:2")]
    {
        sandbox = sandbox.with_variable(name, value);
        assert_eq!(default_of(&sandbox), default, "{name}={value}");
    }
}

#[test]
fn scores_are_taken_only_when_asked_for_and_then_rank_the_default() {
    let sandbox = with_only("libpocl.so.2").with_variable("POCL_DEVICES", "basic pthread");
    let scores = || [0, 1].map(|device| report(&sandbox)["platforms"][0]["devices"][device]["score"].as_f64());
    assert_eq!(scores(), [None, None]);
    assert_has(&sandbox.output("devices score"), &["GB/s", "because it has the best benchmark score"]);
    let [first, second] = scores().map(Option::unwrap);
    assert_eq!(default_of(&sandbox), if first > second { "0:0" } else { "0:1" });
    mocked().fails("devices score", &["3:2 Mock GPU (gpu) failed", "no device could run the benchmark"]);
}

#[test]
fn no_loader_no_platform_and_no_device_are_told_apart() {
    // The search for a library stops at the first file of its name, even one that cannot be loaded.
    let unloadable = Sandbox::new(SAXPY);
    unloadable.write("libOpenCL.so.1", "not a library");
    unloadable.write("libOpenCL.so", "not a library");
    let folder = unloadable.path("");
    for (sandbox, cause) in [
        (unloadable.with_variable("LD_LIBRARY_PATH", folder.to_str().unwrap()), "no OpenCL loader"),
        (Sandbox::new(SAXPY).without_drivers(), "no OpenCL platform"),
        (with_only("libpocl.so.2").with_variable("POCL_DEVICES", "none"), "no OpenCL device"),
    ] {
        assert_has(&sandbox.output("devices"), &["Default: host", cause, "apt install"]);
        sandbox.fails("target show gpu", &[cause, "apt install"]);
    }
}

#[test]
fn files_and_catalog_names_load_no_driver() {
    let sandbox = mocked();
    let (snapshot, said) = sandbox.exits(0, "target show");
    assert_has(&said, &["driver loaded"]);
    sandbox.write("t.toml", &snapshot);
    for args in ["target show t.toml", "target list", "target diff t.toml apple-m1", "target common t.toml amd-mi100"] {
        assert_eq!(sandbox.exits(0, args).1, "", "{args}");
    }
    assert_eq!(sandbox.output("target show t.toml"), snapshot);
    assert!(!sandbox.exits(1, "target show missing.toml").1.contains("driver loaded"));
}

#[test]
fn live_queries_agree_with_clinfo() {
    for library in ["libpocl.so.2", "libRusticlOpenCL.so.1", "/usr/lib/oclgrind/liboclgrind-rt-icd.so"] {
        let sandbox =
            with_only(library).with_variable("RUSTICL_ENABLE", "llvmpipe").with_variable("POCL_MEMORY_LIMIT", "1");
        let show = sandbox.command("target show 0:0");
        let live = Target::from_toml(&sandbox.output("target show 0:0")).unwrap();
        for format in ["--human", "--raw", "--json"] {
            let variables = show.get_envs().filter_map(|(name, value)| Some((name, value?)));
            let dump = Command::new("clinfo").arg(format).envs(variables).output();
            let dump = String::from_utf8(dump.expect("clinfo is missing; `make test` installs it").stdout).unwrap();
            let mut differences = live.diff(&Target::import(&dump, None).unwrap().target);
            let known_to_one = ["device.kernel_group_multiple", "device.images.formats_2d", "device.images.formats_3d"];
            differences.retain(|difference| !known_to_one.contains(&difference.key.as_str()));
            assert_eq!(differences, [], "{library} {format}");
        }
    }
}
