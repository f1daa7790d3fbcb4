//! The states that a host can be in.

use muster_cluster_api::Node;
use muster_tasks::Facts;

use super::membership::Membership;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    New,
    Joined,
    /// The Node is registered, but the run ended before it had labelled the Node and seen it Ready.
    Unfinished,
    /// A join began and left files, but no Node.
    Abandoned,
    /// The host is blank, although a Node has its name.
    Reimaged,
    /// The host's kubelet is configured, but its Node has been deleted.
    Deleted,
    /// The host holds the credentials of a Node that is another machine.
    Cloned,
    /// The host belongs to another cluster.
    Foreign,
}

impl State {
    /// `same_cluster` is whether the CA that the host holds, if any, is this cluster's; `node` is
    /// the Node of the host's name.
    pub fn classify(
        host: &Membership,
        facts: &Facts,
        same_cluster: bool,
        node: Option<&Node>,
    ) -> Self {
        // A kubelet writes its kubeconfig before it has a certificate.
        let is_bootstrapping = (host.joining || host.bootstrapping) && host.node_name.is_none();
        match node {
            _ if !same_cluster => Self::Foreign,
            Some(_) if !host.configured || is_bootstrapping => Self::Reimaged,
            Some(node) if !is_same_machine(node, facts) && host.joining => Self::Reimaged,
            Some(node) if !is_same_machine(node, facts) => Self::Cloned,
            Some(_) if host.joining => Self::Unfinished,
            Some(_) => Self::Joined,
            None if host.configured && !host.joining && !is_bootstrapping => Self::Deleted,
            None if host.joining || host.leftovers => Self::Abandoned,
            None => Self::New,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Joined => "joined",
            Self::Unfinished | Self::Abandoned => "half-joined",
            Self::Reimaged => "reimaged",
            Self::Deleted => "deleted",
            Self::Cloned => "cloned",
            Self::Foreign => "foreign",
        }
    }

    pub fn description(self, node: &str) -> String {
        match self {
            Self::New => format!("to be joined as the Node {node}"),
            Self::Joined => format!("it is the Node {node}"),
            Self::Unfinished => {
                format!("the Node {node} is registered, and the rest of its join is to be done")
            }
            Self::Abandoned => {
                "an earlier join left files and no Node, so it is to be done again".into()
            }
            Self::Reimaged => format!("the host is blank, and the Node {node} still exists"),
            Self::Deleted => {
                format!("the Node {node} was deleted, so the host is to be joined again")
            }
            Self::Cloned => format!(
                "it holds the credentials of the Node {node}, which is another machine; if it is a \
                 copy of that one, run `kubeadm reset` on it"
            ),
            Self::Foreign => "it belongs to another cluster: its CA differs from this cluster's. \
                 To take it from there, use `muster move`, or run `kubeadm reset` on it"
                .into(),
        }
    }
}

/// Whether `node` is this machine, going by their addresses. A copy of a disk has the same machine
/// id, so the id counts only if the Node has no address or is not Ready: a kubelet that is not
/// running cannot report a new address.
fn is_same_machine(node: &Node, facts: &Facts) -> bool {
    let same_id = facts.machine_id.as_ref() == Some(&node.machine_id);
    node.addresses.iter().any(|address| facts.has_address(address))
        || (same_id && (!node.ready || node.addresses.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_is_told_from_the_others() {
        let address = "192.0.2.1".parse().unwrap();
        let facts = Facts {
            machine_id: Some("a".into()),
            interfaces: vec![(address, "eth0".into())],
            ..Facts::default()
        };
        let this_machine = Node {
            ready: true,
            machine_id: "a".into(),
            addresses: vec![address],
            ..Node::default()
        };
        let original =
            Node { addresses: vec!["192.0.2.2".parse().unwrap()], ..this_machine.clone() };
        let moved = Node { ready: false, ..original.clone() };
        let host = |configured, joining, leftovers| Membership {
            configured,
            joining,
            leftovers,
            node_name: configured.then(|| "w1".into()),
            ..Membership::default()
        };
        for (host, same_cluster, node, state) in [
            (host(false, false, false), true, None, State::New),
            (host(true, false, true), true, Some(&this_machine), State::Joined),
            (host(true, false, true), true, Some(&moved), State::Joined),
            (host(true, true, true), true, Some(&this_machine), State::Unfinished),
            (host(true, true, true), true, None, State::Abandoned),
            (host(false, false, true), true, None, State::Abandoned),
            (host(false, false, false), true, Some(&this_machine), State::Reimaged),
            (host(true, true, true), true, Some(&original), State::Reimaged),
            (
                Membership { node_name: None, ..host(true, true, true) },
                true,
                Some(&this_machine),
                State::Reimaged,
            ),
            (host(true, false, true), true, None, State::Deleted),
            (host(true, false, true), true, Some(&original), State::Cloned),
            (host(true, false, true), false, Some(&this_machine), State::Foreign),
        ] {
            assert_eq!(State::classify(&host, &facts, same_cluster, node), state, "{host:?}");
        }
    }
}
