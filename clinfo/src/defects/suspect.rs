//! The questions by which the table tells whether a device has a defect.

use crate::target::derive::{Maker, gfx_generation, lane_width, maker, mentions};
use crate::{DeviceInfo, DeviceKind, Driver, FloatFlag, Version};

/// A device and its driver's family, which is all that a defect may depend on.
#[derive(Clone, Copy)]
pub(crate) struct Suspect<'a> {
    pub device: &'a DeviceInfo,
    pub driver: Driver,
}

impl Suspect<'_> {
    pub fn is_gpu(self) -> bool {
        self.device.kind == DeviceKind::Gpu
    }

    pub fn is_named(self, words: &[&str]) -> bool {
        mentions(&self.device.name, words)
    }

    pub fn is_made_by(self, makers: &[Maker]) -> bool {
        maker(self.device).is_some_and(|maker| makers.contains(&maker))
    }

    /// Whether the driver is older than a release. One whose version is unknown may be, so it counts.
    pub fn is_before(self, major: u32, minor: u32) -> bool {
        self.release().is_none_or(|release| release < Version::new(major, minor))
    }

    /// Whether the driver's major version is this one. One whose version is unknown counts here too.
    pub fn is_of_series(self, major: u32) -> bool {
        self.release().is_none_or(|release| release.major == major)
    }

    fn release(self) -> Option<Version> {
        self.device.driver_version.as_deref().and_then(Version::find)
    }

    /// Whether the device or its compiler is known to stop short of an OpenCL version.
    pub fn lacks_opencl(self, major: u32, minor: u32) -> bool {
        let versions = [self.device.opencl_version, self.device.opencl_c_version];
        versions.into_iter().flatten().any(|version| version < Version::new(major, minor))
    }

    /// An OpenCL 3.0 device gives 1.2 as its language's version, so only the device's own version tells.
    pub fn is_embedded_before_opencl_2(self) -> bool {
        self.is_embedded() && self.device.opencl_version.is_none_or(|version| version.major < 2)
    }

    fn is_embedded(self) -> bool {
        self.device.embedded_profile == Some(true)
    }

    /// Only the embedded profile may lack rounding to nearest, so there an unknown behavior counts.
    pub fn may_round_toward_zero(self) -> bool {
        let has = |flag| self.device.float_has(flag) == Some(true);
        !has(FloatFlag::RoundToNearest) && (self.is_embedded() || has(FloatFlag::RoundToZero))
    }

    pub fn is_rdna_in_wave64(self) -> bool {
        gfx_generation(self.device).is_some_and(|generation| generation >= 10) && lane_width(self.device).0 > 32
    }

    /// Whether it is a GCN chip before gfx9, other than the few whose `fma` runs at the full rate.
    pub fn is_gcn_with_slow_fma(self) -> bool {
        const FAST_CHIPS: &[&str] = &["gfx600", "gfx701", "gfx702", "gfx801"];
        /// The names that AMD's older drivers and Mesa give to the slow chips.
        const SLOW_CHIPS: &str = "pitcairn capeverde verde oland hainan bonaire kaveri spectre spooky kabini kalindi \
            mullins iceland tonga fiji ellesmere baffin lexa polaris10 polaris11 polaris12 vegam stoney";
        if !self.is_made_by(&[Maker::Amd]) {
            return false;
        }
        if let Some(generation) = gfx_generation(self.device) {
            return generation < 9 && !self.is_named(FAST_CHIPS);
        }
        SLOW_CHIPS.split(' ').any(|chip| self.is_named(&[chip])) || self.is_radeon_400_or_500()
    }

    /// Apple's driver gives only the product's name, such as "AMD Radeon Pro 560X". Those two series are gfx803.
    fn is_radeon_400_or_500(self) -> bool {
        let is_model = |word: &str| matches!(word.trim_end_matches('X').parse(), Ok(400..600_u32));
        self.is_named(&["radeon"]) && self.device.name.split(' ').any(is_model)
    }

    pub fn is_x86_without_avx(self) -> bool {
        const X86_VENDORS: &[&str] =
            &["intel", "genuineintel", "amd", "authenticamd", "hygongenuine", "centaurhauls", "x86"];
        let device = self.device;
        let is_x86 = self.is_named(X86_VENDORS) || mentions(device.vendor.as_deref().unwrap_or(""), X86_VENDORS);
        device.kind == DeviceKind::Cpu && is_x86 && lane_width(device).0 < 8
    }
}
