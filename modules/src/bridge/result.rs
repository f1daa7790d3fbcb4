//! Reading what a module printed.

use muster_inventory::{Map, Value, map};
use muster_tasks::last_lines;

use crate::program::{CommandResult, lines_of};
use crate::{Call, Effect, Reply};

/// Facts that a module may not set, named without their `ansible_` prefix. They would let a host
/// choose how it is reached, or as which user.
const RESTRICTED: &str = "connection host port user password timeout pipelining private_key_file \
    remote_tmp shell_type shell_executable executable module_compression network_os \
    playbook_python rsync_path facts package_use interpreter_python_fallback";
const RESTRICTED_PREFIXES: &str =
    "become ssh_ scp_ sftp_ paramiko_ local_ sudo su_ doas_ host_key_ private_key";

pub(super) fn read(call: &Call<'_>, result: CommandResult) -> Reply {
    let Some((values, rest)) = object_in(&result.stdout) else { return failure(result) };
    let mut values = without_tags_in(&values);
    // Since ansible-core 2.22 a module does not mask its `no_log` values, but lists them here.
    for secret in values.get("_ansible_new_secrets").map_or(&[][..], Value::one_or_many) {
        call.task.run.keep_secret(&secret.to_string());
    }
    if let Some(exception) = values.get_mut("exception").filter(|value| value.as_map().is_some()) {
        *exception = causes_of(exception).into();
    }
    if !rest.trim().is_empty() {
        let junk = rest.trim();
        call.warn_in_result(format!("Module invocation had junk after the JSON data: {junk:.200}"));
    }
    if values.get("results").is_some_and(|results| results.as_list().is_none()) {
        let results = values.shift_remove("results");
        values.insert("ansible_module_results".into(), results.into());
    }
    if call.release().marks_results_as_parsed() {
        values.insert("ansible_parsed".into(), true.into());
    }
    reply_from(call, values)
}

/// Turns the result of a module or an action plugin into a reply, with its facts and diffs.
pub(crate) fn reply_from(call: &Call<'_>, mut values: Map) -> Reply {
    let is_internal = |name: &str| {
        name.starts_with("_ansible_") || ["invocation", "add_host", "add_group"].contains(&name)
    };
    values.retain(|name, _| !name.as_str().is_some_and(is_internal));
    for warning in Value::from(values.shift_remove("warnings")).one_or_many() {
        call.warn_in_result(message_of(warning));
    }
    for deprecation in Value::from(values.shift_remove("deprecations")).one_or_many() {
        call.warn(message_of(deprecation));
    }
    for stream in ["stdout", "stderr"] {
        if let Some(text) = values.get(stream) {
            let lines = lines_of(text.as_str().unwrap_or_default());
            values.entry(format!("{stream}_lines").into()).or_insert(lines);
        }
    }
    let has_bad_code = values.get("rc").is_some_and(|code| code.to_string() != "0");
    values.entry("failed".into()).or_insert(has_bad_code.into());
    let mut reply = match values.get("ansible_facts").and_then(Value::as_map) {
        Some(facts) => Reply::from_facts(without_restricted_facts(call, facts.clone())),
        None => Reply::new(false),
    };
    values.retain(|name, _| name.as_str() != Some("ansible_facts"));
    reply.effects.extend(values.get("ansible_stats").and_then(stats_in));
    for diff in values.get("diff").map_or(&[][..], Value::one_or_many) {
        add_diff(&mut reply, diff);
    }
    reply.with_all(values)
}

fn stats_in(stats: &Value) -> Option<Effect> {
    let flag = |name: &str| stats.get(name).map(Value::is_true);
    Some(Effect::Stats {
        data: stats.get("data")?.as_map()?.clone(),
        per_host: flag("per_host").unwrap_or(true),
        aggregate: flag("aggregate").unwrap_or(true),
    })
}

/// Since ansible-core 2.19, a value that has tags, such as a deprecation, is inside an object.
fn without_tags(value: &Value) -> Value {
    let kind = value.get("__ansible_type").and_then(Value::as_str).unwrap_or_default();
    match (value.get("value"), value) {
        (Some(inner), _) if kind.starts_with("_AnsibleTagged") => without_tags(inner),
        (_, Value::Map(entries)) => without_tags_in(entries).into(),
        (_, Value::List(items)) => items.iter().map(without_tags).collect(),
        _ => value.clone(),
    }
}

fn without_tags_in(entries: &Map) -> Map {
    entries.iter().map(|(name, value)| (name.clone(), without_tags(value))).collect()
}

/// The message of an error's summary and those of its causes, one on each line.
fn causes_of(summary: &Value) -> String {
    let chain = std::iter::successors(Some(summary), |link| link.get("event")?.get("chain"));
    let links = chain.filter(|link| !link.is_null());
    links.map(message_of).collect::<Vec<_>>().join("\n")
}

/// The text of a warning or deprecation. Since ansible-core 2.19 it is inside an `event`.
fn message_of(warning: &Value) -> String {
    let event = warning.get("event").unwrap_or(warning);
    event.get("msg").unwrap_or(event).to_string()
}

/// Parses the JSON object on the first line that starts with a brace. Returns it with the text that
/// follows it.
pub(super) fn object_in(text: &str) -> Option<(Map, &str)> {
    let before = text.split_inclusive('\n').take_while(|line| !line.trim_start().starts_with('{'));
    let text = text.get(before.map(str::len).sum::<usize>()..)?;
    let mut objects = serde_json::Deserializer::from_str(text).into_iter();
    let _: serde_json::Value = objects.next()?.ok()?;
    let (object, rest) = text.split_at_checked(objects.byte_offset())?;
    Some((Value::parse_json(object).ok()?.as_map()?.clone(), rest))
}

fn failure(result: CommandResult) -> Reply {
    let output = if result.stderr.trim().is_empty() { &result.stdout } else { &result.stderr };
    let last_line = last_lines(output, 1);
    let message = match last_line.as_str() {
        "" => "MODULE FAILURE: it printed nothing".into(),
        _ if result.stderr.trim().is_empty() => {
            format!("MODULE FAILURE: what it printed is no valid JSON object: {last_line:.200}")
        }
        _ => format!("MODULE FAILURE: {last_line}"),
    };
    Reply::failed(message).with_all(map! {
        "module_stdout" => result.stdout,
        "module_stderr" => result.stderr,
        "rc" => result.rc,
    })
}

fn without_restricted_facts(call: &Call<'_>, mut facts: Map) -> Map {
    facts.retain(|name, _| {
        let is_restricted = name.as_str().is_some_and(is_restricted);
        if is_restricted {
            call.warn(format!("Removed restricted key from module data: {name}"));
        }
        !is_restricted
    });
    facts
}

fn is_restricted(name: &str) -> bool {
    name.strip_prefix("ansible_").is_some_and(|name| {
        RESTRICTED.split_whitespace().any(|restricted| restricted == name)
            || name.ends_with("_interpreter")
            || RESTRICTED_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
                && !(name.starts_with("ssh_host_key_") && name.contains("_public"))
    })
}

fn add_diff(reply: &mut Reply, diff: &Value) {
    let name = diff
        .get("after_header")
        .or(diff.get("before_header"))
        .map(ToString::to_string)
        .unwrap_or_default();
    match (diff.get("before"), diff.get("after")) {
        (Some(Value::Map(before)), Some(Value::Map(after))) => {
            reply.add_state_diff(&name, Map::clone(before), Map::clone(after))
        }
        (Some(before), Some(after)) => {
            let text = |side: &Value| if side.is_null() { String::new() } else { side.to_string() };
            reply.add_diff(&name, &text(before), &text(after));
        }
        _ => {}
    }
    if let Some(prepared) = diff.get("prepared") {
        reply.add_prepared_diff(&name, &prepared.to_string(), true);
    }
}
