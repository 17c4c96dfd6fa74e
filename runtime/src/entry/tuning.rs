//! What the tuner needs of an entry.

use super::argument::{self, Given};
use super::{Argument, Entry, Value};
use crate::Result;

impl Entry {
    /// Copies of arguments from any device on its own, in the order of its parameters.
    pub(crate) fn copy_arguments(&self, args: &[Argument]) -> Result<Vec<Value>> {
        let args = argument::order(self.signature(), args)?;
        let locks = argument::lock(&args);
        let copy = |given: &Given| match given {
            Given::Scalar(scalar) => Ok(Value::Scalar(*scalar)),
            Given::Device(array) => self.device.upload(&array.to_host_locked(&locks)?).map(Value::Array),
            Given::Host { element, shape, bytes } => {
                self.device.upload_bytes(element.clone(), shape, bytes).map(Value::Array)
            }
            Given::Placeholder(_) => Err(argument::placeholder_in_call()),
            Given::Wrong(error) => Err((**error).clone()),
        };
        args.into_iter().map(copy).collect()
    }

    /// The sizes and the integer parameters of a call, by name.
    pub(crate) fn integers(&self, args: &[Argument]) -> Result<Vec<(String, i64)>> {
        let (signature, bound) = (self.signature(), self.bind(args)?);
        let params = signature.params.iter().zip(bound.args).filter_map(|(port, given)| match given {
            Given::Scalar(value) if value.scalar_type().is_integer() => {
                Some((port.name.clone(), value.to_integer() as i64))
            }
            _ => None,
        });
        Ok(signature.sizes.iter().cloned().zip(bound.sizes).chain(params).collect())
    }
}
