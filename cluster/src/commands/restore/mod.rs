//! `muster restore`.
//!
//! Everything that can fail for a bad backup or a bad host is done before anything stops. A run that
//! ends before etcd has started on the new data is done again in full. After that, the same command
//! goes on with the rest, and keeps what the cluster has written since.

mod control_plane;
mod etcd_data;
mod etcd_members;
mod etcd_service;
mod forks;
mod hosts;
mod nodes;
mod options;
mod servers;
mod survey;

use anyhow::{Result, ensure};
use muster_runner::Stopped;

use self::control_plane::ControlPlaneHost;
use self::etcd_members::EtcdMembers;
use self::forks::on_all;
pub use self::options::RestoreOptions;
use self::survey::Survey;
use crate::archive::{Archive, Manifest};
use crate::binaries::DownloadCache;
use crate::observe::control_plane::find_if_up;
use crate::session::Session;
use crate::steps::{StepContext, await_control_plane};

pub async fn restore(session: &Session<'_>, options: &RestoreOptions) -> Result<()> {
    let run = session.run;
    run.phase("verify the backup");
    let archive = Archive::open(&options.file, &options.identities)?;
    run.note(describe(&archive.manifest));
    if !archive.manifest.is_restorable() {
        run.warn(
            "its etcd was not a service with /etc/etcd.env, so it can be restored only by hand",
        );
    }
    if session.fleet.control_plane.is_empty() && run.gate().pass().is_none() {
        return Ok(());
    }
    ensure!(
        !session.fleet.control_plane.is_empty(),
        "the inventory has no hosts in kube_control_plane to restore onto"
    );

    run.phase("survey the hosts");
    let Some(survey) = Box::pin(Survey::take(session, &archive, options)).await? else {
        return Ok(());
    };
    let context = StepContext {
        run,
        snapshot: &survey.snapshot,
        resources: session.resources,
        download_cache: &DownloadCache::default(),
        references: &survey.references,
        ready_timeout: options.rollout.ready_timeout,
        awaits_pre_join: false,
    };
    let Ok(plan) = Box::pin(Plan::make(context, &archive, &survey)).await else { return Ok(()) };
    run.note(plan.describe());
    if run.gate().pass().is_none() {
        return Ok(());
    }
    if let Some(confirm) = options.confirm {
        let time = &archive.manifest.created;
        confirm(&match plan.etcd.has_started {
            true => format!("Finish the restore of {time} that an earlier run began?"),
            false => format!("Take the cluster back to {time}, and lose every change since then?"),
        })?;
    }
    // A failure has already been reported, so it is not returned.
    let work = async { plan.apply(session, context, options).await.or(Ok(())) };
    session.locked_on_hosts(None, survey.core_hosts.clone(), work).await
}

fn describe(manifest: &Manifest) -> String {
    let Manifest { cluster_name, created, kubernetes_version, endpoint, ca_pin, .. } = manifest;
    let hosts = Vec::from_iter(manifest.control_plane.iter().map(|server| server.host.as_str()));
    let revision = manifest.etcd.first().map_or(0, |etcd| etcd.revision);
    format!(
        "The backup is whole. It is of the cluster {cluster_name} at {endpoint}, from {created}.\n\
         Kubernetes {kubernetes_version}, control plane on {}, etcd at revision {revision}, CA {ca_pin}",
        hosts.join(", ")
    )
}

struct Plan<'a> {
    archive: &'a Archive<'a>,
    survey: &'a Survey<'a>,
    hosts: Vec<ControlPlaneHost<'a>>,
    etcd: EtcdMembers<'a>,
}

impl<'a> Plan<'a> {
    async fn make(
        context: StepContext<'a>,
        archive: &'a Archive<'a>,
        survey: &'a Survey<'a>,
    ) -> Result<Self, Stopped> {
        let mut hosts = Vec::new();
        for found in &survey.control_plane {
            let plan = Box::pin(ControlPlaneHost::plan(context, archive, survey, found));
            hosts.push(found.worker.host.read_only_task("preflight", plan).await);
        }
        let hosts = hosts.into_iter().collect::<Result<Vec<_>, _>>()?;
        let etcd = Box::pin(EtcdMembers::plan(archive, survey, &hosts));
        let etcd = survey.first_host.read_only_task("plan etcd's members", etcd).await?;
        Ok(Self { archive, survey, hosts, etcd })
    }

    fn describe(&self) -> String {
        let mut lines = Vec::from_iter(self.hosts.iter().map(ControlPlaneHost::describe));
        lines.extend(self.etcd.describe());
        lines.extend(nodes::describe(self.survey));
        lines.join("\n")
    }

    async fn apply(
        &self,
        session: &Session<'_>,
        context: StepContext<'_>,
        options: &RestoreOptions,
    ) -> Result<(), Stopped> {
        let Self { archive, survey, hosts, etcd } = self;
        let run = context.run;
        let first_host = &survey.first_host;
        run.phase("prepare the hosts");
        on_all(hosts, async |host| Box::pin(host.prepare(context)).await).await?;
        etcd.install().await?;
        if !etcd.has_started {
            etcd.stage().await?;
            first_host.read_only_task("wait for other runs", wait_for_other_runs(session)).await?;
            run.phase("replace etcd's data");
            on_all(hosts, ControlPlaneHost::stop).await?;
            etcd.replace_data().await?;
        }
        let configure = async |host: &ControlPlaneHost<'_>| {
            host.configure(archive, survey, etcd.stacked_manifest(host), &etcd.list_changes).await
        };
        on_all(hosts, configure).await?;

        run.phase("start the control plane");
        let limit = context.ready_timeout;
        etcd.start(limit).await?;
        on_all(hosts, ControlPlaneHost::start).await?;
        on_all(hosts, async |host| await_control_plane(host.host(), limit).await).await?;

        let live = first_host.read_only_task("read the cluster", session.snapshot()).await?;
        let context = StepContext { snapshot: &live, ..context };
        run.phase("bring the nodes back");
        Box::pin(nodes::bring_back(context, survey, hosts, options.rollout)).await?;
        let live = first_host.read_only_task("list the Nodes", live.with_current_nodes()).await?;
        Box::pin(etcd.update_clients(&live, first_host, options.rollout)).await?;
        etcd.finish().await
    }
}

/// If the API is up, another run may be changing the cluster. The Lease is not renewed, because it
/// goes with etcd's old data.
async fn wait_for_other_runs(session: &Session<'_>) -> Result<()> {
    let cluster = find_if_up(session.run, session.fleet, None).await;
    if let Some((cluster, permit)) = cluster.zip(session.run.gate().pass()) {
        session.take_lease(&cluster, permit).await?;
    }
    Ok(())
}
