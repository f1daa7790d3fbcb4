//! Keeping a maintenance's record in the cluster.

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use muster_cluster_api::{List, as_record, from_record};
use muster_cluster_node::maintenance::{Maintenance, Stage};
use parking_lot::Mutex;

use super::options::{MaintainOptions, Reboot};
use crate::observe::Snapshot;

pub struct Record<'a> {
    snapshot: &'a Snapshot<'a>,
    /// The record's key in the ConfigMap.
    key: String,
    content: Mutex<Maintenance>,
    /// It is held for a whole write, so that the hosts of a batch cannot write out of order.
    write_lock: tokio::sync::Mutex<()>,
}

impl<'a> Record<'a> {
    /// Reads what earlier runs of the same maintenance have done. It writes nothing.
    pub async fn begin(
        snapshot: &'a Snapshot<'a>,
        options: &MaintainOptions,
        hosts: &[String],
    ) -> Result<Self> {
        let key = key_of(options);
        let stored = read(snapshot, &key).await?;
        let content = Mutex::new(Maintenance::begin(stored, hosts, snapshot.cluster.now()));
        Ok(Self { snapshot, key, content, write_lock: Default::default() })
    }

    /// The hosts that an earlier run of the same maintenance may have left rebooting.
    pub async fn rebooting_hosts(
        snapshot: &Snapshot<'_>,
        options: &MaintainOptions,
    ) -> Result<Vec<String>> {
        let mut hosts = read(snapshot, &key_of(options)).await?.unwrap_or_default().hosts;
        hosts.retain(|_, stage| matches!(stage, Stage::Started | Stage::Rebooting(_)));
        Ok(hosts.into_keys().collect())
    }

    pub fn stage(&self, host: &str) -> Stage {
        self.content.lock().stage(host)
    }

    pub async fn set_stage(&self, host: &str, stage: Stage) -> Result<()> {
        self.content.lock().hosts.insert(host.to_owned(), stage);
        self.save().await
    }

    pub async fn save(&self) -> Result<()> {
        let Some(permit) = self.snapshot.run.gate().pass() else { return Ok(()) };
        let cluster = &self.snapshot.cluster;
        let _write_lock = self.write_lock.lock().await;
        let text =
            as_record(&Maintenance { updated: cluster.now(), ..self.content.lock().clone() });
        cluster.api.set_list_entry(permit, List::Maintenance, &self.key, &text).await
    }

    /// Notes that the run has succeeded, and deletes the record if no other host is left to do.
    pub async fn close(&self, hosts: &[String]) -> Result<()> {
        let is_over = self.content.lock().close(hosts);
        match self.snapshot.run.gate().pass().filter(|_| is_over) {
            Some(permit) => {
                self.snapshot
                    .cluster
                    .api
                    .remove_list_entry(permit, List::Maintenance, &self.key)
                    .await
            }
            None => self.save().await,
        }
    }
}

async fn read(snapshot: &Snapshot<'_>, key: &str) -> Result<Option<Maintenance>> {
    let text = snapshot.cluster.api.list(List::Maintenance).await?.remove(key);
    let record = text.map(|text| from_record(&text)).transpose();
    record.context("the ConfigMap kube-system/muster-maintenance")
}

/// A key may hold only a few kinds of character, so the playbook's name is hashed.
fn key_of(options: &MaintainOptions) -> String {
    let playbook = options.playbook.as_ref().map(|(name, _)| name.as_str()).unwrap_or_default();
    let reboot = match options.reboot {
        None => "never",
        Some(Reboot::Always) => "always",
        Some(Reboot::IfNeeded) => "if-needed",
    };
    format!("reboot-{reboot}.{:.16}", hex::encode(digest(&SHA256, playbook.as_bytes())))
}
