use cltailor_clinfo::{Capabilities, NumberKind, Requirements, Target, catalog};

use crate::{MINIMAL, SNAPSHOT, edit, import, named};

#[test]
fn every_catalog_entry_has_a_source_and_survives_a_round_trip() {
    for entry in catalog() {
        let (target, name) = (entry.target(), entry.name());
        assert!(!entry.summary().is_empty() && !entry.source().is_empty(), "{name}");
        assert_eq!(Target::from_toml(&target.to_toml()).unwrap(), target, "{name}");
        assert_eq!(serde_json::from_str::<Target>(&serde_json::to_string(&target).unwrap()).unwrap(), target);
    }
}

#[test]
fn stored_snapshots_open_whole() {
    let written = import(SNAPSHOT).to_toml();
    for line in SNAPSHOT.lines().map(|line| line.split(" #").next().unwrap()) {
        assert!(written.contains(line), "{line}");
    }
    let minimal = import(MINIMAL);
    assert_eq!((minimal.group_limit(), minimal.lane_width(), minimal.max_parameter_bytes()), (1024, 32, 1024));
    assert_eq!(minimal.capabilities(), Capabilities { ptx: true, forward_progress: true, ..Default::default() });
    assert_eq!(minimal.image_limits().unwrap().max_3d, [16384; 3]);
}

#[test]
fn lane_widths_and_capabilities_follow_the_device() {
    let none = Capabilities::default();
    for (name, width, capabilities) in [
        ("amd-mi100", 64, Capabilities { amd_permute: true, ..none }),
        ("amd-rx7900xtx", 32, Capabilities { amd_permute: true, ..none }),
        ("amd-rx6700xt-rusticl", 64, none),
        ("intel-arc-a580", 16, Capabilities { sub_groups: true, ..none }),
        ("intel-xeon-5218", 16, Capabilities { sub_groups: true, ..none }),
        ("nvidia-940m", 32, Capabilities { forward_progress: true, ..none }),
        ("apple-m1", 32, none),
        ("arm-mali-g610", 16, none),
        ("pocl-avx2", 8, none),
    ] {
        assert_eq!((named(name).lane_width(), named(name).capabilities()), (width, capabilities), "{name}");
    }
    assert!(!named("apple-m1").has_fp64() && !named("broadcom-videocore-iv").has_int64());
}

#[test]
fn edits_take_effect_and_the_tighter_limit_holds() {
    let small = import(&edit(SNAPSHOT, "max_work_group_size = 1024", "max_work_group_size = 12"));
    assert_eq!((small.group_limit(), small.lane_width(), small.capabilities().ptx), (12, 12, false));

    let wide = import(&edit(SNAPSHOT, "cu_width = 32", "cu_width = 64"));
    assert_eq!((wide.lane_width(), wide.capabilities().ptx), (64, false));
    assert!(wide.to_toml().contains("# as written; [device] alone gives 32"));
    assert_eq!(import(&edit(SNAPSHOT, "cu_width = 32", "")), import(SNAPSHOT));

    let single = import(&edit(SNAPSHOT, "fp64 = true", "fp64 = false"));
    assert!(!single.has_extension("cl_khr_fp64") && !single.has_extension("__opencl_c_fp64"));
    assert_eq!(import(&edit(SNAPSHOT, "\"gpu\"", "\"cpu\"")).capabilities(), Capabilities::default());
    assert_eq!(import(&edit(SNAPSHOT, "float = 1", "float = 8")).preferred_width(NumberKind::Float), 8);
}

#[test]
fn a_wrong_key_or_value_is_named_with_its_line() {
    for (old, new, cause) in [
        ("compute_units = 132", "compute_unit = 132", "unknown key `compute_unit`"),
        ("compute_units = 132", "compute_units = 0", "at least 1"),
        ("compute_units = 132", "compute_units = -4", "compute_units = -4"),
        ("address_bits = 64", "address_bits = 48", "32 or 64"),
        ("kind = \"gpu\"", "kind = \"tpu\"", "accelerator"),
        ("float = 1", "float = 5", "power of two"),
        ("cu_width = 32", "cu_width = 0", "power of two"),
        ("cu_width = 32", "lanes = 32", "unknown key `lanes`"),
        ("max_2d = [32768, 32768]", "max_2d = [32768]", "length"),
        ("max_2d = [32768, 32768]", "max_2d = [1, 2, 3]", "length"),
        ("fp64 = true", "fp64 = yes", "fp64 = yes"),
        ("format = 1", "format = 2", "this release reads format 1"),
    ] {
        let error = Target::from_toml(&edit(MINIMAL, old, new)).expect_err(new);
        assert_eq!(error.line, MINIMAL.lines().position(|line| line.starts_with(old)).map(|at| at + 1), "{error}");
        assert!(error.message.contains(cause), "{error}");
    }
    let error = Target::from_toml(&edit(MINIMAL, "fp64 = true", "")).unwrap_err();
    assert!(error.message.contains("missing key `fp64`"), "{error}");
}

#[test]
fn snapshots_read_as_people_save_them() {
    let pasted = format!("My card:\n\n```toml\n{SNAPSHOT}```\nThanks!\n");
    for text in [format!("\u{feff}{SNAPSHOT}"), SNAPSHOT.replace('\n', "\r\n"), pasted] {
        assert_eq!(import(&text), import(SNAPSHOT));
    }
}

#[test]
fn on_another_device_shapes_stay_and_capabilities_are_shared() {
    let (h100, mi100) = (named("nvidia-h100"), named("amd-mi100"));
    assert_eq!(h100.on_device(&h100), h100);
    let moved = h100.on_device(&named("broadcom-videocore-iv"));
    assert_eq!((moved.is_gpu(), moved.lane_width(), moved.group_limit()), (true, 32, 1024));
    assert_eq!(moved.capabilities(), Capabilities::default());
    assert!(!moved.has_fma() && !moved.has_exact_divide_sqrt() && moved.image_limits().is_none());
    assert!(!mi100.on_device(&named("amd-rx7900xtx")).capabilities().amd_permute);
    assert!(named("intel-arc-a580").on_device(&named("intel-xeon-5218")).capabilities().sub_groups);
}

#[test]
fn unmet_requirements_name_the_need_the_target_and_the_limit() {
    let needs = Requirements { fp64: true, group_size: 64, ..Default::default() };
    assert_eq!(needs.check(&named("nvidia-h100")), Ok(()));
    assert_eq!(
        needs.check(&named("broadcom-videocore-iv")).unwrap_err().to_string(),
        "the program needs fp64 (f64 arithmetic), which VideoCore IV GPU lacks; \
         it needs 64 work-items in a group, but VideoCore IV GPU has 12"
    );
}
