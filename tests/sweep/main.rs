//! Tests what drivers make of generated code, since their compilers are sometimes wrong.
//!
//! | Module | Runs against the evaluator |
//! |---|---|
//! | `variants` | Each variant of a broad set of programs, at sizes that select it. |
//! | `built_ins` | Each built-in at each width, with special values in the other lanes. |
//! | `orderings` | Nests of integer `min`, `max` and their like, with negated operands. |
//!
//! Each has a quick test, and a whole one that is ignored unless asked for, as `make sweep` does.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `CLTAILOR_DEVICE` | The device. | The default device. |
//! | `CLTAILOR_SWEEP_PROGRAM` | Runs only the variants of the program with this name. | All programs. |
//! | `CLTAILOR_TEST_JOBS` | How many processes each test runs at once. | One for each core. |
//! | `CLTAILOR_TEST_LIMIT` | The seconds after which a silent process counts as hung. | 300 |
//!
//! The test binary reads no files, so it can be copied to another machine and run with `--ignored --nocapture`.

mod arguments;
mod built_ins;
mod families;
mod guards;
mod orderings;
mod programs;
#[path = "../support/mod.rs"]
mod support;
mod targets;
mod variants;
