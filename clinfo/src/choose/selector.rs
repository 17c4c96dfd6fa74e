//! The ways in which a user names devices.

use std::fmt;
use std::str::FromStr;

use super::{DeviceIndex, Listing};
use crate::{DeviceKind, Driver};

/// Names one or more devices: `gpu`, `cpu`, `accelerator`, `P:D`, part of a name, or `host`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selector {
    /// The reference evaluator, which needs no OpenCL.
    Host,
    /// The devices of a kind.
    Kind(DeviceKind),
    /// The device at an index.
    Index(DeviceIndex),
    /// The devices with this text in their name, in any case; failing that, in their vendor's or platform's.
    Name(String),
}

impl Selector {
    /// The devices that it names.
    pub fn select<'a, D: AsRef<Listing>>(&self, devices: &'a [D]) -> Vec<&'a D> {
        let closest = devices.iter().filter_map(|device| self.distance(device.as_ref())).min();
        devices.iter().filter(|device| closest.is_some() && self.distance(device.as_ref()) == closest).collect()
    }

    /// How loosely it matches: a whole name shuts out longer ones, so that "RTX 3060" is not "RTX 3060 Ti".
    fn distance(&self, listing: &Listing) -> Option<usize> {
        let device = &listing.target.device;
        match self {
            Self::Host => None,
            Self::Kind(kind) => listing.kinds.contains(kind).then_some(0),
            Self::Index(index) => (listing.index == *index).then_some(0),
            Self::Name(part) => {
                let within = |text: &Option<String>| text.as_deref().is_some_and(|text| contains(text, part));
                let is_pocl = listing.target.derived.driver == Driver::Pocl;
                [
                    device.name.eq_ignore_ascii_case(part) || listing.identity == *part,
                    contains(&device.name, part) || within(&device.board_name),
                    within(&device.platform) || within(&device.vendor) || is_pocl && part.eq_ignore_ascii_case("pocl"),
                ]
                .iter()
                .position(|&matches| matches)
            }
        }
    }
}

/// Whether `part` is in `text`, in any case.
pub(super) fn contains(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}

impl From<&str> for Selector {
    fn from(text: &str) -> Self {
        let text = text.trim();
        if text.eq_ignore_ascii_case("host") {
            Self::Host
        } else if let Some(kind) = DeviceKind::ALL.into_iter().find(|kind| text.eq_ignore_ascii_case(kind.name())) {
            Self::Kind(kind)
        } else {
            text.parse().map_or_else(|_| Self::Name(text.into()), Self::Index)
        }
    }
}

impl FromStr for Selector {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text.into())
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("host"),
            Self::Kind(kind) => kind.fmt(f),
            Self::Index(index) => index.fmt(f),
            Self::Name(name) => f.write_str(name),
        }
    }
}

/// The enabled devices, as `CLTAILOR_ENABLED` lists them: selectors between commas, or `none`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EnabledList(pub Vec<Selector>);

impl EnabledList {
    /// Reads `CLTAILOR_ENABLED`. `None` means unset, which leaves it to settings; an empty list enables nothing.
    pub fn from_env() -> Option<Self> {
        Some(Self::from(&*std::env::var_os("CLTAILOR_ENABLED")?.to_string_lossy()))
    }

    /// How often a kind is listed.
    pub fn count(&self, kind: DeviceKind) -> usize {
        self.0.iter().filter(|&selector| *selector == Selector::Kind(kind)).count()
    }

    /// Whether it lists no OpenCL device.
    pub fn is_none(&self) -> bool {
        self.0.iter().all(|selector| *selector == Selector::Host)
    }
}

impl From<&str> for EnabledList {
    fn from(text: &str) -> Self {
        let entries = text.split(',').map(str::trim);
        Self(entries.filter(|entry| !entry.is_empty() && !entry.eq_ignore_ascii_case("none")).map(Into::into).collect())
    }
}
