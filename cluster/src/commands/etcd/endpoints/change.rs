//! How adding or removing a member changes a list of endpoints.

use anyhow::{Context, Result};
use url::Url;

use super::lists::{edit_lists, lists_in};
use crate::commands::etcd::admin::{Member, is_at, names_of};
use crate::observe::Snapshot;
use crate::observe::etcd::Instance;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// One member, under all the names by which a client may know it.
#[derive(Clone)]
struct Endpoint {
    /// The client URL that the member advertises. It is `None` before the member has started, and
    /// after it has been removed.
    url: Option<String>,
    names: Vec<String>,
    port: u16,
    is_healthy: bool,
}

impl Endpoint {
    /// `port` is used if the member advertises no port.
    fn new(member: Option<&Member>, names: &[String], port: u16) -> Self {
        let advertised = member.map(|member| member.client_urls.as_slice()).unwrap_or_default();
        let urls: Vec<Url> = advertised.iter().filter_map(|url| url.parse().ok()).collect();
        let hosts = urls.iter().filter_map(Url::host_str).map(|host| host.trim_matches(['[', ']']));
        Self {
            url: advertised.first().cloned(),
            names: hosts
                .filter(|host| !LOOPBACK.contains(host))
                .map(String::from)
                .chain(names.iter().cloned())
                .collect(),
            port: urls.first().and_then(Url::port).unwrap_or(port),
            is_healthy: member.is_some_and(|member| member.is_healthy),
        }
    }

    fn matches(&self, entry: &str) -> bool {
        Url::parse(entry).is_ok_and(|url| url.port() == Some(self.port) && is_at(&url, &self.names))
    }

    fn is_in(&self, list: &[String]) -> bool {
        list.iter().any(|entry| self.matches(entry))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Add,
    Remove,
}

/// The addition or removal of one member, `subject`, in one etcd cluster.
#[derive(Clone)]
pub struct ListChange {
    instance: Instance,
    direction: Direction,
    subject: Endpoint,
    others: Vec<Endpoint>,
    /// Other URLs that lead to this cluster, such as a load balancer's.
    aliases: Vec<String>,
}

impl ListChange {
    pub fn adding(
        snapshot: &Snapshot<'_>,
        instance: Instance,
        local_member: &Member,
        names: &[String],
        others: &[Member],
    ) -> Result<Self> {
        let removal = Self::removing(snapshot, instance, Some(local_member), names, others)?;
        Ok(Self { direction: Direction::Add, ..removal })
    }

    /// Describes the removal of the member `local_member`, which is `None` if it has already been
    /// removed.
    pub fn removing(
        snapshot: &Snapshot<'_>,
        instance: Instance,
        local_member: Option<&Member>,
        names: &[String],
        others: &[Member],
    ) -> Result<Self> {
        let port = others
            .iter()
            .find_map(|member| Url::parse(member.client_urls.first()?).ok()?.port())
            .with_context(|| format!("no other member of {} has a client URL", instance.name()))?;
        let hosts = snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.etcd, &[])?;
        let listed: Vec<_> = hosts.iter().map(|host| names_of(snapshot, host)).collect();
        let endpoint = |member: &Member| {
            let names = listed.iter().find(|names| member.is_at(names));
            Endpoint::new(Some(member), names.map(Vec::as_slice).unwrap_or_default(), port)
        };
        Ok(Self {
            instance,
            direction: Direction::Remove,
            subject: Endpoint::new(local_member, names, port),
            others: others.iter().map(endpoint).collect(),
            aliases: Vec::new(),
        })
    }

    /// Whether `list` has any of this cluster's endpoints. If not, it belongs to some other etcd,
    /// and is never changed.
    fn owns(&self, list: &[String]) -> bool {
        self.subject.is_in(list)
            || self.others.iter().any(|other| other.is_in(list))
            || list.iter().any(|entry| self.aliases.contains(entry))
    }

    fn has_other_healthy_member(&self, list: &[String]) -> bool {
        self.others.iter().any(|other| other.is_healthy && other.is_in(list))
    }

    fn apply(&self, list: &[String]) -> Vec<String> {
        let mut new = list.to_vec();
        match self.direction {
            _ if !self.owns(list) => {}
            Direction::Add if self.subject.is_in(list) => {}
            Direction::Add => new.extend(self.subject.url.clone()),
            Direction::Remove => {
                new.retain(|entry| !self.subject.matches(entry));
                // The remaining entries may all be dead members, or names of the removed member
                // that muster does not know. In that case add the healthy members.
                if !self.has_other_healthy_member(&new) {
                    let healthy = self.others.iter().filter(|other| other.is_healthy);
                    new.extend(healthy.filter_map(|other| other.url.clone()));
                }
            }
        }
        new
    }
}

/// The changes in etcd and in the etcd for events, as they apply to any text that lists endpoints.
#[derive(Clone)]
pub struct Edit {
    changes: Vec<ListChange>,
}

impl Edit {
    /// `in_use` are the endpoints by which the API servers reach the main etcd.
    pub fn new(mut changes: Vec<ListChange>, in_use: &[String]) -> Self {
        let loopback = LOOPBACK.map(String::from);
        let is_remote =
            |entry: &&String| Url::parse(entry).is_ok_and(|url| !is_at(&url, &loopback));
        for change in changes.iter_mut().filter(|change| change.instance == Instance::Main) {
            change.aliases = in_use.iter().filter(is_remote).cloned().collect();
        }
        Self { changes }
    }

    /// Returns the edit for files on the member's own host, where a loopback address also refers to
    /// that member.
    pub fn on_subject(&self) -> Self {
        let mut edit = self.clone();
        for change in &mut edit.changes {
            change.subject.names.extend(LOOPBACK.map(String::from));
        }
        edit
    }

    pub fn is_removal(&self) -> bool {
        self.changes.iter().any(|change| change.direction == Direction::Remove)
    }

    /// Whether the member that is being removed is dead, or gone already.
    pub fn removes_dead_member(&self) -> bool {
        self.is_removal() && self.changes.iter().all(|change| !change.subject.is_healthy)
    }

    /// The names and addresses of the member's host.
    pub fn subject_names(&self) -> &[String] {
        self.changes.first().map(|change| change.subject.names.as_slice()).unwrap_or_default()
    }

    pub fn apply(&self, text: &str) -> String {
        edit_lists(text, |list| {
            self.changes.iter().fold(list.to_vec(), |list, change| change.apply(&list))
        })
    }

    pub fn affects(&self, text: &str) -> bool {
        self.apply(text) != text
    }

    /// Whether a client that keeps `text` would be left without a healthy member.
    pub fn cuts_off(&self, text: &str) -> bool {
        let is_cut_off = |list: &Vec<String>| {
            self.changes.iter().any(|change| {
                change.direction == Direction::Remove
                    && change.subject.is_in(list)
                    && !change.has_other_healthy_member(list)
            })
        };
        lists_in(text).iter().any(is_cut_off)
    }

    /// Finds an endpoint in `text` that is on a member's host but belongs to neither etcd cluster.
    pub fn unknown_etcd_in(&self, text: &str) -> Option<String> {
        let members =
            self.changes.iter().flat_map(|change| change.others.iter().chain([&change.subject]));
        let names: Vec<_> = members.flat_map(|member| member.names.clone()).collect();
        lists_in(text)
            .into_iter()
            .filter(|list| !self.changes.iter().any(|change| change.owns(list)))
            .flatten()
            .find(|entry| Url::parse(entry).is_ok_and(|url| is_at(&url, &names)))
    }
}

#[cfg(any(test, fuzzing))]
impl Edit {
    /// An edit for tests. Member N is at 10.0.0.N. Member 3 is added or removed, member 1 is
    /// healthy, and member 2 is dead.
    pub fn example(is_removal: bool) -> Self {
        let change = |instance, port| {
            let endpoint = |number, is_healthy| Endpoint {
                url: Some(format!("https://10.0.0.{number}:{port}")),
                names: vec![format!("10.0.0.{number}"), format!("e{number}")],
                port,
                is_healthy,
            };
            ListChange {
                instance,
                direction: if is_removal { Direction::Remove } else { Direction::Add },
                subject: endpoint(3, true),
                others: vec![endpoint(1, true), endpoint(2, false)],
                aliases: Vec::new(),
            }
        };
        let in_use = ["https://balancer:2379".into(), "https://127.0.0.1:2379".into()];
        Self::new(vec![change(Instance::Main, 2379), change(Instance::Events, 2383)], &in_use)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(short: &str) -> String {
        short.replace('@', "https://10.0.0.")
    }

    #[track_caller]
    fn check(edit: &Edit, old: &str, new: &str) {
        assert_eq!(edit.apply(&urls(old)), urls(new));
        assert!(!edit.affects(&urls(new)));
    }

    #[test]
    fn the_list_of_each_cluster_gets_its_own_new_member() {
        let add = Edit::example(false);
        check(&add, "a=@1:2379 b=/events#@1:2383", "a=@1:2379,@3:2379 b=/events#@1:2383;@3:2383");
        check(&add, "https://balancer:2379", "https://balancer:2379,@3:2379");
        check(&add, "@1:2379,https://e3:2379", "@1:2379,https://e3:2379");
    }

    #[test]
    fn the_list_of_another_etcd_is_left_alone() {
        for edit in [Edit::example(false), Edit::example(true)] {
            for text in ["/events#@9:2379", "@30:2379", "@3:6443", "https://127.0.0.1:2379"] {
                check(&edit, text, text);
            }
        }
    }

    #[test]
    fn a_removal_leaves_every_list_a_healthy_member() {
        let remove = Edit::example(true);
        check(&remove, "@3:2379,@1:2379,@2:2379", "@1:2379,@2:2379");
        check(&remove, "/events#https://e3:2383", "/events#@1:2383");
        check(&remove, "@2:2379,@3:2379", "@2:2379,@1:2379");
        check(&remove.on_subject(), "https://127.0.0.1:2379", "@1:2379");
    }

    #[test]
    fn a_client_is_cut_off_if_the_leaving_member_is_its_last_healthy_one() {
        let remove = Edit::example(true);
        assert!(remove.cuts_off(&urls("@2:2379,@3:2379")));
        assert!(remove.cuts_off(&urls("a=@1:2379 b=/events#@3:2383")));
        assert!(!remove.cuts_off(&urls("@1:2379,@3:2379")));
        assert!(!Edit::example(false).cuts_off(&urls("@3:2379")));
    }

    #[test]
    fn a_third_etcd_on_the_members_hosts_is_noticed() {
        let edit = Edit::example(true);
        assert_eq!(
            edit.unknown_etcd_in(&urls("/events#@1:2383,/pods#@3:4001")),
            Some(urls("@3:4001"))
        );
        assert_eq!(edit.unknown_etcd_in(&urls("/events#@9:2379")), None);
    }
}
