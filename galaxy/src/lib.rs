//! Internal to muster: installs Ansible's roles and collections, as `ansible-galaxy` does.
//!
//! [`Requirements`] says what is wanted, and an [`Installer`] fetches it. Everything is unpacked
//! and checked in a staging folder, and then renamed into its place.

mod archive;
mod collections;
mod destination;
#[cfg(fuzzing)]
pub mod fuzzing;
mod git;
mod http;
mod parallel;
mod requirements;
mod roles;
mod server;
mod tree;
mod version;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use muster_inventory::Config;

pub use crate::collections::{collection_roots, installed_collections};
use crate::http::Http;
pub use crate::requirements::{CollectionRequirement, Requirements, RoleRequirement};
pub use crate::roles::installed_roles;
use crate::server::Server;

/// The flags of `ansible-galaxy install`.
#[derive(Default)]
pub struct Options {
    pub force: bool,
    pub force_with_deps: bool,
    pub no_deps: bool,
    pub ignore_errors: bool,
    pub upgrade: bool,
    pub pre: bool,
    pub offline: bool,
    pub ignore_certs: bool,
    pub disable_gpg_verify: bool,
    /// A server's URL, or its name in `server_list`.
    pub server: Option<String>,
    pub token: Option<String>,
    pub timeout_seconds: Option<u64>,
}

pub enum Notice {
    Progress(String),
    Warning(String),
}

pub struct Installer<'a> {
    config: &'a Config,
    options: &'a Options,
    servers: Vec<Arc<Server>>,
    notify: &'a (dyn Fn(Notice) + Sync),
}

impl<'a> Installer<'a> {
    pub fn new(
        config: &'a Config,
        options: &'a Options,
        notify: &'a (dyn Fn(Notice) + Sync),
    ) -> Result<Self> {
        let servers = Server::configured(config, options)?.into_iter().map(Arc::new).collect();
        Ok(Self { config, options, servers, notify })
    }

    fn say(&self, text: String) {
        (self.notify)(Notice::Progress(text));
    }

    fn warn(&self, text: String) {
        (self.notify)(Notice::Warning(text));
    }

    /// With `--ignore-errors`, a failure becomes a warning.
    fn tolerate<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if self.options.ignore_errors => {
                self.warn(format!("{error:#}"));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// `is_named` is false for what is only a dependency.
    fn is_forced(&self, is_named: bool) -> bool {
        self.options.force_with_deps || self.options.force && is_named
    }
}

/// What roles and collections are fetched with alike.
impl Installer<'_> {
    fn http(&self) -> Result<Http> {
        Http::configured(self.config, self.options)
    }

    /// Returns the file that has the content of `url`, which is `file` unless the URL is a path.
    fn download(&self, url: &str, file: PathBuf) -> Result<PathBuf> {
        if let Some(path) = url.strip_prefix("file://") {
            return Ok(path.into());
        }
        let downloaded = http::download(&self.http()?.client()?.get(url), &file);
        downloaded.with_context(|| format!("cannot download {}", server::without_query(url)))?;
        Ok(file)
    }

    fn copy_folder(
        &self,
        from: &Path,
        to: &Path,
        boundary: &Path,
        is_ignored: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        // The destination may be inside the folder that is copied.
        let is_left_out = |path: &Path| path.ends_with(destination::STAGING) || is_ignored(path);
        for link in tree::copy(from, to, boundary, &is_left_out)? {
            self.warn(format!("{} is left out: it is a link that leads elsewhere", link.display()));
        }
        Ok(())
    }
}
