//! `hostname`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use crate::arguments::{arguments, choices, named};
use crate::catalogue::{Spec, module};
use crate::facts::resolved_names;
use crate::files::{FileWriter, InPlace};
use crate::prefetch::prefetch;
use crate::program::command_line;
use crate::{Call, Reply};

pub const HOSTNAME: Spec = module!("hostname", HostnameArgs, hostname);

arguments! {
    struct HostnameArgs {
        name: String,
        r#use: Option<Strategy>,
    }
}

choices! {
    enum Strategy {
        Alpine = "alpine",
        Debian = "debian",
        Generic = "generic",
        Systemd = "systemd",
    }
}

async fn hostname(call: &Call<'_>, args: &HostnameArgs) -> Result<Reply> {
    let name = named!(args.name).operand()?;
    ensure!(
        (1..=64).contains(&name.len()) && !name.contains(char::is_whitespace),
        "name must have 1 to 64 characters, and no space"
    );
    const PROBE: &str =
        "field now; uname -n; ! hostnamectl --static >/dev/null 2>&1 || field daemon";
    let probe = || call.probe(call.script(PROBE));
    prefetch!(call, probe(), call.read_ahead("/etc/hostname"), resolved_names(call));
    let found = probe().await?;
    let current = found.text("now");
    let file = call.open("/etc/hostname").await?;
    let stored = file
        .or_empty()
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .unwrap_or_default();
    let mut reply = Reply::new(current != name || stored != name);
    if reply.is("changed") {
        if found.has("daemon") && args.r#use != Some(Strategy::Alpine) {
            if stored != name {
                call.change(&command_line![
                    "hostnamectl",
                    "--pretty",
                    "--static",
                    "set-hostname",
                    name
                ])
                .await?;
            }
            call.change(&command_line!["hostnamectl", "--transient", "set-hostname", name]).await?;
        } else {
            call.change(&command_line!["hostname", name]).await?;
            let writer = FileWriter { in_place: InPlace::Allowed, ..FileWriter::default() };
            file.save(call, &format!("{name}\n"), &writer).await?;
        }
        reply.add_state_diff(
            "hostname",
            map! { "hostname" => if current == name { stored } else { &current } },
            map! { "hostname" => name },
        );
    }
    let mut facts =
        map! { "ansible_hostname" => name.split('.').next(), "ansible_nodename" => name };
    facts.extend(resolved_names(call).await?);
    let mut result = Reply::from_facts(facts).with("name", name);
    result.merge_changes(reply);
    Ok(result)
}
