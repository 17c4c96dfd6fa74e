//! Tests of the crate as a caller uses it. Only `live` needs a driver.

mod choosing;
mod comparing;
mod defects;
mod dumps;
mod fuzzing;
#[cfg(feature = "opencl")]
mod live;
mod pasting;
mod snapshots;

use cltailor_clinfo::Target;

const MINIMAL: &str = include_str!("../data/minimal-format-1.toml");
const SNAPSHOT: &str = include_str!("../data/h100-format-1.toml");
const HUMAN: &str = include_str!("../data/pocl-h100.txt");
const RAW: &str = include_str!("../data/h100-raw.txt");
const JSON: &str = include_str!("../data/h100.json");
const AMD: &str = include_str!("../data/amd-style.txt");

fn named(name: &str) -> Target {
    Target::from_catalog(name).unwrap()
}

fn import(text: &str) -> Target {
    Target::import(text, None).unwrap().target
}

/// The text with its first `old` replaced, which must be there.
fn edit(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old:?} to replace");
    text.replacen(old, new, 1)
}
