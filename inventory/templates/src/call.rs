//! How filters, tests, methods and lookups declare and receive their arguments.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use muster_values::limits::{OverLimit, ensure_expanded_fits};
use muster_values::{Map, Release, Undefined, Value};

use crate::evaluate::text_of;
use crate::operators;
use crate::phrase::Phrase;
use crate::render::Render;

#[derive(Clone, Default)]
pub(crate) struct Arguments {
    pub positional: Vec<Value>,
    pub named: Map,
}

impl Arguments {
    fn with_input<'a>(&'a self, input: &'a Value) -> impl Iterator<Item = &'a Value> {
        [input].into_iter().chain(&self.positional).chain(self.named.values())
    }
}

type Run = fn(&Call<'_>) -> Result<Value>;

/// One line of a table of filters, tests, methods or lookups.
pub(crate) struct Builtin {
    pub name: &'static str,
    /// The parameter names, separated by spaces. `*` takes further positional arguments, and
    /// parameters after it must be given by name. `**` takes further named arguments.
    parameters: &'static str,
    run: Run,
    takes_undefined: bool,
    takes_markers: bool,
    pub added_in: Release,
    is_volatile: bool,
    pub takes_blank: bool,
    pub test_aliases: &'static [&'static str],
    pub takes_all_terms: bool,
    pub has_side_effects: bool,
}

pub(crate) const fn builtin(name: &'static str, parameters: &'static str, run: Run) -> Builtin {
    Builtin {
        name,
        parameters,
        run,
        takes_undefined: false,
        takes_markers: false,
        added_in: Release::V2_18,
        is_volatile: false,
        takes_blank: false,
        test_aliases: &[],
        takes_all_terms: false,
        has_side_effects: false,
    }
}

impl Builtin {
    /// Allows the builtin's input and arguments to be undefined, unless the release evaluates
    /// lazily.
    pub const fn taking_undefined(self) -> Self {
        Self { takes_undefined: true, ..self }
    }

    /// Allows the builtin's input and arguments to be undefined in every release, or to have failed.
    pub const fn taking_markers(self) -> Self {
        Self { takes_undefined: true, takes_markers: true, ..self }
    }

    pub const fn since(self, added_in: Release) -> Self {
        Self { added_in, ..self }
    }

    /// Marks a builtin whose result depends on more than its arguments: on randomness, the time,
    /// files or other variables. A variable that uses it is not cached across tasks and hosts.
    pub const fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }

    /// Marks a filter that only prints, counts or tests its input. It treats a false inline `if`
    /// with no `else` as empty text.
    pub const fn taking_blank(self) -> Self {
        Self { takes_blank: true, ..self }
    }

    /// Gives a test other names.
    pub const fn with_test_aliases(self, test_aliases: &'static [&'static str]) -> Self {
        Self { test_aliases, ..self }
    }

    /// Marks a lookup that is called once with the list of all terms, and not once for each term.
    pub const fn taking_all_terms(self) -> Self {
        Self { takes_all_terms: true, ..self }
    }

    /// Marks a lookup that runs a program, writes a file or uses the network. An audit refuses to
    /// run it.
    pub const fn with_side_effects(self) -> Self {
        Self { has_side_effects: true, ..self }
    }

    /// Calls the builtin from a template. If the release evaluates lazily, an undefined argument or
    /// an error becomes the result, and is raised only if that is used.
    pub fn apply(&self, render: &Render, input: Value, arguments: Arguments) -> Result<Value> {
        render.release.require(self.added_in, self.name)?;
        if !render.release.evaluates_lazily() {
            return self.call(render, input, arguments);
        }
        let marker = arguments.with_input(&input).find(|value| value.is_marker());
        if let Some(marker) = marker.filter(|_| !self.takes_markers) {
            return Ok(marker.clone());
        }
        match self.call(render, input, arguments) {
            Err(error) if !error.is::<OverLimit>() => Ok(Value::marker_for(&error)),
            result => result,
        }
    }

    pub fn call(&self, render: &Render, input: Value, arguments: Arguments) -> Result<Value> {
        if self.is_volatile {
            render.scope.mark_volatile();
        }
        let run = || {
            if !self.takes_undefined {
                arguments.with_input(&input).try_for_each(|value| value.defined().map(drop))?;
            }
            let (bound, rest) = self.bind(arguments)?;
            let result = (self.run)(&Call { render, input, bound, rest })?;
            render.charge(&result)?;
            Ok(result)
        };
        run().map_err(|error: anyhow::Error| {
            let is_whole_message = error.is::<Undefined>() || error.is::<Phrase>();
            if is_whole_message { error } else { error.context(self.name) }
        })
    }

    fn bind(&self, arguments: Arguments) -> Result<(Vec<(&'static str, Value)>, Arguments)> {
        let declared = |wanted: &str| self.parameters.split(' ').find(|&name| name == wanted);
        let mut positional = arguments.positional.into_iter();
        let by_position =
            self.parameters.split_whitespace().take_while(|name| !name.starts_with('*'));
        let mut bound: Vec<_> = by_position.zip(&mut positional).collect();
        let mut rest = Arguments { positional: positional.collect(), named: Map::new() };
        ensure!(
            rest.positional.is_empty() || declared("*").is_some(),
            "it was given too many arguments"
        );
        for (name, value) in arguments.named {
            match name.as_str().and_then(declared) {
                Some(name) if bound.iter().any(|(earlier, _)| *earlier == name) => {
                    bail!("{name} is given twice")
                }
                Some(name) => bound.push((name, value)),
                None if declared("**").is_some() => drop(rest.named.insert(name, value)),
                None => bail!("the argument {name} is not supported"),
            }
        }
        Ok((bound, rest))
    }
}

pub(crate) struct Call<'a> {
    pub render: &'a Render,
    pub input: Value,
    bound: Vec<(&'static str, Value)>,
    /// The extra arguments that `*` and `**` collected.
    pub rest: Arguments,
}

impl Call<'_> {
    pub fn release(&self) -> Release {
        self.render.release
    }

    /// Fails if the argument `name`, which `added_in` introduced, is given in an older release.
    pub fn require_release_for(&self, name: &str, added_in: Release) -> Result<()> {
        match self.given(name) {
            Some(_) => self.release().require(added_in, format_args!("the argument {name}")),
            None => Ok(()),
        }
    }

    /// The input as text.
    pub fn text(&self) -> Result<String> {
        text_of(&self.input)
    }

    /// The items that a loop over the input would yield.
    pub fn items(&self) -> Result<Arc<Vec<Value>>> {
        operators::items(&self.input)
    }

    /// Returns an argument if it was given, even if its value is none.
    pub fn given(&self, name: &str) -> Option<&Value> {
        self.bound.iter().find(|(bound, _)| *bound == name).map(|(_, value)| value)
    }

    /// An argument, unless it is absent or none.
    pub fn optional(&self, name: &str) -> Option<&Value> {
        self.given(name).filter(|value| !value.is_null())
    }

    pub fn required(&self, name: &str) -> Result<&Value> {
        self.given(name).with_context(|| format!("the argument {name} is missing"))
    }

    pub fn string(&self, name: &str) -> Result<String> {
        text_of(self.required(name)?)
    }

    pub fn string_or(&self, name: &str, default: &str) -> Result<String> {
        self.optional(name).map_or_else(|| Ok(default.to_owned()), text_of)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.flag_or(name, false)
    }

    pub fn flag_or(&self, name: &str, default: bool) -> bool {
        self.given(name).map_or(default, Value::is_true)
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        let read = |value: &Value| value.as_int().or_else(|| value.as_str()?.trim().parse().ok());
        self.optional(name)
            .map(|value| read(value).with_context(|| format!("{name} must be an integer")))
            .transpose()
    }

    /// Reads an argument that is a count or a width. A negative value is treated as absent.
    pub fn size(&self, name: &str) -> Result<Option<usize>> {
        Ok(self.integer(name)?.and_then(|number| number.try_into().ok()))
    }
}

pub(crate) fn count(number: usize) -> Value {
    Value::Int(number.try_into().unwrap_or(i64::MAX))
}

/// Collects a list whose size is not known beforehand, stopping at the size limit.
pub(crate) fn collect_limited(items: impl Iterator<Item = Result<Value>>) -> Result<Value> {
    let mut bytes = 0;
    items
        .map(|item| {
            let item = item?;
            bytes += item.measure()?;
            ensure_expanded_fits(bytes).map(|()| item)
        })
        .collect()
}
