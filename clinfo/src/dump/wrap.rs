//! Joins the lines that a terminal, an editor or a mail program has wrapped.
//!
//! The rest of a wrapped line and a driver's message look alike: neither starts with a key. Lengths tell them apart.
//! In a wrapped dump no line passes some margin, and a line was broken only if the next word would have passed it. In a
//! dump that was not wrapped the margin is the length of a list of extensions, which no other line comes near.

use super::DumpError;
use super::keys::{Key, Style};
use super::paste::Line;
use crate::facts::{Param, one_line};

const TAB_STOP: usize = 8;

/// Names have up to about 50 characters. At a narrower margin they are split too, and nothing tells a break within a
/// word from one between words.
pub(super) const NARROWEST_MARGIN: usize = 56;

/// No key is longer, with its indentation and padding.
const MAX_KEY_BYTES: usize = 128;

/// One line that fills the margin may just be the longest, with a remark after it.
pub(super) const LEAST_BREAKS: usize = 2;

/// A line as the tool printed it, with single spaces.
pub(super) struct Printed {
    pub text: String,
    /// Where it starts in the pasted text, counted from 1.
    pub number: usize,
    /// Whether it starts as the tool's lines do, with a key that cltailor may or may not use.
    pub is_keyed: bool,
    /// The key on the first line that it was pasted as, if cltailor uses it, and whether more stood on that line.
    key: Option<Key>,
    has_value: bool,
}

/// How the program that wrapped the text may have measured a line.
#[derive(Clone, Copy)]
pub(super) struct Ruler {
    /// The prefix counts if it was there before the text was wrapped.
    counts_prefix: bool,
    expands_tabs: bool,
}

impl Ruler {
    pub const ALL: [Self; 4] = [
        Self { counts_prefix: false, expands_tabs: true },
        Self { counts_prefix: true, expands_tabs: true },
        Self { counts_prefix: false, expands_tabs: false },
        Self { counts_prefix: true, expands_tabs: false },
    ];

    pub fn width(self, line: &Line) -> usize {
        let mut column = 0;
        for character in if self.counts_prefix { line.whole.chars() } else { line.body().chars() } {
            column += if character == '\t' && self.expands_tabs { TAB_STOP - column % TAB_STOP } else { 1 };
        }
        column
    }
}

#[derive(Clone, Copy)]
struct Margin {
    ruler: Ruler,
    column: usize,
}

impl Margin {
    fn is_filled_by(self, line: &Line) -> bool {
        self.ruler.width(line) == self.column
    }

    /// Whether the first word of `next` would not have fitted on `line`.
    fn pushes_word(self, line: &Line, next: &Line) -> bool {
        let word = next.body().split_whitespace().next().unwrap_or_default();
        // `fold` needs room for a space after the word too.
        self.ruler.width(line) + word.chars().count() + 2 > self.column
    }
}

enum Wrapping {
    None,
    /// As a terminal does it: at the margin, even within a word.
    AtColumn(Margin),
    /// As a mail program does it. Nothing tells which way of measuring it used.
    BetweenWords([Margin; 4]),
}

impl Wrapping {
    fn detect(lines: &[&Line], printed: &[Printed]) -> Result<Self, DumpError> {
        // Remarks around the dump may be longer than its margin, so only the tool's own lines are measured.
        let is_tools = |line: &Printed| line.key.is_some() || (line.text.contains(" cl_") && is_names(&line.text));
        let own: Vec<&Line> = (0..lines.len()).filter(|&at| is_tools(&printed[at])).map(|at| lines[at]).collect();
        let margins = Ruler::ALL
            .map(|ruler| Margin { ruler, column: own.iter().map(|line| ruler.width(line)).max().unwrap_or(0) });
        // The places where a line may have been broken: the next has no key, and is not an item of an indented list.
        let breaks: Vec<(&Line, &Line)> = (1..lines.len())
            .filter(|&next| !printed[next].is_keyed && !lines[next].body().starts_with("  "))
            .map(|next| (lines[next - 1], lines[next]))
            .collect();
        let count_pushed = |margin: Margin| breaks.iter().filter(|(line, next)| margin.pushes_word(line, next)).count();
        let count_filled = |margin: Margin| breaks.iter().filter(|(line, _)| margin.is_filled_by(line)).count();

        let fullest = margins.into_iter().rev().max_by_key(|&margin| count_filled(margin)).unwrap_or(margins[0]);
        let filled = count_filled(fullest);
        let splits_extension = |(line, next): &(&Line, &Line)| fullest.is_filled_by(line) && is_within_name(line, next);
        let pushed = count_pushed(fullest);
        // Breaks between words fall on the margin too, but only now and then.
        let is_telling = breaks.iter().any(splits_extension) || (filled > LEAST_BREAKS && filled == pushed);
        if filled >= LEAST_BREAKS && 2 * filled > pushed && is_telling {
            return Ok(Self::AtColumn(fullest));
        }
        if margins[0].column >= NARROWEST_MARGIN {
            let is_wrapped = margins.into_iter().any(|margin| count_pushed(margin) >= LEAST_BREAKS);
            return Ok(if is_wrapped { Self::BetweenWords(margins) } else { Self::None });
        }
        // Either all its lines are short, or the margin is so narrow that it parts keys from their values.
        let mut parted = printed.windows(2).filter(|pair| !pair[0].has_value && !pair[1].is_keyed);
        match parted.nth(LEAST_BREAKS) {
            Some(pair) => Err(DumpError::Wrapped { line: pair[0].number }),
            None => Ok(Self::None),
        }
    }

    /// What stood between a line and the next, if they were one.
    fn glue(&self, line: &Line, next: &Line) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::AtColumn(margin) => match margin.column.checked_sub(margin.ruler.width(line)) {
                Some(0) => Some(""),
                // Pasting drops the spaces at the end of a line.
                Some(1..=3) => Some(" "),
                _ => None,
            },
            Self::BetweenWords(margins) if margins.iter().any(|margin| margin.pushes_word(line, next)) => {
                Some(if ends_with_hyphen(line) { "" } else { " " })
            }
            Self::BetweenWords(_) => None,
        }
    }
}

/// Whether a break falls within a name such as `cl_khr_fp64`, as only one at a fixed column does.
fn is_within_name(line: &Line, next: &Line) -> bool {
    let before = line.body().rsplit(char::is_whitespace).next().unwrap_or_default();
    let after = next.body().split(char::is_whitespace).next().unwrap_or_default();
    let is_start_of_name = !before.is_empty() && (before.starts_with("cl") || "cl_".starts_with(before));
    is_start_of_name && !after.is_empty() && !after.starts_with("cl") && !after.starts_with("0x")
}

/// Many programs break a word after a hyphen.
pub(super) fn ends_with_hyphen(line: &Line) -> bool {
    line.body().strip_suffix('-').is_some_and(|before| before.ends_with(char::is_alphanumeric))
}

/// The text with single spaces, and without the marks of a quotation.
pub(super) fn unquoted(body: &str) -> String {
    one_line(body.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '>' | '`')).trim_end_matches('`'))
}

/// The lines that the tool printed. `first_number` is that of the first of `lines`.
pub(super) fn unwrapped(lines: &[Line], first_number: usize, style: Style) -> Result<Vec<Printed>, DumpError> {
    // Pasting may double the line ends.
    let (lines, pieces): (Vec<&Line>, Vec<Printed>) = (lines.iter().zip(first_number..))
        .filter(|(line, _)| !line.body().is_empty())
        .map(|(line, number)| {
            let text = unquoted(line.body());
            let (key, value) = style.split(&text).unzip();
            let is_keyed = key.is_some() || style.starts_unknown_key(line.body(), &text);
            (line, Printed { key, has_value: value != Some(""), is_keyed, text, number })
        })
        .unzip();
    let wrapping = Wrapping::detect(&lines, &pieces)?;
    let is_wrapped = !matches!(wrapping, Wrapping::None);

    let mut printed = Vec::new();
    let mut pieces = pieces.into_iter().enumerate().peekable();
    while let Some((index, first)) = pieces.next() {
        let mut body = lines[index].body().to_owned();
        while let Some((next, piece)) = pieces.peek()
            && !piece.is_keyed
        {
            // Pasting drops the spaces between a key and a break, so that the line seems to have had room.
            let lacks_value = body.len() < MAX_KEY_BYTES && matches!(style.split(&unquoted(&body)), Some((_, "")));
            let glue = match wrapping.glue(lines[next - 1], lines[*next]) {
                Some(glue) => glue,
                None if lacks_value && is_wrapped => " ",
                None => break,
            };
            let is_continued = match first.key {
                Some(Key::One(Param::Extensions)) => may_continue_extensions(&piece.text, glue),
                _ => first.is_keyed || glue.is_empty(),
            };
            if !is_continued {
                break;
            }
            body.extend([glue, lines[*next].body()]);
            pieces.next();
        }
        let text = unquoted(&body);
        let is_cut_short = pieces.peek().is_none();
        if is_wrapped && style.split(&text).is_none() && style.is_start_of_key(&text) && !is_cut_short {
            return Err(DumpError::Wrapped { line: first.number });
        }
        if !text.is_empty() {
            printed.push(Printed { text, ..first });
        }
    }
    Ok(printed)
}

/// Whether a text has nothing but names such as those of extensions.
pub(super) fn is_names(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | ' '))
}

/// The extensions come last, so what follows them may be a remark or a shell's prompt.
fn may_continue_extensions(text: &str, glue: &str) -> bool {
    is_names(text) && (glue.is_empty() || text.is_empty() || text.starts_with("cl"))
}
