//! `muster control-plane add`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_cluster_api::List;
use muster_cluster_node::control_plane::{ServerChange, Template};
use muster_cluster_node::host::State;
use muster_cluster_node::settings::go_architecture;
use muster_runner::{Host, Stopped};
use url::Url;

use super::clients::Clients;
use super::endpoint::{advise_after_adding, endpoint_addresses};
use super::new_host::{NewHost, mark_node, server_of};
use super::source::{Source, has_other_host};
use super::stacked_etcd::StackedEtcd;
use crate::binaries::DownloadCache;
use crate::commands::etcd::{AddMember, with_core_hosts_locked};
use crate::commands::scale::kernel_errors;
use crate::observe::{References, Snapshot, Worker, examine_after_boot};
use crate::rollout::RolloutOptions;
use crate::session::Session;
use crate::steps::{StepContext, await_control_plane};

pub struct AddControlPlaneOptions {
    pub rollout: RolloutOptions,
    /// How long a new machine may take to accept SSH and finish booting.
    pub boot_timeout: Duration,
}

pub async fn add_control_plane(
    session: &Session<'_>,
    name: &str,
    options: &AddControlPlaneOptions,
) -> Result<()> {
    let fleet = session.fleet;
    ensure!(
        fleet.control_plane.iter().any(|listed| listed == name),
        "{name} is not in the group kube_control_plane; list it there first"
    );
    ensure!(
        has_other_host(fleet, name),
        "the group kube_control_plane has no other host to copy from. If all are lost, \
         `muster restore` makes new ones from a backup"
    );
    let host = fleet.host(session.run, name)?;
    let work = async |snapshot: &Snapshot<'_>| {
        // A failure has already been reported, so it is not returned.
        Box::pin(add(session, snapshot, &host, options)).await.or(Ok(()))
    };
    with_core_hosts_locked(session, Some(name), options.rollout.ready_timeout, work).await
}

async fn add(
    session: &Session<'_>,
    snapshot: &Snapshot<'_>,
    host: &Host,
    options: &AddControlPlaneOptions,
) -> Result<(), Stopped> {
    let run = session.run;
    run.phase("survey the host");
    let survey = Box::pin(Survey::take(snapshot, host, options));
    let survey = host.read_only_task("survey", survey).await?;
    let Survey { worker, source, change, references, .. } = &survey;
    let context = StepContext {
        run,
        snapshot,
        resources: session.resources,
        download_cache: &DownloadCache::default(),
        references,
        ready_timeout: options.rollout.ready_timeout,
        awaits_pre_join: false,
    };
    let plan = host.read_only_task("preflight", Box::pin(Plan::make(context, &survey, options)));
    let plan = plan.await?;

    if let Some(member) = plan.external_member.as_ref().filter(|_| plan.needs_etcd_first) {
        Box::pin(member.run()).await?;
    }
    run.phase("join the control plane");
    forget_removal(snapshot, host).await?;
    match &plan.new_host {
        Some(new) => {
            Box::pin(install(context, new, &source.template, plan.stacked.as_ref())).await?
        }
        None => mark_node(context, worker).await?,
    }
    Box::pin(plan.clients.update(&source.documents, options.rollout)).await?;
    // This comes last because it restarts each API server, and now there is one more to serve
    // meanwhile. It is planned again so that the new one is among them.
    if plan.external_member.is_some() {
        run.phase("add the etcd member");
        let current = session.snapshot_of(snapshot.scope);
        let current = host.read_only_task("read the cluster", current).await?;
        let member = Box::pin(AddMember::plan(&current, host, options.rollout));
        Box::pin(host.read_only_task("survey etcd", member).await?.run()).await?;
    }
    let addresses = endpoint_addresses(&snapshot.cluster.spec, &source.host);
    let addresses = host.read_only_task("look up the endpoint", addresses).await?;
    advise_after_adding(run, &snapshot.cluster.spec, &addresses, change);
    Ok(())
}

async fn install(
    context: StepContext<'_>,
    new: &NewHost<'_>,
    template: &Template,
    stacked: Option<&StackedEtcd>,
) -> Result<(), Stopped> {
    new.prepare(context).await?;
    new.install_keys().await?;
    match stacked {
        Some(etcd) => etcd.join(new, template).await?,
        None => new.start_kubelet().await?,
    }
    new.put_manifests(&template.manifests_at(new.address())).await?;
    await_control_plane(new.host(), context.ready_timeout).await?;
    // kube-vip may move the cluster's address to this host, so it starts only after the API server.
    let others = template.other_manifests_for(&new.worker.name, new.address());
    new.put_manifests(&others.only(|path| template.is_kube_vip(path))).await?;
    new.finish(context).await
}

async fn forget_removal(snapshot: &Snapshot<'_>, host: &Host) -> Result<(), Stopped> {
    let Some(node) = snapshot.removed_as(&host.name) else { return Ok(()) };
    let api = &snapshot.cluster.api;
    let work = async |permit| api.remove_list_entry(permit, List::Removed, node).await;
    host.change("note its return", vec!["forget that it was removed".into()], work).await
}

struct Survey {
    worker: Worker,
    source: Source,
    change: ServerChange,
    references: References,
}

impl Survey {
    async fn take(
        snapshot: &Snapshot<'_>,
        host: &Host,
        options: &AddControlPlaneOptions,
    ) -> Result<Self> {
        let worker = examine_after_boot(snapshot, host, options.boot_timeout).await?;
        worker.announce();
        check_state(snapshot, &worker)?;
        let source = Source::find(snapshot, host).await?;
        let mut change = source.keeping_all_but(snapshot, &worker.name);
        let server = server_of(snapshot, &worker, source.template.address())?;
        for node in snapshot.cluster.nodes.values().filter(|node| node.name != worker.name) {
            let shared = node.addresses.iter().find(|one| Some(**one) == server.own_address());
            if let Some(address) = shared {
                bail!("the Node {} has its address, {address}; remove that host first", node.name);
            }
        }
        change.added.push(server);
        let mut references = References::default();
        if worker.is_joining() {
            let architecture = go_architecture(&worker.facts.architecture);
            references.find(snapshot, BTreeSet::from([architecture])).await?;
        }
        Ok(Self { worker, source, change, references })
    }
}

fn check_state(snapshot: &Snapshot<'_>, worker: &Worker) -> Result<()> {
    let name = &worker.host.name;
    let membership = &worker.membership;
    let remove_first = format!("run `muster control-plane remove {name}` first");
    let has_node = worker.node(snapshot).is_some();
    ensure!(
        !has_node || snapshot.removed_as(name).is_none(),
        "its removal is not finished; {remove_first}"
    );
    match worker.state {
        State::Cloned | State::Foreign => bail!(worker.state.description(&worker.name)),
        State::Reimaged => {
            bail!("it is blank, and the Node {} still exists; {remove_first}", worker.name)
        }
        State::Joined | State::Unfinished if !membership.control_plane => bail!(
            "it is a worker. Take it out of kube_control_plane, run `muster remove {name}`, and \
             list it again"
        ),
        State::Deleted | State::Abandoned if membership.control_plane && !membership.joining => {
            bail!("it has an earlier control plane's files, and no Node; {remove_first}")
        }
        _ => Ok(()),
    }
}

struct Plan<'a> {
    /// `None` if an earlier run has joined the host.
    new_host: Option<NewHost<'a>>,
    stacked: Option<StackedEtcd>,
    /// `Some` if the host is to run etcd as a service too.
    external_member: Option<AddMember<'a>>,
    /// Whether each API server uses only the member on its own host.
    needs_etcd_first: bool,
    clients: Clients<'a>,
}

impl<'a> Plan<'a> {
    async fn make(
        context: StepContext<'a>,
        survey: &'a Survey,
        options: &AddControlPlaneOptions,
    ) -> Result<Self> {
        let snapshot = context.snapshot;
        let Survey { worker, source, change, .. } = survey;
        let host = &worker.host;
        let template = &source.template;
        let mut new_host = None;
        let mut stacked = None;
        if worker.is_joining() {
            let server = server_of(snapshot, worker, template.address())?;
            stacked = StackedEtcd::read(snapshot, host, &server).await?;
            if let Some(etcd) = &stacked {
                etcd.check_can_join(host, template).await?;
            }
            let new = NewHost::plan(context, worker, (template, &source.documents), change).await?;
            let errors =
                kernel_errors(worker, &new.spec().desired, &snapshot.cluster, false).await?;
            ensure!(errors.is_empty(), errors.join("\n"));
            warn_of_what_is_not_copied(host, template);
            new_host = Some(new);
        }
        let mut external_member = None;
        if template.etcd.is_none() && snapshot.fleet.etcd.contains(&host.name) {
            external_member = Some(AddMember::plan(snapshot, host, options.rollout).await?);
        }
        let needs_etcd_first = template.etcd.is_none() && uses_only_local_etcd(template);
        ensure!(
            !needs_etcd_first || external_member.is_some(),
            "the API server on {} uses only the etcd on its own host, so list {} in the group etcd too",
            template.host,
            host.name
        );
        let command = format!("control-plane add {}", host.name);
        let clients = Clients::survey(snapshot, host, change.clone(), command).await?;
        for node in clients.unexamined() {
            host.warn(format!("the Node {node} is out of muster's reach, so its local proxy does not get this host"));
        }
        Ok(Self { new_host, stacked, external_member, needs_etcd_first, clients })
    }
}

fn uses_only_local_etcd(template: &Template) -> bool {
    let is_local = |url: &str| {
        Url::parse(url)
            .is_ok_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
    };
    template.api_server.flag("etcd-servers").unwrap_or_default().split(',').all(is_local)
}

fn warn_of_what_is_not_copied(host: &Host, template: &Template) {
    for path in template.other_manifests().0.keys().filter(|path| !template.is_kube_vip(path)) {
        host.warn(format!(
            "{} also runs the static pod {path}, which is not copied",
            template.host
        ));
    }
    let config = template.encryption_config();
    if config
        .and_then(|path| template.files.text(&path))
        .is_some_and(|text| text.contains("unix://"))
    {
        host.warn("the API server encrypts through a KMS plugin, which must run on this host too");
    }
}
