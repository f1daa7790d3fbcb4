//! Planning each worker's changes, and finding every fault before any change is made.

use std::net::IpAddr;
use std::time::Instant;

use anyhow::{Error, Result, anyhow, ensure};
use muster_events::Status;
use muster_tasks::Unreachable;
use url::Url;

use super::conflicts::Identity;
use super::fitness::Fitness;
use super::fix_drift::Mend;
use super::kernel::{kernel_faults, kubeadm_refusals};
use super::kubelet_port::{self, KubeletAccess};
use super::supply::Supply;
use super::survey::Surveyed;
use super::{Pass, Scale};
use crate::direct::Setup;
use crate::edge::Conversion;
use crate::etcd::Issuance;
use crate::layout::{self, Blueprint, Design, Ground};
use crate::node::{Marks, State, Worker};
use crate::programs::{CNI_DIR, Program};
use crate::settings::{self, Read};
use crate::version::Version;

const TASK: &str = "preflight";

pub struct Plan {
    pub worker: Worker,
    pub issuance: Option<Issuance>,
    pub join: Option<Join>,
    pub mend: Option<Mend>,
}

pub struct Join {
    pub design: Design,
    pub fitness: Fitness,
    /// Where it reaches the API server to join.
    pub door: Url,
    pub supply: Supply,
    pub blueprint: Blueprint,
    /// Those that its Node will not have from the start.
    pub marks: Marks,
    /// `Some` if it joins without kubeadm.
    pub direct: Option<Setup>,
    /// `Some` if it is to be an OpenYurt node.
    pub conversion: Option<Conversion>,
    pub kubelet_access: KubeletAccess,
}

struct Checked {
    plan: Plan,
    faults: Vec<Error>,
    started: Instant,
}

/// Returns the plans of the workers that have something to do and no fault.
pub async fn preflight(scale: &Scale<'_>, workers: Vec<Surveyed>, pass: &Pass) -> Vec<Plan> {
    let mut checked = scale.run.for_each(workers, async |one| check(scale, one).await).await;
    let joining = checked.iter().filter(|one| one.plan.worker.is_joining());
    let identities: Vec<_> = joining.map(|one| identity(&one.plan)).collect();
    let kubelets: Vec<_> =
        checked.iter().filter_map(|one| kubelet_address(scale, &one.plan)).collect();
    let blocked = kubelet_port::find_blocked(&scale.site, &kubelets).await;
    for Checked { plan, faults, .. } in &mut checked {
        let port_fault = kubelet_address(scale, plan).and_then(|address| blocked.get(&address));
        faults.extend(port_fault.cloned().map(Error::msg));
        if let Some(own) = identities.iter().find(|identity| identity.host == plan.worker.host.name)
        {
            let conflicts = own.conflicts(&identities, scale.site.cluster.nodes.values());
            faults.extend(conflicts.into_iter().map(Error::msg));
        }
    }
    checked.into_iter().filter_map(|one| report(one, pass)).collect()
}

fn identity(Plan { worker, join, .. }: &Plan) -> Identity {
    let stated = join.as_ref().map(|join| join.design.wishes.settings.addresses.clone());
    let stated = stated.filter(|stated| !stated.is_empty());
    Identity {
        host: worker.host.name.clone(),
        name: worker.name.clone(),
        addresses: stated.unwrap_or_else(|| Vec::from_iter(worker.facts.default_address)),
        machine_id: worker.facts.machine_id.clone(),
    }
}

/// Where the API server will have to reach a joining worker's kubelet, if it has to and that is known.
fn kubelet_address(scale: &Scale<'_>, plan: &Plan) -> Option<IpAddr> {
    let join = plan.join.as_ref().filter(|join| join.kubelet_access == KubeletAccess::Required)?;
    // Only kubespray's layout names an address by default. Otherwise the kubelet or a cloud chooses one.
    let is_known =
        scale.site.cluster.is_kubespray() || !join.design.wishes.settings.addresses.is_empty();
    identity(plan).addresses.first().copied().filter(|_| is_known && !scale.awaits_pre_join)
}

fn report(Checked { plan, faults, started }: Checked, pass: &Pass) -> Option<Plan> {
    let host = &plan.worker.host;
    if faults.is_empty() {
        pass.report_ok(host, TASK, started.elapsed());
        return (plan.join.is_some() || plan.issuance.is_some() || plan.mend.is_some())
            .then_some(plan);
    }
    let status = if faults.iter().any(Error::is::<Unreachable>) {
        Status::Unreachable
    } else {
        Status::Failed
    };
    host.report(
        TASK,
        status,
        faults.iter().map(|fault| format!("{fault:#}")).collect(),
        started.elapsed(),
    );
    None
}

async fn check(
    scale: &Scale<'_>,
    Surveyed { worker, etcd_certificate, drift }: Surveyed,
) -> Checked {
    let started = worker.host.begin(TASK);
    let mut faults = Vec::new();
    let mut join = None;
    let mut issuance = None;
    let mut mend = None;
    if matches!(worker.state, State::Cloned | State::Foreign) {
        faults.push(Error::msg(worker.state.meaning(&worker.name)));
    } else {
        if worker.is_joining() {
            join = plan_join(scale, &worker, &mut faults)
                .await
                .map_err(|error| faults.push(error))
                .ok();
        }
        if let Some(drift) = drift {
            let planned = Mend::plan(scale, &worker, drift, &mut faults).await;
            mend = planned.map_err(|error| faults.push(error)).ok().flatten();
        }
        if let (Some(wanted), Some(etcd)) = (etcd_certificate, &scale.etcd) {
            let examined = wanted.examine(&worker, etcd, scale.site.cluster.now()).await;
            issuance = examined.map_err(|error| faults.push(error)).ok().flatten();
        }
    }
    Checked { plan: Plan { worker, issuance, join, mend }, faults, started }
}

/// Adds to `faults` where it can go on looking for more, and returns an error where it cannot.
async fn plan_join(scale: &Scale<'_>, worker: &Worker, faults: &mut Vec<Error>) -> Result<Join> {
    let site = &scale.site;
    let cluster = &scale.site.cluster;
    ensure!(
        !worker.is_control_plane(site),
        "it is a control-plane host that is not a member; scale joins workers only"
    );
    ensure!(!worker.membership.by_kops, "kops made it, and its Node is gone; let kops replace it");
    let survey = scale.direct.as_ref().filter(|_| worker.is_direct());
    ensure!(
        survey.is_some() || cluster.has_kubeadm,
        "the cluster has no ConfigMap kube-system/kubeadm-config, so kubeadm cannot join it; -e muster_join=direct does without"
    );
    ensure!(
        survey.is_none() || !cluster.is_kubespray(),
        "muster_join=direct cannot make the worker that a cluster of kubespray's expects"
    );
    warn_of_unused_settings(scale, worker);
    if cluster.is_kubespray() {
        faults.extend(layout::refusals(&worker.vars, true)?.into_iter().map(Error::msg));
    }
    let member = scale.references.nearest(settings::go_architecture(&worker.facts.architecture));
    let mut design = Design::read(site, worker, member).await?;
    if let Some(survey) = survey {
        design.route = survey.route(site, &worker.vars)?;
        design.wishes.settings.taints.extend(survey.default_taint(worker));
    }
    let fitness = Fitness::read(worker, &design, cluster).await?;
    if let Some(node) = worker.node(site).filter(|_| worker.state == State::Reimaged)
        && (fitness.old_kubelet_answers()
            || scale.obituaries.is_alive(node, cluster, &worker.host).await?)
    {
        let at = node.addresses.first().map(|address| format!(" at {address}")).unwrap_or_default();
        faults.push(anyhow!("duplicate node name: the Node {} is a live machine{at}", node.name));
    }

    let installed = &fitness.installed;
    let mut missing = Program::needed(cluster, &design.wishes.vars)?;
    missing.retain(|program| installed.path(*program).is_none());
    missing.retain(|program| {
        survey.is_none() || !matches!(program, Program::Kubeadm | Program::Crictl)
    });
    if worker.vars.or_default("muster_reuse_cni_bin")? {
        missing.retain(|program| *program != Program::Cni);
        let place = worker.vars.place("muster_reuse_cni_bin");
        faults.extend(
            (!installed.has_any_cni_plugin())
                .then(|| anyhow!("{place} is on, and {CNI_DIR} has no plugins")),
        );
    }
    let door = fitness.door(&design.route).unwrap_or(&cluster.endpoint).clone();
    let mut direct = None;
    let mut conversion = None;
    if let Some(survey) = survey {
        let setup =
            survey.setup(site, worker, (&design.wishes, installed), (&door, fitness.round_trip()));
        direct = Some(setup.await?);
    }
    let has_static_proxy = direct.as_ref().is_some_and(Setup::runs_kube_proxy);
    let mut refusals = kernel_faults(worker, &design.wishes, cluster, has_static_proxy).await?;
    if direct.is_none() && worker.state != State::Unfinished {
        let ignored = &design.wishes.settings.ignored_kubeadm_checks;
        refusals.extend(kubeadm_refusals(&worker.facts, cluster.version, ignored));
    }
    if !scale.awaits_pre_join {
        faults.extend(refusals.into_iter().map(Error::msg));
    }
    if worker.vars.filled("muster_node_type")?.is_some() {
        let server = design.route.server.as_ref().unwrap_or(&door);
        let planned =
            Conversion::plan(&scale.converter(worker), &design.wishes, installed, server).await;
        conversion = planned.map_err(|error| faults.push(error)).ok();
    }
    let supply = Supply::plan(scale, worker, &design.wishes, (installed, &missing), faults).await?;
    let containerd_version =
        supply.version_of(Program::Containerd).or(installed.version(Program::Containerd));
    let ground = Ground {
        installed,
        containerd: &fitness.containerd,
        containerd_version: containerd_version.unwrap_or(Version(1, 6, 0)),
        kubelet_unit: &fitness.kubelet_unit(worker),
        unpacks: supply.has_archives(),
        downloads: supply.is_fetched_by_host(),
        direct: direct.as_ref(),
    };
    let blueprint = design.blueprint(site, worker, Some(ground)).await;
    let kubelet = blueprint.as_ref().map_or(&cluster.kubelet, |blueprint| &blueprint.kubelet);
    faults.extend(fitness.faults(worker, &design, cluster, kubelet).into_iter().map(Error::msg));
    let mut blueprint = blueprint?;
    faults.extend(blueprint.faults.drain(..).map(Error::msg));

    let mut marks = Marks::lacking(&worker.vars, worker.node(site))?;
    if worker.state != State::Unfinished {
        marks.taints.clear();
    } else if cluster.version < Version(1, 34, 0) && direct.is_none() {
        // kubeadm's last step, which it may not have reached. Its upgrades read this.
        let socket = format!("unix://{}", crate::containerd::SOCKET);
        blueprint.annotations.insert("kubeadm.alpha.kubernetes.io/cri-socket".into(), socket);
    }
    let kubelet_access = KubeletAccess::of(worker)?;
    Ok(Join { design, fitness, door, supply, blueprint, marks, direct, conversion, kubelet_access })
}

fn warn_of_unused_settings(scale: &Scale<'_>, Worker { vars, .. }: &Worker) {
    let live = scale.site.cluster.version;
    let stated = vars.filled("kube_version").ok().flatten();
    if let Some(stated) = stated.filter(|stated| Version::find(stated) != Some(live)) {
        let place = vars.place("kube_version");
        scale
            .run
            .warn(format!("{place} is {stated}, but the cluster runs {live}; workers get {live}"));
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
    if !unused.is_empty() && !scale.site.cluster.is_kubespray() {
        scale.run.warn(format!("{source}, so these have no effect: {}", unused.join(", ")));
    }
}
