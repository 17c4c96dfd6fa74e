//! An OpenCL library that passes every call on to the real loader, but lets a device claim other versions.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Builds the library in a folder, and gives the path to put in `OPENCL_DYLIB_PATH`.
pub fn build(folder: &Path) -> PathBuf {
    let source = folder.join("disguise.c");
    let library = folder.join("libdisguise.so");
    std::fs::write(&source, include_str!("disguise.c")).unwrap();
    let mut clang = Command::new("clang");
    clang.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source);
    // The loader, as a dependency, supplies every function that the library does not define.
    clang.args(["-Wl,--no-as-needed", "-l:libOpenCL.so.1"]);
    assert!(clang.status().expect("clang is missing; `make test` installs it").success());
    library
}
