//! Launches and their variants, each made when it is first needed.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::generate::Generator;
use crate::analysis::Footprint;
use crate::host_ir::{Code, Expr};
use crate::spec::KernelSpec;
use crate::{Origin, Table};

/// The ways to run one parallel operation, best first.
///
/// The runtime takes the first whose guards hold and that the driver does not refuse, and generates no later one.
#[derive(Clone)]
pub struct Launch {
    /// A name that is unique in the plan. An operation has the same one for every target.
    pub name: String,
    /// The operation's place in the source.
    pub origin: Origin,
    generator: Option<Arc<Generator>>,
    bytes: OnceLock<Expr>,
    choices: OnceLock<Choices>,
}

/// What the scheduler found for a launch.
#[derive(Clone, Debug, Default)]
pub(super) struct Choices {
    pub variants: Vec<Variant>,
    pub passed_over: Vec<PassedOver>,
    pub reads_status: bool,
}

/// A schedule that a launch was offered and cannot have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PassedOver {
    /// The name that its variant would have had.
    pub name: String,
    /// The rule that it breaks.
    pub reason: String,
}

/// One way to run a parallel operation.
#[derive(Clone, Debug)]
pub struct Variant {
    /// A name that is unique in the launch. The last resort is called `portable`.
    pub name: String,
    /// Its schedule.
    pub table: Table,
    /// Why the launch has it, with the target's parameters that it follows from.
    pub reason: String,
    /// Conditions that must all hold.
    pub guards: Vec<Expr>,
    /// Whether it needs a device with images.
    pub uses_images: bool,
    pub(super) code: OnceLock<Result<Code, String>>,
}

impl Launch {
    /// A launch of variants that were written by hand.
    pub fn new(name: &str, origin: Origin, bytes: Expr, variants: Vec<Variant>) -> Self {
        let choices = Choices { variants, passed_over: Vec::new(), reads_status: true };
        Self { name: name.into(), origin, bytes: bytes.into(), generator: None, choices: choices.into() }
    }

    pub(super) fn lazy(generator: Generator) -> Self {
        let spec = &generator.spec;
        Self {
            name: spec.name.clone(),
            origin: spec.origin.clone(),
            bytes: OnceLock::new(),
            generator: Some(Arc::new(generator)),
            choices: OnceLock::new(),
        }
    }

    fn choices(&self) -> &Choices {
        self.choices.get_or_init(|| self.generator.as_ref().expect("a launch by hand has its choices").choices())
    }

    /// What it computes, unless it was written by hand.
    pub(crate) fn spec(&self) -> Option<&KernelSpec> {
        self.generator.as_ref().map(|generator| &generator.spec)
    }

    /// Its variants, best first.
    pub fn variants(&self) -> &[Variant] {
        &self.choices().variants
    }

    /// The part of each array that it reads, and then of each that it writes. A launch written by hand has none.
    pub fn footprints(&self) -> Vec<Footprint> {
        self.spec().map(Footprint::of_kernel).unwrap_or_default()
    }

    /// The bytes of its footprints, for reporting a rate.
    pub fn bytes(&self) -> &Expr {
        self.bytes.get_or_init(|| Expr::sum(self.footprints().into_iter().map(|footprint| footprint.bytes)))
    }

    /// The variant with this name.
    pub fn variant(&self, name: &str) -> Option<&Variant> {
        self.variants().iter().find(|variant| variant.name == name)
    }

    /// The schedules that were considered and are not legal.
    pub fn passed_over(&self) -> &[PassedOver] {
        &self.choices().passed_over
    }

    /// Whether a kernel may read the status block, which then has to be near the device.
    pub fn reads_status(&self) -> bool {
        self.choices().reads_status
    }

    /// Drops the variants that are not wanted, so that calls take one of the others.
    pub fn retain_variants(&mut self, is_wanted: impl FnMut(&Variant) -> bool) {
        let mut choices = self.choices().clone();
        choices.variants.retain(is_wanted);
        self.choices = choices.into();
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("name", &self.name).field("origin", &self.origin).finish_non_exhaustive()
    }
}

impl Variant {
    /// A variant whose code was written by hand.
    pub fn new(name: &str, guards: Vec<Expr>, code: Code) -> Self {
        let (table, reason) = Default::default();
        Self { name: name.into(), table, reason, guards, uses_images: false, code: Ok(code).into() }
    }

    /// Its kernels and steps, or the limit of the target that they turn out to be past.
    pub fn code(&self) -> Result<&Code, &str> {
        self.code.get().expect("it was generated with its launch").as_ref().map_err(String::as_str)
    }
}
