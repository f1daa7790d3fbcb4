//! `copy` of one of the controller's folders.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use muster_inventory::sorted_names;

use super::copy::{CopyArgs, Destination, local_content, with_preserved_mode};
use super::path_info::{Extra, join};
use super::{Attributes, FileWriter, links};
use crate::{Call, Reply};

/// What a folder holds at any depth, each under its path in the destination.
#[derive(Default)]
struct Tree {
    folders: Vec<String>,
    files: Vec<(String, PathBuf)>,
    /// Each link's path, and the target that it names.
    links: Vec<(String, String)>,
}

pub(super) async fn from_controller(
    call: &Call<'_>,
    args: &CopyArgs,
    folder: &Path,
    contents_only: bool,
    writer: &FileWriter,
) -> Result<Reply> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let dest = args.dest();
    let root = if contents_only { dest.into() } else { join(dest, &name) };
    let mut tree = Tree::default();
    tree.list(folder, &root, args.local_follow != Some(false), &mut Vec::new())?;
    let folder_attributes = writer.attributes.for_folders(args.directory_mode.as_ref())?;
    let mut reply =
        Reply::new(false).with("dest", join(dest, "")).with("src", folder.display().to_string());
    let is_empty = tree.folders.is_empty() && tree.files.is_empty() && tree.links.is_empty();
    // The top folder is created only if there is something to put in it. An existing one keeps its
    // attributes.
    if !is_empty && !call.inspect(&root, Extra::Nothing).await?.is_folder() {
        reply.merge_changes(make_folder(call, &root, &folder_attributes).await?);
    }
    for path in &tree.folders {
        let is_left = call.release().copy_leaves_folders_that_hold_files()
            && tree.has_file_below(path)
            && call.inspect(path, Extra::Nothing).await?.is_folder();
        if is_left {
            continue;
        }
        reply.merge_changes(make_folder(call, path, &folder_attributes).await?);
    }
    let is_flat = tree.folders.is_empty();
    for (dest, path) in &tree.files {
        let mode = path.metadata()?.permissions().mode();
        let writer = with_preserved_mode(&args.file_attributes, writer, mode);
        let destination =
            Destination { dest, follow: is_flat && args.follow, ..args.destination(None) };
        let copied =
            destination.copy(call, &writer, &local_content(call, path, args.decrypt)?).await?;
        if tree.files.len() == 1 && is_flat && tree.links.is_empty() {
            let details = copied.values.iter().filter(|(name, _)| name.as_str() != Some("changed"));
            reply.values.extend(details.map(|(name, value)| (name.clone(), value.clone())));
        }
        reply.merge_changes(copied);
    }
    for (path, text) in &tree.links {
        let before = call.inspect(path, Extra::Nothing).await?;
        reply.changed_if(links::point(call, &before, text).await?);
        if !writer.attributes.is_empty() {
            // Where there is no subfolder, Ansible gives the attributes to what a link leads to.
            let info = call.inspect(path, Extra::Nothing).await?;
            reply.merge_changes(writer.attributes.apply(call, &info, is_flat).await?);
        }
    }
    Ok(reply)
}

impl Tree {
    fn has_file_below(&self, folder: &str) -> bool {
        let prefix = join(folder, "");
        self.files.iter().any(|(path, _)| path.starts_with(&prefix))
    }

    fn list(
        &mut self,
        folder: &Path,
        to: &str,
        follow: bool,
        ancestors: &mut Vec<PathBuf>,
    ) -> Result<()> {
        ancestors.push(folder.canonicalize()?);
        // As in Ansible, a folder's own files come before those of its subfolders.
        let mut names = sorted_names(folder)?;
        names.sort_by_cached_key(|name| folder.join(name).is_dir());
        for name in names {
            let path = folder.join(&name);
            let to = join(to, &name);
            let can_follow = || path.canonicalize().is_ok_and(|real| !ancestors.contains(&real));
            if path.is_symlink() && !(follow && can_follow()) {
                self.links.push((to, path.read_link()?.display().to_string()));
            } else if path.is_dir() {
                self.folders.push(to.clone());
                self.list(&path, &to, follow, ancestors)?;
            } else {
                self.files.push((to, path));
            }
        }
        ancestors.pop();
        Ok(())
    }
}

/// Creates the folder `path` and its missing parents, and applies `attributes` to them.
pub(super) async fn make_folder(
    call: &Call<'_>,
    path: &str,
    attributes: &Attributes,
) -> Result<Reply> {
    let info = call.inspect(path, Extra::Nothing).await?;
    if info.is_folder() {
        return attributes.apply(call, &info, true).await;
    }
    ensure!(info.lstat().is_none(), "{path} already exists as a {}", info.state());
    FileWriter::make_folders(call, &info, attributes).await?;
    call.make_folder(path).await?;
    attributes.apply_to_paths(call, &[path.to_owned()], info.umask).await?;
    Ok(Reply::new(true))
}
