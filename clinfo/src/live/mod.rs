//! The platforms and devices of this machine. Discovery only asks questions: it makes no context and builds nothing.

mod device;
mod ffi;
mod library;
mod platform;
mod query;
mod report;

use std::sync::{Arc, Mutex, PoisonError};

use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, DLOPEN_RUNTIME_LOAD_FAILED};

pub use device::Device;
pub use ffi::CallError;
pub use library::opencl_library;
pub use platform::{DeviceType, Platform};
pub use query::{InfoValue, QueryError};
pub use report::Report;

use crate::choose::Roll;
use crate::{Choice, ChoiceError, DeviceIndex, Preferences, Requirements, Selector, Undescribed};

/// Why there is no device to use.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DiscoveryError {
    /// The OpenCL library is not installed.
    #[error(
        "no OpenCL loader was found; install one and a driver (Debian, Ubuntu: apt install ocl-icd-libopencl1 pocl-opencl-icd)"
    )]
    NoLoader,
    /// The loader knows of no driver.
    #[error(
        "no OpenCL platform was found; install your GPU's driver, or PoCL for the CPU (Debian, Ubuntu: apt install pocl-opencl-icd)"
    )]
    NoPlatform,
    /// No driver has a device. Holds each platform's reason.
    #[error("no OpenCL device was found ({}); install your GPU's driver, or PoCL for the CPU (Debian, Ubuntu: apt install pocl-opencl-icd)", .0.join("; "))]
    NoDevice(Vec<String>),
    /// A raw id is not one of the loader's.
    #[error("{0:#x} is not the id of a known OpenCL platform or device")]
    UnknownId(usize),
    /// A device's answers make no target.
    #[error("the device cannot be described: {0}")]
    Undescribed(#[from] Undescribed),
    /// The loader failed.
    #[error(transparent)]
    Call(#[from] CallError),
}

crate::debug_as_display!(DiscoveryError);

/// The machine's platforms and devices at one moment. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Inventory {
    platforms: Arc<[Platform]>,
    devices: Arc<[Device]>,
}

static SHARED: Mutex<Option<Inventory>> = Mutex::new(None);

impl Inventory {
    /// Asks the drivers afresh. An empty or failing platform is kept, with its [problems](Platform::problems).
    pub fn discover() -> Result<Self, DiscoveryError> {
        let ids = ffi::PlatformId::all().map_err(|error| match error.code {
            DLOPEN_RUNTIME_LOAD_FAILED => DiscoveryError::NoLoader,
            CL_PLATFORM_NOT_FOUND_KHR => DiscoveryError::NoPlatform,
            _ => error.into(),
        })?;
        if ids.is_empty() {
            return Err(DiscoveryError::NoPlatform);
        }
        let mut roll = Roll::default();
        let platforms: Arc<[Platform]> =
            ids.into_iter().enumerate().map(|(index, id)| Platform::describe(id, index, &mut roll)).collect();
        Ok(Self { devices: platforms.iter().flat_map(Platform::devices).collect(), platforms })
    }

    /// The inventory that the whole process shares, discovered on first use.
    pub fn shared() -> Result<Self, DiscoveryError> {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        match &*shared {
            Some(inventory) => Ok(inventory.clone()),
            None => Ok(shared.insert(Self::discover()?).clone()),
        }
    }

    /// Forgets the shared inventory, so that the next use discovers again. Existing handles stay valid.
    pub fn release() {
        SHARED.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// The same inventory if it has a device; else an error with each platform's reason.
    pub fn require_devices(self) -> Result<Self, DiscoveryError> {
        if self.devices.is_empty() {
            let reason = |platform: &Platform| format!("{}: {}", platform.name(), platform.problems().join(", "));
            return Err(DiscoveryError::NoDevice(self.platforms.iter().map(reason).collect()));
        }
        Ok(self)
    }

    /// Every platform, in OpenCL's own order.
    pub fn platforms(&self) -> &[Platform] {
        &self.platforms
    }

    /// Every device, in OpenCL's own order.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The device at an index.
    pub fn device(&self, index: DeviceIndex) -> Option<&Device> {
        self.devices.iter().find(|device| device.index() == index)
    }

    /// The devices of one type, on every platform.
    pub fn devices_of(&self, wanted: impl Into<DeviceType>) -> Result<Vec<Device>, CallError> {
        let wanted = wanted.into();
        let lists: Result<Vec<_>, _> = self.platforms.iter().map(|platform| platform.devices_of(wanted)).collect();
        Ok(lists?.concat())
    }

    /// How many devices of one type there are.
    pub fn count(&self, wanted: impl Into<DeviceType>) -> Result<usize, CallError> {
        Ok(self.devices_of(wanted)?.len())
    }
}

impl Preferences {
    /// Chooses among this machine's devices. Where the choice is `host` whatever they are, no driver is loaded.
    pub fn choose_device(&self, requirements: &Requirements) -> Result<Choice<Device>, ChoiceError> {
        if let Some(reason) = self.host_reason() {
            return Ok(Choice::host(reason, false));
        }
        match Inventory::shared().and_then(Inventory::require_devices) {
            Ok(inventory) => self.choose(inventory.devices(), requirements),
            Err(absence) => self.without_devices(absence.to_string()),
        }
    }
}

/// Chooses the device for a program: the one selected, else `CLTAILOR_DEVICE`'s, else the best enabled one that
/// meets the requirements. The choice is `host` if that is asked for, OpenCL is off, or there is no device.
pub fn choose(selector: Option<&Selector>, requirements: &Requirements) -> Result<Choice<Device>, ChoiceError> {
    let base = if selector == Some(&Selector::Host) { Preferences::default() } else { Preferences::current()? };
    Preferences { selector: selector.cloned(), ..base }.choose_device(requirements)
}
