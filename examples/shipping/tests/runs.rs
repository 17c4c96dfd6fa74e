//! Runs the program on a device that it has no plan for, and on the reference evaluator.

use std::process::Command;

#[test]
fn the_embedded_entries_run_anywhere() {
    for device in ["cpu", "host"] {
        let mut program = Command::new(env!("CARGO_BIN_EXE_cltailor-shipping-example"));
        program.envs(["XDG_CACHE_HOME", "CLTAILOR_CONFIG"].map(|name| (name, env!("CARGO_TARGET_TMPDIR"))));
        let output = program.env("CLTAILOR_DEVICE", device).env("CLTAILOR_CACHE", "off").output().unwrap();
        assert_eq!(output.stdout, b"length 5, brightened [0.9, 1.0]\n", "{}", String::from_utf8_lossy(&output.stderr));
    }
}
