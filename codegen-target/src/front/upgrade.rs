//! Rewrites text that release 0.1.0 stored, so that it keeps its meaning.
//!
//! In that release no range saw the indices of its own operation. Where one names such an index, it meant a value
//! further out, and the text is now refused as ambiguous. The index gets a new name in the ranges, and its old one back
//! in the body:
//!
//! ```text
//! map i in 0..n, j in 0..i { … }      becomes      map i_1 in 0..n, j in 0..i { let i = i_1; … }
//! ```
//!
//! Every line keeps its number, and every operation its label.

use rustc_hash::{FxHashMap, FxHashSet};

use super::check::{dependences, operations_in};
use super::lexer::{Kind, Lexer, Token};
use super::syntax::{ItemKind, Parallel};
use super::{limits, parser};

struct Insertion {
    at: usize,
    text: String,
}

/// Text that does not parse is given back as it is.
pub(crate) fn upgrade_released_text(whole: &str) -> String {
    let text = whole.trim_start_matches('\u{feff}');
    let Ok(file) = limits::with_stack(|| parser::parse(text)) else { return whole.into() };
    let taken: FxHashSet<&str> = tokens(text).map(|token| token.text).collect();
    let mut suffixes: FxHashMap<&str, usize> = FxHashMap::default();
    let mut insertions = Vec::new();
    for item in &file.items {
        let (ItemKind::Helper { body, .. } | ItemKind::Entry { body, .. }) = &item.kind else { continue };
        for operation in operations_in(body) {
            let mut renamed = FxHashSet::default();
            for index in dependences(&operation.ranges).iter().map(|dependence| dependence.index) {
                if !renamed.insert(&index.text) {
                    continue;
                }
                let suffix = suffixes.entry(&index.text).or_insert(1);
                while taken.contains(&*format!("{index}_{suffix}")) {
                    *suffix += 1;
                }
                insertions.push(Insertion { at: index.span.end as usize, text: format!("_{suffix}") });
                let binding = format!(" let {index} = {index}_{suffix};");
                insertions.push(Insertion { at: start_of_body(operation, text), text: binding });
            }
        }
    }
    insertions.sort_by_key(|insertion| insertion.at);

    let mut upgraded = whole[..whole.len() - text.len()].to_owned();
    let mut copied = 0;
    for Insertion { at, text: inserted } in insertions {
        upgraded.extend([&text[copied..at], &inserted]);
        copied = at;
    }
    upgraded + &text[copied..]
}

fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Lexer::new(text);
    std::iter::from_fn(move || lexer.token().ok().filter(|token| !matches!(token.kind, Kind::End)))
}

/// The position just after the brace that opens an operation's body.
fn start_of_body(operation: &Parallel, text: &str) -> usize {
    let last = operation.ranges.last().expect("an operation has a range");
    let after_ranges = last.step.as_ref().unwrap_or(&last.end).span.end as usize;
    let brace = tokens(&text[after_ranges..]).find(|token| token.text == "{").expect("an operation has a body");
    after_ranges + brace.span.end as usize
}
