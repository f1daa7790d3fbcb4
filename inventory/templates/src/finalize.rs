//! The last step of templating in a release whose templates keep their types.

use anyhow::{Result, bail, ensure};
use muster_values::{Content, Map, Value};

use crate::evaluate::resolve;

/// Turns a result into plain data. Tuples become lists, `omit` is removed from lists and
/// dictionaries, and anything that is undefined or has failed is an error.
pub fn finalize(value: &Value, omit: &Value) -> Result<Value> {
    if value.may_have(Content::Unresolved) && value.find_leaf(&Value::is_blank).is_some() {
        bail!("an inline `if` is false and has no `else`, so the template has no value; add one");
    }
    plain_data(&resolve(value)?, omit)
}

fn plain_data(value: &Value, omit: &Value) -> Result<Value> {
    if !value.is_container() || !(value.may_have(Content::Tuple) || value.may_have(Content::Omit)) {
        return Ok(value.clone());
    }
    ensure!(!value.is_range(), "a range cannot be a result; write `range(...) | list`");
    match value {
        Value::Map(map) => {
            let kept = map.iter().filter(|(_, value)| *value != omit);
            let entries = kept.map(|(key, value)| Ok((key.clone(), plain_data(value, omit)?)));
            Ok(entries.collect::<Result<Map>>()?.into())
        }
        list => {
            let kept = list.one_or_many().iter().filter(|item| *item != omit);
            kept.map(|item| plain_data(item, omit)).collect()
        }
    }
}

/// The text of a value that is part of a longer output.
pub(crate) fn text_within_output(value: &Value, omit: &Value) -> Result<String> {
    match value {
        _ if value.is_blank() || value == omit => Ok(String::new()),
        _ => plain_data(&resolve(value)?, omit)?.to_text(),
    }
}
