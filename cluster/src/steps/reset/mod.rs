//! Resetting a worker: removing what a join installed, and restoring what it changed.

use std::time::Duration;

use anyhow::Result;
use muster_cluster_api::Version;
use muster_cluster_node::containerd::ConfigFiles;
use muster_cluster_node::layout::{self, ResolverRestore};
use muster_cluster_node::paths::BEFORE_JOIN;
use muster_cluster_node::settings::Read;
use muster_tasks::modules::{File, TURNED_OFF};
use muster_tasks::{Changes, Command, Module, Script};

use crate::observe::Worker;

const SUMMARY: &str = "stop its containers, delete Kubernetes's binaries, files, credentials and \
    firewall rules, and restore the host's own settings";

pub async fn reset(worker: &Worker) -> Result<Changes> {
    let vars = &worker.vars;
    let host = &worker.host;
    let bin_dir = vars.absolute_path("bin_dir")?;
    let kubelet = format!("{bin_dir}/kubelet");
    let traces =
        [&kubelet, "/etc/kubernetes/kubelet.conf", "/etc/kubernetes/pki/ca.crt", BEFORE_JOIN];
    let probe = Script::new(r#"for path; do [ ! -e "$path" ] || field used; done"#).args(traces);
    if !host.target.read(probe).await?.has("used") {
        return Ok(Changes::default());
    }
    let script = Script::new(include_str!("reset.sh"))
        .using(include_str!("containerd.sh"))
        .using(include_str!("network.sh"))
        .using(include_str!("restore.sh"))
        .using(include_str!("folders.sh"))
        .using(File::ORIGINALS)
        .var("BIN_DIR", bin_dir)
        .var("BEFORE", BEFORE_JOIN)
        .var("TURNED_OFF", TURNED_OFF)
        .flag("KEEPS_CNI", vars.or_default("muster_reuse_cni_bin")?)
        .var("STORAGE", containerd_root(worker))
        .var("HOST", &host.name)
        .var("ETCD_FOLDER", vars.absolute_path("etcd_cert_dir")?)
        .args(kubelet_folders(worker));
    let mut changes = restore_resolver(worker).await?;
    if let Some(permit) = host.run.gate().pass() {
        let command = Command::from(script).deadline(Duration::from_secs(600));
        let found = host.target.write(permit, command).await?;
        found.under("note ").for_each(|(note, _)| host.warn(note));
    }
    changes.summaries.push(SUMMARY.into());
    Ok(changes)
}

/// containerd's `root` folder. It is read from containerd's files, since the inventory may not name
/// it.
fn containerd_root(worker: &Worker) -> String {
    let installation = &worker.installation;
    let path = installation.containerd_config();
    // The version does not matter, since every containerd reads this setting alike.
    let files = ConfigFiles::load(
        &path,
        installation.file(&path).unwrap_or_default(),
        &installation.containerd_imports,
        Version(2, 0, 0),
    );
    let root = files.ok().and_then(|files| folder_path(files.effective().get("root")?.as_str()?));
    root.unwrap_or("/var/lib/containerd".into())
}

/// The kubelet's root folders: those that its flags name, and the default.
fn kubelet_folders(worker: &Worker) -> Vec<String> {
    let named = layout::kubelet_root_dirs(&worker.installation);
    named.iter().filter_map(|path| folder_path(path)).chain(["/var/lib/kubelet".into()]).collect()
}

/// Accepts an absolute path, and removes any trailing slash, with which a symbolic link would be
/// treated as a folder.
fn folder_path(path: &str) -> Option<String> {
    Some(path.trim_end_matches('/').to_owned()).filter(|path| path.starts_with('/'))
}

/// This must run before the reset's script, which deletes the file that names the cluster's DNS
/// servers.
async fn restore_resolver(worker: &Worker) -> Result<Changes> {
    let Some(restore) = ResolverRestore::plan(worker)? else { return Ok(Changes::default()) };
    let target = &worker.host.target;
    let files = restore.files(&target.read(ResolverRestore::probe()).await?);
    target.converge_all(&Vec::from_iter(files.iter().map(|file| file as &dyn Module))).await
}
