//! The text of `/etc/resolv.conf`. The host's own lines stay in it as comments, so that they are
//! given back after a removal, and go away if something else writes the file anew.

use muster_tasks::modules::TURNED_OFF;

use super::text::Block;

pub(super) const ENTRIES: Block = Block("Ansible entries");
/// glibc asks no more than this many.
pub(super) const MOST_SERVERS: usize = 3;
const KEYWORDS: [&str; 4] = ["domain", "search", "nameserver", "options"];

/// What the resolver makes of a file.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub servers: Vec<String>,
    pub search: Vec<String>,
    pub options: Vec<String>,
}

/// What a join adds.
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
                // Whichever of the two comes last counts.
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

    /// The host's own: those outside the block, in effect or turned off.
    pub fn of_host(text: &str) -> Self {
        Self::read(&ENTRIES.without(text).replace(TURNED_OFF, ""))
    }
}

impl ClusterDns {
    pub fn has_search_domain(&self, name: &str) -> bool {
        let name = name.trim_end_matches('.');
        name.strip_prefix("default.").unwrap_or(name).strip_prefix("svc.") == Some(&self.domain)
    }

    /// The names of a search list that are not the cluster's. dhclient also puts the cluster's bare domain there.
    pub fn other_search_domains<'n>(&self, names: &[&'n str]) -> Vec<&'n str> {
        let names_cluster = names.iter().any(|name| self.has_search_domain(name));
        let is_cluster_s =
            |name: &str| self.has_search_domain(name) || name.trim_end_matches('.') == self.domain;
        names.iter().copied().filter(|name| !names_cluster || !is_cluster_s(name)).collect()
    }

    /// `line` without what is the cluster's. dhclient writes that outside the block.
    fn taken_from(&self, line: &str) -> String {
        let words: Vec<_> = line.split_whitespace().collect();
        match words.as_slice() {
            ["nameserver", server, ..] if self.servers.iter().any(|own| own == server) => {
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

/// `text` with `lines` as its only settings.
pub(super) fn with_block(text: &str, lines: &str, cluster: &ClusterDns) -> String {
    let mut host = String::new();
    // Whoever wrote this block kept the host's servers nowhere else.
    if let Some(block) = ENTRIES.inside(text).filter(|_| !text.contains(TURNED_OFF)) {
        let servers = Settings::read(block).servers;
        host = server_lines(servers.iter().filter(|server| !cluster.servers.contains(server)));
    }
    host += &ENTRIES.without(text);
    let turn_off = |line| format!("{}{line}", if is_setting(line) { TURNED_OFF } else { "" });
    ENTRIES.put(&host.split_inclusive('\n').map(turn_off).collect::<String>(), lines, true)
}

/// `text` as the host would have it without the cluster. `backup` is kubespray's copy of the file
/// from before the join.
pub(super) fn without_cluster(text: &str, cluster: &ClusterDns, backup: Option<&str>) -> String {
    let names_cluster =
        Settings::read(text).servers.iter().any(|own| cluster.servers.contains(own));
    let block = ENTRIES.inside(text);
    if block.is_none() && !names_cluster && !text.contains(TURNED_OFF) {
        return text.to_owned();
    }
    let mut host = ENTRIES.without(text).replace(TURNED_OFF, "");
    let backup = backup.filter(|_| block.is_some() && !text.contains(TURNED_OFF));
    if let Some(backup) = backup {
        let lines = backup.lines().filter(|line| is_setting(line));
        host = lines.map(|line| format!("{line}\n")).chain([host]).collect();
    }
    // A server that is only in the block was put there by hand, or is all that is known.
    let is_known = backup.is_some() || text.contains(TURNED_OFF);
    let block = Settings::read(block.unwrap_or_default());
    let own = Settings::read(&host).servers;
    let is_added =
        |server: &&String| !(own.contains(server) || is_known && cluster.stated.contains(server));
    let mut added = server_lines(block.servers.iter().filter(is_added));
    if !is_known && !block.search.is_empty() {
        added = format!("search {}\n{added}", block.search.join(" "));
    }
    let mut host: String =
        (added + &host).split_inclusive('\n').map(|line| cluster.taken_from(line)).collect();
    if Settings::read(&host).servers.is_empty() {
        host = server_lines(&cluster.stated) + &host;
    }
    host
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
    fn a_removal_gives_back_the_file_that_the_join_found() {
        let joined = with_block(HOST, LINES, &cluster());
        assert_eq!(with_block(&joined, LINES, &cluster()), joined);
        assert_eq!(Settings::read(&joined).servers.len(), MOST_SERVERS);
        assert_eq!(Settings::of_host(&joined).search, ["a.example"]);
        assert_eq!(without_cluster(&joined, &cluster(), None), HOST);
        assert_eq!(without_cluster(HOST, &cluster(), Some("nameserver 192.0.2.7")), HOST);
    }

    #[test]
    fn a_server_that_was_put_in_the_block_by_hand_comes_first() {
        let joined = with_block(HOST, &LINES.replace("2.2", "2.7"), &cluster());
        let given_back = without_cluster(&joined, &cluster(), None);
        assert_eq!(given_back, format!("nameserver 192.0.2.7\n{HOST}"));
    }

    #[test]
    fn a_block_of_kubespray_s_gives_way_to_its_backup_or_to_its_own_other_servers() {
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
    fn what_dhclient_wrote_for_the_cluster_goes_too() {
        let given_back = without_cluster(LINES, &cluster(), None);
        assert_eq!(given_back, "nameserver 192.0.2.1\nnameserver 192.0.2.2\noptions ndots:2\n");
        let leased = "search cluster.local default.svc.cluster.local. svc.cluster.local. a.example.\n\
            nameserver 10.233.0.3\nnameserver 192.0.2.1\n";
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
