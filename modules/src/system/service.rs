//! `service`: systemd's units, or else the scripts in `/etc/init.d`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::systemd::{SYSTEMD_SERVICE, State, action_for};
use crate::arguments::{Field, TextField, WithMap, arguments, at_least_one_of, named};
use crate::catalogue::{Spec, module};
use crate::program::{CommandResult, command_line};
use crate::{Call, Reply};

pub const SERVICE: Spec =
    module!("service", WithMap<ServiceArgs>, service).untested("OpenRC and chkconfig");

arguments! {
    struct ServiceArgs {
        #[aliases("service", "unit")]
        name: Option<String>,
        state: Option<State>,
        enabled: Option<bool>,
        own: OwnArgs,
        systemd_only: WithMap<SystemdOnlyArgs>,
    }
}

arguments! {
    /// The parameters that are not passed on to `systemd_service`.
    struct OwnArgs {
        sleep: Option<Duration>,
        pattern: Option<String>,
        runlevel: String = "default",
        #[aliases("args")]
        arguments: Option<String>,
        r#use: String = "auto",
    }
}

arguments! {
    #[expect(dead_code, reason = "they are passed on to `systemd_service`")]
    struct SystemdOnlyArgs {
        #[aliases("daemon-reload")]
        daemon_reload: bool,
        #[aliases("daemon-reexec")]
        daemon_reexec: bool,
        masked: bool,
        force: bool,
        scope: Option<String>,
        no_block: bool,
    }
}

async fn uses_systemd(call: &Call<'_>, args: &ServiceArgs) -> Result<bool> {
    let chosen = args.own.r#use.to_lowercase();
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

async fn service(call: &Call<'_>, args: &WithMap<ServiceArgs>) -> Result<Reply> {
    if !uses_systemd(call, args).await? {
        return init_script(call, args).await;
    }
    let systemd = crate::Module::Native(&SYSTEMD_SERVICE);
    let mut given = call.task.with_defaults(&systemd, args.map.clone())?;
    let own = &args.own;
    let ignored = [
        ("sleep", own.sleep.is_some()),
        ("pattern", own.pattern.is_some()),
        ("arguments", own.arguments.is_some()),
    ];
    for (name, _) in ignored.iter().filter(|(_, is_given)| *is_given) {
        call.warn(format!("Ignoring \"{name}\" as it is not used in \"systemd\""));
    }
    for parameter in OwnArgs::KIND.members() {
        given.shift_remove(parameter.name);
    }
    call.forward(&SYSTEMD_SERVICE, given).await
}

async fn init_script(call: &Call<'_>, args: &ServiceArgs) -> Result<Reply> {
    at_least_one_of!(args.state, args.enabled)?;
    if let Some(name) = args.systemd_only.map.keys().next() {
        bail!("{name} needs systemd, which the host does not run");
    }
    let name = named!(args.name).operand()?;
    let arguments = [name, &args.own.runlevel, args.own.pattern.or_empty()];
    let found = call.probe(call.script(include_str!("service.sh")).args(arguments)).await?;
    ensure!(found.has("script"), "Could not find the requested service {name}: host");
    let mut reply = Reply::new(false).with("name", name);
    if let Some(on) = args.enabled {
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
                &args.own.runlevel
            ]),
            _ => Some(command_line!["chkconfig", name, if on { "on" } else { "off" }]),
        };
        if let Some(program) = program {
            call.change(&program).await?;
            reply.changed_if(true);
        }
        reply.set("enabled", on);
    }
    let Some(state) = args.state else { return Ok(reply) };
    let script = |action: &str| {
        command_line![format!("/etc/init.d/{name}"), action].split(args.own.arguments.or_empty())
    };
    let is_running = match args.own.pattern.non_empty() {
        Some(pattern) => found.text("processes").contains(pattern),
        None => is_running(&call.query(&script("status")?).await?, name),
    };
    match action_for(state, is_running) {
        // A script need not know `restart`, and may fail to stop what is not running.
        Some(_) if state == State::Restarted && !call.is_check() => {
            call.try_change(&script("stop")?).await?;
            tokio::time::sleep(args.own.sleep.unwrap_or_default()).await;
            call.change(&script("start")?).await?
        }
        Some(action) => call.change(&script(action)?).await?,
        None => return Ok(reply.with("state", state)),
    };
    Ok(reply
        .with("changed", true)
        .with("state", if state == State::Stopped { state } else { State::Started }))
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
