//! Facts about the kernel and what runs on it.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use muster_inventory::{Map, Value, map};

use super::raw::RawFacts;

pub(super) fn platform(raw: &RawFacts) -> Map {
    let kernel = |name: &str| raw.file(&format!("/proc/sys/kernel/{name}"));
    let node = kernel("hostname");
    let machine = raw.text("machine");
    let full_name = full_name(raw);
    let is_i386 = machine.starts_with('i') && machine.ends_with("86");
    // A 64-bit kernel can run a 32-bit system.
    let is_64_bit = raw.number("elf_class").map_or(machine.contains("64"), |class: u8| class == 2);
    let mut facts = map! {
        "system" => kernel("ostype"),
        "kernel" => kernel("osrelease"),
        "kernel_version" => kernel("version"),
        "machine" => &machine,
        "architecture" => if is_i386 { "i386" } else { &machine },
        "userspace_bits" => if is_64_bit { "64" } else { "32" },
        "nodename" => node,
        "hostname" => node.split('.').next(),
        "fqdn" => &full_name,
        "domain" => full_name.split_once('.').map_or("", |(_, domain)| domain),
    };
    let id = raw.content("/var/lib/dbus/machine-id").or(raw.content("/etc/machine-id"));
    let is_x86 = is_i386 || machine == "x86_64";
    let optional = map! {
        "userspace_architecture" => is_x86.then_some(if is_64_bit { "x86_64" } else { "i386" }),
        "machine_id" => id.and_then(|text| text.lines().next()),
        "python_version" => raw.text("python").lines().nth(2),
    };
    facts.extend(optional.into_iter().filter(|(_, value)| !value.is_null()));
    facts
}

/// The host's FQDN, found as Python finds it: the first name with a dot among the names of the
/// host's own address.
fn full_name(raw: &RawFacts) -> String {
    let node = raw.file("/proc/sys/kernel/hostname");
    // The script reads /etc/hosts only where there is no getent to ask.
    let listed = raw
        .file("/etc/hosts")
        .lines()
        .filter_map(|line| line.split('#').next())
        .find(|line| line.split_whitespace().any(|name| name == node));
    let resolved = raw.text("host_names");
    let names: Vec<_> = listed.unwrap_or(&resolved).split_whitespace().skip(1).collect();
    names.iter().find(|name| name.contains('.')).or(names.first()).unwrap_or(&node).to_string()
}

pub(super) fn selinux(raw: &RawFacts) -> Map {
    const CONFIG: &str = "/etc/selinux/config";
    let has_library = raw.existing().any(|path| path.ends_with("/libselinux.so.1"));
    let state = match raw.content("/sys/fs/selinux/enforce").filter(|_| raw.exists(CONFIG)) {
        _ if !has_library => map! { "status" => "Missing selinux Python library" },
        None => map! { "status" => "disabled" },
        Some(flag) => map! {
            "status" => "enabled",
            "mode" => if flag == "1" { "enforcing" } else { "permissive" },
            "config_mode" => raw.values(CONFIG, "SELINUX").next().unwrap_or("unknown").to_lowercase(),
            "type" => raw.values(CONFIG, "SELINUXTYPE").last().unwrap_or("targeted"),
            "policyvers" => raw.file("/sys/fs/selinux/policyvers").parse::<i64>().ok(),
        },
    };
    map! { "selinux" => state, "selinux_python_present" => has_library }
}

pub(super) fn apparmor(raw: &RawFacts) -> Map {
    let is_enabled = raw.exists("/sys/kernel/security/apparmor");
    map! { "apparmor" => map! { "status" => if is_enabled { "enabled" } else { "disabled" } } }
}

pub(super) fn fips(raw: &RawFacts) -> Map {
    map! { "fips" => raw.file("/proc/sys/crypto/fips_enabled") == "1" }
}

pub(super) fn chroot(raw: &RawFacts) -> Map {
    map! { "is_chroot" => raw.has("chroot") }
}

/// `cmdline` has the last value of each parameter, and `proc_cmdline` all of them.
pub(super) fn command_line(raw: &RawFacts) -> Map {
    let Some(line) = raw.content("/proc/cmdline") else { return Map::new() };
    let mut last = Map::new();
    let mut all = Map::new();
    for word in kernel_words(line) {
        let Some((name, value)) = word.split_once('=') else {
            last.insert(word.into(), true.into());
            all.insert(word.into(), true.into());
            continue;
        };
        let append = |known: &mut Value| {
            *known = known.one_or_many().iter().cloned().chain([value.into()]).collect();
        };
        all.entry(name.into()).and_modify(append).or_insert(value.into());
        last.insert(name.into(), value.into());
    }
    map! { "cmdline" => last, "proc_cmdline" => all }
}

/// Splits the kernel's command line into words. Quotes stay in a word, and protect spaces only in a
/// word that starts with one.
fn kernel_words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = line.trim_start();
    while let Some(first) = rest.chars().next() {
        let end = match first {
            '"' | '\'' => rest.match_indices(first).nth(1).map(|(index, _)| index + 1),
            _ => rest.find(char::is_whitespace),
        };
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

pub(super) fn date_time(raw: &RawFacts) -> Map {
    const LOCAL: &str = "year=%Y month=%m weekday=%A weekday_number=%w weeknumber=%W day=%d \
        hour=%H minute=%M second=%S epoch=%s epoch_int=%s date=%F time=%T \
        iso8601_basic=%Y%m%dT%H%M%S%6f iso8601_basic_short=%Y%m%dT%H%M%S tz_offset=%z";
    let printed = raw.words("date");
    let number =
        |index: usize| printed.get(index).and_then(|word| word.parse::<i32>().ok()).unwrap_or(0);
    let seconds = printed.first().and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
    let instant = Timestamp::new(seconds, number(3)).unwrap_or_default();
    let minutes = number(1) / 100 * 60 + number(1) % 100;
    let offset = Offset::from_seconds(minutes.saturating_mul(60)).unwrap_or(Offset::UTC);
    let local = instant.to_zoned(TimeZone::fixed(offset));
    let parts = LOCAL.split_whitespace().filter_map(|part| part.split_once('='));
    let mut all: Map = parts
        .map(|(name, format)| (name.into(), local.strftime(format).to_string().into()))
        .collect();
    // The host gives the day's name in the login's language.
    all.extend(raw.text("date").lines().nth(1).map(|day| ("weekday".into(), day.into())));
    let seasons = raw.text("seasons");
    let summer_zone = seasons
        .lines()
        .filter_map(|line| line.split_once(' '))
        .max_by_key(|(offset, _)| offset.parse::<i32>().ok())
        .map(|(_, name)| name);
    let zone = printed.get(2).map(String::as_str);
    all.extend(map! {
        "iso8601" => instant.strftime("%FT%TZ").to_string(),
        "iso8601_micro" => instant.strftime("%FT%T%.6fZ").to_string(),
        "tz" => zone,
        "tz_dst" => summer_zone.or(zone),
    });
    map! { "date_time" => all }
}

/// Facts about the interpreter that would run a Python module. A host without one lacks them.
pub(super) fn python(raw: &RawFacts) -> Map {
    let output = raw.text("python");
    let lines: Vec<_> = output.lines().collect();
    let [executable, version, _, kind, rest @ ..] = &lines[..] else { return Map::new() };
    let parts: Vec<Value> = version
        .split(' ')
        .map(|part| part.parse::<i64>().map_or_else(|_| part.into(), Value::from))
        .collect();
    let names = ["major", "minor", "micro", "releaselevel", "serial"].map(Value::from);
    let python = map! {
        "version" => names.into_iter().zip(parts.clone()).collect::<Map>(),
        "version_info" => parts,
        "executable" => *executable,
        "has_sslcontext" => rest.contains(&"ssl"),
        "type" => *kind,
    };
    map! { "python" => python }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_utc_offset_of_the_host_is_used_unless_it_is_out_of_range() {
        for (offset, hour) in [("-0330", "20"), ("2000000000", "00"), ("-2000000000", "00")] {
            let fields =
                muster_tasks::Fields::parse(format!("\x1efield date\n0 {offset} X 0\n").as_bytes());
            assert_eq!(
                date_time(&RawFacts::new(fields))["date_time"].get("hour"),
                Some(&hour.into())
            );
        }
    }
}
