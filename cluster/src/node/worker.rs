//! A host, examined and judged.

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::{Result, anyhow, ensure};
use muster_events::Kind;
use muster_inventory::HostVars;
use muster_runner::Host;
use muster_tasks::Facts;

use super::{Installation, Membership, State};
use crate::api::Node;
use crate::cluster::share_an_authority;
use crate::settings::{self, Read};
use crate::site::Site;

/// What stands for a machine that does not exist yet, until it puts in its own.
pub struct Unseen {
    pub name: &'static str,
    pub address: Ipv4Addr,
    pub address6: Ipv6Addr,
}

/// The addresses are reserved for documentation.
pub const UNSEEN: Unseen = Unseen {
    name: "muster-unseen",
    address: Ipv4Addr::new(203, 0, 113, 254),
    address6: Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0xfffe),
};

pub struct Worker {
    pub host: Host,
    /// With the host's facts.
    pub vars: HostVars,
    pub facts: Facts,
    pub membership: Membership,
    pub installation: Installation,
    /// Its Node's name, now or to be.
    pub name: String,
    pub state: State,
    /// It is described as it will be once `move` has reset it.
    pub is_moving: bool,
}

impl Worker {
    /// Takes one round trip, unless the host's files refer to others.
    pub async fn examine(site: &Site<'_>, host: &Host) -> Result<Self> {
        let cluster = &site.cluster;
        let vars = site.vars(&host.name)?;
        let probes =
            vec![Facts::probe(), Membership::probe(), Installation::probe(&vars, cluster)?];
        let [facts, membership, installation] = (host.target.read_each(probes).await?)
            .try_into()
            .map_err(|_| anyhow!("the reply is garbled"))?;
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
        let own_name = membership.node_name.clone().filter(|name| cluster.nodes.contains_key(name));
        let name = own_name.unwrap_or(listed_name);
        let same_cluster =
            membership.authorities.is_empty() || cluster.trusts_any(&membership.authorities);
        let state = State::judge(&membership, &facts, same_cluster, cluster.nodes.get(&name));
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

    /// A blank machine of this one's kind, with stand-ins for its name and addresses.
    pub fn unseen_twin(&self, site: &Site<'_>) -> Result<Self> {
        let Unseen { name, address, address6 } = UNSEEN;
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

    pub fn is_unseen(&self) -> bool {
        self.name == UNSEEN.name
    }

    pub fn announce(&self) {
        self.host.run.emit(Kind::HostJudged {
            host: self.host.name.clone(),
            state: self.state.name().into(),
            detail: self.state.meaning(&self.name),
        });
    }

    pub fn node<'a>(&self, site: &'a Site<'_>) -> Option<&'a Node> {
        site.cluster.nodes.get(&self.name)
    }

    pub fn is_joining(&self) -> bool {
        !matches!(self.state, State::Joined | State::Cloned | State::Foreign)
    }

    /// Whether it does, or is to do, without kubeadm.
    pub fn is_direct(&self) -> bool {
        match self.state {
            State::Joined | State::Unfinished => self.membership.direct,
            _ => self.vars.filled("muster_join").is_ok_and(|way| way.as_deref() == Some("direct")),
        }
    }

    pub fn is_control_plane(&self, site: &Site<'_>) -> bool {
        self.membership.control_plane || site.fleet.control_plane.contains(&self.host.name)
    }
}
