//! Helpers that both layouts use to change containerd's configuration.

use anyhow::{Result, ensure};
use muster_tasks::modules::File;

use super::context::LayoutContext;
use super::formats::Format;
use super::setting_change::SettingChange;
use crate::binaries::Binary;
use crate::containerd::{self, CheckedRestart, ConfigFile, ConfigFiles};
use crate::document::Document;
use crate::paths::{PROXY_DROP_IN, UNITS, search_path};

/// Loads the main file and its imports on the host, as the containerd version that will run would
/// read them.
pub(super) fn load(context: LayoutContext<'_>, path: &str, text: &str) -> Result<ConfigFiles> {
    let imports = &context.worker.installation.containerd_imports;
    ConfigFiles::load(path, text, imports, context.containerd_version)
}

pub(super) fn is_edited(file: &ConfigFile) -> bool {
    file.text() != file.present
}

/// Returns the module that writes the edits of one file.
pub(super) fn write(context: LayoutContext<'_>, file: &ConfigFile) -> File<'static> {
    let present = file.present.clone();
    let text = file.text();
    let found = Format::Toml.read(&present).unwrap_or_default();
    let wanted = Format::Toml.read(&text).unwrap_or_default();
    if context.worker.is_placeholder() {
        return File::new(&file.path, text).secret(wanted.has_secret());
    }
    let edit = move |current: Option<&str>| {
        let current = current.unwrap_or_default();
        ensure!(
            current == present || current == text,
            "something else has just changed it; run again"
        );
        Ok(Some(text.clone()))
    };
    let file = File::edit(&file.path, edit).secret(wanted.has_secret() || found.has_secret());
    match context.is_joined() {
        true => file.restorable().because(wanted.differences(&found).join("; ")),
        false => file.restorable(),
    }
}

/// Returns the paths whose change calls for a restart of containerd, with `others` among them.
pub(super) fn inputs(files: &ConfigFiles, others: &[&str]) -> Vec<String> {
    let paths = files.files().iter().map(|file| file.path.as_str()).chain(others.iter().copied());
    paths.map(str::to_owned).chain([format!("{UNITS}/containerd.service.d")]).collect()
}

/// `others` lists the files that the step may write besides containerd's configuration, its unit
/// and the unit's proxy drop-in.
pub(super) fn checked_restart(
    context: LayoutContext<'_>,
    files: &ConfigFiles,
    wanted: Document,
    others: &[&str],
) -> CheckedRestart {
    let bin_dir = &context.settings.bin_dir;
    let binary = match context.install_state {
        Some(install_state) => install_state.installed.final_path(Binary::Containerd, bin_dir),
        None => context.worker.installation.containerd_binary().unwrap_or("containerd".into()),
    };
    let unit = format!("{UNITS}/containerd.service");
    let paths: Vec<_> = files.files().iter().map(|file| file.path.as_str()).collect();
    let written = [&paths, others, &[&unit, PROXY_DROP_IN]].concat();
    CheckedRestart {
        binary,
        search_path: search_path(bin_dir),
        config: paths.first().copied().unwrap_or(containerd::CONFIG).to_owned(),
        files: written.into_iter().map(str::to_owned).collect(),
        wanted,
        must_run: context.is_joined(),
    }
}

/// Returns how the effective settings of `wanted` differ from those of a joined node's files.
pub(super) fn setting_changes(
    context: LayoutContext<'_>,
    wanted: &ConfigFiles,
) -> Vec<SettingChange> {
    let Some(main) = wanted.files().first().filter(|_| context.is_joined()) else {
        return Vec::new();
    };
    let running = context.worker.node(context.view).and_then(|node| node.containerd);
    let present = ConfigFiles::load(
        &main.path,
        context.joined_node_file(&main.path).unwrap_or_default(),
        &context.worker.installation.containerd_imports,
        running.unwrap_or(context.containerd_version),
    );
    // If the node's files cannot be parsed, every wanted setting counts as a change.
    let present = present.map(|files| containerd::with_defaults(files.effective()));
    let wanted = containerd::with_defaults(wanted.effective());
    SettingChange::between(containerd::CONFIG, &present.unwrap_or_default(), &wanted)
}
