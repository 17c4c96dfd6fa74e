use cltailor_clinfo::{
    Choice, ChoiceError, DeviceIndex, DeviceKind, EnabledList, Filter, Listing, Preferences, Requirements, Settings,
};

use crate::named;

const CPU: &str = "pocl-avx2";
const INTEGRATED: &str = "intel-lunar-lake";
const DISCRETE: &str = "nvidia-gtx1650";

/// One platform for each device.
fn machine(names: &[&str]) -> Vec<Listing> {
    Listing::all(names.iter().enumerate().map(|(platform, name)| (DeviceIndex { platform, device: 0 }, named(name))))
}

fn choose(preferences: &Preferences, devices: &[Listing]) -> Choice<Listing> {
    preferences.choose(devices, &Requirements::default()).unwrap()
}

/// The chosen platform's index; `None` for the host.
fn chosen(preferences: &Preferences, devices: &[Listing]) -> Option<usize> {
    choose(preferences, devices).device.map(|device| device.index.platform)
}

#[test]
fn the_default_is_the_same_in_every_order() {
    let names = [CPU, INTEGRATED, DISCRETE];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let choice = choose(&Preferences::default(), &machine(&order.map(|at| names[at])));
        assert_eq!(choice.device.unwrap().target, named(DISCRETE));
        assert_eq!(choice.reason, "a discrete GPU beats an integrated GPU");
    }
    assert_eq!(choose(&Preferences::default(), &machine(&[CPU, INTEGRATED])).reason, "an integrated GPU beats a CPU");
    assert_eq!(chosen(&Preferences::default(), &machine(&["intel-arc-a580", "nvidia-h100", DISCRETE])), Some(1));
}

#[test]
fn identical_devices_are_told_apart() {
    let twins = machine(&[DISCRETE, DISCRETE]);
    assert_eq!(chosen(&Preferences::default(), &twins), Some(0));
    assert_eq!(chosen(&Preferences::default().with_selector("1:0"), &twins), Some(1));
    let mut preferences = Preferences::default();
    preferences.settings.set_enabled(&twins[0].identity, false);
    assert_eq!(chosen(&preferences, &twins), Some(1));
}

#[test]
fn selectors_name_devices_and_a_miss_lists_the_candidates() {
    let devices = machine(&[CPU, INTEGRATED, DISCRETE]);
    for (selector, platform) in [
        ("cpu", Some(0)),
        ("GPU", Some(2)),
        ("1:0", Some(1)),
        ("arc", Some(1)),
        ("pocl", Some(0)),
        ("cuda", Some(2)),
        ("host", None),
    ] {
        assert_eq!(chosen(&Preferences::default().with_selector(selector), &devices), platform, "{selector}");
    }
    let error = Preferences::default().with_selector("accelerator").choose(&devices, &Requirements::default());
    let error = error.unwrap_err().to_string();
    assert!(error.contains("`accelerator`") && error.contains("2:0 NVIDIA GeForce GTX 1650 (gpu), host"), "{error}");
}

#[test]
fn filters_compose() {
    let devices = machine(&[CPU, INTEGRATED, DISCRETE]);
    let among = |filter| chosen(&Preferences::default().with_filter(filter), &devices);
    assert_eq!(among(Filter::kind(DeviceKind::Gpu).and(!Filter::vendor("nvidia"))), Some(1));
    assert_eq!(among(Filter::platform("portable").or(Filter::name("radeon"))), Some(0));
    assert_eq!(among(Filter::meets(Requirements { group_size: 2048, ..Default::default() })), Some(0));
    assert_eq!(among(Filter::new("16 lanes", |listing| listing.target.lane_width() == 16)), Some(1));
}

#[test]
fn the_default_can_run_the_program() {
    let fp64 = Requirements { fp64: true, ..Default::default() };
    let choice = Preferences::default().choose(&machine(&["apple-m1", CPU]), &fp64).unwrap();
    assert_eq!(choice.reason, "it is the only candidate (1 other is unable to run the program)");
    assert!(matches!(Preferences::default().choose(&machine(&["apple-m1"]), &fp64), Err(ChoiceError::Unmet(_))));

    let mut devices = machine(&[DISCRETE, CPU]);
    devices[0].target.device.available = Some(false);
    assert_eq!(chosen(&Preferences::default(), &devices), Some(1));
    let asked = Preferences::default().with_selector("gpu").choose(&devices, &fp64);
    assert!(matches!(asked, Err(ChoiceError::Unusable { .. })));
}

#[test]
fn an_explicit_choice_beats_the_environment_which_beats_settings() {
    let devices = machine(&[CPU, INTEGRATED, DISCRETE]);
    let mut preferences = Preferences::default();
    preferences.settings.set_enabled(&devices[2].identity, false);
    assert_eq!(chosen(&preferences, &devices), Some(1));
    preferences.settings.set_opencl_enabled(false);
    assert_eq!(chosen(&preferences, &devices), None);
    preferences.env_enabled = Some("cpu, geforce".into());
    assert_eq!(chosen(&preferences, &devices), Some(2));
    preferences.switches.set_enabled(&devices[2].identity, false);
    assert_eq!(chosen(&preferences, &devices), Some(0));
    preferences.env_selector = Some("arc".into());
    assert_eq!(chosen(&preferences, &devices), Some(1));
    preferences.switches.set_opencl_enabled(false);
    assert_eq!(chosen(&preferences, &devices), None);
    assert_eq!(chosen(&preferences.with_selector("2:0"), &devices), Some(2));
}

#[test]
fn the_enabled_list_counts_kinds() {
    let list = EnabledList::from("gpu, CPU,gpu");
    assert_eq!(DeviceKind::ALL.map(|kind| list.count(kind)), [1, 2, 0, 0]);
    assert!(EnabledList::from("").is_none() && EnabledList::from("none").is_none() && !list.is_none());
}

#[test]
fn scores_rank_the_default() {
    let devices = machine(&[CPU, INTEGRATED, DISCRETE]);
    let mut preferences = Preferences::default();
    preferences.settings.set_score(&devices[0].identity, 300.0);
    preferences.settings.set_score(&devices[1].identity, 200.0);
    assert_eq!(choose(&preferences, &devices[..2]).reason, "it has the best benchmark score (300.0)");
    assert_eq!(chosen(&preferences, &devices), Some(2), "a better kind of device, added since");
    preferences.settings.set_score(&devices[2].identity, 0.0);
    assert_eq!(chosen(&preferences, &devices), Some(0));
}

#[test]
fn stored_settings_open_whole_and_no_change_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, file) = (folder.path(), folder.path().join("settings.toml"));
    std::fs::write(&file, include_str!("../data/settings-format-1.toml")).unwrap();
    std::thread::scope(|scope| {
        for number in 0..8 {
            scope.spawn(move || Settings::update_in(folder, |it| it.set_score(&format!("\"{number}"), 1.0)).unwrap());
        }
    });
    let (settings, twin) = (Settings::load_from(folder).unwrap(), "NVIDIA CUDA: NVIDIA H100 80GB HBM3 #2");
    assert_eq!(
        (settings.opencl_enabled(), settings.enabled(twin), settings.score(twin)),
        (Some(true), Some(false), Some(9000.5))
    );
    assert!((0..8).all(|number| settings.score(&format!("\"{number}")) == Some(1.0)));

    for (text, cause) in [("format = 2\nnew = 1\n", "format 2"), ("format = 1\nopencl = maybe\n", "line 2")] {
        std::fs::write(&file, text).unwrap();
        let error = Settings::update_in(folder, |it| it.set_opencl_enabled(true)).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("settings.toml"), "{error}");
        assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
    }
}
