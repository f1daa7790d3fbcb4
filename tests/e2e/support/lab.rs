//! One instance of `tests/lab/lab`.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab");
pub const BRIDGE: &str = "10.78.0.1";

pub struct Lab {
    name: String,
    pub is_kubespray: bool,
    /// The host that kubectl runs on.
    control_plane: String,
    /// A process that takes the lab down when its stdin closes, which happens however the test
    /// process ends.
    cleanup: Child,
}

impl Lab {
    /// A new instance with no hosts.
    pub fn empty(name: &str) -> Self {
        assert!(nix::unistd::geteuid().is_root(), "the lab needs root: run scripts/test");
        // With another prefix, two runs of the tests can share a machine.
        let name =
            &format!("{}-{name}", std::env::var("MUSTER_LAB_NAME").unwrap_or("muster".into()));
        let cleanup = Command::new("sh")
            .args(["-c", r#"read -r _; exec "$0" down"#, SCRIPT])
            .env("MUSTER_LAB_NAME", name)
            .process_group(0)
            .stdin(Stdio::piped())
            .spawn();
        let lab = Self {
            name: name.into(),
            is_kubespray: false,
            control_plane: String::new(),
            cleanup: cleanup.unwrap(),
        };
        lab.run(&["down"]);
        lab
    }

    /// A new instance with a control plane. `cluster` holds the arguments of `lab cluster`, and
    /// may hold `LAB_KUBE=RELEASE`.
    pub fn with_cluster(name: &str, cluster: &[&str]) -> Self {
        let mut lab = Self::empty(name);
        lab.is_kubespray = cluster.contains(&"kubespray");
        lab.control_plane = cluster[0].rsplit(',').next().unwrap().into();
        let etcd = cluster.iter().filter_map(|option| option.strip_prefix("etcd="));
        let hosts = [cluster[0]].into_iter().chain(etcd).flat_map(|hosts| hosts.split(','));
        lab.run(&Vec::from_iter(["up"].into_iter().chain(hosts)));
        lab.run(&["serve"]);
        let release = cluster.iter().find_map(|option| option.strip_prefix("LAB_KUBE="));
        let mut arguments = [&["cluster"], cluster].concat();
        arguments.retain(|argument| !argument.starts_with("LAB_KUBE="));
        let mut command = lab.command(&arguments);
        succeeded(
            "cluster",
            command.envs(release.map(|release| ("LAB_KUBE", release))).output().unwrap(),
        );
        lab
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(SCRIPT);
        command.args(args).env("MUSTER_LAB_NAME", &self.name).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        succeeded(&args.join(" "), self.command(args).output().unwrap())
    }

    /// Runs a script as root on a host.
    #[track_caller]
    pub fn on(&self, host: &str, script: &str) -> String {
        self.run(&["on", host, script])
    }

    #[track_caller]
    pub fn on_with_stdin(&self, host: &str, script: &str, input: &str) -> String {
        let mut command = self.command(&["on", host, script]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        succeeded(script, child.wait_with_output().unwrap())
    }

    /// Returns a loopback address on this machine that forwards to a host's port.
    pub fn tunnel(&self, host: &str, port: u16) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let name = self.name.clone();
        let host = host.to_owned();
        let address = listener.local_addr().unwrap();
        let relay = move |stream: TcpStream| {
            let script =
                format!("exec 3<>/dev/tcp/127.0.0.1/{port} 4<&0; cat <&4 >&3 & cat <&3; kill $!");
            let input = OwnedFd::from(stream.try_clone().unwrap());
            let output = OwnedFd::from(stream);
            let mut command = Command::new(SCRIPT);
            command
                .args(["on", &host, &script])
                .env("MUSTER_LAB_NAME", &name)
                .stdin(input)
                .stdout(output)
                .stderr(Stdio::null());
            std::thread::spawn(move || command.status());
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(relay));
        address
    }

    /// Panics if `test` fails for want of a program, since a negative assertion would then prove
    /// nothing.
    #[track_caller]
    pub fn succeeds_on(&self, host: &str, test: &str) -> bool {
        let said = self.on(host, &format!("if {{ {test}; }} 2>&1 >/dev/null; then echo =yes; fi"));
        let succeeded = said.ends_with("=yes");
        assert!(succeeded || !said.contains("command not found"), "{test}: {said}");
        succeeded
    }

    pub fn address(&self, host: &str) -> String {
        self.run(&["address", host])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.run(&["path", name]).into()
    }

    /// Returns the text of `http-log` or `proxy-log`, and empties that log.
    pub fn take_log(&self, name: &str) -> String {
        let text = std::fs::read_to_string(self.path(name)).unwrap_or_default();
        std::fs::write(self.path(name), "").unwrap();
        text
    }

    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.on(&self.control_plane, &format!("kubectl {args}"))
    }

    pub fn node(&self, name: &str) -> Option<Value> {
        serde_json::from_str(&self.kubectl(&format!("get node {name} --ignore-not-found -o json")))
            .ok()
    }

    /// The version that a Node's kubelet reports, with its `v`.
    pub fn kubelet_of(&self, name: &str) -> String {
        self.kubectl(&format!("get node {name} -o jsonpath={{.status.nodeInfo.kubeletVersion}}"))
    }

    pub fn is_ready(&self, name: &str) -> bool {
        let is_true =
            |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        self.node(name).is_some_and(|node| {
            node["status"]["conditions"].as_array().unwrap().iter().any(is_true)
        })
    }

    pub fn tokens(&self) -> String {
        self.kubectl(
            "-n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token \
             -o name",
        )
    }

    /// Who holds muster's lock; empty if there is no Lease.
    pub fn lock_holder(&self) -> String {
        self.kubectl(
            "-n kube-system get lease muster --ignore-not-found -o jsonpath={.spec.holderIdentity}",
        )
    }

    /// The systemd invocation IDs of the kubelet and containerd, which change with each restart.
    pub fn invocation_ids(&self, host: &str) -> String {
        self.on(host, "systemctl show -p InvocationID kubelet containerd")
    }

    /// Counts the API server's write requests of the kinds that muster could make.
    pub fn api_writes(&self) -> u64 {
        // A kubelet creates its Lease up to ten seconds after it registers. Wait for that, so that
        // a later count does not include it.
        self.kubectl(
            "get nodes -o name | cut -d/ -f2 | xargs -I@ kubectl -n kube-node-lease wait \
             --for=create lease/@ --timeout=60s",
        );
        let metrics = self.kubectl("get --raw /metrics | grep ^apiserver_request_total");
        let is_counted = |line: &&str| {
            let has_label = |label: &str, values: &[&str]| {
                values.iter().any(|value| line.contains(&format!("{label}=\"{value}\"")))
            };
            has_label("verb", &["POST", "PUT", "PATCH", "DELETE", "APPLY"])
                && (has_label(",resource", &["secrets", "certificatesigningrequests"])
                    || has_label("verb", &["POST"]) && has_label(",resource", &["nodes", "leases"]))
        };
        metrics
            .lines()
            .filter(is_counted)
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }

    /// Lists each file's inode and change time, and each service's invocation ID. Any write or
    /// restart changes the result.
    pub fn fingerprint(&self, host: &str) -> String {
        self.on(
            host,
            "find /etc /opt /usr/local /home /root /tmp /var/lib/kubelet/pki /var/lib/dpkg \
                  -printf '%p %i %C@\\n' 2>/dev/null | sort
              ls -d /run/muster* 2>/dev/null; cat /proc/sys/net/ipv4/ip_forward
              systemctl show -p Id -p InvocationID containerd kubelet etcd || \
                  test ! -d /run/systemd/system",
        )
    }

    /// Runs a pod to its end on `node`, and checks what it printed.
    #[track_caller]
    pub fn assert_runs_a_pod(&self, node: &str) {
        let overrides = format!(r#"{{"spec":{{"nodeName":"{node}"}}}}"#);
        let pod = format!("on-{node}");
        self.kubectl(&format!(
            "run {pod} --restart=Never --image={BRIDGE}:5000/busybox:lab \
             --overrides='{overrides}' --command -- sh -c 'echo $((6 * 7))'"
        ));
        self.kubectl(&format!(
            "wait pod/{pod} --for=jsonpath={{.status.phase}}=Succeeded --timeout=180s || \
             {{ kubectl describe pod {pod}; false; }}"
        ));
        assert_eq!(self.kubectl(&format!("logs {pod}")), "42");
        self.kubectl(&format!("delete pod {pod}"));
    }

    pub fn etcd_accepts(&self, host: &str) -> bool {
        self.etcd_member_accepts("cp1", host)
    }

    /// Whether the etcd on `member` accepts the client certificate of `host`.
    pub fn etcd_member_accepts(&self, member: &str, host: &str) -> bool {
        let request = format!(
            "cd /etc/ssl/etcd/ssl && curl -fsS --cacert ca.pem --cert node-{host}.pem \
             --key node-{host}-key.pem https://{}:2379/health",
            self.address(member)
        );
        self.succeeds_on(host, &format!("{request} | grep '\"health\":\"true\"'"))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.cleanup.stdin.take();
        self.cleanup.wait().unwrap();
    }
}

#[track_caller]
fn succeeded(what: &str, output: Output) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{what}: {}\n{stdout}{stderr}", output.status);
    stdout.trim().to_owned()
}
