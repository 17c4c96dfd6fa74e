//! Runs programs on the device, for its own target and for others.

use std::sync::LazyLock;

use cltailor::clinfo::{Requirements, Target};
use cltailor::codegen::{Dimension, Element, HostArray, HostValue, Options, Port, Program, Scalar, ScalarType};
use cltailor::runtime::{Argument, Device, Entry, Error, OpenOptions, Results};
use fastrand::Rng;

/// It keeps no builds, and an unexpected fallback is an error.
pub static DEVICE: LazyLock<Device> = LazyLock::new(|| {
    OpenOptions { cache: None, strict: true, ..OpenOptions::default() }.open(None, &Requirements::default()).unwrap()
});

/// A catalog target with other values for some keys, such as `("derived.cu_width", 8)`.
pub fn edited(name: &str, edits: &[(&str, i64)]) -> Target {
    let own = DEVICE.target().unwrap();
    let mut snapshot: toml::Table = Target::from_catalog(name).unwrap().to_toml().parse().unwrap();
    let limits = [
        ("device.max_work_group_size", own.group_limit().min(1024).into()),
        ("device.local_mem_bytes", own.local_mem_bytes().min(48 << 10) as i64),
    ];
    for (path, value) in limits.iter().chain(edits) {
        let (tables, key) = path.rsplit_once('.').unwrap();
        tables
            .split('.')
            .fold(&mut snapshot, |table, name| table[name].as_table_mut().unwrap())
            .insert(key.into(), (*value).into());
    }
    Target::from_toml(&snapshot.to_string()).unwrap()
}

/// A GPU so small that modest inputs take the variants for large ones.
pub fn small_gpu() -> Target {
    edited("nvidia-h100", &[("device.compute_units", 2)])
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
        let length = |dimension: &Dimension| match dimension {
            Dimension::Fixed(length) => *length as usize,
            Dimension::Named(name) => size(name),
            Dimension::Any => unreachable!("a parameter's sizes are declared"),
        };
        match scalar {
            ScalarType::I64 if port.is_scalar() => (size(&port.name) as i64).into(),
            _ if port.is_scalar() => Scalar::from_integer(scalar, 3).into(),
            _ => data(scalar, &port.shape.iter().map(length).collect::<Vec<_>>(), &mut rng),
        }
    };
    program.signature(None).unwrap().params.iter().map(argument).collect()
}

pub fn scalars(value: &HostValue) -> Vec<Scalar> {
    value
        .as_array()
        .map_or_else(|| value.as_scalar().into_iter().collect(), |array| array.scalars().expect("no struct").collect())
}

/// One program, loaded for several targets.
pub struct Subject {
    pub program: Program,
    pub entries: Vec<Entry>,
    /// How far a float may be off, as a share of the largest one.
    pub tolerance: f64,
}

pub fn call(entry: &Entry, args: &[HostValue]) -> Result<Results, Error> {
    entry.call(&args.iter().map(Argument::from).collect::<Vec<_>>())
}

impl Subject {
    pub fn new(text: &str) -> Self {
        Self::on(text, &both_kinds(), &Options::default())
    }

    pub fn on(text: &str, targets: &[Target], options: &Options) -> Self {
        let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}"));
        let entries = targets.iter().map(|target| DEVICE.load_as(target, &program, None, options).unwrap()).collect();
        Self { program, entries, tolerance: 0.0 }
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
            for (wanted, given) in
                expected.iter().zip(results.to_host().unwrap()).filter(|(wanted, given)| *wanted != given)
            {
                assert_eq!(wanted.shape(), given.shape(), "{context} by {ran:?}");
                self.compare(&scalars(wanted), &scalars(&given), &format!("{context} by {ran:?}"));
            }
            variants.extend(ran);
        }
        variants
    }

    fn compare(&self, wanted: &[Scalar], given: &[Scalar], context: &str) {
        let largest =
            wanted.iter().map(|value| value.to_float().abs()).filter(|value| value.is_finite()).fold(0.0, f64::max);
        for (at, (&wanted, &given)) in wanted.iter().zip(given).enumerate() {
            let (a, b) = (wanted.to_float(), given.to_float());
            let is_close = a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= self.tolerance * largest;
            assert!(
                wanted == given || (wanted.scalar_type().is_float() && is_close),
                "{context}: element {at} is {given}, not {wanted}"
            );
        }
    }
}

pub fn assert_ran(ran: &[String], wanted: &[&str]) {
    for name in wanted {
        assert!(ran.iter().any(|variant| variant.starts_with(name)), "`{name}` is not among {ran:?}");
    }
}
