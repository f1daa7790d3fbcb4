//! Lookups that read the controller's environment, the output of its programs, its settings and
//! variables.

use std::process::Command;

use anyhow::{Result, bail, ensure};
use muster_values::yaml::parse_yaml;
use muster_values::{Map, Value, program, regex, text_from};

use crate::UrlRequest;
use crate::call::{Builtin, Call, builtin, collect_limited};
use crate::phrase::phrase;

pub(crate) const LOOKUPS: &[Builtin] = &[
    builtin("env", "* default", environment).taking_markers(),
    builtin("pipe", "", |call| Ok(Value::from_iter([shell_output(call)?.trim_end()])))
        .with_side_effects(),
    builtin("lines", "", |call| {
        collect_limited(shell_output(call)?.lines().map(|line| Ok(line.into())))
    })
    .with_side_effects(),
    builtin("vars", "* default", variable),
    builtin("varnames", "", variable_names),
    builtin("inventory_hostnames", "", |call| {
        Ok(Value::from_iter(call.render.scope.controller().hosts_matching(&call.text()?)?))
    }),
    builtin("config", "* on_missing", setting),
    builtin("url", "* split_lines **", url).with_side_effects(),
];

/// Each row has Ansible's name for a setting, its section and key in `ansible.cfg`, its environment
/// variable and its default.
const SETTINGS: &[[&str; 5]] = &[
    [
        "DEFAULT_BECOME_METHOD",
        "privilege_escalation",
        "become_method",
        "ANSIBLE_BECOME_METHOD",
        "sudo",
    ],
    ["DEFAULT_BECOME_USER", "privilege_escalation", "become_user", "ANSIBLE_BECOME_USER", "root"],
    ["DEFAULT_FORKS", "defaults", "forks", "ANSIBLE_FORKS", "50"],
    ["DEFAULT_GATHERING", "defaults", "gathering", "ANSIBLE_GATHERING", "implicit"],
    ["DEFAULT_HASH_BEHAVIOUR", "defaults", "hash_behaviour", "ANSIBLE_HASH_BEHAVIOUR", "replace"],
    ["DEFAULT_JINJA2_NATIVE", "defaults", "jinja2_native", "ANSIBLE_JINJA2_NATIVE", "false"],
    ["DEFAULT_MANAGED_STR", "defaults", "ansible_managed", "", "Ansible managed"],
    [
        "DEFAULT_PRIVATE_ROLE_VARS",
        "defaults",
        "private_role_vars",
        "ANSIBLE_PRIVATE_ROLE_VARS",
        "false",
    ],
    ["DEFAULT_REMOTE_USER", "defaults", "remote_user", "ANSIBLE_REMOTE_USER", "null"],
    ["DEFAULT_STRATEGY", "defaults", "strategy", "ANSIBLE_STRATEGY", "linear"],
    ["DEFAULT_TIMEOUT", "defaults", "timeout", "ANSIBLE_TIMEOUT", "10"],
    ["DEFAULT_TRANSPORT", "defaults", "transport", "ANSIBLE_TRANSPORT", "ssh"],
    ["HOST_KEY_CHECKING", "defaults", "host_key_checking", "ANSIBLE_HOST_KEY_CHECKING", "true"],
];

fn setting(call: &Call<'_>) -> Result<Value> {
    let name = call.text()?;
    let settings = call.render.scope.controller().settings();
    let paths = match name.as_str() {
        "COLLECTIONS_PATHS" => Some(settings.collections_path()),
        "DEFAULT_ROLES_PATH" => Some(settings.roles_path()),
        _ => None,
    };
    if let Some(paths) = paths {
        let listed: Value = paths.iter().map(|path| path.display().to_string()).collect();
        return Ok(vec![listed].into());
    }
    let Some([_, section, key, variable, default]) =
        SETTINGS.iter().find(|[known, ..]| *known == name)
    else {
        ensure!(!settings.exists(&name), "the setting {name} is not supported");
        return missing_setting(call, &name);
    };
    let text = settings.text(section, key, &[variable]).unwrap_or_else(|| (*default).to_owned());
    let value = parse_yaml(&text, &name).map_or(text.into(), |node| node.value);
    let is_flag = ["true", "false"].contains(default);
    let value = value.as_flag().filter(|_| is_flag).map_or(value, Value::from);
    Ok(vec![value].into())
}

fn missing_setting(call: &Call<'_>, name: &str) -> Result<Value> {
    let problem = format!("Unable to find setting {name}");
    match call.string_or("on_missing", "error")?.as_str() {
        "error" => bail!(problem),
        "warn" => call.render.scope.controller().warn(&problem),
        "skip" => {}
        _ => bail!("on_missing must be error, warn or skip"),
    }
    Ok(Vec::new().into())
}

fn url(call: &Call<'_>) -> Result<Value> {
    let Some(fetch) = call.render.scope.controller().url_fetcher() else {
        bail!("it is only supported in playbooks")
    };
    let text = text_from(&fetch(&UrlRequest { url: call.text()?, options: url_options(call)? })?);
    Ok(if call.flag_or("split_lines", true) {
        text.lines().collect()
    } else {
        Value::from_iter([text])
    })
}

/// Each option of the `url` lookup that has a setting, its key in `[url_lookup]`, and the end of
/// its variable's name.
const URL_SETTINGS: [[&str; 3]; 11] = [
    ["ca_path", "ca_path", "ca_path"],
    ["ciphers", "ciphers", "ciphers"],
    ["follow_redirects", "follow_redirects", "follow_redirects"],
    ["force", "force", "force"],
    ["force_basic_auth", "force_basic_auth", "force_basic_auth"],
    ["http_agent", "agent", "agent"],
    ["timeout", "timeout", "timeout"],
    ["unix_socket", "unix_socket", "unix_socket"],
    ["unredirected_headers", "unredirected_headers", "unredir_headers"],
    ["use_gssapi", "use_gssapi", "use_gssapi"],
    ["use_netrc", "use_netrc", "use_netrc"],
];

/// Collects the options of the `url` lookup. The call's arguments override variables, which
/// override the environment and `ansible.cfg`.
fn url_options(call: &Call<'_>) -> Result<Map> {
    let scope = &call.render.scope;
    let mut options = Map::new();
    for [option, key, ending] in URL_SETTINGS {
        let name = format!("ansible_lookup_url_{ending}");
        let configured =
            scope.controller().settings().text("url_lookup", key, &[&name.to_uppercase()]);
        let value = scope.variable(&name)?.or(configured.map(Value::from));
        options.extend(value.map(|value| (option.into(), value)));
    }
    options.extend(call.rest.named.clone());
    Ok(options)
}

fn environment(call: &Call<'_>) -> Result<Value> {
    let term = call.text()?;
    let value = std::env::var_os(term.split_whitespace().next().unwrap_or_default());
    let value = value.map(|value| value.to_string_lossy().into_owned().into());
    let value: Value = value.or(call.given("default").cloned()).unwrap_or_else(|| "".into());
    Ok(Value::from_iter([value.defined()?]))
}

fn shell_output(call: &Call<'_>) -> Result<String> {
    let mut shell = Command::new("/bin/sh");
    let folder = call.render.scope.controller().playbook_dir();
    Ok(text_from(&program::output_of(shell.args(["-c", &call.text()?]).current_dir(folder))?))
}

fn variable(call: &Call<'_>) -> Result<Value> {
    let name = identifier(call)?;
    let found = call.render.scope.variable(name)?;
    let is_replaced = |value: &Value| value.is_undefined() && !call.release().evaluates_lazily();
    let value = match (found, call.optional("default")) {
        (Some(value), Some(default)) if is_replaced(&value) => default.clone(),
        (Some(value), _) => value,
        (None, Some(default)) => default.clone(),
        (None, None) => Value::undefined(format!("No variable found with this name: {name}")),
    };
    Ok(Value::from_iter([value.defined()?]))
}

fn identifier<'a>(call: &'a Call<'_>) -> Result<&'a str> {
    let term = &call.input;
    term.as_str().ok_or_else(|| match term.is_container() {
        true => phrase!("Invalid setting identifier, {} is not a string", term.kind()),
        false => phrase!("Invalid setting identifier, \"{term}\" is not a string"),
    })
}

fn variable_names(call: &Call<'_>) -> Result<Value> {
    let pattern = regex::compile(identifier(call)?, regex::Flags::default())?;
    let names = call.render.scope.variable_names().into_iter();
    Ok(names.filter(|name| pattern.is_match(name).unwrap_or(false)).collect())
}
