//! Whether the files of a job without `git` have changed. No commit stands for them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Job;

/// What Ansible reads beside a playbook or an inventory without being told to.
const NEIGHBOURS: [&str; 9] = [
    "group_vars",
    "host_vars",
    "roles",
    "tasks",
    "handlers",
    "templates",
    "files",
    "vars",
    "ansible.cfg",
];

impl Job {
    /// The name of a file that was written after `time`, in milliseconds, if there is one.
    pub fn file_changed_since(&self, time: i64) -> Option<String> {
        if self.git.is_some() {
            return None;
        }
        let named = self.inventory.iter().chain(&self.playbook).chain(&self.pools);
        let paths = named.flat_map(|name| with_neighbours(self.local_path(name)));
        let entries = paths.flat_map(|path| {
            WalkDir::new(path).follow_links(true).into_iter().filter_entry(is_read).flatten()
        });
        let is_changed = |entry: &DirEntry| {
            // The change time also moves when a file with an old date is put in place.
            let changed =
                entry.metadata().map(|file| file.ctime() * 1000 + file.ctime_nsec() / 1_000_000);
            entry.file_type().is_file() && changed.is_ok_and(|changed| changed > time)
        };
        let changed = entries.into_iter().find(is_changed)?.into_path();
        Some(changed.strip_prefix(&self.folder).unwrap_or(&changed).display().to_string())
    }
}

fn with_neighbours(path: PathBuf) -> Vec<PathBuf> {
    let folder = path.parent().unwrap_or(Path::new("/"));
    let neighbours = NEIGHBOURS.map(|name| folder.join(name));
    [path].into_iter().chain(neighbours).collect()
}

/// Editors, git and Python write hidden files and caches of their own.
fn is_read(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with('.') || name == "__pycache__")
}
