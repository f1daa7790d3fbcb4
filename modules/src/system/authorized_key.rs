//! `authorized_key`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use super::account::{Record, usual_home};
use crate::catalogue::{Spec, module};
use crate::files::{Also, Attributes, Writing, ended, folder_of};
use crate::foresight::foresee;
use crate::network::read_url;
use crate::program::words;
use crate::{Call, Reply};

pub const AUTHORIZED_KEY: Spec = module(
    "authorized_key",
    "user! key! state:absent,present=present path:path manage_dir:bool=yes key_options exclusive:bool \
     comment validate_certs:bool follow:bool",
    |call| Box::pin(authorized_key(call)),
)
.of("ansible.posix");

struct Key<'a> {
    options: &'a str,
    kind: &'a str,
    data: &'a str,
    comment: String,
}

impl<'a> Key<'a> {
    fn read(line: &'a str) -> Option<Self> {
        let line = Some(line.trim()).filter(|line| !line.starts_with('#'))?;
        let is_kind = |text: &str| {
            ["ssh-", "ecdsa-", "sk-", "rsa-sha2", "webauthn-"]
                .iter()
                .any(|start| text.starts_with(start))
        };
        let mut is_quoted = false;
        let mut previous = ' ';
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
        let comment = comment.split_whitespace().collect::<Vec<_>>().join(" ").replace(r"\#", "#");
        Some(Self { options, kind, data, comment })
    }

    /// The order of the options does not count.
    fn is_same_as(&self, other: &Key<'_>) -> bool {
        let options: BTreeSet<_> = self.options.split(',').collect();
        self.kind == other.kind
            && self.comment == other.comment
            && options == other.options.split(',').collect()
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
        Record::named(call, "passwd", user),
        call.read_ahead(&path_in(&usual_home(user)))
    );
    let account = Record::named(call, "passwd", user).await?;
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
            // A line end after the options would leave the key on a line of its own, without them.
            options: call.text("key_options").map_or(key.options, str::trim_end),
            comment: call.text("comment").map_or(key.comment, |comment| comment.trim_end().into()),
            ..key
        });
    }
    let text = call.open(&path).await?;
    let mut reply = Reply::new(false).with_all(call.0.clone()).with("keyfile", &path);
    let Some(new) = edited(call, text.or_empty(), &wanted) else { return Ok(reply) };
    // The user owns these paths, and through a link could have root write to any file and give it to them.
    let folder = call.look(folder_of(&path), Also::Nothing).await?;
    let links = [Some(&text.look), Some(&folder).filter(|_| !call.has("path"))];
    ensure!(
        call.flag("follow") || links.iter().flatten().all(|look| look.link.is_none()),
        "{path} is behind a link; set follow to write through it"
    );
    let owned = |mode| Attributes::default().owned_by(column(2), column(3)).with_mode(mode);
    if call.flag("manage_dir") && account.is_some() {
        // A missing home is an error, as in Ansible. Made here, it would belong to root.
        if folder.entry.is_none() {
            call.change(&words!["mkdir", "-m", "700", &folder.path]).await?;
        }
        owned(0o700).settle(call, &call.look(&folder.path, Also::Nothing).await?, true).await?;
    }
    reply.absorb(text.save(call, &new, &Writing::from(owned(0o600))).await?);
    Ok(reply.with("changed", true))
}

/// `None` if the keys are as wanted. Else every key is written once and in one form, as Ansible writes it.
fn edited(call: &Call<'_>, text: &str, wanted: &[Key<'_>]) -> Option<String> {
    // By the key's data, or by the text of a line that holds no key.
    let mut lines = IndexMap::new();
    for line in text.split_inclusive('\n') {
        let key = Key::read(line);
        let identity = key.as_ref().map_or(line, |key| key.data);
        lines.shift_remove(identity);
        lines.insert(identity, key.map_or_else(|| ended(line), |key| key.line()));
    }
    let mut is_changed = false;
    for key in wanted {
        let present = lines.get(key.data).and_then(|line| Key::read(line));
        if call.is_wanted() && present.is_some_and(|present| present.is_same_as(key)) {
            continue;
        }
        is_changed |= lines.shift_remove(key.data).is_some() || call.is_wanted();
        lines.extend(call.is_wanted().then(|| (key.data, key.line())));
    }
    let count = lines.len();
    if call.flag("exclusive") && call.is_wanted() {
        lines.retain(|identity, _| wanted.iter().any(|key| key.data == *identity));
    }
    (is_changed || lines.len() < count).then(|| lines.into_values().collect())
}

#[cfg(fuzzing)]
pub(super) fn fuzz(line: &str) {
    Key::read(line).map(|key| key.line()).unwrap_or_default();
}
