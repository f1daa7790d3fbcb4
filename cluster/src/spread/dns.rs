//! `--dns`: each Service's ready addresses in every cluster, served by every cluster's CoreDNS.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use muster_tasks::{Changes, FileChange};
use serde_json::{Value, json};

use super::corefile::{self, Names};
use super::load::is_ready;
use super::manifests::{Manifest, Name};
use super::member::Member;
use crate::api::{each, text};
use crate::settings::is_dns_name;

/// The Services that have pods.
pub fn services(manifests: &[Manifest]) -> impl Iterator<Item = &Manifest> {
    manifests.iter().filter(|own| {
        own.name.api_version == "v1"
            && own.name.kind == "Service"
            && own.body["spec"]["selector"].is_object()
    })
}

pub fn name_of(Name { name, namespace, .. }: &Name) -> String {
    format!("{name}.{namespace}.svc.clusterset.local")
}

/// `map` is `NAMESPACE/NAME`.
pub fn path_of(map: &str) -> Result<String> {
    let parts =
        map.split_once('/').filter(|(namespace, name)| is_dns_name(namespace) && is_dns_name(name));
    let (namespace, name) =
        parts.with_context(|| format!("'{map}' is not a ConfigMap's NAMESPACE/NAME"))?;
    Ok(format!("/api/v1/namespaces/{namespace}/configmaps/{name}"))
}

impl Member<'_> {
    /// Of the kind that means most outside the cluster; none unless a pod is ready.
    pub async fn addresses(&self, Name { name, namespace, .. }: &Name) -> Result<BTreeSet<IpAddr>> {
        let path = format!("/api/v1/namespaces/{namespace}/services/{name}");
        let Some(service) = self.api.object(&path).await? else { return Ok(BTreeSet::new()) };
        let spec = &service["spec"];
        let mut pods = self.pods(namespace, json!({ "matchLabels": spec["selector"] })).await?;
        pods.retain(is_ready);
        let parse = |address: &Value| text(address).parse().ok();
        let balanced =
            each(&service["status"]["loadBalancer"]["ingress"]).map(|entry| &entry["ip"]);
        let external: BTreeSet<_> =
            balanced.chain(each(&spec["externalIPs"])).filter_map(parse).collect();
        if !external.is_empty() && !pods.is_empty() {
            return Ok(external);
        }
        let (first, all) =
            if spec["type"] == "ClusterIP" { ("podIP", "podIPs") } else { ("hostIP", "hostIPs") };
        let own = pods.iter().map(|pod| &pod["status"]);
        let own = own.flat_map(|status| {
            each(&status[all]).map(|entry| &entry["ip"]).chain([&status[first]])
        });
        Ok(own.filter_map(parse).collect())
    }

    /// With `is_real` false, it only finds out whether it could.
    pub async fn publish(&self, map: &str, names: &Names, is_real: bool) -> Result<Changes> {
        let path = path_of(map)?;
        // Other spreads write there too.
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
                self.warn(format!("the Corefile in {map} has no `reload`, so CoreDNS learns of changes only when it is restarted"));
            }
            let patch = json!({ "metadata": { "resourceVersion": found["metadata"]["resourceVersion"] }, "data": { "Corefile": after } });
            if let Some(permit) = self.run.gate().pass().filter(|_| is_real)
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

    /// Pods ask such a cache, and it asks CoreDNS only for the zones that it lists.
    pub async fn warn_of_node_caches(&self) {
        for name in ["nodelocaldns", "node-local-dns"] {
            let found = self.api.config_entry("kube-system", name, "Corefile").await;
            if found.ok().flatten().is_some_and(|corefile| !corefile.contains("clusterset.local")) {
                self.warn(format!("pods get the names only once kube-system/{name} forwards clusterset.local to CoreDNS"));
            }
        }
    }
}
