//! One line about a result.

use anyhow::Result;
use cltailor::codegen::{Element, HostScalar, Scalar, ScalarType};
use cltailor::runtime::{AnyArray, Value, f16};

use crate::results::pieces;

/// The elements of an array up to this long are listed.
const LISTED: usize = 16;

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
            ScalarType::F32 => statistics::<f32>(array, f64::from),
            ScalarType::F64 => statistics::<f64>(array, f64::from),
        }?,
    };
    Ok(format!("{}{shape}{contents}", array.element()))
}

fn statistics<T: HostScalar + PartialOrd>(array: &AnyArray, to_float: impl Fn(T) -> f64) -> Result<String> {
    let (mut range, mut numbers, mut sum) = (None, 0, 0.0);
    for piece in pieces(array)? {
        for next in piece?.to_vec::<T>()?.into_iter().filter(|&next| !to_float(next).is_nan()) {
            let (least, greatest) = range.unwrap_or((next, next));
            range = Some((if next < least { next } else { least }, if next > greatest { next } else { greatest }));
            numbers += 1;
            sum += to_float(next);
        }
    }
    let Some((least, greatest)) = range else { return Ok(", all NaN".into()) };
    let (least, greatest): (Scalar, Scalar) = (least.into(), greatest.into());
    let mean =
        Scalar::from_float(if T::TYPE == ScalarType::F64 { T::TYPE } else { ScalarType::F32 }, sum / numbers as f64);
    let nans = if numbers < array.len() { format!(", {} NaN", array.len() - numbers) } else { String::new() };
    Ok(format!(", min {least}, mean {mean}, max {greatest}{nans}"))
}
