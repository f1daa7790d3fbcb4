//! `timezone`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use crate::catalogue::{Spec, module};
use crate::files::Writing;
use crate::foresight::foresee;
use crate::program::words;
use crate::{Call, Reply};

pub const TIMEZONE: Spec =
    module("timezone", "name hwclock|rtc:local,UTC", |call| Box::pin(timezone(call)))
        .of("community.general")
        .untried("`hwclock`");

async fn timezone(call: &Call<'_>) -> Result<Reply> {
    call.at_least_one_of(&["name", "hwclock"])?;
    call.operands("name")?;
    let probe = || call.probe(call.script(include_str!("timezone.sh")).args([call.word("name")]));
    foresee!(call, probe(), call.read_ahead("/etc/timezone"));
    let found = probe().await?;
    let mut reply = Reply::new(false);
    if let Some(name) = call.text("name") {
        ensure!(found.has("known"), "given timezone \"{name}\" is not available");
        if found.text("current") != name {
            let link =
                words!["ln", "-sfn", format!("/usr/share/zoneinfo/{name}"), "/etc/localtime"];
            call.change(&if found.has("daemon") {
                words!["timedatectl", "set-timezone", name]
            } else {
                link
            })
            .await?;
            reply.changed_if(true);
            reply.add_state_diff(
                "timezone",
                map! { "name" => found.text("current") },
                map! { "name" => name },
            );
        }
        // Without systemd, Debian goes by the name here.
        let file = call.open("/etc/timezone").await?;
        if !found.has("daemon") && found.has("names_zone") && file.or_empty().trim() != name {
            reply.changed_if(
                file.save(call, &format!("{name}\n"), &Writing::default()).await?.is("changed"),
            );
        }
    }
    if let Some(local) = call
        .text("hwclock")
        .map(|clock| clock == "local")
        .filter(|local| *local != found.has("local"))
    {
        let direct = words!["hwclock", "--systohc", if local { "--localtime" } else { "--utc" }];
        call.change(&if found.has("daemon") {
            words!["timedatectl", "set-local-rtc", local]
        } else {
            direct
        })
        .await?;
        reply.changed_if(true);
    }
    Ok(reply)
}
