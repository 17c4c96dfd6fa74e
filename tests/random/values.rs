//! Makes arguments, and compares results.

use std::hash::{DefaultHasher, Hash, Hasher};

use cltailor::codegen::{Dimension, Element, HostArray, HostValue, Port, Scalar, ScalarType};
use fastrand::Rng;

use crate::generate::{Grid, Tolerance, WILD};

/// The type and offset of each scalar of an element.
fn members(element: &Element, offset: usize, found: &mut Vec<(ScalarType, usize)>) {
    match element {
        Element::Scalar(of) => found.push((*of, offset)),
        Element::Record(record) => {
            for field in &record.fields {
                for k in 0..field.shape.iter().product() {
                    members(&field.element, offset + field.offset + k * field.element.bytes(), found);
                }
            }
        }
    }
}

/// The type and offset of each scalar in `bytes` of elements.
fn layout(element: &Element, bytes: usize) -> Vec<(ScalarType, usize)> {
    let mut found = Vec::new();
    (0..bytes).step_by(element.bytes()).for_each(|offset| members(element, offset, &mut found));
    found
}

fn random_scalar(rng: &mut Rng, of: ScalarType, wild: bool, small: bool) -> Scalar {
    let Grid { magnitude, fraction } = Grid::INPUT;
    if wild && rng.bool() {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.1, -2.5, 255.5, 2147483648.0, -1e10, 3e19];
        Scalar::from_float(of, rng.choice(special).unwrap())
    } else if of.is_float() {
        let steps = 1 << (magnitude + fraction);
        Scalar::from_float(of, f64::from(rng.i32(-steps..=steps)) / f64::from(1 << fraction))
    } else if of == ScalarType::Bool {
        rng.bool().into()
    } else {
        let sign = 1 << (8 * of.bytes() - 1);
        let (any, edge) = (rng.u64(..), rng.choice([0, u64::MAX, sign, sign - 1]).unwrap());
        Scalar::from_bits(of, if small { any % 20 } else { rng.choice([any, any, any % 300, edge]).unwrap() })
    }
}

/// It depends only on the seed and the port, so it stays the same when a program is shrunk.
pub fn argument(seed: u64, port: &Port, sizes: &[(String, usize)]) -> HostValue {
    let size_named = |name: &str| sizes.iter().find(|size| size.0 == name).map(|size| size.1);
    if let Some(size) = size_named(&port.name) {
        return (size as i64).into();
    }
    let mut hasher = DefaultHasher::new();
    (seed, &port.name).hash(&mut hasher);
    let mut rng = Rng::with_seed(hasher.finish());
    let small = rng.u32(..4) == 0;
    let mut scalar = |of| random_scalar(&mut rng, of, port.name == WILD, small);
    if let (&Element::Scalar(of), true) = (&port.element, port.is_scalar()) {
        return scalar(of).into();
    }
    let size = |dimension: &Dimension| match dimension {
        Dimension::Fixed(size) => *size as usize,
        Dimension::Named(name) => size_named(name).unwrap(),
        Dimension::Any => unreachable!("a parameter's sizes are given"),
    };
    let shape: Vec<_> = port.shape.iter().map(size).collect();
    // Padding is not zero, since nothing may depend on it.
    let mut bytes = vec![0xa5; shape.iter().product::<usize>() * port.element.bytes()];
    for (of, offset) in layout(&port.element, bytes.len()) {
        bytes[offset..][..of.bytes()].copy_from_slice(HostArray::from_scalars(of, &[], [scalar(of)]).unwrap().bytes());
    }
    HostArray::new(port.element.clone(), shape, bytes).unwrap().into()
}

fn scalars(value: &HostValue) -> Vec<Scalar> {
    let Some(array) = value.as_array() else { return value.as_scalar().into_iter().collect() };
    let read = |(of, offset): (ScalarType, usize)| {
        let one = HostArray::new(Element::Scalar(of), vec![], array.bytes()[offset..][..of.bytes()].into()).unwrap();
        one.scalars().unwrap().next().unwrap()
    };
    array
        .scalars()
        .map_or_else(|| layout(array.element(), array.bytes().len()).into_iter().map(read).collect(), Iterator::collect)
}

fn agree(expected: Scalar, actual: Scalar, tolerance: Tolerance) -> bool {
    if !expected.scalar_type().is_float() {
        return expected == actual;
    }
    // The sign of a zero is open, so floats compare by value.
    let (wanted, given) = (expected.to_float(), actual.to_float());
    let close = match tolerance {
        Tolerance::Exact => false,
        Tolerance::Ulps(ulps) => expected.bits().abs_diff(actual.bits()) <= ulps.into(),
        Tolerance::Relative(bound) => (wanted - given).abs() <= bound * wanted.abs(),
    };
    close || wanted == given || (wanted.is_nan() && given.is_nan())
}

/// How a result differs from the evaluator's, if it does.
pub fn difference(expected: &HostValue, actual: &HostValue, tolerance: Tolerance) -> Option<String> {
    if (expected.element(), expected.shape()) != (actual.element(), actual.shape()) {
        let describe = |value: &HostValue| format!("{}{:?}", value.element(), value.shape());
        return Some(format!("is {}, not {}", describe(actual), describe(expected)));
    }
    if expected == actual {
        return None;
    }
    let pairs: Vec<_> = scalars(expected).into_iter().zip(scalars(actual)).enumerate().collect();
    let wrong: Vec<_> = pairs.iter().filter(|(_, (wanted, given))| !agree(*wanted, *given, tolerance)).collect();
    let first: Vec<_> =
        wrong.iter().take(6).map(|(at, (wanted, given))| format!("#{at} is {given}, not {wanted}")).collect();
    let (shape, counts) = (expected.shape(), (wrong.len(), pairs.len()));
    (!wrong.is_empty())
        .then(|| format!("of shape {shape:?} is wrong in {} of {} scalars: {}", counts.0, counts.1, first.join("; ")))
}

#[test]
fn differences_are_found_and_tolerances_kept() {
    let floats = |values: &[f32]| HostValue::from(HostArray::from_slice(values));
    let differs = |a: &[f32], b: &[f32], tolerance| difference(&floats(a), &floats(b), tolerance).is_some();
    assert!(!differs(&[0.0, f32::NAN], &[-0.0, -f32::NAN], Tolerance::Exact));
    assert!(differs(&[1.0], &[1.0_f32.next_up()], Tolerance::Exact));
    assert!(differs(&[1.0], &[1.0, 1.0], Tolerance::Exact));
    assert!(!differs(&[1.0], &[1.0_f32.next_down()], Tolerance::Ulps(1)));
    assert!(differs(&[1.0], &[1.0_f32.next_up().next_up()], Tolerance::Ulps(1)));
    assert!(differs(&[1.0], &[f32::NAN], Tolerance::Relative(0.5)));
    assert!(difference(&1_u8.into(), &2_u8.into(), Tolerance::Ulps(9)).is_some());
}
