//! `copy`.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_events::Diff;
use muster_inventory::{Value, bytes_of, read_bytes};

use super::look::{Also, Kind, Look, base_name, join};
use super::put::Inheritance;
use super::registered_diff::{self, States};
use super::{Attributes, Content, Writing, copy_remote_tree, copy_tree};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const COPY: Spec = module(
    "copy",
    "src content:raw dest:path! backup:bool force:bool=yes directory_mode:raw remote_src:bool follow:bool \
     local_follow:bool checksum validate decrypt:bool=yes +files",
    |call| Box::pin(copy(call)),
);

async fn copy(call: &Call<'_>) -> Result<Reply> {
    let dest = call.word("dest");
    let writing = Writing::with_attributes(call, Attributes::of_copy(call)?)?;
    ensure!(!dest.is_empty(), "dest is required");
    let placing =
        Placing { dest, name: call.filled("src").map(base_name), follow: call.flag("follow") };
    let Some(src) = call.filled("src") else {
        let content = call.value("content").context("src (or content) is required")?;
        let is_data = content.as_map().is_some() || content.as_list().is_some();
        let text = if is_data { content.to_python_json()? } else { content.to_string() };
        // Ansible keeps `content` in a private temporary file, whose mode is the one that is preserved.
        let writing = preserving(call, &writing, 0o600);
        return placing.upload(call, &writing, &Content::Bytes(bytes_of(&text)), dest).await;
    };
    ensure!(!call.has("content"), "src and content are mutually exclusive");
    if call.flag("remote_src") {
        return from_host(call, &call.host_path(src).await?, &writing).await;
    }
    let path = call.vars().find_file("files", src)?;
    if path.is_dir() {
        return copy_tree::from_controller(call, &path, names_contents(src), &writing).await;
    }
    let writing = preserving(call, &writing, path.metadata()?.permissions().mode());
    let source = path.display().to_string();
    let reply = placing.upload(call, &writing, &local_content(call, &path)?, &source).await?;
    Ok(reply.with("src", source))
}

/// Whether `src` stands for what is in a folder of the controller's, and not for the folder.
fn names_contents(src: &str) -> bool {
    // Ansible drops a final dot from an absolute path only.
    src.ends_with('/') || base_name(src) == "." && !src.starts_with(['/', '~'])
}

async fn from_host(call: &Call<'_>, src: &str, writing: &Writing) -> Result<Reply> {
    let source = call.look(src, Also::Nothing).await?;
    let entry = source.entry.as_ref().with_context(|| format!("Source {src} not found"))?;
    let mut writing = preserving(call, writing, entry.mode());
    if source.is_folder() {
        return copy_remote_tree::from_host(call, src, &writing).await;
    }
    ensure!(entry.is(Kind::File), "Cannot copy invalid source '{src}': not a file");
    let placing = Placing {
        dest: call.word("dest"),
        name: Some(base_name(src)),
        follow: call.flag("follow"),
    };
    let look = placing.look(call).await?;
    // A file that takes another's place has its source's mode, but a new one has the umask's.
    writing.new_mode = Some(if look.own().is_some() { entry.mode() } else { 0o666 & !look.umask });
    writing.inheritance = Inheritance::Source;
    let reply = placing.write(call, &writing, look, &Content::Remote(src.into())).await?;
    Ok(reply.with("src", src))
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

/// Where a file is to be copied to.
pub(super) struct Placing<'a> {
    pub dest: &'a str,
    /// The file's name, if `dest` turns out to be a folder.
    pub name: Option<&'a str>,
    pub follow: bool,
}

impl Placing<'_> {
    pub async fn place(
        &self,
        call: &Call<'_>,
        writing: &Writing,
        content: &Content,
    ) -> Result<Reply> {
        self.write(call, writing, self.look(call).await?, content).await
    }

    /// Like [`Self::place`], with the `diff` of one file from the controller.
    pub async fn upload(
        &self,
        call: &Call<'_>,
        writing: &Writing,
        content: &Content,
        source: &str,
    ) -> Result<Reply> {
        let look = self.look(call).await?;
        if self.is_kept(call, &look) {
            return self.write(call, writing, look, content).await;
        }
        let reply = self.write(call, writing, look.clone(), content).await?;
        // Only a write reports this sum.
        let diff: Value = if reply.values.contains_key("md5sum") {
            let shape = |diff: &Diff| {
                registered_diff::of_copy(&diff.path, source, diff.before.as_deref(), &diff.after)
            };
            reply.diffs.iter().map(shape).collect()
        } else {
            let mut states = States::of_path(look.real_path());
            states.note_attributes(&look, &reply);
            states.into_map().into()
        };
        Ok(reply.with("diff", diff))
    }

    async fn look(&self, call: &Call<'_>) -> Result<Look> {
        let inside = || {
            let path = self.name.map(|name| join(self.dest, name));
            path.context("can not use content with a dir as dest")
        };
        let has_slash = self.dest.ends_with('/');
        let first = if has_slash { inside()? } else { self.dest.into() };
        let mut look = call.look(&first, Also::Checksum).await?;
        if look.is_folder() && !has_slash {
            look = call.look(&inside()?, Also::Checksum).await?;
        }
        ensure!(!look.is_folder(), "{} is a directory", look.path);
        match &look.link {
            Some(link) if self.follow && look.entry.is_some() => {
                call.look(&link.real, Also::Checksum).await
            }
            _ => Ok(look),
        }
    }

    fn is_kept(&self, call: &Call<'_>, look: &Look) -> bool {
        !call.flag("force") && look.seen(self.follow || call.flag("remote_src")).is_some()
    }

    /// A link that is still in `look` is replaced: it is not to be followed, or leads nowhere.
    async fn write(
        &self,
        call: &Call<'_>,
        writing: &Writing,
        mut look: Look,
        content: &Content,
    ) -> Result<Reply> {
        if self.is_kept(call, &look) {
            return Ok(Reply::new(false).with("dest", &look.path));
        }
        if let Some(expected) = call.filled("checksum") {
            ensure!(
                content.checksums(call, Some(expected)).await?.0 == expected,
                "Copied file does not match the expected checksum. Transfer failed."
            );
        }
        if self.dest.ends_with('/') && !look.missing_folders().is_empty() {
            let attributes = writing.attributes.for_folders(call.value("directory_mode"))?;
            Writing::make_folders(call, &look, &attributes).await?;
            look = call.look(&look.path, Also::Nothing).await?;
        }
        writing.converge(call, &look, false, content).await
    }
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
    let mut start = [0; 256];
    let is_vault =
        file.read_exact(&mut start).is_ok() && muster_inventory::vault_text(&start).is_some();
    if is_vault || file.metadata()?.len() <= LARGEST_HELD {
        read_source(call, path).map(Content::Bytes)
    } else {
        Ok(Content::Local(path.into()))
    }
}
