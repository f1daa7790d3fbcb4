//! `config.toml`. An existing one is edited in place: only what a worker needs changes.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{REGISTRIES, Settings};
use crate::programs::CNI_DIR;
use crate::version::Version;

const CRI: &str = "io.containerd.grpc.v1.cri";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const IMAGES: &str = "io.containerd.cri.v1.images";

/// The CRI settings that version 3 of the format moved to the images plugin, and those that it
/// left with the server. The rest went to the runtime plugin.
const IMAGE_KEYS: [&str; 11] = [
    "disable_snapshot_annotations",
    "discard_unpacked_layers",
    "image_decryption",
    "image_pull_progress_timeout",
    "image_pull_with_sync_fs",
    "max_concurrent_downloads",
    "pinned_images",
    "registry",
    "snapshotter",
    "stats_collect_period",
    "use_local_image_pull",
];
const SERVER_KEYS: [&str; 6] = [
    "disable_tcp_service",
    "enable_tls_streaming",
    "stream_idle_timeout",
    "stream_server_address",
    "stream_server_port",
    "x509_key_pair_streaming",
];

/// The configuration for containerd `version`, from the `present` one, which may be empty.
/// A `joined` node's evidently works, so it gets little but what the inventory states.
pub fn configure(
    present: &str,
    settings: &Settings,
    version: Version,
    joined: bool,
) -> Result<String> {
    let unreadable =
        |error: toml_edit::TomlError| anyhow!("it is not valid TOML: {}", error.message());
    let mut document: DocumentMut = present.parse().map_err(unreadable)?;
    let old: Value = toml_edit::de::from_str(present)?;
    let format = match old["version"].as_i64() {
        Some(format @ 2..) => format,
        _ if !old["plugins"].is_null() => {
            bail!("it is in version 1 of the format; convert it with `containerd config migrate`")
        }
        _ if version.0 >= 2 => 3,
        _ => 2,
    };
    if let Some(disabled) = document.get_mut("disabled_plugins").and_then(Item::as_array_mut) {
        disabled.retain(|plugin| {
            !plugin.as_str().is_some_and(|name| name.split('.').any(|part| part == "cri"))
        });
    }
    let mut layers = vec![json!({ "version": format, "root": settings.storage_dir })];
    layers.push(
        json!({ "plugins": needed_plugin_settings(&old["plugins"], settings, (format, version), joined)? }),
    );
    layers.extend(stated_layers(settings, format));
    for layer in &layers {
        merge(document.as_table_mut(), layer)?;
    }
    let text = document.to_string();
    // Values that were already right may have been spelled anew.
    Ok(if toml_edit::de::from_str::<Value>(&text)? == old { present.to_owned() } else { text })
}

/// The plugins that have the CRI's runtime settings, and its image settings.
pub fn plugins_of(format: i64) -> (&'static str, &'static str) {
    if format == 2 { (CRI, CRI) } else { (RUNTIME, IMAGES) }
}

/// `muster_containerd_cri`, each key in the plugin that reads it, and then `containerd_extra_args`.
pub fn stated_layers(settings: &Settings, format: i64) -> Vec<Value> {
    let layer = |(key, value): (&String, &Value)| {
        let plugin = match key.as_str() {
            key if format == 2 || SERVER_KEYS.contains(&key) => CRI,
            key if IMAGE_KEYS.contains(&key) => IMAGES,
            _ => RUNTIME,
        };
        json!({ "plugins": { plugin: { key: value } } })
    };
    settings.cri.iter().map(layer).chain([settings.extra.clone().into()]).collect()
}

/// The pause image that a configuration names.
pub fn sandbox_image_in(config: &str) -> Option<String> {
    let plugins = &toml_edit::de::from_str::<Value>(config).ok()?["plugins"];
    let image = plugins[CRI]["sandbox_image"]
        .as_str()
        .or(plugins[IMAGES]["pinned_images"]["sandbox"].as_str());
    image.map(str::to_owned)
}

fn needed_plugin_settings(
    old: &Value,
    settings: &Settings,
    (format, version): (i64, Version),
    joined: bool,
) -> Result<Value> {
    let (runtime_plugin, images_plugin) = plugins_of(format);
    let (old_runtime, old_images) = (&old[runtime_plugin], &old[images_plugin]);

    let name = old_runtime["containerd"]["default_runtime_name"].as_str().unwrap_or("runc");
    // A runtime's table replaces the built-in one whole, so it must name its type.
    let kind = old_runtime["containerd"]["runtimes"][name]["runtime_type"]
        .as_str()
        .unwrap_or("io.containerd.runc.v2");
    let runtimes = json!({ name: { "runtime_type": kind, "options": { "SystemdCgroup": settings.systemd_cgroups } } });
    // Network plugins install themselves there, and Debian's build looks elsewhere.
    let has_bin_dir =
        old_runtime["cni"]["bin_dir"].as_str().is_some_and(|folder| !folder.is_empty());
    let cni = match old_runtime["cni"]["bin_dirs"].as_array() {
        _ if joined => Value::Null,
        Some(folders) if folders.contains(&CNI_DIR.into()) => Value::Null,
        _ if format > 2 && version >= Version(2, 1, 0) && !has_bin_dir => {
            json!({ "bin_dirs": [CNI_DIR] })
        }
        _ => json!({ "bin_dir": CNI_DIR }),
    };

    let has_image = old_images["sandbox_image"].is_string()
        || old_images["pinned_images"]["sandbox"].is_string();
    let image = Some(&settings.sandbox_image)
        .filter(|_| settings.sandbox_image_stated || !(has_image || joined));
    let registry = registry_settings(&old_images["registry"], settings)?;
    Ok(if format == 2 {
        let containerd = json!({ "snapshotter": settings.snapshotter, "runtimes": runtimes });
        json!({ CRI: { "sandbox_image": image, "cni": cni, "containerd": containerd, "registry": registry } })
    } else {
        json!({
            IMAGES: { "snapshotter": settings.snapshotter, "pinned_images": { "sandbox": image }, "registry": registry },
            RUNTIME: { "cni": cni, "containerd": { "runtimes": runtimes } },
        })
    })
}

fn registry_settings(old: &Value, settings: &Settings) -> Result<Value> {
    let has_mirrors = !settings.registries.is_empty();
    ensure!(
        !has_mirrors || old["mirrors"].as_object().is_none_or(Map::is_empty),
        "it has registry.mirrors, which containerd does not allow together with containerd_registries_mirrors"
    );
    Ok(json!({
        "config_path": has_mirrors.then_some(REGISTRIES),
        "configs": settings.logins(),
    }))
}

/// A new TOML document.
pub fn render(content: &Value) -> Result<String> {
    let mut document = DocumentMut::new();
    merge(document.as_table_mut(), content)?;
    Ok(document.to_string())
}

/// Sets each value of `layer` that is not null, keeping the rest of `table` and its comments.
fn merge(table: &mut dyn TableLike, layer: &Value) -> Result<()> {
    for (key, value) in
        layer.as_object().into_iter().flatten().filter(|(_, value)| holds_something(value))
    {
        if value.is_object() {
            if table.get(key).is_none_or(|item| !item.is_table_like()) {
                let mut inner = Table::new();
                inner.set_implicit(true);
                table.insert(key, inner.into());
            }
            merge(
                table
                    .get_mut(key)
                    .and_then(Item::as_table_like_mut)
                    .context("a table is missing")?,
                value,
            )?;
            continue;
        }
        let mut new = (value.serialize(toml_edit::ser::ValueSerializer::new()))
            .with_context(|| format!("{key} cannot be TOML"))?;
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => drop(table.insert(key, new.into())),
        }
    }
    Ok(())
}

fn holds_something(value: &Value) -> bool {
    value.as_object().map_or(!value.is_null(), |entries| entries.values().any(holds_something))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings() -> Settings {
        let cri = json!({"restrict_oom_score_adj": true, "max_concurrent_downloads": 9});
        Settings {
            systemd_cgroups: true,
            sandbox_image: "example.com/pause:3.10".into(),
            cri: cri.as_object().unwrap().clone(),
            ..Settings::default()
        }
    }

    fn configured(present: &str, version: Version) -> (String, Value) {
        let text = configure(present, &settings(), version, false).unwrap();
        assert_eq!(
            configure(&text, &settings(), version, false).unwrap(),
            text,
            "a second pass changes it"
        );
        (text.clone(), toml_edit::de::from_str(&text).unwrap())
    }

    #[test]
    fn each_major_version_gets_its_own_tables() {
        let (_, old) = configured("", Version(1, 7, 24));
        assert_eq!(old["version"], 2);
        assert_eq!(old["plugins"][CRI]["sandbox_image"], "example.com/pause:3.10");
        assert_eq!(
            old["plugins"][CRI]["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"],
            true
        );
        assert_eq!(old["plugins"][CRI]["restrict_oom_score_adj"], true);

        let (_, new) = configured("", Version(2, 2, 3));
        assert_eq!(new["version"], 3);
        assert_eq!(new["plugins"][IMAGES]["pinned_images"]["sandbox"], "example.com/pause:3.10");
        assert_eq!(new["plugins"][IMAGES]["max_concurrent_downloads"], 9);
        assert_eq!(new["plugins"][RUNTIME]["restrict_oom_score_adj"], true);
        assert_eq!(new["plugins"][RUNTIME]["cni"]["bin_dirs"], json!([CNI_DIR]));
    }

    #[test]
    fn docker_s_file_gets_the_cri_back() {
        let (text, config) =
            configured("# Docker's\ndisabled_plugins = [\"cri\"]\n", Version(1, 7, 24));
        assert!(text.starts_with("# Docker's\n"));
        assert_eq!((&config["disabled_plugins"], &config["version"]), (&json!([]), &json!(2)));
    }

    #[test]
    fn the_operator_s_choices_and_comments_stay() {
        let present = format!(
            "version = 2\nroot = '/data'\n[plugins.\"{CRI}\"]\nsandbox_image = 'mine/pause:1'\n\
             containerd.runtimes.runc = {{ options = {{ SystemdCgroup = false }} }} # why\n"
        );
        let (text, config) = configured(&present, Version(2, 2, 3));
        assert!(
            text.contains("root = '/data'")
                && text.contains("'mine/pause:1'")
                && text.contains("# why")
        );
        assert_eq!(
            config["plugins"][CRI]["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"],
            true
        );
    }

    #[test]
    fn what_cannot_be_edited_safely_is_refused() {
        for (present, cause) in
            [("[plugins.cri]\na = 1", "version 1"), ("version = ", "not valid TOML")]
        {
            let error = configure(present, &settings(), Version(1, 7, 24), false).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
