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
    /// Takes the lab down when its input closes, which it does however this process ends.
    janitor: Child,
}

impl Lab {
    /// A new instance with no hosts.
    pub fn empty(name: &str) -> Self {
        assert!(nix::unistd::geteuid().is_root(), "the lab needs root: run scripts/test");
        // With another prefix, two runs of the tests can share a machine.
        let name =
            &format!("{}-{name}", std::env::var("MUSTER_LAB_NAME").unwrap_or("muster".into()));
        let janitor = Command::new("sh")
            .args(["-c", r#"read -r _; exec "$0" down"#, SCRIPT])
            .env("MUSTER_LAB_NAME", name)
            .process_group(0)
            .stdin(Stdio::piped())
            .spawn();
        let lab = Self {
            name: name.into(),
            is_kubespray: false,
            control_plane: String::new(),
            janitor: janitor.unwrap(),
        };
        lab.run(&["down"]);
        lab
    }

    /// A new instance with a control plane: `cluster` is what `lab cluster` takes.
    pub fn with_cluster(name: &str, cluster: &[&str]) -> Self {
        let mut lab = Self::empty(name);
        lab.is_kubespray = cluster.contains(&"kubespray");
        lab.control_plane = cluster[0].rsplit(',').next().unwrap().into();
        let etcd = cluster.iter().filter_map(|option| option.strip_prefix("etcd="));
        let hosts = [cluster[0]].into_iter().chain(etcd).flat_map(|hosts| hosts.split(','));
        lab.run(&Vec::from_iter(["up"].into_iter().chain(hosts)));
        lab.run(&["serve"]);
        lab.run(&[&["cluster"], cluster].concat());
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
    pub fn feed(&self, host: &str, script: &str, input: &str) -> String {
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

    /// An address on this machine's loopback that leads to a host's port.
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

    pub fn holds(&self, host: &str, test: &str) -> bool {
        self.on(host, &format!("if {{ {test}; }} >/dev/null 2>&1; then echo yes; fi")) == "yes"
    }

    pub fn address(&self, host: &str) -> String {
        self.run(&["address", host])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.run(&["path", name]).into()
    }

    /// What `http-log` or `proxy-log` has gained since this was last called.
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

    pub fn is_ready(&self, name: &str) -> bool {
        let is_true =
            |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        self.node(name).is_some_and(|node| {
            node["status"]["conditions"].as_array().unwrap().iter().any(is_true)
        })
    }

    pub fn tokens(&self) -> String {
        self.kubectl("-n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token -o name")
    }

    /// Who holds muster's lock; empty if there is no Lease.
    pub fn lock_holder(&self) -> String {
        self.kubectl(
            "-n kube-system get lease muster --ignore-not-found -o jsonpath={.spec.holderIdentity}",
        )
    }

    /// What tells one start of a worker's services from another.
    pub fn starts(&self, host: &str) -> String {
        self.on(host, "systemctl show -p InvocationID kubelet containerd")
    }

    /// How many requests the API server has had that write anything muster might write.
    pub fn api_writes(&self) -> u64 {
        // A kubelet makes its own Lease up to ten seconds after it registers, which would be counted.
        self.kubectl("get nodes -o name | cut -d/ -f2 | xargs -I@ kubectl -n kube-node-lease wait --for=create lease/@ --timeout=60s");
        let metrics = self.kubectl("get --raw /metrics | grep ^apiserver_request_total");
        let is_ours = |line: &&str| {
            let any = |label: &str, values: &[&str]| {
                values.iter().any(|value| line.contains(&format!("{label}=\"{value}\"")))
            };
            any("verb", &["POST", "PUT", "PATCH", "DELETE", "APPLY"])
                && (any(",resource", &["secrets", "certificatesigningrequests"])
                    || any("verb", &["POST"]) && any(",resource", &["nodes", "leases"]))
        };
        metrics
            .lines()
            .filter(is_ours)
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }

    /// Each file's identity and times and each service's start: any write or restart changes it.
    pub fn fingerprint(&self, host: &str) -> String {
        self.on(
            host,
            r"find /etc /opt /usr/local /home /root /tmp /var/lib/kubelet/pki /var/lib/dpkg -printf '%p %i %C@\n' 2>/dev/null | sort
              ls -d /run/muster* 2>/dev/null; cat /proc/sys/net/ipv4/ip_forward
              systemctl show -p Id -p InvocationID containerd kubelet etcd || test ! -d /run/systemd/system",
        )
    }

    /// Runs a pod to its end on `node`, and checks what it printed.
    #[track_caller]
    pub fn assert_runs_a_pod(&self, node: &str) {
        let overrides = format!(r#"{{"spec":{{"nodeName":"{node}"}}}}"#);
        let pod = format!("on-{node}");
        self.kubectl(&format!(
            "run {pod} --restart=Never --image={BRIDGE}:5000/busybox:lab --overrides='{overrides}' --command -- sh -c 'echo $((6 * 7))'"
        ));
        self.kubectl(&format!("wait pod/{pod} --for=jsonpath={{.status.phase}}=Succeeded --timeout=180s || {{ kubectl describe pod {pod}; false; }}"));
        assert_eq!(self.kubectl(&format!("logs {pod}")), "42");
        self.kubectl(&format!("delete pod {pod}"));
    }

    pub fn etcd_accepts(&self, host: &str) -> bool {
        self.member_accepts("cp1", host)
    }

    /// Whether the etcd on `member` answers `host` when it shows its client certificate.
    pub fn member_accepts(&self, member: &str, host: &str) -> bool {
        let request = format!(
            "cd /etc/ssl/etcd/ssl && curl -fsS --cacert ca.pem --cert node-{host}.pem --key node-{host}-key.pem https://{}:2379/health",
            self.address(member)
        );
        self.holds(host, &format!("{request} | grep '\"health\":\"true\"'"))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.janitor.stdin.take();
        self.janitor.wait().unwrap();
    }
}

#[track_caller]
fn succeeded(what: &str, output: Output) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{what}: {}\n{stdout}{stderr}", output.status);
    stdout.trim().to_owned()
}
