//! Launches and their variants, each made when it is first needed.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::generate::Generator;
use crate::analysis::Footprint;
use crate::host_ir::{Code, Expr};
use crate::schedule::{Generality, Guard, GuardKind, Neighbour, PassedOver, ScheduledVariant, VariantKind};
use crate::spec::KernelSpec;
use crate::{Family, Origin, Table};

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
#[derive(Clone)]
struct Choices {
    variants: Vec<Variant>,
    passed_over: Vec<PassedOver>,
}

/// One way to run a parallel operation.
#[derive(Clone)]
pub struct Variant {
    /// A name for people, which is unique in the launch. The last resort is called `portable`.
    pub name: String,
    /// Why the launch has it.
    pub kind: VariantKind,
    /// The rule of thumb that proposed it. Variants that differ only in their numbers, their alignment or the width of
    /// their indices have the same.
    pub rule: &'static str,
    /// Whether it repeats the variant before it for views that start anywhere, so that float sums keep their bits.
    pub takes_any_offset: bool,
    /// Its schedule.
    pub table: Table,
    /// Why the schedule suits, with the target's parameters that it follows from.
    pub reason: String,
    /// Conditions that must all hold.
    pub guards: Vec<Guard>,
    /// Whether it needs a device with images.
    pub uses_images: bool,
    /// What its code is generated from, unless that was written by hand.
    recipe: Option<Arc<Recipe>>,
    code: OnceLock<Result<Code, String>>,
}

struct Recipe {
    generator: Arc<Generator>,
    scheduled: ScheduledVariant,
}

impl Launch {
    /// A launch of variants that were written by hand.
    pub fn new(name: &str, origin: Origin, bytes: Expr, variants: Vec<Variant>) -> Self {
        let choices = Choices { variants, passed_over: Vec::new() };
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
        self.choices.get_or_init(|| {
            let generator = self.generator.as_ref().expect("a launch by hand has its choices");
            let found = generator.variants();
            let variants = found.legal.into_iter().map(|scheduled| Variant::lazy(generator, scheduled)).collect();
            Choices { variants, passed_over: found.passed_over }
        })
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

    /// Whether its kernels are likely to read the status block, which is then best kept near the device.
    pub fn reads_status(&self) -> bool {
        self.generator.as_ref().is_none_or(|generator| generator.reads_status())
    }

    /// The legal schedules that are one step from a table, with the steps that are likeliest to help first.
    pub fn neighbours(&self, table: &Table) -> Vec<Neighbour> {
        self.generator.as_ref().map_or_else(Vec::new, |generator| generator.neighbours(table))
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
    pub fn new(name: &str, conditions: Vec<Expr>, code: Code) -> Self {
        Self {
            name: name.into(),
            kind: VariantKind::Default,
            rule: "by hand",
            takes_any_offset: false,
            table: Table::default(),
            reason: String::new(),
            guards: conditions.into_iter().map(|condition| Guard::new(GuardKind::Size, condition)).collect(),
            uses_images: false,
            recipe: None,
            code: Ok(code).into(),
        }
    }

    fn lazy(generator: &Arc<Generator>, scheduled: ScheduledVariant) -> Self {
        let takes_every_call = scheduled.kind == VariantKind::LastResort;
        Self {
            name: scheduled.name.clone(),
            kind: scheduled.kind,
            rule: scheduled.rule,
            takes_any_offset: scheduled.generality == Generality::AnyOffset,
            table: scheduled.schedule.to_table(generator.spec.stage().axes.len()),
            reason: scheduled.reason.clone(),
            guards: if takes_every_call { Vec::new() } else { scheduled.guards.clone() },
            uses_images: scheduled.schedule.uses_images(),
            recipe: Some(Arc::new(Recipe { generator: generator.clone(), scheduled })),
            code: OnceLock::new(),
        }
    }

    /// The family of its schedule, unless it was written by hand.
    pub fn family(&self) -> Option<Family> {
        self.recipe.as_ref().map(|recipe| recipe.scheduled.schedule.family())
    }

    /// Whether [`code`](Self::code) has nothing left to do.
    pub fn is_generated(&self) -> bool {
        self.code.get().is_some()
    }

    /// Its kernels and steps, or the limit of the target that they turn out to be past. The first call generates them.
    pub fn code(&self) -> Result<&Code, &str> {
        let code = self.code.get_or_init(|| {
            let recipe = self.recipe.as_ref().expect("a variant by hand has its code");
            recipe.generator.code(&recipe.scheduled)
        });
        code.as_ref().map_err(String::as_str)
    }
}

/// It shows the code only if that has been generated.
impl fmt::Debug for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variant")
            .field("name", &self.name)
            .field("table", &self.table)
            .field("guards", &self.guards)
            .field("code", &self.code.get())
            .finish_non_exhaustive()
    }
}
