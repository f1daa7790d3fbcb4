//! Facts that the host's owner supplies: the files in `fact_path`, and the output of Facter and
//! Ohai.

use indexmap::IndexMap;
use muster_inventory::{Map, Value, text_from};

use super::raw::RawFacts;

/// The value of `ansible_local`, with one entry for each file in `folder`. A file that cannot be
/// used has the error message as its value.
pub(super) fn local(raw: &RawFacts, folder: &str, warnings: &mut Vec<String>) -> Map {
    let mut facts = Map::new();
    for (name, bytes) in raw.under("local ") {
        let path = format!("{folder}/{name}");
        let failure = raw.bytes(&format!("failed {name}")).map(text_from);
        let outcome = match failure.as_deref().and_then(|text| text.split_once(' ')) {
            Some((code, error)) => {
                Err(format!("Failure executing fact script ({path}), rc: {code}, err: {error}"))
            }
            None if raw.bytes(&format!("dangling {name}")).is_some() => {
                Err(format!("Could not stat fact ({path}): it is a link that leads nowhere"))
            }
            None => parse(bytes).map_err(|formats| {
                format!("error loading facts as {formats} - please check content: {path}")
            }),
        };
        warnings.extend(outcome.clone().err());
        facts.insert(name.replace(".fact", "").into(), outcome.unwrap_or_else(Value::from));
    }
    facts
}

pub(super) fn from_program(raw: &RawFacts, program: &str, warnings: &mut Vec<String>) -> Map {
    let Some(output) = raw.bytes(program) else { return Map::new() };
    from_json(output).and_then(|value| value.as_map().cloned()).unwrap_or_else(|| {
        warnings.push(format!("{program} did not print a JSON object, so its facts are missing"));
        Map::new()
    })
}

/// The error names the formats that the text was tried in.
fn parse(bytes: &[u8]) -> Result<Value, &'static str> {
    if let Some(value) = from_json(bytes) {
        return Ok(value);
    }
    let text = text_from(bytes);
    from_ini(&text).ok_or_else(|| if sections(&text).is_some() { "ini" } else { "JSON or ini" })
}

fn from_json(bytes: &[u8]) -> Option<Value> {
    Value::parse_json(str::from_utf8(bytes).ok()?).ok()
}

type Section = IndexMap<String, String>;

/// Parses INI text as Python's `configparser` does: `[DEFAULT]` applies to every section, and
/// values may refer to others.
fn from_ini(text: &str) -> Option<Value> {
    let mut sections = sections(text)?;
    let defaults = sections.shift_remove("DEFAULT").unwrap_or_default();
    let mut facts = Map::new();
    for (name, mut section) in sections {
        for (key, value) in &defaults {
            section.entry(key.clone()).or_insert_with(|| value.clone());
        }
        let mut values = Map::new();
        for (key, value) in &section {
            // The budget stops references that are circular, or that multiply.
            let mut budget = 100;
            values.insert(key.into(), interpolated(value, &section, &mut budget)?.into());
        }
        facts.insert(name.into(), values.into());
    }
    Some(facts.into())
}

/// Splits INI text into sections. Returns `None` if a line is not understood, or a name is
/// repeated.
fn sections(text: &str) -> Option<IndexMap<&str, Section>> {
    let mut sections = IndexMap::<&str, Section>::new();
    let mut key_indent = usize::MAX;
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        if content.is_empty() || indent > key_indent {
            if let Some((_, value)) = sections.last_mut().and_then(|(_, last)| last.last_mut()) {
                value.extend(["\n", content]);
            }
        } else if let Some((name, _)) =
            content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'))
        {
            key_indent = usize::MAX;
            if sections.insert(name, Section::new()).is_some() {
                return None;
            }
        } else {
            key_indent = indent;
            let (key, value) = content.split_once(['=', ':'])?;
            let (_, section) = sections.last_mut()?;
            if section.insert(key.trim().to_lowercase(), value.trim().into()).is_some() {
                return None;
            }
        }
    }
    Some(sections)
}

/// Replaces `%%` and `%(key)s`.
fn interpolated(value: &str, section: &Section, budget: &mut u32) -> Option<String> {
    let mut result = String::new();
    let mut rest = value.trim_end();
    while let Some((before, after)) = rest.split_once('%') {
        result += before;
        if let Some(after) = after.strip_prefix('%') {
            result.push('%');
            rest = after;
        } else {
            let (key, after) = after.strip_prefix('(')?.split_once(")s")?;
            *budget = budget.checked_sub(1)?;
            result += &interpolated(section.get(&key.to_lowercase())?, section, budget)?;
            rest = after;
        }
    }
    Some(result + rest)
}
