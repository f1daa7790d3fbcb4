//! Giving one worker its new API servers, and changing nothing else on it.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::{Api, text};
use muster_cluster_node::control_plane::ServerChange;
use muster_cluster_node::host::Role;
use muster_cluster_node::layout::{FileEdit, proxy_edits};
use muster_cluster_node::urls::without_last_slash;
use muster_runner::Stopped;
use muster_tasks::modules::File;
use muster_tasks::{Changes, Command, Script, Supervision};
use url::Url;

use crate::observe::{Worker, with_kubelet_log};
use crate::rollout::{Change, Impact, Rollback, Target};
use crate::wait::until;

/// The pods of a Node that is cut off are evicted after five minutes, so no wait may be as long.
const MAX_WAIT: Duration = Duration::from_secs(120);

pub struct EndpointUpdate<'a> {
    worker: &'a Worker,
    /// The local proxy's configuration and manifest.
    proxy: Option<[FileEdit; 2]>,
    /// `Some` if the kubelet itself knows only a server that is gone.
    server: Option<Url>,
    /// The API that the node reports to, and how long to wait for that. `None` if it is cut off.
    api: Option<(&'a Api, Duration)>,
}

impl<'a> EndpointUpdate<'a> {
    pub fn plan(
        worker: &'a Worker,
        change: &ServerChange,
        api: Option<(&'a Api, Duration)>,
    ) -> Result<Self> {
        let proxy = proxy_edits(&worker.vars, &worker.installation, change)?;
        let is_cut_off = worker.installation.server().is_some_and(|url| change.cuts_off(&url));
        Ok(Self { worker, proxy, server: change.successor_url().filter(|_| is_cut_off), api })
    }

    pub fn is_needed(&self) -> bool {
        self.server.is_some() || self.proxy.iter().flatten().any(|edit| edit.old != edit.new)
    }

    /// Writes the proxy's files with the texts that `pick` chooses, and waits for its new pod.
    async fn switch_proxy(&self, pick: fn(&FileEdit) -> &String) -> Result<((), Changes)> {
        let host = &self.worker.host;
        let mut changes = Changes::default();
        let Some(edits @ [_, manifest]) = &self.proxy else { return Ok(((), changes)) };
        for edit in edits {
            let file = File::edit(&edit.path, |_| Ok(Some(pick(edit).clone())));
            changes.append(host.target.converge(&file).await?);
        }
        if let Some((api, time_limit)) = self.api.filter(|_| host.run.gate().pass().is_some()) {
            let runs = async || self.check_proxy_runs(api, pick(manifest)).await;
            let waited = until(host, time_limit.min(MAX_WAIT), "its new API proxy", runs).await;
            with_kubelet_log(host, waited).await?;
        }
        Ok(((), changes))
    }

    /// The kubelet can report the pod of `manifest` as Ready only through that pod.
    async fn check_proxy_runs(&self, api: &Api, manifest: &str) -> Result<()> {
        let pod = api.proxy_pod_on(&self.worker.name).await?.unwrap_or_default();
        let annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
        let mut checksums = annotations.filter(|(key, _)| key.ends_with("-cfg-checksum"));
        let is_new = checksums.all(|(_, checksum)| manifest.contains(text(checksum)));
        ensure!(is_new, "the old one is still reported");
        ensure!(pod["status"]["containerStatuses"][0]["ready"] == true, "it is not Ready");
        Ok(())
    }

    /// One script does both, and finishes even if muster is killed. Otherwise a later run could
    /// find the file right and the kubelet still using the old server.
    async fn point_kubelet_at(&self, server: &Url) -> Result<(), Stopped> {
        const POINT: &str = r#"sed -i "s|^\( *server:\).*|\1 $1|" /etc/kubernetes/kubelet.conf &&
            systemctl restart --no-block kubelet"#;
        let host = &self.worker.host;
        let server = without_last_slash(server);
        let command =
            Command::from(Script::new(POINT).args([server])).supervision(Supervision::Brief);
        let work = async |permit| host.target.write(permit, command).await.map(drop);
        let summary =
            format!("point /etc/kubernetes/kubelet.conf at {server}, and restart the kubelet");
        host.change("point the kubelet at the API server", vec![summary], work).await
    }
}

impl Change for EndpointUpdate<'_> {
    fn target(&self) -> Target {
        Target {
            host: self.worker.host.clone(),
            node: Some(self.worker.name.clone()),
            role: Role::Worker,
            is_down: self.api.is_none(),
            impact: Impact { restarts_kubelet: self.server.is_some(), ..Impact::default() },
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        let host = &self.worker.host;
        if self.proxy.is_some() {
            host.task("update its API proxy", self.switch_proxy(|edit| &edit.new)).await?;
        }
        match &self.server {
            Some(server) => self.point_kubelet_at(server).await,
            None => Ok(()),
        }
    }

    /// The old servers of a node that was cut off would not help it.
    async fn roll_back(&self) -> Result<Rollback, Stopped> {
        if self.api.is_none() {
            return Ok(Rollback::Impossible);
        }
        self.worker
            .host
            .task("put its old API proxy back", self.switch_proxy(|edit| &edit.old))
            .await?;
        Ok(Rollback::Done)
    }
}
