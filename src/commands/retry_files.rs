//! `retry_files_enabled`: the hosts that a playbook failed on, in a file for `--limit @FILE`.

use std::path::PathBuf;

use anyhow::Result;
use muster_inventory::Config;
use muster_plays::{Playbook, PlaybookResult};
use muster_runner::Run;

pub struct RetryFiles {
    /// The folder for retry files. If it is `None`, each file is written beside its playbook.
    folder: Option<PathBuf>,
}

impl RetryFiles {
    pub fn configured(config: &Config) -> Result<Option<Self>> {
        let enabled =
            config.flag("defaults", "retry_files_enabled", &["ANSIBLE_RETRY_FILES_ENABLED"])?;
        let folder =
            config.path("defaults", "retry_files_save_path", &["ANSIBLE_RETRY_FILES_SAVE_PATH"]);
        Ok((enabled == Some(true)).then_some(Self { folder }))
    }

    pub fn write(&self, run: &Run, playbooks: &[Playbook], ending: &PlaybookResult) {
        let Some(playbook) = playbooks.get(ending.last_playbook) else { return };
        if ending.lost.is_empty() {
            return;
        }
        let default_path = playbook.path().with_extension("retry");
        let path = match &self.folder {
            Some(folder) => folder.join(default_path.file_name().unwrap_or_default()),
            None => default_path,
        };
        let hosts: String = ending.lost.iter().map(|host| format!("{host}\n")).collect();
        let created = self.folder.iter().try_for_each(std::fs::create_dir_all);
        match created.and_then(|()| std::fs::write(&path, hosts)) {
            Ok(()) => run.note(format!("\tto retry, use: --limit @{}", path.display())),
            Err(error) => run.warn(format!("cannot write {}: {error}", path.display())),
        }
    }
}
