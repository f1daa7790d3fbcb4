//! Taking, holding and losing the cluster's lock and the lock on the hosts.

use std::time::Duration;

use anyhow::Result;
use muster_tasks::Script;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{access, worker_replies};
use crate::session::{HeldResources, Session};
use crate::testing::objects::{lease, node};
use crate::testing::{Incident, Reply, Scenario, TestCluster, assert_lines};

const LEASE: &str = "leases/kube-system/muster";

#[derive(Default)]
struct Case {
    locks: Locks,
    check_mode: bool,
    lease: Option<Value>,
    replies: Vec<Reply>,
    incidents: Vec<(&'static str, Incident)>,
}

#[derive(Clone, Copy, Default)]
enum Locks {
    #[default]
    Lease,
    Hosts,
    LeaseAndHosts,
}

fn lock_host() -> Reply {
    Reply::to("lock", &["LOCK=", "TAKE='yes'"])
}

/// Changes w1 three times, 10.5 s apart, so that no change coincides with a renewal.
async fn change_three_times(cluster: &TestCluster) -> Result<()> {
    let Some(permit) = cluster.run.gate().pass() else { return Ok(()) };
    for round in 0..3 {
        if round > 0 {
            sleep(Duration::from_millis(10_500)).await;
        }
        cluster.host("w1").target.write(permit, Script::new("change")).await?;
    }
    Ok(())
}

/// Does the work under the case's locks, and cleans up. It does without `run_session`, whose thread
/// would stop the paused clock.
async fn check(case: Case, expected: &str) {
    let Case { locks, check_mode, lease, mut replies, incidents } = case;
    replies.extend([lock_host(), Reply::to("unlock", &["LOCK=", "TAKE=''"])]);
    replies.extend(worker_replies());
    let objects = lease.into_iter().chain([node("w1")]).collect();
    let cluster = TestCluster::new(Scenario { check_mode, objects, replies, incidents });
    let resources = HeldResources::default();
    let run = &cluster.run;
    let session = Session { run, fleet: &cluster.fleet, access: &access(), resources: &resources };
    let hosts = vec![cluster.host("cp2"), cluster.host("cp1")];
    let work = change_three_times(&cluster);
    let outcome = match locks {
        Locks::Lease => {
            let claimed_work = session.locked(cluster.snapshot(), async |_| {
                if let Some(permit) = run.gate().pass() {
                    resources.claims.take(permit, &cluster.new_worker("w1")).await?;
                }
                work.await
            });
            claimed_work.await
        }
        Locks::Hosts => session.locked_on_hosts(None, hosts, work).await,
        Locks::LeaseAndHosts => {
            session.locked_on_hosts(Some(&cluster.cluster()), hosts, work).await
        }
    };
    cluster.record_end(&outcome.map_or_else(|error| format!("{error:#}"), |()| "done".into()));
    resources.release(run).await;
    assert_lines(&cluster.finish().await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_free_lock_is_taken_renewed_and_released() {
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        w1 $ change
        PUT leases/kube-system/muster (5 times)
        w1 $ change
        PUT leases/kube-system/muster (5 times)
        w1 $ change
        after 21 s: done
        w1 $ release the claim
        DELETE leases/kube-system/muster";
    check(Case::default(), expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_lock_that_stays_held_is_left_to_its_holder() {
    let expected = "
        == lock the cluster
        waits up to 5 s for ann@jobs1
        after 5 s: the cluster's lock, the Lease kube-system/muster, is held by ann@jobs1 since \
            2020-01-02T03:04:05Z; nothing was changed after waiting 5 s (--lock-timeout)";
    check(Case { lease: Some(lease("ann@jobs1", 1)), ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_lock_is_taken_once_its_holder_releases_it() {
    let incidents = vec![("waits up to 5 s for ann@jobs1", Incident::Delete(LEASE))];
    let expected = "
        == lock the cluster
        waits up to 5 s for ann@jobs1
        POST leases/kube-system/muster
        w1 $ claim
        w1 $ change
        PUT leases/kube-system/muster (5 times)
        w1 $ change
        PUT leases/kube-system/muster (5 times)
        w1 $ change
        after 21 s: done
        w1 $ release the claim
        DELETE leases/kube-system/muster";
    check(Case { lease: Some(lease("ann@jobs1", 1)), incidents, ..Case::default() }, expected)
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_expired_lock_is_taken_at_once() {
    let expected = "
        == lock the cluster
        PUT leases/kube-system/muster
        w1 $ claim
        w1 $ change
        PUT leases/kube-system/muster (5 times)
        w1 $ change
        PUT leases/kube-system/muster (5 times)
        w1 $ change
        after 21 s: done
        w1 $ release the claim
        DELETE leases/kube-system/muster";
    check(Case { lease: Some(lease("ann@jobs1", -1)), ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_loses_the_race_for_a_free_lock_waits() {
    let incidents =
        vec![("before POST leases/kube-system/muster", Incident::Put(lease("bob@jobs2", 1)))];
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster: 409
        waits up to 5 s for bob@jobs2
        after 5 s: the cluster's lock, the Lease kube-system/muster, is held by bob@jobs2 since \
            2020-01-02T03:04:05Z; nothing was changed after waiting 5 s (--lock-timeout)";
    check(Case { incidents, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_loses_the_race_for_an_expired_lock_waits() {
    let incidents =
        vec![("before PUT leases/kube-system/muster", Incident::Put(lease("bob@jobs2", 1)))];
    let expected = "
        == lock the cluster
        PUT leases/kube-system/muster: 409
        waits up to 5 s for bob@jobs2
        after 5 s: the cluster's lock, the Lease kube-system/muster, is held by bob@jobs2 since \
            2020-01-02T03:04:05Z; nothing was changed after waiting 5 s (--lock-timeout)";
    check(Case { lease: Some(lease("ann@jobs1", -1)), incidents, ..Case::default() }, expected)
        .await;
}

#[tokio::test(start_paused = true)]
async fn once_another_run_has_the_lock_nothing_is_changed_or_cleaned_up() {
    let incidents = vec![("w1 $ change", Incident::Put(lease("bob@jobs2", 1)))];
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        w1 $ change
        after 2 s: the cluster's lock was lost, so nothing more is changed: bob@jobs2 holds it";
    check(Case { incidents, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn once_the_lease_is_deleted_nothing_is_changed_or_cleaned_up() {
    let incidents = vec![("w1 $ change", Incident::Delete(LEASE))];
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        w1 $ change
        after 2 s: the cluster's lock was lost, so nothing more is changed: its Lease was deleted";
    check(Case { incidents, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_suspended_past_its_lease_and_then_interrupted_leaves_the_hosts_alone() {
    let scenario = Scenario { replies: worker_replies(), ..Scenario::default() };
    let cluster = TestCluster::new(scenario);
    let resources = HeldResources::default();
    let run = &cluster.run;
    let session = Session { run, fleet: &cluster.fleet, access: &access(), resources: &resources };
    let permit = run.gate().pass().unwrap();

    session.take_lease(&cluster.cluster(), permit).await.unwrap();
    resources.claims.take(permit, &cluster.new_worker("w1")).await.unwrap();
    sleep(Duration::from_secs(30)).await;
    resources.release(run).await;

    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        DELETE leases/kube-system/muster";
    assert_lines(&cluster.finish().await, expected);
}

#[tokio::test(start_paused = true)]
async fn work_stops_before_a_lease_that_cannot_be_renewed_expires() {
    let incidents = vec![("w1 $ change", Incident::Refuse("PUT leases", 500))];
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        w1 $ change
        PUT leases/kube-system/muster: 500 (7 times)
        w1 $ change
        PUT leases/kube-system/muster: 500 (5 times)
        after 20 s: the cluster's lock was lost, so nothing more is changed: it could not be renewed for 20 s
        DELETE leases/kube-system/muster";
    check(Case { incidents, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn work_stops_before_the_lease_expires_if_the_api_does_not_answer() {
    let incidents = vec![("w1 $ change", Incident::Hang("GET leases"))];
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        w1 $ change
        GET leases/kube-system/muster: no answer
        w1 $ change
        GET leases/kube-system/muster: no answer (2 times)
        after 20 s: the cluster's lock was lost, so nothing more is changed: it could not be renewed for 20 s
        GET leases/kube-system/muster: no answer
        warning: the cluster's lock could not be released, and expires by itself";
    check(Case { incidents, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_taken_over_just_before_its_release_is_not_deleted() {
    let takeover = Incident::Patch(LEASE, json!({ "spec": { "holderIdentity": "bob@jobs2" } }));
    let incidents = vec![("before DELETE leases/kube-system/muster", takeover)];
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        w1 $ claim
        w1 $ change
        PUT leases/kube-system/muster (5 times)
        w1 $ change
        PUT leases/kube-system/muster (5 times)
        w1 $ change
        after 21 s: done
        w1 $ release the claim
        DELETE leases/kube-system/muster: 409";
    check(Case { incidents, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn check_mode_takes_no_lock_and_waits_for_none() {
    for locks in [Locks::Lease, Locks::Hosts, Locks::LeaseAndHosts] {
        let lease = Some(lease("ann@jobs1", 1));
        check(Case { locks, check_mode: true, lease, ..Case::default() }, "after 0 s: done").await;
    }
}

#[tokio::test(start_paused = true)]
async fn hosts_are_locked_in_a_fixed_order_and_their_locks_are_renewed_and_released() {
    let expected = "
        cp1 $ lock
        cp2 $ lock
        w1 $ change
        cp1 $ lock
        cp2 $ lock
        w1 $ change
        cp1 $ lock
        cp2 $ lock
        w1 $ change
        after 21 s: done
        cp1 $ unlock
        cp2 $ unlock";
    check(Case { locks: Locks::Hosts, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_changed_while_another_run_holds_one_of_the_hosts() {
    let replies = vec![lock_host().only_on("cp2").field("holder", "ann@jobs1")];
    let expected = "
        cp1 $ lock
        cp2 $ lock
        waits up to 5 s for ann@jobs1
        cp2 $ lock (10 times)
        after 5 s: the lock on cp2 is held by ann@jobs1; nothing was changed after waiting 5 s (--lock-timeout)
        cp1 $ unlock
        cp2 $ unlock";
    check(Case { locks: Locks::Hosts, replies, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn work_stops_once_another_run_holds_one_of_the_hosts() {
    let taken = lock_host().only_on("cp2").field("holder", "bob@jobs2");
    let incidents = vec![("w1 $ change", Incident::Reply(taken))];
    let expected = "
        cp1 $ lock
        cp2 $ lock
        w1 $ change
        cp1 $ lock
        cp2 $ lock
        after 10 s: the lock on the hosts was lost, so nothing more is changed: bob@jobs2 holds it
        cp1 $ unlock
        cp2 $ unlock";
    check(Case { locks: Locks::Hosts, incidents, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn work_on_locked_hosts_goes_on_while_the_api_is_down() {
    let incidents = vec![("w1 $ change", Incident::Refuse("GET leases", 503))];
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        cp1 $ lock
        cp2 $ lock
        w1 $ change
        cp1 $ lock
        cp2 $ lock
        w1 $ change
        cp1 $ lock
        cp2 $ lock
        w1 $ change
        after 21 s: done
        cp1 $ unlock
        cp2 $ unlock
        warning: the cluster's lock could not be released, and expires by itself";
    check(Case { locks: Locks::LeaseAndHosts, incidents, ..Case::default() }, expected).await;
}

#[tokio::test(start_paused = true)]
async fn work_on_locked_hosts_stops_once_another_run_has_the_lease() {
    let incidents = vec![("w1 $ change", Incident::Put(lease("bob@jobs2", 1)))];
    let expected = "
        == lock the cluster
        POST leases/kube-system/muster
        cp1 $ lock
        cp2 $ lock
        w1 $ change
        after 2 s: the cluster's lock was lost, so nothing more is changed: bob@jobs2 holds it
        cp1 $ unlock
        cp2 $ unlock";
    check(Case { locks: Locks::LeaseAndHosts, incidents, ..Case::default() }, expected).await;
}
