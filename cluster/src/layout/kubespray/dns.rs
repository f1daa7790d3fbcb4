//! The host's own resolver. It is pointed at the cluster's DNS only once the Node is Ready,
//! because until then that would fail the pulls that bring the DNS up.

use anyhow::Result;
use indexmap::IndexSet;
use muster_tasks::Family;
use muster_tasks::modules::{File, Guarded};
use serde_json::json;

use super::text::{Block, if_due, statement_differences};
use crate::layout::blueprint::Step;
use crate::layout::document::Document;
use crate::layout::formats::Format;
use crate::layout::{Blueprint, Moment, Order, Witness};
use crate::node::{Installation, State};
use crate::settings::Read;

const RESOLV_CONF: &str = "/etc/resolv.conf";
const RESOLVED: &str = "/etc/systemd/resolved.conf.d/kubespray.conf";
const MANAGER: &str = "/etc/NetworkManager/conf.d/dns.conf";
const DHCLIENT: [&str; 2] = ["/etc/dhcp/dhclient.conf", "/etc/dhclient.conf"];
pub(super) const FILES: [&str; 5] = [RESOLV_CONF, RESOLVED, MANAGER, DHCLIENT[0], DHCLIENT[1]];
const ENTRIES: Block = Block("Ansible entries");

#[derive(Clone)]
struct Resolver {
    /// Empty until the Node is Ready.
    cluster: Vec<String>,
    /// The inventory's.
    stated: Vec<String>,
    /// Those that the host came with.
    own: Vec<String>,
    upstream: Vec<String>,
    domain: String,
    search: Vec<String>,
    options: [String; 3],
}

fn uses_cluster_dns(host: &Installation) -> bool {
    host.file(RESOLVED).or(host.file(MANAGER)).is_some()
        || host.file(RESOLV_CONF).is_some_and(|text| ENTRIES.inside(text).is_some())
}

pub(super) fn configure_resolver(
    blueprint: &mut Blueprint,
    order: Order<'_>,
    kubelet: &Document,
    witnesses: &[&Witness],
) -> Result<()> {
    let (vars, installation) = (order.vars, &order.worker.installation);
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
        let early = Resolver { cluster: Vec::new(), ..late.clone() };
        early.install(blueprint.step(Moment::Start, "set the host's name servers"), order)?;
    }
    late.install(blueprint.step(Moment::Ready, "point the host at the cluster's DNS"), order)
}

fn keep_network_manager_off(blueprint: &mut Blueprint, order: Order<'_>) -> Result<()> {
    let file = |name: &str, interfaces: &[&str]| {
        let list: Vec<_> = interfaces.iter().map(|name| format!("interface-name:{name}")).collect();
        let text = format!("[keyfile]\nunmanaged-devices+={}\n", list.join(";"));
        File::new(format!("/etc/NetworkManager/conf.d/{name}.conf"), text)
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
        let keeps_own = !vars.or_default::<bool>("disable_host_nameservers")?;
        let lines = order.worker.installation.file(RESOLV_CONF).unwrap_or_default().lines();
        let own = lines.filter_map(|line| {
            Some(line.strip_prefix("nameserver")?.split_whitespace().next()?.to_owned())
        });
        let option = |name, variable| {
            Ok::<_, anyhow::Error>(format!("{name}:{}", vars.required::<u32>(variable)?))
        };
        Ok(Self {
            stated: [list("nameservers")?, list("cloud_resolver")?].concat(),
            own: own.filter(|server| keeps_own && !cluster.contains(server)).collect(),
            upstream: list("upstream_dns_servers")?,
            options: [
                option("ndots", "ndots")?,
                option("timeout", "dns_timeout")?,
                option("attempts", "dns_attempts")?,
            ],
            cluster,
            domain,
            search,
        })
    }

    fn servers(&self) -> Vec<String> {
        match unique(&[&self.cluster, &self.stated, &self.own]) {
            none if none.is_empty() => self.upstream.clone(),
            servers => servers,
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
        if host.runs_network_manager() {
            let servers = self.servers();
            // With resolved's stub among them, the two would ask each other.
            let is_loop =
                host.runs_resolved() && servers.iter().any(|server| server == "127.0.0.53");
            let settings = json!({
                "global-dns-domain-*": { "servers": (!is_loop).then(|| servers.join(",")) },
                "global-dns": { "searches": self.search.join(","), "options": self.options.join(",") },
            });
            if let Some(file) =
                Format::Unit.file(MANAGER, &Document::of(settings), order.own_file(MANAGER))?
            {
                step.add(file.mode(0o600)).add(reload_network_manager());
            }
        }
        if !host.runs_resolved() && !host.runs_network_manager() {
            let servers: String =
                self.servers().iter().map(|server| format!("nameserver {server}\n")).collect();
            let Self { domain, search, options, .. } = self;
            let lines = format!(
                "domain {domain}\nsearch {}\n{servers}options {}\n",
                search.join(" "),
                options.join(" ")
            );
            step.add_all(block_file(
                order,
                RESOLV_CONF,
                lines,
                &["domain", "search", "nameserver", "options"],
            ));
        }
        if let Some(path) = DHCLIENT.into_iter().find(|path| host.file(path).is_some()) {
            step.add_all(block_file(order, path, self.dhclient_lines(), &[]));
            step.add_all((!order.is_joined()).then(|| self.dhclient_hook(order)));
        }
        Ok(())
    }

    fn dhclient_lines(&self) -> String {
        let servers =
            if self.cluster.is_empty() { unique(&[&self.stated]) } else { self.servers() };
        let servers = (!servers.is_empty())
            .then(|| format!("supersede domain-name-servers {};\n", servers.join(",")));
        format!(
            "{}supersede domain-name \"{}\";\nsupersede domain-search \"{}\";\n",
            servers.unwrap_or_default(),
            self.domain,
            self.search.join("\",\"")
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

/// Puts `lines` first in a file, and drops its other lines that start with one of `keywords`.
fn block_file(
    order: Order<'_>,
    path: &str,
    lines: String,
    keywords: &'static [&str],
) -> Option<File<'static>> {
    let edit = move |text: &str| {
        let rest = ENTRIES
            .split(text)
            .map_or_else(|| text.to_owned(), |(before, _, after)| format!("{before}{after}"));
        let is_kept = |line: &&str| {
            line.split_whitespace().next().is_none_or(|word| !keywords.contains(&word))
        };
        ENTRIES.put(&rest.split_inclusive('\n').filter(is_kept).collect::<String>(), &lines, true)
    };
    let tight = |text: &str| text.replace(", ", ",").replace('"', "");
    let reason = order
        .own_file(path)
        .map(|present| statement_differences(&tight(present), &tight(&edit(present))));
    let file = File::edit(path, move |text| Ok(Some(edit(text.unwrap_or_default()))));
    if_due(file, reason)
}
