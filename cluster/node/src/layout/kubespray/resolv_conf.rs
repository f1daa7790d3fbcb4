//! The text of `/etc/resolv.conf`. The host's own lines stay in it as comments, so that they are
//! restored after a removal, and disappear if something else rewrites the file.

use muster_tasks::modules::TURNED_OFF;

use super::text::Block;
use crate::host::Installation;

pub(super) const ENTRIES: Block = Block("Ansible entries");
/// glibc uses at most this many name servers.
pub(super) const MAX_SERVERS: usize = 3;
const KEYWORDS: [&str; 4] = ["domain", "search", "nameserver", "options"];

/// The settings that the resolver reads from a file.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub servers: Vec<String>,
    pub search: Vec<String>,
    pub options: Vec<String>,
}

/// The DNS settings that a join adds.
#[derive(Clone, Default)]
pub(super) struct ClusterDns {
    pub servers: Vec<String>,
    pub domain: String,
    /// The name servers that the inventory lists.
    pub stated: Vec<String>,
}

impl Settings {
    pub fn read(text: &str) -> Self {
        let mut settings = Self::default();
        for line in text.lines() {
            let words = line.split_whitespace().take_while(|word| !word.starts_with(['#', ';']));
            let mut words = words.map(str::to_owned);
            match words.next().as_deref() {
                Some("nameserver") => settings.servers.extend(words.next()),
                // Of `search` and `domain`, the last line applies.
                Some("search" | "domain") => {
                    let names = words.map(|name| name.trim_end_matches('.').to_owned());
                    settings.search = names.filter(|name| !name.is_empty()).collect()
                }
                Some("options") => settings.options.extend(words),
                _ => {}
            }
        }
        settings
    }

    /// Reads the host's own settings: those outside the block, whether active or commented out.
    pub fn of_host(text: &str) -> Self {
        Self::read(&ENTRIES.without(text).replace(TURNED_OFF, ""))
    }
}

impl ClusterDns {
    pub fn has_search_domain(&self, name: &str) -> bool {
        let name = name.trim_end_matches('.');
        name.strip_prefix("default.").unwrap_or(name).strip_prefix("svc.") == Some(&self.domain)
    }

    /// Returns the names in a search list that are not the cluster's. The cluster's bare domain is
    /// dropped too, because dhclient also puts it there.
    pub fn other_search_domains<'n>(&self, names: &[&'n str]) -> Vec<&'n str> {
        let has_cluster_dns = names.iter().any(|name| self.has_search_domain(name));
        let belongs_to_cluster =
            |name: &str| self.has_search_domain(name) || name.trim_end_matches('.') == self.domain;
        names.iter().copied().filter(|name| !has_cluster_dns || !belongs_to_cluster(name)).collect()
    }

    /// Returns `line` without the cluster's entries, which dhclient writes outside the block.
    fn strip_from(&self, line: &str) -> String {
        let words: Vec<_> = line.split_whitespace().collect();
        match words.as_slice() {
            ["nameserver", server, ..]
                if self.servers.iter().any(|cluster_server| cluster_server == server) =>
            {
                String::new()
            }
            ["domain", domain] if *domain == self.domain => String::new(),
            ["search", names @ ..] if names.iter().any(|name| self.has_search_domain(name)) => {
                let others = self.other_search_domains(names).into_iter();
                let others: String = others.map(|name| format!(" {name}")).collect();
                if others.is_empty() { others } else { format!("search{others}\n") }
            }
            _ => line.to_owned(),
        }
    }
}

fn is_setting(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(|word| KEYWORDS.contains(&word))
}

fn server_lines<'a>(servers: impl IntoIterator<Item = &'a String>) -> String {
    servers.into_iter().map(|server| format!("nameserver {server}\n")).collect()
}

/// Returns `text` with `lines` as its only active settings.
pub(super) fn with_block(text: &str, lines: &str, cluster: &ClusterDns) -> String {
    let mut host = String::new();
    // If no line is commented out, the block is the only record of the host's servers, so they are
    // copied out of it.
    if let Some(block) = ENTRIES.inside(text).filter(|_| !text.contains(TURNED_OFF)) {
        let servers = Settings::read(block).servers;
        host = server_lines(servers.iter().filter(|server| !cluster.servers.contains(server)));
    }
    host += &ENTRIES.without(text);
    let comment_out = |line| format!("{}{line}", if is_setting(line) { TURNED_OFF } else { "" });
    ENTRIES.put(&host.split_inclusive('\n').map(comment_out).collect::<String>(), lines, true)
}

/// Returns `text` as the host would have it without the cluster. `backup` is kubespray's copy of
/// the file from before the join.
pub(super) fn without_cluster(text: &str, cluster: &ClusterDns, backup: Option<&str>) -> String {
    let has_cluster_dns =
        Settings::read(text).servers.iter().any(|server| cluster.servers.contains(server));
    let block = ENTRIES.inside(text);
    if block.is_none() && !has_cluster_dns && !text.contains(TURNED_OFF) {
        return text.to_owned();
    }
    let mut host = ENTRIES.without(text).replace(TURNED_OFF, "");
    let backup = backup.filter(|_| block.is_some() && !text.contains(TURNED_OFF));
    if let Some(backup) = backup {
        let lines = backup.lines().filter(|line| is_setting(line));
        host = lines.map(|line| format!("{line}\n")).chain([host]).collect();
    }
    // A server that is only in the block is kept. Either it was put there by hand, or the block is
    // the only record of the host's servers.
    let has_original = backup.is_some() || text.contains(TURNED_OFF);
    let block = Settings::read(block.unwrap_or_default());
    let host_servers = Settings::read(&host).servers;
    let is_added = |server: &&String| {
        !(host_servers.contains(server) || has_original && cluster.stated.contains(server))
    };
    let mut added = server_lines(block.servers.iter().filter(is_added));
    if !has_original && !block.search.is_empty() {
        added = format!("search {}\n{added}", block.search.join(" "));
    }
    let mut host: String =
        (added + &host).split_inclusive('\n').map(|line| cluster.strip_from(line)).collect();
    if Settings::read(&host).servers.is_empty() {
        host = server_lines(&cluster.stated) + &host;
    }
    host
}

pub(super) const RESOLV_CONF: &str = "/etc/resolv.conf";

/// Whether the host resolves names through systemd-resolved's stub, which no pod can reach.
pub(super) fn uses_resolved_stub(host: &Installation) -> bool {
    let servers = Settings::read(host.file(RESOLV_CONF).unwrap_or_default()).servers;
    servers.iter().any(|server| ["127.0.0.53", "127.0.0.54"].contains(&server.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "# mine\nsearch a.example\nnameserver 192.0.2.1\nnameserver 192.0.2.2\n\
        nameserver 192.0.2.3\noptions rotate\n";
    const LINES: &str = "domain cluster.local\nsearch default.svc.cluster.local svc.cluster.local\n\
        nameserver 10.233.0.3\nnameserver 192.0.2.1\nnameserver 192.0.2.2\noptions ndots:2\n";

    fn cluster() -> ClusterDns {
        ClusterDns {
            servers: vec!["10.233.0.3".into()],
            domain: "cluster.local".into(),
            stated: vec!["192.0.2.9".into()],
        }
    }

    #[test]
    fn a_removal_restores_the_original_file() {
        let joined = with_block(HOST, LINES, &cluster());
        assert_eq!(with_block(&joined, LINES, &cluster()), joined);
        assert_eq!(Settings::read(&joined).servers.len(), MAX_SERVERS);
        assert_eq!(Settings::of_host(&joined).search, ["a.example"]);
        assert_eq!(without_cluster(&joined, &cluster(), None), HOST);
        assert_eq!(without_cluster(HOST, &cluster(), Some("nameserver 192.0.2.7")), HOST);
    }

    #[test]
    fn a_server_that_was_put_in_the_block_by_hand_comes_first() {
        let joined = with_block(HOST, &LINES.replace("2.2", "2.7"), &cluster());
        let restored = without_cluster(&joined, &cluster(), None);
        assert_eq!(restored, format!("nameserver 192.0.2.7\n{HOST}"));
    }

    #[test]
    fn a_kubespray_block_is_replaced_by_its_backup_or_its_non_cluster_servers() {
        let joined = ENTRIES.put("# mine\n", LINES, true);
        let servers = "nameserver 192.0.2.1\nnameserver 192.0.2.2\n";
        assert_eq!(without_cluster(&joined, &cluster(), None), format!("{servers}# mine\n"));
        let settings = HOST.strip_prefix("# mine\n").unwrap();
        assert_eq!(without_cluster(&joined, &cluster(), Some(HOST)), format!("{settings}# mine\n"));

        let cut = with_block(&joined, "nameserver 10.233.0.3\n", &cluster());
        assert_eq!(without_cluster(&cut, &cluster(), None), format!("{servers}# mine\n"));
        let bare = ENTRIES.put("", "nameserver 10.233.0.3\n", true);
        assert_eq!(without_cluster(&bare, &cluster(), None), "nameserver 192.0.2.9\n");
    }

    #[test]
    fn cluster_entries_written_by_dhclient_are_removed() {
        let restored = without_cluster(LINES, &cluster(), None);
        assert_eq!(restored, "nameserver 192.0.2.1\nnameserver 192.0.2.2\noptions ndots:2\n");
        let leased = "search cluster.local default.svc.cluster.local. svc.cluster.local. \
            a.example.\nnameserver 10.233.0.3\nnameserver 192.0.2.1\n";
        assert_eq!(
            without_cluster(leased, &cluster(), None),
            "search a.example.\nnameserver 192.0.2.1\n"
        );
        let search = Settings::of_host(leased).search;
        assert_eq!(
            cluster().other_search_domains(&Vec::from_iter(search.iter().map(String::as_str))),
            ["a.example"]
        );
        assert_eq!(cluster().other_search_domains(&["cluster.local"]), ["cluster.local"]);
    }
}
