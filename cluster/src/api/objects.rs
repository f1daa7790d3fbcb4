//! Objects of any kind, as JSON and by their paths.

use anyhow::{Context, Result};
use http::Method;
use muster_tasks::Permit;
use serde_json::{Value, json};

use super::{Api, call, unless_status};

/// Where the objects of one kind are.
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

/// The items of a JSON list; none if it is something else.
pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A JSON text; empty if it is something else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

struct Request<'a> {
    verb: &'a str,
    method: Method,
    path: &'a str,
    headers: &'a [(&'a str, &'a str)],
    body: Option<&'a Value>,
    /// The HTTP statuses that give `None`.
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
        let Request { verb, method, path, headers, body, tolerated: [one, other] } = request;
        let attempt = || async {
            let start = http::Request::builder().method(&method).uri(path);
            let whole =
                (headers.iter().fold(start, |so_far, (name, value)| so_far.header(*name, *value)))
                    .body(body.map(Value::to_string).unwrap_or_default().into_bytes())
                    .map_err(kube::Error::HttpError)?;
            unless_status(one, unless_status(other, self.client.request::<Value>(whole).await))
        };
        let place = path.split('?').next().unwrap_or_default();
        Ok(call(&format!("{verb} {place}"), attempt).await?.flatten())
    }

    pub async fn object(&self, path: &str) -> Result<Option<Value>> {
        self.send(Request::new("read", Method::GET, path, None)).await
    }

    /// Those that match a label selector, which may be empty.
    pub async fn objects(&self, path: &str, selector: &str) -> Result<Vec<Value>> {
        let selector: String = url::form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        let list = self.object(&format!("{path}?labelSelector={selector}")).await?;
        Ok(list.map(|list| each(&list["items"]).cloned().collect()).unwrap_or_default())
    }

    /// `None` if the cluster has no such kind.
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

    /// A server-side apply. Without a permit the server only says what would come of it. `None` if
    /// the object's namespace does not exist.
    pub async fn apply(
        &self,
        permit: Option<Permit>,
        path: &str,
        object: &Value,
    ) -> Result<Option<Value>> {
        let rehearsal = if permit.is_none() { "&dryRun=All" } else { "" };
        let path =
            format!("{path}?fieldManager=muster&force=true&fieldValidation=Strict{rehearsal}");
        let headers = &[("content-type", "application/apply-patch+yaml")];
        self.send(Request { headers, ..Request::new("apply", Method::PATCH, &path, Some(object)) })
            .await
    }

    /// One that has that name already stays as it is.
    pub async fn create(&self, _: Permit, collection: &str, object: &Value) -> Result<()> {
        let request = Request::new("write to", Method::POST, collection, Some(object));
        self.send(Request { tolerated: [409, 409], ..request }).await.map(drop)
    }

    /// Returns false if the patch names a version that is no longer the object's.
    pub async fn merge(&self, _: Permit, path: &str, patch: &Value) -> Result<bool> {
        let request = Request::new("change", Method::PATCH, path, Some(patch));
        let headers = &[("content-type", "application/merge-patch+json")];
        Ok(self.send(Request { headers, tolerated: [409, 409], ..request }).await?.is_some())
    }

    /// Changes a Node in the name of its own kubelet.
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

    /// A later object of the same name as `found` is spared.
    pub async fn delete(&self, _: Permit, path: &str, found: &Value) -> Result<()> {
        let options = json!({ "propagationPolicy": "Background", "preconditions": { "uid": found["metadata"]["uid"] } });
        let request = Request::new("delete", Method::DELETE, path, Some(&options));
        self.send(Request { tolerated: [404, 409], ..request }).await.map(drop)
    }
}
