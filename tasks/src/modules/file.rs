//! A text file's content and mode.

use anyhow::{Context, Result};

use crate::{Command, Fields, FileChange, Module, Plan, Script};

/// The prefix that comments out one of the host's own lines, which is restored when the host leaves
/// the cluster.
pub const TURNED_OFF: &str = "# muster turned off: ";

/// Maps the present text (`None` if there is no file) to the wanted one (`None` to leave it).
type Edit<'a> = Box<dyn Fn(Option<&str>) -> Result<Option<String>> + Send + Sync + 'a>;

enum Content<'a> {
    Exact(String),
    Edited(Edit<'a>),
}

/// A file that is written beside its destination and renamed into it. Missing folders are made.
pub struct File<'a> {
    path: String,
    content: Content<'a>,
    mode: u32,
    secret: bool,
    has_diff: bool,
    restorable: bool,
    reason: Option<String>,
}

impl<'a> File<'a> {
    /// The shell functions that keep and restore originals.
    pub const ORIGINALS: &'static str = include_str!("file_originals.sh");

    /// A file that holds exactly `content`, readable by all.
    pub fn new(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::with(path.into(), Content::Exact(content.into()))
    }

    /// A file that muster shares with others. It keeps its mode, and what `edit` keeps of its text.
    pub fn edit(
        path: impl Into<String>,
        edit: impl Fn(Option<&str>) -> Result<Option<String>> + Send + Sync + 'a,
    ) -> Self {
        Self::with(path.into(), Content::Edited(Box::new(edit)))
    }

    /// A file that has `line` among its others.
    pub fn with_line(path: impl Into<String>, line: impl Into<String>) -> Self {
        let line = line.into();
        Self::edit(path, move |text| {
            let text = text.unwrap_or_default();
            let has_line =
                text.lines().any(|present| present.split_whitespace().eq(line.split_whitespace()));
            Ok((!has_line).then(|| format!("{}{line}\n", with_final_newline(text))))
        })
    }

    fn with(path: String, content: Content<'a>) -> Self {
        Self {
            path,
            content,
            mode: 0o644,
            secret: false,
            has_diff: true,
            restorable: false,
            reason: None,
        }
    }

    /// A secret file has no diff. Only its owner may read it, unless [`Self::mode`] also allows the
    /// group.
    pub fn secret(mut self, secret: bool) -> Self {
        self.secret = secret;
        self
    }

    pub fn without_diff(mut self) -> Self {
        self.has_diff = false;
        self
    }

    /// Makes the host keep a copy of the file from before its first change, for [`Self::ORIGINALS`]
    /// to restore.
    pub fn restorable(mut self) -> Self {
        self.restorable = true;
        self
    }

    /// Sets the mode. An edited file gets this mode only if it has to be created.
    pub fn mode(mut self, mode: u32) -> Self {
        self.mode = mode;
        self
    }

    /// Adds `reason` to the summary that says that the file is updated.
    pub fn because(mut self, reason: String) -> Self {
        self.reason = Some(format!(": {reason}"));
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

/// `text` with a final line break, unless it is empty, so that a line can be appended.
pub fn with_final_newline(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}

impl Module for File<'_> {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        let mode = format!("{:o}", if self.secret { 0o600 } else { self.mode });
        let append_flag = if matches!(self.content, Content::Edited(_)) { "append" } else { "" };
        Ok(self
            .wanted_text(None)?
            .map(|text| Script::new(r#"put "$@""#).args([&self.path, &mode, &text, append_flag])))
    }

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
        let keeps_mode = matches!(self.content, Content::Edited(_));
        let mode = present_mode.filter(|_| keeps_mode).unwrap_or(self.mode);
        // A shared file may belong to any group, so its group must not have access either.
        let forbidden_bits = if keeps_mode { 0o077 } else { 0o007 };
        let mode = if self.secret && mode & forbidden_bits != 0 { 0o600 } else { mode };
        let same_text = present == Some(wanted.as_bytes());
        let summary = match present {
            None => format!("create {path}"),
            Some(_) if !same_text => {
                format!("update {path}{}", self.reason.as_deref().unwrap_or_default())
            }
            Some(_) if present_mode != Some(mode) => {
                format!("set the mode of {path} to {mode:04o}")
            }
            Some(_) => return Ok(None),
        };
        let script = Script::new(include_str!("file_apply.sh"))
            .var("FILE", path)
            .var("MODE", format!("{mode:o}"))
            .flag("RESTORABLE", self.restorable);
        let script = if self.restorable { script.using(Self::ORIGINALS) } else { script };
        let mut plan = Plan::new(vec![summary], Command::from(script).stdin(wanted.as_bytes()));
        if !same_text && !self.secret && self.has_diff {
            plan.changes.files.push(FileChange {
                path: path.clone(),
                before: present.map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
                after: wanted,
                is_private: present_mode.into_iter().chain([mode]).any(|mode| mode & 0o004 == 0),
            });
        }
        Ok(Some(plan))
    }
}
