//! Specializes a kernel IR for an OpenCL target, with no driver.

mod analysis;
mod blocking;
mod bundle;
mod eval;
mod forms;
mod front;
pub mod handwritten;
mod host;
mod host_ir;
mod inspect;
mod ir;
mod kernel;
mod lower;
mod machine;
mod migration;
mod opencl;
mod opt;
mod options;
pub mod plan;
mod schedule;
mod sequencer;
mod spec;
mod specialize;
mod tiling;
mod tuned;

pub use bundle::{Bundle, BundleError};
pub use eval::{ArgumentShape, BindError, EvalError, HostArray, HostArrayError, HostScalar, HostValue};
pub use front::{Diagnostic, EntryError, Program, SourceFile, builder};
pub use inspect::{Focus, FocusError, Stage, Warning, WarningKind};
pub use ir::{
    Dimension, Element, Field, Formula, Origin, Port, Prim, Record, Scalar, ScalarType, Signature, SizeOperator,
};
pub use migration::Format1Names;
pub use opt::TooLarge;
pub use options::{Options, SpecializeError};
pub use schedule::{Binning, Factors, Family, Method, Table};
pub use specialize::{specialize, specialize_with_device_scalars};
pub use tuned::{SizeClass, Tuned};
