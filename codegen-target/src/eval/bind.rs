//! Checks a call's arguments against a signature.

use smallvec::SmallVec;

use super::HostValue;
use crate::ir::MAX_ELEMENTS;
use crate::{Dimension, Element, Port, Scalar, Signature};

/// What [`Signature::bind`] needs to know of an argument.
#[derive(Clone, Copy, Debug)]
pub enum ArgumentShape<'a> {
    /// A scalar. Its value matters where it is a size.
    Scalar(Scalar),
    /// An array or a struct: the type of its elements, and its sizes.
    Array(&'a Element, &'a [usize]),
}

impl<'a> From<&'a HostValue> for ArgumentShape<'a> {
    fn from(value: &'a HostValue) -> Self {
        match value {
            HostValue::Scalar(scalar) => Self::Scalar(*scalar),
            HostValue::Array(array) => Self::Array(array.element(), array.shape()),
        }
    }
}

/// Arguments do not fit a signature.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BindError {
    /// There are too few or too many.
    #[error("`{entry}` takes {} argument{} ({}), but got {given}",
        params.len(), if params.len() == 1 { "" } else { "s" }, params.join(", "))]
    Count {
        /// The entry's name.
        entry: String,
        /// The names of its parameters.
        params: Vec<String>,
        /// How many were given.
        given: usize,
    },
    /// One has another element type or number of axes.
    #[error("argument `{param}` must be {expected}, but is {given}")]
    Type {
        /// The parameter's name.
        param: String,
        /// Its type.
        expected: String,
        /// The argument's type.
        given: String,
    },
    /// Two places that should have one size do not.
    #[error("sizes must agree, but {} is {} and {} is {}", places[0], sizes[0], places[1], sizes[1])]
    Sizes {
        /// The places.
        places: [String; 2],
        /// Their sizes.
        sizes: [i64; 2],
    },
    /// A size that is computed from names has no value.
    #[error("the size `{size}` of argument `{param}` divides by zero, or a name in it is not within 2^48 of 0")]
    Formula {
        /// The parameter's name.
        param: String,
        /// The size, as it is declared.
        size: String,
    },
    /// One is larger than any array may be.
    #[error("argument `{param}` has shape {shape:?}; the product of an array's sizes other than 0 must be below 2^48")]
    TooLarge {
        /// The parameter's name.
        param: String,
        /// The argument's shape.
        shape: Vec<usize>,
    },
}

cltailor_clinfo::debug_as_display!(BindError);

impl Signature {
    /// Checks arguments, in the order of the parameters, and gives the value of each of [`Signature::sizes`].
    pub fn bind<'a>(
        &self,
        args: impl IntoIterator<Item = impl Into<ArgumentShape<'a>>>,
    ) -> Result<SmallVec<[i64; 8]>, BindError> {
        self.bind_shapes(&args.into_iter().map(Into::into).collect::<SmallVec<[_; 12]>>())
    }

    fn bind_shapes(&self, args: &[ArgumentShape]) -> Result<SmallVec<[i64; 8]>, BindError> {
        if args.len() != self.params.len() {
            let params = self.params.iter().map(|port| port.name.clone()).collect();
            return Err(BindError::Count { entry: self.name.clone(), params, given: args.len() });
        }
        self.params.iter().zip(args).try_for_each(|(port, arg)| check_type(port, *arg))?;
        let mut sizes = SmallVec::from_elem(-1, self.sizes.len());
        for (port, arg) in self.params.iter().zip(args) {
            let ArgumentShape::Array(_, shape) = arg else { continue };
            for (axis, (declared, &size)) in port.shape.iter().zip(*shape).enumerate() {
                let size = size as i64;
                let expected = match declared {
                    Dimension::Any | Dimension::Computed(_) => size,
                    Dimension::Fixed(fixed) => *fixed as i64,
                    Dimension::Named(name) => match self.sizes.iter().position(|known| known == name) {
                        Some(k) if sizes[k] < 0 => {
                            sizes[k] = size;
                            size
                        }
                        Some(k) => sizes[k],
                        None => match self.params.iter().position(|port| port.name == *name).map(|k| args[k]) {
                            Some(ArgumentShape::Scalar(value)) => value.to_integer() as i64,
                            _ => size,
                        },
                    },
                };
                if size != expected {
                    let places = [self.first_place(declared), format!("axis {axis} of `{}`", port.name)];
                    return Err(BindError::Sizes { places, sizes: [expected, size] });
                }
            }
        }
        self.check_formulas(args, &sizes)?;
        Ok(sizes)
    }

    /// Checks the sizes that are computed from names, once all of those have their values.
    fn check_formulas(&self, args: &[ArgumentShape], sizes: &[i64]) -> Result<(), BindError> {
        let value_of = |name: &str| match self.sizes.iter().position(|size| size == name) {
            Some(position) => Some(sizes[position]),
            None => match args[self.params.iter().position(|port| port.name == name)?] {
                ArgumentShape::Scalar(value) => Some(value.to_integer() as i64),
                ArgumentShape::Array(..) => None,
            },
        };
        let is_in_range = |value: &i64| value.unsigned_abs() < MAX_ELEMENTS;
        for (port, arg) in self.params.iter().zip(args) {
            let ArgumentShape::Array(_, shape) = arg else { continue };
            for (axis, (declared, &size)) in port.shape.iter().zip(*shape).enumerate() {
                let Dimension::Computed(_) = declared else { continue };
                let Some(expected) = declared.evaluate(&|name| value_of(name).filter(is_in_range)) else {
                    return Err(BindError::Formula { param: port.name.clone(), size: declared.to_string() });
                };
                if size != expected {
                    let places = [format!("`{declared}`"), format!("axis {axis} of `{}`", port.name)];
                    return Err(BindError::Sizes { places, sizes: [expected as i64, size as i64] });
                }
            }
        }
        Ok(())
    }

    /// Describes the place that settles a size.
    fn first_place(&self, size: &Dimension) -> String {
        let Dimension::Named(name) = size else { return "the declared size".into() };
        match self.first_axis_of(size) {
            Some((port, axis)) if self.sizes.contains(name) => format!("`{name}` (axis {axis} of `{}`)", port.name),
            _ => format!("argument `{name}`"),
        }
    }
}

fn check_type(port: &Port, arg: ArgumentShape) -> Result<(), BindError> {
    let given = match arg {
        ArgumentShape::Scalar(value) if port.is_scalar() && port.element == Element::Scalar(value.scalar_type()) => {
            return Ok(());
        }
        ArgumentShape::Array(element, shape)
            if !port.is_scalar() && shape.len() == port.shape.len() && *element == port.element =>
        {
            let elements = shape.iter().fold(1u64, |total, &size| total.saturating_mul(size.max(1) as u64));
            if elements >= MAX_ELEMENTS {
                return Err(BindError::TooLarge { param: port.name.clone(), shape: shape.to_vec() });
            }
            return Ok(());
        }
        ArgumentShape::Scalar(value) => value.scalar_type().to_string(),
        ArgumentShape::Array(Element::Scalar(of), []) => format!("an array of {of} with no axes"),
        ArgumentShape::Array(element, _)
            if *element != port.element && element.to_string() == port.element.to_string() =>
        {
            format!("a `{element}` with other fields")
        }
        ArgumentShape::Array(element, shape) => element.with_sizes(shape.iter().map(usize::to_string).collect()),
    };
    Err(BindError::Type { param: port.name.clone(), expected: port.type_name(), given })
}
