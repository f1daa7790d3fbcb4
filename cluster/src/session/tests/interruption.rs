//! What a session cleans up, however its work ends.

use std::sync::Arc;

use anyhow::Result;
use muster_cluster_api::List;
use muster_tasks::Script;

use super::{access, worker_replies};
use crate::session::{Session, run_session};
use crate::testing::{Incident, Reply, Scenario, TestCluster, assert_lines};

const LOCK: &str = "POST leases/kube-system/muster";
const CLAIM: &str = "w1 $ claim";
const MAKE_TOKEN: &str = "POST secrets/kube-system/bootstrap-token-*";
const CHANGE: &str = "w1 $ change";
const DELETE_TOKEN: &str = "DELETE secrets/kube-system/bootstrap-token-*";
const RELEASE_CLAIM: &str = "w1 $ release the claim";
const UNLOCK: &str = "DELETE leases/kube-system/muster";

/// The outline of a join. It must not sleep, because the clock stands still while the session's
/// thread runs.
async fn join(session: &Session<'_>, cluster: &TestCluster) -> Result<()> {
    let permit = session.run.gate().pass().unwrap();
    let resources = session.resources;
    let worker = cluster.new_worker("w1");
    let work = session.locked(cluster.snapshot(), async |snapshot| {
        let api = &snapshot.cluster.api;
        resources.claims.take(permit, &worker).await?;
        let token = resources.tokens.create(api, permit, "w1", 0).await?;
        worker.host.target.write(permit, Script::new("change")).await?;
        resources.tokens.delete(api, permit, &token.id).await?;
        resources.claims.release(&worker.host, true).await?;
        // Without a last request, an interrupt at the one before would race with the work's end.
        api.list(List::Joining).await.map(drop)
    });
    work.await
}

/// Runs the join in a session. Returns the transcript, and what is left in the API.
async fn transcript_of(incidents: Vec<(&'static str, Incident)>) -> Vec<String> {
    let scenario = Scenario { replies: worker_replies(), incidents, ..Scenario::default() };
    let cluster = Arc::new(TestCluster::new(scenario));
    let on_thread = cluster.clone();
    let work = async move |session: &Session<'_>| join(session, &on_thread).await;
    let outcome = run_session(&cluster.run, &cluster.fleet, &access(), work).await;
    let code = outcome.err().map_or(0, |code| code as u8);
    let tokens = cluster.server.store().list("secrets").len();
    let leases = cluster.server.store().list("leases").len();
    cluster.record_end(&format!("exit code {code}, tokens left: {tokens}, Leases left: {leases}"));
    cluster.finish().await
}

async fn check(incidents: Vec<(&'static str, Incident)>, expected: &str) {
    assert_lines(&transcript_of(incidents).await, expected);
}

#[tokio::test(start_paused = true)]
async fn work_that_succeeds_leaves_only_the_lock_to_release() {
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        POST secrets/kube-system/bootstrap-token-*
        w1 $ change
        DELETE secrets/kube-system/bootstrap-token-*
        w1 $ release the claim
        DELETE leases/kube-system/muster
        after 0 s: exit code 0, tokens left: 0, Leases left: 0";
    check(Vec::new(), expected).await;
}

#[tokio::test(start_paused = true)]
async fn after_an_interrupt_at_any_request_only_the_cleaning_up_follows() {
    // A claim or a token is remembered just before its request, so the clean-up may include one that
    // was never made.
    let no_such_token = "DELETE secrets/kube-system/bootstrap-token-*: 404";
    let cases: [(&str, &[&str]); 10] = [
        ("== lock the cluster", &[]),
        ("before GET leases/kube-system/muster", &[]),
        (LOCK, &[UNLOCK]),
        ("before GET nodes", &[UNLOCK]),
        ("before GET configmaps/kube-system/muster-removed", &[RELEASE_CLAIM, UNLOCK]),
        (CLAIM, &[RELEASE_CLAIM, no_such_token, UNLOCK]),
        (MAKE_TOKEN, &[RELEASE_CLAIM, DELETE_TOKEN, UNLOCK]),
        (CHANGE, &[RELEASE_CLAIM, DELETE_TOKEN, UNLOCK]),
        (DELETE_TOKEN, &[RELEASE_CLAIM, UNLOCK]),
        (RELEASE_CLAIM, &[UNLOCK]),
    ];
    for (moment, clean_up) in cases {
        let lines = transcript_of(vec![(moment, Incident::Interrupt)]).await;
        let interrupt = lines.iter().position(|line| line == "interrupt").unwrap();
        let error = ["error: interrupted; run it again to finish"];
        let end = ["after 0 s: exit code 99, tokens left: 0, Leases left: 0"];
        assert_eq!(lines[interrupt + 1..], [&error, clean_up, &end].concat(), "at {moment}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_lease_is_kept_if_a_token_cannot_be_deleted() {
    let refusal = Incident::Refuse("DELETE secrets", 500);
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        POST secrets/kube-system/bootstrap-token-*
        w1 $ change
        interrupt
        error: interrupted; run it again to finish
        w1 $ release the claim
        DELETE secrets/kube-system/bootstrap-token-*: 500 (4 times)
        warning: a join token is left until it expires or the next run: cannot delete the Secret \
            kube-system/bootstrap-token-*: Internal Server Error
        after 4 s: exit code 99, tokens left: 1, Leases left: 1";
    check(vec![(CHANGE, refusal), (CHANGE, Incident::Interrupt)], expected).await;
}

#[tokio::test(start_paused = true)]
async fn cleaning_up_gives_up_on_an_api_that_does_not_answer() {
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        POST secrets/kube-system/bootstrap-token-*
        w1 $ change
        interrupt
        error: interrupted; run it again to finish
        w1 $ release the claim
        DELETE secrets/kube-system/bootstrap-token-*: no answer
        warning: a join token is left until it expires or the next run: the API server does not answer
        after 8 s: exit code 99, tokens left: 1, Leases left: 1";
    check(vec![(CHANGE, Incident::Hang("DELETE")), (CHANGE, Incident::Interrupt)], expected).await;
}

#[tokio::test(start_paused = true)]
async fn work_that_fails_is_cleaned_up() {
    let failure = Reply::to("change", &["change"]).fails("the disk is full");
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        POST secrets/kube-system/bootstrap-token-*
        w1 $ change
        error: the disk is full
        w1 $ release the claim
        DELETE secrets/kube-system/bootstrap-token-*
        DELETE leases/kube-system/muster
        after 0 s: exit code 1, tokens left: 0, Leases left: 0";
    check(vec![(MAKE_TOKEN, Incident::Reply(failure))], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_host_that_is_lost_does_not_keep_the_token_or_the_lease() {
    let lose = |reply: Reply| (MAKE_TOKEN, Incident::Reply(reply.loses_connection()));
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        POST secrets/kube-system/bootstrap-token-*
        w1 $ change
        error: the connection was lost
        w1 $ release the claim
        DELETE secrets/kube-system/bootstrap-token-*
        DELETE leases/kube-system/muster
        after 0 s: exit code 4, tokens left: 0, Leases left: 0";
    check(worker_replies().into_iter().map(lose).collect(), expected).await;
}
