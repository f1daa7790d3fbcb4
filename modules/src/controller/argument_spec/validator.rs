//! Checks values against an argument spec, level by level.

use std::collections::BTreeSet;

use muster_inventory::{Map, Value};

use super::types::{convert, type_name};
use super::{items, joined, rules};
use crate::Call;

pub(super) struct Validator<'a> {
    call: &'a Call<'a>,
    /// The names of the options above the level that is being checked.
    path: Vec<String>,
    errors: Vec<String>,
    /// The given names that no option has, each with its path.
    unknown: BTreeSet<String>,
    /// The names that are allowed beside an unknown one.
    supported: String,
}

impl<'a> Validator<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        let unknown = BTreeSet::new();
        Self { call, path: Vec::new(), errors: Vec::new(), unknown, supported: String::new() }
    }

    pub fn errors(mut self, options: &Map, given: Map) -> Vec<String> {
        self.check_level(&Value::Null, options, given);
        if !self.unknown.is_empty() {
            let unknown = Vec::from_iter(self.unknown).join(", ");
            let supported = self.supported;
            self.errors.push(format!("{unknown}. Supported parameters include: {supported}."));
        }
        self.errors
    }

    /// Checks the values of `options`. `parent` is the option that they belong to, if any.
    fn check_level(&mut self, parent: &Value, options: &Map, mut given: Map) {
        self.note_unknown(options, &given);
        for (name, option) in options {
            let aliased = items(option, "aliases").iter().rev().find_map(|alias| given.get(alias));
            if let Some(value) = aliased.cloned() {
                given.insert(name.clone(), value);
            }
        }
        let is_contradictory = |option: &Value| is_required(option) && default_of(option).is_some();
        if let Some((name, _)) = options.iter().find(|(_, option)| is_contradictory(option)) {
            self.errors.push(format!(
                "internal error: required and default are mutually exclusive for {name}"
            ));
        }
        self.report(rules::exclusion_error(parent, &given));
        for (name, option) in options {
            if let Some(default) = default_of(option) {
                given.entry(name.clone()).or_insert_with(|| default.clone());
            }
        }
        self.report(missing_error(options, &given));
        for (name, option) in options {
            if let Some(value) = given.get_mut(name) {
                self.keep_secret(option, value);
                self.check_type(name, option, value);
            }
        }
        for (name, option) in options {
            self.report(given.get(name).and_then(|value| choice_error(name, option, value)));
        }
        self.report(rules::requirement_errors(parent, &given));
        for (name, option) in options {
            self.check_suboptions(name, option, given.get(name).unwrap_or(&Value::Null));
        }
    }

    /// Adds errors of the current level, each with the place where it was found.
    fn report(&mut self, errors: impl IntoIterator<Item = String>) {
        let place = self.place("", "");
        self.errors.extend(errors.into_iter().map(|error| error + &place));
    }

    /// Where the current level is, between `before` and `after`. It is empty for the top level.
    fn place(&self, before: &str, after: &str) -> String {
        if self.path.is_empty() {
            return String::new();
        }
        format!(" found in {before}{}{after}", self.path.join(" -> "))
    }

    fn note_unknown(&mut self, options: &Map, given: &Map) {
        let aliases: Vec<_> =
            options.values().flat_map(|option| items(option, "aliases")).collect();
        let is_known = |name: &Value| options.contains_key(name) || aliases.contains(&name);
        for name in given.keys().filter(|name| !is_known(name)) {
            self.unknown.insert([&self.path[..], &[name.to_string()]].concat().join("."));
            self.supported = sorted(options.keys());
            if !aliases.is_empty() {
                self.supported += &format!(" ({})", sorted(aliases.iter().copied()));
            }
        }
    }

    /// Masks the text in the value of an option that has `no_log`.
    fn keep_secret(&self, option: &Value, value: &Value) {
        if option.get("no_log").and_then(Value::as_flag) != Some(true) {
            return;
        }
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            pending.extend(value.as_list().unwrap_or_default());
            pending.extend(value.as_map().into_iter().flat_map(Map::values));
            if !value.is_container() && !matches!(value, Value::Null | Value::Bool(_)) {
                self.call.task.run.keep_secret(&value.to_string());
            }
        }
    }

    /// Converts `value` to the option's type, or reports why it cannot be converted.
    fn check_type(&mut self, name: &Value, option: &Value, value: &mut Value) {
        if value.is_null() && !is_required(option) && default_of(option).is_none() {
            return;
        }
        let wanted = type_of(option);
        match convert(value, wanted, self.call.release()) {
            Ok(converted) => *value = converted,
            Err(reason) => {
                let subject = format!("argument '{name}' is of type {}", self.describe_type(value));
                return self.report_type(&(subject + &self.place("'", "'.")), wanted, &reason);
            }
        }
        let Some(wanted) = option.get("elements").and_then(Value::as_str) else { return };
        let Some(elements) = value.as_list() else {
            return self.report([format!("{name} has elements, but its type is not list")]);
        };
        let mut converted = Vec::new();
        for element in elements {
            match convert(element, wanted, self.call.release()) {
                Ok(element) => converted.push(element),
                Err(reason) => {
                    let place = self.place("'", "'");
                    let kind = self.describe_type(element);
                    let subject =
                        format!("Elements value for option '{name}'{place} is of type {kind}");
                    self.report_type(&subject, wanted, &reason);
                }
            }
        }
        *value = converted.into();
    }

    fn describe_type(&self, value: &Value) -> String {
        let name = type_name(value);
        let is_plain = self.call.release().names_types_plainly();
        if is_plain { name.into() } else { format!("<class '{name}'>") }
    }

    fn report_type(&mut self, subject: &str, wanted: &str, reason: &anyhow::Error) {
        self.errors.push(format!("{subject} and we were unable to convert to {wanted}: {reason}"));
    }

    fn check_suboptions(&mut self, name: &Value, option: &Value, value: &Value) {
        let Some(options) = option.get("options").and_then(Value::as_map) else { return };
        let elements = option.get("elements").and_then(Value::as_str);
        if type_of(option) != "dict" && (type_of(option), elements) != ("list", Some("dict")) {
            return;
        }
        self.path.push(name.to_string());
        if value.is_null() && option.get("apply_defaults").is_some_and(Value::is_true) {
            self.check_level(option, options, Map::new());
        }
        for entry in value.one_or_many() {
            match entry.as_map() {
                Some(given) => self.check_level(option, options, given.clone()),
                None => {
                    let error = format!("value of '{name}' must be of type dict or list of dicts");
                    self.errors.push(error);
                }
            }
        }
        self.path.pop();
    }
}

fn type_of(option: &Value) -> &str {
    option.get("type").and_then(Value::as_str).unwrap_or("str")
}

fn is_required(option: &Value) -> bool {
    option.get("required").and_then(Value::as_flag) == Some(true)
}

fn default_of(option: &Value) -> Option<&Value> {
    option.get("default").filter(|default| !default.is_null())
}

fn sorted<'a>(names: impl Iterator<Item = &'a Value>) -> String {
    Vec::from_iter(names.map(ToString::to_string).collect::<BTreeSet<_>>()).join(", ")
}

fn missing_error(options: &Map, given: &Map) -> Option<String> {
    let required = options.iter().filter(|(_, option)| is_required(option)).map(|(name, _)| name);
    let missing = sorted(required.filter(|name| !given.contains_key(*name)));
    (!missing.is_empty()).then(|| format!("missing required arguments: {missing}"))
}

fn choice_error(name: &Value, option: &Value, value: &Value) -> Option<String> {
    let choices = option.get("choices")?.as_list()?;
    let listed = joined(choices, ", ");
    if let Some(elements) = value.as_list() {
        let others = Vec::from_iter(elements.iter().filter(|element| !choices.contains(element)));
        let error = format!("value of {name} must be one or more of: {listed}. Got no match for: ");
        return (!others.is_empty()).then(|| error + &joined(others, ", "));
    }
    // YAML reads an unquoted `yes` as a boolean, which has become the text `True` by now.
    let was_boolean = matches!(value.as_str(), Some("True" | "False"));
    let same_truth = choices.iter().filter(|choice| choice.as_flag() == value.as_flag());
    let is_choice = choices.contains(value) || was_boolean && same_truth.count() == 1;
    (!is_choice).then(|| format!("value of {name} must be one of: {listed}, got: {value}"))
}
