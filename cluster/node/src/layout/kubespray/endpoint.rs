//! Choosing between the local proxy, a load balancer and a control-plane host.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use serde::Deserialize;
use url::Url;

use super::api_proxy::{ApiProxy, Upstream};
use super::hosts_file;
use crate::host::Installation;
use crate::layout::context::LayoutContext;
use crate::layout::peer::Peer;
use crate::layout::route::{Route, is_local};
use crate::settings::Read;
use crate::view::ClusterView;

const NAME_VARIABLE: &str = "apiserver_loadbalancer_domain_name";
/// The load balancer's default name up to kubespray 2.29. No DNS server resolves it.
const LEGACY_DEFAULT_NAME: &str = "lb-apiserver.kubernetes.local";

#[derive(Deserialize)]
struct Balancer {
    address: Option<String>,
    port: Option<u16>,
}

/// Returns the route, and the local proxy if the node is to run one.
pub fn route(context: LayoutContext<'_>, peers: &[Peer]) -> Result<(Route, Option<ApiProxy>)> {
    let LayoutContext { view, vars, worker, .. } = context;
    let peer_worker = peers.iter().find(|peer| !peer.control_plane).map(|peer| &peer.worker);
    let example = if worker.is_joining() { peer_worker } else { Some(worker) };
    let example = example.map(|worker| &worker.installation);
    let port: u16 = vars.required("kube_apiserver_port")?;
    let upstreams = upstreams(view, port);
    let endpoint = &view.spec().endpoint;
    let is_upstream =
        |url: &Url| upstreams.iter().any(|(_, server)| url_of(server).as_ref() == Some(url));

    let balancer: Option<Balancer> = vars.get("loadbalancer_apiserver")?;
    let has_proxy = match example {
        Some(example) => {
            ApiProxy::runs_on(example) || example.server().is_some_and(|server| is_local(&server))
        }
        None => {
            view.addons().iter().any(|addons| addons.api_proxy.is_some()) || is_upstream(endpoint)
        }
    };
    let local =
        vars.get("loadbalancer_apiserver_localhost")?.unwrap_or(balancer.is_none() && has_proxy);
    let proxy = local.then(|| ApiProxy::read(context, example, upstreams.clone())).transpose()?;

    // Since kubespray 2.30, a cluster with both a load balancer and the proxy has localhost as the
    // balancer's name, so the balancer is bypassed.
    let is_bypassed = match vars.filled(NAME_VARIABLE)? {
        Some(name) => name == "localhost" || name == "127.0.0.1",
        None => example
            .and_then(Installation::server)
            .map_or(is_local(endpoint), |server| is_local(&server)),
    };
    let mut route = match (balancer.filter(|_| !(local && is_bypassed)), &proxy) {
        (Some(balancer), _) => through_balancer(context, &balancer, port, peers, example)?,
        (None, None) if !is_upstream(endpoint) => {
            let balancer = Balancer { address: None, port: endpoint.port_or_known_default() };
            through_balancer(context, &balancer, port, peers, example)?
        }
        // The cluster's endpoint is tried last, because it is the first control-plane host, which
        // may be down.
        (None, _) => Route {
            api_urls: by_health(view, &upstreams)
                .chain([endpoint.clone()])
                .collect::<indexmap::IndexSet<_>>()
                .into_iter()
                .collect(),
            server: proxy
                .as_ref()
                .map(|proxy| format!("https://localhost:{}", proxy.port).parse())
                .transpose()?,
            has_proxy: false,
            balancer: None,
        },
    };
    route.has_proxy = proxy.is_some();
    Ok((route, proxy))
}

fn url_of(server: &SocketAddr) -> Option<Url> {
    format!("https://{server}").parse().ok()
}

/// Returns the inventory's control-plane hosts, and then any others that the cluster has.
fn upstreams(view: &dyn ClusterView, port: u16) -> Vec<Upstream> {
    let names = view.control_plane_hosts();
    let listed = names
        .iter()
        .filter(|name| !view.was_removed(name))
        .map(|name| view.host_address(name))
        .filter_map(|host| Some((host.name, host.address?)));
    let mut all: Vec<(String, IpAddr)> = listed.collect();
    let listed_nodes: Vec<_> = names.iter().filter_map(|name| view.listed_name(name)).collect();
    for node in view.nodes().values().filter(|node| node.is_control_plane()) {
        let is_listed = listed_nodes.contains(&node.name)
            || all.iter().any(|(_, address)| node.addresses.contains(address));
        let address = node.addresses.first().filter(|_| !is_listed);
        all.extend(address.map(|address| (node.name.clone(), *address)));
    }
    all.into_iter().map(|(name, address)| (name, SocketAddr::new(address, port))).collect()
}

fn by_health(view: &dyn ClusterView, upstreams: &[Upstream]) -> impl Iterator<Item = Url> {
    let in_use = view.control_plane_in_use();
    let mut sorted = upstreams.to_vec();
    sorted.sort_by_key(|(name, _)| {
        let node = view.listed_node(name).or(view.nodes().get(name));
        (Some(name.as_str()) != in_use, !node.is_some_and(|node| node.ready))
    });
    sorted.into_iter().filter_map(|(_, server)| url_of(&server))
}

fn through_balancer(
    context: LayoutContext<'_>,
    balancer: &Balancer,
    api_port: u16,
    peers: &[Peer],
    example: Option<&Installation>,
) -> Result<Route> {
    let vars = context.vars;
    let cluster = context.view.spec();
    let named_by_cluster = cluster.endpoint.domain().map(str::to_owned);
    let name = vars.filled(NAME_VARIABLE)?.or(named_by_cluster).or(balancer.address.clone());
    let name = name.unwrap_or_else(|| cluster.endpoint.host_str().unwrap_or_default().to_owned());
    let host =
        if name.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{name}]") } else { name.clone() };
    let server: Url = format!("https://{host}:{}", balancer.port.unwrap_or(api_port))
        .parse()
        .ok()
        .filter(|server: &Url| server.path() == "/")
        .with_context(|| {
            format!("{}: '{name}' is not a host's name", vars.name_with_origin(NAME_VARIABLE))
        })?;

    let mut installations =
        example.into_iter().chain(peers.iter().map(|peer| &peer.worker.installation));
    let known = installations.find_map(|installation| hosts_file::address_of(installation, &name));
    let is_written = vars.get("populate_loadbalancer_apiserver_to_hosts_file")?;
    let is_written = is_written
        .unwrap_or(known.is_some() || (name == LEGACY_DEFAULT_NAME && context.worker.is_joining()));
    let address = balancer.address.as_ref().and_then(|address| address.parse().ok()).or(known);
    let entry = address
        .filter(|_| is_written && server.domain().is_some() && !is_local(&server))
        .map(|address| (name, address));
    // If the inventory sets none of these variables, a joined node keeps the server that it uses
    // now.
    let is_stated = vars.sets_any(&[
        "loadbalancer_apiserver",
        NAME_VARIABLE,
        "loadbalancer_apiserver_localhost",
    ]);
    let kept = (is_stated || context.worker.is_joining()).then(|| server.clone());
    Ok(Route { api_urls: vec![server], server: kept, has_proxy: false, balancer: entry })
}
