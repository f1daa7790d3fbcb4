//! `service`: systemd's units, or else the scripts in `/etc/init.d`.

use anyhow::{Result, bail, ensure};

use super::systemd::{SYSTEMD_SERVICE, action_for};
use crate::catalogue::{Spec, module};
use crate::program::{CommandResult, command_line};
use crate::{Call, Reply};

pub const SERVICE: Spec = module(
    "service",
    "name|service|unit state:reloaded,restarted,started,stopped enabled:bool sleep:float pattern \
     runlevel=default arguments|args use=auto daemon_reload|daemon-reload:bool \
     daemon_reexec|daemon-reexec:bool masked:bool force:bool scope no_block:bool",
    |call| Box::pin(service(call)),
)
.untested("OpenRC and chkconfig");

async fn uses_systemd(call: &Call<'_>) -> Result<bool> {
    let chosen = call.text_or_empty("use").to_lowercase();
    let chosen =
        chosen.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.");
    ensure!(
        ["", "auto", "openrc", "service", "systemd", "systemd_service", "sysvinit"]
            .contains(&chosen),
        "use: {chosen} is not supported; call that module by its own name"
    );
    let manager = if chosen == "auto" { call.fact("ansible_service_mgr") } else { Some(chosen) };
    Ok(match manager {
        Some("systemd" | "systemd_service") => true,
        Some("sysvinit") => false,
        _ => {
            let script = call.script("[ ! -d /run/systemd/system ] || field systemd");
            call.probe(script).await?.has("systemd")
        }
    })
}

async fn service(call: &Call<'_>) -> Result<Reply> {
    if !uses_systemd(call).await? {
        return init_script(call).await;
    }
    let mut given = call.task.defaults_of(&crate::Module::Native(&SYSTEMD_SERVICE))?;
    given.extend(call.0.clone());
    for name in ["sleep", "pattern", "arguments"].into_iter().filter(|name| call.has(name)) {
        call.warn(format!("Ignoring \"{name}\" as it is not used in \"systemd\""));
    }
    given.retain(|name, _| {
        !matches!(name.as_str(), Some("sleep" | "pattern" | "arguments" | "runlevel" | "use"))
    });
    call.forward(&SYSTEMD_SERVICE, given).await
}

async fn init_script(call: &Call<'_>) -> Result<Reply> {
    call.at_least_one_of(&["state", "enabled"])?;
    let systemd_only = ["daemon_reload", "daemon_reexec", "masked", "force", "scope", "no_block"];
    if let Some(name) = systemd_only.iter().find(|name| call.has(name)) {
        bail!("{name} needs systemd, which the host does not run");
    }
    let name = call.operand("name")?;
    let arguments = [name, call.text_or_empty("runlevel"), call.text_or_empty("pattern")];
    let found = call.probe(call.script(include_str!("service.sh")).args(arguments)).await?;
    ensure!(found.has("script"), "Could not find the requested service {name}: host");
    let mut reply = Reply::new(false).with("name", name);
    if let Some(on) = call.optional_flag("enabled") {
        let program = match call.first_installed(&["update-rc.d", "rc-update", "chkconfig"]).await?
        {
            _ if on == found.has("enabled") => None,
            Some("update-rc.d") => {
                call.change(&command_line!["update-rc.d", name, "defaults"]).await?;
                Some(command_line!["update-rc.d", name, if on { "enable" } else { "disable" }])
            }
            Some("rc-update") => Some(command_line![
                "rc-update",
                if on { "add" } else { "delete" },
                name,
                call.text_or_empty("runlevel")
            ]),
            _ => Some(command_line!["chkconfig", name, if on { "on" } else { "off" }]),
        };
        if let Some(program) = program {
            call.change(&program).await?;
            reply.changed_if(true);
        }
        reply.set("enabled", on);
    }
    let Some(state) = call.text("state") else { return Ok(reply) };
    let script = |action: &str| {
        command_line![format!("/etc/init.d/{name}"), action].split(call.text_or_empty("arguments"))
    };
    let is_running = match call.non_empty("pattern") {
        Some(pattern) => found.text("processes").contains(pattern),
        None => is_running(&call.query(&script("status")?).await?, name),
    };
    match action_for(state, is_running) {
        // A script need not know `restart`, and may fail to stop what is not running.
        Some(_) if state == "restarted" && !call.is_check() => {
            call.try_change(&script("stop")?).await?;
            tokio::time::sleep(call.seconds("sleep")).await;
            call.change(&script("start")?).await?
        }
        Some(action) => call.change(&script(action)?).await?,
        None => return Ok(reply.with("state", state)),
    };
    Ok(reply
        .with("changed", true)
        .with("state", if state == "stopped" { state } else { "started" }))
}

/// Whether an init script's `status` says that the service runs. Many scripts exit with 0 whatever
/// they found, so a one-line answer is read too.
fn is_running(status: &CommandResult, name: &str) -> bool {
    let answer = status.stdout.to_lowercase().replace(&name.to_lowercase(), "");
    let says_stopped = answer.contains("stop")
        || answer.contains("run") && answer.contains("not ")
        || ["dead", "could not access pid file"].iter().any(|words| answer.contains(words));
    status.is_ok() && !(says_stopped && answer.lines().count() <= 1)
}
