//! Reads the three text formats, as people paste them.

use super::keys::{Key, Style};
use super::value::{self, numbers};
use super::{Run, Section};
use crate::facts::{Fact, Facts, Param, Shape, one_line};

/// Reads every run of the tool in the text. Lines that are not the tool's are passed over.
pub(super) fn read(text: &str) -> Vec<Run> {
    let lines: Vec<String> = text.lines().flat_map(|line| line.split('\r')).map(unquoted).collect();
    let starts = |line: &String| {
        let opens =
            |style: &Style| matches!(style.split(line), Some((Key::PlatformCount, count)) if numbers(count).len() == 1);
        Style::ALL.into_iter().find(opens)
    };
    let mut bounds: Vec<(usize, Style)> =
        lines.iter().enumerate().filter_map(|(at, line)| Some((at, starts(line)?))).collect();
    if bounds.is_empty() {
        // An excerpt without the heading is in the format whose keys it uses most.
        let uses = |style: &Style| lines.iter().filter(|line| style.split(line).is_some()).count();
        bounds.extend(Style::ALL.into_iter().max_by_key(uses).map(|style| (0, style)));
    }
    let ends = bounds.iter().skip(1).map(|&(at, _)| at).chain([lines.len()]);
    let unterminated = !text.trim_end_matches([' ', '\t']).ends_with(['\n', '\r']);
    (bounds.iter().zip(ends))
        .map(|(&(start, style), end)| Reader::new(style).read(&lines[start..end], unterminated && end == lines.len()))
        .collect()
}

/// A line with single spaces, and without the marks of a quotation or the colours of a terminal.
fn unquoted(line: &str) -> String {
    let mut pieces = line.split("\u{1b}[");
    let first = pieces.next().unwrap_or_default();
    let uncoloured = pieces.map(|piece| piece.split_once(char::is_alphabetic).map_or("", |(_, rest)| rest));
    let plain: String = [first].into_iter().chain(uncoloured).collect();
    one_line(
        plain
            .trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '>' | '`' | '\u{feff}'))
            .trim_end_matches('`'),
    )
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

    fn read(mut self, lines: &[String], unterminated: bool) -> Run {
        let mut rest = lines;
        while let Some((line, after)) = rest.split_first() {
            rest = after;
            let Some((key, value)) = self.style.split(line) else { continue };
            let mut value = value.to_owned();
            while let Some(next) = rest.iter().position(|line| !line.is_empty()) {
                // Pasting may double the line ends, but no word is split by an empty line.
                match self.continues(key, &value, &rest[next]) {
                    Some(glue) if next == 0 || !glue.is_empty() => value.extend([glue, &rest[next]]),
                    _ => break,
                }
                rest = &rest[next + 1..];
            }
            let maybe_cut = unterminated && rest.is_empty();
            match key {
                Key::End => break,
                Key::One(Param::Extensions) if maybe_cut => self.last_extensions(&value),
                // Half a number would read as another number.
                _ if maybe_cut && key != Key::PlatformCount => {}
                _ => self.take(key, value.trim_start()),
            }
        }
        self.run
    }

    /// What joins `next` to a value, if it is the rest of that value.
    fn continues(&self, key: Key, value: &str, next: &str) -> Option<&'static str> {
        let Key::One(param) = key else { return None };
        if self.style.split(next).is_some() {
            return None;
        }
        let is_name = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_extension = |word: &str| word.starts_with("cl_") || word.starts_with("cles_");
        match param {
            Param::Features => value::starts_with_feature(next).then_some(" "),
            Param::Extensions if !next.split(' ').all(is_name) => None,
            Param::Extensions if is_extension(next) => Some(" "),
            // A terminal wraps in the middle of a word.
            Param::Extensions => (next.contains('_') || next.ends_with(" c") || next.ends_with(" cl")).then_some(""),
            Param::Name => {
                let unclosed = value.len() < 256 && value.matches('(').count() > value.matches(')').count();
                (value.is_empty() || unclosed && next.contains(')')).then_some(" ")
            }
            _ => {
                let is_number = param.spec().shape != Shape::Text && next.starts_with(|c: char| c.is_ascii_digit());
                (value.is_empty() && is_number).then_some("")
            }
        }
    }

    fn device(&mut self) -> Option<&mut Facts> {
        self.run.sections.last_mut()?.devices.last_mut().filter(|_| self.in_device)
    }

    /// Takes a list of extensions with which the text ends, and which may or may not be whole.
    fn last_extensions(&mut self, list: &str) {
        let (whole, last) = list.rsplit_once(' ').unwrap_or(("", list));
        let list = if crate::catalog::knows_extension(last) { list } else { whole };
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
