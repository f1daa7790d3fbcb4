//! Saving etcd's data on one of its members.

use std::time::Duration;

use anyhow::{Context, Result};
use muster_runner::{Host, Stopped};
use muster_tasks::{Changes, Command, Permit, Script};
use serde_json::Value;

use crate::observe::etcd::{Instance, etcdctl_script};

const TEMPORARY_PREFIX: &str = "/var/backups/.muster-backup";

/// `host` must run a healthy member. The task's result names the file.
pub async fn snapshot_etcd(host: &Host, instance: Instance) -> Result<(), Stopped> {
    let save = async {
        let mut place = "under /var/backups".to_owned();
        if let Some(permit) = host.run.gate().pass() {
            let command = save_command(instance, "");
            place = format!("as {}", host.target.write(permit, command).await?.text("path"));
        }
        let summary = format!("save the data of {} {place}", instance.name());
        Ok(((), Changes { summaries: vec![summary], files: Vec::new() }))
    };
    host.task("take a snapshot", save).await
}

/// Saves and verifies a snapshot that is to be fetched and then deleted. Returns its path and its
/// revision.
pub async fn temporary_snapshot(
    host: &Host,
    permit: Permit,
    instance: Instance,
) -> Result<(String, i64)> {
    let found = host.target.write(permit, save_command(instance, TEMPORARY_PREFIX)).await?;
    let status = found.text("status");
    let status = status.lines().find_map(|line| serde_json::from_str::<Value>(line).ok());
    let revision = status.and_then(|status| status["revision"].as_i64());
    Ok((found.text("path"), revision.context("etcd's tool cannot read the snapshot")?))
}

/// Deletes this run's temporary snapshots, and those of runs that have ended.
pub async fn delete_temporary_snapshots(host: &Host, permit: Permit) -> Result<()> {
    const DELETE: &str = r#"for old in "$1"-*; do
        [ "${old##*-}" != $$ ] && [ -d "/proc/${old##*-}" ] || rm -rf "$old"
    done"#;
    host.target.write(permit, Script::new(DELETE).args([TEMPORARY_PREFIX])).await.map(drop)
}

fn save_command(instance: Instance, temporary_prefix: &str) -> Command<'static> {
    let script = etcdctl_script(instance, include_str!("snapshot_etcd.sh"), 600);
    Command::from(script.var("TEMPORARY", temporary_prefix)).deadline(Duration::from_secs(1200))
}
