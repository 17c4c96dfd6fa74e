use std::fmt::Write;

use cltailor_clinfo::{
    ChoiceError, Defect, DeviceIndex, DeviceKind, Listing, Preferences, Requirements, Target, Version, catalog,
};

use crate::{edit, import, named};

/// A catalog target with another name and driver version, and with its conclusions drawn afresh.
fn renamed(base: &str, name: &str, driver_version: &str) -> Target {
    let mut device = named(base).device;
    device.name = name.into();
    device.driver_version = Some(driver_version.into());
    Target::new(device)
}

fn llvmpipe(mesa_version: &str) -> Target {
    let mut target = renamed("amd-rx6700xt-rusticl", "llvmpipe (LLVM 15.0.6, 256 bits)", mesa_version);
    target.device.kind = DeviceKind::Cpu;
    Target::new(target.device)
}

fn clover() -> Target {
    let mut device = named("amd-rx6700xt-rusticl").device;
    device.platform = Some("Clover".into());
    device.opencl_version = Some(Version::new(1, 1));
    Target::new(device)
}

fn machine(targets: Vec<Target>) -> Vec<Listing> {
    Listing::all((0..).map(|platform| DeviceIndex { platform, device: 0 }).zip(targets))
}

#[test]
fn the_manual_has_the_table() {
    const HEADING: &str = "| Defect | Devices | What goes wrong | Evidence | Remedy |\n|---|---|---|---|---|\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/defects.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let (introduction, _) = manual.split_once(HEADING).unwrap();
    let mut expected = format!("{introduction}{HEADING}");
    for defect in Defect::ALL {
        let row = defect.row();
        let mut symptom = row.symptom.to_owned();
        symptom[..1].make_ascii_uppercase();
        writeln!(expected, "| `{defect}` | {} | {symptom}. | {} | {} |", row.devices, row.evidence, row.remedy)
            .unwrap();
    }
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        std::fs::write(path, &expected).unwrap();
    } else {
        assert!(manual == expected, "docs/defects.md is out of date; run this test with UPDATE_MANUAL=1");
    }
}

#[test]
fn each_defect_of_the_hardware_has_its_catalog_targets() {
    for (defect, expected) in [
        (Defect::RoundsTowardZero, &["broadcom-videocore-iv", "opencl-1.2-embedded", "opencl-3.0-embedded"][..]),
        (Defect::NoFloatFiltering, &["broadcom-videocore-iv", "opencl-1.2-embedded"]),
        (Defect::LocalMemoryReportedAsGlobal, &["amd-rx6700xt-rusticl"]),
        (Defect::CacheNotReported, &["amd-rx6700xt-rusticl", "apple-m1"]),
        (Defect::SlowFma, &["amd-rx570"]),
        (Defect::SixteenNarrowRegisters, &["apple-core-i7"]),
        (Defect::ProfileInMachTicks, &["apple-m1"]),
    ] {
        let affected = catalog().iter().filter(|entry| entry.target().has_defect(defect));
        assert_eq!(affected.map(|entry| entry.name()).collect::<Vec<_>>(), expected, "{defect}");
    }
    assert!(catalog().iter().all(|entry| entry.target().refusal().is_none()));
}

#[test]
fn llvmpipe_is_refused_until_it_was_mended() {
    for (version, is_refused) in
        [("22.3.6", true), ("24.3.4-1ubuntu1", true), ("25.0.0", false), ("26.1.0-devel", false)]
    {
        assert_eq!(llvmpipe(version).refusal().is_some(), is_refused, "{version}");
    }
    assert_eq!(renamed("amd-rx6700xt-rusticl", "AMD Radeon RX 6700 XT", "23.1.3").refusal(), None);
}

#[test]
fn only_pocl_7_repeats_loads() {
    for (version, repeats) in [("3.1+debian", false), ("6.0", false), ("7.0", true), ("7.1", true), ("8.0", false)] {
        assert_eq!(
            renamed("pocl-avx2", "cpu-haswell", version).has_defect(Defect::RepeatedLoads),
            repeats,
            "{version}"
        );
    }
}

#[test]
fn an_untrusted_device_is_never_the_default_and_is_refused_by_name() {
    let needs = Requirements::default();
    for (untrusted, reason) in [(clover(), "OpenCL 1.2"), (llvmpipe("22.3.6"), "65,535 iterations")] {
        assert!(untrusted.to_string().contains(reason), "{untrusted}");
        let devices = machine(vec![untrusted, named("pocl-avx2")]);
        let mut preferences = Preferences::default();
        preferences.settings.set_score(&devices[0].identity, 1000.0);
        assert_eq!(preferences.choose(&devices, &needs).unwrap().device.unwrap().index.platform, 1);

        let alone = preferences.choose(&devices[..1], &needs).unwrap();
        assert!(alone.is_fallback && alone.reason.contains(reason), "{}", alone.reason);

        let error = preferences.with_selector("0:0").choose(&devices, &needs).unwrap_err();
        assert!(matches!(error, ChoiceError::Unusable { .. }) && error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn slow_fma_goes_by_the_chip_under_any_of_its_names() {
    for name in ["gfx803", "Ellesmere", "Tonga", "AMD Radeon Pro 560X Compute Engine", "AMD Radeon RX 580 (polaris10)"]
    {
        assert!(!renamed("amd-rx570", name, "3212.0").has_fma(), "{name}");
    }
    for name in ["gfx801", "Hawaii", "gfx900", "AMD Radeon Pro 5500M Compute Engine", "AMD Radeon 780M"] {
        assert!(renamed("amd-rx570", name, "3212.0").has_fma(), "{name}");
    }
}

#[test]
fn a_stored_conclusion_does_not_outweigh_a_defect() {
    let polaris = edit(&named("amd-rx570").to_toml(), "fma = false", "fma = true");
    assert!(!import(&polaris).has_fma());

    let wave64 = renamed("amd-mi100", "gfx1030", "3212.0 (HSA1.1,LC)");
    assert_eq!((wave64.lane_width(), wave64.derived.amd_permute), (64, false));
    let stored = import(&edit(&wave64.to_toml(), "amd_permute = false", "amd_permute = true"));
    assert!(!stored.capabilities().amd_permute);
    assert!(!named("amd-mi100").on_device(&stored).capabilities().amd_permute);
}

#[test]
fn code_for_another_target_takes_the_remedies_of_the_device_that_runs_it() {
    let (cpu, gpu) = (named("pocl-avx2"), named("nvidia-h100"));
    assert!(!cpu.has_defect(Defect::NestedMinMax));
    for shared in [cpu.on_device(&gpu), cpu.common(&gpu).unwrap(), gpu.common(&cpu).unwrap()] {
        assert!(shared.has_defect(Defect::NestedMinMax) && shared.has_defect(Defect::AbsOfLeastInteger));
        assert_eq!(import(&shared.to_toml()), shared);
    }
    assert!(gpu.on_device(&named("broadcom-videocore-iv")).has_defect(Defect::RoundsTowardZero));
}
