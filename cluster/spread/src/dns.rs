//! `--dns`: each Service's ready addresses in every cluster, served by every cluster's CoreDNS.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use muster_cluster_api::{each, is_dns_name, text};
use muster_tasks::{Changes, FileChange};
use serde_json::{Value, json};

use crate::cluster::TargetCluster;
use crate::corefile::{self, Names};
use crate::manifests::{Manifest, Name};
use crate::replica_status::is_ready;

/// Returns the Services that have a pod selector.
pub fn services(manifests: &[Manifest]) -> impl Iterator<Item = &Manifest> {
    manifests.iter().filter(|manifest| {
        manifest.name.api_version == "v1"
            && manifest.name.kind == "Service"
            && manifest.body["spec"]["selector"].is_object()
    })
}

pub fn name_of(Name { name, namespace, .. }: &Name) -> String {
    format!("{name}.{namespace}.svc.clusterset.local")
}

/// Returns the API path of the ConfigMap `map`, which is given as `NAMESPACE/NAME`.
pub fn path_of(map: &str) -> Result<String> {
    let parts =
        map.split_once('/').filter(|(namespace, name)| is_dns_name(namespace) && is_dns_name(name));
    let (namespace, name) =
        parts.with_context(|| format!("'{map}' is not a ConfigMap's NAMESPACE/NAME"))?;
    Ok(format!("/api/v1/namespaces/{namespace}/configmaps/{name}"))
}

impl TargetCluster<'_> {
    /// Returns a Service's addresses, of the kind that is most usable outside the cluster: external
    /// addresses, or else those of nodes or pods. There are none unless a pod is ready.
    pub async fn addresses(&self, Name { name, namespace, .. }: &Name) -> Result<BTreeSet<IpAddr>> {
        let path = format!("/api/v1/namespaces/{namespace}/services/{name}");
        let Some(service) = self.api.object(&path).await? else { return Ok(BTreeSet::new()) };
        let spec = &service["spec"];
        let mut pods = self.pods(namespace, json!({ "matchLabels": spec["selector"] })).await?;
        pods.retain(is_ready);
        let parse = |address: &Value| text(address).parse().ok();
        let load_balancer =
            each(&service["status"]["loadBalancer"]["ingress"]).map(|entry| &entry["ip"]);
        let external: BTreeSet<_> =
            load_balancer.chain(each(&spec["externalIPs"])).filter_map(parse).collect();
        if !external.is_empty() && !pods.is_empty() {
            return Ok(external);
        }
        let (first, all) =
            if spec["type"] == "ClusterIP" { ("podIP", "podIPs") } else { ("hostIP", "hostIPs") };
        let statuses = pods.iter().map(|pod| &pod["status"]);
        let addresses = statuses.flat_map(|status| {
            each(&status[all]).map(|entry| &entry["ip"]).chain([&status[first]])
        });
        Ok(addresses.filter_map(parse).collect())
    }

    /// Writes `names` to the Corefile in `map`. If `should_write` is false, it only checks that it
    /// could.
    pub async fn publish(&self, map: &str, names: &Names, should_write: bool) -> Result<Changes> {
        let path = path_of(map)?;
        // Retry on a conflict, because other spreads write to the same ConfigMap.
        for _ in 0..10 {
            let found = self.api.object(&path).await?.unwrap_or_default();
            let Some(before) = found["data"]["Corefile"].as_str() else {
                ensure!(
                    names.is_empty(),
                    "there is no ConfigMap {map} with a Corefile; --corefile names another"
                );
                return Ok(Changes::default());
            };
            let after = corefile::with_names(before, &self.owner.key(), names)
                .with_context(|| format!("the Corefile in {map} is left as it is"))?;
            if after == before {
                return Ok(Changes::default());
            }
            if !corefile::is_reloaded(before) {
                self.warn(format!(
                    "the Corefile in {map} has no `reload`, so CoreDNS learns of changes only when \
                     it is restarted"
                ));
            }
            let patch = json!({
                "metadata": { "resourceVersion": found["metadata"]["resourceVersion"] },
                "data": { "Corefile": after },
            });
            if let Some(permit) = self.run.gate().pass().filter(|_| should_write)
                && !self.api.merge(permit, &path, &patch).await?
            {
                continue;
            }
            let verb =
                if names.is_empty() { "take the names out of" } else { "update the names in" };
            let diff = FileChange {
                path: map.into(),
                before: Some(before.into()),
                after,
                is_private: false,
            };
            return Ok(Changes {
                summaries: vec![format!("{verb} the Corefile in {map}")],
                files: vec![diff],
            });
        }
        bail!("something else keeps changing the ConfigMap {map}")
    }

    /// Warns if a node-local DNS cache does not forward `clusterset.local`. Pods query that cache,
    /// and it asks CoreDNS only for the zones that it lists.
    pub async fn warn_of_node_caches(&self) {
        for name in ["nodelocaldns", "node-local-dns"] {
            let found = self.api.config_entry("kube-system", name, "Corefile").await;
            if found.ok().flatten().is_some_and(|corefile| !corefile.contains("clusterset.local")) {
                self.warn(format!(
                    "pods get the names only once kube-system/{name} forwards clusterset.local to \
                     CoreDNS"
                ));
            }
        }
    }
}
