//! Converging: one probe, a pure plan and one apply.

use anyhow::Result;

use crate::{Command, Fields, Script};

pub trait Module: Send + Sync {
    /// Reports the present state as fields. It must not write.
    fn probe(&self) -> Script;

    /// What to do about that state, or `None` if it is already right.
    fn plan(&self, found: &Fields) -> Result<Option<Plan>>;

    /// A script that reaches the same state on a new machine that cannot be probed. It may call
    /// `put PATH MODE TEXT [append]`, which whoever runs it provides.
    fn first_boot_script(&self) -> Result<Option<Script>> {
        Ok(self.plan(&Fields::default())?.map(|plan| plan.apply.script))
    }
}

pub struct Plan {
    pub changes: Changes,
    pub apply: Command<'static>,
}

impl Plan {
    pub fn new(summaries: Vec<String>, apply: impl Into<Command<'static>>) -> Self {
        Self { changes: Changes { summaries, files: Vec::new() }, apply: apply.into() }
    }
}

/// What a task changed, or in check mode would change.
#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    pub summaries: Vec<String>,
    pub files: Vec<FileChange>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.summaries.is_empty()
    }

    pub fn append(&mut self, more: Changes) {
        self.summaries.extend(more.summaries);
        self.files.extend(more.files);
    }
}

#[derive(Debug, PartialEq)]
pub struct FileChange {
    pub path: String,
    pub before: Option<String>,
    pub after: String,
    /// Other users of the host may not read the file, before or after the change.
    pub is_private: bool,
}
