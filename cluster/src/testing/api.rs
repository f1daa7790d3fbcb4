//! An API server in memory, behind the real client. It runs no controllers, so only requests and a
//! test's incidents change its objects.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use http::StatusCode;
use kube::client::Body;
use muster_cluster_api::{Api, each, text};
use muster_cluster_node::rollout_record::ROLLOUT_ANNOTATION;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::store::{Store, key_of};
use super::transcript::Transcript;

/// The resources that are served. A request for any other fails the test.
const RESOURCES: [&str; 7] =
    ["configmaps", "leases", "nodes", "poddisruptionbudgets", "pods", "replicasets", "secrets"];

#[derive(Clone)]
pub struct ScriptedApi {
    store: Arc<Mutex<Store>>,
    /// Each applies to the requests that start with its text.
    faults: Arc<Mutex<Vec<(&'static str, Fault)>>>,
    transcript: Transcript,
}

#[derive(Clone, Copy)]
enum Fault {
    Status(u16),
    NoAnswer,
}

struct Request {
    method: String,
    /// The key of an object in the store, or of a collection.
    key: String,
    is_collection: bool,
    query: HashMap<String, String>,
    body: Value,
}

/// The body of a successful response, or the HTTP status of a failure.
type Answer = Result<Value, u16>;

impl ScriptedApi {
    pub fn new(objects: Vec<Value>, transcript: &Transcript) -> Self {
        let mut store = Store::default();
        for object in objects {
            store.put(object);
        }
        let store = Arc::new(Mutex::new(store));
        Self { store, faults: Arc::default(), transcript: transcript.clone() }
    }

    pub fn client(&self) -> Api {
        let server = self.clone();
        let service = tower::service_fn(move |request| server.clone().serve(request));
        Api::from_client(kube::Client::new(service, "default"), "https://192.0.2.100:6443")
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock()
    }

    pub fn refuse(&self, requests: &'static str, status: u16) {
        self.faults.lock().push((requests, Fault::Status(status)));
    }

    pub fn hang(&self, requests: &'static str) {
        self.faults.lock().push((requests, Fault::NoAnswer));
    }

    async fn serve(self, request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
        let request = Request::read(request).await;
        let title = format!("{} {}", request.method, request.key);
        self.transcript.reach(&format!("before {title}"));
        let fault = self.faults.lock().iter().find(|(start, _)| title.starts_with(start)).copied();
        let answer = match fault {
            Some((_, Fault::Status(status))) => Err(status),
            Some((_, Fault::NoAnswer)) => {
                self.transcript.record(format!("{title}: no answer"));
                std::future::pending().await
            }
            None => self.answer(&request).unwrap_or_else(|| {
                self.transcript.record_unexpected(format!("{title} {:?}", request.query));
                Err(400)
            }),
        };
        if request.method != "GET" {
            self.transcript.record(title + &describe_write(&request, &answer));
        }
        Ok(response(answer))
    }

    /// Returns `None` for a request that this server does not implement.
    fn answer(&self, request: &Request) -> Option<Answer> {
        let Request { key, body, .. } = request;
        RESOURCES.iter().find(|resource| key.split('/').next() == Some(**resource))?;
        let mut store = self.store();
        if let Some(pod) = key.strip_suffix("/eviction") {
            return Some(evict(&mut store, pod, request));
        }
        let method = request.method.as_str();
        if method == "GET" && request.is_collection {
            return list(&store, request).map(Ok);
        }
        let Some(stored) = store.get(key) else {
            return Some(if method == "POST" { Ok(store.put(body.clone())) } else { Err(404) });
        };
        Some(match method {
            "GET" => Ok(stored),
            "POST" => Err(409),
            _ if !meets(&stored, &body["metadata"]) => Err(409),
            _ if !meets(&stored, &body["preconditions"]) => Err(409),
            "PUT" => Ok(store.put(body.clone())),
            "PATCH" => store.patch(key, body).ok_or(404),
            "DELETE" => store.remove(key).ok_or(404),
            _ => return None,
        })
    }
}

impl Request {
    async fn read(request: http::Request<Body>) -> Self {
        let (head, body) = request.into_parts();
        let bytes = body.collect_bytes().await.unwrap();
        let mut body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let query = query.into_owned().collect();
        let segments = Vec::from_iter(head.uri.path().split('/').skip(1));
        let path = match segments.as_slice() {
            ["api", _, path @ ..] | ["apis", _, _, path @ ..] => path,
            path => path,
        };
        let (namespace, path) = match path {
            ["namespaces", namespace, path @ ..] => (Some(*namespace), path),
            path => (None, path),
        };
        let parts = path.iter().take(1).chain(&namespace).chain(path.iter().skip(1));
        let mut key = Vec::from_iter(parts.copied()).join("/");
        let is_collection = path.len() == 1;
        let method = head.method.to_string();
        if method == "PUT" || method == "POST" && is_collection {
            body["metadata"]["namespace"] = namespace.into();
            key = key_of(&body);
        }
        Self { method, key, is_collection, query, body }
    }

    fn is_dry_run(&self) -> bool {
        self.query.contains_key("dryRun")
    }
}

/// Whether `stored` has the uid and the resource version that `conditions` name, if they name any.
fn meets(stored: &Value, conditions: &Value) -> bool {
    let holds =
        |field: &str| conditions[field].is_null() || conditions[field] == stored["metadata"][field];
    holds("uid") && holds("resourceVersion")
}

/// Returns `None` if a selector is not of the form `key=value`.
fn list(store: &Store, request: &Request) -> Option<Value> {
    let terms = |name: &str| request.query.get(name).into_iter().flat_map(|all| all.split(','));
    let mut items = store.list(&request.key);
    for term in terms("fieldSelector") {
        let (field, wanted) = term.split_once('=')?;
        items.retain(|item| field.split('.').fold(item, |value, key| &value[key]) == wanted);
    }
    for term in terms("labelSelector") {
        let (label, wanted) = term.split_once('=')?;
        items.retain(|item| item["metadata"]["labels"][label] == wanted);
    }
    Some(json!({ "metadata": {}, "items": items }))
}

/// Deletes the pod at once, unless a budget that selects it allows no disruption.
fn evict(store: &mut Store, key: &str, request: &Request) -> Answer {
    let pod = store.get(key).ok_or(404_u16)?;
    if !meets(&pod, &request.body["deleteOptions"]["preconditions"]) {
        return Err(409);
    }
    let namespace = text(&pod["metadata"]["namespace"]);
    let forbids = |budget: &Value| {
        budget["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
            && budget["status"]["disruptionsAllowed"] == 0
    };
    if store.list(&format!("poddisruptionbudgets/{namespace}")).iter().any(forbids) {
        return Err(429);
    }
    if !request.is_dry_run() {
        store.remove(key);
    }
    Ok(json!({ "kind": "Status", "status": "Success", "code": 201 }))
}

fn response(answer: Answer) -> http::Response<Body> {
    let status = answer.as_ref().err().copied().unwrap_or(200);
    let body = answer.unwrap_or_else(|code| {
        let message = StatusCode::from_u16(code).unwrap().canonical_reason().unwrap();
        let reason = message.replace(' ', "");
        json!({ "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message })
    });
    http::Response::builder().status(status).body(body.to_string().into_bytes().into()).unwrap()
}

/// What the transcript shows after a write's method and key.
fn describe_write(request: &Request, answer: &Answer) -> String {
    match answer {
        Err(status) => format!(": {status}"),
        Ok(_) if request.is_dry_run() => ": dry run".into(),
        Ok(node) if request.method == "PATCH" && node["kind"] == "Node" => {
            format!(": {}", describe_node(node))
        }
        Ok(_) => String::new(),
    }
}

/// A Node's cordon, its taints, and the flags and pods in its rollout record.
fn describe_node(node: &Value) -> String {
    let cordon = if node["spec"]["unschedulable"] == true { "cordoned" } else { "schedulable" };
    let mut parts = vec![cordon.to_owned()];
    let taints = each(&node["spec"]["taints"]);
    parts.extend(taints.map(|taint| format!("taint {}", text(&taint["key"]))));
    if let Some(record) = node["metadata"]["annotations"][ROLLOUT_ANNOTATION].as_str() {
        let record: Value = serde_json::from_str(record).unwrap();
        let mut words = Vec::from_iter(true_flags(&record));
        for progress in record["unfinished"].as_object().unwrap().values() {
            words.extend(true_flags(progress));
            words.extend(each(&progress["pods"]).map(|pod| text(&pod["name"])));
        }
        parts.push(format!("record [{}]", words.join(" ")));
    }
    parts.join(", ")
}

fn true_flags(object: &Value) -> impl Iterator<Item = &str> {
    let entries = object.as_object().unwrap().iter();
    entries.filter(|(_, value)| **value == true).map(|(key, _)| key.as_str())
}
