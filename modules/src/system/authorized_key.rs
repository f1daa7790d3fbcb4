//! `authorized_key`.

use anyhow::{Context, Result, ensure};
use muster_inventory::map;

use super::account::{Record, usual_home};
use crate::catalogue::{Spec, module};
use crate::files::{Also, Attributes, Writing, ended, folder_of};
use crate::foresight::foresee;
use crate::network::read_url;
use crate::program::words;
use crate::{Call, Reply};

pub const AUTHORIZED_KEY: Spec = module(
    "authorized_key",
    "user! key! state:absent,present=present path:path manage_dir:bool=yes key_options exclusive:bool comment validate_certs:bool follow:bool",
    |call| Box::pin(authorized_key(call)),
)
.of("ansible.posix");

#[derive(Clone, PartialEq)]
struct Key<'a> {
    options: &'a str,
    kind: &'a str,
    data: &'a str,
    comment: &'a str,
}

impl<'a> Key<'a> {
    fn read(line: &'a str) -> Option<Self> {
        let line = Some(line.trim()).filter(|line| !line.starts_with('#'))?;
        let is_kind = |text: &str| {
            ["ssh-", "ecdsa-", "sk-", "rsa-sha2", "webauthn-"]
                .iter()
                .any(|start| text.starts_with(start))
        };
        let (mut is_quoted, mut previous) = (false, ' ');
        let ends_options = |c: char| {
            is_quoted ^= c == '"' && previous != '\\';
            previous = c;
            c.is_whitespace() && !is_quoted
        };
        let (options, rest) =
            if is_kind(line) { ("", line) } else { line.split_once(ends_options)? };
        let (kind, rest) =
            rest.trim_start().split_once([' ', '\t']).filter(|(kind, _)| is_kind(kind))?;
        let (data, comment) =
            rest.trim_start().split_once([' ', '\t']).unwrap_or((rest.trim_start(), ""));
        Some(Self { options, kind, data, comment: comment.trim() })
    }

    fn line(&self) -> String {
        format!(
            "{}{}{} {} {}\n",
            self.options,
            if self.options.is_empty() { "" } else { " " },
            self.kind,
            self.data,
            self.comment
        )
    }
}

async fn authorized_key(call: &Call<'_>) -> Result<Reply> {
    call.single_lines(&["key_options", "comment"])?;
    let user = call.word("user");
    let path_in = |home: &str| {
        call.filled("path").map_or_else(|| format!("{home}/.ssh/authorized_keys"), str::to_owned)
    };
    let _turn = call.take_turn("authorized_key").await?;
    foresee!(
        call,
        Record::find(call, "passwd", user),
        call.read_ahead(&path_in(&usual_home(user)))
    );
    let account = Record::find(call, "passwd", user).await?;
    ensure!(
        account.is_some() || call.is_check() && call.has("path"),
        "Failed to lookup user {user}"
    );
    let column = |index| account.as_ref().map_or("", |account| account.column(index));
    let path = path_in(column(5));
    let given = if call.word("key").starts_with("http") {
        read_url(call, call.word("key")).await?
    } else {
        call.word("key").into()
    };
    let mut wanted = Vec::new();
    for line in given.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
        let key = Key::read(line).with_context(|| format!("invalid key specified: {line:.40}"))?;
        wanted.push(Key {
            options: call.text("key_options").unwrap_or(key.options),
            comment: call.text("comment").unwrap_or(key.comment),
            ..key
        });
    }
    let text = call.open(&path).await?;
    let new = edited(call, text.or_empty(), &wanted);
    let mut reply = Reply::new(false).with_all(map! { "user" => user, "key" => call.word("key"), "keyfile" => &path, "state" => call.word("state") });
    if new == text.or_empty() {
        return Ok(reply);
    }
    // The user owns these paths, and through a link could have root write to any file and give it to them.
    let folder = call.look(folder_of(&path), Also::Nothing).await?;
    let links = [Some(&text.look), Some(&folder).filter(|_| !call.has("path"))];
    ensure!(
        call.flag("follow") || links.iter().flatten().all(|look| look.link.is_none()),
        "{path} is behind a link; set follow to write through it"
    );
    let owned = |mode| Attributes::default().owned_by(column(2), column(3)).with_mode(mode);
    if call.flag("manage_dir") && account.is_some() {
        call.change(&words!["mkdir", "-p", "-m", "700", &folder.path]).await?;
        owned(0o700).settle(call, &call.look(&folder.path, Also::Nothing).await?, true).await?;
    }
    reply.absorb(text.save(call, &new, &Writing::from(owned(0o600))).await?);
    Ok(reply)
}

fn edited(call: &Call<'_>, text: &str, wanted: &[Key<'_>]) -> String {
    let mut owed: Vec<_> = wanted.iter().filter(|_| call.is_wanted()).collect();
    let mut new = String::new();
    for line in text.split_inclusive('\n') {
        let key = Key::read(line);
        let stays = match key.as_ref().filter(|key| wanted.iter().any(|own| own.data == key.data)) {
            Some(key) => {
                owed.iter().position(|own| *own == key).map(|index| owed.remove(index)).is_some()
            }
            None => !(call.flag("exclusive") && call.is_wanted()),
        };
        new += if stays { line } else { "" };
    }
    owed.iter().fold(new, |new, key| ended(&new) + &key.line())
}

#[cfg(fuzzing)]
pub(super) fn fuzz(line: &str) {
    Key::read(line).map(|key| key.line()).unwrap_or_default();
}
