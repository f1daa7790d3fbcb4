//! The step that runs `kubeadm join`. Its token is deleted however the step ends.

use super::*;
use crate::session::HeldResources;
use crate::steps::join_cluster;
use crate::testing::{Scenario, assert_lines};

fn kubeadm_join() -> Reply {
    Reply::to("kubeadm join", &["join --config"])
}

fn read_membership() -> Reply {
    Reply::to("read the kubelet's certificate", &["field client-certificate"])
}

/// Joins the blank machine w1, and compares the transcript from the end of its preflight.
async fn check(replies: impl IntoIterator<Item = Reply>, expected: &str) {
    let replies = [W1.examination()].into_iter().chain(replies).chain(preflight_replies());
    let cluster = TestCluster::new(Scenario { replies: replies.collect(), ..Scenario::default() });
    let options = options();
    let resources = HeldResources::default();
    let scale = Scale::new(cluster.snapshot(), &options, &resources);
    let plan = plan(&cluster, &scale, &[W1]).await.pop().unwrap();
    let request = plan.join.as_ref().unwrap().request();
    let outcome = Box::pin(join_cluster(scale.step_context(), &plan.worker, &request)).await;
    cluster.record_end(if outcome.is_ok() { "joined" } else { "stopped" });
    let lines = cluster.finish().await;
    let preflight = lines.iter().position(|line| line == "w1 ok: preflight").unwrap();
    assert_lines(&lines[preflight + 1..], expected);
}

#[tokio::test(start_paused = true)]
async fn a_token_exists_only_while_kubeadm_runs() {
    let expected = "
        PATCH configmaps/kube-system/muster-joining: 404
        POST configmaps/kube-system/muster-joining
        POST secrets/kube-system/bootstrap-token-*
        w1 $ kubeadm join
        w1 $ read the kubelet's certificate
        DELETE secrets/kube-system/bootstrap-token-*
        w1 changed: join the cluster
        | join as the Node w1, with the CA pinned to \
            sha256:a6df238c75b6c9a23f5d8e86c221ad0d3bc837f9896a96aa2a548c092fca826c
        after 0 s: joined";
    check([kubeadm_join(), read_membership().fields(JOINED_AS_W1)], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_join_deletes_its_token_and_reports_the_errors_of_kubeadm_and_the_kubelet() {
    let output = "[preflight] Running pre-flight checks\n\
                  error execution phase kubelet-start: the kubelet is unhealthy\n\
                  To see the stack trace of this error execute with --v=5";
    let log = "E0102 03:04:05.0 9 run.go:72] \"command failed\" err=\"swap is on\"";
    let replies = [
        kubeadm_join().field("failed", "").field("output", output),
        Reply::to("gather evidence", &["field full-disks"])
            .field("kubelet", "SubState=dead")
            .field("kubelet-log", log),
    ];
    let expected = "
        PATCH configmaps/kube-system/muster-joining: 404
        POST configmaps/kube-system/muster-joining
        POST secrets/kube-system/bootstrap-token-*
        w1 $ kubeadm join
        w1 $ gather evidence
        DELETE secrets/kube-system/bootstrap-token-*
        w1 failed: join the cluster
        | the kubelet exits as soon as it starts: swap is on
        | kubeadm join failed: error execution phase kubelet-start: the kubelet is unhealthy
        | the kubelet says (journalctl -u kubelet):
        | \"command failed\" err=\"swap is on\"
        | next: run `journalctl -u kubelet` on the host
        after 0 s: stopped";
    check(replies, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_join_whose_connection_is_lost_deletes_its_token() {
    let expected = "
        PATCH configmaps/kube-system/muster-joining: 404
        POST configmaps/kube-system/muster-joining
        POST secrets/kube-system/bootstrap-token-*
        w1 $ kubeadm join
        DELETE secrets/kube-system/bootstrap-token-*
        w1 unreachable: join the cluster
        | the connection was lost
        after 0 s: stopped";
    check([kubeadm_join().loses_connection()], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_join_that_leaves_no_certificate_has_failed() {
    let expected = "
        PATCH configmaps/kube-system/muster-joining: 404
        POST configmaps/kube-system/muster-joining
        POST secrets/kube-system/bootstrap-token-*
        w1 $ kubeadm join
        w1 $ read the kubelet's certificate
        DELETE secrets/kube-system/bootstrap-token-*
        w1 failed: join the cluster
        | kubeadm ended, but the kubelet has no certificate for w1
        after 0 s: stopped";
    check([kubeadm_join(), read_membership()], expected).await;
}
