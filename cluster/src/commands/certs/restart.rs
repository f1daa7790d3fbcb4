//! One host's renewal, and the restart of what has read the old certificates.

use std::time::Duration;

use anyhow::Result;
use muster_cluster_api::Api;
use muster_cluster_node::host::Role;
use muster_runner::Stopped;
use muster_tasks::{Changes, Command, Permit, Script};

use super::plan::PlannedRenewal;
use super::replace::{KUBELET, replace, restarts_needed};
use crate::observe::{HostCertificates, PENDING_RESTARTS_FILE, Snapshot, control_plane};
use crate::rollout::{Change, Impact, RestartedPods, Target};
use crate::wait::until;

pub(super) const RECOVERY_TIMEOUT: Duration = Duration::from_secs(180);

pub struct Renewal<'a> {
    pub host_certs: &'a HostCertificates,
    pub to_renew: Vec<PlannedRenewal<'a>>,
    pub now: i64,
    pub role: Role,
    pub is_down: bool,
    /// The components to restart: the kubelet and parts of the control plane.
    pub components: Vec<String>,
    /// The renewed files that pods may have mounted.
    pub files: Vec<String>,
    /// The containers that have a renewed file mounted, such as kube-vip's.
    pub readers: Vec<Reader>,
    pub api: Option<&'a Api>,
    /// It is needed only for a worker whose certificates are issued through the API.
    pub snapshot: Option<&'a Snapshot<'a>>,
}

pub struct Reader {
    /// The uid of the container's pod. A static pod's uid is the hash of its manifest, and has no
    /// dashes.
    pod_uid: String,
    process_name: String,
}

fn readers_script(files: &[String]) -> Script {
    Script::new(include_str!("readers.sh")).args(files)
}

impl<'a> Renewal<'a> {
    pub async fn plan(
        host_certs: &'a HostCertificates,
        to_renew: Vec<PlannedRenewal<'a>>,
        now: i64,
        role: Role,
    ) -> Result<Self, Stopped> {
        let mut pending_restarts = restarts_needed(host_certs, &to_renew);
        pending_restarts.extend(host_certs.pending_restarts.iter().cloned());
        let (files, components): (Vec<_>, Vec<_>) =
            pending_restarts.into_iter().partition(|line| line.starts_with('/'));
        let find = async {
            let found = host_certs.host.target.read(readers_script(&files).var("PODS", "")).await?;
            let reader = |line: &str| {
                let (pod_uid, process_name) = line.split_once(' ')?;
                Some(Reader { pod_uid: pod_uid.into(), process_name: process_name.into() })
            };
            Ok(found.text("readers").lines().filter_map(reader).collect())
        };
        let readers = host_certs.host.read_only_task("find what uses them", find).await?;
        let is_down =
            host_certs.kubelet_client().is_some_and(|certificate| certificate.not_after <= now);
        Ok(Self {
            host_certs,
            to_renew,
            now,
            role,
            is_down,
            components,
            files,
            readers,
            api: None,
            snapshot: None,
        })
    }

    /// Moves the kubelet's certificates into a separate renewal. A disruption budget may delay the
    /// kubelet's restart, and that must not let the control plane's certificates expire.
    pub fn split_off_kubelet(&mut self) -> Option<Self> {
        let components =
            Vec::from_iter(self.components.extract_if(.., |component| component == KUBELET));
        let to_renew = self
            .to_renew
            .extract_if(.., |item| item.cert_file.used_by() == Some(KUBELET))
            .collect();
        let has_work = !components.is_empty();
        has_work.then(|| Self {
            to_renew,
            components,
            files: Vec::new(),
            readers: Vec::new(),
            ..*self
        })
    }

    /// Whether the host's API server is down. One whose certificate has expired counts as down even
    /// if it is running.
    pub async fn is_api_server_down(&self) -> bool {
        let mut in_use =
            self.host_certs.certificates.iter().filter(|cert_file| cert_file.name == "apiserver");
        in_use.any(|cert_file| cert_file.certificate.not_after <= self.now)
            || control_plane::is_api_server_down(&self.host_certs.host).await.unwrap_or(false)
    }

    /// Marks the control plane as down, and has the kubelet restarted too. That resets the restart
    /// back-off that its containers built up while a certificate was expired.
    pub fn mark_down(&mut self) {
        self.is_down = true;
        if !self.restarts_kubelet() {
            self.components.push(KUBELET.into());
        }
    }

    fn restarts_kubelet(&self) -> bool {
        self.components.iter().any(|component| component == KUBELET)
    }

    pub fn restarts(&self) -> bool {
        !self.components.is_empty() || !self.readers.is_empty()
    }

    async fn restart(&self, permit: Permit) -> Result<()> {
        let host = &self.host_certs.host;
        let (api_pods, static_pods): (Vec<_>, Vec<_>) = self
            .readers
            .iter()
            .map(|reader| reader.pod_uid.as_str())
            .partition(|uid| uid.contains('-'));
        self.restart_readers(permit, &static_pods).await?;
        if !self.components.is_empty() {
            let script = Script::new(include_str!("restart.sh")).args(&self.components);
            host.target.write(permit, script).await?;
        }
        if self.host_certs.runs_control_plane {
            let is_healthy = async || control_plane::check_health(host).await;
            until(host, RECOVERY_TIMEOUT, "its control plane to be healthy", is_healthy).await?;
        }
        if !api_pods.is_empty() {
            let restartable = self.restartable_among(&api_pods).await?;
            let uids = Vec::from_iter(restartable.iter().map(String::as_str));
            self.restart_readers(permit, &uids).await?;
        }
        Ok(())
    }

    /// Returns those of `uids` whose pods always restart their containers. A pod that runs to
    /// completion, such as a backup, reads the new file on its next run.
    async fn restartable_among(&self, uids: &[&str]) -> Result<Vec<String>> {
        let Some(node) = self.host_certs.node_name() else { return Ok(Vec::new()) };
        let api = match self.api {
            Some(api) => api.clone(),
            None => control_plane::api_through(&self.host_certs.host).await?,
        };
        let pods = api.pods_on(node).await?.into_iter().filter(|pod| pod.always_restarts);
        Ok(pods.filter_map(|pod| pod.uid).filter(|uid| uids.contains(&uid.as_str())).collect())
    }

    async fn restart_readers(&self, permit: Permit, pod_uids: &[&str]) -> Result<()> {
        if !pod_uids.is_empty() {
            let script = readers_script(&self.files).var("PODS", pod_uids.join(" "));
            let command = Command::from(script).deadline(Duration::from_secs(120));
            self.host_certs.host.target.write(permit, command).await?;
        }
        Ok(())
    }
}

impl Change for Renewal<'_> {
    fn target(&self) -> Target {
        let uids = self.readers.iter().map(|reader| reader.pod_uid.clone()).collect();
        Target {
            host: self.host_certs.host.clone(),
            node: self.host_certs.node_name().map(String::from),
            role: self.role,
            is_down: self.is_down,
            impact: Impact {
                restarts_kubelet: self.restarts_kubelet(),
                restarts_pods: RestartedPods::These(uids),
                ..Impact::default()
            },
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        let host = &self.host_certs.host;
        replace(self.host_certs, &self.to_renew, self.now, self.snapshot).await?;
        let readers = self.readers.iter().map(|reader| &reader.process_name);
        let summaries: Vec<_> =
            self.components.iter().chain(readers).map(|name| format!("restart {name}")).collect();
        let work = async {
            if let Some(permit) = host.run.gate().pass() {
                if self.restarts() {
                    self.restart(permit).await?;
                }
                let done = self.components.iter().chain(&self.files);
                let script = Script::new(include_str!("clear_pending.sh"))
                    .var("PENDING", PENDING_RESTARTS_FILE)
                    .args(done);
                host.target.write(permit, script).await?;
            }
            Ok(((), Changes { summaries, files: Vec::new() }))
        };
        host.task("restart what uses them", work).await
    }
}
