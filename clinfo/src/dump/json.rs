//! Reads `clinfo --json`.

use serde_json::{Deserializer, Value};

use super::{Run, Section, value};
use crate::facts::{Fact, Facts, Param, SPECS, Shape};

/// How deep a device's object lies: root, "devices", a platform's entry, "online", the device.
const DEVICE_DEPTH: usize = 5;

/// Reads the dump in the text, if it holds one. Of one that breaks off, the whole values are kept.
pub(super) fn read(text: &str) -> Option<Run> {
    let start = text.match_indices("\"platforms\"").find_map(|(at, _)| text[..at].trim_end().strip_suffix('{'))?.len();
    let json = &text[start..];
    let mut run = Run::default();
    let root = match Deserializer::from_str(json).into_iter::<Value>().next()? {
        Ok(root) => root,
        Err(error) => {
            let line = text[..start].matches('\n').count() + error.line();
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
