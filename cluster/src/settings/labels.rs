//! `node_labels` and `node_taints`, checked by Kubernetes's rules before anything changes.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::HostVars;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Read;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// The key and effect, which identify a taint: a Node has at most one taint for each such pair.
    pub fn key_and_effect(&self) -> String {
        format!("{}:{}", self.key, self.effect)
    }

    /// Parses `key=value:Effect` or `key:Effect`.
    pub fn parse(text: &str) -> Result<Self> {
        let (pair, effect) =
            text.rsplit_once(':').with_context(|| format!("'{text}' is not key=value:Effect"))?;
        ensure!(
            matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute"),
            "the effect of '{text}' must be NoSchedule, PreferNoSchedule or NoExecute"
        );
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        check_pair(key, value)?;
        Ok(Self { key: key.into(), value: value.into(), effect: effect.into() })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{separator}{}:{}", self.key, self.value, self.effect)
    }
}

pub fn read_taints(vars: &HostVars) -> Result<Vec<Taint>> {
    taints(vars.or_default("node_taints")?).with_context(|| vars.name_with_origin("node_taints"))
}

pub fn read_labels(vars: &HostVars) -> Result<BTreeMap<String, String>> {
    labels(vars.or_default("node_labels")?).with_context(|| vars.name_with_origin("node_labels"))
}

/// Parses `node_taints`, and refuses anything but a list. kubespray ignores any other shape, and so
/// would let pods onto a node meant to be reserved.
fn taints(value: Value) -> Result<Vec<Taint>> {
    let items = match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        other => bail!("it must be a list such as ['key=value:NoSchedule'], not {other}"),
    };
    let mut taints: Vec<Taint> = Vec::new();
    for item in items {
        let taint = Taint::parse(
            item.as_str().with_context(|| format!("{item} is not key=value:Effect"))?,
        )?;
        taints.retain(|earlier| (&earlier.key, &earlier.effect) != (&taint.key, &taint.effect));
        taints.push(taint);
    }
    Ok(taints)
}

fn labels(value: Value) -> Result<BTreeMap<String, String>> {
    let entries = match value {
        Value::Null => serde_json::Map::new(),
        Value::Object(entries) => entries,
        other => bail!("it must be a map such as {{'key': 'value'}}, not {other}"),
    };
    let label = |(key, value): (String, Value)| {
        let value = match value {
            Value::Null => String::new(),
            Value::String(text) => text,
            // A boolean is written as Ansible prints it, so that these nodes match the ones that
            // kubespray labelled.
            Value::Bool(yes) => if yes { "True" } else { "False" }.to_owned(),
            other => other.to_string(),
        };
        check_pair(&key, &value).map(|()| (key, value))
    };
    entries.into_iter().map(label).collect()
}

fn check_pair(key: &str, value: &str) -> Result<()> {
    const RULE: &str = "at most 63 letters, digits and -_., with a letter or digit at each end";
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    ensure!(
        is_label_name(name) && prefix.is_none_or(is_dns_name),
        "the key '{key}' must be {RULE}, after an optional DNS name and '/'"
    );
    ensure!(
        value.is_empty() || is_label_name(value),
        "the value '{value}' of {key} must be {RULE}"
    );
    Ok(())
}

fn is_label_name(text: &str) -> bool {
    text.len() <= 63 && is_made_of(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

pub fn is_dns_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_made_of(part, is_plain, "-"))
}

fn is_made_of(text: &str, is_plain: fn(char) -> bool, also_allowed_inside: &str) -> bool {
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || also_allowed_inside.contains(c))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_taints_with_and_without_a_value() {
        let read =
            taints(json!(["a=old:NoSchedule", "example.com/b:NoExecute", "a=new:NoSchedule"]))
                .unwrap();
        let texts: Vec<_> = read.iter().map(Taint::to_string).collect();
        assert_eq!(texts, ["example.com/b:NoExecute", "a=new:NoSchedule"]);
    }

    #[test]
    fn refuses_malformed_taints() {
        for bad in [
            json!("a=b:NoSchedule"),
            json!(["a=b"]),
            json!(["a=b:noschedule"]),
            json!(["a b:NoSchedule"]),
        ] {
            assert!(taints(bad.clone()).is_err(), "{bad}");
        }
    }

    #[test]
    fn label_values_are_text() {
        let read =
            labels(json!({"node-role.kubernetes.io/edge": null, "gpu": true, "rack": 7})).unwrap();
        assert_eq!(Vec::from_iter(read.values()), ["True", "", "7"]);
        assert!(labels(json!({"zone": "eu west"})).unwrap_err().to_string().contains("eu west"));
        assert!(labels(json!(["a=b"])).is_err());
    }
}
