//! Narrows a plan to the launches and variants that a user asks about.

use std::collections::BTreeMap;

use cltailor_clinfo::Printable;
use rustc_hash::FxHashMap;

use super::text::{distinct, ticked};
use crate::host_ir::{LaunchId, Step, Wait, WaitCause};
use crate::plan::{Forecast, KnownArgument, KnownCall, Launch, Likelihood, Plan, ReachedSteps, Variant};
use crate::{Dimension, Scalar};

/// The part of a plan to show. The default is all of it.
///
/// With any values or shapes, only what such a call may run is shown. Those that are left out may be anything, and
/// arrays are taken not to be views.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Focus {
    /// Only the launch with this name.
    pub launch: Option<String>,
    /// Only variants with this name, whether or not a call would select them.
    pub variant: Option<String>,
    /// The values of sizes and of scalar parameters, by name. A size is an `i64`.
    pub values: BTreeMap<String, Scalar>,
    /// The shapes of array parameters, by name.
    pub shapes: BTreeMap<String, Vec<usize>>,
}

/// A [`Focus`] does not fit a plan.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FocusError {
    /// There is nothing of that name.
    #[error("there is no {what} `{}`; {}", Printable(name), choices(known))]
    Unknown {
        /// What kind of thing was asked for.
        what: String,
        /// The name that was given.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// A value or shape is not one that a call could have.
    #[error("{}", Printable(.0))]
    Argument(String),
}

cltailor_clinfo::debug_as_display!(FocusError);

fn choices(known: &[String]) -> String {
    match known {
        [] => "there are none at all".into(),
        _ => format!("choose from {}", Printable(&ticked(known).join(", "))),
    }
}

impl FocusError {
    pub(super) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known = distinct(known).into_iter().map(String::from).collect();
        Self::Unknown { what: what.into(), name: name.into(), known }
    }
}

/// A focus, as it applies to one plan.
pub(super) struct Selection<'a> {
    pub plan: &'a Plan,
    /// In the order of the plan.
    pub launches: Vec<SelectedLaunch<'a>>,
    /// Whether a launch or a variant was asked for by name.
    pub is_by_name: bool,
    pub call: Option<SelectedCall>,
}

/// A call that was described by its values and shapes.
pub(super) struct SelectedCall {
    /// The sizes and scalars that are known.
    pub values: BTreeMap<String, Scalar>,
    pub forecast: Forecast,
    reached: ReachedSteps,
}

pub(super) struct SelectedLaunch<'a> {
    pub launch: &'a Launch,
    /// Whether there is a call that may or may not get to it.
    pub is_conditional: bool,
    /// Best first.
    pub variants: Vec<SelectedVariant<'a>>,
}

pub(super) struct SelectedVariant<'a> {
    pub variant: &'a Variant,
    /// How sure it is to run, if there is a call and that may select it.
    pub likelihood: Option<Likelihood>,
}

impl<'a> Selection<'a> {
    pub fn everything(plan: &'a Plan) -> Self {
        Self::new(plan, &Focus::default()).expect("an empty focus fits every plan")
    }

    pub fn new(plan: &'a Plan, focus: &Focus) -> Result<Self, FocusError> {
        let named = launches_by_name(plan, focus)?;
        let is_by_name = focus.launch.is_some() || focus.variant.is_some();
        let call = SelectedCall::new(plan, focus)?;
        let expected = call.iter().flat_map(|call| &call.forecast.launches);
        let expected: FxHashMap<_, _> = expected.map(|expected| (expected.launch, expected)).collect();

        let mut launches = Vec::new();
        for (id, launch) in named {
            let is_conditional = expected.get(&id).is_some_and(|expected| !expected.is_certain);
            let expected = expected.get(&id).map_or(&[][..], |expected| &expected.variants);
            let mut variants = Vec::new();
            for (index, variant) in launch.variants().iter().enumerate() {
                let likelihood = expected.iter().find(|it| it.index == index).map(|it| it.likelihood);
                let is_wanted = match &focus.variant {
                    Some(name) => variant.name == *name,
                    None => call.is_none() || likelihood.is_some(),
                };
                if is_wanted {
                    variants.push(SelectedVariant { variant, likelihood });
                }
            }
            let is_reached = call.is_none() || !expected.is_empty();
            if focus.launch.is_some() || (is_reached && !variants.is_empty()) {
                launches.push(SelectedLaunch { launch, is_conditional, variants });
            }
        }
        Ok(Self { plan, launches, is_by_name, call })
    }

    /// Whether a step of the host program may run.
    pub fn reaches(&self, step: &Step) -> bool {
        self.call.as_ref().is_none_or(|call| call.reached.contains(step))
    }

    /// Whether a wait is for an exit that a sequencer tests by itself, so that the host can go on.
    pub fn is_left_to_device(&self, wait: &Wait) -> bool {
        wait.cause == WaitCause::ExitTest && self.plan.workers.is_some()
    }

    /// The entry, its target, and what is known of the call.
    pub fn title(&self) -> String {
        let mut title = format!("`{}` for {}", self.plan.signature.name, self.plan.target);
        if let Some(call) = self.call.as_ref().filter(|call| !call.values.is_empty()) {
            let values: Vec<String> = call.values.iter().map(|(name, value)| format!("{name} = {value}")).collect();
            title += &format!(", with {}", values.join(", "));
        }
        title
    }
}

/// The launches that a focus leaves, once its names are checked.
fn launches_by_name<'a>(plan: &'a Plan, focus: &Focus) -> Result<Vec<(LaunchId, &'a Launch)>, FocusError> {
    let mut launches: Vec<_> = (0..).map(LaunchId).zip(&plan.launches).collect();
    let mut what = "variant".to_string();
    if let Some(name) = &focus.launch {
        launches.retain(|(_, launch)| launch.name == *name);
        if launches.is_empty() {
            return Err(FocusError::unknown("launch", name, plan.launches.iter().map(|launch| &*launch.name)));
        }
        what = format!("variant of {name} called");
    }
    if let Some(name) = &focus.variant {
        let names = launches.iter().flat_map(|(_, launch)| launch.variants()).map(|variant| &*variant.name);
        if names.clone().all(|own| own != name) {
            return Err(FocusError::unknown(&what, name, names));
        }
    }
    Ok(launches)
}

impl SelectedCall {
    fn new(plan: &Plan, focus: &Focus) -> Result<Option<Self>, FocusError> {
        if focus.values.is_empty() && focus.shapes.is_empty() {
            return Ok(None);
        }
        let mut values = Values { plan, known: plan.fixed.iter().cloned().collect() };
        for (name, value) in &focus.values {
            values.add(name, *value)?;
        }
        for (name, shape) in &focus.shapes {
            values.add_shape(name, shape)?;
        }
        let call = values.call();
        Ok(Some(Self { values: values.known, forecast: plan.forecast(&call), reached: plan.reached_steps(&call) }))
    }
}

/// Gathers the sizes and scalars of a call, which must agree wherever one is given twice.
struct Values<'a> {
    plan: &'a Plan,
    known: BTreeMap<String, Scalar>,
}

impl Values<'_> {
    fn add(&mut self, name: &str, value: Scalar) -> Result<(), FocusError> {
        let signature = &self.plan.signature;
        let Some(of) = signature.scalar_type_of(name) else {
            let scalars = signature.params.iter().filter(|port| port.is_scalar()).map(|port| &port.name);
            let known = signature.sizes.iter().chain(scalars).map(String::as_str);
            return Err(FocusError::unknown("size or scalar parameter", name, known));
        };
        let is_size = signature.first_axis_of(&Dimension::Named(name.into())).is_some();
        let complaint = match self.known.insert(name.into(), value) {
            _ if value.scalar_type() != of => format!("`{name}` is {of}, but its value is {}", value.scalar_type()),
            _ if is_size && value.to_integer() < 0 => format!("`{name}` is a size, and cannot be {value}"),
            Some(earlier) if earlier != value => format!("`{name}` cannot be both {earlier} and {value}"),
            _ => return Ok(()),
        };
        Err(FocusError::Argument(complaint))
    }

    fn add_shape(&mut self, name: &str, shape: &[usize]) -> Result<(), FocusError> {
        let arrays = self.plan.signature.params.iter().filter(|port| !port.is_scalar());
        let Some(port) = arrays.clone().find(|port| port.name == name) else {
            return Err(FocusError::unknown("array parameter", name, arrays.map(|port| &*port.name)));
        };
        let misfit = || FocusError::Argument(format!("argument `{port}` cannot have the shape {shape:?}"));
        if port.shape.len() != shape.len() {
            return Err(misfit());
        }
        for (declared, &size) in port.shape.iter().zip(shape) {
            match declared {
                Dimension::Named(name) => self.add(name, i64::try_from(size).map_err(|_| misfit())?.into())?,
                Dimension::Fixed(fixed) if *fixed != size as u64 => return Err(misfit()),
                Dimension::Fixed(_) | Dimension::Computed(_) | Dimension::Any => {}
            }
        }
        Ok(())
    }

    fn call(&self) -> KnownCall {
        let signature = &self.plan.signature;
        let mut call = KnownCall::any(signature);
        for (size, name) in call.sizes.iter_mut().zip(&signature.sizes) {
            *size = self.known.get(name).map(|value| value.to_integer() as i64);
        }
        for (argument, port) in call.arguments.iter_mut().zip(&signature.params) {
            if let Some(value) = self.known.get(&port.name) {
                *argument = KnownArgument::Scalar(*value);
            }
        }
        call
    }
}
