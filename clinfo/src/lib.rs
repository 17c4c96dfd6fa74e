//! Describes OpenCL devices: query, import, derive, rank and snapshot.

mod requirements;
mod snapshot;
mod target;

pub use requirements::{Requirements, Shortfall, Unmet};
pub use snapshot::SnapshotError;
pub use target::{
    Capabilities, Derived, DeviceInfo, DeviceKind, Driver, Endianness, FloatFlag, ImageLimits, Images, NumberKind,
    Target, VectorWidths, Version,
};
