//! A float sum has the same bits wherever its arguments lie in their buffers.

use cltailor::codegen::{Options, Program};
use cltailor::runtime::args;
use fastrand::Rng;

use crate::harness::{DEVICE, small_gpu};

/// Runs an entry on the same array at several offsets, and gives the variants that ran.
fn check_offsets(results: &str, body: &str, shapes: &[&[usize]]) -> Vec<String> {
    let sizes = if shapes[0].len() == 1 { "n" } else { "rows, n" };
    let program = Program::parse(&format!("entry f(x: f32[{sizes}]) -> ({results}) {{ {body} }}")).unwrap();
    // A small GPU takes its aligned variants at these sizes, where a large one may not.
    let mut targets = vec![small_gpu()];
    targets.extend(DEVICE.target().filter(|own| !own.is_cpu()).cloned());
    let mut ran = Vec::new();
    for target in targets {
        let entry = DEVICE.load_as(&target, &program, None, &Options::default()).unwrap();
        for shape in shapes {
            let mut rng = Rng::with_seed(1);
            let values: Vec<f32> = (0..shape.iter().product()).map(|_| rng.f32() - 0.4).collect();
            let mut outcomes = Vec::new();
            for offset in [0, 1, 2, 4] {
                let padded = DEVICE.array(&[&vec![0.0; offset][..], &values].concat()).unwrap();
                let view = padded.slice(offset..).unwrap().reshape(shape).unwrap();
                let results = entry.call(args![&view]).unwrap();
                ran.extend(results.variants().map(|(_, variant)| variant.to_string()));
                outcomes.push(results.to_host().unwrap());
                assert!(outcomes[0] == outcomes[outcomes.len() - 1], "{body} at {shape:?}, from {offset}: {ran:?}");
            }
        }
    }
    ran
}

#[test]
fn sums_do_not_depend_on_alignment() {
    let cases: [(&str, &str, &[&[usize]]); 5] = [
        ("y: f32", "reduce(+) i in 0..n { x[i] }", &[&[100_000]]),
        ("y: f32[n]", "scan(+) i in 0..n { x[i] }", &[&[100_000]]),
        ("y: f32[rows]", "map r in 0..rows { reduce(+) i in 0..n { x[r, i] } }", &[&[50, 24], &[70, 1000]]),
        ("y: f32[n]", "map i in 0..n { reduce(+) r in 0..rows { x[r, i] } }", &[&[600, 128]]),
        ("y: f32[rows, n]", "map r in 0..rows { scan(+) i in 0..n { x[r, i] } }", &[&[70, 1000]]),
    ];
    for (results, body, shapes) in cases {
        let ran = check_offsets(results, body, shapes);
        assert!(ran.iter().any(|variant| variant.ends_with("at any offset")), "{body}: {ran:?}");
    }
}
