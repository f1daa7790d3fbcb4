//! Deciding whether the pods that were Ready before a change are healthy after it. This module does
//! no I/O.

use std::time::Duration;

use muster_cluster_api::{Controller, Pod, Replicas};
use serde::{Deserialize, Serialize};

/// How long a kubelet takes to report all of its pods, once it has reported its Node.
const REPORTED_WITHIN: Duration = Duration::from_secs(3);
/// A kubelet syncs every pod at least this often, whatever the periods of its probes.
const LONGEST_PROBE_DELAY: Duration = Duration::from_secs(90);
/// How long an operator may take to make a pod in place of one that is gone.
const REPLACED_WITHIN: Duration = Duration::from_secs(30);

/// A pod that was Ready before the change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordedPod {
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    pub controller: Option<Controller>,
    pub ready_changed: Option<i64>,
    /// How many Ready pods its controller had.
    pub ready_replicas: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// The pod is reported as Ready, but that report may be from before the change.
    Unconfirmed,
    NotReady(String),
    /// The pod is gone, and its controller may replace it on any node.
    Replaced,
    /// The pod has failed, and no controller will replace it.
    Lost(String),
}

/// What has happened on the node since the change.
#[derive(Clone, Copy)]
pub struct SinceChange {
    /// How long ago its kubelet was seen to report.
    pub elapsed: Duration,
    pub restarted_kubelet: bool,
}

impl RecordedPod {
    pub fn new(pod: &Pod, ready_replicas: usize) -> Self {
        Self {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            controller: pod.controller.clone(),
            ready_changed: pod.ready_changed,
            ready_replicas,
        }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether its controller would replace it on another node.
    pub fn is_replaceable(&self) -> bool {
        self.controller.as_ref().is_some_and(|controller| !controller.is_bound_to_node())
    }

    /// Determines this pod's health from `on_node`, the pods that its node has now.
    pub fn health(&self, on_node: &[Pod], since: SinceChange) -> Health {
        let is_bound = self.controller.as_ref().is_some_and(Controller::is_bound_to_node);
        let is_replacement = |pod: &&Pod| {
            is_bound && pod.namespace == self.namespace && pod.controller == self.controller
        };
        let same = on_node.iter().find(|pod| pod.uid == self.uid);
        let running = same.filter(|pod| !pod.has_finished && !pod.is_terminating);
        let replacement =
            on_node.iter().filter(is_replacement).min_by_key(|pod| pod.is_terminating);
        if let Some(pod) = running.or(replacement) {
            return self.health_of(pod, since);
        }
        match same {
            // If no new pod appears in a moment, the DaemonSet or static manifest was removed, and
            // no pod is expected.
            _ if is_bound && since.elapsed < REPORTED_WITHIN => Health::Unconfirmed,
            _ if is_bound => Health::Healthy,
            Some(pod) if pod.has_finished && !pod.has_failed => Health::Healthy,
            _ if self.controller.is_some() => Health::Replaced,
            // Only a pod that always restarts counts as lost. A pod that runs to completion may
            // fail for reasons of its own.
            Some(pod) if pod.has_failed && pod.always_restarts => {
                Health::Lost(describe(pod, "has failed"))
            }
            _ => Health::Healthy,
        }
    }

    fn health_of(&self, pod: &Pod, since: SinceChange) -> Health {
        if !pod.is_serving() {
            return Health::NotReady(describe(pod, "is not Ready"));
        }
        // A restarted kubelet waits for up to a probe's period before it first probes, and only
        // then may it report the pod as not Ready. There is no need to wait for that if the pod has
        // become Ready again since the change.
        let is_ready_again = pod.ready_changed != self.ready_changed;
        let period = pod.probe_period.filter(|_| since.restarted_kubelet && !is_ready_again);
        let delay = Duration::from_secs(period.unwrap_or(0).into()).min(LONGEST_PROBE_DELAY);
        if since.elapsed < REPORTED_WITHIN + delay { Health::Unconfirmed } else { Health::Healthy }
    }

    /// Returns how many more of the controller's pods must become Ready. `waited` is the time since
    /// this pod left. A controller that was scaled down needs fewer.
    pub fn missing_replicas(&self, now: Replicas, waited: Duration) -> usize {
        let is_job = self.controller.as_ref().is_some_and(|controller| controller.kind == "Job");
        let may_make_more = now.is_estimate && !is_job && waited < REPLACED_WITHIN;
        let wanted = if may_make_more { self.ready_replicas } else { now.wanted };
        self.ready_replicas.min(wanted).saturating_sub(now.ready)
    }
}

/// Describes a pod by its name, its `state`, and the reason if the cluster gives one.
pub fn describe(pod: &Pod, state: &str) -> String {
    let reason = pod.problem.as_ref().map(|problem| format!(": {problem}"));
    format!("the pod {} {state}{}", pod.title(), reason.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(kind: Option<&str>) -> Pod {
        Pod {
            namespace: "shop".into(),
            name: "web-1".into(),
            uid: Some("1".into()),
            controller: kind.map(|kind| Controller { kind: kind.into(), name: "web".into() }),
            is_ready: true,
            always_restarts: true,
            ready_changed: Some(100),
            probe_period: Some(10),
            ..Pod::default()
        }
    }

    fn health(before: &Pod, now: &[Pod], seconds: u64) -> Health {
        let since = SinceChange { elapsed: Duration::from_secs(seconds), restarted_kubelet: true };
        RecordedPod::new(before, 3).health(now, since)
    }

    #[test]
    fn a_report_from_before_the_restart_is_not_trusted_until_the_probes_have_run() {
        let before = pod(Some("ReplicaSet"));
        let unchanged = [before.clone()];
        assert_eq!(health(&before, &unchanged, 12), Health::Unconfirmed);
        assert_eq!(health(&before, &unchanged, 13), Health::Healthy);
        let ready_again = [Pod { ready_changed: Some(200), ..before.clone() }];
        assert_eq!(health(&before, &ready_again, 2), Health::Unconfirmed);
        assert_eq!(health(&before, &ready_again, 3), Health::Healthy);
        assert_eq!(
            health(&before, &[Pod { probe_period: None, ..before.clone() }], 3),
            Health::Healthy
        );
    }

    #[test]
    fn a_pod_that_is_not_ready_is_named_with_its_reason() {
        let before = pod(Some("ReplicaSet"));
        let now =
            Pod { is_ready: false, problem: Some("CrashLoopBackOff".into()), ..before.clone() };
        let reason = "the pod shop/web-1 is not Ready: CrashLoopBackOff";
        assert_eq!(health(&before, &[now], 99), Health::NotReady(reason.into()));
    }

    #[test]
    fn a_pod_that_ended_needs_a_replacement_unless_it_succeeded() {
        let ended = |before: &Pod, has_failed| {
            health(before, &[Pod { has_finished: true, has_failed, ..before.clone() }], 99)
        };
        assert_eq!(health(&pod(Some("ReplicaSet")), &[], 0), Health::Replaced);
        assert_eq!(ended(&pod(Some("ReplicaSet")), true), Health::Replaced);
        assert_eq!(ended(&pod(Some("Job")), false), Health::Healthy);
        assert_eq!(ended(&pod(None), true), Health::Lost("the pod shop/web-1 has failed".into()));
        assert_eq!(ended(&Pod { always_restarts: false, ..pod(None) }, true), Health::Healthy);
    }

    #[test]
    fn a_daemon_set_pod_is_replaced_on_its_own_node() {
        let before = pod(Some("DaemonSet"));
        let replacement = Pod { uid: Some("2".into()), ready_changed: Some(200), ..before.clone() };
        let starting = Pod { is_ready: false, ..replacement.clone() };
        assert!(matches!(health(&before, &[starting], 99), Health::NotReady(_)));
        assert_eq!(
            health(&before, &[Pod { is_terminating: true, ..before.clone() }, replacement], 3),
            Health::Healthy
        );
        assert_eq!(health(&before, &[], 0), Health::Unconfirmed);
        assert_eq!(health(&before, &[], 3), Health::Healthy);
    }

    #[test]
    fn replicas_that_were_not_ready_before_or_are_no_longer_wanted_are_not_awaited() {
        let missing = |ready, wanted| {
            RecordedPod::new(&pod(None), 3)
                .missing_replicas(Replicas { ready, wanted, is_estimate: false }, Duration::ZERO)
        };
        assert_eq!([missing(2, 3), missing(3, 5), missing(1, 1), missing(0, 0)], [1, 0, 0, 0]);
    }

    #[test]
    fn an_operator_gets_time_to_replace_a_pod() {
        let counted = Replicas { ready: 2, wanted: 2, is_estimate: true };
        let missing = |kind, seconds| {
            RecordedPod::new(&pod(Some(kind)), 3)
                .missing_replicas(counted, Duration::from_secs(seconds))
        };
        assert_eq!([missing("Cluster", 29), missing("Cluster", 30), missing("Job", 0)], [1, 0, 0]);
    }
}
