//! `node_labels` and `node_taints`, checked by Kubernetes's rules before anything changes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use muster_cluster_api::{Taint, check_label};
use muster_inventory::HostVars;
use serde_json::Value;

use super::variables::Read;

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
        check_label(&key, &value).map(|()| (key, value))
    };
    entries.into_iter().map(label).collect()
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
