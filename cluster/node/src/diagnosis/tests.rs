use muster_cluster_api::{Controller, Node};
use muster_tasks::Fields;

use super::evidence::Service;
use super::*;

fn plugin_pod(name: &str, problem: Option<&str>) -> Pod {
    Pod {
        namespace: "kube-system".into(),
        name: name.into(),
        controller: Some(Controller { kind: "DaemonSet".into(), name: name.into() }),
        uses_host_network: true,
        problem: problem.map(str::to_owned),
        ..Pod::default()
    }
}

fn without_network(pods: Option<Vec<Pod>>) -> Evidence {
    let condition = "NetworkReady=false reason:NetworkPluginNotReady".into();
    let node = Some(Node { name: "w1".into(), condition, ..Node::default() });
    Evidence { node, pods, ..Evidence::default() }
}

/// `expected` is the cause's kind, and the seconds after which waiting ends.
#[track_caller]
fn check(evidence: &Evidence, expected: Option<(&str, Option<u64>)>) {
    let found =
        evidence.cause().map(|cause| (cause.kind, cause.patience.map(|time| time.as_secs())));
    assert_eq!(found, expected);
}

#[test]
fn waiting_for_the_pod_network_ends_only_if_no_pod_can_bring_it() {
    let absent = Some("failed to pull and unpack image \"a:1\": a:1: not found");
    let no_plugin = Some(("no network plugin", Some(60)));
    for (pods, expected) in [
        (vec![], no_plugin),
        (vec![plugin_pod("kube-proxy-x", None)], no_plugin),
        (vec![plugin_pod("calico-node-x", None)], Some(("slow network plugin", None))),
        (vec![plugin_pod("calico-node-x", absent)], Some(("pod's image", Some(0)))),
        (
            vec![plugin_pod("exporter-x", absent), plugin_pod("cilium-x", None)],
            Some(("slow network plugin", None)),
        ),
        (
            vec![plugin_pod("exporter-x", absent), plugin_pod("own-x", None)],
            Some(("pod's image", None)),
        ),
    ] {
        check(&without_network(Some(pods)), expected);
    }
    check(&without_network(None), None);
    let daemon_sets = Some(vec!["kube-proxy".into()]);
    check(
        &Evidence { daemon_sets, ..without_network(Some(vec![])) },
        Some(("no network plugin", Some(10))),
    );
    let backing_off = plugin_pod("cilium-x", Some("Back-off pulling image: a:1: not found"));
    check(&without_network(Some(vec![backing_off])), Some(("pod's image", None)));
}

#[test]
fn an_old_exit_of_a_kubelet_that_now_runs_is_no_cause() {
    let errors = vec![r#""command failed" err="unknown flag: --a""#.to_owned()];
    let mut evidence =
        Evidence { kubelet: Service { errors, ..Service::default() }, ..Evidence::default() };
    check(&evidence, None);
    evidence.kubelet.restarts = 2;
    check(&evidence, Some(("kubelet", Some(5))));
}

#[test]
fn the_report_gives_the_cause_then_the_evidence_then_the_next_step() {
    let log = "time=\"1\" level=info msg=a\ntime=\"2\" level=error msg=\"write: no space left on device\"";
    let found = Fields::from([("containerd-log", log), ("full-disks", "/var")]);
    let evidence = Evidence { failure: "the pull failed".into(), ..Evidence::parse(&found) };
    assert_eq!(
        evidence.report(),
        "the disk at /var is full\n\
         the pull failed\n\
         containerd says (journalctl -u containerd):\n  msg=\"write: no space left on device\"\n\
         next: run `df -h` and `df -i` on the host, make room, and run muster again"
    );
}
