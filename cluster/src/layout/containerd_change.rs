//! What both layouts do around a change of containerd's configuration.

use anyhow::{Result, ensure};
use muster_tasks::modules::File;

use super::formats::Format;
use super::{Document, Order, PROXY_DROP_IN, SettingChange, UNITS, search_path};
use crate::containerd::{self, CheckedRestart, ConfigFile, ConfigFiles};
use crate::programs::Program;

/// The files on the host, as the containerd that is to run would read them.
pub(super) fn load(order: Order<'_>, path: &str, text: &str) -> Result<ConfigFiles> {
    let imports = &order.worker.installation.containerd_imports;
    ConfigFiles::load(path, text, imports, order.containerd_version)
}

pub(super) fn is_edited(file: &ConfigFile) -> bool {
    file.text() != file.present
}

/// Writes the edits of one file.
pub(super) fn write(order: Order<'_>, file: &ConfigFile) -> File<'static> {
    let present = file.present.clone();
    let text = file.text();
    let found = Format::Toml.read(&present).unwrap_or_default();
    let wanted = Format::Toml.read(&text).unwrap_or_default();
    if order.worker.is_unseen() {
        return File::new(&file.path, text).secret(wanted.has_secret());
    }
    let edit = move |now: Option<&str>| {
        let now = now.unwrap_or_default();
        ensure!(now == present || now == text, "something else has just changed it; run again");
        Ok(Some(text.clone()))
    };
    let file = File::edit(&file.path, edit).secret(wanted.has_secret() || found.has_secret());
    match order.is_joined() {
        true => file.restorable().because(wanted.differences(&found).join("; ")),
        false => file.restorable(),
    }
}

/// The files whose change calls for a restart, besides `others`.
pub(super) fn inputs(files: &ConfigFiles, others: &[&str]) -> Vec<String> {
    let paths = files.files().iter().map(|file| file.path.as_str()).chain(others.iter().copied());
    paths.map(str::to_owned).chain([format!("{UNITS}/containerd.service.d")]).collect()
}

/// `others` are the files that the step may write besides the configuration, the unit and its proxy.
pub(super) fn checked_restart(
    order: Order<'_>,
    files: &ConfigFiles,
    wanted: Document,
    others: &[&str],
) -> CheckedRestart {
    let bin_dir = &order.settings.bin_dir;
    let program = match order.ground {
        Some(ground) => ground.installed.final_path(Program::Containerd, bin_dir),
        None => order.worker.installation.containerd_program().unwrap_or("containerd".into()),
    };
    let unit = format!("{UNITS}/containerd.service");
    let paths: Vec<_> = files.files().iter().map(|file| file.path.as_str()).collect();
    let written = [&paths, others, &[&unit, PROXY_DROP_IN]].concat();
    CheckedRestart {
        program,
        search_path: search_path(bin_dir),
        config: paths.first().copied().unwrap_or(containerd::CONFIG).to_owned(),
        files: written.into_iter().map(str::to_owned).collect(),
        wanted,
        must_run: order.is_joined(),
    }
}

/// How `wanted` differs in effect from a joined node's files.
pub(super) fn setting_changes(order: Order<'_>, wanted: &ConfigFiles) -> Vec<SettingChange> {
    let Some(main) = wanted.files().first().filter(|_| order.is_joined()) else {
        return Vec::new();
    };
    let running = order.worker.node(order.site).and_then(|node| node.containerd);
    let present = ConfigFiles::load(
        &main.path,
        order.own_file(&main.path).unwrap_or_default(),
        &order.worker.installation.containerd_imports,
        running.unwrap_or(order.containerd_version),
    );
    // Of files that cannot be read, every setting may be changing.
    let present = present.map(|files| containerd::with_defaults(files.effective()));
    let wanted = containerd::with_defaults(wanted.effective());
    SettingChange::between(containerd::CONFIG, &present.unwrap_or_default(), &wanted)
}
