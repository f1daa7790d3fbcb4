//! `sysctl`.

use anyhow::{Result, ensure};
use muster_inventory::Value;

use crate::catalogue::{Spec, module};
use crate::foresight::foresee;
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const SYSCTL: Spec = module(
    "sysctl",
    "name|key! value|val:raw state:present,absent=present ignoreerrors:bool reload:bool=yes sysctl_file:path=/etc/sysctl.conf sysctl_set:bool",
    |call| Box::pin(sysctl(call)),
)
.of("ansible.posix");

async fn sysctl(call: &Call<'_>) -> Result<Reply> {
    let name = call.operand("name")?.trim();
    let value = call
        .value("value")
        .map(|value| {
            value
                .as_flag()
                .map_or_else(|| value.clone(), |on| Value::from(i64::from(on)))
                .to_string()
        })
        .unwrap_or_default();
    let value = value.trim();
    ensure!(
        !name.is_empty() && (!value.is_empty() || !call.is_wanted()),
        "name and value cannot be blank"
    );
    ensure!(!format!("{name}{value}").contains('\n'), "name and value must not hold a line break");
    let (_turn, reading) = (call.take_turn("sysctl").await?, words!["sysctl", "-e", "-n", name]);
    foresee!(call, call.read_ahead(call.word("sysctl_file")), call.ask(&reading));
    let text = call.open(call.word("sysctl_file")).await?;
    let value_in = |line: &str| {
        line.split_once('=')
            .filter(|(key, _)| key.trim() == name)
            .map(|(_, value)| value.trim().to_owned())
    };
    let (mut lines, wanted) = (text.lines(), call.is_wanted().then(|| value.to_owned()));
    let mut reply = Reply::new(false);
    if lines.iter().rev().find_map(|line| value_in(line)) != wanted {
        let at = lines.iter().position(|line| value_in(line).is_some()).unwrap_or(lines.len());
        lines.retain(|line| value_in(line).is_none());
        lines.splice(at..at, wanted.map(|value| format!("{name}={value}")));
        reply.absorb(text.save_lines(call, &lines).await?);
    }
    let program = words!["sysctl"].flag("-e", call.flag("ignoreerrors"));
    if call.is_wanted() && (call.flag("sysctl_set") || call.flag("reload")) {
        let live = call.ask(&reading).await?.stdout;
        // A key that the kernel lacks cannot be made to agree.
        let is_lacking = live.is_empty() && call.flag("ignoreerrors");
        let differs = !is_lacking && live.split_whitespace().ne(value.split_whitespace());
        if differs && call.flag("sysctl_set") {
            set(call, &program.clone().all(["-w", &format!("{name}={value}")])).await?;
        }
        reply.changed_if(differs);
    }
    if reply.is("changed") && call.flag("reload") {
        set(call, &program.all(["-p", &text.look.path])).await?;
    }
    Ok(reply)
}

/// sysctl exits 0 after some refusals.
async fn set(call: &Call<'_>, program: &Words) -> Result<()> {
    let ran = call.try_change(program).await?;
    let is_refused = ran.stderr.contains("setting key")
        && ["Invalid argument", "Read-only file system"]
            .iter()
            .any(|words| ran.stderr.contains(words));
    ensure!(ran.is_ok() && !is_refused, "Failed to reload sysctl: {}", ran.said().trim());
    Ok(())
}
