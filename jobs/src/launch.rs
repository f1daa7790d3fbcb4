//! What one run of a job overrides, and whether it may.

use muster_inventory::{MASK, is_secret_name, mask};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::file::{Command, Job};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub limit: Option<String>,
    /// The limit is the server's own narrowing, to a host that called or to those that failed.
    pub is_narrowed: bool,
    pub extra_vars: Map<String, Value>,
    pub tags: Option<String>,
    pub skip_tags: Option<String>,
    pub verbosity: u8,
    pub check: bool,
}

/// A field of the request, and what is wrong with it.
pub struct Refusal(pub String, pub String);

impl Launch {
    /// From AWX's fields.
    pub fn asked(job: &Job, fields: &Map<String, Value>) -> Result<Self, Refusal> {
        let mut launch = Self::default();
        for (field, value) in fields {
            launch.take(job, field, value).map_err(|why| Refusal(field.clone(), why))?;
        }
        launch.check_allowed(job).map(|()| launch)
    }

    fn take(&mut self, job: &Job, field: &str, value: &Value) -> Result<(), String> {
        let text = || {
            value
                .as_str()
                .filter(|text| !text.contains(char::is_control))
                .map(str::to_owned)
                .ok_or("It must be one line of text.")
        };
        let is_blank = value.is_null() || value == "";
        match field {
            "limit" if value == "" => {
                return Err(
                    "It is empty, as an unset variable would be. Leave it out for every host."
                        .into(),
                );
            }
            "limit" | "job_tags" | "skip_tags" | "extra_vars" | "verbosity" | "job_type"
            | "diff_mode" | "inventory"
                if is_blank => {}
            // A term after an @ is a file on this machine.
            "limit" if text()?.contains('@') => return Err("It may not name a file.".into()),
            "limit" => self.limit = Some(text()?).filter(|limit| Some(limit) != job.limit.as_ref()),
            "job_tags" => self.tags = Some(text()?),
            "skip_tags" => self.skip_tags = Some(text()?),
            "extra_vars" => self.extra_vars = variables(value)?,
            "verbosity" => {
                self.verbosity = value
                    .to_string()
                    .trim_matches('"')
                    .parse()
                    .ok()
                    .filter(|level| *level <= 5)
                    .ok_or("It must be from 0 to 5.")?
            }
            "job_type" if value == "check" => self.check = true,
            "job_type" if value == "run" && !job.check => {}
            "job_type" => {
                return Err(
                    "It must be check, or run for a job that is not declared with check.".into()
                );
            }
            "diff_mode" if *value == job.shows_diffs() => {}
            _ => return Err("A launch cannot override this.".into()),
        }
        Ok(())
    }

    /// Asked again when the run starts, since the job may have changed.
    pub fn check_allowed(&self, job: &Job) -> Result<(), Refusal> {
        let asked = [
            ("limit", self.limit.is_some() && !self.is_narrowed, job.ask.limit),
            ("job_tags", self.tags.is_some(), job.ask.tags),
            ("skip_tags", self.skip_tags.is_some(), job.ask.tags),
            ("verbosity", self.verbosity > 0, job.ask.verbosity),
        ];
        if let Some((field, ..)) =
            asked.into_iter().find(|(_, is_set, is_allowed)| *is_set && !is_allowed)
        {
            return Err(Refusal(
                field.into(),
                format!("The job {} does not allow a launch to set {field}.", job.name),
            ));
        }
        match self.extra_vars.keys().find(|name| !job.ask.extra_vars.contains(name)) {
            Some(name) => Err(Refusal(
                "extra_vars".into(),
                format!("The job {} does not allow a launch to set the variable {name}.", job.name),
            )),
            None => Ok(()),
        }
    }

    /// A comma at the end keeps a name with a colon in one piece.
    pub fn narrow_to(&mut self, hosts: &[String]) {
        let limit = hosts.join(",");
        (self.limit, self.is_narrowed) =
            (Some(if limit.contains([':', ' ']) { limit + "," } else { limit }), true);
    }

    /// For the job that follows: a run on a few hosts must not start one on all of them.
    pub fn handed_on(&self, job: &Job, next: &Job) -> Self {
        let takes_it = next.limit.is_none()
            && !matches!(next.command, Command::Reconcile | Command::Spread)
            && next.inventory_keys() == job.inventory_keys();
        Self {
            limit: self.limit.clone().filter(|_| takes_it),
            is_narrowed: true,
            check: next.check,
            ..Self::default()
        }
    }

    /// The variables as JSON text for those who only read, without what is named or written like a secret.
    pub fn shown_variables(&self) -> String {
        fn shown(value: &Value) -> Value {
            match value {
                Value::String(text) => {
                    let mut text = text.clone();
                    mask(&mut text, []);
                    text.into()
                }
                Value::Array(items) => items.iter().map(shown).collect(),
                Value::Object(entries) => entries
                    .iter()
                    .map(|(key, value)| {
                        (key.clone(), if is_secret_name(key) { MASK.into() } else { shown(value) })
                    })
                    .collect(),
                other => other.clone(),
            }
        }
        shown(&Value::Object(self.extra_vars.clone())).to_string()
    }

    /// With every text marked, as Ansible marks it, never to be a template.
    pub fn variables_as_data(&self) -> Value {
        fn marked(value: &Value) -> Value {
            match value {
                Value::String(text) => json!({ "__ansible_unsafe": text }),
                Value::Array(items) => items.iter().map(marked).collect(),
                Value::Object(entries) => {
                    entries.iter().map(|(key, value)| (key.clone(), marked(value))).collect()
                }
                other => other.clone(),
            }
        }
        marked(&Value::Object(self.extra_vars.clone()))
    }
}

/// A map, or one written as JSON or YAML.
fn variables(value: &Value) -> Result<Map<String, Value>, String> {
    let as_yaml = |text| {
        serde_json::to_value(muster_inventory::parse_yaml(text, "extra_vars")?.value)
            .map_err(anyhow::Error::from)
    };
    let read = match value {
        Value::String(text) => serde_json::from_str(text)
            .or_else(|_| as_yaml(text))
            .map_err(|error| format!("{error:#}"))?,
        other => other.clone(),
    };
    check_shape(&read, 0)?;
    match read {
        Value::Object(entries) => Ok(entries),
        Value::Null => Ok(Map::new()),
        _ => Err("It must be a map of variables, as JSON or YAML.".into()),
    }
}

/// A key cannot be marked as data, so it must be unable to act as an expression.
fn check_shape(value: &Value, depth: usize) -> Result<(), String> {
    match value {
        _ if depth > 32 => Err("It is nested too deeply.".into()),
        Value::Array(items) => items.iter().try_for_each(|item| check_shape(item, depth + 1)),
        Value::Object(entries) => entries.iter().try_for_each(|(key, value)| {
            match key.starts_with("__")
                || !key.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
            {
                true => Err(format!(
                    "The key {key} is not allowed: a key has only letters, digits and _-./ in it."
                )),
                false => check_shape(value, depth + 1),
            }
        }),
        _ => Ok(()),
    }
}
