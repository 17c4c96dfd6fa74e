//! From a program and a target to a plan.

use cltailor_clinfo::{Requirements, Target};

use crate::eval::name_size_sources;
use crate::forms::FormChoices;
use crate::ir::{Entry, Input, with_deep_stack};
use crate::machine::Machine;
use crate::migration::Format1Names;
use crate::opt::{Needs, Optimized, Simplified, Strategy};
use crate::plan::Plan;
use crate::{
    Dimension, Element, EntryError, Options, Program, Scalar, ScalarType, Signature, SpecializeError, blocking, host,
    opt, plan, tiling,
};

/// Makes the plan of an entry for a target. With no name, the program must have one entry.
///
/// This is a pure function: it loads no driver, and the same arguments give the same plan.
pub fn specialize(
    program: &Program,
    entry: Option<&str>,
    target: &Target,
    options: &Options,
) -> Result<Plan, SpecializeError> {
    make_plan(program, entry, target, options, None)
}

/// The same for a chain of calls whose scalars stay on the device.
///
/// The scalar parameters at the given positions are passed as arrays with no axes, and the plan waits for one only
/// where the host needs its value. It never waits for a scalar result: a kernel does any arithmetic that is left.
pub fn specialize_with_device_scalars(
    program: &Program,
    entry: Option<&str>,
    target: &Target,
    options: &Options,
    params: &[usize],
) -> Result<Plan, SpecializeError> {
    make_plan(program, entry, target, options, Some(params))
}

fn make_plan(
    program: &Program,
    entry: Option<&str>,
    target: &Target,
    options: &Options,
    device_scalars: Option<&[usize]>,
) -> Result<Plan, SpecializeError> {
    let entry = program.entry(entry)?;
    let fixed = fixed_inputs(entry, options)?;
    for &position in device_scalars.unwrap_or_default() {
        check_device_scalar(&entry.signature, position, target, options)?;
    }
    let pinned: Vec<&str> = options.schedules.keys().map(String::as_str).collect();
    let renamed =
        |old: &str| Format1Names::new(program, &entry.signature.name, target, &fixed, true).new_names(old).to_vec();
    let machine = Machine::new(target, options.fast_math);
    let sizes = fixable_inputs(entry).into_iter().filter(|input| input.scalar == ScalarType::I64);
    let forms = FormChoices::new(&options.tuned, sizes.map(|input| (input.name, input.position)).collect());
    let fuse_by_tiles = |entry: Simplified<'_>| tiling::fuse_by_tiles(entry, &machine, &pinned, &forms);
    let block_loops = |entry: Simplified<'_>| blocking::block_loops(entry, &machine, &pinned, &forms);
    let lower = |optimized: Optimized| {
        Needs::of(&optimized.entry.function, &optimized.helpers).check(target).map_err(SpecializeError::Unsupported)?;
        let host_program = host::lower(optimized, &machine, &pinned, &forms, &fixed, device_scalars);
        let mut plan = plan::assemble(host_program, &machine, options, renamed)?;
        plan.forms = forms.names();
        plan.notes.extend(forms.notes());
        name_size_sources(program.module(), entry, &mut plan.faults);
        Ok(plan)
    };
    with_deep_stack(|| {
        let optimized =
            opt::optimize_by(Strategy::Usual, &[&fuse_by_tiles, &block_loops], program.module(), entry, &fixed)?;
        let mut fallbacks = vec![Strategy::InlinedAndUnfused];
        if !optimized.helpers.is_empty() {
            fallbacks.insert(0, Strategy::Inlined);
        }
        let refusal = match lower(optimized) {
            Err(refusal @ SpecializeError::Unsupported(_)) => refusal,
            // A pin may be for a launch that has joined another.
            Err(refusal @ SpecializeError::Option(_)) => {
                fallbacks = vec![Strategy::SeparateLaunches];
                refusal
            }
            outcome => return outcome,
        };
        // An optional rewrite must not be the reason, as it is where it hides that an `i64` fits 32 bits.
        for strategy in fallbacks {
            if let Ok(Ok(plan)) = opt::optimize_by(strategy, &[], program.module(), entry, &fixed).map(lower) {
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

    /// The IR of an entry as the optimizer leaves it, with the helpers that were not inlined.
    ///
    /// The text is for reading. It cannot be parsed, and may change in any release.
    pub fn optimized_ir(&self, entry: Option<&str>, options: &Options) -> Result<String, SpecializeError> {
        let entry = self.entry(entry)?;
        let fixed = fixed_inputs(entry, options)?;
        with_deep_stack(|| Ok(opt::optimize(self.module(), entry, &fixed)?.to_string()))
    }

    /// The names that tuning files and bundles of format 1 have for an entry's launches, on a target with some options.
    pub fn format_1_names(
        &self,
        entry: Option<&str>,
        target: &Target,
        options: &Options,
    ) -> Result<Format1Names, SpecializeError> {
        let entry = self.entry(entry)?;
        let fixed = fixed_inputs(entry, options)?;
        Ok(Format1Names::new(self, &entry.signature.name, target, &fixed, !options.schedules.is_empty()))
    }

    fn requirements_given(&self, entry: &Entry, fixed: &[(usize, Scalar)]) -> Requirements {
        with_deep_stack(|| {
            let as_written = Needs::of(&entry.function, &self.module().helpers).requirements();
            // Optimizing only takes needs away, and most programs have none.
            if as_written == Requirements::default() {
                return as_written;
            }
            match opt::optimize(self.module(), entry, fixed) {
                Ok(optimized) => Needs::of(&optimized.entry.function, &optimized.helpers).requirements(),
                // An entry that is too large for a device still runs on the host, so it is described as it is written.
                Err(_) => as_written,
            }
        })
    }
}

/// Refuses a parameter that cannot be left in the device's memory.
fn check_device_scalar(
    signature: &Signature,
    position: usize,
    target: &Target,
    options: &Options,
) -> Result<(), SpecializeError> {
    let Some(port) = signature.params.get(position).filter(|port| port.is_scalar()) else {
        return Err(SpecializeError::Option(format!("`{}` has no scalar parameter {position}", signature.name)));
    };
    let reason = if options.fixed.contains_key(&port.name) {
        "its value is fixed"
    } else if signature.params.iter().flat_map(|param| &param.shape).any(|size| size.names().contains(&&*port.name)) {
        "the size of another parameter depends on it"
    } else if port.element == Element::Scalar(ScalarType::I64) && !target.has_int64() {
        "the target has no 64-bit integers"
    } else {
        return Ok(());
    };
    Err(SpecializeError::Option(format!("`{}` cannot stay on the device: {reason}", port.name)))
}

fn fixed_inputs(entry: &Entry, options: &Options) -> Result<Vec<(usize, Scalar)>, SpecializeError> {
    options.fixed.iter().map(|(name, &value)| fixed_input(entry, name, value)).collect()
}

/// An input of an entry that [`Options::fixed`] can give a value.
struct Fixable<'a> {
    position: usize,
    name: &'a str,
    scalar: ScalarType,
}

fn fixable_inputs(entry: &Entry) -> Vec<Fixable<'_>> {
    let mut fixable = Vec::new();
    for (position, input) in entry.inputs.iter().enumerate() {
        match *input {
            Input::Size(size) => {
                fixable.push(Fixable { position, name: &entry.signature.sizes[size], scalar: ScalarType::I64 });
            }
            Input::Argument(param) | Input::Raw(param) => {
                let port = &entry.signature.params[param];
                if let Element::Scalar(scalar) = port.element
                    && port.is_scalar()
                {
                    fixable.push(Fixable { position, name: &port.name, scalar });
                }
            }
        }
    }
    fixable
}

/// The position of the input that a name fixes, with its value.
fn fixed_input(entry: &Entry, name: &str, value: Scalar) -> Result<(usize, Scalar), SpecializeError> {
    let signature = &entry.signature;
    let refuse = |why: String| Err(SpecializeError::Option(format!("cannot fix `{name}` at {value}: {why}")));
    let fixable = fixable_inputs(entry);
    let Some(input) = fixable.iter().find(|input| input.name == name) else {
        let names: Vec<&str> = fixable.iter().map(|input| input.name).collect();
        return refuse(format!("the scalars and sizes of `{}` are: {}", signature.name, names.join(", ")));
    };
    if value.scalar_type() != input.scalar {
        return refuse(format!("it is {}, and the value is {}", input.scalar, value.scalar_type()));
    }
    let is_size = signature.first_axis_of(&Dimension::Named(name.into())).is_some();
    if is_size && value.to_integer() < 0 {
        return refuse("a size is not negative".into());
    }
    Ok((input.position, value))
}
