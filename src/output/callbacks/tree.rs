//! The `tree` callback: each host's last result in a file of its own.

use std::path::PathBuf;

use anyhow::{Context, Result};
use muster_events::{Event, Status};
use muster_inventory::{Config, expand_path};

use super::brief::host_result;
use super::{Callback, Progress, warn};
use crate::output::printout::Printout;
use crate::output::results::{ResultFormat, is_shown, whole_result};

pub struct Tree {
    folder: PathBuf,
    format: ResultFormat,
}

impl Tree {
    pub fn new(folder: PathBuf, verbosity: u8) -> Result<Self> {
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(Self { folder, format: ResultFormat::json(verbosity) })
    }

    pub fn configured(config: &Config, verbosity: u8) -> Result<Self> {
        let folder = config.path("callback_tree", "directory", &["ANSIBLE_CALLBACK_TREE_DIR"]);
        Self::new(folder.unwrap_or_else(|| expand_path("~/.ansible/tree")), verbosity)
    }
}

impl Callback for Tree {
    fn handle(&mut self, event: &Event, _: &Progress, out: &mut Printout) {
        let Some((result, play)) = host_result(&event.kind) else { return };
        if result.status == Status::Skipped {
            return;
        }
        let path = self.folder.join(result.host.replace('/', "%2F"));
        let json = self.format.dump(whole_result(play).into(), None, is_shown(play));
        if let Err(error) = std::fs::write(&path, json) {
            warn(&format!("cannot write {}: {error}", path.display()), out);
        }
    }

    fn writes_files(&self) -> bool {
        true
    }

    fn needs_all_results(&self) -> bool {
        true
    }
}
