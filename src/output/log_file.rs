//! `log_path`: a copy of all that a run prints, with Ansible's prefix on each message.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use muster_inventory::Config;
use nix::unistd::{User, getuid};

use super::printout::{Message, Printout};
use crate::commands::warn_all;

pub struct LogFile {
    file: File,
    /// The part of each line's prefix that names the process and its user.
    process_and_user: String,
}

impl LogFile {
    /// Opens the log file if one is configured. As in Ansible, a file that cannot be written causes
    /// only a warning.
    pub fn open(config: &Config) -> Option<Self> {
        let path = config.path("defaults", "log_path", &["ANSIBLE_LOG_PATH"])?;
        let opened = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        let file = opened
            .inspect_err(|error| {
                warn_all([format!("log_path: cannot write {}: {error}", path.display())])
            })
            .ok()?;
        let user = User::from_uid(getuid()).ok().flatten();
        let user = user.map_or_else(|| format!("uid={}", getuid()), |user| user.name);
        Some(Self {
            file,
            process_and_user: format!("p={} u={user} n=ansible", std::process::id()),
        })
    }

    /// As in Ansible, only the first line of a message has the prefix.
    pub fn add(&self, printout: &Printout) {
        let time = jiff::Zoned::now().strftime("%Y-%m-%d %H:%M:%S,%3f").to_string();
        let record = |message: &Message| {
            let level = message.level?;
            let text = console::strip_ansi_codes(&message.text);
            let text = text.trim_start_matches('\n');
            (!text.is_empty())
                .then(|| format!("{time} {} {level}| {text}\n", self.process_and_user))
        };
        let records: String = printout.0.iter().filter_map(record).collect();
        // Write errors are ignored: a full disk is no reason to leave hosts half changed.
        (&self.file).write_all(records.as_bytes()).ok();
    }
}
