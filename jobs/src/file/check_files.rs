//! Checks that the files that a job names can be read.

use std::path::Path;

use muster_values::did_you_mean;
use muster_values::paths::sorted_names;

use super::mistake::{Checked, Mistake, require};
use super::{Job, NamedFiles};

impl Job {
    pub(super) fn check_files(&self, wanted: NamedFiles) -> Checked {
        let mut files = Vec::new();
        if wanted != NamedFiles::None && self.git.is_none() {
            // A source with a comma is a list of hosts.
            let sources = self.inventory.iter().enumerate().filter(|(_, name)| !name.contains(','));
            files.extend(sources.map(|(index, name)| (format!("inventory.{index}"), name)));
            files.extend(self.playbook.iter().map(|name| ("playbook".into(), name)));
            files.extend(self.pools.iter().map(|name| ("pools".into(), name)));
        }
        if wanted == NamedFiles::All {
            let secrets = [
                ("ssh_key", self.ssh_key.as_ref()),
                ("vault_password_file", self.vault_password_file.as_ref()),
                ("become_password_file", self.become_password_file.as_ref()),
                ("host_config_key_file", self.host_config_key_file.as_ref()),
                ("git.ssh_key", self.git.as_ref().and_then(|git| git.ssh_key.as_ref())),
                ("git.known_hosts", self.git.as_ref().and_then(|git| git.known_hosts.as_ref())),
                ("webhook.url_file", self.webhook.as_ref().and_then(|hook| hook.url_file.as_ref())),
            ];
            files.extend(secrets.into_iter().filter_map(|(key, name)| Some((key.into(), name?))));
        }
        files.iter().try_for_each(|(key, name)| check_file(&self.local_path(name), key))?;
        self.check_secrets(wanted)
    }

    fn check_secrets(&self, wanted: NamedFiles) -> Checked {
        let may_read = |file: Option<&String>| file.is_none() || wanted == NamedFiles::All;
        if wanted != NamedFiles::None && may_read(self.host_config_key_file.as_ref()) {
            let key = if self.host_config_key.is_some() {
                "host_config_key"
            } else {
                "host_config_key_file"
            };
            let secret = self.callback_key().map_err(|error| Mistake::at(key, error))?;
            require!(
                secret.is_some() == self.takes_callbacks(),
                key,
                "its host_config_key is empty"
            );
        }
        let url_file = self.webhook.as_ref().and_then(|hook| hook.url_file.as_ref());
        if wanted != NamedFiles::None && may_read(url_file) {
            self.webhook_url().map_err(|error| Mistake::at("webhook.url", error))?;
        }
        Ok(())
    }

    /// Whether a run could read the job's files now.
    pub fn has_its_files(&self) -> bool {
        self.check_files(NamedFiles::All).is_ok()
    }
}

fn check_file(path: &Path, key: &str) -> Checked {
    std::fs::File::open(path).map(drop).map_err(|error| {
        let others = path.parent().and_then(|folder| sorted_names(folder).ok()).unwrap_or_default();
        let advice = did_you_mean(&path.file_name().unwrap_or_default().to_string_lossy(), others);
        Mistake::at(key, format_args!("cannot read {}: {error}{advice}", path.display()))
    })
}
