//! One control-plane host in a restore: one that keeps its control plane, or one that gets a new one.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::Version;
use muster_cluster_node::control_plane::{
    API_SERVER, ETCD, HostFile, HostFiles, Template, manifest_path,
};
use muster_cluster_node::settings::Read;
use muster_cluster_node::upgrade::COMPONENTS;
use muster_runner::{Host, Stopped};
use muster_tasks::{Changes, Script};

use super::hosts::Found;
use super::survey::Survey;
use crate::archive::Archive;
use crate::commands::control_plane::{NewHost, mark_node, update_control_plane_host};
use crate::commands::etcd::{ListChange, edit_api_server_manifest};
use crate::observe::Worker;
use crate::steps::{StepContext, put_files, stop_components};

pub struct ControlPlaneHost<'a> {
    pub worker: &'a Worker,
    /// The backup's files for this host.
    saved: &'a Template,
    kind: Kind<'a>,
}

enum Kind<'a> {
    /// The host keeps its binaries, manifests and certificates, which may be newer than the backup's.
    InPlace(&'a Template),
    New(Box<NewHost<'a>>),
}

impl<'a> ControlPlaneHost<'a> {
    pub async fn plan(
        context: StepContext<'_>,
        archive: &Archive<'_>,
        survey: &'a Survey<'a>,
        Found { worker, present }: &'a Found,
    ) -> Result<Self> {
        let saved = survey.template_for(&worker.host.name)?;
        let kind = match present {
            Some(present) => {
                check_can_read_backup(present, saved, context.snapshot.cluster.spec.version)?;
                Kind::InPlace(present)
            }
            None => {
                saved.check_keys().context("the backup cannot make a new control-plane host")?;
                let from = (saved, &archive.manifest.kubeadm);
                Kind::New(Box::new(NewHost::plan(context, worker, from, &survey.change).await?))
            }
        };
        Ok(Self { worker, saved, kind })
    }

    pub fn host(&self) -> &Host {
        &self.worker.host
    }

    pub fn bin_dir(&self) -> Result<String> {
        self.worker.vars.absolute_path("bin_dir")
    }

    /// The files that its manifests are made from, and its address.
    pub fn template(&self) -> (&'a Template, std::net::IpAddr) {
        match &self.kind {
            Kind::InPlace(present) => (present, present.address()),
            Kind::New(new) => (self.saved, new.address()),
        }
    }

    pub fn is_new(&self) -> bool {
        matches!(self.kind, Kind::New(_))
    }

    pub fn describe(&self) -> String {
        let name = &self.host().name;
        match self.kind {
            Kind::InPlace(_) => format!("{name}: its control plane is stopped and started again"),
            Kind::New(_) => format!(
                "{name}: it becomes a control-plane host like the backup's {}",
                self.saved.host
            ),
        }
    }

    /// Does what can be done while the cluster runs.
    pub async fn prepare(&self, context: StepContext<'_>) -> Result<(), Stopped> {
        let host = self.host();
        let keep = async {
            let script = Script::new(include_str!("keep_files.sh"))
                .args(self.template().0.encryption_config());
            let mut changes = Changes::default();
            // What a joining host has is from an earlier run of this restore.
            if let Some(permit) = host.run.gate().pass().filter(|_| !self.worker.membership.joining)
            {
                let kept = host.target.write(permit, script).await?.filled("kept");
                changes
                    .summaries
                    .extend(kept.map(|path| format!("keep its present files in {path}")));
            }
            Ok(((), changes))
        };
        host.task("keep its files", keep).await?;
        let Kind::New(new) = &self.kind else { return Ok(()) };
        new.prepare(context).await?;
        if self.may_be_serving() { Ok(()) } else { new.install_keys().await }
    }

    /// A host that has lost only a part of its control plane keeps the rest until all are stopped.
    fn may_be_serving(&self) -> bool {
        self.worker.membership.control_plane && !self.worker.membership.joining
    }

    pub async fn stop(&self) -> Result<(), Stopped> {
        let has_etcd = self.saved.etcd.is_some();
        let work = async |permit| {
            stop_components(self.host(), permit, &COMPONENTS).await?;
            if has_etcd { stop_components(self.host(), permit, &[ETCD]).await } else { Ok(()) }
        };
        let summary = "stop the kubelet and the control plane's static pods".into();
        self.host().change("stop its control plane", vec![summary], work).await
    }

    /// Writes the files that the control plane starts with.
    pub async fn configure(
        &self,
        archive: &Archive<'_>,
        survey: &Survey<'_>,
        etcd_manifest: HostFiles,
        etcd_changes: &[ListChange],
    ) -> Result<(), Stopped> {
        let host = self.host();
        if let (Kind::New(new), true) = (&self.kind, self.may_be_serving()) {
            new.install_keys().await?;
        }
        let (template, address) = self.template();
        let mut files = match &self.kind {
            Kind::InPlace(present) => self.files_to_put_back(present),
            Kind::New(_) => self.saved.other_manifests_for(&self.worker.name, address),
        };
        files.0.extend(template.manifests_at(address).0);
        files.0.extend(etcd_manifest.0);
        if let Some(manifest) = files.text(&manifest_path(API_SERVER)) {
            let edited =
                HostFile::private(edit_api_server_manifest(manifest, etcd_changes.to_vec()));
            files.0.insert(manifest_path(API_SERVER), edited);
        }
        let work = async { Ok(((), put_files(host, &files, &|_| true).await?)) };
        host.task("write its configuration", work).await?;
        let cluster = &survey.snapshot.cluster;
        update_control_plane_host(cluster, host, &archive.manifest.kubeadm, &survey.change).await
    }

    /// The shared files that the host has lost, and the keys that the backup's data is encrypted with.
    fn files_to_put_back(&self, present: &Template) -> HostFiles {
        let is_lost = |path: &str| !present.files.has(path) && self.saved.owns(path);
        let mut files = self.saved.shared_files().only(is_lost);
        let saved = self.saved.encryption_config().and_then(|path| self.saved.files.0.get(&path));
        files.0.extend(present.encryption_config().zip(saved.cloned()));
        files
    }

    pub async fn start(&self) -> Result<(), Stopped> {
        if let Kind::New(new) = &self.kind {
            return new.start_kubelet().await;
        }
        let start =
            Script::new("systemctl reset-failed kubelet 2>/dev/null; systemctl start kubelet");
        let work = async |permit| self.host().target.write(permit, start).await.map(drop);
        self.host().change("start the kubelet", vec!["start kubelet.service".into()], work).await
    }

    /// `context` must be of the running cluster.
    pub async fn finish(&self, context: StepContext<'_>) -> Result<(), Stopped> {
        match &self.kind {
            Kind::New(new) => new.finish(context).await,
            Kind::InPlace(_) => mark_node(context, self.worker).await,
        }
    }
}

/// An API server reads what it, or the minor version before it, has stored.
fn check_can_read_backup(present: &Template, saved: &Template, backup: Version) -> Result<()> {
    if let Some(running) = Version::of_image(&present.api_server.image) {
        ensure!(
            (backup.1..=backup.1.saturating_add(1)).contains(&running.1),
            "it runs Kubernetes {running}, which may not read the data of the backup's {backup}; \
             restore onto blank machines"
        );
    }
    ensure!(
        saved.encryption_config().is_none() || present.encryption_config().is_some(),
        "the backup's data is encrypted, and this host's API server has no \
         --encryption-provider-config; add that flag, or restore onto blank machines"
    );
    Ok(())
}
