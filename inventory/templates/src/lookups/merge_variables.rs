//! The lookup `community.general.merge_variables`.

use anyhow::{Context, Result, bail};
use muster_values::regex::{self, Flags};
use muster_values::{Map, Value};

use crate::call::{Builtin, Call, builtin};
use crate::resolve;

pub(crate) const LOOKUPS: &[Builtin] =
    &[builtin("merge_variables", "* pattern_type initial_value override groups", merge_variables)];

fn merge_variables(call: &Call<'_>) -> Result<Value> {
    let scope = &call.render.scope;
    let mut merged = call.optional("initial_value").map(resolve).transpose()?;
    for variables in sources(call)? {
        let Value::Lazy(variables) = variables else { continue };
        let all_names = variables.keys().into_iter().map(|name| name.to_string());
        let mut names = matching(call, all_names)?;
        names.sort();
        for name in names {
            let value = resolve(&variables.get(&name)?.into())?;
            let start = merged.unwrap_or_else(|| match value.as_map() {
                Some(_) => Map::new().into(),
                None => Vec::<Value>::new().into(),
            });
            merged = Some(merge(call, &start, &value, &name)?);
        }
    }
    // A variable that is added later may match.
    scope.mark_volatile();
    Ok(vec![Value::from(merged)].into())
}

/// The variables of the host, or of each host in `groups`.
fn sources(call: &Call<'_>) -> Result<Vec<Value>> {
    let scope = &call.render.scope;
    let Some(groups) = call.optional("groups").filter(|groups| groups.is_true()) else {
        return Ok(vec![scope.evaluated_map()]);
    };
    let Some(Value::Lazy(hosts)) = scope.variable("hostvars")? else { bail!("there are no hosts") };
    let members = resolve(&scope.variable("groups")?.into())?;
    let members_of = |group: &Value| members.get(&group.to_string()).map(Value::one_or_many);
    let wanted: Vec<_> = groups.one_or_many().iter().filter_map(members_of).flatten().collect();
    let wanted =
        std::collections::HashSet::<_>::from_iter(wanted.into_iter().map(Value::to_string));
    let names = hosts.keys().into_iter().map(|name| name.to_string());
    names
        .filter(|name| wanted.contains(name))
        .filter_map(|name| hosts.get(&name).transpose())
        .collect()
}

fn matching(call: &Call<'_>, names: impl Iterator<Item = String>) -> Result<Vec<String>> {
    let term = call.text()?;
    let variable = ["ANSIBLE_MERGE_VARIABLES_PATTERN_TYPE"];
    Ok(match option(call, "pattern_type", &variable, "regex")?.as_str() {
        "prefix" => names.filter(|name| name.starts_with(&term)).collect(),
        "suffix" => names.filter(|name| name.ends_with(&term)).collect(),
        "regex" => {
            let pattern = regex::compile(&term, Flags::default())?;
            names.filter(|name| pattern.is_match(name).unwrap_or(false)).collect()
        }
        other => bail!("pattern_type must be prefix, suffix or regex, not {other}"),
    })
}

fn option(call: &Call<'_>, name: &str, variable: &[&str], default: &str) -> Result<String> {
    let settings = call.render.scope.controller().settings();
    let configured = settings.text("merge_variables_lookup", name, variable);
    call.string_or(name, configured.as_deref().unwrap_or(default))
}

/// Lists are joined, and dictionaries are merged at every depth. `path` names `added`.
fn merge(call: &Call<'_>, old: &Value, added: &Value, path: &str) -> Result<Value> {
    if let Some((old, added)) = old.as_list().zip(added.as_list()) {
        return Ok(old.iter().chain(added.iter()).cloned().collect());
    }
    let (old, added) = old.as_map().zip(added.as_map()).with_context(|| {
        format!("{path} is {}, and cannot be merged into {}", added.kind(), old.kind())
    })?;
    let mut merged = old.clone();
    for (key, value) in added {
        let path = format!("{path}.{key}");
        let value = match merged.get(key) {
            Some(old) if value.is_container() => merge(call, old, value, &path)?,
            Some(old) if old != value => {
                let message = format!("{path} overwrites another value");
                match option(call, "override", &["ANSIBLE_MERGE_VARIABLES_OVERRIDE"], "error")?
                    .as_str()
                {
                    "ignore" => {}
                    "warn" => call.render.scope.controller().warn(&message),
                    _ => bail!(message),
                }
                value.clone()
            }
            _ => value.clone(),
        };
        merged.insert(key.clone(), value);
    }
    Ok(merged.into())
}
