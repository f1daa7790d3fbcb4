//! An inventory: its hosts and groups, and the places that set variables for them.

pub(crate) mod address;
mod changes;
mod for_plugins;
pub(crate) mod graph;
mod pattern;
mod report;
mod shard;
pub(crate) mod vars_files;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use muster_values::paths::absolute;

use self::graph::{ALL, Definition, Graph, GroupId, Host, Vars};
pub use self::report::{Format, Report};
pub use self::shard::Shard;
use self::vars_files::{Entities, VarsRoot};
use crate::loader::{Loader, Source};
use crate::sources::{self, Need};

/// The names that refer to the controller even if they are not in the inventory.
const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

static IMPLICIT_LOCALHOST: LazyLock<Host> = LazyLock::new(|| {
    let origin = Source::named("the implicit localhost").at(0);
    let defined = |value: String| Definition { value: value.into(), origin: origin.clone() };
    let vars = Vars::from([
        ("ansible_connection".into(), defined("local".into())),
        ("ansible_python_interpreter".into(), defined(muster_plugins::playbook_python())),
    ]);
    Host { vars: Arc::new(vars), ..Host::default() }
});

#[derive(Clone)]
pub struct Inventory {
    /// The part of the hosts that this run works on.
    pub shard: Option<Shard>,
    pub(crate) graph: Graph,
    pub(crate) sources: Vec<PathBuf>,
    pub(crate) playbook_dir: Option<PathBuf>,
    source_vars_roots: Vec<Arc<VarsRoot>>,
    playbook_vars_root: Option<Arc<VarsRoot>>,
}

impl Inventory {
    /// Reads the arguments of `-i`, or the configured sources if there are none.
    ///
    /// # Errors
    /// If a source is missing or broken, or if there are no hosts at all.
    pub fn load(
        loader: Arc<Loader>,
        arguments: &[String],
        playbook_dir: Option<&Path>,
    ) -> Result<Self> {
        Self::read(loader, arguments, playbook_dir, Need::Hosts)
    }

    /// Like [`Self::load`], but accepts an inventory without hosts, because a playbook may need
    /// only `localhost`.
    pub fn load_or_empty(
        loader: Arc<Loader>,
        arguments: &[String],
        playbook_dir: Option<&Path>,
    ) -> Result<Self> {
        Self::read(loader, arguments, playbook_dir, Need::Localhost)
    }

    /// Like [`Self::load_or_empty`], but gives no warning if no inventory is named.
    pub fn load_optional(
        loader: Arc<Loader>,
        arguments: &[String],
        playbook_dir: Option<&Path>,
    ) -> Result<Self> {
        Self::read(loader, arguments, playbook_dir, Need::Nothing)
    }

    fn read(
        loader: Arc<Loader>,
        arguments: &[String],
        playbook_dir: Option<&Path>,
        need: Need,
    ) -> Result<Self> {
        let playbook_dir =
            playbook_dir.or(loader.settings.playbook_dir.as_deref()).map(absolute).transpose()?;
        playbook_dir.iter().for_each(|folder| loader.add_playbook_folder(folder));
        let (graph, sources) = sources::read_all(loader.clone(), arguments, need)?;
        let playbook_vars_root =
            playbook_dir.as_ref().map(|folder| VarsRoot::new(folder, &loader)).transpose()?;
        Ok(Self { playbook_dir, playbook_vars_root, ..Self::of_graph(graph, sources)? })
    }

    /// An inventory with the variables beside `sources`, and with no playbook.
    pub(crate) fn of_graph(graph: Graph, sources: Vec<PathBuf>) -> Result<Self> {
        let folders = sources.iter().filter(|source| source.exists()).filter_map(|source| {
            if source.is_dir() { Some(source.as_path()) } else { source.parent() }
        });
        let source_vars_roots =
            folders.map(|folder| VarsRoot::new(folder, &graph.loader)).collect::<Result<_>>()?;
        Ok(Self {
            shard: None,
            graph,
            sources,
            playbook_dir: None,
            source_vars_roots,
            playbook_vars_root: None,
        })
    }

    /// The hosts of a group and its children, in Ansible's order; none if there is no such group.
    pub fn group_hosts(&self, group: &str) -> Vec<String> {
        let members = self.graph.groups.get_index_of(group).map(|id| self.graph.members(id));
        members.into_iter().flatten().map(|id| self.graph.host_name(id).to_owned()).collect()
    }

    /// Makes `group` if it is absent and puts the hosts of `children` in it, as `group_by` would.
    /// No group becomes a child of it, so no existing group changes its depth or precedence.
    pub fn derive_group(&mut self, group: &str, children: &[&str]) -> Result<()> {
        let graph = &mut self.graph;
        let children = children
            .iter()
            .filter_map(|child| graph.groups.get_index_of(&graph.canonical_group_name(child)));
        let wanted: HashSet<_> = children.flat_map(|child| graph.members(child)).collect();
        let group = graph.add_group(group)?;
        let present = graph.members(group);
        for host in graph
            .members(ALL)
            .into_iter()
            .filter(|host| wanted.contains(host) && !present.contains(host))
        {
            graph.add_member(host, group);
        }
        graph.reconcile()
    }

    /// The warnings that are new since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.loader().take_warnings()
    }

    /// The inventory's sources, as absolute paths or comma-separated host lists.
    pub fn sources(&self) -> &[PathBuf] {
        &self.sources
    }

    pub fn playbook_dir(&self) -> PathBuf {
        self.playbook_dir.clone().or(std::env::current_dir().ok()).unwrap_or_default()
    }

    pub fn has_playbook_dir(&self) -> bool {
        self.playbook_dir.is_some()
    }

    pub fn has_host(&self, name: &str) -> bool {
        self.host(name).is_some()
    }

    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.graph.groups.keys().map(AsRef::as_ref)
    }

    /// Whether the group exists. A group that only has a file in `group_vars` counts.
    pub fn knows_group(&self, name: &str) -> Result<bool> {
        let mut is_known = self.graph.groups.contains_key(name);
        for root in self.source_vars_roots.iter().chain(&self.playbook_vars_root) {
            is_known |= !root.groups.layers(name, self.loader())?.is_empty();
        }
        Ok(is_known)
    }

    pub fn loader(&self) -> &Arc<Loader> {
        &self.graph.loader
    }

    pub(crate) fn host(&self, name: &str) -> Option<&Host> {
        self.graph
            .hosts
            .get(name)
            .or_else(|| LOCAL_NAMES.contains(&name).then(|| &*IMPLICIT_LOCALHOST))
    }

    /// The variables from every source that applies to a host, in rising precedence.
    pub(crate) fn layers(&self, name: &str, host: &Host) -> Result<Vec<Arc<Vars>>> {
        let groups = self.graph.groups_of(host);
        let mut layers: Vec<_> =
            [ALL].iter().chain(&groups).map(|&id| self.graph.groups[id].vars.clone()).collect();
        layers.extend(self.group_files(&[ALL])?);
        layers.extend(self.group_files(&groups)?);
        layers.extend(self.host_layers(name, host)?);
        layers.retain(|vars| !vars.is_empty());
        Ok(layers)
    }

    /// The host whose inline `ansible_host` is `address`.
    pub fn host_at(&self, address: &str) -> Option<&str> {
        let has_address = |host: &Host| {
            host.vars
                .get("ansible_host")
                .is_some_and(|definition| definition.value.as_str() == Some(address))
        };
        self.graph.hosts.iter().find(|(_, host)| has_address(host)).map(|(name, _)| name.as_str())
    }

    fn roots(&self) -> impl Iterator<Item = &Arc<VarsRoot>> {
        self.source_vars_roots.iter().chain(&self.playbook_vars_root)
    }

    fn group_files(&self, groups: &[GroupId]) -> Result<Vec<Arc<Vars>>> {
        let mut layers = Vec::new();
        for root in self.roots() {
            layers.extend(root.layers(Entities::Groups(groups), &self.graph)?);
        }
        Ok(layers)
    }

    /// The variables that are set for the host itself, not through a group.
    fn host_layers(&self, name: &str, host: &Host) -> Result<Vec<Arc<Vars>>> {
        let mut layers = vec![host.vars.clone()];
        for root in self.roots() {
            layers.extend(root.layers(Entities::Host(name, host), &self.graph)?);
        }
        Ok(layers)
    }
}
