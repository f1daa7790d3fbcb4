//! Planning each worker's changes, and finding every fault before any change is made.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use muster_events::Status;
use muster_tasks::Unreachable;

use super::Scale;
use super::conflicts::{Identity, is_alive};
use super::fitness::Fitness;
use super::survey::Worker;
use crate::containerd;
use crate::etcd::Issuance;
use crate::node::State;
use crate::programs::{Fetching, Program, References, Source, Wish, with_versions};
use crate::settings::{self, NodeSettings, Read};
use crate::version::Version;

const TASK: &str = "preflight";

pub struct Plan {
    pub worker: Worker,
    pub issuance: Option<Issuance>,
    pub join: Option<Join>,
}

pub struct Join {
    pub settings: NodeSettings,
    pub fitness: Fitness,
    pub fetching: Fetching,
    /// The programs that it lacks.
    pub sources: Vec<Source>,
    pub containerd: containerd::Settings,
    /// The one that is there, or the one to be installed.
    pub containerd_version: Version,
}

struct Checked {
    plan: Plan,
    faults: Vec<anyhow::Error>,
    started: Instant,
}

/// Returns the plans of the workers that have something to do and no fault.
pub async fn preflight(scale: &Scale<'_>, workers: Vec<Worker>) -> Result<Vec<Plan>> {
    let joining: Vec<_> = workers.iter().filter(|worker| is_joining(worker)).collect();
    warn_of_unused_settings(scale, &joining);
    let architectures: BTreeSet<_> = joining
        .iter()
        .map(|worker| settings::go_architecture(&worker.facts.architecture))
        .collect();
    let references =
        References::find(scale.run, scale.fleet, &scale.cluster, &Vec::from_iter(architectures))
            .await?;

    let mut checked =
        scale.run.for_each(workers, async |worker| check(scale, worker, &references).await).await;
    let identities: Vec<_> = checked
        .iter()
        .filter(|one| is_joining(&one.plan.worker))
        .map(|one| identity(&one.plan))
        .collect();
    for Checked { plan, faults, .. } in &mut checked {
        if let Some(own) = identities.iter().find(|identity| identity.host == plan.worker.host.name)
        {
            faults.extend(
                own.conflicts(&identities, scale.cluster.nodes.values())
                    .into_iter()
                    .map(anyhow::Error::msg),
            );
        }
    }
    Ok(checked.into_iter().filter_map(report).collect())
}

fn is_joining(worker: &Worker) -> bool {
    !matches!(worker.state, State::Joined | State::Cloned | State::Foreign)
}

fn identity(Plan { worker, join, .. }: &Plan) -> Identity {
    let stated = join
        .as_ref()
        .map(|join| join.settings.addresses.clone())
        .filter(|stated| !stated.is_empty());
    Identity {
        host: worker.host.name.clone(),
        name: worker.name.clone(),
        addresses: stated.unwrap_or_else(|| Vec::from_iter(worker.facts.default_address)),
        machine_id: worker.facts.machine_id.clone(),
    }
}

fn report(Checked { plan, faults, started }: Checked) -> Option<Plan> {
    let status = match faults.as_slice() {
        [] => Status::Ok,
        faults if faults.iter().any(anyhow::Error::is::<Unreachable>) => Status::Unreachable,
        _ => Status::Failed,
    };
    let messages = faults.iter().map(|fault| format!("{fault:#}")).collect();
    plan.worker.host.report(TASK, status, messages, started.elapsed());
    (faults.is_empty() && (plan.join.is_some() || plan.issuance.is_some())).then_some(plan)
}

async fn check(scale: &Scale<'_>, mut worker: Worker, references: &References) -> Checked {
    let started = worker.host.begin(TASK);
    let mut faults = Vec::new();
    let (mut join, mut issuance) = (None, None);
    if matches!(worker.state, State::Cloned | State::Foreign) {
        faults.push(anyhow::Error::msg(worker.state.meaning(&worker.name)));
    } else {
        if is_joining(&worker) {
            join = plan_join(scale, &worker, references, &mut faults)
                .await
                .map_err(|error| faults.push(error))
                .ok();
        }
        if let (Some(wanted), Some(etcd)) = (worker.etcd_certificate.take(), &scale.etcd) {
            let examined =
                wanted.examine(&worker.host, etcd, scale.cluster.now(), is_joining(&worker)).await;
            issuance = examined.map_err(|error| faults.push(error)).ok().flatten();
        }
    }
    Checked { plan: Plan { worker, issuance, join }, faults, started }
}

/// Adds to `faults` where it can go on looking for more, and returns an error where it cannot.
async fn plan_join(
    scale: &Scale<'_>,
    worker: &Worker,
    references: &References,
    faults: &mut Vec<anyhow::Error>,
) -> Result<Join> {
    let cluster = &scale.cluster;
    if scale.fleet.control_plane.contains(&worker.host.name) || worker.membership.control_plane {
        anyhow::bail!("it is a control-plane host that is not a member; scale joins workers only");
    }
    let member = references.nearest(settings::go_architecture(&worker.facts.architecture));
    let vars = with_versions(&worker.vars, cluster, member)?;
    let settings = NodeSettings::read(&vars, cluster)?;
    let fitness = Fitness::read(worker, &settings, cluster).await?;
    faults.extend(fitness.faults(worker, &settings, cluster).into_iter().map(anyhow::Error::msg));
    if let Some(node) = cluster.nodes.get(&worker.name).filter(|_| worker.state == State::Reimaged)
        && (fitness.old_kubelet_answers() || is_alive(node, cluster, &worker.host).await?)
    {
        let at = node.addresses.first().map(|address| format!(" at {address}")).unwrap_or_default();
        faults.push(anyhow::anyhow!(
            "duplicate node name: the Node {} is a live machine{at}",
            node.name
        ));
    }

    let fetching = Fetching::read(&vars, &settings.proxy)?;
    let installed = &fitness.installed;
    let wish = Wish {
        host: &worker.host,
        vars: &vars,
        installed,
        member,
        fetching: &fetching,
        depot: &scale.depot,
    };
    let missing = Program::ALL
        .into_iter()
        .filter(|program| program.is_needed(cluster.version) && installed.path(*program).is_none());
    let planned =
        futures::future::join_all(missing.map(|program| Source::plan(program, &wish))).await;
    let sources: Vec<_> = planned
        .into_iter()
        .filter_map(|source| source.map_err(|error| faults.push(error)).ok())
        .collect();

    let containerd = containerd::Settings::read(&vars, cluster, member)?;
    for login in &containerd.credentials {
        login.password.iter().chain(&login.auth).for_each(|secret| scale.run.keep_secret(secret));
    }
    let coming = sources
        .iter()
        .find(|source| source.program == Program::Containerd)
        .map(|source| source.version);
    let containerd_version =
        coming.or(installed.version(Program::Containerd)).unwrap_or(Version(1, 6, 0));
    if !fitness.containerd.busy {
        let edited =
            containerd::configure(&fitness.containerd.config, &containerd, containerd_version);
        faults.extend(
            edited.err().map(|error| error.context(format!("cannot edit {}", containerd::CONFIG))),
        );
    }
    Ok(Join { settings, fitness, fetching, sources, containerd, containerd_version })
}

fn warn_of_unused_settings(scale: &Scale<'_>, joining: &[&Worker]) {
    let mut warnings = BTreeSet::new();
    let live = scale.cluster.version;
    for Worker { vars, .. } in joining {
        let stated = vars.filled("kube_version").ok().flatten();
        if let Some(stated) = stated.filter(|stated| Version::find(stated) != Some(live)) {
            let place = vars.place("kube_version");
            warnings.insert(format!(
                "{place} is {stated}, but the cluster runs {live}; workers get {live}"
            ));
        }
        let unused = settings::unused_kubelet_settings(vars);
        if !unused.is_empty() {
            warnings.insert(format!(
                "in a cluster built by kubeadm the ConfigMap kubelet-config configures every kubelet, so these have no effect: {}",
                unused.join(", ")
            ));
        }
    }
    warnings.into_iter().for_each(|warning| scale.run.warn(warning));
}
