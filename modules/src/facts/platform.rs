//! Facts about the kernel and what runs on it.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use muster_inventory::{Map, Value, map};

use super::found::Found;

pub(super) fn platform(found: &Found) -> Map {
    let kernel = |name: &str| found.file(&format!("/proc/sys/kernel/{name}"));
    let (node, machine, full) = (kernel("hostname"), found.text("machine"), full_name(found));
    let architecture =
        if machine.starts_with('i') && machine.ends_with("86") { "i386" } else { &machine };
    let mut facts = map! {
        "system" => kernel("ostype"),
        "kernel" => kernel("osrelease"),
        "kernel_version" => kernel("version"),
        "machine" => &machine,
        "architecture" => architecture,
        "userspace_bits" => if machine.contains("64") || machine == "s390x" { "64" } else { "32" },
        "nodename" => node,
        "hostname" => node.split('.').next(),
        "fqdn" => &full,
        "domain" => full.split_once('.').map_or("", |(_, domain)| domain),
    };
    facts.extend(
        ["x86_64", "i386"]
            .contains(&architecture)
            .then(|| ("userspace_architecture".into(), architecture.into())),
    );
    facts.extend(
        found.file("/etc/machine-id").lines().next().map(|id| ("machine_id".into(), id.into())),
    );
    facts
}

/// As Python finds it: the first name with a dot among those of the host's own address.
fn full_name(found: &Found) -> String {
    let (node, resolved) = (found.file("/proc/sys/kernel/hostname"), found.words("address"));
    let mut lines = found.file("/etc/hosts").lines().map(|line| {
        line.split('#').next().unwrap_or_default().split_whitespace().collect::<Vec<_>>()
    });
    let listed = lines.find(|line| {
        resolved
            .first()
            .map_or(line.contains(&node), |address| line.first() == Some(&address.as_str()))
    });
    let names: Vec<_> = listed
        .into_iter()
        .flat_map(|line| line.into_iter().skip(1))
        .chain(resolved.get(2).map(String::as_str))
        .chain([node])
        .collect();
    names
        .iter()
        .find(|name| name.contains('.'))
        .or(names.first())
        .copied()
        .unwrap_or_default()
        .into()
}

pub(super) fn service_manager(found: &Found) -> Map {
    let marks = [
        ("/run/systemd/system", "systemd"),
        ("/sbin/openrc", "openrc"),
        ("/etc/init.d", "sysvinit"),
    ];
    map! { "service_mgr" => marks.iter().find(|(path, _)| found.exists(path)).map_or("service", |(_, name)| *name) }
}

pub(super) fn selinux(found: &Found) -> Map {
    let state = match found.file("/sys/fs/selinux/enforce") {
        "" => map! { "status" => "disabled" },
        flag => map! {
            "status" => "enabled",
            "mode" => if flag == "1" { "enforcing" } else { "permissive" },
            "config_mode" => found.value("/etc/selinux/config", "SELINUX"),
            "type" => found.value("/etc/selinux/config", "SELINUXTYPE"),
            "policyvers" => found.file("/sys/fs/selinux/policyvers").parse::<i64>().ok(),
        },
    };
    map! { "selinux" => state, "selinux_python_present" => true }
}

pub(super) fn apparmor(found: &Found) -> Map {
    map! { "apparmor" => map! { "status" => if found.exists("/sys/kernel/security/apparmor") { "enabled" } else { "disabled" } } }
}

pub(super) fn fips(found: &Found) -> Map {
    map! { "fips" => found.file("/proc/sys/crypto/fips_enabled") == "1" }
}

pub(super) fn chroot(found: &Found) -> Map {
    map! { "is_chroot" => found.has("chroot") }
}

pub(super) fn command_line(found: &Found) -> Map {
    let (mut last, mut all) = (Map::new(), Map::new());
    for word in shlex::split(found.file("/proc/cmdline")).unwrap_or_default() {
        let (name, value) = word
            .split_once('=')
            .map_or((word.as_str(), Value::from(true)), |(name, value)| (name, value.into()));
        let joined =
            |known: &mut Value| *known = known.one_or_many().iter().chain([&value]).collect();
        all.entry(name.into()).and_modify(joined).or_insert(value.clone());
        last.insert(name.into(), value);
    }
    map! { "cmdline" => last, "proc_cmdline" => all }
}

pub(super) fn date_time(found: &Found) -> Map {
    const LOCAL: &str = "year=%Y month=%m weekday=%A weekday_number=%w weeknumber=%W day=%d hour=%H minute=%M second=%S epoch=%s \
        epoch_int=%s date=%F time=%T iso8601_basic=%Y%m%dT%H%M%S%6f iso8601_basic_short=%Y%m%dT%H%M%S tz_offset=%z";
    let said = found.words("date");
    let number =
        |index: usize| said.get(index).and_then(|word| word.parse::<i32>().ok()).unwrap_or(0);
    let instant = Timestamp::new(
        said.first().and_then(|seconds| seconds.parse().ok()).unwrap_or(0),
        number(3),
    )
    .unwrap_or_default();
    let minutes = number(1) / 100 * 60 + number(1) % 100;
    let offset = Offset::from_seconds(minutes.saturating_mul(60)).unwrap_or(Offset::UTC);
    let local = instant.to_zoned(TimeZone::fixed(offset));
    let parts = LOCAL.split_whitespace().filter_map(|part| part.split_once('='));
    let mut all: Map = parts
        .map(|(name, format)| (name.into(), local.strftime(format).to_string().into()))
        .collect();
    let universal = |format: &str| instant.strftime(format).to_string();
    all.extend(map! { "iso8601" => universal("%FT%TZ"), "iso8601_micro" => universal("%FT%T%.6fZ"), "tz" => said.get(2), "tz_dst" => said.get(2) });
    map! { "date_time" => all }
}

/// Roles choose packages by it, so it is told where there is one.
pub(super) fn python(found: &Found) -> Map {
    let [path, _, version] = &found.words("python")[..] else { return Map::new() };
    let numbers: Vec<i64> = version
        .split(|c: char| !c.is_ascii_digit())
        .take(3)
        .filter_map(|part| part.parse().ok())
        .collect();
    let parts: Vec<Value> =
        numbers.into_iter().map(Value::from).chain(["final".into(), 0.into()]).collect();
    let named: Map = ["major", "minor", "micro", "releaselevel", "serial"]
        .into_iter()
        .map(Value::from)
        .zip(parts.clone())
        .collect();
    map! { "python_version" => version, "python" => map! { "version" => named, "version_info" => parts, "executable" => path, "type" => "cpython" } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_s_offset_is_used_unless_it_is_none_on_earth() {
        for (said, hour) in [("-0330", "20"), ("2000000000", "00"), ("-2000000000", "00")] {
            let fields =
                muster_tasks::Fields::parse(format!("\x1efield date\n0 {said} X 0\n").as_bytes());
            assert_eq!(date_time(&Found::new(fields))["date_time"].get("hour"), Some(&hour.into()));
        }
    }
}
