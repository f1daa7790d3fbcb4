//! The operating system as kubespray configures it: host name, folders, packages and the kernel.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use muster_tasks::Family;
use muster_tasks::modules::{
    Directory, File, Guarded, KernelModules, Package, Packages, SharedSysctlFile,
};
use serde::Deserialize;

use super::cni_owners::CniOwners;
use super::kubelet;
use crate::layout::blueprint::{Blueprint, JoinStage};
use crate::layout::context::{InstallState, LayoutContext};
use crate::layout::peer::Peer;
use crate::layout::system;
use crate::paths::CNI_DIR;
use crate::settings::Read;

const PKI: &str = "/etc/kubernetes/pki";

/// Returns the reasons why the host cannot join. Most are things that kubespray would destroy and
/// muster does not.
pub(super) fn preflight_errors(
    context: LayoutContext<'_>,
    install_state: InstallState<'_>,
) -> Vec<String> {
    let mut errors = Vec::new();
    if let Some(other) = &install_state.containerd.other_runtime {
        errors.push(format!(
            "{other} runs on it, and kubespray's workers have only containerd; remove it"
        ));
    } else if install_state.containerd.has_containers
        && context.worker.installation.file(kubelet::ENVIRONMENT.path).is_none()
    {
        errors.push(
            "its containerd is running containers, so muster does not replace it; stop them".into(),
        );
    }
    if install_state.kubelet_unit.lines().any(|line| line.trim() == "ExecStart=") {
        errors.push(
            "a drop-in of kubelet.service replaces its command, as the kubeadm package's does; \
             remove it (systemctl cat kubelet shows it)"
                .into(),
        );
    }
    if kubelet::main_addresses(context).is_empty() {
        errors.push("it has no default route to tell its address by; set ip".into());
    }
    errors
}

pub(super) fn set_hostname(blueprint: &mut Blueprint, context: LayoutContext<'_>) -> Result<()> {
    let overrides_hostname: bool = context.vars.required("override_system_hostname")?;
    (blueprint.step(JoinStage::Start, "name the host"))
        .add_all(overrides_hostname.then(|| Guarded::hostname(&context.worker.inventory_name)));
    Ok(())
}

pub(super) fn needed_packages(context: LayoutContext<'_>) -> Result<Vec<Package>> {
    // If the kernel has AppArmor, containerd starts no container without `apparmor_parser`.
    let apparmor = context.worker.facts.family == Some(Family::Debian)
        && context.worker.installation.has("apparmor")
        && !context.vars.required::<bool>("containerd_disable_apparmor")?;
    Ok(Vec::from_iter(apparmor.then_some(Package::new("apparmor_parser", "apparmor", ""))))
}

/// Installs the packages that kubespray installs for the node's use, leaving out those that only
/// Ansible needs.
pub(super) fn install_optional_packages(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
) -> Result<()> {
    let mode: String = context.vars.required("kube_proxy_mode")?;
    let is_red_hat = context.worker.facts.family == Some(Family::RedHat);
    let candidates = [
        (true, Package::new("conntrack", "conntrack", "conntrack-tools")),
        (true, Package::new("socat", "socat", "socat")),
        (true, Package::new("ebtables", "ebtables", "ebtables")),
        (true, Package::new("mkfs.ext4", "e2fsprogs", "e2fsprogs")),
        (true, Package::new("mkfs.xfs", "xfsprogs", "xfsprogs")),
        (mode == "ipvs", Package::new("ipvsadm", "ipvsadm", "ipvsadm")),
        (mode != "ipvs", Package::new("ipset", "ipset", "ipset")),
        (mode == "nftables", Package::new("nft", "nftables", "nftables")),
        (
            is_red_hat,
            Package::new("/usr/share/containers/selinux/contexts", "", "container-selinux"),
        ),
        (
            context.vars.or_default("calico_wireguard_enabled")?,
            Package::new("wg", "wireguard", "wireguard-tools"),
        ),
    ];
    let needed: Vec<_> = candidates
        .into_iter()
        .filter_map(|(is_needed, package)| is_needed.then_some(package))
        .collect();
    blueprint.packages.extend(&needed);
    let packages = Packages { needed, env: system::package_env(context)?, lenient: true };
    blueprint.step(JoinStage::Start, "install customary packages").add(packages).optional = true;
    Ok(())
}

pub(super) fn make_folders(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    peers: &[&Peer],
) -> Result<()> {
    let vars = context.vars;
    let owner = vars.required::<String>("kube_owner")?;
    let certificates = vars.absolute_path("kube_cert_dir")?;
    let owned = [
        "/etc/kubernetes".to_owned(),
        vars.absolute_path("kube_manifest_dir")?,
        vars.absolute_path("kube_script_dir")?,
        kubelet::volume_plugins(context)?,
    ];
    let forbids_swap = blueprint.kubelet.fail_swap_on != Some(false);
    let step = blueprint.step(JoinStage::BinariesInstalled, "make users and folders");
    let group = vars.required::<String>("kube_cert_group")?;
    step.add(Guarded::system_user(&owner, &group, "Kubernetes user"));
    step.add_all(owned.map(|path| Directory::new(path, &owner, 0o755)));
    step.add_all(
        [&certificates, "/var/lib/cni", "/etc/systemd/system/containerd.service.d"]
            .map(|path| Directory::new(path, "root", 0o755)),
    );
    step.add_all(local_volumes(context)?);
    if certificates != PKI {
        step.add(Guarded::new(
            format!("link {PKI} to {certificates}"),
            r#"[ "$1" -ef "$2" ] || field due"#,
            // A failed join can have left only the CA's certificate there, so only that file is
            // deleted.
            concat!(
                r#"[ -L "$2" ] || [ ! -d "$2" ] || { rm -f "$2/ca.crt" && rmdir "$2"; } || "#,
                r#"fail "$2 holds files; move them away""#,
                "\n",
                r#"ln -sfn "$1" "$2""#,
            ),
            &[&certificates, PKI],
        ));
    }
    if vars.required::<String>("kube_network_plugin")? != "none" {
        let owner = CniOwners::choose(context, peers)?.binaries;
        step.add(Guarded::new(
            format!("give {CNI_DIR} to {owner}"),
            r#"[ -d "$1" ] && others=$(find "$1" ! -user "$2") && [ -z "$others" ] || field due"#,
            r#"mkdir -p "$1" && chown -hR -- "$2" "$1""#,
            &[CNI_DIR, &owner],
        ));
    }
    if vars.required("disable_fapolicyd")? {
        step.add(Guarded::new(
            "stop and disable fapolicyd".into(),
            "! has fapolicyd || \
             ! { systemctl -q is-active fapolicyd || systemctl -q is-enabled fapolicyd; } || \
             field due",
            "systemctl -q disable --now fapolicyd",
            &[],
        ));
    }
    step.add(Guarded::new(
        "write bash's completions for crictl and nerdctl".into(),
        r#"[ -e "$1/nerdctl" ] || field due"#,
        // The worker may lack crictl or nerdctl, so their failures are ignored.
        concat!(
            r#"mkdir -p "$1" && { "$2/crictl" completion >"$1/crictl"; "#,
            r#""$2/nerdctl" completion bash >"$1/nerdctl"; true; }"#,
        ),
        &["/etc/bash_completion.d", &context.settings.bin_dir],
    ));
    if forbids_swap {
        step.add(Guarded::new(
            "mask swap.target".into(),
            "[ -L /etc/systemd/system/swap.target ] || field due",
            "ln -sf /dev/null /etc/systemd/system/swap.target",
            &[],
        ));
    }
    if vars.or_default("disable_ipv6_dns")? {
        step.add(File::with_line("/etc/gai.conf", "precedence ::ffff:0:0/96  100").restorable());
    }
    Ok(())
}

fn local_volumes(context: LayoutContext<'_>) -> Result<Vec<Directory>> {
    #[derive(Deserialize)]
    struct Class {
        host_dir: String,
    }
    let vars = context.vars;
    if !vars.or_default::<bool>("local_volume_provisioner_enabled")? {
        return Ok(Vec::new());
    }
    let octal = |text: &str| {
        u32::from_str_radix(text, 8)
            .with_context(|| format!("'{text}' is not a mode such as \"0700\""))
    };
    let mode = vars.parsed("local_volume_provisioner_directory_mode", octal)?.unwrap_or(0o700);
    let folders =
        match vars.get::<BTreeMap<String, Class>>("local_volume_provisioner_storage_classes")? {
            Some(classes) => classes.into_values().map(|class| class.host_dir).collect(),
            None => vec![vars.absolute_path("local_volume_provisioner_base_dir")?],
        };
    Ok(folders.into_iter().map(|folder| Directory::new(folder, "root", mode)).collect())
}

pub(super) fn prepare_kernel(blueprint: &mut Blueprint, context: LayoutContext<'_>) -> Result<()> {
    let vars = context.vars;
    let mut modules: Vec<String> = match vars.required::<String>("kube_proxy_mode")?.as_str() {
        "ipvs" => [vars.required("kube_proxy_ipvs_modules")?, vec!["nf_conntrack".into()]].concat(),
        "nftables" => vec!["nf_tables".into()],
        _ => Vec::new(),
    };
    let at_boot = |file: &str, module: &str| {
        File::with_line(format!("/etc/modules-load.d/{file}.conf"), module)
    };
    let step = blueprint.step(JoinStage::BinariesInstalled, "load kernel modules");
    // kubespray's releases persist these modules in different ways, so on a joined node it is
    // enough that they are loaded.
    if !context.is_joined() {
        step.add_all(modules.iter().map(|module| at_boot(module, module)));
        if context.worker.installation.has("br_netfilter-module") {
            step.add(at_boot("kubespray-br_netfilter", "br_netfilter"));
        }
    }
    modules.push("br_netfilter".into());
    step.add(KernelModules(modules));
    if !context.is_joined() && vars.required("enable_nodelocaldns")? {
        step.add(Guarded::new(
            "load dummy, for nodelocaldns".into(),
            concat!(
                r#"[ ! -e /proc/modules ] || [ -d /sys/module/dummy ] || "#,
                r#"[ -z "$(modprobe -n -v dummy)" ] || field due"#,
            ),
            "modprobe dummy numdummies=0",
            &[],
        ));
    }

    let ports: String = vars.required("kube_apiserver_node_port_range")?;
    let sysctls = system::sysctls(blueprint, context, |sysctls| {
        sysctls.reserve_ports("net.ipv4.ip_local_reserved_ports", &ports);
        sysctls.set_if_present("net.bridge.bridge-nf-call-arptables", "1");
        sysctls.set_if_present("fs.may_detach_mounts", "1");
        // Older kubespray releases did not raise this limit, so it is not drift on a joined node.
        if !context.is_joined() {
            sysctls.raise("fs.inotify.max_user_instances", 8192);
        }
    })?;
    let path = vars.absolute_path("sysctl_file_path")?;
    let file = SharedSysctlFile { path: path.clone(), sysctls: sysctls.clone() };
    // The file is written before the live values are set, so that a raised limit is persisted even
    // if the run ends between the two.
    blueprint.step(JoinStage::BinariesInstalled, "set sysctls").add(file).add(sysctls.clone());
    system::override_other_sysctl_files(blueprint, &sysctls, Some(&path));
    Ok(())
}
