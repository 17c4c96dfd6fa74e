//! What the runtime's tests and benchmarks share. They run on the device that `CLTAILOR_DEVICE` names.
#![allow(dead_code, reason = "each binary uses a part")]

pub mod plans;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Once};

use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{CommandKind, Device, Entry, Error, Kernel, OpenOptions, Result};

/// A folder that lasts from run to run.
pub fn scratch() -> PathBuf {
    let built_in = Path::new(env!("CARGO_TARGET_TMPDIR"));
    if built_in.is_dir() { built_in.into() } else { std::env::temp_dir().join("cltailor-tests") }
}

const DRIVER_LIST: &str = "OCL_ICD_FILENAMES";
/// That variable as it was at first. Some loaders cut it short as they read it, and a child would then miss drivers.
static LISTED_DRIVERS: LazyLock<Option<OsString>> = LazyLock::new(|| std::env::var_os(DRIVER_LIST));

/// Keeps cltailor and the drivers away from the user's settings and caches.
pub fn isolate() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        LazyLock::force(&LISTED_DRIVERS);
        for name in ["CLTAILOR_CONFIG", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"] {
            // SAFETY: every test comes here before it loads a driver, and Rust's own reads take a lock.
            unsafe { std::env::set_var(name, scratch().join(name.to_lowercase())) };
        }
    });
}

/// Strict, and with no build cache.
pub fn options() -> OpenOptions {
    isolate();
    OpenOptions { cache: None, tuning: None, strict: true, ..OpenOptions::default() }
}

pub fn try_open(options: &OpenOptions) -> Result<Device> {
    options.open(None, &Default::default())
}

pub fn open(options: OpenOptions) -> Device {
    let device = try_open(&options).expect("these tests need an OpenCL device");
    assert!(!device.is_host(), "these tests need an OpenCL device");
    device
}

pub fn device() -> Device {
    open(options())
}

/// The device as it is, and as one that does not share the host's memory.
pub fn both_memory_models() -> [Device; 2] {
    [device(), open(OpenOptions { share_host_memory: false, ..options() })]
}

/// The kernel `k` of some source.
pub fn kernel(device: &Device, source: &str) -> Kernel {
    device.build("test.cl", source, "").unwrap().kernel("k").unwrap()
}

/// An entry of some source, with the default options.
pub fn load(device: &Device, source: &str, entry: &str) -> Entry {
    device.load(&Program::parse(source).unwrap(), Some(entry), &Options::default()).unwrap()
}

/// What some work gives, and how many copies it makes on the device.
pub fn counting_copies<T>(device: &Device, work: impl FnOnce() -> T) -> (T, usize) {
    device.set_profiling(true);
    let outcome = work();
    let profile = device.take_profile().unwrap();
    device.set_profiling(false);
    (outcome, profile.commands.iter().filter(|command| command.subject.kind == CommandKind::Copy).count())
}

pub fn ramp(count: usize) -> Vec<f32> {
    (0..count).map(|index| index as f32).collect()
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, part: &str) -> Error {
    let error = outcome.err().unwrap_or_else(|| panic!("no error that says {part:?}"));
    assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    error
}

const ROLE: &str = "CLTAILOR_TEST_ROLE";

/// Runs the current test again in a process of its own, where [`role`] gives `role`.
pub fn child(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(ROLE, role);
    command.envs(LISTED_DRIVERS.iter().map(|drivers| (DRIVER_LIST, drivers)));
    command
}

pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

#[track_caller]
pub fn assert_passes(command: &mut Command) {
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains("1 passed"), "{}\n{out}\n{err}", output.status);
}

/// This process's resident memory after each of two runs of calls: blocking, pending, checked and unchecked.
#[cfg(target_os = "linux")]
pub fn resident_bytes_after(runs: [usize; 2], profiled: bool) -> [usize; 2] {
    use cltailor_runtime::args;
    let device = device();
    device.set_profiling(profiled);
    let entries = [plans::increment(), plans::gather()].map(|plan| plans::load(&device, plan));
    let x = device.array(&[0f32]).unwrap();
    runs.map(|calls| {
        for turn in 0..calls {
            match turn % 16 {
                0 | 1 => drop(entries[turn % 2].call(args![&x]).unwrap()),
                2 => drop(entries[1].enqueue(args![&x]).unwrap()),
                _ => drop(entries[0].enqueue(args![&x]).unwrap()),
            }
        }
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    })
}
