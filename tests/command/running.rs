//! `run`, `bench` and `cache` on a real device.

use serde_json::Value;

use crate::sandbox::{BLUR, SAXPY, Sandbox, assert_has};

#[test]
fn a_blurred_photograph_matches_numpy() {
    let sandbox = Sandbox::new(BLUR);
    sandbox.write("same.kir", "entry same(x: f32[h, w]) -> (plain: f32[h, w]) { x }");
    sandbox.write("camera.png", include_bytes!("../../examples/data/camera.png"));
    sandbox.output("run same.kir x=@camera.png --device host --out .");
    let (summary, report) = sandbox.exits(0, "run p.kir image=@camera.png --device cpu --out . --png");
    assert_has(&summary, &["blurred: f32[512, 512], min "]);
    assert!(!report.contains("portable") && !report.contains("warning"), "{report}");
    assert!(sandbox.read("blurred.png").starts_with(cltailor::png::MAGIC));
    sandbox.python(
        "
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(np.load('plain.npy'), 2, 'edge'), (5, 5))
        np.testing.assert_allclose(np.load('blurred.npy'), windows.mean((2, 3)), atol=1e-6)",
    );
}

#[test]
fn bench_prints_one_object_and_saves_the_results() {
    let sandbox = Sandbox::new(SAXPY);
    let report = sandbox.output("bench --json p.kir --device cpu a=2 x=[1,2] y=[3,4] --out . --profile --time 0");
    let report: Value = serde_json::from_str(&report).unwrap();
    let [min, median, max] = ["min_s", "median_s", "max_s"].map(|key| report[key].as_f64().unwrap());
    assert!(0.0 < min && min <= median && median <= max && report["first_s"].as_f64().unwrap() > 0.0, "{report}");
    assert_eq!(report["calls"], 3);
    assert_eq!(report["variants"].as_object().unwrap().len(), 1);
    sandbox.python("assert np.load('z.npy').tolist() == [5, 8]");
    assert_has(&sandbox.output("bench p.kir --device host a=2 x=[1] y=[3] --time 0"), &["median", "first call"]);
}

#[test]
fn a_profile_and_a_trace_name_the_source() {
    let sandbox = Sandbox::new(SAXPY);
    let table = sandbox.output("run p.kir --device cpu a=2 x=[1,2] y=[3,4] --profile --trace trace.json");
    assert_has(&table, &["z: f32[2] = [5.0, 8.0]", "p.kir:1:", "GB/s"]);
    let trace: Value = serde_json::from_slice(&sandbox.read("trace.json")).unwrap();
    assert_has(&trace["traceEvents"].to_string(), &["p.kir:1:", "\"dur\""]);
}

#[test]
fn a_fixed_value_need_not_be_given_and_cannot_change() {
    let sandbox = Sandbox::new(SAXPY);
    for device in ["host", "cpu"] {
        let run = format!("run p.kir --device {device} --fast-math --fix a=2 --fix n=2");
        assert_eq!(sandbox.output(&format!("{run} x=[1,2] y=[3,4]")), "z: f32[2] = [5.0, 8.0]\n");
        sandbox.fails(&format!("{run} x=[1] y=[3]"), &["`n` = 2", "got 1"]);
        sandbox.fails(&format!("{run} a=3 x=[1,2] y=[3,4]"), &["`a` = 2.0", "got 3.0"]);
    }
    sandbox.fails("run p.kir --fix x=1", &["cannot fix `x`"]);
}

#[test]
fn a_result_may_replace_the_file_that_was_its_input() {
    let sandbox = Sandbox::new("entry double(x: i32[n]) -> (y: i32[n]) { map i in 0..n { 2 * x[i] } }");
    sandbox.python("np.save('y.npy', np.arange(700_001, dtype='i4'))");
    let summary = sandbox.output("run p.kir --device cpu x=@y.npy --out .");
    assert_eq!(summary, "y: i32[700001], min 0, mean 700000.0, max 1400000\n");
    sandbox.python("assert (np.load('y.npy') == 2 * np.arange(700_001)).all()");
}

#[test]
fn the_cache_is_listed_and_cleared() {
    let sandbox = Sandbox::new(SAXPY);
    assert_has(&sandbox.output("cache"), &["0 entries"]);
    sandbox.output("run p.kir --device cpu a=2 x=[1] y=[3]");
    assert_has(&sandbox.output("cache inspect"), &["1 entry", "map1"]);
    assert_has(&sandbox.output("cache clear"), &["Removed 1 entry"]);
    assert_has(&sandbox.output("cache"), &["0 entries"]);
}
