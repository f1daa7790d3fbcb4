//! A text file's content and mode.

use anyhow::{Context, Result};

use crate::{Command, Fields, FileChange, Module, Plan, Script};

/// Comes before a line of the host's own that is to be given back when the host leaves.
pub const TURNED_OFF: &str = "# muster turned off: ";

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

    /// A file that is someone else's too: it keeps its mode, and what `edit` keeps of its text.
    pub fn edit(
        path: impl Into<String>,
        edit: impl Fn(Option<&str>) -> Result<Option<String>> + 'a,
    ) -> Self {
        Self::with(path.into(), Content::Edited(Box::new(edit)))
    }

    /// A file that has `line` among its others.
    pub fn with_line(path: impl Into<String>, line: impl Into<String>) -> Self {
        let line = line.into();
        Self::edit(path, move |text| {
            let text = text.unwrap_or_default();
            let has = text.lines().any(|own| own.split_whitespace().eq(line.split_whitespace()));
            Ok((!has).then(|| format!("{}{line}\n", ended(text))))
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

    /// A secret file has no diff. It is its owner's alone, unless [`Self::mode`] lets in the group.
    pub fn secret(mut self, secret: bool) -> Self {
        self.secret = secret;
        self
    }

    pub fn without_diff(mut self) -> Self {
        self.has_diff = false;
        self
    }

    /// The host keeps what the file was before its first change, for [`Self::ORIGINALS`] to restore.
    pub fn restorable(mut self) -> Self {
        self.restorable = true;
        self
    }

    /// For an edited file, its mode if it has to be made.
    pub fn mode(mut self, mode: u32) -> Self {
        self.mode = mode;
        self
    }

    /// What to say of the change, besides that the file is updated.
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

/// `text`, fit to have a line added.
pub fn ended(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}

impl Module for File<'_> {
    fn unseen(&self) -> Result<Option<Script>> {
        let mode = format!("{:o}", if self.secret { 0o600 } else { self.mode });
        let manner = if matches!(self.content, Content::Edited(_)) { "append" } else { "" };
        Ok(self
            .wanted_text(None)?
            .map(|text| Script::new(r#"put "$@""#).args([&self.path, &mode, &text, manner])))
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
        // Someone else's file may be of any group.
        let too_open = if keeps_mode { 0o077 } else { 0o007 };
        let mode = if self.secret && mode & too_open != 0 { 0o600 } else { mode };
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
