//! The objects that are to be spread.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_cluster_api::{each, is_dns_name, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The limit is far above what one Deployment runs. It exists because replicas are assigned one at
/// a time.
pub const MAX_REPLICAS: u32 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub api_version: String,
    pub kind: String,
    /// Ignored for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

impl Name {
    pub fn title(&self) -> String {
        format!("the {} {}", self.kind, self.name)
    }

    /// `NAMESPACE/NAME`
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn is_deployment(&self) -> bool {
        self.api_version == "apps/v1" && self.kind == "Deployment"
    }

    /// Whether deleting this object would also delete whatever has been put in it.
    pub fn holds_other_data(&self) -> bool {
        matches!(
            self.kind.as_str(),
            "Namespace" | "CustomResourceDefinition" | "PersistentVolumeClaim" | "PersistentVolume"
        )
    }

    /// Validates each part of the name, because each goes into a URL.
    pub fn check(&self) -> Result<()> {
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
        };
        ensure!(
            self.api_version.splitn(2, '/').all(is_word),
            "its apiVersion is '{}'",
            self.api_version
        );
        ensure!(is_word(&self.kind), "its kind is '{}'", self.kind);
        ensure!(is_word(&self.name), "its metadata.name is '{}'", self.name);
        ensure!(is_dns_name(&self.namespace), "its namespace is '{}'", self.namespace);
        Ok(())
    }
}

pub struct Manifest {
    pub name: Name,
    pub body: Value,
    /// `FILE:LINE`
    pub place: String,
}

impl Manifest {
    fn new(body: Value, place: String, namespace: &str) -> Result<Self> {
        ensure!(body["metadata"].is_object(), "it is not a Kubernetes object with metadata");
        let annotations = &body["metadata"]["annotations"];
        ensure!(annotations.is_object() || annotations.is_null(), "its annotations are not a map");
        let name = Name {
            api_version: text(&body["apiVersion"]).into(),
            kind: text(&body["kind"]).into(),
            namespace: body["metadata"]["namespace"].as_str().unwrap_or(namespace).into(),
            name: text(&body["metadata"]["name"]).into(),
        };
        name.check()?;
        let manifest = Self { name, body, place };
        if manifest.name.is_deployment() {
            ensure!(manifest.body["spec"].is_object(), "it has no spec");
            manifest.replicas()?;
        }
        Ok(manifest)
    }

    pub fn replicas(&self) -> Result<u32> {
        let stated = &self.body["spec"]["replicas"];
        let count = if stated.is_null() { Some(1) } else { stated.as_u64() };
        count
            .and_then(|count| count.try_into().ok())
            .filter(|count| *count <= MAX_REPLICAS)
            .with_context(|| {
                format!("its replicas are {stated}, not a number up to {MAX_REPLICAS}")
            })
    }
}

/// Reads the given files, and the YAML and JSON files in the given folders. Namespaces come first
/// in the result.
pub fn read(sources: &[PathBuf], namespace: &str) -> Result<Vec<Manifest>> {
    let mut all = Vec::new();
    let files = sources.iter().map(|source| files_of(source)).collect::<Result<Vec<_>>>()?;
    for file in files.concat() {
        let content = muster_inventory::read_text(&file)?;
        all.extend(parse(&content, &file.to_string_lossy(), namespace)?);
    }
    for (index, Manifest { name, body, place }) in all.iter().enumerate() {
        if let Some(first) = all.iter().take(index).find(|other| other.name == *name) {
            bail!("{place}: {} is also at {}", name.title(), first.place);
        }
        let target = &body["spec"]["scaleTargetRef"];
        let is_target = |manifest: &Manifest| {
            manifest.name.is_deployment() && target["name"] == manifest.name.name.as_str()
        };
        ensure!(
            !all.iter().any(is_target),
            "{place}: {} would also set the replicas that spread divides",
            name.title()
        );
    }
    all.sort_by_key(|manifest| manifest.name.kind != "Namespace");
    Ok(all)
}

fn files_of(source: &Path) -> Result<Vec<PathBuf>> {
    if !source.is_dir() {
        return Ok(vec![source.into()]);
    }
    let listed = source.read_dir().with_context(|| format!("cannot read {}", source.display()))?;
    let mut files = listed.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|extension| {
            ["yaml", "yml", "json"].iter().any(|known| extension == *known)
        })
    });
    files.sort();
    Ok(files)
}

pub fn parse(content: &str, file: &str, namespace: &str) -> Result<Vec<Manifest>> {
    // Each document is padded with a blank line for every line before it, so that an error has the
    // right line number.
    let mut documents = vec![String::new()];
    for (index, line) in content.split_inclusive('\n').enumerate() {
        if line
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
        {
            ensure!(documents.len() < 1000, "{file} has more than the limit of 1000 documents");
            documents.push("\n".repeat(index));
        }
        documents.last_mut().into_iter().for_each(|document| document.push_str(line));
    }
    let mut all = Vec::new();
    for document in documents {
        let node = muster_inventory::parse_yaml(&document, file)?;
        let place = format!("{file}:{}", node.line);
        let value = serde_json::to_value(node.value)?;
        let bodies = match &value {
            Value::Null => Vec::new(),
            list if list["kind"] == "List" => each(&list["items"]).cloned().collect(),
            _ => vec![value],
        };
        for body in bodies {
            all.push(Manifest::new(body, place.clone(), namespace).with_context(|| place.clone())?);
        }
    }
    Ok(all)
}
