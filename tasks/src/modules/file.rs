//! A text file's content and mode.

use anyhow::{Context, Result};

use crate::{Command, Fields, FileChange, Module, Plan, Script};

/// From the present text (`None` if there is no file) to the wanted one (`None` to leave it).
type Edit<'a> = Box<dyn Fn(Option<&str>) -> Result<Option<String>> + 'a>;

enum Content<'a> {
    Exact(String),
    Edited(Edit<'a>),
}

/// Written beside its place and renamed into it. Missing folders are made.
pub struct File<'a> {
    path: String,
    content: Content<'a>,
    mode: u32,
    secret: bool,
}

impl<'a> File<'a> {
    /// A file that holds exactly `content`, readable by all.
    pub fn new(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::with(path.into(), Content::Exact(content.into()))
    }

    /// A file that is someone else's too: it keeps its mode, and what `edit` keeps of its text.
    pub fn edit(
        path: impl Into<String>,
        edit: impl Fn(Option<&str>) -> Result<Option<String>> + 'a,
    ) -> Self {
        Self::with(path.into(), Content::Edited(Box::new(edit)))
    }

    fn with(path: String, content: Content<'a>) -> Self {
        Self { path, content, mode: 0o644, secret: false }
    }

    /// A secret file is readable by its owner alone and has no diff.
    pub fn secret(mut self, secret: bool) -> Self {
        self.secret = secret;
        self.mode = if secret { 0o600 } else { 0o644 };
        self
    }

    fn wanted_text(&self, present: Option<&[u8]>) -> Result<Option<String>> {
        match &self.content {
            Content::Exact(text) => Ok(Some(text.clone())),
            Content::Edited(edit) => {
                let text = present.map(std::str::from_utf8).transpose();
                edit(text.context("it is not UTF-8 text")?)
            }
        }
    }
}

impl Module for File<'_> {
    fn probe(&self) -> Script {
        Script::new(include_str!("file_probe.sh")).var("FILE", &self.path)
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let path = &self.path;
        let present = found.bytes("content");
        let present_mode = u32::from_str_radix(&found.text("mode"), 8).ok();
        let wanted = self.wanted_text(present).with_context(|| format!("cannot edit {path}"))?;
        let Some(wanted) = wanted else {
            return Ok(None);
        };
        let keeps_mode = matches!(self.content, Content::Edited(_)) && !self.secret;
        let mode = present_mode.filter(|_| keeps_mode).unwrap_or(self.mode);
        let same_text = present == Some(wanted.as_bytes());
        let summary = match present {
            None => format!("create {path}"),
            Some(_) if !same_text => format!("update {path}"),
            Some(_) if present_mode != Some(mode) => {
                format!("set the mode of {path} to {mode:04o}")
            }
            Some(_) => return Ok(None),
        };
        let script = Script::new(include_str!("file_apply.sh"))
            .var("FILE", path)
            .var("MODE", format!("{mode:o}"));
        let mut plan = Plan::new(vec![summary], Command::from(script).stdin(wanted.as_bytes()));
        if !same_text && !self.secret {
            plan.changes.files.push(FileChange {
                path: path.clone(),
                before: present.map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
                after: wanted,
            });
        }
        Ok(Some(plan))
    }
}
