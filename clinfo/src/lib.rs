//! Describes OpenCL devices: query, import, derive, rank and snapshot.
//!
//! A [`Target`] is a device as plain data. It comes from a snapshot, from the output of the `clinfo` tool
//! ([`Dump`]), from the [`catalog`], or from a driver. Only the last needs the feature `opencl`, which adds
//! `Inventory`, `Platform`, `Device`, `Report` and `choose`, and loads OpenCL when first used.
//!
//! ```
//! use cltailor_clinfo::{Requirements, Target};
//!
//! let target = Target::from_catalog("amd-mi100").unwrap();
//! assert_eq!((target.lane_width(), target.group_limit()), (64, 256));
//! assert_eq!(Target::from_toml(&target.to_toml())?, target);
//! Requirements { fp64: true, ..Default::default() }.check(&target)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod catalog;
mod choose;
mod compare;
mod debug;
mod defects;
mod draft;
mod dump;
mod facts;
#[cfg(feature = "opencl")]
mod live;
mod printable;
mod report;
mod requirements;
mod resolve;
mod snapshot;
mod target;

pub use catalog::{CatalogEntry, catalog};
pub use choose::{
    Choice, ChoiceError, DeviceIndex, EnabledList, Filter, Listing, Preferences, Selector, Settings, SettingsError,
    config_dir, set_device_enabled, set_opencl_enabled,
};
pub use compare::{Difference, NoCommonTarget};
pub use defects::{Defect, Handling, KnownDefect};
pub use draft::Draft;
pub use dump::{Dump, DumpError};
pub use facts::Undescribed;
#[cfg(feature = "opencl")]
pub use live::{
    CallError, Device, DeviceType, DiscoveryError, InfoValue, Inventory, Platform, QueryError, Report, choose,
    opencl_library,
};
pub use printable::Printable;
pub use requirements::{Requirements, Shortfall, Unmet};
pub use resolve::{Resolved, TargetError};
pub use snapshot::SnapshotError;
pub use target::{
    Capabilities, Derived, DeviceInfo, DeviceKind, Driver, Endianness, FloatFlag, ImageLimits, Images, NumberKind,
    Target, VectorWidths, Version,
};
