//! Packages, programs and kernel settings, all lasting across a reboot.

use muster_runner::Stopped;
use muster_tasks::modules::{
    File, KernelModules, Package, Packages, SelinuxPermissive, SwapOff, Sysctls,
};
use muster_tasks::{Family, Module};

use super::Scale;
use super::preflight::Join;
use super::survey::Worker;
use crate::programs::{self, Source};
use crate::settings::Proxy;
use crate::version::Version;

const MODULES: [&str; 2] = ["overlay", "br_netfilter"];

/// After `99-sysctl.conf`, where hardened images turn forwarding off.
const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-muster.conf";

/// What the kubelet sets for itself, and with `protectKernelDefaults` insists on finding.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("kernel.keys.root_maxbytes", "25000000"),
    ("kernel.keys.root_maxkeys", "1000000"),
    ("kernel.panic", "10"),
    ("kernel.panic_on_oops", "1"),
    ("vm.overcommit_memory", "1"),
    ("vm.panic_on_oom", "0"),
];

pub async fn install_packages(
    scale: &Scale<'_>,
    worker: &Worker,
    join: &Join,
) -> Result<(), Stopped> {
    let proxy = &join.settings.proxy;
    let needed = needed_packages(scale, worker, join);
    let packages = Packages { needed: &needed, env: &proxy.env() };
    let proxy_file =
        worker.facts.family.filter(|_| proxy.is_set()).map(|family| package_proxy(family, proxy));
    let mut modules: Vec<&dyn Module> = vec![&packages];
    modules.extend(proxy_file.as_ref().map(|file| file as &dyn Module));
    worker.host.converge("install packages", &modules).await.map(drop)
}

fn needed_packages(scale: &Scale<'_>, worker: &Worker, join: &Join) -> Vec<Package> {
    let mut needed = vec![
        Package::new("iptables", "iptables", "iptables"),
        Package::new("ip", "iproute2", "iproute"),
        Package::new("modprobe", "kmod", "kmod"),
        Package::new("mount", "mount", "util-linux"),
        Package::new("openssl", "openssl", "openssl"),
    ];
    // Until 1.32 kube-proxy ran it, and kubeadm insisted on it.
    if scale.cluster.version < Version(1, 32, 0) {
        needed.push(Package::new("conntrack", "conntrack", "conntrack-tools"));
    }
    if !join.sources.is_empty() {
        needed.extend([Package::new("tar", "tar", "tar"), Package::new("gzip", "gzip", "gzip")]);
        needed
            .extend(join.fetching.cache.is_none().then_some(Package::new("curl", "curl", "curl")));
    }
    if worker.facts.family == Some(Family::Debian) {
        needed.push(Package::new("/etc/ssl/certs/ca-certificates.crt", "ca-certificates", ""));
    }
    needed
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
    file.secret(proxy.has_password())
}

/// A proxy that the operator has set stays.
fn with_dnf_proxy(config: &str, url: &str) -> String {
    if config.lines().any(|line| line.split('=').next().is_some_and(|key| key.trim() == "proxy")) {
        return config.to_owned();
    }
    match config.split_once("[main]") {
        Some((before, after)) => format!("{before}[main]\nproxy={url}{after}"),
        None => format!("[main]\nproxy={url}\n{config}"),
    }
}

/// Before the kernel is touched, so that a host whose download is refused stays as it was.
pub async fn install_programs(
    scale: &Scale<'_>,
    worker: &Worker,
    join: &Join,
) -> Result<(), Stopped> {
    let (host, sources) = (&worker.host, &join.sources);
    let summaries = sources.iter().map(Source::summary).collect();
    host.change("install programs", summaries, async |permit| {
        let supply = (&scale.depot, &join.fetching);
        programs::install(
            host,
            permit,
            sources,
            &join.settings.bin_dir,
            supply,
            scale.cluster.version,
        )
        .await
    })
    .await
}

pub async fn prepare_kernel(
    scale: &Scale<'_>,
    worker: &Worker,
    join: &Join,
) -> Result<(), Stopped> {
    let host = &worker.host;
    if scale.cluster.kubelet.fail_swap_on != Some(false) {
        // In this order: editing fstab may hide the swap units that make the masking due.
        host.converge("turn swap off", &[&SwapOff, &SwapOff::in_fstab()]).await?;
    }
    if worker.facts.family == Some(Family::RedHat) {
        host.converge(
            "make SELinux permissive",
            &[&SelinuxPermissive, &SelinuxPermissive::at_boot()],
        )
        .await?;
    }
    let at_boot = File::new("/etc/modules-load.d/muster.conf", MODULES.join("\n") + "\n");
    host.converge("load kernel modules", &[&KernelModules(&MODULES), &at_boot]).await?;
    let sysctls = sysctls(scale, join);
    host.converge("set sysctls", &[&sysctls, &sysctls.at_boot(SYSCTL_FILE)]).await.map(drop)
}

fn sysctls(scale: &Scale<'_>, join: &Join) -> Sysctls {
    let mut sysctls = Sysctls::default();
    sysctls.set("net.ipv4.ip_forward", "1");
    if scale.cluster.kubeadm.networking.service_subnet.contains(':') {
        sysctls.set("net.ipv6.conf.all.forwarding", "1");
        sysctls.set("net.ipv6.conf.default.forwarding", "1");
    }
    sysctls.set_if_present("net.bridge.bridge-nf-call-iptables", "1");
    sysctls.set_if_present("net.bridge.bridge-nf-call-ip6tables", "1");
    if scale.cluster.kubelet.protect_kernel_defaults {
        KUBELET_SYSCTLS.iter().for_each(|(key, value)| sysctls.set(key, value));
    }
    join.settings.sysctls.iter().for_each(|sysctl| sysctls.set(&sysctl.name, &sysctl.value));
    sysctls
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
