//! Upgrading the API servers, controller managers and schedulers, with kubeadm.

use std::time::Duration;

use anyhow::Result;
use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::control_plane::KUBESPRAY_CONFIG;
use muster_cluster_node::host::Role;
use muster_cluster_node::settings::Read;
use muster_cluster_node::upgrade::work_folder;
use muster_runner::{Host, Stopped};
use muster_tasks::modules::File;
use muster_tasks::{Command, Script};

use super::host_plan::{COMMAND, HostPlan};
use super::plan::Plan;
use crate::observe::await_healthy_etcd;
use crate::rollout::{Change, Impact, Rollout, RolloutOptions, RolloutOutcome, Target};
use crate::session::Session;
use crate::steps::{StepContext, await_control_plane, control_plane_settles, write_quietly};
use crate::wait::until;

const LOG: &str = "/var/log/muster-kubeadm-upgrade.log";
/// kubeadm waits five minutes for each of four components, and again to roll one back.
const KUBEADM_DEADLINE: Duration = Duration::from_secs(40 * 60);

/// Waits for what a stopped run left going on: kubeadm, or the restart of the static pods. The API
/// may be down until then. A host that fails here is left for the survey to report.
pub async fn await_interrupted_upgrade(session: &Session<'_>, time_limit: Duration) -> Result<()> {
    const PROBE: &str = r#"if [ -e "$1/kubeadm-unfinished" ] || [ -e "$1/previous" ]; then field begun; fi
        [ ! -e "$1/kubeadm.lock" ] || flock -n "$1/kubeadm.lock" true || field running"#;
    let fleet = session.fleet;
    let wait = async |host: Host| {
        let folder = work_folder(&fleet.vars(&host.name)?.absolute_path("bin_dir")?);
        let probe = async || host.target.read(Script::new(PROBE).args([&folder])).await;
        if !probe().await?.has("begun") {
            return Ok(());
        }
        let has_ended = async || {
            anyhow::ensure!(!probe().await?.has("running"), "it still runs; see {LOG}");
            Ok(())
        };
        until(&host, KUBEADM_DEADLINE, "an earlier run's kubeadm to end", has_ended).await?;
        control_plane_settles(&host, time_limit).await
    };
    session.run.for_each(fleet.hosts(session.run, &fleet.control_plane, &[])?, wait).await;
    Ok(())
}

pub async fn upgrade_control_plane(
    context: StepContext<'_>,
    plan: &Plan,
    options: RolloutOptions,
) -> Result<RolloutOutcome> {
    // `kubeadm upgrade apply` runs on one host, and also upgrades what the cluster stores.
    let is_applied = plan.cluster.configured_version() == Some(plan.target)
        && plan
            .hosts
            .iter()
            .any(|host| host.is_control_plane() && !host.needs_control_plane_upgrade());
    let upgrades = plan.control_plane().enumerate().map(|(position, host)| ControlPlaneUpgrade {
        context,
        plan,
        host,
        is_first: position == 0 && !is_applied,
    });
    let title = "upgrade the control plane";
    let rollout =
        Rollout { run: context.run, api: None, command: COMMAND, title, options, workers: 0 };
    rollout.run(&Vec::from_iter(upgrades)).await
}

struct ControlPlaneUpgrade<'a> {
    context: StepContext<'a>,
    plan: &'a Plan,
    host: &'a HostPlan,
    is_first: bool,
}

impl ControlPlaneUpgrade<'_> {
    async fn run_kubeadm(&self) -> Result<(), Stopped> {
        let Self { plan, host, is_first, .. } = *self;
        let arguments =
            host.kubeadm.for_control_plane(plan.target, is_first, plan.cluster.addons.by_kubeadm);
        let summary = format!("run kubeadm {}", arguments.join(" "));
        let work = async |permit| {
            let proxies = host.state.manifests.first().map(|manifest| &manifest.proxy_variables);
            let script = Script::new(include_str!("run_kubeadm.sh"))
                .var("FOLDER", work_folder(host.bin_dir()))
                .var("BIN_DIR", host.bin_dir())
                .var("LOG", LOG)
                .env(proxies.into_iter().flatten())
                .args([host.new_binary(Binary::Kubeadm)].iter().chain(&arguments));
            let command = Command::from(script).deadline(KUBEADM_DEADLINE);
            host.host().target.write(permit, command).await.map(drop)
        };
        host.host().change("upgrade the control plane", vec![summary], work).await
    }

    /// With the old version in kubespray's input, a later run of kubeadm would write old manifests.
    async fn update_kubespray_config(&self) -> Result<(), Stopped> {
        if !self.context.snapshot.cluster.spec.is_kubespray() {
            return Ok(());
        }
        let target = self.plan.target;
        let edit = move |text: Option<&str>| Ok(text.map(|text| with_version(text, target)));
        let host = self.host.host();
        let work = async {
            Ok((
                (),
                host.target.converge(&File::edit(KUBESPRAY_CONFIG, edit).without_diff()).await?,
            ))
        };
        host.task("update kubespray's file for kubeadm", work).await
    }
}

impl Change for ControlPlaneUpgrade<'_> {
    /// The Node is left out, because only static pods restart, and `apply` waits for those.
    fn target(&self) -> Target {
        Target {
            host: self.host.host().clone(),
            node: None,
            role: Role::ControlPlane,
            is_down: false,
            impact: Impact::default(),
        }
    }

    async fn check_ready(&self) -> Result<()> {
        await_healthy_etcd(self.context.snapshot, self.host.host(), self.context.ready_timeout)
            .await
    }

    async fn apply(&self) -> Result<(), Stopped> {
        self.run_kubeadm().await?;
        self.update_kubespray_config().await?;
        await_control_plane(self.host.host(), self.context.ready_timeout).await
    }

    async fn finish(&self) -> Result<(), Stopped> {
        let script =
            Script::new(r#"rm -f "$1"/kubeadm-* "$1/kubeadm.lock"; rmdir "$1" 2>/dev/null; true"#)
                .args([work_folder(self.host.bin_dir())]);
        write_quietly(self.host.host(), "tidy the host", script).await
    }
}

/// Sets each `kubernetesVersion` in kubeadm's configuration, and keeps the rest of its text.
fn with_version(config: &str, version: Version) -> String {
    const KEY: &str = "kubernetesVersion:";
    let update = |line: &str| match line.split_once(KEY) {
        Some((indent, _)) if indent.trim().is_empty() => format!("{indent}{KEY} v{version}\n"),
        _ => line.to_owned(),
    };
    config.split_inclusive('\n').map(update).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_versions_in_kubespray_s_file_change() {
        let config = |version: &str| {
            format!(
                "# kubernetesVersion: v1.0.0\nkubernetesVersion: {version}\n---\napply:\n  \
                 kubernetesVersion: {version}\n"
            )
        };
        assert_eq!(with_version(&config("v1.33.4"), Version(1, 34, 3)), config("v1.34.3"));
    }
}
