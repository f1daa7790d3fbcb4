//! Writing a file on the host: beside its target, checked, and then renamed into place.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use muster_inventory::text_from;
use muster_tasks::{Care, Fields};

use super::attributes::{Attributes, octal, ownership};
use super::look::{Also, Entry, Kind, Look, folder_of};
use super::privacy::is_private;
use crate::digest::{random_word, sha1, sha1_and_md5_of};
use crate::program::{Ran, split_words};
use crate::reply::LARGEST_DIFF;
use crate::{Call, Reply};

pub(crate) enum Content {
    Bytes(Vec<u8>),
    /// A file on the controller, too large to hold in memory for each host.
    Local(PathBuf),
    /// A file on the host.
    Remote(String),
}

impl Content {
    /// SHA-1 and MD5. Only a write reports the second, so the host is spared it if the first is `known`,
    /// or if nothing reads the result.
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
                    .flag("WITH_MD5", call.setting.is_result_read);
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
                    .args([&(LARGEST_DIFF + 1).to_string(), path]);
                text_from(&call.target()?.read_bytes(start).await?)
            }
        })
    }
}

/// Where a written file gets the attributes that the task does not give.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Inheritance {
    /// From the file that it replaces. A link has none to give.
    #[default]
    Replaced,
    /// From the file that it replaces, or that the link which it replaces leads to.
    LinkTarget,
    /// Its times and extended attributes from its source on the host, and nothing from what it replaces.
    Source,
}

/// How a file is written.
#[derive(Clone, Default)]
pub(crate) struct Writing {
    pub attributes: Attributes,
    /// For a file that has to be written, if `attributes` has no mode.
    pub new_mode: Option<u32>,
    pub inheritance: Inheritance,
    pub backup: bool,
    pub validate: Option<String>,
    /// It may be overwritten where it cannot be replaced, as a container's `/etc/hosts` cannot.
    pub in_place: bool,
}

impl From<Attributes> for Writing {
    fn from(attributes: Attributes) -> Self {
        Self { attributes, ..Self::default() }
    }
}

impl Writing {
    /// From `+files`, `backup` and `validate`.
    pub fn of(call: &Call<'_>) -> Result<Self> {
        Self::with_attributes(call, Attributes::of(call)?)
    }

    pub(super) fn with_attributes(call: &Call<'_>, attributes: Attributes) -> Result<Self> {
        let validate = call.filled("validate").map(str::to_owned);
        ensure!(
            validate.as_ref().is_none_or(|line| line.contains("%s")),
            "validate must contain %s: {}",
            call.word("validate")
        );
        Ok(Self {
            attributes,
            new_mode: None,
            inheritance: Inheritance::Replaced,
            backup: call.flag("backup"),
            validate,
            in_place: call.flag("unsafe_writes"),
        })
    }

    /// Makes the folders above `look` that are missing, with `attributes`.
    pub async fn make_folders(call: &Call<'_>, look: &Look, attributes: &Attributes) -> Result<()> {
        let made = call.make_folders_above(look).await?;
        attributes.settle_paths(call, &made, look.umask).await.map(drop)
    }

    /// The file whose attributes the new one takes.
    fn former<'l>(&self, look: &'l Look, follow: bool) -> Option<&'l Entry> {
        match self.inheritance {
            Inheritance::Replaced => look.seen(follow).filter(|entry| !entry.is(Kind::Link)),
            Inheritance::LinkTarget => look.entry.as_ref(),
            Inheritance::Source => None,
        }
    }

    /// The mode that the new file is given. `None` leaves it to the umask.
    fn mode_for(&self, look: &Look, follow: bool) -> Option<u32> {
        let former = self.former(look, follow);
        let inherited = self.new_mode.or(former.map(Entry::mode));
        let start =
            self.attributes.mode_after_chown(former, inherited.unwrap_or(0o666 & !look.umask));
        let wanted = self.attributes.mode.as_ref();
        wanted.map(|mode| mode.applied_to(start, false, look.umask)).or(inherited)
    }

    /// Whether a diff of this write shows what other users of the host may not read.
    pub async fn is_private(&self, call: &Call<'_>, look: &Look, follow: bool) -> Result<bool> {
        is_private(call, look, self.mode_for(look, follow).unwrap_or(0o666 & !look.umask)).await
    }

    /// Replaces what was looked at, or with `follow` what it links to. Check mode withholds it.
    pub async fn put(
        &self,
        call: &Call<'_>,
        look: &Look,
        follow: bool,
        content: &Content,
    ) -> Result<Reply> {
        let Some(permit) = call.setting.gate.pass() else { return Ok(Reply::new(true)) };
        let path = if follow { look.real_path() } else { &look.path };
        ensure!(
            look.missing_folders().is_empty(),
            "Destination directory {} does not exist",
            folder_of(path)
        );
        let is_replaceable = |entry: &Entry| entry.is(Kind::File) || entry.is(Kind::Link);
        ensure!(look.seen(follow).is_none_or(is_replaceable), "{path} is not a regular file");
        let former = self.former(look, follow);
        let attributes = self.attributes.numbered(call).await?;
        let mode = self.mode_for(look, follow);
        let inherits_set_id =
            attributes.mode.is_none() && mode.is_some_and(|mode| mode & 0o6000 != 0);
        let stand_in = random_word()?;
        let check = self.validate.as_ref().map(|line| {
            line.split("%%").map(|part| part.replace("%s", &stand_in)).collect::<Vec<_>>().join("%")
        });
        let mut check_words = Vec::new();
        for word in split_words(&check.unwrap_or_default())? {
            check_words.push(call.expand(&word).await?);
        }
        let script = (call
            .file_script(include_str!("put.sh"))
            .var("DEST", path)
            .var("FOLDER", folder_of(path)))
        .var(
            "FORMER",
            former.map(|entry| format!("{}:{}", entry.uid, entry.gid)).unwrap_or_default(),
        )
        .var("OWNER", ownership(&attributes.owner, &attributes.group))
        .var("MODE", octal(mode))
        .var("NEW", &stand_in)
        .var("SOURCE", if let Content::Remote(source) = content { source } else { "" })
        .flag("INHERITS_SET_ID", inherits_set_id)
        .flag("BACKUP", self.backup)
        .flag("IN_PLACE", self.in_place)
        .flag("LIKE_SOURCE", self.inheritance == Inheritance::Source)
        .args(check_words);
        let care = if self.validate.is_some() { Care::Foreign } else { Care::Watched };
        let output = match content {
            Content::Remote(_) => call.target()?.run(permit, Call::command(script, care)).await?,
            Content::Bytes(bytes) => {
                call.target()?
                    .run(
                        permit,
                        Call::command(script.var("SIZE", bytes.len()), care).stdin(bytes.clone()),
                    )
                    .await?
            }
            Content::Local(source) => {
                let mut file = tokio::fs::File::open(source)
                    .await
                    .with_context(|| format!("cannot read {}", source.display()))?;
                let script = script.var("SIZE", file.metadata().await?.len());
                call.target()?.run_from(permit, Call::command(script, care), &mut file).await?
            }
        };
        let output = output.success()?;
        let found = Fields::parse(&output.stdout);
        if let Some(rc) = found.number("invalid") {
            let ran = Ran { rc, stdout: found.text("said"), stderr: text_from(&output.stderr) };
            let message = format!("failed to validate: rc:{rc} error:{}", ran.stderr);
            return Err(ran.failure(message).with("exit_status", rc).into_error());
        }
        let written = Look::read(path, &found)?;
        let mut reply = if found.has("overwritten") {
            // The old file is still there, with its old attributes.
            attributes.settle(call, &written, true).await?.with("changed", true)
        } else {
            attributes.settle_extras(call, path).await?;
            Reply::new(true).with_all(written.summary())
        };
        reply.values.extend(found.filled("backup").map(|name| ("backup_file".into(), name.into())));
        Ok(reply)
    }

    /// Makes `look`, which has its checksum, hold `content`.
    pub async fn converge(
        &self,
        call: &Call<'_>,
        look: &Look,
        follow: bool,
        content: &Content,
    ) -> Result<Reply> {
        // With nothing to compare, a large file need not wait for its sums.
        if look.sha1.is_none() && !call.setting.diff && matches!(content, Content::Local(_)) {
            let (put, (sha1, md5)) = tokio::try_join!(
                self.put(call, look, follow, content),
                content.checksums(call, None)
            )?;
            return Ok(put.with("md5sum", md5).with("dest", &look.path).with("checksum", sha1));
        }
        let kept = look.sha1.as_deref().filter(|_| follow || look.link.is_none());
        let (sha1, md5) = content.checksums(call, kept).await?;
        let reply = if kept == Some(&sha1) {
            self.attributes.settle(call, look, follow).await?.with("path", &look.path)
        } else {
            let mut shown = Reply::new(true);
            if call.setting.diff {
                let before = match look.sha1 {
                    Some(_) => Some(Content::Remote(look.path.clone()).for_diff(call).await?),
                    None => None,
                };
                let after = content.for_diff(call).await?;
                let is_private = self.is_private(call, look, follow).await?;
                shown.add_file_diff(&look.path, before.as_deref(), &after, is_private);
            }
            shown.with_all(self.put(call, look, follow, content).await?.values).with("md5sum", md5)
        };
        Ok(reply.with("dest", &look.path).with("checksum", sha1))
    }

    /// Like [`Self::converge`], where a link is replaced unless it leads to `content` already.
    /// The new file then takes the attributes of the link's target.
    pub async fn converge_over_link(
        &self,
        call: &Call<'_>,
        look: &Look,
        content: &Content,
    ) -> Result<Reply> {
        let follow = look.link.is_some()
            && look.sha1 == Some(content.checksums(call, look.sha1.as_deref()).await?.0);
        let writing = Self { inheritance: Inheritance::LinkTarget, ..self.clone() };
        writing.converge(call, look, follow, content).await
    }

    /// For a module that keeps a whole file of its own making.
    pub async fn keep(&self, call: &Call<'_>, path: &str, bytes: Vec<u8>) -> Result<Reply> {
        let look = call.look(path, Also::Checksum).await?;
        Self::make_folders(call, &look, &Attributes::default()).await?;
        self.converge(call, &look, true, &Content::Bytes(bytes)).await
    }
}
