//! `muster cloud-init`: a blank worker's blueprint, as a script that the machine runs by itself.

mod downloads;
mod script;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use muster_cluster_api::Token;
use muster_cluster_node::binaries::Installed;
use muster_cluster_node::containerd::LiveState;
use muster_cluster_node::host::PLACEHOLDER;
use muster_cluster_node::kernel::kubeadm_refusals;
use muster_cluster_node::layout::{self, InstallState};
use muster_cluster_node::settings::{self, Read};
use muster_events::Kind;
use muster_inventory::Map;
use muster_runner::Run;
use secrecy::ExposeSecret;

use crate::fleet::ExtraWorker;
use crate::observe::{References, Scope, Snapshot, Worker, build_blueprint, worker_spec};
use crate::session::Session;
use crate::steps::ClientCertificate;

/// EC2's limit on the size of user data, which is the lowest of any cloud.
const USER_DATA_LIMIT: usize = 16 << 10;

pub struct CloudInitOptions {
    /// `None` for a token that never expires.
    pub token_lifetime: Option<Duration>,
    /// The groups that the machine is in besides `kube_node`.
    pub groups: Vec<String>,
    /// An existing node with the same architecture and distribution as the machine.
    pub like: Option<String>,
}

pub async fn make_user_data(session: &Session<'_>, options: &CloudInitOptions) -> Result<()> {
    options.groups.iter().try_for_each(|group| session.fleet.check_group(group))?;
    let placeholder = ExtraWorker {
        name: PLACEHOLDER.name.into(),
        groups: options.groups.clone(),
        vars: Map::default(),
    };
    let fleet = session.fleet.with_workers(&[placeholder], "--group")?;
    fleet.check_workers(None)?;
    let kubeconfig = session.access.kubeconfig.as_deref();
    let snapshot = Snapshot::take(session.run, &fleet, kubeconfig, Scope::default()).await?;
    let token = Token::random()?;
    let user_data =
        script::as_user_data(&build_script(&snapshot, options, token.text.expose_secret()).await?)?;
    let expiry_after = |lifetime: Duration| {
        Timestamp::from_second(snapshot.cluster.now() + lifetime.as_secs() as i64)
    };
    let expires = options.token_lifetime.map(expiry_after).transpose()?;
    let permit = session.run.gate().pass();
    if let Some(permit) = permit {
        session
            .locked(snapshot, async |snapshot| {
                snapshot.cluster.api.store_cloud_init_token(permit, &token, expires).await
            })
            .await?;
    }
    warn_about_user_data(session.run, permit.map(|_| &token), expires, user_data.len());
    let token_id = permit.map(|_| token.id.clone());
    let expires = expires.map(|time| time.to_string());
    session.run.emit(Kind::UserDataMade { user_data, token_id, expires });
    Ok(())
}

fn warn_about_user_data(run: &Run, token: Option<&Token>, expires: Option<Timestamp>, size: usize) {
    let remedy = token
        .map(|token| format!(" `kubeadm token delete {}` ends it.", token.id))
        .unwrap_or_default();
    run.warn(match expires {
        None => format!(
            "a token that never expires is a standing credential: whoever can read this user data, \
             a pod that reaches the metadata service included, can join a Node at any \
             time.{remedy}"
        ),
        Some(time) => format!(
            "machines that boot after {time} cannot join with this user data. Until then it is a \
             secret.{remedy}"
        ),
    });
    if token.is_none() {
        run.warn("in check mode the token is not stored, so no machine can join with it");
    }
    if size > USER_DATA_LIMIT {
        run.warn(format!(
            "the user data is {size} bytes, and EC2 takes {USER_DATA_LIMIT}; gzip it, as \
             cloud-init allows"
        ));
    }
}

async fn build_script(
    snapshot: &Snapshot<'_>,
    options: &CloudInitOptions,
    token: &str,
) -> Result<String> {
    let cluster = &snapshot.cluster;
    let example = example_node(snapshot, options.like.as_deref()).await?;
    let worker = example.to_placeholder(snapshot)?;
    ensure!(
        cluster.spec.has_kubeadm() && !worker.is_direct(),
        "a machine that joins by itself needs kubeadm and a bootstrap token; muster_join=direct \
         has neither"
    );
    ensure!(
        worker.vars.filled("muster_node_type")?.is_none(),
        "a machine that joins by itself cannot start YurtHub; run `muster edge convert` on it \
         afterwards"
    );
    let labels = check_can_join_alone(snapshot, &worker)?;
    let mut references = References::default();
    let architecture = settings::go_architecture(&example.facts.architecture);
    references.find(snapshot, [architecture].into()).await?;
    let mut spec = worker_spec(snapshot, &worker, references.best_for(architecture)).await?;
    let ignored = &spec.desired.settings.ignored_kubeadm_checks;
    let refusals = kubeadm_refusals(&example.facts, cluster.spec.version, ignored);
    ensure!(
        refusals.is_empty(),
        "a machine like {} (--like) could not join: {}",
        example.host.name,
        refusals.join("\n")
    );
    let flags = &mut spec.desired.settings.kubelet_flags;
    let stated = flags.extract_if(.., |(name, _)| name == "node-labels").map(|(_, value)| value);
    let labels: Vec<_> = stated.chain(labels).collect();
    flags.extend((!labels.is_empty()).then(|| ("node-labels".into(), labels.join(","))));

    let (downloads, containerd_version) =
        downloads::plan(snapshot, &example, &spec.desired, &references).await?;
    let install_state = InstallState {
        installed: &Installed::default(),
        containerd: &LiveState::default(),
        containerd_version,
        kubelet_unit: "",
        unpacks: true,
        downloads: true,
        direct: None,
    };
    let blueprint = build_blueprint(&spec, snapshot, &worker, Some(install_state)).await?;
    ensure!(blueprint.errors.is_empty(), blueprint.errors.join("\n"));
    ensure!(
        blueprint.annotations.is_empty(),
        "a machine that joins by itself cannot annotate its Node, as kube_router_annotations_node \
         asks"
    );
    if blueprint.kubelet.server_tls_bootstrap {
        snapshot.run.warn(
            "these kubelets ask for serving certificates, which something in the cluster must \
             approve",
        );
    }
    script::write(cluster, &worker, &spec, &blueprint, downloads, token)
}

async fn example_node(snapshot: &Snapshot<'_>, named: Option<&str>) -> Result<Worker> {
    let host = match named {
        Some(name) => snapshot.fleet.host(snapshot.run, name)?,
        None => {
            let control_plane = snapshot.control_plane.as_ref().map(|in_use| in_use.host.clone());
            let first = snapshot.ready_workers(|_| true).into_iter().next().or(control_plane);
            first.context(
                "no existing node shows what kind of machine this is for; name one with --like",
            )?
        }
    };
    Worker::examine(snapshot, &host).await.with_context(|| {
        format!("{}, which tells what kind of machine it is for (--like)", host.name)
    })
}

/// Fails if the worker needs something that a machine cannot do by itself. Returns its labels as
/// `key=value`, the form that the kubelet takes.
fn check_can_join_alone(snapshot: &Snapshot<'_>, worker: &Worker) -> Result<Vec<String>> {
    let vars = &worker.vars;
    let refusals = layout::refusals_for_join(vars, &snapshot.cluster.spec)?;
    ensure!(refusals.is_empty(), refusals.join("\n"));
    ensure!(
        ClientCertificate::wanted(snapshot, worker)?.is_none(),
        "these workers are to have etcd client certificates, which a machine cannot get by itself. \
         If the network plugin needs none, set muster_etcd_client_certs=never; otherwise use \
         `muster reconcile`"
    );
    ensure!(
        !vars.or_default::<bool>("download_localhost")?,
        "{} is on, and a machine that joins by itself must download its binaries",
        vars.name_with_origin("download_localhost")
    );
    ensure!(
        settings::node_name(vars)? == PLACEHOLDER.name,
        "{} is set, and a machine that joins by itself is named by its host name",
        vars.name_with_origin("kube_override_hostname")
    );
    let labels = settings::read_labels(vars)?;
    if let Some(key) = labels.keys().find(|key| !kubelet_may_set(key)) {
        bail!(
            "{}: Kubernetes does not let a kubelet give its own Node the label {key}; use one \
             outside kubernetes.io and k8s.io",
            vars.name_with_origin("node_labels")
        );
    }
    Ok(labels.iter().map(|(key, value)| format!("{key}={value}")).collect())
}

fn kubelet_may_set(key: &str) -> bool {
    const ALLOWED: [&str; 5] = [
        "kubernetes.io/hostname",
        "kubernetes.io/arch",
        "kubernetes.io/os",
        "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region",
    ];
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |top: &str| domain == top || domain.ends_with(&format!(".{top}"));
    !(is_under("kubernetes.io") || is_under("k8s.io"))
        || is_under("node.kubernetes.io")
        || is_under("kubelet.kubernetes.io")
        || ALLOWED.contains(&key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubelet_may_not_set_reserved_labels() {
        let keys = [
            "gpu",
            "notk8s.io/a",
            "node.kubernetes.io/pool",
            "topology.kubernetes.io/zone",
            "node-role.kubernetes.io/worker",
            "a.k8s.io/b",
        ];
        assert_eq!(keys.map(kubelet_may_set), [true, true, true, true, false, false]);
    }
}
