//! `sysctl`.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use muster_inventory::Value;

use crate::arguments::{HostPath, TextField, arguments, choices, named};
use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const SYSCTL: Spec = module!("sysctl", SysctlArgs, sysctl).in_collection("ansible.posix");

arguments! {
    struct SysctlArgs {
        #[aliases("key")]
        name: String,
        #[aliases("val")]
        value: Option<String>,
        state: State = State::Present,
        ignoreerrors: bool,
        reload: bool = true,
        sysctl_file: HostPath = "/etc/sysctl.conf",
        sysctl_set: bool,
    }
}

choices! {
    /// Unlike other modules, `sysctl` lists `present` first.
    enum State {
        Present = "present",
        Absent = "absent",
    }
}

impl State {
    fn is_present(self) -> bool {
        self == Self::Present
    }
}

async fn sysctl(call: &Call<'_>, args: &SysctlArgs) -> Result<Reply> {
    let name = named!(args.name).operand()?.trim();
    ensure!(!name.is_empty(), "name cannot be blank");
    ensure!(args.value.non_empty().is_some() || !args.state.is_present(), "value cannot be blank");
    let value = match Value::from(args.value.as_deref()).as_flag() {
        Some(true) => "1",
        Some(false) => "0",
        None => args.value.or_empty().trim(),
    };
    ensure!(!format!("{name}{value}").contains('\n'), "name and value must not hold a line break");
    let _sysctl_lock = call.lock("sysctl").await?;
    let read_value = command_line!["sysctl", "-e", "-n", name];
    prefetch!(call, call.read_ahead(&args.sysctl_file), call.query(&read_value));
    let text = call.open(&args.sysctl_file).await?;
    let program = command_line!["sysctl"].flag("-e", args.ignoreerrors);
    let mut reply = Reply::new(false);
    if args.state.is_present() && (args.sysctl_set || args.reload) {
        let live = call.query(&read_value).await?;
        let differs = live.stdout.split_whitespace().ne(value.split_whitespace());
        // The live value is set first, so that a value which the kernel refuses does not reach the
        // file.
        if differs && args.sysctl_set {
            let write_value = program.clone().args(["-w", &format!("{name}={value}")]);
            set(call, &write_value, &format!("setting {name} failed")).await?;
        }
        reply.changed_if(differs);
    }
    let wanted = args.state.is_present().then_some(value);
    let mut settings = text.or_empty().lines().filter_map(setting);
    if settings.rfind(|(key, _)| *key == name).map(|(_, value)| value) != wanted {
        reply
            .merge_changes(text.save_lines(call, &rewritten(text.or_empty(), name, wanted)).await?);
    }
    if reply.is("changed") && args.reload {
        set(call, &program.args(["-p", &text.info.path]), "Failed to reload sysctl").await?;
    }
    Ok(reply)
}

fn setting(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=').filter(|_| !line.trim().starts_with(['#', ';']))?;
    Some((key.trim(), value.trim()))
}

/// The file's new lines, written as Ansible writes them: every setting as `key=value`, and only the
/// first line of each key.
fn rewritten(text: &str, name: &str, wanted: Option<&str>) -> Vec<String> {
    let mut new_line = wanted.map(|value| format!("{name}={value}\n"));
    let mut seen = HashSet::new();
    let mut lines = Vec::new();
    for line in text.lines() {
        lines.extend(match setting(line) {
            None => Some(format!("{}\n", line.trim())),
            Some((key, _)) if key == name => new_line.take(),
            Some((key, value)) => seen.insert(key).then(|| format!("{key}={value}\n")),
        });
    }
    lines.extend(new_line);
    lines
}

/// Runs a sysctl command that must succeed. sysctl exits with 0 after some refusals, so its errors
/// are read too.
async fn set(call: &Call<'_>, program: &CommandLine, failure: &str) -> Result<()> {
    let result = call.try_change(program).await?;
    let is_refused = result.stderr.contains("setting key")
        && ["Invalid argument", "Read-only file system"]
            .iter()
            .any(|words| result.stderr.contains(words));
    ensure!(result.is_ok() && !is_refused, "{failure}: {}", result.combined_output().trim());
    Ok(())
}
