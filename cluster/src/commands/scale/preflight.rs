//! Planning each worker's changes, and finding every error before any change is made.

use std::net::IpAddr;
use std::time::Instant;

use anyhow::{Error, Result, anyhow, ensure};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::containerd::socket_annotation;
use muster_cluster_node::direct::Setup;
use muster_cluster_node::host::State;
use muster_cluster_node::kernel::kubeadm_refusals;
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_cluster_node::layout::{self, direct_route};
use muster_cluster_node::settings::{self, Read};
use muster_events::Status;
use muster_inventory::HostVars;
use muster_tasks::Unreachable;

use super::conflicts::Identity;
use super::context::Scale;
use super::direct_checks::plan_direct_join;
use super::etcd_port::etcd_port_error;
use super::fix_drift::DriftRepair;
use super::kernel::kernel_errors;
use super::kubelet_port;
use super::pass::Pass;
use super::plan::{Join, Plan};
use super::registries::registry_error;
use super::survey::Surveyed;
use crate::observe::{HostChecks, Worker, worker_spec};
use crate::steps::{Conversion, Converter, KubeletAccess, NewNode};

const TASK: &str = "preflight";

struct Checked {
    plan: Plan,
    errors: Vec<Error>,
    started: Instant,
}

/// Returns the plans of the workers that need a change and have no error.
pub async fn preflight(scale: &Scale<'_>, workers: Vec<Surveyed>, pass: &Pass) -> Vec<Plan> {
    let mut checked =
        scale.run.for_each(workers, async |surveyed| check(scale, surveyed, pass).await).await;
    let joining = checked.iter().filter(|entry| entry.plan.worker.is_joining());
    let identities: Vec<_> = joining.map(|entry| identity(&entry.plan)).collect();
    let kubelets: Vec<_> =
        checked.iter().filter_map(|entry| kubelet_address(scale, &entry.plan)).collect();
    let blocked = kubelet_port::find_blocked(&scale.snapshot, &kubelets).await;
    for Checked { plan, errors, .. } in &mut checked {
        let port_error = kubelet_address(scale, plan).and_then(|address| blocked.get(&address));
        errors.extend(port_error.cloned().map(Error::msg));
        if let Some(this_host) =
            identities.iter().find(|identity| identity.host == plan.worker.host.name)
        {
            let conflicts = this_host.conflicts(&identities, scale.snapshot.cluster.nodes.values());
            errors.extend(conflicts.into_iter().map(Error::msg));
        }
    }
    checked.into_iter().filter_map(|entry| report(entry, pass)).collect()
}

fn identity(Plan { worker, join, .. }: &Plan) -> Identity {
    let configured = join.as_ref().map(|join| join.spec.desired.settings.addresses.clone());
    let configured = configured.filter(|configured| !configured.is_empty());
    Identity {
        host: worker.host.name.clone(),
        name: worker.name.clone(),
        addresses: configured.unwrap_or_else(|| Vec::from_iter(worker.facts.default_address)),
        machine_id: worker.facts.machine_id.clone(),
    }
}

/// The address at which the API server must reach a joining worker's kubelet. `None` if it need
/// not, or if the address is not known.
fn kubelet_address(scale: &Scale<'_>, plan: &Plan) -> Option<IpAddr> {
    let join = plan.join.as_ref().filter(|join| join.kubelet_access == KubeletAccess::Required)?;
    let settings = &join.spec.desired.settings;
    // Only kubespray's layout names an address by default. Otherwise the kubelet or a cloud chooses
    // one, and the kubelet's choice is known only if there is no other.
    let is_known = scale.snapshot.cluster.spec.is_kubespray()
        || !settings.addresses.is_empty()
        || !settings.external_cloud_provider && plan.worker.facts.has_one_ipv4_address();
    identity(plan).addresses.first().copied().filter(|_| is_known && !scale.awaits_pre_join)
}

fn report(Checked { plan, errors, started }: Checked, pass: &Pass) -> Option<Plan> {
    let host = &plan.worker.host;
    if errors.is_empty() {
        pass.report_ok(host, TASK, started.elapsed());
        return (plan.join.is_some() || plan.issuance.is_some() || plan.repair.is_some())
            .then_some(plan);
    }
    let status = if errors.iter().any(Error::is::<Unreachable>) {
        Status::Unreachable
    } else {
        Status::Failed
    };
    host.report(
        TASK,
        status,
        errors.iter().map(|error| format!("{error:#}")).collect(),
        started.elapsed(),
    );
    None
}

async fn check(
    scale: &Scale<'_>,
    Surveyed { worker, etcd_certificate, drift }: Surveyed,
    pass: &Pass,
) -> Checked {
    let started = worker.host.begin(TASK);
    let mut errors = Vec::new();
    let mut join = None;
    let mut issuance = None;
    let mut repair = None;
    if matches!(worker.state, State::Cloned | State::Foreign) {
        errors.push(Error::msg(worker.state.description(&worker.name)));
    } else {
        if worker.is_joining() {
            join = plan_join(scale, &worker, &mut errors)
                .await
                .map_err(|error| errors.push(error))
                .ok();
        }
        // The network is tried once: in the first pass, or else after the hook that may fix it.
        let is_first_try = matches!(pass, Pass::First) || scale.options.pre_join.is_some();
        if let Some(join) = join.as_ref().filter(|_| is_first_try && !scale.awaits_pre_join) {
            errors.extend(network_errors(scale, &worker, join, etcd_certificate.is_some()).await);
        }
        if let Some(drift) = drift {
            let planned =
                DriftRepair::plan(scale.step_context(), &worker, drift, &mut errors).await;
            repair = planned.map_err(|error| errors.push(error)).ok().flatten();
        }
        if let (Some(wanted), Some(etcd)) = (etcd_certificate, &scale.etcd) {
            let examined = wanted.examine(&worker, etcd, scale.snapshot.cluster.now()).await;
            issuance = examined.map_err(|error| errors.push(error)).ok().flatten();
        }
    }
    Checked { plan: Plan { worker, issuance, join, repair }, errors, started }
}

/// Tries the worker's way to its registries and, if it is to get a certificate for that, to etcd.
async fn network_errors(
    scale: &Scale<'_>,
    worker: &Worker,
    join: &Join,
    gets_etcd_certificate: bool,
) -> Vec<Error> {
    let mut found = vec![registry_error(worker, &join.spec.desired, &join.blueprint).await];
    if gets_etcd_certificate {
        found.push(etcd_port_error(&scale.snapshot.cluster, worker).await);
    }
    let is_forced = worker.vars.or_default("ignore_assert_errors").unwrap_or(false);
    let mut errors = Vec::new();
    for outcome in found {
        match outcome {
            Ok(None) => {}
            Ok(Some(message)) if is_forced => worker.host.warn(message),
            Ok(Some(message)) => errors.push(Error::msg(message)),
            Err(error) => errors.push(error),
        }
    }
    errors
}

/// Plans one worker's join. An error after which the checks can go on is added to `errors`, and any
/// other is returned.
async fn plan_join(scale: &Scale<'_>, worker: &Worker, errors: &mut Vec<Error>) -> Result<Join> {
    let snapshot = &scale.snapshot;
    let cluster = &scale.snapshot.cluster;
    ensure!(
        !worker.is_control_plane(snapshot),
        "it is a control-plane host that has not joined; scale joins workers only"
    );
    ensure!(!worker.membership.by_kops, "kops made it, and its Node is gone; let kops replace it");
    let survey = scale.direct.as_ref().filter(|_| worker.is_direct());
    ensure!(
        survey.is_some() || cluster.spec.has_kubeadm(),
        "the cluster has no ConfigMap kube-system/kubeadm-config, so kubeadm cannot join it; \
         -e muster_join=direct does without"
    );
    ensure!(
        survey.is_none() || !cluster.spec.is_kubespray(),
        "muster_join=direct cannot make the worker that a cluster of kubespray's expects"
    );
    warn_of_unused_settings(scale, &worker.vars);
    errors.extend(
        layout::refusals_for_join(&worker.vars, &cluster.spec)?.into_iter().map(Error::msg),
    );
    let reference =
        scale.references.best_for(settings::go_architecture(&worker.facts.architecture));
    let mut spec = worker_spec(snapshot, worker, reference).await?;
    if let Some(survey) = survey {
        spec.route = direct_route(survey, &cluster.spec, &worker.vars)?;
        spec.desired.settings.taints.extend(survey.default_taint(worker));
    }
    let host_checks = HostChecks::read(worker, &spec, cluster).await?;
    if let Some(node) = worker.node(snapshot).filter(|_| worker.state == State::Reimaged)
        && (host_checks.old_kubelet_answers()
            || scale.dead_nodes.is_alive(node, cluster, &worker.host).await?)
    {
        let at = node.addresses.first().map(|address| format!(" at {address}")).unwrap_or_default();
        errors.push(anyhow!("duplicate node name: the Node {} is a live machine{at}", node.name));
    }

    let installed = &host_checks.installed;
    let node = NewNode { worker, spec: &spec, host_checks: &host_checks };
    let mut needed = Binary::needed(&cluster.spec, &spec.desired.vars)?;
    needed.retain(|binary| survey.is_none() || !matches!(binary, Binary::Kubeadm | Binary::Crictl));
    let missing = node.missing_binaries(needed, errors)?;
    let api_url =
        host_checks.reachable_api_url(&spec.route).unwrap_or(&cluster.spec.endpoint).clone();
    let mut direct = None;
    let mut conversion = None;
    if let Some(survey) = survey {
        let setup =
            plan_direct_join(survey, &cluster.spec, worker, &spec.desired, &host_checks, &api_url);
        direct = Some(setup.await?);
    }
    let has_static_proxy = direct.as_ref().is_some_and(Setup::runs_kube_proxy);
    let mut refusals = kernel_errors(worker, &spec.desired, cluster, has_static_proxy).await?;
    if direct.is_none() && worker.state != State::Unfinished {
        let ignored = &spec.desired.settings.ignored_kubeadm_checks;
        refusals.extend(kubeadm_refusals(&worker.facts, cluster.spec.version, ignored));
    }
    if !scale.awaits_pre_join {
        errors.extend(refusals.into_iter().map(Error::msg));
    }
    if worker.vars.filled("muster_node_type")?.is_some() {
        let server = spec.route.server.as_ref().unwrap_or(&api_url);
        let planned = Conversion::plan(
            &Converter::new(scale.step_context(), worker),
            &spec.desired,
            installed,
            server,
        )
        .await;
        conversion = planned.map_err(|error| errors.push(error)).ok();
    }
    let (binary_plan, mut blueprint) =
        node.plan(scale.step_context(), &missing, direct.as_ref(), errors).await?;

    let mut labels_and_taints = LabelTaintDiff::find(&worker.vars, worker.node(snapshot))?;
    if worker.state != State::Unfinished {
        labels_and_taints.taints.clear();
    } else if direct.is_none() {
        // Setting this annotation is kubeadm's last step, which the interrupted join may not have
        // reached.
        blueprint.annotations.extend(socket_annotation(cluster.spec.version));
    }
    let kubelet_access = KubeletAccess::of(worker)?;
    Ok(Join {
        spec,
        host_checks,
        api_url,
        binary_plan,
        blueprint,
        labels_and_taints,
        direct,
        conversion,
        kubelet_access,
    })
}

fn warn_of_unused_settings(scale: &Scale<'_>, vars: &HostVars) {
    let live = scale.snapshot.cluster.spec.version;
    let configured = vars.filled("kube_version").ok().flatten();
    if let Some(configured) =
        configured.filter(|configured| Version::find(configured) != Some(live))
    {
        let variable = vars.name_with_origin("kube_version");
        scale.run.warn(format!(
            "{variable} is {configured}, but the cluster runs {live}; workers get {live}"
        ));
    }
    let unused = settings::unused_kubelet_settings(vars);
    let source = match scale.direct {
        Some(_) => {
            "a direct join takes the kubelet's settings from --from-node and kubelet_custom_flags"
        }
        None => {
            "in a cluster built by kubeadm the ConfigMap kubelet-config configures every kubelet"
        }
    };
    if !unused.is_empty() && !scale.snapshot.cluster.spec.is_kubespray() {
        scale.run.warn(format!("{source}, so these have no effect: {}", unused.join(", ")));
    }
}
