//! The three keys of NetworkManager's `dns.conf` that point a host at the cluster's DNS. The file's
//! other keys belong to the operator. The operator's values for these three stay in the file as
//! comments.

use muster_tasks::modules::{TURNED_OFF, with_final_newline};

use super::resolv_conf::{ClusterDns, Settings};

/// A section's heading and a key.
pub(super) type Key = (&'static str, &'static str);

pub(super) const SERVERS: Key = ("[global-dns-domain-*]", "servers");
pub(super) const SEARCHES: Key = ("[global-dns]", "searches");
pub(super) const OPTIONS: Key = ("[global-dns]", "options");
const MARK: &str = "# muster has set the cluster's DNS in this file.\n";
/// The prefix of each line that records, in resolv.conf's syntax, what the host had when it joined.
const ORIGINAL_PREFIX: &str = "# muster found: ";

/// Returns each line, paired with the heading of its section.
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
fn has_cluster_dns(text: &str, cluster: &ClusterDns) -> bool {
    text.contains(MARK)
        || list(text, SEARCHES).iter().any(|name| cluster.has_search_domain(name))
        || list(text, SERVERS).iter().any(|server| cluster.servers.contains(server))
}

/// Returns the host's own search domains and options. Once muster has set the keys, they also hold
/// the inventory's values, so the host's are read from muster's comments.
pub(super) fn original_settings(text: &str) -> Settings {
    if !text.contains(MARK) {
        return Settings {
            search: list(text, SEARCHES),
            options: list(text, OPTIONS),
            servers: Vec::new(),
        };
    }
    let recorded = text.split_inclusive('\n').filter_map(|line| line.strip_prefix(ORIGINAL_PREFIX));
    Settings::read(&recorded.collect::<String>())
}

/// Returns `text` with `keys` set. A key with no items is left unset.
pub(super) fn with_keys(
    text: &str,
    keys: &[(Key, Vec<String>)],
    original: &Settings,
    cluster: &ClusterDns,
) -> String {
    let host = with_final_newline(&without_cluster(text, cluster));
    let comment_out =
        |line| format!("{}{}", if sets_a_key(line) { TURNED_OFF } else { "" }, line.1);
    let mut edited: Vec<_> = lines(&host).map(comment_out).collect();
    for ((section, name), items) in keys.iter().filter(|(_, items)| !items.is_empty()) {
        let setting = format!("{name}={}\n", items.join(","));
        match edited.iter().position(|line| line.trim() == *section) {
            Some(heading) => edited.insert(heading + 1, setting),
            None => edited.extend([format!("{section}\n"), setting]),
        }
    }
    let search = original.search.join(" ");
    let options = original.options.join(" ");
    format!(
        "{MARK}{ORIGINAL_PREFIX}search {search}\n{ORIGINAL_PREFIX}options {options}\n{}",
        edited.concat()
    )
}

pub(super) fn without_cluster(text: &str, cluster: &ClusterDns) -> String {
    if !has_cluster_dns(text, cluster) {
        return text.to_owned();
    }
    let is_note = |line: &str| line == MARK || line.starts_with(ORIGINAL_PREFIX);
    let kept: Vec<_> = lines(text).filter(|line| !sets_a_key(*line) && !is_note(line.1)).collect();
    // Empty sections are removed, because one would still make NetworkManager ignore the
    // connections' own servers.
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
    fn operator_keys_are_kept_and_restored() {
        let cluster = ClusterDns { domain: "k8s".into(), ..ClusterDns::default() };
        let keys = [(SERVERS, vec!["10.233.0.3".into()]), (SEARCHES, vec!["svc.k8s".into()])];
        for host in ["", "[main]\ndns=default\n\n[global-dns]\nsearches = a.example\n"] {
            let original = original_settings(host);
            let joined = with_keys(host, &keys, &original, &cluster);
            assert_eq!(original_settings(&joined).search, original.search);
            assert_eq!(with_keys(&joined, &keys, &original, &cluster), joined);
            assert_eq!(list(&joined, SERVERS), ["10.233.0.3"]);
            assert_eq!(list(&joined, SEARCHES), ["svc.k8s"]);
            assert_eq!(joined.contains("\ndns=default\n"), !host.is_empty());
            assert_eq!(without_cluster(&joined, &cluster), host);
            assert_eq!(without_cluster(host, &cluster), host);
        }
        let from_kubespray =
            "[main]\ndns=none\n[global-dns]\nsearches = svc.k8s\noptions = ndots:2\n";
        assert_eq!(without_cluster(from_kubespray, &cluster), "[main]\ndns=none\n");
    }
}
