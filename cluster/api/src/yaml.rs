//! YAML as Kubernetes's components read it: version 1.1, where a bare `yes` is a boolean and not a
//! string.

use anyhow::Result;
use serde_json::Value;

/// A control character that makes serde_yaml, which writes version 1.2, put a string between double
/// quotes.
const QUOTE_MARKER: char = '\u{1}';
/// How a string that begins with the marker starts in serde_yaml's output.
const ESCAPED_QUOTE_MARKER: &str = "\"\\x01";

pub fn read(text: &str) -> Result<Value> {
    Ok(serde_json::to_value(muster_inventory::parse_yaml(text, "the document")?.value)?)
}

pub fn write(value: &Value) -> Result<String> {
    Ok(serde_yaml::to_string(&mark_ambiguous_strings(value))?.replace(ESCAPED_QUOTE_MARKER, "\""))
}

fn mark_ambiguous_strings(value: &Value) -> Value {
    let mark = |text: &str| {
        let looks_like_boolean =
            ["y", "n", "yes", "no", "on", "off"].contains(&text.to_lowercase().as_str());
        let looks_like_number = text.contains(['_', ':'])
            && text.chars().all(|c| c.is_ascii_digit() || "_:".contains(c));
        if looks_like_boolean || looks_like_number {
            format!("{QUOTE_MARKER}{text}")
        } else {
            text.to_owned()
        }
    };
    match value {
        Value::String(text) => mark(text).into(),
        Value::Array(items) => items.iter().map(mark_ambiguous_strings).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| (mark(key), mark_ambiguous_strings(value))).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strings_stay_strings_and_booleans_stay_booleans() {
        let value = json!({ "on": ["yes", "N", "1_000", "1:30", "true", "0644", "note", true] });
        let text = write(&value).unwrap();
        assert_eq!(
            text,
            "\"on\":\n- \"yes\"\n- \"N\"\n- \"1_000\"\n- \"1:30\"\n- 'true'\n- '0644'\n- note\n- true\n"
        );
        assert_eq!(read(&text).unwrap(), value);
        assert_eq!(read("a: no").unwrap(), json!({ "a": false }));
    }
}
