//! Facts about disks and mounts.

use muster_inventory::{Map, Value, map};

use super::found::Found;

fn uuid_of(found: &Found, device: &str) -> Option<String> {
    let listed = found.text("disks").replace('\'', "");
    let (link, _) = listed
        .lines()
        .filter_map(|line| line.split_once(" -> "))
        .find(|(_, target)| target.rsplit('/').next() == device.rsplit('/').next())?;
    link.rsplit('/').next().map(String::from)
}

pub(super) fn mounts(found: &Found) -> Value {
    let space = found.text("space");
    let describe = |line: &str| {
        let [device, point, kind, options, dump, pass] =
            line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        (device.starts_with('/') || device.contains(":/")).then_some(())?;
        let mut all = map! { "mount" => point.replace(r"\040", " "), "device" => device, "fstype" => kind, "options" => options };
        all.extend(map! { "dump" => dump.parse::<i64>().ok(), "passno" => pass.parse::<i64>().ok(), "uuid" => uuid_of(found, device).unwrap_or("N/A".into()) });
        let numbers = space
            .lines()
            .find_map(|line| line.strip_prefix(point)?.strip_prefix(' '))
            .unwrap_or_default();
        if let [size, blocks, free, inodes, free_inodes] =
            numbers.split(' ').filter_map(|number| number.parse().ok()).collect::<Vec<u64>>()[..]
        {
            all.extend(map! { "size_total" => size.saturating_mul(blocks), "size_available" => size.saturating_mul(free), "block_size" => size });
            all.extend(map! { "block_total" => blocks, "block_available" => free, "block_used" => blocks.saturating_sub(free) });
            all.extend(map! { "inode_total" => inodes, "inode_available" => free_inodes, "inode_used" => inodes.saturating_sub(free_inodes) });
        }
        Some(all)
    };
    found.file("/proc/mounts").lines().filter_map(describe).collect()
}

pub(super) fn devices(found: &Found) -> Map {
    let held = found.words("holders");
    let holders = |name: &str| {
        let mark = format!("/{name}/holders/");
        held.iter()
            .filter_map(|path| path.split_once(&mark))
            .map(|(_, holder)| found.file(&format!("/sys/block/{holder}/dm/name")))
            .collect::<Value>()
    };
    let describe = |disk: &str| {
        let folder = format!("/sys/block/{disk}/");
        let read = |name: &str| {
            Some(found.file(&format!("{folder}{name}"))).filter(|text| !text.is_empty())
        };
        let extent = |sectors: Option<&str>| map! { "sectors" => sectors.and_then(|text| text.parse::<i64>().ok()), "size" => readable(sectors) };
        let partition = |name: &str| {
            let mut all = extent(read(&format!("{name}/size")));
            all.extend(map! { "start" => read(&format!("{name}/start")), "sectorsize" => 512, "uuid" => uuid_of(found, name), "holders" => holders(name) });
            (name.into(), all.into())
        };
        let mut all = extent(read("size"));
        all.extend(map! { "removable" => read("removable"), "rotational" => read("queue/rotational"), "sectorsize" => read("queue/logical_block_size") });
        all.extend(map! { "model" => read("device/model"), "vendor" => read("device/vendor"), "partitions" => found.names(&folder, "/start").map(partition).collect::<Map>() });
        let scheduler = read("queue/scheduler")
            .and_then(|all| all.split(['[', ']']).nth(1))
            .unwrap_or_default();
        all.extend(map! { "scheduler_mode" => scheduler, "support_discard" => read("queue/discard_granularity"), "holders" => holders(disk) });
        (disk.into(), all.into())
    };
    found.names("/sys/block/", "/size").map(describe).collect()
}

fn readable(sectors: Option<&str>) -> String {
    let bytes = sectors.and_then(|text| text.parse::<f64>().ok()).unwrap_or(0.0) * 512.0;
    let mut units = ["Bytes", "KB", "MB", "GB", "TB", "PB"]
        .into_iter()
        .zip(0..6)
        .rev()
        .map(|(unit, power)| (unit, bytes / 1024_f64.powi(power)));
    let (unit, amount) = units.find(|(_, amount)| *amount >= 1.0).unwrap_or(("Bytes", bytes));
    format!("{amount:.2} {unit}")
}
