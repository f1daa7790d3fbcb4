//! The three keys of NetworkManager's `dns.conf` that point a host at the cluster's DNS. The file's
//! other keys are the operator's, and their values for these three stay in it as comments.

use muster_tasks::modules::{TURNED_OFF, ended};

use super::resolv_conf::{ClusterDns, Settings};

/// A section's heading and a key.
pub(super) type Key = (&'static str, &'static str);

pub(super) const SERVERS: Key = ("[global-dns-domain-*]", "servers");
pub(super) const SEARCHES: Key = ("[global-dns]", "searches");
pub(super) const OPTIONS: Key = ("[global-dns]", "options");
const MARK: &str = "# muster has set the cluster's DNS in this file.\n";
/// Before each line that records, in resolv.conf's words, what the host had when it joined.
const HOST_HAD: &str = "# muster found: ";

/// Each line, after the heading of the section that it is in.
fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive('\n').scan("", |section, line| {
        if line.trim_start().starts_with('[') {
            *section = line.trim();
        }
        Some((*section, line))
    })
}

fn value_in<'a>((section, line): (&str, &'a str), key: Key) -> Option<&'a str> {
    let (name, value) = line.split_once('=')?;
    ((section, name.trim()) == key).then(|| value.trim())
}

fn sets_a_key(line: (&str, &str)) -> bool {
    [SERVERS, SEARCHES, OPTIONS].iter().any(|key| value_in(line, *key).is_some())
}

pub(super) fn list(text: &str, key: Key) -> Vec<String> {
    let value = lines(text).filter_map(|line| value_in(line, key)).last().unwrap_or_default();
    value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

/// Whether muster or kubespray has set the keys.
fn names_cluster(text: &str, cluster: &ClusterDns) -> bool {
    text.contains(MARK)
        || list(text, SEARCHES).iter().any(|name| cluster.has_search_domain(name))
        || list(text, SERVERS).iter().any(|server| cluster.servers.contains(server))
}

/// The host's own search domains and options. Once muster has set the keys, they hold the inventory's too.
pub(super) fn own_settings(text: &str) -> Settings {
    if !text.contains(MARK) {
        return Settings {
            search: list(text, SEARCHES),
            options: list(text, OPTIONS),
            servers: Vec::new(),
        };
    }
    let recorded = text.split_inclusive('\n').filter_map(|line| line.strip_prefix(HOST_HAD));
    Settings::read(&recorded.collect::<String>())
}

/// A key with no items is left unset.
pub(super) fn with_keys(
    text: &str,
    keys: &[(Key, Vec<String>)],
    own: &Settings,
    cluster: &ClusterDns,
) -> String {
    let host = ended(&without_cluster(text, cluster));
    let turn_off = |line| format!("{}{}", if sets_a_key(line) { TURNED_OFF } else { "" }, line.1);
    let mut edited: Vec<_> = lines(&host).map(turn_off).collect();
    for ((section, name), items) in keys.iter().filter(|(_, items)| !items.is_empty()) {
        let setting = format!("{name}={}\n", items.join(","));
        match edited.iter().position(|line| line.trim() == *section) {
            Some(heading) => edited.insert(heading + 1, setting),
            None => edited.extend([format!("{section}\n"), setting]),
        }
    }
    let search = own.search.join(" ");
    let options = own.options.join(" ");
    format!("{MARK}{HOST_HAD}search {search}\n{HOST_HAD}options {options}\n{}", edited.concat())
}

pub(super) fn without_cluster(text: &str, cluster: &ClusterDns) -> String {
    if !names_cluster(text, cluster) {
        return text.to_owned();
    }
    let is_note = |line: &str| line == MARK || line.starts_with(HOST_HAD);
    let kept: Vec<_> = lines(text).filter(|line| !sets_a_key(*line) && !is_note(line.1)).collect();
    // An empty section would still make NetworkManager ignore the connections' own servers.
    let is_empty = |heading: &str| {
        let mut inside = kept.iter().filter(|(section, _)| *section == heading);
        inside.all(|(_, line)| [heading, ""].contains(&line.trim()))
    };
    let is_left_over =
        |section: &str| [SERVERS.0, SEARCHES.0].contains(&section) && is_empty(section);
    let kept = kept.iter().filter(|(section, _)| !is_left_over(section));
    kept.map(|(_, line)| line.strip_prefix(TURNED_OFF).unwrap_or(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operator_s_keys_stay_and_come_back() {
        let cluster = ClusterDns { domain: "k8s".into(), ..ClusterDns::default() };
        let keys = [(SERVERS, vec!["10.233.0.3".into()]), (SEARCHES, vec!["svc.k8s".into()])];
        for host in ["", "[main]\ndns=default\n\n[global-dns]\nsearches = a.example\n"] {
            let own = own_settings(host);
            let joined = with_keys(host, &keys, &own, &cluster);
            assert_eq!(own_settings(&joined).search, own.search);
            assert_eq!(with_keys(&joined, &keys, &own, &cluster), joined);
            assert_eq!(list(&joined, SERVERS), ["10.233.0.3"]);
            assert_eq!(list(&joined, SEARCHES), ["svc.k8s"]);
            assert_eq!(joined.contains("\ndns=default\n"), !host.is_empty());
            assert_eq!(without_cluster(&joined, &cluster), host);
            assert_eq!(without_cluster(host, &cluster), host);
        }
        let kubespray_s = "[main]\ndns=none\n[global-dns]\nsearches = svc.k8s\noptions = ndots:2\n";
        assert_eq!(without_cluster(kubespray_s, &cluster), "[main]\ndns=none\n");
    }
}
