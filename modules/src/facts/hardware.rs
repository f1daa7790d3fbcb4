//! Facts about processors, memory and the machine's make.

use std::collections::BTreeSet;

use muster_inventory::{Map, Value, map};

use super::found::Found;
use super::storage;

const CPU: &str = "/proc/cpuinfo";

fn dmi<'a>(found: &'a Found, name: &str) -> &'a str {
    found.file(&format!("/sys/class/dmi/id/{name}"))
}

pub(super) fn hardware(found: &Found) -> Map {
    const MAKE: &str = "bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor board_version \
        chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial product_uuid product_version system_vendor";
    let known = |name: &str| {
        Some(dmi(found, &name.replace("system_", "sys_")))
            .filter(|text| !text.is_empty())
            .unwrap_or("NA")
    };
    let make = MAKE.split_whitespace().map(|name| (name.into(), known(name).into())).collect();
    let uptime = found
        .file("/proc/uptime")
        .split('.')
        .next()
        .and_then(|seconds| seconds.parse::<i64>().ok());
    let rest = map! { "uptime_seconds" => uptime, "mounts" => storage::mounts(found), "devices" => storage::devices(found) };
    [processors(found), memory(found), make, rest].into_iter().flatten().collect()
}

fn processors(found: &Found) -> Map {
    let number = |key| found.value(CPU, key).parse::<usize>().ok().filter(|number| *number > 0);
    let threads = found.values(CPU, "processor").count().max(1);
    let sockets = Some(found.values(CPU, "physical id").collect::<BTreeSet<_>>().len())
        .filter(|count| *count > 0)
        .unwrap_or(threads);
    let cores = number("cpu cores").unwrap_or(1);
    let pairs = found.file(CPU).lines().filter_map(|line| line.split_once(':'));
    let names = pairs
        .filter(|(key, _)| ["processor", "vendor_id", "model name"].contains(&key.trim()))
        .map(|(_, value)| value.trim());
    let allowed: u32 = found
        .value("/proc/self/status", "Cpus_allowed")
        .chars()
        .filter_map(|digit| digit.to_digit(16))
        .map(u32::count_ones)
        .sum();
    map! {
        "processor" => names.collect::<Value>(),
        "flags" => found.value(CPU, "flags").split_whitespace().collect::<Value>(),
        "processor_count" => sockets,
        "processor_cores" => cores,
        "processor_threads_per_core" => (number("siblings").unwrap_or(cores) / cores).max(1),
        "processor_vcpus" => threads,
        "processor_nproc" => usize::try_from(allowed).ok().filter(|count| *count > 0).map_or(threads, |count| count.min(threads)),
    }
}

fn memory(found: &Found) -> Map {
    let megabytes = |key| {
        i64::from(
            found
                .value("/proc/meminfo", key)
                .trim_end_matches(" kB")
                .parse::<u64>()
                .map_or(0, |size| (size / 1024) as u32),
        )
    };
    let (total, free, swap, swap_free) = (
        megabytes("MemTotal"),
        megabytes("MemFree"),
        megabytes("SwapTotal"),
        megabytes("SwapFree"),
    );
    let spare = free + megabytes("Cached") + megabytes("Buffers");
    let detail = map! {
        "real" => map! { "total" => total, "used" => total - free, "free" => free },
        "nocache" => map! { "free" => spare, "used" => total - spare },
        "swap" => map! { "total" => swap, "free" => swap_free, "used" => swap - swap_free, "cached" => megabytes("SwapCached") },
    };
    map! { "memtotal_mb" => total, "memfree_mb" => free, "swaptotal_mb" => swap, "swapfree_mb" => swap_free, "memory_mb" => detail }
}

pub(super) fn load(found: &Found) -> Map {
    let loads =
        found.file("/proc/loadavg").split(' ').map(|load| Value::from(load.parse::<f64>().ok()));
    map! { "loadavg" => ["1m", "5m", "15m"].into_iter().map(Value::from).zip(loads).collect::<Map>() }
}

pub(super) fn virtualization(found: &Found) -> Map {
    const MAKERS: [(&str, &str); 13] = [
        ("OpenStack", "openstack"),
        ("KVM", "kvm"),
        ("QEMU", "kvm"),
        ("Bochs", "kvm"),
        ("Amazon EC2", "kvm"),
        ("Google", "kvm"),
        ("DigitalOcean", "kvm"),
        ("Hetzner", "kvm"),
        ("VMware", "VMware"),
        ("innotek", "virtualbox"),
        ("Xen", "xen"),
        ("Virtual Machine", "VirtualPC"),
        ("Parallels", "parallels"),
    ];
    let groups = found.file("/proc/1/cgroup");
    let container = [
        (groups.contains("/docker") || found.exists("/.dockerenv")).then_some("docker"),
        groups.contains("/lxc/").then_some("lxc"),
        found.exists("/run/.containerenv").then_some("podman"),
        found.file("/run/systemd/container").lines().next(),
    ];
    let mut guest: Vec<_> =
        container.into_iter().flatten().take(1).flat_map(|kind| [kind, "container"]).collect();
    let make = ["product_name", "sys_vendor", "bios_vendor"].map(|name| dmi(found, name)).join(" ");
    guest.extend(
        MAKERS
            .iter()
            .find(|(maker, _)| make.contains(maker))
            .map(|(_, kind)| *kind)
            .or(found.exists("/proc/xen").then_some("xen")),
    );
    let host = (found.exists("/dev/kvm")
        || found.file("/proc/modules").lines().any(|line| line.starts_with("kvm ")))
    .then_some("kvm");
    let (kind, role) = guest
        .first()
        .map(|kind| (*kind, "guest"))
        .or(host.map(|kind| (kind, "host")))
        .unwrap_or(("NA", "NA"));
    map! {
        "virtualization_type" => kind,
        "virtualization_role" => role,
        "virtualization_tech_guest" => Value::from_iter(guest),
        "virtualization_tech_host" => Value::from_iter(host),
    }
}
