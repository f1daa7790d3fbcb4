//! containerd with all its files, and the settings of its clients.

use anyhow::{Context, Result};
use muster_cluster_api::Version;
use muster_tasks::modules::File;
use muster_tasks::{Fields, Module, Plan, Script};
use serde_json::{Value, json};

use super::containerd::{BASE_SPEC, CONFIG, UNIT, format_of, resolve};
use crate::containerd::{ConfigFiles, ImageSources, REGISTRIES, in_format_3, plugins_of};
use crate::document::{Document, Path, path_of};
use crate::layout::blueprint::{Blueprint, JoinStage};
use crate::layout::containerd_change::{self, is_edited};
use crate::layout::context::LayoutContext;
use crate::layout::draft::Draft;
use crate::layout::formats::Format;
use crate::layout::peer::Peer;
use crate::layout::system;
use crate::paths::CNI_DIR;
use crate::settings::Read;

const MIRRORS: &str = "containerd_registries_mirrors";

pub(super) fn start_containerd(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    peers: &[&Peer],
) -> Result<()> {
    let step = blueprint.step(JoinStage::BinariesInstalled, "configure registries and clients");
    step.add_all(registry_files(context, peers)?);
    if !context.is_joined() {
        step.add_all(client_files(context)?);
    }
    let (mut config, draft) = resolve(context, peers)?;
    keep_mirrors_inline(&mut config, context, peers)?;
    if !context.is_joined() {
        set_cni_folder(&mut config, context);
        keep_host_imports(&mut config, context);
    }
    let (files, wanted) =
        with_imports(&config, &draft, context).context("cannot configure containerd")?;
    blueprint.setting_changes.extend(containerd_change::setting_changes(context, &files));
    let hosts_files = match peer_with_mirrors(context, peers) {
        Some(peer) => ImageSources::hosts_files_in(peer.worker.installation.files()),
        None => system::stated_hosts_files(context),
    };
    blueprint.image_sources = Some(ImageSources::new(&files, hosts_files));
    let imports = files.files().iter().skip(1).filter(|file| is_edited(file));
    let unit = UNIT.file_with_changes(blueprint, context, &UNIT.resolve(context, peers)?)?;
    let proxy = system::proxy_drop_in(blueprint, context)?;
    let inputs = containerd_change::inputs(&files, &[UNIT.path, BASE_SPEC]);
    let restart = containerd_change::checked_restart(context, &files, wanted, &[BASE_SPEC]);
    (blueprint.step(JoinStage::BinariesInstalled, "start containerd"))
        .add_all(base_spec(context, peers)?)
        .add_all(CONFIG.file(context, &config)?.map(File::restorable))
        .add_all(imports.map(|file| containerd_change::write(context, file)))
        .add_all(unit.map(File::restorable))
        .add_all(proxy)
        .running_containerd(inputs, restart);
    Ok(())
}

/// Loads `config` with the files that it imports, and edits the imports so that they do not undo
/// the required settings. Returns the files and those settings. An import keeps its own value,
/// unless the inventory or the kubelet needs another.
fn with_imports(
    config: &Document,
    draft: &Draft,
    context: LayoutContext<'_>,
) -> Result<(ConfigFiles, Document)> {
    let mut files = containerd_change::load(context, CONFIG.path, &Format::Toml.write(config)?)?;
    files.upgrade();
    files.enable_cri();
    let effective = files.effective();
    let registry = path_of(&format!("plugins/{}/registry", plugins_of(3).1));
    let has_registry = effective.0.keys().any(|path| path.starts_with(&registry));
    let mut wanted = Document::default();
    for (path, value) in &config.0 {
        let current = if files.format() == 2 { in_format_3(path) } else { path.clone() };
        let is_needed = match current.last().map(String::as_str) {
            Some("SystemdCgroup") => true,
            Some("bin_dir" | "bin_dirs") if !context.is_joined() => true,
            // An import may list its mirrors inline, which containerd does not allow with a
            // config_path.
            _ if current.starts_with(&registry) => !has_registry,
            _ => !effective.0.contains_key(&current),
        };
        if is_needed || draft.is_stated(path) {
            wanted.0.insert(current, value.clone());
        }
    }
    files.set_all(&wanted)?;
    files.check()?;
    Ok((files, wanted))
}

/// Keeps mirrors inline on clusters that have them there. Up to kubespray 2.26 mirrors are in
/// `config.toml` itself, and containerd does not start if a `config_path` is set beside them or
/// their TLS settings.
fn keep_mirrors_inline(
    config: &mut Document,
    context: LayoutContext<'_>,
    peers: &[&Peer],
) -> Result<()> {
    let at = |key: &str| path_of(&format!("plugins/{}/registry/{key}", plugins_of(2).1));
    let has_mirrors =
        |config: &Document| config.0.keys().any(|path| path.starts_with(&at("mirrors")));
    let peer_file = || peers.first()?.worker.installation.file(CONFIG.path);
    let example = context
        .joined_node_file(CONFIG.path)
        .or_else(peer_file)
        .and_then(|text| Format::Toml.read(text));
    let by_path = context.vars.get::<bool>("containerd_use_config_path")?;
    let is_tls =
        |path: &Path| path.starts_with(&at("configs")) && path.iter().any(|key| key == "tls");
    let has_inline = |config: &Document| has_mirrors(config) || config.0.keys().any(is_tls);
    let is_inline = format_of(context) == 2
        && by_path.map_or(example.as_ref().is_some_and(has_inline), |by_path| !by_path);
    let keeps_found_mirrors =
        has_mirrors(config) && !context.vars.sets_any(&["containerd_registries_mirrors"]);
    if !is_inline || !keeps_found_mirrors {
        config.0.retain(|path, _| !path.starts_with(&at("mirrors")));
    }
    if is_inline {
        config.insert(at("config_path"), Value::Null);
        for registry in context.containerd.registries.iter().filter(|_| !keeps_found_mirrors) {
            config.insert(at(""), registry.inline());
        }
    } else if format_of(context) == 2 {
        // The inventory's TLS settings for a mirror are now in its hosts.toml, so they are removed
        // here.
        for registry in &context.containerd.registries {
            for path in Document::of(registry.inline()).0.keys() {
                config.0.shift_remove(&[at(""), path.clone()].concat());
            }
        }
        config.insert(at("config_path"), REGISTRIES.into());
    }
    Ok(())
}

/// Keeps the host's list of imports. The main file is replaced, but what a machine image adds
/// through imports, such as a GPU's runtime, must stay.
fn keep_host_imports(config: &mut Document, context: LayoutContext<'_>) {
    let present =
        context.worker.installation.file(CONFIG.path).and_then(|text| Format::Toml.read(text));
    if let Some(imports) = present.as_ref().and_then(|present| present.get("imports")) {
        config.0.entry(path_of("imports")).or_insert_with(|| imports.clone());
    }
}

/// Sets the CNI folder explicitly. It is upstream's default, but a distribution's build of
/// containerd looks elsewhere.
fn set_cni_folder(config: &mut Document, context: LayoutContext<'_>) {
    let format = format_of(context);
    let at = |key: &str| format!("plugins/{}/cni/{key}", plugins_of(format).0);
    if config.get(&at("bin_dir")).or(config.get(&at("bin_dirs"))).is_none() {
        match format > 2 && context.containerd_version >= Version(2, 1, 0) {
            true => config.insert(path_of(&at("bin_dirs")), json!([CNI_DIR])),
            false => config.insert(path_of(&at("bin_dir")), CNI_DIR.into()),
        }
    }
}

/// Returns the first peer for which the inventory does not set `variable`.
fn example<'a>(peers: &[&'a Peer], variable: &str) -> Option<&'a Peer> {
    peers.iter().copied().find(|peer| !peer.worker.vars.sets_any(&[variable]))
}

fn registry_files(context: LayoutContext<'_>, peers: &[&Peer]) -> Result<Vec<File<'static>>> {
    let copy = |(path, text): (&str, &str)| {
        let secret = Format::Toml.read(text).is_none_or(|hosts| hosts.has_secret());
        path.starts_with(REGISTRIES)
            .then(|| File::new(path, text).mode(0o640).secret(secret).restorable())
    };
    match peer_with_mirrors(context, peers) {
        _ if context.is_joined() && !context.vars.sets_any(&[MIRRORS]) => Ok(Vec::new()),
        Some(peer) => Ok(peer.worker.installation.files().filter_map(copy).collect()),
        None => system::registry_files(context),
    }
}

/// The existing node whose `hosts.toml` files a worker gets, if the inventory names no mirrors.
fn peer_with_mirrors<'p>(context: LayoutContext<'_>, peers: &[&'p Peer]) -> Option<&'p Peer> {
    example(peers, MIRRORS).filter(|_| !context.vars.sets_any(&[MIRRORS]))
}

fn client_files(context: LayoutContext<'_>) -> Result<[File<'static>; 2]> {
    let text = |name| context.vars.required::<String>(name);
    let socket = text("cri_socket")?;
    let crictl = json!({
        "runtime-endpoint": socket,
        "image-endpoint": socket,
        "timeout": 30,
        "debug": false,
    });
    let nerdctl = json!({
        "debug": false,
        "debug_full": false,
        "address": socket,
        "namespace": "k8s.io",
        "snapshotter": text("nerdctl_snapshotter")?,
        "cni_path": CNI_DIR,
        "cni_netconfpath": "/etc/cni/net.d",
        "cgroup_manager": text("kubelet_cgroup_driver")?,
        "hosts_dir": [REGISTRIES],
    });
    Ok([
        File::new("/etc/crictl.yaml", Format::Yaml.write(&Document::of(crictl))?),
        File::new("/etc/nerdctl/nerdctl.toml", Format::Toml.write(&Document::of(nerdctl))?),
    ]
    .map(File::restorable))
}

/// The OCI spec that every container starts from: containerd's default, with a limit on open files.
struct BaseSpec {
    ctr: String,
    open_files: u64,
}

fn open_files_in(spec: &str) -> Option<u64> {
    serde_json::from_str::<Value>(spec).ok()?["process"]["rlimits"][0]["hard"].as_u64()
}

fn base_spec(context: LayoutContext<'_>, peers: &[&Peer]) -> Result<Option<BaseSpec>> {
    const VARIABLE: &str = "containerd_base_runtime_spec_rlimit_nofile";
    let current = context.joined_node_file(BASE_SPEC).and_then(open_files_in);
    let from_peer =
        || open_files_in(example(peers, VARIABLE)?.worker.installation.file(BASE_SPEC)?);
    let found = current.or_else(from_peer).filter(|_| !context.vars.sets_any(&[VARIABLE]));
    let open_files = found.unwrap_or(context.containerd.open_files);
    let ctr = format!("{}/ctr", context.settings.bin_dir);
    Ok((current != Some(open_files)).then_some(BaseSpec { ctr, open_files }))
}

impl Module for BaseSpec {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        const MAKE: &str = concat!(
            r#"spec=$("$1" oci spec) && put "$2" 644 "#,
            r#""$(printf %s "$spec" | sed -E "s/(\"(hard|soft)\": *)[0-9]+/\1$3/")""#,
        );
        Ok(Some(Script::new(MAKE).args([&self.ctr, BASE_SPEC, &self.open_files.to_string()])))
    }

    fn probe(&self) -> Script {
        let default = Script::new(r#"[ ! -x "$CTR" ] || { field default; "$CTR" oci spec; }"#);
        Script::sequence([default.var("CTR", &self.ctr), File::new(BASE_SPEC, "").probe()])
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        if open_files_in(&found.text("content")) == Some(self.open_files) {
            return Ok(None);
        }
        let Some(default) = found.filled("default") else {
            // In check mode `ctr` may not be installed yet, so the default spec is not known.
            let apply = Script::new(r#"fail "there is no $CTR""#).var("CTR", &self.ctr);
            return Ok(Some(Plan::new(vec![format!("create {BASE_SPEC}")], apply)));
        };
        let mut spec: Value =
            serde_json::from_str(&default).context("`ctr oci spec` gave no JSON")?;
        let process = spec.get_mut("process").and_then(Value::as_object_mut);
        let limit =
            json!({ "type": "RLIMIT_NOFILE", "hard": self.open_files, "soft": self.open_files });
        process.context("`ctr oci spec` gave no process")?.insert("rlimits".into(), json!([limit]));
        let reason = format!("the limit of open files is not {}", self.open_files);
        File::new(BASE_SPEC, format!("{spec:#}\n")).because(reason).restorable().plan(found)
    }
}
