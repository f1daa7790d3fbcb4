//! ssh_config. It is read here because `ssh -G` would cost a process for each host, and needs an
//! `ssh`.

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use muster_values::paths::expand_path;
use muster_values::text::read_text;
use nix::unistd::{Group, User, getuid};

use super::RawOptions;
use super::known_hosts::{matches_list, matches_patterns};
use super::raw_options::{split_line, words};
use super::tokens::Tokens;
use crate::connection::local_user;

const SYSTEM_FILE: &str = "/etc/ssh/ssh_config";
/// The same limit as OpenSSH's.
const MAX_INCLUDE_DEPTH: usize = 16;
/// The total is limited too, because a file that includes itself twice would be read 2 to the 16
/// times.
const MAX_INCLUDES: usize = 1000;

struct ConfigReader<'a> {
    name: &'a str,
    /// The name that `Host` lines are matched against.
    host: String,
    raw_options: RawOptions,
    is_final: bool,
    wants_final: bool,
    includes: usize,
}

/// The user's ssh_config. Like the keys it is under `$HOME`, unless that file belongs to somebody
/// else, as after `sudo -E`.
pub fn user_file() -> PathBuf {
    let file = expand_path("~/.ssh/config");
    let is_foreign = file.metadata().is_ok_and(|file| is_owned_by_another_user(&file));
    is_foreign.then(openssh_user_file).flatten().unwrap_or(file)
}

/// The ssh_config that `ssh` reads, which takes the home directory from the password database.
pub fn openssh_user_file() -> Option<PathBuf> {
    Some(User::from_uid(getuid()).ok()??.dir.join(".ssh/config"))
}

fn is_owned_by_another_user(file: &Metadata) -> bool {
    file.uid() != 0 && file.uid() != getuid().as_raw()
}

/// Whether other users may write to the file. As on Debian, a group that holds only the user does
/// not count.
fn is_writable_by_others(file: &Metadata) -> bool {
    let is_private = |group: Group| {
        local_user().is_some_and(|user| {
            group.name == user && group.mem.iter().all(|member| *member == user)
        })
    };
    file.mode() & 0o002 != 0
        || file.mode() & 0o020 != 0
            && !Group::from_gid(file.gid().into()).ok().flatten().is_some_and(is_private)
}

/// The shell that `ssh` runs its commands with.
pub fn user_shell() -> OsString {
    std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into())
}

/// Returns `raw_options`, followed by the options that the ssh_config files give the host `name`.
pub fn apply(name: &str, raw_options: &RawOptions) -> Result<RawOptions> {
    let files = match raw_options.file.as_deref() {
        Some("none") => Vec::new(),
        Some(file) => vec![(expand_path(file), "~/.ssh")],
        None => [(user_file(), "~/.ssh"), (SYSTEM_FILE.into(), "/etc/ssh")]
            .into_iter()
            .filter(|(file, _)| file.exists())
            .collect(),
    };
    let mut reader = ConfigReader {
        name,
        host: name.into(),
        raw_options: raw_options.clone(),
        is_final: false,
        wants_final: false,
        includes: 0,
    };
    files.iter().try_for_each(|(file, base)| reader.file(file, base, 0))?;
    if reader.wants_final {
        reader.host = Tokens::of(name, &reader.raw_options)?.host;
        reader.is_final = true;
        reader.raw_options.set("HostName", &reader.host.replace('%', "%%"));
        files.iter().try_for_each(|(file, base)| reader.file(file, base, 0))?;
    }
    Ok(reader.raw_options)
}

impl ConfigReader<'_> {
    /// Relative includes start at `base`.
    fn file(&mut self, path: &Path, base: &str, depth: usize) -> Result<()> {
        // The file's owner and mode are checked, because the file can run commands as this user.
        let is_unsafe = path
            .metadata()
            .is_ok_and(|file| is_owned_by_another_user(&file) || is_writable_by_others(&file));
        let is_trusted =
            depth == 0 && (self.raw_options.file.is_some() || path == Path::new(SYSTEM_FILE));
        ensure!(
            is_trusted || !is_unsafe,
            "{} is another user's, or others can write to it, so ssh refuses it too",
            path.display()
        );
        let mut is_active = true;
        for (line, number) in read_text(path)?
            .lines()
            .map(str::trim)
            .zip(1..)
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        {
            self.line(line, &mut is_active, base, depth)
                .with_context(|| format!("{}:{number}", path.display()))?;
        }
        Ok(())
    }

    fn line(&mut self, line: &str, is_active: &mut bool, base: &str, depth: usize) -> Result<()> {
        let Some((keyword, written)) = split_line(line) else {
            ensure!(
                !*is_active
                    && !line.eq_ignore_ascii_case("host")
                    && !line.eq_ignore_ascii_case("match"),
                "{line} has no value"
            );
            return Ok(());
        };
        let words = || words(written).context("a quote is not closed");
        match keyword.to_lowercase().as_str() {
            "host" => {
                *is_active = matches_patterns(words()?.iter().map(String::as_str), &self.host)
            }
            "match" => *is_active = self.matches(words()?)?,
            _ if !*is_active => {}
            "include" => {
                words()?.iter().try_for_each(|pattern| self.include(pattern, base, depth + 1))?
            }
            _ => self.raw_options.add(keyword, written),
        }
        Ok(())
    }

    fn include(&mut self, pattern: &str, base: &str, depth: usize) -> Result<()> {
        let pattern =
            expand_path(base).join(Tokens::of(self.name, &self.raw_options)?.path(pattern)?);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for file in glob::glob_with(&pattern.to_string_lossy().replace("**", "*"), options)?
            .flatten()
            .filter(|file| file.is_file())
        {
            self.includes += 1;
            ensure!(
                depth <= MAX_INCLUDE_DEPTH && self.includes <= MAX_INCLUDES,
                "there are too many includes"
            );
            self.file(&file, base, depth)?;
        }
        Ok(())
    }

    fn matches(&mut self, words: Vec<String>) -> Result<bool> {
        let tokens = Tokens::of(self.name, &self.raw_options)?;
        let mut words = words.into_iter();
        let mut all_match = true;
        while let Some(word) = words.next() {
            let (criterion, attached) = word
                .split_once('=')
                .map_or((word.as_str(), None), |(name, value)| (name, Some(value.to_owned())));
            let mut value = || {
                attached
                    .clone()
                    .or_else(|| words.next())
                    .with_context(|| format!("Match {criterion} has no value"))
            };
            let is_met = match criterion.trim_start_matches('!').to_lowercase().as_str() {
                "all" => true,
                "canonical" => self.is_final,
                "final" => {
                    self.wants_final = true;
                    self.is_final
                }
                "host" => matches_list(&value()?.to_lowercase(), &tokens.host),
                "originalhost" => matches_list(&value()?.to_lowercase(), &self.name.to_lowercase()),
                "user" => matches_list(&value()?, &tokens.user),
                "localuser" => matches_list(&value()?, &local_user().unwrap_or_default()),
                "tagged" => {
                    matches_list(&value()?, &self.raw_options.first("Tag").unwrap_or_default())
                }
                "exec" => {
                    let command = value()?;
                    all_match && succeeds(&tokens.command(&command)?)?
                }
                "command" | "localnetwork" | "sessiontype" | "version" => {
                    value()?;
                    self.raw_options.is_for_openssh |= all_match;
                    return Ok(false);
                }
                _ => bail!("Match has no criterion {criterion}"),
            };
            all_match &= is_met != criterion.starts_with('!');
        }
        Ok(all_match)
    }
}

fn succeeds(command: &str) -> Result<bool> {
    ensure!(!cfg!(fuzzing), "not while fuzzing");
    let status = Command::new(user_shell())
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .status();
    Ok(status.context("cannot run the command of Match exec")?.success())
}
