//! A module's parameters, declared as words of the form `name|alias:kind!=default`.
//!
//! `!` marks a required parameter. The kind is text unless it is `path`, `paths`, `bool`, `int`,
//! `float`, `list`, `items`, `dict`, `raw`, `secret`, or choices separated by commas. `+files`
//! stands for the attributes of a file, and `*` allows any other name. An empty string is an empty
//! list for `list`. For `items` it is a list of one empty item, as it is for all lists in Ansible.

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{KeyValues, Map, Value, did_you_mean};

use crate::Spec;

pub(crate) const FILE_PARAMETERS: &str =
    "mode:raw owner group attributes|attr seuser serole setype selevel unsafe_writes:bool";

pub(crate) struct Parameter {
    pub names: Vec<&'static str>,
    pub kind: &'static str,
    pub required: bool,
    pub default: Option<&'static str>,
}

impl Parameter {
    pub fn parse(word: &'static str) -> Self {
        let (word, default) =
            word.split_once('=').map_or((word, None), |(word, default)| (word, Some(default)));
        let (names, kind) =
            word.trim_end_matches('!').split_once(':').unwrap_or((word.trim_end_matches('!'), ""));
        Self { names: names.split('|').collect(), kind, required: word.ends_with('!'), default }
    }

    pub fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }

    fn convert(&self, value: &Value) -> Result<Value> {
        let type_error =
            |wanted: &str| format!("{} must be {wanted}, not {}", self.name(), value.kind());
        Ok(match (self.kind, value.as_str()) {
            ("raw", _) => value.clone(),
            ("" | "secret" | "path", _) => value.to_string().into(),
            ("bool", _) => value.as_flag().with_context(|| type_error("true or false"))?.into(),
            ("int", _) => {
                value.read_as::<i64>().ok().with_context(|| type_error("an integer"))?.into()
            }
            ("float", _) => {
                value.read_as::<f64>().ok().with_context(|| type_error("a number"))?.into()
            }
            ("list" | "paths", Some("")) => Vec::new().into(),
            ("list" | "paths" | "items", Some(text)) => text.split(',').collect(),
            ("list" | "paths" | "items", None) if value.as_map().is_none() => {
                let items = value.one_or_many();
                ensure!(!items.iter().any(Value::is_null), "an item of {} is null", self.name());
                items.iter().collect()
            }
            ("list" | "paths" | "items", None) => bail!(type_error("a list")),
            ("dict", Some(text)) => KeyValues::dictionary(text)
                .filter(|_| !text.trim().is_empty())
                .with_context(|| type_error("a dictionary, as JSON or key=value words"))?
                .into(),
            ("dict", None) => {
                value.as_map().with_context(|| type_error("a dictionary"))?.clone().into()
            }
            (choices, _) => {
                // YAML reads an unquoted `yes` as a boolean.
                let is_match = |choice: &&str| match value {
                    Value::Bool(flag) => Value::from(*choice).as_flag() == Some(*flag),
                    other => other.to_string() == *choice,
                };
                let listed = choices.replace(',', ", ");
                let choice_error =
                    || format!("value of {} must be one of: {listed}, got: {value}", self.name());
                choices.split(',').find(is_match).with_context(choice_error)?.into()
            }
        })
    }
}

impl Spec {
    pub(crate) fn declared(&self) -> Vec<Parameter> {
        let words = self.parameters.split_whitespace().filter(|word| *word != "*");
        words
            .flat_map(|word| {
                if word == "+files" { FILE_PARAMETERS } else { word }.split_whitespace()
            })
            .map(Parameter::parse)
            .collect()
    }

    /// Fails if one of the `given` names is not a parameter of the module.
    pub fn check_names<'a>(&self, given: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let declared = self.declared();
        let known = || declared.iter().flat_map(|parameter| parameter.names.iter().copied());
        for name in given.into_iter().filter(|name| !known().any(|candidate| candidate == *name)) {
            let module = self.name();
            ensure!(
                !self.unsupported.split_whitespace().any(|candidate| candidate == name),
                "the parameter {name} of {module} is not supported"
            );
            ensure!(
                self.parameters.ends_with('*'),
                "Unsupported parameters for ({module}) module: {name}{}",
                did_you_mean(name, known())
            );
        }
        Ok(())
    }

    /// The parameters that are given as null and may have a default in Ansible. Ansible fails on a
    /// null for such a parameter.
    pub(crate) fn nulls_with_defaults(&self, given: &Map) -> Vec<&'static str> {
        // Most tasks have no null, and then the declaration need not be parsed again.
        if !given.values().any(Value::is_null) {
            return Vec::new();
        }
        let is_null = |name: &&str| given.get(*name).is_some_and(Value::is_null);
        let mut declared = self.declared();
        declared.retain(|parameter| parameter.default.is_some() || parameter.kind == "bool");
        declared.into_iter().flat_map(|parameter| parameter.names).filter(is_null).collect()
    }

    /// Validates the given arguments. Returns them under their primary names, converted to their
    /// declared kinds, and with defaults filled in.
    pub(crate) fn validate_arguments(&self, mut given: Map) -> Result<Map> {
        self.check_names(given.keys().filter_map(Value::as_str))?;
        let mut accepted = Map::new();
        let mut missing = Vec::new();
        for parameter in self.declared() {
            let found = parameter.names.iter().filter_map(|name| given.shift_remove(*name));
            let found = found.filter(|value| !value.is_null()).collect::<Vec<_>>().pop();
            match found.or(parameter.default.map(Value::from)) {
                Some(value) => {
                    accepted.insert(parameter.name().into(), parameter.convert(&value)?);
                }
                None => missing.extend(parameter.required.then(|| parameter.name())),
            }
        }
        ensure!(missing.is_empty(), "missing required arguments: {}", missing.join(", "));
        accepted.extend(given);
        Ok(accepted)
    }
}
