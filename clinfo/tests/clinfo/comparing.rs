use cltailor_clinfo::{Endianness, Requirements, Target, catalog};

use crate::{SNAPSHOT, edit, import, named};

#[test]
fn diff_shows_only_what_differs() {
    let edited = edit(&edit(SNAPSHOT, "float = 1", "float = 4"), "\"cl_khr_icd\"", "\"cl_new\"");
    let lines: Vec<String> = import(SNAPSHOT).diff(&import(&edited)).iter().map(ToString::to_string).collect();
    assert_eq!(
        lines,
        [r#"device.extensions: ["cl_khr_icd"] -> ["cl_new"]"#, "device.preferred_vector_width.float: 1 -> 4"]
    );
}

/// All that a target offers, as a program's needs.
fn everything_of(target: &Target) -> Requirements {
    Requirements {
        fp16: target.has_fp16(),
        fp64: target.has_fp64(),
        int64: target.has_int64(),
        images: target.image_limits().is_some(),
        extensions: target.device.extensions.clone().unwrap_or_default(),
        opencl_version: Some(target.opencl_version()),
        endianness: Some(target.device.endianness),
        group_size: target.group_limit(),
        local_mem_bytes: target.local_mem_bytes(),
        parameter_bytes: target.max_parameter_bytes(),
        alloc_bytes: target.max_alloc_bytes(),
    }
}

#[test]
fn both_targets_satisfy_their_common_one() {
    let targets: Vec<Target> = catalog().iter().map(|entry| entry.target()).collect();
    for (a, b) in targets.iter().flat_map(|a| targets.iter().map(move |b| (a, b))) {
        let common = a.common(b).unwrap();
        for target in [a, b] {
            assert_eq!(everything_of(&common).check(target), Ok(()));
            assert_eq!(common.on_device(target), common, "{}", common.name());
        }
    }
}

#[test]
fn common_keeps_what_both_can_do() {
    let common = |a, b| named(a).common(&named(b)).unwrap();
    assert!(common("nvidia-h100", "nvidia-gtx1650").capabilities().ptx);
    assert!(common("amd-mi100", "amd-radeon-vii").capabilities().amd_permute);
    let mixed = common("nvidia-h100", "amd-mi100");
    assert_eq!((mixed.group_limit(), mixed.local_mem_bytes(), mixed.lane_width()), (256, 49152, 32));
    assert_eq!(Target::from_toml(&mixed.to_toml()).unwrap(), mixed);

    let mut big = named("apple-m1");
    big.device.endianness = Endianness::Big;
    assert!(mixed.common(&big).unwrap_err().to_string().contains("Apple M1 is big-endian"));
}
