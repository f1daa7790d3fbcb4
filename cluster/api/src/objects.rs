//! Access to API objects of any kind, as JSON and by their URL paths.

use anyhow::{Context, Result};
use http::Method;
use muster_tasks::Permit;
use serde_json::{Value, json};

use crate::{Api, call, unless_status};

/// The API path under which the objects of one kind are served.
#[derive(Clone)]
pub struct Collection {
    root: String,
    plural: String,
    pub is_namespaced: bool,
}

impl Collection {
    pub fn path(&self, namespace: &str) -> String {
        match self.is_namespaced {
            true => format!("{}/namespaces/{namespace}/{}", self.root, self.plural),
            false => format!("{}/{}", self.root, self.plural),
        }
    }
}

/// Iterates over the items of a JSON array. Any other value has no items.
pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns the content of a JSON string, or "" for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

struct Request<'a> {
    verb: &'a str,
    method: Method,
    path: &'a str,
    headers: &'a [(&'a str, &'a str)],
    body: Option<&'a Value>,
    /// The HTTP error statuses for which `send` returns `None` instead of an error.
    tolerated: [u16; 2],
}

impl<'a> Request<'a> {
    fn new(verb: &'a str, method: Method, path: &'a str, body: Option<&'a Value>) -> Self {
        let headers = &[("content-type", "application/json")];
        Self { verb, method, path, headers, body, tolerated: [404, 404] }
    }
}

impl Api {
    async fn send(&self, request: Request<'_>) -> Result<Option<Value>> {
        let Request { verb, method, path, headers, body, tolerated } = request;
        let attempt = || async {
            let mut builder = http::Request::builder().method(&method).uri(path);
            for (name, value) in headers {
                builder = builder.header(*name, *value);
            }
            let bytes = body.map(Value::to_string).unwrap_or_default().into_bytes();
            let http_request = builder.body(bytes).map_err(kube::Error::HttpError)?;
            let response = self.client.request::<Value>(http_request).await;
            unless_status(tolerated[0], unless_status(tolerated[1], response))
        };
        let path_without_query = path.split('?').next().unwrap_or_default();
        Ok(call(&format!("{verb} {path_without_query}"), attempt).await?.flatten())
    }

    pub async fn object(&self, path: &str) -> Result<Option<Value>> {
        self.send(Request::new("read", Method::GET, path, None)).await
    }

    /// Lists the objects at `path` that match a label selector, which may be empty.
    pub async fn objects(&self, path: &str, selector: &str) -> Result<Vec<Value>> {
        let selector: String = url::form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        let list = self.object(&format!("{path}?labelSelector={selector}")).await?;
        Ok(list.map(|list| each(&list["items"]).cloned().collect()).unwrap_or_default())
    }

    /// Looks up where `kind` is served. Returns `None` if the cluster has no such kind.
    pub async fn collection(&self, api_version: &str, kind: &str) -> Result<Option<Collection>> {
        let root = format!("/{}/{api_version}", if api_version == "v1" { "api" } else { "apis" });
        let listed = self.object(&root).await?.unwrap_or_default();
        let found = each(&listed["resources"])
            .find(|resource| resource["kind"] == kind && !text(&resource["name"]).contains('/'));
        Ok(found.map(|resource| Collection {
            root,
            plural: text(&resource["name"]).into(),
            is_namespaced: resource["namespaced"] == true,
        }))
    }

    /// Does a server-side apply, which is a dry run if there is no permit. Returns the resulting
    /// object, or `None` if its namespace does not exist.
    pub async fn apply(
        &self,
        permit: Option<Permit>,
        path: &str,
        object: &Value,
    ) -> Result<Option<Value>> {
        let dry_run = if permit.is_none() { "&dryRun=All" } else { "" };
        let path = format!("{path}?fieldManager=muster&force=true&fieldValidation=Strict{dry_run}");
        let headers = &[("content-type", "application/apply-patch+yaml")];
        let request = Request::new("apply", Method::PATCH, &path, Some(object));
        self.send(Request { headers, ..request }).await
    }

    /// Creates `object`. If an object of that name already exists, it is left unchanged.
    pub async fn create(&self, _: Permit, collection: &str, object: &Value) -> Result<()> {
        let request = Request::new("write to", Method::POST, collection, Some(object));
        self.send(Request { tolerated: [409, 409], ..request }).await.map(drop)
    }

    /// Applies a merge patch. Returns false if the patch has a resource version that is out of
    /// date.
    pub async fn merge(&self, _: Permit, path: &str, patch: &Value) -> Result<bool> {
        let request = Request::new("change", Method::PATCH, path, Some(patch));
        let headers = &[("content-type", "application/merge-patch+json")];
        Ok(self.send(Request { headers, tolerated: [409, 409], ..request }).await?.is_some())
    }

    /// Applies a merge patch to a Node while impersonating its kubelet.
    pub async fn merge_as_node(&self, _: Permit, node: &str, patch: &Value) -> Result<()> {
        let path = format!("/api/v1/nodes/{node}");
        let user = format!("system:node:{node}");
        let headers = &[
            ("content-type", "application/merge-patch+json"),
            ("impersonate-user", user.as_str()),
            ("impersonate-group", "system:nodes"),
        ];
        let request =
            Request { headers, ..Request::new("change", Method::PATCH, &path, Some(patch)) };
        self.send(request).await?.map(drop).with_context(|| format!("the Node {node} is gone"))
    }

    /// Deletes the object at `path` if it has the uid of `found`, so that a newer object of the
    /// same name is not deleted.
    pub async fn delete(&self, _: Permit, path: &str, found: &Value) -> Result<()> {
        let options = json!({
            "propagationPolicy": "Background",
            "preconditions": { "uid": found["metadata"]["uid"] },
        });
        let request = Request::new("delete", Method::DELETE, path, Some(&options));
        self.send(Request { tolerated: [404, 409], ..request }).await.map(drop)
    }
}
