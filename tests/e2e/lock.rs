//! Two runs at once.

use std::time::{Duration, Instant};

use muster_events::Kind;

use crate::support::{Running, Site, eventually};

/// Starts a run that holds the lock for as long as `/run/wait` exists on `host`.
fn start_stalled_run(site: &Site, host: &str) -> Running {
    site.on(
        host,
        concat!(
            r"touch /run/wait; printf '#!/bin/sh\nwhile test -e /run/wait; do sleep 0.1; done\n",
            r#"exec /bin/tar "$@"\n' >/usr/local/sbin/tar; chmod +x /usr/local/sbin/tar"#,
        ),
    );
    let mut running = site.start_scale(&["-l", host]);
    running.until_task("install binaries");
    running
}

#[test]
fn smoke_a_second_run_says_who_holds_the_lock_waits_and_plans_again() {
    let site = Site::new(&["w1"]);
    let first = start_stalled_run(&site, "w1");
    let holder = site.lock_holder();
    assert!(holder.contains("process"), "{holder}");

    site.scale(&["--check", "--lock-timeout", "0"]).exits(0);
    site.scale(&["--lock-timeout", "1"])
        .exits(1)
        .prints(&format!("is held by {holder} since"))
        .changes_nothing();
    let mut second = site.start_scale(&[]);
    assert!(second.until(
        |event| matches!(event, Kind::LockAwaited { holder: named, .. } if *named == holder)
    ));
    site.on("w1", "rm /run/wait");

    first.finish().exits(0);
    second.finish().exits(0).changes_nothing().has_state("w1", "new").has_state("w1", "joined");
    assert_eq!(site.lock_holder(), "");
}

#[test]
fn a_lock_expires_when_its_holder_dies_elsewhere_and_blocks_no_run_with_nothing_to_do() {
    let site = Site::new(&["w1", "w2"]);
    site.scale(&["-l", "w2"]).exits(0);
    let first = start_stalled_run(&site, "w1");
    first.signal("KILL");
    let died = Instant::now();
    first.finish();
    // Remove the annotation, or the next run would see that the process is gone. A run on another
    // machine could not see that.
    site.kubectl("-n kube-system annotate lease muster muster/process-");
    site.on("w1", "rm /run/wait");
    let holder = site.lock_holder();
    site.scale(&["-l", "w2", "--lock-timeout", "0"]).exits(0);
    assert_eq!(site.lock_holder(), holder);

    let left = Duration::from_secs(30).saturating_sub(died.elapsed()).as_secs();
    site.scale(&["--lock-timeout", &left.to_string()]).exits(0).prints("lock_awaited");
    assert!(site.is_ready("w1") && site.lock_holder().is_empty());
}

#[test]
fn a_run_that_loses_the_lock_stops() {
    let site = Site::new(&["w1"]);
    let running = start_stalled_run(&site, "w1");
    site.kubectl(concat!(
        "-n kube-system patch lease muster --type merge ",
        r#"-p '{"spec":{"holderIdentity":"another"}}'"#,
    ));

    running.finish().exits(1).prints("lock was lost").prints("another holds it");

    eventually("its command ends", || !site.succeeds_on("w1", "pgrep -x tar"));
    assert!(!site.succeeds_on("w1", "ls /usr/local/bin/containerd") && site.node("w1").is_none());
    assert_eq!(site.lock_holder(), "another");
}

#[test]
fn an_interrupt_releases_the_lock_and_leaves_no_download_behind() {
    let site = Site::new(&["w1"]);
    let running = start_stalled_run(&site, "w1");
    eventually("something is downloaded", || site.succeeds_on("w1", "pgrep -x tar"));
    running.signal("INT");
    running.finish().exits(99);
    assert!(
        !site.succeeds_on("w1", "pgrep -x tar || ls -A /usr/local/bin | grep . || ls /run/muster*")
    );
    assert_eq!(site.lock_holder(), "");
}
