//! Facts about mounted file systems.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use muster_inventory::{Map, Value, map};

use super::raw::RawFacts;
use crate::system::unescape_mount_field;

/// The columns of the kernel's mount table, by mount point. If a point has several mounts, the last
/// one hides the others.
fn table(raw: &RawFacts) -> IndexMap<String, [String; 6]> {
    let mut table = IndexMap::new();
    for line in raw.file("/proc/self/mounts").lines() {
        let columns: Vec<_> = line.split(' ').map(unescape_mount_field).collect();
        let Ok(columns) = <[String; 6]>::try_from(columns) else { continue };
        let [device, point, kind, ..] = &columns;
        if (device.starts_with(['/', '\\']) || device.contains(":/")) && kind != "none" {
            table.insert(point.clone(), columns);
        }
    }
    table
}

/// The mount points that did not answer within `gather_timeout`.
fn timed_out(raw: &RawFacts) -> Vec<String> {
    let sizes = raw.text("sizes");
    let answered: HashSet<_> =
        sizes.lines().filter_map(|line| line.strip_prefix("answered ")).collect();
    let has_timed_out = |point: &String| raw.has("sizes") && !answered.contains(point.as_str());
    table(raw).into_keys().filter(has_timed_out).collect()
}

pub(super) fn warnings(raw: &RawFacts) -> impl Iterator<Item = String> {
    timed_out(raw).into_iter().map(|point| format!("the mount at {point} did not answer in time"))
}

/// The mount points that show only a part of their file system. Ansible learns of them from
/// findmnt.
fn bind_mounts(raw: &RawFacts) -> HashSet<&str> {
    let rows = raw.file("/proc/self/mountinfo").lines().map(|line| line.split(' ').skip(3));
    let has_findmnt = raw.has_program("findmnt");
    rows.filter_map(|mut row| row.next().zip(row.next()))
        .filter(|(root, _)| has_findmnt && *root != "/")
        .map(|(_, point)| point)
        .collect()
}

pub(super) fn mounts(raw: &RawFacts) -> Value {
    let listed_sizes = raw.text("sizes");
    let sizes: HashMap<_, _> = listed_sizes.lines().filter_map(size).collect();
    let listed_uuids = raw.text("uuids");
    let uuids: HashMap<_, _> = listed_uuids
        .lines()
        .filter_map(|line| line.trim().rsplit_once(' '))
        .map(|(device, uuid)| (device.trim(), uuid))
        .collect();
    let binds = bind_mounts(raw);
    let timed_out = timed_out(raw);
    let describe = |[device, point, kind, options, dump, pass]: [String; 6]| {
        let mut facts = map! {
            "mount" => &point,
            "device" => &device,
            "fstype" => kind,
            "options" => if binds.contains(point.as_str()) { options + ",bind" } else { options },
            "dump" => dump.parse::<i64>().ok(),
            "passno" => pass.parse::<i64>().ok(),
        };
        if timed_out.contains(&point) {
            facts.insert("note".into(), "Could not get extra information due to timeout".into());
        } else {
            facts.extend(sizes.get(point.as_str()).cloned().unwrap_or_default());
            let uuid = uuids.get(device.as_str()).copied().unwrap_or("N/A");
            facts.insert("uuid".into(), uuid.into());
        }
        facts
    };
    table(raw).into_values().map(describe).collect()
}

/// The mount point and its facts, from a line that `stat` printed.
fn size(line: &str) -> Option<(&str, Map)> {
    let mut words = line.strip_prefix("size ")?.splitn(7, ' ');
    let numbers: Vec<u64> = words.by_ref().take(6).filter_map(|word| word.parse().ok()).collect();
    let [fragment, block, blocks, free, inodes, free_inodes] = numbers.try_into().ok()?;
    let facts = map! {
        "size_total" => fragment.saturating_mul(blocks),
        "size_available" => fragment.saturating_mul(free),
        "block_size" => block,
        "block_total" => blocks,
        "block_available" => free,
        "block_used" => blocks.saturating_sub(free),
        "inode_total" => inodes,
        "inode_available" => free_inodes,
        "inode_used" => inodes.saturating_sub(free_inodes),
    };
    Some((words.next()?, facts))
}
