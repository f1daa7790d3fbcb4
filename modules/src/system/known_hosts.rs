//! `known_hosts`.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_inventory::regex;

use crate::catalogue::{Spec, module};
use crate::files::{Writing, ended};
use crate::{Call, Reply};

pub const KNOWN_HOSTS: Spec = module(
    "known_hosts",
    "name|host! key path:path=~/.ssh/known_hosts hash_host:bool state:absent,present=present",
    |call| Box::pin(known_hosts(call)),
);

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
        match self
            .hosts
            .strip_prefix("|1|")
            .and_then(|rest| STANDARD.decode(rest.split('|').next()?).ok())
        {
            Some(salt) => self.hosts == hashed(name, &salt),
            None if self.marker.is_some() => self.hosts.split(',').any(|own| {
                regex::wildcard(own)
                    .and_then(|own| regex::matches_start(&own, name))
                    .unwrap_or(false)
            }),
            None => self.hosts.split(',').any(|own| own.eq_ignore_ascii_case(name)),
        }
    }
}

fn hashed(name: &str, salt: &[u8]) -> String {
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes());
    format!("|1|{}|{}", STANDARD.encode(salt), STANDARD.encode(tag))
}

async fn known_hosts(call: &Call<'_>) -> Result<Reply> {
    let name = call.word("name").to_lowercase();
    let given =
        call.word("key").lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let given: Vec<_> = given
        .map(|line| Some((line, Entry::read(line)?)))
        .collect::<Option<_>>()
        .context("key must be a line of a known_hosts file")?;
    ensure!(!given.is_empty() || !call.is_wanted(), "No key specified when adding a host");
    ensure!(
        given.iter().all(|(_, entry)| entry.is_for(&name)),
        "Host parameter does not match hashed host field in supplied key"
    );
    let text = call.open(call.word("path")).await?;
    let (mut owed, mut new) =
        (given.iter().filter(|_| call.is_wanted()).collect::<Vec<_>>(), String::new());
    for line in text.lines() {
        let is_rival = |old: &Entry<'_>| {
            given.is_empty() && old.marker.is_none()
                || given.iter().any(|(_, own)| {
                    (own.marker, own.kind) == (old.marker, old.kind)
                        && (old.marker.is_none() || own.data == old.data)
                })
        };
        let stays =
            Entry::read(&line).filter(|old| old.is_for(&name) && is_rival(old)).is_none_or(|old| {
                let is_same = |own: &Entry<'_>| {
                    own.data == old.data && (old.hosts.starts_with('|') || own.hosts == old.hosts)
                };
                owed.iter()
                    .position(|(_, own)| is_same(own))
                    .map(|index| owed.remove(index))
                    .is_some()
            });
        new += if stays { &line } else { "" };
    }
    for (line, entry) in owed {
        let mut salt = [0; 20];
        aws_lc_rs::rand::fill(&mut salt)?;
        let hides = call.flag("hash_host") && entry.marker.is_none();
        new = ended(&new)
            + &ended(&if hides {
                line.replacen(entry.hosts, &hashed(&name, &salt), 1)
            } else {
                (*line).into()
            });
    }
    let mut reply = Reply::new(false).with_all(call.0.clone());
    if new != text.or_empty() {
        reply.absorb(text.save(call, &new, &Writing::default()).await?);
    }
    Ok(reply.with_all(text.summary(call, &new).await?))
}

#[cfg(fuzzing)]
pub(super) fn fuzz(line: &str) {
    Entry::read(line).map(|entry| entry.is_for("w1")).unwrap_or_default();
}
