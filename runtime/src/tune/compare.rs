//! Whether a candidate's results are the default's.

use cltailor_codegen_target::{Element, HostValue, Scalar, ScalarType};

/// The offset and type of each scalar in an element. Padding has none.
fn members(element: &Element, offset: usize) -> Vec<(usize, ScalarType)> {
    let record = match element {
        Element::Scalar(of) => return vec![(offset, *of)],
        Element::Record(record) => record,
    };
    let starts = record.fields.iter().flat_map(|field| {
        let count: usize = field.shape.iter().product();
        (0..count).map(move |at| (&field.element, offset + field.offset + at * field.element.bytes()))
    });
    starts.flat_map(|(element, start)| members(element, start)).collect()
}

fn column(bytes: &[u8], stride: usize, (offset, of): (usize, ScalarType)) -> impl Iterator<Item = Scalar> + Clone {
    let (size, start) = (of.bytes(), if cfg!(target_endian = "big") { 8 - of.bytes() } else { 0 });
    bytes.chunks_exact(stride).map(move |element| {
        let mut bits = [0; 8];
        bits[start..][..size].copy_from_slice(&element[offset..][..size]);
        Scalar::from_bits(of, u64::from_ne_bytes(bits))
    })
}

/// The relative error that regrouping a long sum may cause.
fn tolerance(of: ScalarType) -> f64 {
    match of {
        ScalarType::F16 | ScalarType::BF16 => 1e-2,
        ScalarType::F32 => 1e-4,
        _ => 1e-12,
    }
}

fn count_in_column(expected: impl Iterator<Item = Scalar> + Clone, actual: impl Iterator<Item = Scalar>) -> usize {
    // A sum that cancels is small beside its error, so the error may be relative to the column's median instead.
    let sample = expected.clone().step_by(expected.size_hint().0 / 1024 + 1).filter(|it| it.scalar_type().is_float());
    let mut sizes = Vec::from_iter(sample.map(|it| it.to_float().abs()).filter(|size| size.is_normal()));
    sizes.sort_by(f64::total_cmp);
    let typical = sizes.get(sizes.len() / 2).copied().unwrap_or(0.0);
    let is_close = |expected: Scalar, actual: Scalar| {
        let (of, a, b) = (expected.scalar_type(), expected.to_float(), actual.to_float());
        let is_near = a.is_finite() && (a - b).abs() <= tolerance(of) * a.abs().max(typical);
        of.is_float() && (is_near || (a.is_nan() && b.is_nan()))
    };
    expected.zip(actual).filter(|&(a, b)| a.bits() != b.bits() && !is_close(a, b)).count()
}

/// How many scalars differ: integers at all, and floats by more than regrouping explains. `None` if the shapes do.
pub(super) fn differences(expected: &HostValue, actual: &HostValue) -> Option<usize> {
    match (expected, actual) {
        (HostValue::Scalar(a), HostValue::Scalar(b)) => Some(count_in_column([*a].into_iter(), [*b].into_iter())),
        (HostValue::Array(a), HostValue::Array(b)) if a.shape() == b.shape() => {
            let stride = a.element().bytes();
            let count = |member| count_in_column(column(a.bytes(), stride, member), column(b.bytes(), stride, member));
            Some(if a.bytes() == b.bytes() { 0 } else { members(a.element(), 0).into_iter().map(count).sum() })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use cltailor_codegen_target::{HostArray, HostScalar, Program};

    use super::*;

    fn between<T: HostScalar>(expected: &[T], actual: &[T]) -> Option<usize> {
        differences(&HostArray::from_slice(expected).into(), &HostArray::from_slice(actual).into())
    }

    #[test]
    fn integers_are_exact_and_floats_are_close() {
        assert_eq!(between(&[1i64 << 60, 5], &[(1 << 60) + 1, 5]), Some(1));
        assert_eq!(between(&[1u8, 2], &[1]), None);
        assert_eq!(between(&[100f32, 1e-6, f32::NAN, 90.0], &[100.001, -1e-6, -f32::NAN, 90.0]), Some(0));
        assert_eq!(between(&[100f32, f32::INFINITY, 1.0, f32::NAN], &[100.1, 1e30, f32::NAN, 0.0]), Some(4));
        assert_eq!(between(&[1f32, 1.0, 1e30], &[1.0, 2.0, 1e30]), Some(1));
        assert_eq!(between(&[1f64], &[1.000_000_1]), Some(1));
    }

    #[test]
    fn padding_is_not_compared() {
        let program = Program::parse("struct P { a: u8, b: u32 }\nentry e(x: P[n]) -> (y: P[n]) { x }").unwrap();
        let element = &program.signature(None).unwrap().params[0].element;
        let array = |bytes: [u8; 8]| HostArray::new(element.clone(), vec![1], bytes.into()).unwrap().into();
        assert_eq!(differences(&array([1, 0, 0, 0, 2, 0, 0, 0]), &array([1, 9, 9, 9, 2, 0, 0, 0])), Some(0));
        assert_eq!(differences(&array([1, 0, 0, 0, 2, 0, 0, 0]), &array([1, 0, 0, 0, 2, 0, 0, 1])), Some(1));
    }
}
