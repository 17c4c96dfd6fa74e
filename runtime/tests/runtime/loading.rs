//! Loading an entry again.

use cltailor_clinfo::Target;
use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Entry, OpenOptions, TuningFile, args};

use crate::support::{self, assert_fails, load};

const PROGRAM: &str = "
entry double(x: f32[n]) -> (y: f32[n]) { map i in 0..n { 2.0 * x[i] } }
entry first(x: f32[n]) -> (y: f32) { x[0] }";

fn is_same(a: &Entry, b: &Entry) -> bool {
    std::ptr::eq(a.plan().unwrap(), b.plan().unwrap())
}

#[test]
fn a_program_that_is_parsed_anew_builds_nothing() {
    let device = support::device();
    load(&device, PROGRAM, "double").call(args![&[1f32]]).unwrap();
    let built = device.build_stats();
    let again = load(&device.new_queue().unwrap(), PROGRAM, "double");
    assert_eq!(again.call(args![&[4f32]]).unwrap().to_vec::<f32>(0).unwrap(), [8.0]);
    assert_eq!(device.build_stats(), built);

    assert!(is_same(&again, &load(&device, PROGRAM, "double")));
    device.forget_entries();
    assert!(!is_same(&again, &load(&device, PROGRAM, "double")));
}

#[test]
fn whatever_changes_the_plan_or_its_messages_is_another_entry() {
    let (device, program, name) = (support::device(), Program::parse(PROGRAM).unwrap(), Some("double"));
    let fixed = |n: i64| Options { fixed: [("n".into(), n.into())].into(), ..Options::default() };
    let load_as = |target| device.load_as(&Target::from_catalog(target).unwrap(), &program, name, &Options::default());
    let load_all = || {
        [
            load(&device, PROGRAM, "double"),
            load(&device, PROGRAM, "first"),
            load(&device, &PROGRAM.replace("2.0", "3.0"), "double"),
            device.load(&Program::parse_named("other.kir", PROGRAM).unwrap(), name, &Options::default()).unwrap(),
            device.load(&program, name, &Options { fast_math: true, ..Options::default() }).unwrap(),
            device.load(&program, name, &fixed(1)).unwrap(),
            device.load(&program, name, &fixed(2)).unwrap(),
            load_as("nvidia-940m").unwrap(),
            load_as("amd-mi100").unwrap(),
        ]
    };
    let (first, second) = (load_all(), load_all());
    for (i, a) in first.iter().enumerate() {
        for (j, b) in second.iter().enumerate() {
            assert_eq!(is_same(a, b), i == j, "{i} and {j}");
        }
    }
}

#[test]
fn a_change_to_the_tuning_file_is_seen_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.toml");
    let device = support::open(OpenOptions { tuning: Some(TuningFile::at(&path)), ..support::options() });
    let untuned = load(&device, PROGRAM, "double");
    std::fs::write(&path, "format = 2").unwrap();
    let tuned = load(&device, PROGRAM, "double");
    assert!(!is_same(&untuned, &tuned) && is_same(&tuned, &load(&device, PROGRAM, "double")));
    std::fs::write(&path, "format = 9").unwrap();
    assert_fails(device.load(&Program::parse(PROGRAM).unwrap(), Some("double"), &Options::default()), "format 9");
}

#[test]
fn the_least_recently_loaded_entries_go() {
    let (device, program) = (support::device(), Program::parse(PROGRAM).unwrap());
    let load_for = |n: i64| {
        let options = Options { fixed: [("n".into(), n.into())].into(), ..Options::default() };
        device.load(&program, Some("first"), &options).unwrap()
    };
    let (often, once) = (load_for(1), load_for(2));
    for n in 3..=257 {
        assert!(is_same(&often, &load_for(1)));
        load_for(n);
    }
    assert!(!is_same(&once, &load_for(2)));
}
