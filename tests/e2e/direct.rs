//! `muster_join=direct`, in a cluster that imitates one made by kops.

use crate::support::{Site, eventually};

const SCALE: &str = "scale --kubeconfig admin.conf -e muster_join=direct";
const CLIENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

fn sign(site: &Site, subject: &str, start: &str, end: &str) -> String {
    site.on("cp1", &format!("sh sign {subject} '{start}' '{end}'")) + "\n"
}

fn kops_site(workers: &[&str]) -> Site {
    let site = Site::with_own_cluster(&["cp1"], &[&["old"], workers].concat());
    site.on_with_stdin("cp1", "bash", include_str!("stand_in/kops-control-plane"));
    site.run(&["provision", "old"]);
    site.on_with_stdin("old", "cat >ca.pem", &site.on("cp1", "cat /etc/kubernetes/pki/ca.crt"));
    for (file, subject) in [
        ("kubelet", "/O=system:nodes/CN=system:node:i-0123"),
        ("kube-proxy", "/CN=system:kube-proxy"),
    ] {
        site.on_with_stdin(
            "old",
            &format!("cat >{file}.pem"),
            &sign(&site, subject, "-1 hour", "1 year"),
        );
    }
    let image = format!("registry.k8s.io/kube-proxy:v{}", site.run(&["version", "kubernetes"]));
    site.on_with_stdin(
        "old",
        &format!("bash -s {} {image}", site.address("cp1")),
        include_str!("stand_in/kops-worker"),
    );
    eventually("the donor is Ready", || site.is_ready("i-0123"));
    site.kubectl("label node i-0123 node-role.kubernetes.io/node=");
    site.list_in_inventory(&[&["[kube_node]", "old"], workers].concat());
    site.fetch_kubeconfig();
    site
}

fn set_kubelet_flags(site: &Site, flags: &str) {
    site.on_with_stdin(
        "old",
        "cat >/etc/sysconfig/kubelet",
        &format!("DAEMON_ARGS=\"--kubeconfig=/var/lib/kubelet/kubeconfig {flags}\"\n"),
    );
}

fn wait_for_kube_proxy(site: &Site, host: &str) {
    eventually("kube-proxy has written its rules", || {
        site.succeeds_on(host, "iptables-save | grep default/kubernetes")
    });
}

#[test]
fn workers_join_without_kubeadm_from_each_of_kops_s_layouts_and_renew() {
    let site = kops_site(&["w1", "w2", "w3"]);
    let peer = site.fingerprint("old");
    let blank = site.fingerprint("w1");
    let join = |extra: &str| site.run_muster(&format!("{SCALE} --from-node old -l {extra}"));
    site.run_muster("scale --kubeconfig admin.conf -l w1")
        .exits(2)
        .fails("w1", &["muster_join=direct"]);
    site.kubectl("-n kube-system create configmap cilium-config --from-literal ipam=eni");
    join("w1").exits(2).fails("w1", &["cannot reach outside its cloud"]);
    site.kubectl("-n kube-system delete configmap cilium-config");
    site.kubectl(concat!(
        r#"-n kube-system create -f - <<<'{"apiVersion": "apps/v1", "kind": "DaemonSet", "#,
        r#""metadata": {"name": "cilium"}, "spec": {"selector": {"matchLabels": {"a": "b"}},"#,
        "\n        ",
        r#""template": {"metadata": {"labels": {"a": "b"}}, "#,
        r#""spec": {"nodeSelector": {"no": "node"}, "containers": [{"name": "a", "image": "a","#,
        "\n        ",
        r#""env": [{"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default"}, "#,
        r#"{"name": "KUBERNETES_SERVICE_PORT", "value": "6443"}]}]}}}}'"#,
    ));
    site.run_muster(&format!("{SCALE} -l w1")).exits(2).fails("w1", &["Cilium's pods dial"]);
    join("w1 --check").exits(0).prints("drop --cloud-provider=external").prints("ms away");
    assert_eq!(site.fingerprint("w1"), blank);

    let joined = join("w1")
        .exits(0)
        .prints("drop maxPods=17")
        .prints("replace providerID=aws:///eu-west-1a/i-0123 with onprem://w1");
    assert!(!joined.text.contains("WAN") && !joined.text.contains("cannot reach its kubelet"));
    assert!(
        site.is_ready("w1")
            && !site.succeeds_on("w1", "command -v kubeadm")
            && site.tokens().is_empty()
    );
    let node = site.node("w1").unwrap();
    assert_eq!(node["spec"]["providerID"], "onprem://w1");
    assert_eq!(node["spec"]["taints"][0]["key"], "muster/on-premise");
    assert_eq!(node["status"]["capacity"]["pods"], "110");
    for label in [
        "eks.amazonaws.com/compute-type",
        "node.kubernetes.io/exclude-from-external-load-balancers",
        "node-role.kubernetes.io/node",
    ] {
        assert!(node["metadata"]["labels"][label].is_string(), "{label}");
    }
    assert!(site.kubectl("get --raw /api/v1/nodes/w1/proxy/configz").contains("101Mi"));
    assert!(!site.succeeds_on(
        "w1",
        "grep -r -e i-0123 -e client-key-data /etc/kubernetes /var/lib/kubelet/*.* \
         /var/lib/kube-proxy"
    ));
    site.on(
        "cp1",
        &format!(
            "curl -sS --cacert /etc/kubernetes/pki/ca.crt https://{}:10250/healthz",
            site.address("w1")
        ),
    );
    site.assert_runs_a_pod("w1");
    wait_for_kube_proxy(&site, "w1");
    site.run_muster(&format!("{SCALE} -l old,w1"))
        .exits(0)
        .has_state("old", "joined")
        .finds_no_drift()
        .changes_nothing();
    site.run_muster("remove old -y --kubeconfig admin.conf")
        .exits(2)
        .fails("old", &["kops made it"]);
    assert_eq!(site.fingerprint("old"), peer);

    // The kubelet itself renews a certificate that expires soon, and muster renews one that has
    // expired.
    let set_expiry = |end| {
        site.on_with_stdin(
            "w1",
            &format!("cat >{CLIENT}; systemctl restart kubelet"),
            &sign(&site, "/O=system:nodes/CN=system:node:w1", "-1 year", end),
        );
    };
    let is_fresh =
        || site.succeeds_on("w1", &format!("openssl x509 -in {CLIENT} -checkend 8640000"));
    set_expiry("1 hour");
    eventually("the kubelet has renewed its certificate", is_fresh);
    set_expiry("-1 hour");
    let renew = "certs renew --kubeconfig admin.conf -l w1";
    site.run_muster(renew).exits(0).prints("which has expired");
    assert!(is_fresh() && site.is_ready("w1"));
    site.run_muster(renew).exits(0).changes_nothing();
    site.run_muster(&format!("{renew} --all"))
        .exits(0)
        .prints("kubelet-serving.pem")
        .prints("kube-proxy.pem");
    let status = site
        .muster(&Vec::from_iter(
            "status -i inventory.ini --kubeconfig admin.conf --json".split(' '),
        ))
        .output()
        .unwrap();
    assert!(
        status.status.success()
            && String::from_utf8_lossy(&status.stdout).contains("kubelet-serving.pem"),
        "{status:?}"
    );

    // Up to 1.35, kops puts nearly all settings in flags. w2 also has a high latency, and the API
    // server cannot reach its kubelet.
    site.on(
        "old",
        "printf 'apiVersion: kubelet.config.k8s.io/v1beta1\\n\
         kind: KubeletConfiguration\\nshutdownGracePeriod: 0s\\n' >small.conf",
    );
    set_kubelet_flags(
        &site,
        "--config=/root/small.conf --anonymous-auth=false --cloud-provider=external \
         --cluster-dns=100.64.0.10 --eviction-hard=memory.available<102Mi,nodefs.available<1% \
         --feature-gates=InTreePluginAWSUnregister=true --image-credential-provider-config=/none \
         --image-credential-provider-bin-dir=/none --protect-kernel-defaults=true \
         --register-schedulable=true --resolv-conf=/none --tls-cert-file=/none",
    );
    site.on(
        "w2",
        concat!(
            r#"printf '#!/bin/sh\ncase "$*" in *time_connect*) echo 0.001 0.046 ;; "#,
            r#"*) exec /usr/bin/curl "$@" ;; esac\n' >/usr/local/sbin/curl; "#,
            "chmod +x /usr/local/sbin/curl",
            "\n        ",
            "iptables -A INPUT -p tcp --dport 10250 -j REJECT",
        ),
    );
    join("w2 -e muster_api_server=https://kubernetes.default:6443")
        .exits(0)
        .prints("which is a WAN")
        .prints("cannot reach its kubelet")
        .prints("drop --register-schedulable");
    assert!(
        site.is_ready("w2")
            && site.succeeds_on(
                "w2",
                "grep 'available<102Mi,nodefs.available<1%' /proc/$(pidof kubelet)/cmdline"
            )
    );

    // In 2018, kops gave the kubelet no configuration file. This join is also interrupted.
    set_kubelet_flags(
        &site,
        "--allow-privileged=true --cgroup-root=/ --cloud-provider=aws --cluster-dns=100.64.0.10 \
         --enable-debugging-handlers=true --feature-gates=ExperimentalCriticalPodAnnotation=true \
         --hostname-override=@aws --network-plugin=cni \
         --node-labels=kops.k8s.io/instancegroup=nodes,kubernetes.io/role=node,team=a \
         --non-masquerade-cidr=100.64.0.0/10 --pod-manifest-path=/etc/kubernetes/manifests \
         --require-kubeconfig=true --cni-bin-dir=/opt/cni/bin/",
    );
    let mut running = site.start(&format!("{SCALE} --from-node old -l w3"));
    running.until_task("admit the Node");
    running.signal("KILL");
    running.finish().prints("drop --allow-privileged=true");
    join("w3").exits(0).has_state("w3", "half-joined");
    assert!(site.is_ready("w3") && site.node("w3").unwrap()["metadata"]["labels"]["team"] == "a");

    site.run_muster("remove w3 -y --kubeconfig admin.conf").exits(0);
    assert!(!site.succeeds_on(
        "w3",
        "ls -d /etc/kubernetes /var/lib/kube* /etc/systemd/system/kubelet* | grep . || \
         grep kubernetes /etc/hosts"
    ));
    eventually("its grant goes with it", || {
        !site.kubectl("get clusterrolebindings -o name").contains("muster:renewal:w3")
    });
    site.kubectl("-n kube-system delete daemonset cilium");
    site.write("host_vars/w3.yml", "node_taints: []");
    site.run_muster(&format!("{SCALE} -l w3 --rejoin w3"))
        .exits(0)
        .prints("run kube-proxy as a static pod");
    assert!(
        site.is_ready("w3")
            && site.succeeds_on("w3", "grep 10.96.0.10 /var/lib/kubelet/config.yaml")
    );
    assert!(!site.node("w3").unwrap()["spec"].to_string().contains("on-premise"));
}
