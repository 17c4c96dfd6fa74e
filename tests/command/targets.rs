//! How a target shapes `emit`, `explain`, `check` and `run`.

use crate::sandbox::{SAXPY, Sandbox, assert_has};

const WEIGHTED_SUM: &str = "entry total(x: i32[n]) -> (sum: i32, scaled: i32[n]) {
    (reduce(+) i in 0..n { x[i] * i32(i) }, map i in 0..n { 3 * x[i] })
}";

fn snapshot(kind: &str, vector: u32, lanes: u32, group: u32) -> String {
    let widths =
        ["char", "short", "int", "long", "float", "double"].map(|name| format!("{name} = {vector}\n")).concat();
    format!(
        "format = 1\n[device]\nname = \"Edited\"\nkind = \"{kind}\"\naddress_bits = 64\nendianness = \"little\"\n\
         compute_units = 4\nmax_work_group_size = {group}\nlocal_mem_bytes = 32768\nfp64 = true\n\
         [device.preferred_vector_width]\n{widths}[derived]\ncu_width = {lanes}\n"
    )
}

/// Each snapshot must change the code and its explanation, and keep the results.
fn check_edit(snapshots: [String; 2], parameter: &str) {
    let sandbox = Sandbox::new(WEIGHTED_SUM);
    sandbox.python("np.save('x.npy', np.arange(4099, dtype='i4') % 7)");
    let expected = sandbox.output("run p.kir x=@x.npy --device host --out host");
    let [before, after] = snapshots.map(|snapshot| {
        sandbox.write("t.toml", snapshot);
        assert_eq!(sandbox.output("run p.kir x=@x.npy --device cpu --target t.toml --out ."), expected);
        assert_eq!(sandbox.read("scaled.npy"), sandbox.read("host/scaled.npy"));
        ["emit", "explain"].map(|command| sandbox.output(&format!("{command} p.kir --target t.toml")))
    });
    assert_ne!(before[0], after[0]);
    let changed: Vec<_> = after[1].lines().filter(|line| !before[1].contains(line)).collect();
    assert_has(&changed.join("\n"), &[parameter]);
}

#[test]
fn editing_the_vector_width_changes_the_code() {
    check_edit([snapshot("cpu", 8, 1, 256), snapshot("cpu", 4, 1, 256)], "preferred_vector_width");
}

#[test]
fn editing_the_lane_width_changes_the_code() {
    check_edit([snapshot("gpu", 1, 32, 256), snapshot("gpu", 1, 8, 256)], "cu_width");
}

#[test]
fn editing_the_group_limit_changes_the_code() {
    check_edit([snapshot("gpu", 1, 32, 256), snapshot("gpu", 1, 32, 12)], "max_work_group_size");
}

#[test]
fn a_file_or_a_catalog_name_needs_no_driver() {
    let sandbox = Sandbox::new(SAXPY).with_variable("LD_DEBUG", "files");
    sandbox.write("t.toml", snapshot("gpu", 1, 32, 256));
    for command in ["emit p.kir", "explain p.kir", "check p.kir", "build p.kir -o p.bundle"] {
        for target in ["t.toml", "nvidia-h100"] {
            assert!(!sandbox.exits(0, &format!("{command} --target {target}")).1.contains("libOpenCL"));
        }
    }
    assert_has(&sandbox.exits(0, "emit p.kir --target cpu").1, &["libOpenCL"]);
}

#[test]
fn emit_with_no_device_asks_for_a_target() {
    Sandbox::new(SAXPY).without_drivers().fails("emit p.kir", &["install", "--target"]);
}

#[test]
fn check_refuses_an_array_that_no_allocation_can_hold() {
    let sandbox = Sandbox::new("entry f(n: i64) -> (y: f32[n]) {\n map i in 0..n { f32(i) } }");
    sandbox.output("check p.kir --target apple-m1");
    let (verdict, _) = sandbox.exits(1, "check p.kir --target apple-m1 --fix n=1000000000000");
    assert!(verdict.contains("cannot run: p.kir:2:2: `y` has 4000000000000 bytes"), "{verdict}");
}

#[test]
fn check_answers_for_every_target() {
    let sandbox = Sandbox::new("entry halve(x: f64[n]) -> (y: f64[n]) { map i in 0..n { x[i] / 2.0 } }");
    assert_eq!(sandbox.output("check p.kir --target nvidia-h100"), "nvidia-h100: `halve` can run\n");
    let (verdicts, _) = sandbox.exits(1, "check p.kir --target apple-m1 nvidia-h100");
    assert_has(&verdicts, &["apple-m1: `halve` cannot run", "fp64", "nvidia-h100: `halve` can run"]);
    sandbox.fails("emit p.kir --target apple-m1", &["fp64", "Apple M1"]);
    sandbox.fails("check p.kir --target absent.toml", &["absent.toml"]);
}

#[test]
fn a_device_refuses_code_of_the_other_byte_order() {
    let sandbox = Sandbox::new(SAXPY);
    sandbox.write("t.toml", snapshot("cpu", 4, 1, 256).replace("little", "big"));
    sandbox.fails("run p.kir a=1 x=[1] y=[1] --device cpu --target t.toml", &["big"]);
    sandbox.fails("run p.kir a=1 x=[1] y=[1] --device host --target t.toml", &["--target needs an OpenCL device"]);
}
