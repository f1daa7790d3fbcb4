//! A text file that a module reads, edits here, and writes back.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use anyhow::Result;
use muster_inventory::{Map, Value, bytes_of, text_from};
use tokio::sync::OwnedMutexGuard;

use super::look::{Also, Look};
use super::put::Inheritance;
use super::registered_diff::{self, States};
use super::{Attributes, Content, Writing};
use crate::program::words;
use crate::{Call, Reply};

type Turn = tokio::sync::Mutex<()>;

/// Tasks that are delegated to one host would otherwise all read a file before any wrote it.
static TURNS: LazyLock<Mutex<HashMap<String, Weak<Turn>>>> = LazyLock::new(Mutex::default);

pub(crate) struct Text {
    pub look: Look,
    /// `None` if there is no such file.
    pub content: Option<String>,
    _turn: OwnedMutexGuard<()>,
}

impl Call<'_> {
    /// Nothing else in this process has `thing` on this host until the guard is dropped.
    pub(crate) async fn take_turn(&self, thing: &str) -> Result<OwnedMutexGuard<()>> {
        let key = format!("{} {thing}", self.connection()?.settings().place());
        let turn = {
            let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(key, Arc::downgrade(&turn));
            turn
        };
        Ok(turn.lock_owned().await)
    }

    /// For `foresee!`. What is read ahead is good only if nothing else has the file until it is opened.
    pub(crate) async fn read_ahead(&self, path: &str) -> Result<Look> {
        self.foresight()?.keep_turn(path, self.take_turn(path).await?);
        self.look(path, Also::Content).await
    }

    pub(crate) async fn open(&self, path: &str) -> Result<Text> {
        let _turn = match self.foresight()?.kept_turn(path) {
            Some(turn) => turn,
            None => self.take_turn(path).await?,
        };
        let mut look = self.look(path, Also::Content).await?;
        if look.entry.is_some() && look.content.is_none() {
            let what = if look.is_folder() { "a directory !" } else { "not a regular file" };
            return Err(Reply::failed(format!("Path {path} is {what}"))
                .with("rc", 256)
                .into_error());
        }
        Ok(Text { content: look.content.take().as_deref().map(text_from), look, _turn })
    }
}

impl Text {
    pub fn or_empty(&self) -> &str {
        self.content.as_deref().unwrap_or_default()
    }

    /// Each with its line end.
    pub fn lines(&self) -> Vec<String> {
        self.or_empty().split_inclusive('\n').map(str::to_owned).collect()
    }

    pub(super) fn must_exist(&self, called: &str) -> Result<()> {
        match self.content {
            Some(_) => Ok(()),
            None => Err(Reply::failed(format!("{called} {} does not exist !", self.look.path))
                .with("rc", 257)
                .into_error()),
        }
    }

    pub async fn save_lines(&self, call: &Call<'_>, lines: &[String]) -> Result<Reply> {
        let new: String = lines.iter().map(|line| ended(line)).collect();
        self.save(call, &new, &Writing::default()).await
    }

    /// Writes it if `new` differs, and settles its attributes.
    /// A link is followed, unless `writing` is for replacing one.
    pub async fn save(&self, call: &Call<'_>, new: &str, writing: &Writing) -> Result<Reply> {
        let follow = writing.inheritance != Inheritance::LinkTarget;
        if self.content.as_deref() == Some(new) {
            return writing.attributes.settle(call, &self.look, follow).await;
        }
        let is_private = writing.is_private(call, &self.look, follow).await?;
        let folders = !self.look.missing_folders().is_empty();
        Writing::make_folders(call, &self.look, &Attributes::default()).await?;
        let content = Content::Bytes(bytes_of(new));
        let mut reply = match folders {
            true => {
                writing
                    .put(call, &call.look(&self.look.path, Also::Nothing).await?, follow, &content)
                    .await?
            }
            false => writing.put(call, &self.look, follow, &content).await?,
        };
        reply.add_file_diff(&self.look.path, self.content.as_deref(), new, is_private);
        Ok(reply)
    }

    /// Its owner, mode and size, after `saved` was saved.
    pub async fn summary(&self, call: &Call<'_>, saved: &str) -> Result<Map> {
        Ok(if saved == self.or_empty() {
            self.look.summary()
        } else {
            call.look(&self.look.path, Also::Nothing).await?.summary()
        })
    }

    pub async fn remove(&self, call: &Call<'_>) -> Result<Reply> {
        let mut reply = Reply::new(self.content.is_some());
        if self.content.is_some() {
            let is_private = Writing::default().is_private(call, &self.look, true).await?;
            call.change(&words!["rm", "-f", &self.look.path]).await?;
            reply.add_file_diff(&self.look.path, self.content.as_deref(), "", is_private);
        }
        Ok(reply)
    }

    /// For `lineinfile` and `blockinfile`, whose `diff` is one of content and one of attributes.
    pub(super) async fn finish_lines(
        &self,
        call: &Call<'_>,
        new: &str,
        message: &str,
    ) -> Result<Reply> {
        let saved = self.save_edit(call, new).await?;
        let path = &self.look.path;
        let content =
            registered_diff::of_edit(call, &format!("{path} (content)"), self.or_empty(), new);
        let mut states = States::default();
        states.note_attributes(&self.look, &saved);
        let diff = if call.is_check() && self.content.is_none() {
            Value::from(content)
        } else {
            Value::from_iter([content, states.with_headers(path)])
        };
        Ok(self.describe(saved, new, message).with("diff", diff))
    }

    /// Ansible's modules that edit write through a link, but give the attributes to the link itself.
    pub(super) async fn save_edit(&self, call: &Call<'_>, new: &str) -> Result<Reply> {
        let mut writing = Writing::of(call)?;
        if self.look.link.is_none() || writing.attributes.is_empty() {
            return self.save(call, new, &writing).await;
        }
        call.warn(format!(
            "as in Ansible, the attributes go to the link {}, not to its target",
            self.look.path
        ));
        let attributes = std::mem::take(&mut writing.attributes);
        let mut saved = self.save(call, new, &writing).await?;
        saved.absorb(attributes.settle(call, &self.look, false).await?);
        Ok(saved)
    }

    /// The reply of a module that edits, which has `message` to say if the text changed.
    pub(super) fn describe(&self, saved: Reply, new: &str, message: &str) -> Reply {
        let message = match self.content.as_deref() == Some(new) {
            true if saved.is("changed") => "ownership, perms or SE linux context changed",
            true => "",
            false => message,
        };
        let mut reply = Reply::new(false).with("msg", message);
        reply.values.extend(
            saved
                .values
                .get_key_value("backup_file")
                .map(|(key, name)| (key.clone(), name.clone())),
        );
        reply.absorb(saved);
        reply
    }
}

/// With a line end, unless it is empty or has one.
pub(crate) fn ended(text: &str) -> String {
    if text.is_empty() || text.ends_with(['\n', '\r']) { text.into() } else { format!("{text}\n") }
}
