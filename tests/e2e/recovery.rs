//! Recovering from a failed or interrupted join by running again.

use crate::support::{Site, eventually};

#[test]
fn smoke_a_failed_join_shows_why_leaves_no_token_and_is_redone() {
    let site = Site::new(&["w1", "w2"]);
    site.write("host_vars/w1.yml", "kubelet_custom_flags: [--no-such-flag=1]");
    let tokens = site.tokens();

    site.scale(&[]).exits(2).fails("w1", &["the kubelet says", "unknown flag: --no-such-flag"]);
    assert!(site.is_ready("w2") && site.node("w1").is_none());
    assert_eq!(site.tokens(), tokens);
    assert!(!site.succeeds_on("w1", "ls /run/muster* || grep -r token: /etc/kubernetes"));

    site.remove("host_vars/w1.yml");
    let again = site.scale(&[]).exits(0).has_state("w1", "half-joined");
    assert!(site.is_ready("w1") && again.changes("w2").is_empty());
}

#[test]
fn a_node_that_does_not_become_ready_is_a_failure_until_it_does() {
    let site = Site::new(&["w1"]);
    site.on("w1", "mv /etc/cni/net.d /root/");
    for state in ["new", "half-joined"] {
        site.scale(&["--ready-timeout", "6"])
            .exits(2)
            .has_state("w1", state)
            .fails("w1", &["become Ready", "cni plugin not initialized"]);
    }
    site.on("w1", "cp /root/net.d/* /etc/cni/net.d/");
    site.scale(&[]).exits(0);
    assert!(site.is_ready("w1"));
    site.scale(&[]).exits(0).has_state("w1", "joined");
}

#[test]
fn an_interrupt_removes_the_token_and_ends_what_runs_on_the_host() {
    let site = Site::new(&["w1"]);
    // Delay the kubelet's start, so that kubeadm keeps waiting for it.
    site.on(
        "w1",
        "mkdir /etc/systemd/system/kubelet.service.d && \
         printf '[Service]\\nExecStartPre=/bin/sleep 60\\n' \
         >/etc/systemd/system/kubelet.service.d/slow.conf",
    );
    let tokens = site.tokens();
    let mut running = site.start_scale(&[]);
    running.until_task("join the cluster");
    eventually("kubeadm runs", || {
        site.succeeds_on("w1", "pgrep -x kubeadm && ls /etc/kubernetes/bootstrap-kubelet.conf")
    });
    let secret =
        site.on("w1", "sed -n 's/.*token: [^.]*\\.//p' /etc/kubernetes/bootstrap-kubelet.conf");
    assert!(secret.len() == 16 && site.tokens() != tokens);
    assert!(!site.on("w1", "ps -eww e").contains(&secret));

    running.signal("INT");
    assert!(!running.finish().exits(99).text.contains(&secret));

    assert_eq!(site.tokens(), tokens);
    eventually("kubeadm ends", || !site.succeeds_on("w1", "pgrep -x kubeadm || ls /run/muster*"));
    assert_eq!(
        site.on_with_stdin(
            "w1",
            "grep -rlsFf - /etc /run /tmp /var/log /var/lib/kubelet /home /root || true",
            &secret
        ),
        ""
    );
    site.on("w1", "rm /etc/systemd/system/kubelet.service.d/slow.conf");
    site.scale(&[]).exits(0);
    assert!(site.is_ready("w1"));
}

#[test]
fn a_deleted_node_and_a_reimaged_host_rejoin_and_another_cluster_s_node_is_refused() {
    let mut site = Site::new(&["deleted", "reimaged", "foreign"]);
    site.scale(&["-l", "deleted,reimaged"]).exits(0);
    site.kubectl("delete node deleted");
    site.kubectl("label node reimaged by=operator");
    site.run(&["down", "reimaged"]);
    site.boot(&["up", "reimaged"], &[]);
    site.write("host_vars/reimaged.yml", "node_taints: ['a=b:NoSchedule']");
    site.on(
        "foreign",
        "mkdir -p /etc/kubernetes/pki && cd /etc/kubernetes && echo 'kind: Config' >kubelet.conf &&
         openssl req -x509 -newkey rsa:2048 -nodes -keyout /dev/null -out pki/ca.crt -subj /CN=kubernetes",
    );
    let before = site.fingerprint("foreign");

    let outcome = (site
        .scale(&[])
        .exits(2)
        .has_state("deleted", "deleted")
        .has_state("reimaged", "reimaged"))
    .fails("foreign", &["another cluster"]);

    assert_eq!(outcome.messages("reimaged", muster_events::Status::Failed), [""; 0]);
    assert!(site.is_ready("deleted") && site.is_ready("reimaged"));
    let node = site.node("reimaged").unwrap();
    assert_eq!(node["metadata"]["labels"]["by"], "operator");
    assert!(node["spec"]["taints"].as_array().unwrap().iter().any(|taint| taint["key"] == "a"));
    assert_eq!(node["status"]["addresses"][0]["address"], site.address("reimaged"));
    assert_eq!(site.fingerprint("foreign"), before);
}
