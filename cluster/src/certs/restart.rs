//! One host's renewal, and the restart of what has read the old certificates.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use muster_runner::Stopped;
use muster_tasks::{Changes, Command, Permit, Script};

use super::holdings::{Holdings, OWED};
use super::plan::Due;
use super::{RECOVERY, replace};
use crate::api::Api;
use crate::control_plane;
use crate::patience::until;
use crate::rollout::{Change, Impact, RestartedPods, Target};
use crate::site::Site;

const KUBELET: &str = "kubelet";

pub struct Renewal<'a> {
    pub own: &'a Holdings,
    pub due: Vec<Due<'a>>,
    pub now: i64,
    pub is_core: bool,
    pub is_down: bool,
    /// The kubelet and the parts of the control plane that are restarted.
    pub programs: Vec<String>,
    /// The renewed files that pods may have mounted.
    pub files: Vec<String>,
    /// The containers that have a renewed file mounted, such as kube-vip's.
    pub readers: Vec<Reader>,
    pub api: Option<&'a Api>,
    /// For a worker whose certificates come through the API.
    pub site: Option<&'a Site<'a>>,
}

pub struct Reader {
    /// A static pod's is the hash of its manifest, which has no dashes.
    pod_uid: String,
    process_name: String,
}

/// The lines for [`OWED`] once `due` are replaced.
pub fn owed_after(own: &Holdings, due: &[Due<'_>]) -> BTreeSet<String> {
    let mut owed = BTreeSet::new();
    for one in due {
        let user = one.held.user();
        owed.extend(
            user.filter(|user| own.runs_control_plane || *user == KUBELET).map(String::from),
        );
        // kube-proxy, the other user of a certificate that comes through the API, reads its file again by itself.
        if user != Some(KUBELET) && one.through_api(own).is_none() {
            owed.insert(one.held.path.clone());
        }
    }
    owed
}

fn readers_script(files: &[String]) -> Script {
    Script::new(include_str!("readers.sh")).args(files)
}

impl<'a> Renewal<'a> {
    pub async fn plan(
        own: &'a Holdings,
        due: Vec<Due<'a>>,
        now: i64,
        is_core: bool,
    ) -> Result<Self, Stopped> {
        let mut owed = owed_after(own, &due);
        owed.extend(own.owed.iter().cloned());
        let (files, programs): (Vec<_>, Vec<_>) =
            owed.into_iter().partition(|line| line.starts_with('/'));
        let find = async {
            let found = own.host.target.read(readers_script(&files).var("PODS", "")).await?;
            let reader = |line: &str| {
                let (pod_uid, process_name) = line.split_once(' ')?;
                Some(Reader { pod_uid: pod_uid.into(), process_name: process_name.into() })
            };
            Ok(found.text("readers").lines().filter_map(reader).collect())
        };
        let readers = own.host.look("find what uses them", find).await?;
        let is_down = own.kubelet_client().is_some_and(|certificate| certificate.not_after <= now);
        Ok(Self {
            own,
            due,
            now,
            is_core,
            is_down,
            programs,
            files,
            readers,
            api: None,
            site: None,
        })
    }

    /// Takes out the renewal of the kubelet's own certificates. A disruption budget may hold up the
    /// kubelet's restart, and that must not let the control plane's certificates expire.
    pub fn split_off_kubelet(&mut self) -> Option<Self> {
        let programs = Vec::from_iter(self.programs.extract_if(.., |program| program == KUBELET));
        let due = self.due.extract_if(.., |due| due.held.user() == Some(KUBELET)).collect();
        let has_work = !programs.is_empty();
        has_work.then(|| Self { due, programs, files: Vec::new(), readers: Vec::new(), ..*self })
    }

    /// An API server whose certificate has expired serves nobody, even if it runs.
    pub async fn is_api_server_down(&self) -> bool {
        let mut in_use = self.own.certificates.iter().filter(|held| held.name == "apiserver");
        in_use.any(|held| held.certificate.not_after <= self.now)
            || control_plane::is_api_server_down(&self.own.host).await.unwrap_or(false)
    }

    /// For a control plane that is down. The kubelet's restart spares its containers the back-off that
    /// they have earned while a certificate was out of date.
    pub fn mark_down(&mut self) {
        self.is_down = true;
        if !self.restarts_kubelet() {
            self.programs.push(KUBELET.into());
        }
    }

    fn restarts_kubelet(&self) -> bool {
        self.programs.iter().any(|program| program == KUBELET)
    }

    pub fn restarts(&self) -> bool {
        !self.programs.is_empty() || !self.readers.is_empty()
    }

    async fn restart(&self, permit: Permit) -> Result<()> {
        let host = &self.own.host;
        let (of_api, of_manifests): (Vec<_>, Vec<_>) = self
            .readers
            .iter()
            .map(|reader| reader.pod_uid.as_str())
            .partition(|uid| uid.contains('-'));
        self.restart_readers(permit, &of_manifests).await?;
        if !self.programs.is_empty() {
            host.target
                .write(permit, Script::new(include_str!("restart.sh")).args(&self.programs))
                .await?;
        }
        if self.own.runs_control_plane {
            let is_healthy = async || control_plane::check_health(host).await;
            until(host, RECOVERY, "its control plane to be healthy", is_healthy).await?;
        }
        if !of_api.is_empty() {
            let restartable = self.restartable_among(&of_api).await?;
            self.restart_readers(permit, &Vec::from_iter(restartable.iter().map(String::as_str)))
                .await?;
        }
        Ok(())
    }

    /// A pod that runs to an end, such as a backup's, reads the new file the next time.
    async fn restartable_among(&self, uids: &[&str]) -> Result<Vec<String>> {
        let Some(node) = self.own.node_name() else { return Ok(Vec::new()) };
        let api = match self.api {
            Some(api) => api.clone(),
            None => control_plane::api_through(&self.own.host).await?,
        };
        let pods = api.pods_on(node).await?.into_iter().filter(|pod| pod.restarts);
        Ok(pods.filter_map(|pod| pod.uid).filter(|uid| uids.contains(&uid.as_str())).collect())
    }

    async fn restart_readers(&self, permit: Permit, pod_uids: &[&str]) -> Result<()> {
        if !pod_uids.is_empty() {
            let script = readers_script(&self.files).var("PODS", pod_uids.join(" "));
            let command = Command::from(script).deadline(Duration::from_secs(120));
            self.own.host.target.write(permit, command).await?;
        }
        Ok(())
    }
}

impl Change for Renewal<'_> {
    fn target(&self) -> Target {
        let uids = self.readers.iter().map(|reader| reader.pod_uid.clone()).collect();
        Target {
            host: self.own.host.clone(),
            node: self.own.node_name().map(String::from),
            is_core: self.is_core,
            is_down: self.is_down,
            impact: Impact {
                restarts_kubelet: self.restarts_kubelet(),
                restarts_pods: RestartedPods::These(uids),
                ..Impact::default()
            },
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        let host = &self.own.host;
        replace(self.own, &self.due, self.now, self.site).await?;
        let readers = self.readers.iter().map(|reader| &reader.process_name);
        let summaries: Vec<_> =
            self.programs.iter().chain(readers).map(|name| format!("restart {name}")).collect();
        let work = async {
            if let Some(permit) = host.run.gate().pass() {
                if self.restarts() {
                    self.restart(permit).await?;
                }
                let settled = self.programs.iter().chain(&self.files);
                let script = Script::new(include_str!("settle.sh")).var("OWED", OWED).args(settled);
                host.target.write(permit, script).await?;
            }
            Ok(((), Changes { summaries, files: Vec::new() }))
        };
        host.task("restart what uses them", work).await
    }
}
