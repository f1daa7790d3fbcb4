//! `file` with the states `link` and `hard`.

use anyhow::{Context, Result, ensure};

use super::look::{Also, Look, base_name, folder_of, join};
use super::{Attributes, file};
use crate::digest::random_word;
use crate::{Call, Reply};

/// True if the link had to be made.
pub(super) async fn symbolic(call: &Call<'_>, look: &Look) -> Result<bool> {
    let Some(src) = call.text("src") else {
        return look
            .link
            .as_ref()
            .map(|_| false)
            .context("src is required for creating new symlinks");
    };
    if !call.flag("force") {
        let is_sound =
            look.entry.is_some() && look.link.as_ref().is_some_and(|link| link.text == src);
        let source = join(folder_of(&look.path), src);
        ensure!(
            is_sound || call.look(&source, Also::Nothing).await?.entry.is_some(),
            "src file does not exist, use \"force=yes\" if you really want to create the link: {source}"
        );
        ensure!(
            ["absent", "link"].contains(&look.state()),
            "refusing to convert from {} to symlink for {}",
            look.state(),
            look.path
        );
    }
    point(call, look, src).await
}

/// True if it did not point there already.
pub(super) async fn point(call: &Call<'_>, look: &Look, text: &str) -> Result<bool> {
    let differs = look.link.as_ref().is_none_or(|link| link.text != text);
    if differs {
        make(call, text, &look.path, true).await?;
    }
    Ok(differs)
}

async fn make(call: &Call<'_>, source: &str, path: &str, is_symbolic: bool) -> Result<()> {
    let script = call
        .script(include_str!("link.sh"))
        .var("FOLDER", folder_of(path))
        .var("NAME", random_word()?);
    call.apply(script.flag("SYMBOLIC", is_symbolic).args([source, path.trim_end_matches('/')]))
        .await
        .map(drop)
}

pub(super) async fn hard(
    call: &Call<'_>,
    mut look: Look,
    attributes: &Attributes,
) -> Result<Reply> {
    let Some(src) = call.text("src") else {
        ensure!(look.state() == "hard", "src is required for creating new hardlinks");
        let path = look.path.clone();
        return Ok(file::finish(call, look, false, "hard", attributes).await?.with("dest", path));
    };
    let source = call.look(src, Also::Nothing).await?;
    let source = source.seen(call.flag("follow")).filter(|_| source.entry.is_some());
    let source = source.with_context(|| format!("src does not exist: {src}"))?;
    if look.is_folder() {
        look = call.look(&join(&look.path, base_name(src)), Also::Nothing).await?;
    }
    let path = look.path.clone();
    // Ansible takes a symbolic link to `src` for the link that is wanted, and replaces any other without `force`.
    let differs = match &look.link {
        Some(link) => link.text != src,
        None => {
            look.own().is_none_or(|own| (own.device, own.inode) != (source.device, source.inode))
        }
    };
    if differs {
        ensure!(
            call.flag("force") || ["absent", "link"].contains(&look.state()),
            "Cannot link, {} exists at destination {path}",
            look.state()
        );
        make(call, &source.path, &path, false).await?;
    }
    Ok(file::finish(call, look, differs, "hard", attributes)
        .await?
        .with("dest", path)
        .with("src", src))
}
