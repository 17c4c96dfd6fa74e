//! Describes OpenCL devices: query, import, derive, rank and snapshot.

mod catalog;
mod choose;
mod compare;
mod dump;
mod facts;
#[cfg(feature = "opencl")]
mod live;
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
pub use dump::{Dump, DumpError};
pub use facts::Undescribed;
#[cfg(feature = "opencl")]
pub use live::{
    CallError, Device, DeviceType, DiscoveryError, InfoValue, Inventory, Platform, QueryError, Report, choose,
};
pub use requirements::{Requirements, Shortfall, Unmet};
pub use resolve::{Resolved, TargetError};
pub use snapshot::SnapshotError;
pub use target::{
    Capabilities, Derived, DeviceInfo, DeviceKind, Driver, Endianness, FloatFlag, ImageLimits, Images, NumberKind,
    Target, VectorWidths, Version,
};
