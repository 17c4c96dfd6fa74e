//! Specializes a kernel IR for an OpenCL target, with no driver.

mod bundle;
mod eval;
mod form;
mod front;
pub mod handwritten;
mod ir;
mod lower;
mod passes;
pub mod plan;
mod schedule;
mod specialize;
mod tree;
mod tuned;

pub use bundle::{Bundle, BundleError};
pub use eval::{ArgumentShape, BindError, EvalError, HostArray, HostArrayError, HostScalar, HostValue};
pub use front::{Diagnostic, EntryError, Program, SourceFile, builder};
pub use ir::{Dimension, Element, Field, Origin, Port, Prim, Record, Scalar, ScalarType, Signature};
pub use passes::TooLarge;
pub use schedule::{Binning, Factors, Method, Table};
pub use specialize::{Options, SpecializeError, specialize};
pub use tuned::{SizeClass, Tuned};
