//! Makes a plan of a host program, and refuses what is known not to run without generating anything.

use std::sync::Arc;

use super::generate::{Context, Generator};
use super::tuned::Tuning;
use super::{Launch, OptimizedIr, Plan};
use crate::analysis::{Facts, IndexRanges, IndexWidth};
use crate::host::HostProgram;
use crate::ir::{FaultKind, FaultSite};
use crate::machine::Machine;
use crate::{Options, SpecializeError};

pub(crate) fn assemble(
    program: HostProgram,
    machine: &Machine<'_>,
    options: &Options,
) -> Result<Plan, SpecializeError> {
    if !machine.int64 {
        require_32_bits(&program, machine)?;
    }
    if let Some(unknown) = options.schedules.keys().find(|name| !program.launch_names.contains(name)) {
        return Err(SpecializeError::Option(format!(
            "a schedule is pinned for `{unknown}`, but the launches are: {}",
            program.launch_names.join(", ")
        )));
    }
    let tuning = Tuning::new(&options.tuned, &program);
    let HostProgram { signature, params, sizes, steps, results, variables, slots, mut faults, mut notes, .. } = program;
    notes.extend(tuning.unused(&program.launch_names));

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
        fixed: options.fixed.iter().map(|(name, value)| (name.clone(), *value)).collect(),
        params,
        sizes,
        steps,
        results,
        variables,
        names: program.names,
        slots,
        launches,
        faults,
        notes,
        ir: OptimizedIr { entry: program.function, helpers: context.helpers.clone() },
    })
}

/// A pin is the user's word, so one that cannot be kept is an error at once.
fn check_pin(launch: &Launch) -> Result<(), SpecializeError> {
    let broken_rule = match launch.variant("pinned") {
        Some(variant) => variant.code().err(),
        None => launch.passed_over().iter().find(|it| it.name == "pinned").map(|it| it.reason.as_str()),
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
