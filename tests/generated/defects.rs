//! What the remedies for devices' defects make of generated code.

use cltailor::clinfo::{Driver, Images, Target};
use cltailor::codegen::plan::Plan;
use cltailor::codegen::{Options, Program, specialize};

use crate::{edited, kernel, named, plan};

fn fast_plan(program: &Program, target: &Target) -> Plan {
    specialize(program, None, target, &Options { fast_math: true, ..Options::default() }).unwrap()
}

#[test]
fn a_radeon_on_rusticl_gets_tiles() {
    let stages_tiles =
        |target: &Target| plan(&kernel("matmul"), target).launches[0].variants()[0].name.starts_with("tiles");
    let mut radeon = named("amd-rx6700xt-rusticl");
    assert!(stages_tiles(&radeon));
    // From a driver that can be believed, the same report means that local memory gains nothing.
    radeon.derived.driver = Driver::Other;
    assert!(!stages_tiles(&radeon));
}

#[test]
fn a_cache_that_is_not_reported_still_serves_exact_samples() {
    let prefers_images = |target: &Target| plan(&kernel("raycast"), target).launches[0].variants()[0].uses_images;
    assert!(!prefers_images(&named("amd-rx6700xt-rusticl")));
    assert!(!prefers_images(&named("apple-m1")));
    assert!(prefers_images(&edited("apple-m1", &[("driver = \"apple\"", "driver = \"other\"")])));
}

#[test]
fn no_index_is_found_by_rounding_where_floats_round_toward_zero() {
    // Adding 1.5 * 2^23 rounds a float to a whole number.
    let rounds = |target: &Target| plan(&kernel("raycast"), target).source().contains("12582912");
    let (h100, videocore) = (named("nvidia-h100"), named("broadcom-videocore-iv"));
    assert!(rounds(&h100));
    assert!(!rounds(&videocore));
    assert!(!rounds(&h100.on_device(&videocore)));
}

#[test]
fn an_embedded_device_before_opencl_2_does_not_filter_float_images() {
    for (name, may_filter) in [("opencl-1.2-embedded", false), ("opencl-3.0-embedded", true)] {
        let mut target = named(name);
        target.device.images = Some(Images::new([2048; 2], [256; 3]));
        let source = fast_plan(&kernel("raycast"), &target).source();
        assert!(source.contains("read_imagef"), "{name}");
        assert_eq!(source.contains("CLK_FILTER_LINEAR"), may_filter, "{name}");
    }
}

#[test]
fn every_kernel_that_runs_on_pocl_7_starts_with_the_decoy_loop() {
    const START: &str = ") {\n  for (volatile int never = 0;";
    let mut pocl_7 = named("pocl-avx2");
    pocl_7.device.driver_version = Some("7.1".into());
    let program = Program::parse("entry f(x: u32[n]) -> (y: u32[n]) { sort i in 0..n { (x[i], u32(i)) } }").unwrap();
    let h100 = named("nvidia-h100");
    for target in [h100.on_device(&pocl_7), pocl_7] {
        let source = plan(&program, &target).source();
        assert!(source.contains(START));
        assert_eq!(source.matches(START).count(), source.matches("kernel void").count());
    }
    assert!(!plan(&program, &h100).source().contains(START));
}

#[test]
fn multiply_adds_are_not_fused_on_gfx803() {
    let fuses = |name| plan(&kernel("saxpy"), &named(name)).source().contains("fma(");
    assert!(fuses("amd-radeon-vii") && !fuses("amd-rx570"));
}

#[test]
fn rdna_does_not_permute_across_64_lanes() {
    let permutes = |target: &Target| plan(&kernel("dot"), target).source().contains("ds_bpermute");
    assert!(permutes(&named("amd-radeon-vii")));
    assert!(!permutes(&edited("amd-radeon-vii", &[("\"gfx906", "\"gfx1030")])));
}

#[test]
fn register_tiles_for_sse_are_smaller_than_for_arm() {
    let sse = named("apple-core-i7");
    let mut arm = sse.clone();
    arm.device.name = "Cortex-A76".into();
    arm.device.vendor = Some("ARM".into());
    let tile_area = |target: &Target| {
        let plan = plan(&kernel("matmul"), target);
        let best = &plan.launches[0].variants()[0].table;
        best.axes.iter().map(|axis| axis.unroll).product::<u32>()
    };
    assert!(tile_area(&sse) < 16 && tile_area(&sse) < tile_area(&arm));
}
