//! Drivers with known defects, as users meet them.

use crate::devices::{report, with_only};
use crate::sandbox::{SAXPY, Sandbox, assert_has};

const RUN: &str = "run p.kir a=2 x=[1,2,3] y=[10,20,30]";

fn disguised(sandbox: Sandbox, variable: &'static str, claim: &str) -> Sandbox {
    let library = crate::disguise::build(&sandbox.path(""));
    sandbox.with_variable("OPENCL_DYLIB_PATH", library.to_str().unwrap()).with_variable(variable, claim)
}

#[test]
fn an_untrusted_device_is_listed_and_described_but_runs_nothing() {
    // The disguise makes this llvmpipe an old one, whichever release is installed.
    let llvmpipe = with_only("libRusticlOpenCL.so.1").with_variable("RUSTICL_ENABLE", "llvmpipe");
    for (sandbox, reason) in [
        (disguised(llvmpipe, "CLAIMED_DRIVER_VERSION", "22.3.6"), "loops after 65,535 iterations"),
        (disguised(with_only("libpocl.so.2"), "CLAIMED_DEVICE_VERSION", "OpenCL 1.1 Mesa"), "short of OpenCL 1.2"),
    ] {
        assert_has(&sandbox.output("devices"), &["[refused]", reason, "Default: host"]);
        assert_has(report(&sandbox)["platforms"][0]["devices"][0]["refused"].as_str().unwrap(), &[reason]);
        sandbox.fails(&format!("{RUN} --device 0:0"), &["cannot be used", reason]);

        let (result, said) = sandbox.exits(0, RUN);
        assert_has(&result, &["[12.0, 24.0, 36.0]"]);
        assert_has(&said, &["warning: using the reference evaluator", reason]);

        sandbox.write("t.toml", sandbox.output("target show 0:0"));
        assert_has(&sandbox.exits(1, "check p.kir --target t.toml").0, &["cannot run", reason]);
    }
}

#[test]
fn a_targets_defects_are_explained() {
    let words = Sandbox::new(SAXPY).output("target show amd-rx570 --words");
    assert_has(&words, &["slow-fma: ", "Multiply-adds are not fused."]);
}

#[test]
fn the_loader_may_have_androids_name() {
    let sandbox = Sandbox::new(SAXPY);
    let loader = std::process::Command::new("clang").arg("-print-file-name=libOpenCL.so.1").output().unwrap();
    let loader = String::from_utf8(loader.stdout).unwrap();
    std::os::unix::fs::symlink(loader.trim(), sandbox.path("libOpenCL.so")).unwrap();
    // The search for a library stops at the first file of its name, even one that cannot be loaded.
    sandbox.write("libOpenCL.so.1", "not a library");
    let folder = sandbox.path("");
    let sandbox = sandbox.with_variable("LD_LIBRARY_PATH", folder.to_str().unwrap());
    assert_has(&sandbox.output(&format!("{RUN} --device cpu")), &["[12.0, 24.0, 36.0]"]);
}

#[test]
fn oclgrind_is_right_with_no_option_set() {
    let sandbox = Sandbox::new(include_str!("../../examples/kernels/select.kir"));
    let sandbox = sandbox.with_variable("OPENCL_DYLIB_PATH", "/usr/lib/oclgrind/liboclgrind-rt.so");
    let numbers: Vec<String> = (-20..=20).map(|number| number.to_string()).collect();
    let run = format!("run p.kir x=[{}]", numbers.join(","));
    assert_eq!(sandbox.output(&format!("{run} --device oclgrind")), sandbox.output(&format!("{run} --device host")));
}
