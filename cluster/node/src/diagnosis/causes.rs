//! The known causes of a failed join, and the evidence for each.

use std::time::Duration;

use muster_cluster_api::Pod;

use super::evidence::Evidence;
use super::logs::is_fatal;

#[derive(Debug, PartialEq, Eq)]
pub struct Cause {
    /// The same for every sighting of one cause, whatever its details.
    pub kind: &'static str,
    pub sentence: String,
    pub next: String,
    /// How long the cause must last before waiting is given up. `None` if it may yet go away.
    pub patience: Option<Duration>,
}

pub const NO_NETWORK_PLUGIN: &str = "no network plugin";
/// These use the host's network, and are no network plugin.
const OTHER_ADDONS: [&str; 2] = ["kube-proxy", "nodelocaldns"];

const AT_ONCE: Option<Duration> = Some(Duration::ZERO);

const fn after(seconds: u64) -> Option<Duration> {
    Some(Duration::from_secs(seconds))
}

/// Returns the first cause that fits. A cause comes before those that it would bring about.
pub fn find(evidence: &Evidence) -> Option<Cause> {
    let rules = [
        full_disk,
        kubeadm_refuses,
        containerd_down,
        port_taken,
        kubelet_exits,
        kubelet_proxy,
        pause_image,
        runtime_fails,
        api_proxy_pod,
        pod_network,
        api_unreachable,
    ];
    rules.into_iter().find_map(|rule| rule(evidence))
}

/// The last line of all the evidence that has one of `markers`.
fn line_with<'e>(evidence: &'e Evidence, markers: &[&str]) -> Option<&'e str> {
    let Evidence { kubelet, containerd, events, failure, .. } = evidence;
    let logged = events.iter().chain(&containerd.errors).chain(&kubelet.errors).map(String::as_str);
    logged.chain(failure.lines()).rfind(|line| has_any(line, markers))
}

fn has_any(line: &str, markers: &[&str]) -> bool {
    markers.iter().any(|marker| line.contains(marker))
}

fn full_disk(evidence: &Evidence) -> Option<Cause> {
    line_with(evidence, &["no space left on device", "No space left on device"])?;
    // inotify's limit gives the same error as a full disk.
    if line_with(evidence, &["inotify"]).is_some() && evidence.full_disks.is_empty() {
        return Some(Cause {
            kind: "inotify",
            sentence: "the host has no inotify watches left".into(),
            next: "raise fs.inotify.max_user_watches in additional_sysctl".into(),
            patience: after(20),
        });
    }
    let sentence = match evidence.full_disks.as_slice() {
        [] => "a disk of the host is full".into(),
        disks => format!("the disk at {} is full", disks.join(" and at ")),
    };
    let next = "run `df -h` and `df -i` on the host, make room, and run muster again".into();
    Some(Cause { kind: "disk", sentence, next, patience: AT_ONCE })
}

fn kubeadm_refuses(evidence: &Evidence) -> Option<Cause> {
    let (name, rest) = evidence.failure.split_once("[ERROR ")?.1.split_once("]: ")?;
    Some(Cause {
        kind: "kubeadm",
        sentence: format!("kubeadm refuses the host: {}", rest.lines().next().unwrap_or_default()),
        next: format!("fix that, or add {name} to kubeadm_ignore_preflight_errors"),
        patience: AT_ONCE,
    })
}

fn containerd_down(evidence: &Evidence) -> Option<Cause> {
    evidence.containerd.is_down.then(|| Cause {
        kind: "containerd",
        sentence: "containerd has stopped, and the kubelet cannot run without it".into(),
        next: "run `systemctl status containerd` on the host".into(),
        patience: after(10),
    })
}

fn port_taken(evidence: &Evidence) -> Option<Cause> {
    let line =
        evidence.kubelet.errors.iter().rfind(|line| line.contains("address already in use"))?;
    let port = line.split_once(": bind:")?.0.rsplit(':').next()?;
    Some(Cause {
        kind: "port",
        sentence: format!("another process has port {port}, which the kubelet needs"),
        next: format!("run `ss -ltnp sport = :{port}` on the host, and stop that process"),
        patience: after(5),
    })
}

fn kubelet_exits(Evidence { kubelet, .. }: &Evidence) -> Option<Cause> {
    let line = kubelet.errors.iter().rfind(|line| is_fatal(line))?;
    if !kubelet.is_down && kubelet.restarts < 2 {
        return None;
    }
    let reason =
        line.split_once("err=\"").map_or(line.as_str(), |(_, reason)| reason.trim_end_matches('"'));
    let reason = reason.replace("\\\"", "\"");
    let (sentence, next) = if has_any(
        line,
        &["kubelet flag", "unknown flag", "invalid argument", "feature gate"],
    ) {
        (
            "the kubelet refuses one of its flags",
            "correct kubelet_custom_flags, or the host's /etc/default/kubelet",
        )
    } else if has_any(line, &["kubelet config", "invalid configuration"]) {
        (
            "the kubelet refuses its configuration",
            "correct that setting in the inventory, or in the ConfigMap kube-system/kubelet-config",
        )
    } else if has_any(line, &["Failed at step", "Control process exited"]) {
        (
            "systemd cannot start the kubelet",
            "run `systemctl cat kubelet` on the host, and correct the unit or its drop-ins",
        )
    } else {
        ("the kubelet exits as soon as it starts", "run `journalctl -u kubelet` on the host")
    };
    Some(Cause {
        kind: "kubelet",
        sentence: format!("{sentence}: {reason}"),
        next: next.into(),
        patience: after(5),
    })
}

fn kubelet_proxy(evidence: &Evidence) -> Option<Cause> {
    let is_about_api = |line: &&String| line.contains("proxyconnect") && !line.contains("image");
    evidence.kubelet.errors.iter().find(is_about_api)?;
    Some(Cause {
        kind: "kubelet's proxy",
        sentence: "the kubelet's environment names a proxy, through which it cannot reach the API server".into(),
        next: "run `systemctl cat kubelet` and `systemctl show-environment` on the host, and remove that proxy \
               or add the API server to its NO_PROXY".into(),
        patience: after(20),
    })
}

fn pause_image(evidence: &Evidence) -> Option<Cause> {
    let line = line_with(evidence, &["sandbox image", "the pause image"])?;
    let pull = PullFailure::of(line);
    Some(Cause {
        kind: "pause image",
        sentence: format!(
            "no pod can start, because containerd cannot pull the pause image: {}",
            pull.why
        ),
        next: pull.next.into(),
        patience: pull.patience,
    })
}

fn runtime_fails(evidence: &Evidence) -> Option<Cause> {
    let is_about_sandbox = |line: &&str| has_any(line, &["andbox"]);
    line_with(evidence, &["OCI runtime create failed", "failed to start shim"])
        .filter(is_about_sandbox)?;
    Some(Cause {
        kind: "runtime",
        sentence: "no pod can start, because containerd cannot run a container with runc".into(),
        next: "run `runc --version` and `journalctl -u containerd` on the host".into(),
        patience: after(20),
    })
}

fn is_api_proxy(pod: &Pod) -> bool {
    pod.is_static() && ["nginx-proxy-", "haproxy-"].iter().any(|name| pod.name.starts_with(name))
}

fn api_proxy_pod(evidence: &Evidence) -> Option<Cause> {
    let pod = evidence.pods.iter().flatten().find(|pod| is_api_proxy(pod))?;
    failing_pod(evidence, pod, "the local API proxy's pod")
}

fn pod_network(evidence: &Evidence) -> Option<Cause> {
    const PLUGINS: [&str; 9] =
        ["calico", "canal", "cilium", "flannel", "kube-router", "ovn", "antrea", "weave", "cni"];
    let node = evidence
        .node
        .as_ref()
        .filter(|node| !node.ready && node.condition.contains("NetworkPluginNotReady"))?;
    // Only a pod on the host's network can start before there is a pod network.
    let may_be_plugin = |pod: &&Pod| {
        pod.uses_host_network && !is_api_proxy(pod) && !has_any(&pod.name, &OTHER_ADDONS)
    };
    let candidates: Vec<_> = evidence.pods.as_ref()?.iter().filter(may_be_plugin).collect();
    if candidates.is_empty() {
        return Some(
            unusable_cni_file(evidence).unwrap_or_else(|| no_network_plugin(evidence, &node.name)),
        );
    }
    let named: Vec<_> =
        candidates.iter().copied().filter(|pod| has_any(&pod.name, &PLUGINS)).collect();
    let is_certain = !named.is_empty() || candidates.len() == 1;
    let candidates = if named.is_empty() { candidates } else { named };
    if let Some(cause) =
        candidates.iter().find_map(|pod| failing_pod(evidence, pod, "the network plugin's pod"))
    {
        return Some(Cause { patience: cause.patience.filter(|_| is_certain), ..cause });
    }
    let pod = candidates.first()?;
    Some(Cause {
        kind: "slow network plugin",
        sentence: format!(
            "the Node has no pod network: the pod {} has not written a CNI configuration",
            pod.title()
        ),
        next: format!("run `kubectl -n {} logs {} --all-containers`", pod.namespace, pod.name),
        patience: None,
    })
}

/// containerd logs what is wrong with such a file only when it starts, or when the file changes.
fn unusable_cni_file(evidence: &Evidence) -> Option<Cause> {
    let is_read = |name: &&String| {
        [".conf", ".conflist", ".json"].iter().any(|ending| name.ends_with(ending))
    };
    let name = evidence.cni_files.iter().find(is_read)?;
    Some(Cause {
        kind: "CNI file",
        sentence: format!("containerd cannot use the CNI configuration /etc/cni/net.d/{name}"),
        next:
            "run `journalctl -u containerd | grep cni` on the host, and correct or delete that file"
                .into(),
        patience: after(30),
    })
}

fn no_network_plugin(evidence: &Evidence, node: &str) -> Cause {
    let sets = evidence.daemon_sets.as_ref();
    let has_none = sets.is_some_and(|names| names.iter().all(|name| has_any(name, &OTHER_ADDONS)));
    let (why, next, patience) = if has_none {
        (
            "the cluster has no network plugin's DaemonSet",
            "install a network plugin".into(),
            after(10),
        )
    } else {
        let next = format!(
            "compare the plugin's node selector and tolerations with `kubectl describe node {node}`"
        );
        // A busy controller may take a while to create the pod.
        ("no network plugin's pod is scheduled to it", next, after(60))
    };
    Cause {
        kind: NO_NETWORK_PLUGIN,
        sentence: format!("the Node has no pod network, because {why}"),
        next,
        patience,
    }
}

/// The cause, if `pod` cannot pull its image or keeps crashing.
fn failing_pod(evidence: &Evidence, pod: &Pod, role: &str) -> Option<Cause> {
    let problem = pod.problem.as_deref().filter(|_| !pod.is_ready)?;
    let title = pod.title();
    if has_any(problem, &["pull", "Pull"]) {
        // While the kubelet backs off, only the event may still have the registry's answer.
        let event = evidence
            .events
            .iter()
            .rfind(|event| event.starts_with(&title) && event.contains("Failed to pull"));
        let pull = PullFailure::of(event.map_or(problem, String::as_str));
        // A back-off still quotes the last failure after the operator has fixed its cause.
        let is_recent = event.is_some() || !problem.starts_with("Back-off");
        return Some(Cause {
            kind: "pod's image",
            sentence: format!("{role}, {title}, cannot pull its image: {}", pull.why),
            next: pull.next.into(),
            patience: pull.patience.filter(|_| is_recent),
        });
    }
    has_any(problem, &["restarting failed container", "CrashLoopBackOff"]).then(|| Cause {
        kind: "pod crashes",
        sentence: format!("{role}, {title}, keeps crashing"),
        next: format!(
            "run `kubectl -n {} logs {} --all-containers --previous`",
            pod.namespace, pod.name
        ),
        // A network plugin often crashes until kube-proxy has started.
        patience: after(90),
    })
}

fn api_unreachable(evidence: &Evidence) -> Option<Cause> {
    let about_api = || {
        evidence
            .kubelet
            .errors
            .iter()
            .filter(|line| line.contains("/api") && !line.contains("image"))
    };
    if about_api().any(|line| line.contains("x509: ")) {
        return Some(Cause {
            kind: "API certificate",
            sentence: "the kubelet does not trust the certificate that it gets from the API server's address".into(),
            next: "check the host's clock, and that no proxy or load balancer ends TLS on the way".into(),
            patience: after(40),
        });
    }
    about_api().any(|line| has_any(line, &["dial tcp", "deadline exceeded"])).then(|| Cause {
        kind: "API",
        sentence: "the kubelet cannot reach the API server".into(),
        next: "check the firewalls between the host and the address in the kubelet's errors".into(),
        patience: None,
    })
}

/// Why containerd could not pull an image.
struct PullFailure {
    why: &'static str,
    next: &'static str,
    patience: Option<Duration>,
}

impl PullFailure {
    fn of(error: &str) -> Self {
        let failure = |why, next, patience| Self { why, next, patience };
        if has_any(error, &["proxyconnect"]) {
            let next = "correct https_proxy in the inventory, or the proxy in `systemctl cat containerd` on the host";
            failure("its proxy cannot be reached", next, after(20))
        } else if has_any(error, &[": not found", "NotFound"]) {
            failure(
                "the registry has no such image",
                "push the image there, or correct its name",
                AT_ONCE,
            )
        } else if has_any(
            error,
            &["401 ", "403 ", "authorization failed", "access denied", "no basic auth"],
        ) {
            let next = "give a login in containerd_registry_auth, or correct the one there";
            failure("the registry wants a login, or refuses the one it got", next, after(20))
        } else if has_any(error, &["x509: ", "HTTP response to HTTPS"]) {
            let next = "add the registry's CA to the host, or describe the registry in containerd_registries_mirrors";
            failure("the host cannot set up TLS with the registry", next, AT_ONCE)
        } else if has_any(error, &["dial tcp", "timeout", "deadline exceeded", "no answer"]) {
            let next = "let the host reach the registry, or name a mirror in containerd_registries_mirrors";
            failure("the host cannot reach the registry", next, after(45))
        } else {
            failure("see containerd's error", "run `journalctl -u containerd` on the host", None)
        }
    }
}
