//! Tests of the parser, the printer and the checker.

use super::Program;

/// The name and text of each example program.
fn examples() -> Vec<(String, String)> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/kernels")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "kir"));
    paths.sort();
    assert!(paths.len() > 20);
    paths.iter().map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn examples_check() {
    for (name, text) in examples() {
        let printed = Program::parse_named(&name, &text).unwrap().to_string();
        assert_eq!(Program::parse(&printed).unwrap().to_string(), printed);
    }
}
