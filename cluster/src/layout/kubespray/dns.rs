//! The host's own resolver. It is pointed at the cluster's DNS only once the Node is Ready,
//! because until then that would fail the pulls that bring the DNS up.

use anyhow::Result;
use indexmap::IndexSet;
use muster_tasks::Family;
use muster_tasks::modules::{File, Guarded};
use serde_json::json;

use super::resolv_conf::{self, ClusterDns, ENTRIES, MOST_SERVERS, Settings};
use super::text::{if_due, statement_differences};
use super::{kubelet, network_manager};
use crate::layout::blueprint::Step;
use crate::layout::document::Document;
use crate::layout::formats::Format;
use crate::layout::{Blueprint, Moment, Order, Witness};
use crate::node::{Installation, State, Worker};
use crate::settings::Read;

pub(super) const RESOLV_CONF: &str = "/etc/resolv.conf";
const RESOLVED: &str = "/etc/systemd/resolved.conf.d/kubespray.conf";
pub(super) const MANAGER: &str = "/etc/NetworkManager/conf.d/dns.conf";
const DHCLIENT: [&str; 2] = ["/etc/dhcp/dhclient.conf", "/etc/dhclient.conf"];
pub(super) const FILES: [&str; 5] = [RESOLV_CONF, RESOLVED, MANAGER, DHCLIENT[0], DHCLIENT[1]];

#[derive(Clone)]
struct Resolver {
    /// Empty until the Node is Ready.
    cluster: Vec<String>,
    /// The inventory's.
    stated: Vec<String>,
    /// What the host came with.
    own: Settings,
    upstream: Vec<String>,
    /// What tells the cluster's entries from the host's.
    added: ClusterDns,
    search: Vec<String>,
    options: Vec<String>,
}

fn uses_cluster_dns(host: &Installation) -> bool {
    let manager = host.file(MANAGER).filter(|_| host.network_manager_sets_dns());
    host.file(RESOLVED).is_some()
        || !network_manager::list(manager.unwrap_or_default(), network_manager::SEARCHES).is_empty()
        || host.file(RESOLV_CONF).is_some_and(|text| ENTRIES.inside(text).is_some())
}

/// The cluster's servers are `wanted`, and those that the host's kubelet names now.
pub(super) fn cluster_dns(worker: &Worker, wanted: &[String]) -> Result<ClusterDns> {
    let config = worker.installation.file(kubelet::CONFIG.path);
    let config = config.and_then(|text| Format::Yaml.read(text)).unwrap_or_default().to_value();
    let present: Vec<String> =
        serde_json::from_value(config["clusterDNS"].clone()).unwrap_or_default();
    let domain = match config["clusterDomain"].as_str() {
        Some(domain) => domain.to_owned(),
        None => worker.vars.filled("dns_domain")?.unwrap_or_default(),
    };
    let list = |name| worker.vars.or_default::<Vec<String>>(name);
    let stated =
        unique(&[&list("nameservers")?, &list("cloud_resolver")?, &list("upstream_dns_servers")?]);
    Ok(ClusterDns { servers: unique(&[wanted, &present]), domain, stated })
}

/// The host's own settings, from the file that its resolver is set through.
fn own_settings(order: Order<'_>) -> Settings {
    let host = &order.worker.installation;
    let text = host.file(RESOLV_CONF).unwrap_or_default();
    let mut own = Settings { servers: Settings::read(text).servers, ..Settings::of_host(text) };
    // These two write resolv.conf themselves. resolved keeps each link's search domains anyway.
    if host.runs_resolved() || (host.network_manager_sets_dns() && order.is_joined()) {
        own.search.clear();
        own.options.clear();
    }
    if let Some(manager) = host.file(MANAGER).filter(|_| host.network_manager_sets_dns()) {
        let found = network_manager::own_settings(manager);
        own.search.extend(found.search);
        own.options.extend(found.options);
    }
    own
}

pub(super) fn configure_resolver(
    blueprint: &mut Blueprint,
    order: Order<'_>,
    kubelet: &Document,
    witnesses: &[&Witness],
) -> Result<()> {
    let vars = order.vars;
    let installation = &order.worker.installation;
    if installation.runs_network_manager() && !order.is_joined() {
        keep_network_manager_off(blueprint, order)?;
    }
    let is_usual = match order.is_joined() {
        true => uses_cluster_dns(installation),
        false => {
            witnesses.first().is_none_or(|witness| uses_cluster_dns(&witness.worker.installation))
        }
    };
    let is_on = vars.required::<String>("resolvconf_mode")? == "host_resolvconf"
        && vars.required::<String>("dns_mode")? != "none"
        && (is_usual || vars.states(&["resolvconf_mode"]));
    let cluster = kubelet.get("clusterDNS").cloned().map(serde_json::from_value::<Vec<String>>);
    let Some(Ok(cluster)) = cluster.filter(|_| is_on) else { return Ok(()) };

    let late = Resolver::read(order, cluster)?;
    if !order.is_joined() && order.worker.state != State::Unfinished {
        late.warn_of_unused_servers(order);
        let early = Resolver { cluster: Vec::new(), ..late.clone() };
        early.install(blueprint.step(Moment::Start, "set the host's name servers"), order)?;
    }
    late.install(blueprint.step(Moment::Ready, "point the host at the cluster's DNS"), order)
}

fn keep_network_manager_off(blueprint: &mut Blueprint, order: Order<'_>) -> Result<()> {
    let file = |name: &str, interfaces: &[&str]| {
        let list: Vec<_> = interfaces.iter().map(|name| format!("interface-name:{name}")).collect();
        let text = format!("[keyfile]\nunmanaged-devices+={}\n", list.join(";"));
        File::new(format!("/etc/NetworkManager/conf.d/{name}.conf"), text).restorable()
    };
    let step = blueprint.step(Moment::Start, "keep NetworkManager off the cluster's interfaces");
    step.add(file("k8s", &["kube-ipvs0", "nodelocaldns"]));
    if order.vars.required::<String>("kube_network_plugin")? == "calico" {
        step.add(file("calico", &["cali*", "tunl*", "vxlan.calico", "vxlan-v6.calico"]));
    }
    step.add(reload_network_manager());
    Ok(())
}

/// A restart could drop the address that SSH uses.
fn reload_network_manager() -> Guarded {
    let summary = "have NetworkManager read its files again".to_owned();
    Guarded::new(summary, "field due", "systemctl reload NetworkManager", &[])
}

fn unique(lists: &[&[String]]) -> Vec<String> {
    lists.concat().into_iter().collect::<IndexSet<_>>().into_iter().collect()
}

impl Resolver {
    fn read(order: Order<'_>, cluster: Vec<String>) -> Result<Self> {
        let vars = order.vars;
        let list = |name| vars.or_default::<Vec<String>>(name);
        let domain: String = vars.required("dns_domain")?;
        let mut search = list("searchdomains")?;
        if search.is_empty() || !vars.or_default::<bool>("remove_default_searchdomains")? {
            search.splice(0..0, [format!("default.svc.{domain}"), format!("svc.{domain}")]);
        }
        let added = ClusterDns { domain, ..cluster_dns(order.worker, &cluster)? };
        let mut own = own_settings(order);
        let keeps_own = !vars.or_default::<bool>("disable_host_nameservers")?;
        own.servers.retain(|server| keeps_own && !added.servers.contains(server));
        let own_search = Vec::from_iter(own.search.iter().map(String::as_str));
        own.search =
            added.other_search_domains(&own_search).into_iter().map(String::from).collect();
        let mut options = Vec::new();
        for (name, variable) in
            [("ndots:", "ndots"), ("timeout:", "dns_timeout"), ("attempts:", "dns_attempts")]
        {
            let host_s = own.options.extract_if(.., |option| option.starts_with(name)).last();
            let host_s = host_s.filter(|_| !vars.states(&[variable]));
            options.push(host_s.unwrap_or(format!("{name}{}", vars.required::<u32>(variable)?)));
        }
        Ok(Self {
            stated: [list("nameservers")?, list("cloud_resolver")?].concat(),
            upstream: list("upstream_dns_servers")?,
            options: unique(&[&options, &own.options]),
            own,
            cluster,
            added,
            search,
        })
    }

    fn all_servers(&self) -> Vec<String> {
        match unique(&[&self.cluster, &self.stated, &self.own.servers]) {
            none if none.is_empty() => self.upstream.clone(),
            servers => servers,
        }
    }

    fn servers(&self) -> Vec<String> {
        self.all_servers().into_iter().take(MOST_SERVERS).collect()
    }

    fn all_search_domains(&self) -> Vec<String> {
        unique(&[&self.search, &self.own.search])
    }

    fn warn_of_unused_servers(&self, order: Order<'_>) {
        let unused: Vec<_> = self.all_servers().into_iter().skip(MOST_SERVERS).collect();
        if !unused.is_empty() && !order.worker.installation.runs_resolved() {
            order.worker.host.warn(format!(
                "a resolver asks only {MOST_SERVERS} name servers, so as a node it does not use {}",
                unused.join(", ")
            ));
        }
    }

    fn install(&self, step: &mut Step, order: Order<'_>) -> Result<()> {
        let host = &order.worker.installation;
        if host.runs_resolved() {
            let line = |words: &[String]| words.join(" ");
            let settings = json!({ "Resolve": {
                "DNS": line(&self.cluster), "FallbackDNS": [line(&unique(&[&self.upstream, &self.stated]))],
                "Domains": line(&self.search), "DNSSEC": "no", "Cache": "no-negative",
                "DNSStubListener": order.vars.or_default::<bool>("systemd_resolved_disable_stub_listener")?.then_some("no"),
            } });
            step.add_all(Format::Unit.file(
                RESOLVED,
                &Document::of(settings),
                order.own_file(RESOLVED),
            )?);
            step.running("systemd-resolved.service", &[RESOLVED]);
        }
        if host.network_manager_sets_dns() {
            let mut servers = self.servers();
            // With resolved's stub among them, the two would ask each other.
            if host.runs_resolved()
                && self.all_servers().iter().any(|server| server == "127.0.0.53")
            {
                servers.clear();
            }
            let keys = [
                (network_manager::SERVERS, servers),
                (network_manager::OPTIONS, self.options.clone()),
                (network_manager::SEARCHES, self.all_search_domains()),
            ];
            let added = self.added.clone();
            let own = self.own.clone();
            let edit = move |text: &str| network_manager::with_keys(text, &keys, &own, &added);
            if let Some(file) = edited_file(order, MANAGER, edit) {
                step.add(file.mode(0o600)).add(reload_network_manager());
            }
        } else if !host.runs_resolved() {
            let servers: String =
                self.servers().iter().map(|server| format!("nameserver {server}\n")).collect();
            let lines = format!(
                "domain {}\nsearch {}\n{servers}options {}\n",
                self.added.domain,
                self.all_search_domains().join(" "),
                self.options.join(" ")
            );
            let added = self.added.clone();
            let edit = move |text: &str| resolv_conf::with_block(text, &lines, &added);
            step.add_all(edited_file(order, RESOLV_CONF, edit));
        }
        if let Some(path) = DHCLIENT.into_iter().find(|path| host.file(path).is_some()) {
            let lines = self.dhclient_lines();
            let edit = move |text: &str| ENTRIES.put(&ENTRIES.without(text), &lines, true);
            step.add_all(edited_file(order, path, edit));
            step.add_all((!order.is_joined()).then(|| self.dhclient_hook(order)));
        }
        Ok(())
    }

    fn dhclient_lines(&self) -> String {
        let mut servers =
            if self.cluster.is_empty() { unique(&[&self.stated]) } else { self.servers() };
        servers.truncate(MOST_SERVERS);
        let servers = (!servers.is_empty())
            .then(|| format!("supersede domain-name-servers {};\n", servers.join(",")));
        format!(
            "{}supersede domain-name \"{}\";\nsupersede domain-search \"{}\";\n",
            servers.unwrap_or_default(),
            self.added.domain,
            self.all_search_domains().join("\",\"")
        )
    }

    /// dhclient writes resolv.conf anew, and has no setting for its options.
    fn dhclient_hook(&self, order: Order<'_>) -> File<'static> {
        let function =
            include_str!("dhclient_hook.sh").replace("@OPTIONS@", &self.options.join(" "));
        let (path, end) = match order.worker.facts.family {
            Some(Family::RedHat) => ("dhclient.d/zdnsupdate.sh", "zdnsupdate_restore() { :; }"),
            _ => (
                "dhclient-exit-hooks.d/zdnsupdate",
                r#"[ "$reason" != BOUND ] || zdnsupdate_config"#,
            ),
        };
        File::new(format!("/etc/dhcp/{path}"), format!("{function}{end}\n")).mode(0o755)
    }
}

/// On a joined node it is due only if `edit` changes more than spacing, order and comments.
fn edited_file(
    order: Order<'_>,
    path: &str,
    edit: impl Fn(&str) -> String + 'static,
) -> Option<File<'static>> {
    let tight = |text: &str| text.replace(", ", ",").replace(" = ", "=").replace('"', "");
    let reason = order
        .own_file(path)
        .map(|present| statement_differences(&tight(present), &tight(&edit(present))));
    let file = File::edit(path, move |text| Ok(Some(edit(text.unwrap_or_default()))));
    if_due(file, reason)
}
