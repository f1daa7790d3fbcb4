//! `muster_join=direct`, in a cluster that is made to be like one of kops's.

use crate::support::{Site, eventually};

const SCALE: &str = "scale --kubeconfig admin.conf -e muster_join=direct";
const CLIENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

fn sign(site: &Site, subject: &str, start: &str, end: &str) -> String {
    site.on("cp1", &format!("sh sign {subject} '{start}' '{end}'")) + "\n"
}

fn like_kops(workers: &[&str]) -> Site {
    let site = Site::with_own_cluster(&["cp1"], &[&["old"], workers].concat());
    site.feed("cp1", "bash", include_str!("stand_in/kops-control-plane"));
    site.run(&["provision", "old"]);
    site.feed("old", "cat >ca.pem", &site.on("cp1", "cat /etc/kubernetes/pki/ca.crt"));
    for (file, subject) in [
        ("kubelet", "/O=system:nodes/CN=system:node:i-0123"),
        ("kube-proxy", "/CN=system:kube-proxy"),
    ] {
        site.feed("old", &format!("cat >{file}.pem"), &sign(&site, subject, "-1 hour", "1 year"));
    }
    let image = format!("registry.k8s.io/kube-proxy:v{}", site.run(&["version", "kubernetes"]));
    site.feed(
        "old",
        &format!("bash -s {} {image}", site.address("cp1")),
        include_str!("stand_in/kops-worker"),
    );
    eventually("the donor is Ready", || site.is_ready("i-0123"));
    site.kubectl("label node i-0123 node-role.kubernetes.io/node=");
    site.list(&[&["[kube_node]", "old"], workers].concat());
    site.fetch_kubeconfig();
    site
}

fn with_flags(site: &Site, flags: &str) {
    site.feed(
        "old",
        "cat >/etc/sysconfig/kubelet",
        &format!("DAEMON_ARGS=\"--kubeconfig=/var/lib/kubelet/kubeconfig {flags}\"\n"),
    );
}

fn proxies(site: &Site, host: &str) {
    eventually("kube-proxy has written its rules", || {
        site.holds(host, "iptables-save | grep default/kubernetes")
    });
}

#[test]
fn workers_join_without_kubeadm_from_each_of_kops_s_layouts_and_renew() {
    let site = like_kops(&["w1", "w2", "w3"]);
    let donor = site.fingerprint("old");
    let blank = site.fingerprint("w1");
    let join = |more: &str| site.call(&format!("{SCALE} --from-node old -l {more}"));
    site.call("scale --kubeconfig admin.conf -l w1").exits(2).fails("w1", &["muster_join=direct"]);
    site.kubectl("-n kube-system create configmap cilium-config --from-literal ipam=eni");
    join("w1").exits(2).fails("w1", &["cannot reach outside its cloud"]);
    site.kubectl("-n kube-system delete configmap cilium-config");
    site.kubectl(r#"-n kube-system create -f - <<<'{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "cilium"}, "spec": {"selector": {"matchLabels": {"a": "b"}},
        "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"nodeSelector": {"no": "node"}, "containers": [{"name": "a", "image": "a",
        "env": [{"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default"}, {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"}]}]}}}}'"#);
    site.call(&format!("{SCALE} -l w1")).exits(2).fails("w1", &["Cilium's pods dial"]);
    join("w1 --check").exits(0).says("drop --cloud-provider=external").says("ms away");
    assert_eq!(site.fingerprint("w1"), blank);

    let joined = join("w1")
        .exits(0)
        .says("drop maxPods=17")
        .says("replace providerID=aws:///eu-west-1a/i-0123 with onprem://w1");
    assert!(!joined.text.contains("WAN") && !joined.text.contains("cannot reach its kubelet"));
    assert!(
        site.is_ready("w1") && !site.holds("w1", "command -v kubeadm") && site.tokens().is_empty()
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
    assert!(!site.holds("w1", "grep -r -e i-0123 -e client-key-data /etc/kubernetes /var/lib/kubelet/*.* /var/lib/kube-proxy"));
    site.on(
        "cp1",
        &format!(
            "curl -sS --cacert /etc/kubernetes/pki/ca.crt https://{}:10250/healthz",
            site.address("w1")
        ),
    );
    site.assert_runs_a_pod("w1");
    proxies(&site, "w1");
    site.call(&format!("{SCALE} -l old,w1"))
        .exits(0)
        .judges("old", "joined")
        .finds_no_drift()
        .changes_nothing();
    site.call("remove old -y --kubeconfig admin.conf").exits(2).fails("old", &["kops made it"]);
    assert_eq!(site.fingerprint("old"), donor);

    // The kubelet renews by itself one that is near its end, and muster one that is past it.
    let age = |end| {
        site.feed(
            "w1",
            &format!("cat >{CLIENT}; systemctl restart kubelet"),
            &sign(&site, "/O=system:nodes/CN=system:node:w1", "-1 year", end),
        );
    };
    let is_fresh = || site.holds("w1", &format!("openssl x509 -in {CLIENT} -checkend 8640000"));
    age("1 hour");
    eventually("the kubelet has renewed its certificate", is_fresh);
    age("-1 hour");
    let renew = "certs renew --kubeconfig admin.conf -l w1";
    site.call(renew).exits(0).says("which has expired");
    assert!(is_fresh() && site.is_ready("w1"));
    site.call(renew).exits(0).changes_nothing();
    site.call(&format!("{renew} --all"))
        .exits(0)
        .says("kubelet-serving.pem")
        .says("kube-proxy.pem");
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

    // Up to 1.35 nearly all is in flags. This host is far away, and the API server has no way back.
    site.on("old", "printf 'apiVersion: kubelet.config.k8s.io/v1beta1\\nkind: KubeletConfiguration\\nshutdownGracePeriod: 0s\\n' >small.conf");
    with_flags(
        &site,
        "--config=/root/small.conf --anonymous-auth=false --cloud-provider=external --cluster-dns=100.64.0.10 --eviction-hard=memory.available<102Mi,nodefs.available<1% --feature-gates=InTreePluginAWSUnregister=true --image-credential-provider-config=/none --image-credential-provider-bin-dir=/none --protect-kernel-defaults=true --register-schedulable=true --resolv-conf=/none --tls-cert-file=/none",
    );
    site.on("w2", r#"printf '#!/bin/sh\ncase "$*" in *time_connect*) echo 0.001 0.046 ;; *) exec /usr/bin/curl "$@" ;; esac\n' >/usr/local/sbin/curl; chmod +x /usr/local/sbin/curl
        iptables -A INPUT -p tcp --dport 10250 -j REJECT"#);
    join("w2 -e muster_api_server=https://kubernetes.default:6443")
        .exits(0)
        .says("which is a WAN")
        .says("cannot reach its kubelet")
        .says("drop --register-schedulable");
    assert!(
        site.is_ready("w2")
            && site.holds(
                "w2",
                "grep 'available<102Mi,nodefs.available<1%' /proc/$(pidof kubelet)/cmdline"
            )
    );

    // In 2018 there was no file. This join is also cut short.
    with_flags(
        &site,
        "--allow-privileged=true --cgroup-root=/ --cloud-provider=aws --cluster-dns=100.64.0.10 --enable-debugging-handlers=true --feature-gates=ExperimentalCriticalPodAnnotation=true --hostname-override=@aws --network-plugin=cni --node-labels=kops.k8s.io/instancegroup=nodes,kubernetes.io/role=node,team=a --non-masquerade-cidr=100.64.0.0/10 --pod-manifest-path=/etc/kubernetes/manifests --require-kubeconfig=true --cni-bin-dir=/opt/cni/bin/",
    );
    let mut running = site.start(&format!("{SCALE} --from-node old -l w3"));
    running.until_task("admit the Node");
    running.signal("KILL");
    running.finish().says("drop --allow-privileged=true");
    join("w3").exits(0).judges("w3", "half-joined");
    assert!(site.is_ready("w3") && site.node("w3").unwrap()["metadata"]["labels"]["team"] == "a");

    site.call("remove w3 -y --kubeconfig admin.conf").exits(0);
    assert!(!site.holds("w3", "ls -d /etc/kubernetes /var/lib/kube* /etc/systemd/system/kubelet* | grep . || grep kubernetes /etc/hosts"));
    eventually("its grant goes with it", || {
        !site.kubectl("get clusterrolebindings -o name").contains("muster:renewal:w3")
    });
    site.kubectl("-n kube-system delete daemonset cilium");
    site.write("host_vars/w3.yml", "node_taints: []");
    site.call(&format!("{SCALE} -l w3 --rejoin w3"))
        .exits(0)
        .says("run kube-proxy as a static pod");
    assert!(
        site.is_ready("w3") && site.holds("w3", "grep 10.96.0.10 /var/lib/kubelet/config.yaml")
    );
    assert!(!site.node("w3").unwrap()["spec"].to_string().contains("on-premise"));
}
