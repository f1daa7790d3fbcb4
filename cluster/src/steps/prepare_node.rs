//! Planning and installing what every node needs before its kubelet starts.

use anyhow::{Error, Result, anyhow};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::direct::Setup;
use muster_cluster_node::layout::{Blueprint, InstallState, JoinStage, WorkerSpec};
use muster_cluster_node::paths::CNI_DIR;
use muster_cluster_node::settings::Read;
use muster_runner::Stopped;

use super::apply_blueprint::apply_blueprint;
use super::confirm_cgroup_driver::confirm_cgroup_driver;
use super::context::StepContext;
use super::install_binaries::{BinaryPlan, install_binaries};
use crate::observe::{HostChecks, Worker, build_blueprint};

/// A host that is about to become a node.
pub struct NewNode<'a> {
    pub worker: &'a Worker,
    pub spec: &'a WorkerSpec,
    pub host_checks: &'a HostChecks,
}

impl NewNode<'_> {
    /// Those of `needed` that the host is to get.
    pub fn missing_binaries(
        &self,
        mut needed: Vec<Binary>,
        errors: &mut Vec<Error>,
    ) -> Result<Vec<Binary>> {
        let installed = &self.host_checks.installed;
        let vars = &self.worker.vars;
        needed.retain(|binary| installed.path(*binary).is_none());
        if vars.or_default("muster_reuse_cni_bin")? {
            needed.retain(|binary| *binary != Binary::Cni);
            if !installed.has_any_cni_plugin() {
                let variable = vars.name_with_origin("muster_reuse_cni_bin");
                errors.push(anyhow!("{variable} is on, and {CNI_DIR} has no plugins"));
            }
        }
        Ok(needed)
    }

    /// Plans the host's binaries and its blueprint. An error after which the checks can go on is
    /// added to `errors`, and any other is returned.
    pub async fn plan(
        &self,
        context: StepContext<'_>,
        missing: &[Binary],
        direct: Option<&Setup>,
        errors: &mut Vec<Error>,
    ) -> Result<(BinaryPlan, Blueprint)> {
        let Self { worker, spec, host_checks } = *self;
        let cluster = &context.snapshot.cluster;
        let installed = &host_checks.installed;
        let binary_plan =
            BinaryPlan::plan(context, worker, &spec.desired, (installed, missing), errors).await?;
        let containerd_version =
            binary_plan.version_of(Binary::Containerd).or(installed.version(Binary::Containerd));
        let install_state = InstallState {
            installed,
            containerd: &host_checks.containerd,
            containerd_version: containerd_version.unwrap_or(Version(1, 6, 0)),
            kubelet_unit: &host_checks.kubelet_unit(worker),
            unpacks: binary_plan.has_archives(),
            downloads: binary_plan.is_fetched_by_host(),
            direct,
        };
        let blueprint = build_blueprint(spec, context.snapshot, worker, Some(install_state)).await;
        let kubelet =
            blueprint.as_ref().map_or(&cluster.spec.kubelet, |blueprint| &blueprint.kubelet);
        errors
            .extend(host_checks.errors(worker, spec, cluster, kubelet).into_iter().map(Error::msg));
        let mut blueprint = blueprint?;
        errors.extend(blueprint.errors.drain(..).map(Error::msg));
        Ok((binary_plan, blueprint))
    }

    /// Installs the binaries, sets the host up and starts containerd.
    pub async fn prepare(
        &self,
        context: StepContext<'_>,
        binary_plan: &BinaryPlan,
        blueprint: &Blueprint,
    ) -> Result<(), Stopped> {
        let host = &self.worker.host;
        apply_blueprint(blueprint, host, JoinStage::Start).await?;
        install_binaries(context, self.worker, binary_plan).await?;
        apply_blueprint(blueprint, host, JoinStage::BinariesInstalled).await?;
        confirm_cgroup_driver(self.worker, self.spec, blueprint).await
    }
}
