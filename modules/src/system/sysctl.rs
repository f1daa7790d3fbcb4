//! `sysctl`.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use muster_inventory::Value;

use crate::catalogue::{Spec, module};
use crate::foresight::foresee;
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const SYSCTL: Spec = module(
    "sysctl",
    "name|key! value|val state:present,absent=present ignoreerrors:bool reload:bool=yes \
     sysctl_file:path=/etc/sysctl.conf sysctl_set:bool",
    |call| Box::pin(sysctl(call)),
)
.of("ansible.posix");

async fn sysctl(call: &Call<'_>) -> Result<Reply> {
    let name = call.operand("name")?.trim();
    ensure!(!name.is_empty(), "name cannot be blank");
    ensure!(call.filled("value").is_some() || !call.is_wanted(), "value cannot be blank");
    let value = match call.value("value").and_then(Value::as_flag) {
        Some(true) => "1",
        Some(false) => "0",
        None => call.word("value").trim(),
    };
    ensure!(!format!("{name}{value}").contains('\n'), "name and value must not hold a line break");
    let _sysctl_lock = call.take_turn("sysctl").await?;
    let read_value = words!["sysctl", "-e", "-n", name];
    foresee!(call, call.read_ahead(call.word("sysctl_file")), call.ask(&read_value));
    let text = call.open(call.word("sysctl_file")).await?;
    let program = words!["sysctl"].flag("-e", call.flag("ignoreerrors"));
    let mut reply = Reply::new(false);
    if call.is_wanted() && (call.flag("sysctl_set") || call.flag("reload")) {
        let live = call.ask(&read_value).await?;
        let differs = live.stdout.split_whitespace().ne(value.split_whitespace());
        // This comes first, so that a value which the kernel refuses does not reach the file.
        if differs && call.flag("sysctl_set") {
            let write_value = program.clone().all(["-w", &format!("{name}={value}")]);
            set(call, &write_value, &format!("setting {name} failed")).await?;
        }
        reply.changed_if(differs);
    }
    let wanted = call.is_wanted().then_some(value);
    let mut settings = text.or_empty().lines().filter_map(setting);
    if settings.rfind(|(key, _)| *key == name).map(|(_, value)| value) != wanted {
        reply.absorb(text.save_lines(call, &rewritten(text.or_empty(), name, wanted)).await?);
    }
    if reply.is("changed") && call.flag("reload") {
        set(call, &program.all(["-p", &text.look.path]), "Failed to reload sysctl").await?;
    }
    Ok(reply)
}

fn setting(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=').filter(|_| !line.trim().starts_with(['#', ';']))?;
    Some((key.trim(), value.trim()))
}

/// As Ansible writes the file: every setting as `key=value`, and only the first line of each key.
fn rewritten(text: &str, name: &str, wanted: Option<&str>) -> Vec<String> {
    let mut own_line = wanted.map(|value| format!("{name}={value}\n"));
    let mut seen = HashSet::new();
    let mut lines = Vec::new();
    for line in text.lines() {
        lines.extend(match setting(line) {
            None => Some(format!("{}\n", line.trim())),
            Some((key, _)) if key == name => own_line.take(),
            Some((key, value)) => seen.insert(key).then(|| format!("{key}={value}\n")),
        });
    }
    lines.extend(own_line);
    lines
}

/// sysctl exits 0 after some refusals.
async fn set(call: &Call<'_>, program: &Words, failure: &str) -> Result<()> {
    let ran = call.try_change(program).await?;
    let is_refused = ran.stderr.contains("setting key")
        && ["Invalid argument", "Read-only file system"]
            .iter()
            .any(|words| ran.stderr.contains(words));
    ensure!(ran.is_ok() && !is_refused, "{failure}: {}", ran.said().trim());
    Ok(())
}
