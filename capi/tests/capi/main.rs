//! Installs the C API in a temporary folder and uses it from C, C++ and Python.

use std::fs;
use std::path::Path;
use std::process::Command;

use cltailor_clinfo::Target;
use cltailor_codegen_target::{Bundle, Options};
use tempfile::TempDir;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPILE: &str = "cc -std=c11 -Wall -Wextra -Wno-missing-field-initializers -Werror -g";

struct Installation(TempDir);

impl Installation {
    fn new() -> Self {
        let installation = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let test = std::env::current_exe().unwrap();
        let libraries = test.parent().unwrap().display();
        installation.shell(&format!(r#"sh "$CRATE/install.sh" '{libraries}' "$PWD" {VERSION}"#));
        installation
    }

    /// The standard output of a script that must succeed.
    #[track_caller]
    fn shell(&self, script: &str) -> String {
        let folder = self.0.path();
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(folder).env("CRATE", CRATE);
        shell.env("PKG_CONFIG_PATH", "lib/pkgconfig").env("LD_LIBRARY_PATH", folder.join("lib"));
        shell.env("CLTAILOR_CONFIG", folder).env("CLTAILOR_CACHE", "off").env("CLTAILOR_DEVICE", "cpu");
        let done = shell.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).output().unwrap();
        assert!(done.status.success(), "{script}\n{}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }
}

#[test]
fn the_header_is_what_the_source_generates() {
    let config = cbindgen::Config::from_file(Path::new(CRATE).join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(Path::new(CRATE).join("src/lib.rs"));
    let mut header = Vec::new();
    builder.generate().unwrap().write(&mut header);
    let path = Path::new(CRATE).join("include/cltailor.h");
    if std::env::var_os("CLTAILOR_UPDATE_HEADER").is_some() {
        fs::write(&path, &header).unwrap();
    }
    assert!(fs::read(path).unwrap() == header, "the header is stale; set CLTAILOR_UPDATE_HEADER=1 and test again");
}

#[test]
fn the_example_runs_with_the_static_library() {
    let output = Installation::new().shell(&format!(
        r#"rm lib/*.so
        {COMPILE} "$CRATE/examples/saxpy.c" $(pkg-config --static --cflags --libs cltailor)
        ./a.out"#
    ));
    assert_eq!(output, "12 24 36\n");
}

#[test]
fn cpp_links_with_the_header() {
    let output = Installation::new().shell(
        r#"printf '#include <cltailor.h>\n#include <stdio.h>\nint main() { puts(cltailor_version()); }' > main.cpp
        clang -Wall -pedantic -Werror main.cpp $(pkg-config --cflags --libs cltailor)
        ./a.out && pkg-config --modversion cltailor"#,
    );
    assert_eq!(output, format!("{VERSION}\n{VERSION}\n"));
}

#[test]
fn every_function_works_and_nothing_leaks() {
    let installation = Installation::new();
    let mut bundle =
        Bundle::new("triple.kir", "entry triple(x: f32[n]) -> (y: f32[n]) { map i in 0..n { 3.0 * x[i] } }").unwrap();
    bundle.add_all(&Target::resolve("nvidia-h100", None).unwrap().target, &Options::default()).unwrap();
    fs::write(installation.0.path().join("triple.bundle"), bundle.to_bytes()).unwrap();
    let output = installation.shell(&format!(
        r#"{COMPILE} "$CRATE/tests/capi/checks.c" $(pkg-config --cflags --libs cltailor) -lOpenCL
        ./a.out triple.bundle cpu
        valgrind --quiet --error-exitcode=1 --leak-check=full --errors-for-leak-kinds=definite,indirect \
            ./a.out triple.bundle host"#
    ));
    assert_eq!(output, format!("{VERSION}\n{VERSION}\n"));
}

#[test]
fn python_passes_numpy_arrays() {
    let output = Installation::new().shell(r#"python3 "$CRATE/examples/row_sums.py" lib/libcltailor_capi.so"#);
    assert_eq!(output, "4950.0 14950.0 24950.0\n");
}
