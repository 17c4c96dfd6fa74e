//! One line about a result.

use anyhow::Result;
use cltailor::codegen::{Element, HostScalar, Scalar, ScalarType};
use cltailor::runtime::{AnyArray, Value, bf16, f16};

use crate::results::pieces;

/// The elements of an array up to this long are listed.
const LISTED: usize = 16;
const LANES: usize = 8;

/// Its type and shape, and its values or their range.
pub fn of(value: &Value) -> Result<String> {
    let array = match value {
        Value::Scalar(scalar) => return Ok(format!("{} = {scalar}", scalar.scalar_type())),
        Value::Array(array) => array,
    };
    let shape = if array.shape().is_empty() { String::new() } else { format!("{:?}", array.shape()) };
    let contents = match array.element() {
        Element::Record(_) => String::new(),
        _ if array.len() <= LISTED => {
            let elements = Vec::from_iter(array.to_host()?.scalars().into_iter().flatten().map(|one| one.to_string()));
            format!(" = [{}]", elements.join(", "))
        }
        Element::Scalar(of) => match of {
            ScalarType::Bool => statistics::<bool>(array, f64::from),
            ScalarType::I8 => statistics::<i8>(array, f64::from),
            ScalarType::I16 => statistics::<i16>(array, f64::from),
            ScalarType::I32 => statistics::<i32>(array, f64::from),
            ScalarType::I64 => statistics::<i64>(array, |one| one as f64),
            ScalarType::U8 => statistics::<u8>(array, f64::from),
            ScalarType::U16 => statistics::<u16>(array, f64::from),
            ScalarType::U32 => statistics::<u32>(array, f64::from),
            ScalarType::U64 => statistics::<u64>(array, |one| one as f64),
            ScalarType::F16 => statistics::<f16>(array, f64::from),
            ScalarType::BF16 => statistics::<bf16>(array, f64::from),
            ScalarType::F32 => statistics::<f32>(array, f64::from),
            ScalarType::F64 => statistics::<f64>(array, f64::from),
        }?,
    };
    Ok(format!("{}{shape}{contents}", array.element()))
}

/// The range and sum of the numbers seen so far, in independent lanes, which the compiler turns into vectors.
struct Tally<T> {
    least: [T; LANES],
    greatest: [T; LANES],
    sum: [f64; LANES],
    nans: [usize; LANES],
}

impl<T: HostScalar + PartialOrd> Tally<T> {
    #[inline(always)]
    fn add(&mut self, bytes: &[u8], to_float: impl Fn(T) -> f64) {
        for (lane, next) in (0..LANES).zip(elements::<T>(bytes)) {
            let is_nan = to_float(next).is_nan();
            self.least[lane] = if next < self.least[lane] { next } else { self.least[lane] };
            self.greatest[lane] = if next > self.greatest[lane] { next } else { self.greatest[lane] };
            self.sum[lane] += if is_nan { 0.0 } else { to_float(next) };
            self.nans[lane] += usize::from(is_nan);
        }
    }
}

fn elements<T: HostScalar>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::checked::pod_read_unaligned)
}

fn statistics<T: HostScalar + PartialOrd>(array: &AnyArray, to_float: impl Fn(T) -> f64) -> Result<String> {
    let (mut tally, mut nans) = (None, 0);
    for piece in pieces(array)? {
        let piece = piece?;
        let Some(number) = elements::<T>(piece.bytes()).find(|&one| !to_float(one).is_nan()) else {
            nans += piece.shape()[0];
            continue;
        };
        let first = [number; LANES];
        let tally = tally.get_or_insert(Tally { least: first, greatest: first, sum: [0.0; LANES], nans: [0; LANES] });
        let mut rows = piece.bytes().chunks_exact(LANES * size_of::<T>());
        rows.by_ref().for_each(|row| tally.add(row, &to_float));
        tally.add(rows.remainder(), &to_float);
    }
    let Some(tally) = tally else { return Ok(", all NaN".into()) };
    let least: Scalar = tally.least.into_iter().fold(tally.least[0], |a, b| if b < a { b } else { a }).into();
    let greatest: Scalar = tally.greatest.into_iter().fold(tally.greatest[0], |a, b| if b > a { b } else { a }).into();
    nans += tally.nans.iter().sum::<usize>();
    let mean = tally.sum.iter().sum::<f64>() / (array.len() - nans) as f64;
    let mean = Scalar::from_float(if T::TYPE == ScalarType::F64 { T::TYPE } else { ScalarType::F32 }, mean);
    let nans = if nans > 0 { format!(", {nans} NaN") } else { String::new() };
    Ok(format!(", min {least}, mean {mean}, max {greatest}{nans}"))
}
