//! `copy` of one of the controller's folders.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use muster_inventory::sorted_names;

use super::copy::{Placing, local_content, preserving};
use super::look::{Also, join};
use super::{Attributes, Writing, links};
use crate::{Call, Reply};

/// What a folder holds at any depth, each under its path in the destination.
#[derive(Default)]
struct Tree {
    folders: Vec<String>,
    files: Vec<(String, PathBuf)>,
    /// With their texts.
    links: Vec<(String, String)>,
}

pub(super) async fn from_controller(
    call: &Call<'_>,
    folder: &Path,
    contents_only: bool,
    writing: &Writing,
) -> Result<Reply> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let dest = call.word("dest");
    let root = if contents_only { dest.into() } else { join(dest, &name) };
    let mut tree = Tree::default();
    tree.list(folder, &root, call.choice("local_follow") != Some(false), &mut Vec::new())?;
    let of_folders = writing.attributes.for_folders(call.value("directory_mode"))?;
    let mut reply =
        Reply::new(false).with("dest", join(dest, "")).with("src", folder.display().to_string());
    let is_empty = tree.folders.is_empty() && tree.files.is_empty() && tree.links.is_empty();
    // The top folder is made only to hold something, and one that is there keeps its attributes.
    if !is_empty && !call.look(&root, Also::Nothing).await?.is_folder() {
        reply.absorb(make_folder(call, &root, &of_folders).await?);
    }
    for path in &tree.folders {
        reply.absorb(make_folder(call, path, &of_folders).await?);
    }
    let is_flat = tree.folders.is_empty();
    for (dest, path) in &tree.files {
        let writing = preserving(call, writing, path.metadata()?.permissions().mode());
        let placing = Placing { dest, name: None, follow: is_flat && call.flag("follow") };
        let placed = placing.place(call, &writing, &local_content(call, path)?).await?;
        if tree.files.len() == 1 && is_flat && tree.links.is_empty() {
            let described =
                placed.values.iter().filter(|(name, _)| name.as_str() != Some("changed"));
            reply.values.extend(described.map(|(name, value)| (name.clone(), value.clone())));
        }
        reply.absorb(placed);
    }
    for (path, text) in &tree.links {
        reply.changed_if(links::point(call, &call.look(path, Also::Nothing).await?, text).await?);
        if !writing.attributes.is_empty() {
            // Where there is no subfolder, Ansible gives the attributes to what a link leads to.
            let look = call.look(path, Also::Nothing).await?;
            reply.absorb(writing.attributes.settle(call, &look, is_flat).await?);
        }
    }
    Ok(reply)
}

impl Tree {
    fn list(
        &mut self,
        folder: &Path,
        to: &str,
        follow: bool,
        above: &mut Vec<PathBuf>,
    ) -> Result<()> {
        above.push(folder.canonicalize()?);
        for name in sorted_names(folder)? {
            let path = folder.join(&name);
            let to = join(to, &name);
            let leads_on = || path.canonicalize().is_ok_and(|real| !above.contains(&real));
            if path.is_symlink() && !(follow && leads_on()) {
                self.links.push((to, path.read_link()?.display().to_string()));
            } else if path.is_dir() {
                self.folders.push(to.clone());
                self.list(&path, &to, follow, above)?;
            } else {
                self.files.push((to, path));
            }
        }
        above.pop();
        Ok(())
    }
}

/// Makes it and the folders above it, with `attributes`.
pub(super) async fn make_folder(
    call: &Call<'_>,
    path: &str,
    attributes: &Attributes,
) -> Result<Reply> {
    let look = call.look(path, Also::Nothing).await?;
    if look.is_folder() {
        return attributes.settle(call, &look, true).await;
    }
    ensure!(look.own().is_none(), "{path} already exists as a {}", look.state());
    Writing::make_folders(call, &look, attributes).await?;
    call.make_folder(path).await?;
    attributes.settle_paths(call, &[path.to_owned()], look.umask).await?;
    Ok(Reply::new(true))
}
