//! `copy` with `remote_src` of a folder.
//!
//! Ansible copies a folder that the destination lacks whole, with its modes and times. It merges one
//! that the destination has, and then copies links only if `local_follow` is given.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::copy_tree::make_folder;
use super::look::{Also, Entry, Kind, Look, base_name, folder_of, join};
use super::put::Inheritance;
use super::{Content, Writing, links};
use crate::program::words;
use crate::{Call, Reply};

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Whole,
    Merged,
}

struct Copying<'a> {
    call: &'a Call<'a>,
    /// Without a mode, which is for the top folder alone.
    writing: Writing,
    /// `None` unless the task gives it.
    local_follow: Option<bool>,
    /// The folders that are copied whole, each with its source.
    new_folders: Vec<(String, Entry)>,
}

pub(super) async fn from_host(call: &Call<'_>, src: &str, writing: &Writing) -> Result<Reply> {
    ensure!(call.filled("checksum").is_none(), "checksum is for a file, and {src} is a directory");
    let dest = call.word("dest");
    let mut reply = Reply::new(false).with("src", src);
    let mut look = call.look(dest, Also::Nothing).await?;
    if dest.ends_with('/') && look.entry.is_none() {
        let attributes = writing.attributes.for_folders(call.value("directory_mode"))?;
        reply.absorb(make_folder(call, dest, &attributes).await?);
        if call.is_check() {
            return Ok(reply);
        }
        look = call.look(dest, Also::Nothing).await?;
    } else if call.has("directory_mode") {
        call.warn("as in Ansible, directory_mode is not given to the folders of a remote_src");
    }
    ensure!(
        look.is_folder() || look.own().is_none(),
        "{dest} already exists as a {}",
        look.state()
    );
    ensure!(
        look.missing_folders().is_empty(),
        "Destination directory {} does not exist",
        folder_of(dest)
    );
    let root = if src.ends_with('/') { dest.into() } else { join(dest, base_name(src)) };
    let is_root_there = call.look(&root, Also::Nothing).await?.entry.is_some();
    let top = if look.is_folder() { root.as_str() } else { dest };
    reply.set("dest", top);
    if is_root_there && !call.flag("force") {
        return Ok(reply.with("msg", "file already exists"));
    }
    let is_nested = !look.is_folder() && !src.ends_with('/');
    if is_nested {
        call.make_folder(&root).await?;
        reply.changed_if(true);
    }
    let attributes = writing.attributes.for_folders(None)?;
    let mut copying = Copying {
        call,
        writing: Writing { attributes, ..writing.clone() },
        local_follow: call.choice("local_follow"),
        new_folders: Vec::new(),
    };
    let way = if is_root_there || is_nested { Way::Merged } else { Way::Whole };
    reply.absorb(copying.copy(src, &root, way).await?);
    reply.changed_if(copying.give_owner(&root, look.umask).await?);
    let settled =
        writing.attributes.settle(call, &call.look(top, Also::Nothing).await?, true).await?;
    let changed = reply.is("changed") || settled.is("changed");
    reply.diffs.extend(settled.diffs);
    Ok(reply.with_all(settled.values).with("changed", changed))
}

impl Copying<'_> {
    async fn copy(&mut self, src: &str, root: &str, way: Way) -> Result<Reply> {
        let start = join(src, "");
        let entries = self.call.walk_whole(&[&start], self.local_follow == Some(true)).await?;
        let mut entries = entries.into_iter();
        let top = entries.next().with_context(|| format!("Source {src} not readable"))?;
        let mut reply = Reply::new(way == Way::Whole);
        if way == Way::Whole {
            self.make_folder(root, top).await?;
        }
        // By a folder's path below `start`.
        let mut ways = HashMap::from([(String::new(), way)]);
        for entry in entries {
            let inner = entry.path.get(start.len()..).unwrap_or_default();
            let inner = inner.trim_start_matches('/').to_owned();
            let folder = inner.rsplit_once('/').map_or("", |(folder, _)| folder);
            let way = ways.get(folder).copied().unwrap_or(way);
            let look = self.call.look(&join(root, &inner), Also::Checksum).await?;
            if entry.is(Kind::Link) {
                reply.absorb(self.copy_link(&entry, &look, way).await?);
            } else if !entry.is(Kind::Folder) {
                reply.absorb(self.copy_file(&entry, &look, way).await?);
            } else if look.is_folder() {
                ways.insert(inner, Way::Merged);
            } else {
                ensure!(look.own().is_none(), "{} already exists as a {}", look.path, look.state());
                self.make_folder(&look.path, entry).await?;
                reply.changed_if(true);
                ways.insert(inner, Way::Whole);
            }
        }
        // Last, because a folder's mode may forbid writing, and writing changes its time.
        for (path, source) in self.new_folders.iter().rev() {
            const FINISH: &str = r#"touch -r "$2" "$3" && chmod "$1" "$3""#;
            let mode = format!("{:05o}", source.mode());
            self.call.apply(self.call.script(FINISH).args([&mode, &source.path, path])).await?;
        }
        Ok(reply)
    }

    async fn make_folder(&mut self, path: &str, source: Entry) -> Result<()> {
        self.call.change(&words!["mkdir", "-m", "700", path]).await?;
        self.new_folders.push((path.to_owned(), source));
        Ok(())
    }

    async fn copy_file(&self, source: &Entry, look: &Look, way: Way) -> Result<Reply> {
        ensure!(source.is(Kind::File), "{} is not a regular file", source.path);
        let inheritance =
            if way == Way::Whole { Inheritance::Source } else { Inheritance::Replaced };
        let writing =
            Writing { new_mode: Some(source.mode()), inheritance, ..self.writing.clone() };
        writing.converge(self.call, look, true, &Content::Remote(source.path.clone())).await
    }

    async fn copy_link(&self, source: &Entry, look: &Look, way: Way) -> Result<Reply> {
        let source = self.call.look(&source.path, Also::Nothing).await?;
        let text = source.link.as_ref().map(|link| link.text.as_str()).unwrap_or_default();
        if way == Way::Whole || self.local_follow == Some(false) {
            return Ok(Reply::new(links::point(self.call, look, text).await?));
        }
        match source.entry.as_ref().filter(|entry| entry.is(Kind::File)) {
            Some(file) if look.sha1.is_some() => self.copy_file(file, look, way).await,
            _ if look.own().is_some() => Ok(Reply::new(false)),
            _ => {
                self.call.warn(format!(
                    "as in Ansible, the link {} is copied into a folder that exists only with local_follow",
                    source.path
                ));
                Ok(Reply::new(true))
            }
        }
    }

    /// To all that is in `root`, whether it was copied or not.
    async fn give_owner(&self, root: &str, umask: u32) -> Result<bool> {
        let ownership = self.writing.attributes.ownership_only();
        if ownership.is_empty() {
            return Ok(false);
        }
        ownership
            .settle_all(self.call, &self.call.walk(&[&join(root, "")], false).await?, umask)
            .await
    }
}
