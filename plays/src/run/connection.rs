//! How a task reaches its host, and the environment that it has there.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Config, HostVars};
use muster_runner::{ConnectionFlags, ConnectionSettings};
use muster_values::text::is_identifier;
use muster_values::{Map, Undefined, Value, map};

use super::attempt::Attempt;
use crate::scope::Scope;

/// Defaults for `ansible_connection`, and for `ansible_host`, `ansible_user` and `ansible_port`
/// with their `ansible_ssh_` spellings. Tasks can read these even if no variable sets them.
pub(super) fn connection_vars(scope: &Scope, flags: &ConnectionFlags, config: &Config) -> Map {
    let setting = |keyword, flag: &Option<String>, key: &str| {
        let configured =
            || config.text("defaults", key, &[&format!("ANSIBLE_{}", key.to_uppercase())]);
        scope
            .written(keyword)
            .cloned()
            .or_else(|| flag.clone().or_else(configured).map(Value::from))
    };
    let connection = setting("connection", &flags.connection, "transport");
    let mut all = map! {
        "ansible_connection" => connection.unwrap_or_else(|| "ssh".into()),
        "_usual_host" => "{{ inventory_hostname }}",
        "_usual_user" => setting("remote_user", &flags.user, "remote_user"),
        "_usual_port" => setting("port", &None, "remote_port"),
    };
    all.retain(|_, value| !value.is_null());
    for name in ["host", "user", "port"] {
        let template = format!(
            "{{{{ hostvars[inventory_hostname].ansible_ssh_{name} | default(_usual_{name}) }}}}"
        );
        all.extend(map! {
            format!("ansible_{name}") => template,
            format!("ansible_ssh_{name}") => format!("{{{{ ansible_{name} }}}}"),
        });
    }
    all
}

impl Attempt<'_> {
    pub fn connection_settings(
        &self,
        vars: &HostVars,
        host_vars: &HostVars,
    ) -> Result<ConnectionSettings> {
        let scope = &self.task.scope;
        let defaults = self.shared.options.connection.clone();
        let flags = ConnectionFlags {
            connection: scope.get("connection", vars)?.or(defaults.connection),
            user: scope.get("remote_user", vars)?.or(defaults.user),
            port: scope.get("port", vars)?,
            escalate: scope.boolean("become", vars)?.or(defaults.escalate),
            become_exe: scope.get("become_exe", vars)?,
            become_flags: scope.get("become_flags", vars)?,
            become_method: scope.get("become_method", vars)?.or(defaults.become_method),
            become_user: scope.get("become_user", vars)?.or(defaults.become_user),
            ..defaults
        };
        let settings = ConnectionSettings::resolve(
            &host_vars.without_fallback(),
            &flags,
            vars.variables().inventory().loader().config(),
        )?;
        settings.secrets().for_each(|secret| self.shared.run.keep_secret(secret));
        Ok(settings)
    }

    pub fn environment(&self, vars: &HostVars) -> Result<Vec<(String, String)>> {
        let mut all = Vec::new();
        for written in &self.task.scope.environment {
            let rendered = match written.as_map() {
                Some(pairs) => render_each(pairs, vars),
                None => vars.render(written),
            };
            let rendered = Value::from(vars.without_omitted(rendered.context("environment")?));
            match rendered.as_map() {
                Some(pairs) => all.extend(
                    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())),
                ),
                None if !rendered.is_true() => {}
                None => self.shared.run.warn(format!(
                    "{}: an environment that is {} is skipped, as in Ansible; \
                     it must be a dictionary",
                    self.task.origin,
                    rendered.kind()
                )),
            }
        }
        let bad = all.iter().find(|(name, _)| !is_identifier(name));
        ensure!(
            bad.is_none(),
            "environment: no shell can set {}",
            bad.map_or("", |(name, _)| name)
        );
        Ok(all)
    }
}

/// Renders each environment variable. One that uses `ansible_env` is left out until that fact has
/// been gathered.
fn render_each(pairs: &Map, vars: &HostVars) -> Result<Value> {
    let mut rendered = Map::new();
    for (name, value) in pairs {
        match vars.render(value) {
            Ok(value) => rendered.extend([(name.clone(), value)]),
            Err(error)
                if error.is::<Undefined>() && format!("{error:#}").contains("'ansible_env'") => {}
            Err(error) => return Err(error),
        }
    }
    Ok(rendered.into())
}
