use std::time::Duration;

use super::*;

const SCALE: &str = "entry scale(a: f32, x: f32[n]) -> (y: f32[n]) { map i in 0..n { a * x[i] } }";

fn gpu() -> Target {
    Target::from_catalog("nvidia-h100").unwrap()
}

fn tuning(target: &Target, size: i64, group: u32) -> Tuning {
    let table = Table { group, axes: vec![Default::default()], ..Table::default() };
    Tuning {
        tuned: Tuned {
            sizes: SizeClass::around([("n".into(), size)]),
            schedules: [("map1".into(), table)].into(),
            forms: [("map2-tiles".into(), false)].into(),
        },
        default_time: Duration::from_millis(3),
        tuned_time: Duration::from_millis(2),
        tried: 1,
        key: Key::new(&SCALE.parse().unwrap(), "scale", &Options::default(), target, target),
        discards_stored: false,
        shadowed: [].into(),
    }
}

fn found(file: &TuningFile, text: &str, target: &Target, mut options: Options) -> Vec<Tuned> {
    file.apply(&text.parse().unwrap(), None, target, None, &mut options).unwrap();
    options.tuned
}

#[test]
fn tuning_serves_only_its_program_options_device_and_driver() {
    let folder = tempfile::tempdir().unwrap();
    let (file, mut odd) = (TuningFile::at(folder.path().join("new/tuning.toml")), gpu());
    odd.device.name = "a \"device\"\n[[tuned]] '''".into();
    let saved = tuning(&odd, 1000, 64);
    file.save(&saved).unwrap();

    assert_eq!(found(&file, &SCALE.replace("{ a", "{\n  a"), &odd, Options::default()), [saved.tuned]);
    assert_eq!(found(&file, &SCALE.replace('*', "+"), &odd, Options::default()), []);
    assert_eq!(found(&file, SCALE, &odd, Options { fast_math: true, ..Options::default() }), []);
    assert_eq!(
        found(&file, SCALE, &odd, Options { fixed: [("a".into(), 2f32.into())].into(), ..Options::default() }),
        []
    );
    assert_eq!(found(&file, SCALE, &gpu(), Options::default()), []);
    odd.device.driver_version = Some("another".into());
    assert_eq!(found(&file, SCALE, &odd, Options::default()), []);
}

#[test]
fn saving_changes_only_its_own_size_class() {
    let folder = tempfile::tempdir().unwrap();
    let file = &TuningFile::at(folder.path().join("tuning.toml"));
    std::thread::scope(|scope| {
        for power in 0..8 {
            scope.spawn(move || file.save(&tuning(&gpu(), 1 << power, 32)).unwrap());
        }
    });
    file.save(&tuning(&gpu(), 7, 64)).unwrap();
    for (size, discards_stored) in [(1, false), (2, true)] {
        let mut fruitless = Tuning { discards_stored, ..tuning(&gpu(), size, 1) };
        fruitless.tuned.schedules.clear();
        fruitless.tuned.forms.clear();
        file.save(&fruitless).unwrap();
    }
    let all = found(file, SCALE, &gpu(), Options::default());
    let groups = Vec::from_iter(all.iter().map(|tuned| (tuned.sizes.0["n"][0], tuned.schedules["map1"].group)));
    assert_eq!(groups, [(1, 32), (4, 64), (8, 32), (16, 32), (32, 32), (64, 32), (128, 32)]);
}

#[test]
fn a_file_that_cannot_be_read_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let file = TuningFile::at(folder.path().join("tuning.toml"));
    for (text, part) in [("format = 3\nnew = 1", "has format 3"), ("format = 1\n<<<<<<< ours", "line 2")] {
        fs::write(file.path(), text).unwrap();
        let message = file.save(&tuning(&gpu(), 1, 32)).unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
        assert_eq!(fs::read_to_string(file.path()).unwrap(), text);
    }
}

#[test]
fn size_classes_lie_between_powers_of_two() {
    let range = |size| SizeClass::around([("n".into(), size)]).0["n"];
    assert_eq!(
        [0, 1, 1023, 1024, i64::MAX].map(range),
        [[0, 0], [1, 1], [512, 1023], [1024, 2047], [1 << 62, i64::MAX]]
    );
    let text = "entry e(x: f32[n], seed: i64, steps: i64, w: i64) -> (y: f32[w]) {
        map i in 0..w { reduce(+) j in 0..2 * steps { x[(i + j + seed) % n] } }
    }";
    assert_eq!(Program::parse(text).unwrap().size_names(None).unwrap(), ["n", "steps", "w"]);
}

#[test]
fn records_of_format_1_reach_their_operations_before_and_after_the_file_is_saved() {
    const NORMALIZE: &str = include_str!("../../../../tests/stored/normalize.kir");
    let folder = tempfile::tempdir().unwrap();
    let file = TuningFile::at(folder.path().join("tuning.toml"));
    fs::write(file.path(), include_str!("../../../../tests/stored/tuning-format-1-normalize.toml")).unwrap();
    let with_driver = |driver: &str| {
        let mut target = gpu();
        target.device.driver_version = Some(driver.into());
        target
    };
    let (newer, older) = (with_driver("580.178.04"), with_driver("an older driver"));
    let groups = |target: &Target| {
        let tuned = found(&file, NORMALIZE, target, Options::default());
        Vec::from_iter(tuned.last().unwrap().schedules.iter().map(|(name, table)| format!("{name}: {}", table.group)))
    };
    // The release called these `map3`, `map4` and `reduce2`.
    let check = || {
        assert_eq!(groups(&newer), ["map2: 64", "map3: 128", "reduce1: 512"]);
        assert_eq!(groups(&older), ["map2: 32"]);
    };
    let records_in_format_1 = || fs::read_to_string(file.path()).unwrap().matches("[[tuned]]\nformat = 1").count();
    check();

    // Without their program the records cannot be translated, so they say which format they are in.
    file.save(&tuning(&newer, 1, 32)).unwrap();
    assert_eq!(records_in_format_1(), 2);
    check();

    let key = Key::new(&NORMALIZE.parse().unwrap(), "normalize", &Options::default(), &newer, &newer);
    let mut other_sizes = Tuning { key, ..tuning(&newer, 1, 32) };
    other_sizes.tuned.sizes = SizeClass::around([("m".into(), 1), ("n".into(), 1)]);
    file.save(&other_sizes).unwrap();
    assert_eq!(records_in_format_1(), 1);
    check();
}
