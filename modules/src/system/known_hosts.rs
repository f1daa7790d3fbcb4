//! `known_hosts`.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_inventory::{map, regex};

use crate::arguments::{HostPath, Presence, TextField, WithMap, arguments};
use crate::catalogue::{Spec, module};
use crate::files::{FileWriter, with_line_end};
use crate::program::command_line;
use crate::{Call, Reply};

pub const KNOWN_HOSTS: Spec = module!("known_hosts", WithMap<KnownHostsArgs>, known_hosts);

arguments! {
    struct KnownHostsArgs {
        #[aliases("host")]
        name: String,
        key: Option<String>,
        path: HostPath = "~/.ssh/known_hosts",
        hash_host: bool,
        state: Presence = Presence::Present,
    }
}

struct Entry<'a> {
    marker: Option<&'a str>,
    hosts: &'a str,
    kind: &'a str,
    data: &'a str,
}

impl<'a> Entry<'a> {
    fn read(line: &'a str) -> Option<Self> {
        let mut words = line.split_whitespace().peekable();
        let marker = words.next_if(|word| word.starts_with('@'));
        Some(Self {
            marker,
            hosts: words.next().filter(|hosts| !hosts.starts_with('#'))?,
            kind: words.next()?,
            data: words.next()?,
        })
    }

    fn is_for(&self, name: &str) -> bool {
        let salt = self
            .hosts
            .strip_prefix("|1|")
            .and_then(|rest| STANDARD.decode(rest.split('|').next()?).ok());
        match salt {
            Some(salt) => self.hosts == hashed(name, &salt),
            None => {
                let patterns = self.hosts.to_lowercase();
                let mut excluded = patterns.split(',').filter_map(|entry| entry.strip_prefix('!'));
                patterns.split(',').any(|pattern| matches(pattern, name))
                    && !excluded.any(|pattern| matches(pattern, name))
            }
        }
    }

    fn is_hashed(&self) -> bool {
        self.hosts.starts_with("|1|")
    }

    /// Whether `given` replaces or equals this line of the file. A host has one key of each type,
    /// and any number of CAs.
    fn corresponds_to(&self, given: &Entry<'_>) -> bool {
        match self.marker {
            Some(_) => {
                (self.marker, self.hosts, self.data) == (given.marker, given.hosts, given.data)
            }
            None => given.marker.is_none() && self.kind == given.kind,
        }
    }
}

/// Matches a host pattern. OpenSSH's only wildcards are `*` and `?`. Brackets are literal, as in
/// `[host]:2222`.
fn matches(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern == name;
    }
    let pattern = regex::wildcard(&pattern.replace('[', "[[]"));
    pattern.and_then(|pattern| regex::matches_start(&pattern, name)).unwrap_or(false)
}

fn hashed(name: &str, salt: &[u8]) -> String {
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes());
    format!("|1|{}|{}", STANDARD.encode(salt), STANDARD.encode(tag))
}

async fn known_hosts(call: &Call<'_>, args: &WithMap<KnownHostsArgs>) -> Result<Reply> {
    let name = args.name.to_lowercase();
    let given = args
        .key
        .or_empty()
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let given: Vec<_> = given
        .map(|line| Some((line, Entry::read(line)?)))
        .collect::<Option<_>>()
        .context("key must be a line of a known_hosts file")?;
    ensure!(!given.is_empty() || !args.state.is_present(), "No key specified when adding a host");
    ensure!(
        given.is_empty() || !name.contains(','),
        "Comma separated list of names is not supported: give one name"
    );
    ensure!(
        given.iter().all(|(_, entry)| entry.is_for(&name)),
        "Host parameter does not match hashed host field in supplied key"
    );
    let text = call.open(&args.path).await?;
    let mut lines = text.lines();
    if given.is_empty() {
        let is_for_host = |entry: Entry<'_>| entry.marker.is_none() && entry.is_for(&name);
        lines.retain(|line| !Entry::read(line).is_some_and(is_for_host));
    }
    for (line, entry) in &given {
        let hashes_host = args.hash_host && entry.marker.is_none();
        // Another of the given keys is never replaced by this one.
        let is_other_given = |old: &Entry<'_>| {
            old.data != entry.data && given.iter().any(|(_, other)| other.data == old.data)
        };
        let found = lines.iter().enumerate().find_map(|(index, line)| {
            let old = Entry::read(line)?;
            (old.corresponds_to(entry) && old.is_for(&name) && !is_other_given(&old))
                .then_some((index, old))
        });
        if let Some((index, old)) = found {
            let has_same_hosts = if hashes_host || entry.is_hashed() {
                old.is_hashed()
            } else {
                old.hosts == entry.hosts
            };
            if args.state.is_present() && has_same_hosts && old.data == entry.data {
                continue;
            }
            lines.remove(index);
        }
        if args.state.is_present() {
            let mut salt = [0; 20];
            aws_lc_rs::rand::fill(&mut salt)?;
            let hosts = if hashes_host { hashed(&name, &salt) } else { entry.hosts.into() };
            if let Some(last) = lines.last_mut() {
                *last = with_line_end(last);
            }
            lines.push(with_line_end(&line.replacen(entry.hosts, &hosts, 1)));
        }
    }
    let new = lines.concat();
    let mut reply = Reply::new(false).with_all(args.map.clone());
    if new != text.or_empty() {
        if given.is_empty() {
            // `ssh-keygen -R`, which Ansible runs for this, leaves such a copy.
            let path = &text.info.path;
            let copy = format!("{path}.old");
            call.change(&command_line!["rm", "-f", &copy]).await?;
            call.change(&command_line!["cp", "-p", path, copy]).await?;
        }
        reply.merge_changes(text.save(call, &new, &FileWriter::default()).await?);
    }
    let path = text.info.path.as_str();
    let diff = map! {
        "before_header" => if text.content.is_some() { path } else { "/dev/null" },
        "after_header" => path,
        "before" => text.or_empty(),
        "after" => &new,
    };
    Ok(reply.with("diff", diff).with_all(text.summary(call, &new).await?))
}

#[cfg(fuzzing)]
pub(super) fn fuzz(line: &str) {
    Entry::read(line).map(|entry| entry.is_for("w1")).unwrap_or_default();
}
