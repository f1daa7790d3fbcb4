//! The record that a rollout keeps on a Node, so that the next run can finish an interrupted
//! change.

use std::collections::BTreeMap;

use anyhow::Result;
use muster_cluster_api::{Node, as_record};
use serde::{Deserialize, Serialize};

use crate::pod_health::RecordedPod;

pub const ROLLOUT_ANNOTATION: &str = "muster/rollout";

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// A rollout set the cordon, and lifts it when no unfinished change needs it.
    owns_cordon: bool,
    /// The unfinished changes, keyed by the command that finishes each.
    unfinished: BTreeMap<String, Progress>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The pods that were Ready before the change.
    pub pods: Vec<RecordedPod>,
    /// The node must take no new pods yet.
    pub needs_cordon: bool,
    /// Nothing on the host has been changed since the cordon was set.
    pub is_only_draining: bool,
    /// Why the node's containers must be stopped. It is reset to `None` once the change has been
    /// made and checked.
    pub ends_containers: Option<String>,
    /// The node has yet to prove that it can start a new container.
    pub checks_runtime: bool,
}

impl Progress {
    /// Returns the progress after the cordon is lifted, when only the wait for the pods remains.
    pub fn without_cordon(&self) -> Self {
        Self { pods: self.pods.clone(), ..Self::default() }
    }

    pub fn of(node: &Node, command: &str) -> Result<Option<Self>> {
        Ok(node
            .record::<Record>(ROLLOUT_ANNOTATION)?
            .and_then(|mut record| record.unfinished.remove(command)))
    }
}

/// The commands that began a change on `node` and have not finished it.
pub fn unfinished_commands(node: &Node) -> Result<Vec<String>> {
    Ok(node
        .record::<Record>(ROLLOUT_ANNOTATION)?
        .unwrap_or_default()
        .unfinished
        .into_keys()
        .collect())
}

/// Records the progress of `command`, or removes its record if `progress` is `None`. Sets or lifts
/// the cordon to match.
pub fn write(node: &mut Node, command: &str, progress: Option<&Progress>) {
    // A parse error can be ignored here, because the rollout has already read the record and
    // refused an unreadable one.
    let mut record: Record = node.record(ROLLOUT_ANNOTATION).ok().flatten().unwrap_or_default();
    match progress {
        Some(progress) => record.unfinished.insert(command.to_owned(), progress.clone()),
        None => record.unfinished.remove(command),
    };
    if record.unfinished.values().any(|progress| progress.needs_cordon) {
        record.owns_cordon |= !node.cordoned;
        node.cordoned = true;
    } else if record.owns_cordon {
        record.owns_cordon = false;
        node.cordoned = false;
    }
    if record.unfinished.is_empty() {
        node.annotations.remove(ROLLOUT_ANNOTATION);
    } else {
        node.annotations.insert(ROLLOUT_ANNOTATION.into(), as_record(&record));
    }
}

/// Whether the Node's cordon is one that a rollout will lift.
pub fn owns_cordon(node: &Node) -> bool {
    node.record::<Record>(ROLLOUT_ANNOTATION)
        .ok()
        .flatten()
        .is_some_and(|record| record.owns_cordon)
}

/// Whether `command` began a change on `node` and did not finish it.
pub fn is_unfinished(node: Option<&Node>, command: &str) -> Result<bool> {
    node.map_or(Ok(false), |node| Ok(Progress::of(node, command)?.is_some()))
}

/// Removes the record of `command` from `node`, and lifts the cordon that the command set.
pub fn end_record(node: &mut Node, command: &str) {
    write(node, command, None);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draining() -> Progress {
        Progress { needs_cordon: true, ..Progress::default() }
    }

    #[test]
    fn its_own_cordon_is_lifted_even_by_a_later_run() {
        let mut node = Node::default();
        write(&mut node, "a", Some(&draining()));
        write(&mut node, "a", Some(&draining()));
        assert!(node.cordoned && owns_cordon(&node));
        write(&mut node, "a", None);
        assert!(!node.cordoned && node.annotations.is_empty());
    }

    #[test]
    fn a_cordon_set_by_somebody_else_stays() {
        let mut before = Node { cordoned: true, ..Node::default() };
        write(&mut before, "a", Some(&draining()));
        write(&mut before, "a", None);
        assert!(before.cordoned && before.annotations.is_empty());

        let mut afterwards = Node::default();
        write(&mut afterwards, "a", Some(&draining()));
        write(&mut afterwards, "a", Some(&Progress::default()));
        afterwards.cordoned = true;
        write(&mut afterwards, "a", None);
        assert!(afterwards.cordoned);
    }

    #[test]
    fn the_cordon_stays_while_another_command_needs_it() {
        let mut node = Node::default();
        write(&mut node, "a", Some(&draining()));
        write(&mut node, "b", Some(&draining()));
        write(&mut node, "a", None);
        assert!(node.cordoned);
        assert_eq!(unfinished_commands(&node).unwrap(), ["b"]);
        write(&mut node, "b", None);
        assert!(!node.cordoned);
    }

    #[test]
    fn version_1_of_the_record_is_readable() {
        let text = r#"{"owns_cordon":true,"unfinished":{"scale --fix-drift":{"pods":[{"namespace":"shop",
            "name":"web-1","uid":"u","controller":{"kind":"ReplicaSet","name":"web"},"ready_changed":5,
            "ready_replicas":3}],"needs_cordon":true,"is_only_draining":false,
            "ends_containers":"its store moves","checks_runtime":true}},"version":1}"#;
        let node = Node {
            annotations: [(ROLLOUT_ANNOTATION.into(), text.into())].into(),
            ..Node::default()
        };
        let progress = Progress::of(&node, "scale --fix-drift").unwrap().unwrap();
        assert_eq!(progress.pods[0].ready_replicas, 3);
        assert_eq!(progress.ends_containers.as_deref(), Some("its store moves"));
    }
}
