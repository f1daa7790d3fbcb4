//! `/etc/hosts`: the load balancer's name, and up to kubespray 2.28 every host of the cluster.

use std::collections::HashSet;
use std::net::IpAddr;

use anyhow::Result;
use muster_tasks::modules::{File, with_final_newline};

use super::text::{Block, statement_differences};
use crate::host::Installation;
use crate::layout::blueprint::{Blueprint, JoinStage};
use crate::layout::context::LayoutContext;
use crate::layout::peer::Peer;
use crate::layout::route::Route;
use crate::settings::Read;

pub(super) const PATH: &str = "/etc/hosts";
const HOSTS: Block = Block("Ansible inventory hosts");

fn address_in(text: &str, name: &str) -> Option<IpAddr> {
    text.lines().find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = words.next()?.parse().ok()?;
        words.any(|word| word == name).then_some(address)
    })
}

pub(super) fn address_of(host: &Installation, name: &str) -> Option<IpAddr> {
    address_in(host.file(PATH)?, name)
}

pub(super) fn list_hosts(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    route: &Route,
    peers: &[&Peer],
) -> Result<()> {
    let present = context.worker.installation.file(PATH).unwrap_or_default();
    let peer_block =
        peers.iter().find_map(|peer| HOSTS.inside(peer.worker.installation.file(PATH)?));
    let example = HOSTS.inside(present).or(peer_block.filter(|_| !context.is_joined()));
    let mut wanted = present.to_owned();
    if context.vars.get("populate_inventory_to_hosts_file")?.unwrap_or(example.is_some()) {
        wanted = HOSTS.put(&wanted, &with_every_host(context, example.unwrap_or_default())?, false);
    }
    if let Some((name, address)) = &route.balancer
        && address_in(&wanted, name) != Some(*address)
    {
        wanted = with_address(&wanted, name, *address);
    }
    if let Some(reason) = statement_differences(present, &wanted) {
        let present = present.to_owned();
        let edit = move |text: Option<&str>| {
            anyhow::ensure!(
                text.unwrap_or_default() == present,
                "something else has just changed it; run again"
            );
            Ok(Some(wanted.clone()))
        };
        blueprint
            .step(JoinStage::Start, "list the cluster's hosts")
            .add(File::edit(PATH, edit).because(reason).restorable());
    }
    Ok(())
}

/// Returns `text` with `address` as the only address of `name`. The other names on its old lines
/// keep their addresses.
fn with_address(text: &str, name: &str, address: IpAddr) -> String {
    let without_name = |line: &str| {
        let words: Vec<_> = line.split('#').next().unwrap_or(line).split_whitespace().collect();
        let others: Vec<_> = words.iter().copied().filter(|word| *word != name).collect();
        match others.len() {
            count if count == words.len() => line.to_owned(),
            ..=1 => String::new(),
            _ => others.join(" ") + "\n",
        }
    };
    let others: String = text.split_inclusive('\n').map(without_name).collect();
    format!("{}{address} {name}\n", with_final_newline(&others))
}

/// Returns the lines of `known`, plus a line for each host that it lacks or lists at an old
/// address.
fn with_every_host(context: LayoutContext<'_>, known: &str) -> Result<String> {
    let domain: String = context.vars.required("dns_domain")?;
    let listed = context.view.host_addresses().iter();
    let hosts = listed.filter_map(|host| Some((host.address?, host.name.split('.').next()?)));
    // Hosts are matched by address, because one may be listed under its system host name, which
    // only its facts would reveal.
    let listed: HashSet<_> =
        known.lines().filter_map(|line| line.split_whitespace().next()).collect();
    let new: Vec<_> =
        hosts.filter(|(address, _)| !listed.contains(address.to_string().as_str())).collect();
    let names: HashSet<_> = new.iter().map(|(_, name)| *name).collect();
    let kept = known
        .lines()
        .filter(|line| line.split_whitespace().last().is_none_or(|name| !names.contains(name)));
    let lines = new.iter().map(|(address, name)| format!("{address} {name}.{domain} {name}\n"));
    Ok(kept.map(|line| format!("{line}\n")).chain(lines).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changing_the_balancer_address_keeps_other_names() {
        let present = "# lb\n192.0.2.1 lb\n192.0.2.2 git lb\n192.0.2.3 lb db";
        let wanted = "# lb\n192.0.2.2 git\n192.0.2.3 db\n192.0.2.9 lb\n";
        assert_eq!(with_address(present, "lb", "192.0.2.9".parse().unwrap()), wanted);
    }
}
