//! Examining a host.

use anyhow::{Result, anyhow, ensure};
use muster_cluster_node::cluster::share_an_authority;
use muster_cluster_node::host::{
    Installation, Membership, ObservedHost, PLACEHOLDER, Placeholder, Role, State,
};
use muster_cluster_node::settings::{self, Read};
use muster_cluster_node::{containerd, layout};
use muster_events::Kind;
use muster_inventory::HostVars;
use muster_runner::Host;
use muster_tasks::modules::File;
use muster_tasks::{Facts, Module, Target};

use super::host::read_imports;
use super::snapshot::Snapshot;

/// A host that has been examined: its connection, and what was observed of it.
pub struct Worker {
    pub host: Host,
    pub observed: ObservedHost,
}

impl std::ops::Deref for Worker {
    type Target = ObservedHost;

    fn deref(&self) -> &ObservedHost {
        &self.observed
    }
}

impl Worker {
    /// Reads the host's facts and files, and determines its state. This takes one round trip,
    /// unless the host's files refer to others.
    pub async fn examine(snapshot: &Snapshot<'_>, host: &Host) -> Result<Self> {
        let cluster = &snapshot.cluster;
        let vars = snapshot.vars(&host.name)?;
        let probes = vec![
            Facts::probe(),
            Membership::probe(),
            layout::installation_probe(&vars, &cluster.spec)?,
        ];
        let replies = host.target.read_each(probes).await?;
        let [facts, membership, installation] =
            replies.try_into().map_err(|_| anyhow!("the reply is garbled"))?;
        let facts = Facts::parse(&facts);
        let mut membership = Membership::parse(&membership);
        let mut installation = Installation::parse(installation);
        let is_moving = share_an_authority(&membership.authorities, snapshot.scope.moves_from);
        if is_moving {
            let control_plane = membership.control_plane;
            membership = Membership { leftovers: true, control_plane, ..Membership::default() };
            installation = installation.without_files();
        }
        ensure!(
            facts.is_root,
            "muster needs root here: log in as root, or leave ansible_become on"
        );
        let vars = settings::with_host_facts(&vars, &facts);
        read_referenced_files(&mut installation, &host.target, &vars).await?;
        let listed_name = settings::node_name(&vars)?;
        // A worker that was joined by hand may go by its host name and not the inventory's.
        let certificate_name =
            membership.node_name.clone().filter(|name| cluster.nodes.contains_key(name));
        let name = certificate_name.unwrap_or(listed_name);
        let same_cluster =
            membership.authorities.is_empty() || cluster.spec.trusts_any(&membership.authorities);
        let state = State::classify(&membership, &facts, same_cluster, cluster.nodes.get(&name));
        let state = if is_moving && state == State::Abandoned { State::New } else { state };
        let inventory_name = host.name.clone();
        let observed = ObservedHost {
            inventory_name,
            vars,
            facts,
            membership,
            installation,
            name,
            state,
            is_moving,
        };
        Ok(Self { host: host.clone(), observed })
    }

    /// A blank machine of the same kind as this one, with placeholders for its name and addresses.
    pub fn to_placeholder(&self, snapshot: &Snapshot<'_>) -> Result<Self> {
        let Placeholder { name, address, address6 } = PLACEHOLDER;
        let default_address = Some(address.into());
        let default_address6 = Some(address6.into());
        let facts = Facts {
            hostname: name.into(),
            machine_id: None,
            interfaces: Vec::new(),
            default_address,
            default_address6,
            ..self.facts.clone()
        };
        let host = snapshot.fleet.host(snapshot.run, name)?;
        let observed = ObservedHost {
            inventory_name: name.into(),
            vars: settings::with_host_facts(&snapshot.vars(name)?, &facts),
            facts,
            membership: Membership::default(),
            installation: self.installation.without_files(),
            name: name.into(),
            state: State::New,
            is_moving: false,
        };
        Ok(Self { host, observed })
    }

    /// This machine as it would be if it had never joined.
    pub fn into_blank(mut self) -> Self {
        self.observed.membership = Membership::default();
        self.observed.installation = self.observed.installation.without_files();
        self.observed.state = State::New;
        self
    }

    /// A host that runs a control plane has that role, even if the inventory lists it as a worker.
    pub fn role(&self, snapshot: &Snapshot<'_>) -> Role {
        match self.is_control_plane(snapshot) {
            true => Role::ControlPlane,
            false => snapshot.fleet.role(&self.host.name),
        }
    }

    /// For a command that changes joined nodes. A host whose join is unfinished is an error. Any
    /// other that is not a node gets a warning that it is skipped.
    pub fn is_node_or_warn(&self) -> Result<bool> {
        ensure!(self.state != State::Unfinished, "it is half joined; `muster scale` finishes that");
        let is_node = self.state == State::Joined;
        if !is_node {
            let state = self.state.name();
            self.host.warn(format!("it is skipped, because it is {state} and not a node"));
        }
        Ok(is_node)
    }

    pub fn announce(&self) {
        self.host.run.emit(Kind::HostJudged {
            host: self.host.name.clone(),
            state: self.state.name().into(),
            detail: self.state.description(&self.name),
        });
    }
}

/// Reads the further files that the probed ones refer to. Most hosts have none.
async fn read_referenced_files(
    installation: &mut Installation,
    target: &Target,
    vars: &HostVars,
) -> Result<()> {
    let config = installation.containerd_config();
    let referenced = [Some(config.clone()), layout::custom_resolv_conf(installation)];
    for path in referenced.into_iter().flatten().filter(|path| path != containerd::CONFIG) {
        let found = target.read(File::new(&path, "").probe()).await?;
        let text = found.bytes("content").and_then(|bytes| str::from_utf8(bytes).ok());
        installation.referenced_files.extend(text.map(|text| (path, text.to_owned())));
    }
    // An error in this variable is ignored here, since it is reported where the settings are
    // read.
    let configured = vars.filled("containerd_extra_args").ok().flatten().unwrap_or_default();
    let present = installation.file(&config).unwrap_or_default();
    let patterns = [present, &configured].map(|text| containerd::patterns_in(&config, text));
    installation.containerd_imports = read_imports(target, patterns.concat()).await?;
    Ok(())
}
