//! Naming and patching the objects in kube-system.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Api, text};
use muster_runner::Host;
use muster_tasks::Permit;
use serde_json::Value;

use crate::wait::until;

pub const CORE: &str = "/api/v1/namespaces/kube-system";

const API_RETRY_TIMEOUT: Duration = Duration::from_secs(60);

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// Reads the object's latest version, computes a merge patch from it with `patch`, and applies
/// that. Returns the version that was read.
pub async fn patch_object(
    api: &Api,
    permit: Permit,
    subject: &Host,
    path: &str,
    patch: impl Fn(&Value) -> Value,
) -> Result<Value> {
    let attempt = async || {
        let found = api.object(path).await?.with_context(|| format!("{path} is gone"))?;
        let mut patch = patch(&found);
        patch["metadata"]["resourceVersion"] = found["metadata"]["resourceVersion"].clone();
        ensure!(api.merge(permit, path, &patch).await?, "somebody else is changing {path}");
        Ok(found)
    };
    until(subject, API_RETRY_TIMEOUT, "the API", attempt).await
}
