//! Taking off a worker what a join put there.

use std::time::Duration;

use anyhow::Result;
use muster_tasks::{Changes, Command, Script};

use crate::node::Worker;
use crate::settings::Read;

pub(super) async fn reset(worker: &Worker) -> Result<Changes> {
    let (vars, host, bin_dir) = (&worker.vars, &worker.host, worker.vars.absolute_path("bin_dir")?);
    const SIGNS: &str = r#"for path in "$1/kubelet" /etc/kubernetes/kubelet.conf /etc/kubernetes/pki/ca.crt; do [ ! -e "$path" ] || field used; done"#;
    if !host.target.read(Script::new(SIGNS).args([&bin_dir])).await?.has("used") {
        return Ok(Changes::default());
    }
    if let Some(permit) = host.run.gate().pass() {
        let storage = if vars.states(&["containerd_storage_dir"]) {
            vars.absolute_path("containerd_storage_dir")?
        } else {
            "/var/lib/containerd".into()
        };
        // Anything else may be a folder that containerd shares.
        let storage =
            if storage.ends_with("containerd") { storage } else { "/run/containerd".into() };
        let script = Script::new(include_str!("reset.sh"))
            .var("BIN_DIR", bin_dir)
            .flag("KEEPS_CNI", vars.or_default("muster_reuse_cni_bin")?)
            .var("STORAGE", storage)
            .var("HOST", &host.name);
        let script = script.var("ETCD_FOLDER", vars.absolute_path("etcd_cert_dir")?);
        let found = host
            .target
            .write(permit, Command::from(script).deadline(Duration::from_secs(600)))
            .await?;
        found.filled("kept").into_iter().for_each(|why| host.warn(why));
    }
    let summary = "stop its containers, and delete Kubernetes's programs, files, credentials and firewall rules";
    Ok(Changes { summaries: vec![summary.into()], files: Vec::new() })
}
