//! Facts about disks, LVM and storage networks.

use std::collections::BTreeMap;

use muster_inventory::{Map, Value, map};

use super::raw::RawFacts;
use crate::files::base_name;

/// Names, by the block device that they belong to.
type ByDevice<'a> = BTreeMap<&'a str, Vec<&'a str>>;

struct Disks<'a> {
    raw: &'a RawFacts,
    ids: ByDevice<'a>,
    uuids: ByDevice<'a>,
    labels: ByDevice<'a>,
    /// The devices that are built on a device.
    masters: ByDevice<'a>,
    /// The masters that belong to the device mapper.
    holders: ByDevice<'a>,
}

pub(super) fn storage(raw: &RawFacts) -> Map {
    let disks = Disks::new(raw);
    let devices =
        raw.names("/sys/block/", "/size").map(|name| (name.into(), disks.disk(name).into()));
    let links = disks.links().map(|(kind, by_device)| {
        let names = |(device, names): (&&str, &Vec<&str>)| {
            (Value::from(*device), names.iter().copied().collect::<Value>())
        };
        (kind.into(), by_device.iter().map(names).collect::<Map>().into())
    });
    map! {
        "devices" => devices.collect::<Map>(),
        "device_links" => Map::from(links),
        "lvm" => lvm(raw),
    }
}

impl<'a> Disks<'a> {
    fn new(raw: &'a RawFacts) -> Self {
        let links_in = |folder: &'static str| {
            let mut by_device = ByDevice::new();
            for (name, target) in raw.links_in(folder) {
                by_device.entry(base_name(target)).or_default().push(name);
            }
            by_device
        };
        let mut masters = ByDevice::new();
        let mut holders = ByDevice::new();
        for path in raw.existing() {
            if let Some((master, device)) = path.split_once("/slaves/") {
                masters.entry(device).or_default().push(base_name(master));
            } else if let Some((device, holder)) = path.split_once("/holders/") {
                let name = raw.content(&format!("/sys/block/{holder}/dm/name"));
                holders.entry(base_name(device)).or_default().push(name.unwrap_or(holder));
            }
        }
        Self {
            raw,
            ids: links_in("/dev/disk/by-id/"),
            uuids: links_in("/dev/disk/by-uuid/"),
            labels: links_in("/dev/disk/by-label/"),
            masters,
            holders,
        }
    }

    fn links(&self) -> [(&'static str, &ByDevice<'a>); 4] {
        [
            ("ids", &self.ids),
            ("uuids", &self.uuids),
            ("labels", &self.labels),
            ("masters", &self.masters),
        ]
    }

    /// The facts that disks and partitions both have. `size` comes from sysfs, which always counts
    /// in units of 512 bytes.
    fn device(&self, name: &str, size: &str, sector_size: u64) -> Map {
        let names = |all: &ByDevice<'_>| all.get(name).into_iter().flatten().copied().collect();
        let bytes = size.parse::<u64>().unwrap_or(0).saturating_mul(512);
        map! {
            "links" => Map::from(self.links().map(|(kind, all)| (kind.into(), names(all)))),
            "holders" => names(&self.holders),
            "sectors" => bytes.checked_div(sector_size),
            "size" => human_size(bytes),
        }
    }

    fn disk(&self, name: &str) -> Map {
        let folder = format!("/sys/block/{name}/");
        let read = |file: &str| self.raw.content(&format!("{folder}{file}"));
        let partition = |name: &str| {
            let mut facts = self.device(name, read(&format!("{name}/size")).unwrap_or("0"), 512);
            facts.extend(map! {
                "start" => read(&format!("{name}/start")),
                "sectorsize" => 512,
                "uuid" => self.uuids.get(name).and_then(|uuids| uuids.first().copied()),
            });
            (name.into(), facts.into())
        };
        let sector_size = read("queue/logical_block_size");
        let sector_bytes = sector_size.and_then(|text| text.parse().ok()).unwrap_or(512);
        let scheduler = read("queue/scheduler").and_then(|all| all.split(['[', ']']).nth(1));
        let cannot_discard = read("queue/discard_max_hw_bytes").filter(|bytes| *bytes == "0");
        let mut facts = self.device(name, read("size").unwrap_or("0"), sector_bytes);
        facts.extend(map! {
            // Ansible gives 1 for every disk on a current kernel.
            "virtual" => 1,
            "vendor" => read("device/vendor"),
            "model" => read("device/model"),
            "sas_address" => read("device/sas_address"),
            "sas_device_handle" => read("device/sas_device_handle"),
            "removable" => read("removable"),
            "rotational" => read("queue/rotational"),
            "support_discard" => cannot_discard.or(read("queue/discard_granularity")),
            "scheduler_mode" => scheduler.unwrap_or_default(),
            "sectorsize" => sector_size.map_or(Value::from(512), Value::from),
            "host" => self.controller(name).unwrap_or_default(),
            "partitions" => self.raw.names(&folder, "/start").map(partition).collect::<Map>(),
        });
        let serial = if self.raw.has("sg_inq") {
            self.inquired_serial(name)
        } else {
            read("device/serial").map(String::from)
        };
        facts.extend(serial.map(|serial| ("serial".into(), serial.into())));
        let wwn = self.ids.get(name).into_iter().flatten().find_map(|id| id.strip_prefix("wwn-"));
        facts.extend(wwn.map(|wwn| ("wwn".into(), wwn.into())));
        facts
    }

    fn inquired_serial(&self, disk: &str) -> Option<String> {
        let output = self.raw.text(&format!("inquiry {disk}"));
        let (_, rest) = output.split_once("erial number:")?;
        let serial = rest.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
        serial.filter(|serial| !serial.is_empty()).map(String::from)
    }

    /// lspci's description of the PCI device that is nearest to the disk.
    fn controller(&self, disk: &str) -> Option<String> {
        let is_address = |part: &&str| part.len() == 12 && part.matches([':', '.']).count() == 3;
        let path = self.raw.link_target(&format!("/sys/block/{disk}"))?;
        let address = path.rsplit('/').find(is_address)?;
        let listed = self.raw.text("pci");
        listed.lines().find_map(|line| Some(line.strip_prefix(address)?.trim_start().to_owned()))
    }
}

fn human_size(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    let units = ["Bytes", "KB", "MB", "GB", "TB", "PB", "EB"];
    let unit = units.get(power as usize).copied().unwrap_or_default();
    format!("{:.2} {unit}", bytes as f64 / 1024_u64.pow(power) as f64)
}

/// The `lvm` fact. It is "N/A" unless the user is root and LVM is installed.
fn lvm(raw: &RawFacts) -> Value {
    if !raw.has("vgs") {
        return "N/A".into();
    }
    let report = |program: &str, columns: &[(&str, usize)]| -> Map {
        let row = |line: &str| {
            let cells: Vec<_> = line.trim().split(',').collect();
            let facts = columns
                .iter()
                .map(|(name, index)| ((*name).into(), cells.get(*index).copied().into()));
            (mapper_name(raw, cells.first().unwrap_or(&"")).into(), facts.collect::<Map>().into())
        };
        raw.text(program).lines().map(row).collect()
    };
    Value::from(map! {
        "lvs" => report("lvs", &[("size_g", 3), ("vg", 1)]),
        "vgs" => report("vgs", &[("size_g", 5), ("free_g", 6), ("num_lvs", 2), ("num_pvs", 1)]),
        "pvs" => report("pvs", &[("size_g", 4), ("free_g", 5), ("vg", 1)]),
    })
}

/// `/dev/mapper/NAME` for `/dev/dm-N`; anything else as it is.
fn mapper_name(raw: &RawFacts, device: &str) -> String {
    let number = device.strip_prefix("/dev/dm-");
    let name = number.and_then(|number| raw.content(&format!("/sys/block/dm-{number}/dm/name")));
    name.map_or_else(|| device.into(), |name| format!("/dev/mapper/{name}"))
}

pub(super) fn iscsi(raw: &RawFacts) -> Map {
    let mut lines = raw.file("/etc/iscsi/initiatorname.iscsi").lines();
    map! {
        "iscsi_iqn" => lines.find_map(|line| line.strip_prefix("InitiatorName=")).unwrap_or_default(),
    }
}

pub(super) fn nvme(raw: &RawFacts) -> Map {
    let mut lines = raw.file("/etc/nvme/hostnqn").lines();
    map! { "hostnqn" => lines.find(|line| line.starts_with("nqn.")).unwrap_or_default() }
}

pub(super) fn fibre_channel(raw: &RawFacts) -> Map {
    let names = raw
        .names("/sys/class/fc_host/", "/port_name")
        .map(|host| raw.file(&format!("/sys/class/fc_host/{host}/port_name")))
        .map(|name| name.trim_start_matches("0x"));
    map! { "fibre_channel_wwn" => names.collect::<Value>() }
}
