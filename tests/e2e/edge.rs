//! OpenYurt, with a stand-in for YurtHub and no yurt-manager.

use serde_json::{Value, json};

use crate::support::{BRIDGE, Site, eventually};

const HUB: &str = include_str!("stand_in/yurthub");
const KUBELET_STATE: &str = "cat /var/lib/kubelet/kubeadm-flags.env; systemctl cat kubelet; \
    find /etc/systemd /etc/kubernetes /usr/local/bin /var/lib/openyurt /var/lib/yurthub \
    ! -name hub-fault 2>/dev/null | sort";

/// Creates the objects that yurt-manager's chart would, and puts a YurtHub release in the mirror.
fn install_openyurt(site: &Site, hosts: &[&str]) {
    let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let version = json!({
        "name": "v1beta2",
        "served": true,
        "storage": true,
        "schema": { "openAPIV3Schema": schema },
    });
    let spec = json!({
        "group": "apps.openyurt.io",
        "scope": "Cluster",
        "names": { "kind": "NodePool", "plural": "nodepools" },
        "versions": [version],
    });
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "nodepools.apps.openyurt.io" },
        "spec": spec,
    });
    site.on_with_stdin("cp1", "kubectl apply -f -", &definition.to_string());
    site.kubectl(
        "wait --for=condition=Established crd --all; kubectl -n kube-system create configmap \
         yurt-hub-cfg --dry-run=client -o yaml | kubectl apply -f -",
    );
    site.write("linux-amd64/yurthub", HUB);
    let archive = site.path("mirror").join("yurthub.tgz");
    let digest = site.sh(&format!(
        "chmod +x linux-amd64/yurthub; tar -czf - linux-amd64 | tee {} | sha256sum | cut -c-64",
        archive.display()
    ));
    site.write(
        "group_vars/all/hub.yml",
        &format!(
            "muster_yurthub_download_url: http://{BRIDGE}:8080/yurthub.tgz\n\
             muster_yurthub_archive_checksum: sha256:{digest}\n"
        ),
    );
    for host in hosts {
        site.on(host, "apt-get update -qq && apt-get install -y -qq socat");
    }
}

fn uses_hub(site: &Site, host: &str) -> bool {
    site.succeeds_on(host, "ss -Htnp dst 127.0.0.1:10261 | grep kubelet")
}

fn restarts(site: &Site, app: &str) -> String {
    site.kubectl(&format!("get pods -l app={app} -o jsonpath={{..restartCount}}"))
}

fn openyurt_metadata(site: &Site, node: &str) -> Value {
    let metadata = &site.node(node).unwrap()["metadata"];
    json!([
        metadata["labels"]["openyurt.io/is-edge-worker"],
        metadata["labels"]["apps.openyurt.io/nodepool"],
        metadata["annotations"]["node.openyurt.io/autonomy-duration"]
    ])
}

#[test]
fn smoke_a_worker_goes_through_the_hub_until_it_is_reverted() {
    let site = Site::new(&["w1"]);
    site.scale(&[]).exits(0);
    install_openyurt(&site, &["w1"]);
    site.write("host_vars/w1.yml", "{muster_node_type: edge, muster_nodepool: shop}");
    let plain = site.on("w1", KUBELET_STATE);

    site.run_muster("edge convert w1 -y").exits(0);
    assert!(site.is_ready("w1") && uses_hub(&site, "w1"));
    site.run_muster("edge revert w1 -y").exits(0);
    assert!(site.is_ready("w1"));
    assert_eq!(site.on("w1", KUBELET_STATE), plain);
}

#[test]
fn a_node_is_converted_rolled_back_when_that_fails_and_reverted() {
    let site = Site::new(&["w1"]);
    site.scale(&[]).exits(0);
    site.deploy("Deployment", "web", json!({}));
    site.deploy("Pod", "once", json!({ "restartPolicy": "Never" }));
    site.wait_for_pods_on("web", &["w1"]);
    site.wait_for_pods_on("once", &["w1"]);
    site.kubectl("-n kube-system delete configmap yurt-hub-cfg --ignore-not-found");
    site.run_muster("edge convert w1 -y").exits(2).fails("w1", &["yurt-manager"]);
    install_openyurt(&site, &["w1"]);
    site.run_muster("edge convert w1 -y").exits(2).fails("w1", &["muster_nodepool"]);
    site.write(
        "host_vars/w1.yml",
        "{muster_node_type: edge, muster_nodepool: shop, muster_autonomy: 1h30m}",
    );
    site.run_muster("edge convert w1 -y -e muster_autonomy=1d")
        .exits(2)
        .fails("w1", &["'1d' is not a duration"]);
    site.run_muster("edge convert w1").exits(1).prints("--yes");
    let plain = site.on("w1", KUBELET_STATE);
    let untouched = site.fingerprint("w1");
    assert!(site.scale(&["--fix-drift"]).exits(0).drift("w1").contains("muster edge convert w1"));
    site.run_muster("edge convert w1 --check").exits(0).prints("restart the pod default/web-");
    assert_eq!(site.fingerprint("w1"), untouched);

    for (fault, reason) in
        [("unready", "readyz says: not ready"), ("deaf", "the kubelet to reach the API server")]
    {
        site.on("w1", &format!("echo {fault} >/etc/kubernetes/hub-fault"));
        site.run_muster("edge convert w1 -y --ready-timeout 20").exits(2).fails("w1", &[reason]);
        assert_eq!(site.on("w1", KUBELET_STATE), plain);
        assert!(
            site.is_ready("w1")
                && openyurt_metadata(&site, "w1") == json!([null, null, null])
                && restarts(&site, "web") == "0"
        );
    }
    site.on("w1", "rm /etc/kubernetes/hub-fault");

    site.run_muster("edge convert w1 -y").exits(0).prints("default/once might not start again");
    assert!(site.is_ready("w1") && uses_hub(&site, "w1"));
    assert_eq!(openyurt_metadata(&site, "w1"), json!(["true", "shop", "1h30m"]));
    assert_eq!(site.kubectl("get nodepool shop -o jsonpath={.spec.type}"), "Edge");
    eventually("web has restarted", || restarts(&site, "web") == "1");
    site.run_muster("edge convert w1 -y").exits(0).changes_nothing();
    site.scale(&[]).exits(0).finds_no_drift().changes_nothing();
    site.run_muster("edge convert w1 -y -e muster_nodepool=other")
        .exits(2)
        .fails("w1", &["revert"]);

    site.run_muster("edge revert w1 -y").exits(0);
    assert_eq!(site.on("w1", KUBELET_STATE), plain);
    assert!(site.is_ready("w1") && openyurt_metadata(&site, "w1") == json!([null, null, null]));
    eventually("web has restarted again", || restarts(&site, "web") == "2");
    assert_eq!(site.nodes_running("once"), ["w1"]);
    site.run_muster("edge revert w1 -y").exits(0).changes_nothing();

    let tokens = site.tokens();
    site.on_with_stdin("w1", "cat >yurthub", HUB);
    site.on_with_stdin("w1", "bash", include_str!("stand_in/yurthub-image"));
    site.run_muster("edge convert w1 -y -e muster_yurthub_version=1.6.1").exits(0);
    assert!(site.is_ready("w1") && uses_hub(&site, "w1") && site.tokens() == tokens);
    assert!(site.succeeds_on("w1", "test -s /var/lib/yurthub/own.pem && ! systemctl cat yurthub"));
    site.assert_runs_a_pod("w1");
    site.run_muster("edge revert w1 -y").exits(0);
    assert_eq!(site.on("w1", KUBELET_STATE), plain);
    assert!(site.is_ready("w1") && !site.succeeds_on("w1", "grep -x socat /proc/[0-9]*/comm"));
}

#[test]
fn scale_joins_edge_and_cloud_nodes_in_kubespray_s_layout_and_remove_leaves_no_hub() {
    let site = Site::kubespray(&["w1", "w2"]);
    install_openyurt(&site, &["w1", "w2"]);
    site.write(
        "host_vars/w1.yml",
        "{muster_node_type: edge, muster_nodepool: shop, muster_autonomy: 0, \
         muster_reuse_cni_bin: true}",
    );
    site.write("host_vars/w2.yml", "{muster_node_type: cloud, muster_nodepool: centre}");
    site.on(
        "w2",
        "printf '#!/bin/sh\\necho Kubernetes v1.33.0\\n' >/usr/local/bin/kubelet; \
         chmod +x /usr/local/bin/kubelet",
    );
    site.scale(&[])
        .exits(2)
        .fails("w1", &["/opt/cni/bin has no plugins"])
        .fails("w2", &["the same minor version"]);
    site.on("w2", "rm /usr/local/bin/kubelet");
    site.on(
        "w1",
        &format!(
            "mkdir -p /opt/cni/bin; curl -fsS http://{BRIDGE}:8080/cni-plugins.tgz | \
             tar -C /opt/cni/bin -xz ./bridge ./host-local ./loopback"
        ),
    );

    site.scale(&[]).exits(0);
    assert_eq!(
        [openyurt_metadata(&site, "w1"), openyurt_metadata(&site, "w2")],
        [json!(["true", "shop", "0"]), json!(["false", "centre", null])]
    );
    assert_eq!(site.kubectl("get nodepool centre -o jsonpath={.spec.type}"), "Cloud");
    assert_eq!(site.on("w1", "echo $(ls /opt/cni/bin)"), "bridge host-local loopback");
    assert!(
        uses_hub(&site, "w1")
            && site.succeeds_on("w2", "systemctl cat yurthub | grep working-mode=cloud")
    );
    site.assert_runs_a_pod("w1");
    site.scale(&[]).exits(0).finds_no_drift().changes_nothing();

    site.on("w2", "systemctl stop kubelet");
    site.kubectl("delete node w2");
    site.scale(&[]).exits(0).has_state("w2", "deleted");
    assert!(site.is_ready("w2") && uses_hub(&site, "w2"));
    site.run_muster("edge revert w2 -y").exits(0);
    assert!(site.is_ready("w2") && !uses_hub(&site, "w2"));
    site.run_muster("remove w1 -y").exits(0);
    assert_eq!(site.on("w1", "find /etc /usr/local /var/lib -iname '*yurt*'"), "");
    assert!(site.succeeds_on("w1", "test -x /opt/cni/bin/bridge"));
}

#[test]
fn nodes_are_converted_and_reverted_within_a_disruption_budget() {
    let workers = ["w1", "w2", "w3"];
    let site = Site::new(&workers);
    site.scale(&[]).exits(0);
    install_openyurt(&site, &workers);
    site.write("group_vars/kube_node.yml", "muster_nodepool: shop");
    site.deploy_guarded();

    site.run_muster("edge convert w1 w2 -y").exits(0);
    assert_eq!((site.guarded_ready(), restarts(&site, "guarded").matches('1').count()), (3, 2));

    // While one replica is not Ready, no other may be restarted.
    site.make_guarded_unready("w3");
    site.run_muster("edge revert w1 -y --drain-timeout 2")
        .exits(2)
        .fails("w1", &["default/guarded"]);
    site.kubectl("delete pods -l app=guarded --field-selector spec.nodeName=w3");

    let mut killed = site.start("edge revert w1 w2 -y");
    killed.until_task("wait for its pods");
    killed.signal("KILL");
    killed.finish();
    site.run_muster("edge revert w1 w2 -y").exits(0);
    assert!(!uses_hub(&site, "w1") && !uses_hub(&site, "w2"));
    assert_eq!((site.guarded_ready(), site.fewest_guarded_ready()), (3, 2));
    site.assert_no_rollout_is_left();
}
