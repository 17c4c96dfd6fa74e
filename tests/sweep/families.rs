//! Keeps count of the families of schedules, so that none goes untested.

use std::collections::BTreeSet;
use std::fmt;

use cltailor::codegen::plan::Launch;
use serde::{Deserialize, Serialize};

/// The variants that are made in the same way, whatever their numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Family {
    pub is_cpu: bool,
    /// The keyword of the operation. A flat `reduce` counts as a `map`, whose schedules it shares.
    pub operation: String,
    /// The variant's name, with `N` for each number.
    pub name: String,
}

impl Family {
    pub fn of(is_cpu: bool, launch: &Launch, variant: &str) -> Self {
        let keyword = launch.name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let mut name = String::new();
        for letter in variant.chars() {
            if !letter.is_ascii_digit() {
                name.push(letter);
            } else if !name.ends_with('N') {
                name.push('N');
            }
        }
        Self { is_cpu, operation: keyword.replace("reduce", "map"), name }
    }

    /// The same, without what follows a comma, such as `aligned` or `wide`.
    pub fn broadened(&self) -> Self {
        Self { name: self.name.split(", ").next().unwrap().into(), ..self.clone() }
    }

    /// What the operation's variants with the same words after a comma have in common.
    pub fn qualifiers(&self) -> Option<Self> {
        let (_, qualifiers) = self.name.split_once(", ")?;
        Some(Self { name: format!("any, {qualifiers}"), ..self.clone() })
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", if self.is_cpu { "CPU" } else { "GPU" }, self.operation, self.name)
    }
}

/// What became of one variant of one case.
#[derive(Debug, Serialize, Deserialize)]
pub struct Coverage {
    /// The case and the variant.
    pub label: String,
    pub family: Family,
    pub runs: usize,
}

/// Families that only some kinds of program have. Naming them makes sure that the sweep keeps such programs.
const CPU_MAPS: &str = "split; long ranges; short ranges; vectors; vectors along axis N; unrolled vectors; \
    transposed rows; packed tiles; register tiles; transposed tiles; stencil tiles; blocks of rows; narrow by N; scalar";
const GPU_MAPS: &str = "split; a group each; lanes each; a few lanes each; one large group; rows up to N; \
    runs of short ranges; split columns; split narrow columns; columns; tiles of N; split tiles; single; \
    one element each; few elements; vectors; transposed tiles; register tiles; stencil tiles; squares; \
    columns of samples; images; long ranges in parts; small groups; portable";

/// The lists are by whether they are for a CPU, and by operation.
const EXPECTED: &[(bool, &str, &str)] = &[
    (true, "map", CPU_MAPS),
    (true, "scatter", "scalar"),
    (true, "scan", "one thread; one pass"),
    (true, "filter", "one thread; one pass"),
    (true, "hist", "replicated; private"),
    (true, "sort", "serial; buckets"),
    (false, "map", GPU_MAPS),
    (false, "scatter", "vectors; windows of vectors"),
    (false, "scan", "one group; two passes"),
    (false, "filter", "one group; two passes"),
    (false, "hist", "own tables; local; cached; private; passes"),
    (false, "sort", "compare; passes; sweep"),
];

/// Fails unless every family in `offered` ran, and every expected one. A CPU's count only with `has_cpu`.
pub fn assert_all_ran(offered: &BTreeSet<Family>, ran: &BTreeSet<Family>, has_cpu: bool) {
    let broad: BTreeSet<Family> = ran.iter().map(Family::broadened).collect();
    let mut missing = Vec::new();
    for family in offered {
        if (has_cpu || !family.is_cpu) && !ran.contains(family) && !broad.contains(family) {
            missing.push(family.to_string());
        }
    }
    for &(is_cpu, operation, names) in EXPECTED {
        for name in names.split("; ") {
            let family = Family { is_cpu, operation: operation.into(), name: name.into() };
            if (has_cpu || !is_cpu) && !broad.contains(&family) {
                missing.push(family.to_string());
            }
        }
    }
    assert!(missing.is_empty(), "these families of schedules never ran: {missing:#?}");
}
