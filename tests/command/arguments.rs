//! Values written on the command line.

use crate::sandbox::{SAXPY, Sandbox};

#[test]
fn scalars_keep_their_exact_values() {
    let sandbox = Sandbox::new("");
    let prepare = |of: &str, text: &str| {
        sandbox.write("p.kir", format!("entry same(x: {of}) -> (y: {of}) {{ x }}"));
        format!("run p.kir --device host x={text}")
    };
    for (of, text, printed) in [
        ("bool", "True", "true"),
        ("i8", "-128", "-128"),
        ("i32", "-0x10", "-16"),
        ("u64", "18_446_744_073_709_551_615", "18446744073709551615"),
        ("f16", "0.5", "0.5"),
        ("bf16", "3.14159", "3.140625"),
        ("f32", "3", "3.0"),
        ("f32", "-inf", "-inf"),
        // Just above a tie between two `f32`s, on which it lands as an `f64`.
        ("f32", "1.00000005960464477539062500001", "1.0000001"),
        ("f64", "-0.0", "-0.0"),
    ] {
        assert_eq!(sandbox.output(&prepare(of, text)), format!("y: {of} = {printed}\n"));
    }
    for (of, text) in [("u8", "256"), ("u32", "-1"), ("f32", "1e39"), ("f16", "70000")] {
        sandbox.fails(&prepare(of, text), &[text, "out of range", of]);
    }
    for (of, text) in [("i32", "2.5"), ("i32", "0x"), ("i32", "0x-1"), ("f32", "2,5"), ("f32", "")] {
        sandbox.fails(&prepare(of, text), &[&format!("`{text}` is not a valid {of}")]);
    }
}

#[test]
fn small_arrays_are_lists() {
    let sandbox = Sandbox::new("entry same(x: i32[h, w]) -> (y: i32[h, w]) { x }");
    assert_eq!(sandbox.output("run p.kir --device host x=[[1,2],[3,4],]"), "y: i32[2, 2] = [1, 2, 3, 4]\n");
    assert_eq!(sandbox.output("run p.kir --device host x=[]"), "y: i32[0, 0] = []\n");
    sandbox.fails("run p.kir --device host x=[[1,2],[3]]", &["equally long"]);
    sandbox.fails("run p.kir --device host x=[1,2]", &["expected a list"]);
    sandbox.fails("run p.kir --device host x=data.npy", &["x=@data.npy"]);
}

#[test]
fn names_must_match_the_parameters() {
    let sandbox = Sandbox::new(SAXPY);
    sandbox.fails("run p.kir a=1 x=[1]", &["missing argument", "`y: f32[n]`"]);
    sandbox.fails("run p.kir a=1 x=[1] y=[1] b=2", &["no parameter `b`", "`a: f32`"]);
    sandbox.fails("run p.kir a=1 x=[1] y=[1] a=2", &["`a` is given twice"]);
}

#[test]
fn a_long_result_is_summarized() {
    let sandbox =
        Sandbox::new("entry ramp(n: i64) -> (y: f32[n]) { map i in 0..n { if i == 0 { nan } else { f32(i) } } }");
    assert_eq!(sandbox.output("run p.kir --device host n=100"), "y: f32[100], min 1.0, mean 50.0, max 99.0, 1 NaN\n");
}
