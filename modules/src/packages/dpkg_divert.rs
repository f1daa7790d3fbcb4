//! `dpkg_divert`.

use anyhow::{Result, ensure};
use muster_inventory::{Map, Value, map};

use crate::arguments::{HostPath, Presence, TextField, arguments};
use crate::catalogue::{Spec, module};
use crate::files::Extra;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const DPKG_DIVERT: Spec =
    module!("dpkg_divert", DivertArgs, dpkg_divert).in_collection("community.general");

/// The holder of a diversion that no package has made.
const LOCAL: &str = "LOCAL";

arguments! {
    struct DivertArgs {
        path: HostPath,
        state: Presence = Presence::Present,
        holder: Option<String>,
        divert: Option<HostPath>,
        rename: bool,
        force: bool,
    }
}

#[derive(PartialEq)]
struct Diversion {
    holder: String,
    /// Where packages put their file.
    target: String,
}

fn describe(path: &str, diversion: Option<&Diversion>) -> Map {
    map! {
        "path" => path,
        "state" => if diversion.is_some() { "present" } else { "absent" },
        "divert" => diversion.map(|diversion| &diversion.target),
        "holder" => diversion.map(|diversion| &diversion.holder),
    }
}

async fn current(call: &Call<'_>, path: &str) -> Result<Option<Diversion>> {
    let holder = call.read(&command_line!["dpkg-divert", "--listpackage", path]).await?;
    if holder.is_empty() {
        return Ok(None);
    }
    let target = call.read(&command_line!["dpkg-divert", "--truename", path]).await?;
    Ok(Some(Diversion { holder: holder.trim_end().into(), target: target.trim_end().into() }))
}

/// The command that adds `diversion`, or else removes the one that `path` has.
fn command(path: &str, diversion: Option<&Diversion>, renames: bool) -> CommandLine {
    let start = command_line!["dpkg-divert", if renames { "--rename" } else { "--no-rename" }];
    let Some(Diversion { holder, target }) = diversion else {
        return start.args(["--remove", path]);
    };
    let start =
        if holder == LOCAL { start.arg("--local") } else { start.args(["--package", holder]) };
    start.args(["--divert", target, "--add", path])
}

async fn exists(call: &Call<'_>, path: &str) -> Result<bool> {
    Ok(call.inspect(path, Extra::Nothing).await?.entry.is_some())
}

async fn dpkg_divert(call: &Call<'_>, args: &DivertArgs) -> Result<Reply> {
    let path = args.path.as_str();
    ensure!(path.starts_with('/'), "path must be absolute");
    let _lock = call.lock("dpkg-divert").await?;
    let before = current(call, path).await?;
    let wanted = args.state.is_present().then(|| Diversion {
        holder: args.holder.non_empty().unwrap_or(LOCAL).into(),
        target: args.divert.as_deref().map_or_else(|| format!("{path}.distrib"), String::from),
    });
    let mut commands = Vec::new();
    match (&before, &wanted) {
        _ if before == wanted => {}
        // dpkg-divert cannot change a diversion.
        (Some(old), Some(new)) => {
            commands.extend([command(path, None, false), command(path, Some(new), false)]);
            if exists(call, &old.target).await? && !exists(call, &new.target).await? {
                commands.push(command_line!["mv", "--", &old.target, &new.target]);
            }
        }
        (Some(diversion), None) | (None, Some(diversion)) => {
            let target = diversion.target.as_str();
            if args.rename && exists(call, path).await? && exists(call, target).await? {
                ensure!(args.force, "Set 'force' param to True to force renaming of files.");
                commands.push(command_line![
                    "rm",
                    "--",
                    if wanted.is_some() { target } else { path }
                ]);
            }
            commands.push(command(path, wanted.as_ref(), args.rename));
        }
        (None, None) => {}
    }
    let mut messages = Vec::new();
    for command in &commands {
        messages.push(call.change(command).await?.stdout.trim_end().to_owned());
    }
    let after = describe(path, wanted.as_ref());
    let mut reply = Reply::new(before != wanted).with_all(map! {
        "diversion" => after.clone(),
        "commands" => Value::from_iter(commands.iter().map(|command| command.words.join(" "))),
        "messages" => Value::from_iter(messages),
    });
    if before != wanted {
        reply.add_state_diff(path, describe(path, before.as_ref()), after);
    }
    Ok(reply)
}
