//! Writes a snapshot, with the grounds of each conclusion as a comment.

use std::fmt::Write;

use serde::Serialize;
use serde_json::{Map, Value};

use super::FORMAT;
use crate::{Derived, Target};

/// Lists longer than this get a line for each item, which suits version control.
const LINE_WIDTH: usize = 110;

impl Target {
    /// Writes the snapshot. Equal targets give equal text.
    pub fn to_toml(&self) -> String {
        let mut text = format!("format = {FORMAT}\n");
        write_table(&mut text, "device", &table_of(&self.device));
        text.push_str("\n[derived]\n");
        let values = table_of(&self.derived);
        for (key, grounds) in self.grounds() {
            let _ = writeln!(text, "{:<29} # {grounds}", format!("{key} = {}", literal(&values[key])));
        }
        for key in ["standard_vectors", "inherited_defects"] {
            if let Some(value) = values.get(key) {
                write_value(&mut text, key, value);
            }
        }
        text
    }

    /// Each key of `[derived]`, and where its value came from.
    pub fn grounds(&self) -> Vec<(&'static str, String)> {
        let (concluded, grounds) = Derived::conclude(&self.device);
        let (concluded, written) = (table_of(&concluded), table_of(&self.derived));
        let explain = |(key, why): (&'static str, &str)| match &concluded[key] {
            value if *value == written[key] => (key, why.to_owned()),
            value => (key, format!("as written; [device] alone gives {value}")),
        };
        grounds.map(explain).into()
    }
}

/// The fields of a struct, in the order of their declaration.
pub(crate) fn table_of(data: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(data) {
        Ok(Value::Object(table)) => table,
        _ => unreachable!("the parts of a target are structs of plain data"),
    }
}

fn write_table(text: &mut String, path: &str, table: &Map<String, Value>) {
    let _ = writeln!(text, "\n[{path}]");
    for (key, value) in table.iter().filter(|(_, value)| !value.is_null() && !value.is_object()) {
        write_value(text, key, value);
    }
    for (key, value) in table {
        if let Value::Object(inner) = value {
            write_table(text, &format!("{path}.{key}"), inner);
        }
    }
}

fn write_value(text: &mut String, key: &str, value: &Value) {
    let line = format!("{key} = {}", literal(value));
    let _ = match value {
        Value::Array(items) if line.len() > LINE_WIDTH => {
            let items: Vec<String> = items.iter().map(literal).collect();
            writeln!(text, "{key} = [\n    {},\n]", items.join(",\n    "))
        }
        _ => writeln!(text, "{line}"),
    };
}

/// A value as TOML spells it.
pub(crate) fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => toml::Value::from(text.as_str()).to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}
