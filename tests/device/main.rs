//! Specialized programs on a real driver, compared with the reference evaluator.
//!
//! `CLTAILOR_DEVICE` chooses the device. The test binary reads no files, so it can be copied to another machine.

mod harness;
mod kernels;
mod keyed;
mod prefixes;
