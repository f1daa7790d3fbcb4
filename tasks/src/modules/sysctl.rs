//! Kernel settings.

use anyhow::{Result, bail};

use super::sysctl_files::value_in;
use crate::modules::File;
use crate::{Fields, Module, Plan, Script, Target};

/// Sets the running kernel's values. [`Sysctls::at_boot`] makes them persistent.
#[derive(Clone, Default)]
pub struct Sysctls(Vec<Setting>);

#[derive(Clone)]
pub(super) struct Setting {
    pub key: String,
    pub value: String,
    pub condition: Condition,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    Always,
    IfPresent,
    IfLower,
    /// The value is a list of ports, which is added to those that are there.
    IfPortsMissing,
}

impl Setting {
    pub fn new(key: &str, value: &str, condition: Condition) -> Self {
        Self { key: key.to_owned(), value: collapse_spaces(value), condition }
    }

    pub fn is_met_by(&self, value: &str) -> bool {
        match (self.condition, value.trim().parse::<u64>(), self.value.parse::<u64>()) {
            (Condition::IfLower, Ok(found), Ok(minimum)) => found >= minimum,
            _ if collapse_spaces(value) == self.value => true,
            (Condition::IfPortsMissing, ..) => has_ports(value, &self.value),
            _ => false,
        }
    }

    /// What to write in place of `present`.
    pub fn replacement_for(&self, present: Option<&str>) -> String {
        match present.map(str::trim).filter(|present| !present.is_empty()) {
            Some(present)
                if self.condition == Condition::IfPortsMissing && self.is_met_by(present) =>
            {
                present.into()
            }
            Some(present) if self.condition == Condition::IfPortsMissing => {
                format!("{present},{}", self.value)
            }
            _ => self.value.clone(),
        }
    }

    pub fn line(&self) -> String {
        let may_be_absent = matches!(self.condition, Condition::IfPresent | Condition::IfLower);
        format!("{}{} = {}\n", if may_be_absent { "-" } else { "" }, self.key, self.value)
    }
}

/// Whether `present` covers every port of `wanted`. Both are lists such as `80,8000-8010`.
fn has_ports(present: &str, wanted: &str) -> bool {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.trim().parse::<u16>().ok()?..=last.trim().parse().ok()?)
    };
    let present: Vec<_> = present.split(',').filter_map(range).collect();
    let is_present = |port| present.iter().any(|ports| ports.contains(&port));
    wanted.split(',').all(|text| range(text).is_some_and(|mut ports| ports.all(is_present)))
}

impl Sysctls {
    /// A later value for a key replaces an earlier one.
    pub fn set(&mut self, key: &str, value: &str) {
        self.add(key, value, Condition::Always);
    }

    /// Sets a key that not every kernel has.
    pub fn set_if_present(&mut self, key: &str, value: &str) {
        self.add(key, value, Condition::IfPresent);
    }

    /// Raises a limit to at least `minimum`. A higher value is never lowered.
    pub fn raise(&mut self, key: &str, minimum: u64) {
        self.add(key, &minimum.to_string(), Condition::IfLower);
    }

    /// Adds `ports` to a list of ports, and keeps those that the host has already reserved.
    pub fn reserve_ports(&mut self, key: &str, ports: &str) {
        self.add(key, ports, Condition::IfPortsMissing);
    }

    fn add(&mut self, key: &str, value: &str, condition: Condition) {
        self.0.retain(|setting| path_of(&setting.key) != path_of(key));
        self.0.push(Setting::new(key, value, condition));
    }

    pub(super) fn settings(&self) -> &[Setting] {
        &self.0
    }

    pub(super) fn get(&self, key: &str) -> Option<&Setting> {
        self.0.iter().find(|setting| path_of(&setting.key) == path_of(key))
    }

    /// The same keys with the values that the kernel has now, so that those can be restored.
    pub async fn with_current_values(&self, target: &Target) -> Result<Self> {
        let found = target.read(self.probe()).await?;
        let mut present = Self::default();
        for Setting { key, .. } in self.0.iter().filter(|setting| found.has(&path_of(&setting.key)))
        {
            present.set(key, &found.text(&path_of(key)));
        }
        Ok(present)
    }

    pub fn at_boot(&self, path: &str) -> File<'static> {
        File::new(path, self.lines())
    }

    fn lines(&self) -> String {
        self.0.iter().map(Setting::line).collect()
    }
}

/// Makes settings persistent through a file that holds other settings too.
pub struct SharedSysctlFile {
    pub path: String,
    pub sysctls: Sysctls,
}

impl SharedSysctlFile {
    fn edited(&self, text: &str, found: &Fields) -> String {
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        let mut changed = false;
        for setting @ Setting { key, condition, .. } in &self.sysctls.0 {
            let live = found.filled(&path_of(key));
            let written = lines.iter().rev().find_map(|line| value_in(line, key));
            let is_met = match (written, condition) {
                (Some(written), _) => setting.is_met_by(written),
                (None, Condition::Always | Condition::IfPortsMissing) => false,
                (None, Condition::IfPresent) => !found.has(&path_of(key)),
                (None, Condition::IfLower) => {
                    live.as_ref().is_none_or(|live| setting.is_met_by(live))
                }
            };
            if !is_met {
                let value = setting.replacement_for(written.or(live.as_deref()));
                lines.retain(|line| value_in(line, key).is_none());
                lines.push(format!("{key}={value}"));
                changed = true;
            }
        }
        if changed { lines.join("\n") + "\n" } else { text.to_owned() }
    }
}

impl Module for SharedSysctlFile {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        // The last line for a key wins, so this one keeps the ports that the image has reserved.
        const KEEP_PORTS: &str =
            r#"reserved=$(cat "$1"); [ -z "$reserved" ] || echo "$2 = $reserved,$3" >>"$4""#;
        let file = File::edit(&self.path, |_| Ok(Some(self.sysctls.lines())));
        let mut scripts = Vec::from_iter(file.first_boot_script()?);
        for Setting { key, value, condition } in &self.sysctls.0 {
            if *condition == Condition::IfPortsMissing {
                scripts.push(Script::new(KEEP_PORTS).args([&path_of(key), key, value, &self.path]));
            }
        }
        Ok(Some(Script::sequence(scripts)))
    }

    fn probe(&self) -> Script {
        Script::sequence([self.sysctls.probe(), File::new(&self.path, "").probe()])
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        File::edit(&self.path, |text| Ok(Some(self.edited(text.unwrap_or_default(), found))))
            .restorable()
            .plan(found)
    }
}

/// Replaces each run of white space with one space, because the kernel separates a list's items
/// with tabs.
fn collapse_spaces(value: &str) -> String {
    value.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The path of `key` under /proc/sys. As in sysctl.d, if the first separator is a dot, dots and
/// slashes are swapped.
pub(super) fn path_of(key: &str) -> String {
    let dotted = key.chars().find(|c| matches!(c, '.' | '/')) == Some('.');
    let swap = |c| match c {
        '.' if dotted => '/',
        '/' if dotted => '.',
        other => other,
    };
    format!("/proc/sys/{}", key.chars().map(swap).collect::<String>())
}

impl Module for Sysctls {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        let words = |Setting { key, value, condition }: &Setting| {
            let condition = match condition {
                Condition::Always => "",
                Condition::IfPortsMissing => "ports",
                Condition::IfPresent => "present",
                Condition::IfLower => "lower",
            };
            [path_of(key), value.clone(), condition.into()]
        };
        let script = Script::new(include_str!("sysctl_first_boot.sh"));
        Ok(Some(script.args(self.0.iter().flat_map(words))))
    }

    fn probe(&self) -> Script {
        Script::new(
            r#"for file; do [ ! -f "$file" ] || { field "$file"; cat "$file"; }; done; true"#,
        )
        .args(self.0.iter().map(|setting| path_of(&setting.key)))
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let mut summaries = Vec::new();
        let mut args = Vec::new();
        for setting @ Setting { key, value, condition } in &self.0 {
            let path = path_of(key);
            if key.contains("..")
                || key.contains("//")
                || (!found.has(&path) && *condition == Condition::Always)
            {
                bail!("this kernel has no setting named {key}");
            }
            if found.has(&path) && !setting.is_met_by(&found.text(&path)) {
                summaries.push(format!("set {key} to {value}"));
                let value = setting.replacement_for(Some(&found.text(&path)));
                args.extend([path, value]);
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
    fn a_shared_file_keeps_its_other_lines_and_no_limit_is_lowered() {
        let mut sysctls = Sysctls::default();
        sysctls.set("a.b", "1");
        sysctls.set_if_present("absent.key", "1");
        sysctls.raise("high.limit", 10);
        sysctls.raise("low.limit", 10);
        let file = SharedSysctlFile { path: String::new(), sysctls };
        let found = Fields::from([("/proc/sys/high/limit", "99"), ("/proc/sys/low/limit", "2")]);
        let edited = file.edited("# a.b=7\na.b = 0\nmine=3", &found);
        assert_eq!(edited, "# a.b=7\nmine=3\na.b=1\nlow.limit=10\n");
        assert_eq!(file.edited(&edited, &found), edited);
        assert_eq!(file.edited(&file.sysctls.lines(), &found), file.sysctls.lines());
    }

    #[test]
    fn the_host_s_reserved_ports_stay_reserved() {
        let mut sysctls = Sysctls::default();
        sysctls.reserve_ports("ports", "30000-32767");
        let live = |ports| Fields::from([("/proc/sys/ports", ports)]);
        assert!(sysctls.plan(&live("80,29000-32767")).unwrap().is_none());
        let script = sysctls.plan(&live("80")).unwrap().unwrap().apply.script.code();
        assert!(script.contains("'80,30000-32767'"), "{script}");
        let file = SharedSysctlFile { path: String::new(), sysctls };
        assert_eq!(file.edited("", &live("80")), "ports=80,30000-32767\n");
    }

    #[test]
    fn an_interface_name_may_hold_a_dot() {
        let path = "/proc/sys/net/ipv4/conf/eth0.5/rp_filter";
        assert_eq!(path_of("net.ipv4.conf.eth0/5.rp_filter"), path);
        assert_eq!(path_of("net/ipv4/conf/eth0.5/rp_filter"), path);
    }
}
