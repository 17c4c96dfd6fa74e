//! Makes a plan of a host program, and refuses what is known not to run without generating anything.

use std::sync::Arc;

use cltailor_clinfo::Printable;

use super::generate::{Context, Generator};
use super::tuned::Tuning;
use super::{Launch, OptimizedIr, Plan, VariantKind};
use crate::analysis::{Facts, IndexRanges, IndexWidth};
use crate::host::HostProgram;
use crate::ir::{FaultKind, FaultSite};
use crate::machine::Machine;
use crate::spec::KernelSpec;
use crate::{Options, SpecializeError};

/// `renamed` gives the present names of what had some name in release 0.1.0, for an error's sake.
pub(crate) fn assemble(
    program: HostProgram,
    machine: &Machine<'_>,
    options: &Options,
    renamed: impl Fn(&str) -> Vec<String>,
) -> Result<Plan, SpecializeError> {
    if !machine.int64 {
        require_32_bits(&program, machine)?;
    }
    for name in options.schedules.keys() {
        if !program.specs.iter().any(|spec| spec.name == *name) {
            return Err(no_such_launch(name, &program.specs, &renamed(name)));
        }
    }
    let tuning = Tuning::new(&options.tuned, &program);
    let HostProgram { signature, params, sizes, steps, results, variables, slots, mut faults, mut notes, .. } = program;
    notes.extend(tuning.unused(&program.specs));

    let target = machine.target;
    let context = Arc::new(Context {
        target: target.clone(),
        fast_math: options.fast_math,
        helpers: program.helpers.into(),
        variables,
    });
    let mut launches = Vec::new();
    for spec in program.specs {
        let mut too_large_site = None;
        if !machine.int64 {
            let message = format!("these sizes need 64-bit integers, which {} lacks", target.name());
            too_large_site = Some(faults.len() as u32);
            faults.push(FaultSite { kind: FaultKind::Assertion(message.into()), origin: spec.origin.clone() });
        }
        let pinned = options.schedules.get(&spec.name).cloned();
        let is_pinned = pinned.is_some();
        let tuned = tuning.choices(&spec.name);
        let launch = Launch::lazy(Generator { context: context.clone(), spec, pinned, tuned, too_large_site });
        if is_pinned {
            check_pin(&launch)?;
        }
        launches.push(launch);
    }
    Ok(Plan {
        signature,
        target: target.name().into(),
        big_endian: machine.big_endian,
        workers: crate::sequencer::Workers::of(target),
        fixed: options.fixed.iter().map(|(name, value)| (name.clone(), *value)).collect(),
        params,
        sizes,
        steps,
        results,
        variables,
        names: program.names,
        slots,
        launches,
        forms: Vec::new(),
        faults,
        notes,
        ir: OptimizedIr { entry: program.function, helpers: context.helpers.clone() },
    })
}

/// The error for a pin that names no launch. It says which launch may be meant.
fn no_such_launch(name: &str, specs: &[KernelSpec], renamed: &[String]) -> SpecializeError {
    let is_launch = |name: &&String| specs.iter().any(|spec| spec.name == **name);
    let renamed = renamed.iter().find(is_launch);
    let holder = specs.iter().find(|spec| spec.holds_operation(name)).map(|spec| &spec.name);

    let mut message = format!("a schedule is pinned for `{}`, but ", Printable(name));
    match holder {
        Some(holder) => message += &format!("that operation runs as a part of the launch `{holder}`; pin that instead"),
        None if specs.is_empty() => message += "the entry has no launches",
        None => {
            let names: Vec<&str> = specs.iter().map(|spec| spec.name.as_str()).collect();
            message += &format!("the launches are: {}", names.join(", "));
        }
    }
    if let Some(renamed) = renamed
        && holder != Some(renamed)
    {
        message += &format!("; the launch that release 0.1.0 called `{name}` is now `{renamed}`");
    }
    SpecializeError::Option(message)
}

/// A pin is the user's word, so one that cannot be kept is an error at once.
fn check_pin(launch: &Launch) -> Result<(), SpecializeError> {
    let broken_rule = match launch.variants().iter().find(|variant| variant.kind == VariantKind::Pinned) {
        Some(variant) => variant.code().err(),
        None => launch.passed_over().iter().find(|it| it.kind == VariantKind::Pinned).map(|it| it.reason.as_str()),
    };
    match broken_rule {
        Some(rule) => {
            Err(SpecializeError::Option(format!("the schedule pinned for `{}` is not legal: {rule}", launch.name)))
        }
        None => Ok(()),
    }
}

/// Refuses a program that has an `i64` in device code which is not known to fit 32 bits.
fn require_32_bits(program: &HostProgram, machine: &Machine<'_>) -> Result<(), SpecializeError> {
    let helpers = program
        .helpers
        .iter()
        .map(|helper| IndexRanges::of_helper(helper, &Facts::of_helper(helper), IndexWidth::Only32));
    let kernels =
        program.specs.iter().map(|spec| IndexRanges::of_spec(spec, &Facts::of_spec(spec), IndexWidth::Only32));
    match helpers.chain(kernels).find_map(|ranges| ranges.first_wide) {
        None => Ok(()),
        Some(origin) => Err(SpecializeError::Unsupported(format!(
            "{origin}: this `i64` may not fit 32 bits, and {} has no 64-bit integers",
            machine.target.name()
        ))),
    }
}
