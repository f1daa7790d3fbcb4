//! The warnings that the cluster has recorded about an object.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{Api, Pod, each, text};

/// How many of an object's warnings are returned, the latest ones.
const MAX_WARNINGS: usize = 3;

impl Api {
    /// Each warning is `NAME: MESSAGE`. `since` is in seconds since the Unix epoch, by the Node's clock.
    pub async fn warnings_about_node(&self, node: &str, since: i64) -> Result<Vec<String>> {
        self.warnings(
            "default",
            &format!("involvedObject.kind=Node,involvedObject.name={node}"),
            node,
            since,
        )
        .await
    }

    /// Each warning is `NAMESPACE/NAME: MESSAGE`.
    pub async fn warnings_about_pod(&self, pod: &Pod, since: i64) -> Result<Vec<String>> {
        let selector = format!("involvedObject.kind=Pod,involvedObject.name={}", pod.name);
        self.warnings(&pod.namespace, &selector, &pod.title(), since).await
    }

    async fn warnings(
        &self,
        namespace: &str,
        selector: &str,
        title: &str,
        since: i64,
    ) -> Result<Vec<String>> {
        let selector: String = url::form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        let path = format!(
            "/api/v1/namespaces/{namespace}/events?fieldSelector=type%3DWarning,{selector}"
        );
        let list = self.object(&path).await?.unwrap_or_default();
        // Kubelets report these as they start, whether or not anything is wrong.
        let is_routine =
            |event: &&Value| matches!(text(&event["reason"]), "InvalidDiskCapacity" | "CgroupV1");
        let mut events: Vec<_> = each(&list["items"]).filter(|event| !is_routine(event)).collect();
        // The messages "Error: ErrImagePull" and "Error: ImagePullBackOff" add nothing to their neighbours.
        events.retain(|event| {
            !matches!(text(&event["message"]), "Error: ErrImagePull" | "Error: ImagePullBackOff")
        });
        let time =
            |event: &Value| text(&event["lastTimestamp"]).parse().ok().map(Timestamp::as_second);
        events.retain(|event| time(event).is_some_and(|time| time >= since));
        events.sort_by_key(|event| time(event));
        let latest = events.iter().skip(events.len().saturating_sub(MAX_WARNINGS));
        Ok(latest.map(|event| format!("{title}: {}", text(&event["message"]))).collect())
    }
}
