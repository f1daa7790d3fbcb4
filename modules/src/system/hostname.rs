//! `hostname`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use crate::catalogue::{Spec, module};
use crate::files::Writing;
use crate::foresight::foresee;
use crate::program::words;
use crate::{Call, Reply};

pub const HOSTNAME: Spec =
    module("hostname", "name! use:alpine,debian,generic,systemd", |call| Box::pin(hostname(call)));

async fn hostname(call: &Call<'_>) -> Result<Reply> {
    let name = call.operand("name")?;
    ensure!(
        (1..=64).contains(&name.len()) && !name.contains(char::is_whitespace),
        "name must have 1 to 64 characters, and no space"
    );
    let probe =
        || {
            call.probe(call.script(
                "field now; uname -n; ! hostnamectl --static >/dev/null 2>&1 || field daemon",
            ))
        };
    foresee!(call, probe(), call.read_ahead("/etc/hostname"));
    let found = probe().await?;
    let (current, file) = (found.text("now"), call.open("/etc/hostname").await?);
    let stored = file
        .or_empty()
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .unwrap_or_default();
    let (short, domain) = name.split_once('.').unwrap_or((name, ""));
    let facts = map! { "ansible_hostname" => short, "ansible_nodename" => name, "ansible_fqdn" => name, "ansible_domain" => domain };
    let mut reply = Reply::of_facts(facts)
        .with("name", name)
        .with("changed", current != name || stored != name);
    if reply.is("changed") {
        if found.has("daemon") && call.text("use").is_none_or(|way| way == "systemd") {
            call.change(&words!["hostnamectl", "set-hostname", "--static", "--transient", name])
                .await?;
        } else {
            call.change(&words!["hostname", name]).await?;
            file.save(
                call,
                &format!("{name}\n"),
                &Writing { in_place: true, ..Writing::default() },
            )
            .await?;
        }
        reply.add_state_diff(
            "hostname",
            map! { "hostname" => if current == name { stored } else { &current } },
            map! { "hostname" => name },
        );
    }
    Ok(reply)
}
