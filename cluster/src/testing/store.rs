//! The scripted API server's objects, as JSON.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use muster_cluster_api::{Node, text};
use serde_json::{Value, json};

/// The objects by key. A key is the resource, the namespace if there is one, and the name, such as
/// `nodes/w1` or `pods/shop/web-1`.
#[derive(Default)]
pub struct Store {
    objects: BTreeMap<String, Value>,
    last_version: u64,
}

pub fn key_of(object: &Value) -> String {
    let resource = format!("{}s", text(&object["kind"]).to_lowercase());
    let metadata = &object["metadata"];
    let parts = [resource.as_str(), text(&metadata["namespace"]), text(&metadata["name"])];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/")
}

impl Store {
    pub fn get(&self, key: &str) -> Option<Value> {
        self.objects.get(key).cloned()
    }

    /// The objects in `collection`, such as `pods` or `pods/shop`.
    pub fn list(&self, collection: &str) -> Vec<Value> {
        let prefix = format!("{collection}/");
        let within = self.objects.iter().filter(|(key, _)| key.starts_with(&prefix));
        within.map(|(_, object)| object.clone()).collect()
    }

    pub fn nodes(&self) -> BTreeMap<String, Node> {
        let parse = |object| Node::from(serde_json::from_value::<core::Node>(object).unwrap());
        self.list("nodes").into_iter().map(parse).map(|node| (node.name.clone(), node)).collect()
    }

    /// Stores `object` with a new resource version, and returns it.
    pub fn put(&mut self, mut object: Value) -> Value {
        self.last_version += 1;
        object["metadata"]["resourceVersion"] = self.last_version.to_string().into();
        self.objects.insert(key_of(&object), object.clone());
        object
    }

    pub fn patch(&mut self, key: &str, patch: &Value) -> Option<Value> {
        let mut object = self.get(key)?;
        merge(&mut object, patch);
        Some(self.put(object))
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.objects.remove(key)
    }
}

/// Applies a JSON merge patch: objects are merged, null removes a key, and all else replaces.
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(entries) = patch else {
        *target = patch.clone();
        return;
    };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in entries {
        if value.is_null() {
            target.as_object_mut().unwrap().shift_remove(key);
        } else {
            merge(&mut target[key], value);
        }
    }
}
