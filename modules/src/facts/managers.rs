//! Facts about what manages the host's packages and services.

use muster_inventory::{Map, map};

use super::distribution::distribution;
use super::raw::RawFacts;
use crate::files::base_name;

/// Package managers by path. If the host's OS family has no fixed manager, the first of these that
/// the host has is used.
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

/// The paths of the package managers, which the script tests for existence.
pub(super) fn package_manager_paths() -> String {
    PACKAGE_MANAGERS.map(|(path, _)| path).join(" ")
}

pub(super) fn package_manager(raw: &RawFacts) -> Map {
    let has_dnf = raw.exists("/usr/bin/dnf") || raw.exists("/usr/bin/microdnf");
    let manager = match distribution(raw).get("os_family").and_then(|name| name.as_str()) {
        Some("RedHat") if raw.exists("/run/ostree-booted") => "atomic_container",
        Some("RedHat") if raw.has("dnf5") => "dnf5",
        Some("RedHat") if has_dnf => "dnf",
        Some("RedHat") => "unknown",
        Some("Debian") => "apt",
        Some("Altlinux") if raw.exists("/usr/bin/apt-get") => "apt_rpm",
        _ => PACKAGE_MANAGERS
            .into_iter()
            .find(|(path, _)| raw.exists(path))
            .map_or("unknown", |(_, name)| name),
    };
    map! { "pkg_mgr" => if manager == "apt" && raw.has("apt_rpm") { "apt_rpm" } else { manager } }
}

/// The service manager is named after process 1. If that name is generic, such as `init` or a
/// shell, the host's files decide.
pub(super) fn service_manager(raw: &RawFacts) -> Map {
    let manager = match raw.file("/proc/1/comm") {
        "procd" => "openwrt_init",
        "runit-init" => "runit",
        "svscan" => "svc",
        "openrc-init" => "openrc",
        "" | "init" => service_manager_by_files(raw),
        name if name.ends_with("sh") => service_manager_by_files(raw),
        name => name,
    };
    map! { "service_mgr" => manager }
}

fn service_manager_by_files(raw: &RawFacts) -> &'static str {
    let has_systemctl = raw.has_program("systemctl");
    let boots_systemd = raw.link_target("/sbin/init").map(base_name) == Some("systemd");
    let checks = [
        (raw.file("/etc/openwrt_release").contains("OpenWrt"), "openwrt_init"),
        (has_systemctl && raw.exists("/run/systemd/system"), "systemd"),
        (raw.has_program("initctl") && raw.exists("/etc/init"), "upstart"),
        (raw.exists("/sbin/openrc"), "openrc"),
        (has_systemctl && boots_systemd, "systemd"),
        (raw.exists("/etc/init.d"), "sysvinit"),
        (raw.exists("/etc/dinit.d"), "dinit"),
    ];
    checks.into_iter().find(|(is_match, _)| *is_match).map_or("service", |(_, name)| name)
}

pub(super) fn systemd(raw: &RawFacts) -> Map {
    let output = raw.text("systemd");
    let version = output.split_whitespace().nth(1).and_then(|word| word.parse::<i64>().ok());
    let Some(version) = version else { return Map::new() };
    map! { "systemd" => map! { "features" => output.lines().nth(1), "version" => version } }
}
