//! Handles to platforms.

use std::sync::Arc;

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_DEFAULT};
use opencl3::error_codes::CL_INVALID_DEVICE_TYPE;
use opencl3::platform::platform::{CL_PLATFORM_EXTENSIONS, CL_PLATFORM_NAME, CL_PLATFORM_VENDOR, CL_PLATFORM_VERSION};
use opencl3::types::cl_platform_id;

use super::device::Described;
use super::ffi::PlatformId;
use super::query::{InfoValue, QueryError, gather, typed};
use super::{CallError, Device};
use crate::choose::Roll;
use crate::facts::one_line;
use crate::{DeviceIndex, DeviceKind, Version};

/// Which devices to count or list, as `clGetDeviceIDs` understands it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceType {
    /// Every device.
    All,
    /// The platform's own default, which need not be cltailor's.
    Default,
    /// The devices of one kind.
    Kind(DeviceKind),
}

impl From<DeviceKind> for DeviceType {
    fn from(kind: DeviceKind) -> Self {
        Self::Kind(kind)
    }
}

/// One installed driver. Clones share one description, and may go to any thread.
#[derive(Clone, Debug)]
pub struct Platform(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    id: PlatformId,
    index: usize,
    name: String,
    vendor: String,
    version: String,
    devices: Vec<Arc<Described>>,
    problems: Vec<String>,
}

impl Platform {
    /// Describes a platform and its devices. What fails is left out, and its reason kept.
    pub(super) fn describe(id: PlatformId, index: usize, roll: &mut Roll) -> Self {
        let mut problems = Vec::new();
        let [name, vendor, version] = [CL_PLATFORM_NAME, CL_PLATFORM_VENDOR, CL_PLATFORM_VERSION].map(|param| {
            let text = typed::<String>(param, id.info(param)).map_err(|error| problems.push(error.to_string()));
            one_line(&text.unwrap_or_default())
        });
        let ids = id.devices(CL_DEVICE_TYPE_ALL).map_err(|error| problems.push(error.to_string()));
        if ids.as_ref().is_ok_and(Vec::is_empty) {
            let hint = match name.as_str() {
                "rusticl" => "; RUSTICL_ENABLE names the Mesa drivers to use",
                "Portable Computing Language" => "; PoCL needs a cache folder that it can write (POCL_CACHE_DIR)",
                _ => "",
            };
            problems.push(format!("it has no devices{hint}"));
        }
        let mut devices = Vec::new();
        for (device, id) in ids.unwrap_or_default().into_iter().enumerate() {
            let (facts, refusal) = gather(id);
            match facts.describe(Some(&name)) {
                Ok(target) => {
                    let listing = roll.list(DeviceIndex { platform: index, device }, facts.kinds(), target);
                    devices.push(Arc::new(Described { id, listing }));
                }
                Err(fault) => {
                    let cause = refusal.map_or(fault.to_string(), |refusal| refusal.to_string());
                    problems.push(format!("device {device} cannot be described: {cause}"));
                }
            }
        }
        Self(Arc::new(Shared { id, index, name, vendor, version, devices, problems }))
    }

    /// The raw id.
    pub fn id(&self) -> cl_platform_id {
        self.0.id.raw()
    }

    /// Its place in OpenCL's own order.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// Its name; empty if the driver would not say.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its vendor's name.
    pub fn vendor(&self) -> &str {
        &self.0.vendor
    }

    /// Its OpenCL version, if the driver's text holds one.
    pub fn version(&self) -> Option<Version> {
        Version::find(&self.0.version)
    }

    /// The driver's whole version text.
    pub fn version_text(&self) -> &str {
        &self.0.version
    }

    /// The extensions that all its devices have.
    pub fn extensions(&self) -> Result<Vec<String>, QueryError> {
        Ok(self.query::<String>(CL_PLATFORM_EXTENSIONS)?.split_whitespace().map(String::from).collect())
    }

    /// Any `clGetPlatformInfo` parameter, as a scalar, an array or a string.
    pub fn query<T: InfoValue>(&self, param: u32) -> Result<T, QueryError> {
        typed(param, self.0.id.info(param))
    }

    /// Why it, or one of its devices, was skipped.
    pub fn problems(&self) -> &[String] {
        &self.0.problems
    }

    /// How many devices it has.
    pub fn device_count(&self) -> usize {
        self.0.devices.len()
    }

    /// The device at an index, in OpenCL's own order.
    pub fn device(&self, index: usize) -> Option<Device> {
        self.devices().into_iter().find(|device| device.index().device == index)
    }

    /// All its devices.
    pub fn devices(&self) -> Vec<Device> {
        self.0.devices.iter().map(|described| Device::new(self.clone(), described.clone())).collect()
    }

    /// Its devices of one type.
    pub fn devices_of(&self, wanted: impl Into<DeviceType>) -> Result<Vec<Device>, CallError> {
        let mut devices = self.devices();
        match wanted.into() {
            DeviceType::Kind(kind) => devices.retain(|device| device.listing().kinds.contains(&kind)),
            DeviceType::Default if !devices.is_empty() => {
                let ids = match self.0.id.devices(CL_DEVICE_TYPE_DEFAULT) {
                    Err(error) if error.code == CL_INVALID_DEVICE_TYPE => Vec::new(),
                    answer => answer?,
                };
                devices.retain(|device| ids.iter().any(|id| id.raw() == device.id()));
            }
            _ => {}
        }
        Ok(devices)
    }
}

impl PartialEq for Platform {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Platform {}

impl From<&Device> for Platform {
    fn from(device: &Device) -> Self {
        device.platform().clone()
    }
}
