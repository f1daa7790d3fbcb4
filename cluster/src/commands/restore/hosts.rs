//! Examining a restore's control-plane hosts and its workers.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_cluster_node::control_plane::Template;
use muster_cluster_node::host::State;
use muster_events::Status;
use muster_runner::Host;

use crate::observe::{SURVEY_TASK, Snapshot, Worker, examine_after_boot, read_control_plane_files};

/// A host of `kube_control_plane`.
pub struct Found {
    pub worker: Worker,
    /// Its own control plane. `None` if it has none, or only a part of one.
    pub present: Option<Template>,
}

/// With no Nodes to look in, a joined host's Node is the one in its kubelet's certificate.
fn with_own_name(mut worker: Worker) -> Worker {
    if let Some(name) = worker.membership.node_name.clone() {
        worker.observed.name = name;
    }
    worker
}

impl Found {
    pub async fn examine(
        snapshot: &Snapshot<'_>,
        host: &Host,
        boot_timeout: Duration,
    ) -> Result<Self> {
        let worker = with_own_name(examine_after_boot(snapshot, host, boot_timeout).await?);
        ensure!(
            worker.state != State::Foreign,
            "the backup is of another cluster: this host has another CA"
        );
        let membership = &worker.membership;
        let mut present = None;
        if membership.configured && !membership.joining {
            let files = read_control_plane_files(snapshot, host).await?;
            let template = Template::new(&host.name, files, &snapshot.cluster.spec).ok();
            present = template.filter(Template::has_own_files);
        }
        Ok(Self { worker, present })
    }
}

/// A worker that cannot be examined is left to find the API by itself.
pub async fn examine_workers(
    snapshot: &Snapshot<'_>,
    control_plane: &[Found],
) -> Result<Vec<Worker>> {
    let fleet = snapshot.fleet;
    let mut hosts = fleet.hosts(snapshot.run, &fleet.nodes, &[])?;
    hosts.retain(|host| !fleet.control_plane.contains(&host.name));
    let examine = async |host: Host| {
        let started = host.begin(SURVEY_TASK);
        let examined = Worker::examine(snapshot, &host).await;
        let (status, messages) = match &examined {
            Ok(_) => (Status::Ok, Vec::new()),
            Err(error) => (Status::Ignored, vec![format!("it is left as it is: {error:#}")]),
        };
        host.report(SURVEY_TASK, status, messages, started.elapsed());
        examined.ok().map(with_own_name)
    };
    let examined = snapshot.run.for_each(hosts, examine).await.into_iter().flatten();
    let (foreign, mut workers): (Vec<_>, Vec<_>) =
        examined.partition(|worker| worker.state == State::Foreign);
    workers.retain(|worker| worker.membership.configured);
    let is_confirmed =
        !workers.is_empty() || control_plane.iter().any(|found| found.present.is_some());
    for worker in foreign {
        if !is_confirmed {
            bail!(
                "the backup is of another cluster: the worker {} has another CA",
                worker.host.name
            );
        }
        worker.host.warn("it belongs to another cluster, and is left as it is");
    }
    Ok(workers)
}
