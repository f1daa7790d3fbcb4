//! The format of the records that muster stores in the cluster's objects: JSON with a `version`
//! field.

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn as_record(content: &impl Serialize) -> String {
    let mut json = serde_json::to_value(content).unwrap_or_default();
    json.as_object_mut()
        .into_iter()
        .for_each(|entries| entries.extend([("version".into(), 1.into())]));
    json.to_string()
}

pub fn from_record<T: DeserializeOwned>(text: &str) -> Result<T> {
    let json: serde_json::Value = serde_json::from_str(text)?;
    ensure!(json["version"] == 1, "it is from a newer muster");
    Ok(serde_json::from_value(json)?)
}
