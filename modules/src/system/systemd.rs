//! `systemd_service`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Map, Value};

use crate::arguments::{TextField, arguments, choices, named};
use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const SYSTEMD_SERVICE: Spec =
    module!("systemd_service", SystemdArgs, systemd_service).with_aliases(&["systemd"]);

arguments! {
    struct SystemdArgs {
        #[aliases("service", "unit")]
        name: Option<String>,
        state: Option<State>,
        enabled: Option<bool>,
        force: bool,
        masked: Option<bool>,
        #[aliases("daemon-reload")]
        daemon_reload: bool,
        #[aliases("daemon-reexec")]
        daemon_reexec: bool,
        scope: Scope = Scope::System,
        no_block: bool,
    }
}

choices! {
    pub(super) enum State {
        Reloaded = "reloaded",
        Restarted = "restarted",
        Started = "started",
        Stopped = "stopped",
    }
}

choices! {
    enum Scope {
        System = "system",
        User = "user",
        Global = "global",
    }
}

async fn systemd_service(call: &Call<'_>, args: &SystemdArgs) -> Result<Reply> {
    let mut systemctl = command_line!["systemctl"].flag("--no-block", args.no_block);
    if args.scope != Scope::System {
        // sudo does not pass on where the user's own systemd listens.
        let found = call
            .probe(call.script(r#"field folder; echo "${XDG_RUNTIME_DIR:-/run/user/$(id -u)}""#))
            .await?;
        systemctl =
            systemctl.arg(format!("--{}", args.scope)).env("XDG_RUNTIME_DIR", found.text("folder"));
    }
    for (is_wanted, action) in
        [(args.daemon_reload, "daemon-reload"), (args.daemon_reexec, "daemon-reexec")]
    {
        if is_wanted {
            call.change(&systemctl.clone().arg(action)).await?;
        }
    }
    let mut reply = Reply::new(false).with("name", args.name.as_deref()).with("status", Map::new());
    let changes_unit = args.state.is_some() || args.enabled.is_some() || args.masked.is_some();
    if args.name.is_none() && !changes_unit {
        return Ok(reply);
    }
    let name = named!(args.name).operand()?;
    ensure!(
        !name.contains(['*', '?', '[']),
        "This module does not currently support using glob patterns: {name}"
    );
    let on_unit = |action: &str| systemctl.clone().args([action, name]);
    if args.enabled.is_some() || args.masked.is_some() {
        prefetch!(call, call.query(&on_unit("show")), call.query(&on_unit("is-enabled")));
    }
    let status = status(call, args, &on_unit("show")).await?;
    let property = |key: &str| status.get(key).and_then(Value::as_str).unwrap_or_default();
    let must_exist = || {
        ensure!(
            property("LoadState") != "not-found",
            "Could not find the requested service {name}: host"
        );
        Ok(())
    };
    ensure!(
        ["", "not-found", "masked"].contains(&property("LoadState"))
            || !status.contains_key("LoadError"),
        "Error loading unit file '{name}': {}",
        property("LoadError")
    );
    // `show` knows nothing of a template, and does not tell a mask that ends at the next boot from
    // a lasting one.
    if let Some(masked) = args.masked
        && masked != (call.query(&on_unit("is-enabled")).await?.stdout.trim() == "masked")
    {
        let action = if masked { "mask" } else { "unmask" };
        call.change(&on_unit(action).flag("--force", args.force)).await?;
        reply.changed_if(true);
    }
    if let Some(enabled) = args.enabled {
        must_exist()?;
        let answer = call.query(&on_unit("is-enabled")).await?;
        let is_enabled = answer.is_ok()
            && !["enabled-runtime", "indirect", "alias"].contains(&answer.stdout.trim());
        if enabled != is_enabled {
            let action = if enabled { "enable" } else { "disable" };
            call.change(&on_unit(action).flag("--force", args.force)).await?;
            reply.changed_if(true);
        }
        reply.set("enabled", enabled);
    }
    if let Some(state) = args.state {
        must_exist()?;
        ensure!(!property("ActiveState").is_empty(), "Service is in unknown state");
        let is_running = ["active", "activating"].contains(&property("ActiveState"))
            || state == State::Stopped && property("ActiveState") == "deactivating";
        if let Some(action) = action_for(state, is_running) {
            let result = call.try_change(&on_unit(action)).await?;
            ensure!(result.is_ok(), "Unable to {action} service {name}: {}", result.stderr);
            reply.changed_if(true);
        }
        reply.set("state", if state == State::Stopped { state } else { State::Started });
    }
    Ok(reply.with("status", status))
}

pub(super) fn action_for(state: State, is_running: bool) -> Option<&'static str> {
    match (state, is_running) {
        (State::Stopped, false) | (State::Started, true) => None,
        (State::Stopped, true) => Some("stop"),
        (_, false) => Some("start"),
        (State::Reloaded, true) => Some("reload"),
        _ => Some("restart"),
    }
}

/// The unit's properties. They are empty for a template or a global unit, which has none and can
/// still be enabled.
async fn status(call: &Call<'_>, args: &SystemdArgs, show: &CommandLine) -> Result<Map> {
    let shown = call.query(show).await?;
    let is_abstract = args.scope == Scope::Global
        || args.name.or_empty().ends_with('@')
        || args.name.or_empty().contains("@.");
    let shown = if is_abstract || args.state.is_none() {
        shown
    } else {
        shown.checked(show).context("systemd does not answer")?
    };
    Ok(properties(&shown.stdout))
}

/// Parses the output of `systemctl show`. An `Exec*` property is in braces, and can take several
/// lines.
fn properties(shown: &str) -> Map {
    let mut properties = Map::new();
    let mut lines = shown.lines();
    while let Some(line) = lines.next() {
        let Some((key, value)) = line.split_once('=') else { continue };
        let mut value = value.trim_start().to_owned();
        while key.starts_with("Exec")
            && value.starts_with('{')
            && !value.trim_end().ends_with('}')
            && let Some(line) = lines.next()
        {
            value.extend(["\n", line]);
        }
        properties.insert(key.into(), value.trim_end().into());
    }
    properties
}

#[cfg(fuzzing)]
pub(super) fn fuzz(text: &str) {
    properties(text);
}
