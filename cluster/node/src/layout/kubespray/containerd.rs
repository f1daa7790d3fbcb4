//! containerd's configuration and unit.

use anyhow::{Context, Result, anyhow};
use muster_cluster_api::Version;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::kubelet::{DRIVER, SLICE};
use super::managed_file::ManagedFile;
use crate::containerd::{self, REGISTRIES, plugins_of};
use crate::document::Document;
use crate::layout::context::LayoutContext;
use crate::layout::draft::{Draft, PeerConfig, SettingSource};
use crate::layout::formats::Format;
use crate::layout::peer::Peer;
use crate::settings::Read;

pub(super) const CONFIG: ManagedFile = ManagedFile {
    path: containerd::CONFIG,
    format: Format::Toml,
    mode: 0o640,
    draft: configuration,
};
pub(super) const UNIT: ManagedFile = ManagedFile {
    path: "/etc/systemd/system/containerd.service",
    format: Format::Unit,
    mode: 0o644,
    draft: unit,
};

const TEXTS: [(&str, &str); 6] = [
    ("root", "containerd_storage_dir"),
    ("state", "containerd_state_dir"),
    ("debug/address", "containerd_debug_address"),
    ("debug/level", "containerd_debug_level"),
    ("debug/format", "containerd_debug_format"),
    ("metrics/address", "containerd_metrics_address"),
];
const NUMBERS: [(&str, &str); 5] = [
    ("oom_score", "containerd_oom_score"),
    ("grpc/max_recv_message_size", "containerd_grpc_max_recv_message_size"),
    ("grpc/max_send_message_size", "containerd_grpc_max_send_message_size"),
    ("debug/uid", "containerd_debug_uid"),
    ("debug/gid", "containerd_debug_gid"),
];
/// Boolean settings of the CRI runtime plugin. Each is set by the variable `containerd_<name>`.
const FLAGS: [&str; 6] = [
    "enable_unprivileged_ports",
    "enable_unprivileged_icmp",
    "enable_selinux",
    "disable_apparmor",
    "tolerate_missing_hugetlb_controller",
    "disable_hugetlb_controller",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Runtime {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    engine: Option<String>,
    root: Option<String>,
    base_runtime_spec: Option<String>,
    options: Option<Map<String, Value>>,
}

/// Returns the format version to write. A joined node keeps its version, if its containerd can read
/// it. A new node gets at most version 3, because in version 4 containerd ignores the tables `grpc`
/// and `metrics` that kubespray writes.
pub(super) fn format_of(context: LayoutContext<'_>) -> i64 {
    let current = CONFIG.current(context).as_ref().and_then(format_in);
    current.unwrap_or(3).min(containerd::newest_format(context.containerd_version))
}

fn format_in(config: &Document) -> Option<i64> {
    config.get("version")?.as_i64().filter(|format| *format >= 2)
}

/// Returns the wanted main file, and the draft that it was resolved from.
pub(super) fn resolve(context: LayoutContext<'_>, peers: &[&Peer]) -> Result<(Document, Draft)> {
    let draft = configuration(context).with_context(|| format!("for {}", CONFIG.path))?;
    let format = format_of(context);
    let peer_configs = peers.iter().filter_map(|peer| peer.configs.get(CONFIG.path));
    let peer_configs: Vec<_> =
        peer_configs.filter_map(|config| in_format(config, format)).collect();
    let current = CONFIG.current(context).map(|current| match format {
        2 => current.map_paths(containerd::in_format_2),
        _ => current,
    });
    Ok((draft.resolve(&Vec::from_iter(&peer_configs), current.as_ref()), draft))
}

/// Converts a peer's settings to the paths that they have in `format`.
fn in_format(config: &PeerConfig, format: i64) -> Option<PeerConfig> {
    let peer_format = format_in(&config.actual)?;
    let convert_path = if format == 2 { containerd::in_format_2 } else { containerd::in_format_3 };
    if (peer_format == 2) == (format == 2) {
        return Some(config.map_paths(<[String]>::to_vec));
    }
    // The settings below mean something else in the other format, or are written for only one of
    // the two, so they are not copied from this peer.
    let mut config = config.map_paths(convert_path);
    let (runtime, images) = plugins_of(format);
    let store = if format == 2 { "containerd/" } else { "" };
    for path in [
        format!("plugins/{images}/registry/mirrors"),
        format!("plugins/{images}/registry/config_path"),
        format!("plugins/{images}/{store}discard_unpacked_layers"),
        format!("plugins/{images}/use_local_image_pull"),
        format!("plugins/{runtime}/cni"),
        "plugins/io.containerd.nri.v1.nri".into(),
    ] {
        config.draft.set_source(SettingSource::Host, &path);
    }
    Some(config)
}

/// Repeats the listener settings that the inventory sets under their plugins. Format 4 moved them
/// there, and containerd ignores them in their old places.
fn listeners_in_format_4(draft: &mut Draft, context: LayoutContext<'_>) {
    for (old, plugin, variable) in [
        ("metrics/address", "server.v1.metrics", "containerd_metrics_address"),
        (
            "metrics/grpc_histogram",
            "metrics.v1.grpc-prometheus",
            "containerd_metrics_grpc_histogram",
        ),
        ("debug/address", "server.v1.debug", "containerd_debug_address"),
        ("debug/uid", "server.v1.debug", "containerd_debug_uid"),
        ("debug/gid", "server.v1.debug", "containerd_debug_gid"),
        ("grpc/max_recv_message_size", "server.v1.grpc", "containerd_grpc_max_recv_message_size"),
        ("grpc/max_send_message_size", "server.v1.grpc", "containerd_grpc_max_send_message_size"),
    ] {
        let key = old.rsplit('/').next().unwrap_or(old);
        if let Some(value) = draft.get(old).filter(|_| context.vars.sets_any(&[variable])).cloned()
        {
            draft.force(&format!("plugins/io.containerd.{plugin}/{key}"), value);
        }
    }
}

fn configuration(context: LayoutContext<'_>) -> Result<Draft> {
    let vars = context.vars;
    let format = format_of(context);
    let mut draft = Draft::new(vars);
    draft.force("version", format);
    draft.set_source(SettingSource::Host, "imports");
    draft.set_from_vars::<String>(&TEXTS)?;
    draft.set_from_vars::<i64>(&NUMBERS)?;
    draft.set_from_vars::<bool>(&[(
        "metrics/grpc_histogram",
        "containerd_metrics_grpc_histogram",
    )])?;
    if format > 3 {
        listeners_in_format_4(&mut draft, context);
    }
    runtime_settings(&mut draft, context, format)?;
    image_settings(&mut draft, context, format)?;

    let nri: bool = vars.required("nri_enabled")?;
    let is_written = format > 2 || (nri && context.containerd_version >= Version(1, 7, 0));
    draft.set(
        "plugins/io.containerd.nri.v1.nri/disable",
        is_written.then_some(!nri),
        &["nri_enabled"],
    );
    if vars.or_default("containerd_tracing_enabled")? {
        let text = |name: &str| vars.required::<String>(&format!("containerd_tracing_{name}"));
        let protocol = text("protocol")?;
        let ratio = vars.required::<f64>("containerd_tracing_sampling_ratio")?;
        draft.merge(json!({ "plugins": {
            "io.containerd.tracing.processor.v1.otlp": {
                "endpoint": text("endpoint")?,
                "insecure": (protocol == "grpc").then_some(false),
                "protocol": protocol,
            },
            "io.containerd.internal.v1.tracing": {
                "sampling_ratio": ratio,
                "service_name": text("service_name")?,
            },
        } }));
    }
    containerd::stated_layers(context.containerd, format)
        .into_iter()
        .for_each(|layer| draft.merge(layer));
    Ok(draft)
}

fn runtime_settings(draft: &mut Draft, context: LayoutContext<'_>, format: i64) -> Result<()> {
    const LINE_SIZE: &str = "containerd_max_container_log_line_size";
    let vars = context.vars;
    let plugin = plugins_of(format).0;
    let at = |path: &str| format!("plugins/{plugin}/{path}");
    // kubespray pastes this value into the file unchanged, and inventories use that to add lines.
    let lines = |text: &str| {
        let lines = format!("max_container_log_line_size = {text}");
        toml_edit::de::from_str::<Map<_, _>>(&lines)
            .map_err(|_| anyhow!("'{text}' is not a number"))
    };
    for (key, value) in vars.parsed(LINE_SIZE, lines)?.unwrap_or_default() {
        draft.set(&at(&key), value, &[LINE_SIZE]);
    }
    for flag in FLAGS {
        draft.set_from_vars::<bool>(&[(&at(flag), &format!("containerd_{flag}"))])?;
    }
    if vars.or_default("enable_cdi")? {
        draft.force(&at("enable_cdi"), true);
        draft.force(&at("cdi_spec_dirs"), json!(["/etc/cdi", "/var/run/cdi"]));
    }
    let extra: Map<_, _> = vars.or_default("containerd_extra_runtime_args")?;
    draft.merge(json!({ "plugins": { plugin: extra } }));
    draft.set_source(SettingSource::Host, &at("cni"));

    // Runtimes are host-specific, because a device's Kubernetes operator adds its runtime only to
    // the nodes that have the device.
    draft.set_source(SettingSource::Host, &at("containerd/runtimes"));
    let default = "containerd_default_runtime";
    draft.set_host_specific(
        &at("containerd/default_runtime_name"),
        vars.filled(default)?,
        &[default],
    );
    let runc: Runtime = vars.required("containerd_runc_runtime")?;
    let path = at(&format!("containerd/runtimes/{}", runc.name));
    let table =
        runc.table(format).with_context(|| vars.name_with_origin("containerd_runc_runtime"))?;
    draft.set_source(SettingSource::Peers, &path);
    for (option, inputs) in [("SystemdCgroup", &DRIVER[..]), ("BinaryName", &["bin_dir"])] {
        draft.set(&format!("{path}/options/{option}"), table["options"][option].clone(), inputs);
    }
    draft.set(&path, table, &["containerd_runc_runtime"]);
    for runtime in vars.or_default::<Vec<Runtime>>("containerd_additional_runtimes")? {
        let table = runtime
            .table(format)
            .with_context(|| vars.name_with_origin("containerd_additional_runtimes"))?;
        draft.force(&at(&format!("containerd/runtimes/{}", runtime.name)), table);
    }
    Ok(())
}

impl Runtime {
    fn table(&self, format: i64) -> Result<Value> {
        let spec = self.base_runtime_spec.as_ref().map(|name| format!("/etc/containerd/{name}"));
        anyhow::ensure!(
            spec.as_ref().is_none_or(|spec| spec == BASE_SPEC),
            "the only base_runtime_spec that is supported is cri-base.json"
        );
        let option = |(name, value): (&String, &Value)| {
            let flag = value.as_str().and_then(|text| text.parse::<bool>().ok());
            (muster_inventory::upper_first(name), flag.map_or_else(|| value.clone(), Value::from))
        };
        let only_in_format_2 = |value: &Option<String>| value.clone().filter(|_| format == 2);
        Ok(json!({
            "runtime_type": self.kind,
            "runtime_engine": only_in_format_2(&self.engine),
            "runtime_root": only_in_format_2(&self.root),
            "base_runtime_spec": spec,
            "options": self.options.iter().flatten().map(option).collect::<Map<_, _>>(),
        }))
    }
}

fn image_settings(draft: &mut Draft, context: LayoutContext<'_>, format: i64) -> Result<()> {
    let vars = context.vars;
    let settings = context.containerd;
    let plugin = plugins_of(format).1;
    let at = |path: &str| format!("plugins/{plugin}/{path}");
    let (sandbox, store) =
        if format == 2 { ("sandbox_image", "containerd/") } else { ("pinned_images/sandbox", "") };
    draft.set(&at(sandbox), settings.sandbox_image.as_str(), &containerd::SANDBOX_VARIABLES);
    draft.set_from_vars::<String>(&[
        (&at(&format!("{store}snapshotter")), "containerd_snapshotter"),
        (&at("image_pull_progress_timeout"), "containerd_image_pull_progress_timeout"),
    ])?;
    // The setting is not written from containerd 2.1 on, where it would turn off the transfer
    // service.
    let discard: bool = vars.required("containerd_discard_unpacked_layers")?;
    let is_written = format == 2 || (discard && context.containerd_version < Version(2, 1, 0));
    let path = at(&format!("{store}discard_unpacked_layers"));
    draft.set(&path, is_written.then_some(discard), &["containerd_discard_unpacked_layers"]);
    draft.set(&at("registry/config_path"), REGISTRIES, &["containerd_registries_mirrors"]);
    draft.set(&at("registry/configs"), settings.logins(), &["containerd_registry_auth"]);
    Ok(())
}

fn unit(context: LayoutContext<'_>) -> Result<Draft> {
    const FIXED: [(&str, &str); 8] = [
        ("ExecStartPre", "-/sbin/modprobe overlay"),
        ("Type", "notify"),
        ("Delegate", "yes"),
        ("KillMode", "process"),
        ("Restart", "always"),
        ("RestartSec", "5"),
        ("TasksMax", "infinity"),
        ("OOMScoreAdjust", "-999"),
    ];
    const LIMITS: [(&str, &str); 4] = [
        ("NPROC", "proc_num"),
        ("CORE", "core"),
        ("NOFILE", "open_file_num"),
        ("MEMLOCK", "mem_lock"),
    ];
    let vars = context.vars;
    let mut draft = Draft::new(vars);
    draft.force("Unit/Description", "containerd, the container runtime");
    draft.set("Unit/After", json!(["dbus.service", "local-fs.target", "network.target"]), &[]);
    draft.set_host_specific(
        "Service/ExecStart",
        json!([format!("{}/containerd", context.settings.bin_dir)]),
        &["bin_dir"],
    );
    FIXED.iter().for_each(|(key, value)| draft.set(&format!("Service/{key}"), json!([value]), &[]));
    for (limit, name) in LIMITS {
        let variable = format!("containerd_limit_{name}");
        draft.set(
            &format!("Service/Limit{limit}"),
            json!([vars.required::<String>(&variable)?]),
            &[&variable],
        );
    }
    let slice = json!([vars.required::<String>(SLICE[1])?]);
    draft.set("Service/Slice", vars.required::<bool>("kube_reserved")?.then_some(slice), &SLICE);
    draft.force("Install/WantedBy", json!(["multi-user.target"]));
    Ok(draft)
}

pub(super) const BASE_SPEC: &str = "/etc/containerd/cri-base.json";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::vars;

    /// Returns the configuration that a new worker gets in `format` when its only peer has
    /// `config`.
    fn copied_from_peer(config: &str, format: i64) -> Value {
        let mut draft = Draft::new(&vars(json!({})));
        draft.force("version", format);
        let actual = Format::Toml.read(config).unwrap();
        let peer = PeerConfig { control_plane: false, draft: draft.clone(), actual };
        draft.resolve(&[&in_format(&peer, format).unwrap()], None).to_value()
    }

    #[test]
    fn root_snapshotter_and_selinux_are_copied_from_a_peer_in_another_format() {
        let (runtime, images) = plugins_of(3);
        let cri = plugins_of(2).0;
        let old = format!(
            "version = 2\nroot = '/data'\n[plugins.'{cri}']\nenable_selinux = true\n\
             containerd.snapshotter = 'zfs'\n"
        );
        let new = format!(
            "version = 4\nroot = '/data'\n[plugins.'{runtime}']\nenable_selinux = true\n\
             [plugins.'{images}']\nsnapshotter = 'zfs'"
        );
        let plugins = json!({runtime: {"enable_selinux": true}, images: {"snapshotter": "zfs"}});
        let wanted = json!({"version": 3, "root": "/data", "plugins": plugins});
        assert_eq!(copied_from_peer(&new, 3), wanted);
        assert_eq!(
            copied_from_peer(&format!("{old}containerd.discard_unpacked_layers = true"), 3),
            wanted
        );
        assert_eq!(copied_from_peer(&new, 2), Format::Toml.read(&old).unwrap().to_value());
    }
}
