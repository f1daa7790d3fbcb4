//! `file` with the states `link` and `hard`.

use anyhow::{Context, Result, ensure};

use super::Attributes;
use super::file::{self, FileArgs, State};
use super::path_info::{Extra, PathInfo, base_name, folder_of, join};
use crate::digest::random_hex;
use crate::{Call, Reply};

/// Ensures a symbolic link. Returns whether the link had to be created or changed.
pub(super) async fn symbolic(call: &Call<'_>, args: &FileArgs, info: &PathInfo) -> Result<bool> {
    let Some(src) = args.src.as_deref() else {
        return info
            .link
            .as_ref()
            .map(|_| false)
            .context("src is required for creating new symlinks");
    };
    if !args.force {
        let is_already_linked =
            info.entry.is_some() && info.link.as_ref().is_some_and(|link| link.text == src);
        let source = join(folder_of(&info.path), src);
        ensure!(
            is_already_linked || call.inspect(&source, Extra::Nothing).await?.entry.is_some(),
            "src file does not exist, use \"force=yes\" if you really want to create the link: \
             {source}"
        );
        ensure!(
            ["absent", "link"].contains(&info.state()),
            "refusing to convert from {} to symlink for {}",
            info.state(),
            info.path
        );
    }
    point(call, info, src).await
}

/// Makes the inspected path a symbolic link to `text`. Returns whether that changed it.
pub(super) async fn point(call: &Call<'_>, info: &PathInfo, text: &str) -> Result<bool> {
    let differs = info.link.as_ref().is_none_or(|link| link.text != text);
    if differs {
        make(call, text, &info.path, true).await?;
    }
    Ok(differs)
}

async fn make(call: &Call<'_>, source: &str, path: &str, is_symbolic: bool) -> Result<()> {
    let script = call
        .script(include_str!("link.sh"))
        .var("FOLDER", folder_of(path))
        .var("NAME", random_hex()?);
    call.apply(script.flag("SYMBOLIC", is_symbolic).args([source, path.trim_end_matches('/')]))
        .await
        .map(drop)
}

pub(super) async fn hard(
    call: &Call<'_>,
    args: &FileArgs,
    mut info: PathInfo,
    attributes: &Attributes,
) -> Result<Reply> {
    let Some(src) = args.src.as_deref() else {
        ensure!(info.state() == "hard", "src is required for creating new hardlinks");
        let path = info.path.clone();
        return Ok(file::finish(call, args, info, false, State::Hard, attributes)
            .await?
            .with("dest", path));
    };
    let source = call.inspect(src, Extra::Nothing).await?;
    let source = source.stat(args.follow).filter(|_| source.entry.is_some());
    let Some(source) = source else {
        return Ok(Reply::failed("src does not exist").with("dest", &info.path).with("src", src));
    };
    if info.is_folder() {
        info = call.inspect(&join(&info.path, base_name(src)), Extra::Nothing).await?;
    }
    let path = info.path.clone();
    // Ansible takes a symbolic link to `src` for the link that is wanted, and replaces any other
    // without `force`.
    let differs = match &info.link {
        Some(link) => link.text != src,
        None => info
            .lstat()
            .is_none_or(|entry| (entry.device, entry.inode) != (source.device, source.inode)),
    };
    if differs {
        ensure!(
            args.force || ["absent", "link"].contains(&info.state()),
            "Cannot link, {} exists at destination {path}",
            info.state()
        );
        make(call, &source.path, &path, false).await?;
    }
    Ok(file::finish(call, args, info, differs, State::Hard, attributes)
        .await?
        .with("dest", path)
        .with("src", src))
}
