//! A worker of a cluster that kubeadm built, or one that joins without kubeadm. Whatever is already
//! on the host is kept if it is suitable.

use anyhow::{Context, Result};
use muster_tasks::modules::{File, Guarded, KernelModules};
use serde_json::{Value, json};

use super::blueprint::{Blueprint, JoinStage, Warning};
use super::containerd_change::{self, is_edited};
use super::context::{InstallState, LayoutContext};
use super::draft::{Draft, SettingSource};
use super::formats::{Format, flag_table};
use super::system;
use crate::binaries::Binary;
use crate::containerd::{self, ConfigFile, ImageSources};
use crate::host::{JoinMethod, State};
use crate::paths::{DIRECT_DROP_IN, DIRECT_FLAGS, UNITS, search_path};
use crate::settings::Read;

const MODULES: [&str; 2] = ["overlay", "br_netfilter"];

/// The name sorts after `99-sysctl.conf`, where hardened images turn forwarding off.
const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-muster.conf";
pub(super) const KUBELET_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const FILES: [&str; 3] = [SYSCTL_FILE, KUBELET_FLAGS, DIRECT_FLAGS];

pub(super) fn blueprint(
    context: LayoutContext<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<Blueprint> {
    let mut blueprint = Blueprint::default();
    system::record_host_state(&mut blueprint, context);
    let direct = context.install_state.and_then(|install_state| install_state.direct);
    blueprint.kubelet = direct.map_or(&context.view.spec().kubelet, |setup| &setup.kubelet).clone();
    // A node that joined directly has `failSwapOn` in its own file and not in the cluster's
    // configuration, so its swap is left alone.
    if context.is_joined() && context.worker.is_direct() {
        blueprint.kubelet.fail_swap_on = Some(false);
    }
    if let Some(install_state) = context.install_state {
        blueprint.errors = refusals(context)?;
        system::install_packages(&mut blueprint, context, install_state, Vec::new())?;
    }
    system::swap_and_selinux(&mut blueprint, context)?;
    prepare_kernel(&mut blueprint, context)?;
    start_containerd(&mut blueprint, context, warnings)?;
    match context.install_state {
        Some(install_state) => enable_kubelet(&mut blueprint, context, install_state),
        None => update_kubelet(&mut blueprint, context)?,
    }
    Ok(blueprint)
}

fn refusals(context: LayoutContext<'_>) -> Result<Vec<String>> {
    let runtimes: Vec<Value> = context.vars.or_default("containerd_additional_runtimes")?;
    let patches: Value = context.vars.or_default("kubeadm_patches")?;
    let targets_kubelet = |patch: &Value| patch["target"] == "kubeletconfiguration";
    let patched = patches["enabled"] == true
        || patches.as_array().is_some_and(|list| list.iter().any(targets_kubelet));
    let variables =
        [("containerd_additional_runtimes", !runtimes.is_empty()), ("kubeadm_patches", patched)];
    let refusal = |(name, _)| {
        format!(
            "{} is not supported in a cluster that kubeadm built",
            context.vars.name_with_origin(name)
        )
    };
    Ok(variables.into_iter().filter(|(_, is_set)| *is_set).map(refusal).collect())
}

fn prepare_kernel(blueprint: &mut Blueprint, context: LayoutContext<'_>) -> Result<()> {
    if !context.is_joined() {
        (blueprint.step(JoinStage::BinariesInstalled, "load kernel modules"))
            .add(KernelModules(MODULES.map(str::to_owned).into()))
            .add(File::new("/etc/modules-load.d/muster.conf", MODULES.join("\n") + "\n"));
    }
    let sysctls = system::sysctls(blueprint, context, |sysctls| {
        if context.view.spec().kubeadm.networking.subnets().1.is_some() {
            sysctls.set("net.ipv6.conf.default.forwarding", "1");
        }
    })?;
    // A worker that was joined by hand has persisted its sysctls in some other way, so it does not
    // need muster's file.
    let manages_file = !context.is_joined()
        || context.joined_node_file(SYSCTL_FILE).is_some()
        || !context.settings.sysctls.is_empty();
    let at_boot = manages_file.then(|| sysctls.at_boot(SYSCTL_FILE));
    blueprint
        .step(JoinStage::BinariesInstalled, "set sysctls")
        .add(sysctls.clone())
        .add_all(at_boot);
    system::override_other_sysctl_files(blueprint, &sysctls, manages_file.then_some(SYSCTL_FILE));
    Ok(())
}

fn start_containerd(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    blueprint
        .step(JoinStage::BinariesInstalled, "configure registries")
        .add_all(system::registry_files(context)?);
    let host = &context.worker.installation;
    let path = host.containerd_config();
    let present = host.file(&path).unwrap_or_default();
    let configured = containerd_change::load(context, &path, present).and_then(|mut files| {
        let wanted = containerd::configure(&mut files, context.containerd, context.is_joined())?;
        Ok((files, wanted))
    });
    if context.install_state.is_some_and(|install_state| install_state.containerd.has_containers) {
        if configured.is_ok_and(|(files, _)| files.files().iter().any(is_edited)) {
            let warning =
                format!("containerd is running containers, so muster does not edit {path}");
            warnings.push(Warning::ForHost(warning));
        }
        let step = blueprint.step(JoinStage::BinariesInstalled, "start containerd");
        step.running("containerd.service", &[]);
        return Ok(());
    }
    let (files, wanted) = configured.context("cannot configure containerd")?;
    blueprint.setting_changes.extend(containerd_change::setting_changes(context, &files));
    blueprint.image_sources = Some(ImageSources::new(&files, system::stated_hosts_files(context)));
    let proxy = system::proxy_drop_in(blueprint, context)?;
    let step = blueprint.step(JoinStage::BinariesInstalled, "start containerd");
    // A joining host's main file is written even without edits, because it may need a mode that
    // keeps its passwords secret.
    let needs_write =
        |file: &&ConfigFile| is_edited(file) || (!context.is_joined() && file.path == path);
    let to_write = files.files().iter().filter(needs_write);
    step.add_all(to_write.map(|file| containerd_change::write(context, file)));
    if let Some(InstallState { installed, containerd, .. }) = context.install_state
        && (!containerd.has_unit || installed.path(Binary::Containerd).is_none())
    {
        let bin_dir = &context.settings.bin_dir;
        let unit = include_str!("units/containerd.service")
            .replace("@PROGRAM@", &installed.final_path(Binary::Containerd, bin_dir))
            .replace("@PATH@", &search_path(bin_dir))
            .replace("@OPEN_FILES@", &context.containerd.open_files.to_string());
        step.add(File::new(format!("{UNITS}/containerd.service"), unit).restorable());
    }
    let restart = containerd_change::checked_restart(context, &files, wanted, &[]);
    step.add_all(proxy).running_containerd(containerd_change::inputs(&files, &[]), restart);
    Ok(())
}

/// Enables the kubelet without starting it. The join starts it once it has a configuration.
fn enable_kubelet(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    install_state: InstallState<'_>,
) {
    let binary = install_state.installed.final_path(Binary::Kubelet, &context.settings.bin_dir);
    let has = |part: &str| install_state.kubelet_unit.contains(part);
    let file = |name: &str, text: &str| {
        File::new(format!("{UNITS}/{name}"), text.replace("@PROGRAM@", &binary))
    };
    let step = blueprint.step(JoinStage::BinariesInstalled, "enable the kubelet");
    if !has("ExecStart=") {
        step.add(file("kubelet.service", include_str!("units/kubelet.service")));
    }
    if let Some(setup) = install_state.direct {
        step.add(file(DIRECT_DROP_IN, include_str!("units/20-muster-direct.conf")));
        step.add_all(setup.files(context.worker));
    } else if ![&binary, "--bootstrap-kubeconfig", "KUBELET_KUBEADM_ARGS"].into_iter().all(has) {
        step.add(file("kubelet.service.d/10-kubeadm.conf", include_str!("units/10-kubeadm.conf")));
    }
    if context.worker.membership.join_method == JoinMethod::Direct && install_state.direct.is_none()
    {
        step.add_all([&format!("{UNITS}/{}", DIRECT_DROP_IN), DIRECT_FLAGS].map(Guarded::absent));
    }
    match context.worker.state {
        State::Unfinished => step.running("kubelet.service", &[]),
        _ => step.enabled("kubelet.service"),
    };
}

/// Updates a joined node's kubelet flags. Only the flags that the inventory sets can count as
/// drift.
fn update_kubelet(blueprint: &mut Blueprint, context: LayoutContext<'_>) -> Result<()> {
    let step = blueprint.step(JoinStage::Registered, "configure the kubelet");
    let (path, variable) = match context.worker.is_direct() {
        true => (DIRECT_FLAGS, "MUSTER_KUBELET_ARGS"),
        false => (KUBELET_FLAGS, "KUBELET_KUBEADM_ARGS"),
    };
    step.running("kubelet.service", &[path]);
    let present = context.joined_node_file(path);
    let Some(current) = present.and_then(|text| Format::Environment.read(text)) else {
        return Ok(());
    };
    let node = context.worker.node(context.view);
    let has_address = |address| node.is_some_and(|node| node.addresses.contains(address));
    let mut flags = context.settings.kubeadm_flags();
    flags.retain(|(name, _)| {
        name != "node-ip" || !context.settings.addresses.iter().all(has_address)
    });
    let mut draft = Draft::new(context.vars);
    draft.set_source(SettingSource::Host, "");
    draft.merge(json!({ variable: flag_table(flags) }));
    let wanted = draft.resolve(&[], Some(&current));
    step.add_all(Format::Environment.file(path, &wanted, present)?);
    blueprint.setting_changes.extend(Format::Environment.setting_changes(path, &wanted, present)?);
    Ok(())
}
