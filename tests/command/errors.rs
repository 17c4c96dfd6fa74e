//! Messages, exit statuses and streams.

use std::process::Stdio;

use crate::sandbox::{SAXPY, Sandbox, assert_has};

#[test]
fn a_syntax_error_shows_its_line() {
    let sandbox = Sandbox::new("entry f(x: f32) -> (y: f32) {\n    x + * 2.0\n}");
    sandbox.fails("run p.kir x=1", &["p.kir:2:", "x + * 2.0", "expected"]);
}

#[test]
fn a_type_error_names_both_types() {
    Sandbox::new("entry f(x: f32, k: i32) -> (y: f32) { x + k }")
        .fails("run p.kir x=1 k=1", &["p.kir:1:", "f32", "i32"]);
}

#[test]
fn mismatched_sizes_name_both_places() {
    Sandbox::new(SAXPY).fails("run p.kir a=1 x=[1,2,3] y=[1,2]", &["`x`", "is 3", "`y`", "is 2"]);
}

#[test]
fn an_index_out_of_bounds_names_the_array_the_index_the_size_and_the_place() {
    let sandbox = Sandbox::new("entry pick(x: f32[n], at: i64[m]) -> (y: f32[m]) {\n map i in 0..m { x[at[i]] }\n}");
    for device in ["host", "cpu"] {
        let args = format!("run p.kir x=[1,2,3] at=[0,7,1] --device {device} --out results");
        sandbox.fails(&args, &["p.kir:2:", "index 7", "`x`", "size 3"]);
        assert!(!sandbox.path("results/y.npy").exists());
    }
}

#[test]
fn with_no_driver_the_host_runs_unless_a_device_is_asked_for() {
    let sandbox = Sandbox::new(SAXPY).without_drivers();
    let (stdout, stderr) = sandbox.exits(0, "run p.kir a=2 x=[1,2] y=[3,4]");
    assert_eq!(stdout, "z: f32[2] = [5.0, 8.0]\n");
    assert_has(stderr.lines().next().unwrap(), &["reference evaluator", "install"]);
    sandbox.fails("run p.kir a=2 x=[1] y=[3] --device gpu", &["install"]);
}

#[test]
fn a_selector_that_matches_nothing_lists_the_candidates() {
    let sandbox = Sandbox::new(SAXPY).with_variable("CLTAILOR_DEVICE", "no-such-device");
    sandbox.fails("run p.kir a=2 x=[1] y=[3]", &["no-such-device", ":0"]);
    assert_eq!(sandbox.output("run p.kir a=2 x=[1] y=[3] --device host"), "z: f32[1] = [5.0]\n");
}

#[test]
fn an_entry_is_chosen_by_name() {
    let sandbox = Sandbox::new("entry one() -> (y: i32) { 1 } entry two() -> (y: i32) { 2 }");
    assert_eq!(sandbox.output("run p.kir --entry two --device host"), "y: i32 = 2\n");
    sandbox.fails("run p.kir", &["one", "two"]);
    sandbox.fails("run p.kir --entry three", &["three", "one", "two"]);
}

#[test]
fn an_unreadable_program_or_unwritable_folder_is_named() {
    let sandbox = Sandbox::new(SAXPY);
    sandbox.write("wide.kir", b"\xff\xfee\0");
    sandbox.fails("run /dev/zero", &["/dev/zero", "256 MiB"]);
    sandbox.fails("run absent.kir", &["absent.kir"]);
    sandbox.fails("run wide.kir", &["wide.kir", "UTF-8"]);
    sandbox.fails("run p.kir a=2 x=[1] y=[3] --out p.kir", &["cannot write", "p.kir"]);
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new(SAXPY);
    for args in ["", "fly", "run", "run p.kir --fly", "run p.kir a", "run p.kir --png", "check p.kir", "build p.kir"] {
        let (stdout, stderr) = sandbox.exits(2, args);
        assert_eq!(stdout, "");
        assert_has(&stderr, &["--help"]);
    }
}

#[test]
fn help_version_and_completions_go_to_standard_output() {
    let sandbox = Sandbox::new("");
    for command in ["", "run", "bench", "emit", "explain", "check", "build", "cache"] {
        assert_has(&sandbox.output(&format!("{command} --help")), &["Example", &format!("  cltailor {command}")]);
    }
    assert_eq!(sandbox.output("--version"), format!("cltailor {}\n", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert_has(&sandbox.output(&format!("completions {shell}")), &["explain", "fast-math"]);
    }
}

#[test]
fn a_closed_pipe_loses_no_file_and_is_no_error() {
    let sandbox = Sandbox::new(SAXPY);
    for args in ["completions bash", "run p.kir a=2 x=[1] y=[3] --device host --out ."] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        assert!(sandbox.command(args).stdout(closed()).stderr(closed()).status().unwrap().success());
    }
    assert!(sandbox.path("z.npy").exists());
}

#[test]
fn no_text_reaches_the_terminal_as_a_command() {
    // An escape sequence, the same in eight bits, a carriage return and a change of direction.
    const COMMANDS: [char; 4] = ['\u{1b}', '\u{9b}', '\r', '\u{202e}'];
    let origin = r"a\u{1b}[2J\u{9b}2J\r\u{202e}b";
    let sandbox = Sandbox::new(&format!(
        "entry f(x: f32[n], k: i64) -> (y: f32[n]) {{\n@\"{origin}\"\nlet y = map i in 0..n {{ x[i + k] }};\ny }}"
    ));
    let snapshot = sandbox.output("target show nvidia-h100");
    sandbox.write("t.toml", snapshot.replace("NVIDIA Corporation", r"a\u001b[2J\u009b2J\r\u202eb"));
    sandbox.write("wrong.kir", "entry f() -> (y: i32) { nothing } // a\u{1b}[2J\u{9b}2J\u{202e}b");
    for (status, args) in [
        (0, "explain p.kir --target nvidia-h100"),
        (0, "emit p.kir --target nvidia-h100"),
        (1, "run p.kir x=[1] k=1 --device host"),
        (1, "run wrong.kir --device host"),
        (0, "target show t.toml"),
        (0, "target show t.toml --words"),
        (0, "target diff t.toml nvidia-h100"),
        (1, "run a\u{1b}[2J.kir"),
        (2, "run p.kir --a\u{9b}2J"),
    ] {
        let (stdout, stderr) = sandbox.exits(status, args);
        let shown = stdout + &stderr;
        assert!(shown.contains("2J") && !shown.contains(COMMANDS), "{args:?}: {shown:?}");
    }
    // An origin's line end is escaped too, so that it cannot forge a line of the report.
    sandbox.write("p.kir", "@\"one\\ntwo\" entry f(x: f32[n]) -> (y: f32[n]) { map i in 0..n { -x[i] } }");
    assert!(sandbox.output("explain p.kir --target nvidia-h100").contains(r"one\u000atwo"));
    sandbox.write("again.toml", sandbox.output("target show t.toml"));
    assert_eq!(sandbox.output("target diff t.toml again.toml"), "");
}
