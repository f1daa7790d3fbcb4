//! Facts about what manages the host's packages and services.

use muster_inventory::{Map, map};

use super::distribution::distribution;
use super::found::Found;
use crate::files::base_name;

/// Outside the families that have a manager of their own, the first that the host has counts.
const PACKAGE_MANAGERS: [(&str, &str); 17] = [
    ("/usr/sbin/sorcery", "sorcery"),
    ("/usr/bin/swupd", "swupd"),
    ("/usr/bin/xbps-install", "xbps"),
    ("/usr/bin/pkg", "pkg5"),
    ("/usr/bin/emerge", "portage"),
    ("/sbin/apk", "apk"),
    ("/usr/local/bin/brew", "homebrew"),
    ("/usr/pkg/bin/pkgin", "pkgin"),
    ("/bin/opkg", "opkg"),
    ("/usr/bin/pacman", "pacman"),
    ("/usr/sbin/urpmi", "urpmi"),
    ("/usr/bin/zypper", "zypper"),
    ("/usr/bin/apt-get", "apt"),
    ("/usr/bin/dnf5", "dnf5"),
    ("/usr/bin/dnf-3", "dnf"),
    ("/usr/bin/yum", "dnf"),
    ("/usr/bin/rpm-ostree", "atomic_container"),
];

/// For the script to look for.
pub(super) fn package_manager_paths() -> String {
    PACKAGE_MANAGERS.map(|(path, _)| path).join(" ")
}

pub(super) fn package_manager(found: &Found) -> Map {
    let has_dnf = found.exists("/usr/bin/dnf") || found.exists("/usr/bin/microdnf");
    let manager = match distribution(found).get("os_family").and_then(|name| name.as_str()) {
        Some("RedHat") if found.exists("/run/ostree-booted") => "atomic_container",
        Some("RedHat") if found.has("dnf5") => "dnf5",
        Some("RedHat") if has_dnf => "dnf",
        Some("RedHat") => "unknown",
        Some("Debian") => "apt",
        Some("Altlinux") if found.exists("/usr/bin/apt-get") => "apt_rpm",
        _ => PACKAGE_MANAGERS
            .into_iter()
            .find(|(path, _)| found.exists(path))
            .map_or("unknown", |(_, name)| name),
    };
    map! { "pkg_mgr" => if manager == "apt" && found.has("apt_rpm") { "apt_rpm" } else { manager } }
}

/// The name of process 1, unless that tells nothing.
pub(super) fn service_manager(found: &Found) -> Map {
    let manager = match found.file("/proc/1/comm") {
        "procd" => "openwrt_init",
        "runit-init" => "runit",
        "svscan" => "svc",
        "openrc-init" => "openrc",
        "" | "init" => service_manager_by_files(found),
        name if name.ends_with("sh") => service_manager_by_files(found),
        name => name,
    };
    map! { "service_mgr" => manager }
}

fn service_manager_by_files(found: &Found) -> &'static str {
    let has_systemctl = found.has_program("systemctl");
    let boots_systemd = found.link_target("/sbin/init").map(base_name) == Some("systemd");
    let signs = [
        (found.file("/etc/openwrt_release").contains("OpenWrt"), "openwrt_init"),
        (has_systemctl && found.exists("/run/systemd/system"), "systemd"),
        (found.has_program("initctl") && found.exists("/etc/init"), "upstart"),
        (found.exists("/sbin/openrc"), "openrc"),
        (has_systemctl && boots_systemd, "systemd"),
        (found.exists("/etc/init.d"), "sysvinit"),
        (found.exists("/etc/dinit.d"), "dinit"),
    ];
    signs.into_iter().find(|(holds, _)| *holds).map_or("service", |(_, name)| name)
}

pub(super) fn systemd(found: &Found) -> Map {
    let output = found.text("systemd");
    let version = output.split_whitespace().nth(1).and_then(|word| word.parse::<i64>().ok());
    let Some(version) = version else { return Map::new() };
    map! { "systemd" => map! { "features" => output.lines().nth(1), "version" => version } }
}
