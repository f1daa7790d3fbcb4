//! `copy`.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, bytes_of, read_bytes};

use super::look::{Also, base_name, join};
use super::{Content, Writing, copy_tree};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const COPY: Spec = module(
    "copy",
    "src content:raw dest:path! backup:bool force:bool=yes directory_mode:raw remote_src:bool follow:bool \
     local_follow:bool=yes checksum validate decrypt:bool=yes +files",
    |call| Box::pin(copy(call)),
);

async fn copy(call: &Call<'_>) -> Result<Reply> {
    let (dest, writing) = (call.word("dest"), Writing::of(call)?);
    ensure!(!dest.is_empty(), "dest is required");
    let Some(src) = call.filled("src") else {
        let content = call.value("content").context("src (or content) is required")?;
        let is_data = content.as_map().is_some() || content.as_list().is_some();
        let text = if is_data { content.to_python_json()? } else { content.to_string() };
        return place(call, &writing, dest, None, &Content::Bytes(bytes_of(&text))).await;
    };
    ensure!(!call.has("content"), "src and content are mutually exclusive");
    if call.flag("remote_src") {
        let src = call.host_path(src).await?;
        let look = call.look(&src, Also::Nothing).await?;
        let entry = look.entry.as_ref().with_context(|| format!("Source {src} not found"))?;
        if look.is_folder() {
            return copy_tree::from_host(call, &src, &writing).await;
        }
        let reply = place(
            call,
            &preserving(call, &writing, entry.mode()),
            dest,
            Some(base_name(&src)),
            &Content::Remote(src.clone()),
        )
        .await?;
        return Ok(reply.with("src", src));
    }
    let path = call.vars().find_file("files", src)?;
    if path.is_dir() {
        return copy_tree::from_controller(call, &path, src.ends_with('/'), &writing).await;
    }
    let writing = preserving(call, &writing, path.metadata()?.permissions().mode());
    Ok(place(call, &writing, dest, Some(base_name(src)), &local_content(call, &path)?)
        .await?
        .with("src", path.display().to_string()))
}

/// Honours `mode: preserve`.
pub(super) fn preserving(call: &Call<'_>, writing: &Writing, mode: u32) -> Writing {
    match call.value("mode").and_then(Value::as_str) {
        Some("preserve") => Writing {
            attributes: writing.attributes.clone().with_mode(mode & 0o7777),
            ..writing.clone()
        },
        _ => writing.clone(),
    }
}

/// Puts `content` at `dest`, or under `name` if that is a folder.
pub(super) async fn place(
    call: &Call<'_>,
    writing: &Writing,
    dest: &str,
    name: Option<&str>,
    content: &Content,
) -> Result<Reply> {
    let inside =
        || name.map(|name| join(dest, name)).context("can not use content with a dir as dest");
    let mut look = call
        .look(&if dest.ends_with('/') { inside()? } else { dest.into() }, Also::Checksum)
        .await?;
    if look.is_folder() && !dest.ends_with('/') {
        look = call.look(&inside()?, Also::Checksum).await?;
    }
    ensure!(!look.is_folder(), "{} is a directory", look.path);
    if !call.flag("force") && look.seen(call.flag("follow")).is_some() {
        return Ok(Reply::new(false).with("dest", &look.path));
    }
    if let Some(expected) = call.filled("checksum") {
        ensure!(
            content.checksums(call, Some(expected)).await?.0 == expected,
            "Copied file does not match the expected checksum. Transfer failed."
        );
    }
    if dest.ends_with('/') && !look.missing_folders().is_empty() {
        Writing::make_folders(
            call,
            &look,
            &writing.attributes.for_folders(call.value("directory_mode"))?,
        )
        .await?;
        look = call.look(&look.path, Also::Nothing).await?;
    }
    writing.converge(call, &look, call.flag("follow"), content).await
}

/// A file of the controller's, decrypted if it is a vault and the task does not say otherwise.
pub(crate) fn read_source(call: &Call<'_>, path: &Path) -> Result<Vec<u8>> {
    let bytes = read_bytes(path)?;
    let loader = call.vars().variables().inventory().loader();
    let opened = if call.flag("decrypt") { loader.open_vault(&bytes) } else { Ok(None) };
    Ok(opened.with_context(|| format!("cannot read {}", path.display()))?.unwrap_or(bytes))
}

pub(super) fn local_content(call: &Call<'_>, path: &Path) -> Result<Content> {
    const LARGEST_HELD: u64 = 256 << 10;
    let mut file =
        std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut start = [0; 14];
    let is_vault = file.read_exact(&mut start).is_ok() && start == *b"$ANSIBLE_VAULT";
    if is_vault || file.metadata()?.len() <= LARGEST_HELD {
        read_source(call, path).map(Content::Bytes)
    } else {
        Ok(Content::Local(path.into()))
    }
}
