//! Whole rollouts, against a scripted API and scripted hosts.

use muster_runner::{Stopped, until_cancelled};
use muster_tasks::Script;
use serde_json::{Value, json};

use super::*;
use crate::steps::DrainOptions;
use crate::testing::objects::{budget, node, pod, ready, replica_set, with};
use crate::testing::{Incident, Reply, Scenario, TestCluster, assert_lines};

struct Case {
    scenario: Scenario,
    hosts: &'static [&'static str],
    impact: Impact,
    batch_size: BatchSize,
    force: bool,
}

/// Two workers are drained one at a time. Only w1 has a pod.
impl Default for Case {
    fn default() -> Self {
        Self {
            scenario: Scenario::default(),
            hosts: &["w1", "w2"],
            impact: Impact {
                ends_containers: Some("its runtime changes".into()),
                ..Impact::default()
            },
            batch_size: BatchSize::Hosts(1),
            force: false,
        }
    }
}

impl Case {
    /// Adds an object, or replaces the default one of that name.
    fn object(mut self, object: Value) -> Self {
        self.scenario.objects.push(object);
        self
    }

    fn reply(mut self, reply: Reply) -> Self {
        self.scenario.replies.push(reply);
        self
    }

    fn at(mut self, moment: &'static str, incident: Incident) -> Self {
        self.scenario.incidents.push((moment, incident));
        self
    }
}

fn only_w1() -> Case {
    Case { hosts: &["w1"], ..Case::default() }
}

fn kubelet_reports() -> Incident {
    let condition =
        json!({ "type": "Ready", "status": "True", "lastHeartbeatTime": "2020-01-02T03:04:05Z" });
    Incident::Patch("nodes/w1", json!({ "status": { "conditions": [condition] } }))
}

fn script(name: &'static str) -> Reply {
    Reply::to(name, &[name])
}

/// A change whose parts are the scripts `apply`, `undo` and `finish`. Only failures are reported.
struct ScriptedChange {
    host: Host,
    impact: Impact,
}

impl ScriptedChange {
    async fn run(&self, script: &'static str) -> Result<(), Stopped> {
        let Some(permit) = self.host.run.gate().pass() else { return Ok(()) };
        let written = self.host.target.write(permit, Script::new(script)).await;
        written.map(drop).map_err(|error| self.host.fail(script, &error, Duration::ZERO))
    }
}

impl Change for ScriptedChange {
    fn target(&self) -> Target {
        Target {
            host: self.host.clone(),
            node: Some(self.host.name.clone()),
            role: if self.host.name.starts_with("cp") { Role::ControlPlane } else { Role::Worker },
            is_down: false,
            impact: self.impact.clone(),
        }
    }

    async fn apply(&self) -> Result<(), Stopped> {
        self.run("apply").await
    }

    async fn roll_back(&self) -> Result<Rollback, Stopped> {
        self.run("undo").await.map(|()| Rollback::Done)
    }

    async fn finish(&self) -> Result<(), Stopped> {
        self.run("finish").await
    }
}

/// Runs the rollout, and runs it again if it is interrupted. Returns the transcript.
async fn transcript_of(case: Case) -> Vec<String> {
    let Case { mut scenario, hosts, impact, batch_size, force } = case;
    let nodes = hosts.iter().map(|name| node(name));
    scenario.objects.splice(0..0, nodes.chain([replica_set(2), pod("web-1", "w1")]));
    scenario.replies.extend(["apply", "undo", "finish"].map(script));
    let cluster = TestCluster::new(scenario);
    let api = cluster.server.client();
    let drain = DrainOptions { force, timeout: Duration::from_secs(10), ..DrainOptions::default() };
    let rollout = Rollout {
        run: &cluster.run,
        api: Some(&api),
        command: "upgrade",
        title: "upgrade",
        options: RolloutOptions { batch_size, drain, ready_timeout: Duration::from_secs(20) },
        workers: cluster.fleet.workers.len(),
    };
    let change = |name: &&str| ScriptedChange { host: cluster.host(name), impact: impact.clone() };
    let changes = Vec::from_iter(hosts.iter().map(change));
    let outcome = match until_cancelled(cluster.run.interrupt(), rollout.run(&changes)).await {
        Some(outcome) => outcome,
        None => Box::pin(rollout.run(&changes)).await,
    };
    cluster
        .record_end(&outcome.map_or_else(|error| format!("{error:#}"), |end| format!("{end:?}")));
    cluster.finish().await
}

async fn check(case: Case, expected: &str) {
    assert_lines(&transcript_of(case).await, expected);
}

/// Like [`check`], but compares only the batches and the changes in them.
async fn check_order(case: Case, expected: &str) {
    let mut lines = transcript_of(case).await;
    lines.retain(|line| line.starts_with("==") || line.ends_with("$ apply"));
    assert_lines(&lines, expected);
}

#[tokio::test(start_paused = true)]
async fn nodes_that_are_down_go_first_then_each_control_plane_host_then_batches_of_workers() {
    let hosts = &["w1", "w2", "w3", "w4", "cp1", "cp2"];
    let case = Case { hosts, batch_size: BatchSize::Percent(50), ..Case::default() };
    let expected = "
        == upgrade, batch 1: w3
        w3 $ apply
        == upgrade, batch 2: cp1
        cp1 $ apply
        == upgrade, batch 3: cp2
        cp2 $ apply
        == upgrade, batch 4: w1, w2
        w1 $ apply
        w2 $ apply
        == upgrade, batch 5: w4
        w4 $ apply";
    check_order(case.object(with(node("w3"), ready(false))), expected).await;
}

#[tokio::test(start_paused = true)]
async fn control_plane_hosts_go_one_at_a_time_even_if_their_nodes_are_not_ready() {
    let case = Case { hosts: &["cp1", "cp2"], batch_size: BatchSize::Hosts(2), ..Case::default() }
        .object(with(node("cp1"), ready(false)))
        .object(with(node("cp2"), ready(false)));
    let expected = "
        == upgrade, batch 1: cp1
        cp1 $ apply
        == upgrade, batch 2: cp2
        cp2 $ apply";
    check_order(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_budget_keeps_two_nodes_with_its_pods_out_of_one_batch() {
    let case = Case { batch_size: BatchSize::Hosts(2), ..Case::default() }
        .object(pod("web-2", "w2"))
        .object(budget(1, 2));
    let expected = "
        == upgrade, batch 1: w1
        w1 $ apply
        == upgrade, batch 2: w2
        w2 $ apply";
    check_order(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_is_cordoned_drained_changed_checked_and_uncordoned() {
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction
        w1 changed: drain the Node
        | evict the pod shop/web-1
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon web-1]
        w1 $ apply
        w1 ok: wait for its pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 changed: uncordon the Node
        | uncordon the Node w1
        w1 ok: wait for its pods' replacements
        w1 $ finish
        PATCH nodes/w1: schedulable
        after 0 s: Done";
    check(only_w1(), expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_change_that_containers_survive_needs_no_cordon() {
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 $ apply
        w1 ok: wait for its pods
        w1 $ finish
        PATCH nodes/w1: schedulable
        after 3 s: Done";
    check(Case { impact: Impact::default(), ..only_w1() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_cordon_that_somebody_else_set_is_kept() {
    let cordoned = with(node("w1"), json!({ "spec": { "unschedulable": true } }));
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [needs_cordon is_only_draining web-1]
        POST pods/shop/web-1/eviction
        w1 changed: drain the Node
        | evict the pod shop/web-1
        PATCH nodes/w1: cordoned, record [needs_cordon web-1]
        w1 $ apply
        w1 ok: wait for its pods
        PATCH nodes/w1: cordoned, record [web-1]
        w1 ok: wait for its pods' replacements
        w1 $ finish
        PATCH nodes/w1: cordoned
        after 0 s: Done";
    check(only_w1().object(cordoned), expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_cordon_and_a_taint_that_are_set_just_before_its_own_write_are_kept() {
    let taint = json!({ "key": "repair", "effect": "NoSchedule" });
    let edit = json!({ "spec": { "unschedulable": true, "taints": [taint] } });
    let case = only_w1().at("before PATCH nodes/w1", Incident::Patch("nodes/w1", edit));
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: 409
        PATCH nodes/w1: cordoned, taint repair, record [needs_cordon is_only_draining web-1]
        POST pods/shop/web-1/eviction
        w1 changed: drain the Node
        | evict the pod shop/web-1
        PATCH nodes/w1: cordoned, taint repair, record [needs_cordon web-1]
        w1 $ apply
        w1 ok: wait for its pods
        PATCH nodes/w1: cordoned, taint repair, record [web-1]
        w1 ok: wait for its pods' replacements
        w1 $ finish
        PATCH nodes/w1: cordoned, taint repair
        after 0 s: Done";
    check(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_change_is_rolled_back_and_no_further_batch_begins() {
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction
        w1 changed: drain the Node
        | evict the pod shop/web-1
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon web-1]
        w1 $ apply
        w1 failed: apply
        | the disk is full
        w1 $ undo
        w1 ok: wait for its pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 changed: uncordon the Node
        | uncordon the Node w1
        w1 ok: wait for its pods' replacements
        PATCH nodes/w1: schedulable
        w1 warning: it is put back as it was, and its pods are Ready. Its Node is Ready, and takes new pods
        w2 skipped: upgrade
        | it is left as it is, because w1 failed
        after 0 s: Failed";
    check(Case::default().reply(script("apply").fails("the disk is full")), expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_rollback_leaves_the_node_cordoned_and_unfinished() {
    let case = Case::default()
        .reply(script("apply").fails("the disk is full"))
        .reply(script("undo").loses_connection());
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction
        w1 changed: drain the Node
        | evict the pod shop/web-1
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon web-1]
        w1 $ apply
        w1 failed: apply
        | the disk is full
        w1 $ undo
        w1 unreachable: undo
        | the connection was lost
        w1 warning: its change is unfinished. Once the cause is fixed, `muster upgrade` finishes \
            it. To go on without the pods that it had, run that for this host alone, with \
            --force. Its Node is Ready, and stays cordoned until then
        w2 skipped: upgrade
        | it is left as it is, because w1 failed
        after 0 s: Failed";
    check(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_change_after_which_a_pod_is_not_ready_is_rolled_back() {
    let case = Case { impact: Impact::default(), ..Case::default() }
        .at("w1 $ apply", Incident::Patch("pods/shop/web-1", ready(false)))
        .at("w1 $ undo", Incident::Patch("pods/shop/web-1", ready(true)));
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 $ apply
        w1 waits for its pods to be Ready again
        w1 failed: wait for its pods
        | waited 20 s for its pods to be Ready again: the pod shop/web-1 is not Ready
        w1 $ undo
        w1 ok: wait for its pods
        PATCH nodes/w1: schedulable
        w1 warning: it is put back as it was, and its pods are Ready. Its Node is Ready, and takes new pods
        w2 skipped: upgrade
        | it is left as it is, because w1 failed
        after 23 s: Failed";
    check(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_kubelet_that_does_not_report_after_its_restart_is_rolled_back() {
    let impact = Impact { restarts_kubelet: true, ..Impact::default() };
    let log = "E0102 03:04:05.0 9 run.go:72] \"command failed\" err=\"unknown flag\"";
    let case = Case { impact, ..Case::default() }
        .reply(script("journalctl").field("log", log))
        .reply(script("systemctl show").field("unit", "SubState=running"))
        .at("w1 $ undo", kubelet_reports());
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 $ apply
        w1 waits for the Node to be Ready
        w1 $ journalctl
        w1 failed: wait for its kubelet
        | waited 20 s for the Node to be Ready: its kubelet has not reached the API server
        | the kubelet says (journalctl -u kubelet):
        | \"command failed\" err=\"unknown flag\"
        w1 $ undo
        w1 ok: wait for its kubelet
        w1 $ systemctl show
        w1 ok: wait for its pods
        PATCH nodes/w1: schedulable
        w1 warning: it is put back as it was, and its pods are Ready. Its Node is Ready, and takes new pods
        w2 skipped: upgrade
        | it is left as it is, because w1 failed
        after 23 s: Failed";
    check(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_drained_node_whose_pods_are_not_replaced_is_uncordoned_and_not_rolled_back() {
    let case = Case::default().at("POST pods/shop/web-1/eviction", Incident::Put(replica_set(1)));
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction
        w1 changed: drain the Node
        | evict the pod shop/web-1
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon web-1]
        w1 $ apply
        w1 ok: wait for its pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 changed: uncordon the Node
        | uncordon the Node w1
        w1 waits for its pods' replacements to be Ready
        w1 failed: wait for its pods' replacements
        | waited 20 s for its pods' replacements to be Ready: the ReplicaSet web has not replaced shop/web-1
        w1 warning: its change is unfinished. Once the cause is fixed, `muster upgrade` finishes \
            it. To go on without the pods that it had, run that for this host alone, with \
            --force. Its Node is Ready, and takes new pods
        w2 skipped: upgrade
        | it is left as it is, because w1 failed
        after 20 s: Failed";
    check(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn no_node_is_changed_if_a_budget_never_allows_one_of_the_drains() {
    let expected = "
        w1 failed: plan the rollout
        | it is not changed: it must be drained, because its runtime changes
        | the disruption budget shop/web allows no disruption, and the change would disrupt \
            shop/web-1 (--force overrides the budget)
        w2 skipped: upgrade
        | it is left as it is, because w1 cannot be drained
        after 0 s: Refused";
    check(Case { hosts: &["w2", "w1"], ..Case::default() }.object(budget(2, 2)), expected).await;
}

#[tokio::test(start_paused = true)]
async fn force_deletes_a_pod_that_its_budget_protects() {
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction: 429
        DELETE pods/shop/web-1
        w1 changed: drain the Node
        | delete the pod shop/web-1, with --force: Too Many Requests
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon web-1]
        w1 $ apply
        w1 ok: wait for its pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 changed: uncordon the Node
        | uncordon the Node w1
        w1 ok: wait for its pods' replacements
        w1 $ finish
        PATCH nodes/w1: schedulable
        after 0 s: Done";
    check(Case { force: true, ..only_w1() }.object(budget(2, 2)), expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_is_refused_if_its_budget_does_not_recover_in_time() {
    let expected = "
        w1 waits for its turn: the disruption budget shop/web allows 0 more of its pods to be \
            disrupted, and this node needs 1
        w1 failed: plan the rollout
        | it is not changed: the disruption budget shop/web allows 0 more of its pods to be \
            disrupted, and this node needs 1; it has not recovered in 10 s (--drain-timeout)
        after 10 s: Refused";
    check(only_w1().object(budget(1, 1)), expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_a_budget_blocks_is_given_up_and_its_cordon_is_lifted() {
    let case = Case::default()
        .object(budget(1, 2))
        .at("w1 changed: cordon the Node", Incident::Put(budget(1, 1)));
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction: 429 (5 times)
        w1 waits for the drain: the pod shop/web-1 may not be evicted: Too Many Requests
        POST pods/shop/web-1/eviction: 429 (6 times)
        w1 failed: drain the Node
        | the pod shop/web-1 may not be evicted: Too Many Requests
        | --force deletes such pods
        | After 10 s (--drain-timeout) the drain is given up
        PATCH nodes/w1: schedulable
        w1 changed: uncordon the Node
        | uncordon the Node w1
        w1 warning: nothing on the host was changed. Its Node is Ready, and takes new pods
        w2 skipped: upgrade
        | it is left as it is, because w1 failed
        after 10 s: Failed";
    check(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn an_eviction_spares_a_newer_pod_of_the_same_name() {
    let recreated = with(pod("web-1", "w2"), json!({ "metadata": { "uid": "newer" } }));
    let case = only_w1().at("before POST pods/shop/web-1/eviction", Incident::Put(recreated));
    let mut lines = transcript_of(case).await;
    lines.retain(|line| line.contains("/eviction"));
    assert_lines(&lines, "POST pods/shop/web-1/eviction: 409");
}

#[tokio::test(start_paused = true)]
async fn the_next_run_lifts_the_cordon_of_an_interrupted_drain_and_starts_again() {
    let case = only_w1()
        .at("POST pods/shop/web-1/eviction", Incident::Interrupt)
        .at("w1 $ apply", kubelet_reports());
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction
        interrupt
        PATCH nodes/w1: schedulable, record [web-1]
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        w1 ok: drain the Node
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon web-1]
        w1 $ apply
        w1 ok: wait for its kubelet
        w1 ok: wait for its pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 changed: uncordon the Node
        | uncordon the Node w1
        w1 ok: wait for its pods' replacements
        w1 $ finish
        PATCH nodes/w1: schedulable
        after 0 s: Done";
    check(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn the_next_run_keeps_the_cordon_of_an_interrupted_change_and_awaits_the_recorded_pods() {
    let case = only_w1()
        .at("w1 $ apply", Incident::Interrupt)
        .at("w1 waits for the Node to be Ready", kubelet_reports());
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon is_only_draining web-1]
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction
        w1 changed: drain the Node
        | evict the pod shop/web-1
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon web-1]
        w1 $ apply
        interrupt
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        PATCH nodes/w1: cordoned, record [owns_cordon needs_cordon web-1]
        w1 ok: drain the Node
        w1 $ apply
        w1 waits for the Node to be Ready
        w1 ok: wait for its kubelet
        w1 ok: wait for its pods
        PATCH nodes/w1: schedulable, record [web-1]
        w1 changed: uncordon the Node
        | uncordon the Node w1
        w1 ok: wait for its pods' replacements
        w1 $ finish
        PATCH nodes/w1: schedulable
        after 4 s: Done";
    check(case, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_record_from_a_newer_muster_stops_the_rollout_before_any_change() {
    let record = json!({ "metadata": { "annotations": { "muster/rollout": r#"{"version":2}"# } } });
    let expected = "
        after 0 s: the annotation muster/rollout of the Node w2: it is from a newer muster";
    check(Case::default().object(with(node("w2"), record)), expected).await;
}

#[tokio::test(start_paused = true)]
async fn check_mode_reports_the_same_changes_and_writes_nothing() {
    let scenario = Scenario { check_mode: true, ..Scenario::default() };
    let expected = "
        == upgrade, batch 1: w1
        w1 ok: note its Ready pods
        w1 changed: cordon the Node
        | cordon the Node w1
        POST pods/shop/web-1/eviction: dry run
        w1 changed: drain the Node
        | evict the pod shop/web-1
        w1 changed: uncordon the Node
        | uncordon the Node w1
        after 0 s: Done";
    check(Case { scenario, ..only_w1() }, expected).await;
}
