//! Tests of the `cltailor` command, run as a user runs it. They need PoCL, and a `python3` that has NumPy.

mod arguments;
mod bundles;
mod defects;
mod devices;
#[path = "../support/disguise.rs"]
mod disguise;
mod errors;
mod files;
mod inspecting;
mod running;
mod sandbox;
mod saving;
mod targets;
mod tuning;
