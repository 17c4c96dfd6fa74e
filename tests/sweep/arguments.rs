//! The sizes to try, and arguments of those sizes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use cltailor::codegen::{Dimension, Element, HostArray, HostValue, Port, Scalar, ScalarType, Signature};
use cltailor::runtime::{Error, Value};
use fastrand::Rng;

use crate::targets::DEVICE;

/// Sizes on both sides of the schedules' thresholds, which are multiples of a vector and not.
const SIZES: [usize; 28] = [
    0, 1, 3, 4, 7, 12, 16, 31, 33, 64, 100, 129, 256, 301, 1000, 1025, 2048, 4100, 8191, 12_000, 33_001, 65_536,
    70_001, 600_000, 600_003, 2_200_000, 8_400_000, 8_400_001,
];
/// The same for programs with three sizes, which have many more combinations.
const FEWER_SIZES: [usize; 12] = [0, 1, 3, 7, 16, 33, 64, 129, 256, 301, 1028, 1540];

/// The sizes of a call, and where its arrays lie.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Layout {
    /// About how often the innermost body runs. Layouts are ordered by it.
    pub work: usize,
    sizes: BTreeMap<char, usize>,
    /// The elements between the start of each array's buffer and the array.
    pub offset: usize,
}

impl Layout {
    /// Every combination of sizes for some one-letter names, aligned and not, with the least work first.
    ///
    /// The work is the product of the sizes, so a name that stands for two ranges is given twice.
    pub fn all(names: &str, most_work: usize) -> Vec<Self> {
        let distinct: BTreeSet<char> = names.chars().collect();
        let ladder = if distinct.len() > 2 { &FEWER_SIZES[..] } else { &SIZES };
        let mut layouts = Vec::from([0, 1].map(|offset| Self { work: 1, sizes: BTreeMap::new(), offset }));
        for name in distinct {
            let uses = names.matches(name).count() as u32;
            for shorter in std::mem::take(&mut layouts) {
                for &size in ladder {
                    let mut layout = shorter.clone();
                    layout.sizes.insert(name, size);
                    layout.work = layout.work.saturating_mul(size.max(1).saturating_pow(uses));
                    if layout.work <= most_work {
                        layouts.push(layout);
                    }
                }
            }
        }
        layouts.sort();
        layouts
    }

    /// The value of a size. A name of several letters stands for their product.
    pub fn size(&self, name: &str) -> usize {
        name.chars().map(|letter| self.sizes[&letter]).product()
    }

    /// Whether all sizes are the same, and large enough to tell anything.
    pub fn is_square(&self) -> bool {
        let least = self.sizes.values().min();
        least > Some(&1) && least == self.sizes.values().max()
    }

    pub fn arguments(&self, signature: &Signature) -> Vec<HostValue> {
        let mut rng = Rng::with_seed(self.work as u64);
        signature.params.iter().map(|port| self.argument(port, &mut rng)).collect()
    }

    fn argument(&self, port: &Port, rng: &mut Rng) -> HostValue {
        if port.is_scalar() {
            return (self.size(&port.name) as i64).into();
        }
        let length = |dimension: &Dimension| dimension.evaluate(&|name| Some(self.size(name) as i64)).unwrap();
        let shape: Vec<usize> = port.shape.iter().map(length).collect();
        let Element::Scalar(scalar) = port.element else { panic!("the sweep's parameters hold scalars") };
        match port.name.as_str() {
            "permutation" => HostArray::from_slice(&permutation(shape[0], rng)).into(),
            "ends" => HostArray::from_slice(&ends(shape[0], self.size("hw"), rng)).into(),
            _ => random_array(scalar, shape, rng).into(),
        }
    }

    /// Puts an argument on the device, at the layout's offset.
    pub fn upload(&self, argument: &HostValue) -> Result<Value, Error> {
        let HostValue::Array(array) = argument else { return DEVICE.upload_value(argument) };
        let element = array.element();
        let mut bytes = vec![0x7f; self.offset * element.bytes()];
        bytes.extend(array.bytes());
        let whole = DEVICE.array_from_bytes(element.clone(), &[bytes.len() / element.bytes()], &bytes)?;
        Ok(Value::Array(whole.slice(self.offset..)?.reshape(array.shape())?))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, size) in &self.sizes {
            write!(f, "{name} = {size}, ")?;
        }
        write!(f, "offset {}", self.offset)
    }
}

/// Integers of any size, or floats that are small whole numbers, so that their sums are exact in any order.
fn random_array(scalar: ScalarType, shape: Vec<usize>, rng: &mut Rng) -> HostArray {
    let count = shape.iter().product();
    if scalar.is_integer() {
        let mut bytes = vec![0; count * scalar.bytes()];
        rng.fill(&mut bytes);
        return HostArray::new(Element::Scalar(scalar), shape, bytes).unwrap();
    }
    let range = if scalar.is_float() { -8..=8 } else { 0..=1 };
    let values: Vec<Scalar> = range.map(|value| Scalar::from_integer(scalar, value)).collect();
    HostArray::from_scalars(scalar, &shape, Vec::from_iter((0..count).map(|_| values[rng.usize(..values.len())])))
        .unwrap()
}

/// Each index at most once, in short runs that come in any order. One is out of range.
fn permutation(count: usize, rng: &mut Rng) -> Vec<i32> {
    let in_order: Vec<i32> = (0..count as i32).map(|index| if index == 5 { -1 } else { index }).collect();
    let mut runs: Vec<&[i32]> = in_order.chunks(11).collect();
    rng.shuffle(&mut runs);
    runs.concat()
}

/// The ends of `count` ranges of uneven length that lie within `0..total`.
fn ends(count: usize, total: usize, rng: &mut Rng) -> Vec<i32> {
    let mut ends: Vec<i32> = (0..count).map(|_| rng.usize(..=total) as i32).collect();
    ends.sort_unstable();
    ends
}

/// Overwrites a result before its memory goes back to the pool. Otherwise the next variant could find the right values
/// there, and pass although it loses stores.
pub fn spoil(result: &Value) -> Result<(), Error> {
    let Value::Array(array) = result else { return Ok(()) };
    // A `bool` must stay 0 or 1.
    let byte = if *array.element() == Element::Scalar(ScalarType::Bool) { 1 } else { 0x5a };
    array.write_from_bytes(&vec![byte; array.bytes()])
}
