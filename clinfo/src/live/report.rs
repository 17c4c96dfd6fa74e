//! A report of everything on this machine, in words or as JSON.

use std::fmt;

use serde::Serialize;

use super::{Device, Inventory, Platform};
use crate::{Defect, DeviceIndex, Preferences, Requirements, Resolved, Target, Version};

/// Every platform and device, and the default with its reason.
///
/// `Display` gives it in words; the alternate form (`{:#}`) spells out every list.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    default: DefaultReport,
    platforms: Vec<PlatformReport>,
    /// Why there is no device, if there is none.
    problem: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
struct DefaultReport {
    /// A selector: `P:D` or `host`. Absent if the environment asks for something that is not there.
    selector: Option<String>,
    name: Option<String>,
    reason: String,
}

#[derive(Clone, Debug, Serialize)]
struct PlatformReport {
    index: usize,
    name: String,
    vendor: String,
    version: Option<Version>,
    version_text: String,
    extensions: Vec<String>,
    problems: Vec<String>,
    devices: Vec<DeviceReport>,
}

#[derive(Clone, Debug, Serialize)]
struct DeviceReport {
    index: usize,
    selector: String,
    name: String,
    identity: String,
    default: bool,
    enabled: bool,
    score: Option<f64>,
    /// Why it is never opened, if it is not.
    refused: Option<&'static str>,
    defects: Vec<Defect>,
    #[serde(flatten)]
    target: Target,
}

impl Report {
    /// Asks the drivers. A machine without OpenCL gets a report too, which says what to install.
    pub fn new(preferences: &Preferences) -> Self {
        let (chosen, default) = match preferences.choose_device(&Requirements::default()) {
            Ok(choice) => {
                let index = choice.device.as_ref().map(Device::index);
                let selector = Some(index.map_or("host".into(), |index| index.to_string()));
                (
                    index,
                    DefaultReport {
                        selector,
                        name: choice.device.map(|device| device.name().into()),
                        reason: choice.reason,
                    },
                )
            }
            Err(error) => (None, DefaultReport { selector: None, name: None, reason: error.to_string() }),
        };
        let inventory = Inventory::shared();
        let platforms = inventory.iter().flat_map(|inventory| {
            let report = |platform| PlatformReport::new(platform, inventory, preferences, chosen);
            inventory.platforms().iter().map(report)
        });
        let platforms = platforms.collect();
        let problem = inventory.and_then(Inventory::require_devices).err().map(|error| error.to_string());
        Self { default, platforms, problem }
    }

    /// The report as one JSON object. Each device has the `device` and `derived` tables of its snapshot.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::Value::Object(crate::snapshot::table_of(self)))
    }
}

impl PlatformReport {
    fn new(platform: &Platform, inventory: &Inventory, preferences: &Preferences, chosen: Option<DeviceIndex>) -> Self {
        let mut problems = platform.problems().to_vec();
        let report = |device: Device| DeviceReport {
            index: device.index().device,
            selector: device.index().to_string(),
            name: device.name().into(),
            identity: device.identity().into(),
            default: chosen == Some(device.index()),
            enabled: preferences.is_enabled(device.listing(), inventory.devices()),
            score: preferences.settings.score(device.identity()),
            refused: device.target().refusal(),
            defects: device.target().defects(),
            target: {
                let Resolved { target, notes } = Resolved::from(&device);
                problems.extend(notes);
                target
            },
        };
        let devices = platform.devices().into_iter().map(report).collect();
        Self {
            index: platform.index(),
            name: platform.name().into(),
            vendor: platform.vendor().into(),
            version: platform.version(),
            version_text: platform.version_text().into(),
            extensions: platform.extensions().unwrap_or_default(),
            problems,
            devices,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for platform in &self.platforms {
            writeln!(f, "Platform {}: {} ({})", platform.index, platform.name, platform.vendor)?;
            writeln!(f, "  {}", platform.version_text)?;
            if f.alternate() {
                writeln!(f, "  extensions: {}", platform.extensions.join(", "))?;
            }
            platform.problems.iter().try_for_each(|problem| writeln!(f, "  note: {problem}"))?;
            platform.devices.iter().try_for_each(|device| device.fmt(f))?;
            writeln!(f)?;
        }
        let DefaultReport { selector, name, reason } = &self.default;
        if let Some(problem) = self.problem.as_ref().filter(|&problem| !reason.contains(problem)) {
            writeln!(f, "Note: {problem}")?;
        }
        let name = name.as_deref().unwrap_or("(the reference evaluator)");
        match selector {
            Some(selector) => writeln!(f, "Default: {selector} {name}, because {reason}"),
            None => writeln!(f, "Default: none, because {reason}"),
        }
    }
}

impl fmt::Display for DeviceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let marks = [
            self.default.then(|| " [default]".into()),
            self.refused.map(|_| " [refused]".into()),
            (!self.enabled).then(|| " [disabled]".into()),
            self.score.map(|score| format!(" [score {score:.1}]")),
        ];
        let (star, marks) = (if self.default { '*' } else { ' ' }, marks.into_iter().flatten().collect::<String>());
        writeln!(f, "{star} {} {}{marks}", self.selector, self.name)?;
        // The first line adds nothing to the heading, unless it has a board's name.
        let details = if f.alternate() { format!("{:#}", self.target) } else { self.target.to_string() };
        details
            .lines()
            .skip(usize::from(self.target.device.board_name.is_none()))
            .try_for_each(|line| writeln!(f, "      {line}"))
    }
}
