//! Composable tests on devices.

use std::fmt;
use std::ops::Not;
use std::sync::Arc;

use super::Listing;
use super::selector::contains;
use crate::{DeviceKind, Requirements};

/// A test on devices. Combine with [`and`](Self::and), [`or`](Self::or) and `!`.
#[derive(Clone)]
pub struct Filter {
    description: String,
    test: Arc<dyn Fn(&Listing) -> bool + Send + Sync>,
}

impl Filter {
    /// Any predicate. Errors and reasons quote its description.
    pub fn new(description: impl Into<String>, test: impl Fn(&Listing) -> bool + Send + Sync + 'static) -> Self {
        Self { description: description.into(), test: Arc::new(test) }
    }

    /// The devices of a kind.
    pub fn kind(kind: DeviceKind) -> Self {
        Self::new(format!("kind {kind}"), move |listing| listing.kinds.contains(&kind))
    }

    /// The devices with this text in their name, in any case.
    pub fn name(part: &str) -> Self {
        Self::text("name", part, |listing| Some(listing.target.name()))
    }

    /// The devices with this text in their vendor's name, in any case.
    pub fn vendor(part: &str) -> Self {
        Self::text("vendor", part, |listing| listing.target.device.vendor.as_deref())
    }

    /// The devices with this text in their platform's name, in any case.
    pub fn platform(part: &str) -> Self {
        Self::text("platform", part, |listing| listing.target.device.platform.as_deref())
    }

    /// The devices that meet the requirements.
    pub fn meets(requirements: Requirements) -> Self {
        Self::new("meets the requirements", move |listing| requirements.check(&listing.target).is_ok())
    }

    fn text(field: &str, part: &str, text: fn(&Listing) -> Option<&str>) -> Self {
        let part = part.to_owned();
        Self::new(format!("{field} {part:?}"), move |listing| text(listing).is_some_and(|text| contains(text, &part)))
    }

    /// The devices that pass both.
    pub fn and(self, other: Self) -> Self {
        Self::new(format!("({self} and {other})"), move |listing| self.accepts(listing) && other.accepts(listing))
    }

    /// The devices that pass either.
    pub fn or(self, other: Self) -> Self {
        Self::new(format!("({self} or {other})"), move |listing| self.accepts(listing) || other.accepts(listing))
    }

    /// Whether a device passes.
    pub fn accepts(&self, device: &impl AsRef<Listing>) -> bool {
        (self.test)(device.as_ref())
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self::new(format!("not {self}"), move |listing| !self.accepts(listing))
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Filter").field(&self.description).finish()
    }
}
