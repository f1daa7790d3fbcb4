//! A worker of a cluster that kubeadm built, or one that joins without it. What is on the host and fits is kept.

use anyhow::{Context, Result};
use muster_tasks::modules::{File, Guarded, KernelModules};
use serde_json::{Value, json};

use super::draft::{Draft, Say};
use super::formats::{Format, flag_table};
use super::{Blueprint, Ground, Moment, Order, UNITS, search_path, system};
use crate::containerd::{self, CONFIG};
use crate::direct;
use crate::node::State;
use crate::programs::Program;
use crate::settings::Read;

const MODULES: [&str; 2] = ["overlay", "br_netfilter"];

/// After `99-sysctl.conf`, where hardened images turn forwarding off.
const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-muster.conf";
const KUBELET_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const FILES: [&str; 3] = [SYSCTL_FILE, KUBELET_FLAGS, direct::FLAGS];

pub(super) fn blueprint(order: Order<'_>) -> Result<Blueprint> {
    let mut blueprint = Blueprint::default();
    let direct = order.ground.and_then(|ground| ground.direct);
    blueprint.kubelet = direct.map_or(&order.site.cluster.kubelet, |setup| &setup.kubelet).clone();
    // Whether a joined one's kubelet minds swap is in a file of its own.
    if order.is_joined() && order.worker.is_direct() {
        blueprint.kubelet.fail_swap_on = Some(false);
    }
    if let Some(ground) = order.ground {
        blueprint.faults = refusals(order)?;
        system::install_packages(&mut blueprint, order, ground, Vec::new())?;
    }
    system::swap_and_selinux(&mut blueprint, order)?;
    prepare_kernel(&mut blueprint, order)?;
    start_containerd(&mut blueprint, order)?;
    match order.ground {
        Some(ground) => enable_kubelet(&mut blueprint, order, ground),
        None => update_kubelet(&mut blueprint, order)?,
    }
    Ok(blueprint)
}

fn refusals(order: Order<'_>) -> Result<Vec<String>> {
    let runtimes: Vec<Value> = order.vars.or_default("containerd_additional_runtimes")?;
    let patches: Value = order.vars.or_default("kubeadm_patches")?;
    let is_kubelet_s = |patch: &Value| patch["target"] == "kubeletconfiguration";
    let patched = patches["enabled"] == true
        || patches.as_array().is_some_and(|all| all.iter().any(is_kubelet_s));
    let set =
        [("containerd_additional_runtimes", !runtimes.is_empty()), ("kubeadm_patches", patched)];
    let refusal = |(name, _)| {
        format!("{} is not supported in a cluster that kubeadm built", order.vars.place(name))
    };
    Ok(set.into_iter().filter(|(_, is_set)| *is_set).map(refusal).collect())
}

fn prepare_kernel(blueprint: &mut Blueprint, order: Order<'_>) -> Result<()> {
    if !order.is_joined() {
        (blueprint.step(Moment::ProgramsInstalled, "load kernel modules"))
            .add(KernelModules(MODULES.map(str::to_owned).into()))
            .add(File::new("/etc/modules-load.d/muster.conf", MODULES.join("\n") + "\n"));
    }
    let sysctls = system::sysctls(blueprint, order, |sysctls| {
        if order.site.cluster.kubeadm.networking.subnets().1.is_some() {
            sysctls.set("net.ipv6.conf.default.forwarding", "1");
        }
    })?;
    // A worker that was joined by hand has made them last in a way of its own.
    let is_ours = !order.is_joined()
        || order.own_file(SYSCTL_FILE).is_some()
        || !order.settings.sysctls.is_empty();
    let at_boot = is_ours.then(|| sysctls.at_boot(SYSCTL_FILE));
    blueprint.step(Moment::ProgramsInstalled, "set sysctls").add(sysctls).add_all(at_boot);
    Ok(())
}

fn start_containerd(blueprint: &mut Blueprint, order: Order<'_>) -> Result<()> {
    blueprint
        .step(Moment::ProgramsInstalled, "configure registries")
        .add_all(system::registry_files(order)?);
    let step = blueprint.step(Moment::ProgramsInstalled, "start containerd");
    let present = order.worker.installation.file(CONFIG).unwrap_or_default();
    let (settings, version, joined) =
        (order.containerd.clone(), order.containerd_version, order.is_joined());
    let edit = move |text: &str| containerd::configure(text, &settings, version, joined);
    if order.ground.is_some_and(|ground| ground.containerd.busy) {
        if edit(present).is_ok_and(|edited| edited != present) {
            let warning =
                format!("containerd is running containers, so muster does not edit {CONFIG}");
            order.worker.host.warn(warning);
        }
        step.running("containerd.service", &[]);
        return Ok(());
    }
    let edited = edit(present).with_context(|| format!("cannot edit {CONFIG}"))?;
    let read = |text| Format::Toml.read(text).unwrap_or_default();
    let (wanted, found) = (read(&edited), read(present));
    let file = File::edit(CONFIG, move |text| edit(text.unwrap_or_default()).map(Some))
        .secret(wanted.has_secret() || found.has_secret());
    if order.worker.is_unseen() {
        step.add(File::new(CONFIG, edited).secret(wanted.has_secret()));
    } else if !joined {
        step.add(file);
    } else if edited != present {
        step.add(file.because(wanted.differences(&found).join("; ")));
    }
    if let Some(Ground { installed, containerd, .. }) = order.ground
        && (!containerd.has_unit || installed.path(Program::Containerd).is_none())
    {
        let bin_dir = &order.settings.bin_dir;
        let unit = include_str!("units/containerd.service")
            .replace("@PROGRAM@", &installed.final_path(Program::Containerd, bin_dir))
            .replace("@PATH@", &search_path(bin_dir))
            .replace("@OPEN_FILES@", &order.containerd.open_files.to_string());
        step.add(File::new(format!("{UNITS}/containerd.service"), unit));
    }
    step.add_all(system::proxy_drop_in(order)?)
        .running("containerd.service", &[CONFIG, &format!("{UNITS}/containerd.service.d")]);
    Ok(())
}

/// The join starts it, once it has a configuration.
fn enable_kubelet(blueprint: &mut Blueprint, order: Order<'_>, ground: Ground<'_>) {
    let program = ground.installed.final_path(Program::Kubelet, &order.settings.bin_dir);
    let has = |part: &str| ground.kubelet_unit.contains(part);
    let file = |name: &str, text: &str| {
        File::new(format!("{UNITS}/{name}"), text.replace("@PROGRAM@", &program))
    };
    let step = blueprint.step(Moment::ProgramsInstalled, "enable the kubelet");
    if !has("ExecStart=") {
        step.add(file("kubelet.service", include_str!("units/kubelet.service")));
    }
    if let Some(setup) = ground.direct {
        step.add(file(direct::DROP_IN, include_str!("units/20-muster-direct.conf")));
        step.add_all(setup.files(order.worker));
    } else if ![&program, "--bootstrap-kubeconfig", "KUBELET_KUBEADM_ARGS"].into_iter().all(has) {
        step.add(file("kubelet.service.d/10-kubeadm.conf", include_str!("units/10-kubeadm.conf")));
    }
    if order.worker.membership.direct && ground.direct.is_none() {
        step.add_all([&format!("{UNITS}/{}", direct::DROP_IN), direct::FLAGS].map(Guarded::absent));
    }
    match order.worker.state {
        State::Unfinished => step.running("kubelet.service", &[]),
        _ => step.enabled("kubelet.service"),
    };
}

/// Of a joined node's flags, only those that the inventory states can drift.
fn update_kubelet(blueprint: &mut Blueprint, order: Order<'_>) -> Result<()> {
    let step = blueprint.step(Moment::Registered, "configure the kubelet");
    let (path, variable) = match order.worker.is_direct() {
        true => (direct::FLAGS, "MUSTER_KUBELET_ARGS"),
        false => (KUBELET_FLAGS, "KUBELET_KUBEADM_ARGS"),
    };
    step.running("kubelet.service", &[path]);
    let present = order.own_file(path);
    let Some(own) = present.and_then(|text| Format::Environment.read(text)) else {
        return Ok(());
    };
    let node = order.worker.node(order.site);
    let has_address = |address| node.is_some_and(|node| node.addresses.contains(address));
    let mut flags = order.settings.kubeadm_flags();
    flags
        .retain(|(name, _)| name != "node-ip" || !order.settings.addresses.iter().all(has_address));
    let mut draft = Draft::new(order.vars);
    draft.leave_to(Say::Host, "");
    draft.merge(json!({ variable: flag_table(flags) }));
    step.add_all(Format::Environment.file(path, &draft.settle(&[], Some(&own)), present)?);
    Ok(())
}
