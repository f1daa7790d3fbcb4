//! The systemd units of containerd and the kubelet. A unit that is there and fits is kept.

use anyhow::{Result, bail};
use muster_runner::Stopped;
use muster_tasks::modules::{File, Service};
use muster_tasks::{Changes, Module};

use super::fitness::cgroup_mismatch;
use super::preflight::Join;
use super::survey::Worker;
use crate::containerd::{self, CONFIG, Live};
use crate::node::State;
use crate::programs::Program;
use crate::settings::Proxy;

const UNITS: &str = "/etc/systemd/system";
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub async fn start_containerd(worker: &Worker, join: &Join) -> Result<(), Stopped> {
    let work = async {
        let (target, live) = (&worker.host.target, &join.fitness.containerd);
        let mut changes = Changes::default();
        for file in join.containerd.registry_files()? {
            changes.append(target.converge(&file).await?);
        }
        let mut inputs = Changes::default();
        for file in containerd_files(join) {
            if !live.busy {
                inputs.append(target.converge(&file).await?);
            } else if let Some(change) = target
                .differences(&file)
                .await
                .ok()
                .and_then(|due| due.summaries.into_iter().next())
            {
                worker
                    .host
                    .warn(format!("containerd is running containers, so muster did not {change}"));
            }
        }
        let drop_ins = format!("{UNITS}/containerd.service.d");
        let watched = if live.busy { vec![] } else { vec![CONFIG, &drop_ins] };
        let service = Service {
            unit: "containerd.service",
            running: true,
            inputs: &watched,
            inputs_changed: !inputs.is_empty(),
        };
        changes.append(inputs);
        changes.append(target.converge(&service).await?);
        if !live.config.is_empty() && worker.host.run.gate().pass().is_some() {
            confirm_driver(worker, join).await?;
        }
        Ok(((), changes))
    };
    worker.host.task("start containerd", work).await
}

/// An operator's configuration may import other files, or the unit may name another one.
async fn confirm_driver(worker: &Worker, join: &Join) -> Result<()> {
    let live = Live::read(&worker.host.target, &join.settings.bin_dir).await?;
    match live.cri.and_then(|cri| cgroup_mismatch(cri, join.containerd.systemd_cgroups)) {
        Some(mismatch) => bail!(
            "{mismatch}, although {CONFIG} says otherwise; see its imports, and journalctl -u containerd"
        ),
        None => Ok(()),
    }
}

fn containerd_files(join: &Join) -> Vec<File<'_>> {
    let (installed, settings) = (&join.fitness.installed, &join.settings);
    let edit = |present: Option<&str>| {
        containerd::configure(
            present.unwrap_or_default(),
            &join.containerd,
            join.containerd_version,
        )
        .map(Some)
    };
    let has_secret = !join.containerd.credentials.is_empty()
        || join.fitness.containerd.config.contains(".auth]");
    let mut files = vec![File::edit(CONFIG, edit).secret(has_secret)];
    if !join.fitness.containerd.has_unit || installed.path(Program::Containerd).is_none() {
        let unit = include_str!("units/containerd.service")
            .replace("@PROGRAM@", &installed.final_path(Program::Containerd, &settings.bin_dir))
            .replace("@PATH@", &search_path(&settings.bin_dir))
            .replace("@OPEN_FILES@", &join.containerd.open_files.to_string());
        files.push(File::new(format!("{UNITS}/containerd.service"), unit));
    }
    if settings.proxy.is_set() {
        let path = format!("{UNITS}/containerd.service.d/http-proxy.conf");
        files.push(
            File::new(path, proxy_drop_in(&settings.proxy)).secret(settings.proxy.has_password()),
        );
    }
    files
}

pub fn search_path(bin_dir: &str) -> String {
    let is_usual = SYSTEM_PATH.split(':').any(|folder| folder == bin_dir);
    if is_usual { SYSTEM_PATH.to_owned() } else { format!("{bin_dir}:{SYSTEM_PATH}") }
}

fn proxy_drop_in(proxy: &Proxy) -> String {
    // systemd would expand the % of an encoded password.
    let line = |(name, value): (String, String)| {
        format!("Environment=\"{}={}\"\n", name.to_uppercase(), value.replace('%', "%%"))
    };
    format!("[Service]\n{}", proxy.env().into_iter().map(line).collect::<String>())
}

/// kubeadm starts it, once it has a configuration.
pub async fn enable_kubelet(worker: &Worker, join: &Join) -> Result<(), Stopped> {
    let (installed, present) = (&join.fitness.installed, join.fitness.kubelet_unit());
    let program = installed.final_path(Program::Kubelet, &join.settings.bin_dir);
    let fits = [program.as_str(), "--bootstrap-kubeconfig", "KUBELET_KUBEADM_ARGS"]
        .iter()
        .all(|part| present.contains(part));
    let unit = File::new(
        format!("{UNITS}/kubelet.service"),
        include_str!("units/kubelet.service").replace("@PROGRAM@", &program),
    );
    let drop_in = include_str!("units/10-kubeadm.conf").replace("@PROGRAM@", &program);
    let drop_in = File::new(format!("{UNITS}/kubelet.service.d/10-kubeadm.conf"), drop_in);
    let registered = worker.state == State::Unfinished;
    let service = Service {
        unit: "kubelet.service",
        running: registered,
        inputs: &[],
        inputs_changed: !fits,
    };

    let due: [(&dyn Module, bool); 3] =
        [(&unit, !present.contains("ExecStart=")), (&drop_in, !fits), (&service, true)];
    let modules: Vec<_> =
        due.into_iter().filter_map(|(module, due)| due.then_some(module)).collect();
    worker.host.converge("enable the kubelet", &modules).await.map(drop)
}
