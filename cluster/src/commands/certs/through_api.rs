//! Renewing certificates through the API, for a worker that joined without kubeadm. muster has no
//! access to the key of its CA.

use anyhow::{Context, Result, ensure};
use muster_cluster_node::direct::{Credential, Identity};
use muster_cluster_node::host::State;
use muster_cluster_node::settings::{self, NodeSettings};
use muster_runner::Host;
use muster_tasks::Permit;

use crate::observe::{Snapshot, Worker};
use crate::steps::issue_credential;

pub async fn reissue(
    snapshot: Option<&Snapshot<'_>>,
    permit: Permit,
    host: &Host,
    credential: Credential,
) -> Result<()> {
    let snapshot = snapshot.context("its certificates come through the API, which is down")?;
    let worker = Worker::examine(snapshot, host).await?;
    ensure!(worker.state == State::Joined, worker.state.description(&worker.name));
    ensure!(snapshot.removed_as(&host.name).is_none(), "`muster remove` took it out");
    // Use the inventory's name and not the one that the host claims. Otherwise the host could get
    // another Node's certificate.
    let name = settings::node_name(&worker.vars)?;
    ensure!(
        name == worker.name,
        "it is the Node {}, which is not its name here; if it is, set kube_override_hostname",
        worker.name
    );
    let node_settings = NodeSettings::read(&worker.vars, snapshot)?;
    let identity = Identity::new(&name, &worker.facts, &node_settings.addresses)?;
    issue_credential(credential, &snapshot.cluster.api, permit, &host.target, &identity).await
}
