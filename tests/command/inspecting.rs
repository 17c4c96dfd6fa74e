//! The stages of `emit`, and narrowing it and `explain` to a launch, a variant or a call.

use crate::sandbox::{SAXPY, Sandbox, assert_has};

const SETTLE: &str = "entry settle(start: f32[n], limit: f32) -> (end: f32[n]) {
    var u = start;
    while (reduce(+) i in 0..n { u[i] }) > limit {
        u = map i in 0..n { 0.5 * u[i] };
    }
    u
}";

/// What a subcommand prints of `p.kir` for a GPU.
fn show(sandbox: &Sandbox, command: &str, args: &str) -> String {
    sandbox.output(&format!("{command} p.kir --target nvidia-h100 {args}"))
}

#[test]
fn emit_shows_each_stage() {
    let sandbox = Sandbox::new(SETTLE);
    let stage = |name: &str| show(&sandbox, "emit", &format!("--stage {name}"));
    assert_has(&stage("ir"), &["settle(", "reduce", "0.5"]);
    assert_has(&stage("host"), &["host settle(start, limit) with n {", "loop {", "launch map1", "dispatch "]);
    assert_has(&stage("opencl"), &["kernel void", "is `u`"]);
    assert_eq!(stage("opencl"), show(&sandbox, "emit", ""));
    assert_has(&sandbox.exits(2, "emit p.kir --stage assembly").1, &["ir, host, kernel, opencl"]);
}

#[test]
fn a_launch_and_a_variant_can_be_shown_alone() {
    let sandbox = Sandbox::new(SETTLE);
    for command in ["emit --stage host", "emit --stage kernel", "emit", "explain"] {
        let launch = show(&sandbox, command, "--launch map1");
        assert!(launch.matches("variant `").count() > 0 && !launch.contains("reduce1"), "{launch}");
        let variant = show(&sandbox, command, "--launch map1 --variant portable");
        assert_has(&variant, &["variant `portable`"]);
        assert_eq!(variant.matches("variant `").count(), 1, "{variant}");
    }
    let ir = show(&sandbox, "emit", "--stage ir --launch map1");
    assert!(ir.contains("0.5") && !ir.contains("reduce"), "{ir}");
}

#[test]
fn sizes_lists_and_files_describe_the_same_call() {
    let sandbox = Sandbox::new(SAXPY);
    sandbox.python("np.save('x.npy', np.zeros(3, dtype='f4'))");
    // Only the header of a file is read.
    sandbox.write("header.npy", &sandbox.read("x.npy")[..128]);
    for command in ["emit", "explain"] {
        let by_size = show(&sandbox, command, "n=3");
        assert_has(&by_size, &["with n = 3"]);
        assert_eq!(by_size.matches("variant `").count(), 1, "{by_size}");
        for args in ["x=[1,2,3]", "x=@x.npy y=@header.npy n=3"] {
            assert_eq!(show(&sandbox, command, args), by_size);
        }
    }
}

#[test]
fn the_variant_that_is_explained_is_the_one_that_runs() {
    let sandbox = Sandbox::new(SAXPY);
    for length in [3, 100_000] {
        sandbox.python(&format!("np.save('x.npy', np.ones({length}, dtype='f4'))"));
        let args = "p.kir a=2 x=@x.npy y=@x.npy --device cpu";
        let explanation = sandbox.output(&format!("explain {args}"));
        let (_, rest) = explanation.split_once("\n  map1: variant `").unwrap();
        let (variant, _) = rest.split_once('`').unwrap();
        assert_has(&sandbox.exits(0, &format!("run {args}")).1, &[&format!("map1: {variant}")]);
    }
}

#[test]
fn explain_shows_a_loop_and_warns_of_a_wait_in_it() {
    let explanation = show(&Sandbox::new(SETTLE), "explain", "");
    assert_has(&explanation, &["\n    repeat:", "\n        launch reduce1", "as the phases of one kernel"]);
    assert!(!explanation.contains("Warnings"));
    let thinning = "entry thin(x: f32[n], steps: i64) -> (y: f32[_]) {
        var u = x;
        for k in 0..steps { u = filter i in 0..len(u) { (u[i] > f32(k), u[i]) }; }
        u
    }";
    assert_has(&show(&Sandbox::new(thinning), "explain", ""), &["\nWarnings\n", "the host waits"]);
}

#[test]
fn what_cannot_be_shown_is_an_error_that_lists_what_can() {
    let sandbox = Sandbox::new(SAXPY);
    sandbox.python("np.save('doubles.npy', np.zeros(3))");
    for (args, parts) in [
        ("--launch map2", &["no launch `map2`", "`map1`"][..]),
        ("--launch map1 --variant best", &["`best`", "`portable`"]),
        ("m=3", &["no parameter or size `m`", "`n`"]),
        ("n=-3", &["cannot be -3"]),
        ("n=many", &["size `n`", "not a valid i64"]),
        ("n=3 n=4", &["given twice"]),
        ("n=3 x=[1,2]", &["both 3 and 2"]),
        ("n=3 --fix n=4", &["both 4 and 3"]),
        ("x=@doubles.npy", &["doubles.npy"]),
    ] {
        for command in ["emit", "explain"] {
            sandbox.fails(&format!("{command} p.kir --target nvidia-h100 {args}"), parts);
        }
    }
}
