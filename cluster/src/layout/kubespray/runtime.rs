//! containerd with all its files, and the settings of its clients.

use anyhow::{Context, Result};
use muster_tasks::modules::File;
use muster_tasks::{Fields, Module, Plan, Script};
use serde_json::{Value, json};

use super::containerd::{CONFIG, UNIT, format_of, settle};
use crate::containerd::{ConfigFiles, REGISTRIES, in_format_3, plugins_of};
use crate::layout::containerd_change::{self, is_edited};
use crate::layout::document::{Document, Path, path_of};
use crate::layout::draft::Draft;
use crate::layout::formats::Format;
use crate::layout::{Blueprint, Moment, Order, Witness, system};
use crate::programs::CNI_DIR;
use crate::settings::Read;
use crate::version::Version;

pub(super) const BASE_SPEC: &str = "/etc/containerd/cri-base.json";

pub(super) fn start_containerd(
    blueprint: &mut Blueprint,
    order: Order<'_>,
    witnesses: &[&Witness],
) -> Result<()> {
    let step = blueprint.step(Moment::ProgramsInstalled, "configure registries and clients");
    step.add_all(registry_files(order, witnesses)?);
    if !order.is_joined() {
        step.add_all(client_files(order)?);
    }
    let (mut config, draft) = settle(order, witnesses)?;
    keep_mirrors_inline(&mut config, order, witnesses)?;
    if !order.is_joined() {
        name_cni_folder(&mut config, order);
        keep_own_imports(&mut config, order);
    }
    let (files, wanted) =
        with_imports(&config, &draft, order).context("cannot configure containerd")?;
    blueprint.setting_changes.extend(containerd_change::setting_changes(order, &files));
    let imports = files.files().iter().skip(1).filter(|file| is_edited(file));
    let unit = UNIT.noted_file(blueprint, order, &UNIT.settle(order, witnesses)?)?;
    let proxy = system::proxy_drop_in(blueprint, order)?;
    let inputs = containerd_change::inputs(&files, &[UNIT.path, BASE_SPEC]);
    let restart = containerd_change::checked_restart(order, &files, wanted, &[BASE_SPEC]);
    (blueprint.step(Moment::ProgramsInstalled, "start containerd"))
        .add_all(base_spec(order, witnesses)?)
        .add_all(CONFIG.file(order, &config)?.map(File::restorable))
        .add_all(imports.map(|file| containerd_change::write(order, file)))
        .add_all(unit.map(File::restorable))
        .add_all(proxy)
        .running_containerd(inputs, restart);
    Ok(())
}

/// `config` with the files that it imports, and the settings that those are edited not to undo.
/// An import's own value stands, unless the inventory or the kubelet needs another.
fn with_imports(
    config: &Document,
    draft: &Draft,
    order: Order<'_>,
) -> Result<(ConfigFiles, Document)> {
    let mut files = containerd_change::load(order, CONFIG.path, &Format::Toml.write(config)?)?;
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
            Some("bin_dir" | "bin_dirs") if !order.is_joined() => true,
            // An import may name its mirrors in the way that rules out a config_path.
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

/// Up to kubespray 2.26 mirrors are in `config.toml` itself, and containerd does not start with
/// both a `config_path` and those, or their TLS settings.
fn keep_mirrors_inline(
    config: &mut Document,
    order: Order<'_>,
    witnesses: &[&Witness],
) -> Result<()> {
    let at = |key: &str| path_of(&format!("plugins/{}/registry/{key}", plugins_of(2).1));
    let has_mirrors =
        |config: &Document| config.0.keys().any(|path| path.starts_with(&at("mirrors")));
    let theirs = || witnesses.first()?.worker.installation.file(CONFIG.path);
    let example =
        order.own_file(CONFIG.path).or_else(theirs).and_then(|text| Format::Toml.read(text));
    let by_path = order.vars.get::<bool>("containerd_use_config_path")?;
    let is_tls =
        |path: &Path| path.starts_with(&at("configs")) && path.iter().any(|key| key == "tls");
    let has_inline = |config: &Document| has_mirrors(config) || config.0.keys().any(is_tls);
    let is_inline = format_of(order) == 2
        && by_path.map_or(example.as_ref().is_some_and(has_inline), |by_path| !by_path);
    let is_settled = has_mirrors(config) && !order.vars.states(&["containerd_registries_mirrors"]);
    if !is_inline || !is_settled {
        config.0.retain(|path, _| !path.starts_with(&at("mirrors")));
    }
    if is_inline {
        config.insert(at("config_path"), Value::Null);
        for registry in order.containerd.registries.iter().filter(|_| !is_settled) {
            config.insert(at(""), registry.inline());
        }
    } else if format_of(order) == 2 {
        // What the inventory says of a mirror's TLS is now in its hosts.toml.
        for registry in &order.containerd.registries {
            for path in Document::of(registry.inline()).0.keys() {
                config.0.shift_remove(&[at(""), path.clone()].concat());
            }
        }
        config.insert(at("config_path"), REGISTRIES.into());
    }
    Ok(())
}

/// The main file is replaced, but what an image adds through imports, such as a GPU's runtime, stays.
fn keep_own_imports(config: &mut Document, order: Order<'_>) {
    let own = order.worker.installation.file(CONFIG.path).and_then(|text| Format::Toml.read(text));
    if let Some(imports) = own.as_ref().and_then(|own| own.get("imports")) {
        config.0.entry(path_of("imports")).or_insert_with(|| imports.clone());
    }
}

/// It is upstream's default, but a distribution's build looks elsewhere.
fn name_cni_folder(config: &mut Document, order: Order<'_>) {
    let format = format_of(order);
    let at = |key: &str| format!("plugins/{}/cni/{key}", plugins_of(format).0);
    if config.get(&at("bin_dir")).or(config.get(&at("bin_dirs"))).is_none() {
        match format > 2 && order.containerd_version >= Version(2, 1, 0) {
            true => config.insert(path_of(&at("bin_dirs")), json!([CNI_DIR])),
            false => config.insert(path_of(&at("bin_dir")), CNI_DIR.into()),
        }
    }
}

/// The first witness of which the inventory does not state `variable` either.
fn example<'a>(witnesses: &[&'a Witness], variable: &str) -> Option<&'a Witness> {
    witnesses.iter().copied().find(|witness| !witness.worker.vars.states(&[variable]))
}

fn registry_files(order: Order<'_>, witnesses: &[&Witness]) -> Result<Vec<File<'static>>> {
    const VARIABLE: &str = "containerd_registries_mirrors";
    let copy = |(path, text): (&str, &str)| {
        let secret = Format::Toml.read(text).is_none_or(|hosts| hosts.has_secret());
        path.starts_with(REGISTRIES)
            .then(|| File::new(path, text).mode(0o640).secret(secret).restorable())
    };
    match example(witnesses, VARIABLE) {
        _ if order.vars.states(&[VARIABLE]) => system::registry_files(order),
        _ if order.is_joined() => Ok(Vec::new()),
        Some(witness) => Ok(witness.worker.installation.files().filter_map(copy).collect()),
        None => system::registry_files(order),
    }
}

fn client_files(order: Order<'_>) -> Result<[File<'static>; 2]> {
    let text = |name| order.vars.required::<String>(name);
    let socket = text("cri_socket")?;
    let crictl = json!({ "runtime-endpoint": socket, "image-endpoint": socket, "timeout": 30, "debug": false });
    let nerdctl = json!({
        "debug": false, "debug_full": false, "address": socket, "namespace": "k8s.io",
        "snapshotter": text("nerdctl_snapshotter")?, "cni_path": CNI_DIR, "cni_netconfpath": "/etc/cni/net.d",
        "cgroup_manager": text("kubelet_cgroup_driver")?, "hosts_dir": [REGISTRIES],
    });
    Ok([
        File::new("/etc/crictl.yaml", Format::Yaml.write(&Document::of(crictl))?),
        File::new("/etc/nerdctl/nerdctl.toml", Format::Toml.write(&Document::of(nerdctl))?),
    ]
    .map(File::restorable))
}

/// What every container starts from: containerd's own default, with a limit on open files.
struct BaseSpec {
    ctr: String,
    open_files: u64,
}

fn open_files_in(spec: &str) -> Option<u64> {
    serde_json::from_str::<Value>(spec).ok()?["process"]["rlimits"][0]["hard"].as_u64()
}

fn base_spec(order: Order<'_>, witnesses: &[&Witness]) -> Result<Option<BaseSpec>> {
    const VARIABLE: &str = "containerd_base_runtime_spec_rlimit_nofile";
    let own = order.own_file(BASE_SPEC).and_then(open_files_in);
    let theirs =
        || open_files_in(example(witnesses, VARIABLE)?.worker.installation.file(BASE_SPEC)?);
    let found = own.or_else(theirs).filter(|_| !order.vars.states(&[VARIABLE]));
    let open_files = found.unwrap_or(order.containerd.open_files);
    let ctr = format!("{}/ctr", order.settings.bin_dir);
    Ok((own != Some(open_files)).then_some(BaseSpec { ctr, open_files }))
}

impl Module for BaseSpec {
    fn unseen(&self) -> Result<Option<Script>> {
        const MAKE: &str = r#"spec=$("$1" oci spec) && put "$2" 644 "$(printf %s "$spec" | sed -E "s/(\"(hard|soft)\": *)[0-9]+/\1$3/")""#;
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
            // In check mode containerd may not be there yet to tell.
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
