//! The preflight checks of whether a machine, taken alone, can be a worker.

use std::time::Duration;

use anyhow::{Context, Result};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::cluster::KubeletConfig;
use muster_cluster_node::containerd::{self, Cri};
use muster_cluster_node::host::State;
use muster_cluster_node::layout::{Route, WorkerSpec};
use muster_cluster_node::paths::DIRECT_DROP_IN;
use muster_cluster_node::settings::{self, NodeSettings};
use muster_tasks::{Fields, Script};
use url::Url;

use super::cluster::Cluster;
use super::host::{read_binaries, read_containerd};
use super::worker::Worker;

/// Tokens and certificates tolerate a few minutes, but a clock that is further off than this is not
/// being synchronised.
const MAX_CLOCK_SKEW_SECONDS: i64 = 30;
const MIN_FREE_MB: u64 = 1024;
const ARCHITECTURES: [&str; 5] = ["amd64", "arm64", "arm", "ppc64le", "s390x"];

/// Facts about a host that are gathered only when it is about to join.
pub struct HostChecks {
    found: Fields,
    /// Seconds that the host's clock is ahead of the API server's.
    clock_skew: i64,
    pub installed: Installed,
    pub containerd: containerd::LiveState,
}

impl HostChecks {
    pub async fn read(worker: &Worker, spec: &WorkerSpec, cluster: &Cluster) -> Result<Self> {
        let target = &worker.host.target;
        let settings = &spec.desired.settings;
        let before = cluster.now();
        let clock = target.read(Script::new("field now; date +%s")).await?;
        let clock: i64 = clock.number("now").context("the host cannot tell the time")?;
        // The host read its clock at some moment between `before` and now, so only a time outside
        // that range counts as skew.
        let clock_skew = clock.saturating_sub(clock.clamp(before, cluster.now().max(before)));

        let old_node = cluster.nodes.get(&worker.name).filter(|_| worker.state == State::Reimaged);
        let old_address = old_node
            .and_then(|node| node.addresses.first())
            .filter(|old| !worker.facts.has_address(old));
        let host_and_port = |api_url| {
            let url = spec.route.with_resolved_host(api_url);
            format!(
                "{}:{}",
                url.host_str().unwrap_or_default(),
                url.port_or_known_default().unwrap_or(443)
            )
        };
        let api_addresses: Vec<_> = spec.route.api_urls.iter().map(host_and_port).collect();
        let storage = settings::Read::filled(&worker.vars, "containerd_storage_dir")?;
        let script = Script::new(include_str!("host_checks.sh"))
            .flag("MEASURE_ROUND_TRIP", worker.is_direct())
            .var("API_ADDRESSES", api_addresses.join("\n"))
            .var("RESOLV_CONF", cluster.spec.kubelet.resolv_conf.as_deref().unwrap_or_default())
            .var("OLD_ADDRESS", old_address.map(ToString::to_string).unwrap_or_default())
            .args([
                &settings.bin_dir,
                "/var/lib/kubelet",
                storage.as_deref().unwrap_or("/var/lib/containerd"),
            ]);
        let mut checks = Self {
            found: target.read(script).await?,
            clock_skew,
            installed: read_binaries(target, &settings.bin_dir, cluster.spec.is_kubespray())
                .await?,
            containerd: read_containerd(target, &settings.bin_dir).await?,
        };
        if worker.is_moving {
            checks.installed = checks.installed.after_reset(&settings.bin_dir);
            checks.containerd =
                containerd::LiveState { cri: None, has_containers: false, ..checks.containerd };
        }
        Ok(checks)
    }

    /// The round-trip time to the API server: the quickest of a few TCP handshakes. It is measured
    /// only for a direct join.
    pub fn round_trip(&self) -> Option<Duration> {
        let time = |line: &str| {
            let (resolved, connected) = line.split_once(' ')?;
            let seconds = connected.parse::<f64>().ok()? - resolved.parse::<f64>().ok()?;
            Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero())
        };
        self.found.text("connections").lines().filter_map(time).min()
    }

    /// The first of the route's API URLs at which the host found an API server.
    pub fn reachable_api_url<'a>(&self, route: &'a Route) -> Option<&'a Url> {
        route.api_urls.get(self.found.number::<usize>("api-index")?)
    }

    /// Whether the cluster's kubelet configuration names a resolver file that this host does not
    /// have.
    pub fn lacks_resolv_conf(&self) -> bool {
        self.found.has("no-resolv-conf")
    }

    /// Whether a kubelet answers at the address of the Node that has this host's name.
    pub fn old_kubelet_answers(&self) -> bool {
        self.found.has("old-kubelet-answers")
    }

    /// The text of the kubelet's unit and its drop-ins, without the files that are deleted before
    /// the join. It is empty if there is no unit.
    pub fn kubelet_unit(&self, worker: &Worker) -> String {
        const DELETED_BY_RESET: [&str; 3] =
            ["kubelet.service", "kubelet.service.d/10-kubeadm.conf", DIRECT_DROP_IN];
        let is_deleted = |name: &str| {
            name.ends_with("90-muster-yurthub.conf")
                || worker.is_moving && DELETED_BY_RESET.contains(&name)
        };
        let all_files = self.found.text("kubelet-unit");
        let mut is_kept = true;
        let kept = all_files.lines().filter(|line| {
            if let Some(path) = line.strip_prefix("# /") {
                is_kept = !path.strip_prefix("etc/systemd/system/").is_some_and(is_deleted);
            }
            is_kept
        });
        kept.collect::<Vec<_>>().join("\n")
    }

    /// Lists everything that prevents the join and that preparing the host would not fix.
    pub fn errors(
        &self,
        worker: &Worker,
        spec: &WorkerSpec,
        cluster: &Cluster,
        kubelet: &KubeletConfig,
    ) -> Vec<String> {
        let mut errors = system_errors(worker, &spec.desired.settings);
        if !worker.facts.cgroup_v2
            && kubelet.fail_cgroup_v1.unwrap_or(cluster.spec.version >= Version(1, 35, 0))
        {
            errors.push(
                "it uses cgroup v1, which this cluster's kubelets refuse (failCgroupV1)".into(),
            );
        }
        let found = &self.found;
        for line in found.text("space").lines() {
            if let Some((free_kb, folder)) = line.split_once(' ')
                && let Some(free_mb) =
                    free_kb.parse::<u64>().ok().map(|kb| kb / 1024).filter(|mb| *mb < MIN_FREE_MB)
            {
                errors.push(format!(
                    "the disk for {folder} has {free_mb} MB free, and needs {MIN_FREE_MB} MB"
                ));
            }
        }
        if self.clock_skew.saturating_abs() > MAX_CLOCK_SKEW_SECONDS {
            let direction = if self.clock_skew > 0 { "ahead of" } else { "behind" };
            let seconds = self.clock_skew.unsigned_abs();
            errors.push(format!(
                "its clock is {seconds} seconds {direction} the control plane's; turn on time \
                 synchronisation"
            ));
        }
        if !spec.route.api_urls.is_empty() && self.reachable_api_url(&spec.route).is_none() {
            let reason = found.filled("api-unreachable").unwrap_or_else(|| "no answer".into());
            let urls: Vec<_> = spec.route.api_urls.iter().map(Url::as_str).collect();
            errors
                .push(format!("it cannot reach the API server at {}: {reason}", urls.join(" or ")));
        }
        let has_own_kubelet = worker.membership.configured
            || worker.membership.joining
            || worker.membership.leftovers;
        if found.has("port-taken") && !has_own_kubelet {
            errors.push("port 10250 is in use, so some other kubelet runs on it".into());
        }
        if found.has("no-memory-cgroup") {
            errors.push(
                "the memory cgroup is off; add cgroup_enable=memory to the kernel's command line"
                    .into(),
            );
        }
        errors.extend(
            Binary::ALL
                .into_iter()
                .filter(|binary| *binary != Binary::Kubeadm || !worker.is_direct())
                .filter_map(|binary| self.version_skew_error(binary, cluster.spec.version)),
        );
        // kubespray's layout replaces containerd's configuration whole.
        errors.extend(self.runtime_error(cluster).filter(|_| !cluster.spec.is_kubespray()));
        errors
    }

    fn version_skew_error(&self, binary: Binary, kubernetes: Version) -> Option<String> {
        let path = self.installed.path(binary)?;
        let version = self.installed.version(binary)?;
        let reason = binary.incompatibility(version, kubernetes)?;
        Some(format!(
            "version skew: {path} is {version} and the cluster runs Kubernetes {kubernetes}; \
             {reason}. Remove it, and muster installs the right one"
        ))
    }

    /// Checks a running containerd. An idle one is reconfigured and restarted, so a wrong cgroup
    /// driver is an error only if it is running containers.
    fn runtime_error(&self, cluster: &Cluster) -> Option<String> {
        let cri = self.containerd.cri?;
        if self.installed.path(Binary::Containerd).is_none() {
            return Some(
                "containerd is running, but its binary is not on the PATH or in bin_dir".into(),
            );
        }
        let mismatch = cgroup_mismatch(cri, cluster.spec.kubelet.uses_systemd_cgroups())
            .filter(|_| self.containerd.has_containers)?;
        Some(format!(
            "{mismatch}. It is running containers, so muster does not restart it: stop them, \
             or fix {}",
            containerd::CONFIG
        ))
    }
}

pub fn cgroup_mismatch(cri: Cri, wants_systemd: bool) -> Option<String> {
    let driver = |systemd| if systemd { "systemd" } else { "cgroupfs" };
    match cri {
        Cri::Off => Some("containerd runs with its CRI plugin off".into()),
        Cri::On { systemd_cgroups } => (systemd_cgroups != wants_systemd).then(|| {
            format!(
                "containerd's cgroup driver is {}, and the kubelet's is {}",
                driver(systemd_cgroups),
                driver(wants_systemd)
            )
        }),
    }
}

fn system_errors(worker: &Worker, settings: &NodeSettings) -> Vec<String> {
    let facts = &worker.facts;
    let mut errors = Vec::new();
    if !facts.systemd {
        errors.push("it does not run systemd".into());
    }
    if facts.family.is_none() && !settings.any_distribution {
        errors.push(format!(
            "its distribution, '{}', is not of the Debian or Red Hat family; \
             allow_unsupported_distribution_setup: true tries it anyway",
            facts.distribution
        ));
    }
    if !ARCHITECTURES.contains(&settings::go_architecture(&facts.architecture)) {
        errors.push(format!(
            "Kubernetes has no release for its architecture, {}",
            facts.architecture
        ));
    }
    if facts.memory_mb < settings.minimal_memory_mb {
        let has = facts.memory_mb;
        let needs = settings.minimal_memory_mb;
        errors.push(format!(
            "it has {has} MB of memory, and needs {needs} MB (minimal_node_memory_mb)"
        ));
    }
    errors.extend(settings.address_errors(facts));
    errors.extend(settings::check_node_name(&worker.name).err().map(|error| error.to_string()));
    errors
}
