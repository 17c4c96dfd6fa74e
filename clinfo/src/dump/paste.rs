//! Takes off what a terminal, a log or a mail program has put around each line of a dump.
//!
//! No list of log formats is kept. A few of the tool's keys can be recognized anywhere in a line, and whatever stands
//! before one is a sample of the prefix. Other lines lose a prefix of the same shape: the same punctuation, with any
//! words and numbers between.

use super::keys::Style;

/// Keys that start a dump or a device, and that are no part of another key.
const ANCHORS: [&str; 6] =
    ["Number of platforms", "Device Name", "Device Type:", "#PLATFORMS", " CL_DEVICE_NAME", "\"platforms\""];

/// The longest prefix that is recognized.
const MAX_PREFIX_BYTES: usize = 512;
/// How many lines a sample is tried on, to tell a prefix from a sentence that mentions a key.
const TRIAL_LINES: usize = 32;
/// How many more of those lines it must make readable.
const LEAST_GAIN: usize = 3;
/// The most samples that are tried, which keeps the time linear in any text.
const MAX_TRIALS: usize = 256;

/// One line of the pasted text.
pub(super) struct Line {
    /// The line with its prefix, but without a terminal's escape sequences.
    pub whole: String,
    /// Where the prefix ends.
    start: usize,
}

impl Line {
    /// What the tool printed, with its own spacing.
    pub fn body(&self) -> &str {
        &self.whole[self.start..]
    }
}

/// Splits a text into lines, and finds the prefix of each.
pub(super) fn lines(text: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    for line in text.lines() {
        let line = logged_message(line).unwrap_or_else(|| line.to_owned());
        for part in line.trim_end_matches(['\r', '\n']).split('\r') {
            // syslog spells a tab as #011.
            lines.push(Line { whole: without_escapes(part).replace("#011", "\t").replace('\u{feff}', ""), start: 0 });
        }
    }
    let prefixes = find_prefixes(&lines);
    for (index, (first, prefix)) in prefixes.iter().enumerate() {
        let end = prefixes.get(index + 1).map_or(lines.len(), |next| next.0);
        prefix.remove_from(&mut lines[*first..end]);
    }
    lines
}

/// The text in one record of Docker's log file or of `journalctl --output json`.
fn logged_message(line: &str) -> Option<String> {
    if !(line.starts_with("{\"") && line.ends_with('}')) {
        return None;
    }
    let record: serde_json::Value = serde_json::from_str(line).ok()?;
    Some(record.get("log").or(record.get("MESSAGE"))?.as_str()?.to_owned())
}

fn without_escapes(line: &str) -> String {
    let mut pieces = line.split("\u{1b}[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        plain.push_str(piece.split_once(char::is_alphabetic).map_or("", |(_, rest)| rest));
    }
    plain
}

/// Each prefix, with the first line that has it. One text may hold dumps from several logs.
fn find_prefixes(lines: &[Line]) -> Vec<(usize, Prefix)> {
    let mut prefixes = vec![(0, Prefix::default())];
    let mut trials = 0;
    for (index, line) in lines.iter().enumerate() {
        let Some(candidate) = Prefix::before_anchor(&line.whole) else { continue };
        let current = &prefixes[prefixes.len() - 1].1;
        if candidate == *current || trials == MAX_TRIALS {
            continue;
        }
        trials += 1;
        let trial = &lines[index..lines.len().min(index + TRIAL_LINES)];
        if candidate.keys_revealed(trial) >= current.keys_revealed(trial) + LEAST_GAIN {
            // The lines just before an anchor, such as a platform's name or JSON's opening brace, have it too.
            let earlier = lines[prefixes[prefixes.len() - 1].0..index].iter().rev();
            let shared = earlier.take_while(|line| !candidate.0.is_empty() && candidate.end_in(&line.whole).is_some());
            prefixes.push((index - shared.count(), candidate));
        }
    }
    prefixes
}

#[derive(Debug, PartialEq)]
enum Token {
    Mark(char),
    AnyWord,
    AnyNumber,
    Word(String),
}

/// The shape of a prefix. Spaces are no part of it, since logs pad their fields.
#[derive(Debug, Default, PartialEq)]
struct Prefix(Vec<Token>);

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The first word or punctuation mark of a text, and the rest.
fn split_token(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let first = text.chars().next()?;
    let length = if is_in_word(first) { text.find(|c| !is_in_word(c)).unwrap_or(text.len()) } else { first.len_utf8() };
    Some(text.split_at(length))
}

impl Prefix {
    fn before_anchor(line: &str) -> Option<Self> {
        let head = &line[..line.floor_char_boundary(MAX_PREFIX_BYTES)];
        let anchor = ANCHORS.iter().filter_map(|anchor| head.find(anchor)).min()?;
        let mut sample = head[..anchor].trim_end();
        if head[anchor..].starts_with(" CL_DEVICE_NAME") {
            // `--raw` tags a device's lines, as in "[NV/0]".
            sample = sample.rsplit_once('[').map_or(sample, |(before, _)| before);
        } else if head[anchor..].starts_with('"') {
            sample = sample.trim_end_matches('{');
        }
        Some(Self::shaped_like(sample))
    }

    fn shaped_like(mut sample: &str) -> Self {
        // Without punctuation to hold it in place, a word that may vary would match the start of any line.
        let has_marks = sample.contains(|c: char| !is_in_word(c) && !c.is_whitespace());
        let mut tokens = Vec::new();
        while let Some((token, rest)) = split_token(sample) {
            tokens.push(match token.chars().next() {
                Some(mark) if !is_in_word(mark) => Token::Mark(mark),
                _ if has_marks => Token::AnyWord,
                Some('0'..='9') => Token::AnyNumber,
                _ => Token::Word(token.into()),
            });
            sample = rest;
        }
        Self(tokens)
    }

    /// Where a prefix of this shape ends, if the line has one.
    fn end_in(&self, line: &str) -> Option<usize> {
        let mut rest = line;
        for expected in &self.0 {
            let (token, after) = split_token(rest)?;
            let fits = match expected {
                Token::Mark(mark) => token.starts_with(*mark),
                Token::AnyWord => token.starts_with(is_in_word),
                Token::AnyNumber => token.starts_with(|c: char| c.is_ascii_digit()),
                Token::Word(word) => token == word,
            };
            if !fits {
                return None;
            }
            rest = after;
        }
        Some(line.len() - rest.len())
    }

    /// How many of the lines start with a key once the prefix is off.
    fn keys_revealed(&self, lines: &[Line]) -> usize {
        let starts_with_key = |line: &&Line| {
            let body = &line.whole[self.end_in(&line.whole).unwrap_or(0)..];
            let is_json = body.trim_start().starts_with(['"', '{']);
            is_json || Style::ALL.iter().any(|style| style.split(&crate::facts::one_line(body)).is_some())
        };
        lines.iter().filter(starts_with_key).count()
    }

    fn remove_from(&self, lines: &mut [Line]) {
        if self.0.is_empty() {
            return;
        }
        let ends: Vec<Option<usize>> = lines.iter().map(|line| self.end_in(&line.whole)).collect();
        let spaces_after =
            |line: &Line, end: usize| line.whole[end..].bytes().take_while(u8::is_ascii_whitespace).count();
        // The spaces that follow the prefix on every line belong to it. Any more are the line's own.
        let mut separator = usize::MAX;
        for (line, &end) in lines.iter().zip(&ends) {
            if let Some(end) = end
                && !line.whole[end..].trim().is_empty()
            {
                separator = separator.min(spaces_after(line, end));
            }
        }
        for (line, end) in lines.iter_mut().zip(ends) {
            if let Some(end) = end {
                line.start = end + separator.min(spaces_after(line, end));
            }
        }
    }
}
