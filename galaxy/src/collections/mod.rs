//! Installs collections: chooses their versions, fetches them all, and then puts each in its place.

mod fetch;
mod manifest;
mod resolve;
mod sources;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use muster_inventory::Config;
use muster_plugins::Installation;
use muster_values::paths::sorted_names;

use self::fetch::Staged;
use self::manifest::Manifest;
use self::sources::{Candidate, Origin, Sources};
use crate::destination::Destination;
use crate::requirements::{CollectionRequirement, is_collection_name};
use crate::version::ANY;
use crate::{Installer, parallel};

const ROOT_NAME: &str = "ansible_collections";

/// The folders that hold namespaces, in the order that they are searched, `first` before the
/// configured ones.
pub fn collection_roots(config: &Config, first: &[PathBuf]) -> Vec<PathBuf> {
    let installation = config.scans_python_packages().then(Installation::get).flatten();
    let packages = installation.map(|found| found.packages.clone()).unwrap_or_default();
    let folders = [first, &config.collections_path(), &packages].concat();
    let roots: indexmap::IndexSet<_> = folders.iter().map(|folder| root_in(folder)).collect();
    roots.into_iter().collect()
}

fn root_in(folder: &Path) -> PathBuf {
    if folder.ends_with(ROOT_NAME) { folder.into() } else { folder.join(ROOT_NAME) }
}

/// Each collection in one of [`collection_roots`], with its version.
pub fn installed_collections(root: &Path) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for namespace in sorted_names(root).unwrap_or_default() {
        for name in sorted_names(&root.join(&namespace)).unwrap_or_default() {
            let folder = root.join(&namespace).join(&name);
            let name = format!("{namespace}.{name}");
            if is_collection_name(&name) && folder.is_dir() && !name.contains("__pycache__") {
                let manifest = Manifest::read(&folder);
                found.push((name, manifest.map_or(ANY.into(), |manifest| manifest.version)));
            }
        }
    }
    found
}

impl Installer<'_> {
    /// Installs under `folder`. A fitting version anywhere on the search path is left there.
    pub fn install_collections(
        &self,
        named: Vec<CollectionRequirement>,
        folder: &Path,
    ) -> Result<()> {
        let keyring = self.config.path("galaxy", "gpg_keyring", &["ANSIBLE_GALAXY_GPG_KEYRING"]);
        let variable = "ANSIBLE_GALAXY_DISABLE_GPG_VERIFY";
        let is_disabled = self.config.flag("galaxy", "disable_gpg_verify", &[variable])?;
        ensure!(
            keyring.is_none() || self.options.disable_gpg_verify || is_disabled == Some(true),
            "gpg_keyring is set, and muster cannot verify signatures; use ansible-galaxy, or pass \
             --disable-gpg-verify"
        );
        let destination = Destination::open(&root_in(folder))?;
        let roots = collection_roots(self.config, &[folder.into()]);
        let mut sources = Sources::new(self, &destination, roots);
        let mut wants = Vec::new();
        for requirement in named {
            wants
                .extend(self.tolerate(sources.wants_for(requirement, None))?.into_iter().flatten());
        }
        let chosen = resolve::resolve(&mut sources, wants)?;
        let staged = parallel::map(&chosen, |candidate| {
            let Candidate { name, version, .. } = candidate;
            stage(candidate, &sources, &destination)
                .with_context(|| format!("cannot install the collection {name} {version}"))
        });
        let staged: Vec<_> =
            staged.into_iter().map(|one| self.tolerate(one)).collect::<Result<_>>()?;
        for (Candidate { name, version, .. }, staged) in chosen.iter().zip(staged) {
            let target = destination.folder.join(name.replace('.', "/"));
            match staged {
                Some(Staging::Ready(staged)) => {
                    let placed = self.tolerate(put(&staged, &target, &destination))?;
                    if placed.is_some() {
                        self.say(format!("{name}:{version} was installed successfully"));
                    }
                }
                Some(Staging::NotNeeded) => {
                    self.say(format!("'{name}:{version}' is already installed, skipping."));
                }
                None => {}
            }
        }
        Ok(())
    }
}

fn put(staged: &Staged, target: &Path, destination: &Destination) -> Result<()> {
    ensure!(
        target.is_symlink() || !Manifest::is_source(target),
        "{} is a collection's source, which may hold work of yours; move it away first",
        target.display()
    );
    destination.put(&staged.folder, target)
}

enum Staging {
    Ready(Arc<Staged>),
    NotNeeded,
}

fn stage(candidate: &Candidate, sources: &Sources, destination: &Destination) -> Result<Staging> {
    let server = match &candidate.origin {
        Origin::Installed(_) => return Ok(Staging::NotNeeded),
        Origin::Staged(staged) => return Ok(Staging::Ready(staged.clone())),
        Origin::Server(server) => server,
    };
    let wanted = (candidate.name.clone(), candidate.version.clone());
    let published = sources.published.get(&wanted).context("the server does not describe it")?;
    let staged = fetch::stage_published(server, published, destination)?;
    let Manifest { name, version, .. } = &staged.manifest;
    ensure!((name, version) == (&wanted.0, &wanted.1), "the download is {name} {version}");
    Ok(Staging::Ready(staged.into()))
}
