//! Compares results with the evaluator's.

use cltailor::codegen::{Element, HostArray, HostValue, Scalar, ScalarType};

/// How many wrong scalars a report shows.
const SHOWN: usize = 6;

/// How far a result may be from the evaluator's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    Exact,
    Ulps(u32),
    Relative(f64),
    Absolute(f64),
}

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
pub fn layout(element: &Element, bytes: usize) -> Vec<(ScalarType, usize)> {
    let mut found = Vec::new();
    (0..bytes).step_by(element.bytes()).for_each(|offset| members(element, offset, &mut found));
    found
}

pub fn scalars(value: &HostValue) -> Vec<Scalar> {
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
        Tolerance::Absolute(bound) => (wanted - given).abs() <= bound,
    };
    close || wanted == given || (wanted.is_nan() && given.is_nan())
}

/// The positions of the first few scalars that are too far from the evaluator's.
pub fn first_differences(expected: &[Scalar], actual: &[Scalar], tolerance: Tolerance) -> Vec<usize> {
    (0..expected.len()).filter(|&at| !agree(expected[at], actual[at], tolerance)).take(SHOWN).collect()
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
        wrong.iter().take(SHOWN).map(|(at, (wanted, given))| format!("#{at} is {given}, not {wanted}")).collect();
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
