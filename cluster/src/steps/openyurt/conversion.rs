//! Converting a node to an OpenYurt node, with a rollback if that fails.

use anyhow::{Context, Result, anyhow, ensure};
use muster_cluster_api::{each, text};
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::host::State;
use muster_cluster_node::openyurt::{AUTONOMY, DESIRED_POOL, IS_EDGE, OLD_AUTONOMY, POOL, Role};
use muster_runner::Stopped;
use muster_tasks::modules::File;
use serde_json::{Value, json};
use url::Url;

use super::converter::{Converter, Progress};
use super::hub::{self, Hub};
use crate::observe::{Cluster, yurthub_version};

pub struct Conversion {
    role: Role,
    /// The API path and the body of a NodePool that must be created.
    pool: Option<(String, Value)>,
    /// `None` if the node's kubelet already uses YurtHub.
    hub: Option<Hub>,
    annotations: Value,
    /// Whether an earlier run was interrupted. It may already have set the labels and restarted the
    /// pods.
    is_resumed: bool,
}

async fn missing_pool(cluster: &Cluster, role: &Role) -> Result<Option<(String, Value)>> {
    let Some(name) = &role.pool else { return Ok(None) };
    let api = &cluster.api;
    let kind = if role.is_edge { "Edge" } else { "Cloud" };
    // Try every version of the group, because its preferred version may have no NodePools.
    let group = api.object("/apis/apps.openyurt.io").await?.unwrap_or_default();
    for version in each(&group["versions"]).map(|version| text(&version["groupVersion"])) {
        let Some(path) = api.collection(version, "NodePool").await?.map(|pools| pools.path(""))
        else {
            continue;
        };
        let Some(found) = api.object(&format!("{path}/{name}")).await? else {
            let pool = json!({
                "apiVersion": version,
                "kind": "NodePool",
                "metadata": { "name": name },
                "spec": { "type": kind },
            });
            return Ok(Some((path, pool)));
        };
        let found_kind = found["spec"]["type"].as_str().unwrap_or("Edge");
        ensure!(
            found_kind == kind,
            "the NodePool {name} is of the type {found_kind}, and this is to be a node of the type \
             {kind}"
        );
        return Ok(None);
    }
    Err(anyhow!("the cluster has no NodePool resource type; install OpenYurt's yurt-manager first"))
}

impl Conversion {
    /// `server` is where the node's kubelet reaches the API server.
    pub async fn plan(
        converter: &Converter<'_>,
        desired: &DesiredState,
        installed: &Installed,
        server: &Url,
    ) -> Result<Self> {
        let cluster = &converter.snapshot.cluster;
        let worker = converter.worker;
        let role = Role::read(&desired.vars)?;
        let node = worker.node(converter.snapshot);
        let mut versions = [Binary::Kubelet, Binary::Kubeadm]
            .into_iter()
            .filter_map(|binary| Some((binary.name(), installed.version(binary)?)));
        if let Some((name, found)) =
            versions.find(|(_, found)| found.minor() != cluster.spec.version.minor())
        {
            return Err(anyhow!(
                "its {name} is {found} and the cluster runs {}; OpenYurt needs the same minor \
                 version",
                cluster.spec.version
            ));
        }
        let settings =
            cluster.api.object("/api/v1/namespaces/kube-system/configmaps/yurt-hub-cfg").await?;
        settings.context(
            "YurtHub is never ready without the ConfigMap kube-system/yurt-hub-cfg; install \
             OpenYurt's charts yurt-manager and yurthub first",
        )?;
        let version = yurthub_version(cluster, worker).await?;
        let progress = if matches!(worker.state, State::Joined | State::Unfinished) {
            converter.progress().await?
        } else {
            Progress::default()
        };
        let is_converted = progress.uses_hub && !progress.is_unfinished;
        for (key, wanted) in role.labels(node) {
            if let Some(current) =
                node.and_then(|node| node.labels.get(key)).filter(|_| is_converted || key == POOL)
            {
                let is_fixed = key == POOL && version < hub::SERVICE_SINCE;
                let remedy = if is_fixed {
                    "remove it and join it again"
                } else {
                    "run `muster edge revert` first"
                };
                return Err(anyhow!(
                    "its Node has {key}={current}, which cannot become {wanted} in place; {remedy}"
                ));
            }
        }
        Ok(Self {
            pool: missing_pool(cluster, &role).await?,
            hub: if is_converted {
                None
            } else {
                Some(Hub::plan(converter, &role, version, (desired, installed), server).await?)
            },
            annotations: serde_json::to_value(role.annotations(version, node)?)?,
            is_resumed: progress.is_unfinished,
            role,
        })
    }

    /// False if only the Node's labels and annotations are left to set.
    pub fn restarts_kubelet(&self) -> bool {
        self.hub.is_some()
    }

    pub async fn apply(&self, converter: &Converter<'_>) -> Result<(), Stopped> {
        let host = &converter.worker.host;
        let api = &converter.snapshot.cluster.api;
        if let Some((path, pool)) = &self.pool {
            let summary = format!(
                "make the NodePool {}, of the type {}",
                text(&pool["metadata"]["name"]),
                text(&pool["spec"]["type"])
            );
            host.change("make the NodePool", vec![summary], async |permit| {
                api.create(permit, path, pool).await
            })
            .await?;
        }
        let Some(hub) = &self.hub else { return self.label_node(converter).await };
        let converted = async {
            hub.start(converter).await?;
            let write = async {
                let kubeconfig = File::new("/var/lib/openyurt/kubelet.conf", hub::kubeconfig()?);
                Ok(((), host.target.converge(&kubeconfig).await?))
            };
            host.task("write the kubelet's way to YurtHub", write).await?;
            converter
                .switch_kubelet(
                    "point the kubelet at YurtHub",
                    "restart the kubelet with /var/lib/openyurt/kubelet.conf",
                    "to_hub",
                )
                .await?;
            self.label_node(converter).await
        };
        if converted.await.is_err() {
            return roll_back(converter, self.is_resumed).await.and(Err(Stopped));
        }
        converter.restart_pods(false).await
    }

    /// Sets both labels in one patch, as the node. yurt-manager starts a conversion of its own on a
    /// Node that has one label without the other, and lets only the node itself change
    /// `is-edge-worker`.
    async fn label_node(&self, converter: &Converter<'_>) -> Result<(), Stopped> {
        let labels = self.role.labels(converter.worker.node(converter.snapshot));
        let mut summaries: Vec<_> =
            labels.iter().map(|(key, value)| format!("set the label {key}={value}")).collect();
        summaries.extend(self.annotations.as_object().into_iter().flatten().map(|(key, value)| {
            match value.as_str() {
                Some(value) => format!("set the annotation {key}={value}"),
                None => format!("remove the annotation {key}, which would override it"),
            }
        }));
        let patch = json!({ "metadata": { "labels": labels, "annotations": self.annotations } });
        let work = async |permit| {
            converter
                .snapshot
                .cluster
                .api
                .merge_as_node(permit, &converter.worker.name, &patch)
                .await
        };
        converter.worker.host.change("label the Node for OpenYurt", summaries, work).await
    }
}

/// Undoes a conversion. YurtHub is removed last, so it stays if the kubelet cannot be switched away
/// from it.
pub async fn roll_back(converter: &Converter<'_>, is_resumed: bool) -> Result<(), Stopped> {
    if converter.snapshot.run.gate().pass().is_none() {
        return Ok(());
    }
    let progress = converter
        .worker
        .host
        .read_only_task("find what is to be undone", converter.progress())
        .await?;
    if is_resumed {
        converter
            .switch_kubelet(
                "put the kubelet back",
                "restart the kubelet without YurtHub",
                "from_hub",
            )
            .await?;
        unlabel_node(converter).await?;
        converter.restart_pods(false).await?;
    } else if progress.is_switched_by_muster() {
        converter
            .switch_kubelet("put the kubelet back", "restart the kubelet as it was", "undo_to_hub")
            .await?;
        converter.restart_pods(true).await?;
    }
    converter.remove_hub().await
}

pub async fn unlabel_node(converter: &Converter<'_>) -> Result<(), Stopped> {
    let api = &converter.snapshot.cluster.api;
    let host = &converter.worker.host;
    let name = &converter.worker.name;
    let Some(node) = converter.worker.node(converter.snapshot) else { return Ok(()) };
    let labels = [IS_EDGE, POOL, DESIRED_POOL]
        .into_iter()
        .filter(|key| node.labels.contains_key(*key))
        .map(|key| format!("remove the label {key}"));
    let annotations =
        [AUTONOMY, OLD_AUTONOMY].into_iter().filter(|key| node.annotations.contains_key(*key));
    let summaries =
        labels.chain(annotations.map(|key| format!("remove the annotation {key}"))).collect();
    let patch = |labels| {
        let annotations = json!({ AUTONOMY: null, OLD_AUTONOMY: null });
        json!({ "metadata": { "labels": labels, "annotations": annotations } })
    };
    let work = async |permit| {
        let remove_all = patch(json!({ IS_EDGE: null, POOL: null, DESIRED_POOL: null }));
        let Err(refusal) = api.merge_as_node(permit, name, &remove_all).await else {
            return Ok(());
        };
        // Before OpenYurt 1.7 a node's pool cannot change, so its label may stay. From 1.7 on, a
        // Node that has only the pool's label would be converted again, so the refusal is an error.
        if yurthub_version(&converter.snapshot.cluster, converter.worker).await?
            >= hub::SERVICE_SINCE
        {
            return Err(refusal);
        }
        host.warn(format!("its Node keeps the label {POOL}: {refusal:#}"));
        api.merge_as_node(permit, name, &patch(json!({ IS_EDGE: null }))).await
    };
    host.change("take OpenYurt's labels off the Node", summaries, work).await
}
