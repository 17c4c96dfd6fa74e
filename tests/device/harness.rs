//! Runs programs on the device, for its own target and for others.

use std::sync::LazyLock;

use cltailor::clinfo::Target;
use cltailor::codegen::{
    Dimension, Element, EvalError, HostArray, HostValue, Options, Port, Program, Scalar, ScalarType,
};
use cltailor::runtime::{Device, Entry, Error};
use fastrand::Rng;

pub use crate::support::call;
pub use crate::support::values::scalars;
use crate::support::values::{Tolerance, difference};
use crate::support::{Variants, open, with_edits};

pub static DEVICE: LazyLock<Device> = LazyLock::new(open);

/// A catalog target with other values for some keys, such as `("derived.cu_width", 8)`.
pub fn edited(name: &str, edits: &[(&str, i64)]) -> Target {
    let own = DEVICE.target().unwrap();
    let limits = [
        ("device.max_work_group_size", own.group_limit().min(1024).into()),
        ("device.local_mem_bytes", own.local_mem_bytes().min(48 << 10) as i64),
    ];
    let edits = limits.iter().chain(edits).map(|&(path, value)| (path, Some(value.into())));
    with_edits(&Target::from_catalog(name).unwrap(), edits)
}

/// A GPU so small that modest inputs take the variants for large ones.
pub fn small_gpu() -> Target {
    edited("nvidia-h100", &[("device.compute_units", 2)])
}

/// A CPU so small that modest inputs are worth tiles and blocks.
pub fn small_cpu() -> Target {
    edited("pocl-avx2", &[("device.compute_units", 1), ("device.cache_bytes", 128 << 10)])
}

/// The device's own target, and one of the other kind.
pub fn both_kinds() -> Vec<Target> {
    let own = DEVICE.target().unwrap().clone();
    let other = if own.is_cpu() { small_gpu() } else { edited("pocl-avx2", &[]) };
    vec![own, other]
}

/// Small whole numbers, so that float results are exact in any order. Unsigned ones are not negative.
pub fn data(scalar: ScalarType, shape: &[usize], rng: &mut Rng) -> HostValue {
    let least = if scalar.is_signed() || scalar.is_float() { -8 } else { 0 };
    let values = (0..shape.iter().product()).map(|_| Scalar::from_integer(scalar, rng.i128(least..=8)));
    HostArray::from_scalars(scalar, shape, values.collect::<Vec<_>>()).unwrap().into()
}

/// Random arguments. `sizes` has a value for each size name and `i64` parameter.
pub fn arguments(program: &Program, sizes: &[(&str, usize)]) -> Vec<HostValue> {
    let mut rng = Rng::with_seed(sizes.iter().map(|size| size.1 as u64).sum());
    let size = |name: &str| sizes.iter().find(|size| size.0 == name).unwrap_or_else(|| panic!("no size `{name}`")).1;
    let argument = |port: &Port| {
        let Element::Scalar(scalar) = port.element else { panic!("a struct argument is made by the test") };
        let length = |dimension: &Dimension| dimension.evaluate(&|name| Some(size(name) as i64)).unwrap();
        match scalar {
            ScalarType::I64 if port.is_scalar() => (size(&port.name) as i64).into(),
            _ if port.is_scalar() => Scalar::from_integer(scalar, 3).into(),
            _ => data(scalar, &port.shape.iter().map(length).collect::<Vec<_>>(), &mut rng),
        }
    };
    program.signature(None).unwrap().params.iter().map(argument).collect()
}

/// One program, loaded for several targets.
pub struct Subject {
    pub program: Program,
    pub entries: Vec<Entry>,
    /// How far a float may be off, as a share of the largest one.
    pub tolerance: f64,
}

impl Subject {
    pub fn new(text: &str) -> Self {
        Self::on(text, &both_kinds(), &Options::default())
    }

    /// For a CPU and a GPU, of which one has no 64-bit integers.
    pub fn with_and_without_int64(text: &str) -> Self {
        let mut targets = both_kinds();
        targets[1] = with_edits(&targets[1], ["device.int64", "device.fp64"].map(|key| (key, Some(false.into()))));
        Self::on(text, &targets, &Options::default())
    }

    pub fn on(text: &str, targets: &[Target], options: &Options) -> Self {
        let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}"));
        let entries = targets.iter().map(|target| DEVICE.load_as(target, &program, None, options).unwrap()).collect();
        Self { program, entries, tolerance: 0.0 }
    }

    /// Adds the code made for a target, with only some of its variants.
    pub fn and(mut self, target: &Target, variants: Variants) -> Self {
        self.entries.push(variants.load(&DEVICE, target, &self.program, &Options::default()).unwrap());
        self
    }

    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Checks random arguments of these sizes, and gives the variants that ran.
    pub fn check_sizes(&self, sizes: &[(&str, usize)]) -> Vec<String> {
        self.check(&arguments(&self.program, sizes))
    }

    /// Checks every entry against the evaluator, and gives the variants that ran.
    pub fn check(&self, args: &[HostValue]) -> Vec<String> {
        let (expected, mut variants) = (self.program.evaluate(None, args).unwrap(), Vec::new());
        for entry in &self.entries {
            let shapes: Vec<_> = args.iter().map(HostValue::shape).collect();
            let context = format!("`{}` for {} at {shapes:?}", entry.signature().name, entry.plan().unwrap().target);
            let results = call(entry, args).unwrap_or_else(|error| panic!("{context}: {error}"));
            let ran: Vec<String> = results.variants().map(|(_, variant)| variant.into()).collect();
            for ((wanted, given), port) in
                expected.iter().zip(results.to_host().unwrap()).zip(&entry.signature().results)
            {
                if *wanted != given
                    && let Some(how) = difference(wanted, &given, self.tolerance_for(wanted))
                {
                    panic!("{context} by {ran:?}: `{}` {how}", port.name);
                }
            }
            variants.extend(ran);
        }
        variants
    }

    /// Checks that every entry fails as the evaluator does, and gives the message. Only one element may fail.
    pub fn check_fault(&self, args: &[HostValue]) -> String {
        let Err(EvalError::Fault(wanted)) = self.program.evaluate(None, args) else { panic!("the program succeeds") };
        for entry in &self.entries {
            let (target, outcome) = (&entry.plan().unwrap().target, call(entry, args).map(drop));
            assert!(
                matches!(&outcome, Err(Error::Fault(given)) if *given == wanted),
                "{target}: {outcome:?}, not {wanted}"
            );
        }
        wanted.to_string()
    }

    fn tolerance_for(&self, wanted: &HostValue) -> Tolerance {
        let sizes = scalars(wanted).into_iter().map(|value| value.to_float().abs());
        Tolerance::Absolute(self.tolerance * sizes.filter(|size| size.is_finite()).fold(0.0, f64::max))
    }
}

pub fn assert_ran(ran: &[String], wanted: &[&str]) {
    for name in wanted {
        assert!(ran.iter().any(|variant| variant.starts_with(name)), "`{name}` is not among {ran:?}");
    }
}
