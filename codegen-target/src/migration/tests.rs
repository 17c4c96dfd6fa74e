//! Holds the migration, and today's names, to what release 0.1.0 printed.

use cltailor_clinfo::Target;

use crate::{Options, Program, Table, specialize};

const PROGRAM: &str = include_str!("../../../tests/stored/format-1-launches.kir");
/// Its header says how to read it.
const LAUNCHES: &str = include_str!("../../../tests/stored/format-1-launches.txt");

/// One launch of the release.
struct Launch<'a> {
    old_name: &'a str,
    position: &'a str,
    /// Its operation's name now, unless it is a kernel of scalar code.
    new_name: Option<&'a str>,
    /// Whether that operation still has a launch to itself, from the same place in the source.
    is_still_launched: bool,
}

impl<'a> Launch<'a> {
    fn parse(line: &'a str) -> Self {
        let words: Vec<&str> = line.split_whitespace().collect();
        let new_name = words.get(2).copied();
        let is_still_launched = new_name.is_some() && words.get(3) != Some(&"(gone)");
        Self { old_name: words[0], position: words[1], new_name, is_still_launched }
    }
}

fn check(program: &Program, entry: &str, setting: &str, launches: &[Launch<'_>]) {
    let target = match setting {
        "cpu" | "pinned" => "pocl-avx512",
        "gpu" => "nvidia-h100",
        "no-int64" => "opencl-1.2-embedded",
        _ => panic!("`{setting}` is no setting"),
    };
    let target = Target::from_catalog(target).unwrap();
    let mut options = Options::default();
    let plan = specialize(program, Some(entry), &target, &options).unwrap();
    if setting == "pinned" {
        options.schedules.insert("any".into(), Table::default());
    }
    let names = program.format_1_names(Some(entry), &target, &options).unwrap();

    let mut expected = Vec::new();
    for launch in launches {
        let Some(new_name) = launch.new_name else { continue };
        expected.push((launch.old_name, new_name));
        if launch.is_still_launched {
            let origin = plan.launch(new_name).map(|launch| launch.origin.to_string());
            assert_eq!(origin, Some(format!("<kir>:{}", launch.position)), "`{new_name}` of {entry}, {setting}");
        }
    }
    let mut found = Vec::new();
    for (old_name, new_names) in &names.new_names {
        found.extend(new_names.iter().map(|new_name| (old_name.as_str(), new_name.as_str())));
    }
    expected.sort_unstable();
    found.sort_unstable();
    assert_eq!(found, expected, "{entry}, {setting}");
}

#[test]
fn each_name_of_the_release_leads_to_its_operation() {
    let program = Program::parse(PROGRAM).unwrap();
    let mut entries = Vec::new();
    for paragraph in LAUNCHES.replace('\r', "").split("\n\n").skip(1) {
        let (heading, lines) = paragraph.split_once('\n').unwrap();
        let (entry, settings) = heading.split_once(": ").unwrap();
        let launches: Vec<Launch<'_>> = lines.lines().map(Launch::parse).collect();
        for setting in settings.split(' ') {
            check(&program, entry, setting, &launches);
        }
        entries.push(entry.to_owned());
    }
    entries.dedup();
    assert!(program.signatures().map(|signature| &signature.name).eq(&entries));
}

#[test]
fn a_schedule_for_no_operation_is_kept_under_a_name_that_no_launch_has() {
    let program = Program::parse(PROGRAM).unwrap();
    let target = Target::from_catalog("nvidia-h100").unwrap();
    let names = program.format_1_names(Some("producers"), &target, &Options::default()).unwrap();
    let in_groups_of = |group| Table { group, ..Table::default() };
    // The release had no `map2` there, and `map2` is now what it called `map1`.
    let stored = [("map1".into(), in_groups_of(32)), ("map2".into(), in_groups_of(64))].into();
    let expected = [("map2".into(), in_groups_of(32)), ("map2 (format 1)".into(), in_groups_of(64))].into();
    assert_eq!(names.translate(&stored), expected);
}

#[test]
fn a_pin_with_a_name_of_the_release_is_told_the_present_one() {
    let program = Program::parse(PROGRAM).unwrap();
    let target = Target::from_catalog("nvidia-h100").unwrap();
    let refusal = |name: &str| {
        let options = Options { schedules: [(name.into(), Table::default())].into(), ..Options::default() };
        specialize(&program, Some("producers"), &target, &options).unwrap_err().to_string()
    };
    assert_eq!(
        refusal("scan2"),
        "a schedule is pinned for `scan2`, but the launches are: map2, scan1, map4; \
         the launch that release 0.1.0 called `scan2` is now `scan1`"
    );
    assert!(refusal("map1").contains("that operation runs as a part of the launch `map2`"));
}
