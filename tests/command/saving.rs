//! Files are written whole or not at all, on any file system and whatever interrupts the command.

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::sandbox::{SAXPY, Sandbox};

const RUN: &str = "run p.kir a=2 x=[1] y=[2] --device host --out kept";
const TWINS: &str = "entry twins(x: i32) -> (y: i32, Y: i32) { (x, x + 1) }";

/// A sandbox with `mock_file_system.c` preloaded, and the folder `kept` for all that the command stores.
fn mocked(program: &str) -> Sandbox {
    let sandbox = Sandbox::new(program);
    let library = sandbox.build_library(include_str!("mock_file_system.c"));
    fs::create_dir(sandbox.path("kept")).unwrap();
    let folder = sandbox.path("kept").canonicalize().unwrap();
    sandbox.with_variable("LD_PRELOAD", &library).with_variable("MOCK_FOLDER", folder.to_str().unwrap())
}

fn files(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path("kept")).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Sends a signal at the first write in `kept`, and has the command start with that action for it.
#[allow(unsafe_code)]
fn signalled(mut command: Command, signal: i32, action: libc::sighandler_t) -> Command {
    command.env("MOCK_SIGNAL", signal.to_string());
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            libc::signal(signal, action);
            Ok(())
        })
    };
    command
}

#[track_caller]
fn interrupt(command: Command, signal: i32) {
    let output = signalled(command, signal, libc::SIG_DFL).output().unwrap();
    assert_eq!(output.status.signal(), Some(signal), "{output:?}");
}

#[test]
fn a_signal_leaves_the_old_file_and_nothing_else() {
    let with_unnamed_files = mocked(SAXPY);
    let with_named_drafts = mocked(SAXPY).with_variable("MOCK_NO_PROC", "1");
    for sandbox in [with_unnamed_files, with_named_drafts] {
        sandbox.write("kept/z.npy", "old");
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            interrupt(sandbox.command(RUN), signal);
            assert_eq!(files(&sandbox), ["z.npy"]);
            assert_eq!(sandbox.read("kept/z.npy"), b"old");
        }
        sandbox.output(RUN);
        assert_eq!(files(&sandbox), ["z.npy"]);
        assert!(sandbox.read("kept/z.npy").starts_with(b"\x93NUMPY"));
    }
}

#[test]
fn a_kill_leaves_no_file_of_any_kind() {
    let sandbox = mocked(SAXPY);
    for (args, variable) in [
        (RUN, None),
        ("run p.kir a=2 x=[1] y=[2] --device host --trace kept/trace.json", None),
        ("build p.kir --target pocl-avx2 -o kept/p.bundle", None),
        ("run p.kir a=2 x=[1] y=[2] --device cpu", Some("CLTAILOR_CACHE")),
        ("devices disable opencl", Some("CLTAILOR_CONFIG")),
    ] {
        let mut command = sandbox.command(args);
        command.envs(variable.map(|name| (name, "kept")));
        interrupt(command, SIGKILL);
        // The lock on the settings is a file that stays for good.
        assert!(files(&sandbox).iter().all(|name| name == "settings.lock"), "{args}: {:?}", files(&sandbox));
    }
}

#[test]
fn the_next_run_removes_a_named_draft_once_its_writer_is_gone() {
    let sandbox = mocked(SAXPY).with_variable("MOCK_NO_PROC", "1");
    interrupt(sandbox.command(RUN), SIGKILL);
    let [draft] = &files(&sandbox)[..] else { panic!("{:?}", files(&sandbox)) };

    let living_writer = File::open(sandbox.path("kept").join(draft)).unwrap();
    living_writer.lock().unwrap();
    sandbox.output(RUN);
    assert_eq!(files(&sandbox), [draft, "z.npy"]);

    living_writer.unlock().unwrap();
    sandbox.output(RUN);
    assert_eq!(files(&sandbox), ["z.npy"]);
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    let sandbox = mocked(SAXPY);
    let output = signalled(sandbox.command(RUN), SIGHUP, libc::SIG_IGN).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(files(&sandbox), ["z.npy"]);
}

#[test]
fn results_that_differ_only_in_case_never_share_a_file() {
    let run = "run p.kir x=1 --device host --out kept";
    let sandbox = mocked(TWINS);
    sandbox.output(run);
    assert_eq!(files(&sandbox), ["Y.npy", "y.npy"]);

    let first = sandbox.read("kept/y.npy");
    fs::remove_file(sandbox.path("kept/Y.npy")).unwrap();
    std::os::unix::fs::symlink("y.npy", sandbox.path("kept/Y.npy")).unwrap();
    assert!(sandbox.exits(1, run).1.contains("holds another result"));
    assert_eq!(sandbox.read("kept/y.npy"), first);

    let sandbox = mocked(TWINS).with_variable("MOCK_IGNORE_CASE", "1");
    sandbox.fails(run, &["`y` and `Y`", "ignore case"]);
    assert!(files(&sandbox).is_empty());
}
