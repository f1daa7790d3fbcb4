//! The lookups available to `lookup`, `query` and `with_`, in tables by subject.
//!
//! A lookup is called once for each term, unless its entry is marked `taking_all_terms`. It returns
//! a list each time.

pub(crate) mod controller;
pub(crate) mod files;
pub(crate) mod loops;
pub(crate) mod merge_variables;
pub(crate) mod password;
pub(crate) mod tables;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use muster_values::{KeyValues, Map, Undefined, Value, map};

use crate::call::{Arguments, Call, collect_limited};
use crate::evaluate::{propagate_taint, resolve};
use crate::filters::lists;
use crate::phrase::phrase;
use crate::registry::{self, Found, Kind};
use crate::render::{Purpose, Render};
use crate::{Scope, operators, plugins, stack};

fn run(render: &Render, name: &str, terms: &[Value], named: &Map) -> Result<Vec<Value>> {
    // Fuzzing allows only the loop lookups, because the others read, write and run things on this
    // machine.
    #[cfg(fuzzing)]
    ensure!(registry::find_in(&[loops::LOOKUPS], name).is_some(), "not while fuzzing");
    let plugin = match registry::resolve(render.scope.controller(), Kind::Lookup, name)? {
        Found::Builtin(lookup) => lookup,
        Found::Plugin(plugin) => {
            propagate_taint(&Value::Unsafe("".into()));
            return plugins::look_up(render, &plugin, terms, named);
        }
    };
    ensure!(
        !plugin.has_side_effects || !render.scope.controller().is_read_only(),
        "an audit does not run the lookup {name}"
    );
    let options = Arguments { positional: Vec::new(), named: named.clone() };
    let empty_term = ["".into()];
    let needs_term = match plugin.name {
        "csvfile" => true,
        "sequence" => !named.is_empty() && render.release.has_sequence_without_terms(),
        _ => false,
    };
    let terms = if terms.is_empty() && needs_term { &empty_term } else { terms };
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

/// The list of items of `with_NAME: terms`. Files are looked for in `folder`.
pub fn loop_items(
    name: &str,
    terms: &Value,
    folder: &str,
    scope: &Arc<dyn Scope>,
) -> Result<Value> {
    let render = Render::new(scope, Purpose::Value);
    let short_name = name.rsplit('.').next().unwrap_or(name);
    let terms = match (terms, short_name) {
        (Value::List(terms) | Value::Tuple(terms), _) => terms.to_vec(),
        (Value::Map(_), "dict" | "first_found") => vec![terms.clone()],
        (Value::Map(_), _) if render.release.loops_over_whole_dictionary() => vec![terms.clone()],
        (Value::Map(_), "list" | "indexed_items") => {
            return Err(phrase!("with_{short_name} expects a list"));
        }
        (Value::Map(entries), _) => entries.keys().cloned().collect(),
        _ => vec![terms.as_str().map_or_else(|| terms.clone(), |text| text.trim().into())],
    };
    let options = match short_name {
        "first_found" => map! { "_folder" => folder },
        _ => Map::new(),
    };
    let items = stack::small(|| run(&render, name, &terms, &options))?;
    Ok(resolve(&items.into())?.into_unsafe())
}

pub(crate) fn lookup(call: &Call<'_>, want_list: bool) -> Result<Value> {
    let found = run(call.render, &call.string("_plugin")?, &call.rest.positional, &call.rest.named);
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
        ([only @ Value::Verbatim(_)], _) | ([only], None) => only.clone(),
        (_, Some(texts)) => texts.join(",").into(),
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

    /// Like `of`, for a term whose subject is the key to look up. `missing_key` is the error for a
    /// term that has none.
    fn with_key(call: &'a Call<'a>, names: &str, missing_key: &str) -> Result<Self> {
        let term = Self::of(call, names)?;
        if let Some(name) = term.unknown_options()?.first() {
            bail!("{name} is not a valid option");
        }
        ensure!(!term.subject.is_empty(), "{missing_key}");
        Ok(term)
    }

    /// The names of the `name=value` words that are left in the subject.
    fn unknown_options(&self) -> Result<Vec<Value>> {
        Ok(KeyValues::parse(&self.subject, |_| true)?.pairs.into_keys().collect())
    }

    fn option(&self, name: &str) -> Option<&Value> {
        self.options.get(name).or(self.call.optional(name))
    }

    fn text(&self, name: &str, default: &str) -> String {
        self.option(name).map_or_else(|| default.to_owned(), ToString::to_string)
    }

    fn number(&self, name: &str) -> Result<Option<i64>> {
        self.option(name)
            .map(|value| {
                value
                    .read_as()
                    .map_err(|_| phrase!("Invalid type for {name}: it must be an integer"))
            })
            .transpose()
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.option(name)?.as_flag()
    }
}
