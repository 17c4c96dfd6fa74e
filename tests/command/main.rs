//! Tests of the `cltailor` command, run as a user runs it. They need PoCL, and a `python3` that has NumPy.

mod arguments;
mod bundles;
mod devices;
mod errors;
mod files;
mod running;
mod sandbox;
mod targets;
mod tuning;
