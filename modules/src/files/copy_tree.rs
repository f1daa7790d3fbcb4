//! `copy` of a folder.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use muster_inventory::sorted_names;

use super::copy::{local_content, place, preserving};
use super::look::{Also, Kind, base_name, join};
use super::{Attributes, Content, Writing, links};
use crate::program::words;
use crate::{Call, Reply};

enum Item {
    /// With the mode that it has on the host, if it is from there.
    Folder(Option<u32>),
    Local(PathBuf),
    Remote {
        path: String,
        mode: u32,
    },
    Link(String),
}

/// Each item under its path in the destination, a folder before what it holds.
type Tree = Vec<(String, Item)>;

pub(super) async fn from_controller(
    call: &Call<'_>,
    folder: &Path,
    contents_only: bool,
    writing: &Writing,
) -> Result<Reply> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let root =
        if contents_only { call.word("dest").into() } else { join(call.word("dest"), &name) };
    let mut tree = Tree::new();
    list(folder, root, call.flag("local_follow"), &mut Vec::new(), &mut tree)?;
    Ok(copy_all(call, tree, writing, contents_only)
        .await?
        .with("src", folder.display().to_string()))
}

fn list(
    folder: &Path,
    to: String,
    follow: bool,
    above: &mut Vec<PathBuf>,
    tree: &mut Tree,
) -> Result<()> {
    above.push(folder.canonicalize()?);
    tree.push((to.clone(), Item::Folder(None)));
    for name in sorted_names(folder)? {
        let (path, to) = (folder.join(&name), join(&to, &name));
        let leads_on = || path.canonicalize().is_ok_and(|real| !above.contains(&real));
        if path.is_symlink() && !(follow && leads_on()) {
            tree.push((to, Item::Link(path.read_link()?.display().to_string())));
        } else if path.is_dir() {
            list(&path, to, follow, above, tree)?;
        } else {
            tree.push((to, Item::Local(path)));
        }
    }
    above.pop();
    Ok(())
}

pub(super) async fn from_host(call: &Call<'_>, src: &str, writing: &Writing) -> Result<Reply> {
    let root = if src.ends_with('/') {
        call.word("dest").into()
    } else {
        join(call.word("dest"), base_name(src))
    };
    let (start, mut tree) = (join(src, ""), Tree::new());
    let follow = call.setting.written.contains_key("local_follow") && call.flag("local_follow");
    for entry in call.walk(&[&start], follow).await? {
        let to =
            join(&root, entry.path.get(start.len()..).unwrap_or_default().trim_start_matches('/'));
        let item = match () {
            () if entry.is(Kind::Folder) => Item::Folder(Some(entry.mode())),
            () if entry.is(Kind::Link) => Item::Link(
                call.look(&entry.path, Also::Nothing)
                    .await?
                    .link
                    .map(|link| link.text)
                    .unwrap_or_default(),
            ),
            () => {
                ensure!(entry.is(Kind::File), "{} is not a regular file", entry.path);
                Item::Remote { mode: entry.mode(), path: entry.path }
            }
        };
        tree.push((to, item));
    }
    let mut reply = copy_all(call, tree, writing, src.ends_with('/')).await?;
    // Here Ansible gives `mode` to `dest` alone, and what is in it keeps its own.
    let settled = writing
        .attributes
        .settle(call, &call.look(call.word("dest"), Also::Nothing).await?, true)
        .await?;
    reply.absorb(settled);
    Ok(reply.with("src", src).with("dest", call.word("dest")))
}

async fn copy_all(
    call: &Call<'_>,
    tree: Tree,
    writing: &Writing,
    contents_only: bool,
) -> Result<Reply> {
    let of_folders = writing.attributes.for_folders(call.value("directory_mode"))?;
    let mut reply = Reply::new(false).with("dest", join(call.word("dest"), ""));
    for (index, (to, item)) in tree.into_iter().enumerate() {
        let step = match item {
            Item::Folder(mode) => {
                let look = call.look(&to, Also::Nothing).await?;
                ensure!(
                    look.is_folder() || look.own().is_none(),
                    "{to} already exists as a {}",
                    look.state()
                );
                if look.is_folder() && index == 0 && contents_only {
                    continue;
                } else if look.is_folder() {
                    of_folders.settle(call, &look, true).await?
                } else {
                    Writing::make_folders(call, &look, &of_folders).await?;
                    call.change(&words!["mkdir", "-p", &to]).await?;
                    mode.into_iter()
                        .filter(|_| index > 0)
                        .fold(of_folders.clone(), Attributes::or_mode)
                        .settle_paths(call, &[to], look.umask)
                        .await?;
                    Reply::new(true)
                }
            }
            Item::Link(text) => {
                Reply::new(links::point(call, &call.look(&to, Also::Nothing).await?, &text).await?)
            }
            Item::Local(path) => {
                let writing = preserving(call, writing, path.metadata()?.permissions().mode());
                place(call, &writing, &to, None, &local_content(call, &path)?).await?
            }
            Item::Remote { path, mode } => {
                let (attributes, new_mode) = (writing.attributes.for_folders(None)?, Some(mode));
                place(
                    call,
                    &Writing { attributes, new_mode, ..writing.clone() },
                    &to,
                    None,
                    &Content::Remote(path),
                )
                .await?
            }
        };
        reply.absorb(step);
    }
    Ok(reply)
}
