//! A worker of a cluster that kubeadm built, or one that joins without it. What is on the host and fits is kept.

use anyhow::{Context, Result};
use muster_tasks::modules::{File, Guarded, KernelModules};
use serde_json::{Value, json};

use super::containerd_change::{self, is_edited};
use super::draft::{Draft, Say};
use super::formats::{Format, flag_table};
use super::{Blueprint, Ground, Moment, Order, UNITS, search_path, system};
use crate::containerd::{self, ConfigFile};
use crate::direct;
use crate::node::State;
use crate::programs::Program;
use crate::settings::Read;

const MODULES: [&str; 2] = ["overlay", "br_netfilter"];

/// After `99-sysctl.conf`, where hardened images turn forwarding off.
const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-muster.conf";
pub(super) const KUBELET_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const FILES: [&str; 3] = [SYSCTL_FILE, KUBELET_FLAGS, direct::FLAGS];

pub(super) fn blueprint(order: Order<'_>) -> Result<Blueprint> {
    let mut blueprint = Blueprint::default();
    system::note_what_the_host_has(&mut blueprint, order);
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
    blueprint.step(Moment::ProgramsInstalled, "set sysctls").add(sysctls.clone()).add_all(at_boot);
    system::outlast_other_sysctl_files(blueprint, &sysctls, is_ours.then_some(SYSCTL_FILE));
    Ok(())
}

fn start_containerd(blueprint: &mut Blueprint, order: Order<'_>) -> Result<()> {
    blueprint
        .step(Moment::ProgramsInstalled, "configure registries")
        .add_all(system::registry_files(order)?);
    let host = &order.worker.installation;
    let path = host.containerd_config();
    let configured = containerd_change::load(order, &path, host.file(&path).unwrap_or_default())
        .and_then(|mut files| {
            let wanted = containerd::configure(&mut files, order.containerd, order.is_joined())?;
            Ok((files, wanted))
        });
    if order.ground.is_some_and(|ground| ground.containerd.busy) {
        if configured.is_ok_and(|(files, _)| files.files().iter().any(is_edited)) {
            let warning =
                format!("containerd is running containers, so muster does not edit {path}");
            order.worker.host.warn(warning);
        }
        let step = blueprint.step(Moment::ProgramsInstalled, "start containerd");
        step.running("containerd.service", &[]);
        return Ok(());
    }
    let (files, wanted) = configured.context("cannot configure containerd")?;
    blueprint.setting_changes.extend(containerd_change::setting_changes(order, &files));
    let proxy = system::proxy_drop_in(blueprint, order)?;
    let step = blueprint.step(Moment::ProgramsInstalled, "start containerd");
    // A joining host's main file may need nothing but a mode that keeps its passwords secret.
    let is_due = |file: &&ConfigFile| is_edited(file) || (!order.is_joined() && file.path == path);
    let due = files.files().iter().filter(is_due);
    step.add_all(due.map(|file| containerd_change::write(order, file)));
    if let Some(Ground { installed, containerd, .. }) = order.ground
        && (!containerd.has_unit || installed.path(Program::Containerd).is_none())
    {
        let bin_dir = &order.settings.bin_dir;
        let unit = include_str!("units/containerd.service")
            .replace("@PROGRAM@", &installed.final_path(Program::Containerd, bin_dir))
            .replace("@PATH@", &search_path(bin_dir))
            .replace("@OPEN_FILES@", &order.containerd.open_files.to_string());
        step.add(File::new(format!("{UNITS}/containerd.service"), unit).restorable());
    }
    let restart = containerd_change::checked_restart(order, &files, wanted, &[]);
    step.add_all(proxy).running_containerd(containerd_change::inputs(&files, &[]), restart);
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
    let wanted = draft.settle(&[], Some(&own));
    step.add_all(Format::Environment.file(path, &wanted, present)?);
    blueprint.setting_changes.extend(Format::Environment.setting_changes(path, &wanted, present)?);
    Ok(())
}
