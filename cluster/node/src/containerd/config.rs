//! Editing an existing containerd configuration in place, so that it has what a worker needs.

use anyhow::{Result, bail};
use muster_cluster_api::Version;
use serde_json::{Value, json};

use super::REGISTRIES;
use super::files::ConfigFiles;
use super::format::{self, CRI, IMAGES, RUNTIME};
use super::settings::Settings;
use crate::document::Document;
use crate::paths::CNI_DIR;

/// From this release `bin_dirs` is a list, and images are pulled by the transfer service, which
/// reads only one registry folder.
const TRANSFER_SERVICE: Version = Version(2, 1, 0);

/// Edits `files`, and returns the settings that they must have, with the paths of format 3. A
/// `joined` node's files evidently work, so little is changed in them beyond what the inventory
/// sets.
pub fn configure(files: &mut ConfigFiles, settings: &Settings, joined: bool) -> Result<Document> {
    let mut edited = files.clone();
    if let Some(imports) = settings.extra.get("imports") {
        edited.set_imports(imports)?;
    }
    edited.upgrade();
    edited.enable_cri();
    let mut wanted = Document::of(needed_settings(&edited, settings, joined)?);
    for layer in stated_layers(settings, edited.format()) {
        wanted.0.extend(format::migrated(format::settings_of(&layer)).0);
    }
    wanted.0.retain(|_, value| !value.is_null());
    edited.set_all(&wanted)?;
    edited.check()?;
    // A joined node's files are kept if only their format would change, since that is no reason to
    // restart containerd.
    let comparable = |files: &ConfigFiles| {
        let mut effective = files.effective().to_value();
        // Plugin names differ between formats, so only the lengths of these lists are compared.
        for list in ["disabled_plugins", "required_plugins"] {
            effective[list] = effective[list].as_array().map_or(0, Vec::len).into();
        }
        effective
    };
    if !joined || comparable(&edited) != comparable(files) {
        *files = edited;
    }
    Ok(wanted)
}

/// Returns the inventory's layers of settings: each key of `muster_containerd_cri` under the plugin
/// that reads it, and then `containerd_extra_args`.
pub fn stated_layers(settings: &Settings, format: i64) -> Vec<Value> {
    let layer = |(key, value): (&String, &Value)| {
        let plugin = format::plugin_for(key, format);
        json!({ "plugins": { plugin: { key: value } } })
    };
    settings.cri.iter().map(layer).chain([settings.extra.clone().into()]).collect()
}

/// Returns the pause image that one file names, in any format.
pub fn sandbox_image_in(config: &str) -> Option<String> {
    let plugins = &toml_edit::de::from_str::<Value>(config).ok()?["plugins"];
    let places = [
        &plugins[CRI]["sandbox_image"],
        &plugins["cri"]["sandbox_image"],
        &plugins[IMAGES]["pinned_images"]["sandbox"],
    ];
    places.into_iter().find_map(Value::as_str).map(str::to_owned)
}

/// Adds to `effective` the defaults that running containers depend on, so that writing a default
/// explicitly does not count as a change.
pub fn with_defaults(mut effective: Document) -> Document {
    let defaults = json!({
        "root": "/var/lib/containerd",
        "state": "/run/containerd",
        "plugins": { IMAGES: { "snapshotter": "overlayfs" } },
    });
    for (path, value) in Document::of(defaults).0 {
        effective.0.entry(path).or_insert(value);
    }
    let is_driver = |path: &[String]| path.last().is_some_and(|key| key == "SystemdCgroup");
    effective.0.retain(|path, value| !is_driver(path) || *value != false);
    effective
}

fn needed_settings(files: &ConfigFiles, settings: &Settings, joined: bool) -> Result<Value> {
    let effective = files.effective().to_value();
    let runtime = &effective["plugins"][RUNTIME];
    let images = &effective["plugins"][IMAGES];
    // The main file is read separately, because in containerd 1 an import hides all of its CRI
    // settings.
    let main = files.main_settings().to_value();
    let main = &main["plugins"];

    let name = runtime["containerd"]["default_runtime_name"].as_str().unwrap_or("runc");
    // A runtime's table replaces the whole built-in one, so it must name its type.
    let kind = runtime["containerd"]["runtimes"][name]["runtime_type"].as_str();
    let default_runtime = json!({
        "runtime_type": kind.unwrap_or("io.containerd.runc.v2"),
        "options": { "SystemdCgroup": settings.systemd_cgroups },
    });
    let cni = if !joined {
        cni_folders(files, &runtime["cni"])
    } else if runtime["cni"].is_null() {
        main[RUNTIME]["cni"].clone()
    } else {
        Value::Null
    };
    let main_image = main[IMAGES]["pinned_images"]["sandbox"].as_str();
    let image = if settings.sandbox_image_stated {
        Some(settings.sandbox_image.as_str())
    } else if images["pinned_images"]["sandbox"].is_string() {
        None
    } else {
        main_image.or((!joined).then_some(&settings.sandbox_image))
    };
    let config_path = match settings.registries.is_empty() {
        true => None,
        false => Some(registry_folders(files, images["registry"]["config_path"].as_str())?),
    };
    Ok(json!({
        "root": settings.storage_dir,
        "plugins": {
            IMAGES: {
                "snapshotter": settings.snapshotter,
                "pinned_images": { "sandbox": image },
                "registry": { "config_path": config_path, "configs": settings.logins() },
            },
            RUNTIME: { "cni": cni, "containerd": { "runtimes": { name: default_runtime } } },
        },
    }))
}

/// Returns the settings that make containerd look in [`CNI_DIR`]. Network plugins install
/// themselves there, and Debian's build looks elsewhere.
fn cni_folders(files: &ConfigFiles, present: &Value) -> Value {
    let takes_list = files.format() > 2 && files.containerd >= TRANSFER_SERVICE;
    let mut folders = present["bin_dirs"].as_array().cloned().unwrap_or_default();
    if folders.contains(&CNI_DIR.into()) {
        Value::Null
    } else if takes_list && present["bin_dir"].is_null() {
        folders.insert(0, CNI_DIR.into());
        json!({ "bin_dirs": folders })
    } else {
        json!({ "bin_dir": CNI_DIR })
    }
}

/// Returns the value of `config_path`. A folder that the host already uses stays in it.
fn registry_folders(files: &ConfigFiles, present: Option<&str>) -> Result<String> {
    let Some(present) = present else { return Ok(REGISTRIES.into()) };
    let has_ours = present.split(':').any(|folder| folder.trim_end_matches('/') == REGISTRIES);
    match (has_ours, files.containerd < TRANSFER_SERVICE) {
        (true, true) => Ok(present.into()),
        (true, false) => Ok(REGISTRIES.into()),
        (false, true) => Ok(format!("{REGISTRIES}:{present}")),
        (false, false) => bail!(
            "{} sets config_path to {present}, and containerd {} pulls with one such folder; \
             containerd_registries_mirrors needs {REGISTRIES}",
            files.source_of(&["plugins", IMAGES, "registry", "config_path"].map(String::from)),
            files.containerd
        ),
    }
}

#[cfg(test)]
mod tests;
