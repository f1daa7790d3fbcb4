//! The versions of `config.toml`'s format, and where each keeps a setting.
//!
//! Version 1 has short plugin names, and 2 has full ones. Version 3 splits the CRI plugin in three.
//! Version 4 turns the listeners into plugins, and keeps the CRI's settings where 3 has them.

use muster_cluster_api::Version;
use serde_json::Value;

use crate::document::Document;

pub(super) const CRI: &str = "io.containerd.grpc.v1.cri";
pub(super) const RUNTIME: &str = "io.containerd.cri.v1.runtime";
pub(super) const IMAGES: &str = "io.containerd.cri.v1.images";

/// The CRI settings that version 3 moved to the images plugin, and those that it left with the
/// server. The rest went to the runtime plugin.
const IMAGE_KEYS: [&str; 6] = [
    "image_decryption",
    "image_pull_progress_timeout",
    "image_pull_with_sync_fs",
    "max_concurrent_downloads",
    "registry",
    "stats_collect_period",
];
const SERVER_KEYS: [&str; 6] = [
    "disable_tcp_service",
    "enable_tls_streaming",
    "stream_idle_timeout",
    "stream_server_address",
    "stream_server_port",
    "x509_key_pair_streaming",
];
/// Image settings that version 2 has in its table `containerd`.
const STORE_KEYS: [&str; 3] =
    ["disable_snapshot_annotations", "discard_unpacked_layers", "snapshotter"];
/// Image settings that came with version 3.
const NEW_IMAGE_KEYS: [&str; 2] = ["pinned_images", "use_local_image_pull"];

pub fn newest_format(containerd: Version) -> i64 {
    match containerd.minor() {
        (..=1, _) => 2,
        (2, ..=2) => 3,
        _ => 4,
    }
}

/// Returns the names of the plugins that hold the CRI's runtime settings and its image settings.
pub fn plugins_of(format: i64) -> (&'static str, &'static str) {
    if format == 2 { (CRI, CRI) } else { (RUNTIME, IMAGES) }
}

/// The plugin that reads one of the CRI's settings.
pub(super) fn plugin_for(key: &str, format: i64) -> &'static str {
    let image_keys = [&IMAGE_KEYS[..], &STORE_KEYS, &NEW_IMAGE_KEYS].concat();
    if format == 2 || SERVER_KEYS.contains(&key) {
        CRI
    } else if image_keys.contains(&key) {
        IMAGES
    } else {
        RUNTIME
    }
}

/// Returns a plugin's name as it is written from version 2 on.
pub(super) fn full_name(name: &str) -> String {
    let kind = match name {
        _ if name.contains('.') => return name.to_owned(),
        "aufs" | "blockfile" | "btrfs" | "devmapper" | "native" | "overlayfs" | "zfs" => {
            "snapshotter.v1"
        }
        "opt" | "restart" | "tracing" => "internal.v1",
        "bolt" => "metadata.v1",
        "cgroups" => "monitor.v1",
        "linux" => "runtime.v1",
        "nri" => "nri.v1",
        "otlp" => "tracing.processor.v1",
        "scheduler" => "gc.v1",
        "task" => "runtime.v2",
        _ if name.ends_with("-service") => "service.v1",
        _ => "grpc.v1",
    };
    format!("io.containerd.{kind}.{name}")
}

fn in_plugin(plugin: &str, table: &[&str], rest: &[&str]) -> Vec<String> {
    [&["plugins", plugin], table, rest].concat().into_iter().map(str::to_owned).collect()
}

/// Where version 3 keeps a setting of version 2.
pub fn in_format_3(path: &[String]) -> Vec<String> {
    let keys: Vec<_> = path.iter().map(String::as_str).collect();
    let ["plugins", CRI, rest @ ..] = keys.as_slice() else { return path.to_vec() };
    match rest {
        ["sandbox_image"] => in_plugin(IMAGES, &["pinned_images"], &["sandbox"]),
        ["containerd", key] if STORE_KEYS.contains(key) => in_plugin(IMAGES, &[], &[key]),
        [key, ..] if IMAGE_KEYS.contains(key) => in_plugin(IMAGES, &[], rest),
        [key, ..] if SERVER_KEYS.contains(key) => path.to_vec(),
        _ => in_plugin(RUNTIME, &[], rest),
    }
}

/// Where version 2 keeps a setting of version 3.
pub fn in_format_2(path: &[String]) -> Vec<String> {
    let keys: Vec<_> = path.iter().map(String::as_str).collect();
    match keys.as_slice() {
        ["plugins", IMAGES, "pinned_images", "sandbox"] => in_plugin(CRI, &[], &["sandbox_image"]),
        ["plugins", IMAGES, key] if STORE_KEYS.contains(key) => {
            in_plugin(CRI, &["containerd"], &[key])
        }
        ["plugins", IMAGES | RUNTIME, rest @ ..] => in_plugin(CRI, &[], rest),
        _ => path.to_vec(),
    }
}

/// Returns a file's settings, with the paths that the file uses. Empty values are kept, since they
/// override an earlier file's.
pub(super) fn settings_of(file: &Value) -> Document {
    fn add(settings: &mut Document, path: Vec<String>, value: &Value) {
        let Some(table) = value.as_object() else {
            settings.0.insert(path, value.clone());
            return;
        };
        for (key, value) in table {
            // containerd reads the names of a runtime's options case-insensitively.
            let is_option = path.last().is_some_and(|table| table == "options");
            let key = if is_option { muster_inventory::upper_first(key) } else { key.clone() };
            add(settings, [path.as_slice(), &[key]].concat(), value);
        }
    }
    let mut settings = Document::default();
    add(&mut settings, Vec::new(), file);
    settings
}

/// Returns the same settings with the paths of version 3.
pub(super) fn migrated(settings: Document) -> Document {
    Document(settings.0.into_iter().map(|(path, value)| (in_format_3(&path), value)).collect())
}
