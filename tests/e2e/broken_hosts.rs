//! Hosts that pass preflight and cannot become workers. Each failure gives its cause, the evidence and
//! the next step.

use muster_events::Kind;
use serde_json::json;

use crate::support::{BRIDGE, Site, eventually};

fn add_kubelet_drop_in(site: &Site, host: &str, line: &str) {
    let write =
        "cd /etc/systemd/system && mkdir kubelet.service.d && cat >kubelet.service.d/50-own.conf";
    site.on_with_stdin(host, write, &format!("[Service]\n{line}\n"));
}

/// Gives one Node a network plugin's pod that never writes a CNI configuration.
fn deploy_plugin(site: &Site, host: &str, image: &str) {
    let pod = json!({
        "hostNetwork": true,
        "nodeSelector": { "kubernetes.io/hostname": host },
        "tolerations": [{ "operator": "Exists" }],
        "containers": [{ "name": "main", "image": format!("{BRIDGE}:5000/{image}"), "command": ["false"] }],
    });
    site.deploy_daemon_set("default", &format!("cni-{host}"), &pod);
}

#[test]
fn a_kubelet_that_cannot_run_is_explained() {
    let site = Site::new(&["flag", "unit", "port", "proxy"]);
    site.write("host_vars/flag.yml", "kubelet_custom_flags: [--no-such-flag=1]");
    add_kubelet_drop_in(&site, "unit", "ExecStartPre=/opt/absent");
    site.on("port", "systemd-run systemd-socket-activate -a -l 127.0.0.1:10248 /bin/true");
    add_kubelet_drop_in(&site, "proxy", &format!("Environment=HTTPS_PROXY=http://{BRIDGE}:9"));

    let outcome = (site.scale(&[]).exits(2))
        .diagnoses(
            "flag",
            [
                "the kubelet refuses one of its flags",
                "unknown flag: --no-such-flag",
                "kubelet_custom_flags",
            ],
        )
        .diagnoses(
            "unit",
            ["systemd cannot start the kubelet", "/opt/absent", "systemctl cat kubelet"],
        )
        .diagnoses("port", ["another process has port 10248", "address already in use", "ss -ltnp"])
        .diagnoses(
            "proxy",
            ["the kubelet's environment names a proxy", "proxyconnect", "NO_PROXY"],
        );

    assert!(!outcome.text.contains("did not finish in time"));
}

#[test]
fn a_runtime_that_can_start_no_pod_is_explained() {
    let site = Site::new(&["registry", "disk", "stopped"]);
    // Settings of its own make preflight give this host the benefit of the doubt.
    site.on(
        "registry",
        "mkdir -p /etc/containerd/certs.d/own; iptables -A OUTPUT -p tcp --dport 5000 -j REJECT",
    );
    site.on(
        "disk",
        "store=/var/lib/containerd/io.containerd.content.v1.content && mkdir -p $store &&
         mount -t tmpfs -o size=64k none $store && { cat /dev/zero >$store/filler || true; }",
    );
    add_kubelet_drop_in(
        &site,
        "stopped",
        "ExecStartPre=/bin/sh -c 'touch /run/broken; systemctl kill containerd; true'",
    );
    site.on(
        "stopped",
        "cd /etc/systemd/system && mkdir containerd.service.d &&
         printf '[Service]\\nRestart=no\\nExecStartPre=/bin/test ! -e /run/broken\\n' \
         >containerd.service.d/50-own.conf",
    );

    (site.scale(&[]).exits(2))
        .prints("unless its own images or containerd settings serve")
        .diagnoses(
            "registry",
            ["cannot pull the pause image: the host cannot reach the registry", ":5000", "mirror"],
        )
        .diagnoses("disk", ["the disk at /var/lib/containerd/", "no space left on device", "df -h"])
        .diagnoses(
            "stopped",
            ["containerd has stopped", "containerd.sock", "systemctl status containerd"],
        );
}

#[test]
fn a_missing_pod_network_is_explained_long_before_the_timeout() {
    let hosts = ["none", "invalid", "image", "crashing"];
    let site = Site::new(&hosts);
    for host in hosts {
        site.on(host, "rm /etc/cni/net.d/*");
    }
    site.on("invalid", "echo '{' >/etc/cni/net.d/10-broken.conflist");
    deploy_plugin(&site, "image", "absent:1");
    deploy_plugin(&site, "crashing", "busybox:lab");

    let outcome = (site.scale(&[]).exits(2))
        .diagnoses(
            "none",
            [
                "no network plugin's pod is scheduled",
                "cni plugin not initialized",
                "kubectl describe node none",
            ],
        )
        .diagnoses(
            "invalid",
            [
                "cannot use the CNI configuration /etc/cni/net.d/10-broken.conflist",
                "not initialized",
                "correct or delete",
            ],
        )
        .diagnoses(
            "image",
            ["cannot pull its image: the registry has no such image", "absent:1", "push the image"],
        )
        .diagnoses("crashing", ["keeps crashing", "default/cni-crashing-", "logs cni-crashing-"]);

    assert_eq!(
        outcome.text.matches("waiting longer for the Node to become Ready would not help").count(),
        hosts.len()
    );
}

#[test]
fn a_wrong_proxy_for_downloads_is_named_with_its_line() {
    let site = Site::new(&["w1"]);
    site.write(
        "host_vars/w1.yml",
        &format!("no_proxy: {BRIDGE}:5000\nhttp_proxy: http://{BRIDGE}:9"),
    );
    site.scale(&[])
        .exits(2)
        .fails("w1", &["containerd from", "port 9", "check the proxy in http_proxy (", "w1.yml:2"]);
}

#[test]
fn smoke_the_holder_of_dpkg_s_lock_is_named_and_the_join_goes_on_once_it_is_free() {
    let site = Site::new(&["w1"]);
    // apt holds dpkg's lock while it runs this hook.
    site.on(
        "w1",
        "dpkg -r --force-depends kmod && systemd-run apt-get -y remove conntrack \
         -o 'DPkg::Pre-Invoke::=touch /run/held; while [ -e /run/held ]; do sleep 0.2; done'",
    );
    eventually("apt has the lock", || site.succeeds_on("w1", "test -e /run/held"));
    let holder = format!("which apt-get (process {}) holds", site.on("w1", "pgrep -xo apt-get"));

    let mut running = site.start_scale(&[]);
    let is_named = running
        .until(|event| matches!(event, Kind::Waiting { reason, .. } if reason.contains(&holder)));
    site.on("w1", "rm /run/held");

    running.finish().exits(0).prints("install kmod with apt-get");
    assert!(is_named && site.is_ready("w1"));
}
