//! Checking a call's arguments against its entry.

use std::sync::Arc;

use cltailor_codegen_target::{ArgumentShape, Dimension, Element, Scalar, Signature};
use smallvec::SmallVec;

use super::argument::{self, Given, Ordered};
use super::device_scalars::read_scalar;
use super::loaded::Loaded;
use super::{Argument, Code, Entry};
use crate::raw::system::check_process;
use crate::{AnyArray, Error, Result};

/// Arguments that fit the signature.
pub(super) struct Bound<'a> {
    pub args: Ordered<'a>,
    /// The value of each of the signature's sizes.
    pub sizes: SmallVec<[i64; 8]>,
    /// The plan that runs in place of the entry's own, because some scalars stay on the device.
    pub other_plan: Option<Arc<Loaded>>,
    /// The scalars that were read from the device instead, by position.
    fetched: Vec<(usize, Scalar)>,
}

impl Entry {
    pub(super) fn bind<'a>(&self, args: &'a [Argument<'a>]) -> Result<Bound<'a>> {
        check_process()?;
        let signature = self.signature();
        let args = argument::order(signature, args)?;
        let mut shapes = SmallVec::<[ArgumentShape; 12]>::new();
        let mut device_scalars = SmallVec::<[usize; 4]>::new();
        for (position, given) in args.iter().enumerate() {
            let port = signature.params.get(position);
            shapes.push(given.shape(port)?);
            let (Some(port), Some(array)) = (port, given.array()?) else { continue };
            array.check_device(&self.device, format_args!("argument `{}`", port.name))?;
            if port.is_scalar() && array.shape().is_empty() && *array.element() == port.element {
                device_scalars.push(position);
            }
        }

        let other_plan = match &self.code {
            Code::Plan(loaded) if !device_scalars.is_empty() => loaded.with_device_scalars(&device_scalars),
            _ => None,
        };
        let mut fetched = Vec::new();
        for position in device_scalars {
            let Element::Scalar(of) = signature.params[position].element else { unreachable!("it is a scalar") };
            // One that stays on the device is no size, so only its type is checked.
            let mut value = Scalar::from_bits(of, 0);
            if let (None, Some(array)) = (&other_plan, args[position].array()?) {
                value = read_scalar(&array, of)?;
                fetched.push((position, value));
            }
            shapes[position] = ArgumentShape::Scalar(value);
        }

        let sizes = signature.bind(shapes.iter().copied())?;
        let bound = Bound { args, sizes, other_plan, fetched };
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
    /// An argument's value, if it is a scalar that the host has.
    pub fn scalar(&self, position: usize) -> Option<Scalar> {
        match self.args[position] {
            Given::Scalar(scalar) => Some(*scalar),
            _ => self.fetched.iter().find(|(fetched, _)| *fetched == position).map(|&(_, scalar)| scalar),
        }
    }

    /// The value of a size or a scalar parameter, if the host has it.
    pub fn value_of(&self, signature: &Signature, name: &str) -> Option<Scalar> {
        match signature.sizes.iter().position(|size| size == name) {
            Some(index) => Some(self.sizes[index].into()),
            None => self.scalar(signature.params.iter().position(|port| port.name == name)?),
        }
    }

    /// The arrays on the device that the caller keeps.
    pub fn borrowed_arrays(&self) -> impl Iterator<Item = &AnyArray> {
        self.args.iter().filter_map(|given| if let Given::Device(array) = given { Some(*array) } else { None })
    }

    /// Fails if a size or a scalar parameter does not have the value that the entry was specialized for.
    fn check_fixed(&self, signature: &Signature, name: &str, expected: Scalar) -> Result<()> {
        let Some(given) = self.value_of(signature, name) else { return Ok(()) };
        if given == expected {
            return Ok(());
        }
        let mut message = format!("`{}` was specialized for `{name}` = {expected}, but got {given}", signature.name);
        if signature.sizes.iter().any(|size| size == name)
            && let Some((port, axis)) = signature.first_axis_of(&Dimension::Named(name.into()))
        {
            message += &format!(" from axis {axis} of argument `{}`", port.name);
        }
        Err(Error::Invalid(message))
    }
}
