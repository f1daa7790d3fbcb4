//! The table of a module's parameters, and the validation of a task's arguments against it.
//!
//! No table is written by hand: [`crate::arguments`] makes each from a module's struct.

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{KeyValues, Map, Release, Value, did_you_mean};

use crate::Spec;
use crate::arguments::{Arguments, Field};

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Text,
    Secret,
    Path,
    Paths,
    Bool,
    Integer,
    Float,
    /// A list, for which an empty string has no items.
    List,
    /// A list, for which an empty string is one empty item.
    Items,
    Dictionary,
    Raw,
    Choice(&'static [&'static str]),
    /// An embedded struct. Its members are parameters, and its own name is not.
    Group(&'static [Parameter]),
    /// Stands for every name that is not declared.
    Others,
}

impl Kind {
    /// The parameters of a group. Other kinds have none.
    pub const fn members(self) -> &'static [Parameter] {
        match self {
            Self::Group(members) => members,
            _ => &[],
        }
    }
}

pub(crate) struct Parameter {
    pub name: &'static str,
    aliases: &'static [&'static str],
    pub kind: Kind,
    pub is_required: bool,
    default: Option<fn() -> Value>,
    /// The first release that has the parameter, unless the oldest has it.
    pub added_in: Option<Release>,
    pub removed_in: Option<Release>,
}

/// The parameter that a field stands for. A field such as `r#use` loses its `r#`.
pub(crate) const fn parameter_name(field: &'static str) -> &'static str {
    match field.as_bytes() {
        [b'r', b'#', ..] => field.split_at(2).1,
        _ => field,
    }
}

/// The parameters that a task can name, with each group replaced by its members.
pub(crate) fn flatten(parameters: &'static [Parameter]) -> Vec<&'static Parameter> {
    let mut all = Vec::with_capacity(parameters.len());
    for parameter in parameters {
        match parameter.kind {
            Kind::Group(members) => all.extend(flatten(members)),
            Kind::Others => {}
            _ => all.push(parameter),
        }
    }
    all
}

impl Parameter {
    pub const fn of_field<T: Field>(field: &'static str) -> Self {
        Self {
            name: parameter_name(field),
            aliases: &[],
            kind: T::KIND,
            is_required: T::IS_REQUIRED,
            default: None,
            added_in: None,
            removed_in: None,
        }
    }

    pub const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn with_default(self, default: fn() -> Value) -> Self {
        Self { default: Some(default), is_required: false, ..self }
    }

    pub const fn since(self, release: Release) -> Self {
        Self { added_in: Some(release), ..self }
    }

    pub const fn removed_in(self, release: Release) -> Self {
        Self { removed_in: Some(release), ..self }
    }

    /// The parameter's name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    fn convert(&self, value: &Value) -> Result<Value> {
        let type_error =
            |wanted: &str| format!("{} must be {wanted}, not {}", self.name, value.kind());
        Ok(match (self.kind, value.as_str()) {
            (Kind::Raw | Kind::Group(_) | Kind::Others, _) => value.clone(),
            (Kind::Text | Kind::Secret | Kind::Path, _) => value.to_string().into(),
            (Kind::Bool, _) => value.as_flag().with_context(|| type_error("true or false"))?.into(),
            (Kind::Integer, _) => {
                value.read_as::<i64>().ok().with_context(|| type_error("an integer"))?.into()
            }
            (Kind::Float, _) => {
                value.read_as::<f64>().ok().with_context(|| type_error("a number"))?.into()
            }
            (Kind::List | Kind::Paths, Some("")) => Vec::new().into(),
            (Kind::List | Kind::Paths | Kind::Items, Some(text)) => text.split(',').collect(),
            (Kind::List | Kind::Paths | Kind::Items, None) if value.as_map().is_none() => {
                let items = value.one_or_many();
                ensure!(!items.iter().any(Value::is_null), "an item of {} is null", self.name);
                items.iter().collect()
            }
            (Kind::List | Kind::Paths | Kind::Items, None) => bail!(type_error("a list")),
            (Kind::Dictionary, Some(text)) => KeyValues::dictionary(text)
                .filter(|_| !text.trim().is_empty())
                .with_context(|| type_error("a dictionary, as JSON or key=value words"))?
                .into(),
            (Kind::Dictionary, None) => {
                value.as_map().with_context(|| type_error("a dictionary"))?.clone().into()
            }
            (Kind::Choice(choices), _) => {
                // YAML reads an unquoted `yes` as a boolean.
                let is_match = |choice: &&str| match value {
                    Value::Bool(flag) => Value::from(*choice).as_flag() == Some(*flag),
                    other => other.to_string() == *choice,
                };
                let choice_error = || {
                    let listed = choices.join(", ");
                    format!("value of {} must be one of: {listed}, got: {value}", self.name)
                };
                choices.iter().copied().find(is_match).with_context(choice_error)?.into()
            }
        })
    }
}

impl Spec {
    pub(crate) fn declared(&self) -> Vec<&'static Parameter> {
        flatten(self.parameters)
    }

    fn takes_any_name(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter.kind, Kind::Others))
    }

    /// Fails if one of the `given` names is not a parameter of the module.
    pub fn check_names<'a>(&self, given: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let declared = self.declared();
        let known = || declared.iter().flat_map(|parameter| parameter.names());
        for name in given.into_iter().filter(|name| !known().any(|candidate| candidate == *name)) {
            let module = self.name();
            ensure!(
                !self.unsupported.contains(&name),
                "the parameter {name} of {module} is not supported"
            );
            ensure!(
                self.takes_any_name(),
                "Unsupported parameters for ({module}) module: {name}{}",
                did_you_mean(name, known())
            );
        }
        Ok(())
    }

    /// Fails if one of the `given` names is a parameter that `release` lacks.
    pub(crate) fn check_release(&self, release: Release, given: &[&str]) -> Result<()> {
        for parameter in self.declared() {
            if parameter.added_in.or(parameter.removed_in).is_none() {
                continue;
            }
            let Some(name) = parameter.names().find(|name| given.contains(name)) else { continue };
            let what = format!("the parameter {name} of {}", self.name());
            if let Some(added_in) = parameter.added_in {
                release.require(added_in, &what)?;
            }
            if let Some(removed_in) = parameter.removed_in {
                release.require_not_removed(removed_in, &what)?;
            }
        }
        Ok(())
    }

    /// The parameters that are given as null and may have a default in Ansible. Ansible fails on a
    /// null for such a parameter.
    pub(crate) fn nulls_with_defaults(&self, given: &Map) -> Vec<&'static str> {
        // Most tasks have no null, and then the parameters need not be searched.
        if !given.values().any(Value::is_null) {
            return Vec::new();
        }
        let is_null = |name: &&str| given.get(*name).is_some_and(Value::is_null);
        let mut declared = self.declared();
        declared.retain(|parameter| {
            parameter.default.is_some() || matches!(parameter.kind, Kind::Bool)
        });
        declared.into_iter().flat_map(Parameter::names).filter(is_null).collect()
    }

    /// Replaces each null in a list of text with empty text.
    pub(crate) fn empty_null_items(&self, given: &mut Map) {
        let is_list = |parameter: &&Parameter| {
            matches!(parameter.kind, Kind::List | Kind::Paths | Kind::Items)
        };
        let or_empty = |item: &Value| if item.is_null() { "".into() } else { item.clone() };
        for name in self.declared().into_iter().filter(is_list).flat_map(Parameter::names) {
            let has_null = |list: &&mut Value| list.one_or_many().iter().any(Value::is_null);
            if let Some(list) = given.get_mut(name).filter(has_null) {
                *list = list.one_or_many().iter().map(or_empty).collect();
            }
        }
    }

    pub(crate) fn validate_arguments(&self, mut given: Map) -> Result<Arguments> {
        self.check_names(given.keys().filter_map(Value::as_str))?;
        let mut declared = Map::new();
        let mut missing = Vec::new();
        for parameter in self.declared() {
            let found = parameter.names().filter_map(|name| given.shift_remove(name));
            let found = found.filter(|value| !value.is_null()).last();
            match found.or_else(|| parameter.default.map(|default| default())) {
                Some(value) => {
                    declared.insert(parameter.name.into(), parameter.convert(&value)?);
                }
                None => missing.extend(parameter.is_required.then_some(parameter.name)),
            }
        }
        ensure!(missing.is_empty(), "missing required arguments: {}", missing.join(", "));
        Ok(Arguments { declared, others: given })
    }
}
