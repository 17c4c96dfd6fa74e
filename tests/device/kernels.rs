//! The example kernels, at sizes that reach each family of schedules.

use cltailor::clinfo::Defect;
use cltailor::codegen::{HostArray, HostValue, Options};

use crate::harness::{Subject, arguments, assert_ran, edited, small_gpu};

macro_rules! kernel {
    ($name:literal) => {
        include_str!(concat!("../../examples/kernels/", $name, ".kir"))
    };
}

const LENGTHS: [usize; 6] = [0, 1, 31, 1000, 4099, 70_001];

fn check_shapes(subject: &Subject, names: [&str; 2], shapes: &[[usize; 2]]) -> Vec<String> {
    shapes.iter().flat_map(|shape| subject.check_sizes(&[(names[0], shape[0]), (names[1], shape[1])])).collect()
}

#[test]
fn flat_maps_and_reductions() {
    for text in [kernel!("saxpy"), kernel!("brighten"), kernel!("dot"), kernel!("argmax")] {
        let subject = Subject::new(text);
        for length in LENGTHS {
            assert!(!subject.check_sizes(&[("n", length)]).contains(&"portable".into()));
        }
    }
}

#[test]
fn rows() {
    let shapes = [[0, 5], [5, 0], [37, 3], [1001, 24], [50, 129], [19, 1000], [3, 4100], [2, 70_001], [1, 65_536]];
    let ran = check_shapes(&Subject::new(kernel!("row_sums")), ["rows", "cols"], &shapes);
    assert_ran(&ran, &["split", "long ranges", "short ranges", "lanes each", "rows up to"]);
    check_shapes(&Subject::new(kernel!("softmax")).within(1e-5), ["rows", "cols"], &shapes);
}

#[test]
fn columns() {
    let shapes = [[0, 5], [5, 0], [40, 9], [300, 131], [301, 128], [20_000, 3], [3, 5000]];
    let targets = [edited("pocl-avx2", &[]), small_gpu()];
    let subject = Subject::on(kernel!("col_sums"), &targets, &Options::default());
    let ran = check_shapes(&subject, ["rows", "cols"], &shapes);
    assert_ran(&ran, &["blocks of rows", "split columns"]);
}

#[test]
fn stencils_and_transposes() {
    let shapes = [[0, 0], [1, 1], [3, 70], [70, 3], [45, 67], [132, 128], [131, 133]];
    assert_ran(&check_shapes(&Subject::new(kernel!("blur")).within(1e-6), ["h", "w"], &shapes), &["stencil tiles"]);
    assert_ran(&check_shapes(&Subject::new(kernel!("transpose")), ["rows", "cols"], &shapes), &["transposed tiles"]);
    let heat = Subject::new(kernel!("heat"));
    for [h, w] in shapes {
        heat.check_sizes(&[("h", h), ("w", w), ("steps", h % 4)]);
    }
}

#[test]
fn products() {
    let subject = Subject::new(kernel!("matmul"));
    let shapes = [
        [3, 0, 4],
        [1, 50, 70],
        [70, 50, 1],
        [33, 17, 35],
        [100, 20, 90],
        [192, 12, 200],
        [193, 9, 201],
        [17, 1100, 19],
    ];
    let ran: Vec<_> =
        shapes.iter().flat_map(|&[m, k, n]| subject.check_sizes(&[("m", m), ("k", k), ("n", n)])).collect();
    assert_ran(&ran, &["packed tiles", "tiles of"]);
    let nbody = Subject::new(kernel!("nbody")).within(1e-4);
    for length in [0, 5, 300] {
        nbody.check_sizes(&[("n", length)]);
    }
}

#[test]
fn ranges_and_indices_from_data() {
    let subject = Subject::new(kernel!("spmv"));
    for longest in [3, 30, 700] {
        let mut rng = fastrand::Rng::with_seed(longest as u64);
        let start: Vec<i32> =
            std::iter::successors(Some(0), |&end| Some(end + rng.i32(0..longest))).take(100).collect();
        let mut args = arguments(&subject.program, &[("s", 100), ("nnz", start[99] as usize), ("n", 50)]);
        let col: Vec<i32> = (0..start[99]).map(|_| rng.i32(0..50)).collect();
        args.splice(..2, [start, col].map(|values| HostValue::from(HostArray::from_slice(&values))));
        subject.check(&args);
    }
    let to: Vec<i32> = (0..1009).map(|at| at * 7 % 1009 - i32::from(at == 5) * 2000).collect();
    Subject::new(kernel!("invert")).check(&[HostArray::from_slice(&to).into()]);
}

#[test]
fn samples_come_from_images_or_buffers() {
    let sizes = [("d", 9), ("h", 10), ("w", 11), ("side", 45)];
    Subject::new(kernel!("raycast")).within(1e-5).check_sizes(&sizes);
    // Exact samples come from an image only if the array would not be cached otherwise.
    let uncached = edited("nvidia-h100", &[("device.cache_bytes", 0)]);
    let ran = Subject::on(kernel!("raycast"), std::slice::from_ref(&uncached), &Options::default())
        .within(1e-5)
        .check_sizes(&sizes);
    assert_eq!(ran, ["images"]);
    let small = uncached.to_toml().replace("max_3d = [16384, 16384, 16384]", "max_3d = [10, 10, 10]");
    let small = [cltailor::clinfo::Target::from_toml(&small).unwrap()];
    let ran = Subject::on(kernel!("raycast"), &small, &Options::default()).within(1e-5).check_sizes(&sizes);
    assert_ne!(ran, ["images"]);
    let fast = Options { fast_math: true, ..Options::default() };
    let ran = Subject::on(kernel!("raycast"), &[edited("nvidia-h100", &[])], &fast).within(0.05).check_sizes(&sizes);
    assert_eq!(ran, ["images"]);
}

#[test]
fn samples_are_right_with_the_remedies_for_embedded_devices() {
    let mut embedded = edited("nvidia-h100", &[("device.cache_bytes", 0)]);
    embedded.derived.inherited_defects.extend([Defect::RoundsTowardZero, Defect::NoFloatFiltering]);
    // Without the hardware's filter, fast math keeps the accuracy of exact samples.
    let fast = Options { fast_math: true, ..Options::default() };
    let sizes = [("d", 9), ("h", 10), ("w", 11), ("side", 45)];
    assert_eq!(Subject::on(kernel!("raycast"), &[embedded], &fast).within(1e-5).check_sizes(&sizes), ["images"]);
}
