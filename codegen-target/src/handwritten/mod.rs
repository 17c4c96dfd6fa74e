//! What cltailor knows of a target, for back ends that print their own OpenCL C.
//!
//! - [`prelude`] gives the target's parameters as `#define`s.
//! - [`Struct`] lays out a struct as the device's compiler does, and prints its declaration.
//! - [`Type::pack`] turns host values into the device's bytes, and [`Type::unpack`] turns them back.
//! - [`Geometry`] chooses global and local sizes.
//!
//! ```
//! use cltailor_clinfo::Target;
//! use cltailor_codegen_target::ScalarType::F32;
//! use cltailor_codegen_target::handwritten::{Geometry, Struct, Type, Value};
//!
//! let target = Target::from_catalog("nvidia-h100").unwrap();
//! let body = Struct::new("Body", [("position", Type::Vector(F32, 3)), ("mass", Type::Scalar(F32))], &target)?;
//! assert_eq!((body.members()[1].offset, body.size()), (16, 32));
//!
//! let sun = Value::List(vec![[0.0f32; 3].into(), 2e30f32.into()]);
//! assert_eq!(Type::from(body).pack(&sun, &target)?.len(), 32);
//! assert_eq!(Geometry::cover(&[1000], &target)?.global, [1024]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod geometry;
mod layout;
mod pack;
mod prelude;
#[cfg(test)]
mod tests;

pub use geometry::{Geometry, GeometryError};
pub use layout::{LayoutError, Member, Struct, Type};
pub use pack::{PackError, Value};
pub use prelude::prelude;
