//! Specialized programs on a real driver, compared with the reference evaluator.
//!
//! `CLTAILOR_DEVICE` chooses the device. The test binary reads no files, so it can be copied to another machine.

mod alignment;
mod bfs;
mod blocking;
mod bodies;
mod defined;
mod drivers;
mod failures;
mod forms;
mod fused;
mod harness;
mod indexing;
mod jumps;
mod kernels;
mod keyed;
mod large;
mod limits;
mod loops;
mod numbers;
mod odd_targets;
mod pipelines;
mod prefixes;
mod ranges;
mod ranks;
mod rows;
mod sorts;
mod steering;
#[path = "../support/mod.rs"]
mod support;
mod sweeps;
mod uneven;
mod updates;
mod views;
mod watchdog;
mod wide;
