//! The lookups available to `lookup`, `query` and `with_`, in tables by subject.

mod controller;
pub(super) mod files;
mod loops;
mod password;
mod tables;

use std::sync::Arc;

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};

use super::call::{self, Arguments, Builtin, Call, collect_limited, find, require};
use super::filters::lists;
use super::render::Render;
use super::{Scope, operators, propagate_taint};
use crate::value::{Map, Undefined, Value};
use crate::{KeyValues, map};

/// Lookups that are called once for each term, and return a list each time.
const BY_TERM: &[&[Builtin]] =
    &[controller::LOOKUPS, files::LOOKUPS, loops::BY_TERM, password::LOOKUPS, tables::LOOKUPS];
/// Lookups that are called once, with the list of all terms.
const ALL_TERMS: &[&[Builtin]] = &[files::ALL_TERMS, loops::ALL_TERMS];

pub(super) fn has(name: &str) -> bool {
    find(&[BY_TERM, ALL_TERMS].concat(), name).is_some()
}

pub(super) fn names() -> Vec<&'static str> {
    call::names(&[BY_TERM, ALL_TERMS].concat())
}

fn run(render: &Render, name: &str, terms: &[Value], named: &Map) -> Result<Vec<Value>> {
    // Fuzzing allows only the loop lookups, because the others read, write and run things on this
    // machine.
    #[cfg(fuzzing)]
    anyhow::ensure!(find(&[loops::BY_TERM, loops::ALL_TERMS], name).is_some(), "not while fuzzing");
    let plugin = require("lookup", &[BY_TERM, ALL_TERMS].concat(), name)?;
    let has_side_effects = ["pipe", "lines", "password", "url"].contains(&plugin.name);
    anyhow::ensure!(
        !has_side_effects
            || !render.scope.inventory().loader().is_read_only.load(Ordering::Relaxed),
        "an audit does not run the lookup {name}"
    );
    let options = Arguments { positional: Vec::new(), named: named.clone() };
    let found = match find(ALL_TERMS, name) {
        Some(_) => vec![plugin.call(render, terms.to_vec().into(), options)?].into(),
        None => collect_limited(
            terms.iter().map(|term| plugin.call(render, term.clone(), options.clone())),
        )?,
    };
    propagate_taint(&Value::Unsafe("".into()));
    Ok(lists::flattened(&operators::items(&found)?, 1, false))
}

pub(crate) fn loop_items(
    name: &str,
    terms: &Value,
    folder: &str,
    scope: &Arc<dyn Scope>,
) -> Result<Vec<Value>> {
    let single = [terms.as_str().map_or_else(|| terms.clone(), |text| text.trim().into())];
    let options = if name.ends_with("first_found") {
        map! { "_folder" => folder }
    } else {
        Map::new()
    };
    let items = super::stack::small(|| {
        run(&Render::new(scope), name, terms.as_list().unwrap_or(&single), &options)
    })?;
    items.iter().map(|item| Ok(super::resolve(item)?.into_unsafe())).collect()
}

pub(super) fn lookup(call: &Call<'_>, want_list: bool) -> Result<Value> {
    let found = run(call.render, &call.string("name")?, &call.rest.positional, &call.rest.named);
    let found = match (found, call.string_or("errors", "strict")?.as_str()) {
        (Ok(found), _) => found,
        (Err(error), "strict") => return Err(error),
        (Err(error), _) if error.is::<Undefined>() => return Err(error),
        (Err(error), handling) => {
            let loader = call.render.scope.inventory().loader();
            if handling == "warn" {
                loader.warn(loader.mask(&format!("a lookup failed: {error:#}")));
            }
            return Ok(if want_list { Vec::new().into() } else { Value::Null });
        }
    };
    let result = match (&found[..], found.iter().map(Value::as_str).collect::<Option<Vec<_>>>()) {
        _ if want_list || found.is_empty() => found.into(),
        (_, Some(texts)) => texts.join(",").into(),
        ([only], None) => only.clone(),
        _ => found.into(),
    };
    call.render.record_lookup(&result);
    Ok(result)
}

/// A term such as `key file=a.ini`. Its own options override those of the call.
struct Term<'a> {
    call: &'a Call<'a>,
    subject: String,
    options: Map,
}

impl<'a> Term<'a> {
    fn of(call: &'a Call<'a>, names: &str) -> Result<Self> {
        let KeyValues { pairs, rest } =
            KeyValues::parse(&call.text()?, |key| names.split(' ').any(|name| name == key))?;
        Ok(Self { call, subject: rest.trim().to_owned(), options: pairs })
    }

    fn option(&self, name: &str) -> Option<&Value> {
        self.options.get(name).or(self.call.optional(name))
    }

    fn text(&self, name: &str, default: &str) -> String {
        self.option(name).map_or_else(|| default.to_owned(), ToString::to_string)
    }

    fn number(&self, name: &str) -> Result<Option<i64>> {
        self.option(name)
            .map(|value| value.read_as().with_context(|| format!("{name} must be an integer")))
            .transpose()
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.option(name)?.as_flag()
    }
}
