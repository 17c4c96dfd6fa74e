//! Handles to devices.

use std::fmt;
use std::sync::Arc;

use opencl3::types::cl_device_id;

use super::ffi::DeviceId;
use super::query::{InfoValue, QueryError, gather, typed};
use super::{CallError, DiscoveryError, Platform};
use crate::{DeviceIndex, Listing, Target};

/// One OpenCL device. Clones share one description, and may go to any thread.
#[derive(Clone)]
pub struct Device {
    platform: Platform,
    described: Arc<Described>,
}

#[derive(Debug)]
pub(super) struct Described {
    pub id: DeviceId,
    pub listing: Listing,
}

impl Device {
    pub(super) fn new(platform: Platform, described: Arc<Described>) -> Self {
        Self { platform, described }
    }

    /// Describes a sub-device of this one.
    pub(super) fn part(&self, id: DeviceId) -> Result<Self, DiscoveryError> {
        let target = gather(id).0.describe(self.target().device.platform.as_deref())?;
        let listing = Listing { target, ..self.listing().clone() };
        Ok(Self::new(self.platform.clone(), Arc::new(Described { id, listing })))
    }

    /// The raw id.
    pub fn id(&self) -> cl_device_id {
        self.described.id.raw()
    }

    /// Its platform.
    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    /// Its place among the machine's devices.
    pub fn listing(&self) -> &Listing {
        &self.described.listing
    }

    /// Its platform's index and its own.
    pub fn index(&self) -> DeviceIndex {
        self.listing().index
    }

    /// What settings know it by, whatever the order of platforms.
    pub fn identity(&self) -> &str {
        &self.listing().identity
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.target().name()
    }

    /// Its description. Image formats are left unknown; [`Self::full_target`] has them.
    pub fn target(&self) -> &Target {
        &self.listing().target
    }

    /// Its description with the image formats, for which OpenCL needs a context to be made.
    pub fn full_target(&self) -> Result<Target, CallError> {
        let mut target = self.target().clone();
        if let Some(images) = &mut target.device.images {
            [images.formats_2d, images.formats_3d] = self.described.id.image_formats()?.map(|formats| {
                let mut names: Vec<String> = formats.into_iter().map(format_name).collect();
                names.sort();
                names.dedup();
                Some(names)
            });
        }
        Ok(target)
    }

    /// Any `clGetDeviceInfo` parameter, as a scalar, an array or a string.
    pub fn query<T: InfoValue>(&self, param: u32) -> Result<T, QueryError> {
        typed(param, self.described.id.info(param))
    }

    /// Lets it be the default in this process, or not. [`Settings::update`](crate::Settings::update) lasts longer.
    pub fn set_enabled(&self, enabled: bool) {
        crate::set_device_enabled(self.identity(), enabled);
    }
}

/// The names of a channel order and type, which OpenCL numbers in a row. A vendor's own stay numbers.
fn format_name((order, channel): (u32, u32)) -> String {
    const ORDERS: &str = "R A RG RA RGB RGBA BGRA ARGB INTENSITY LUMINANCE Rx RGx RGBx DEPTH DEPTH_STENCIL \
        sRGB sRGBx sRGBA sBGRA ABGR";
    const CHANNELS: &str = "SNORM_INT8 SNORM_INT16 UNORM_INT8 UNORM_INT16 UNORM_SHORT_565 UNORM_SHORT_555 \
        UNORM_INT_101010 SIGNED_INT8 SIGNED_INT16 SIGNED_INT32 UNSIGNED_INT8 UNSIGNED_INT16 UNSIGNED_INT32 \
        HALF_FLOAT FLOAT UNORM_INT24 UNORM_INT_101010_2";
    let name = |names: &str, first: u32, code: u32| {
        let known = code.checked_sub(first).and_then(|place| names.split(' ').nth(place as usize));
        known.map_or_else(|| format!("{code:#06X}"), String::from)
    };
    format!(
        "{} {}",
        name(ORDERS, opencl3::memory::CL_R, order),
        name(CHANNELS, opencl3::memory::CL_SNORM_INT8, channel)
    )
}

impl AsRef<Listing> for Device {
    fn as_ref(&self) -> &Listing {
        self.listing()
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.described.id == other.described.id
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.listing().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
