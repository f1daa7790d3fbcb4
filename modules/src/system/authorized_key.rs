//! `authorized_key`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use super::account::{Record, default_home};
use crate::arguments::{HostPath, Presence, TextField, WithMap, arguments, require_single_line};
use crate::catalogue::{Spec, module};
use crate::files::{Attributes, Extra, FileWriter, folder_of, with_line_end};
use crate::network::{HttpOptions, read_url};
use crate::prefetch::prefetch;
use crate::program::command_line;
use crate::{Call, Reply};

pub const AUTHORIZED_KEY: Spec =
    module!("authorized_key", WithMap<AuthorizedKeyArgs>, authorized_key)
        .in_collection("ansible.posix");

arguments! {
    struct AuthorizedKeyArgs {
        user: String,
        key: String,
        state: Presence = Presence::Present,
        path: Option<HostPath>,
        manage_dir: bool = true,
        key_options: Option<String>,
        exclusive: bool,
        comment: Option<String>,
        validate_certs: Option<bool>,
        follow: bool,
    }
}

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

    /// Whether two keys have the same type, comment and options, in any order.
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

async fn authorized_key(call: &Call<'_>, args: &WithMap<AuthorizedKeyArgs>) -> Result<Reply> {
    require_single_line!(args.key_options, args.comment)?;
    let user = args.user.as_str();
    let path_in = |home: &str| {
        args.path.non_empty().map_or_else(|| format!("{home}/.ssh/authorized_keys"), str::to_owned)
    };
    let _lock = call.lock("authorized_key").await?;
    prefetch!(
        call,
        Record::named(call, "passwd", user, false),
        call.read_ahead(&path_in(&default_home(user)))
    );
    let account = Record::named(call, "passwd", user, false).await?;
    ensure!(
        account.is_some() || call.is_check() && args.path.is_some(),
        "Failed to lookup user {user}"
    );
    let column = |index| account.as_ref().map_or("", |account| account.column(index));
    let path = path_in(column(5));
    let given = if args.key.starts_with("http") {
        let options = HttpOptions::with_validate_certs(args.validate_certs);
        read_url(call, options, &args.key).await?
    } else {
        args.key.clone()
    };
    let mut wanted = Vec::new();
    for line in given.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
        let key = Key::read(line).with_context(|| format!("invalid key specified: {line:.40}"))?;
        wanted.push(Key {
            // A line end after the options would leave the key on a line of its own, without them.
            options: args.key_options.as_deref().map_or(key.options, str::trim_end),
            comment: args
                .comment
                .as_deref()
                .map_or(key.comment, |comment| comment.trim_end().into()),
            ..key
        });
    }
    let text = call.open(&path).await?;
    let mut reply = Reply::new(false).with_all(args.map.clone()).with("keyfile", &path);
    let Some(new) = edited(args, text.or_empty(), &wanted) else { return Ok(reply) };
    // The user owns these paths, and through a link could have root write to any file and give it
    // to them.
    let folder = call.inspect(folder_of(&path), Extra::Nothing).await?;
    let links = [Some(&text.info), Some(&folder).filter(|_| args.path.is_none())];
    ensure!(
        args.follow || links.iter().flatten().all(|info| info.link.is_none()),
        "{path} is behind a link; set follow to write through it"
    );
    let owned = |mode| Attributes::default().owned_by(column(2), column(3)).with_mode(mode);
    if args.manage_dir && account.is_some() {
        // A missing home is an error, as in Ansible. Made here, it would belong to root.
        if folder.entry.is_none() {
            call.change(&command_line!["mkdir", "-m", "700", &folder.path]).await?;
        }
        owned(0o700).apply(call, &call.inspect(&folder.path, Extra::Nothing).await?, true).await?;
    }
    reply.merge_changes(text.save(call, &new, &FileWriter::from(owned(0o600))).await?);
    Ok(reply.with("changed", true))
}

/// The new content of the file, or `None` if the keys are already as wanted. Every key is written
/// once and in one form, as Ansible writes it.
fn edited(args: &AuthorizedKeyArgs, text: &str, wanted: &[Key<'_>]) -> Option<String> {
    // The file's lines, indexed by the key's data, or by the whole text for a line that holds no
    // key.
    let mut lines = IndexMap::new();
    for line in text.split_inclusive('\n') {
        let key = Key::read(line);
        let identity = key.as_ref().map_or(line, |key| key.data);
        lines.shift_remove(identity);
        lines.insert(identity, key.map_or_else(|| with_line_end(line), |key| key.line()));
    }
    let mut is_changed = false;
    for key in wanted {
        let present = lines.get(key.data).and_then(|line| Key::read(line));
        if args.state.is_present() && present.is_some_and(|present| present.is_same_as(key)) {
            continue;
        }
        is_changed |= lines.shift_remove(key.data).is_some() || args.state.is_present();
        lines.extend(args.state.is_present().then(|| (key.data, key.line())));
    }
    let count = lines.len();
    if args.exclusive && args.state.is_present() {
        lines.retain(|identity, _| wanted.iter().any(|key| key.data == *identity));
    }
    (is_changed || lines.len() < count).then(|| lines.into_values().collect())
}

#[cfg(fuzzing)]
pub(super) fn fuzz(line: &str) {
    Key::read(line).map(|key| key.line()).unwrap_or_default();
}
