//! Inspecting paths on the host: their type, attributes, checksum and content.

use anyhow::{Context, Result};
use muster_inventory::{Map, map, text_from};
use muster_tasks::{Fields, Script, Supervision};

use crate::Call;
use crate::digest::random_hex;

/// The number of paths given to one command. Any system allows this many.
pub(super) const PATHS_PER_COMMAND: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Fifo = 0o01,
    Character = 0o02,
    Folder = 0o04,
    Block = 0o06,
    File = 0o10,
    Link = 0o12,
    Socket = 0o14,
}

#[derive(Clone, Default)]
pub(crate) struct Time {
    pub seconds: f64,
    /// The time in the host's time zone, such as `2024-01-31 12:00:00`.
    pub local: String,
}

#[derive(Clone, Default)]
pub(crate) struct Entry {
    pub path: String,
    bits: u32,
    pub uid: u64,
    pub gid: u64,
    pub size: u64,
    pub inode: u64,
    pub device: u64,
    pub links: u64,
    pub blocks: u64,
    pub block_size: u64,
    pub device_type: u64,
    pub accessed: Time,
    pub modified: Time,
    pub changed: Time,
    pub owner: Option<String>,
    pub group: Option<String>,
}

impl Entry {
    /// Parses one line of `stat`'s output, whose last column is the path.
    fn parse(line: &str) -> Option<Self> {
        let parts: Vec<_> = line.strip_suffix('\n')?.splitn(20, '|').collect();
        let number = |index: usize, radix| u64::from_str_radix(parts.get(index)?, radix).ok();
        let time = |index: usize| {
            let text = parts.get(index + 3)?;
            let fraction: f64 =
                text.get(19..29).and_then(|digits| digits.parse().ok()).unwrap_or(0.0);
            Some(Time {
                seconds: parts.get(index)?.parse::<f64>().ok()? + fraction,
                local: text.get(..19).unwrap_or_default().into(),
            })
        };
        let name = |index: usize| {
            parts.get(index).filter(|name| **name != "UNKNOWN").map(|name| (*name).to_owned())
        };
        Some(Self {
            path: (*parts.get(19)?).to_owned(),
            bits: number(0, 16)?.try_into().ok()?,
            uid: number(1, 10)?,
            gid: number(2, 10)?,
            size: number(3, 10)?,
            inode: number(4, 10)?,
            device: number(5, 10)?,
            links: number(6, 10)?,
            blocks: number(7, 10)?,
            block_size: number(8, 10)?,
            device_type: device_number(number(9, 16)?, number(10, 16)?),
            accessed: time(11)?,
            modified: time(12)?,
            changed: time(13)?,
            owner: name(17),
            group: name(18),
        })
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.bits >> 12 == kind as u32
    }

    pub fn is_null_device(&self) -> bool {
        self.is(Kind::Character) && self.device_type == device_number(1, 3)
    }

    pub fn mode(&self) -> u32 {
        self.bits & 0o7777
    }

    pub fn state(&self) -> &'static str {
        if self.is(Kind::Link) {
            "link"
        } else if self.is(Kind::Folder) {
            "directory"
        } else if self.links > 1 {
            "hard"
        } else {
            "file"
        }
    }

    /// The values that a module's result has about the path that it worked on.
    pub fn summary(&self) -> Map {
        map! {
            "uid" => self.uid,
            "gid" => self.gid,
            "owner" => self.owner.clone().unwrap_or_else(|| self.uid.to_string()),
            "group" => self.group.clone().unwrap_or_else(|| self.gid.to_string()),
            "mode" => format!("0{:03o}", self.mode()),
            "state" => self.state(),
            "size" => self.size,
        }
    }
}

/// Linux's `makedev`.
fn device_number(major: u64, minor: u64) -> u64 {
    ((major & !0xfff) << 32) | ((major & 0xfff) << 8) | ((minor & !0xff) << 12) | (minor & 0xff)
}

#[derive(Clone)]
pub(crate) struct Link {
    pub text: String,
    /// The link's final target, with all links resolved.
    pub real: String,
    pub lstat: Entry,
}

#[derive(Clone)]
pub(crate) struct PathInfo {
    pub path: String,
    pub link: Option<Link>,
    /// The entry at the path, with links followed. `None` if there is none.
    pub entry: Option<Entry>,
    /// If there is no entry, the deepest part of the path that exists.
    pub nearest: String,
    pub umask: u32,
    pub sha1: Option<String>,
    pub content: Option<Vec<u8>>,
}

/// What to read from a regular file, besides its attributes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extra {
    Nothing,
    Checksum,
    Content,
}

impl PathInfo {
    pub(super) fn read(path: &str, found: &Fields) -> Result<Self> {
        let line = |name| {
            found.bytes(name).map(|bytes| text_from(bytes.strip_suffix(b"\n").unwrap_or(bytes)))
        };
        let entry = |name, path: &str| {
            let parse = |bytes| {
                Entry::parse(&text_from(bytes))
                    .with_context(|| format!("the host's stat gave no answer for {path}"))
            };
            let parsed = found.bytes(name).map(parse).transpose()?;
            anyhow::Ok(parsed.map(|entry| Entry { path: path.into(), ..entry }))
        };
        let link = entry("lstat", path)?.map(|lstat| Link {
            text: line("link").unwrap_or_default(),
            real: line("real").filter(|real| !real.is_empty()).unwrap_or_else(|| path.into()),
            lstat,
        });
        Ok(Self {
            path: path.into(),
            entry: entry("entry", link.as_ref().map_or(path, |link| &link.real))?,
            link,
            nearest: line("nearest").unwrap_or_default(),
            umask: u32::from_str_radix(&found.text("umask"), 8).unwrap_or(0o22),
            sha1: found.words("sha1").into_iter().next(),
            content: None,
        })
    }

    /// The entry at the path without following a link, as `lstat` gives it.
    pub fn lstat(&self) -> Option<&Entry> {
        self.link.as_ref().map(|link| &link.lstat).or(self.entry.as_ref())
    }

    /// The entry at the path. A link is followed only if `follow` is set.
    pub fn stat(&self, follow: bool) -> Option<&Entry> {
        if follow { self.entry.as_ref() } else { self.lstat() }
    }

    pub fn state(&self) -> &'static str {
        self.lstat().map_or("absent", Entry::state)
    }

    pub fn is_folder(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.is(Kind::Folder))
    }

    pub fn real_path(&self) -> &str {
        self.link.as_ref().map_or(&self.path, |link| &link.real)
    }

    pub fn summary(&self) -> Map {
        self.lstat().filter(|_| self.entry.is_some()).map(Entry::summary).unwrap_or_default()
    }

    /// The path's parent folders that do not exist, outermost first.
    pub fn missing_folders(&self) -> Vec<String> {
        let path = self.path.trim_end_matches('/');
        let known =
            if self.nearest == "." && !path.starts_with("./") { 0 } else { self.nearest.len() };
        let ends = path
            .match_indices('/')
            .map(|(end, _)| end)
            .filter(|end| self.lstat().is_none() && *end > known);
        ends.map(|end| path[..end].to_owned()).filter(|folder| !folder.ends_with('/')).collect()
    }
}

impl Call<'_> {
    /// A script that may call the shell functions of `path_info.sh`.
    pub(super) fn file_script(&self, body: &'static str) -> Script {
        self.script(body).using(include_str!("path_info.sh"))
    }

    pub(crate) async fn inspect(&self, path: &str, extra: Extra) -> Result<PathInfo> {
        let body = match extra {
            Extra::Nothing => r#"inspect "$1""#,
            Extra::Checksum => {
                r#"inspect "$1"
                if [ -f "$1" ] && [ -r "$1" ]; then field sha1; sum_of sha1 "$1"; fi"#
            }
            Extra::Content => {
                r#"inspect "$1"; if [ -f "$1" ]; then field content; exec cat "$1"; fi"#
            }
        };
        let command = Self::command(self.file_script(body).args([path]), Supervision::Brief);
        let mut output = self.target()?.query(command).await?.success()?.stdout;
        let content = split_content(&mut output);
        Ok(PathInfo { content, ..PathInfo::read(path, &Fields::parse(&output))? })
    }

    /// The entries that `find` selects with these arguments. Paths that it cannot read are left
    /// out.
    pub(crate) async fn walk(&self, arguments: &[&str], follow: bool) -> Result<Vec<Entry>> {
        const WALK: &str =
            r#"need find; find $FOLLOW "$@" -exec stat $FOLLOW -c "$MARK$FORM%n" {} +; :"#;
        self.walk_with(WALK, arguments, follow).await
    }

    /// Like [`Self::walk`], but fails if a path cannot be read.
    pub(super) async fn walk_strict(&self, arguments: &[&str], follow: bool) -> Result<Vec<Entry>> {
        const WALK: &str =
            r#"need find; find $FOLLOW "$@" -exec stat $FOLLOW -c "$MARK$FORM%n" {} +"#;
        self.walk_with(WALK, arguments, follow).await
    }

    async fn walk_with(
        &self,
        body: &'static str,
        arguments: &[&str],
        follow: bool,
    ) -> Result<Vec<Entry>> {
        let separator = random_hex()?;
        let script = self.file_script(body);
        let script = script
            .var("MARK", &separator)
            .var("FOLLOW", if follow { "-L" } else { "" })
            .args(arguments);
        let output =
            self.target()?.query(Self::command(script, Supervision::Watched)).await?.success()?;
        Ok(text_from(&output.stdout).split(&separator).filter_map(Entry::parse).collect())
    }

    /// The entries of those paths that exist.
    pub(super) async fn entries(&self, paths: &[String]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for chunk in paths.chunks(PATHS_PER_COMMAND) {
            let arguments: Vec<_> =
                chunk.iter().map(String::as_str).chain(["-maxdepth", "0"]).collect();
            entries.extend(self.walk(&arguments, false).await?);
        }
        Ok(entries)
    }

    /// The checksum of each file, or an empty string for a file that cannot be read.
    pub(crate) async fn checksums(&self, algorithm: &str, paths: &[String]) -> Result<Vec<String>> {
        const EACH: &str = r#"need "$PROGRAM"
            for path; do
                field 'sum '
                if [ -f "$path" ] && [ -r "$path" ]; then "$PROGRAM" <"$path"; fi
            done"#;
        let mut sums = Vec::new();
        for chunk in paths.chunks(PATHS_PER_COMMAND) {
            let script = self.script(EACH).var("PROGRAM", format!("{algorithm}sum"));
            let found = self.probe(script.args(chunk)).await?;
            for (_, line) in found.under("sum ") {
                sums.push(text_from(line).split(' ').next().unwrap_or_default().to_owned());
            }
        }
        Ok(sums)
    }
}

pub(crate) fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.trim_end_matches('/')
        .rsplit_once('/')
        .map_or(".", |(folder, _)| if folder.is_empty() { "/" } else { folder })
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    if name.starts_with('/') {
        name.into()
    } else {
        format!("{}/{name}", folder.trim_end_matches('/'))
    }
}

/// Splits the field `content` off the end of a script's output. That field comes last, because its
/// bytes may look like another field.
pub(crate) fn split_content(output: &mut Vec<u8>) -> Option<Vec<u8>> {
    const START: &[u8] = b"\x1efield content\n";
    let start = output.windows(START.len()).position(|window| window == START)?;
    Some(output.split_off(start).split_off(START.len()))
}
