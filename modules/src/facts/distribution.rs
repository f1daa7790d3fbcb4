//! Facts about the distribution.

use muster_inventory::{Map, map, upper_first};

use super::found::Found;

/// The `ID` in `os-release`, then Ansible's names for the distribution and its family.
const KNOWN: &str = "debian:Debian:Debian ubuntu:Ubuntu:Debian raspbian:Debian:Debian linuxmint:Linux Mint:Debian pop:Pop!_OS:Debian \
    kali:Kali:Debian devuan:Devuan:Debian rhel:RedHat:RedHat centos:CentOS:RedHat fedora:Fedora:RedHat rocky:Rocky:RedHat \
    almalinux:AlmaLinux:RedHat ol:OracleLinux:RedHat amzn:Amazon:RedHat openeuler:openEuler:RedHat sles:SLES:Suse \
    opensuse-leap:openSUSE Leap:Suse opensuse-tumbleweed:openSUSE Tumbleweed:Suse arch:Archlinux:Archlinux alpine:Alpine:Alpine \
    gentoo:Gentoo:Gentoo flatcar:Flatcar:Flatcar ";

fn release<'a>(found: &'a Found, key: &'a str) -> &'a str {
    found.value(
        if found.file("/etc/os-release").is_empty() {
            "/usr/lib/os-release"
        } else {
            "/etc/os-release"
        },
        key,
    )
}

fn names(found: &Found) -> (String, String) {
    let id = release(found, "ID").to_lowercase();
    let known = format!(" {KNOWN}").split_once(&format!(" {id}:")).and_then(|(_, rest)| {
        let (name, rest) = rest.split_once(':')?;
        Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
    });
    let own = if id.is_empty() { "OtherLinux".into() } else { upper_first(&id) };
    known.unwrap_or((own.clone(), own))
}

pub(super) fn distribution(found: &Found) -> Map {
    let (name, family) = names(found);
    let exact = found.file("/etc/debian_version");
    let version = if name == "Debian" && exact.starts_with(|c: char| c.is_ascii_digit()) {
        exact
    } else {
        release(found, "VERSION_ID")
    };
    let version = if version.is_empty() { "NA" } else { version };
    let bracketed =
        release(found, "VERSION").split_once('(').map(|(_, rest)| rest.trim_end_matches(')'));
    let stream = found.file("/etc/redhat-release").contains("CentOS Stream").then_some("Stream");
    let codename = Some(release(found, "VERSION_CODENAME"))
        .filter(|name| !name.is_empty())
        .or(stream)
        .or(bracketed)
        .unwrap_or("NA");
    let mut facts = map! {
        "distribution" => &name,
        "distribution_version" => version,
        "distribution_major_version" => version.split('.').next(),
        "distribution_release" => codename,
        "distribution_file_path" => if family == "RedHat" { "/etc/redhat-release" } else { "/etc/os-release" },
        "distribution_file_variety" => &family,
        "distribution_file_parsed" => true,
        "os_family" => &family,
    };
    facts.extend(
        version
            .split('.')
            .nth(1)
            .filter(|_| name == "Debian")
            .map(|minor| ("distribution_minor_version".into(), minor.into())),
    );
    facts
}

pub(super) fn lsb(found: &Found) -> Map {
    let keys = [
        ("id", "ID", "ID"),
        ("release", "RELEASE", "VERSION_ID"),
        ("codename", "CODENAME", "VERSION_CODENAME"),
        ("description", "DESCRIPTION", "PRETTY_NAME"),
    ];
    let value = |old: &str, new| match found.value("/etc/lsb-release", &format!("DISTRIB_{old}")) {
        "" if new == "ID" => upper_first(release(found, new)),
        "" => release(found, new).to_owned(),
        value => value.to_owned(),
    };
    let mut lsb: Map =
        keys.iter().map(|(name, old, new)| ((*name).into(), value(old, *new).into())).collect();
    lsb.extend(map! { "major_release" => value("RELEASE", "VERSION_ID").split('.').next() });
    map! { "lsb" => lsb }
}

pub(super) fn package_manager(found: &Found) -> Map {
    let programs = found.words("programs");
    let is_red_hat = names(found).1 == "RedHat";
    let manager =
        match programs.iter().map(String::as_str).find(|name| !is_red_hat || *name != "apt-get") {
            _ if found.exists("/run/ostree-booted") => "atomic_container",
            Some("apt-get") => "apt",
            Some("emerge") => "portage",
            other => other.unwrap_or("unknown"),
        };
    map! { "pkg_mgr" => manager }
}
