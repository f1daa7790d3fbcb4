//! kubespray's variables that would change a joining worker in a way that muster does not.

use anyhow::{Context, Result};
use muster_inventory::{HostVars, Value};

use super::known_variables::{OWN_VARIABLES, RefusedIn, Variable, known_variables, names_to_check};
use super::variables::Read;

/// Returns a message for each of the host's variables that muster would otherwise pass over.
/// `is_kubespray` says whether kubespray built the cluster.
///
/// # Errors
/// If such a variable, or one that decides whether it applies, cannot be evaluated.
pub fn unimplemented_variables(vars: &HostVars, is_kubespray: bool) -> Result<Vec<String>> {
    let this_cluster = if is_kubespray { RefusedIn::Kubespray } else { RefusedIn::Kubeadm };
    let mut messages = Vec::new();
    for name in names_to_check(vars)? {
        let Some(variable) = known_variables().get(name.as_str()) else { continue };
        let is_refused_here = [RefusedIn::Any, this_cluster].contains(&variable.refused_in);
        if is_refused_here && applies(variable, vars)? && !has_accepted_value(variable, vars)? {
            messages.push(refusal(variable, vars));
        }
    }
    Ok(messages)
}

fn applies(variable: &Variable, vars: &HostVars) -> Result<bool> {
    let Some(condition) = variable.condition else { return Ok(true) };
    let template = format!("{{% if {condition} %}}yes{{% endif %}}");
    let result = vars.template(&Value::from(template)).with_context(|| {
        format!("cannot tell whether {} applies", vars.name_with_origin(variable.name))
    })?;
    Ok(result.is_true())
}

fn has_accepted_value(variable: &Variable, vars: &HostVars) -> Result<bool> {
    // The value is not evaluated needlessly, since it may refer to a default of kubespray's that
    // muster lacks.
    if variable.accepted.is_empty() {
        return Ok(false);
    }
    let Some(value) = vars.get::<serde_json::Value>(variable.name)? else { return Ok(true) };
    let value = Value::from_json(value);
    for accepted in &variable.accepted {
        if means_the_same(&value, &vars.template(&Value::from_json(accepted.clone()))?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Reads `value` as the type that `accepted` has, because `-e name=value` always gives text.
fn means_the_same(value: &Value, accepted: &Value) -> bool {
    let are_both_empty = !value.is_true() && !accepted.is_true();
    let are_equal = match accepted {
        Value::Bool(flag) => value.as_flag() == Some(*flag),
        Value::Int(number) => value.read_as::<i64>().is_ok_and(|found| found == *number),
        Value::List(_) => value
            .read_as::<Vec<serde_json::Value>>()
            .is_ok_and(|items| Value::from_json(serde_json::Value::Array(items)) == *accepted),
        _ => value == accepted,
    };
    are_both_empty || are_equal
}

fn refusal(variable: &Variable, vars: &HostVars) -> String {
    let place = match variable.refused_in {
        RefusedIn::Kubeadm => " in a cluster that kubeadm built",
        _ => "",
    };
    let advice = match variable.alternative {
        Some(alternative) => format!("use {alternative} instead"),
        None => format!("to join without its effect, list it in {OWN_VARIABLES}"),
    };
    format!("{} is not supported{place}; {advice}", vars.name_with_origin(variable.name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::with_defaults;
    use crate::testing::vars;

    fn refusals(inventory: &serde_json::Value, is_kubespray: bool) -> Result<Vec<String>> {
        unimplemented_variables(&with_defaults(&vars(inventory.clone()))?, is_kubespray)
    }

    /// Checks which names are refused in a cluster that kubespray built, and in one that kubeadm did.
    #[track_caller]
    fn check(inventory: serde_json::Value, in_kubespray: &[&str], in_kubeadm: &[&str]) {
        for (is_kubespray, expected) in [(true, in_kubespray), (false, in_kubeadm)] {
            let messages = refusals(&inventory, is_kubespray).unwrap();
            let names: Vec<_> =
                messages.iter().map(|message| message.split(' ').next().unwrap()).collect();
            assert_eq!(names, expected, "{inventory}, kubespray: {is_kubespray}");
        }
    }

    #[test]
    fn the_message_says_where_it_is_set_and_how_to_go_on() {
        assert_eq!(
            refusals(&json!({"ntp_enabled": true, "enable_cdi": true}), false).unwrap(),
            [
                "ntp_enabled (-e) is not supported; to join without its effect, list it in \
                 muster_own_variables",
                "enable_cdi (-e) is not supported in a cluster that kubeadm built; use \
                 muster_containerd_cri instead",
            ]
        );
    }

    #[test]
    fn a_refusal_depends_on_what_built_the_cluster() {
        let engine = ["deploy_container_engine"];
        check(json!({"deploy_container_engine": false}), &engine, &engine);
        check(json!({"kubelet_static_pod_path": ""}), &["kubelet_static_pod_path"], &[]);
        check(json!({"containerd_debug_level": "debug"}), &[], &["containerd_debug_level"]);
        check(json!({"kube_proxy_scheduler": "lc", "kubelet_max_pods": 60}), &[], &[]);
    }

    #[test]
    fn the_default_is_accepted_however_it_is_written() {
        check(json!({"ntp_enabled": false, "deploy_container_engine": "yes"}), &[], &[]);
        check(json!({"ntp_enabled": "false", "containerd_oom_score": "0"}), &[], &[]);
        check(json!({"ntp_enabled": "{{ 1 > 2 }}", "calico_group_id": null}), &[], &[]);
        check(json!({"kubeadm_join_phases_skip_default": "[]", "calico_group_id": ""}), &[], &[]);
        check(json!({"kubelet_static_pod_path": "{{ kube_config_dir }}/manifests"}), &[], &[]);
        check(json!({"calico_datastore": "etcd", "kube_etcd_cert_file": "node-w1.pem"}), &[], &[]);
    }

    #[test]
    fn a_variable_of_a_feature_that_is_off_is_accepted() {
        const STOP: &str = "ubuntu_stop_unattended_upgrades";
        const FILE: &str = "kube_etcd_cert_file";
        check(json!({STOP: true, "ansible_distribution": "Debian"}), &[], &[]);
        check(json!({STOP: true, "ansible_distribution": "Ubuntu"}), &[STOP], &[STOP]);
        check(json!({FILE: "cert.pem"}), &[], &[]);
        check(json!({FILE: "cert.pem", "calico_datastore": "etcd"}), &[FILE], &[]);
        check(json!({"ndots": 5}), &[], &[]);
        check(json!({"ndots": 5, "resolvconf_mode": "host_resolvconf"}), &[], &["ndots"]);
        check(json!({"ntp_servers": ["a"], "crio_enable_metrics": true}), &[], &[]);
    }

    #[test]
    fn a_variable_that_the_inventory_declares_as_its_own_is_accepted() {
        check(json!({"downloads": "{{ missing }}"}), &["downloads"], &[]);
        check(json!({"downloads": "/srv", "muster_own_variables": ["downloads"]}), &[], &[]);
    }

    #[test]
    fn a_value_that_cannot_be_evaluated_is_an_error() {
        let error = refusals(&json!({"ntp_enabled": "{{ missing }}"}), true).unwrap_err();
        assert!(error.to_string().contains("ntp_enabled"), "{error}");
    }

    #[test]
    fn every_condition_and_accepted_value_of_the_table_can_be_evaluated() {
        let facts = json!({"ansible_distribution_major_version": "8"});
        let vars = with_defaults(&vars(facts)).unwrap();
        for variable in known_variables().values() {
            applies(variable, &vars).unwrap();
            for accepted in &variable.accepted {
                vars.template(&Value::from_json(accepted.clone())).unwrap();
            }
        }
    }
}
