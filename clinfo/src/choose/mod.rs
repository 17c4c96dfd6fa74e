//! Chooses among devices, live or in a dump. Nothing here needs a driver.

mod filter;
mod listing;
mod rank;
mod selector;
mod settings;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use filter::Filter;
pub(crate) use listing::Roll;
pub use listing::{DeviceIndex, Listing};
pub use selector::{EnabledList, Selector};
pub use settings::{Settings, SettingsError, config_dir};

use crate::{Requirements, Unmet};

/// The switches that code has set for this process.
static SWITCHES: Mutex<Settings> = Mutex::new(Settings::EMPTY);

fn switches() -> MutexGuard<'static, Settings> {
    SWITCHES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Switches OpenCL on or off for this process, whatever the environment and settings say. While it is off, the
/// default is the reference evaluator and no driver is loaded. [`Settings::update`] makes a lasting change.
pub fn set_opencl_enabled(enabled: bool) {
    switches().set_opencl_enabled(enabled);
}

/// Lets the device with this [identity](Listing::identity) be the default in this process, or not.
pub fn set_device_enabled(identity: &str, enabled: bool) {
    switches().set_enabled(identity, enabled);
}

/// All that decides a choice besides the devices. An explicit choice beats the environment, which beats settings.
///
/// The default has no preference and reads nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Preferences {
    /// The caller's explicit choice. It may name a disabled device.
    pub selector: Option<Selector>,
    /// Only devices that pass it are considered.
    pub filter: Option<Filter>,
    /// Switches set from code.
    pub switches: Settings,
    /// The value of `CLTAILOR_DEVICE`.
    pub env_selector: Option<Selector>,
    /// The value of `CLTAILOR_ENABLED`.
    pub env_enabled: Option<EnabledList>,
    /// Remembered switches and scores.
    pub settings: Settings,
}

/// A chosen device, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice<D> {
    /// The device; `None` stands for `host`, the reference evaluator.
    pub device: Option<D>,
    /// Why, as a clause such as "a discrete GPU beats a CPU".
    pub reason: String,
    /// Whether `host` stands in because the machine has no usable device. The reason then says what to install.
    pub is_fallback: bool,
}

impl<D> Choice<D> {
    pub(crate) fn host(reason: impl Into<String>, is_fallback: bool) -> Self {
        Self { device: None, reason: reason.into(), is_fallback }
    }
}

/// Why no device can be chosen.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ChoiceError {
    /// A selector or a filter matches nothing.
    #[error("no device matches {request}; the candidates are: {}", candidates.join(", "))]
    NoMatch {
        /// What was asked for.
        request: String,
        /// What there is.
        candidates: Vec<String>,
    },
    /// No candidate meets the requirements. Holds what each one lacks.
    #[error("{}", .0.iter().map(Unmet::to_string).collect::<Vec<_>>().join("; "))]
    Unmet(Vec<Unmet>),
    /// The device asked for cannot build programs, or cannot be trusted to run them.
    #[error("{device} cannot be used: {reason}")]
    Unusable {
        /// The device.
        device: String,
        /// Its [refusal](crate::Target::refusal).
        reason: &'static str,
    },
    /// A device was asked for, and the machine has none.
    #[error("no device matches {request}, and the only candidate is host: {reason}")]
    NoDevices {
        /// What was asked for.
        request: String,
        /// Why there is none, and what to install.
        reason: String,
    },
    /// The user's settings cannot be read.
    #[error(transparent)]
    Settings(#[from] SettingsError),
}

crate::debug_as_display!(ChoiceError);

impl Preferences {
    /// The preferences of this process: its switches, its environment and the user's settings.
    pub fn current() -> Result<Self, SettingsError> {
        let named = std::env::var_os("CLTAILOR_DEVICE").map(|text| text.to_string_lossy().into_owned());
        let switches = switches().clone();
        Ok(Self {
            switches,
            env_selector: named.as_deref().filter(|text| !text.trim().is_empty()).map(Selector::from),
            env_enabled: EnabledList::from_env(),
            settings: Settings::load()?,
            ..Self::default()
        })
    }

    /// The same, with an explicit choice.
    pub fn with_selector(self, selector: impl Into<Selector>) -> Self {
        Self { selector: Some(selector.into()), ..self }
    }

    /// The same, among the devices that also pass `filter`.
    pub fn with_filter(mut self, filter: Filter) -> Self {
        self.filter = Some(self.filter.take().into_iter().fold(filter, |new, old| old.and(new)));
        self
    }

    /// The selector in force, and how messages quote it.
    fn request(&self) -> Option<(&Selector, String)> {
        match (&self.selector, &self.env_selector) {
            (Some(selector), _) => Some((selector, format!("`{selector}`"))),
            (None, Some(selector)) => Some((selector, format!("CLTAILOR_DEVICE={selector}"))),
            (None, None) => None,
        }
    }

    /// Why the reference evaluator is chosen whatever devices there are, if it is.
    pub fn host_reason(&self) -> Option<String> {
        let switched = self.switches.opencl_enabled();
        match self.request() {
            _ if self.selector.is_none() && switched == Some(false) => Some("the program switched OpenCL off".into()),
            Some((selector, quoted)) => (*selector == Selector::Host).then(|| format!("{quoted} asks for it")),
            None if switched == Some(true) || self.switches.enables_any() => None,
            None => match &self.env_enabled {
                Some(list) => list.is_none().then(|| "CLTAILOR_ENABLED lists no device".into()),
                None => (self.settings.opencl_enabled() == Some(false))
                    .then(|| "OpenCL is switched off; `cltailor devices enable opencl` switches it on".into()),
            },
        }
    }

    /// Whether `device`, one of `devices`, may be the default.
    pub fn is_enabled<D: AsRef<Listing>>(&self, device: &Listing, devices: &[D]) -> bool {
        let names = |selector: &Selector| selector.select(devices).iter().any(|d| d.as_ref().index == device.index);
        (self.switches.enabled(&device.identity))
            .or_else(|| Some(self.env_enabled.as_ref()?.0.iter().any(names)))
            .or_else(|| self.settings.enabled(&device.identity))
            .unwrap_or(true)
    }

    /// What to do on a machine with no usable device: fall back on `host`, unless a device was asked for.
    pub(crate) fn without_devices<D>(&self, reason: String) -> Result<Choice<D>, ChoiceError> {
        match self.request().map(|(_, quoted)| quoted).or(self.filter.as_ref().map(Filter::to_string)) {
            Some(request) => Err(ChoiceError::NoDevices { request, reason }),
            None => Ok(Choice::host(reason, true)),
        }
    }

    /// The best of `devices` that is asked for, enabled and able to meet the requirements.
    pub fn choose<D: AsRef<Listing> + Clone>(
        &self,
        devices: &[D],
        requirements: &Requirements,
    ) -> Result<Choice<D>, ChoiceError> {
        if let Some(reason) = self.host_reason() {
            return Ok(Choice::host(reason, false));
        }
        let request = self.request();
        let mut left = match &request {
            Some((selector, quoted)) => select(selector, quoted, devices)?,
            None => devices.iter().collect(),
        };
        let mut notes: Vec<String> = request.iter().map(|(_, quoted)| format!("it matches {quoted}")).collect();
        if let Some(filter) = &self.filter {
            left.retain(|device| filter.accepts(device));
            if left.is_empty() {
                return Err(no_match(&format!("the filter {filter}"), devices));
            }
            notes.push(format!("it passes the filter {filter}"));
        }
        let asked = !notes.is_empty();
        let enabled = |device: &D| self.is_enabled(device.as_ref(), devices);
        let mut set_aside = Vec::new();

        let refusal = |device: &D| device.as_ref().target.refusal();
        let flaw = left.iter().find_map(|device| Some((device.as_ref().to_string(), refusal(device)?)));
        if !narrow(&mut left, |device| refusal(device).is_none(), "refused", &mut set_aside) {
            return match flaw {
                Some((device, reason)) if asked => Err(ChoiceError::Unusable { device, reason }),
                Some((device, reason)) => self.without_devices(format!("{device} cannot be used: {reason}")),
                None => self.without_devices("there is no OpenCL device".into()),
            };
        }
        if request.is_none() && !narrow(&mut left, enabled, "disabled", &mut set_aside) {
            return match &self.env_enabled {
                Some(list) if list.0.iter().all(|entry| entry.select(devices).is_empty()) && !list.is_none() => {
                    Err(no_match("CLTAILOR_ENABLED", devices))
                }
                _ => Ok(Choice::host("every device is disabled", false)),
            };
        }
        let check = |device: &D| requirements.check(&device.as_ref().target);
        if !narrow(&mut left, |device| check(device).is_ok(), "unable to run the program", &mut set_aside) {
            return Err(ChoiceError::Unmet(left.into_iter().filter_map(|device| check(device).err()).collect()));
        }
        // A selector may name a disabled device, but an enabled match is preferred.
        narrow(&mut left, enabled, "disabled", &mut set_aside);

        let (device, reason) = rank::best(&left, &self.settings).ok_or_else(|| no_match("the request", devices))?;
        if left.len() > 1 || !asked {
            notes.push(reason);
        }
        let aside = if set_aside.is_empty() { String::new() } else { format!(" ({})", set_aside.join(", ")) };
        Ok(Choice { device: Some(device.clone()), reason: notes.join(", and ") + &aside, is_fallback: false })
    }
}

/// Keeps the devices that pass and notes how many did not. If none passes, changes nothing and returns false.
fn narrow<D>(devices: &mut Vec<&D>, passes: impl Fn(&D) -> bool, why_not: &str, notes: &mut Vec<String>) -> bool {
    let kept: Vec<&D> = devices.iter().copied().filter(|device| passes(device)).collect();
    match devices.len() - kept.len() {
        _ if kept.is_empty() => return false,
        0 => {}
        1 => notes.push(format!("1 other is {why_not}")),
        count => notes.push(format!("{count} others are {why_not}")),
    }
    *devices = kept;
    true
}

impl Selector {
    /// The devices that it names, or an error that lists the candidates.
    pub fn require<'a, D: AsRef<Listing>>(&self, devices: &'a [D]) -> Result<Vec<&'a D>, ChoiceError> {
        select(self, &format!("`{self}`"), devices)
    }
}

fn select<'a, D: AsRef<Listing>>(selector: &Selector, quoted: &str, all: &'a [D]) -> Result<Vec<&'a D>, ChoiceError> {
    Some(selector.select(all)).filter(|named| !named.is_empty()).ok_or_else(|| no_match(quoted, all))
}

fn no_match<D: AsRef<Listing>>(request: &str, devices: &[D]) -> ChoiceError {
    let candidates = devices.iter().map(|device| device.as_ref().to_string()).chain(["host".into()]).collect();
    ChoiceError::NoMatch { request: request.into(), candidates }
}
