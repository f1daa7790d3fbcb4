//! A host, examined and judged.

use anyhow::{Result, anyhow, ensure};
use muster_events::Kind;
use muster_inventory::HostVars;
use muster_runner::Host;
use muster_tasks::Facts;

use super::{Installation, Membership, State};
use crate::api::Node;
use crate::settings;
use crate::site::Site;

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
}

impl Worker {
    /// Takes one round trip.
    pub async fn examine(site: &Site<'_>, host: &Host) -> Result<Self> {
        let (cluster, vars) = (&site.cluster, site.vars(&host.name)?);
        let probes =
            vec![Facts::probe(), Membership::probe(), Installation::probe(&vars, cluster)?];
        let [facts, membership, installation] = (host.target.read_each(probes).await?)
            .try_into()
            .map_err(|_| anyhow!("the reply is garbled"))?;
        let (facts, membership) = (Facts::parse(&facts), Membership::parse(&membership));
        ensure!(
            facts.is_root,
            "muster needs root here: log in as root, or leave ansible_become on"
        );
        let vars = settings::with_host_facts(&vars, &facts);
        let listed_name = settings::node_name(&vars)?;
        // A worker that was joined by hand may go by its host name and not the inventory's.
        let own_name = membership.node_name.clone().filter(|name| cluster.nodes.contains_key(name));
        let name = own_name.unwrap_or(listed_name);
        let same_cluster =
            membership.authorities.is_empty() || cluster.trusts_any(&membership.authorities);
        let state = State::judge(&membership, &facts, same_cluster, cluster.nodes.get(&name));
        let installation = Installation::parse(installation);
        Ok(Self { host: host.clone(), vars, facts, membership, installation, name, state })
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

    pub fn is_control_plane(&self, site: &Site<'_>) -> bool {
        self.membership.control_plane || site.fleet.control_plane.contains(&self.host.name)
    }
}
