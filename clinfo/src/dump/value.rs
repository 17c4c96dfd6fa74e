//! Values as the dumps spell them.

use crate::facts::{Fact, Param, Shape};

const FLAGS: &[(&str, u64)] =
    &[("YES", 1), ("NO", 0), ("CL_TRUE", 1), ("CL_FALSE", 0), ("TRUE", 1), ("FALSE", 0), ("LITTLE", 1), ("BIG", 0)];
const TYPES: &[(&str, u64)] =
    &[("DEFAULT", 1), ("CPU", 2), ("GPU", 4), ("ACCELERATOR", 8), ("ACCELRATOR", 8), ("CUSTOM", 16)];
const CACHES: &[(&str, u64)] = &[("NONE", 0), ("ONLY", 1), ("WRITE", 2)];
const LOCAL_MEMORIES: &[(&str, u64)] = &[("NONE", 0), ("LOCAL", 1), ("SCRATCHPAD", 1), ("GLOBAL", 2)];
const FLOATS: &[(&str, u64)] = &[
    ("CL_FP_DENORM", 1),
    ("CL_FP_INF_NAN", 2),
    ("CL_FP_ROUND_TO_NEAREST", 4),
    ("CL_FP_ROUND_TO_ZERO", 8),
    ("CL_FP_ROUND_TO_INF", 16),
    ("CL_FP_FMA", 32),
    ("CL_FP_SOFT_FLOAT", 64),
    ("CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT", 128),
];

/// Whether the tool printed an error, or its mark for nothing, in place of a value.
fn is_absent(text: &str) -> bool {
    text.starts_with('<') || text == "(n/a)"
}

/// Reads one parameter's value; `None` if the text is not such a value.
pub(super) fn parse(param: Param, text: &str) -> Option<Fact> {
    if text.starts_with('<') {
        return None;
    }
    Some(match param.spec().shape {
        Shape::Text if is_absent(text) => Fact::Text(String::new()),
        Shape::Text => Fact::Text(text.into()),
        Shape::Names => Fact::Text(feature_names(text)),
        Shape::Sizes => Fact::Numbers(Some(numbers(text)).filter(|sizes| !sizes.is_empty())?),
        Shape::Number => Fact::Numbers(vec![number(param, text)?]),
    })
}

/// Intel lists an extension among its features.
pub(super) fn starts_with_feature(text: &str) -> bool {
    text.starts_with("__") || text.starts_with("cl_")
}

/// The names in a list of features, without their versions.
fn feature_names(text: &str) -> String {
    text.split([' ', ':']).filter(|word| starts_with_feature(word)).collect::<Vec<_>>().join(" ")
}

/// The numbers with which a value starts: `1024x1024x64 pixels`, `8, 16`, `1 / 4 (n/a)`, `7.5`.
pub(super) fn numbers(text: &str) -> Vec<u64> {
    text.split([' ', 'x', ',', '/', '.']).filter(|word| !word.is_empty()).map_while(|word| word.parse().ok()).collect()
}

/// Whether a line goes on with a list such as `CL_FP_DENORM | CL_FP_FMA`, `CPU, GPU` or `64, Little-Endian`.
pub(super) fn is_rest_of_words(value: &str, line: &str) -> bool {
    value.ends_with(['|', ',', '/', '-']) || line.starts_with(['|', '/']) || line.starts_with("CL_FP_")
}

/// Whether a line may hold the last digits of a value: `152 (48KiB)` after `49`, but not `1 warning generated.`
pub(super) fn may_be_rest_of_number(value: &str, line: &str) -> bool {
    let is_digits = |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == 'x');
    let is_unit =
        |word: &str| word.starts_with('(') || word.ends_with(')') || ["bits", "bytes", "pixels"].contains(&word);
    let mut words = line.split(' ');
    let ends_in_digits = !value.ends_with(line) && value.rsplit(' ').next().is_some_and(is_digits);
    ends_in_digits && words.next().is_some_and(is_digits) && words.all(|word| is_digits(word) || is_unit(word))
}

pub(super) fn flag(text: &str) -> Option<u64> {
    named(FLAGS, text, &[' ', '-'])
}

/// The union of the bits whose names are words of the text; `None` if there is none.
fn named(names: &[(&str, u64)], text: &str, separators: &[char]) -> Option<u64> {
    let bits = |word: &str| names.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|&(_, bits)| bits);
    text.split(separators).filter_map(bits).reduce(|a, b| a | b)
}

fn number(param: Param, text: &str) -> Option<u64> {
    use Param::*;
    const BETWEEN_WORDS: &[char] = &[' ', '_', ',', '|', '/', '-'];
    let first = text.split([' ', ',']).next()?;
    if let Some(hex) = first.strip_prefix("0x").or(first.strip_suffix('h').filter(|_| param == VendorId)) {
        return u64::from_str_radix(hex, 16).ok();
    }
    // A comma ends a number only before a space: "49,152" is not 49.
    let decimal = text.split(' ').next()?.trim_end_matches(',').trim_end_matches("ns").parse().ok();
    decimal.or_else(|| match param {
        Type => named(TYPES, text, BETWEEN_WORDS),
        CacheType => named(CACHES, text, BETWEEN_WORDS),
        LocalMemType => named(LOCAL_MEMORIES, text, BETWEEN_WORDS),
        HalfConfig | FloatConfig | DoubleConfig => Some(named(FLOATS, text, &[' ', '|']).unwrap_or(0)),
        Available | CompilerAvailable | LittleEndian | KernelTimeout | UnifiedMemory | ImageSupport => flag(first),
        _ => None,
    })
}
