//! The example kernels that have inexact results, several launches or indices from data. The sweep has the like of
//! the others.

use cltailor::clinfo::Defect;
use cltailor::codegen::{HostArray, HostValue, Options};

use crate::harness::{Subject, arguments, edited};

macro_rules! kernel {
    ($name:literal) => {
        include_str!(concat!("../../examples/kernels/", $name, ".kir"))
    };
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn softmax() {
    let subject = Subject::new(kernel!("softmax")).within(1e-5);
    for [rows, cols] in [[0, 5], [5, 0], [1001, 24], [19, 1000], [2, 70_001]] {
        subject.check_sizes(&[("rows", rows), ("cols", cols)]);
    }
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn stencils() {
    let blur = Subject::new(kernel!("blur")).within(1e-6);
    let heat = Subject::new(kernel!("heat"));
    for [h, w] in [[0, 0], [1, 1], [3, 70], [70, 3], [45, 67], [132, 128], [131, 133]] {
        blur.check_sizes(&[("h", h), ("w", w)]);
        heat.check_sizes(&[("h", h), ("w", w), ("steps", h % 4)]);
    }
}

#[test]
fn nbody() {
    let subject = Subject::new(kernel!("nbody")).within(1e-4);
    for length in [0, 5, 300] {
        subject.check_sizes(&[("n", length)]);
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
