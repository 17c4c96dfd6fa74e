//! Built-in targets: real devices, and the least that the OpenCL specification allows.

use crate::Target;

/// One built-in target.
#[derive(Clone, Copy, Debug)]
pub struct CatalogEntry {
    name: &'static str,
    snapshot: &'static str,
}

macro_rules! entries {
    ($($name:literal,)*) => {
        &[$(CatalogEntry { name: $name, snapshot: include_str!(concat!($name, ".toml")) }),*]
    };
}

/// Each file starts with two comments: a summary, then its source. None has a `[derived]` table, so that entries
/// follow the rules of derivation.
const CATALOG: &[CatalogEntry] = entries![
    "amd-mi100",
    "amd-radeon-vii",
    "amd-rx570",
    "amd-rx6700xt-rusticl",
    "amd-rx7900xtx",
    "apple-core-i7",
    "apple-m1",
    "arm-mali-g610",
    "broadcom-videocore-iv",
    "intel-arc-a580",
    "intel-hd5500",
    "intel-lunar-lake",
    "intel-xeon-5218",
    "nvidia-940m",
    "nvidia-gtx1650",
    "nvidia-h100",
    "opencl-1.2-embedded",
    "opencl-1.2-full",
    "opencl-3.0-embedded",
    "opencl-3.0-full",
    "pocl-avx2",
    "pocl-avx512",
    "pocl-cortex-a55",
    "qualcomm-adreno-650",
];

/// Every built-in target, by name.
pub fn catalog() -> &'static [CatalogEntry] {
    CATALOG
}

impl CatalogEntry {
    /// The name that selects it, such as `nvidia-h100`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The device and its driver, in a few words.
    pub fn summary(&self) -> &'static str {
        self.comment(0, "# ")
    }

    /// Where its figures come from.
    pub fn source(&self) -> &'static str {
        self.comment(1, "# Source: ")
    }

    /// The target.
    pub fn target(&self) -> Target {
        Target::from_toml(self.snapshot).expect("a test reads every snapshot of the catalog")
    }

    fn comment(&self, line: usize, prefix: &str) -> &'static str {
        self.snapshot.lines().nth(line).and_then(|line| line.strip_prefix(prefix)).unwrap_or_default()
    }
}

impl Target {
    /// The built-in target with this name, in any case.
    pub fn from_catalog(name: &str) -> Option<Self> {
        CATALOG.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)).map(CatalogEntry::target)
    }
}

/// Whether some real device has an extension of exactly this name.
pub(crate) fn knows_extension(name: &str) -> bool {
    let quoted = format!("\"{name}\"");
    name.starts_with("cl") && CATALOG.iter().any(|entry| entry.snapshot.contains(&quoted))
}
