//! Saving etcd's data on one of its members.

use std::time::Duration;

use muster_runner::{Host, Stopped};
use muster_tasks::{Changes, Command};

use crate::observe::etcd::{Instance, etcdctl_script};

/// `host` must run a healthy member. The task's result names the file.
pub async fn snapshot_etcd(host: &Host, instance: Instance) -> Result<(), Stopped> {
    let save = async {
        let mut place = "under /var/backups".to_owned();
        if let Some(permit) = host.run.gate().pass() {
            let script = etcdctl_script(instance, include_str!("snapshot_etcd.sh"), 600);
            let command = Command::from(script).deadline(Duration::from_secs(660));
            place = format!("as {}", host.target.write(permit, command).await?.text("path"));
        }
        let summary = format!("save the data of {} {place}", instance.name());
        Ok(((), Changes { summaries: vec![summary], files: Vec::new() }))
    };
    host.task("take a snapshot", save).await
}
