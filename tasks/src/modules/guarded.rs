//! A change whose probe decides by itself whether the change is needed.

use anyhow::Result;

use crate::{Fields, Module, Plan, Script};

/// A probe script and an apply script, which get the same arguments.
pub struct Guarded {
    summary: String,
    probe: Script,
    apply: Script,
}

impl Guarded {
    /// `probe` prints the field `due` if `apply` is to run.
    pub fn new(summary: String, probe: &'static str, apply: &'static str, args: &[&str]) -> Self {
        Self { summary, probe: Script::new(probe).args(args), apply: Script::new(apply).args(args) }
    }

    /// A second name for `source`, which need not exist until the change is applied.
    pub fn hard_link(source: &str, link: &str) -> Self {
        Self::new(
            format!("link {link} to {source}"),
            r#"[ "$1" -ef "$2" ] || field due"#,
            r#"mkdir -p "${2%/*}/" && chmod 640 "$1" && { [ "$1" -ef "$2" ] || ln -fL "$1" "$2"; }"#,
            &[source, link],
        )
    }

    /// An account with no home and no login.
    pub fn system_user(name: &str, group: &str, comment: &str) -> Self {
        Self::new(
            format!("add the user {name} in the group {group}"),
            r#"id -- "$1" >/dev/null || field due"#,
            r#"getent group -- "$2" >/dev/null || groupadd -r -- "$2" || exit 1
            useradd -r -M -s /sbin/nologin -g "$2" -c "$3" -- "$1""#,
            &[name, group, comment],
        )
    }

    pub fn absent(file: &str) -> Self {
        Self::new(
            format!("remove {file}"),
            r#"[ ! -f "$1" ] || field due"#,
            r#"rm -f "$1""#,
            &[file],
        )
    }

    pub fn hostname(name: &str) -> Self {
        Self::new(
            format!("set the host name to {name}"),
            r#"[ "$(uname -n)" = "$1" ] && [ "$(cat /etc/hostname)" = "$1" ] || field due"#,
            r#"printf '%s\n' "$1" >/etc/hostname && hostname -- "$1" || hostnamectl set-hostname -- "$1""#,
            &[name],
        )
    }
}

impl Module for Guarded {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        Ok(Some(self.apply.clone().only_if(&self.probe)))
    }

    fn probe(&self) -> Script {
        self.probe.clone()
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        Ok(found.has("due").then(|| Plan::new(vec![self.summary.clone()], self.apply.clone())))
    }
}
