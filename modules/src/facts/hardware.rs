//! Facts about processors, memory, and the machine's vendor and model.

use std::collections::BTreeSet;

use muster_inventory::{Map, Value, map};

use super::raw::RawFacts;
use super::{mounts, storage};

const CPU: &str = "/proc/cpuinfo";

/// A fact, its file in sysfs, and dmidecode's keyword for it.
const DMI_FACTS: [(&str, &str, &str); 18] = [
    ("bios_date", "bios_date", "bios-release-date"),
    ("bios_vendor", "bios_vendor", "bios-vendor"),
    ("bios_version", "bios_version", "bios-version"),
    ("board_asset_tag", "board_asset_tag", "baseboard-asset-tag"),
    ("board_name", "board_name", "baseboard-product-name"),
    ("board_serial", "board_serial", "baseboard-serial-number"),
    ("board_vendor", "board_vendor", "baseboard-manufacturer"),
    ("board_version", "board_version", "baseboard-version"),
    ("chassis_asset_tag", "chassis_asset_tag", "chassis-asset-tag"),
    ("chassis_serial", "chassis_serial", "chassis-serial-number"),
    ("chassis_vendor", "chassis_vendor", "chassis-manufacturer"),
    ("chassis_version", "chassis_version", "chassis-version"),
    ("form_factor", "chassis_type", "chassis-type"),
    ("product_name", "product_name", "system-product-name"),
    ("product_serial", "product_serial", "system-serial-number"),
    ("product_uuid", "product_uuid", "system-uuid"),
    ("product_version", "product_version", "system-version"),
    ("system_vendor", "sys_vendor", "system-manufacturer"),
];

/// SMBIOS's chassis types, from 0.
const CHASSIS_TYPES: &str = "Unknown,Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,\
    Mini Tower,Tower,Portable,Laptop,Notebook,Hand Held,Docking Station,All In One,Sub Notebook,\
    Space-saving,Lunch Box,Main Server Chassis,Expansion Chassis,Sub Chassis,\
    Bus Expansion Chassis,Peripheral Chassis,RAID Chassis,Rack Mount Chassis,Sealed-case PC,\
    Multi-system,CompactPCI,AdvancedTCA,Blade,Blade Enclosure,Tablet,Convertible,Detachable,\
    IoT Gateway,Embedded PC,Mini PC,Stick PC";

/// The keywords that the script passes to dmidecode on a host whose sysfs has no DMI files.
pub(super) fn dmidecode_keywords() -> String {
    DMI_FACTS.map(|(.., keyword)| keyword).join(" ")
}

pub(super) fn dmi<'a>(raw: &'a RawFacts, name: &str) -> &'a str {
    raw.file(&format!("/sys/devices/virtual/dmi/id/{name}"))
}

pub(super) fn hardware(raw: &RawFacts) -> Map {
    let uptime = raw.file("/proc/uptime").split('.').next().unwrap_or_default();
    let other =
        map! { "uptime_seconds" => uptime.parse::<i64>().ok(), "mounts" => mounts::mounts(raw) };
    let parts = [processors(raw), memory(raw), dmi_facts(raw), storage::storage(raw), other];
    parts.into_iter().flatten().collect()
}

fn dmi_facts(raw: &RawFacts) -> Map {
    let mut facts = Map::new();
    for (name, file, keyword) in DMI_FACTS {
        let decoded = format!("dmi {keyword}");
        let value = match dmi(raw, file) {
            "" if raw.has(&decoded) => {
                raw.text(&decoded).lines().filter(|line| !line.starts_with('#')).collect()
            }
            "" => "NA".into(),
            number if name == "form_factor" => chassis_type(number),
            text => text.into(),
        };
        facts.insert(name.into(), value.into());
    }
    // An IBM Z machine has /proc/sysinfo in place of DMI.
    if raw.content("/proc/sysinfo").is_some() {
        let value = |key| raw.values("/proc/sysinfo", key).last().unwrap_or("NA");
        facts.extend(map! {
            "system_vendor" => value("Manufacturer"),
            "product_name" => value("Type"),
            "product_serial" => value("Sequence Code").trim_start_matches('0'),
        });
    }
    facts
}

fn chassis_type(number: &str) -> String {
    let name = number.parse().ok().and_then(|index| CHASSIS_TYPES.split(',').nth(index));
    name.map_or_else(|| format!("unknown ({number})"), String::from)
}

struct Topology {
    sockets: usize,
    cores: usize,
    threads: usize,
    vcpus: usize,
}

fn processors(raw: &RawFacts) -> Map {
    const NAME_KEYS: [&str; 6] =
        ["processor", "Processor", "cpu", "vendor_id", "Vendor", "model name"];
    let pairs = raw.file(CPU).lines().filter_map(|line| line.split_once(':'));
    let names: Vec<_> = pairs
        .filter(|(key, _)| NAME_KEYS.contains(&key.trim()))
        .map(|(_, name)| name.trim())
        .collect();
    let flags = raw.values(CPU, "flags").last();
    let machine = raw.text("machine");
    let number = |key| raw.value(CPU, key).parse::<usize>().ok();
    let count = |key| raw.values(CPU, key).count();
    let listed_count = if ["armv", "aarch", "ppc"].iter().any(|prefix| machine.starts_with(prefix))
    {
        count("processor")
    } else if count("vendor_id") > 0 && count("vendor_id") == count("model name") {
        count("vendor_id")
    } else {
        number("ncpus active").unwrap_or(names.len())
    };
    let is_xen = raw.exists("/proc/xen") || raw.file("/sys/hypervisor/type") == "xen";
    let topology = if machine == "s390x" {
        let vcpus = number("# processors").unwrap_or(0);
        let threads = number("max thread id").unwrap_or(0).saturating_add(1);
        Topology { sockets: 1, cores: rounded_ratio(vcpus, threads), threads, vcpus }
    } else if is_xen && flags.is_some_and(|flags| !flags.contains("vme")) {
        // A paravirtual guest sees the topology of the real machine, which is not its own.
        Topology { sockets: listed_count, cores: listed_count, threads: 1, vcpus: listed_count }
    } else {
        let sockets = raw.values(CPU, "physical id").collect::<BTreeSet<_>>().len();
        let sockets = if sockets > 0 { sockets } else { listed_count };
        let cores = number("cpu cores").unwrap_or(1).max(1);
        let threads = rounded_ratio(number("siblings").unwrap_or(1), cores);
        let vcpus = sockets.saturating_mul(cores).saturating_mul(threads);
        Topology { sockets, cores, threads, vcpus }
    };
    let mut facts = map! {
        "processor" => Value::from_iter(names),
        "processor_count" => topology.sockets,
        "processor_cores" => topology.cores,
        "processor_threads_per_core" => topology.threads,
        "processor_vcpus" => topology.vcpus,
        "processor_nproc" => usable_processors(raw).unwrap_or(topology.vcpus),
    };
    facts.extend(flags.map(|flags| ("flags".into(), flags.split_whitespace().collect())));
    facts
}

/// Divides, and rounds halves to even as Python does.
fn rounded_ratio(whole: usize, part: usize) -> usize {
    (whole as f64 / part as f64).round_ties_even() as usize
}

/// The number of processors that are online and that the script's process may run on.
fn usable_processors(raw: &RawFacts) -> Option<usize> {
    let mask = raw.value("/proc/self/status", "Cpus_allowed");
    let allowed: usize = mask
        .chars()
        .filter_map(|digit| digit.to_digit(16))
        .map(|digit| digit.count_ones() as usize)
        .sum();
    let online = raw.values(CPU, "processor").count();
    [allowed, online].into_iter().filter(|count| *count > 0).min()
}

fn memory(raw: &RawFacts) -> Map {
    let megabytes = |key| {
        let kilobytes = raw.value("/proc/meminfo", key).trim_end_matches(" kB");
        kilobytes.parse::<i64>().unwrap_or(0) / 1024
    };
    let total = megabytes("MemTotal");
    let free = megabytes("MemFree");
    let free_with_cache = free + megabytes("Cached") + megabytes("Buffers");
    let swap = megabytes("SwapTotal");
    let swap_free = megabytes("SwapFree");
    let detail = map! {
        "real" => map! { "total" => total, "used" => total - free, "free" => free },
        "nocache" => map! { "free" => free_with_cache, "used" => total - free_with_cache },
        "swap" => map! {
            "total" => swap,
            "free" => swap_free,
            "used" => swap - swap_free,
            "cached" => megabytes("SwapCached"),
        },
    };
    map! {
        "memtotal_mb" => total,
        "memfree_mb" => free,
        "swaptotal_mb" => swap,
        "swapfree_mb" => swap_free,
        "memory_mb" => detail,
    }
}

pub(super) fn load(raw: &RawFacts) -> Map {
    let loads =
        raw.file("/proc/loadavg").split(' ').map(|load| Value::from(load.parse::<f64>().ok()));
    map! {
        "loadavg" => ["1m", "5m", "15m"].into_iter().map(Value::from).zip(loads).collect::<Map>(),
    }
}
