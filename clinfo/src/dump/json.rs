//! Reads `clinfo --json`.

use serde_json::{Deserializer, Value};

use super::paste::Line;
use super::wrap::{LEAST_BREAKS, NARROWEST_MARGIN, Ruler, ends_with_hyphen};
use super::{Run, Section, value};
use crate::facts::{Fact, Facts, Param, SPECS, Shape};

/// How deep a device's object lies: root, "devices", a platform's entry, "online", the device.
const DEVICE_DEPTH: usize = 5;

/// Reads every dump among the lines.
pub(super) fn read(lines: &[Line]) -> Vec<Run> {
    let starts: Vec<usize> = (0..lines.len()).filter_map(|at| start_of_dump(lines, at)).collect();
    let mut runs = Vec::new();
    for (index, &start) in starts.iter().enumerate() {
        let end = starts.get(index + 1).copied().unwrap_or(lines.len());
        runs.extend(read_one(&lines[start..end], start));
    }
    runs
}

/// The line with a dump's opening brace, if its first key is on line `at`.
fn start_of_dump(lines: &[Line], at: usize) -> Option<usize> {
    let (before, _) = lines[at].body().split_once("\"platforms\"")?;
    if before.trim().is_empty() {
        let brace = lines[..at].iter().rposition(|line| !line.body().trim().is_empty())?;
        lines[brace].body().trim_end().ends_with('{').then_some(brace)
    } else {
        before.trim_end().ends_with('{').then_some(at)
    }
}

/// The document at the start of a text, which may go on with anything.
fn first_value(json: &str) -> Option<serde_json::Result<Value>> {
    Deserializer::from_str(from_opening_brace(json)?).into_iter().next()
}

fn from_opening_brace(text: &str) -> Option<&str> {
    Some(&text[text[..text.find("\"platforms\"")?].rfind('{')?..])
}

/// The document as it was before its lines were wrapped. JSON has no line end within a string, so those tell how.
fn unwrapped(lines: &[Line]) -> Option<Value> {
    let mut broken = Vec::new();
    let mut in_string = false;
    for line in lines.iter().take_while(|line| line.body().trim_end() != "}") {
        let quotes = line.body().matches('"').count() - line.body().matches("\\\"").count();
        in_string ^= quotes % 2 == 1;
        if in_string {
            broken.push(line);
        }
    }
    if broken.len() < LEAST_BREAKS {
        return None;
    }
    let widest = |ruler: Ruler| broken.iter().map(|line| ruler.width(line)).max().unwrap_or(0);
    // Wrapped at a column, each fills the margin, but for a space that pasting has dropped.
    let margin = Ruler::ALL
        .into_iter()
        .map(|ruler| (ruler, widest(ruler)))
        .find(|&(ruler, column)| broken.iter().all(|line| ruler.width(line) + 1 >= column));
    if margin.is_none() && widest(Ruler::ALL[0]) < NARROWEST_MARGIN {
        return None;
    }
    let mut json = String::new();
    for line in lines {
        let is_within_word = match margin {
            Some((ruler, column)) => ruler.width(line) == column,
            None => ends_with_hyphen(line),
        };
        json.extend([line.body(), if is_within_word { "" } else { " " }]);
    }
    first_value(&json)?.ok()
}

/// Reads one dump. Of one that breaks off, the whole values are kept.
fn read_one(lines: &[Line], first_line: usize) -> Option<Run> {
    let text = lines.iter().map(Line::body).collect::<Vec<_>>().join("\n");
    let json = from_opening_brace(&text)?;
    let mut run = Run { first_line, ..Run::default() };
    let root = match first_value(json)?.or_else(|error| unwrapped(lines).ok_or(error)) {
        Ok(root) => root,
        Err(error) => {
            let line = first_line + error.line();
            let what = if error.is_eof() { "is cut short" } else { "is malformed, and is read only as far as a fault" };
            run.notes.push(format!("the JSON {what} at line {line}, column {}", error.column()));
            let before: usize = json.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            serde_json::from_slice(&closed(json.as_bytes().get(..before + error.column())?)).unwrap_or_default()
        }
    };
    let platforms = list(&root["platforms"]);
    run.platform_count = (run.notes.is_empty() || root.get("devices").is_some()).then_some(platforms.len() as u64);
    for (index, entry) in list(&root["devices"]).iter().enumerate() {
        let name = platforms.get(index).and_then(|platform| platform["CL_PLATFORM_NAME"].as_str()).map(String::from);
        let devices = list(&entry["online"]).iter().map(facts).collect();
        run.sections.push(Section { index, name, device_count: None, devices });
    }
    Some(run)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The start of a document, up to its last whole parameter, with its brackets closed.
fn closed(json: &[u8]) -> Vec<u8> {
    let (mut open, mut in_string, mut escaped) = (Vec::new(), false, false);
    let (mut end, mut closers) = (0, Vec::new());
    for (at, &byte) in json.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' => open.push(b'}'),
            b'[' => open.push(b']'),
            b'}' | b']' => drop(open.pop()),
            b',' if open.len() <= DEVICE_DEPTH => (end, closers) = (at, open.clone()),
            _ => {}
        }
    }
    json[..end].iter().chain(closers.iter().rev()).copied().collect()
}

fn facts(device: &Value) -> Facts {
    let mut facts = Facts::default();
    for spec in SPECS {
        if let Some(fact) = fact(spec.param, &device[spec.name]) {
            facts.set(spec.param, fact);
        }
    }
    facts
}

fn fact(param: Param, json: &Value) -> Option<Fact> {
    match json {
        Value::Null => None,
        Value::String(text) => value::parse(param, text),
        Value::Bool(flag) => Some(Fact::Numbers(vec![u64::from(*flag)])),
        Value::Number(number) => Some(Fact::Numbers(vec![number.as_u64()?])),
        Value::Array(items) => items.iter().map(Value::as_u64).collect::<Option<_>>().map(Fact::Numbers),
        Value::Object(names) if param.spec().shape == Shape::Names => {
            Some(Fact::Text(names.keys().map(String::as_str).collect::<Vec<_>>().join(" ")))
        }
        Value::Object(_) => fact(param, &json["raw"]),
    }
}
