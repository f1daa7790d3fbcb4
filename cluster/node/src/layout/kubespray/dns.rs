//! The host's own resolver. It is pointed at the cluster's DNS only once the Node is Ready, because
//! an earlier switch would break the image pulls that bring that DNS up.

use anyhow::Result;
use indexmap::IndexSet;
use muster_tasks::Family;
use muster_tasks::modules::{File, Guarded};
use serde_json::json;

use super::resolv_conf::{self, ClusterDns, ENTRIES, MAX_SERVERS, RESOLV_CONF, Settings};
use super::text::{if_changed, statement_differences};
use super::{kubelet, network_manager};
use crate::document::Document;
use crate::host::{Installation, ObservedHost, State};
use crate::layout::blueprint::{Blueprint, JoinStage, Step, Warning};
use crate::layout::context::LayoutContext;
use crate::layout::formats::Format;
use crate::layout::peer::Peer;
use crate::settings::Read;

const RESOLVED: &str = "/etc/systemd/resolved.conf.d/kubespray.conf";
pub(super) const MANAGER: &str = "/etc/NetworkManager/conf.d/dns.conf";
const DHCLIENT: [&str; 2] = ["/etc/dhcp/dhclient.conf", "/etc/dhclient.conf"];
pub(super) const FILES: [&str; 5] = [RESOLV_CONF, RESOLVED, MANAGER, DHCLIENT[0], DHCLIENT[1]];

#[derive(Clone)]
struct Resolver {
    /// The cluster's DNS servers. The list is empty until the Node is Ready.
    cluster: Vec<String>,
    /// The name servers that the inventory lists.
    stated: Vec<String>,
    /// The settings that the host had before its join.
    original: Settings,
    upstream: Vec<String>,
    /// What a join adds, which is used to tell the cluster's entries from the host's.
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

/// The cluster's DNS servers are those in `wanted`, and those that the host's kubelet uses now.
pub(super) fn cluster_dns(worker: &ObservedHost, wanted: &[String]) -> Result<ClusterDns> {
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

/// Returns the host's own resolver settings, from the file that configures its resolver.
fn original_settings(context: LayoutContext<'_>) -> Settings {
    let host = &context.worker.installation;
    let text = host.file(RESOLV_CONF).unwrap_or_default();
    let mut original =
        Settings { servers: Settings::read(text).servers, ..Settings::of_host(text) };
    // systemd-resolved and NetworkManager write resolv.conf themselves, so its search domains and
    // options are not the host's own. resolved keeps each link's search domains anyway.
    if host.runs_resolved() || (host.network_manager_sets_dns() && context.is_joined()) {
        original.search.clear();
        original.options.clear();
    }
    if let Some(manager) = host.file(MANAGER).filter(|_| host.network_manager_sets_dns()) {
        let found = network_manager::original_settings(manager);
        original.search.extend(found.search);
        original.options.extend(found.options);
    }
    original
}

pub(super) fn configure_resolver(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    kubelet: &Document,
    peers: &[&Peer],
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let vars = context.vars;
    let installation = &context.worker.installation;
    if installation.runs_network_manager() && !context.is_joined() {
        exclude_from_network_manager(blueprint, context)?;
    }
    let is_in_use = match context.is_joined() {
        true => uses_cluster_dns(installation),
        false => peers.first().is_none_or(|peer| uses_cluster_dns(&peer.worker.installation)),
    };
    let is_on = vars.required::<String>("resolvconf_mode")? == "host_resolvconf"
        && vars.required::<String>("dns_mode")? != "none"
        && (is_in_use || vars.sets_any(&["resolvconf_mode"]));
    let cluster = kubelet.get("clusterDNS").cloned().map(serde_json::from_value::<Vec<String>>);
    let Some(Ok(cluster)) = cluster.filter(|_| is_on) else { return Ok(()) };

    let late = Resolver::read(context, cluster)?;
    if !context.is_joined() && context.worker.state != State::Unfinished {
        late.warn_of_unused_servers(context, warnings);
        let early = Resolver { cluster: Vec::new(), ..late.clone() };
        early.install(blueprint.step(JoinStage::Start, "set the host's name servers"), context)?;
    }
    late.install(blueprint.step(JoinStage::Ready, "point the host at the cluster's DNS"), context)
}

fn exclude_from_network_manager(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
) -> Result<()> {
    let file = |name: &str, interfaces: &[&str]| {
        let list: Vec<_> = interfaces.iter().map(|name| format!("interface-name:{name}")).collect();
        let text = format!("[keyfile]\nunmanaged-devices+={}\n", list.join(";"));
        File::new(format!("/etc/NetworkManager/conf.d/{name}.conf"), text).restorable()
    };
    let step = blueprint.step(JoinStage::Start, "keep NetworkManager off the cluster's interfaces");
    step.add(file("k8s", &["kube-ipvs0", "nodelocaldns"]));
    if context.vars.required::<String>("kube_network_plugin")? == "calico" {
        step.add(file("calico", &["cali*", "tunl*", "vxlan.calico", "vxlan-v6.calico"]));
    }
    step.add(reload_network_manager());
    Ok(())
}

/// NetworkManager is reloaded and not restarted, because a restart could drop the address that SSH
/// uses.
fn reload_network_manager() -> Guarded {
    let summary = "have NetworkManager read its files again".to_owned();
    Guarded::new(summary, "field due", "systemctl reload NetworkManager", &[])
}

fn unique(lists: &[&[String]]) -> Vec<String> {
    lists.concat().into_iter().collect::<IndexSet<_>>().into_iter().collect()
}

impl Resolver {
    fn read(context: LayoutContext<'_>, cluster: Vec<String>) -> Result<Self> {
        let vars = context.vars;
        let list = |name| vars.or_default::<Vec<String>>(name);
        let domain: String = vars.required("dns_domain")?;
        let mut search = list("searchdomains")?;
        if search.is_empty() || !vars.or_default::<bool>("remove_default_searchdomains")? {
            search.splice(0..0, [format!("default.svc.{domain}"), format!("svc.{domain}")]);
        }
        let added = ClusterDns { domain, ..cluster_dns(context.worker, &cluster)? };
        let mut original = original_settings(context);
        let keeps_original = !vars.or_default::<bool>("disable_host_nameservers")?;
        original.servers.retain(|server| keeps_original && !added.servers.contains(server));
        let original_search = Vec::from_iter(original.search.iter().map(String::as_str));
        original.search =
            added.other_search_domains(&original_search).into_iter().map(String::from).collect();
        let mut options = Vec::new();
        for (name, variable) in
            [("ndots:", "ndots"), ("timeout:", "dns_timeout"), ("attempts:", "dns_attempts")]
        {
            let host_option =
                original.options.extract_if(.., |option| option.starts_with(name)).last();
            let host_option = host_option.filter(|_| !vars.sets_any(&[variable]));
            options
                .push(host_option.unwrap_or(format!("{name}{}", vars.required::<u32>(variable)?)));
        }
        Ok(Self {
            stated: [list("nameservers")?, list("cloud_resolver")?].concat(),
            upstream: list("upstream_dns_servers")?,
            options: unique(&[&options, &original.options]),
            original,
            cluster,
            added,
            search,
        })
    }

    fn all_servers(&self) -> Vec<String> {
        match unique(&[&self.cluster, &self.stated, &self.original.servers]) {
            none if none.is_empty() => self.upstream.clone(),
            servers => servers,
        }
    }

    fn servers(&self) -> Vec<String> {
        self.all_servers().into_iter().take(MAX_SERVERS).collect()
    }

    fn all_search_domains(&self) -> Vec<String> {
        unique(&[&self.search, &self.original.search])
    }

    fn warn_of_unused_servers(&self, context: LayoutContext<'_>, warnings: &mut Vec<Warning>) {
        let unused: Vec<_> = self.all_servers().into_iter().skip(MAX_SERVERS).collect();
        if !unused.is_empty() && !context.worker.installation.runs_resolved() {
            warnings.push(Warning::ForHost(format!(
                "a resolver asks only {MAX_SERVERS} name servers, so as a node it does not use {}",
                unused.join(", ")
            )));
        }
    }

    fn install(&self, step: &mut Step, context: LayoutContext<'_>) -> Result<()> {
        let host = &context.worker.installation;
        if host.runs_resolved() {
            let line = |words: &[String]| words.join(" ");
            let fallback = line(&unique(&[&self.upstream, &self.stated]));
            let disables_stub =
                context.vars.or_default::<bool>("systemd_resolved_disable_stub_listener")?;
            let settings = json!({ "Resolve": {
                "DNS": line(&self.cluster),
                "FallbackDNS": [fallback],
                "Domains": line(&self.search),
                "DNSSEC": "no",
                "Cache": "no-negative",
                "DNSStubListener": disables_stub.then_some("no"),
            } });
            let present = context.joined_node_file(RESOLVED);
            step.add_all(Format::Unit.file(RESOLVED, &Document::of(settings), present)?);
            step.running("systemd-resolved.service", &[RESOLVED]);
        }
        if host.network_manager_sets_dns() {
            let mut servers = self.servers();
            // If resolved's stub were among NetworkManager's servers, the two would forward queries
            // to each other in a loop.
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
            let original = self.original.clone();
            let edit = move |text: &str| network_manager::with_keys(text, &keys, &original, &added);
            if let Some(file) = edited_file(context, MANAGER, edit) {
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
            step.add_all(edited_file(context, RESOLV_CONF, edit));
        }
        if let Some(path) = DHCLIENT.into_iter().find(|path| host.file(path).is_some()) {
            let lines = self.dhclient_lines();
            let edit = move |text: &str| ENTRIES.put(&ENTRIES.without(text), &lines, true);
            step.add_all(edited_file(context, path, edit));
            step.add_all((!context.is_joined()).then(|| self.dhclient_hook(context)));
        }
        Ok(())
    }

    fn dhclient_lines(&self) -> String {
        let mut servers =
            if self.cluster.is_empty() { unique(&[&self.stated]) } else { self.servers() };
        servers.truncate(MAX_SERVERS);
        let servers = (!servers.is_empty())
            .then(|| format!("supersede domain-name-servers {};\n", servers.join(",")));
        format!(
            "{}supersede domain-name \"{}\";\nsupersede domain-search \"{}\";\n",
            servers.unwrap_or_default(),
            self.added.domain,
            self.all_search_domains().join("\",\"")
        )
    }

    /// Returns a hook that restores the options in resolv.conf. dhclient rewrites that file, and
    /// has no setting for them.
    fn dhclient_hook(&self, context: LayoutContext<'_>) -> File<'static> {
        let function =
            include_str!("dhclient_hook.sh").replace("@OPTIONS@", &self.options.join(" "));
        let (path, end) = match context.worker.facts.family {
            Some(Family::RedHat) => ("dhclient.d/zdnsupdate.sh", "zdnsupdate_restore() { :; }"),
            _ => (
                "dhclient-exit-hooks.d/zdnsupdate",
                r#"[ "$reason" != BOUND ] || zdnsupdate_config"#,
            ),
        };
        File::new(format!("/etc/dhcp/{path}"), format!("{function}{end}\n")).mode(0o755)
    }
}

/// Returns the module that applies `edit`. On a joined node it returns `None` unless `edit` changes
/// more than spacing, order and comments.
fn edited_file(
    context: LayoutContext<'_>,
    path: &str,
    edit: impl Fn(&str) -> String + Send + Sync + 'static,
) -> Option<File<'static>> {
    let normalize = |text: &str| text.replace(", ", ",").replace(" = ", "=").replace('"', "");
    let reason = context
        .joined_node_file(path)
        .map(|present| statement_differences(&normalize(present), &normalize(&edit(present))));
    let file = File::edit(path, move |text| Ok(Some(edit(text.unwrap_or_default()))));
    if_changed(file, reason)
}
