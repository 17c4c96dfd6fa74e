//! Reads a snapshot, and points at the line of whatever is wrong with it.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{FORMAT, SnapshotError, validate};
use crate::{Defect, Derived, DeviceInfo, Driver, Target};

/// The longest snapshot that is read. Real ones are under 16 KiB.
const MAX_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Snapshot {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    device: DeviceInfo,
    #[serde(default)]
    derived: Written,
}

/// The `[derived]` table, from which any key may have been deleted.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    cu_width: Option<u32>,
    driver: Option<Driver>,
    discrete: Option<bool>,
    fma: Option<bool>,
    ptx: Option<bool>,
    sub_groups: Option<bool>,
    amd_permute: Option<bool>,
    forward_progress: Option<bool>,
    #[serde(default)]
    standard_vectors: bool,
    #[serde(default)]
    inherited_defects: BTreeSet<Defect>,
}

impl Written {
    fn over(self, concluded: Derived) -> Derived {
        Derived {
            cu_width: self.cu_width.unwrap_or(concluded.cu_width),
            driver: self.driver.unwrap_or(concluded.driver),
            discrete: self.discrete.unwrap_or(concluded.discrete),
            fma: self.fma.unwrap_or(concluded.fma),
            ptx: self.ptx.unwrap_or(concluded.ptx),
            sub_groups: self.sub_groups.unwrap_or(concluded.sub_groups),
            amd_permute: self.amd_permute.unwrap_or(concluded.amd_permute),
            forward_progress: self.forward_progress.unwrap_or(concluded.forward_progress),
            standard_vectors: self.standard_vectors,
            inherited_defects: self.inherited_defects,
        }
    }
}

impl Target {
    /// Reads a snapshot. A `[derived]` value stands as written, and is derived again if absent.
    pub fn from_toml(text: &str) -> Result<Self, SnapshotError> {
        if text.len() > MAX_BYTES {
            let message = format!("the snapshot has {} bytes; the limit is {MAX_BYTES}", text.len());
            return Err(SnapshotError { line: None, message });
        }
        let at = |span: Option<Range<usize>>, message: String| SnapshotError {
            line: span.map(|span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1),
            message,
        };
        let malformed = |error: toml::de::Error| {
            let mut failure = at(error.span(), error.message().replace(" field ", " key "));
            if let Some(line) = failure.line.and_then(|line| text.lines().nth(line - 1)) {
                failure.message = format!("`{:.80}`: {}", line.trim(), failure.message);
            }
            failure
        };
        let document = DeTable::parse(text).map_err(malformed)?;
        // The format comes first, so that a newer snapshot is not blamed for its new keys.
        let format = document.get_ref().get("format");
        let number = format.and_then(|format| format.get_ref().as_integer());
        match number.and_then(|number| i64::from_str_radix(number.as_str(), number.radix()).ok()) {
            Some(FORMAT) => {}
            Some(other) => {
                let message = format!("the snapshot has format {other}; this release reads format {FORMAT}");
                return Err(at(format.map(|format| format.span()), message));
            }
            None => {
                let message = format!("a snapshot starts with `format = {FORMAT}`");
                return Err(at(format.map(|format| format.span()), message));
            }
        }
        let snapshot = Snapshot::deserialize(Deserializer::from(document)).map_err(malformed)?;
        let Target { device, derived } = Target::new(snapshot.device);
        let target = Target { device, derived: snapshot.derived.over(derived) };
        validate::check(&target).map_err(|fault| at(span_of(text, &fault.key), fault.to_string()))?;
        Ok(target)
    }
}

/// Where the value of a dotted key is written.
fn span_of(text: &str, key: &str) -> Option<Range<usize>> {
    let document = DeTable::parse(text).ok()?;
    let root = DeValue::Table(document.into_inner());
    let (mut value, mut span) = (&root, None);
    for part in key.split('.') {
        let found = value.get(part)?;
        (value, span) = (found.get_ref(), Some(found.span()));
    }
    span
}
