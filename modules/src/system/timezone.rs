//! `timezone`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use crate::arguments::{TextField, arguments, at_least_one_of, choices, named};
use crate::catalogue::{Spec, module};
use crate::files::FileWriter;
use crate::prefetch::prefetch;
use crate::program::command_line;
use crate::{Call, Reply};

pub const TIMEZONE: Spec = module!("timezone", TimezoneArgs, timezone)
    .in_collection("community.general")
    .untested("`hwclock`");

arguments! {
    struct TimezoneArgs {
        name: Option<String>,
        #[aliases("rtc")]
        hwclock: Option<Clock>,
    }
}

choices! {
    enum Clock {
        Local = "local",
        Utc = "UTC",
    }
}

async fn timezone(call: &Call<'_>, args: &TimezoneArgs) -> Result<Reply> {
    at_least_one_of!(args.name, args.hwclock)?;
    named!(args.name).optional_operand()?;
    let probe =
        || call.probe(call.script(include_str!("timezone.sh")).args([args.name.or_empty()]));
    prefetch!(call, probe(), call.read_ahead("/etc/timezone"));
    let found = probe().await?;
    let mut reply = Reply::new(false);
    if let Some(name) = args.name.as_deref() {
        ensure!(found.has("known"), "given timezone \"{name}\" is not available");
        if found.text("current") != name {
            let link = command_line![
                "ln",
                "-sfn",
                format!("/usr/share/zoneinfo/{name}"),
                "/etc/localtime"
            ];
            let program = if found.has("daemon") {
                command_line!["timedatectl", "set-timezone", name]
            } else {
                link
            };
            call.change(&program).await?;
            reply.changed_if(true);
            reply.add_state_diff(
                "timezone",
                map! { "name" => found.text("current") },
                map! { "name" => name },
            );
        }
        // Without systemd, Debian takes the zone's name from this file.
        let file = call.open("/etc/timezone").await?;
        if !found.has("daemon") && found.has("names_zone") && file.or_empty().trim() != name {
            let saved = file.save(call, &format!("{name}\n"), &FileWriter::default()).await?;
            reply.changed_if(saved.is("changed"));
        }
    }
    let wants_local = args.hwclock.map(|clock| clock == Clock::Local);
    if let Some(local) = wants_local.filter(|local| *local != found.has("local")) {
        let direct =
            command_line!["hwclock", "--systohc", if local { "--localtime" } else { "--utc" }];
        let program = if found.has("daemon") {
            command_line!["timedatectl", "set-local-rtc", local]
        } else {
            direct
        };
        call.change(&program).await?;
        reply.changed_if(true);
    }
    Ok(reply)
}
