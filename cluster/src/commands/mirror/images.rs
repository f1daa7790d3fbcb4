//! Copying an image into files at the paths of a registry's API, so that a web server can serve it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use muster_cluster_api::{each, text};
use muster_cluster_node::containerd::ImageName;
use muster_cluster_node::settings::go_architecture;
use muster_runner::Run;
use muster_tasks::transfer::{Checksum, Progress};
use serde_json::Value;
use url::Url;

use super::folder::{Folder, is_plain_path, sha256_of};
use super::needs::Needs;
use super::registry::{Manifest, Registry};

pub struct CopiedImage {
    pub registry: String,
    /// Where its first manifest is, in the copy.
    pub path: String,
    pub media_type: String,
    pub digest: Checksum,
}

/// The folder of a registry's images. A colon would not do in the path of containerd's mirror.
pub fn registry_folder(registry: &str) -> String {
    format!("v2/{}", registry.replace(':', "_"))
}

/// Copies `image` for the architectures of `users`, from where the first of them would pull it.
/// Without a `folder`, it only finds the digest.
pub async fn copy_image(
    image: &str,
    users: &[&Needs],
    folder: Option<&Folder>,
) -> Result<CopiedImage> {
    let first = users.first().context("no worker needs it")?;
    let run = &first.worker.host.run;
    let name = ImageName::parse(image);
    let root = format!("{}/{}", registry_folder(&name.registry), name.repository);
    let path = format!("{root}/manifests/{}", name.reference);
    ensure!(is_plain_path(&path), "that is not an image's name");
    let (registry, manifest) = find_manifest(run, &name, first).await?;
    let digest = sha256_of(&manifest.content);
    ensure!(
        !name.reference.contains(':') || name.reference == digest.to_string(),
        "the registry's manifest has the digest {digest}"
    );
    if let Some(folder) = folder {
        let architectures: Vec<_> =
            users.iter().map(|user| go_architecture(&user.worker.facts.architecture)).collect();
        ImageCopy { registry: &registry, folder, root: &root }
            .all_parts(&manifest.content, &architectures)
            .await?;
        // The name comes last, so that it never points at an image with a part missing.
        folder.write(&path, &manifest.content)?;
    }
    Ok(CopiedImage {
        registry: name.registry.clone(),
        path,
        media_type: manifest.media_type,
        digest,
    })
}

async fn find_manifest<'a>(
    run: &'a Run,
    name: &'a ImageName,
    needs: &Needs,
) -> Result<(Registry<'a>, Manifest)> {
    let mut errors = Vec::new();
    for endpoint in needs.image_sources.endpoints(name) {
        let server = endpoint.manifest_url.origin().ascii_serialization();
        let registry = Registry::new(run, name, endpoint, &needs.download_settings)?;
        match registry.manifest(&name.reference).await {
            Ok(manifest) => return Ok((registry, manifest)),
            Err(error) => errors.push(format!("{server}: {error:#}")),
        }
    }
    bail!("this machine cannot pull it: {}", errors.join("; "))
}

struct ImageCopy<'a> {
    registry: &'a Registry<'a>,
    folder: &'a Folder,
    root: &'a str,
}

impl ImageCopy<'_> {
    /// An index is kept as it is, so that its digest holds, but only these architectures are copied.
    async fn all_parts(&self, manifest: &[u8], architectures: &[&str]) -> Result<()> {
        let parsed = self.manifest_with_blobs(manifest).await?;
        let is_wanted = |entry: &&Value| {
            let platform = &entry["platform"];
            platform.is_null()
                || platform["os"] == "linux"
                    && architectures.contains(&text(&platform["architecture"]))
        };
        for entry in each(&parsed["manifests"]).filter(is_wanted) {
            let digest: Checksum = text(&entry["digest"]).parse()?;
            let inner = self.registry.manifest(&digest.to_string()).await?.content;
            ensure!(
                sha256_of(&inner) == digest,
                "the registry's manifest {digest} has another digest"
            );
            self.manifest_with_blobs(&inner).await?;
        }
        Ok(())
    }

    async fn manifest_with_blobs(&self, manifest: &[u8]) -> Result<Value> {
        let parsed: Value = serde_json::from_slice(manifest).context("its manifest is not JSON")?;
        for blob in each(&parsed["layers"]).chain(parsed.get("config")) {
            let digest: Checksum = text(&blob["digest"]).parse()?;
            let fetch = async |into: PathBuf, progress: Progress<'_>| {
                self.registry.save_blob(&digest.to_string(), &into, progress).await
            };
            self.folder.store(&format!("{}/blobs/{digest}", self.root), &digest, fetch).await?;
        }
        self.folder.write(&format!("{}/manifests/{}", self.root, sha256_of(manifest)), manifest)?;
        Ok(parsed)
    }
}

/// containerd takes a manifest's type from the web server, so each named manifest needs a line.
pub fn nginx_configuration(media_types: &IndexMap<String, String>, url: Option<&Url>) -> String {
    let port = url
        .filter(|url| url.scheme() == "http")
        .and_then(Url::port_or_known_default)
        .unwrap_or(8080);
    let location =
        |(path, media_type)| format!("    location = /{path} {{ default_type {media_type}; }}\n");
    include_str!("nginx.conf")
        .replace("@PORT@", &port.to_string())
        .replace("@MANIFESTS@\n", &media_types.iter().map(location).collect::<String>())
}
