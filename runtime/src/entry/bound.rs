//! Checking a call's arguments against its entry.

use cltailor_codegen_target::{ArgumentShape, Dimension, Scalar, Signature};
use smallvec::SmallVec;

use super::argument::{self, Given, Ordered};
use super::{Argument, Code, Entry, Upstream};
use crate::raw::system::check_process;
use crate::{AnyArray, Error, Result};

/// Arguments that fit the signature.
pub(super) struct Bound<'a> {
    pub args: Ordered<'a>,
    /// The value of each of the signature's sizes.
    pub sizes: SmallVec<[i64; 8]>,
    /// The pending calls that the arguments come from.
    pub upstream: Upstream,
}

impl Entry {
    pub(super) fn bind<'a>(&self, args: &'a [Argument<'a>]) -> Result<Bound<'a>> {
        check_process()?;
        let signature = self.signature();
        let args = argument::order(signature, args)?;
        let mut shapes = SmallVec::<[ArgumentShape; 12]>::new();
        for (index, given) in args.iter().enumerate() {
            shapes.push(given.shape(signature.params.get(index))?);
        }
        let sizes = signature.bind(shapes.iter().copied())?;

        let mut on_device = SmallVec::<[&AnyArray; 12]>::new();
        for (port, given) in signature.params.iter().zip(&args) {
            if let Given::Device(array) = given {
                array.check_device(&self.device, format_args!("argument `{}`", port.name))?;
                on_device.push(array);
            }
        }
        let bound = Bound { args, sizes, upstream: Upstream::merge(on_device.iter().copied()) };
        let fixed = match &self.code {
            Code::Plan(loaded) => &loaded.plan.fixed,
            Code::Reference(reference) => &reference.fixed,
        };
        for (name, expected) in fixed {
            bound.check_fixed(signature, name, *expected)?;
        }
        Ok(bound)
    }
}

impl Bound<'_> {
    /// Fails if a size or a scalar parameter does not have the value that the entry was specialized for.
    fn check_fixed(&self, signature: &Signature, name: &str, expected: Scalar) -> Result<()> {
        let size = signature.sizes.iter().position(|size| size == name);
        let parameter = signature.params.iter().position(|port| port.name == name);
        let given = match (size, parameter.map(|index| self.args[index])) {
            (Some(index), _) => Scalar::from(self.sizes[index]),
            (None, Some(Given::Scalar(scalar))) => *scalar,
            _ => return Ok(()),
        };
        if given == expected {
            return Ok(());
        }
        let mut message = format!("`{}` was specialized for `{name}` = {expected}, but got {given}", signature.name);
        if size.is_some()
            && let Some((port, axis)) = signature.first_axis_of(&Dimension::Named(name.into()))
        {
            message += &format!(" from axis {axis} of argument `{}`", port.name);
        }
        Err(Error::Invalid(message))
    }
}
