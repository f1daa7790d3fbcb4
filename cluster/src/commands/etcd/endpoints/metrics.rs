//! kubespray's Endpoints `etcd-metrics`. Kubernetes mirrors it into an EndpointSlice by itself.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::{each, text};
use muster_runner::Host;
use muster_tasks::Changes;
use serde_json::{Value, json};

use super::change::Edit;
use crate::observe::Snapshot;
use crate::wait::until;

const PATH: &str = "/api/v1/namespaces/kube-system/endpoints/etcd-metrics";

pub async fn update(snapshot: &Snapshot<'_>, subject: &Host, edit: &Edit) -> Result<((), Changes)> {
    let api = &snapshot.cluster.api;
    let attempt = async || {
        let mut changes = Changes::default();
        let Some(found) = api.object(PATH).await? else { return Ok(changes) };
        let old: Vec<_> = each(&found["subsets"]).cloned().collect();
        let new = match edit.is_removal() {
            true => without_member(&old, edit.subject_names()),
            false => with_member(&old, edit.subject_names(), &subject.name),
        };
        if new == old {
            return Ok(changes);
        }
        if let Some(permit) = snapshot.run.gate().pass() {
            let version = &found["metadata"]["resourceVersion"];
            let patch = json!({ "metadata": { "resourceVersion": version }, "subsets": new });
            ensure!(api.merge(permit, PATH, &patch).await?, "somebody else is changing it");
        }
        changes.summaries.push("update the Endpoints kube-system/etcd-metrics".into());
        Ok(changes)
    };
    Ok(((), until(subject, Duration::from_secs(60), "the API", attempt).await?))
}

fn is_at(address: &Value, names: &[String]) -> bool {
    names.iter().any(|name| name == text(&address["ip"]))
}

fn with_member(subsets: &[Value], names: &[String], host: &str) -> Vec<Value> {
    let mut new = subsets.to_vec();
    let mut addresses = subsets.iter().flat_map(|subset| each(&subset["addresses"]));
    let address = names.iter().find(|name| name.parse::<IpAddr>().is_ok());
    if let Some((address, template)) = address.zip(subsets.first())
        && !addresses.any(|address| is_at(address, names))
    {
        new.push(json!({
            "addresses": [{ "ip": address, "targetRef": { "kind": "Node", "name": host } }],
            "ports": template["ports"],
        }));
    }
    new
}

fn without_member(subsets: &[Value], names: &[String]) -> Vec<Value> {
    let mut new = subsets.to_vec();
    new.retain_mut(|subset| {
        let Some(addresses) = subset.get_mut("addresses").and_then(Value::as_array_mut) else {
            return true;
        };
        addresses.retain(|address| !is_at(address, names));
        !addresses.is_empty()
    });
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_a_subset_of_its_own_as_kubespray_writes_it() {
        let subset = |address: &str, host: &str| {
            json!({
                "addresses": [{ "ip": address, "targetRef": { "kind": "Node", "name": host } }],
                "ports": [{ "name": "http-metrics", "port": 2381, "protocol": "TCP" }],
            })
        };
        let names = ["e2".to_owned(), "10.0.0.2".to_owned()];
        let both = [subset("10.0.0.1", "e1"), subset("10.0.0.2", "e2")];
        assert_eq!(with_member(&both[..1], &names, "e2"), both);
        assert_eq!(with_member(&both, &names, "e2"), both);
        assert_eq!(without_member(&both, &names), both[..1]);
    }
}
