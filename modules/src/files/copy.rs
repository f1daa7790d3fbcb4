//! `copy`.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use muster_events::Diff;
use muster_inventory::{Value, bytes_of, read_bytes, vault_text};

use super::path_info::{Extra, Kind, PathInfo, base_name, join};
use super::put::Inheritance;
use super::registered_diff::{self, StateDiff};
use super::{AttributeArgs, Content, FileWriter, copy_remote_tree, copy_tree};
use crate::arguments::{HostPath, TextField, arguments};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const COPY: Spec = module!("copy", CopyArgs, copy);

arguments! {
    pub(super) struct CopyArgs {
        src: Option<String>,
        content: Option<Value>,
        dest: Option<HostPath>,
        backup: bool,
        pub force: bool = true,
        pub directory_mode: Option<Value>,
        remote_src: bool,
        pub follow: bool,
        pub local_follow: Option<bool>,
        pub checksum: Option<String>,
        validate: Option<String>,
        pub decrypt: bool = true,
        pub file_attributes: AttributeArgs,
    }
}

impl CopyArgs {
    pub fn dest(&self) -> &str {
        self.dest.or_empty()
    }

    /// The task's `dest`. `name` is the file's name, if `dest` turns out to be a folder.
    pub fn destination<'a>(&'a self, name: Option<&'a str>) -> Destination<'a> {
        Destination {
            dest: self.dest(),
            name,
            follow: self.follow,
            force: self.force,
            remote_src: self.remote_src,
            checksum: self.checksum.non_empty(),
            directory_mode: self.directory_mode.as_ref(),
        }
    }
}

async fn copy(call: &Call<'_>, args: &CopyArgs) -> Result<Reply> {
    let dest = args.dest();
    let mut writer =
        FileWriter::for_copy(&args.file_attributes, args.backup, args.validate.as_deref())?;
    writer.has_directory_mode = args.directory_mode.is_some();
    ensure!(!dest.is_empty(), "dest is required");
    let destination = args.destination(args.src.non_empty().map(base_name));
    let Some(src) = args.src.non_empty() else {
        let content = args.content.as_ref().context("src (or content) is required")?;
        let is_data = content.as_map().is_some() || content.as_list().is_some();
        let text = if is_data { content.to_python_json()? } else { content.to_string() };
        // Ansible keeps `content` in a private temporary file, whose mode is the one that is
        // preserved.
        let writer = with_preserved_mode(&args.file_attributes, &writer, 0o600);
        return destination.upload(call, &writer, &Content::Bytes(bytes_of(&text)), dest).await;
    };
    ensure!(args.content.is_none(), "src and content are mutually exclusive");
    if args.remote_src {
        return from_host(call, args, &call.host_path(src).await?, &writer).await;
    }
    let path = call.vars().find_file("files", src)?;
    if path.is_dir() {
        return copy_tree::from_controller(call, args, &path, means_contents_only(src), &writer)
            .await;
    }
    let writer =
        with_preserved_mode(&args.file_attributes, &writer, path.metadata()?.permissions().mode());
    let source = path.display().to_string();
    let content = local_content(call, &path, args.decrypt)?;
    let reply = destination.upload(call, &writer, &content, &source).await?;
    Ok(reply.with("src", source))
}

/// Whether `src` means the contents of a folder on the controller, and not the folder itself.
fn means_contents_only(src: &str) -> bool {
    // Ansible drops a final dot from an absolute path only.
    src.ends_with('/') || base_name(src) == "." && !src.starts_with(['/', '~'])
}

async fn from_host(
    call: &Call<'_>,
    args: &CopyArgs,
    src: &str,
    writer: &FileWriter,
) -> Result<Reply> {
    let source = call.inspect(src, Extra::Nothing).await?;
    let entry = source.entry.as_ref().with_context(|| format!("Source {src} not found"))?;
    let mut writer = with_preserved_mode(&args.file_attributes, writer, entry.mode());
    if source.is_folder() {
        return copy_remote_tree::from_host(call, args, src, &writer).await;
    }
    ensure!(entry.is(Kind::File), "Cannot copy invalid source '{src}': not a file");
    let destination = args.destination(Some(base_name(src)));
    let info = destination.inspect(call).await?;
    // A file that replaces another gets its source's mode, but a new file gets its mode from the
    // umask.
    writer.new_mode = Some(if info.lstat().is_some() { entry.mode() } else { 0o666 & !info.umask });
    writer.inheritance = Inheritance::Source;
    let reply = destination.write(call, &writer, info, &Content::Remote(src.into())).await?;
    Ok(reply.with("src", src))
}

/// Returns a writer that sets `mode`, if the task has `mode: preserve`.
pub(super) fn with_preserved_mode(
    args: &AttributeArgs,
    writer: &FileWriter,
    mode: u32,
) -> FileWriter {
    let mut writer = writer.clone();
    if args.preserves_mode() {
        writer.attributes = writer.attributes.with_mode(mode & 0o7777);
    }
    writer
}

/// Where a file is to be copied to.
pub(super) struct Destination<'a> {
    pub dest: &'a str,
    /// The file's name, if `dest` turns out to be a folder.
    pub name: Option<&'a str>,
    pub follow: bool,
    /// Whether a file that exists is replaced.
    pub force: bool,
    pub remote_src: bool,
    /// The SHA-1 that the content must have.
    pub checksum: Option<&'a str>,
    pub directory_mode: Option<&'a Value>,
}

impl Destination<'_> {
    pub async fn copy(
        &self,
        call: &Call<'_>,
        writer: &FileWriter,
        content: &Content,
    ) -> Result<Reply> {
        self.write(call, writer, self.inspect(call).await?, content).await
    }

    /// Like [`Self::copy`], for a single file from the controller. It also sets the result's
    /// `diff`.
    pub async fn upload(
        &self,
        call: &Call<'_>,
        writer: &FileWriter,
        content: &Content,
        source: &str,
    ) -> Result<Reply> {
        let info = self.inspect(call).await?;
        if self.keeps_existing(&info) {
            return self.write(call, writer, info, content).await;
        }
        let reply = self.write(call, writer, info.clone(), content).await?;
        // The reply has `md5sum` only if the file was written.
        let is_written = reply.values.contains_key("md5sum");
        let diff: Value = if is_written || !StateDiff::is_returned(call) {
            let to_map = |diff: &Diff| {
                registered_diff::for_copy(&diff.path, source, diff.before.as_deref(), &diff.after)
            };
            reply.diffs.iter().filter(|_| is_written).map(to_map).collect()
        } else {
            let mut state_diff = StateDiff::for_path(info.real_path());
            state_diff.record_attributes(&info, &reply);
            state_diff.into_map().into()
        };
        Ok(reply.with("diff", diff))
    }

    async fn inspect(&self, call: &Call<'_>) -> Result<PathInfo> {
        let path_in_folder = || {
            let path = self.name.map(|name| join(self.dest, name));
            path.context("can not use content with a dir as dest")
        };
        let has_slash = self.dest.ends_with('/');
        let first = if has_slash { path_in_folder()? } else { self.dest.into() };
        let mut info = call.inspect(&first, Extra::Checksum).await?;
        if info.is_folder() && !has_slash {
            info = call.inspect(&path_in_folder()?, Extra::Checksum).await?;
        }
        ensure!(!info.is_folder(), "{} is a directory", info.path);
        match &info.link {
            Some(link) if self.follow && info.entry.is_some() => {
                call.inspect(&link.real, Extra::Checksum).await
            }
            _ => Ok(info),
        }
    }

    fn keeps_existing(&self, info: &PathInfo) -> bool {
        !self.force && info.stat(self.follow || self.remote_src).is_some()
    }

    /// Writes `content` to the inspected path. If `info` is still a link here, the link is
    /// replaced, because it is either dangling or not to be followed.
    async fn write(
        &self,
        call: &Call<'_>,
        writer: &FileWriter,
        mut info: PathInfo,
        content: &Content,
    ) -> Result<Reply> {
        if self.keeps_existing(&info) {
            return Ok(Reply::new(false).with("dest", &info.path));
        }
        if let Some(expected) = self.checksum {
            ensure!(
                content.checksums(call, Some(expected)).await?.0 == expected,
                "Copied file does not match the expected checksum. Transfer failed."
            );
        }
        if self.dest.ends_with('/') && !info.missing_folders().is_empty() {
            let attributes = writer.attributes.for_folders(self.directory_mode)?;
            FileWriter::make_folders(call, &info, &attributes).await?;
            info = call.inspect(&info.path, Extra::Nothing).await?;
        }
        writer.converge(call, &info, false, content).await
    }
}

/// Reads a file on the controller. A vault is decrypted if `decrypt` is set.
pub(crate) fn read_source(call: &Call<'_>, path: &Path, decrypt: bool) -> Result<Vec<u8>> {
    let bytes = read_bytes(path)?;
    let loader = call.vars().variables().inventory().loader();
    match if decrypt { loader.open_vault(&bytes) } else { Ok(None) } {
        Ok(opened) => Ok(opened.unwrap_or(bytes)),
        Err(error) if error.to_string().contains("no vault password") => {
            // Playbooks compare the whole message, so the advice goes in a warning.
            call.warn(format!("{}: {error}", path.display()));
            bail!("A vault password or secret must be specified to decrypt {}", path.display())
        }
        Err(error) => Err(error.context(format!("cannot read {}", path.display()))),
    }
}

pub(super) fn local_content(call: &Call<'_>, path: &Path, decrypt: bool) -> Result<Content> {
    const MAX_SIZE_IN_MEMORY: u64 = 256 << 10;
    let mut file =
        std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut start = [0; 256];
    let is_vault = file.read_exact(&mut start).is_ok() && vault_text(&start).is_some();
    if is_vault || file.metadata()?.len() <= MAX_SIZE_IN_MEMORY {
        read_source(call, path, decrypt).map(Content::Bytes)
    } else {
        Ok(Content::Local(path.into()))
    }
}
