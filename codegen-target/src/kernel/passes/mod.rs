//! The passes that fit a kernel to its target.
//!
//! Lowering writes scalar accesses, masks, `f16` values and wrapping arithmetic, with any number of parameters and any
//! depth of nesting. [`PIPELINE`] takes that to the part of the IR that OpenCL C can spell directly, and applies the
//! remedies for drivers' defects. Whatever depends on the target after lowering is decided here, from [`Settings`].
//!
//! Most passes redefine a value in place, in terms of new [inline expressions](KernelIr::expression). So they neither
//! move a statement nor update a use, and each takes time linear in the size of the kernel.

mod addresses;
mod barriers;
mod coalesce;
mod dead_code;
mod flatten;
mod halves;
mod hide;
mod masks;
mod outline;
mod parameters;
mod routines;
mod select;
mod settings;
mod spill;
mod status;
#[cfg(test)]
mod tests;
mod wrap;

pub(crate) use settings::Settings;

use super::KernelIr;
use super::verify::{Verdict, verify, verify_legal, verify_uniform};

struct Pass {
    name: &'static str,
    applies: fn(&Settings) -> bool,
    run: fn(&mut KernelIr, &Settings),
}

const fn always(name: &'static str, run: fn(&mut KernelIr, &Settings)) -> Pass {
    Pass { name, applies: |_| true, run }
}

const PIPELINE: &[Pass] = &[
    // This comes first, so that what the others see and count is in use.
    always("remove dead code", dead_code::remove),
    Pass { name: "coalesce accesses", applies: |settings| !settings.is_cpu, run: coalesce::coalesce },
    Pass { name: "rejoin at barriers", applies: |settings| settings.skips_barriers, run: barriers::rejoin },
    // Operations. Each of these may make what a later one rewrites.
    Pass { name: "hide from ptxas", applies: hide::applies, run: hide::hide },
    always("select instructions", select::select),
    always("make arithmetic wrap", wrap::wrap),
    always("turn masks into integers", masks::legalize),
    always("turn halves into bits", halves::legalize),
    always("fit index sums", addresses::fit),
    // The interface. Parameters are packed once the others have added theirs.
    always("pass the status block", status::pass_explicitly),
    always("spill arrays", spill::spill),
    always("fit parameters", parameters::fit),
    // The shape of the functions.
    Pass { name: "outline the body", applies: |settings| settings.compiles_each_launcher, run: outline::outline },
    Pass { name: "add a decoy loop", applies: |settings| settings.repeats_loads, run: barriers::add_decoy_loop },
    always("flatten deep nesting", flatten::flatten),
];

/// Makes a kernel ready to be printed.
///
/// With debug assertions, it panics if lowering or a pass has broken a rule of the IR.
pub(crate) fn run(ir: &mut KernelIr, settings: &Settings) {
    check(ir, "lower", verify);
    check(ir, "lower", |ir| verify_uniform(ir, settings.lane_width));
    for pass in PIPELINE {
        if (pass.applies)(settings) {
            (pass.run)(ir, settings);
            check(ir, pass.name, verify);
        }
    }
    check(ir, "all passes", verify_legal);
}

fn check(ir: &KernelIr, step: &str, verifier: impl FnOnce(&KernelIr) -> Verdict) {
    if cfg!(debug_assertions)
        && let Err(problem) = verifier(ir)
    {
        panic!("the kernel IR is wrong after `{step}`: {problem}\n{ir}");
    }
}
