//! Workers in kubespray's layout, on a cluster that the lab makes in it.

use crate::support::{BRIDGE, Site, WITH_CERTIFICATES, eventually};

const CONFIG: &str = "/etc/kubernetes/kubelet-config.yaml";

fn server(site: &Site, host: &str) -> String {
    site.on(host, "sed -n 's/^ *server: //p' /etc/kubernetes/kubelet.conf")
}

/// Reads a setting from the running kubelet.
fn kubelet_setting(site: &Site, node: &str, key: &str) -> serde_json::Value {
    let config = site.kubectl(&format!("get --raw /api/v1/nodes/{node}/proxy/configz"));
    serde_json::from_str::<serde_json::Value>(&config).unwrap()["kubeletconfig"][key].clone()
}

#[test]
fn smoke_a_worker_gets_the_layout_and_a_second_run_changes_nothing() {
    let site = Site::kubespray(&["w1"]);
    site.write("inventory.ini", &site.read("inventory.ini").replace("w1 ", "node1 "));
    site.write(
        "group_vars/k8s_cluster.yml",
        "kubelet_max_pods: 42\nnode_taints: ['a=b:PreferNoSchedule']\nnode_labels: {rack: r1}\n\
         loadbalancer_apiserver_healthcheck_port: 8081\n\
         additional_sysctl: [{name: net.ipv4.tcp_fin_timeout, value: 17}]",
    );
    let before = site.fingerprint("w1");
    let check = site.scale(&["--check", WITH_CERTIFICATES]).exits(0);
    assert_eq!(site.fingerprint("w1"), before);

    let real = site.scale(&[WITH_CERTIFICATES]).exits(0).prints("no source of apt has xfsprogs");

    let mut planned = check.changes("node1");
    planned.retain(|change| !change.ends_with("with apt-get"));
    let normalize = |changes: Vec<String>| {
        changes
            .join("\n")
            .replace("restart kubelet", "start kubelet")
            .replace("enable kubelet.service\n", "")
    };
    assert_eq!(normalize(planned), normalize(real.changes("node1")));
    assert_eq!(
        site.on(
            "w1",
            "cd /etc/kubernetes; hostname; id -gn kube; readlink pki; \
                 command -v socat ipset crictl nerdctl
             stat -c '%n %U %a' . manifests ssl kubelet.env kubelet-config.yaml manifests/* \
                 /etc/containerd/c*.* /etc/nginx /etc/ssl/etcd/ssl /opt/cni/bin/bridge
             grep -h -e reserved_ports -e fin_timeout /etc/sysctl.d/99-sysctl.conf; \
                 ls /etc/ssl/certs/etcd-ca.pem"
        ),
        "node1\nkube-cert\n/etc/kubernetes/ssl\n/usr/bin/socat\n/usr/sbin/ipset\n\
         /usr/local/bin/crictl\n/usr/local/bin/nerdctl\n\
         . kube 755\nmanifests kube 755\nssl root 755\nkubelet.env root 600\n\
         kubelet-config.yaml root 600\n\
         manifests/nginx-proxy.yml root 640\n/etc/containerd/certs.d root 755\n\
         /etc/containerd/config.toml root 640\n\
         /etc/containerd/cri-base.json root 644\n/etc/nginx root 700\n/etc/ssl/etcd/ssl etcd 700\n\
         /opt/cni/bin/bridge kube 755\n\
         net.ipv4.ip_local_reserved_ports=30000-32767\nnet.ipv4.tcp_fin_timeout=17\n\
         /etc/ssl/certs/etcd-ca.pem"
    );
    assert_eq!(server(&site, "w1"), "https://localhost:6443");
    // The kubelet would ask for the proxy's image only after it has started the pod's sandbox.
    let first_request = "journalctl -u containerd | grep -Eo -m1 'PullImage .*nginx|RunPodSandbox'";
    assert!(site.on("w1", first_request).starts_with("PullImage"));
    assert!(site.is_ready("node1") && site.succeeds_on("w1", "curl -f localhost:8081/healthz"));
    let node = site.node("node1").unwrap();
    assert_eq!(node["status"]["capacity"]["pods"], "42");
    assert_eq!(
        (&node["spec"]["taints"][0]["key"], &node["metadata"]["labels"]["rack"]),
        (&"a".into(), &"r1".into())
    );
    site.assert_runs_a_pod("node1");

    let before = (site.fingerprint("w1"), site.api_writes());
    site.scale(&[WITH_CERTIFICATES]).exits(0).changes_nothing().finds_no_drift();
    assert_eq!((site.fingerprint("w1"), site.api_writes()), before);

    site.run(&["reboot", "w1"]);
    eventually("the kubelet answers again", || {
        site.succeeds_on("cp1", "kubectl get --raw /api/v1/nodes/node1/proxy/healthz")
    });
    site.assert_runs_a_pod("node1");
}

#[test]
fn what_the_inventory_leaves_out_comes_from_a_worker_but_not_what_is_that_worker_s_own() {
    let site = Site::kubespray(&["w1", "w2"]);
    ["w1", "w2"].iter().for_each(|host| site.skip_packages(host));
    site.write("host_vars/w1.yml", "kubelet_max_pods: 7\nnode_taints: ['a=b:NoSchedule']");
    site.write(
        "once.yml",
        "kubelet_event_record_qps: 5\nkube_log_level: 4\nloadbalancer_apiserver_type: haproxy\n\
         loadbalancer_apiserver_port: 7443\npopulate_inventory_to_hosts_file: true\ncontainerd_oom_score: 3",
    );
    site.scale(&["-l", "w1", "-e", "@once.yml"]).exits(0);
    // From here on, the inventory states no version, checksum, image, mirror or limit.
    let urls = site.read("group_vars/all/mirror.yml") + &site.read("group_vars/all/kubespray.yml");
    let urls: Vec<_> = urls.lines().filter(|line| line.contains("_download_url")).collect();
    site.write("group_vars/all/mirror.yml", &urls.join("\n"));
    ["kubespray", "lab", "no-addons"]
        .iter()
        .for_each(|name| site.remove(&format!("group_vars/all/{name}.yml")));

    site.scale(&[]).exits(0).finds_no_drift().prints("checked against the copy on w1");

    assert_eq!(kubelet_setting(&site, "w2", "eventRecordQPS"), 5);
    assert_eq!(kubelet_setting(&site, "w2", "maxPods"), 110);
    // Kubernetes removes its own not-ready taint a moment after the Node is Ready.
    eventually("w2 has no taint", || site.node("w2").unwrap()["spec"]["taints"].is_null());
    assert_eq!(server(&site, "w2"), "https://localhost:7443");
    let shared = "cd /etc; cat containerd/c*.[jt]* containerd/certs.d/*/* haproxy/* \
        kubernetes/manifests/* resolv.conf; grep -e LOG kubernetes/kubelet.env; \
        grep cluster.local hosts";
    assert_eq!(site.on("w2", shared), site.on("w1", shared));
    assert!(site.succeeds_on("w2", "getent hosts cp1.cluster.local"));
    site.assert_runs_a_pod("w2");
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn containerd_2_logins_calico_s_links_and_an_outside_balancer_all_work() {
    let site = Site::kubespray(&["w1"]);
    site.skip_packages("w1");
    site.write(
        "host_vars/w1.yml",
        &format!(
            "containerd_version: {}\ncontainerd_download_url: ''\n\
             containerd_archive_checksum: ''\n\
             kube_network_plugin: calico\ncalico_datastore: etcd\n\
             loadbalancer_apiserver: {{address: {}, port: 6443}}\n\
             apiserver_loadbalancer_domain_name: lb-apiserver.kubernetes.local\n\
             containerd_registry_auth: [{{registry: private.example, username: me, \
             password: hunter2-hunter2}}]\n\
             containerd_registries_mirrors: [{{prefix: '{BRIDGE}:5000', \
             mirrors: [{{host: 'http://{BRIDGE}:5000', \
             capabilities: [pull, resolve], header: {{X-Key: open-sesame}}}}]}}]",
            site.run(&["version", "containerd2"]),
            site.address("cp1")
        ),
    );
    let outcome = site.scale(&["--diff", "-vvvv"]).exits(0);

    assert!(!outcome.text.contains("hunter2") && !outcome.text.contains("sesame"));
    assert_eq!(
        site.on(
            "w1",
            "grep -rlE 'hunter2|sesame' /etc /run /tmp /var/log | xargs stat -c %a | sort -u"
        ),
        "640"
    );
    assert_eq!(server(&site, "w1"), "https://lb-apiserver.kubernetes.local:6443");
    assert!(site.succeeds_on(
        "w1",
        "grep -x 'version = 3' /etc/containerd/config.toml && calicoctl.sh && ! ls /etc/nginx"
    ));
    site.assert_runs_a_pod("w1");
    let is_linked = || {
        let pairs = [
            ("ca_cert.crt", "ca.pem"),
            ("cert.crt", "node-w1.pem"),
            ("key.pem", "node-w1-key.pem"),
        ];
        pairs.iter().all(|(link, file)| {
            site.succeeds_on(
                "w1",
                &format!("test /etc/calico/certs/{link} -ef /etc/ssl/etcd/ssl/{file}"),
            )
        })
    };
    assert!(is_linked() && site.etcd_accepts("w1"));

    let starts = site.invocation_ids("w1");
    site.on("w1", "echo >/etc/ssl/etcd/ssl/node-w1.pem");
    site.scale(&[]).exits(0).finds_no_drift();
    assert!(is_linked() && site.etcd_accepts("w1"));
    site.scale(&[]).exits(0).changes_nothing();
    assert_eq!(site.invocation_ids("w1"), starts);
}

#[test]
fn each_kind_of_resolver_is_pointed_at_the_cluster_s_dns() {
    let site = Site::kubespray(&["plain", "resolved"]);
    ["plain", "resolved"].iter().for_each(|host| site.skip_packages(host));
    site.on(
        "plain",
        "printf '# mine\\nsearch old\\nnameserver 127.0.0.9\\n' >/etc/resolv.conf; \
         mkdir -p /etc/dhcp; echo 'timeout 9;' >/etc/dhcp/dhclient.conf",
    );
    site.on(
        "resolved",
        "apt-get -qq update && apt-get -qq -y install systemd-resolved && \
         systemctl start systemd-resolved",
    );
    site.remove("group_vars/all/no-addons.yml");
    // As in kubespray's sample, values refer to defaults that only kubespray has.
    site.write(
        "group_vars/k8s_cluster.yml",
        "skydns_server: \"{{ kube_service_subnets.split(',') | first | \
         ansible.utils.ipaddr('net') | ansible.utils.ipaddr(3) | \
         ansible.utils.ipaddr('address') }}\"\n\
         searchdomains: [example.com]\nupstream_dns_servers: [127.0.0.8]\n\
         kube_network_plugin: kube-router\n\
         kube_router_annotations_node: ['kube-router.io/node.asn=64512']\n\
         kubeadm_certificate_key: \"{{ lookup('password', credentials_dir + '/key') }}\"",
    );
    site.scale(&[]).exits(0);

    assert_eq!(
        site.on("plain", "cat /etc/resolv.conf"),
        "# Ansible entries BEGIN\ndomain cluster.local\n\
         search default.svc.cluster.local svc.cluster.local example.com old\n\
         nameserver 10.233.0.3\nnameserver 127.0.0.9\noptions ndots:2 timeout:2 attempts:2\n\
         # Ansible entries END\n# mine\n\
         # muster turned off: search old\n# muster turned off: nameserver 127.0.0.9"
    );
    assert!(site.succeeds_on(
        "plain",
        "grep -x 'supersede domain-name-servers 10.233.0.3,127.0.0.9;' /etc/dhcp/dhclient.conf"
    ));
    let hook = "sed -i /^options/d /etc/resolv.conf; \
        reason=BOUND new_domain_search=x sh /etc/dhcp/dhclient-exit-hooks.d/zdnsupdate";
    assert_eq!(
        site.on("plain", &format!("{hook}; tail -n 1 /etc/resolv.conf")),
        "options ndots:2 timeout:2 attempts:2"
    );
    assert_eq!(site.on("resolved", "resolvectl dns | grep Global"), "Global: 10.233.0.3");
    assert_eq!(kubelet_setting(&site, "plain", "clusterDNS")[0], "10.233.0.3");
    assert_eq!(
        site.node("plain").unwrap()["metadata"]["annotations"]["kube-router.io/node.asn"],
        "64512"
    );
    assert!(site.succeeds_on("plain", "grep localhost:6443 /var/lib/kube-router/kubeconfig"));
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn smoke_what_is_not_implemented_or_would_be_destroyed_is_refused_by_name() {
    let site = Site::kubespray(&["w1"]);
    site.write("host_vars/w1.yml", "ntp_enabled: true\nkube_network_plugin: macvlan");
    site.on("w1", "mkdir /etc/nginx && echo 'http {}' >/etc/nginx/nginx.conf");
    site.on(
        "w1",
        concat!(
            "cd /etc/systemd/system && mkdir kubelet.service.d && ",
            r"printf '[Service]\nExecStart=\nExecStart=/k\n' | ",
            "tee kubelet.service >kubelet.service.d/10-kubeadm.conf",
        ),
    );
    let before = (site.fingerprint("w1"), site.api_writes());
    site.scale(&[])
        .exits(2)
        .fails("w1", &["ntp_enabled (", "w1.yml:1", "'macvlan'", "nginx_config_dir", "drop-in"]);
    assert_eq!((site.fingerprint("w1"), site.api_writes()), before);
}

#[test]
fn a_kubelet_is_not_pointed_at_a_proxy_that_does_not_start() {
    let site = Site::kubespray(&["w1"]);
    site.skip_packages("w1");
    (site.scale(&["-e", "nginx_image_tag=absent"]).exits(2).changes_nothing())
        .fails("w1", &["cannot pull the API proxy's image", "nginx:absent", "has no such image"]);
    // This image can be pulled, and its shell exits at once.
    let not_nginx = format!("nginx_image_repo={BRIDGE}:5000/busybox");
    site.scale(&["-e", &not_nginx, "--ready-timeout", "10"])
        .exits(2)
        .fails("w1", &["the local API proxy to answer", "kube-system/nginx-proxy-w1"]);
    assert!(server(&site, "w1").contains(&site.address("cp1")));
    assert!(site.is_ready("w1"));
    site.scale(&["--new-only"]).exits(0).has_state("w1", "half-joined");
    assert_eq!(server(&site, "w1"), "https://localhost:6443");
    assert!(site.succeeds_on(
        "w1",
        &format!("test -e {CONFIG} && ! test -e /etc/kubernetes/muster-joining")
    ));
}
