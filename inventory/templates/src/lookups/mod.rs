//! The lookups available to `lookup`, `query` and `with_`, in tables by subject.
//!
//! A lookup is called once for each term, unless its entry is marked `taking_all_terms`. It returns
//! a list each time.

pub(crate) mod controller;
pub(crate) mod files;
pub(crate) mod loops;
pub(crate) mod password;
pub(crate) mod tables;

use std::sync::Arc;

use anyhow::{Context, Result};
use muster_values::{KeyValues, Map, Undefined, Value, map};

use crate::call::{Arguments, Call, collect_limited};
use crate::evaluate::{propagate_taint, resolve};
use crate::filters::lists;
use crate::registry::{self, Kind};
use crate::render::Render;
use crate::{Scope, operators, stack};

fn run(render: &Render, name: &str, terms: &[Value], named: &Map) -> Result<Vec<Value>> {
    // Fuzzing allows only the loop lookups, because the others read, write and run things on this
    // machine.
    #[cfg(fuzzing)]
    anyhow::ensure!(registry::find_in(&[loops::LOOKUPS], name).is_some(), "not while fuzzing");
    let plugin = registry::require(Kind::Lookup, name)?;
    anyhow::ensure!(
        !plugin.has_side_effects || !render.scope.controller().is_read_only(),
        "an audit does not run the lookup {name}"
    );
    let options = Arguments { positional: Vec::new(), named: named.clone() };
    let found = if plugin.takes_all_terms {
        vec![plugin.call(render, terms.to_vec().into(), options)?].into()
    } else {
        collect_limited(
            terms.iter().map(|term| plugin.call(render, term.clone(), options.clone())),
        )?
    };
    propagate_taint(&Value::Unsafe("".into()));
    Ok(lists::flattened(&operators::items(&found)?, 1, false))
}

/// The items of `with_NAME: terms`. Files are looked for in `folder`.
pub fn loop_items(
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
    let items = stack::small(|| {
        run(&Render::new(scope), name, terms.as_list().unwrap_or(&single), &options)
    })?;
    items.iter().map(|item| Ok(resolve(item)?.into_unsafe())).collect()
}

pub(crate) fn lookup(call: &Call<'_>, want_list: bool) -> Result<Value> {
    let found = run(call.render, &call.string("name")?, &call.rest.positional, &call.rest.named);
    let found = match (found, call.string_or("errors", "strict")?.as_str()) {
        (Ok(found), _) => found,
        (Err(error), "strict") => return Err(error),
        (Err(error), _) if error.is::<Undefined>() => return Err(error),
        (Err(error), handling) => {
            if handling == "warn" {
                call.render.scope.controller().warn(&format!("a lookup failed: {error:#}"));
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
