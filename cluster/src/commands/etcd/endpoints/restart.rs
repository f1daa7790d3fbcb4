//! Restarting one API server with its new lists of endpoints.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use muster_cluster_node::host::Role;
use muster_runner::{Host, Stopped};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Script};

use super::api_server::{ApiServer, BACKUP, MANIFEST, edited, etcd_flags};
use super::change::Edit;
use crate::observe::control_plane::{check_api_server, check_health, is_api_server_down};
use crate::rollout::{Change, Impact, Rollback, Target};
use crate::wait::until;

/// An API server that is not ready for this long is taken to be down, and not merely busy.
const DOWN_AFTER: Duration = Duration::from_secs(30);

pub struct Restart {
    host: Host,
    node: Option<String>,
    old_manifest: String,
    new_manifest: String,
    /// The API server was already down, and muster did not cause that. It is not waited for,
    /// because that would block the removal of a broken host.
    was_down: bool,
    time_limit: Duration,
}

impl Restart {
    pub async fn plan(
        host: &Host,
        node: Option<String>,
        edit: &Edit,
        time_limit: Duration,
    ) -> Result<Self> {
        let server = ApiServer::read(host).await?.with_context(|| format!("{MANIFEST} is gone"))?;
        let current = server.manifest();
        // Use the backup only if this edit turns it into the current manifest. Any other backup
        // predates a different change, which restoring it would undo.
        let backup = server.backup().filter(|backup| edited(backup, edit) == current);
        let is_up = async || check_api_server(host).await;
        let mut was_down = false;
        if backup.is_none()
            && let Err(error) = until(host, DOWN_AFTER, "its API server", is_up).await
        {
            if !is_api_server_down(host).await? {
                return Err(error.context(
                    "its API server runs, and muster could not check it after a restart",
                ));
            }
            was_down = true;
        }
        if was_down {
            host.warn(
                "its API server is down already, so it gets its endpoints and is not waited for",
            );
        }
        Ok(Self {
            host: host.clone(),
            node: node.filter(|_| !was_down),
            new_manifest: edited(&current, edit),
            old_manifest: backup.unwrap_or(current),
            was_down,
            time_limit,
        })
    }

    /// Replaces the manifest `from` with `to`, and waits for the API server.
    async fn switch(&self, from: &str, to: &str) -> Result<((), Changes)> {
        let host = &self.host;
        let replace = |current: Option<&str>| {
            ensure!(current == Some(from) || current == Some(to), "somebody else has changed it");
            Ok(Some(to.to_owned()))
        };
        let reason = format!("it gets {}", etcd_flags(to).trim_end().replace('\n', " "));
        let had_controllers = check_health(host).await.is_ok();
        let changes = host.target.converge(&File::edit(MANIFEST, replace).because(reason)).await?;
        if host.run.gate().pass().is_some() && !self.was_down {
            await_start(host, to, self.time_limit).await?;
            // The controller manager and scheduler exit if their API server is down for long. Wait
            // until the kubelet has started them again.
            if had_controllers {
                let are_healthy = async || check_health(host).await;
                until(host, self.time_limit, "its controller manager and scheduler", are_healthy)
                    .await?;
            }
        }
        Ok(((), changes))
    }
}

impl Change for Restart {
    fn target(&self) -> Target {
        Target {
            host: self.host.clone(),
            node: self.node.clone(),
            role: Role::ControlPlane,
            is_down: self.was_down,
            impact: Impact::default(),
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        let work = async {
            self.host.target.converge(&File::new(BACKUP, &self.old_manifest).secret(true)).await?;
            self.switch(&self.old_manifest, &self.new_manifest).await
        };
        self.host.task("update its etcd endpoints", work).await
    }

    async fn roll_back(&self) -> Result<Rollback, Stopped> {
        let work = self.switch(&self.new_manifest, &self.old_manifest);
        self.host.task("put its old manifest back", work).await?;
        self.finish().await?;
        Ok(Rollback::Done)
    }

    async fn finish(&self) -> Result<(), Stopped> {
        let Some(permit) = self.host.run.gate().pass() else { return Ok(()) };
        let delete = self.host.target.write(permit, Script::new(r#"rm -f "$1""#).args([BACKUP]));
        self.host.read_only_task("delete the copy of its old manifest", delete).await.map(drop)
    }
}

/// Waits until the API server runs with the endpoints in `manifest`, and is ready.
async fn await_start(host: &Host, manifest: &str, time_limit: Duration) -> Result<()> {
    let wanted = etcd_flags(manifest);
    let is_serving = async || {
        let running =
            ApiServer::read(host).await?.map(|server| server.running_flags()).unwrap_or_default();
        ensure!(!running.is_empty(), "it is not running");
        ensure!(running.iter().all(|flags| *flags == wanted), "the old one is still running");
        check_api_server(host).await
    };
    until(host, time_limit, "its API server to restart", is_serving).await
}

/// Waits for the API servers that an interrupted run left restarting. If the only API server is
/// among them, the cluster cannot be found until it is back.
pub async fn await_interrupted_restarts(hosts: &[Host], time_limit: Duration) {
    let on_host = async |host: &Host| {
        let Ok(Some(server)) = ApiServer::read(host).await else { return };
        if server.backup().is_some()
            && let Err(error) = await_start(host, &server.manifest(), time_limit).await
        {
            host.warn(format!("{error:#}; its manifest from before the last run is {BACKUP}"));
        }
    };
    join_all(hosts.iter().map(on_host)).await;
}
