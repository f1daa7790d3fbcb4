//! Making a node an OpenYurt node, or leaving it as it was.

use anyhow::{Context, Result, anyhow, ensure};
use muster_runner::Stopped;
use muster_tasks::modules::File;
use serde_json::{Value, json};
use url::Url;

use super::Converter;
use super::converter::Progress;
use super::hub::{self, Hub};
use super::wishes::{POOL, Role};
use crate::api::text;
use crate::cluster::Cluster;
use crate::layout::Wishes;
use crate::node::{State, Worker};
use crate::programs::{Installed, Program};
use crate::settings::Read;
use crate::version::Version;

pub struct Conversion {
    role: Role,
    /// A NodePool that is to be made, and where.
    pool: Option<(String, Value)>,
    /// `None` if its kubelet uses one already.
    hub: Option<Hub>,
    annotations: Value,
    /// An earlier run may have got as far as the labels and the pods.
    is_resumed: bool,
}

/// The inventory's, or else yurt-manager's.
pub async fn version(cluster: &Cluster, worker: &Worker) -> Result<Version> {
    let parse = |text: &str| {
        Version::find(text).ok_or_else(|| anyhow!("'{text}' is not a version such as 1.7.0"))
    };
    if let Some(stated) = worker.vars.parsed("muster_yurthub_version", parse)? {
        return Ok(stated);
    }
    let manager = cluster
        .api
        .object("/apis/apps/v1/namespaces/kube-system/deployments/yurt-manager")
        .await?
        .unwrap_or_default();
    let tag =
        text(&manager["spec"]["template"]["spec"]["containers"][0]["image"]).rsplit('/').next();
    Ok(tag.and_then(Version::find).unwrap_or(Program::Yurthub.default_version(cluster.version)))
}

async fn missing_pool(cluster: &Cluster, role: &Role) -> Result<Option<(String, Value)>> {
    let Some(name) = &role.pool else { return Ok(None) };
    let api = &cluster.api;
    let kind = if role.is_edge { "Edge" } else { "Cloud" };
    // The group's preferred version may be one that NodePools do not have.
    let group = api.object("/apis/apps.openyurt.io").await?.unwrap_or_default();
    for version in
        crate::api::each(&group["versions"]).map(|version| text(&version["groupVersion"]))
    {
        let Some(path) = api.collection(version, "NodePool").await?.map(|pools| pools.path(""))
        else {
            continue;
        };
        let Some(found) = api.object(&format!("{path}/{name}")).await? else {
            return Ok(Some((
                path,
                json!({ "apiVersion": version, "kind": "NodePool", "metadata": { "name": name }, "spec": { "type": kind } }),
            )));
        };
        let its = found["spec"]["type"].as_str().unwrap_or("Edge");
        ensure!(
            its == kind,
            "the NodePool {name} is of the type {its}, and this is to be a node of the type {kind}"
        );
        return Ok(None);
    }
    Err(anyhow!("the cluster knows no NodePools; install OpenYurt's yurt-manager first"))
}

impl Conversion {
    /// `server` is where its kubelet reaches the API server.
    pub async fn plan(
        on: &Converter<'_>,
        wishes: &Wishes,
        installed: &Installed,
        server: &Url,
    ) -> Result<Self> {
        let cluster = &on.site.cluster;
        let worker = on.worker;
        let role = Role::read(&wishes.vars)?;
        let node = worker.node(on.site);
        let own = [Program::Kubelet, Program::Kubeadm]
            .into_iter()
            .filter_map(|program| Some((program.name(), installed.version(program)?)));
        if let Some((name, own)) =
            own.into_iter().find(|(_, own)| own.minor() != cluster.version.minor())
        {
            return Err(anyhow!(
                "its {name} is {own} and the cluster runs {}; OpenYurt needs the same minor version",
                cluster.version
            ));
        }
        let settings =
            cluster.api.object("/api/v1/namespaces/kube-system/configmaps/yurt-hub-cfg").await?;
        settings.context("YurtHub is never ready without the ConfigMap kube-system/yurt-hub-cfg; install OpenYurt's charts yurt-manager and yurthub first")?;
        let version = version(cluster, worker).await?;
        let progress = if matches!(worker.state, State::Joined | State::Unfinished) {
            on.progress().await?
        } else {
            Progress::default()
        };
        let is_converted = progress.uses_hub && !progress.is_unfinished;
        for (key, wanted) in role.labels(node) {
            if let Some(has) =
                node.and_then(|node| node.labels.get(key)).filter(|_| is_converted || key == POOL)
            {
                let is_fixed = key == POOL && version < hub::SERVICE_SINCE;
                let remedy = if is_fixed {
                    "remove it and join it again"
                } else {
                    "run `muster edge revert` first"
                };
                return Err(anyhow!(
                    "its Node has {key}={has}, which cannot become {wanted} in place; {remedy}"
                ));
            }
        }
        Ok(Self {
            pool: missing_pool(cluster, &role).await?,
            hub: if is_converted {
                None
            } else {
                Some(Hub::plan(on, &role, version, (wishes, installed), server).await?)
            },
            annotations: serde_json::to_value(role.annotations(version, node)?)?,
            is_resumed: progress.is_unfinished,
            role,
        })
    }

    /// False if only the Node's labels and annotations are left to set.
    pub(super) fn restarts_kubelet(&self) -> bool {
        self.hub.is_some()
    }

    pub async fn carry_out(&self, on: &Converter<'_>) -> Result<(), Stopped> {
        let host = &on.worker.host;
        let api = &on.site.cluster.api;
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
        let Some(hub) = &self.hub else { return self.mark(on).await };
        let converted = async {
            hub.start(on).await?;
            let write = async {
                Ok((
                    (),
                    host.target
                        .converge(&File::new("/var/lib/openyurt/kubelet.conf", hub::kubeconfig()?))
                        .await?,
                ))
            };
            host.task("write the kubelet's way to YurtHub", write).await?;
            on.turn_kubelet(
                "point the kubelet at YurtHub",
                "restart the kubelet with /var/lib/openyurt/kubelet.conf",
                "to_hub",
            )
            .await?;
            self.mark(on).await
        };
        if converted.await.is_err() {
            return roll_back(on, self.is_resumed).await.and(Err(Stopped));
        }
        on.restart_pods(false).await
    }

    /// yurt-manager takes a Node that has one label without the other for one that it is to
    /// convert, and lets only the node itself change the first.
    async fn mark(&self, on: &Converter<'_>) -> Result<(), Stopped> {
        let labels = self.role.labels(on.worker.node(on.site));
        let mut summaries: Vec<_> =
            labels.iter().map(|(key, value)| format!("set the label {key}={value}")).collect();
        summaries.extend(self.annotations.as_object().into_iter().flatten().map(|(key, value)| {
            match value.as_str() {
                Some(value) => format!("set the annotation {key}={value}"),
                None => format!("remove the annotation {key}, which would override it"),
            }
        }));
        let patch = json!({ "metadata": { "labels": labels, "annotations": self.annotations } });
        let work =
            async |permit| on.site.cluster.api.merge_as_node(permit, &on.worker.name, &patch).await;
        on.worker.host.change("label the Node for OpenYurt", summaries, work).await
    }
}

/// The hub goes last, and stays if the kubelet cannot do without it.
pub(super) async fn roll_back(on: &Converter<'_>, is_resumed: bool) -> Result<(), Stopped> {
    if on.site.run.gate().pass().is_none() {
        return Ok(());
    }
    let progress = on.worker.host.look("find what is to be undone", on.progress()).await?;
    if is_resumed {
        on.turn_kubelet("put the kubelet back", "restart the kubelet without YurtHub", "from_hub")
            .await?;
        super::unmark(on).await?;
        on.restart_pods(false).await?;
    } else if progress.leads_to_hub() {
        on.turn_kubelet("put the kubelet back", "restart the kubelet as it was", "undo_to_hub")
            .await?;
        on.restart_pods(true).await?;
    }
    on.remove_hub().await
}
