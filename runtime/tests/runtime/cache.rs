//! The build cache.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use cltailor_runtime::{BuildCache, Device, OpenOptions, args};

use crate::support::{self, assert_fails, plans};

fn options(cache: &BuildCache) -> OpenOptions {
    OpenOptions { cache: Some(cache.clone()), ..support::options() }
}

/// Makes a call on a newly opened device, and tells whether its kernel came from the cache.
fn call_hits(options: OpenOptions) -> bool {
    let device = support::open(options);
    assert_eq!(plans::load(&device, plans::increment()).call(args![&[1f32]]).unwrap().to_vec::<f32>(0).unwrap(), [2.0]);
    let stats = device.build_stats();
    assert_eq!(stats.from_source + stats.from_cache, 1);
    stats.from_cache == 1
}

/// Runs source that sets `*x`, and gives the value and whether it came from the cache.
fn run(device: &Device, header: &str, build_options: &str) -> (i32, bool) {
    let loaded_before = device.build_stats().from_cache;
    let source = format!("{header}\nkernel void k(global int *x) {{ *x = VALUE; }}");
    let (kernel, x) =
        (device.build("k.cl", &source, build_options).unwrap().kernel("k").unwrap(), device.array(&[0]).unwrap());
    assert_fails(unsafe { kernel.launch(&[1], &[1u64.into()]) }, "must be `int*`");
    unsafe { kernel.launch_grouped(&[1], &[1], &[(&x).into()]) }.unwrap();
    (x.to_vec().unwrap()[0], device.build_stats().from_cache > loaded_before)
}

#[test]
fn a_changed_option_source_or_header_misses() {
    let folder = tempfile::tempdir().unwrap();
    let device = support::open(options(&BuildCache::at(folder.path())));
    assert_eq!(run(&device, "", "-DVALUE=1"), (1, false));
    assert_eq!(run(&device, "", "-DVALUE=2"), (2, false));
    assert_eq!(run(&device, "", "-DVALUE=1"), (1, true));
    assert_eq!(run(&device, "#define VALUE 3", ""), (3, false));
    assert_eq!(run(&device, "#define VALUE 4", ""), (4, false));
    let header = folder.path().join("value.h");
    for value in [5, 6] {
        fs::write(&header, format!("#define VALUE {value}\n")).unwrap();
        assert_eq!(run(&device, &format!("#  include {header:?}"), ""), (value, false));
    }
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let cache = BuildCache::at(folder.path());
    assert!(!call_hits(options(&cache)));
    let damages: [fn(&mut Vec<u8>); 3] = [Vec::clear, |file| file.truncate(file.len() / 2), |file| file[200] ^= 1];
    for damage in damages {
        let entry = cache.entries().unwrap().remove(0);
        let mut file = fs::read(&entry.path).unwrap();
        damage(&mut file);
        fs::write(&entry.path, file).unwrap();
        assert_eq!((entry.title(), call_hits(options(&cache)), call_hits(options(&cache))), (None, false, true));
    }
}

#[test]
fn it_is_bounded_listed_and_cleared_without_touching_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let cache = BuildCache::at(folder.path().join("new"));
    assert_eq!(cache.clear().unwrap(), 0);
    run(&support::open(options(&cache)), "", "-DVALUE=1");
    let notes = cache.folder().join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    let first = cache.entries().unwrap().remove(0);
    assert!(first.title().unwrap().starts_with("k.cl for "));
    let cache = cache.with_limit(first.bytes * 5 / 2);
    let device = support::open(options(&cache));
    let hits = [2, 1, 3, 1, 2].map(|value| run(&device, "", &format!("-DVALUE={value}")).1);
    assert_eq!(hits, [false, true, false, true, false]);
    assert_eq!((cache.clear().unwrap(), cache.entries().unwrap().len(), notes.exists()), (2, 0, true));
}

#[test]
fn with_no_usable_folder_it_runs_uncached() {
    let file = tempfile::NamedTempFile::new().unwrap();
    if support::role().is_some() {
        return assert!(!call_hits(OpenOptions { cache: BuildCache::user(), ..support::options() }));
    }
    let home = file.path().join("home");
    for _ in 0..2 {
        support::assert_passes(
            support::child("homeless").env("HOME", &home).env_remove("XDG_CACHE_HOME").env_remove("CLTAILOR_CACHE"),
        );
    }
}

#[test]
fn eight_processes_fill_a_cold_cache_while_one_is_killed() {
    if let Some(role) = support::role() {
        let hit = call_hits(OpenOptions { cache: BuildCache::user(), ..support::options() });
        return assert!(hit || role == "cold");
    }
    let folder = tempfile::tempdir().unwrap();
    let child = |role, folder: &Path| {
        let mut child = support::child(role);
        child.env("CLTAILOR_CACHE", folder);
        child
    };
    let mut children = [(); 8].map(|()| child("cold", folder.path()).stdout(Stdio::null()).spawn().unwrap());
    // The kill comes with the first entry, as the others are writing theirs.
    while fs::read_dir(folder.path()).unwrap().count() == 0 && children[0].try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    children[0].kill().unwrap();
    let statuses = children.map(|mut child| child.wait().unwrap());
    assert!(statuses[1..].iter().all(|status| status.success()), "{statuses:?}");
    assert_eq!(BuildCache::at(folder.path()).entries().unwrap().len(), 1);
    support::assert_passes(&mut child("warm", folder.path()));
}
