//! Writing a file on the host: beside its target, checked, and then renamed into place.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use muster_inventory::text_from;
use muster_tasks::{Fields, Supervision};

use super::attributes::{AttributeArgs, Attributes, octal, ownership};
use super::path_info::{Entry, Extra, Kind, PathInfo, folder_of};
use super::privacy::is_private;
use crate::digest::{random_hex, sha1, sha1_and_md5_of};
use crate::program::{CommandResult, split_words};
use crate::reply::MAX_DIFF_SIZE;
use crate::{Call, Reply};

pub(crate) enum Content {
    Bytes(Vec<u8>),
    /// A file on the controller, too large to hold in memory for each host.
    Local(PathBuf),
    /// A file on the host.
    Remote(String),
}

impl Content {
    /// The content's SHA-1 and MD5. Only a write reports the MD5, so the host does not compute it
    /// if the SHA-1 equals `known`, or if nothing reads the task's result.
    pub async fn checksums(
        &self,
        call: &Call<'_>,
        known: Option<&str>,
    ) -> Result<(String, String)> {
        match self {
            Self::Bytes(bytes) => Ok((sha1(bytes), crate::digest::md5(bytes))),
            Self::Local(path) => sha1_and_md5_of(path).await,
            Self::Remote(path) => {
                let script = call
                    .file_script(include_str!("sums.sh"))
                    .var("KNOWN", known.unwrap_or_default())
                    .flag("WITH_MD5", call.task.is_result_read);
                let found = call.probe(script.args([path])).await?;
                let sum = |name| found.words(name).into_iter().next().unwrap_or_default();
                Ok((sum("sha1"), sum("md5")))
            }
        }
    }

    pub(super) async fn for_diff(&self, call: &Call<'_>) -> Result<String> {
        Ok(match self {
            Self::Bytes(bytes) => text_from(bytes),
            Self::Local(_) => "\0".into(),
            Self::Remote(path) => {
                let start = call
                    .script(r#"head -c "$1" "$2""#)
                    .args([&(MAX_DIFF_SIZE + 1).to_string(), path]);
                text_from(&call.target()?.read_bytes(start).await?)
            }
        })
    }
}

/// Where a written file gets the attributes that the task does not give.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Inheritance {
    /// The attributes come from the file that is replaced. A replaced link passes none on.
    #[default]
    Replaced,
    /// The attributes come from the file that is replaced, or from the target of a replaced link.
    LinkTarget,
    /// The times and extended attributes come from the source file on the host. Nothing comes from
    /// the file that is replaced.
    Source,
}

/// Whether a file that cannot be replaced, such as a container's `/etc/hosts`, may be overwritten
/// in place.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum InPlace {
    #[default]
    Refused,
    Allowed,
    /// `ANSIBLE_UNSAFE_WRITES` in the module's environment on the host decides.
    ByEnvironment,
}

/// Writes a file on the host, with these attributes and options.
#[derive(Clone, Default)]
pub(crate) struct FileWriter {
    pub attributes: Attributes,
    /// The mode for a file that has to be written, if `attributes` has no mode.
    pub new_mode: Option<u32>,
    pub inheritance: Inheritance,
    pub backup: bool,
    pub validate: Option<String>,
    pub in_place: InPlace,
    /// Whether the task has a `directory_mode`, which may keep other users out of new folders.
    pub has_directory_mode: bool,
}

impl From<Attributes> for FileWriter {
    fn from(attributes: Attributes) -> Self {
        Self { attributes, ..Self::default() }
    }
}

impl FileWriter {
    pub fn with_backup(backup: bool) -> Self {
        Self { backup, ..Self::default() }
    }

    /// A writer for a task's file attributes, `backup` and `validate`.
    pub fn from_args(args: &AttributeArgs, backup: bool, validate: Option<&str>) -> Result<Self> {
        Self::with_attributes(Attributes::from_args(args)?, args, backup, validate)
    }

    /// Like [`Self::from_args`], for a module that handles `mode: preserve` itself.
    pub(super) fn for_copy(
        args: &AttributeArgs,
        backup: bool,
        validate: Option<&str>,
    ) -> Result<Self> {
        Self::with_attributes(Attributes::for_copy(args)?, args, backup, validate)
    }

    fn with_attributes(
        attributes: Attributes,
        args: &AttributeArgs,
        backup: bool,
        validate: Option<&str>,
    ) -> Result<Self> {
        let validate = validate.filter(|line| !line.is_empty());
        if let Some(line) = validate {
            ensure!(line.contains("%s"), "validate must contain %s: {line}");
        }
        Ok(Self {
            attributes,
            backup,
            validate: validate.map(str::to_owned),
            in_place: match args.unsafe_writes {
                Some(true) => InPlace::Allowed,
                Some(false) => InPlace::Refused,
                None => InPlace::ByEnvironment,
            },
            ..Self::default()
        })
    }

    /// Creates the missing parent folders of the inspected path, and applies `attributes` to them.
    pub async fn make_folders(
        call: &Call<'_>,
        info: &PathInfo,
        attributes: &Attributes,
    ) -> Result<()> {
        let made = call.make_parent_folders(info).await?;
        attributes.apply_to_paths(call, &made, info.umask).await.map(drop)
    }

    /// The file whose attributes the new one takes.
    fn old_entry<'l>(&self, info: &'l PathInfo, follow: bool) -> Option<&'l Entry> {
        match self.inheritance {
            Inheritance::Replaced => info.stat(follow).filter(|entry| !entry.is(Kind::Link)),
            Inheritance::LinkTarget => info.entry.as_ref(),
            Inheritance::Source => None,
        }
    }

    /// The mode that the new file is given. `None` leaves it to the umask.
    fn mode_for(&self, info: &PathInfo, follow: bool) -> Option<u32> {
        let old_entry = self.old_entry(info, follow);
        let inherited = self.new_mode.or(old_entry.map(Entry::mode));
        let start =
            self.attributes.mode_after_chown(old_entry, inherited.unwrap_or(0o666 & !info.umask));
        let wanted = self.attributes.mode.as_ref();
        wanted.map(|mode| mode.applied_to(start, false, info.umask)).or(inherited)
    }

    /// Whether a diff of this write shows what other users of the host may not read.
    pub async fn is_private(&self, call: &Call<'_>, info: &PathInfo, follow: bool) -> Result<bool> {
        let new_mode = self.mode_for(info, follow).unwrap_or(0o666 & !info.umask);
        is_private(call, info, new_mode, self.has_directory_mode).await
    }

    /// Writes `content` over the inspected path, or with `follow` over the file that it links to.
    /// Check mode skips it.
    pub async fn put(
        &self,
        call: &Call<'_>,
        info: &PathInfo,
        follow: bool,
        content: &Content,
    ) -> Result<Reply> {
        let Some(permit) = call.task.gate.pass() else { return Ok(Reply::new(true)) };
        let path = if follow { info.real_path() } else { &info.path };
        ensure!(
            info.missing_folders().is_empty(),
            "Destination directory {} does not exist",
            folder_of(path)
        );
        let is_replaceable = |entry: &Entry| entry.is(Kind::File) || entry.is(Kind::Link);
        ensure!(info.stat(follow).is_none_or(is_replaceable), "{path} is not a regular file");
        let old_entry = self.old_entry(info, follow);
        let attributes = self.attributes.with_numeric_ids(call).await?;
        let mode = self.mode_for(info, follow);
        let inherits_set_id =
            attributes.mode.is_none() && mode.is_some_and(|mode| mode & 0o6000 != 0);
        let placeholder = random_hex()?;
        let validate_line = self.validate.as_ref().map(|line| {
            line.split("%%")
                .map(|part| part.replace("%s", &placeholder))
                .collect::<Vec<_>>()
                .join("%")
        });
        let mut validate_words = Vec::new();
        for word in split_words(&validate_line.unwrap_or_default())? {
            validate_words.push(call.expand(&word).await?);
        }
        let old_owner =
            old_entry.map(|entry| format!("{}:{}", entry.uid, entry.gid)).unwrap_or_default();
        let script = call
            .file_script(include_str!("put.sh"))
            .var("DEST", path)
            .var("FOLDER", folder_of(path))
            .var("OLD_OWNER", old_owner)
            .var("OWNER", ownership(&attributes.owner, &attributes.group))
            .var("MODE", octal(mode))
            .var("NEW", &placeholder)
            .var("SOURCE", if let Content::Remote(source) = content { source } else { "" })
            .flag("INHERITS_SET_ID", inherits_set_id)
            .flag("BACKUP", self.backup)
            .flag("IN_PLACE", self.in_place == InPlace::Allowed)
            .flag("BY_ENVIRONMENT", self.in_place == InPlace::ByEnvironment)
            .flag("LIKE_SOURCE", self.inheritance == Inheritance::Source)
            .args(validate_words);
        let supervision =
            if self.validate.is_some() { Supervision::Foreign } else { Supervision::Watched };
        let output = match content {
            Content::Remote(_) => {
                call.target()?.run(permit, Call::command(script, supervision)).await?
            }
            Content::Bytes(bytes) => {
                let script = script.var("SIZE", bytes.len());
                let command = Call::command(script, supervision).stdin(bytes.clone());
                call.target()?.run(permit, command).await?
            }
            Content::Local(source) => {
                let mut file = tokio::fs::File::open(source)
                    .await
                    .with_context(|| format!("cannot read {}", source.display()))?;
                let script = script.var("SIZE", file.metadata().await?.len());
                call.target()?
                    .run_from(permit, Call::command(script, supervision), &mut file)
                    .await?
            }
        };
        let output = output.success()?;
        let found = Fields::parse(&output.stdout);
        if let Some(rc) = found.number("invalid") {
            let result = CommandResult {
                rc,
                stdout: found.text("validator_output"),
                stderr: text_from(&output.stderr),
            };
            let message = format!("failed to validate: rc:{rc} error:{}", result.stderr);
            return Err(result.failure(message).with("exit_status", rc).into_error());
        }
        let written = PathInfo::read(path, &found)?;
        let mut reply = if found.has("overwritten") {
            // The old file is still there, with its old attributes.
            attributes.apply(call, &written, true).await?.with("changed", true)
        } else {
            attributes.apply_flags_and_context(call, path).await?;
            Reply::new(true).with_all(written.summary())
        };
        reply.values.extend(found.filled("backup").map(|name| ("backup_file".into(), name.into())));
        Ok(reply)
    }

    /// Ensures that the inspected path holds `content`. `info` must include the file's checksum.
    pub async fn converge(
        &self,
        call: &Call<'_>,
        info: &PathInfo,
        follow: bool,
        content: &Content,
    ) -> Result<Reply> {
        // There is no old file to compare with, so a large file is uploaded while its checksums are
        // computed.
        if info.sha1.is_none() && !call.task.diff && matches!(content, Content::Local(_)) {
            let (put, (sha1, md5)) = tokio::try_join!(
                self.put(call, info, follow, content),
                content.checksums(call, None)
            )?;
            return Ok(put.with("md5sum", md5).with("dest", &info.path).with("checksum", sha1));
        }
        let current_sha1 = info.sha1.as_deref().filter(|_| follow || info.link.is_none());
        let (sha1, md5) = content.checksums(call, current_sha1).await?;
        let reply = if current_sha1 == Some(&sha1) {
            self.attributes.apply(call, info, follow).await?.with("path", &info.path)
        } else {
            let mut with_diff = Reply::new(true);
            if call.task.diff {
                let before = match info.sha1 {
                    Some(_) => Some(Content::Remote(info.path.clone()).for_diff(call).await?),
                    None => None,
                };
                let after = content.for_diff(call).await?;
                let is_private = self.is_private(call, info, follow).await?;
                with_diff.add_file_diff(&info.path, before.as_deref(), &after, is_private);
            }
            with_diff
                .with_all(self.put(call, info, follow, content).await?.values)
                .with("md5sum", md5)
        };
        Ok(reply.with("dest", &info.path).with("checksum", sha1))
    }

    /// Like [`Self::converge`], but a link is replaced unless its target already holds `content`.
    /// The new file then takes the attributes of the link's target.
    pub async fn converge_over_link(
        &self,
        call: &Call<'_>,
        info: &PathInfo,
        content: &Content,
    ) -> Result<Reply> {
        let follow = info.link.is_some()
            && info.sha1 == Some(content.checksums(call, info.sha1.as_deref()).await?.0);
        let writer = Self { inheritance: Inheritance::LinkTarget, ..self.clone() };
        writer.converge(call, info, follow, content).await
    }

    /// Ensures that `path` holds `bytes`, and creates its parent folders. It is for a module that
    /// generates a whole file.
    pub async fn ensure_content(
        &self,
        call: &Call<'_>,
        path: &str,
        bytes: Vec<u8>,
    ) -> Result<Reply> {
        let info = call.inspect(path, Extra::Checksum).await?;
        Self::make_folders(call, &info, &Attributes::default()).await?;
        self.converge(call, &info, true, &Content::Bytes(bytes)).await
    }
}
