//! Whether a machine, taken alone, can be a worker.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_runner::Stopped;
use muster_tasks::{Fields, Script};
use url::Url;

use super::preflight::Join;
use crate::cluster::{Cluster, KubeletConfig};
use crate::containerd::{self, Cri};
use crate::direct;
use crate::layout::{Design, Route};
use crate::node::State;
use crate::node::Worker;
use crate::programs::{Installed, Program};
use crate::settings::{self, NodeSettings};
use crate::version::Version;

/// Tokens and certificates allow a few minutes; a clock that is further off than this is unkept.
const MAX_CLOCK_SKEW_SECONDS: i64 = 30;
const MIN_FREE_MB: u64 = 1024;
const ARCHITECTURES: [&str; 5] = ["amd64", "arm64", "arm", "ppc64le", "s390x"];

/// What is learnt of a host only when a join is due.
pub struct Fitness {
    found: Fields,
    /// Seconds ahead of the API server.
    clock_skew: i64,
    pub installed: Installed,
    pub containerd: containerd::Live,
}

impl Fitness {
    pub async fn read(worker: &Worker, design: &Design, cluster: &Cluster) -> Result<Self> {
        let target = &worker.host.target;
        let settings = &design.wishes.settings;
        let before = cluster.now();
        let clock = target.read(Script::new("field now; date +%s")).await?;
        let clock: i64 = clock.number("now").context("the host cannot tell the time")?;
        // The host read its clock at some moment between the two.
        let clock_skew = clock.saturating_sub(clock.clamp(before, cluster.now().max(before)));

        let old_node = cluster.nodes.get(&worker.name).filter(|_| worker.state == State::Reimaged);
        let old_address = old_node
            .and_then(|node| node.addresses.first())
            .filter(|old| !worker.facts.has_address(old));
        let door = |door| {
            let url = design.route.dialled(door);
            format!(
                "{}:{}",
                url.host_str().unwrap_or_default(),
                url.port_or_known_default().unwrap_or(443)
            )
        };
        let doors: Vec<_> = design.route.doors.iter().map(door).collect();
        let storage = settings::Read::filled(&worker.vars, "containerd_storage_dir")?;
        let script = Script::new(include_str!("fitness.sh"))
            .flag("MEASURES", worker.is_direct())
            .var("DOORS", doors.join("\n"))
            .var("RESOLV_CONF", cluster.kubelet.resolv_conf.as_deref().unwrap_or_default())
            .var("OLD_ADDRESS", old_address.map(ToString::to_string).unwrap_or_default())
            .args([
                &settings.bin_dir,
                "/var/lib/kubelet",
                storage.as_deref().unwrap_or("/var/lib/containerd"),
            ]);
        let mut fitness = Self {
            found: target.read(script).await?,
            clock_skew,
            installed: Installed::read(target, &settings.bin_dir, cluster.is_kubespray()).await?,
            containerd: containerd::Live::read(target, &settings.bin_dir).await?,
        };
        if worker.is_moving {
            fitness.installed = fitness.installed.after_reset(&settings.bin_dir);
            fitness.containerd = containerd::Live { cri: None, busy: false, ..fitness.containerd };
        }
        Ok(fitness)
    }

    /// To the API server: the quickest of a few TCP handshakes. Measured only for a direct join.
    pub fn round_trip(&self) -> Option<Duration> {
        let time = |line: &str| {
            let (resolved, connected) = line.split_once(' ')?;
            let seconds = connected.parse::<f64>().ok()? - resolved.parse::<f64>().ok()?;
            Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero())
        };
        self.found.text("connections").lines().filter_map(time).min()
    }

    /// The first of the route's doors at which the host found an API server.
    pub fn door<'a>(&self, route: &'a Route) -> Option<&'a Url> {
        route.doors.get(self.found.number::<usize>("door")?)
    }

    /// The cluster's kubelet configuration names a resolver file that this host does not have.
    pub fn lacks_resolv_conf(&self) -> bool {
        self.found.has("no-resolv-conf")
    }

    /// A kubelet answers at the address of the Node that has this host's name.
    pub fn old_kubelet_answers(&self) -> bool {
        self.found.has("old-kubelet-answers")
    }

    /// The unit and its drop-ins, less those that are gone before the join; empty if there is none.
    pub fn kubelet_unit(&self, worker: &Worker) -> String {
        const RESET: [&str; 3] =
            ["kubelet.service", "kubelet.service.d/10-kubeadm.conf", direct::DROP_IN];
        let goes = |name: &str| {
            name.ends_with("90-muster-yurthub.conf") || worker.is_moving && RESET.contains(&name)
        };
        let whole = self.found.text("kubelet-unit");
        let mut stays = true;
        let kept = whole.lines().filter(|line| {
            if let Some(path) = line.strip_prefix("# /") {
                stays = !path.strip_prefix("etc/systemd/system/").is_some_and(goes);
            }
            stays
        });
        kept.collect::<Vec<_>>().join("\n")
    }

    /// Everything that stands in the way and that preparing the host would not mend.
    pub fn faults(
        &self,
        worker: &Worker,
        design: &Design,
        cluster: &Cluster,
        kubelet: &KubeletConfig,
    ) -> Vec<String> {
        let mut faults = system_faults(worker, &design.wishes.settings);
        if !worker.facts.cgroup_v2
            && kubelet.fail_cgroup_v1.unwrap_or(cluster.version >= Version(1, 35, 0))
        {
            faults.push(
                "it uses cgroup v1, which this cluster's kubelets refuse (failCgroupV1)".into(),
            );
        }
        let found = &self.found;
        for line in found.text("space").lines() {
            if let Some((free_kb, folder)) = line.split_once(' ')
                && let Some(free_mb) =
                    free_kb.parse::<u64>().ok().map(|kb| kb / 1024).filter(|mb| *mb < MIN_FREE_MB)
            {
                faults.push(format!(
                    "the disk for {folder} has {free_mb} MB free, and needs {MIN_FREE_MB} MB"
                ));
            }
        }
        if self.clock_skew.saturating_abs() > MAX_CLOCK_SKEW_SECONDS {
            let way = if self.clock_skew > 0 { "ahead of" } else { "behind" };
            let seconds = self.clock_skew.unsigned_abs();
            faults.push(format!("its clock is {seconds} seconds {way} the control plane's; turn on time synchronisation"));
        }
        if self.door(&design.route).is_none() {
            let said = found.filled("api-unreachable").unwrap_or_else(|| "no answer".into());
            let doors: Vec<_> = design.route.doors.iter().map(Url::as_str).collect();
            faults
                .push(format!("it cannot reach the API server at {}: {said}", doors.join(" or ")));
        }
        let has_own_kubelet = worker.membership.configured
            || worker.membership.joining
            || worker.membership.leftovers;
        if found.has("port-taken") && !has_own_kubelet {
            faults.push("port 10250 is in use, so some other kubelet runs on it".into());
        }
        if found.has("no-memory-cgroup") {
            faults.push(
                "the memory cgroup is off; add cgroup_enable=memory to the kernel's command line"
                    .into(),
            );
        }
        faults.extend(
            Program::ALL
                .into_iter()
                .filter(|program| *program != Program::Kubeadm || !worker.is_direct())
                .filter_map(|program| self.skew_fault(program, cluster.version)),
        );
        // kubespray's layout replaces containerd's configuration whole.
        faults.extend(self.runtime_fault(cluster).filter(|_| !cluster.is_kubespray()));
        faults
    }

    fn skew_fault(&self, program: Program, kubernetes: Version) -> Option<String> {
        let path = self.installed.path(program)?;
        let version = self.installed.version(program)?;
        let reason = program.misfit(version, kubernetes)?;
        Some(format!(
            "version skew: {path} is {version} and the cluster runs Kubernetes {kubernetes}; {reason}. \
             Remove it, and muster installs the right one"
        ))
    }

    /// An idle containerd is reconfigured and restarted, so only a busy one can be at fault.
    fn runtime_fault(&self, cluster: &Cluster) -> Option<String> {
        let cri = self.containerd.cri?;
        if self.installed.path(Program::Containerd).is_none() {
            return Some(
                "containerd is running, but its program is not on the PATH or in bin_dir".into(),
            );
        }
        let mismatch = cgroup_mismatch(cri, cluster.kubelet.uses_systemd_cgroups())
            .filter(|_| self.containerd.busy)?;
        Some(format!(
            "{mismatch}. It is running containers, so muster does not restart it: stop them, or mend {}",
            containerd::CONFIG
        ))
    }
}

/// An operator's configuration may import other files, or the unit may name another one.
pub async fn confirm_driver(worker: &Worker, join: &Join) -> Result<(), Stopped> {
    if worker.installation.file(containerd::CONFIG).is_none()
        || worker.host.run.gate().pass().is_none()
    {
        return Ok(());
    }
    let work = async {
        let live =
            containerd::Live::read(&worker.host.target, &join.design.wishes.settings.bin_dir)
                .await?;
        match live
            .cri
            .and_then(|cri| cgroup_mismatch(cri, join.blueprint.kubelet.uses_systemd_cgroups()))
        {
            Some(mismatch) => bail!(
                "{mismatch}, although {} says otherwise; see its imports, and journalctl -u containerd",
                containerd::CONFIG
            ),
            None => Ok(()),
        }
    };
    worker.host.look("confirm the cgroup driver", work).await
}

fn cgroup_mismatch(cri: Cri, wants_systemd: bool) -> Option<String> {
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

fn system_faults(worker: &Worker, settings: &NodeSettings) -> Vec<String> {
    let facts = &worker.facts;
    let mut faults = Vec::new();
    if !facts.systemd {
        faults.push("it does not run systemd".into());
    }
    if facts.family.is_none() && !settings.any_distribution {
        faults.push(format!(
            "its distribution, '{}', is not of the Debian or Red Hat family; \
             allow_unsupported_distribution_setup: true tries it anyway",
            facts.distribution
        ));
    }
    if !ARCHITECTURES.contains(&settings::go_architecture(&facts.architecture)) {
        faults.push(format!(
            "Kubernetes has no release for its architecture, {}",
            facts.architecture
        ));
    }
    if facts.memory_mb < settings.minimal_memory_mb {
        let has = facts.memory_mb;
        let needs = settings.minimal_memory_mb;
        faults.push(format!(
            "it has {has} MB of memory, and needs {needs} MB (minimal_node_memory_mb)"
        ));
    }
    faults.extend(settings.foreign_addresses(facts));
    faults.extend(settings::check_node_name(&worker.name).err().map(|error| error.to_string()));
    faults
}
