//! The cluster's list of joins that have begun and not ended. A Node may be Ready long before its
//! join is over, and `--new-only` asks no Ready host.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use muster_tasks::Permit;
use serde_json::json;

use super::{Api, FORMAT, call, unless_status};

/// A ConfigMap in kube-system, with a key for each Node. It exists only while it has one.
const NAME: &str = "muster-joining";
const WRITE: &str = "write the ConfigMap kube-system/muster-joining";

impl Api {
    fn config_maps(&self) -> kube::Api<ConfigMap> {
        kube::Api::namespaced(self.client.clone(), "kube-system")
    }

    pub async fn joins_under_way(&self) -> Result<BTreeSet<String>> {
        let maps = self.config_maps();
        let map =
            call("read the ConfigMap kube-system/muster-joining", || maps.get_opt(NAME)).await?;
        Ok(map.and_then(|map| map.data).unwrap_or_default().into_keys().collect())
    }

    /// `None` if there is no list.
    async fn set_join(&self, node: &str, value: Option<&str>) -> Result<Option<ConfigMap>> {
        let (maps, params) = (self.config_maps(), PatchParams::default());
        let patch = Patch::Merge(json!({ "data": { node: value } }));
        call(WRITE, || async { unless_status(404, maps.patch(NAME, &params, &patch).await) }).await
    }

    pub async fn note_join(&self, _: Permit, node: &str) -> Result<()> {
        let (maps, params) = (self.config_maps(), PostParams::default());
        let annotations = Some([(FORMAT.0.into(), FORMAT.1.into())].into());
        let first = ConfigMap {
            metadata: ObjectMeta { name: Some(NAME.into()), annotations, ..ObjectMeta::default() },
            data: Some([(node.to_owned(), String::new())].into()),
            ..ConfigMap::default()
        };
        // Other workers' joins make and delete the list meanwhile.
        for _ in 0..10 {
            let create = || async { unless_status(409, maps.create(&params, &first).await) };
            if self.set_join(node, Some("")).await?.is_some()
                || call(WRITE, create).await?.is_some()
            {
                return Ok(());
            }
        }
        bail!("cannot {WRITE}: something else keeps changing it")
    }

    pub async fn forget_join(&self, _: Permit, node: &str) -> Result<()> {
        let is_empty = |map: &ConfigMap| map.data.iter().all(|nodes| nodes.is_empty());
        if let Some(map) = self.set_join(node, None).await?.filter(is_empty) {
            let unchanged =
                Preconditions { resource_version: map.metadata.resource_version, uid: None };
            let (maps, params) =
                (self.config_maps(), DeleteParams::default().preconditions(unchanged));
            let delete = || async {
                unless_status(409, unless_status(404, maps.delete(NAME, &params).await))
            };
            call(WRITE, delete).await?;
        }
        Ok(())
    }
}
