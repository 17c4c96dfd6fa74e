//! Keeps count of the families of schedules and the rules of thumb that ran, so that none goes untested.

use std::collections::BTreeSet;
use std::fmt;

use cltailor::codegen::Family;
use cltailor::codegen::plan::{Launch, Variant, VariantKind};
use serde::{Deserialize, Serialize};

/// Variants that have something in common, of which the sweep must run at least one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class {
    /// Those of one family of schedules.
    Family(String),
    /// Those that one rule of thumb proposes.
    Rule(Operation, String),
    /// Those that are aligned, wide or the like in the same way, whatever their rule.
    Qualified(Operation, String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Operation {
    is_cpu: bool,
    /// A whole `reduce` or loop counts as a `map`, whose schedules it shares.
    keyword: String,
}

impl Class {
    pub fn all_of(is_cpu: bool, launch: &Launch, variant: &Variant) -> Vec<Self> {
        let keyword = match launch.name.split(|letter: char| letter.is_ascii_digit()).next().unwrap() {
            _ if launch.name.ends_with("-tiles") => "pipeline",
            _ if launch.name.ends_with("-scatter") => "region",
            "reduce" | "loop" => "map",
            keyword => keyword,
        };
        let operation = Operation { is_cpu, keyword: keyword.into() };
        let mut classes = vec![
            Self::Family(variant.family().unwrap().to_string()),
            Self::Rule(operation.clone(), variant.rule.into()),
        ];
        let qualities = [
            ("aligned", variant.table.aligned),
            ("at any offset", variant.takes_any_offset),
            ("split", variant.table.split),
            ("wide", variant.kind == VariantKind::WideIndices),
        ];
        let held = Vec::from_iter(qualities.iter().filter(|(_, holds)| *holds).map(|(word, _)| *word));
        if !held.is_empty() {
            classes.push(Self::Qualified(operation, held.join(", ")));
        }
        classes
    }

    fn is_for_cpu(&self) -> bool {
        matches!(self, Self::Rule(operation, _) | Self::Qualified(operation, _) if operation.is_cpu)
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Family(family) => f.write_str(family),
            Self::Rule(operation, words) | Self::Qualified(operation, words) => {
                write!(f, "{} {}: {words}", if operation.is_cpu { "CPU" } else { "GPU" }, operation.keyword)
            }
        }
    }
}

/// What became of one variant of one case.
#[derive(Debug, Serialize, Deserialize)]
pub struct Coverage {
    /// The case and the variant.
    pub label: String,
    pub classes: Vec<Class>,
    pub runs: usize,
    /// Whether a sequencer has played it too.
    pub was_played: bool,
}

/// Rules that only some kinds of program have. Naming them makes sure that the sweep keeps such programs.
const CPU_MAPS: &str = "split; long ranges; short ranges; chained ranges; neighbours; \
    long vectors; vectors; vectors along another axis; unrolled vectors; \
    transposed rows; packed tiles; register tiles; transposed tiles; stencil tiles; blocks of rows; narrow columns; scalar";
const GPU_MAPS: &str = "split; a group each; lanes each; a few lanes each; one large group; rows in registers; \
    rows in local memory; \
    runs of short ranges; split columns; split narrow columns; columns; staged tiles; split tiles; single; \
    one element each; few elements; few private rows; private rows; vectors; transposed tiles; register tiles; stencil tiles; squares; \
    columns of samples; images; long ranges in parts; small groups; portable";

/// The lists are by whether they are for a CPU, and by operation.
const EXPECTED: &[(bool, &str, &str)] = &[
    (true, "map", CPU_MAPS),
    (true, "pipeline", "fused tiles"),
    (false, "pipeline", "fused tiles"),
    (true, "scatter", "scalar"),
    (true, "scan", "one thread; one pass"),
    (true, "filter", "one thread; one pass"),
    (true, "hist", "registers; replicated; private"),
    (true, "sort", "serial; buckets"),
    (false, "map", GPU_MAPS),
    (false, "scatter", "vectors; windows"),
    (false, "scan", "one group; two passes"),
    (false, "filter", "one group; two passes"),
    (false, "hist", "own tables; local; cached; private; passes"),
    (false, "sort", "compare; passes; sweep"),
];

/// Fails unless every class in `offered` ran, and every expected one. A CPU's count only with `has_cpu`.
pub fn assert_all_ran(mut offered: BTreeSet<Class>, ran: &BTreeSet<Class>, has_cpu: bool) {
    for &(is_cpu, keyword, rules) in EXPECTED {
        let operation = Operation { is_cpu, keyword: keyword.into() };
        offered.extend(rules.split("; ").map(|rule| Class::Rule(operation.clone(), rule.into())));
    }
    if has_cpu {
        // A look-back needs lanes that exchange values, so it counts only where the device offers it.
        let families = Family::ALL.iter().filter(|&&family| family != Family::SimtScanLookBack);
        offered.extend(families.map(|family| Class::Family(family.to_string())));
    } else {
        offered.retain(|class| !class.is_for_cpu());
    }
    let missing = Vec::from_iter(offered.difference(ran).map(Class::to_string));
    assert!(missing.is_empty(), "no variant of these classes ran: {missing:#?}");
}
