//! Building a call's kernels together, once, and ahead of the call.

use std::path::{Path, PathBuf};

use cltailor_clinfo::Defect;
use cltailor_codegen_target::plan::{LaunchId, Plan, Step, Variant};
use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Argument, BuildCache, Device, Entry, OpenOptions, args};

use crate::support::plans::{self, X, Y};
use crate::support::{self, assert_fails, ramp};

/// Programs built from source, the kernels in them, and programs loaded from the cache.
fn builds(device: &Device) -> [u64; 3] {
    let stats = device.build_stats();
    [stats.from_source, stats.kernels_from_source, stats.from_cache]
}

fn adding(amount: u32) -> Variant {
    plans::variant("add", plans::kernel(&format!("add_{amount}"), 1, &format!("y[i] = x[i] + {amount};")))
}

/// A plan that applies one launch after another. Each has these variants.
fn pipeline(stages: Vec<Vec<Variant>>) -> Plan {
    let mut plan = plans::plan(Vec::new(), Vec::new());
    plan.launches.clear();
    for (index, variants) in stages.into_iter().enumerate() {
        let [allocate, _launch] = plans::launching().try_into().unwrap();
        plan.steps.extend([allocate, Step::Launch(LaunchId(index as u32)), Step::Share(X, Y)]);
        plan.launches.extend(plans::plan(variants, Vec::new()).launches);
    }
    plan
}

/// Loads and calls a pipeline that adds these amounts.
fn add_all(device: &Device, amounts: &[u32]) -> Entry {
    let entry = plans::load(device, pipeline(amounts.iter().map(|&amount| vec![adding(amount)]).collect()));
    let total = amounts.iter().sum::<u32>() as f32;
    assert_eq!(entry.call(args![&[0f32]]).unwrap().to_vec::<f32>(0).unwrap(), [total]);
    entry
}

#[test]
fn a_call_builds_one_program_and_an_edit_only_what_it_changed() {
    let folder = tempfile::tempdir().unwrap();
    let builds_for = |amounts: &[u32]| {
        let device = support::open(OpenOptions { cache: Some(BuildCache::at(folder.path())), ..support::options() });
        add_all(&device, amounts);
        builds(&device)
    };
    assert_eq!(builds_for(&[1, 2, 1, 3]), [1, 3, 0]);
    assert_eq!(builds_for(&[1, 2, 1, 3]), [0, 0, 1]);
    assert_eq!(builds_for(&[3, 4, 1]), [1, 1, 1]);
    assert_eq!(builds_for(&[4, 2]), [0, 0, 2]);
    assert_eq!(BuildCache::at(folder.path()).clear().unwrap(), 2);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn entries_of_one_device_share_their_kernels_without_a_cache() {
    let device = support::device();
    let _first = add_all(&device, &[1, 2, 3]);
    add_all(&device, &[3, 4]);
    assert_eq!(builds(&device), [2, 4, 0]);
}

#[test]
fn a_kernel_that_does_not_build_spares_the_others_of_its_program() {
    let broken = plans::variant("broken", plans::kernel("broken", 1, "y[i] = undeclared_name;"));
    let plan = pipeline(vec![vec![adding(1), adding(100)], vec![broken, adding(2)], vec![adding(3), adding(100)]]);
    for is_prepared in [false, true] {
        let device = support::open(OpenOptions { strict: false, ..support::options() });
        let entry = plans::load(&device, plan.clone());
        if is_prepared {
            entry.prepare(args![Argument::placeholder(&[1])]).unwrap();
            assert_eq!(builds(&device), [3, 3, 0]);
        }
        let results = entry.call(args![&[0f32]]).unwrap();
        assert_eq!(results.to_vec::<f32>(0).unwrap(), [6.0]);
        assert_eq!(results.warnings().map(|warning| warning.contains("undeclared_name")).collect::<Vec<_>>(), [true]);
        assert_eq!(builds(&device), [3, 3, 0]);
    }
}

#[test]
fn a_built_in_that_the_generator_does_not_use_still_builds() {
    let variant = plans::variant("any", plans::kernel("k", 1, "y[i] = fdim(x[i], 1.0f);"));
    let entry = plans::load(&support::device(), pipeline(vec![vec![variant]]));
    assert_eq!(entry.call(args![&[3f32]]).unwrap().to_vec::<f32>(0).unwrap(), [2.0]);
}

const NORMALIZE: &str = "entry normalize(x: f32[n], rounds: i64) -> (y: f32[n]) {
    var y = x;
    for round in 0..rounds {
        let peak = reduce(max) i in 0..n { y[i] };
        y = map i in 0..n { y[i] / peak };
    }
    y
}";

#[test]
fn only_the_variants_that_run_are_generated() {
    let entry = support::device().load(&Program::parse(NORMALIZE).unwrap(), None, &Options::default()).unwrap();
    let generated = || {
        let mut names = Vec::new();
        for launch in &entry.plan().unwrap().launches {
            let variants = launch.variants().iter().filter(|variant| variant.is_generated());
            names.extend(variants.map(|variant| (launch.name.as_str(), variant.name.as_str())));
        }
        names
    };
    assert_eq!(generated(), []);
    let results = entry.call(args![&ramp(1000), 2i64]).unwrap();
    assert_eq!(generated(), results.variants().collect::<Vec<_>>());
    let variants: usize = entry.plan().unwrap().launches.iter().map(|launch| launch.variants().len()).sum();
    assert!(variants > generated().len());
}

/// The shared libraries that PoCL has linked in a cache folder.
fn libraries_under(folder: &Path) -> Vec<PathBuf> {
    let mut libraries = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            libraries.extend(libraries_under(&path));
        } else if path.extension().is_some_and(|extension| extension == "so") {
            libraries.push(path);
        }
    }
    libraries
}

#[test]
fn a_call_that_another_thread_prepared_compiles_nothing() {
    if support::role().is_none() {
        return support::assert_passes(&mut support::child("alone"));
    }
    let options = support::options();
    let drivers_cache = tempfile::tempdir().unwrap();
    // SAFETY: this process runs one test, which has loaded no driver yet.
    unsafe { std::env::set_var("POCL_CACHE_DIR", drivers_cache.path()) };
    let device = support::open(options);
    let entry = device.load(&Program::parse(NORMALIZE).unwrap(), None, &Options::default()).unwrap();
    let ahead = entry.clone();
    std::thread::spawn(move || ahead.prepare(args![Argument::placeholder(&[100_001]), 2i64])).join().unwrap().unwrap();
    let prepared = builds(&device);
    assert!(prepared[0] == 1 && prepared[1] > 1, "{prepared:?}");
    let linked = libraries_under(drivers_cache.path());
    if device.target().unwrap().has_defect(Defect::LinksEachKernel) {
        assert_eq!(linked.len(), 1);
    }

    let results = entry.call(args![&device.array(&ramp(100_001)).unwrap(), 2i64]).unwrap();
    assert_eq!(results.to_vec::<f32>(0).unwrap()[50_000], 0.5);
    assert_eq!(builds(&device), prepared);
    assert_eq!(libraries_under(drivers_cache.path()), linked);
}

/// The second kernel has fewer parameters than the first, and the second opening has only the cache to go by.
#[test]
fn kernels_that_were_built_together_each_get_their_own_arguments() {
    let text = "entry e(x: f32[n], z: i64[m], a: i8, b: u16, c: i64, d: f32, e: f64, f: bool, g: u32) -> (y: f64[n], w: i64[m]) {
        let y = map i in 0..n { if f { f64(x[i] * d) + e + f64(a) + f64(b) + f64(g) + f64(z[0]) } else { 0.0 } };
        (y, map j in 0..m { z[j] + c })
    }";
    let program = Program::parse(text).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for expected in [[1, 0], [0, 1]] {
        let device = support::open(OpenOptions { cache: Some(BuildCache::at(folder.path())), ..support::options() });
        let entry = device.load(&program, None, &Options::default()).unwrap();
        for c in [i64::MIN, -7] {
            let results = entry.call(args![&[2f32], &[1i64, 2], -3i8, 65535u16, c, 0.25f32, 0.125f64, true, u32::MAX]);
            let results = results.unwrap();
            assert_eq!(results.to_vec::<f64>("y").unwrap(), [0.625 + 65533.0 + f64::from(u32::MAX)]);
            assert_eq!(results.to_vec::<i64>("w").unwrap(), [c + 1, c + 2]);
        }
        let stats = device.build_stats();
        assert_eq!([stats.from_source, stats.from_cache], expected);
    }
}

#[test]
fn threads_that_prepare_and_call_at_once_build_once() {
    let device = support::device();
    let entry = plans::load(&device, pipeline(vec![vec![adding(1)], vec![adding(2)]]));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| entry.prepare(args![&[0f32]]).unwrap());
            scope.spawn(|| assert_eq!(entry.call(args![&[0f32]]).unwrap().to_vec::<f32>(0).unwrap(), [3.0]));
        }
    });
    assert_eq!(builds(&device), [1, 2, 0]);
}

#[test]
fn placeholders_are_checked_like_arrays_and_cannot_be_called() {
    let program = Program::parse(NORMALIZE).unwrap();
    for device in [support::device(), Device::host()] {
        let entry = device.load(&program, None, &Options::default()).unwrap();
        assert_fails(entry.prepare(args![Argument::placeholder(&[2, 2]), 1i64]), "`x`");
        assert_fails(entry.prepare(args![Argument::placeholder(&[2]), Argument::placeholder(&[])]), "`rounds`");
        assert_fails(entry.prepare(args![Argument::placeholder(&[2])]), "takes 2 arguments");
        assert_fails(entry.call(args![Argument::placeholder(&[2]), 1i64]), "placeholder has no contents");
        // No call could have so large an array, so anything may be built for it, but nothing may panic.
        _ = entry.prepare(args![Argument::placeholder(&[usize::MAX]), 0i64]);
    }
}
