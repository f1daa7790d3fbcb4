//! Making a blank host into a control-plane host like an existing one. Only [`NewHost::finish`]
//! needs an API server, so `restore` can do the rest with none.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use muster_cluster_api::{Node, Taint};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::containerd::socket_annotation;
use muster_cluster_node::control_plane::{
    ETCD, HostFiles, KUBECONFIGS, KubeadmDocuments, RENEWAL_TIMER, Server, ServerChange, Template,
    manifest_path,
};
use muster_cluster_node::host::Membership;
use muster_cluster_node::join_config;
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_cluster_node::layout::{self, Blueprint, JoinStage, WorkerSpec};
use muster_cluster_node::paths::search_path;
use muster_cluster_node::settings::{Read, go_architecture};
use muster_cluster_node::upgrade::COMPONENTS;
use muster_cluster_node::view::ClusterView;
use muster_runner::{Host, Stopped};
use muster_tasks::{Command, Script};

use crate::observe::{HostChecks, Snapshot, Worker, worker_spec};
use crate::steps::{
    BinaryPlan, NewNode, StepContext, apply_blueprint, approve_serving_certificate, await_node,
    await_ready, claim, label_node, pull_image, put_files, release, write_quietly,
};

const ROLE: &str = "node-role.kubernetes.io/control-plane";
const NOT_BEHIND_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const TIME_FOR_EACH_PULL: Duration = Duration::from_secs(300);

pub struct NewHost<'a> {
    pub worker: &'a Worker,
    template: &'a Template,
    server: Server,
    spec: WorkerSpec,
    host_checks: HostChecks,
    binary_plan: BinaryPlan,
    blueprint: Blueprint,
    /// The input of `kubeadm init phase`.
    kubeadm_config: String,
    /// A line for each kubeconfig, with its name and its server.
    kubeconfig_servers: Vec<String>,
    /// Whether an earlier run has made all of its own keys and kubeconfigs.
    has_credentials: bool,
}

/// The host as an API server, in the IP family of the address `like`.
pub fn server_of(snapshot: &Snapshot<'_>, worker: &Worker, like: IpAddr) -> Result<Server> {
    let facts = &worker.facts;
    let (variable, default) = match like {
        IpAddr::V4(_) => ("ip", facts.default_address),
        IpAddr::V6(_) => ("ip6", facts.default_address6),
    };
    let configured = worker.vars.parsed(variable, |text| Ok(text.parse::<IpAddr>()?))?;
    let own = configured.or(default).with_context(|| {
        format!("it has no default route; give it an {variable} in the inventory")
    })?;
    // The Node of that name may be an earlier machine's, so its address does not count.
    let has_access_ip = worker.vars.sets_any(&["access_ip", "access_ip6"]);
    let reached_at = snapshot.host_address(&worker.host.name).address.filter(|_| has_access_ip);
    let addresses = reached_at.filter(|address| *address != own).into_iter().chain([own]).collect();
    Ok(Server { host: worker.host.name.clone(), node: worker.name.clone(), addresses })
}

/// kubespray keeps pods off a control-plane host unless it is in `kube_node` too.
fn taint_for(snapshot: &Snapshot<'_>, host: &Host) -> Option<Taint> {
    let taint = Taint { key: ROLE.into(), value: String::new(), effect: "NoSchedule".into() };
    (!snapshot.fleet.has_worker(&host.name)).then_some(taint)
}

impl<'a> NewHost<'a> {
    /// # Errors
    /// With everything that would keep the host from running a control plane.
    pub async fn plan(
        context: StepContext<'_>,
        worker: &'a Worker,
        (template, documents): (&'a Template, &KubeadmDocuments),
        change: &ServerChange,
    ) -> Result<Self> {
        let snapshot = context.snapshot;
        let cluster = &snapshot.cluster.spec;
        let server = server_of(snapshot, worker, template.address())?;
        let refusals = layout::refusals_for_join(&worker.vars, cluster)?;
        let mut errors = Vec::from_iter(refusals.into_iter().map(Error::msg));

        let reference = context.references.best_for(go_architecture(&worker.facts.architecture));
        let mut spec = worker_spec(snapshot, worker, reference).await?.for_control_plane();
        spec.desired.settings.taints.extend(taint_for(snapshot, &worker.host));
        let host_checks = HostChecks::read(worker, &spec, &snapshot.cluster).await?;
        let node = NewNode { worker, spec: &spec, host_checks: &host_checks };
        let needed = [Binary::needed(cluster, &spec.desired.vars)?, vec![Binary::Kubectl]].concat();
        let missing = node.missing_binaries(needed, &mut errors)?;
        let (binary_plan, blueprint) = node.plan(context, &missing, None, &mut errors).await?;
        if !errors.is_empty() {
            bail!(Vec::from_iter(errors.iter().map(|error| format!("{error:#}"))).join("\n"));
        }

        let mut names = template.certificate_names(documents, change)?;
        names.extend(server.addresses.iter().map(IpAddr::to_string));
        let kubelet = (cluster.version, kubelet_flags(&spec, &host_checks));
        let kubeadm_config = documents.init_configuration(&server, change, &names, kubelet)?;
        let line = |name| format!("{name} {}", template.server_in(name, &server, change));
        let kubeconfig_servers = KUBECONFIGS.map(line).into();
        let probe = Script::new(r#"for path; do [ -s "$path" ] || field missing; done"#);
        let found = worker.host.target.read(probe.args(template.own_paths())).await?;
        Ok(Self {
            has_credentials: worker.membership.joining && !found.has("missing"),
            worker,
            template,
            server,
            spec,
            host_checks,
            binary_plan,
            blueprint,
            kubeadm_config,
            kubeconfig_servers,
        })
    }

    pub fn host(&self) -> &Host {
        &self.worker.host
    }

    pub fn address(&self) -> IpAddr {
        self.server.own_address().unwrap_or(self.template.address())
    }

    pub fn spec(&self) -> &WorkerSpec {
        &self.spec
    }

    /// Sets the host up as a node, and pulls the images. Nothing starts but containerd.
    pub async fn prepare(&self, context: StepContext<'_>) -> Result<(), Stopped> {
        let Self { worker, spec, host_checks, .. } = self;
        claim(context, worker).await?;
        let node = NewNode { worker, spec, host_checks };
        node.prepare(context, &self.binary_plan, &self.blueprint).await?;
        self.pull_images().await
    }

    /// Gives the host the cluster's keys and its own. It clears what an earlier node left.
    pub async fn install_keys(&self) -> Result<(), Stopped> {
        let manifests = COMPONENTS.into_iter().chain([ETCD]).map(manifest_path);
        let begin = Script::new(include_str!("begin.sh")).var("JOINING", Membership::JOINING);
        write_quietly(self.host(), "begin the join", begin.args(manifests)).await?;
        self.copy_shared_files().await?;
        self.issue_credentials().await
    }

    async fn pull_images(&self) -> Result<(), Stopped> {
        let host = self.host();
        let mut images = self.template.images();
        // A containerd that keeps its own configuration may use another pause image.
        images
            .extend(self.blueprint.image_sources.iter().filter_map(|one| one.pause_image.clone()));
        let work = async |permit| {
            for image in &images {
                pull_image(host, permit, ("the image", image), TIME_FOR_EACH_PULL).await?;
            }
            Ok(())
        };
        host.change("pull images", vec![format!("pull {}", images.join(", "))], work).await
    }

    async fn copy_shared_files(&self) -> Result<(), Stopped> {
        let host = self.host();
        let template = self.template;
        let work = async {
            let mut files = template.shared_files();
            files.0.extend(template.kubespray_config_for(&self.server)?.0);
            let changes = put_files(host, &files, &|path| template.owns(path)).await?;
            let has_timer = files.0.keys().any(|path| path.ends_with(RENEWAL_TIMER));
            if let Some(permit) = host.run.gate().pass().filter(|_| has_timer) {
                let enable = r#"systemctl daemon-reload && systemctl -q enable --now "$1""#;
                host.target.write(permit, Script::new(enable).args([RENEWAL_TIMER])).await?;
            }
            Ok(((), changes))
        };
        host.task(&format!("copy the keys and files of {}", template.host), work).await
    }

    fn with_kubeadm(&self, script: Script) -> Command<'static> {
        let bin_dir = &self.spec.desired.settings.bin_dir;
        let script = script
            .using(include_str!("kubeadm_phase.sh"))
            .var("SEARCH_PATH", search_path(bin_dir))
            .var("KUBEADM", self.host_checks.installed.final_path(Binary::Kubeadm, bin_dir))
            .var("FOLDER", join_config::FOLDER);
        Command::from(script).stdin(self.kubeadm_config.as_str()).deadline(Duration::from_secs(300))
    }

    async fn issue_credentials(&self) -> Result<(), Stopped> {
        if self.has_credentials {
            return Ok(());
        }
        let script = Script::new(include_str!("credentials.sh"))
            .var("CERTIFICATE_PHASES", self.template.certificate_phases().join(" "))
            .var("SERVERS", self.kubeconfig_servers.join("\n"))
            .args(self.template.own_paths());
        let work = async |permit| {
            self.host().target.write(permit, self.with_kubeadm(script)).await.map(drop)
        };
        let summary = "make its own keys, certificates and kubeconfigs with kubeadm".into();
        self.host().change("issue its certificates", vec![summary], work).await
    }

    pub async fn put_manifests(&self, manifests: &HostFiles) -> Result<(), Stopped> {
        let work = async { Ok(((), put_files(self.host(), manifests, &|_| true).await?)) };
        self.host().task("write the static pods", work).await
    }

    pub async fn start_kubelet(&self) -> Result<(), Stopped> {
        const START: &str =
            "[ -s /var/lib/kubelet/config.yaml ] && systemctl -q is-active kubelet ||
            { systemctl reset-failed kubelet 2>/dev/null; init_phase kubelet-start; }";
        let work = async |permit| {
            self.host().target.write(permit, self.with_kubeadm(Script::new(START))).await.map(drop)
        };
        let summary = format!("configure and start the kubelet of the Node {}", self.worker.name);
        self.host().change("start the kubelet", vec![summary], work).await
    }

    /// Waits for the Node, and ends the join. `context` must be of the running cluster.
    pub async fn finish(&self, context: StepContext<'_>) -> Result<(), Stopped> {
        let Self { worker, blueprint, .. } = self;
        mark_node(context, worker).await?;
        let diff = async { LabelTaintDiff::find(&worker.vars, worker.node(context.snapshot)) };
        let diff = self.host().read_only_task("compare its labels", diff).await?;
        let mut annotations = blueprint.annotations.clone();
        annotations.extend(socket_annotation(context.snapshot.cluster.spec.version));
        label_node(context, worker, &diff, &annotations).await?;
        approve_serving_certificate(context, worker, &blueprint.kubelet).await?;
        apply_blueprint(blueprint, self.host(), JoinStage::Registered).await?;
        await_ready(context, worker, false).await?;
        apply_blueprint(blueprint, self.host(), JoinStage::Ready).await?;
        release(context, worker, true).await
    }
}

/// kubespray's kubelet reads none of these, and has the same settings in its own files.
fn kubelet_flags(spec: &WorkerSpec, host_checks: &HostChecks) -> Vec<(String, String)> {
    let settings = &spec.desired.settings;
    let mut flags = settings.kubeadm_flags();
    if host_checks.lacks_resolv_conf() {
        flags.push(("resolv-conf".into(), "/etc/resolv.conf".into()));
    }
    if !settings.taints.is_empty() {
        let taints = Vec::from_iter(settings.taints.iter().map(Taint::to_string));
        flags.push(("register-with-taints".into(), taints.join(",")));
    }
    flags
}

/// Gives the host's Node the labels of a control-plane host, and its taint, once it has registered.
pub async fn mark_node(context: StepContext<'_>, worker: &Worker) -> Result<(), Stopped> {
    let snapshot = context.snapshot;
    let api = &snapshot.cluster.api;
    let is_marked = worker.node(snapshot).is_some_and(Node::is_control_plane);
    let summaries = Vec::from_iter((!is_marked).then(|| format!("set the label {ROLE}")));
    let mark = |node: &mut Node| {
        node.labels.extend([ROLE, NOT_BEHIND_BALANCERS].map(|key| (key.into(), String::new())));
        taint_for(snapshot, &worker.host).iter().for_each(|taint| node.taint(taint));
    };
    let work = async |permit| {
        let limit = context.ready_timeout;
        await_node(api, worker, limit, "the Node to register", None, |node| node.is_some()).await?;
        api.edit_node(permit, &worker.name, mark).await
    };
    worker.host.change("mark the Node", summaries, work).await
}
