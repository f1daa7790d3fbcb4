//! A result as YAML, with each text of several lines as a block. All else is left to `to_yaml`.

use muster_values::yaml::{YamlStyle, to_yaml};
use muster_values::{Map, Value as YamlValue};
use serde_json::Value;

const TAB_STOP: usize = 8;

#[derive(Clone, Copy)]
pub struct Layout {
    /// The indentation of each level, from 2 to 9.
    pub step: usize,
    pub width: usize,
    /// Whether texts may be altered, and repeated ones left out, to be easier to read.
    pub is_lossy: bool,
}

impl Layout {
    pub fn document(self, mut result: Value) -> String {
        for stream in ["stdout", "stderr"].into_iter().filter(|_| self.is_lossy) {
            if result.get(stream).is_some()
                && let Some(lines) = result.get_mut(format!("{stream}_lines"))
            {
                *lines = "<omitted>".into();
            }
        }
        result.sort_all_objects();
        self.collection(&result)
    }

    /// A list or a dictionary that starts in the first column.
    fn collection(self, value: &Value) -> String {
        match value {
            Value::Object(entries) if has_block(value) => {
                entries.iter().map(|(key, value)| self.entry(key, value)).collect()
            }
            Value::Array(items) if has_block(value) => {
                items.iter().map(|item| self.item(item)).collect()
            }
            _ => self.plain(yaml_value(value)),
        }
    }

    fn entry(self, key: &str, value: &Value) -> String {
        let entry_of = |value| self.plain(Map::from_iter([(key.into(), value)]).into());
        if !has_block(value) {
            return entry_of(yaml_value(value));
        }
        let with_null = entry_of(YamlValue::Null);
        let head = with_null.trim_end_matches(" null\n");
        match value {
            Value::String(text) => match self.block(text) {
                Ok(block) => format!("{head} {block}"),
                Err(text) => entry_of(text.into()),
            },
            Value::Array(_) => format!("{head}\n{}", self.collection(value)),
            _ => format!("{head}\n{}", self.nested(value)),
        }
    }

    fn item(self, value: &Value) -> String {
        let item_of = |value| self.plain(vec![value].into());
        match value {
            _ if !has_block(value) => item_of(yaml_value(value)),
            Value::String(text) => match self.block(text) {
                Ok(block) => format!("- {block}"),
                Err(text) => item_of(text.into()),
            },
            _ => self.nested(value).replacen(' ', "-", 1),
        }
    }

    fn nested(self, value: &Value) -> String {
        let narrower = Self { width: self.width.saturating_sub(self.step), ..self };
        indented(&narrower.collection(value), self.step)
    }

    /// A literal block. If the text cannot be one, the error is the text to write in quotes.
    fn block(self, text: &str) -> Result<String, String> {
        let text = if self.is_lossy { tidied(text) } else { text.to_owned() };
        let has_space_at_line_end = text.ends_with(' ') || text.contains(" \n");
        if text.is_empty() || has_space_at_line_end || text.contains(is_special) {
            return Err(text);
        }
        let step = text.starts_with([' ', '\n']).then(|| self.step.to_string());
        let ending = match text.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        };
        let lines = indented(&text, self.step);
        let line_end = if text.ends_with('\n') { "" } else { "\n" };
        Ok(format!("|{}{ending}\n{lines}{line_end}", step.unwrap_or_default()))
    }

    fn plain(self, value: YamlValue) -> String {
        let style = YamlStyle { indent: self.step, width: self.width, ..YamlStyle::default() };
        to_yaml(&value, style).unwrap_or_else(|error| format!("# {error}\n"))
    }
}

/// Indents each line that is not empty.
pub fn indented(text: &str, spaces: usize) -> String {
    let indent = |line: &str| match line {
        "\n" => line.to_owned(),
        _ => " ".repeat(spaces) + line,
    };
    text.split_inclusive('\n').map(indent).collect()
}

fn has_block(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\n'),
        Value::Array(items) => items.iter().any(has_block),
        Value::Object(entries) => entries.values().any(has_block),
        _ => false,
    }
}

fn yaml_value(value: &Value) -> YamlValue {
    YamlValue::from_json(value.clone())
}

/// Whether a character can be written only as an escape.
fn is_special(c: char) -> bool {
    c != '\n' && c.is_control()
        || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}'..='\u{ffff}')
}

/// Removes all that would keep a text from being a block.
fn tidied(text: &str) -> String {
    let tidy_line = |line: &str| {
        let mut tidy = String::new();
        let mut column = 0;
        for c in line.chars() {
            if c == '\t' {
                let spaces = TAB_STOP - column % TAB_STOP;
                tidy += &" ".repeat(spaces);
                column += spaces;
            } else if !is_special(c) {
                tidy.push(c);
                column += 1;
            }
        }
        tidy.trim_end_matches(' ').to_owned()
    };
    Vec::from_iter(text.trim_end().split('\n').map(tidy_line)).join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn results() -> impl Strategy<Value = Value> {
        let text = || "[a:#' \n\t\u{1b}é-]{0,8}";
        text().prop_map(Value::from).prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #[test]
        fn yaml_that_is_not_lossy_reads_back_the_same(value in results(), step in 2_usize..6) {
            let result = serde_json::json!({ "msg": value });
            let text = Layout { step, width: 80, is_lossy: false }.document(result.clone());
            let read = muster_values::yaml::parse_yaml(&text, "result")
                .map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?;
            prop_assert_eq!(serde_json::to_value(read.value).unwrap(), result, "{}", text);
        }
    }
}
