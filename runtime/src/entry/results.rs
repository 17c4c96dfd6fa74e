//! What a call gives back.

use std::sync::Arc;

use cltailor_codegen_target::plan::Plan;
use cltailor_codegen_target::{HostScalar, HostValue, Scalar, Signature};
use smallvec::SmallVec;

use crate::error::require;
use crate::{AnyArray, Array, Device, Error, Item, Result};

/// A scalar, or an array on a device.
#[derive(Clone, Debug)]
pub enum Value {
    /// A scalar.
    Scalar(Scalar),
    /// An array, or a struct as an array with no axes.
    Array(AnyArray),
}

impl Value {
    /// Copies it to the host.
    pub fn to_host(&self) -> Result<HostValue> {
        Ok(match self {
            Self::Scalar(scalar) => HostValue::Scalar(*scalar),
            Self::Array(array) => HostValue::Array(array.to_host()?),
        })
    }
}

impl Device {
    /// Copies a value whose type is known only at run time to the device.
    pub fn upload_value(&self, value: &HostValue) -> Result<Value> {
        match value {
            HostValue::Scalar(scalar) => Ok(Value::Scalar(*scalar)),
            HostValue::Array(array) => self.upload(array).map(Value::Array),
        }
    }
}

/// Picks a result: its position as a `usize`, or its name as a `&str`.
pub trait ResultKey: Copy + std::fmt::Display {
    /// Its position among an entry's results.
    fn position(self, signature: &Signature) -> Option<usize>;
}

impl ResultKey for usize {
    fn position(self, signature: &Signature) -> Option<usize> {
        (self < signature.results.len()).then_some(self)
    }
}

impl ResultKey for &str {
    fn position(self, signature: &Signature) -> Option<usize> {
        signature.results.iter().position(|port| port.name == self)
    }
}

pub(super) fn position_of(key: impl ResultKey, signature: &Signature) -> Result<usize> {
    key.position(signature).filter(|&position| position < signature.results.len()).ok_or_else(|| {
        let names: Vec<_> = signature.results.iter().map(|port| port.name.as_str()).collect();
        Error::Invalid(format!("`{}` has no result `{key}`; it gives {}", signature.name, names.join(", ")))
    })
}

/// The names that results are reported under.
#[derive(Debug)]
pub(super) struct Names {
    pub signature: Signature,
    /// The plan that has the launches, unless the evaluator runs the entry.
    pub plan: Option<Arc<Plan>>,
}

/// A launch and a variant that it ran, by their positions in the plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Choice {
    pub launch: usize,
    pub variant: usize,
}

/// The results of a call, and how they were computed. Each array has memory of its own, or was supplied.
#[derive(Clone, Debug)]
pub struct Results {
    pub(super) names: Arc<Names>,
    pub(super) values: SmallVec<[Value; 2]>,
    /// Positions of launches and of their variants.
    pub(super) ran: SmallVec<[Choice; 4]>,
    pub(super) warnings: Vec<Arc<str>>,
}

impl Results {
    /// One result.
    pub fn get(&self, key: impl ResultKey) -> Result<&Value> {
        let position = position_of(key, &self.names.signature)?;
        self.values.get(position).ok_or_else(|| Error::Invalid(format!("the plan gives no result `{key}`")))
    }

    /// A scalar result.
    pub fn scalar<T: HostScalar>(&self, key: impl ResultKey) -> Result<T> {
        let Value::Scalar(scalar) = *self.get(key)? else {
            return Err(Error::Invalid(format!("result `{key}` is an array or a struct, not a scalar")));
        };
        require!(scalar.scalar_type() == T::TYPE, "result `{key}` is {}, not {}", scalar.scalar_type(), T::TYPE);
        let start = if cfg!(target_endian = "big") { 8 - size_of::<T>() } else { 0 };
        Ok(bytemuck::checked::pod_read_unaligned(&scalar.bits().to_ne_bytes()[start..][..size_of::<T>()]))
    }

    /// An array result, left on the device.
    pub fn array<T: Item>(&self, key: impl ResultKey) -> Result<Array<T>> {
        self.any_array(key)?.clone().typed()
    }

    /// An array result, copied to the host.
    pub fn to_vec<T: Item>(&self, key: impl ResultKey) -> Result<Vec<T>> {
        self.array(key)?.to_vec()
    }

    /// An array result, whatever its elements.
    pub fn any_array(&self, key: impl ResultKey) -> Result<&AnyArray> {
        match self.get(key)? {
            Value::Array(array) => Ok(array),
            Value::Scalar(_) => Err(Error::Invalid(format!("result `{key}` is a scalar, not an array"))),
        }
    }

    /// Each result with its name, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.names.signature.results.iter().map(|port| port.name.as_str()).zip(&self.values)
    }

    /// Every result, in order.
    pub fn into_values(self) -> impl ExactSizeIterator<Item = Value> {
        self.values.into_iter()
    }

    /// Copies every result to the host, in order.
    pub fn to_host(&self) -> Result<Vec<HostValue>> {
        self.values.iter().map(Value::to_host).collect()
    }

    /// The name of each launch that ran, with its variant's. A launch in a loop appears once for each variant it took.
    pub fn variants(&self) -> impl Iterator<Item = (&str, &str)> {
        let launches = self.names.plan.as_ref().map_or(&[][..], |plan| &plan.launches);
        self.ran
            .iter()
            .map(|&Choice { launch, variant }| (&*launches[launch].name, &*launches[launch].variants()[variant].name))
    }

    /// One message for each variant that was passed over because the driver refused it, or memory ran out.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(|warning| &**warning)
    }
}
