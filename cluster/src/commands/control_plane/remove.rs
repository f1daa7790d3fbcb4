//! `muster control-plane remove`.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster_api::Node;
use muster_cluster_node::control_plane::{ETCD, RENEWAL_TIMER, Server, Template, manifest_path};
use muster_cluster_node::host::{Role, State};
use muster_cluster_node::upgrade::COMPONENTS;
use muster_cluster_node::view::ClusterView;
use muster_runner::{Host, Stopped};
use muster_tasks::Script;
use url::Url;

use super::clients::Clients;
use super::endpoint::{
    check_address_is_held, check_endpoint_stays, check_unused, endpoint_addresses,
};
use super::source::{Source, has_other_host, other_hosts};
use super::stacked_etcd::StackedEtcd;
use crate::commands::etcd::{RemoveMember, with_core_hosts_locked};
use crate::commands::remove::Removal;
use crate::observe::control_plane::check_api_server;
use crate::observe::{Snapshot, Worker};
use crate::rollout::{Change, Rollout, RolloutOptions, RolloutOutcome, Target};
use crate::session::Session;
use crate::steps::stop_components;
use crate::wait::until;

pub async fn remove_control_plane(
    session: &Session<'_>,
    name: &str,
    options: RolloutOptions,
) -> Result<()> {
    ensure!(
        has_other_host(session.fleet, name),
        "{name} is the last host in kube_control_plane, and a cluster needs one; add another first"
    );
    let host = session.fleet.host(session.run, name)?;
    let work = async |snapshot: &Snapshot<'_>| {
        session.run.phase("survey the host");
        let plan = Box::pin(Plan::make(snapshot, &host, options));
        let Ok(plan) = host.read_only_task("survey", plan).await else { return Ok(()) };
        Box::pin(plan.apply(options)).await
    };
    with_core_hosts_locked(session, Some(name), options.ready_timeout, work).await
}

struct Plan<'a> {
    snapshot: &'a Snapshot<'a>,
    host: &'a Host,
    source: Source,
    removal: Removal<'a>,
    stacked: Option<StackedEtcd>,
    /// `Some` if the host runs etcd as a service too.
    external_member: Option<RemoveMember<'a>>,
    clients: Clients<'a>,
    command: String,
    ready_timeout: Duration,
}

impl<'a> Plan<'a> {
    async fn make(
        snapshot: &'a Snapshot<'a>,
        host: &'a Host,
        options: RolloutOptions,
    ) -> Result<Self> {
        let cluster = &snapshot.cluster.spec;
        let removal = Removal::examine_any(snapshot, host, options.drain).await?;
        let has_files = removal.worker.as_ref().is_some_and(|found| found.membership.control_plane);
        // A Node shows the host's role. Without one, the inventory or an earlier run must.
        let has_role = removal
            .node
            .as_ref()
            .map_or(snapshot.fleet.control_plane.contains(&host.name), Node::is_control_plane);
        ensure!(
            has_role || has_files || snapshot.removed_as(&host.name).is_some(),
            "it is not a control-plane host; `muster remove` takes out a worker, and \
             `muster etcd remove` a member of etcd"
        );
        let source = Source::find(snapshot, host).await?;
        let server = leaving_server(snapshot, host, &removal);

        let addresses = endpoint_addresses(cluster, &source.host).await?;
        let blank_machine = removal.worker.as_ref().filter(|found| is_blank(found));
        let mut change = source.keeping_all_but(snapshot, &server.node);
        change.kept_endpoint = check_endpoint_stays(cluster, &addresses, &server, blank_machine)?;
        change.removed.push(server.clone());
        if removal.worker.is_some() {
            check_address_is_held(&addresses, host, &other_hosts(snapshot, host)?).await?;
        }

        let stacked = StackedEtcd::read(snapshot, host, &server).await?;
        stacked.iter().try_for_each(StackedEtcd::check_can_leave)?;
        let mut external_member = None;
        let is_member =
            snapshot.fleet.etcd.contains(&host.name) || is_used_as_etcd(&source.template, &server);
        if stacked.is_none() && is_member {
            external_member = Some(RemoveMember::plan(snapshot, host, options).await?);
        }
        let command = format!("control-plane remove {}", host.name);
        let clients = Clients::survey(snapshot, host, change, command.clone()).await?;
        check_unused(cluster, &clients.cut_off().await?)?;
        let unexamined = clients.unexamined();
        ensure!(
            unexamined.is_empty() || options.drain.force,
            "these Ready Nodes are not in the inventory or cannot be reached, and their local proxies \
             may know no other API server: {}. --force goes ahead without them",
            unexamined.join(", ")
        );
        removal.check_drain().await?;
        let ready_timeout = options.ready_timeout;
        Ok(Self {
            snapshot,
            host,
            source,
            removal,
            stacked,
            external_member,
            clients,
            command,
            ready_timeout,
        })
    }

    /// Each part begins only if the one before it has succeeded. A failure has been reported.
    async fn apply(&self, options: RolloutOptions) -> Result<()> {
        let Self { snapshot, host, .. } = self;
        // The other API servers restart for this, so it is done while the host's own still serves.
        if let Some(member) = &self.external_member
            && Box::pin(member.run()).await.is_err()
        {
            return Ok(());
        }
        if Box::pin(self.clients.update(&self.source.documents, options)).await.is_err() {
            return Ok(());
        }
        let rollout = Rollout {
            run: snapshot.run,
            api: Some(&snapshot.cluster.api),
            command: &self.command,
            title: "remove the host",
            options,
            workers: 1,
        };
        if Box::pin(rollout.run(std::slice::from_ref(self))).await? < RolloutOutcome::Refused {
            host.warn("take it out of the inventory and of any load balancer, unless it is to be added again");
        }
        Ok(())
    }

    /// The host, if it can be reached and has anything of a control plane on it.
    fn installed(&self) -> Option<&Worker> {
        self.removal.worker.as_ref().filter(|worker| !is_blank(worker))
    }

    async fn stop_api_server(&self) -> Result<(), Stopped> {
        let work = async |permit| {
            let delete = Script::new(r#"rm -f "$@""#).args(COMPONENTS.map(manifest_path));
            self.host.target.write(permit, delete).await?;
            stop_components(self.host, permit, &COMPONENTS).await
        };
        let summary = format!("stop the kubelet, {}", COMPONENTS.join(", "));
        self.host.change("stop its control plane", vec![summary], work).await
    }

    async fn uninstall(&self) -> Result<(), Stopped> {
        let template = &self.source.template;
        let data = template.etcd_data_folder();
        let work = async |permit| {
            if data.is_some() {
                stop_components(self.host, permit, &[ETCD]).await?;
            }
            let script = Script::new(include_str!("uninstall.sh"))
                .var("TIMER", RENEWAL_TIMER)
                .var("DATA", data.as_deref().unwrap_or_default())
                .args(template.paths_to_delete());
            self.host.target.write(permit, script).await.map(drop)
        };
        let mut summaries = vec!["delete the cluster's keys, and its own".to_owned()];
        summaries.extend(data.iter().map(|data| format!("set etcd's data aside in {data}")));
        self.host.change("delete its control plane", summaries, work).await
    }
}

impl Change for Plan<'_> {
    fn target(&self) -> Target {
        Target { role: Role::ControlPlane, ..self.removal.target() }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        let host = self.host;
        let others_serve = async {
            let is_ready = async || check_api_server(&self.source.host).await;
            until(host, self.ready_timeout, "another API server", is_ready).await?;
            match &self.stacked {
                Some(etcd) => etcd.check_can_still_leave(host).await,
                None => Ok(()),
            }
        };
        host.read_only_task("check the other hosts", others_serve).await?;
        self.removal.begin().await?;
        if self.installed().is_some() {
            self.stop_api_server().await?;
        }
        if let Some(etcd) = &self.stacked {
            etcd.leave(host).await?;
        }
        if self.installed().is_some() {
            self.uninstall().await?;
        } else if self.removal.worker.is_none() {
            host.warn("its disk still holds the cluster's keys; wipe or destroy it");
        }
        // The copies of its etcd certificate stay, since kubespray has every API server use the
        // first host's.
        self.removal.reset_host().await?;
        self.removal.delete_node().await
    }
}

fn is_blank(worker: &Worker) -> bool {
    let membership = &worker.membership;
    let has_traces = membership.control_plane || membership.joining || membership.configured;
    matches!(worker.state, State::New | State::Reimaged) && !has_traces
}

/// The server under every address that it may be listed by. The inventory may already have the
/// address of its replacement.
fn leaving_server(snapshot: &Snapshot<'_>, host: &Host, removal: &Removal<'_>) -> Server {
    let of_node = removal.node.iter().flat_map(|node: &Node| node.addresses.iter().copied());
    let of_machine = removal.worker.as_ref().and_then(|worker| worker.facts.default_address);
    let listed = snapshot.host_address(&host.name).address;
    let addresses = of_node.chain(listed).chain(of_machine.filter(|_| removal.node.is_none()));
    Server { host: host.name.clone(), node: removal.name.clone(), addresses: addresses.collect() }
}

fn is_used_as_etcd(template: &Template, server: &Server) -> bool {
    let endpoints = template.api_server.flag("etcd-servers").unwrap_or_default().split(',');
    endpoints.filter_map(|url| Url::parse(url).ok()).any(|url| server.is_at(&url))
}
