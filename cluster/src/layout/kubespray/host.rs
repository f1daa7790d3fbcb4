//! The operating system as kubespray leaves it: names, folders, packages and the kernel.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use muster_tasks::Family;
use muster_tasks::modules::{
    Directory, File, Guarded, KernelModules, Package, Packages, SharedSysctlFile,
};
use serde::Deserialize;

use super::cni_owners::CniOwners;
use super::kubelet;
use crate::layout::{Blueprint, Ground, Moment, Order, Witness, system};
use crate::programs::CNI_DIR;
use crate::settings::Read;

const PKI: &str = "/etc/kubernetes/pki";

/// What kubespray would destroy, and muster will not.
pub(super) fn faults(order: Order<'_>, ground: Ground<'_>) -> Vec<String> {
    let mut faults = Vec::new();
    if let Some(other) = &ground.containerd.other_runtime {
        faults.push(format!(
            "{other} runs on it, and kubespray's workers have only containerd; remove it"
        ));
    } else if ground.containerd.busy
        && order.worker.installation.file(kubelet::ENVIRONMENT.path).is_none()
    {
        faults.push(
            "its containerd is running containers, so muster does not replace it; stop them".into(),
        );
    }
    if ground.kubelet_unit.lines().any(|line| line.trim() == "ExecStart=") {
        faults.push(
            "a drop-in of kubelet.service replaces its command, as the kubeadm package's does; \
             remove it (systemctl cat kubelet shows it)"
                .into(),
        );
    }
    if kubelet::main_addresses(order).is_empty() {
        faults.push("it has no default route to tell its address by; set ip".into());
    }
    faults
}

pub(super) fn name_host(blueprint: &mut Blueprint, order: Order<'_>) -> Result<()> {
    let named: bool = order.vars.required("override_system_hostname")?;
    (blueprint.step(Moment::Start, "name the host"))
        .add_all(named.then(|| Guarded::hostname(&order.worker.host.name)));
    Ok(())
}

pub(super) fn needed_packages(order: Order<'_>) -> Result<Vec<Package>> {
    // Where the kernel has AppArmor, containerd starts no container without its parser.
    let apparmor = order.worker.facts.family == Some(Family::Debian)
        && order.worker.installation.has("apparmor")
        && !order.vars.required::<bool>("containerd_disable_apparmor")?;
    Ok(Vec::from_iter(apparmor.then_some(Package::new("apparmor_parser", "apparmor", ""))))
}

/// Those of kubespray's packages that serve the node, and not Ansible.
pub(super) fn install_customary_packages(
    blueprint: &mut Blueprint,
    order: Order<'_>,
) -> Result<()> {
    let mode: String = order.vars.required("kube_proxy_mode")?;
    let is_red_hat = order.worker.facts.family == Some(Family::RedHat);
    let when = [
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
            order.vars.or_default("calico_wireguard_enabled")?,
            Package::new("wg", "wireguard", "wireguard-tools"),
        ),
    ];
    let needed = when.into_iter().filter_map(|(due, package)| due.then_some(package)).collect();
    let packages = Packages { needed, env: system::package_env(order)?, lenient: true };
    blueprint.step(Moment::Start, "install customary packages").add(packages).optional = true;
    Ok(())
}

pub(super) fn make_folders(
    blueprint: &mut Blueprint,
    order: Order<'_>,
    witnesses: &[&Witness],
) -> Result<()> {
    let vars = order.vars;
    let owner = vars.required::<String>("kube_owner")?;
    let certificates = vars.absolute_path("kube_cert_dir")?;
    let owned = [
        "/etc/kubernetes".to_owned(),
        vars.absolute_path("kube_manifest_dir")?,
        vars.absolute_path("kube_script_dir")?,
        kubelet::volume_plugins(order)?,
    ];
    let forbids_swap = blueprint.kubelet.fail_swap_on != Some(false);
    let step = blueprint.step(Moment::ProgramsInstalled, "make users and folders");
    step.add(Guarded::system_user(
        &owner,
        &vars.required::<String>("kube_cert_group")?,
        "Kubernetes user",
    ))
    .add_all(owned.map(|path| Directory::new(path, &owner, 0o755)))
    .add_all(
        [&certificates, "/var/lib/cni", "/etc/systemd/system/containerd.service.d"]
            .map(|path| Directory::new(path, "root", 0o755)),
    )
    .add_all(local_volumes(order)?);
    if certificates != PKI {
        step.add(Guarded::new(
            format!("link {PKI} to {certificates}"),
            r#"[ "$1" -ef "$2" ] || field due"#,
            // All that a join which failed can have left there is the CA's certificate.
            r#"[ -L "$2" ] || [ ! -d "$2" ] || { rm -f "$2/ca.crt" && rmdir "$2"; } || fail "$2 holds files; move them away"
            ln -sfn "$1" "$2""#,
            &[&certificates, PKI],
        ));
    }
    if vars.required::<String>("kube_network_plugin")? != "none" {
        let owner = CniOwners::choose(order, witnesses)?.binaries;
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
            "! has fapolicyd || ! { systemctl -q is-active fapolicyd || systemctl -q is-enabled fapolicyd; } || field due",
            "systemctl -q disable --now fapolicyd",
            &[],
        ));
    }
    step.add(Guarded::new(
        "write bash's completions for crictl and nerdctl".into(),
        r#"[ -e "$1/nerdctl" ] || field due"#,
        // A worker may have had to do without either.
        r#"mkdir -p "$1" && { "$2/crictl" completion >"$1/crictl"; "$2/nerdctl" completion bash >"$1/nerdctl"; true; }"#,
        &["/etc/bash_completion.d", &order.settings.bin_dir],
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

fn local_volumes(order: Order<'_>) -> Result<Vec<Directory>> {
    #[derive(Deserialize)]
    struct Class {
        host_dir: String,
    }
    let vars = order.vars;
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

pub(super) fn prepare_kernel(blueprint: &mut Blueprint, order: Order<'_>) -> Result<()> {
    let vars = order.vars;
    let mut modules: Vec<String> = match vars.required::<String>("kube_proxy_mode")?.as_str() {
        "ipvs" => [vars.required("kube_proxy_ipvs_modules")?, vec!["nf_conntrack".into()]].concat(),
        "nftables" => vec!["nf_tables".into()],
        _ => Vec::new(),
    };
    let at_boot = |file: &str, module: &str| {
        File::with_line(format!("/etc/modules-load.d/{file}.conf"), module)
    };
    let step = blueprint.step(Moment::ProgramsInstalled, "load kernel modules");
    // Releases have made these last in several ways, so on a joined node it is enough that they are loaded.
    if !order.is_joined() {
        step.add_all(modules.iter().map(|module| at_boot(module, module)));
        if order.worker.installation.has("br_netfilter-module") {
            step.add(at_boot("kubespray-br_netfilter", "br_netfilter"));
        }
    }
    modules.push("br_netfilter".into());
    step.add(KernelModules(modules));
    if !order.is_joined() && vars.required("enable_nodelocaldns")? {
        step.add(Guarded::new(
            "load dummy, for nodelocaldns".into(),
            r#"[ ! -e /proc/modules ] || [ -d /sys/module/dummy ] || [ -z "$(modprobe -n -v dummy)" ] || field due"#,
            "modprobe dummy numdummies=0",
            &[],
        ));
    }

    let ports: String = vars.required("kube_apiserver_node_port_range")?;
    let sysctls = system::sysctls(blueprint, order, |sysctls| {
        sysctls.reserve_ports("net.ipv4.ip_local_reserved_ports", &ports);
        sysctls.set_if_present("net.bridge.bridge-nf-call-arptables", "1");
        sysctls.set_if_present("fs.may_detach_mounts", "1");
        // Older releases left it alone.
        if !order.is_joined() {
            sysctls.raise("fs.inotify.max_user_instances", 8192);
        }
    })?;
    let path = vars.absolute_path("sysctl_file_path")?;
    let file = SharedSysctlFile { path: path.clone(), sysctls: sysctls.clone() };
    // In this order, so that a raised limit is written even by a run that ends between the two.
    blueprint.step(Moment::ProgramsInstalled, "set sysctls").add(file).add(sysctls.clone());
    system::outlast_other_sysctl_files(blueprint, &sysctls, Some(&path));
    Ok(())
}
