//! Reads the three text formats, as people paste them.

use std::ops::Range;

use super::keys::{Key, Style};
use super::paste::Line;
use super::value::{self, numbers};
use super::wrap::{Printed, is_names, unquoted, unwrapped};
use super::{Run, Section};
use crate::catalog::knows_extension;
use crate::facts::{Fact, Facts, Param, Shape};
use crate::target::derive::mentions;

/// The longest text that is taken for the rest of a name or a version, and not for a driver's message.
const MAX_STRAY_BYTES: usize = 100;

/// Reads every run of the tool. Lines that are not the tool's are passed over.
///
/// `unterminated` says that the last line has no line end, and so may have been cut short.
pub(super) fn read(lines: &[Line], unterminated: bool) -> Vec<Run> {
    let text = Text { lines, plain: lines.iter().map(|line| unquoted(line.body())).collect(), unterminated };
    let headings: Vec<(usize, Style)> = (0..lines.len()).filter_map(|at| Some((at, text.heading_at(at)?))).collect();
    let Some(&(first_heading, _)) = headings.first() else {
        let whole = 0..lines.len();
        let (run, end) = text.run(whole.clone(), text.likeliest_style(whole));
        return [run].into_iter().chain(text.excerpt(end..lines.len())).collect();
    };
    let mut runs = Vec::from_iter(text.excerpt(0..first_heading));
    for (index, &(start, style)) in headings.iter().enumerate() {
        let next_heading = headings.get(index + 1).map_or(lines.len(), |next| next.0);
        let (run, end) = text.run(start..next_heading, style);
        runs.push(run);
        runs.extend(text.excerpt(end..next_heading));
    }
    runs
}

struct Text<'a> {
    lines: &'a [Line],
    /// Each line with single spaces.
    plain: Vec<String>,
    unterminated: bool,
}

impl Text<'_> {
    /// The format whose first line this is, if it is one.
    fn heading_at(&self, at: usize) -> Option<Style> {
        if !self.plain[at].starts_with(['N', '#']) {
            return None;
        }
        Style::ALL.into_iter().find(|style| match style.split(&self.plain[at]) {
            // A narrow margin puts the count on the next line.
            Some((Key::PlatformCount, "")) => self.plain.get(at + 1).is_some_and(|next| next.parse::<u32>().is_ok()),
            Some((Key::PlatformCount, count)) => numbers(count).len() == 1,
            _ => false,
        })
    }

    /// Lines without a heading are in the format whose keys they use most.
    fn likeliest_style(&self, range: Range<usize>) -> Style {
        let uses = |style: &Style| self.plain[range.clone()].iter().filter(|line| style.split(line).is_some()).count();
        Style::ALL.into_iter().max_by_key(uses).unwrap_or(Style::Human)
    }

    /// Reads one run, and tells where its devices end.
    fn run(&self, range: Range<usize>, style: Style) -> (Run, usize) {
        let is_trailer = |&at: &usize| matches!(style.split(&self.plain[at]), Some((Key::End, _)));
        let end = range.clone().find(is_trailer).unwrap_or(range.end);
        let mut run = match unwrapped(&self.lines[range.start..end], range.start + 1, style) {
            Ok(printed) => Reader::new(style).read(&printed, self.unterminated && end == self.lines.len()),
            Err(error) => Run { refusal: Some(error), ..Run::default() },
        };
        run.first_line = range.start;
        (run, end)
    }

    /// The devices that were pasted without a heading beside a whole dump, if there are any.
    ///
    /// Remarks and a dump's trailer name devices too, so only a name with a vendor after it starts one.
    fn excerpt(&self, range: Range<usize>) -> Option<Run> {
        let style = self.likeliest_style(range.clone());
        let mut opener = None;
        for at in range.clone() {
            match (style.split(&self.plain[at]), opener) {
                (Some((Key::One(param), _)), _) if param == style.opener() => opener = Some(at),
                (Some((Key::One(Param::Vendor | Param::VendorId), _)), Some(start)) => {
                    return Some(self.run(start..range.end, style).0);
                }
                (Some(_), _) => opener = None,
                (None, _) => {}
            }
        }
        None
    }
}

/// Whether a line reads as a message from a driver or a compiler, and not as a piece of a name.
fn is_message(line: &str) -> bool {
    const WORDS: [&str; 9] = ["warning", "warnings", "error", "errors", "failed", "cannot", "found", "not", "no"];
    let is_punctuated =
        line.contains(": ") || line.ends_with([':', '!']) || line.starts_with(['[', '<', '*', '=', '$']);
    let is_sentence = line.ends_with('.') && line.split(' ').any(|word| word.starts_with(char::is_lowercase));
    is_punctuated || is_sentence || line.len() > MAX_STRAY_BYTES || mentions(line, &WORDS)
}

struct Reader {
    style: Style,
    run: Run,
    /// The platforms' names so far: first those of the heading, then one before each list of devices.
    names: Vec<String>,
    /// How many of them are the heading's.
    heading: Option<usize>,
    /// Whether lines belong to the last device.
    in_device: bool,
    offline: bool,
    floats: Option<Param>,
}

impl Reader {
    fn new(style: Style) -> Self {
        Self {
            style,
            run: Run::default(),
            names: Vec::new(),
            heading: None,
            in_device: false,
            offline: false,
            floats: None,
        }
    }

    fn read(mut self, lines: &[Printed], unterminated: bool) -> Run {
        let mut rest = lines;
        while let Some((line, after)) = rest.split_first() {
            rest = after;
            let Some((key, value)) = self.style.split(&line.text) else { continue };
            let mut value = value.to_owned();
            let strays = rest.iter().take_while(|line| !line.is_keyed).count();
            let is_whole = self.continue_value(key, &mut value, &rest[..strays]);
            let maybe_cut =
                unterminated && rest.len() == strays && (strays == 0 || value.ends_with(&rest[strays - 1].text));
            rest = &rest[strays..];
            match key {
                Key::One(Param::Extensions) if maybe_cut => self.last_extensions(&value),
                // Half a number would read as another number.
                _ if !is_whole || (maybe_cut && key != Key::PlatformCount) => {}
                _ => self.take(key, value.trim_start()),
            }
        }
        self.run
    }

    /// Adds to a value what belongs to it of the lines up to the next key. Returns false if its end is in doubt.
    ///
    /// Those lines are the items of a list, a driver's messages, or the rest of a line that was broken where no margin
    /// explains it.
    fn continue_value(&mut self, key: Key, value: &mut String, strays: &[Printed]) -> bool {
        let Some(first) = strays.first() else { return true };
        match key {
            Key::One(Param::Features) => {
                // A line may start with the version of the feature before. Those are dropped when the list is parsed.
                let is_listed = |text: &str| value::starts_with_feature(text) || text.starts_with(['0', '(']);
                for stray in strays.iter().filter(|stray| is_listed(&stray.text)) {
                    value.extend([" ", &stray.text]);
                }
            }
            Key::One(Param::Extensions) => self.continue_extensions(value, strays),
            Key::PlatformName => self.continue_text(value, strays),
            Key::One(param) if param.spec().shape == Shape::Text => self.continue_text(value, strays),
            Key::Other | Key::Offline | Key::End => {}
            _ if value.is_empty() && !is_message(&first.text) => value.push_str(&first.text),
            _ => {
                for stray in strays {
                    if !value::is_rest_of_words(value, &stray.text) {
                        break;
                    }
                    value.extend([if value.ends_with('-') { "" } else { " " }, &stray.text]);
                }
                if value::may_be_rest_of_number(value, &first.text) {
                    let (number, text) = (first.number, &first.text);
                    self.run.notes.push(format!(
                        "line {number} (`{text}`) may be the wrapped rest of `{value}`, which is left unknown; join them"
                    ));
                    return false;
                }
            }
        }
        true
    }

    fn continue_text(&mut self, value: &mut String, strays: &[Printed]) {
        for Printed { text, number, .. } in strays {
            let is_unclosed = value.matches('(').count() > value.matches(')').count();
            let is_certain = (value.is_empty() && !is_message(text)) || (is_unclosed && text.contains(')'));
            if value.len() > 2 * MAX_STRAY_BYTES || (is_message(text) && !is_certain) {
                return;
            }
            if !is_certain {
                self.run.notes.push(format!("line {number} (`{text}`) was read as the wrapped rest of `{value}`"));
            }
            value.extend([if value.ends_with('-') { "" } else { " " }, text]);
        }
    }

    fn continue_extensions(&mut self, list: &mut String, strays: &[Printed]) {
        for Printed { text, number, .. } in strays {
            let last = list.rsplit(' ').next().unwrap_or_default();
            let first = text.split(' ').next().unwrap_or_default();
            if !is_names(text) {
                continue;
            } else if text.starts_with("cl_") || text.starts_with("cles_") {
                list.extend([" ", text]);
            } else if text.contains('_') || text.ends_with(" c") || text.ends_with(" cl") {
                // A terminal wraps in the middle of a word.
                list.push_str(text);
            } else if knows_extension(&format!("{last}{first}")) {
                list.push_str(text);
                return;
            } else {
                if first == text && !knows_extension(last) {
                    self.run.notes.push(format!("line {number} (`{text}`) may be the wrapped rest of `{last}`"));
                }
                return;
            }
        }
    }

    fn device(&mut self) -> Option<&mut Facts> {
        self.run.sections.last_mut()?.devices.last_mut().filter(|_| self.in_device)
    }

    /// Takes a list of extensions with which the text ends, and which may or may not be whole.
    fn last_extensions(&mut self, list: &str) {
        let (whole, last) = list.rsplit_once(' ').unwrap_or(("", list));
        let list = if knows_extension(last) { list } else { whole };
        let Some(device) = self.device() else { return };
        let shows_fp64 = list.split(' ').any(|name| name == "cl_khr_fp64")
            || device.has(Param::DoubleConfig)
            || device.number(Param::PreferredDouble) == Some(0);
        if shows_fp64 && !list.is_empty() {
            device.set(Param::Extensions, Fact::Text(list.into()));
            self.run.notes.push("the dump ends within a list of extensions, so some may be missing".into());
        }
    }

    fn take(&mut self, key: Key, value: &str) {
        match key {
            Key::PlatformCount => self.run.platform_count = numbers(value).first().copied(),
            Key::PlatformName => {
                self.in_device = false;
                self.names.push(value.into());
            }
            Key::DeviceCount => self.open_platform(numbers(value).first().copied()),
            Key::Offline => (self.offline, self.in_device) = (true, false),
            Key::One(param) if param == self.style.opener() => self.open_device(param, value),
            _ => self.record(key, value),
        }
    }

    fn open_platform(&mut self, device_count: Option<u64>) {
        let heading = *self.heading.get_or_insert(self.names.len().saturating_sub(1));
        let name = self.names.drain(heading..).next_back();
        let next = self.run.sections.last().map_or(0, |section| section.index + 1);
        // People cut out the platforms that they think do not matter; the heading still tells the index.
        let skipped =
            self.names.iter().skip(next).take(super::MAX_DEVICES).position(|listed| Some(listed) == name.as_ref());
        self.run.sections.push(Section { index: next + skipped.unwrap_or(0), name, device_count, devices: Vec::new() });
        (self.offline, self.in_device) = (false, false);
    }

    fn open_device(&mut self, param: Param, value: &str) {
        // rocminfo, often pasted alongside, has a "Device Type:" too.
        if self.offline || self.style == Style::Amd && !value.starts_with("CL_DEVICE_TYPE") {
            self.in_device = false;
            return;
        }
        if self.run.sections.is_empty() {
            self.open_platform(None);
        }
        if let Some(section) = self.run.sections.last_mut() {
            section.devices.push(Facts::default());
        }
        (self.in_device, self.floats) = (true, None);
        self.record(Key::One(param), value);
    }

    fn record(&mut self, key: Key, text: &str) {
        if let Key::Floats(param) = key {
            self.floats = Some(param);
        }
        let floats = self.floats;
        let Some(device) = self.device() else { return };
        let mut set = |param, text: &str| value::parse(param, text).map(|fact| device.set(param, fact));
        match key {
            Key::One(param) => drop(set(param, text)),
            Key::BitsAndOrder => {
                set(Param::AddressBits, text);
                text.split_once(", ").and_then(|(_, order)| set(Param::LittleEndian, order.split('-').next()?));
            }
            Key::Several(params) => {
                for (&param, number) in params.iter().zip(numbers(text)) {
                    device.set(param, Fact::Numbers(vec![number]));
                }
            }
            Key::Entry(param) => device.numbers_mut(param, |entries| entries.extend(numbers(text).first())),
            Key::Floats(param) if text == "(n/a)" => device.set(param, Fact::Numbers(vec![0])),
            Key::FloatBit(bit) => {
                if let (Some(param), Some(flag)) = (floats, value::flag(text)) {
                    device.numbers_mut(param, |bits| *bits = vec![bits.first().unwrap_or(&0) | flag << bit]);
                }
            }
            _ => {}
        }
    }
}
