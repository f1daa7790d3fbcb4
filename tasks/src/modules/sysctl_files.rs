//! Making kernel settings win over the host's other sysctl files.
//!
//! At boot systemd-sysctl reads the `sysctl.d` folders in the order of the files' names, and the
//! last value counts. `sysctl --system` does the same, and then reads `/etc/sysctl.conf`. Neither
//! lets a glob override a key that is spelled out. The host's own lines are never changed.

use std::collections::BTreeMap;

use anyhow::Result;

use super::sysctl::{Condition, Setting, path_of};
use super::{File, Sysctls, with_final_newline};
use crate::{Fields, Module, Plan, Script};

const CONF: &str = "/etc/sysctl.conf";
const FOLDER: &str = "/etc/sysctl.d";
/// Appended to the name of another file, this gives a name that sorts after that file.
const SUFFIX: &str = ".muster.conf";
const BEGIN: &str = "# muster BEGIN\n";
const END: &str = "# muster END\n";

/// The forwarding keys of IPv4 and of IPv6. In each list, writing one of the later keys also turns
/// off the forwarding that the first turns on.
const FORWARDING: [&[&str]; 2] = [
    &[
        "net.ipv4.ip_forward",
        "net.ipv4.conf.all.forwarding",
        "net.ipv4.conf.default.forwarding",
        "net.ipv4.conf.*.forwarding",
    ],
    &[
        "net.ipv6.conf.all.forwarding",
        "net.ipv6.conf.default.forwarding",
        "net.ipv6.conf.*.forwarding",
    ],
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Boot,
    Reload,
}

/// Repeats each setting after the last file that gives it another value.
pub struct SysctlOverrides {
    reader: Reader,
    sysctls: Sysctls,
    own_file: Option<String>,
}

/// The value that a key ends with, and the file that gives it.
struct Assignment<'a> {
    file: &'a str,
    value: String,
    /// The numbers of the file and of the line, in the order in which they are read.
    position: (usize, usize),
}

/// What must be repeated, and the file that makes it necessary, if one does.
struct Override<'a> {
    setting: Setting,
    after: Option<Assignment<'a>>,
}

impl SysctlOverrides {
    /// Returns one module for boot and one for `sysctl --system`. `own_file` is assumed to hold the
    /// settings, since in check mode it is not yet written. Without it, a key that no file sets is
    /// left unset.
    pub fn of(sysctls: &Sysctls, own_file: Option<&str>) -> [Self; 2] {
        [Reader::Boot, Reader::Reload].map(|reader| Self {
            reader,
            sysctls: sysctls.clone(),
            own_file: own_file.map(str::to_owned),
        })
    }

    fn is_own(&self, found: &Fields, path: &str) -> bool {
        self.own_file.as_deref() == Some(path) || found.has(&format!("own {path}"))
    }

    /// The keys that would undo a setting, unless they are settings too.
    fn related(&self) -> Vec<Setting> {
        let mut related = Vec::new();
        for (first, others) in FORWARDING.iter().filter_map(|keys| keys.split_first()) {
            if self.sysctls.get(first).is_some_and(|setting| setting.value == "1") {
                let others = others.iter().filter(|key| self.sysctls.get(key).is_none());
                related.extend(others.map(|key| Setting::new(key, "1", Condition::IfPresent)));
            }
        }
        related
    }

    /// The files that this module is responsible for, in the order in which they are read.
    fn files<'a>(&'a self, found: &'a Fields) -> Vec<&'a str> {
        if self.reader == Reader::Reload {
            return vec![CONF];
        }
        let own_file = self.own_file.as_deref().filter(|path| {
            path.rsplit_once('/')
                .is_some_and(|(folder, name)| folder == FOLDER && name.ends_with(".conf"))
        });
        let present = found.under("file ").map(|(path, _)| path).filter(|path| *path != CONF);
        let mut by_name = BTreeMap::new();
        for path in own_file.into_iter().chain(present) {
            by_name.entry(name_of(path)).or_insert(path);
        }
        by_name.into_values().collect()
    }

    fn last_assignment<'a>(&'a self, found: &'a Fields, key: &str) -> Option<Assignment<'a>> {
        self.files(found).into_iter().enumerate().rev().find_map(|(number, file)| {
            let (line, value) = match self.sysctls.get(key).filter(|_| self.is_own(found, file)) {
                Some(setting) => (usize::MAX, setting.value.clone()),
                None => {
                    let text = found.text(&format!("file {file}"));
                    let lines = text.lines().enumerate();
                    lines
                        .filter_map(|(line, text)| Some((line, value_in(text, key)?.to_owned())))
                        .last()?
                }
            };
            Some(Assignment { file, value, position: (number, line) })
        })
    }

    /// Whether a later `net.ipv4.ip_forward` overrides this assignment of
    /// `net.ipv4.conf.all.forwarding`. The two keys are one setting in the kernel.
    fn is_superseded(&self, found: &Fields, key: &str, assignment: &Assignment<'_>) -> bool {
        let later = self.last_assignment(found, "net.ipv4.ip_forward");
        key == "net.ipv4.conf.all.forwarding"
            && later.is_some_and(|later| later.position > assignment.position)
    }

    fn overrides<'a>(&'a self, found: &'a Fields) -> Vec<Override<'a>> {
        let must_be_set = self.reader == Reader::Boot && self.own_file.is_some();
        let mut overrides = Vec::new();
        for setting in self.sysctls.settings().iter().cloned().chain(self.related()) {
            let after = self.last_assignment(found, &setting.key);
            let is_needed = match &after {
                Some(last) => {
                    !setting.is_met_by(&last.value)
                        && !self.is_superseded(found, &setting.key, last)
                }
                None => {
                    must_be_set
                        && setting.condition != Condition::IfLower
                        && self.sysctls.get(&setting.key).is_some()
                }
            };
            if is_needed {
                let value = setting.replacement_for(after.as_ref().map(|last| last.value.as_str()));
                overrides.push(Override { setting: Setting { value, ..setting }, after });
            }
        }
        overrides
    }

    /// The file to write, and its wanted text.
    fn wanted(&self, found: &Fields, overrides: &[Override<'_>]) -> (String, String) {
        let overriding_files =
            overrides.iter().filter_map(|entry| Some(name_of(entry.after.as_ref()?.file)));
        let path = match (self.reader, overriding_files.max().unwrap_or("99-zz")) {
            (Reader::Reload, _) => CONF.to_owned(),
            (Reader::Boot, last) if last.ends_with(SUFFIX) => format!("{FOLDER}/{last}"),
            (Reader::Boot, last) => format!("{FOLDER}/{last}{SUFFIX}"),
        };
        let present = found.bytes(&format!("file {path}")).unwrap_or_default();
        let present = with_final_newline(&String::from_utf8_lossy(present));
        let (host_lines, muster_lines) = match self.reader {
            Reader::Boot => (String::new(), present),
            Reader::Reload => split_off_blocks(&present),
        };
        let is_replaced =
            |line: &str| overrides.iter().any(|entry| value_in(line, &entry.setting.key).is_some());
        let kept =
            muster_lines.split_inclusive('\n').filter(|line| !is_replaced(line)).map(str::to_owned);
        let lines: String =
            kept.chain(overrides.iter().map(|entry| entry.setting.line())).collect();
        match self.reader {
            Reader::Boot => (path, lines),
            Reader::Reload => (path, format!("{host_lines}{BEGIN}{lines}{END}")),
        }
    }
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The value that a line gives to `key`, however the line spells it.
pub(super) fn value_in<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (line_key, value) = line.split_once('=')?;
    // A leading dash says that the key may be absent. A comment never matches, because its `#` or
    // `;` stays in the key.
    let line_key = line_key.trim().trim_start_matches('-').trim_start();
    (path_of(line_key) == path_of(key)).then(|| value.trim())
}

/// The lines outside muster's blocks, and those inside.
fn split_off_blocks(text: &str) -> (String, String) {
    let mut outside = String::new();
    let mut inside = String::new();
    let mut rest = text;
    while let Some((before, tail)) = rest.split_once(BEGIN)
        && let Some((block, after)) = tail.split_once(END)
    {
        outside += before;
        inside += block;
        rest = after;
    }
    (outside + rest, inside)
}

impl Override<'_> {
    fn reason(&self) -> String {
        let key = &self.setting.key;
        match &self.after {
            Some(Assignment { file, value, .. }) => format!("{file} sets {key} to {value}"),
            None => format!("no file that is read at boot sets {key}"),
        }
    }
}

impl Module for SysctlOverrides {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        // The boot module's script also handles /etc/sysctl.conf.
        if self.reader == Reader::Reload {
            return Ok(None);
        }
        let line = |setting: Setting| setting.line().trim_end().to_owned();
        let settings = self.sysctls.settings().iter().cloned().chain(self.related());
        let exact = settings
            .filter(|entry| matches!(entry.condition, Condition::Always | Condition::IfPresent));
        Ok(Some(Script::new(include_str!("sysctl_files_first_boot.sh")).args(exact.map(line))))
    }

    fn probe(&self) -> Script {
        Script::sequence([
            Script::new(include_str!("sysctl_files_probe.sh"))
                .var("OWN", self.own_file.as_deref().unwrap_or_default()),
            Script::new("field conf-mode; stat -L -c %a /etc/sysctl.conf 2>/dev/null || true"),
        ])
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let overrides = self.overrides(found);
        if overrides.is_empty() {
            return Ok(None);
        }
        let (path, text) = self.wanted(found, &overrides);
        let mode = if path == CONF { found.text("conf-mode") } else { "644".into() };
        let present = match found.bytes(&format!("file {path}")).map(str::from_utf8).transpose() {
            Ok(Some(present)) => Fields::from([("content", present), ("mode", &mode)]),
            Ok(None) => Fields::default(),
            Err(_) => anyhow::bail!("cannot edit {path}: it is not UTF-8 text"),
        };
        let reasons: Vec<_> = overrides.iter().map(Override::reason).collect();
        let file = File::edit(&path, |_| Ok(Some(text.clone()))).restorable();
        let mut plan = file.plan(&present)?;
        if let Some(plan) = &mut plan {
            plan.changes.summaries = vec![format!("write to {path}: {}", reasons.join("; "))];
            // The kernel may have the wrong value of a related key already. Its path may be a glob.
            let related =
                overrides.iter().filter(|entry| self.sysctls.get(&entry.setting.key).is_none());
            let turn_on =
                Script::new(r#"for file in $*; do [ ! -f "$file" ] || echo 1 >"$file"; done"#)
                    .args(related.map(|entry| path_of(&entry.setting.key)));
            plan.apply.script = Script::sequence([plan.apply.script.clone(), turn_on]);
        }
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = "/etc/sysctl.d/99-zz-muster.conf";

    /// Returns what is written on a host that has `files`, and checks that nothing more is needed
    /// after that.
    fn written(files: &[(&str, &str)], own_file: Option<&str>) -> Vec<(String, String)> {
        let mut sysctls = Sysctls::default();
        sysctls.set("net.ipv4.ip_forward", "1");
        sysctls.reserve_ports("ports", "30000-32767");
        sysctls.raise("limit", 10);
        let probe = |files: &[(String, String)]| {
            let field = |(path, text): &(String, String)| format!("\x1efield file {path}\n{text}");
            Fields::parse(files.iter().map(field).collect::<String>().as_bytes())
        };
        let files: Vec<_> =
            files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
        let modules = SysctlOverrides::of(&sysctls, own_file);
        let plans = modules.iter().filter_map(|module| module.plan(&probe(&files)).unwrap());
        let written: Vec<_> =
            plans.flat_map(|plan| plan.changes.files).map(|file| (file.path, file.after)).collect();
        let after = probe(&[written.clone(), files].concat());
        assert!(modules.iter().all(|module| module.overrides(&after).is_empty()));
        written
    }

    fn file(path: &str, text: &str) -> (String, String) {
        (path.into(), text.into())
    }

    #[test]
    fn a_file_that_is_earlier_hidden_or_in_agreement_needs_nothing() {
        let files = [
            (
                "/etc/sysctl.d/10-early.conf",
                "net.ipv4.ip_forward=0\nnet.ipv4.conf.all.forwarding=0",
            ),
            ("/etc/sysctl.d/zz-masked.conf", ""),
            ("/usr/lib/sysctl.d/zz-masked.conf", "net.ipv4.ip_forward=0"),
            ("/run/sysctl.d/zz.conf", "limit=99\nports=80,30000-40000\nnet.ipv4.*=0"),
            (CONF, "#net.ipv4.ip_forward=0\n; net.ipv4.ip_forward=0"),
        ];
        assert_eq!(written(&files, Some(OWN)), []);
        assert_eq!(written(&[], None), []);
    }

    #[test]
    fn the_value_is_repeated_after_the_last_file_that_overrides_it() {
        let files = [
            ("/etc/sysctl.d/zz-a.conf", " net/ipv4/ip_forward = 0\nports=8000\nlimit=2"),
            ("/usr/lib/sysctl.d/zz-b.conf", "-net.ipv4.conf.all.forwarding=0"),
        ];
        let text = "net.ipv4.ip_forward = 1\nports = 8000,30000-32767\n-limit = 10\n\
            -net.ipv4.conf.all.forwarding = 1\n";
        assert_eq!(written(&files, Some(OWN)), [file("/etc/sysctl.d/zz-b.conf.muster.conf", text)]);
    }

    #[test]
    fn sysctl_conf_keeps_its_lines_and_ends_with_one_block() {
        let block = "# muster BEGIN\nnet.ipv4.ip_forward = 1\n# muster END\n";
        let present = format!("a=b\n{block}net.ipv4.ip_forward = 0");
        let wanted = format!("a=b\nnet.ipv4.ip_forward = 0\n{block}");
        assert_eq!(written(&[(CONF, &present)], Some(OWN)), [file(CONF, &wanted)]);
    }

    #[test]
    fn a_file_that_systemd_does_not_read_is_not_enough() {
        let text = "net.ipv4.ip_forward = 1\nports = 30000-32767\n";
        assert_eq!(written(&[], Some(CONF)), [file("/etc/sysctl.d/99-zz.muster.conf", text)]);
    }
}
