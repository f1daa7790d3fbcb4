//! Variables whose names are nearly those of variables that muster reads.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use muster_inventory::{HostVars, support};

use super::known_variables::{Kind, OWN_VARIABLES, known_variables, names_to_check};
use super::variables::Read;

/// A shorter name, such as `ip`, is one edit away from too many others to be suggested.
const MIN_NAME_LENGTH: usize = 5;
/// A name of this length is suggested for two wrong characters, and a shorter one only for one.
const LONG_NAME_LENGTH: usize = 16;
const MAX_ABBREVIATION_LENGTH: usize = 3;

/// Returns a message for each of the host's variables whose name looks misspelt. No variable is
/// evaluated, apart from `muster_own_variables`.
///
/// # Errors
/// If `muster_own_variables` is not a list of names.
pub fn misspelt_variables(vars: &HostVars) -> Result<Vec<String>> {
    let mut messages = Vec::new();
    for name in names_to_check(vars)? {
        let Some(intended) = cached_intended_name(&name) else { continue };
        // Inventories often set a proxy in both cases, as an environment needs it.
        let repeats_in_other_case =
            name.eq_ignore_ascii_case(intended) && vars.sets_any(&[intended]);
        if repeats_in_other_case || vars.is_named_in_a_template(&name) {
            continue;
        }
        messages.push(format!(
            "{} is not a variable that muster or kubespray knows; did you mean `{intended}`? If \
             the name is deliberate, list it in {OWN_VARIABLES}",
            vars.name_with_origin(&name)
        ));
    }
    Ok(messages)
}

/// Hosts share most of their variables, so each unknown name is compared with the table only once.
fn cached_intended_name(name: &str) -> Option<&'static str> {
    static CACHE: Mutex<BTreeMap<String, Option<&'static str>>> = Mutex::new(BTreeMap::new());
    if known_variables().contains_key(name) {
        return None;
    }
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    *cache.entry(name.to_owned()).or_insert_with(|| intended_name(name))
}

/// Returns the variable that a name which is not in the table was probably meant to be.
fn intended_name(name: &str) -> Option<&'static str> {
    let mut ansible_names = support::entries().iter().flat_map(|entry| &entry.spellings);
    if ansible_names.any(|ansible_name| *ansible_name == name) {
        return None;
    }
    let name = name.to_lowercase();
    let closest = known_variables()
        .values()
        .filter(|variable| variable.kind == Kind::Read && is_close(&name, variable.name))
        .map(|variable| variable.name)
        .min_by_key(|known| strsim::osa_distance(&name, known))?;
    (!is_derived_from(&name, closest)).then_some(closest)
}

fn is_close(name: &str, known: &str) -> bool {
    if known.len() < MIN_NAME_LENGTH {
        return false;
    }
    let without_separators = |text: &str| text.replace(['_', '-'], "");
    if without_separators(name) == without_separators(known)
        || sorted_singular_words(name) == sorted_singular_words(known)
    {
        return true;
    }
    // All of Ansible's variables have this prefix, so it does nothing to tell them apart.
    let length = known.trim_start_matches("ansible_").len();
    let max_edits = if length >= LONG_NAME_LENGTH { 2 } else { 1 };
    strsim::osa_distance(name, known) <= max_edits && !starts_with_other_abbreviation(name, known)
}

fn sorted_singular_words(name: &str) -> Vec<String> {
    let singular = |word: &str| match word.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None => word.trim_end_matches('s').to_owned(),
    };
    let mut words: Vec<_> = name.split('_').map(singular).collect();
    words.sort();
    words
}

/// A new letter in a short first word names something else: `csi_version` is not `cni_version`, and
/// `sbin_dir` is not `bin_dir`.
fn starts_with_other_abbreviation(name: &str, known: &str) -> bool {
    let word = name.split('_').next().unwrap_or_default();
    let known_word = known.split('_').next().unwrap_or_default();
    known_word.len() <= MAX_ABBREVIATION_LENGTH
        && word.chars().any(|letter| !known_word.contains(letter))
}

/// Whether `name` is `known` with other digits or with one more word, as people name variables of
/// their own.
fn is_derived_from(name: &str, known: &str) -> bool {
    let without_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let has_other_digits = name != known && without_digits(name) == without_digits(known);
    let has_prefix = name.strip_suffix(known).is_some_and(|prefix| prefix.ends_with('_'));
    let has_suffix = name.strip_prefix(known).is_some_and(|suffix| suffix.starts_with('_'));
    has_other_digits || has_prefix || has_suffix
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::vars;

    #[track_caller]
    fn check(inventory: serde_json::Value, expected: &[&str]) {
        let messages = misspelt_variables(&vars(inventory.clone())).unwrap();
        let suggested: Vec<_> =
            messages.iter().map(|message| message.split('`').nth(1).unwrap()).collect();
        assert_eq!(suggested, expected, "{inventory}");
    }

    #[test]
    fn the_message_says_where_it_is_set_what_was_meant_and_how_to_go_on() {
        assert_eq!(
            misspelt_variables(&vars(json!({"node_tains": []}))).unwrap(),
            ["node_tains (-e) is not a variable that muster or kubespray knows; did you mean \
              `node_taints`? If the name is deliberate, list it in muster_own_variables"]
        );
    }

    #[test]
    fn a_near_miss_gets_the_name_that_was_meant() {
        for (name, intended) in [
            ("node_lables", "node_labels"),
            ("node_label", "node_labels"),
            ("nodeTaints", "node_taints"),
            ("NODE_TAINTS", "node_taints"),
            ("taints_node", "node_taints"),
            ("bindir", "bin_dir"),
            ("bni_dir", "bin_dir"),
            ("HTTPS_PROXY", "https_proxy"),
            ("access_ipv6", "access_ip6"),
            ("kublet_max_pod", "kubelet_max_pods"),
            ("kubelet_pods_max", "kubelet_max_pods"),
            ("kube_reserved_cgroup", "kube_reserved_cgroups"),
            ("containerd_registry_mirrors", "containerd_registries_mirrors"),
            ("loadbalancer_apiserver_locahost", "loadbalancer_apiserver_localhost"),
            ("ansible_hots", "ansible_host"),
            ("ansible_become_pasword", "ansible_become_password"),
            ("mustr_join", "muster_join"),
        ] {
            check(json!({ name: 1 }), &[intended]);
        }
    }

    #[test]
    fn known_unrelated_and_derived_names_are_left_alone() {
        for name in [
            "node_taints",
            "kubectl_download_url",
            "ansible_su_user",
            "ansible_ksu_user",
            "ansible_hostname",
            "ansible_user_id",
            "rack",
            "id",
            "ips",
            "vip",
            "cron_enabled",
            "csi_version",
            "sbin_dir",
            "go_proxy",
            "node_labels2",
            "node_labels_gpu",
            "kubelet_max_pods_a",
            "kube_pods_subnet_ipv4",
            "my_bin_dir",
            "_containerd_debug_uid",
        ] {
            check(json!({ name: 1 }), &[]);
        }
    }

    #[test]
    fn a_name_that_the_inventory_uses_or_declares_is_deliberate() {
        check(json!({"node_label": "a", "node_labels": {"rack": ["{{ node_label }}"]}}), &[]);
        check(json!({"node_label": "a", "muster_own_variables": ["node_label"]}), &[]);
        check(json!({"node_label": "a", "muster_own_variables": "rack,node_label"}), &[]);
        check(json!({"HTTP_PROXY": "a", "http_proxy": "a"}), &[]);
        check(json!({"node_label": "a", "other": "{{ node_labels }}"}), &["node_labels"]);
        check(json!({"node_label": "a", "other": "node_label"}), &["node_labels"]);
        check(json!({"node_label": "{{ node_label }}"}), &["node_labels"]);
    }

    #[test]
    fn no_value_is_evaluated() {
        check(json!({"node_tains": "{{ missing }}", "bin_dir": "{{ broken("}), &["node_taints"]);
    }
}
