//! A file's owner, group, mode, flags and SELinux context.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use muster_inventory::{Value, map};

use super::mode::Mode;
use super::path_info::{Entry, Extra, Kind, PATHS_PER_COMMAND, PathInfo};
use crate::arguments::{TextField, arguments};
use crate::program::command_line;
use crate::system::Record;
use crate::{Call, Reply};

arguments! {
    /// The parameters that every module which writes a file has.
    pub(crate) struct AttributeArgs {
        mode: Option<Value>,
        owner: Option<String>,
        group: Option<String>,
        #[aliases("attr")]
        attributes: Option<String>,
        seuser: Option<String>,
        serole: Option<String>,
        setype: Option<String>,
        selevel: Option<String>,
        pub(super) unsafe_writes: Option<bool>,
    }
}

impl AttributeArgs {
    /// Whether the task has `mode: preserve`.
    pub(super) fn preserves_mode(&self) -> bool {
        self.mode.as_ref().and_then(Value::as_str) == Some("preserve")
    }
}

#[derive(Clone, Default)]
pub(crate) struct Attributes {
    pub(super) mode: Option<Mode>,
    pub(super) owner: Option<String>,
    pub(super) group: Option<String>,
    flags: Option<String>,
    /// SELinux's user, role, type and level.
    context: [Option<String>; 4],
}

/// The owner, group and mode that must be set on one entry.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fix {
    owner: Option<String>,
    group: Option<String>,
    mode: Option<u32>,
}

impl Attributes {
    pub fn from_args(args: &AttributeArgs) -> Result<Self> {
        Self::with_given_mode(args, args.mode.as_ref())
    }

    /// The attributes of a module whose only parameter for them is `mode`.
    pub fn from_mode(mode: Option<&Value>) -> Result<Self> {
        let mode = mode.filter(|mode| mode.as_str() != Some("")).map(Mode::read).transpose()?;
        Ok(Self { mode, ..Self::default() })
    }

    /// Like [`Self::from_args`], but ignores `mode: preserve`, which the calling module handles
    /// itself.
    pub(super) fn for_copy(args: &AttributeArgs) -> Result<Self> {
        Self::with_given_mode(args, args.mode.as_ref().filter(|_| !args.preserves_mode()))
    }

    fn with_given_mode(args: &AttributeArgs, mode: Option<&Value>) -> Result<Self> {
        let text = |given: &Option<String>| given.non_empty().map(str::to_owned);
        Ok(Self {
            owner: args.owner.clone(),
            group: args.group.clone(),
            flags: text(&args.attributes),
            context: [&args.seuser, &args.serole, &args.setype, &args.selevel].map(text),
            ..Self::from_mode(mode)?
        })
    }

    pub(super) fn ownership_only(&self) -> Self {
        Self { owner: self.owner.clone(), group: self.group.clone(), ..Self::default() }
    }

    pub fn with_mode(self, mode: u32) -> Self {
        Self { mode: Some(Mode::Exact(mode)), ..self }
    }

    pub fn owned_by(self, owner: &str, group: &str) -> Self {
        Self { owner: Some(owner.into()), group: Some(group.into()), ..self }
    }

    pub(super) fn for_folders(&self, mode: Option<&Value>) -> Result<Self> {
        Ok(Self { mode: mode.map(Mode::read).transpose()?, flags: None, ..self.clone() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.mode.is_none()
            && self.owner.is_none()
            && self.group.is_none()
            && !self.has_flags_or_context()
    }

    fn has_flags_or_context(&self) -> bool {
        self.flags.is_some() || self.context.iter().any(Option::is_some)
    }

    /// Replaces the owner's and group's names with their IDs, because several names may have one
    /// ID.
    pub(super) async fn with_numeric_ids(&self, call: &Call<'_>) -> Result<Self> {
        const LOOK_UP_IDS: &str = r#"field user; [ -z "$1" ] || id -u -- "$1"
            field group
            [ -z "$2" ] || if has getent; then
                getent group -- "$2"
            else
                awk -F: -v name="$2" '$1 == name' /etc/group
            fi | cut -d: -f3
            :"#;
        ensure!(
            self.owner.as_deref() != Some(""),
            "chown failed: failed to look up user: owner is empty"
        );
        ensure!(
            self.group.as_deref() != Some(""),
            "chgrp failed: failed to look up group: group is empty"
        );
        let names = [&self.owner, &self.group]
            .map(|name| name.as_deref().filter(|name| name.parse::<u32>().is_err()).unwrap_or(""));
        let mut resolved = self.clone();
        if names == ["", ""] {
            return Ok(resolved);
        }
        let found = call.probe(call.script(LOOK_UP_IDS).args(names)).await?;
        let lookups =
            [("user", "chown", &mut resolved.owner), ("group", "chgrp", &mut resolved.group)];
        for ((kind, program, id), name) in lookups.into_iter().zip(names) {
            match found.filled(kind) {
                _ if name.is_empty() => {}
                Some(number) => *id = Some(number),
                None if call.is_check() => warn_of_unknown(call, &format!("{kind} {name}")),
                None => bail!("{program} failed: failed to look up {kind} {name}"),
            }
        }
        Ok(resolved)
    }

    /// Warns if the host has no account for the owner or the group, by name or by ID.
    pub(super) async fn warn_of_unknown_owners(&self, call: &Call<'_>) -> Result<()> {
        let owners =
            [(&self.owner, "passwd", "user", "uid"), (&self.group, "group", "group", "gid")];
        for (key, database, kind, id_name) in owners {
            let Some(key) = key.non_empty() else { continue };
            if Record::by_name_or_id(call, database, key).await?.is_some() {
                continue;
            }
            let account = match key.parse::<u32>() {
                Ok(id) => format!("{kind} with {id_name} {id}"),
                Err(_) => format!("{kind} {key}"),
            };
            warn_of_unknown(call, &account);
        }
        Ok(())
    }

    /// The wanted owner and group, each only if `entry` has a different one.
    fn ownership_fix(&self, entry: &Entry) -> Fix {
        let if_different = |wanted: &Option<String>, name: &Option<String>, id: u64| {
            wanted.clone().filter(|_| wanted != name).filter(|wanted| *wanted != id.to_string())
        };
        Fix {
            owner: if_different(&self.owner, &entry.owner, entry.uid),
            group: if_different(&self.group, &entry.group, entry.gid),
            mode: None,
        }
    }

    /// The bits of `mode` that remain after `entry`, or a new file if there is none, is given the
    /// owner and group. A symbolic mode starts from this value, so that it does not pass a set-id
    /// bit to another owner.
    pub(super) fn mode_after_chown(&self, entry: Option<&Entry>, mode: u32) -> u32 {
        const SETUID: u32 = 0o4000;
        const SETGID: u32 = 0o2000;
        const GROUP_EXECUTE: u32 = 0o010;
        let clears_set_id = match entry {
            Some(entry) => !entry.is(Kind::Folder) && self.ownership_fix(entry) != Fix::default(),
            None => self.owner.is_some() || self.group.is_some(),
        };
        if !clears_set_id {
            return mode;
        }
        if mode & GROUP_EXECUTE == 0 { mode & !SETUID } else { mode & !(SETUID | SETGID) }
    }

    fn fix(&self, entry: &Entry, umask: u32) -> Fix {
        let Fix { owner, group, .. } = self.ownership_fix(entry);
        let start = self.mode_after_chown(Some(entry), entry.mode());
        let mode = self
            .mode
            .as_ref()
            .filter(|_| !entry.is(Kind::Link))
            .map(|mode| mode.applied_to(start, entry.is(Kind::Folder), umask));
        // A new owner clears the set-id bits.
        let is_cleared = entry.mode() & 0o6000 != 0 && (owner.is_some() || group.is_some());
        Fix { mode: mode.filter(|mode| *mode != entry.mode() || is_cleared), owner, group }
    }

    /// Applies the attributes to every entry. Returns whether any entry changed.
    pub(super) async fn apply_to_entries(
        &self,
        call: &Call<'_>,
        entries: &[Entry],
        umask: u32,
    ) -> Result<bool> {
        const APPLY: &str = r#"[ -z "$OWNER" ] || chown -h -- "$OWNER" "$@" || exit
            [ -z "$MODE" ] || chmod "$MODE" "$@""#;
        let mut fixes: BTreeMap<Fix, Vec<&str>> = BTreeMap::new();
        if entries.iter().any(|entry| self.fix(entry, umask) != Fix::default()) {
            let resolved = self.with_numeric_ids(call).await?;
            for entry in entries {
                fixes.entry(resolved.fix(entry, umask)).or_default().push(&entry.path);
            }
            fixes.remove(&Fix::default());
        }
        for (fix, paths) in &fixes {
            for chunk in paths.chunks(PATHS_PER_COMMAND) {
                let script = call
                    .script(APPLY)
                    .var("OWNER", ownership(&fix.owner, &fix.group))
                    .var("MODE", octal(fix.mode))
                    .args(chunk);
                call.apply(script).await?;
            }
        }
        let mut changed = !fixes.is_empty();
        for entry in
            entries.iter().filter(|entry| self.has_flags_or_context() && !entry.is(Kind::Link))
        {
            changed |= self.apply_flags_and_context(call, &entry.path).await?;
        }
        Ok(changed)
    }

    pub(super) async fn apply_to_paths(
        &self,
        call: &Call<'_>,
        paths: &[String],
        umask: u32,
    ) -> Result<bool> {
        if self.is_empty() {
            return Ok(false);
        }
        self.apply_to_entries(call, &call.entries(paths).await?, umask).await
    }

    /// Applies the attributes to the inspected path, and returns a reply that describes its new
    /// state.
    pub async fn apply(&self, call: &Call<'_>, info: &PathInfo, follow: bool) -> Result<Reply> {
        let Some(entry) = info.stat(follow) else { return Ok(Reply::new(false)) };
        if !self.apply_to_entries(call, std::slice::from_ref(entry), info.umask).await? {
            return Ok(Reply::new(false).with_all(info.summary()));
        }
        let mut reply =
            Reply::new(true).with_all(call.inspect(&info.path, Extra::Nothing).await?.summary());
        let fix = self.fix(entry, info.umask);
        let old = entry.summary();
        let mut after = map! {
            "owner" => fix.owner,
            "group" => fix.group,
            "mode" => fix.mode.map(|mode| format!("0{mode:03o}")),
        };
        after.retain(|_, value| !value.is_null());
        let before =
            after.keys().filter_map(|name| Some((name.clone(), old.get(name)?.clone()))).collect();
        reply.add_state_diff(&info.path, before, after);
        Ok(reply)
    }

    pub(super) async fn apply_flags_and_context(
        &self,
        call: &Call<'_>,
        path: &str,
    ) -> Result<bool> {
        let mut changed = false;
        if let Some(flags) = &self.flags {
            let (sign, wanted) = flags.split_at(usize::from(flags.starts_with(['+', '-', '='])));
            let listed = call.read(&command_line!["lsattr", "-d", path]).await?;
            let current_flags = listed.split(' ').next().unwrap_or_default().replace('-', "");
            // Ansible compares the whole list of flags, so that `+i` is a change each time on ext4.
            if !wanted.is_empty() && (current_flags != wanted || sign == "-") {
                let operator = if sign.is_empty() { "=" } else { sign };
                call.change(&command_line!["chattr", format!("{operator}{wanted}"), path]).await?;
                changed = true;
            }
        }
        if self.context.iter().any(Option::is_some) {
            const CONTEXT: &str = r#"[ -e /sys/fs/selinux/enforce ] || exit 0
                field current; stat -c %C "$1"
                field default; matchpathcon -n "$1"; :"#;
            let found = call.probe(call.script(CONTEXT).args([path])).await?;
            let current = found.text("current");
            let default = found.text("default");
            let parts = current.splitn(4, ':').zip(&self.context).enumerate().map(
                |(index, (part, wanted))| match wanted.as_deref() {
                    Some("_default") => default.splitn(4, ':').nth(index).unwrap_or(part),
                    wanted => wanted.unwrap_or(part),
                },
            );
            let wanted = parts.collect::<Vec<_>>().join(":");
            if current.contains(':') && wanted != current {
                call.change(&command_line!["chcon", "-h", wanted, path]).await?;
                changed = true;
            }
        }
        Ok(changed)
    }
}

fn warn_of_unknown(call: &Call<'_>, account: &str) {
    call.warn_in_result(format!(
        "failed to look up {account}; an earlier task may be about to create it"
    ));
}

/// The `owner:group` argument for `chown`.
pub(super) fn ownership(owner: &Option<String>, group: &Option<String>) -> String {
    owner.clone().unwrap_or_default()
        + &group.as_ref().map(|group| format!(":{group}")).unwrap_or_default()
}

/// The mode as five octal digits. With fewer, GNU's `chmod` leaves a folder's set-id bits on.
pub(super) fn octal(mode: Option<u32>) -> String {
    mode.map(|mode| format!("{mode:05o}")).unwrap_or_default()
}
