//! Two machines must not share a name, an address or a machine id.

use std::net::IpAddr;

use muster_cluster_api::Node;

/// How a joining host would appear to the cluster.
pub struct Identity {
    pub host: String,
    pub name: String,
    pub addresses: Vec<IpAddr>,
    pub machine_id: Option<String>,
}

impl Identity {
    /// Lists this host's conflicts with the other joining hosts, and with Ready Nodes of other
    /// names.
    pub fn conflicts<'a>(
        &self,
        joining: &[Self],
        nodes: impl Iterator<Item = &'a Node>,
    ) -> Vec<String> {
        let mut errors = Vec::new();
        for other in joining.iter().filter(|other| other.host != self.host) {
            if other.name == self.name {
                errors.push(format!(
                    "duplicate node name: {} would also be the Node {}",
                    other.host, self.name
                ));
            }
            errors.extend(self.shared_with(
                &other.host,
                &other.addresses,
                other.machine_id.as_deref(),
            ));
        }
        for node in nodes.filter(|node| node.ready && node.name != self.name) {
            errors.extend(self.shared_with(
                &format!("the Node {}", node.name),
                &node.addresses,
                Some(&node.machine_id),
            ));
        }
        errors
    }

    fn shared_with(
        &self,
        other: &str,
        addresses: &[IpAddr],
        machine_id: Option<&str>,
    ) -> Vec<String> {
        let shared = self.addresses.iter().filter(|address| addresses.contains(address));
        let mut errors: Vec<_> = shared
            .map(|address| format!("duplicate address: {other} also has {address}"))
            .collect();
        if let Some(id) = self.machine_id.as_deref().filter(|id| Some(*id) == machine_id) {
            errors.push(format!(
                "duplicate machine id: {other} also has {id}. If this is a copy of that machine, \
                 delete its /etc/machine-id and run systemd-machine-id-setup"
            ));
        }
        errors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(host: &str, name: &str, address: &str, id: &str) -> Identity {
        Identity {
            host: host.into(),
            name: name.into(),
            addresses: vec![address.parse().unwrap()],
            machine_id: Some(id.into()),
        }
    }

    #[test]
    fn each_kind_of_duplicate_names_the_other_party() {
        let joining = [
            identity("a", "n", "192.0.2.1", "1"),
            identity("b", "n", "192.0.2.2", "1"),
            identity("c", "c", "192.0.2.3", "3"),
        ];
        let live = Node {
            name: "old".into(),
            ready: true,
            addresses: joining[0].addresses.clone(),
            ..Node::default()
        };
        let dead = Node { name: "gone".into(), machine_id: "3".into(), ..Node::default() };
        let nodes = [live, dead];

        let errors = joining[0].conflicts(&joining, nodes.iter());
        assert_eq!(errors.len(), 3);
        assert!(errors[0].starts_with("duplicate node name: b"));
        assert!(errors[1].starts_with("duplicate machine id: b"));
        assert_eq!(errors[2], "duplicate address: the Node old also has 192.0.2.1");
        assert!(joining[2].conflicts(&joining, nodes.iter()).is_empty());
    }
}
