//! The parts of a worker that are the same in both layouts.

use std::collections::BTreeSet;
use std::net::IpAddr;

use std::collections::BTreeMap;

use anyhow::Result;
use muster_cluster_api::Version;
use muster_tasks::Family;
use muster_tasks::modules::{
    File, Guarded, Package, Packages, SelinuxPermissive, SwapOff, SysctlOverrides, Sysctls,
};
use serde_json::json;

use super::blueprint::{Blueprint, JoinStage};
use super::context::{InstallState, LayoutContext};
use super::formats::Format;
use crate::containerd::REGISTRIES;
use crate::document::Document;
use crate::paths::{BEFORE_JOIN, PROXY_DROP_IN};
use crate::settings::{Proxy, Read};

/// The sysctls that the kubelet normally sets itself. With `protectKernelDefaults` it requires them
/// to be set already.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("kernel.keys.root_maxbytes", "25000000"),
    ("kernel.keys.root_maxkeys", "1000000"),
    ("kernel.panic", "10"),
    ("kernel.panic_on_oops", "1"),
    ("vm.overcommit_memory", "1"),
    ("vm.panic_on_oom", "0"),
];

/// Records the host's own files and services, for a later reset. A host that has already been part
/// of a cluster is skipped, because its own files can no longer be told apart.
pub(super) fn record_host_state(blueprint: &mut Blueprint, context: LayoutContext<'_>) {
    const PROBE: &str = r#"for path in "$1" /etc/kubernetes/kubelet.* /etc/kubernetes/*/ca.crt; do
        [ ! -e "$path" ] || exit 0; done; field due"#;
    // The step is left out of cloud-init's user data, since EC2 accepts only 16 KB.
    if !context.is_joined() && !context.worker.is_placeholder() {
        let summary = format!("record the host's own files and services in {BEFORE_JOIN}");
        let arguments = [BEFORE_JOIN, &context.settings.bin_dir];
        let list = Guarded::new(summary, PROBE, include_str!("before_join.sh"), &arguments);
        blueprint.step(JoinStage::Start, "note what the host has").add(list);
    }
}

/// Installs the packages that every worker needs, and those in `extra`.
pub(super) fn install_packages(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    install_state: InstallState<'_>,
    extra: Vec<Package>,
) -> Result<()> {
    let family = context.worker.facts.family;
    let candidates = [
        (true, Package::new("iptables", "iptables", "iptables")),
        (true, Package::new("ip", "iproute2", "iproute")),
        (true, Package::new("modprobe", "kmod", "kmod")),
        (true, Package::new("mount", "mount", "util-linux")),
        (true, Package::new("openssl", "openssl", "openssl")),
        // Before 1.32, kube-proxy ran conntrack and kubeadm required it.
        (
            context.view.spec().version < Version(1, 32, 0),
            Package::new("conntrack", "conntrack", "conntrack-tools"),
        ),
        (install_state.unpacks, Package::new("tar", "tar", "tar")),
        (install_state.unpacks, Package::new("gzip", "gzip", "gzip")),
        (install_state.downloads, Package::new("curl", "curl", "curl")),
        (
            family == Some(Family::Debian),
            Package::new("/etc/ssl/certs/ca-certificates.crt", "ca-certificates", ""),
        ),
    ];
    let needed = candidates
        .into_iter()
        .filter_map(|(is_needed, package)| is_needed.then_some(package))
        .chain(extra);
    let needed: Vec<_> = needed.collect();
    blueprint.packages.extend(&needed);
    let env = package_env(context)?;
    let proxy_file = family.filter(|_| !env.is_empty());
    blueprint
        .step(JoinStage::Start, "install packages")
        .add(Packages { needed, env, lenient: false })
        .add_all(proxy_file.map(|family| package_proxy(family, &context.settings.proxy)));
    Ok(())
}

pub(super) fn package_env(context: LayoutContext<'_>) -> Result<Vec<(String, String)>> {
    let skipped = context.vars.or_default("skip_http_proxy_on_os_packages")?;
    Ok(if skipped { Vec::new() } else { context.settings.proxy.env() })
}

fn package_proxy(family: Family, proxy: &Proxy) -> File<'static> {
    let file = if family == Family::Debian {
        let line = |(scheme, url): (&str, &Option<String>)| {
            Some(format!("Acquire::{scheme}::Proxy \"{}\";\n", url.as_ref()?))
        };
        let lines = [("http", &proxy.http), ("https", &proxy.https)].into_iter().filter_map(line);
        File::new("/etc/apt/apt.conf.d/80muster-proxy", lines.collect::<String>())
    } else {
        let url = proxy.http.clone().or_else(|| proxy.https.clone()).unwrap_or_default();
        File::edit("/etc/dnf/dnf.conf", move |text| {
            Ok(Some(with_dnf_proxy(text.unwrap_or_default(), &url)))
        })
    };
    file.secret(proxy.has_password()).restorable()
}

/// Adds a proxy to dnf's configuration, unless the operator has already set one.
fn with_dnf_proxy(config: &str, url: &str) -> String {
    if config.lines().any(|line| line.split('=').next().is_some_and(|key| key.trim() == "proxy")) {
        return config.to_owned();
    }
    match config.split_once("[main]") {
        Some((before, after)) => format!("{before}[main]\nproxy={url}{after}"),
        None => format!("[main]\nproxy={url}\n{config}"),
    }
}

/// These steps run after the binaries are installed, so that a host whose download is refused keeps
/// its kernel settings.
pub(super) fn swap_and_selinux(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
) -> Result<()> {
    if blueprint.kubelet.fail_swap_on != Some(false) {
        blueprint
            .step(JoinStage::BinariesInstalled, "turn swap off")
            .add(SwapOff)
            .add(SwapOff::in_fstab());
    }
    let enforcing =
        context.vars.filled("preinstall_selinux_state")?.is_some_and(|state| state == "enforcing");
    if context.worker.facts.family == Some(Family::RedHat) && !enforcing && !context.is_joined() {
        (blueprint.step(JoinStage::BinariesInstalled, "make SELinux permissive"))
            .add(SelinuxPermissive)
            .add(SelinuxPermissive::at_boot());
    }
    Ok(())
}

/// Returns the worker's sysctls. `add_layout_sysctls` runs after those that every worker needs are
/// set, and before the inventory's.
pub(super) fn sysctls(
    blueprint: &Blueprint,
    context: LayoutContext<'_>,
    add_layout_sysctls: impl FnOnce(&mut Sysctls),
) -> Result<Sysctls> {
    let (ipv4, ipv6) = context.view.spec().kubeadm.networking.subnets();
    let mut sysctls = Sysctls::default();
    if ipv4.is_some() || !context.view.spec().is_kubespray() {
        sysctls.set("net.ipv4.ip_forward", "1");
    }
    if ipv6.is_some() {
        sysctls.set("net.ipv6.conf.all.forwarding", "1");
    }
    sysctls.set_if_present("net.bridge.bridge-nf-call-iptables", "1");
    sysctls.set_if_present("net.bridge.bridge-nf-call-ip6tables", "1");
    if blueprint.kubelet.protect_kernel_defaults {
        KUBELET_SYSCTLS.iter().for_each(|(key, value)| sysctls.set(key, value));
    }
    add_layout_sysctls(&mut sysctls);
    let lenient = context.vars.or_default("sysctl_ignore_unknown_keys")?;
    let set = if lenient { Sysctls::set_if_present } else { Sysctls::set };
    context
        .settings
        .sysctls
        .iter()
        .for_each(|sysctl| set(&mut sysctls, &sysctl.name, &sysctl.value));
    Ok(sysctls)
}

/// Keeps other sysctl files from overriding `sysctls` at boot. This is a separate step, because
/// `sysctl_file` may be one of the files that it edits.
pub(super) fn override_other_sysctl_files(
    blueprint: &mut Blueprint,
    sysctls: &Sysctls,
    sysctl_file: Option<&str>,
) {
    let step = blueprint.step(JoinStage::BinariesInstalled, "make sysctls last");
    step.add_all(SysctlOverrides::of(sysctls, sysctl_file)).verify_after_change = true;
}

/// Returns one `hosts.toml` for each registry. containerd reads them at every pull, so it needs no
/// restart.
pub(super) fn registry_files(context: LayoutContext<'_>) -> Result<Vec<File<'static>>> {
    let mut files = Vec::new();
    for registry in &context.containerd.registries {
        let path = format!("{REGISTRIES}/{}/hosts.toml", registry.prefix);
        let wanted = Document::of(registry.hosts(context.view.spec().is_kubespray()));
        let present = context.joined_node_file(&path);
        // The order of mirrors matters, and comparing documents ignores order, so it is checked in
        // the text.
        let is_in_order = |present: &&str| {
            let positions =
                registry.mirror_hosts().map(|host| present.find(&format!("\"{host}\"]")));
            positions.flatten().is_sorted()
        };
        let present = present.filter(is_in_order).map(without_default_flags);
        let file = Format::Toml.file(&path, &wanted, present.as_deref())?;
        files.extend(file.map(|file| file.mode(0o640).restorable()));
    }
    Ok(files)
}

/// The content of the `hosts.toml` files that the inventory asks for, by registry.
pub(super) fn stated_hosts_files(
    context: LayoutContext<'_>,
) -> BTreeMap<String, serde_json::Value> {
    let is_kubespray = context.view.spec().is_kubespray();
    let registries = context.containerd.registries.iter();
    registries.map(|registry| (registry.prefix.clone(), registry.hosts(is_kubespray))).collect()
}

/// Removes two flags that kubespray writes even when they have their default values.
fn without_default_flags(hosts: &str) -> String {
    let is_default =
        |line: &&str| ["skip_verify = false", "override_path = false"].contains(&line.trim());
    hosts.lines().filter(|line| !is_default(line)).collect::<Vec<_>>().join("\n")
}

pub(super) fn proxy_drop_in(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
) -> Result<Option<File<'static>>> {
    let proxy = &context.settings.proxy;
    // systemd would expand the % of an encoded password.
    let word = |(name, value): (String, String)| {
        format!("\"{}={}\"", name.to_uppercase(), value.replace('%', "%%"))
    };
    let words: Vec<_> = proxy.env().into_iter().map(word).collect();
    let wanted = Document::of(json!({ "Service": { "Environment": words } }));
    let text = Format::Unit.write(&wanted)?;
    let present = context.joined_node_file(PROXY_DROP_IN);
    let pieces = |text: &str| {
        let text = text.replace("%%", "%").replace("Environment=", " ").replace("NO_PROXY=", ",");
        let pieces = text.split([' ', '\n', '"', ',']).filter(|piece| !piece.is_empty());
        pieces.map(str::to_owned).collect::<BTreeSet<_>>()
    };
    // A `no_proxy` list that was generated from the hosts varies with kubespray's release and with
    // their facts, so a host name that is missing from it is not a difference.
    let additional = context.vars.filled("additional_no_proxy")?.unwrap_or_default();
    let is_significant = |piece: &String| {
        piece.contains(['=', '/'])
            || piece.parse::<IpAddr>().is_ok()
            || additional.split(',').any(|name| name.trim() == piece)
    };
    let is_same = |present: &str| match context.vars.sets_any(&["no_proxy"]) {
        true => pieces(present) == pieces(&text),
        false => !pieces(&text).difference(&pieces(present)).any(is_significant),
    };
    let needs_write = proxy.is_set() && !present.is_some_and(is_same);
    let secret = proxy.has_password() || present.is_some_and(|present| present.contains('@'));
    if needs_write && context.is_joined() {
        let changes = Format::Unit.setting_changes(PROXY_DROP_IN, &wanted, present)?;
        blueprint.setting_changes.extend(changes);
    }
    Ok(needs_write.then(|| File::new(PROXY_DROP_IN, text).secret(secret).restorable()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dnf_gets_a_proxy_in_its_main_section_once() {
        let edited = with_dnf_proxy("[main]\ngpgcheck=1\n[other]\n", "http://p:3128");
        assert_eq!(edited, "[main]\nproxy=http://p:3128\ngpgcheck=1\n[other]\n");
        assert_eq!(with_dnf_proxy(&edited, "http://q:3128"), edited);
    }
}
