//! The inventory's hosts, by their role in the cluster.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;
use muster_cluster_node::host::Role;
use muster_cluster_node::settings;
use muster_inventory::{Config, HostVars, Inventory, Map, Source, Variables, did_you_mean};
use muster_runner::{
    CancellationToken, ConnectionFlags, ConnectionSettings, Host, KeptOpen, Run, in_forks,
    map_in_forks,
};
use parking_lot::Mutex;

const LEGACY_GROUPS: [(&str, &str); 5] = [
    ("kube_control_plane", "kube-master"),
    ("kube_node", "kube-node"),
    ("calico_rr", "calico-rr"),
    ("k8s_cluster", "k8s-cluster"),
    ("no_floating", "no-floating"),
];

/// Fills kubespray's groups with their hosts, under their old names too. Call it before variables
/// are resolved, or `group_vars/k8s_cluster` would apply to no host.
pub fn derive_groups(inventory: &mut Inventory) -> Result<()> {
    for (group, legacy) in LEGACY_GROUPS {
        inventory.derive_group(group, &[legacy])?;
    }
    inventory.derive_group("k8s_cluster", &["kube_node", "kube_control_plane", "calico_rr"])?;
    for (group, legacy) in LEGACY_GROUPS {
        // An old name that the inventory never uses stays out of `groups` and `group_names`.
        if inventory.knows_group(legacy)? {
            inventory.derive_group(legacy, &[group])?;
        }
    }
    Ok(())
}

/// A worker to add to the inventory, which may or may not list it already.
pub(crate) struct ExtraWorker {
    pub name: String,
    pub groups: Vec<String>,
    pub vars: Map,
}

pub struct Fleet {
    pub(crate) control_plane: Vec<String>,
    pub(crate) etcd: Vec<String>,
    /// The `kube_node` hosts within the limit.
    pub(crate) workers: Vec<String>,
    /// All of `kube_node`.
    pub(crate) nodes: Vec<String>,
    /// All of `k8s_cluster` and `etcd`.
    pub(crate) all_hosts: Vec<String>,
    /// The hosts of `all_hosts` that are within the limit.
    pub(crate) selected: Vec<String>,
    variables: Variables,
    flags: ConnectionFlags,
    config: Config,
    forks: usize,
    /// The hosts in use, by name, so that a host with several roles still has one connection.
    hosts: Mutex<HashMap<String, Host>>,
    /// The second connections of the hosts that are locked, by name.
    lock_hosts: Mutex<HashMap<String, Host>>,
    /// The connection settings that `new` resolved. Each is used once, and later connections
    /// resolve theirs again, since a lookup may give a new password.
    resolved: Mutex<HashMap<String, ConnectionSettings>>,
    /// The control-plane and etcd hosts' connections, which may carry the tunnel to the API server.
    kept_open: Mutex<Vec<KeptOpen>>,
}

impl Fleet {
    /// Reads the groups and connection settings from the inventory. No host is contacted.
    ///
    /// # Errors
    /// If the limit matches nothing, or a host's connection settings are malformed.
    pub fn new(
        variables: &Variables,
        limit: Option<&str>,
        flags: ConnectionFlags,
        config: Config,
        forks: usize,
    ) -> Result<Self> {
        let inventory = variables.inventory();
        let nodes = inventory.group_hosts("kube_node");
        let all_hosts: IndexSet<_> = ["kube_control_plane", "etcd", "k8s_cluster"]
            .iter()
            .flat_map(|group| inventory.group_hosts(group))
            .collect();
        let within_limit: HashSet<_> = inventory.targets("all", limit)?.into_iter().collect();
        let limited = |names: &[String]| {
            names.iter().filter(|name| within_limit.contains(*name)).cloned().collect()
        };
        let all_hosts = Vec::from_iter(all_hosts);
        let fleet = Self {
            control_plane: inventory.group_hosts("kube_control_plane"),
            etcd: inventory.group_hosts("etcd"),
            workers: limited(&nodes),
            nodes,
            selected: limited(&all_hosts),
            all_hosts,
            variables: variables.clone(),
            // Every step needs root, so only `ansible_become: false` turns sudo off. A login as
            // root skips sudo, since such hosts often do not have it.
            flags: ConnectionFlags { escalate: Some(true), skips_redundant_become: true, ..flags },
            config,
            forks,
            hosts: Mutex::default(),
            lock_hosts: Mutex::default(),
            resolved: Mutex::default(),
            kept_open: Mutex::default(),
        };
        let names: IndexSet<_> =
            fleet.control_plane.iter().chain(&fleet.etcd).chain(&fleet.workers).collect();
        fleet.resolve_connections(names)?;
        Ok(fleet)
    }

    /// # Errors
    /// If there is no worker to scale, or one's settings are not supported in any cluster.
    pub fn check_workers(&self, limit: Option<&str>) -> Result<()> {
        if self.nodes.is_empty() {
            let groups = self.variables.inventory().group_names();
            let is_close = |group: &&str| !did_you_mean(group, ["kube_node"]).is_empty();
            let hint = groups.filter(|group| *group != "kube-node").find(is_close);
            let hint = hint.map(|group| format!("; it has a group {group}, which may be misspelt"));
            bail!(
                "the inventory has no hosts in the group kube_node, which lists the workers{}",
                hint.unwrap_or_default()
            );
        }
        if let Some(limit) = limit
            && self.workers.is_empty()
            && !self.is_sharded()
        {
            bail!("the limit '{limit}' matches no host in the group kube_node");
        }
        let check = |name: &String| settings::refuse_unsupported(&self.vars(name)?);
        self.map_hosts(&self.workers, check).into_iter().collect()
    }

    /// Runs `evaluate` for many hosts at once, since each host's variables may run a slow lookup.
    pub(crate) fn map_hosts<'n, T: Send>(
        &self,
        names: impl IntoIterator<Item = &'n String>,
        evaluate: impl Fn(&'n String) -> T + Sync,
    ) -> Vec<T> {
        map_in_forks(self.forks, names, evaluate)
    }

    /// The same inventory with more workers, and limited to those.
    pub(crate) fn with_workers(&self, more: &[ExtraWorker], source: &str) -> Result<Self> {
        let mut inventory = self.variables.inventory().clone();
        let origin = Source::named(source).at(0);
        for ExtraWorker { name, groups, vars } in more {
            let groups = [&["kube_node".to_owned()][..], groups].concat();
            inventory.add_host(name, &groups, vars, &origin)?;
        }
        inventory.reconcile()?;
        derive_groups(&mut inventory)?;
        let names: Vec<_> = more.iter().map(|worker| worker.name.clone()).collect();
        let all = Self::new(
            &self.variables.with_inventory(inventory),
            None,
            self.flags.clone(),
            self.config.clone(),
            self.forks,
        )?;
        Ok(Self { workers: names.clone(), selected: names, ..all })
    }

    /// Builds the fleet that `hosts` of this one move to, with them as its workers. It is based on
    /// `target`, or else on this inventory without its cluster. A host that `target` does not list
    /// keeps its connection and address variables from this inventory.
    pub fn move_destination(&self, hosts: &[String], target: Option<&Self>) -> Result<Self> {
        let Some(target) = target else {
            let control_plane = Vec::new();
            let etcd = Vec::new();
            let nodes = hosts.to_vec();
            let all_hosts = hosts.to_vec();
            return Ok(Self { control_plane, etcd, nodes, all_hosts, ..self.limited_to(hosts) });
        };
        let moves_with_host = |name: &String| {
            name.starts_with("ansible_")
                || [
                    "ip",
                    "ip6",
                    "access_ip",
                    "access_ip6",
                    "kube_override_hostname",
                    "muster_host_key",
                ]
                .contains(&name.as_str())
        };
        let as_extra_worker = |host: &String| {
            let old = self.variables.host(host)?;
            let mut vars = Map::default();
            for name in old.names().into_iter().filter(|name| {
                moves_with_host(name) && !target.variables.inventory().has_host(host)
            }) {
                vars.insert(
                    name.as_str().into(),
                    old.template(&format!("{{{{ {name} }}}}").into())?.into_unsafe(),
                );
            }
            Ok(ExtraWorker { name: host.clone(), groups: Vec::new(), vars })
        };
        let workers: Vec<_> =
            self.map_hosts(hosts, as_extra_worker).into_iter().collect::<Result<_>>()?;
        target.with_workers(&workers, "the old inventory")
    }

    pub fn has_worker(&self, name: &String) -> bool {
        self.nodes.contains(name)
    }

    /// A copy that is limited to `workers`, and has no connection open.
    pub(crate) fn limited_to(&self, workers: &[String]) -> Self {
        Self {
            workers: workers.to_vec(),
            selected: workers.to_vec(),
            control_plane: self.control_plane.clone(),
            etcd: self.etcd.clone(),
            nodes: self.nodes.clone(),
            all_hosts: self.all_hosts.clone(),
            variables: self.variables.clone(),
            flags: self.flags.clone(),
            config: self.config.clone(),
            forks: self.forks,
            hosts: Mutex::default(),
            lock_hosts: Mutex::default(),
            resolved: Mutex::default(),
            kept_open: Mutex::default(),
        }
    }

    /// # Errors
    /// If one of `names` is not a host of the inventory.
    pub fn check_named(&self, names: &[String]) -> Result<()> {
        match names.iter().find(|name| !self.variables.inventory().has_host(name)) {
            Some(name) => bail!(
                "the inventory has no host {name}{}; `-i {name},` adds one",
                did_you_mean(name, self.all_hosts.iter().map(String::as_str))
            ),
            None => Ok(()),
        }
    }

    /// Fails unless the inventory knows `group`. A misspelt group would silently leave machines
    /// without their taints.
    pub(crate) fn check_group(&self, group: &str) -> Result<()> {
        let inventory = self.variables.inventory();
        ensure!(
            inventory.knows_group(group)?,
            "the inventory has no group {group}, and no group_vars for one"
        );
        Ok(())
    }

    /// The cluster's hosts that are within the limit, in the inventory's order.
    pub fn selected(&self) -> &[String] {
        &self.selected
    }

    /// The cluster's hosts that match `pattern` and are within the limit.
    ///
    /// # Errors
    /// If there is none.
    pub fn matching(&self, pattern: &str) -> Result<Vec<String>> {
        let selected: HashSet<_> = self.selected.iter().collect();
        let mut hosts = self.variables.inventory().targets(pattern, None)?;
        hosts.retain(|name| selected.contains(name));
        ensure!(
            !hosts.is_empty(),
            "'{pattern}' matches no host of kube_node, kube_control_plane or etcd within the limit"
        );
        Ok(hosts)
    }

    pub fn has_selection(&self) -> bool {
        !self.selected.is_empty() || self.is_sharded() && !self.all_hosts.is_empty()
    }

    /// Whether the inventory is limited to one shard, in which case it is normal to have no host.
    fn is_sharded(&self) -> bool {
        self.variables.inventory().shard.is_some()
    }

    pub(crate) fn vars(&self, name: &str) -> Result<HostVars> {
        settings::with_defaults(&self.variables.host(name)?)
    }

    fn connection_settings(&self, name: &str) -> Result<ConnectionSettings> {
        ConnectionSettings::resolve(&self.vars(name)?, &self.flags, &self.config)
    }

    /// Resolves the connection settings of those hosts that have none yet.
    fn resolve_connections<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Result<()> {
        let is_missing = |name: &&String| {
            !self.hosts.lock().contains_key(*name) && !self.resolved.lock().contains_key(*name)
        };
        let resolve = |name: &String| Ok((name.clone(), self.connection_settings(name)?));
        let resolved = self.map_hosts(names.into_iter().filter(is_missing), resolve);
        let resolved = resolved.into_iter().collect::<Result<Vec<_>>>()?;
        self.resolved.lock().extend(resolved);
        Ok(())
    }

    pub(crate) fn host(&self, run: &Run, name: &str) -> Result<Host> {
        if let Some(host) = self.hosts.lock().get(name) {
            return Ok(host.clone());
        }
        let resolved = self.resolved.lock().remove(name);
        let settings = resolved.map_or_else(|| self.connection_settings(name), Ok)?;
        let host = Host::new(run, name, settings);
        // Another thread may have made the same host meanwhile, and then that one is used.
        let host = self.hosts.lock().entry(name.to_owned()).or_insert(host).clone();
        if self.is_core(name) {
            self.kept_open.lock().push(host.connection.keep_open());
        }
        Ok(host)
    }

    /// `host` on a connection of its own. A host's lock ends with the shell that took it, and the
    /// usual shell is dropped whenever one of its commands is abandoned.
    pub(crate) fn host_for_lock(&self, run: &Run, host: &Host) -> Host {
        let connect = || {
            let host = Host::new(run, &host.name, host.connection.settings().clone());
            self.kept_open.lock().push(host.connection.keep_open());
            host
        };
        self.lock_hosts.lock().entry(host.name.clone()).or_insert_with(connect).clone()
    }

    /// Makes [`Self::host`] and [`Self::host_for_lock`] return `host` from now on.
    #[cfg(test)]
    pub(crate) fn replace_host(&self, host: Host) {
        self.lock_hosts.lock().insert(host.name.clone(), host.clone());
        self.hosts.lock().insert(host.name.clone(), host);
    }

    pub(crate) fn role(&self, name: &str) -> Role {
        let is_in = |group: &[String]| group.iter().any(|member| member == name);
        if is_in(&self.control_plane) {
            Role::ControlPlane
        } else if is_in(&self.etcd) {
            Role::Etcd
        } else {
            Role::Worker
        }
    }

    /// Whether `name` is a control-plane or an etcd host.
    pub(crate) fn is_core(&self, name: &str) -> bool {
        self.role(name).is_core()
    }

    /// The hosts of both lists, each once.
    pub(crate) fn hosts(
        &self,
        run: &Run,
        first: &[String],
        second: &[String],
    ) -> Result<Vec<Host>> {
        let more = second.iter().filter(|name| !first.contains(name));
        let names = first.iter().chain(more);
        self.resolve_connections(names.clone())?;
        names.map(|name| self.host(run, name)).collect()
    }

    /// Closes a host's connection, unless it is also a control-plane or an etcd host.
    pub(crate) async fn disconnect_worker(&self, host: &Host) {
        if !self.is_core(&host.name) {
            host.connection.close().await;
        }
    }

    pub(crate) async fn close(&self) {
        self.resolved.lock().clear();
        self.kept_open.lock().clear();
        let hosts = std::mem::take(&mut *self.hosts.lock());
        let lock_hosts = std::mem::take(&mut *self.lock_hosts.lock());
        let all = hosts.values().chain(lock_hosts.values());
        futures::future::join_all(all.map(|host| host.connection.close())).await;
    }
}

pub(crate) const GRACE: Duration = Duration::from_secs(1);

/// Runs `query` on all `hosts` at once. Once an answer satisfies `is_enough`, the rest get only
/// `grace` longer, so that a dead host costs that and not a connection timeout. The answers are in
/// the order of `hosts`.
pub(crate) async fn query_hosts<T: Send>(
    hosts: &[Host],
    query: impl AsyncFn(&Host) -> Result<T> + Sync,
    is_enough: impl Fn(&T) -> bool + Sync,
    grace: Duration,
) -> Vec<(&Host, Result<T>)> {
    let has_enough = CancellationToken::new();
    let ask = async |host: &Host| {
        let give_up = async {
            has_enough.cancelled().await;
            tokio::time::sleep(grace).await;
        };
        let answer = tokio::select! {
            biased;
            answer = query(host) => answer?,
            () = give_up => bail!("it was slower to answer than another host"),
        };
        if is_enough(&answer) {
            has_enough.cancel();
        }
        Ok(answer)
    };
    hosts.iter().zip(in_forks(hosts.len(), hosts, ask).await).collect()
}

#[cfg(test)]
mod tests {
    use muster_inventory::{Keyring, Loader};

    use super::*;

    /// Builds a fleet in which each of `groups` has a folder in `group_vars` that sets
    /// `from_GROUP`, and sets `winner` to its name.
    fn fleet(hosts: &str, groups: &[&str]) -> (Fleet, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        for group in groups {
            let group_folder = folder.path().join("group_vars").join(group);
            std::fs::create_dir_all(&group_folder).unwrap();
            let text = format!("{{from_{}: true, winner: {group}}}", group.replace('-', "_dash_"));
            std::fs::write(group_folder.join("main.yml"), text).unwrap();
        }
        let file = folder.path().join("hosts.ini");
        std::fs::write(&file, hosts).unwrap();
        let loader = Loader::new(&Config::default(), Keyring::default()).unwrap();
        let mut inventory = Inventory::load(loader, &[file.display().to_string()], None).unwrap();
        derive_groups(&mut inventory).unwrap();
        let variables = Variables::new(inventory, Map::default()).unwrap();
        let fleet = Fleet::new(&variables, None, ConnectionFlags::default(), Config::default(), 1);
        (fleet.unwrap(), folder)
    }

    fn value(fleet: &Fleet, host: &str, name: &str) -> String {
        let value = fleet.vars(host).unwrap().get::<serde_json::Value>(name).unwrap();
        value.unwrap_or_default().to_string()
    }

    #[test]
    fn the_old_group_names_count_for_listed_new_and_moved_hosts() {
        let declared =
            "[kube-master]\ncp\n[kube-node]\nw1\n[k8s-cluster:children]\nkube-master\nkube-node";
        let inventories = [
            declared,
            "[kube-master]\ncp\n[kube-node]\nw1",
            "[kube_control_plane]\ncp\n[kube_node]\nw1",
        ];
        let (source, _source_folder) = fleet("[kube_node]\nmoved", &[]);
        for hosts in inventories {
            let (listed, _folder) = fleet(hosts, &["k8s-cluster", "kube-node", "kube-master"]);
            let new = ExtraWorker { name: "new".into(), groups: Vec::new(), vars: Map::default() };
            let pooled = listed.with_workers(&[new], "the pool").unwrap();
            let moved = source.move_destination(&["moved".into()], Some(&listed)).unwrap();
            for (fleet, host) in [(&listed, "w1"), (&pooled, "new"), (&moved, "moved")] {
                assert_eq!(
                    value(fleet, host, "from_k8s_dash_cluster"),
                    "true",
                    "{host} in {hosts}"
                );
                assert_eq!(value(fleet, host, "from_kube_dash_master"), "null");
                assert_eq!(value(fleet, host, "winner"), r#""kube-node""#);
            }
            assert_eq!(value(&listed, "cp", "winner"), r#""kube-master""#);
        }
    }

    #[test]
    fn the_current_group_name_wins_and_an_unused_old_name_is_not_a_group() {
        let (fleet, _folder) = fleet("[kube_node]\nw1", &["k8s-cluster", "k8s_cluster"]);
        assert_eq!(value(&fleet, "w1", "winner"), r#""k8s_cluster""#);
        assert_eq!(
            value(&fleet, "w1", "group_names"),
            r#"["k8s-cluster","k8s_cluster","kube_node"]"#
        );
    }
}
