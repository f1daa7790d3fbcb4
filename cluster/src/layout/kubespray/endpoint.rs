//! Choosing between the local proxy, a load balancer and a control-plane host.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use serde::Deserialize;
use url::Url;

use super::{ApiProxy, hosts_file};
use crate::layout::route::is_local;
use crate::layout::{Order, Route, Witness};
use crate::node::Installation;
use crate::settings::{self, Read};
use crate::site::Site;

const NAME: &str = "apiserver_loadbalancer_domain_name";
/// What kubespray called the load balancer up to 2.29. No DNS knows it.
const INVENTED_NAME: &str = "lb-apiserver.kubernetes.local";

#[derive(Deserialize)]
struct Balancer {
    address: Option<String>,
    port: Option<u16>,
}

/// An API server, by its host's name.
pub(super) type Upstream = (String, SocketAddr);

pub(in crate::layout) fn route(order: Order<'_>, witnesses: &[Witness]) -> Result<Route> {
    let Order { site, vars, worker, .. } = order;
    let other =
        witnesses.iter().find(|witness| !witness.control_plane).map(|witness| &witness.worker);
    let example = if worker.is_joining() { other } else { Some(worker) };
    let example = example.map(|worker| &worker.installation);
    let port: u16 = vars.required("kube_apiserver_port")?;
    let upstreams = upstreams(site, port);
    let endpoint = &site.cluster.endpoint;
    let is_upstream =
        |url: &Url| upstreams.iter().any(|(_, server)| url_of(server).as_ref() == Some(url));

    let balancer: Option<Balancer> = vars.get("loadbalancer_apiserver")?;
    let has_proxy = match example {
        Some(example) => {
            ApiProxy::runs_on(example) || example.server().is_some_and(|server| is_local(&server))
        }
        None => {
            site.cluster.addons.iter().any(|addons| addons.api_proxy.is_some())
                || is_upstream(endpoint)
        }
    };
    let local =
        vars.get("loadbalancer_apiserver_localhost")?.unwrap_or(balancer.is_none() && has_proxy);
    let proxy = local.then(|| ApiProxy::read(order, example, upstreams.clone())).transpose()?;

    // Since 2.30, with both a balancer and the proxy, "the balancer's name" is localhost.
    let is_bypassed = match vars.filled(NAME)? {
        Some(name) => name == "localhost" || name == "127.0.0.1",
        None => {
            example.and_then(Installation::server).map_or(is_local(endpoint), |own| is_local(&own))
        }
    };
    let mut route = match (balancer.filter(|_| !(local && is_bypassed)), &proxy) {
        (Some(balancer), _) => through_balancer(order, &balancer, port, witnesses, example)?,
        (None, None) if !is_upstream(endpoint) => {
            let balancer = Balancer { address: None, port: endpoint.port_or_known_default() };
            through_balancer(order, &balancer, port, witnesses, example)?
        }
        // The cluster's own endpoint is its first host, which may be down.
        (None, _) => Route {
            doors: by_health(site, &upstreams)
                .chain([endpoint.clone()])
                .collect::<indexmap::IndexSet<_>>()
                .into_iter()
                .collect(),
            server: proxy
                .as_ref()
                .map(|proxy| format!("https://localhost:{}", proxy.port).parse())
                .transpose()?,
            proxy: None,
            balancer: None,
        },
    };
    route.proxy = proxy;
    Ok(route)
}

fn url_of(server: &SocketAddr) -> Option<Url> {
    format!("https://{server}").parse().ok()
}

/// The inventory's control-plane hosts, then any others that the cluster has.
fn upstreams(site: &Site<'_>, port: u16) -> Vec<Upstream> {
    let names = &site.fleet.control_plane;
    let listed = names
        .iter()
        .map(|name| site.listed(name))
        .filter_map(|host| Some((host.name, host.address?)));
    let mut all: Vec<(String, IpAddr)> = listed.collect();
    let listed_nodes: Vec<_> = names
        .iter()
        .filter_map(|name| settings::node_name(&site.fleet.vars(name).ok()?).ok())
        .collect();
    for node in site.cluster.nodes.values().filter(|node| node.is_control_plane()) {
        let is_listed = listed_nodes.contains(&node.name)
            || all.iter().any(|(_, own)| node.addresses.contains(own));
        all.extend(
            node.addresses
                .first()
                .filter(|_| !is_listed)
                .map(|address| (node.name.clone(), *address)),
        );
    }
    all.into_iter().map(|(name, address)| (name, SocketAddr::new(address, port))).collect()
}

fn by_health(site: &Site<'_>, upstreams: &[Upstream]) -> impl Iterator<Item = Url> {
    let in_use = site.control_plane.as_ref().map(|control_plane| &control_plane.host.name);
    let mut sorted = upstreams.to_vec();
    sorted.sort_by_key(|(name, _)| {
        let node = site.listed_node(name).or(site.cluster.nodes.get(name));
        (Some(name) != in_use, !node.is_some_and(|node| node.ready))
    });
    sorted.into_iter().filter_map(|(_, server)| url_of(&server))
}

fn through_balancer(
    order: Order<'_>,
    balancer: &Balancer,
    api_port: u16,
    witnesses: &[Witness],
    example: Option<&Installation>,
) -> Result<Route> {
    let vars = order.vars;
    let cluster = &order.site.cluster;
    let named_by_cluster = cluster.endpoint.domain().map(str::to_owned);
    let name = vars.filled(NAME)?.or(named_by_cluster).or(balancer.address.clone());
    let name = name.unwrap_or_else(|| cluster.endpoint.host_str().unwrap_or_default().to_owned());
    let host =
        if name.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{name}]") } else { name.clone() };
    let server: Url = format!("https://{host}:{}", balancer.port.unwrap_or(api_port))
        .parse()
        .ok()
        .filter(|server: &Url| server.path() == "/")
        .with_context(|| format!("{}: '{name}' is not a host's name", vars.place(NAME)))?;

    let mut members =
        example.into_iter().chain(witnesses.iter().map(|witness| &witness.worker.installation));
    let known = members.find_map(|member| hosts_file::address_of(member, &name));
    let is_written = vars.get("populate_loadbalancer_apiserver_to_hosts_file")?;
    let is_written = is_written
        .unwrap_or(known.is_some() || (name == INVENTED_NAME && order.worker.is_joining()));
    let address = balancer.address.as_ref().and_then(|address| address.parse().ok()).or(known);
    let entry = address
        .filter(|_| is_written && server.domain().is_some() && !is_local(&server))
        .map(|address| (name, address));
    // Where the inventory is silent, a joined node goes the way that it has always gone.
    let is_stated =
        vars.states(&["loadbalancer_apiserver", NAME, "loadbalancer_apiserver_localhost"]);
    let kept = (is_stated || order.worker.is_joining()).then(|| server.clone());
    Ok(Route { doors: vec![server], server: kept, proxy: None, balancer: entry })
}
