//! Updating the files on hosts that list etcd's members or endpoints. These changes need no
//! restart.

use anyhow::Result;
use muster_cluster_node::settings::Read;
use muster_runner::{Host, Stopped};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Module, Unreachable};

use super::change::Edit;
use super::update::Update;
use crate::commands::etcd::admin::{Member, names_of};
use crate::commands::etcd::service::with_members;
use crate::observe::Snapshot;
use crate::observe::etcd::Instance;

/// The manifests that kubespray leaves in `kube_config_dir` on control-plane hosts. Operators may
/// apply them again by hand.
const MANIFESTS: [&str; 5] = [
    "kubeadm-config.yaml",
    "kubeadm-images.yaml",
    "calico-config.yml",
    "calico-kube-controllers.yml",
    "cilium-config.yml",
];

/// Updates the endpoints in the hosts' files. If Calico uses etcd, every node has a `calicoctl.sh`
/// to update. Otherwise only the control-plane hosts are contacted.
pub async fn update(update: &Update<'_>, has_calico: bool) -> Result<(), Stopped> {
    let Update { snapshot, subject, .. } = update;
    let fleet = snapshot.fleet;
    let extra_hosts = if has_calico { fleet.all_hosts.as_slice() } else { &[] };
    let hosts = async { fleet.hosts(snapshot.run, &fleet.control_plane, extra_hosts) };
    let hosts = subject.read_only_task("list the hosts", hosts).await?;
    let on_host = async |host: Host| {
        let work = update_on(snapshot, &host, update.edit_on(&host));
        let outcome = host.task("update the files that list etcd's endpoints", work).await;
        if host.name != subject.name {
            fleet.disconnect_worker(&host).await;
        }
        outcome
    };
    snapshot.run.for_each(hosts, on_host).await.into_iter().collect()
}

async fn update_on(snapshot: &Snapshot<'_>, host: &Host, edit: Edit) -> Result<((), Changes)> {
    let vars = snapshot.vars(&host.name)?;
    let mut paths = vec![format!("{}/calicoctl.sh", vars.absolute_path("bin_dir")?)];
    if snapshot.fleet.control_plane.contains(&host.name) {
        let folder = vars.absolute_path("kube_config_dir")?;
        paths.extend(MANIFESTS.map(|name| format!("{folder}/{name}")));
    }
    // Show no diff, because kubeadm's file may hold a token or a key.
    let file = |path| File::edit(path, |text| Ok(text.map(|text| edit.apply(text)))).without_diff();
    match converge_if_reachable(host, &Vec::from_iter(paths.into_iter().map(file))).await {
        // Only warn, because a broken worker must not block the removal of a dead etcd member.
        Err(error) if !snapshot.fleet.control_plane.contains(&host.name) => {
            host.warn(format!(
                "its calicoctl.sh lists etcd's old members until this is run again: {error:#}"
            ));
            Ok(Default::default())
        }
        converged => converged,
    }
}

/// Writes the list of `members` into the settings file of each member except `subject`.
pub async fn update_members_settings(
    snapshot: &Snapshot<'_>,
    subject: &Host,
    instance: Instance,
    members: &[Member],
) -> Result<(), Stopped> {
    let hosts = async { snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.etcd, &[]) };
    let mut hosts = subject.read_only_task("list the hosts", hosts).await?;
    hosts.retain(|host| {
        let names = names_of(snapshot, host);
        host.name != subject.name && members.iter().any(|member| member.is_at(&names))
    });
    let on_host = async |host: Host| {
        let edit = |text: Option<&str>| Ok(text.map(|text| with_members(text, members)));
        let files = [File::edit(instance.settings_path(), edit).without_diff()];
        let task = format!("list the members in the settings of {}", instance.name());
        host.task(&task, converge_if_reachable(&host, &files)).await
    };
    snapshot.run.for_each(hosts, on_host).await.into_iter().collect()
}

async fn converge_if_reachable(host: &Host, files: &[File<'_>]) -> Result<((), Changes)> {
    let modules: Vec<_> = files.iter().map(|file| file as &dyn Module).collect();
    match host.target.converge_all(&modules).await {
        Err(error) if error.is::<Unreachable>() => {
            host.warn(
                "it cannot be reached, so its files list etcd's old members; if it comes back, run \
                 this again",
            );
            Ok(Default::default())
        }
        converged => Ok(((), converged?)),
    }
}
