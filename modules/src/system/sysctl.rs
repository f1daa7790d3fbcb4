//! `sysctl`.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use muster_inventory::Value;

use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const SYSCTL: Spec = module(
    "sysctl",
    "name|key! value|val state:present,absent=present ignoreerrors:bool reload:bool=yes \
     sysctl_file:path=/etc/sysctl.conf sysctl_set:bool",
    |call| Box::pin(sysctl(call)),
)
.in_collection("ansible.posix");

async fn sysctl(call: &Call<'_>) -> Result<Reply> {
    let name = call.operand("name")?.trim();
    ensure!(!name.is_empty(), "name cannot be blank");
    ensure!(call.non_empty("value").is_some() || !call.wants_present(), "value cannot be blank");
    let value = match call.value("value").and_then(Value::as_flag) {
        Some(true) => "1",
        Some(false) => "0",
        None => call.text_or_empty("value").trim(),
    };
    ensure!(!format!("{name}{value}").contains('\n'), "name and value must not hold a line break");
    let _sysctl_lock = call.lock("sysctl").await?;
    let read_value = command_line!["sysctl", "-e", "-n", name];
    prefetch!(call, call.read_ahead(call.text_or_empty("sysctl_file")), call.query(&read_value));
    let text = call.open(call.text_or_empty("sysctl_file")).await?;
    let program = command_line!["sysctl"].flag("-e", call.flag("ignoreerrors"));
    let mut reply = Reply::new(false);
    if call.wants_present() && (call.flag("sysctl_set") || call.flag("reload")) {
        let live = call.query(&read_value).await?;
        let differs = live.stdout.split_whitespace().ne(value.split_whitespace());
        // The live value is set first, so that a value which the kernel refuses does not reach the
        // file.
        if differs && call.flag("sysctl_set") {
            let write_value = program.clone().args(["-w", &format!("{name}={value}")]);
            set(call, &write_value, &format!("setting {name} failed")).await?;
        }
        reply.changed_if(differs);
    }
    let wanted = call.wants_present().then_some(value);
    let mut settings = text.or_empty().lines().filter_map(setting);
    if settings.rfind(|(key, _)| *key == name).map(|(_, value)| value) != wanted {
        reply
            .merge_changes(text.save_lines(call, &rewritten(text.or_empty(), name, wanted)).await?);
    }
    if reply.is("changed") && call.flag("reload") {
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
