//! One cluster of a spread, and the objects that the spread has there.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use muster_cluster_api::{Api, as_record, from_record, text, yaml};
use muster_events::{Kind, Status};
use muster_runner::Run;
use muster_tasks::{Changes, FileChange};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::manifests::{Manifest, Name};

/// The annotation that names the spread that owns an object.
const OWNER: &str = "muster/spread";

/// The list of what a spread has created in a cluster. It is written before the objects, so that
/// none is ever left unlisted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub objects: Vec<Name>,
    /// The ConfigMap that holds the spread's DNS names, as `NAMESPACE/NAME`.
    pub corefile: Option<String>,
}

pub struct TargetCluster<'a> {
    pub run: &'a Run,
    pub context: &'a str,
    pub api: Api,
    /// The spread's namespace and name.
    pub owner: &'a Name,
    pub clock_ahead: Cell<i64>,
    /// False once the cluster has failed in this run.
    pub is_up: Cell<bool>,
    pub record: RefCell<Option<Record>>,
}

impl TargetCluster<'_> {
    /// Finds out whether the cluster is up. It tries several times, because one lost request must
    /// not move replicas.
    pub async fn reach(&self, if_down: Status) {
        const TRIES: u32 = 3;
        let started = Instant::now();
        let mut tries = 0;
        let (status, messages) = loop {
            let answer = timeout(Duration::from_secs(4), self.api.readiness()).await;
            tries += 1;
            match answer.context("the API server does not answer").flatten() {
                Ok(ahead) => {
                    self.clock_ahead.set(ahead);
                    self.is_up.set(true);
                    break (Status::Ok, Vec::new());
                }
                Err(error) if error.to_string().contains("answers 401") => {
                    break (
                        Status::Failed,
                        vec!["its API server refuses the context's credentials".into()],
                    );
                }
                Err(error) if tries == TRIES => {
                    break (if_down, vec![format!("it is down: {error:#}")]);
                }
                Err(_) => sleep(Duration::from_secs(1)).await,
            }
        };
        self.report("reach the cluster", status, messages, started.elapsed());
    }

    pub fn report(&self, task: &str, status: Status, summaries: Vec<String>, took: Duration) {
        self.run.report(self.context, task, status, Changes { summaries, files: Vec::new() }, took);
    }

    pub fn warn(&self, message: String) {
        self.run.emit(Kind::Warning { host: Some(self.context.into()), message });
    }

    /// Runs `work` if the cluster is up. A failure is reported, and the cluster is then skipped for
    /// the rest of the run.
    pub async fn attempt<T>(&self, task: &str, work: impl Future<Output = Result<T>>) -> Option<T> {
        let started = Instant::now();
        let fail = |error| {
            self.is_up.set(false);
            self.report(task, Status::Failed, vec![format!("{error:#}")], started.elapsed());
        };
        if self.is_up.get() { work.await.map_err(fail).ok() } else { None }
    }

    pub async fn task(&self, task: &str, work: impl Future<Output = Result<Changes>>) {
        let started = Instant::now();
        if let Some(changes) = self.attempt(task, work).await {
            let status = if changes.is_empty() { Status::Ok } else { Status::Changed };
            self.run.report(self.context, task, status, changes, started.elapsed());
        }
    }

    /// Returns an object's API path, and the object if it exists. Returns `None` if the cluster
    /// does not have that kind.
    async fn find(&self, name: &Name) -> Result<Option<(String, Option<Value>)>> {
        let Some(collection) = self.api.collection(&name.api_version, &name.kind).await? else {
            return Ok(None);
        };
        let path = format!("{}/{}", collection.path(&name.namespace), name.name);
        let found = self.api.object(&path).await?;
        Ok(Some((path, found)))
    }

    pub fn owns(&self, object: &Value) -> bool {
        object["metadata"]["annotations"][OWNER] == self.owner.key()
    }

    /// Applies an object. If `should_write` is false, the server only validates it in a dry run.
    pub async fn apply(&self, name: &Name, body: &Value, should_write: bool) -> Result<Changes> {
        let (path, found) = self.find(name).await?.with_context(|| {
            format!("the cluster has no kind {} in {}", name.kind, name.api_version)
        })?;
        let mut body = body.clone();
        body["metadata"]["annotations"][OWNER] = self.owner.key().into();
        match &found {
            Some(found) if self.owns(found) => {
                body["metadata"]["uid"] = found["metadata"]["uid"].clone()
            }
            Some(_) if name.kind == "Namespace" => return Ok(Changes::default()),
            Some(found) => match found["metadata"]["annotations"][OWNER].as_str() {
                Some(other) => bail!("{} belongs to the spread {other}; see --name", name.title()),
                None => bail!(
                    "{} exists, and spread did not make it. To hand it over, give it the \
                     annotation {OWNER}={}",
                    name.title(),
                    self.owner.key()
                ),
            },
            None => {}
        }
        let dry_run = self.api.apply(None, &path, &body).await?;
        let before = found.map(without_server_fields);
        let after = without_server_fields(dry_run.unwrap_or_else(|| body.clone()));
        if before.as_ref() == Some(&after) {
            return Ok(Changes::default());
        }
        if let Some(permit) = self.run.gate().pass().filter(|_| should_write) {
            let written = self.api.apply(Some(permit), &path, &body).await?;
            ensure!(written.is_some(), "there is no namespace {}", name.namespace);
        }
        let verb = if before.is_some() { "update" } else { "create" };
        let count =
            name.is_deployment().then(|| format!(", with {} replicas", body["spec"]["replicas"]));
        let summaries = vec![format!("{verb} {}{}", name.title(), count.unwrap_or_default())];
        let before = before.as_ref().map(yaml::write).transpose()?;
        // The diff is private, because a Deployment's environment often holds passwords.
        let diff = FileChange { path, before, after: yaml::write(&after)?, is_private: true };
        Ok(Changes { summaries, files: Vec::from_iter((name.kind != "Secret").then_some(diff)) })
    }

    /// Checks that the manifests could be applied, and changes nothing.
    pub async fn check(&self, manifests: &[Manifest]) -> Result<()> {
        let creates_namespace = |namespace: &str| {
            manifests.iter().any(|manifest| {
                manifest.name.kind == "Namespace" && manifest.name.name == namespace
            })
        };
        for Manifest { name, body, place } in manifests {
            self.apply(name, body, false).await.with_context(|| place.clone())?;
            if name.is_deployment() {
                let path = format!(
                    "/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers",
                    name.namespace
                );
                let scalers = self.api.objects(&path, "").await.unwrap_or_default();
                let mut targets = scalers.iter().map(|scaler| &scaler["spec"]["scaleTargetRef"]);
                let is_scaled = targets.any(|target| {
                    target["kind"] == "Deployment" && target["name"] == name.name.as_str()
                });
                ensure!(
                    !is_scaled,
                    "{place}: a HorizontalPodAutoscaler there also sets the replicas of {}",
                    name.title()
                );
            }
            // An error is ignored here. A user who may not read namespaces learns of a missing one
            // from the first write.
            let namespace =
                self.api.object(&format!("/api/v1/namespaces/{}", name.namespace)).await;
            ensure!(
                !matches!(namespace, Ok(None)) || creates_namespace(&name.namespace),
                "{place}: there is no namespace {}",
                name.namespace
            );
        }
        Ok(())
    }

    /// Returns the uids of the named objects that exist.
    pub async fn uids(&self, names: &[Name]) -> Result<Vec<Value>> {
        let mut uids = Vec::new();
        for name in names {
            let found = self.find(name).await?.and_then(|(_, found)| found);
            uids.extend(found.map(|object| object["metadata"]["uid"].clone()));
        }
        Ok(uids)
    }

    /// Deletes the named objects that the spread owns, in reverse order, except those whose uids
    /// are in `kept`.
    pub async fn delete(&self, names: &[Name], kept: &[Value]) -> Result<Changes> {
        let mut changes = Changes::default();
        for name in names.iter().rev() {
            let Some((path, Some(found))) = self.find(name).await? else { continue };
            if !self.owns(&found) || kept.contains(&found["metadata"]["uid"]) {
                continue;
            }
            if name.holds_other_data() {
                self.warn(format!(
                    "{} is kept, since what it holds would go with it",
                    name.title()
                ));
                continue;
            }
            if let Some(permit) = self.run.gate().pass() {
                self.api.delete(permit, &path, &found).await?;
            }
            changes.summaries.push(format!("delete {}", name.title()));
        }
        Ok(changes)
    }

    pub fn record_name(&self) -> Name {
        Name {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            namespace: self.owner.namespace.clone(),
            name: format!("muster-spread-{}", self.owner.name),
        }
    }

    pub async fn read_record(&self) -> Result<()> {
        let name = self.record_name();
        let found = self.find(&name).await?.and_then(|(_, found)| found);
        let read = |map: Value| {
            let record: Record = from_record(text(&map["data"]["record"]))?;
            record.objects.iter().try_for_each(Name::check).map(|()| record)
        };
        self.record.replace(found.map(read).transpose().with_context(|| name.title())?);
        Ok(())
    }

    pub async fn write_record(&self, record: Record) -> Result<()> {
        let name = self.record_name();
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": { "name": name.name },
            "data": { "record": as_record(&record) },
        });
        self.apply(&name, &map, true).await?;
        self.record.replace(Some(record));
        Ok(())
    }

    pub fn recorded(&self) -> Record {
        self.record.borrow().clone().unwrap_or_default()
    }
}

/// Removes the fields that the API server and the controllers maintain.
fn without_server_fields(mut object: Value) -> Value {
    object.as_object_mut().map(|fields| fields.shift_remove("status"));
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let server_fields =
            ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"];
        metadata.retain(|key, _| !server_fields.contains(&key.as_str()));
    }
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    annotations.map(|fields| fields.shift_remove("deployment.kubernetes.io/revision"));
    object
}
