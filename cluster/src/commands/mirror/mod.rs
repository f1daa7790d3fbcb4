//! `muster mirror`: everything that the inventory's workers need, for a network with no way out.

mod folder;
mod images;
mod needs;
mod packages;
mod registry;
mod variables;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use muster_events::{Kind, MirrorItem};
use muster_runner::Host;
use muster_tasks::transfer::Progress;

use self::folder::Folder;
use self::images::{copy_image, nginx_configuration};
use self::needs::{Needs, find_needs};
use self::packages::copy_packages;
use self::variables::Variables;
use crate::binaries::fetch_file;
use crate::observe::Snapshot;
use crate::session::Session;

pub struct MirrorOptions {
    /// `None` if the items are only listed.
    pub output: Option<PathBuf>,
    /// Where the copy will be served.
    pub url: Option<url::Url>,
}

pub async fn mirror(session: &Session<'_>, options: &MirrorOptions) -> Result<()> {
    let run = session.run;
    let snapshot = session.snapshot().await?;
    run.phase("survey the workers");
    let needs = find_needs(&snapshot).await?;
    ensure!(!run.has_failures(), "nothing is copied, since the copy would be incomplete");

    run.phase("copy");
    let output = options.output.as_ref().zip(run.gate().pass());
    let first = &needs.first().context("there is no worker")?.worker.host;
    let reporter = Host { name: "localhost".into(), ..first.clone() };
    let folder = output.map(|(path, permit)| Folder::open(path, permit, reporter)).transpose()?;
    let mut variables = Variables::default();
    let mut items = mirror_files(&needs, folder.as_ref(), &mut variables).await?;
    let (images, media_types) =
        mirror_images(&snapshot, &needs, folder.as_ref(), &mut variables).await?;
    items.extend(images);
    items.extend(copy_packages(&needs, folder.as_ref(), &mut variables).await?);

    let variables = variables.to_yaml(options.url.as_ref())?;
    if let Some(folder) = &folder {
        folder.write("variables.yml", variables.as_bytes())?;
        folder.write(
            "nginx.conf",
            nginx_configuration(&media_types, options.url.as_ref()).as_bytes(),
        )?;
        folder.write_checksums()?;
    }
    let folder = folder.map(|folder| folder.path("").display().to_string());
    run.emit(Kind::MirrorListed { items, variables, folder });
    Ok(())
}

async fn mirror_files(
    needs: &[Needs],
    folder: Option<&Folder>,
    variables: &mut Variables,
) -> Result<Vec<MirrorItem>> {
    let mut items = IndexMap::new();
    for Needs { worker, files, download_settings, .. } in needs {
        for file in files {
            let path = file.path_in_mirror();
            variables.add_file(&worker.facts.architecture, file, &path)?;
            if items.contains_key(&path) {
                continue;
            }
            if let Some(folder) = folder {
                let fetch = async |into: PathBuf, progress: Progress<'_>| {
                    fetch_file(&file.url, &into, download_settings, progress).await
                };
                let context = || format!("{} from {}", file.binary.name(), file.url);
                folder.store(&path, &file.checksum, fetch).await.with_context(context)?;
            }
            let item = MirrorItem {
                kind: "file".into(),
                name: file.url.clone(),
                checksum: Some(file.checksum.to_string()),
            };
            items.insert(path, item);
        }
    }
    Ok(items.into_values().collect())
}

/// Also returns the media type of each manifest that a worker asks for by name, by its path.
async fn mirror_images(
    snapshot: &Snapshot<'_>,
    needs: &[Needs],
    folder: Option<&Folder>,
    variables: &mut Variables,
) -> Result<(Vec<MirrorItem>, IndexMap<String, String>)> {
    let daemon_set_images = snapshot.cluster.api.daemon_set_images().await?;
    let mut users: IndexMap<&String, Vec<&Needs>> = IndexMap::new();
    for need in needs {
        for image in need.images.iter().chain(&daemon_set_images) {
            users.entry(image).or_default().push(need);
        }
    }
    let mut items = Vec::new();
    let mut media_types = IndexMap::new();
    for (image, users) in users {
        let checksum = match copy_image(image, &users, folder).await {
            Ok(copied) => {
                variables.add_registry(&copied.registry);
                media_types.insert(copied.path, copied.media_type);
                Some(copied.digest.to_string())
            }
            // The other images are still worth having, and the exit code shows the failure.
            Err(error) => {
                let Some(first) = users.first() else { continue };
                let task = format!("copy the image {image}");
                first.worker.host.fail(&task, &error, Duration::ZERO);
                None
            }
        };
        items.push(MirrorItem { kind: "image".into(), name: image.clone(), checksum });
    }
    Ok((items, media_types))
}
