//! What the tuner needs of an entry.

use super::{Argument, Entry, Value, argument};
use crate::Result;

impl Entry {
    /// Copies of arguments from any device on its own, in the order of its parameters.
    pub(crate) fn copy_arguments(&self, args: &[Argument]) -> Result<Vec<Value>> {
        let args = argument::order(self.signature(), args)?;
        argument::copy_to_host(&args)?.into_iter().map(|value| self.device.upload_value(&value)).collect()
    }

    /// The sizes and the integer parameters of a call, by name.
    pub(crate) fn integers(&self, args: &[Argument]) -> Result<Vec<(String, i64)>> {
        let (signature, bound) = (self.signature(), self.bind(args)?);
        let params = signature.params.iter().enumerate().filter_map(|(position, port)| {
            let value = bound.scalar(position).filter(|value| value.scalar_type().is_integer())?;
            Some((port.name.clone(), value.to_integer() as i64))
        });
        Ok(signature.sizes.iter().cloned().zip(bound.sizes.iter().copied()).chain(params).collect())
    }
}
