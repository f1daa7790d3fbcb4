//! ssh_config. It is read here because `ssh -G` would cost a process for each host, and needs an `ssh`.

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{expand_path, read_text};
use nix::unistd::{Group, User, getuid};

use super::Asked;
use super::asked::{split_line, words};
use super::known_hosts::{matches_list, matches_patterns};
use super::tokens::Tokens;
use crate::connection::local_user;

const SYSTEM: &str = "/etc/ssh/ssh_config";
/// OpenSSH's own.
const DEEPEST_INCLUDE: usize = 16;
/// A file that includes itself twice would be read 2 to the 16 times.
const MOST_INCLUDES: usize = 1000;

struct Reading<'a> {
    name: &'a str,
    /// What `Host` lines see.
    host: String,
    asked: Asked,
    is_final: bool,
    wants_final: bool,
    includes: usize,
}

/// The user's file. Like the keys it is under `$HOME`, unless that is somebody else's, as after `sudo -E`.
pub fn user_file() -> PathBuf {
    let file = expand_path("~/.ssh/config");
    let is_another_s = file.metadata().is_ok_and(|file| is_another_s(&file));
    is_another_s.then(file_of_ssh).flatten().unwrap_or(file)
}

/// `ssh` goes by the password database.
pub fn file_of_ssh() -> Option<PathBuf> {
    Some(User::from_uid(getuid()).ok()??.dir.join(".ssh/config"))
}

fn is_another_s(file: &Metadata) -> bool {
    file.uid() != 0 && file.uid() != getuid().as_raw()
}

/// As on Debian, a group that is the user's alone may write.
fn is_open_to_others(file: &Metadata) -> bool {
    let is_private = |group: Group| {
        local_user()
            .is_some_and(|user| group.name == user && group.mem.iter().all(|own| *own == user))
    };
    file.mode() & 0o002 != 0
        || file.mode() & 0o020 != 0
            && !Group::from_gid(file.gid().into()).ok().flatten().is_some_and(is_private)
}

/// What `ssh` runs its commands with.
pub fn user_shell() -> OsString {
    std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into())
}

/// `asked`, and after it what the files say of the host `name`.
pub fn apply(name: &str, asked: &Asked) -> Result<Asked> {
    let files = match asked.file.as_deref() {
        Some("none") => Vec::new(),
        Some(file) => vec![(expand_path(file), "~/.ssh")],
        None => [(user_file(), "~/.ssh"), (SYSTEM.into(), "/etc/ssh")]
            .into_iter()
            .filter(|(file, _)| file.exists())
            .collect(),
    };
    let mut reading = Reading {
        name,
        host: name.into(),
        asked: asked.clone(),
        is_final: false,
        wants_final: false,
        includes: 0,
    };
    files.iter().try_for_each(|(file, base)| reading.file(file, base, 0))?;
    if reading.wants_final {
        (reading.host, reading.is_final) = (Tokens::of(name, &reading.asked)?.host, true);
        reading.asked.set("HostName", &reading.host.replace('%', "%%"));
        files.iter().try_for_each(|(file, base)| reading.file(file, base, 0))?;
    }
    Ok(reading.asked)
}

impl Reading<'_> {
    /// Relative includes start at `base`.
    fn file(&mut self, path: &Path, base: &str, depth: usize) -> Result<()> {
        // It can run commands as this user.
        let is_others =
            path.metadata().is_ok_and(|file| is_another_s(&file) || is_open_to_others(&file));
        let is_vouched_for = depth == 0 && (self.asked.file.is_some() || path == Path::new(SYSTEM));
        ensure!(
            is_vouched_for || !is_others,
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
            _ => self.asked.add(keyword, written),
        }
        Ok(())
    }

    fn include(&mut self, pattern: &str, base: &str, depth: usize) -> Result<()> {
        let pattern = expand_path(base).join(Tokens::of(self.name, &self.asked)?.path(pattern)?);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for file in glob::glob_with(&pattern.to_string_lossy().replace("**", "*"), options)?
            .flatten()
            .filter(|file| file.is_file())
        {
            self.includes += 1;
            ensure!(
                depth <= DEEPEST_INCLUDE && self.includes <= MOST_INCLUDES,
                "there are too many includes"
            );
            self.file(&file, base, depth)?;
        }
        Ok(())
    }

    fn matches(&mut self, words: Vec<String>) -> Result<bool> {
        let tokens = Tokens::of(self.name, &self.asked)?;
        let mut words = words.into_iter();
        let mut holds = true;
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
                "tagged" => matches_list(&value()?, &self.asked.first("Tag").unwrap_or_default()),
                "exec" => {
                    let command = value()?;
                    holds && succeeds(&tokens.command(&command)?)?
                }
                "command" | "localnetwork" | "sessiontype" | "version" => {
                    value()?;
                    self.asked.is_for_openssh |= holds;
                    return Ok(false);
                }
                _ => bail!("Match has no criterion {criterion}"),
            };
            holds &= is_met != criterion.starts_with('!');
        }
        Ok(holds)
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
