//! `copy` with `remote_src` of a folder.
//!
//! If the destination lacks a folder, Ansible copies it whole, with its modes and times. If the
//! destination has it, Ansible merges the two, and then copies links only if `local_follow` is
//! given.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::copy::CopyArgs;
use super::copy_tree::make_folder;
use super::path_info::{Entry, Extra, Kind, PathInfo, base_name, folder_of, join};
use super::put::Inheritance;
use super::{Content, FileWriter, links};
use crate::arguments::TextField;
use crate::program::command_line;
use crate::{Call, Reply};

#[derive(Clone, Copy, PartialEq)]
enum CopyMode {
    Whole,
    Merged,
}

struct TreeCopier<'a> {
    call: &'a Call<'a>,
    /// Has no mode among its attributes, because the task's mode applies only to the top folder.
    writer: FileWriter,
    /// The task's `local_follow`, or `None` if it is not given.
    local_follow: Option<bool>,
    /// The folders that are copied whole, each with its source.
    new_folders: Vec<(String, Entry)>,
}

pub(super) async fn from_host(
    call: &Call<'_>,
    args: &CopyArgs,
    src: &str,
    writer: &FileWriter,
) -> Result<Reply> {
    ensure!(
        args.checksum.non_empty().is_none(),
        "checksum is for a file, and {src} is a directory"
    );
    let dest = args.dest();
    let mut reply = Reply::new(false).with("src", src);
    let mut info = call.inspect(dest, Extra::Nothing).await?;
    if dest.ends_with('/') && info.entry.is_none() {
        let attributes = writer.attributes.for_folders(args.directory_mode.as_ref())?;
        reply.merge_changes(make_folder(call, dest, &attributes).await?);
        if call.is_check() {
            return Ok(reply);
        }
        info = call.inspect(dest, Extra::Nothing).await?;
    } else if args.directory_mode.is_some() && !call.release().remote_copy_takes_directory_mode() {
        call.warn("as in Ansible, directory_mode is not given to the folders of a remote_src");
    }
    ensure!(
        info.is_folder() || info.lstat().is_none(),
        "{dest} already exists as a {}",
        info.state()
    );
    ensure!(
        info.missing_folders().is_empty(),
        "Destination directory {} does not exist",
        folder_of(dest)
    );
    let root = if src.ends_with('/') { dest.into() } else { join(dest, base_name(src)) };
    let root_exists = call.inspect(&root, Extra::Nothing).await?.entry.is_some();
    let top = if info.is_folder() { root.as_str() } else { dest };
    reply.set("dest", top);
    if root_exists && !args.force {
        return Ok(reply.with("msg", "file already exists"));
    }
    let is_nested = !info.is_folder() && !src.ends_with('/');
    let merges_into_new = is_nested && !call.release().copies_new_remote_folder_whole();
    if is_nested {
        call.make_folder(if merges_into_new { &root } else { dest }).await?;
        reply.changed_if(true);
    }
    let attributes = writer.attributes.for_folders(None)?;
    let mut copier = TreeCopier {
        call,
        writer: FileWriter { attributes, ..writer.clone() },
        local_follow: args.local_follow,
        new_folders: Vec::new(),
    };
    let copy_mode = if root_exists || merges_into_new { CopyMode::Merged } else { CopyMode::Whole };
    reply.merge_changes(copier.copy(src, &root, copy_mode).await?);
    reply.changed_if(copier.apply_ownership(&root, info.umask).await?);
    let top_info = call.inspect(top, Extra::Nothing).await?;
    let top_attributes = match &args.directory_mode {
        Some(mode) if call.release().remote_copy_takes_directory_mode() => {
            &writer.attributes.for_folders(Some(mode))?
        }
        _ => &writer.attributes,
    };
    let updated = top_attributes.apply(call, &top_info, true).await?;
    let changed = reply.is("changed") || updated.is("changed");
    reply.diffs.extend(updated.diffs);
    Ok(reply.with_all(updated.values).with("changed", changed))
}

impl TreeCopier<'_> {
    async fn copy(&mut self, src: &str, root: &str, copy_mode: CopyMode) -> Result<Reply> {
        let start = join(src, "");
        let entries = self.call.walk_strict(&[&start], self.local_follow == Some(true)).await?;
        let mut entries = entries.into_iter();
        let top = entries.next().with_context(|| format!("Source {src} not readable"))?;
        let mut reply = Reply::new(copy_mode == CopyMode::Whole);
        if copy_mode == CopyMode::Whole {
            self.make_folder(root, top).await?;
        }
        // How each folder is copied, by its path below `start`.
        let mut copy_modes = HashMap::from([(String::new(), copy_mode)]);
        for entry in entries {
            let relative = entry.path.get(start.len()..).unwrap_or_default();
            let relative = relative.trim_start_matches('/').to_owned();
            let folder = relative.rsplit_once('/').map_or("", |(folder, _)| folder);
            let copy_mode = copy_modes.get(folder).copied().unwrap_or(copy_mode);
            let info = self.call.inspect(&join(root, &relative), Extra::Checksum).await?;
            if entry.is(Kind::Link) {
                reply.merge_changes(self.copy_link(&entry, &info, copy_mode).await?);
            } else if !entry.is(Kind::Folder) {
                reply.merge_changes(self.copy_file(&entry, &info, copy_mode).await?);
            } else if info.is_folder() {
                copy_modes.insert(relative, CopyMode::Merged);
            } else {
                ensure!(
                    info.lstat().is_none(),
                    "{} already exists as a {}",
                    info.path,
                    info.state()
                );
                self.make_folder(&info.path, entry).await?;
                reply.changed_if(true);
                copy_modes.insert(relative, CopyMode::Whole);
            }
        }
        // The new folders get their modes and times last, because a folder's mode may forbid
        // writing, and writing changes its time.
        for (path, source) in self.new_folders.iter().rev() {
            const FINISH: &str = r#"touch -r "$2" "$3" && chmod "$1" "$3""#;
            let mode = format!("{:05o}", source.mode());
            self.call.apply(self.call.script(FINISH).args([&mode, &source.path, path])).await?;
        }
        Ok(reply)
    }

    async fn make_folder(&mut self, path: &str, source: Entry) -> Result<()> {
        self.call.change(&command_line!["mkdir", "-m", "700", path]).await?;
        self.new_folders.push((path.to_owned(), source));
        Ok(())
    }

    async fn copy_file(
        &self,
        source: &Entry,
        info: &PathInfo,
        copy_mode: CopyMode,
    ) -> Result<Reply> {
        ensure!(source.is(Kind::File), "{} is not a regular file", source.path);
        let inheritance =
            if copy_mode == CopyMode::Whole { Inheritance::Source } else { Inheritance::Replaced };
        let writer =
            FileWriter { new_mode: Some(source.mode()), inheritance, ..self.writer.clone() };
        writer.converge(self.call, info, true, &Content::Remote(source.path.clone())).await
    }

    async fn copy_link(
        &self,
        source: &Entry,
        info: &PathInfo,
        copy_mode: CopyMode,
    ) -> Result<Reply> {
        let source = self.call.inspect(&source.path, Extra::Nothing).await?;
        let text = source.link.as_ref().map(|link| link.text.as_str()).unwrap_or_default();
        if copy_mode == CopyMode::Whole || self.local_follow == Some(false) {
            return Ok(Reply::new(links::point(self.call, info, text).await?));
        }
        match source.entry.as_ref().filter(|entry| entry.is(Kind::File)) {
            Some(file) if info.sha1.is_some() => self.copy_file(file, info, copy_mode).await,
            _ if info.lstat().is_some() => Ok(Reply::new(false)),
            _ => {
                self.call.warn(format!(
                    "as in Ansible, the link {} is copied into a folder that exists only with \
                     local_follow",
                    source.path
                ));
                Ok(Reply::new(true))
            }
        }
    }

    /// Sets the owner and group of everything in `root`, whether it was copied or not.
    async fn apply_ownership(&self, root: &str, umask: u32) -> Result<bool> {
        let ownership = self.writer.attributes.ownership_only();
        if ownership.is_empty() {
            return Ok(false);
        }
        let entries = self.call.walk(&[&join(root, "")], false).await?;
        ownership.apply_to_entries(self.call, &entries, umask).await
    }
}
