//! A folder to run the command in, with caches and settings of its own.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

pub const SAXPY: &str =
    "entry saxpy(a: f32, x: f32[n], y: f32[n]) -> (z: f32[n]) { map i in 0..n { a * x[i] + y[i] } }";
pub const BLUR: &str = include_str!("../../examples/kernels/blur.kir");

pub struct Sandbox {
    folder: tempfile::TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Sandbox {
    /// A sandbox with `program` in `p.kir`.
    pub fn new(program: &str) -> Self {
        let sandbox = Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
        sandbox.write("p.kir", program);
        sandbox
    }

    pub fn with_variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// A machine that has an OpenCL loader and no driver.
    pub fn without_drivers(self) -> Self {
        let empty = self.path("no-drivers");
        fs::create_dir(&empty).unwrap();
        self.with_variable("OCL_ICD_VENDORS", empty.to_str().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Compiles C into a shared library, and gives its path.
    pub fn build_library(&self, source: &str) -> String {
        self.write("mock.c", source);
        let library = self.path("libmock.so");
        let built =
            Command::new("clang").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(self.path("mock.c")).status();
        assert!(built.expect("clang is missing; `make test` installs it").success());
        library.to_str().unwrap().into()
    }

    /// The command with these space-separated arguments.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cltailor"));
        command.args(args.split_whitespace()).current_dir(&self.folder);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CLTAILOR_")) {
            command.env_remove(name);
        }
        command.env("CLTAILOR_CONFIG", self.path("config")).env("XDG_CACHE_HOME", self.path("cache"));
        // The driver's own cache is shared among tests, which keeps them quick.
        command.env("POCL_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/pocl"));
        command.envs(self.variables.clone());
        command
    }

    /// Runs the command, checks its exit status, and gives its standard output and standard error.
    #[track_caller]
    pub fn exits(&self, status: i32, args: &str) -> (String, String) {
        let Output { status: actual, stdout, stderr } = self.command(args).output().unwrap();
        let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert_eq!(actual.code(), Some(status), "cltailor {args}\n{stdout}{stderr}");
        (stdout, stderr)
    }

    /// The standard output of a command that must succeed without a warning.
    #[track_caller]
    pub fn output(&self, args: &str) -> String {
        let (stdout, stderr) = self.exits(0, args);
        assert!(!stderr.contains("warning"), "cltailor {args}\n{stderr}");
        stdout
    }

    /// Checks that the command fails with no result, and with a message that has all these parts.
    #[track_caller]
    pub fn fails(&self, args: &str, parts: &[&str]) {
        let (stdout, stderr) = self.exits(1, args);
        assert_eq!(stdout, "");
        assert_has(&stderr, parts);
    }

    /// Runs Python in the sandbox, with NumPy as `np`.
    #[track_caller]
    pub fn python(&self, code: &str) {
        // The `if` lets the code keep the indentation that it has in a test.
        let code = format!("import numpy as np\nif True:\n {code}");
        let done = Command::new("python3").args(["-c", &code]).current_dir(&self.folder).output();
        let done = done.expect("python3 is missing; `make test` installs it");
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
