//! Brings a collection into a staging folder, as a built collection whose files are checked.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_values::paths::sorted_names;

use super::manifest::Manifest;
use crate::destination::Destination;
use crate::git::Commit;
use crate::requirements::Location;
use crate::server::{Published, Server, without_query};
use crate::{Installer, archive, tree};

pub struct Staged {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

impl Installer<'_> {
    /// A repository or a folder may hold several collections.
    pub(super) fn stage_direct(
        &self,
        location: &Location,
        destination: &Destination,
    ) -> Result<Vec<Staged>> {
        let stage = || match location {
            Location::Git { url, reference, folder } => {
                let verifies_tls = self.http()?.verifies_tls;
                let commit =
                    Commit::fetch(url, reference.as_deref(), destination.stage()?, verifies_tls)?;
                let checkout = destination.stage()?;
                commit.check_out(&checkout)?;
                let is_there =
                    tree::stays_inside(&checkout, folder) && checkout.join(folder).is_dir();
                ensure!(is_there, "it has no folder {}", folder.display());
                self.stage_folders(&checkout.join(folder), &checkout, destination)
            }
            Location::Url(url) => {
                let file = self.download(url, destination.stage()?.join("download"))?;
                Ok(vec![stage_archive(&file, destination)?])
            }
            Location::Path(path) if path.is_dir() => {
                self.stage_folders(path, "/".as_ref(), destination)
            }
            Location::Path(path) => Ok(vec![stage_archive(path, destination)?]),
        };
        stage().with_context(|| {
            let place = match location {
                Location::Git { url, .. } | Location::Url(url) => without_query(url).into(),
                Location::Path(path) => path.display().to_string(),
            };
            format!("cannot install the collection at {place}")
        })
    }

    /// No link may lead to a file outside `boundary`.
    fn stage_folders(
        &self,
        folder: &Path,
        boundary: &Path,
        destination: &Destination,
    ) -> Result<Vec<Staged>> {
        let inner = sorted_names(folder)?.into_iter().map(|name| folder.join(name));
        let mut sources: Vec<_> = inner.filter(|path| Manifest::is_in(path)).collect();
        if Manifest::is_in(folder) || sources.is_empty() {
            sources = vec![folder.into()];
        }
        let boundary = boundary.canonicalize()?;
        let real_destination = destination.folder.canonicalize()?;
        let stage = |source: &PathBuf| {
            let real_source = source.canonicalize()?;
            ensure!(real_source.starts_with(&boundary), "a link leads out of it");
            let mut manifest = Manifest::read(source)?;
            let folder = destination.stage()?;
            let is_ignored = manifest.ignored_paths()?;
            // The destination may be inside the source, and its collections are no part of this one.
            let is_left_out =
                |path: &Path| is_ignored(path) || real_source.join(path) == real_destination;
            self.copy_folder(source, &folder, &boundary, &is_left_out)?;
            manifest.write(&folder)?;
            Ok(Staged { folder, manifest })
        };
        sources.iter().map(stage).collect()
    }
}

pub fn stage_published(
    server: &Server,
    published: &Published,
    destination: &Destination,
) -> Result<Staged> {
    let file = destination.stage()?.join("download");
    server.download(&published.download_url, &file)?;
    let is_intact = tree::sha256_of(&file)?.eq_ignore_ascii_case(&published.sha256);
    ensure!(is_intact, "the download does not match the checksum that the server gives");
    stage_archive(&file, destination)
}

fn stage_archive(file: &Path, destination: &Destination) -> Result<Staged> {
    let folder = destination.stage()?;
    archive::unpack(file, &folder)?;
    tree::refuse_links_out_of(&folder)?;
    let manifest = Manifest::read(&folder)?;
    manifest.verify(&folder)?;
    Ok(Staged { folder, manifest })
}
