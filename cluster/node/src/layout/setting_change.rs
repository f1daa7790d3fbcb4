//! The settings that a blueprint would change on a joined node.

use serde_json::Value;

use crate::document::{Document, Path, is_secret, same_value};

#[derive(Debug, PartialEq)]
pub struct SettingChange {
    /// For containerd's configuration this is always `containerd::CONFIG`, whichever file is
    /// edited.
    pub file: String,
    /// The paths of containerd's settings are those of version 3 of its format.
    pub path: Vec<String>,
    /// `None` if the setting is absent. For a secret, both `from` and `to` are `None`.
    pub from: Option<Value>,
    pub to: Option<Value>,
}

impl SettingChange {
    pub(super) fn between(file: &str, present: &Document, wanted: &Document) -> Vec<Self> {
        let dropped = present.0.keys().filter(|path| !wanted.0.contains_key(*path));
        let change = |path: &Path| {
            let from = present.0.get(path);
            let to = wanted.0.get(path);
            // A unit's environment is hidden too, because it holds the proxy's password.
            let is_shown = !is_secret(path) && path.last().is_none_or(|key| key != "Environment");
            (!same_value(from, to)).then(|| Self {
                file: file.to_owned(),
                path: path.clone(),
                from: from.filter(|_| is_shown).cloned(),
                to: to.filter(|_| is_shown).cloned(),
            })
        };
        wanted.0.keys().chain(dropped).filter_map(change).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_is_listed_and_a_secret_has_no_values() {
        let present = Document::of(json!({"same": 1, "gone": true, "auth": {"password": "old"}}));
        let wanted = Document::of(json!({"same": "1", "new": 2, "auth": {"password": "new"}}));
        let changes = SettingChange::between("/f", &present, &wanted);
        let changes = changes
            .into_iter()
            .map(|change| json!([change.path.join("."), change.from, change.to]));
        assert_eq!(
            Value::from_iter(changes),
            json!([["new", null, 2], ["auth.password", null, null], ["gone", true, null]])
        );
    }
}
