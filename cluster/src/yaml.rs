//! YAML as Kubernetes's programs read it: version 1.1, where a bare `yes` is no text.

use anyhow::Result;
use serde_json::Value;

/// Makes serde_yaml, which writes version 1.2, put a text between double quotes.
const MARK: (char, &str) = ('\u{1}', "\"\\x01");

pub fn read(text: &str) -> Result<Value> {
    Ok(serde_json::to_value(muster_inventory::parse_yaml(text, "the document")?.value)?)
}

pub fn write(value: &Value) -> Result<String> {
    Ok(serde_yaml::to_string(&marked(value))?.replace(MARK.1, "\""))
}

fn marked(value: &Value) -> Value {
    let mark = |text: &str| {
        let is_word = ["y", "n", "yes", "no", "on", "off"].contains(&text.to_lowercase().as_str());
        let is_number = text.contains(['_', ':'])
            && text.chars().all(|c| c.is_ascii_digit() || "_:".contains(c));
        if is_word || is_number { format!("{}{text}", MARK.0) } else { text.to_owned() }
    };
    match value {
        Value::String(text) => mark(text).into(),
        Value::Array(items) => items.iter().map(marked).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| (mark(key), marked(value))).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text_and_a_switch_a_switch() {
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
