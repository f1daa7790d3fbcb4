//! A file's owner, group, mode, flags and SELinux context.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use muster_inventory::{Value, map};

use super::look::{Also, Entry, Kind, Look, PATHS_AT_ONCE};
use super::mode::Mode;
use crate::program::words;
use crate::{Call, Reply};

#[derive(Clone, Default)]
pub(crate) struct Attributes {
    pub(super) mode: Option<Mode>,
    pub(super) owner: Option<String>,
    pub(super) group: Option<String>,
    flags: Option<String>,
    /// SELinux's user, role, type and level.
    context: [Option<String>; 4],
}

/// What one entry lacks.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fix {
    owner: Option<String>,
    group: Option<String>,
    mode: Option<u32>,
}

impl Attributes {
    /// From a module's `+files` parameters.
    pub fn of(call: &Call<'_>) -> Result<Self> {
        Self::with_given_mode(call, call.value("mode"))
    }

    /// For a module that gives `mode: preserve` a meaning of its own.
    pub(super) fn of_copy(call: &Call<'_>) -> Result<Self> {
        Self::with_given_mode(
            call,
            call.value("mode").filter(|mode| mode.as_str() != Some("preserve")),
        )
    }

    fn with_given_mode(call: &Call<'_>, mode: Option<&Value>) -> Result<Self> {
        let text = |name| call.filled(name).map(str::to_owned);
        Ok(Self {
            mode: mode.filter(|mode| mode.as_str() != Some("")).map(Mode::read).transpose()?,
            owner: call.text("owner").map(str::to_owned),
            group: call.text("group").map(str::to_owned),
            flags: text("attributes"),
            context: ["seuser", "serole", "setype", "selevel"].map(text),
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
        self.mode.is_none() && self.owner.is_none() && self.group.is_none() && !self.has_extras()
    }

    fn has_extras(&self) -> bool {
        self.flags.is_some() || self.context.iter().any(Option::is_some)
    }

    /// With numbers for names, since several names may have one number.
    pub(super) async fn numbered(&self, call: &Call<'_>) -> Result<Self> {
        const NUMBERS: &str = r#"field user; [ -z "$1" ] || id -u -- "$1"
            field group; [ -z "$2" ] || if has getent; then getent group -- "$2"; else awk -F: -v name="$2" '$1 == name' /etc/group; fi | cut -d: -f3; :"#;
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
        let mut numbered = self.clone();
        if names == ["", ""] {
            return Ok(numbered);
        }
        let found = call.probe(call.script(NUMBERS).args(names)).await?;
        for ((what, program, own), name) in
            [("user", "chown", &mut numbered.owner), ("group", "chgrp", &mut numbered.group)]
                .into_iter()
                .zip(names)
        {
            match found.filled(what) {
                _ if name.is_empty() => {}
                Some(number) => *own = Some(number),
                None if call.is_check() => call.warn(format!(
                    "failed to look up {what} {name}; an earlier task may be about to create it"
                )),
                None => bail!("{program} failed: failed to look up {what} {name}"),
            }
        }
        Ok(numbered)
    }

    /// The owner and the group that `entry` lacks.
    fn ownership_fix(&self, entry: &Entry) -> Fix {
        let lacking = |wanted: &Option<String>, name: &Option<String>, id: u64| {
            wanted.clone().filter(|_| wanted != name).filter(|wanted| *wanted != id.to_string())
        };
        Fix {
            owner: lacking(&self.owner, &entry.owner, entry.uid),
            group: lacking(&self.group, &entry.group, entry.gid),
            mode: None,
        }
    }

    /// What is left of `mode` once `entry`, or a new file if there is none, has the owner and the group.
    /// A symbolic mode starts from this, so that it does not pass a set-id bit to another owner.
    pub(super) fn mode_after_chown(&self, entry: Option<&Entry>, mode: u32) -> u32 {
        const SET_USER: u32 = 0o4000;
        const SET_GROUP: u32 = 0o2000;
        const GROUP_RUNS: u32 = 0o010;
        let clears_set_id = match entry {
            Some(entry) => !entry.is(Kind::Folder) && self.ownership_fix(entry) != Fix::default(),
            None => self.owner.is_some() || self.group.is_some(),
        };
        if !clears_set_id {
            return mode;
        }
        if mode & GROUP_RUNS == 0 { mode & !SET_USER } else { mode & !(SET_USER | SET_GROUP) }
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

    /// Gives them to every entry. True if any lacked one.
    pub(super) async fn settle_all(
        &self,
        call: &Call<'_>,
        entries: &[Entry],
        umask: u32,
    ) -> Result<bool> {
        const APPLY: &str = r#"[ -z "$OWNER" ] || chown -h -- "$OWNER" "$@" || exit; [ -z "$MODE" ] || chmod "$MODE" "$@""#;
        let mut fixes: BTreeMap<Fix, Vec<&str>> = BTreeMap::new();
        if entries.iter().any(|entry| self.fix(entry, umask) != Fix::default()) {
            let numbered = self.numbered(call).await?;
            entries.iter().for_each(|entry| {
                fixes.entry(numbered.fix(entry, umask)).or_default().push(&entry.path)
            });
            fixes.remove(&Fix::default());
        }
        for (fix, paths) in &fixes {
            for chunk in paths.chunks(PATHS_AT_ONCE) {
                call.apply(
                    call.script(APPLY)
                        .var("OWNER", ownership(&fix.owner, &fix.group))
                        .var("MODE", octal(fix.mode))
                        .args(chunk),
                )
                .await?;
            }
        }
        let mut changed = !fixes.is_empty();
        for entry in entries.iter().filter(|entry| self.has_extras() && !entry.is(Kind::Link)) {
            changed |= self.settle_extras(call, &entry.path).await?;
        }
        Ok(changed)
    }

    pub(super) async fn settle_paths(
        &self,
        call: &Call<'_>,
        paths: &[String],
        umask: u32,
    ) -> Result<bool> {
        if self.is_empty() {
            return Ok(false);
        }
        self.settle_all(call, &call.entries(paths).await?, umask).await
    }

    /// Gives them to what was looked at, and describes it as it then is.
    pub async fn settle(&self, call: &Call<'_>, look: &Look, follow: bool) -> Result<Reply> {
        let Some(entry) = look.seen(follow) else { return Ok(Reply::new(false)) };
        if !self.settle_all(call, std::slice::from_ref(entry), look.umask).await? {
            return Ok(Reply::new(false).with_all(look.summary()));
        }
        let mut reply =
            Reply::new(true).with_all(call.look(&look.path, Also::Nothing).await?.summary());
        let fix = self.fix(entry, look.umask);
        let had = entry.summary();
        let mut after = map! { "owner" => fix.owner, "group" => fix.group, "mode" => fix.mode.map(|mode| format!("0{mode:03o}")) };
        after.retain(|_, value| !value.is_null());
        let before =
            after.keys().filter_map(|name| Some((name.clone(), had.get(name)?.clone()))).collect();
        reply.add_state_diff(&look.path, before, after);
        Ok(reply)
    }

    pub(super) async fn settle_extras(&self, call: &Call<'_>, path: &str) -> Result<bool> {
        let mut changed = false;
        if let Some(flags) = &self.flags {
            let (sign, wanted) = flags.split_at(usize::from(flags.starts_with(['+', '-', '='])));
            let listed = call.read(&words!["lsattr", "-d", path]).await?;
            let has = listed.split(' ').next().unwrap_or_default().replace('-', "");
            // Ansible compares the whole list of flags, so that `+i` is a change each time on ext4.
            if !wanted.is_empty() && (has != wanted || sign == "-") {
                call.change(&words![
                    "chattr",
                    format!("{}{wanted}", if sign.is_empty() { "=" } else { sign }),
                    path
                ])
                .await?;
                changed = true;
            }
        }
        if self.context.iter().any(Option::is_some) {
            const CONTEXT: &str = r#"[ -e /sys/fs/selinux/enforce ] || exit 0; field now; stat -c %C "$1"; field usual; matchpathcon -n "$1"; :"#;
            let found = call.probe(call.script(CONTEXT).args([path])).await?;
            let now = found.text("now");
            let usual = found.text("usual");
            let parts =
                now.splitn(4, ':').zip(&self.context).enumerate().map(|(index, (own, wanted))| {
                    match wanted.as_deref() {
                        Some("_default") => usual.splitn(4, ':').nth(index).unwrap_or(own),
                        wanted => wanted.unwrap_or(own),
                    }
                });
            let wanted = parts.collect::<Vec<_>>().join(":");
            if now.contains(':') && wanted != now {
                call.change(&words!["chcon", "-h", wanted, path]).await?;
                changed = true;
            }
        }
        Ok(changed)
    }
}

/// As `chown` takes it.
pub(super) fn ownership(owner: &Option<String>, group: &Option<String>) -> String {
    owner.clone().unwrap_or_default()
        + &group.as_ref().map(|group| format!(":{group}")).unwrap_or_default()
}

/// With fewer than five digits, GNU's `chmod` leaves a folder's set-id bits on.
pub(super) fn octal(mode: Option<u32>) -> String {
    mode.map(|mode| format!("{mode:05o}")).unwrap_or_default()
}
