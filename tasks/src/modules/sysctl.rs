//! Kernel settings.

use anyhow::{Result, bail};

use crate::modules::File;
use crate::{Fields, Module, Plan, Script};

/// Sets the running kernel's values. [`Sysctls::at_boot`] makes them last.
#[derive(Default)]
pub struct Sysctls(Vec<Setting>);

struct Setting {
    key: String,
    value: String,
    optional: bool,
}

impl Sysctls {
    /// A later value for a key replaces an earlier one.
    pub fn set(&mut self, key: &str, value: &str) {
        self.add(key, value, false);
    }

    /// For a key that not every kernel has.
    pub fn set_if_present(&mut self, key: &str, value: &str) {
        self.add(key, value, true);
    }

    fn add(&mut self, key: &str, value: &str, optional: bool) {
        self.0.retain(|setting| setting.key != key);
        self.0.push(Setting { key: key.to_owned(), value: squeeze(value), optional });
    }

    pub fn at_boot(&self, path: &str) -> File<'static> {
        let line = |Setting { key, value, optional }: &Setting| {
            format!("{}{key} = {value}\n", if *optional { "-" } else { "" })
        };
        File::new(path, self.0.iter().map(line).collect::<String>())
    }
}

/// The kernel separates a list's items with tabs.
fn squeeze(value: &str) -> String {
    value.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// As in sysctl.d: if the first separator is a dot, dots and slashes change places.
fn path_of(key: &str) -> String {
    let dotted = key.chars().find(|c| matches!(c, '.' | '/')) == Some('.');
    let swap = |c| match c {
        '.' if dotted => '/',
        '/' if dotted => '.',
        other => other,
    };
    format!("/proc/sys/{}", key.chars().map(swap).collect::<String>())
}

impl Module for Sysctls {
    fn probe(&self) -> Script {
        Script::new(
            r#"for file; do [ ! -f "$file" ] || { field "$file"; cat "$file"; }; done; true"#,
        )
        .args(self.0.iter().map(|setting| path_of(&setting.key)))
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let (mut summaries, mut args) = (Vec::new(), Vec::new());
        for Setting { key, value, optional } in &self.0 {
            let path = path_of(key);
            if key.contains("..") || key.contains("//") || (!found.has(&path) && !optional) {
                bail!("this kernel has no setting named {key}");
            }
            if found.has(&path) && squeeze(&found.text(&path)) != *value {
                summaries.push(format!("set {key} to {value}"));
                args.extend([path, value.clone()]);
            }
        }
        let apply = r#"while [ $# -gt 0 ]; do
            printf '%s\n' "$2" >"$1" || fail "the kernel refused $2 for $1"
            shift 2
        done"#;
        Ok((!args.is_empty()).then(|| Plan::new(summaries, Script::new(apply).args(args))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_what_differs_and_skips_an_optional_key_that_is_absent() {
        let mut sysctls = Sysctls::default();
        sysctls.set("net.ipv4.ip_forward", "1");
        sysctls.set("net.ipv4.tcp_rmem", "1  2 3");
        sysctls.set_if_present("net.bridge.bridge-nf-call-iptables", "1");
        let found = Fields::from([
            ("/proc/sys/net/ipv4/ip_forward", "0\n"),
            ("/proc/sys/net/ipv4/tcp_rmem", "1\t2\t3\n"),
        ]);
        let plan = sysctls.plan(&found).unwrap().unwrap();
        assert_eq!(plan.changes.summaries, ["set net.ipv4.ip_forward to 1"]);

        sysctls.set("net.ipv4.typo", "1");
        assert!(sysctls.plan(&found).err().unwrap().to_string().contains("net.ipv4.typo"));
    }

    #[test]
    fn an_interface_name_may_hold_a_dot() {
        let path = "/proc/sys/net/ipv4/conf/eth0.5/rp_filter";
        assert_eq!(path_of("net.ipv4.conf.eth0/5.rp_filter"), path);
        assert_eq!(path_of("net/ipv4/conf/eth0.5/rp_filter"), path);
    }
}
