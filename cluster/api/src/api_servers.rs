//! What the API servers show of themselves.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::objects::text;
use crate::version::Version;
use crate::{Api, call};

impl Api {
    /// The version of each API server that kubeadm runs, by its Node. They are read from the images
    /// of their mirror pods.
    pub async fn api_server_versions(&self) -> Result<BTreeMap<String, Version>> {
        let pods =
            self.objects("/api/v1/namespaces/kube-system/pods", "component=kube-apiserver").await?;
        let version = |pod: &serde_json::Value| {
            let version = Version::of_image(text(&pod["spec"]["containers"][0]["image"]))?;
            Some((text(&pod["spec"]["nodeName"]).to_owned(), version))
        };
        Ok(pods.iter().filter_map(version).collect())
    }

    /// The server's own metrics, in Prometheus's text format.
    pub async fn metrics(&self) -> Result<String> {
        let read = || async {
            let request = http::Request::get("/metrics").body(Vec::new());
            self.client.request_text(request.map_err(kube::Error::HttpError)?).await
        };
        call("read the metrics", read).await
    }
}
