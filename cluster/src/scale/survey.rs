//! Connecting to each worker and naming its state.

use std::time::Duration;

use anyhow::Result;
use muster_events::{Kind, Status};
use muster_inventory::HostVars;
use muster_runner::{Host, Run};
use muster_tasks::{Facts, Unreachable};

use crate::api::Node;
use crate::cluster::Cluster;
use crate::etcd::ClientCertificate;
use crate::fleet::Fleet;
use crate::node::{Membership, State};
use crate::settings;

const TASK: &str = "survey";

pub struct Worker {
    pub host: Host,
    /// With the host's facts.
    pub vars: HostVars,
    pub facts: Facts,
    pub membership: Membership,
    /// Its Node's name, now or to be.
    pub name: String,
    pub state: State,
    pub etcd_certificate: Option<ClientCertificate>,
}

/// Returns the workers that may need something. The others are reported and let go.
pub async fn survey_workers(
    run: &Run,
    fleet: &Fleet,
    cluster: &Cluster,
    boot_timeout: Duration,
) -> Result<Vec<Worker>> {
    let hosts = fleet.hosts(run, &fleet.workers, &[])?;
    let surveyed = run.for_each(hosts, async |host| {
        let started = host.begin(TASK);
        let known = listed_node(fleet, cluster, &host);
        // A machine that is Ready, or was long ago, is not one that is still booting.
        let patience = if known.is_some() { Duration::ZERO } else { boot_timeout };
        match survey(&host, fleet, cluster, patience).await {
            Ok(worker) => {
                let detail = worker.state.meaning(&worker.name);
                run.emit(Kind::HostJudged {
                    host: host.name.clone(),
                    state: worker.state.name().into(),
                    detail,
                });
                host.report(TASK, Status::Ok, Vec::new(), started.elapsed());
                return settle(worker, fleet, cluster).await;
            }
            Err(error) if error.is::<Unreachable>() && known.is_some_and(|node| node.ready) => {
                let message = format!("its Node is Ready, so it is left as it is: {error:#}");
                host.report(TASK, Status::Ignored, vec![message], started.elapsed());
            }
            Err(error) => drop(host.fail(TASK, &error, started.elapsed())),
        }
        None
    });
    Ok(surveyed.await.into_iter().flatten().collect())
}

/// The Node that the inventory's name and address for a host point to, before it is contacted.
fn listed_node<'a>(fleet: &Fleet, cluster: &'a Cluster, host: &Host) -> Option<&'a Node> {
    let name = fleet.vars(&host.name).and_then(|vars| settings::node_name(&vars)).ok()?;
    cluster.nodes.get(&name)
}

async fn survey(
    host: &Host,
    fleet: &Fleet,
    cluster: &Cluster,
    patience: Duration,
) -> Result<Worker> {
    host.connect(patience).await?;
    let facts = Facts::gather(&host.target).await?;
    anyhow::ensure!(
        facts.is_root,
        "muster needs root here: log in as root, or leave ansible_become on"
    );
    let membership = Membership::read(&host.target).await?;
    let vars = settings::with_host_facts(&fleet.vars(&host.name)?, &facts);
    let listed_name = settings::node_name(&vars)?;
    // A worker that was joined by hand may go by its host name and not the inventory's.
    let own_name = membership.node_name.clone().filter(|name| cluster.nodes.contains_key(name));
    let name = own_name.unwrap_or(listed_name);
    let same_cluster =
        membership.authorities.is_empty() || cluster.trusts_any(&membership.authorities);
    let state = State::judge(&membership, &facts, same_cluster, cluster.nodes.get(&name));
    let etcd_certificate = ClientCertificate::wanted(&vars)?;
    Ok(Worker { host: host.clone(), vars, facts, membership, name, state, etcd_certificate })
}

async fn settle(worker: Worker, fleet: &Fleet, cluster: &Cluster) -> Option<Worker> {
    if worker.state != State::Joined {
        return Some(worker);
    }
    if let Some(node) = cluster.nodes.get(&worker.name).filter(|node| !node.ready) {
        worker.host.warn(format!(
            "it is joined, so it is left alone, but its Node is not Ready: {}",
            node.condition
        ));
    }
    if worker.etcd_certificate.is_some() {
        return Some(worker);
    }
    if !fleet.serves_cluster(&worker.host.name) {
        worker.host.connection.close().await;
    }
    None
}
