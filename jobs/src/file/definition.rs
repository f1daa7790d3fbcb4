//! What the history keeps of a job: everything that decides what its runs do, but for its secrets.

use muster_values::secrets::{MASK, mask_assignments};
use serde_json::{Value, json};

use super::Job;
use crate::secret_key::SecretKey;

/// The keys that are not the job's own.
const FINGERPRINT: &str = "fingerprint";
const IS_ASSUMED: &str = "is_assumed";

impl Job {
    /// Its `fingerprint` changes with the values that are left out, too.
    pub fn definition(&self, key: &SecretKey) -> Value {
        let git = self.git.as_ref().map(|git| json!({ "url": git.url, "ref": git.reference }));
        let parts = json!({
            "command": self.command.name(),
            "inventory": self.inventory,
            "playbook": self.playbook,
            "hosts": self.hosts,
            "pools": self.pools,
            "backup": self.backup,
            "limit": self.limit,
            "extra_vars": Value::from_iter(self.extra_vars.keys().map(String::as_str)),
            "args": masked_arguments(&self.args),
            "check": self.check,
            "diff": self.shows_diffs(),
            "ssh_key": self.ssh_key,
            "vault_password_file": self.vault_password_file,
            "become_password_file": self.become_password_file,
            "git": git,
            "timeout": self.timeout.map(|timeout| timeout.as_secs()),
            "survey": self.survey,
            "approval": self.approval.is_some(),
            "on_success": self.on_success,
            "on_failure": self.on_failure,
        });
        let is_set = |value: &Value| ![Value::Null, json!([]), json!(false)].contains(value);
        let parts = parts.as_object().into_iter().flatten().filter(|(_, value)| is_set(value));
        let mut definition: Value = parts.map(|(key, value)| (key, value.clone())).collect();
        let whole = json!([definition, self.extra_vars, self.args]);
        definition[FINGERPRINT] = key.digest(&whole.to_string()).into();
        definition
    }
}

/// The keys in which two definitions differ.
pub fn differences(old: &Value, new: &Value) -> Vec<String> {
    if old[FINGERPRINT] == new[FINGERPRINT] {
        return Vec::new();
    }
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    let keys: indexmap::IndexSet<_> = keys.filter(|key| old[key] != new[key]).collect();
    let own = keys.into_iter().filter(|key| ![FINGERPRINT, IS_ASSUMED].contains(&key.as_str()));
    let own: Vec<_> = own.cloned().collect();
    if own.is_empty() { vec!["the values of its variables".into()] } else { own }
}

/// Whether `new` lacks a key of `old`, or items of one of its lists.
pub fn is_shortened(old: &Value, new: &Value) -> bool {
    let length = |value: &Value| value.as_array().map_or(0, Vec::len);
    let mut entries = old.as_object().into_iter().flatten();
    entries.any(|(key, value)| new[key].is_null() || length(&new[key]) < length(value))
}

/// Variables may be secrets in `args` as well.
fn masked_arguments(args: &[String]) -> Vec<String> {
    let is_for_variables =
        |argument: &str| argument.starts_with("-e") || argument.starts_with("--e");
    let earlier = [""].into_iter().chain(args.iter().map(String::as_str));
    let masked = |(argument, earlier): (&String, &str)| {
        if is_for_variables(argument) || is_for_variables(earlier) && !argument.starts_with('-') {
            let flag = if argument.starts_with('-') { "--extra-vars=" } else { "" };
            return format!("{flag}{MASK}");
        }
        let mut argument = argument.clone();
        mask_assignments(&mut argument);
        argument
    };
    let is_bare_flag = |argument: &&String| ["-e", "--extra-vars"].contains(&argument.as_str());
    let pairs = args.iter().zip(earlier);
    pairs.map(|pair| if is_bare_flag(&pair.0) { pair.0.clone() } else { masked(pair) }).collect()
}
