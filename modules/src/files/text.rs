//! A text file that a module reads from the host, edits on the controller, and writes back.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use anyhow::Result;
use muster_inventory::{Map, Value, bytes_of, text_from};
use tokio::sync::OwnedMutexGuard;

use super::path_info::{Entry, Extra, PathInfo};
use super::put::Inheritance;
use super::registered_diff::{self, StateDiff};
use super::{Attributes, Content, FileWriter};
use crate::program::command_line;
use crate::{Call, Reply};

type ResourceLock = tokio::sync::Mutex<()>;

/// The locks, by host and resource. Without them, tasks that are delegated to one host would all
/// read a file before any of them wrote it.
static LOCKS: LazyLock<Mutex<HashMap<String, Weak<ResourceLock>>>> = LazyLock::new(Mutex::default);

pub(crate) struct TextFile {
    pub info: PathInfo,
    /// The file's content, or `None` if there is no such file.
    pub content: Option<String>,
    _lock: OwnedMutexGuard<()>,
}

impl Call<'_> {
    /// Locks `resource` on this host against other tasks in this process, until the guard is
    /// dropped.
    pub(crate) async fn lock(&self, resource: &str) -> Result<OwnedMutexGuard<()>> {
        let key = format!("{} {resource}", self.connection()?.settings().machine_key());
        let lock = {
            let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(key, Arc::downgrade(&lock));
            lock
        };
        Ok(lock.lock_owned().await)
    }

    /// Reads a file for `prefetch!`. It locks the file until it is opened, so that the prefetched
    /// content stays valid.
    pub(crate) async fn read_ahead(&self, path: &str) -> Result<PathInfo> {
        self.prefetcher()?.store_file_lock(path, self.lock(path).await?);
        self.inspect(path, Extra::Content).await
    }

    pub(crate) async fn open(&self, path: &str) -> Result<TextFile> {
        let _lock = match self.prefetcher()?.take_file_lock(path) {
            Some(guard) => guard,
            None => self.lock(path).await?,
        };
        let mut info = self.inspect(path, Extra::Content).await?;
        // A link to /dev/null is a common way to mask a file. It is empty, and is never written.
        if info.entry.as_ref().is_some_and(Entry::is_null_device) {
            info.content = Some(Vec::new());
        }
        if info.entry.is_some() && info.content.is_none() {
            let what = if info.is_folder() { "a directory !" } else { "not a regular file" };
            return Err(Reply::failed(format!("Path {path} is {what}"))
                .with("rc", 256)
                .into_error());
        }
        Ok(TextFile { content: info.content.take().as_deref().map(text_from), info, _lock })
    }
}

impl TextFile {
    pub fn or_empty(&self) -> &str {
        self.content.as_deref().unwrap_or_default()
    }

    /// The file's lines, each with its line end.
    pub fn lines(&self) -> Vec<String> {
        self.or_empty().split_inclusive('\n').map(str::to_owned).collect()
    }

    pub(super) fn must_exist(&self, label: &str) -> Result<()> {
        match self.content {
            Some(_) => Ok(()),
            None => Err(Reply::failed(format!("{label} {} does not exist !", self.info.path))
                .with("rc", 257)
                .into_error()),
        }
    }

    pub async fn save_lines(&self, call: &Call<'_>, lines: &[String]) -> Result<Reply> {
        let new: String = lines.iter().map(|line| with_line_end(line)).collect();
        self.save(call, &new, &FileWriter::default()).await
    }

    /// Writes the file if `new` differs from its content, and applies the writer's attributes. A
    /// link is followed, unless `writer` is set to replace links.
    pub async fn save(&self, call: &Call<'_>, new: &str, writer: &FileWriter) -> Result<Reply> {
        let follow = writer.inheritance != Inheritance::LinkTarget;
        if self.content.as_deref() == Some(new) {
            return writer.attributes.apply(call, &self.info, follow).await;
        }
        let is_private = writer.is_private(call, &self.info, follow).await?;
        let had_missing_folders = !self.info.missing_folders().is_empty();
        FileWriter::make_folders(call, &self.info, &Attributes::default()).await?;
        let content = Content::Bytes(bytes_of(new));
        let mut reply = if had_missing_folders {
            let refreshed = call.inspect(&self.info.path, Extra::Nothing).await?;
            writer.put(call, &refreshed, follow, &content).await?
        } else {
            writer.put(call, &self.info, follow, &content).await?
        };
        reply.add_file_diff(&self.info.path, self.content.as_deref(), new, is_private);
        Ok(reply)
    }

    /// The file's owner, mode and size, after the text `saved` has been written to it.
    pub async fn summary(&self, call: &Call<'_>, saved: &str) -> Result<Map> {
        Ok(if saved == self.or_empty() {
            self.info.summary()
        } else {
            call.inspect(&self.info.path, Extra::Nothing).await?.summary()
        })
    }

    pub async fn remove(&self, call: &Call<'_>) -> Result<Reply> {
        let mut reply = Reply::new(self.content.is_some());
        if self.content.is_some() {
            let is_private = FileWriter::default().is_private(call, &self.info, true).await?;
            call.change(&command_line!["rm", "-f", &self.info.path]).await?;
            reply.add_file_diff(&self.info.path, self.content.as_deref(), "", is_private);
        }
        Ok(reply)
    }

    /// Saves the edit of `lineinfile` or `blockinfile` and builds the reply. Their `diff` has one
    /// item for the content and one for the attributes.
    pub(super) async fn finish_lines(
        &self,
        call: &Call<'_>,
        new: &str,
        writer: FileWriter,
        message: &str,
    ) -> Result<Reply> {
        let saved = self.save_edit(call, new, writer).await?;
        let path = &self.info.path;
        let content =
            registered_diff::for_edit(call, &format!("{path} (content)"), self.or_empty(), new);
        let mut state_diff = StateDiff::default();
        state_diff.record_attributes(&self.info, &saved);
        let diff = if call.is_check() && self.content.is_none() {
            Value::from(content)
        } else {
            Value::from_iter([content, state_diff.with_headers(path)])
        };
        Ok(self.describe(saved, new, message).with("diff", diff))
    }

    /// Saves an edit as Ansible's editing modules do: the content is written through a link, but
    /// the attributes are applied to the link itself.
    pub(super) async fn save_edit(
        &self,
        call: &Call<'_>,
        new: &str,
        mut writer: FileWriter,
    ) -> Result<Reply> {
        if self.info.link.is_none() || writer.attributes.is_empty() {
            return self.save(call, new, &writer).await;
        }
        call.warn(format!(
            "as in Ansible, the attributes go to the link {}, not to its target",
            self.info.path
        ));
        let attributes = std::mem::take(&mut writer.attributes);
        let mut saved = self.save(call, new, &writer).await?;
        saved.merge_changes(attributes.apply(call, &self.info, false).await?);
        Ok(saved)
    }

    /// Builds the reply of a module that edits. `message` is reported if the text changed.
    pub(super) fn describe(&self, saved: Reply, new: &str, message: &str) -> Reply {
        let message = match self.content.as_deref() == Some(new) {
            true if saved.is("changed") => "ownership, perms or SE linux context changed",
            true => "",
            false => message,
        };
        let mut reply = Reply::new(false).with("msg", message);
        let backup = saved.values.get_key_value("backup_file");
        reply.values.extend(backup.map(|(key, name)| (key.clone(), name.clone())));
        reply.merge_changes(saved);
        reply
    }
}

/// Appends a newline, unless `text` is empty or already ends a line.
pub(crate) fn with_line_end(text: &str) -> String {
    if text.is_empty() || text.ends_with(['\n', '\r']) { text.into() } else { format!("{text}\n") }
}
