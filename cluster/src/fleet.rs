//! The inventory's hosts, by their part in the cluster.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use indexmap::IndexSet;
use muster_inventory::{Config, HostVars, Inventory, Map, Source, Variables, did_you_mean};
use muster_runner::{ConnectionFlags, ConnectionSettings, Host, Run};
use tokio::time::{Instant, timeout_at};

use crate::settings;
use crate::threads::map_hosts;

const LEGACY_GROUPS: [(&str, &str); 5] = [
    ("kube_control_plane", "kube-master"),
    ("kube_node", "kube-node"),
    ("calico_rr", "calico-rr"),
    ("k8s_cluster", "k8s-cluster"),
    ("no_floating", "no-floating"),
];

/// Gives kubespray's groups their hosts, under their old names too. It must come before variables
/// are resolved, or `group_vars/k8s_cluster` would apply to nobody.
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

/// A worker that the inventory need not list.
pub(crate) struct Newcomer {
    pub name: String,
    pub groups: Vec<String>,
    pub vars: Map,
}

#[derive(Clone)]
pub struct Fleet {
    pub(crate) control_plane: Vec<String>,
    pub(crate) etcd: Vec<String>,
    /// The `kube_node` hosts within the limit.
    pub(crate) workers: Vec<String>,
    /// All of `kube_node`.
    pub(crate) nodes: Vec<String>,
    /// All of `k8s_cluster` and `etcd`.
    pub(crate) everyone: Vec<String>,
    /// Those of them within the limit.
    pub(crate) selected: Vec<String>,
    variables: Variables,
    flags: ConnectionFlags,
    config: Config,
    /// A host with several parts still has one connection.
    hosts: RefCell<HashMap<String, Host>>,
    /// What `new` resolved, for the first use. Later ones resolve again, since a lookup may give a new password.
    resolved: RefCell<HashMap<String, ConnectionSettings>>,
}

impl Fleet {
    /// Contacts no host.
    ///
    /// # Errors
    /// If the limit matches nothing, or a host's connection settings are malformed.
    pub fn new(
        variables: &Variables,
        limit: Option<&str>,
        flags: ConnectionFlags,
        config: Config,
    ) -> Result<Self> {
        let inventory = variables.inventory();
        let nodes = inventory.group_hosts("kube_node");
        let everyone: IndexSet<_> = ["kube_control_plane", "etcd", "k8s_cluster"]
            .iter()
            .flat_map(|group| inventory.group_hosts(group))
            .collect();
        let within: HashSet<_> = inventory.targets("all", limit)?.into_iter().collect();
        let limited = |names: &[String]| {
            names.iter().filter(|name| within.contains(*name)).cloned().collect()
        };
        let everyone = Vec::from_iter(everyone);
        let fleet = Self {
            control_plane: inventory.group_hosts("kube_control_plane"),
            etcd: inventory.group_hosts("etcd"),
            workers: limited(&nodes),
            nodes,
            selected: limited(&everyone),
            everyone,
            variables: variables.clone(),
            // Every step needs root, so only `ansible_become: false` turns sudo off. Root's hosts often have none.
            flags: ConnectionFlags { escalate: Some(true), spares_become: true, ..flags },
            config,
            hosts: RefCell::default(),
            resolved: RefCell::default(),
        };
        let names: IndexSet<_> =
            fleet.control_plane.iter().chain(&fleet.etcd).chain(&fleet.workers).collect();
        let names = Vec::from_iter(names);
        let Self { flags, config, .. } = &fleet;
        let resolved = map_hosts(&names, |name| {
            ConnectionSettings::resolve(&vars_of(variables, name)?, flags, config)
        })?;
        fleet.resolved.replace(names.into_iter().cloned().zip(resolved).collect());
        Ok(fleet)
    }

    /// # Errors
    /// If there is no worker to scale, or one's settings are not supported in any cluster.
    pub fn check_workers(&self, limit: Option<&str>) -> Result<()> {
        if self.nodes.is_empty() {
            bail!("the inventory has no hosts in the group kube_node, which lists the workers");
        }
        if let (Some(limit), true) = (limit, self.workers.is_empty() && !self.is_sharded()) {
            bail!("the limit '{limit}' matches no host in the group kube_node");
        }
        let variables = &self.variables;
        let workers = Vec::from_iter(&self.workers);
        map_hosts(&workers, |name| settings::refuse_unsupported(&vars_of(variables, name)?))
            .map(drop)
    }

    /// The same inventory with more workers, and limited to those.
    pub(crate) fn with_workers(&self, more: &[Newcomer], source: &str) -> Result<Self> {
        let mut inventory = self.variables.inventory().clone();
        let origin = Source::named(source).at(0);
        for Newcomer { name, groups, vars } in more {
            inventory.add_host(
                name,
                &[&["kube_node".to_owned()][..], groups].concat(),
                vars,
                &origin,
            )?;
        }
        inventory.settle()?;
        derive_groups(&mut inventory)?;
        let names: Vec<_> = more.iter().map(|one| one.name.clone()).collect();
        let all = Self::new(
            &self.variables.with_inventory(inventory),
            None,
            self.flags.clone(),
            self.config.clone(),
        )?;
        Ok(Self { workers: names.clone(), selected: names, ..all })
    }

    /// The fleet in which `hosts` of this one are the workers: `target`, or without one this
    /// inventory less its cluster. A host that `target` lacks brings along how it is reached.
    pub fn receiving(&self, hosts: &[String], target: Option<&Self>) -> Result<Self> {
        let Some(target) = target else {
            let (control_plane, etcd) = Default::default();
            let nodes = hosts.to_vec();
            let everyone = hosts.to_vec();
            return Ok(Self { control_plane, etcd, nodes, everyone, ..self.limited_to(hosts) });
        };
        let is_own = |name: &String| {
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
        let newcomer = |host: &String| {
            let old = self.variables.host(host)?;
            let mut vars = Map::default();
            for name in old
                .names()
                .into_iter()
                .filter(|name| is_own(name) && !target.variables.inventory().has_host(host))
            {
                vars.insert(
                    name.as_str().into(),
                    old.template(&format!("{{{{ {name} }}}}").into())?.into_unsafe(),
                );
            }
            Ok(Newcomer { name: host.clone(), groups: Vec::new(), vars })
        };
        target.with_workers(
            &hosts.iter().map(newcomer).collect::<Result<Vec<_>>>()?,
            "the old inventory",
        )
    }

    pub fn has_worker(&self, name: &String) -> bool {
        self.nodes.contains(name)
    }

    /// With no connection open.
    pub(crate) fn limited_to(&self, workers: &[String]) -> Self {
        Self {
            workers: workers.to_vec(),
            selected: workers.to_vec(),
            hosts: RefCell::default(),
            resolved: RefCell::default(),
            ..self.clone()
        }
    }

    /// # Errors
    /// If one of them is no host of the inventory.
    pub fn check_named(&self, names: &[String]) -> Result<()> {
        match names.iter().find(|name| !self.variables.inventory().has_host(name)) {
            Some(name) => bail!(
                "the inventory has no host {name}{}; `-i {name},` adds one",
                did_you_mean(name, self.everyone.iter().map(String::as_str))
            ),
            None => Ok(()),
        }
    }

    /// A misspelt group would leave machines without their taints, and nobody told.
    pub(crate) fn check_group(&self, group: &str) -> Result<()> {
        let inventory = self.variables.inventory();
        ensure!(
            inventory.knows_group(group)?,
            "the inventory has no group {group}, and no group_vars for one"
        );
        Ok(())
    }

    pub fn has_selection(&self) -> bool {
        !self.selected.is_empty() || self.is_sharded() && !self.everyone.is_empty()
    }

    /// A shard may well have no host.
    fn is_sharded(&self) -> bool {
        self.variables.inventory().shard.is_some()
    }

    pub(crate) fn vars(&self, name: &str) -> Result<HostVars> {
        vars_of(&self.variables, name)
    }

    fn connection_settings(&self, name: &str) -> Result<ConnectionSettings> {
        if let Some(settings) = self.resolved.borrow_mut().remove(name) {
            return Ok(settings);
        }
        ConnectionSettings::resolve(&self.vars(name)?, &self.flags, &self.config)
    }

    pub(crate) fn host(&self, run: &Run, name: &str) -> Result<Host> {
        if let Some(host) = self.hosts.borrow().get(name) {
            return Ok(host.clone());
        }
        let host = Host::new(run, name, self.connection_settings(name)?);
        self.hosts.borrow_mut().insert(name.to_owned(), host.clone());
        Ok(host)
    }

    /// The hosts of both lists, each once.
    pub(crate) fn hosts(&self, run: &Run, first: &[String], then: &[String]) -> Result<Vec<Host>> {
        let more = then.iter().filter(|name| !first.contains(name));
        first.iter().chain(more).map(|name| self.host(run, name)).collect()
    }

    /// Frees a host's connection, unless it is also a control-plane or an etcd host.
    pub(crate) async fn let_go(&self, host: &Host) {
        if !self.control_plane.iter().chain(&self.etcd).any(|name| *name == host.name) {
            host.connection.close().await;
        }
    }

    pub(crate) async fn close(&self) {
        self.resolved.take();
        let hosts: Vec<_> = self.hosts.take().into_values().collect();
        futures::future::join_all(hosts.iter().map(|host| host.connection.close())).await;
    }
}

fn vars_of(variables: &Variables, name: &str) -> Result<HostVars> {
    settings::with_defaults(&variables.host(name)?)
}

pub(crate) const GRACE: Duration = Duration::from_secs(1);

/// Asks all `hosts` at once. Once an answer is `enough`, the rest get only `grace` more, so a
/// dead host costs that and not a connection timeout. Answers keep the hosts' order.
pub(crate) async fn canvass<T>(
    hosts: &[Host],
    ask: impl AsyncFn(&Host) -> Result<T>,
    enough: impl Fn(&T) -> bool,
    grace: Duration,
) -> Vec<(&Host, Result<T>)> {
    let ask = &ask;
    let mut pending: FuturesUnordered<_> = hosts
        .iter()
        .enumerate()
        .map(|(index, host)| async move { (index, ask(host).await) })
        .collect();
    let mut answers = HashMap::new();
    let mut deadline = None;
    loop {
        let next = match deadline {
            Some(deadline) => timeout_at(deadline, pending.next()).await.ok().flatten(),
            None => pending.next().await,
        };
        let Some((index, answer)) = next else { break };
        if answer.as_ref().is_ok_and(&enough) {
            deadline.get_or_insert(Instant::now() + grace);
        }
        answers.insert(index, answer);
    }
    let silent = || Err(anyhow::anyhow!("it was slower to answer than another host"));
    hosts
        .iter()
        .enumerate()
        .map(|(index, host)| (host, answers.remove(&index).unwrap_or_else(silent)))
        .collect()
}

#[cfg(test)]
mod tests {
    use muster_inventory::{Keyring, Loader};

    use super::*;

    /// Each of `groups` has a folder in `group_vars` that sets `from_GROUP`, and `winner` to its name.
    fn fleet(hosts: &str, groups: &[&str]) -> (Fleet, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        for group in groups {
            let own = folder.path().join("group_vars").join(group);
            std::fs::create_dir_all(&own).unwrap();
            let text = format!("{{from_{}: true, winner: {group}}}", group.replace('-', "_dash_"));
            std::fs::write(own.join("main.yml"), text).unwrap();
        }
        let file = folder.path().join("hosts.ini");
        std::fs::write(&file, hosts).unwrap();
        let loader = Loader::new(&Config::default(), Keyring::default()).unwrap();
        let mut inventory = Inventory::load(loader, &[file.display().to_string()], None).unwrap();
        derive_groups(&mut inventory).unwrap();
        let variables = Variables::new(inventory, Map::default()).unwrap();
        (
            Fleet::new(&variables, None, ConnectionFlags::default(), Config::default()).unwrap(),
            folder,
        )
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
            let new = Newcomer { name: "new".into(), groups: Vec::new(), vars: Map::default() };
            let pooled = listed.with_workers(&[new], "the pool").unwrap();
            let moved = source.receiving(&["moved".into()], Some(&listed)).unwrap();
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
    fn today_s_name_wins_over_the_old_one_and_an_unused_old_name_is_no_group() {
        let (fleet, _folder) = fleet("[kube_node]\nw1", &["k8s-cluster", "k8s_cluster"]);
        assert_eq!(value(&fleet, "w1", "winner"), r#""k8s_cluster""#);
        assert_eq!(
            value(&fleet, "w1", "group_names"),
            r#"["k8s-cluster","k8s_cluster","kube_node"]"#
        );
    }
}
