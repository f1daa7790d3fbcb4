//! Lists of Nodes that muster stores in the cluster. Each list is a ConfigMap in kube-system with
//! one key for each Node. The ConfigMap is deleted when its last key is removed.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use muster_tasks::Permit;
use serde_json::json;

use crate::{Api, FORMAT, call, unless_status};

#[derive(Clone, Copy)]
pub enum List {
    /// Nodes whose join has begun and not ended. They are listed because a Node may be Ready long
    /// before its join is over, and `--new-only` does not contact a host whose Node is Ready.
    Joining,
    /// Nodes that `remove` took out, each with its host's name.
    Removed,
    /// The machines that `reconcile` has ordered and not yet seen join.
    Ordered,
    /// The unfinished runs of `maintain`, each with its record. Its keys are not Nodes.
    Maintenance,
}

impl List {
    fn name(self) -> &'static str {
        match self {
            Self::Joining => "muster-joining",
            Self::Removed => "muster-removed",
            Self::Ordered => "muster-ordered",
            Self::Maintenance => "muster-maintenance",
        }
    }

    fn write_action(self) -> String {
        format!("write the ConfigMap kube-system/{}", self.name())
    }
}

impl Api {
    fn config_maps(&self) -> kube::Api<ConfigMap> {
        kube::Api::namespaced(self.client.clone(), "kube-system")
    }

    pub async fn list(&self, list: List) -> Result<BTreeMap<String, String>> {
        let maps = self.config_maps();
        let name = list.name();
        let Some(map) =
            call(&format!("read the ConfigMap kube-system/{name}"), || maps.get_opt(name)).await?
        else {
            return Ok(BTreeMap::new());
        };
        let format =
            map.metadata.annotations.as_ref().and_then(|annotations| annotations.get(FORMAT.0));
        ensure!(
            format.is_none_or(|format| format == FORMAT.1),
            "the ConfigMap kube-system/{name} is from a newer muster"
        );
        Ok(map.data.unwrap_or_default())
    }

    /// Sets `key` in the ConfigMap `name`, or removes it if `value` is `None`. Returns the updated
    /// ConfigMap, or `None` if it does not exist.
    async fn patch_entry(
        &self,
        name: &str,
        key: &str,
        value: Option<&str>,
    ) -> Result<Option<ConfigMap>> {
        let maps = self.config_maps();
        let params = PatchParams::default();
        let patch = Patch::Merge(json!({ "data": { key: value } }));
        let attempt = || async { unless_status(404, maps.patch(name, &params, &patch).await) };
        call(&format!("write the ConfigMap kube-system/{name}"), attempt).await
    }

    pub async fn set_list_entry(
        &self,
        _: Permit,
        list: List,
        node: &str,
        value: &str,
    ) -> Result<()> {
        let maps = self.config_maps();
        let params = PostParams::default();
        let annotations = Some([(FORMAT.0.into(), FORMAT.1.into())].into());
        let new_map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(list.name().into()),
                annotations,
                ..ObjectMeta::default()
            },
            data: Some([(node.to_owned(), value.to_owned())].into()),
            ..ConfigMap::default()
        };
        // Retry, because concurrent work on other Nodes may create or delete the ConfigMap.
        for _ in 0..10 {
            let create = || async { unless_status(409, maps.create(&params, &new_map).await) };
            if self.patch_entry(list.name(), node, Some(value)).await?.is_some()
                || call(&list.write_action(), create).await?.is_some()
            {
                return Ok(());
            }
        }
        bail!("cannot {}: something else keeps changing it", list.write_action())
    }

    pub async fn remove_list_entry(&self, _: Permit, list: List, node: &str) -> Result<()> {
        let is_empty = |map: &ConfigMap| map.data.iter().all(|nodes| nodes.is_empty());
        if let Some(map) = self.patch_entry(list.name(), node, None).await?.filter(is_empty) {
            let unchanged =
                Preconditions { resource_version: map.metadata.resource_version, uid: None };
            let maps = self.config_maps();
            let params = DeleteParams::default().preconditions(unchanged);
            let delete = || async {
                unless_status(409, unless_status(404, maps.delete(list.name(), &params).await))
            };
            call(&list.write_action(), delete).await?;
        }
        Ok(())
    }
}
