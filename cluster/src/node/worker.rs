//! A host, with its facts and its state in the cluster.

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::{Result, anyhow, ensure};
use muster_cluster_api::Node;
use muster_events::Kind;
use muster_inventory::HostVars;
use muster_runner::Host;
use muster_tasks::Facts;

use super::installation::Installation;
use super::membership::Membership;
use super::state::State;
use crate::cluster::share_an_authority;
use crate::settings::{self, Read};
use crate::site::Site;

/// The name and addresses that stand in for a machine that does not exist yet. The machine later
/// replaces them with its own.
pub struct Placeholder {
    pub name: &'static str,
    pub address: Ipv4Addr,
    pub address6: Ipv6Addr,
}

/// The addresses are reserved for documentation.
pub const PLACEHOLDER: Placeholder = Placeholder {
    name: "muster-unseen",
    address: Ipv4Addr::new(203, 0, 113, 254),
    address6: Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0xfffe),
};

pub struct Worker {
    pub host: Host,
    /// The host's variables, including its facts.
    pub vars: HostVars,
    pub facts: Facts,
    pub membership: Membership,
    pub installation: Installation,
    /// The name that its Node has, or will have.
    pub name: String,
    pub state: State,
    /// Whether `move` is taking the host from another cluster. The other fields then describe it as
    /// it will be once it has been reset.
    pub is_moving: bool,
}

impl Worker {
    /// Reads the host's facts and files, and determines its state. This takes one round trip,
    /// unless the host's files refer to others.
    pub async fn examine(site: &Site<'_>, host: &Host) -> Result<Self> {
        let cluster = &site.cluster;
        let vars = site.vars(&host.name)?;
        let probes =
            vec![Facts::probe(), Membership::probe(), Installation::probe(&vars, cluster)?];
        let replies = host.target.read_each(probes).await?;
        let [facts, membership, installation] =
            replies.try_into().map_err(|_| anyhow!("the reply is garbled"))?;
        let facts = Facts::parse(&facts);
        let mut membership = Membership::parse(&membership);
        let mut installation = Installation::parse(installation);
        let is_moving = share_an_authority(&membership.authorities, site.moves_from);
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
        installation.follow_references(&host.target, &vars).await?;
        let listed_name = settings::node_name(&vars)?;
        // A worker that was joined by hand may go by its host name and not the inventory's.
        let certificate_name =
            membership.node_name.clone().filter(|name| cluster.nodes.contains_key(name));
        let name = certificate_name.unwrap_or(listed_name);
        let same_cluster =
            membership.authorities.is_empty() || cluster.trusts_any(&membership.authorities);
        let state = State::classify(&membership, &facts, same_cluster, cluster.nodes.get(&name));
        let state = if is_moving && state == State::Abandoned { State::New } else { state };
        Ok(Self {
            host: host.clone(),
            vars,
            facts,
            membership,
            installation,
            name,
            state,
            is_moving,
        })
    }

    /// A blank machine of the same kind as this one, with placeholders for its name and addresses.
    pub fn to_placeholder(&self, site: &Site<'_>) -> Result<Self> {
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
        Ok(Self {
            host: site.fleet.host(site.run, name)?,
            vars: settings::with_host_facts(&site.vars(name)?, &facts),
            facts,
            membership: Membership::default(),
            installation: self.installation.without_files(),
            name: name.into(),
            state: State::New,
            is_moving: false,
        })
    }

    pub fn is_placeholder(&self) -> bool {
        self.name == PLACEHOLDER.name
    }

    pub fn announce(&self) {
        self.host.run.emit(Kind::HostJudged {
            host: self.host.name.clone(),
            state: self.state.name().into(),
            detail: self.state.description(&self.name),
        });
    }

    pub fn node<'a>(&self, site: &'a Site<'_>) -> Option<&'a Node> {
        site.cluster.nodes.get(&self.name)
    }

    pub fn is_joining(&self) -> bool {
        !matches!(self.state, State::Joined | State::Cloned | State::Foreign)
    }

    /// Whether the host was joined, or is to be joined, without kubeadm.
    pub fn is_direct(&self) -> bool {
        match self.state {
            State::Joined | State::Unfinished => self.membership.direct,
            _ => self
                .vars
                .filled("muster_join")
                .is_ok_and(|method| method.as_deref() == Some("direct")),
        }
    }

    pub fn is_control_plane(&self, site: &Site<'_>) -> bool {
        self.membership.control_plane || site.fleet.control_plane.contains(&self.host.name)
    }
}
