//! From a program and a target to a plan.

use std::collections::BTreeMap;

use cltailor_clinfo::{Requirements, Target};
use serde::{Deserialize, Serialize};

use crate::eval::name_size_sources;
use crate::ir::{Entry, Input, with_deep_stack};
use crate::machine::Machine;
use crate::opt::{Needs, Optimized, Strategy};
use crate::plan::Plan;
use crate::{Element, EntryError, Program, Scalar, ScalarType, Table, TooLarge, Tuned, host, opt, plan};

/// What a caller may choose about specialization.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Trades the IR's float accuracy for speed: approximate division and built-ins, and hardware image filtering.
    pub fast_math: bool,
    /// Values for scalar parameters and sizes, by name. They become constants, and a call must pass the same.
    pub fixed: BTreeMap<String, Scalar>,
    /// Schedules to try before the default ones, by the name of the launch.
    pub schedules: BTreeMap<String, Table>,
    /// Schedules that the tuner found. They come after the pinned ones, and one that does not fit is skipped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tuned: Vec<Tuned>,
}

/// Why a program has no plan for a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpecializeError {
    /// The program has no such entry.
    #[error(transparent)]
    Entry(#[from] EntryError),
    /// The entry is past a limit of size.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// The target lacks a feature or is past a limit.
    #[error("{0}")]
    Unsupported(String),
    /// An option does not fit the program or the target.
    #[error("{0}")]
    Option(String),
}

/// Makes the plan of an entry for a target. With no name, the program must have one entry.
///
/// This is a pure function: it loads no driver, and the same arguments give the same plan.
pub fn specialize(
    program: &Program,
    entry: Option<&str>,
    target: &Target,
    options: &Options,
) -> Result<Plan, SpecializeError> {
    let entry = program.entry(entry)?;
    let fixed = fixed_inputs(entry, options)?;
    let lower = |optimized: Optimized| {
        Needs::of(&optimized.entry.function, &optimized.helpers).check(target).map_err(SpecializeError::Unsupported)?;
        let machine = Machine::new(target, options.fast_math);
        let Ok(program_for_host) = host::lower(optimized, &machine, !options.schedules.is_empty(), &fixed);
        let mut plan = plan::assemble(program_for_host, &machine, options)?;
        name_size_sources(program.module(), entry, &mut plan.faults);
        Ok(plan)
    };
    with_deep_stack(|| {
        let refusal = match lower(opt::optimize(program.module(), entry, &fixed)?) {
            Err(refusal @ SpecializeError::Unsupported(_)) => refusal,
            outcome => return outcome,
        };
        // An optional rewrite must not be the reason, as it is where it hides that an `i64` fits 32 bits.
        for strategy in [Strategy::Inlined, Strategy::InlinedAndUnfused] {
            if let Ok(Ok(plan)) = opt::optimize_by(strategy, program.module(), entry, &fixed).map(lower) {
                return Ok(plan);
            }
        }
        Err(refusal)
    })
}

impl Program {
    /// What a device needs to run an entry. Unused code needs nothing.
    ///
    /// An `i64` scalar alone does not ask for 64-bit integers: whether it fits in 32 bits is settled for each target.
    pub fn requirements(&self, entry: Option<&str>) -> Result<Requirements, EntryError> {
        Ok(self.requirements_given(self.entry(entry)?, &[]))
    }

    /// The same under some options, whose fixed values may leave more code unused.
    pub fn requirements_with(&self, entry: Option<&str>, options: &Options) -> Result<Requirements, SpecializeError> {
        let entry = self.entry(entry)?;
        Ok(self.requirements_given(entry, &fixed_inputs(entry, options)?))
    }

    fn requirements_given(&self, entry: &Entry, fixed: &[(usize, Scalar)]) -> Requirements {
        let needs = with_deep_stack(|| match opt::optimize(self.module(), entry, fixed) {
            Ok(optimized) => Needs::of(&optimized.entry.function, &optimized.helpers),
            // An entry that is too large for a device still runs on the host, so it is described as it is written.
            Err(_) => Needs::of(&entry.function, &self.module().helpers),
        });
        needs.requirements()
    }
}

fn fixed_inputs(entry: &Entry, options: &Options) -> Result<Vec<(usize, Scalar)>, SpecializeError> {
    options.fixed.iter().map(|(name, &value)| fixed_input(entry, name, value)).collect()
}

/// The position of the input that a name fixes.
fn fixed_input(entry: &Entry, name: &str, value: Scalar) -> Result<(usize, Scalar), SpecializeError> {
    let signature = &entry.signature;
    let describe = |input: &Input| match *input {
        Input::Size(at) => Some((signature.sizes[at].as_str(), ScalarType::I64)),
        Input::Argument(at) | Input::Raw(at) => match &signature.params[at] {
            port @ crate::Port { element: Element::Scalar(scalar), .. } if port.is_scalar() => {
                Some((port.name.as_str(), *scalar))
            }
            _ => None,
        },
    };
    let refuse = |why: String| Err(SpecializeError::Option(format!("cannot fix `{name}` at {value}: {why}")));
    let Some((at, (_, scalar))) = entry
        .inputs
        .iter()
        .map(describe)
        .enumerate()
        .find_map(|(at, own)| Some((at, own.filter(|own| own.0 == name)?)))
    else {
        let names: Vec<&str> = entry.inputs.iter().filter_map(describe).map(|(name, _)| name).collect();
        return refuse(format!("the scalars and sizes of `{}` are: {}", signature.name, names.join(", ")));
    };
    let is_size =
        signature.params.iter().flat_map(|port| &port.shape).any(|size| *size == crate::Dimension::Named(name.into()));
    match value.scalar_type() {
        given if given != scalar => refuse(format!("it is {scalar}, and the value is {given}")),
        _ if is_size && value.to_integer() < 0 => refuse("a size is not negative".into()),
        _ => Ok((at, value)),
    }
}
