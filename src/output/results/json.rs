//! JSON with sorted keys and Python's spacing.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter};
use serde_json::{Serializer, Value};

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

/// JSON that leaves every letter as it is. Without `indent` it is on one line.
pub fn for_people(value: Value, indent: Option<usize>) -> String {
    escaped(spaced(value, indent), char::is_control)
}

/// JSON in ASCII.
pub fn for_programs(value: Value, indent: Option<usize>) -> String {
    escaped(spaced(value, indent), is_beyond_ascii)
}

/// JSON in ASCII on one line, with no spaces.
pub fn compact(mut value: Value) -> String {
    value.sort_all_objects();
    escaped(value.to_string(), is_beyond_ascii)
}

fn is_beyond_ascii(c: char) -> bool {
    c > '~'
}

fn spaced(mut value: Value, indent: Option<usize>) -> String {
    value.sort_all_objects();
    let mut out = Vec::new();
    // Writing a `Value` to memory cannot fail.
    match indent {
        Some(indent) => {
            let spaces = " ".repeat(indent);
            let formatter = PrettyFormatter::with_indent(spaces.as_bytes());
            value.serialize(&mut Serializer::with_formatter(&mut out, formatter)).ok()
        }
        None => value.serialize(&mut Serializer::with_formatter(&mut out, OneLine)).ok(),
    };
    String::from_utf8(out).unwrap_or_default()
}

/// Escapes further characters. Those above ASCII's printable ones can only be inside strings.
fn escaped(json: String, must_escape: fn(char) -> bool) -> String {
    let is_escaped = |c: char| is_beyond_ascii(c) && must_escape(c);
    if !json.contains(is_escaped) {
        return json;
    }
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if is_escaped(c) {
            text.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            text.push(c);
        }
    }
    text
}
