//! The versions that there are to choose from: installed ones, named files, and the servers'.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value as Json;

use super::fetch::Staged;
use super::manifest::Manifest;
use super::resolve::{self, Catalogue};
use crate::Installer;
use crate::destination::Destination;
use crate::requirements::{CollectionRequirement, Location};
use crate::server::{Published, Server};
use crate::version::{self, ANY, Range};

type Want = resolve::Want<Candidate>;

#[derive(Clone)]
pub struct Candidate {
    pub name: String,
    pub version: String,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    Installed(Arc<Manifest>),
    Staged(Arc<Staged>),
    Server(Arc<Server>),
}

pub struct Sources<'a> {
    installer: &'a Installer<'a>,
    destination: &'a Destination,
    /// The `ansible_collections` folders, in the order that they are searched.
    roots: Vec<PathBuf>,
    direct: HashMap<Location, Vec<Candidate>>,
    /// What the servers have, by the collection's name and the server that a requirement names.
    listed: HashMap<(String, Option<String>), Vec<Candidate>>,
    /// By name and version.
    pub published: HashMap<(String, String), Published>,
}

impl<'a> Sources<'a> {
    pub fn new(
        installer: &'a Installer<'a>,
        destination: &'a Destination,
        roots: Vec<PathBuf>,
    ) -> Self {
        Self {
            installer,
            destination,
            roots,
            direct: HashMap::new(),
            listed: HashMap::new(),
            published: HashMap::new(),
        }
    }

    /// A file or a repository is fetched here, since only its content tells which collections it has.
    pub fn wants_for(
        &mut self,
        requirement: CollectionRequirement,
        dependant: Option<&Candidate>,
    ) -> Result<Vec<Want>> {
        let wanted_by = dependant.map(|one| (one.name.clone(), one.version.clone()));
        let location = match requirement {
            CollectionRequirement::Galaxy { name, range, server } => {
                return Ok(vec![Want { name, range, server, fixed: None, wanted_by }]);
            }
            CollectionRequirement::Direct(location) => location,
        };
        if !self.direct.contains_key(&location) {
            let staged = self.installer.stage_direct(&location, self.destination)?;
            let is_forced = self.installer.is_forced(dependant.is_none());
            let candidates = staged.into_iter().map(|one| self.candidate_for(one, is_forced));
            self.direct.insert(location.clone(), candidates.collect());
        }
        let want = |candidate: &Candidate| Want {
            name: candidate.name.clone(),
            range: Range::parse(&candidate.version).unwrap_or_else(|_| Range::any()),
            server: None,
            fixed: Some(candidate.clone()),
            wanted_by: wanted_by.clone(),
        };
        Ok(self.direct.get(&location).into_iter().flatten().map(want).collect())
    }

    /// An installed copy with the same files is kept, and so is the source of the same version.
    fn candidate_for(&self, staged: Staged, is_forced: bool) -> Candidate {
        let Manifest { name, version, checksum, .. } = &staged.manifest;
        let is_kept = |it: &Manifest| it.checksum.is_none() || it.checksum == *checksum;
        let is_same = |installed: &Candidate| {
            installed.version == *version
                && matches!(&installed.origin, Origin::Installed(it) if is_kept(it))
        };
        match self.installed(name).filter(|installed| !is_forced && is_same(installed)) {
            Some(installed) => installed,
            None => Candidate {
                name: name.clone(),
                version: version.clone(),
                origin: Origin::Staged(staged.into()),
            },
        }
    }

    fn installed(&self, name: &str) -> Option<Candidate> {
        let folders = self.roots.iter().map(|root| root.join(name.replace('.', "/")));
        let manifest = Manifest::read(&folders.into_iter().find(|folder| folder.is_dir())?).ok()?;
        let version = manifest.version.clone();
        Some(Candidate { name: name.into(), version, origin: Origin::Installed(manifest.into()) })
    }

    fn kept_unless_forced(&self, wants: &[&Want]) -> Option<Candidate> {
        let is_forced = self.installer.is_forced(wants.iter().any(|it| it.wanted_by.is_none()));
        self.installed(&wants.first()?.name).filter(|_| !is_forced)
    }

    fn on_servers(&mut self, name: &str, chosen: Option<&String>) -> Result<Vec<Candidate>> {
        let key = (name.to_owned(), chosen.cloned());
        if let Some(known) = self.listed.get(&key) {
            return Ok(known.clone());
        }
        let Installer { config, options, servers, .. } = self.installer;
        let mut servers = servers.clone();
        if let Some(chosen) = chosen {
            servers.retain(|server| server.is_called(chosen));
            if servers.is_empty() {
                servers.push(Server::chosen(chosen, None, config, options)?.into());
            }
        }
        let mut candidates = Vec::new();
        for server in servers {
            for (version, releases) in server.collection_versions(name)? {
                if self.suits_release(releases.as_deref()) {
                    let origin = Origin::Server(server.clone());
                    candidates.push(Candidate { name: name.into(), version, origin });
                }
            }
        }
        self.listed.insert(key, candidates.clone());
        Ok(candidates)
    }

    /// `releases` is a collection's `requires_ansible`.
    fn suits_release(&self, releases: Option<&str>) -> bool {
        let config = self.installer.config;
        let key = "collections_on_ansible_version_mismatch";
        let variable = format!("ANSIBLE_{}", key.to_uppercase());
        let is_ignored = config.text("defaults", key, &[&variable]).as_deref() == Some("ignore");
        let range = releases.and_then(|releases| Range::parse(releases).ok());
        is_ignored
            || !config.release().skips_collections_for_other_releases()
            || range.is_none_or(|range| range.contains(&config.release().full()))
    }

    fn dependencies_of(&mut self, candidate: &Candidate) -> Result<Json> {
        Ok(match &candidate.origin {
            Origin::Installed(manifest) => manifest.dependencies().clone(),
            Origin::Staged(staged) => staged.manifest.dependencies().clone(),
            Origin::Server(server) => {
                let key = (candidate.name.clone(), candidate.version.clone());
                if !self.published.contains_key(&key) {
                    self.published.insert(key.clone(), server.collection(&key.0, &key.1)?);
                }
                self.published.get(&key).map(|it| it.dependencies.clone()).unwrap_or_default()
            }
        })
    }
}

impl Catalogue for Sources<'_> {
    type Candidate = Candidate;

    fn version_of(candidate: &Candidate) -> &str {
        &candidate.version
    }

    fn at_hand(&mut self, wants: &[&Want]) -> Result<Option<Candidate>> {
        let installed =
            || self.kept_unless_forced(wants).filter(|_| !self.installer.options.upgrade);
        Ok(wants.iter().find_map(|want| want.fixed.clone()).or_else(installed))
    }

    fn others(&mut self, wants: &[&Want]) -> Result<Vec<Candidate>> {
        let options = self.installer.options;
        let first = wants.first().filter(|_| wants.iter().all(|want| want.fixed.is_none()));
        let Some(Want { name, .. }) = first else { return Ok(Vec::new()) };
        let mut candidates =
            Vec::from_iter(self.kept_unless_forced(wants).filter(|_| options.upgrade));
        if !options.offline {
            let server = wants.iter().find_map(|want| want.server.as_ref());
            let found = self.on_servers(name, server);
            let found = found.with_context(|| format!("cannot list the versions of {name}"))?;
            let takes_pre = options.pre || wants.iter().any(|want| want.range.is_exact());
            let is_eligible = |one: &Candidate| takes_pre || !version::is_prerelease(&one.version);
            candidates.extend(found.into_iter().filter(is_eligible));
        }
        // Of equal versions the first stays: the installed one, or else the first server's.
        candidates.sort_by_cached_key(|one| std::cmp::Reverse(version::parse(&one.version)));
        candidates.dedup_by(|later, earlier| later.version == earlier.version);
        Ok(candidates)
    }

    fn dependencies(&mut self, candidate: &Candidate) -> Result<Vec<Want>> {
        let dependencies = self.dependencies_of(candidate)?;
        let listed = dependencies.as_object().filter(|_| !self.installer.options.no_deps);
        let mut wants = Vec::new();
        for (name, range) in listed.into_iter().flatten() {
            let range = range.as_str().filter(|range| !range.is_empty()).unwrap_or(ANY);
            let requirement = CollectionRequirement::new(name, Some(range), None, None)
                .with_context(|| {
                    format!("a dependency of {} {}", candidate.name, candidate.version)
                })?;
            wants.extend(self.wants_for(requirement, Some(candidate))?);
        }
        Ok(wants)
    }
}
