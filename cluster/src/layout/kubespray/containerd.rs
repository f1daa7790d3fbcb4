//! containerd's configuration and unit.

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Paper;
use super::kubelet::{DRIVER, SLICE};
use crate::containerd::{self, REGISTRIES, plugins_of};
use crate::layout::draft::{Draft, Say, Testimony};
use crate::layout::formats::Format;
use crate::layout::{Document, Order, Witness};
use crate::settings::Read;
use crate::version::Version;

pub(super) const CONFIG: Paper =
    Paper { path: containerd::CONFIG, format: Format::Toml, mode: 0o640, draft: configuration };
pub(super) const UNIT: Paper = Paper {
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
/// Of the CRI's runtime. Each has a variable of its name after `containerd_`.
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

/// A joined node keeps its format, if its containerd reads that. A new one gets at most format 3,
/// since in format 4 containerd ignores the tables `grpc` and `metrics` that kubespray writes.
pub(super) fn format_of(order: Order<'_>) -> i64 {
    let own = CONFIG.own(order).as_ref().and_then(format_in);
    own.unwrap_or(3).min(containerd::newest_format(order.containerd_version))
}

fn format_in(config: &Document) -> Option<i64> {
    config.get("version")?.as_i64().filter(|format| *format >= 2)
}

/// The wanted main file, and the draft that it was settled from.
pub(super) fn settle(order: Order<'_>, witnesses: &[&Witness]) -> Result<(Document, Draft)> {
    let draft = configuration(order).with_context(|| format!("for {}", CONFIG.path))?;
    let format = format_of(order);
    let members = witnesses.iter().filter_map(|witness| witness.testimonies.get(CONFIG.path));
    let members: Vec<_> = members.filter_map(|member| in_format(member, format)).collect();
    let own = CONFIG.own(order).map(|own| match format {
        2 => own.respelled(containerd::in_format_2),
        _ => own,
    });
    Ok((draft.settle(&Vec::from_iter(&members), own.as_ref()), draft))
}

/// A member's settings as `format` spells them.
fn in_format(member: &Testimony, format: i64) -> Option<Testimony> {
    let theirs = format_in(&member.actual)?;
    let respell = if format == 2 { containerd::in_format_2 } else { containerd::in_format_3 };
    if (theirs == 2) == (format == 2) {
        return Some(member.respelled(<[String]>::to_vec));
    }
    // These mean something else in the other format, or are written for only one of the two.
    let mut member = member.respelled(respell);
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
        member.draft.leave_to(Say::Host, &path);
    }
    Some(member)
}

/// In format 4 these have moved to plugins, and containerd ignores them in their old places.
fn listeners_in_format_4(draft: &mut Draft, order: Order<'_>) {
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
        if let Some(value) = draft.get(old).filter(|_| order.vars.states(&[variable])).cloned() {
            draft.fix(&format!("plugins/io.containerd.{plugin}/{key}"), value);
        }
    }
}

fn configuration(order: Order<'_>) -> Result<Draft> {
    let vars = order.vars;
    let format = format_of(order);
    let mut draft = Draft::new(vars);
    draft.fix("version", format);
    draft.leave_to(Say::Host, "imports");
    draft.take::<String>(&TEXTS)?;
    draft.take::<i64>(&NUMBERS)?;
    draft.take::<bool>(&[("metrics/grpc_histogram", "containerd_metrics_grpc_histogram")])?;
    if format > 3 {
        listeners_in_format_4(&mut draft, order);
    }
    runtime_settings(&mut draft, order, format)?;
    image_settings(&mut draft, order, format)?;

    let nri: bool = vars.required("nri_enabled")?;
    let is_written = format > 2 || (nri && order.containerd_version >= Version(1, 7, 0));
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
            "io.containerd.tracing.processor.v1.otlp":
                { "endpoint": text("endpoint")?, "insecure": (protocol == "grpc").then_some(false), "protocol": protocol },
            "io.containerd.internal.v1.tracing": { "sampling_ratio": ratio, "service_name": text("service_name")? },
        } }));
    }
    containerd::stated_layers(order.containerd, format)
        .into_iter()
        .for_each(|layer| draft.merge(layer));
    Ok(draft)
}

fn runtime_settings(draft: &mut Draft, order: Order<'_>, format: i64) -> Result<()> {
    const LINE_SIZE: &str = "containerd_max_container_log_line_size";
    let vars = order.vars;
    let plugin = plugins_of(format).0;
    let at = |path: &str| format!("plugins/{plugin}/{path}");
    // kubespray pastes this value in as it is, and inventories use that to add lines.
    let lines = |text: &str| {
        let lines = format!("max_container_log_line_size = {text}");
        toml_edit::de::from_str::<Map<_, _>>(&lines)
            .map_err(|_| anyhow!("'{text}' is not a number"))
    };
    for (key, value) in vars.parsed(LINE_SIZE, lines)?.unwrap_or_default() {
        draft.set(&at(&key), value, &[LINE_SIZE]);
    }
    for flag in FLAGS {
        draft.take::<bool>(&[(&at(flag), &format!("containerd_{flag}"))])?;
    }
    if vars.or_default("enable_cdi")? {
        draft.fix(&at("enable_cdi"), true);
        draft.fix(&at("cdi_spec_dirs"), json!(["/etc/cdi", "/var/run/cdi"]));
    }
    let extra: Map<_, _> = vars.or_default("containerd_extra_runtime_args")?;
    draft.merge(json!({ "plugins": { plugin: extra } }));
    draft.leave_to(Say::Host, &at("cni"));

    // A device's operator adds its runtime to the nodes that have the device.
    draft.leave_to(Say::Host, &at("containerd/runtimes"));
    let default = "containerd_default_runtime";
    draft.set_own(&at("containerd/default_runtime_name"), vars.filled(default)?, &[default]);
    let runc: Runtime = vars.required("containerd_runc_runtime")?;
    let path = at(&format!("containerd/runtimes/{}", runc.name));
    let table = runc.table(format).with_context(|| vars.place("containerd_runc_runtime"))?;
    draft.leave_to(Say::Members, &path);
    for (option, inputs) in [("SystemdCgroup", &DRIVER[..]), ("BinaryName", &["bin_dir"])] {
        draft.set(&format!("{path}/options/{option}"), table["options"][option].clone(), inputs);
    }
    draft.set(&path, table, &["containerd_runc_runtime"]);
    for runtime in vars.or_default::<Vec<Runtime>>("containerd_additional_runtimes")? {
        let table =
            runtime.table(format).with_context(|| vars.place("containerd_additional_runtimes"))?;
        draft.fix(&at(&format!("containerd/runtimes/{}", runtime.name)), table);
    }
    Ok(())
}

impl Runtime {
    fn table(&self, format: i64) -> Result<Value> {
        let spec = self.base_runtime_spec.as_ref().map(|name| format!("/etc/containerd/{name}"));
        anyhow::ensure!(
            spec.as_ref().is_none_or(|spec| spec == super::runtime::BASE_SPEC),
            "the only base_runtime_spec that is supported is cri-base.json"
        );
        let option = |(name, value): (&String, &Value)| {
            let flag = value.as_str().and_then(|text| text.parse::<bool>().ok());
            (muster_inventory::upper_first(name), flag.map_or_else(|| value.clone(), Value::from))
        };
        let old = |value: &Option<String>| value.clone().filter(|_| format == 2);
        Ok(json!({
            "runtime_type": self.kind,
            "runtime_engine": old(&self.engine),
            "runtime_root": old(&self.root),
            "base_runtime_spec": spec,
            "options": self.options.iter().flatten().map(option).collect::<Map<_, _>>(),
        }))
    }
}

fn image_settings(draft: &mut Draft, order: Order<'_>, format: i64) -> Result<()> {
    let vars = order.vars;
    let settings = order.containerd;
    let plugin = plugins_of(format).1;
    let at = |path: &str| format!("plugins/{plugin}/{path}");
    let (sandbox, store) =
        if format == 2 { ("sandbox_image", "containerd/") } else { ("pinned_images/sandbox", "") };
    draft.set(&at(sandbox), settings.sandbox_image.as_str(), &containerd::SANDBOX_VARIABLES);
    draft.take::<String>(&[
        (&at(&format!("{store}snapshotter")), "containerd_snapshotter"),
        (&at("image_pull_progress_timeout"), "containerd_image_pull_progress_timeout"),
    ])?;
    // From 2.1 it would turn off the transfer service.
    let discard: bool = vars.required("containerd_discard_unpacked_layers")?;
    let is_written = format == 2 || (discard && order.containerd_version < Version(2, 1, 0));
    let path = at(&format!("{store}discard_unpacked_layers"));
    draft.set(&path, is_written.then_some(discard), &["containerd_discard_unpacked_layers"]);
    draft.set(&at("registry/config_path"), REGISTRIES, &["containerd_registries_mirrors"]);
    draft.set(&at("registry/configs"), settings.logins(), &["containerd_registry_auth"]);
    Ok(())
}

fn unit(order: Order<'_>) -> Result<Draft> {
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
    let vars = order.vars;
    let mut draft = Draft::new(vars);
    draft.fix("Unit/Description", "containerd, the container runtime");
    draft.set("Unit/After", json!(["dbus.service", "local-fs.target", "network.target"]), &[]);
    draft.set_own(
        "Service/ExecStart",
        json!([format!("{}/containerd", order.settings.bin_dir)]),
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
    draft.fix("Install/WantedBy", json!(["multi-user.target"]));
    Ok(draft)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::vars;

    /// What a new worker in `format` gets beside a member that has `config`.
    fn followed(config: &str, format: i64) -> Value {
        let mut draft = Draft::new(&vars(json!({})));
        draft.fix("version", format);
        let actual = Format::Toml.read(config).unwrap();
        let member = Testimony { control_plane: false, draft: draft.clone(), actual };
        draft.settle(&[&in_format(&member, format).unwrap()], None).to_value()
    }

    #[test]
    fn a_member_in_another_format_still_tells_the_store_the_snapshotter_and_selinux() {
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
        assert_eq!(followed(&new, 3), wanted);
        assert_eq!(followed(&format!("{old}containerd.discard_unpacked_layers = true"), 3), wanted);
        assert_eq!(followed(&new, 2), Format::Toml.read(&old).unwrap().to_value());
    }
}
