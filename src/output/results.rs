//! A task's result as JSON, laid out as Ansible prints it.

use std::io::{self, Write};

use muster_events::PlayResult;
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter};
use serde_json::{Serializer, Value};

use super::printable;

/// Writes JSON on one line, with the spacing that Python uses.
struct OneLine;

impl Formatter for OneLine {
    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

pub fn dump(value: &Value, pretty: bool) -> String {
    let mut value = value.clone();
    let mut out = Vec::new();
    value.sort_all_objects();
    match pretty {
        true => value
            .serialize(&mut Serializer::with_formatter(
                &mut out,
                PrettyFormatter::with_indent(b"    "),
            ))
            .ok(),
        false => value.serialize(&mut Serializer::with_formatter(&mut out, OneLine)).ok(),
    };
    printable(&String::from_utf8_lossy(&out))
}

/// A task's result without the fields that the line around it already conveys.
pub fn displayed_result(play: &PlayResult) -> Value {
    let mut result = play.result.clone();
    if let Some(values) = result.as_object_mut() {
        let loop_variables = ["ansible_loop_var", "ansible_index_var"]
            .map(|key| values.get(key).and_then(Value::as_str).map(String::from));
        let is_loop_variable = |key: &str| {
            key.starts_with("ansible_loop")
                || key == "ansible_index_var"
                || loop_variables.iter().flatten().any(|name| name == key)
        };
        let is_debug = play.show && play.module.rsplit('.').next() == Some("debug");
        let has_message = values.contains_key("msg");
        values.retain(|key, _| {
            !["failed", "skipped"].contains(&key.as_str())
                && !(is_debug && (key == "changed" || has_message && is_loop_variable(key)))
        });
        values.retain(|key, _| !play.looped || key != "results");
    }
    result
}
